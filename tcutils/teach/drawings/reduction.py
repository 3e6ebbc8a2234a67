"""The diagrams of "Reduction"."""

import itertools
from collections.abc import Callable

from tcutils.teach.canvas import Canvas
from tcutils.teach.output import BLUE, GREEN, GREY, ORANGE, PALETTE, PURPLE, Output

_VALUES = (3, 1, 4, 1, 5, 9, 2, 6)


def chain_and_tree() -> Output:
    canvas, cell, pitch = Canvas(262), 30, 41
    canvas.text(160, 10, "a chain: 7 additions in 7 steps", bold=True)
    for i, total in enumerate(itertools.accumulate(_VALUES)):
        x, y = i * pitch + 2, 28 + 29 * i
        canvas.box(x, 28, cell, 22, BLUE, label=str(_VALUES[i]))
        if i:
            canvas.lines([(x + cell / 2, 50, x + cell / 2, y)], GREY)
            bend = x - pitch + cell / 2
            canvas.lines([(bend, y - 7, bend, y + 11), (bend, y + 11, x, y + 11)], ORANGE)
            canvas.box(x, y, cell, 22, GREEN if total == sum(_VALUES) else ORANGE, label=str(total))

    left, sums = 398, list(_VALUES)
    canvas.text(left + 160, 10, "a tree: 7 additions in 3 steps", bold=True)
    for y in range(28, 262, 67):
        half = len(sums) // 2
        for i, value in enumerate(sums):
            x, colour = left + i * pitch, BLUE if y == 28 else ORANGE if half else GREEN
            canvas.box(x, y, cell, 22, colour, label=str(value))
            if half:
                target = left + i % half * pitch + cell / 2
                canvas.lines(
                    [(x + cell / 2, y + 22, target, y + 67)], ORANGE if i >= half else GREY
                )
        sums = [sums[i] + sums[i + half] for i in range(half)]
    return canvas.output(
        f"Two ways to add {len(_VALUES)} numbers. In a chain each addition waits for the last. In "
        "a tree the upper half is added to the lower half all at once, three times over."
    )


def two_levels() -> Output:
    canvas, left, lane, pitch = Canvas(216), 170, 3.75, 140
    for y, step in [
        (34, "a value in each thread"),
        (66, "5 shuffles"),
        (98, "one store for each warp"),
        (134, "barrier"),
        (166, "each warp loads them all,\nand makes 5 more shuffles"),
        (202, "the total in each thread"),
    ]:
        canvas.text(left - 12, y, step, "end", size=12)
    slots = left + 2 * pitch - 74
    for warp, colour in enumerate(PALETTE[:4]):
        x, slot = left + warp * pitch, slots + 32 * warp
        canvas.text(x + 16 * lane, 10, f"warp {warp}", size=12)
        for i in range(32):
            canvas.box(x + i * lane, 24, lane - 1, 20, colour, 75, outline=False)
            canvas.box(x + i * lane, 192, lane - 1, 20, GREY, 75, outline=False)
        canvas.lines([(x + i * lane + 1, 44, x + 16 * lane, 74) for i in range(32)], colour)
        canvas.arrow(x + 16 * lane, 74, slot + 16, 100, colour)
        canvas.box(slot, 102, 32, 22, colour, 60)
        canvas.arrow(slots + 64, 144, x + 16 * lane, 186, GREY)
    canvas.text(slots + 138, 114, "of_warp, in shared memory", "start", size=12)
    canvas.lines([(x, 134, x + 6, 134) for x in range(left, 710, 11)])
    return canvas.output(
        "A block of four warps. Each warp adds its 32 values by shuffles and stores one sum in "
        "shared memory. After a barrier, every warp adds those four sums by shuffles again."
    )


