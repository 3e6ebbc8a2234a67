"""The diagrams of "Elementwise"."""

import math

from tcutils.teach.canvas import Canvas
from tcutils.teach.output import BLUE, GREEN, GREY, ORANGE, PALETTE, PURPLE, Output


def in_flight() -> Output:
    """What one thread of each rung has asked for, as time goes by."""
    canvas, left, trip, gap, byte = Canvas(226), 104, 108, 44, 3.4
    rungs = [("scalar", 2, True), ("grid_stride", 2, False), ("vectors", 16, True)]
    for (name, size, replaced), y, colour in zip(rungs, (46, 98, 190), PALETTE, strict=False):
        canvas.text(left - 12, y - 6, name, "end", code=True)
        canvas.lines([(left, y, 716, y)], GREY)
        x = float(left)
        while x + trip < 716:
            canvas.box(x, y - size * byte, trip, size * byte, colour, 45)
            if x == left:
                canvas.text(x + trip / 2, y - size * byte - 9, f"{size} bytes on the way", size=12)
            x += trip + (gap if replaced else gap / 4)
            if replaced and x + trip < 716:
                canvas.text(x - gap / 2, y + 10, "a new thread", size=11)
    canvas.text(716, 218, "time →", "end", size=12)
    canvas.text(
        716, 12, "each box is one trip to memory; its area is the work done", "end", size=12
    )
    return canvas.output(
        "One thread's place on an SM, over time. The scalar rung has 2 bytes on the way, with gaps "
        "while threads are replaced. The grid-stride rung closes the gaps. The vector rung has 16."
    )


def head_body_tail(start: int = 5, n: int = 30, width: int = 8) -> Output:
    head = -start % width
    vectors, tail = divmod(n - head, width)
    slots = math.ceil((start + n) / width) * width
    canvas, left, cell = Canvas(140), 64, 640 / slots
    canvas.text(left - 8, 65, "element", "end", size=12)
    canvas.text(left - 8, 97, "thread", "end", size=12)
    for slot in range(slots):
        canvas.box(left + slot * cell, 52, cell, 26, GREY, 6, outline=False)
    for slot in range(0, slots + 1, width):
        x = left + slot * cell
        canvas.lines([(x, 36, x, 52)])
        canvas.text(x, 28, str(16 * slot // width), size=12)
    canvas.text(384, 8, "address, in bytes", size=12)

    def part(first: int, count: int, colour: str, label: str) -> None:
        x = left + (start + first) * cell
        canvas.box(x, 86, count * cell, 22, colour, 45, label=label, size=12)
        for i in range(count):
            canvas.box(x + i * cell, 52, cell, 26, colour, 15, label=str(first + i), size=10)

    for thread in range(vectors):
        part(head + thread * width, width, BLUE, str(thread))
    for thread in range(head + tail):
        in_head = thread < head
        element = thread if in_head else n - tail + thread - head
        part(element, 1, ORANGE if in_head else GREEN, str(thread))
    parts = [
        ("head", 0, head, ORANGE),
        ("body: one load and one store for each thread", head, vectors * width, BLUE),
        ("tail", n - tail, tail, GREEN),
    ]
    for name, first, count, colour in parts:
        canvas.text(left + (start + first + count / 2) * cell, 126, name, colour=colour, bold=True)
    return canvas.output(
        f"A slice of {n} 16-bit values that starts {start} past an aligned address. Its head of "
        f"{head} and tail of {tail} go singly, and {vectors} threads each take a vector of {width}."
    )


def broadcasts(rows: int = 3, cols: int = 6) -> Output:
    canvas, cell = Canvas(186), 32
    panels = [
        ("a matrix", (cols, 1), BLUE, "a pointer: one vector load"),
        ("a row", (0, 1), ORANGE, "one vector load, from cache"),
        ("a column", (1, 0), PURPLE, "one small load, repeated"),
    ]
    for panel, (title, strides, colour, how) in enumerate(panels):
        left = 24 + panel * 240
        middle = left + cols * cell / 2
        canvas.text(middle, 12, title, bold=True)
        canvas.text(middle, 32, f"strides {strides}", size=12, code=True)
        for row in range(rows):
            for col in range(cols):
                offset = row * strides[0] + col * strides[1]
                strength = 60 if row == 2 and col < 4 else 12
                x, y = left + col * cell, 48 + row * cell
                canvas.box(x, y, cell, cell, colour, strength, label=str(offset))
        canvas.text(middle, 164, how, size=12)
    return canvas.output(
        f"The offset that each element of a {rows} by {cols} result reads. A matrix has strides "
        f"({cols}, 1), a row (0, 1) and a column (1, 0). One thread's four elements are shaded."
    )


def moved_rows(rows: int = 4, cols: int = 27, sector: int = 4, tile: int = 8) -> Output:
    """Which block stores each element, with straight tiles and with rows moved to a sector."""
    canvas, left, cell = Canvas(256), 36, 24
    for top, title, moved in [(26, "straight tiles", False), (152, "rows moved left", True)]:
        canvas.text(left, top - 13, title, "start", bold=True)
        for row in range(rows):
            y, past = top + row * cell, row * cols % sector
            for col in range(cols):
                colour = (BLUE, ORANGE)[(col + past * moved) // tile % 2]
                canvas.box(left + col * cell, y, cell, cell, colour, 35, outline=False)
            starts = range(-past % sector, cols + 1, sector)
            canvas.lines([(left + col * cell, y, left + col * cell, y + cell) for col in starts])
        canvas.grid(left, top, cols, rows, cell)
    return canvas.output(
        f"Rows of {cols} elements, with a bar where each sector starts, and a colour for each "
        "block. Straight tiles meet inside sectors. With each row moved left, they meet at a bar."
    )
