"""The diagrams of "Sparse matrices"."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import numpy.typing as npt

from tcutils.ops.sparse_matrix import Csr
from tcutils.runtime.arrays import to_numpy
from tcutils.runtime.run import Run
from tcutils.sim.types import WARP
from tcutils.teach import markup
from tcutils.teach.canvas import Canvas
from tcutils.teach.output import BLUE, GREEN, GREY, ORANGE, PALETTE, PURPLE, RED, Output

Matrix = npt.NDArray[Any]


def _colour(index: int) -> str:
    return PALETTE[index % len(PALETTE)]


def formats(dense: Matrix) -> Output:
    """A small matrix as COO, CSR and CSC. An entry has its row's colour in all three."""
    canvas, cell, left = Canvas(352), 28, 372
    rows, columns = np.nonzero(dense)
    canvas.grid(24, 122, dense.shape[1], len(dense), cell)
    for row in range(len(dense)):
        canvas.text(12, 122 + (row + 0.5) * cell, str(row), size=12)
    for column in range(dense.shape[1]):
        canvas.text(24 + (column + 0.5) * cell, 110, str(column), size=12)
    for row, column in zip(rows.tolist(), columns.tolist(), strict=True):
        label = f"{dense[row, column]:g}"
        canvas.box(24 + column * cell, 122 + row * cell, cell, cell, _colour(row), label=label)

    def array(y: float, name: str, numbers: Matrix, owners: Matrix) -> None:
        canvas.text(left - 8, y + 11, name, "end", code=True, size=12)
        for i, (number, row) in enumerate(zip(numbers, owners, strict=True)):
            canvas.box(left + i * cell, y, cell, 22, _colour(row), label=f"{number:g}")

    def starts(y: float, name: str, lines: Matrix, count: int) -> None:
        canvas.text(left - 8, y + 11, name, "end", code=True, size=12)
        for i, start in enumerate(np.searchsorted(lines, np.arange(count + 1))):
            canvas.box(left + i * cell, y, cell, 22, GREY, 15, label=str(start))
            canvas.arrow(left + (i + 0.5) * cell, y, left + start * cell + 2, y - 29)

    for y, title in [(15, "COO"), (115, "CSR"), (257, "CSC")]:
        canvas.text(left - 118, y, title, "start", bold=True)
    for y in (4, 104):
        array(y, "values", dense[rows, columns], rows)
        array(y + 26, "columns", columns, rows)
    array(56, "rows", rows, rows)
    starts(182, "row_starts", rows, len(dense))
    down = np.argsort(columns, kind="stable")
    array(246, "values", dense[rows, columns][down], rows[down])
    array(272, "rows", rows[down], rows[down])
    starts(324, "column_starts", columns[down], dense.shape[1])
    return canvas.output(
        f"A matrix with {len(rows)} entries in three formats. COO lists each entry's value, column "
        "and row. CSR keeps the values and columns row by row, with pointers to where each row "
        "starts. CSC does the same column by column."
    )


def patterns(matrices: Mapping[str, Csr]) -> Output:
    """Where the entries of two small square matrices are."""
    canvas, side = Canvas(286), 256
    for left, colour, (title, a) in zip((60, 400), (BLUE, PURPLE), matrices.items(), strict=True):
        canvas.text(left, 12, title, "start", bold=True)
        canvas.box(left, 26, side, side)
        dot = side / a.shape[0]
        rows = np.repeat(np.arange(a.shape[0]), np.diff(to_numpy(a.row_starts)))
        for row, column in zip(rows, to_numpy(a.columns), strict=True):
            canvas.box(left + column * dot, 26 + row * dot, dot, dot, colour, 100, outline=False)
    return canvas.output(
        "The entries of two matrices. The Laplacian's lie on five diagonals. The power-law "
        "matrix has a few scattered in most rows, and a few rows that are crowded."
    )


