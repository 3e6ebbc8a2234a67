"""The diagrams of "GEMM in every shape"."""

import re
from collections.abc import Sequence

import numpy as np
import numpy.typing as npt

from tcutils.ops import gemm
from tcutils.runtime.arrays import empty
from tcutils.runtime.backend import Entry
from tcutils.runtime.configuration import ceil_div
from tcutils.runtime.devices import VIRTUAL_H100
from tcutils.runtime.dtypes import bfloat16
from tcutils.runtime.planning import plan
from tcutils.runtime.run import Run
from tcutils.sim.types import WARP
from tcutils.teach import markup, traces
from tcutils.teach.canvas import Canvas
from tcutils.teach.output import BLUE, GREEN, GREY, ORANGE, PALETTE, PURPLE, Output

_SMS = VIRTUAL_H100.sm_count
_CHUNK = 16  # bytes


def waves(sides: Sequence[int], tiles: Sequence[tuple[int, int]]) -> Output:
    """Square results cut into tiles, and the SMs at work on them, with a slider for each."""
    frames, summaries = {}, []
    for i, side in enumerate(sides):
        for j, tile in enumerate(tiles):
            canvas, summary = _waves(side, *tile)
            frames[i, j] = canvas.svg(summary) + markup.caption(summary)
            summaries.append(summary)
    return Output(markup.stepper(["size of C", "tile"], frames), "\n".join(summaries))


def _waves(side: int, tile_rows: int, tile_cols: int) -> tuple[Canvas, str]:
    canvas, size, top, left, width = Canvas(222), 190, 26, 290, 420
    down, across = ceil_div(side, tile_rows), ceil_div(side, tile_cols)
    count = down * across
    rounds = ceil_div(count, _SMS)
    canvas.text(10 + size / 2, 11, f"C, {side} × {side}", bold=True)
    canvas.box(10, top, size, size, GREEN, 25)
    xs = (10 + size * tile_cols * i / side for i in range(1, across))
    ys = (top + size * tile_rows * i / side for i in range(1, down))
    canvas.lines([(x, top, x, top + size) for x in xs], GREEN)
    canvas.lines([(10, y, 10 + size, y) for y in ys], GREEN)

    canvas.text(left + width / 2, 11, f"the {_SMS} SMs", bold=True)
    height = size / rounds
    for wave in range(rounds):
        busy, y = min(count - wave * _SMS, _SMS), top + wave * height
        canvas.text(left - 8, y + height / 2, f"wave {wave + 1}", "end", size=min(12, height))
        canvas.box(left, y, width * busy / _SMS, height - 2, GREEN, 55)
        if idle := _SMS - busy:
            label = f"{idle} idle" if idle > 15 else ""
            x, length = left + width * busy / _SMS, width * idle / _SMS
            canvas.box(x, y, length, height - 2, GREY, 12, label=label, size=min(12, height))
    return canvas, (
        f"{side} × {side} in {count} tiles of {tile_rows} × {tile_cols}: {rounds} "
        f"wave{'s' * (rounds > 1)}, in which the SMs are busy for {count / rounds / _SMS:.0%} of "
        "the time."
    )


def split_k() -> Output:
    canvas, side, share, top = Canvas(236), 44, 44, 188
    for i, colour in enumerate(PALETTE[:4]):
        canvas.box(24 + i * share, top, share, side, colour, 45, label=str(i))
        canvas.box(208, 4 + i * share, side, share, colour, 45, label=str(i))
        canvas.box(410, 28 + i * 52, side, side, colour, 45, label=str(i))
        canvas.arrow(462, 50 + i * 52, 610, 113 + i * 10)
    canvas.box(208, top, side, side)
    canvas.text(14, top + side / 2, "A", "end", bold=True)
    canvas.text(198, 92, "B", "end", bold=True)
    canvas.text(230, top + side / 2, "C", bold=True)
    canvas.arrow(268, 128, 396, 128)
    canvas.text(332, 100, "first kernel: a block\nfor each part of k", size=12)
    canvas.text(432, 12, "partial sums, in float32", size=12)
    canvas.text(636, 184, "second kernel: add\nin order, then the epilogue", size=12)
    canvas.box(620, 106, side, side, GREY, 30, label="C")
    return canvas.output(
        "The columns of A and the rows of B are cut into four parts. Each part's product is a "
        "whole tile of partial sums, and a second kernel adds the four tiles to make C."
    )


