"""The diagrams of "GEMM on CUDA cores"."""

from collections.abc import Callable

from tcutils.teach.canvas import Canvas
from tcutils.teach.output import BLUE, GREEN, GREY, ORANGE, PURPLE, RED, Output


def supply_lines() -> Output:
    canvas = Canvas(176)
    canvas.box(236, 24, 483, 148)
    canvas.text(478, 11, "one of the H100's 132 SMs", bold=True)
    stops = [
        (1, 120, ORANGE, "global memory\n80 GB, behind a\n50 MB L2 cache"),
        (244, 120, PURPLE, "L1 cache and\nshared memory\n256 KB"),
        (462, 76, BLUE, "registers\n256 KB"),
        (636, 72, GREEN, "128\nCUDA\ncores"),
    ]
    for x, width, colour, label in stops:
        canvas.box(x, 38, width, 100, colour, 25, label=label)
    pipes = [(121, 244, 3, "3", "its share of 3.35 TB/s"), (364, 462, 32, "32", "128 bytes")]
    for start, stop, floats, label, note in [*pipes, (538, 636, 256, "256", "two for each core")]:
        thickness = 0.36 * floats
        canvas.box(start, 88 - thickness / 2, stop - start, thickness, GREY, 45, outline=False)
        y = 88 if floats > 100 else 56 - thickness / 2
        canvas.text(
            (start + stop) / 2 - 6 * (start < 200), y, f"{label} floats\na clock", bold=True
        )
        canvas.text((start + stop) / 2 - 14 * (start < 200), 154, note, size=11)
    return canvas.output(
        "In each clock an SM gets about 3 floats from global memory and 32 from its L1 cache or "
        "shared memory, while its cores can use 256 factors from registers."
    )


def warp_footprints() -> Output:
    canvas, cell, side = Canvas(262), 9, 11
    size = cell * side
    for left, title, down in [
        (40, "naive: x is the row", True),
        (420, "coalesced: x is the column", False),
    ]:
        right, top, low = left + size + 10, 30, 30 + size + 10
        canvas.text(left + size + 5, 11, title, bold=True)
        for x, y in [(left, low), (right, top), (right, low)]:
            canvas.grid(x, y, side, side, cell)
        tall, wide = (8 * cell, cell) if down else (cell, 8 * cell)
        canvas.box(left + 4 * cell, low + cell, cell, tall, BLUE, 80)
        canvas.box(right + cell, top + 4 * cell, wide, cell, ORANGE, 80)
        canvas.box(right + cell, low + cell, wide, tall, GREEN, 80)
        canvas.text(left - 8, low + size / 2, "A", "end", colour=BLUE, bold=True)
        canvas.text(right - 8, top + size / 2, "B", "end", colour=ORANGE, bold=True)
        canvas.text(right + size + 8, low + size / 2, "C", "start", colour=GREEN, bold=True)
        note = "a column of A: far apart in memory" if down else "a row of B: side by side"
        canvas.text(left + size + 5, 253, note, size=12)
    return canvas.output(
        "What one warp touches in one step of k. The naive kernel reads a column of A and one "
        "value of B. The coalesced kernel reads one value of A and a row of B."
    )


def tiles() -> Output:
    canvas, cell, across, down, deep = Canvas(290), 36, 4, 3, 4
    a_x, c_x, b_y, c_y = 20, 20 + deep * cell + 12, 20, 20 + deep * cell + 12
    for x, y, cols, rows in [
        (a_x, c_y, deep, down),
        (c_x, b_y, across, deep),
        (c_x, c_y, across, down),
    ]:
        canvas.grid(x, y, cols, rows, cell)
    for step in range(deep):
        strength, label = 70 if step == 1 else 15, str(step)
        canvas.box(a_x + step * cell, c_y + cell, cell, cell, BLUE, strength, label=label)
        canvas.box(c_x + 2 * cell, b_y + step * cell, cell, cell, ORANGE, strength, label=label)
    canvas.box(c_x + 2 * cell, c_y + cell, cell, cell, GREEN, 70)
    canvas.text(a_x + 2 * cell, c_y - 11, "A", colour=BLUE, bold=True)
    canvas.text(c_x + 2 * cell, 9, "B", colour=ORANGE, bold=True)
    canvas.text(c_x + across * cell + 8, c_y + 1.5 * cell, "C", "start", colour=GREEN, bold=True)

    small, side, left, top = 12, 8, 450, 50
    right, low = left + side * small + 14, top + side * small + 14
    canvas.box(420, 20, 270, 264)
    canvas.text(555, 9, "inside the block, at step 1", bold=True)
    for x, y, colour, name in [(left, low, BLUE, "As"), (right, top, ORANGE, "Bs")]:
        canvas.box(x, y, side * small, side * small, colour, 15)
        canvas.text(x + side * small / 2, y - 11, f"{name}, shared", colour=colour, size=12)
    for x, y in [(left, low), (right, top), (right, low)]:
        canvas.grid(x, y, side, side, small)
    canvas.box(left, low + 2 * small, side * small, small, BLUE, 70)
    canvas.box(right + 5 * small, top, small, side * small, ORANGE, 70)
    canvas.box(right + 5 * small, low + 2 * small, small, small, GREEN, 80)
    canvas.text(right + side * small / 2, 270, "one sum a thread", colour=GREEN, size=12)
    canvas.arrow(345, 140, 410, 140)
    canvas.text(377, 128, "copy", size=12)
    return canvas.output(
        "A block owns one tile of C, and walks along a row of tiles of A and a column of tiles of "
        "B. At each step it copies one of each into shared memory, where every thread reads a row "
        "of one and a column of the other."
    )


