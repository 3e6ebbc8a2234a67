"""The diagrams of "Your first kernel"."""

from tcutils.teach.canvas import Canvas
from tcutils.teach.output import BLUE, GREEN, GREY, ORANGE, PALETTE, RED, Output


def host_and_device() -> Output:
    canvas = Canvas(230)
    canvas.box(1, 24, 190, 200)
    canvas.text(96, 11, "host: runs your Python", bold=True)
    for core in range(4):
        canvas.box(17 + core % 2 * 83, 38 + core // 2 * 54, 75, 46, BLUE, label="core")
    canvas.box(17, 164, 158, 46, ORANGE, label="host memory\nNumPy arrays")

    canvas.box(340, 24, 379, 200)
    canvas.text(530, 11, "device: runs your kernels", bold=True)
    for sm in range(132):
        canvas.box(356 + sm % 22 * 15.9, 38 + sm // 22 * 15.9, 13, 13, BLUE, 45, outline=False)
    canvas.text(530, 146, "132 SMs, each holding up to 2,048 threads", size=12)
    canvas.box(356, 164, 347, 46, ORANGE, label="global memory\ndevice arrays")

    canvas.arrow(191, 84, 340, 84)
    canvas.text(265, 72, "add[grid, block]", size=12, code=True)
    canvas.arrow(175, 176, 356, 176)
    canvas.text(265, 164, "tc.asarray", size=12, code=True)
    canvas.arrow(356, 198, 175, 198)
    canvas.text(265, 210, "tc.to_numpy", size=12, code=True)
    return canvas.output(
        "The host has a few cores and its own memory. The device, an H100, has 132 SMs and its "
        "global memory. The host launches kernels, and copies arrays between the two memories."
    )


def indexing(length: int = 10, blocks: int = 3, threads: int = 4) -> Output:
    canvas, left, cell, gap = Canvas(196), 112, 46, 22
    for y, name in [(22, "blockIdx.x"), (58, "threadIdx.x"), (104, "i"), (152, "z")]:
        canvas.text(left - 14, y, name, "end", code=True)
    for block in range(blocks):
        x0, colour = left + block * (threads * cell + gap), PALETTE[block]
        canvas.box(x0, 8, threads * cell, 28, colour, 45, label=str(block))
        for thread in range(threads):
            i, x = block * threads + thread, x0 + thread * cell
            canvas.box(x, 42, cell, 32, colour, 20, label=str(thread))
            canvas.text(x + cell / 2, 88, f"{block}·{threads}+{thread}", size=11)
            canvas.text(x + cell / 2, 105, str(i), bold=True, colour=RED if i >= length else None)
            canvas.arrow(x + cell / 2, 116, x + cell / 2, 135, RED if i >= length else None)
            if i < length:
                canvas.box(x, 136, cell, 32, colour, 20, label=f"z[{i}]", size=12)
            else:
                canvas.text(x + cell / 2, 152, "✕", colour=RED, size=16)
    canvas.text(708, 184, "past the end of the array", "end", colour=RED, size=12)
    return canvas.output(
        f"{blocks} blocks of {threads} threads cover {length} elements. Each thread's i is its "
        "block's index times the block's size, plus its own index. The last two have no element."
    )


def row_major(rows: int = 3, cols: int = 5) -> Output:
    canvas, cell, left = Canvas(150), 30, 258
    chosen = (1, 3)
    canvas.text(40 + cols * cell / 2, 12, "what you think of", bold=True)
    canvas.text(left + rows * cols * cell / 2, 12, "what is in memory", bold=True)
    for col in range(cols):
        canvas.text(40 + (col + 0.5) * cell, 38, str(col), size=11)
    for row in range(rows):
        canvas.text(30, 48 + (row + 0.5) * cell, str(row), "end", size=11)
        canvas.text(left + (row + 0.5) * cols * cell, 50, f"row {row}", colour=PALETTE[row])
        for col in range(cols):
            i, strength = row * cols + col, 75 if (row, col) == chosen else 20
            for x, y in [(40 + col * cell, 48 + row * cell), (left + i * cell, 63)]:
                canvas.box(x, y, cell, cell, PALETTE[row], strength, label=str(i), size=12)
    i = chosen[0] * cols + chosen[1]
    canvas.arrow(left + (i + 0.5) * cell, 120, left + (i + 0.5) * cell, 95)
    formula = f"row * cols + col = {chosen[0]} * {cols} + {chosen[1]} = {i}"
    canvas.text(left + (i + 0.5) * cell, 132, formula, code=True)
    return canvas.output(
        f"A {rows} by {cols} matrix is stored one row after another, so {formula} for the marked "
        "element."
    )


def row_times_column() -> Output:
    canvas, cell, m, n, k, row, col = Canvas(262), 20, 5, 8, 6, 2, 5
    a_x, c_x, b_y, c_y = 150, 150 + k * cell + 14, 22, 22 + k * cell + 14
    for x, y, cols, rows in [(a_x, c_y, k, m), (c_x, b_y, n, k), (c_x, c_y, n, m)]:
        canvas.grid(x, y, cols, rows, cell)
        canvas.box(x, y, cols * cell, rows * cell)
    canvas.box(a_x, c_y + row * cell, k * cell, cell, BLUE, 50)
    canvas.box(c_x + col * cell, b_y, cell, k * cell, ORANGE, 50)
    canvas.box(c_x + col * cell, c_y + row * cell, cell, cell, GREEN, 80)
    x, y = c_x + col * cell + cell // 2, c_y + row * cell + cell // 2
    canvas.arrow(a_x + k * cell, y, x - cell / 2, y, GREY)
    canvas.arrow(x, b_y + k * cell, x, y - cell / 2, GREY)
    canvas.text(a_x + k * cell / 2, c_y - 12, "A: m × k", colour=BLUE, bold=True)
    canvas.text(
        c_x + n * cell + 12, b_y + k * cell / 2, "B: k × n", "start", colour=ORANGE, bold=True
    )
    canvas.text(x, 10, "col", code=True)
    canvas.text(c_x + n * cell + 12, y - 12, "C: m × n", "start", colour=GREEN, bold=True)
    canvas.text(c_x + n * cell + 12, y + 10, "one element is k multiply-adds", "start")
    canvas.text(a_x - 8, y, "row", "end", code=True)
    return canvas.output("An element of C is the dot product of its row of A and its column of B.")