def tiles(threads: int = 4, loads: int = 2, packs: int = 29) -> Output:
    canvas, left, cell, element = Canvas(150), 30, 23, 5.75
    for x, count, name in [(left - 3 * element, 3, "head"), (left + packs * cell, 2, "tail")]:
        for i in range(count):
            canvas.box(x + i * element, 56, element, 26, GREY, 45)
        canvas.text(x + count * element / 2, 116, name, size=12)
        canvas.lines([(x + count * element / 2, 84, x + count * element / 2, 107)], GREY)
    for first in range(0, packs, threads * loads):
        turn, block = divmod(first // (threads * loads), 2)
        x, count, colour = left + first * cell, min(threads * loads, packs - first), PALETTE[block]
        canvas.text(
            x + count * cell / 2, 16, f"block {block}, turn {turn}", colour=colour, bold=True
        )
        for i in range(count):
            strength = 15 if i % threads else 60
            canvas.box(x + i * cell, 56, cell, 26, colour, strength, label=str(i % threads))
        for k, start in enumerate(range(0, count, threads)):
            end = min(start + threads, count)
            canvas.lines([(x + start * cell + 3, 50, x + end * cell - 3, 50)], colour)
            canvas.text(x + (start + end) * cell / 2, 39, f"k={k}", size=12, code=True)
    canvas.text(
        360, 104, "Each square is a pack of 16 bytes, with the thread that loads it.", size=12
    )
    canvas.text(360, 124, "The dark ones are thread 0's: two in flight at each turn.", size=12)
    return canvas.output(
        f"An array as a head, {packs} packs and a tail. Two blocks of {threads} threads take tiles "
        f"in turn. Each thread makes {loads} loads from a tile, and in each load neighbouring "
        "threads read neighbouring packs."
    )


def arrival_orders() -> Output:
    canvas, cell = Canvas(200), 30
    canvas.text(130, 10, "when the blocks finish", bold=True)
    canvas.text(395, 10, "rung 4 adds on arrival", bold=True)
    canvas.text(615, 10, "rung 5 adds by place", bold=True)
    for run, ends in enumerate([(150, 95, 190, 120), (105, 185, 135, 160)]):
        top = 30 + 88 * run
        canvas.text(0, top + 34, f"run {run + 1}", "start")
        order = sorted(range(len(ends)), key=ends.__getitem__)
        for block, end in enumerate(ends):
            y = top + 18 * block
            canvas.box(44, y, end, 15, PALETTE[block], 40, label=f"block {block}", size=11)
            canvas.text(50 + end, y + 8, f"ticket {order.index(block)}", "start", size=11)
        for left, blocks in [(317, order), (537, sorted(order))]:
            for place, block in enumerate(blocks):
                x = left + place * (cell + 12)
                canvas.box(x, top + 12, cell, 26, PALETTE[block], 40, label=str(block))
                if place:
                    canvas.text(x - 6, top + 25, "+")
        canvas.text(615, top + 54, f"done by block {order[-1]}", size=12)
    return canvas.output(
        "Two runs, in which four blocks finish in different orders. Rung 4 adds their sums in the "
        "order of arrival. In rung 5 a different block is last each time, but it adds the same way."
    )


def layouts() -> Output:
    canvas, cell = Canvas(292), 20

    def panel(
        place: int, title: str, note: str, owner: Callable[[int, int], tuple[str, int]]
    ) -> None:
        left, top = 2 + 390 * (place % 2), 152 * (place // 2)
        canvas.text(left, top + 10, title, "start", bold=True)
        for row, col in itertools.product(range(4), range(16)):
            colour, thread = owner(row, col)
            x, y = left + col * cell, top + 24 + row * cell
            canvas.box(x, y, cell, cell, colour, 25, label=str(thread), size=11)
        canvas.text(left, top + 118, note, "start", size=12)

    panel(
        0,
        "many long rows",
        "a block (a colour) for each row",
        lambda row, col: (PALETTE[row], col % 8),
    )
    panel(
        1,
        "a few long rows",
        "several blocks for each row, and a second launch",
        lambda row, col: (PALETTE[2 * row + col // 8], col % 8),
    )
    panel(
        2,
        "short rows",
        "a few lanes for each row, which meet by shuffles",
        lambda row, col: ((BLUE, PURPLE)[row // 2], 4 * (row % 2) + col % 4),
    )
    panel(
        3,
        "columns",
        "a block for each strip, with its lanes side by side",
        lambda row, col: (PALETTE[col // 4], 4 * (row % 2) + col % 4),
    )
    return canvas.output(
        "Which thread reads which pack of a matrix, with blocks of eight threads. Long rows get a "
        "block each, or several if they are few. Short rows get a few lanes each. For columns, a "
        "block takes a strip. In all four, neighbouring threads read neighbouring memory."
    )