def outer_product() -> Output:
    canvas, cell, top = Canvas(236), 20, 54
    for left, side in [(70, 1), (230, 4), (480, 8)]:
        for i in range(side):
            canvas.box(left - cell - 6, top + i * cell, cell, cell, BLUE, 55)
            canvas.box(left + i * cell, top - cell - 6, cell, cell, ORANGE, 55)
        canvas.box(left, top, side * cell, side * cell, GREEN, 35)
        canvas.grid(left, top, side, side, cell)
        middle = left + (side - 1) * cell / 2 - 3
        canvas.text(middle, 11, f"{side} × {side}", bold=True)
        adds = f"{side * side} multiply-add{'s' * (side > 1)}"
        canvas.text(middle, top + side * cell + 14, f"{2 * side} reads, {adds}", size=12)
    return canvas.output(
        "One step of k for a thread's patch of C. Reads grow with the patch's side, and "
        "multiply-adds with its area: 2 reads for 1, 8 for 16, and 16 for 64."
    )


def transposed_tile() -> Output:
    canvas, cell, rows, deep = Canvas(236), 12, 16, 8
    canvas.grid(120, 34, deep, rows, cell)
    canvas.box(120 + 2 * cell, 34 + 8 * cell, cell, 8 * cell, BLUE, 75)
    canvas.box(120 + 4 * cell, 34 + 3 * cell, 4 * cell, cell, PURPLE, 75)
    canvas.text(168, 11, "A's tile in global memory", bold=True)
    canvas.text(110, 34 + rows * cell / 2, "row", "end", size=12)
    canvas.text(168, 26, "k", size=12)
    canvas.grid(400, 54, rows, deep, cell)
    canvas.box(400 + 8 * cell, 54 + 2 * cell, 8 * cell, cell, BLUE, 75)
    canvas.box(400 + 3 * cell, 54 + 4 * cell, cell, 4 * cell, PURPLE, 75)
    canvas.text(496, 11, "its copy, As, in shared memory", bold=True)
    canvas.text(390, 54 + deep * cell / 2, "k", "end", size=12)
    canvas.text(496, 44, "row", size=12)
    canvas.arrow(245, 102, 355, 102)
    canvas.text(300, 90, "transpose", size=12)
    notes = [
        (PURPLE, "fetched by one thread: one load, four stores"),
        (BLUE, "needed by one thread for one k: two wide reads"),
    ]
    for i, (colour, note) in enumerate(notes):
        canvas.box(360, 180 + 24 * i, cell, cell, colour, 75)
        canvas.text(380, 186 + 24 * i, note, "start")
    return canvas.output(
        "The tile of A is stored transposed, so that the eight values that a thread needs for one "
        "k, a column in global memory, lie side by side in shared memory."
    )


def lane_layouts() -> Output:
    """Each square is 4 x 4 elements of C, labelled with the lane that owns it."""
    canvas, cell = Canvas(340), 21

    def warp(top: int, title: str, rows: int, cols: int, lane: Callable[[int, int], int]) -> None:
        canvas.text(24, top - 14, title, "start", bold=True)
        for row in range(rows):
            for col in range(cols):
                owner = lane(row, col)
                colour = {0: GREEN, 1: ORANGE, 2: BLUE}.get(owner)
                x, y = 24 + col * cell, top + row * cell
                canvas.box(x, y, cell, cell, colour, 55, label=str(owner), size=10)

    warp(26, "vector_loads: a warp owns 16 × 128", 4, 32, lambda r, c: r // 2 * 16 + c // 2)
    warp(
        164,
        "warp_tiles: a warp owns 32 × 64",
        8,
        16,
        lambda r, c: r // 2 % 2 * 16 + c // 2 % 4 * 4 + r % 2 * 2 + c % 2,
    )
    note = "Each square is 4 × 4 elements of C,\nnumbered with the lane that owns it.\n\n"
    note += "Lanes 0 and 1 share a row: the same a.\nLanes 0 and 2 share a column: the same b."
    canvas.text(390, 248, note, "start")
    return canvas.output(
        "In vector_loads each lane owns one solid 8 by 8 patch, and a warp is two patches tall. In "
        "warp_tiles each lane owns four scattered 4 by 4 pieces, and a warp is 32 by 64."
    )


def timelines() -> Output:
    canvas, left, fetch, store, multiply = Canvas(226), 96, 76, 14, 114

    def tracks(top: int, title: str) -> None:
        canvas.text(left, top - 14, title, "start", bold=True)
        canvas.text(left - 10, top + 12, "memory", "end", size=12)
        canvas.text(left - 10, top + 42, "cores", "end", size=12)

    def step(top: int, tile: int, fetch_x: float, multiply_x: float) -> None:
        canvas.box(fetch_x, top, fetch, 24, ORANGE, label=f"fetch {tile}", size=12)
        canvas.box(multiply_x - store, top + 30, store, 24, PURPLE, 55)
        canvas.box(multiply_x, top + 30, multiply, 24, GREEN, label=f"multiply {tile}", size=12)

    tracks(26, "one buffer")
    for tile in range(3):
        x = left + tile * (fetch + store + multiply)
        step(26, tile, x, x + fetch + store)
        canvas.text(x + fetch / 2, 68, "idle", colour=RED, size=12)
    tracks(128, "two buffers")
    for tile in range(4):
        x = left + fetch + store + tile * (store + multiply)
        step(128, tile, x - store - multiply if tile else left, x)
    canvas.box(left, 204, 12, 12, PURPLE, 55)
    canvas.text(left + 20, 210, "store to shared memory, and a barrier", "start", size=12)
    canvas.arrow(600, 210, 708, 210)
    canvas.text(592, 210, "time (not to scale)", "end", size=12)
    return canvas.output(
        "With one buffer a block's threads are idle during every fetch. With two, each fetch runs "
        "during the multiplication of the tiles before it."
    )
