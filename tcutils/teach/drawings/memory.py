"""The diagrams of "The memory hierarchy"."""

from tcutils.teach.canvas import Canvas
from tcutils.teach.output import BLUE, GREEN, GREY, ORANGE, PALETTE, PURPLE, RED, Output

_THREAD, _BLOCK, _GRID, _READ_ONLY = BLUE, GREEN, ORANGE, PURPLE


def hierarchy() -> Output:
    canvas = Canvas(400)
    canvas.box(1, 1, 718, 250)
    canvas.text(12, 16, "on the chip", "start", bold=True)
    canvas.box(12, 32, 560, 150)
    canvas.text(22, 46, "one SM", "start", size=12)
    canvas.box(24, 58, 536, 34, _THREAD, label="registers: 256 KB")
    canvas.box(24, 120, 130, 50, _BLOCK, label="shared memory")
    canvas.box(154, 120, 270, 50, GREY, 20, label="L1 cache, with the texture unit")
    canvas.box(440, 120, 120, 50, GREY, 20, label="constant\ncache")
    canvas.text(172, 108, "256 KB for these two", size=11)
    for x in (70, 289):
        _both_ways(canvas, x, 92, 120)
    canvas.arrow(500, 120, 500, 92)
    canvas.box(586, 32, 122, 150, label="131 more SMs,\neach with\nits own")
    canvas.box(12, 206, 696, 34, GREY, 20, label="L2 cache: 50 MB, for all SMs")
    for x in (289, 647):
        _both_ways(canvas, x, 182 if x > 572 else 170, 206)
    canvas.arrow(500, 206, 500, 170)
    _both_ways(canvas, 289, 240, 274)

    canvas.box(1, 274, 718, 88)
    canvas.text(12, 289, "beside the chip: 80 GB of DRAM", "start", bold=True)
    canvas.box(12, 304, 130, 46, _THREAD, label="local memory")
    canvas.box(152, 304, 290, 46, _GRID, label="global memory")
    canvas.box(452, 304, 110, 46, _READ_ONLY, label="textures")
    canvas.box(572, 304, 136, 46, _READ_ONLY, label="constant memory")

    keys = [
        (1, _THREAD, "one thread's"),
        (126, _BLOCK, "one block's"),
        (246, _GRID, "everyone's"),
        (361, _READ_ONLY, "everyone's, to read"),
        (526, GREY, "a cache: holds copies"),
    ]
    for x, colour, meaning in keys:
        canvas.box(x, 378, 14, 14, colour)
        canvas.text(x + 21, 385, meaning, "start")
    return canvas.output(
        "Each of an H100's 132 SMs has registers, shared memory, an L1 cache and a constant cache. "
        "All share the L2 cache. Behind that is DRAM, which holds local, global and constant "
        "memory and textures. Registers and local memory belong to one thread, shared memory to "
        "one block, and the rest to everyone."
    )


def _both_ways(canvas: Canvas, x: float, top: float, bottom: float) -> None:
    canvas.arrow(x, top, x, bottom)
    canvas.arrow(x, bottom, x, top)


def lines_and_sectors() -> Output:
    canvas, left, cell = Canvas(150), 8, 11
    for line in range(2):
        x = left + line * 32 * cell
        canvas.box(x, 6, 32 * cell, 24, GREY, 20, label="line: 128 bytes")
        for sector in range(4):
            colour = ORANGE if (line, sector) == (0, 2) else None
            canvas.box(x + sector * 8 * cell, 36, 8 * cell, 24, colour, label="32 bytes", size=12)
    canvas.box(left + 16 * cell, 66, 8 * cell, cell, ORANGE)
    canvas.box(left + 19 * cell, 66, cell, cell, BLUE, 100)
    canvas.grid(left, 66, 64, 1, cell)
    canvas.arrow(left + 19.5 * cell, 108, left + 19.5 * cell, 80, BLUE)
    canvas.text(left + 19.5 * cell, 120, "ask for this float,", colour=BLUE)
    canvas.text(left + 19.5 * cell, 138, "and its whole sector is fetched", colour=ORANGE)
    return canvas.output(
        "Memory is cut into lines of 128 bytes, and each line into four sectors of 32 bytes. "
        "Asking for one float fetches the eight floats of its sector."
    )


def three_ways_to_load(lanes: int = 4, each: int = 4) -> Output:
    """A toy warp of `lanes`, in which every lane wants `each` values."""
    canvas, left, cell, count = Canvas(236), 196, 32, lanes * each
    ways = [
        ("one vector load", [(i // each, 1) for i in range(count)]),
        ("four loads, lanes side by side", [(i % lanes, i // lanes + 1) for i in range(count)]),
        ("four loads, lanes four apart", [(i // each, i % each + 1) for i in range(count)]),
    ]
    notes = ["1 request, no gaps", "4 requests, no gaps", "4 requests, each full of gaps"]
    for row, ((title, cells), note) in enumerate(zip(ways, notes, strict=True)):
        y = 30 + 58 * row
        canvas.text(left - 10, y + 8, title, "end", size=12, bold=True)
        canvas.text(left - 10, y + 26, note, "end", size=12, colour=RED if row == 2 else None)
        for i, (lane, load) in enumerate(cells):
            strength = 70 if load == 1 else 12
            canvas.box(left + i * cell, y, cell, 34, PALETTE[lane], strength, label=str(load))
    canvas.text(left, 12, "memory: each value is marked with the load that fetches it", "start")
    for lane in range(lanes):
        canvas.box(left + 90 * lane, 204, 14, 14, PALETTE[lane], 70)
        canvas.text(left + 90 * lane + 21, 211, f"lane {lane}", "start")
    return canvas.output(
        f"{lanes} lanes fetch {count} values. One vector load covers them all. Four ordinary loads "
        "with the lanes side by side cover a solid quarter each. With each lane walking through "
        "its own four, every load touches the whole stretch and uses a quarter of it."
    )


def local_layout(lanes: int = 8, elements: int = 4) -> Output:
    canvas, cell = Canvas(196), 30
    indices = {"own[2]": [2] * lanes, "own[label]": [1, 3, 0, 1, 2, 0, 3, 2][:lanes]}
    for panel, (title, wanted) in enumerate(indices.items()):
        left = 72 + 360 * panel
        canvas.text(left + lanes * cell / 2, 10, title, bold=True, code=True)
        canvas.text(left - 8, 34, "lane", "end", size=12)
        for element in range(elements):
            y = 44 + element * cell
            canvas.text(left - 8, y + cell / 2, f"own[{element}]", "end", size=12, code=True)
            canvas.box(left, y, lanes * cell, cell, ORANGE if element in wanted else None, 18)
        canvas.grid(left, 44, lanes, elements, cell)
        for lane, element in enumerate(wanted):
            canvas.text(left + (lane + 0.5) * cell, 34, str(lane), size=12)
            canvas.box(left + lane * cell + 4, 48 + element * cell, cell - 8, cell - 8, BLUE, 85)
        lines = len(set(wanted))
        verdict = "the same index: one line" if lines == 1 else f"different indices: {lines} lines"
        canvas.text(left + lanes * cell / 2, 182, verdict)
    return canvas.output(
        "Local memory keeps one element of all the lanes' arrays together in a line. Lanes that "
        "use the same index touch one line, and lanes that use different ones touch several."
    )
