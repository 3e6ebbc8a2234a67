"""The diagrams of "Managing memory"."""

import itertools
from collections.abc import Sequence

from tcutils.memory import Head, Stats
from tcutils.teach.canvas import Canvas
from tcutils.teach.output import BLUE, GREEN, GREY, ORANGE, PURPLE, RED, Output


def life_of_a_block() -> Output:
    canvas = Canvas(262)
    for x, width, title in [(1, 130, "the driver"), (251, 220, "free lists"), (581, 138, "arrays")]:
        canvas.box(x, 46, width, 138)
        canvas.text(x + width / 2, 34, title, bold=True)
    canvas.text(66, 115, "the rest of\nthe device's\nmemory")
    for row, (size, width, count) in enumerate([(512, 16, 5), (1024, 32, 2), (2048, 64, 2)]):
        y = 62 + 40 * row
        canvas.text(303, y + 13, f"{size:,}", "end", size=12, code=True)
        for i in range(count):
            canvas.box(313 + i * (width + 6), y, width, 26, ORANGE)
    for row, (name, width, used) in enumerate([("x", 32, 0.8), ("y", 96, 0.9), ("z", 16, 0.6)]):
        y = 62 + 40 * row
        canvas.text(598, y + 13, name, code=True)
        canvas.box(611, y, width, 26, BLUE, 10)
        canvas.box(611, y, width * used, 26, BLUE, 50, outline=False)

    canvas.arrow(471, 88, 581, 88, GREEN)
    canvas.text(526, 76, "a hit", colour=GREEN, bold=True)
    canvas.arrow(581, 146, 471, 146, GREEN)
    canvas.text(526, 166, "the array\nis dropped", colour=GREEN, size=12)
    canvas.arrow(251, 110, 131, 110, RED)
    canvas.text(191, 98, "cudaFree", colour=RED, size=12, code=True)
    canvas.text(191, 138, "over the cap,\ntrimmed, or\nout of memory", colour=RED, size=12)
    canvas.lines([(16, 46, 16, 10), (16, 10, 704, 10)], RED)
    canvas.arrow(704, 10, 704, 46, RED)
    canvas.text(530, 22, "a miss: cudaMalloc", colour=RED, size=12, bold=True)

    for left, right, y, name, colour in [
        (251, 471, 198, "cached", ORANGE),
        (581, 719, 198, "allocated", BLUE),
        (251, 719, 234, "reserved: all that the driver and nvidia-smi can see", None),
    ]:
        ends = [(x, y - 6, x, y) for x in (left, right)]
        canvas.lines([(left, y, right, y), *ends], colour)
        canvas.text((left + right) / 2, y + 13, name, colour=colour, bold=True)
    return canvas.output(
        "A block comes from the driver on a miss, and then goes back and forth between an array "
        "and the free list of its size. Allocated and cached memory together are the reserved."
    )


def ledger(history: Sequence[tuple[int, Stats]]) -> Output:
    """For each batch's size and the statistics after it: memory used, held, and newly taken."""
    canvas, left, bottom, tallest = Canvas(268), 120, 212, 176
    pitch = (716 - left) / len(history)
    scale = tallest / max(stats.reserved_bytes for _, stats in history)
    for x, colour, name in [
        (left, BLUE, "allocated, at the batch's peak"),
        (350, ORANGE, "cached"),
    ]:
        canvas.box(x, 4, 12, 12, colour, 60)
        canvas.text(x + 18, 10, name, "start")
    canvas.text(left - 10, bottom - tallest / 2, "reserved\nmemory", "end", bold=True)
    canvas.text(left - 10, bottom + 16, "batch size", "end")
    canvas.text(left - 10, bottom + 40, "cudaMalloc calls", "end")
    totals = [0, *(stats.driver_mallocs for _, stats in history)]
    calls = [after - before for before, after in itertools.pairwise(totals)]
    for i, ((rows, stats), new) in enumerate(zip(history, calls, strict=True)):
        edge, middle = left + i * pitch + 3, left + (i + 0.5) * pitch
        used, held = scale * stats.peak_allocated_bytes, scale * stats.reserved_bytes
        canvas.box(edge, bottom - held, pitch - 6, held - used, ORANGE, 35)
        canvas.box(edge, bottom - used, pitch - 6, used, BLUE, 60)
        canvas.text(middle, bottom + 16, str(rows))
        canvas.text(middle, bottom + 40, str(new), colour=RED if new else GREY, bold=bool(new))
    last = history[-1][1]
    return canvas.output(
        f"Batches of {[rows for rows, _ in history]} rows call cudaMalloc {calls} times. The last "
        f"allocates {last.peak_allocated_bytes:,} bytes, with {last.reserved_bytes:,} reserved."
    )