def schedules() -> Output:
    sms, tiles, steps, unit, row = 4, 5, 8, 12, 26
    total = tiles * steps
    canvas, ends = Canvas(176), []
    plans = [("whole tiles", steps), ("split-K, in two", steps // 2), ("stream-K", total // sms)]
    for left, (title, length) in zip((50, 300, 520), plans, strict=True):
        canvas.text(left, 11, title, "start", bold=True)
        clocks = [0] * sms
        for turn, first in enumerate(range(0, total, length)):
            sm, stop = turn % sms, first + length
            for tile in range(first // steps, ceil_div(stop, steps)):
                work = min(stop, (tile + 1) * steps) - max(first, tile * steps)
                x, y = left + clocks[sm] * unit, 28 + sm * row
                canvas.box(x, y, work * unit, row - 4, PALETTE[tile], 45, label=str(tile))
                clocks[sm] += work
        ends.append(max(clocks))
        canvas.arrow(left, 144, left + ends[-1] * unit, 144)
        canvas.text(left + ends[-1] * unit / 2, 160, f"{ends[-1]} steps", size=12)
    for sm in range(sms):
        canvas.text(42, 39 + sm * row, f"SM {sm}", "end", size=12)
    return canvas.output(
        f"Five tiles of eight steps on four SMs. Whole tiles take {ends[0]} steps, tiles split in "
        f"two take {ends[1]}, and stream-K, which cuts the work into four equal runs, {ends[2]}."
    )


def patches(run: Run, shape: tuple[int, int], rows: str, cols: str) -> Output:
    """Which lane of which warp loaded each chunk of the 16-bit matrix W, from a trace."""
    per_row = shape[1] * 2 // _CHUNK
    width, height, left, top = min(40, 640 // per_row), 14, 40, 24
    canvas, warps = Canvas(top + shape[0] * height + 30), set()
    loads = traces.accesses(run, "global", "W", "load")
    for (warp, load), request in traces.requests(loads, len(PALETTE), len(loads)):
        warps.add(warp)
        for lane, address in request.lanes:
            row, chunk = divmod((address - request.access.base) // _CHUNK, per_row)
            x, y, strength = left + chunk * width, top + row * height, 15 if load else 60
            canvas.box(x, y, width, height, PALETTE[warp], strength, label=str(lane), size=10)
    canvas.text(left, 11, f"{cols} →   (each box is 16 bytes, and shows its lane)", "start")
    canvas.text(left - 8, top + height, f"{rows} ↓", "end")
    for warp in warps:
        x, y = left + 90 * warp, top + shape[0] * height + 12
        canvas.box(x, y, 12, 12, PALETTE[warp], 60)
        canvas.text(x + 18, y + 6, f"warp {warp}", "start", size=12)
    canvas.text(left + 90 * len(warps), y + 6, "bolder: the warp's first load", "start", size=12)
    return canvas.output(
        f"A matrix stored [{rows}][{cols}], {shape[0]} by {shape[1]}, which {len(warps)} warps "
        f"read in {len(loads)} loads each, taking patches along k in turn."
    )


def any_order() -> Output:
    canvas, cell, left = Canvas(196), 21, 24
    canvas.text(left, 11, "a row of W in memory, as four lanes load it", "start", bold=True)
    canvas.text(left, 185, "the places where mma.sync takes them to be", "start", bold=True)
    for k in range(WARP):
        q, mma, register, half = k // 8, k % 8 // 4, k % 4 // 2, k % 2
        place = 16 * mma + 8 * register + 2 * q + half
        for x, y in [(left + k * cell, 42), (left + place * cell, 130)]:
            canvas.box(x, y, cell, 22, PALETTE[q], 45, label=str(k), size=11)
        if half:
            canvas.lines([(left + k * cell, 64, left + place * cell, 130)], PALETTE[q])
    for q in range(4):
        canvas.text(left + (8 * q + 4) * cell, 32, f"lane {q}", colour=PALETTE[q], size=12)
    for mma, name in enumerate(["first", "second"]):
        canvas.box(left + 16 * mma * cell, 127, 16 * cell, 28)
        canvas.text(left + (16 * mma + 8) * cell, 165, f"{name} instruction", size=12)
    return canvas.output(
        "Each of four lanes loads eight neighbouring values of k. Two mma.sync instructions take "
        "them in a shuffled order: the first gets k = 0, 1, 8, 9, 16, 17, 24, 25, 2, 3, and so on."
    )


def unaligned() -> Output:
    canvas, cell, left, per_chunk = Canvas(170), 20, 60, 8
    for chunk in range(4):
        x = left + chunk * per_chunk * cell
        canvas.text(x + 4 * cell, 12, f"bytes {16 * chunk} to {16 * chunk + 15}", size=12)
        for i in range(per_chunk):
            index = chunk * per_chunk + i
            wanted = 11 <= index < 19
            colour = ORANGE if wanted else BLUE if chunk in (1, 2) else None
            canvas.box(x + i * cell, 26, cell, 24, colour, 55 if wanted else 20)
        canvas.lines([(x, 20, x, 56)])
    canvas.text(left - 8, 38, "memory", "end", size=12)
    canvas.text(left + 12 * cell, 64, "first load", colour=BLUE, size=12)
    canvas.text(left + 20 * cell, 64, "second load", colour=BLUE, size=12)
    canvas.arrow(left + 15 * cell, 74, left + 12 * cell, 118, PURPLE)
    canvas.text(left + 15 * cell, 100, "shift down by 6 bytes", "start", colour=PURPLE, size=12)
    for register in range(4):
        canvas.box(left + (8 + 2 * register) * cell, 124, 2 * cell, 24, ORANGE, 55)
    canvas.text(left + 8 * cell - 8, 136, "four registers", "end", size=12)
    return canvas.output(
        "Eight 16-bit values that start at byte 22 straddle two aligned chunks. A lane loads both "
        "chunks, and shifts them down by six bytes to leave the eight values in four registers."
    )


def choices(*products: tuple[npt.DTypeLike, int, int, int]) -> Output:
    """What `auto` launches on an H100 for each (dtype, m, n, k), with B stored [n][k]."""
    rows = []
    for dtype, m, n, k in products:
        with plan(VIRTUAL_H100) as launches:
            gemm(empty((m, k), dtype), empty((n, k), dtype).T)
        steps = [_described(launch.entry) for launch in launches]
        rows.append([str(np.dtype(dtype)), f"{m} × {n} × {k}", ", ".join(steps)])
    return markup.table(["type", "m × n × k", "kernels"], rows, left=3)


def busy(m: int, n: int, k: int, rungs: Sequence[str]) -> Output:
    """The tile that each of these Hopper rungs takes on an H100, and the most work of any SM."""
    lines = []
    for rung in rungs:
        with plan(VIRTUAL_H100) as launches:
            gemm(empty((m, k), bfloat16), empty((n, k), bfloat16).T, rung=rung)
        rows, cols = _tile(launches[0].entry)
        count = ceil_div(m, rows) * ceil_div(n, cols)
        rounds = ceil_div(count, _SMS)
        sums = rounds * rows * cols
        share = f"{sums / (m * n / _SMS):.2f}"
        lines.append([rung, f"{rows} × {cols}", str(count), str(rounds), f"{sums:,}", share])
    return markup.table(["rung", "tile", "tiles", "waves", "sums", "even shares"], lines, left=2)


def _described(entry: Entry) -> str:
    name = entry.name.removeprefix("gemm_")
    if name not in ("early_start", "split_k", "fitted"):
        return name
    rows, cols = _tile(entry)
    return f"{name} on {rows} × {cols} tiles"


def _tile(entry: Entry) -> tuple[int, int]:
    rows, cols, *_ = re.findall(r"Li(\d+)E", entry.symbol)  # its integer template arguments
    return int(rows), int(cols)
