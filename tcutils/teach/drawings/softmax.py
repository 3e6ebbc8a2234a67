"""The diagrams of "Softmax"."""

import math

from tcutils.teach.canvas import Canvas
from tcutils.teach.output import BLUE, GREEN, GREY, ORANGE, PURPLE, RED, Output


def window() -> Output:
    canvas = Canvas(206)
    smallest, largest = math.log(2.0**-149), math.log(2.0**128)

    def x_of(logit: float) -> float:
        return 400 + 2 * logit

    zones = [
        (-150, smallest, GREY, "exp is 0"),
        (smallest, largest, GREEN, "exp fits in a float32"),
        (largest, 158, RED, "exp is inf"),
    ]
    for start, stop, colour, label in zones:
        canvas.box(x_of(start), 26, x_of(stop) - x_of(start), 150, colour, 16, outline=False)
        canvas.text(x_of((start + stop) / 2), 12, label, colour=colour, bold=True)
    for tick in (smallest, 0, largest):
        canvas.lines([(x_of(tick), 176, x_of(tick), 182)])
        canvas.text(x_of(tick), 194, f"{tick:.0f}".replace("-", "−"), size=12)
    row = (8, 62, 81, 104, 118, 130)
    for y, label, shift in [(58, "a row", 0), (144, "less its\nmaximum", max(row))]:
        canvas.text(88, y, label, "end")
        for logit in row:
            colour = ORANGE if logit == max(row) else BLUE
            canvas.box(x_of(logit - shift) - 5, y - 10, 10, 20, colour, 85)
    canvas.arrow(x_of(max(row)) - 6, 74, x_of(0) + 12, 136, ORANGE)
    canvas.text(x_of(0) + 22, 156, "exp(0) = 1", "start", colour=ORANGE)
    return canvas.output(
        "exp fits in a float32 only for arguments from about -103 to 89. Subtracting a row's "
        "maximum slides the row left until its largest element is 0. Nothing can overflow, and "
        "what underflows is negligible beside 1."
    )


def running_sum() -> Output:
    canvas, row = Canvas(236), (1.0, 0.5, 2.0, 1.5, 3.0)
    colours, floor, unit = (BLUE, PURPLE, GREEN, ORANGE, RED), 180, 70
    canvas.text(62, floor + 18, "maximum", "end")
    canvas.text(62, floor + 40, "sum", "end")
    for step, value in enumerate(row):
        x, seen, top = 84 + 130 * step, row[: step + 1], float(floor)
        terms = [math.exp(earlier - max(seen)) for earlier in seen]
        canvas.text(x + 34, 12, f"x = {value:g}", bold=True, colour=colours[step])
        for term, colour in zip(terms, colours, strict=False):
            top -= unit * term
            canvas.box(x, top, 68, unit * term, colour, 40, label=f"{term:.2f}" * (term > 0.2))
        canvas.text(x + 34, floor + 18, f"{max(seen):g}")
        canvas.text(x + 34, floor + 40, f"{sum(terms):.2f}")
        if step:
            scale = math.exp(max(seen[:-1]) - max(seen))
            canvas.arrow(x - 54, 160, x - 8, 160)
            canvas.text(x - 31, 144, f"× {scale:.2g}", size=12, bold=scale < 1)
    return canvas.output(
        "The online sum of the row 1, 0.5, 2, 1.5, 3, as a stack of terms. Each new maximum "
        "shrinks all earlier terms by one factor, and itself adds a term of 1."
    )


def ragged_rows() -> Output:
    canvas, width, pack, cell, left = Canvas(226), 27, 8, 16, 62
    for boundary in range(0, 5 * pack + 1, pack):
        x = left + cell * boundary
        canvas.lines([(x, 26, x, 190)], GREY)
        canvas.text(x, 12, f"+{2 * boundary}" if boundary else "16-byte boundary", size=12)
    for row in range(4):
        start, y = row * width % pack, 36 + 38 * row
        head = -start % pack
        tail = head + (width - head) // pack * pack
        canvas.text(left - 10, y + 14, f"row {row}", "end")
        for column in (*range(head), *range(tail, width)):
            colour, thread = (ORANGE, column) if column < head else (PURPLE, column - tail)
            x = left + cell * (start + column)
            canvas.box(x, y, cell, 28, colour, 35, label=str(thread), size=11)
        for thread, column in enumerate(range(head, tail, pack)):
            x = left + cell * (start + column)
            canvas.box(x, y, cell * pack, 28, BLUE, 35, label=f"thread {thread}")
    legend = [(150, ORANGE, "head: one by one"), (380, BLUE, "body: 16 bytes at once")]
    for x, colour, label in [*legend, (610, PURPLE, "tail: one by one")]:
        canvas.text(x, 210, label, colour=colour, bold=True)
    return canvas.output(
        "Four rows of 27 two-byte values each start at a different distance from a 16-byte "
        "boundary. Each is cut into a head and a tail, of which a thread takes one element, and a "
        "body of aligned packs, of which a thread takes a whole pack."
    )


def taking_turns() -> Output:
    canvas, left, period = Canvas(250), 96, 310
    phases = [(0, 0.4, BLUE, "load"), (0.4, 0.6, ORANGE, "reduce"), (0.6, 1, GREEN, "store")]

    def lane(y: float, height: float, delay: float) -> None:
        for turn in (-1, 0, 1):
            for start, stop, colour, label in phases:
                first, last = (min(max(turn + delay + t, 0), 2) for t in (start, stop))
                if (length := period * (last - first)) > 1:
                    text = label if length > 50 else ""
                    canvas.box(left + period * first, y, length, height, colour, 35, label=text)

    canvas.text(left, 11, "One block fills the SM", "start", bold=True)
    canvas.text(left - 10, 48, "200 KB", "end")
    lane(26, 44, 0)
    for turn in (0.5, 1.5):
        canvas.text(left + period * turn, 83, "no traffic", size=12, colour=RED)
    canvas.text(left, 116, "Four blocks, each with a share of some row", "start", bold=True)
    for block in range(4):
        canvas.text(left - 10, 142 + 26 * block, "50 KB", "end")
        lane(131 + 26 * block, 22, block / 4)
    canvas.text(left + 2 * period, 243, "time →", "end", size=12)
    return canvas.output(
        "A sketch of one SM over time. A lone block loads, reduces and stores in turn, so the SM "
        "asks nothing of memory while it reduces. Four smaller blocks drift out of step, and some "
        "are always loading or storing."
    )