def fragmentation() -> Output:
    canvas, left, unit = Canvas(252), 130, 0.72  # the page's length for a mebibyte

    def blocks(y: float, *pieces: tuple[int, str | None, str], gap: int = 0) -> None:
        x: float = left
        for size, colour, label in pieces:
            canvas.box(x, y, size * unit, 28, colour, 60 if colour == BLUE else 25, label=label)
            x += size * unit + gap

    canvas.text(4, 12, "Whole blocks only: each size strands its own", "start", bold=True)
    canvas.text(left - 10, 44, "reserved", "end")
    blocks(30, *((size, ORANGE, f"{size} free") for size in (160, 150, 190, 180)), gap=8)
    canvas.text(left - 10, 82, "wanted", "end")
    blocks(68, (170, RED, "170"))
    canvas.text(
        left + 134, 82, "No list has this size. But every block can be given back.", "start"
    )

    canvas.text(4, 140, "Split blocks: one small array holds the whole", "start", bold=True)
    canvas.text(left - 10, 172, "reserved", "end")
    blocks(158, (16, BLUE, ""), (684, ORANGE, "684 free, in a block of 700"))
    canvas.text(left - 10, 210, "wanted", "end")
    blocks(196, (800, RED, "800"))
    canvas.text(left, 240, "It does not fit, and the block cannot be given back.", "start")
    return canvas.output(
        "Two kinds of fragmentation. Without splitting, four free blocks of other sizes cannot "
        "serve a request. With splitting, a small live array keeps a large block from being freed."
    )


def reuse_on_streams() -> Output:
    canvas, left = Canvas(318), 110
    panels = [
        (
            "One stream: y's work queues behind x's, so the block is safe at once",
            {"stream": [(0, "upload x"), (120, "layer reads x"), (320, "upload y")]},
        ),
        (
            "Two streams: y overwrites the block while the layer is reading it",
            {"copy": [(0, "upload x"), (120, "upload y")], "compute": [(120, "layer reads x")]},
        ),
        (
            "With record_stream: the block's next user waits for an event",
            {"copy": [(0, "upload x"), (350, "upload y")], "compute": [(120, "layer reads x")]},
        ),
    ]
    y, tops = 12, []
    for title, lanes in panels:
        canvas.text(4, y, title, "start", bold=True)
        tops.append(y + 16)
        for row, (lane, spans) in enumerate(lanes.items()):
            top = y + 16 + 34 * row
            canvas.text(left - 10, top + 14, lane, "end", code=True)
            canvas.box(left, top, 600, 28, GREY, 10, outline=False)
            for start, label in spans:
                width = 200 if label.startswith("layer") else 120
                colour = PURPLE if label.endswith("y") else BLUE
                canvas.box(left + start, top, width, 28, colour, 40, label=label)
        y += 44 + 34 * len(lanes)
    canvas.box(left + 120, tops[1], 120, 62, RED, 22, outline=False)
    canvas.text(left + 252, tops[1] + 14, "a race", "start", colour=RED, bold=True)
    canvas.arrow(left + 320, tops[2] + 48, left + 349, tops[2] + 16, GREEN)
    canvas.text(
        left + 342, tops[2] + 48, "event, recorded when x was dropped", "start", colour=GREEN
    )
    canvas.height = y - 20
    return canvas.output(
        "Arrays x and y get the same block. On one stream their work is in order. If a second "
        "stream reads x, the upload of y races with it, unless an event makes the upload wait."
    )


def states() -> Output:
    canvas = Canvas(372)
    for head, x, y, sides in [
        (Head.UNINITIALIZED, 290, 4, (None, None)),
        (Head.HEAD_AT_CPU, 10, 150, (GREEN, GREY)),
        (Head.HEAD_AT_GPU, 570, 150, (GREY, GREEN)),
        (Head.SYNCED, 290, 296, (GREEN, GREEN)),
    ]:
        canvas.box(x, y, 140, 68)
        canvas.text(x + 70, y + 17, head.name, bold=True, code=True)
        for i, (name, colour) in enumerate(zip(("host", "device"), sides, strict=True)):
            strength = 45 if colour == GREEN else 15
            canvas.box(x + 10 + 62 * i, y + 34, 58, 24, colour, strength, label=name, size=12)

    def label(x: float, y: float, text: str, colour: str | None = None) -> None:
        canvas.text(x, y, text, size=12, code=True, colour=colour)

    for side, here, there, copy in [(-1, "cpu", "gpu", ORANGE), (1, "gpu", "cpu", PURPLE)]:
        canvas.lines([(360 + 70 * side, 46, 360 + 280 * side, 46)])
        canvas.arrow(360 + 280 * side, 46, 360 + 280 * side, 150)
        label(360 + 175 * side, 26, f"{here}_data\nmutable_{here}_data")
        canvas.text(360 + 175 * side, 58, "allocates zeros", size=12)

        canvas.lines([(360 + 310 * side, 218, 360 + 310 * side, 346)], copy)
        canvas.arrow(360 + 310 * side, 346, 360 + 70 * side, 346, copy)
        verb = "uploads" if here == "cpu" else "downloads"
        label(360 + 190 * side, 358, f"{there}_data: {verb}", copy)

        canvas.lines([(360 + 70 * side, 314, 360 + 250 * side, 314)])
        canvas.arrow(360 + 250 * side, 314, 360 + 250 * side, 218)
        label(360 + 160 * side, 302, f"mutable_{here}_data")

        y = 184 + 12 * side
        canvas.arrow(360 + 210 * side, y, 360 - 210 * side, y, copy)
        label(360, y + 13 * side, f"mutable_{there}_data: {verb}", copy)
    return canvas.output(
        "The four states of SyncedMemory, with the sides that are up to date in green. Asking for "
        "a stale side copies to it. A read-only call then leaves the state SYNCED, and a mutable "
        "call makes its own side the head. Calls that change nothing are not drawn."
    )