def teams(lengths: Sequence[int] = (5, 3, 5, 4, 5, 5, 2, 5)) -> Output:
    """What the lanes of a warp do in each turn of the loop, for three sizes of team."""
    canvas, cell, left, y = Canvas(0), 18, 130, 0.0
    for title, lanes in [("A thread for each row", 1), ("A warp", WARP), ("A team of 4 lanes", 4)]:
        rows = np.resize(lengths, WARP)[: WARP // lanes]
        starts = np.cumsum([0, *rows])
        canvas.text(left, y + 12, title, "start", bold=True)
        y += 24
        for turn in range(-(-max(rows) // lanes)):
            canvas.text(left - 8, y + cell / 2, f"turn {turn}", "end", size=12)
            canvas.grid(left, y, WARP, 1, cell)
            for lane in range(WARP):
                row, offset = lane // lanes, turn * lanes + lane % lanes
                if offset < rows[row]:
                    label = str(starts[row] + offset)
                    canvas.box(left + lane * cell, y, cell, cell, _colour(row), label=label, size=9)
            y += cell
        y += 10
    canvas.height = y
    return canvas.output(
        "The entries that 32 lanes read in each turn, coloured by row. With a thread for each row "
        "they are far apart. With a warp they are neighbours, but most lanes are idle. Teams of "
        "four read neighbouring entries and keep most lanes busy."
    )


def busy_warps(runs: Mapping[str, Run]) -> Output:
    """How often each warp of a run's first launch loaded from x. Every block must be traced."""
    counts = {title: _loads_of_x(run) for title, run in runs.items()}
    canvas, left, width, height = Canvas(118 * len(runs)), 44, 664, 76
    most, lines = max(map(max, counts.values())), []
    for i, (title, loads) in enumerate(counts.items()):
        bottom, pitch = 118 * i + 26 + height, width / len(loads)
        lines.append(
            f"{title}: {len(loads)} warps; the average gathers {loads.mean():.0f} times, and the "
            f"busiest {loads.max()}"
        )
        canvas.text(left, bottom - height - 14, lines[-1], "start", bold=True)
        canvas.lines([(left, bottom - height, left, bottom), (left, bottom, left + width, bottom)])
        for y, number in [(bottom, 0), (bottom - height, most)]:
            canvas.text(left - 6, y, str(number), "end", size=12)
        for warp, turns in enumerate(loads):
            tall, tip = height * turns / most, f"warp {warp}: {turns}"
            x = left + warp * pitch + 1
            canvas.box(x, bottom - tall, pitch - 2, tall, _colour(i), 85, outline=False, tip=tip)
    return canvas.output(f"A bar for each warp. {'. '.join(lines)}.")


def _loads_of_x(run: Run) -> Matrix:
    launch = run.launches[0]
    loads = np.zeros((launch.grid[0], launch.block[0] // WARP), int)
    for access in launch.report.accesses:
        if access.array == "x":
            loads[access.block] += access.active.reshape(-1, WARP).any(axis=1)
    return np.trim_zeros(loads.ravel(), "b")


def _steps(lengths: Sequence[int]) -> list[tuple[int, bool]]:
    """For each step of the merge path, its row and whether it ends that."""
    return [(row, i == n) for row, n in enumerate(map(int, lengths)) for i in range(n + 1)]


def merge_path(lengths: Sequence[int], shares: Sequence[int] = (4, 3, 6, 8)) -> Output:
    """The steps of a matrix with rows of these lengths, cut into shares of a chosen length."""
    steps = _steps(lengths)
    description = (
        f"The merge path of rows of lengths {', '.join(map(str, lengths))}: a staircase with a "
        "step right for each entry and a step down for the end of each row. Below, the same steps "
        "in a line, cut into equal shares. A share that stops inside a row leaves a carry."
    )
    frames = {(i,): _path(steps, share).svg(description) for i, share in enumerate(shares)}
    return Output(markup.stepper(["length of a share"], frames), description)


def _path(steps: Sequence[tuple[int, bool]], share: int) -> Canvas:
    rows = steps[-1][0] + 1
    canvas, left, top, across, down = Canvas(0), 90, 44, 40, 26
    canvas.text(left, 10, "entries used →", "start", size=12)
    for entry in range(len(steps) - rows + 1):
        canvas.text(left + entry * across, 28, str(entry), size=12)
    for row in range(rows):
        canvas.text(left - 14, top + row * down, f"row {row}", "end", size=12)
    x, y, line, cell = left, top, top + rows * down + 34, 600 / len(steps)
    canvas.text(left - 14, line + 13, "steps", "end", size=12)
    for i, (row, ends) in enumerate(steps):
        colour, place = _colour(i // share), left + i * cell
        after = (x, y + down) if ends else (x + across, y)
        canvas.curve([(x, y), after], colour)
        x, y = after
        label = f"y{row}" if ends else str(i - row)
        canvas.box(place, line, cell, 26, colour, 60 if ends else 15, label=label, size=12)
        if i % share == 0:
            canvas.text(place + 2, line - 11, f"thread {i // share}", "start", colour=colour)
        if i % share == share - 1 and not ends:
            canvas.text(
                place + cell - 2, line + 38, f"carry to y{row}", "end", colour=colour, size=12
            )
    canvas.height = line + 50
    return canvas


def block_share(lengths: Sequence[int], steps: int = 4) -> Output:
    """Which thread takes each entry to multiply it, and which to add it up."""
    path = _steps(lengths)
    canvas, left, cell, threads = Canvas(206), 190, 26, len(path) // steps
    entries = [i for i, (_, ends) in enumerate(path) if not ends]
    for y, title in [(41, "1. multiply entries"), (113, "2. walk the steps")]:
        canvas.text(6, y, title, "start", bold=True)
    canvas.text(left - 10, 143, "recorded bits", "end", size=12)
    canvas.text(6, 189, "3. store y", "start", bold=True)
    canvas.legend(left, 10, {f"thread {thread}": _colour(thread) for thread in range(threads)})
    for entry, step in enumerate(entries):
        canvas.box(left + entry * cell, 28, cell, 26, _colour(entry % threads), label=str(entry))
        canvas.lines([(left + (entry + 0.5) * cell, 54, left + (step + 0.5) * cell, 100)], GREY)
    for step, (row, ends) in enumerate(path):
        x, label = left + step * cell, f"y{row}" if ends else str(step - row)
        canvas.box(x, 100, cell, 26, _colour(step // steps), 60 if ends else 30, label=label)
        canvas.text(x + cell / 2, 143, str(int(ends)), code=True, bold=ends)
        if ends:
            canvas.lines([(x + cell / 2, 153, left + (row + 0.5) * cell, 176)], GREY)
            canvas.box(left + row * cell, 176, cell, 26, _colour(row % threads), 60, label=label)
    return canvas.output(
        "A block's share, coloured by thread. Neighbouring threads multiply neighbouring entries. "
        "Then each walks consecutive steps, guided by a recorded bit for each. Last, neighbouring "
        "threads store neighbouring rows of y."
    )


def two_passes(windows: int = 2, entries: int = 9, slices: int = 3, width: int = 6) -> Output:
    """Elements of x on their way to the entries, coloured by slice."""
    canvas, left, cell, gap = Canvas(216), 176, 27, 24
    for y, name in [(24, "x, in slices"), (100, "workspace"), (176, "entries' columns")]:
        canvas.text(6, y + cell / 2, name, "start", bold=True)
    for y, name in [(76, "pass 1, slice by slice"), (152, "pass 2, share by share")]:
        canvas.text(6, y, name, "start", size=12)

    def element(x: float, y: float, column: int) -> None:
        canvas.box(x, y, cell, cell, _colour(column // width), label=str(column), size=12)

    in_x = [left + column * cell + column // width * gap / 2 for column in range(slices * width)]
    for column, x in enumerate(in_x):
        element(x, 24, column)
    columns = np.random.default_rng(3).integers(0, slices * width, (windows, entries))
    for window, wanted in enumerate(columns):
        start = left + window * (entries * cell + gap)
        canvas.text(start + entries * cell / 2, 211, f"window {window}", size=12)
        for place, entry in enumerate(np.argsort(wanted // width, kind="stable").tolist()):
            column, waits, used = int(wanted[entry]), start + place * cell, start + entry * cell
            element(waits, 100, column)
            element(used, 176, column)
            for x, y, to, low in [(in_x[column], 24, waits, 100), (waits, 100, used, 176)]:
                hop = x + cell / 2, y + cell, to + cell / 2, low
                canvas.lines([hop], _colour(column // width))
    canvas.height = 222
    return canvas.output(
        "Pass 1 reads one slice of x at a time, and writes a run of its elements into each window "
        "of the workspace. In pass 2, an entry finds its element within its own window."
    )


def strips(columns: Sequence[int] = (1, 4, 6), row: int = 2) -> Output:
    """One row of a sparse matrix picks whole rows of X."""
    canvas, cell, top, lanes, width = Canvas(176), 15, 46, 4, 4
    for left, cols, name in [(10, 8, "A"), (190, lanes * width, "X"), (470, lanes * width, "Y")]:
        canvas.text(left + cols * cell / 2, 12, name, bold=True)
        canvas.grid(left, top, cols, 8, cell)
    canvas.text(450, top + 4 * cell, "=", size=16)
    for lane, colour in enumerate((BLUE, ORANGE, GREEN, PURPLE)):
        for left, picked in [(190, columns), (470, [row])]:
            x = left + lane * width * cell
            canvas.text(x + width * cell / 2, top - 11, f"lane {lane}", colour=colour, size=12)
            for each in picked:
                canvas.box(x, top + each * cell, width * cell, cell, colour, 50)
    for column in columns:
        x, y = 10 + column * cell, top + row * cell
        canvas.box(x, y, cell, cell, RED, 60, label=str(column), size=11)
        canvas.text(184, top + (column + 0.5) * cell, f"row {column}", "end", colour=RED, size=12)
    return canvas.output(
        "A row of A with three entries picks three whole rows of X, whose weighted sum is a row "
        "of Y. Each of four lanes takes a strip of four columns in all of them."
    )


def pieces(lengths: Sequence[int] = (3, 24, 2, 4, 12, 3, 18), cols: int = 44) -> Output:
    """Long rows cut into pieces, each with its number in the order of their middle columns."""
    canvas, left, top, cell, pitch, each = Canvas(0), 56, 34, 15, 30, 6
    random, cut = np.random.default_rng(1), []
    canvas.text(left, 12, "columns of A, which are rows of X: the sweep goes this way →", "start")
    for row, length in enumerate(lengths):
        y, columns = top + row * pitch, np.sort(random.choice(cols, length, replace=False))
        canvas.text(left - 8, y + cell / 2, f"row {row}", "end", size=12)
        canvas.grid(left, y, cols, 1, cell)
        if length > each:
            cut += [(y, piece) for piece in columns.reshape(-1, each)]
        for column in columns if length <= each else ():
            canvas.box(left + column * cell, y, cell, cell, GREY, 60)
    for turn, (y, piece) in enumerate(sorted(cut, key=lambda it: it[1][0] + it[1][-1])):
        colour = (BLUE, ORANGE, GREEN, PURPLE)[turn % 4]
        start, end = left + piece[0] * cell, left + (piece[-1] + 1) * cell
        for column in piece:
            canvas.box(left + column * cell, y, cell, cell, colour, 50, label=str(turn), size=10)
        canvas.curve([(start + 2, y + cell + 4), (end - 2, y + cell + 4)], colour)
    canvas.height = top + len(lengths) * pitch
    return canvas.output(
        f"Three long rows are cut into {len(cut)} pieces, which are numbered from left to right by "
        "their middle columns, whatever rows they are in. The short rows, in grey, stay whole."
    )
