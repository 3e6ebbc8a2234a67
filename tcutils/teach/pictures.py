"""Pictures of what a kernel really did, drawn from the simulator's trace.

Each takes the Run of a `with tc.simulate(trace_blocks=[...])` block, and shows its last launch.
"""

import math
from collections import defaultdict
from collections.abc import Callable
from typing import Literal

import numpy as np

from tcutils import sim
from tcutils.runtime.run import Run
from tcutils.sim.counting import BANKS
from tcutils.sim.report import SECTOR
from tcutils.sim.types import WARP
from tcutils.teach import markup, traces
from tcutils.teach.canvas import WIDTH, Canvas
from tcutils.teach.output import BLUE, GREEN, ORANGE, PALETTE, RED, Output
from tcutils.teach.traces import Request

WORD = 4  # bytes
MOST_ELEMENTS = 4096  # that `owners` draws
MOST_LINES = 40  # that `branches` draws

_LEFT = 72
_LANE = (WIDTH - _LEFT - 8) / WARP


def sectors(
    run: Run, array: str, kind: str | None = None, *, warps: int = 3, steps: int = 4
) -> Output:
    """Lanes to 32-byte sectors, for the first accesses to a global array. `kind`: load or store."""
    return _step_through(traces.accesses(run, "global", array, kind), _sectors, warps, steps)


def banks(
    run: Run, array: str, kind: str | None = None, *, warps: int = 2, steps: int = 4
) -> Output:
    """Lanes to banks and wavefronts, for the first accesses to a shared array."""
    return _step_through(traces.accesses(run, "shared", array, kind), _banks, warps, steps)


def _step_through(
    found: list[sim.Access], draw: Callable[[Request], tuple[Canvas, str]], warps: int, steps: int
) -> Output:
    frames, summaries = {}, []
    for key, request in traces.requests(found, warps, steps):
        canvas, summary = draw(request)
        summaries.append(f"{request.title}: {summary}")
        source = markup.preformatted(request.access.line.text.strip())
        frames[key] = source + canvas.svg(summaries[-1]) + markup.caption(summaries[-1])
    return Output(markup.stepper(["warp", "access"], frames), "\n".join(summaries))


def _sectors(request: Request) -> tuple[Canvas, str]:
    canvas, width = Canvas(140), request.access.width
    touched = sorted({address // SECTOR for _, address in request.lanes})
    # Sectors that are not neighbours in memory are drawn with a gap.
    gaps = np.cumsum(np.diff(touched, prepend=touched[0]) > 1)
    places = np.arange(len(touched)) + 0.3 * gaps
    size = min(WARP * _LANE / (places[-1] + 1), 8 * _LANE)
    left = {sector: _LEFT + size * place for sector, place in zip(touched, places, strict=True)}

    def x_of(address: float) -> float:
        return left[int(address // SECTOR)] + size * (address % SECTOR) / SECTOR

    canvas.text(_LEFT - 8, 14, "lanes", "end")
    for lane in range(WARP):
        colour = BLUE if request.active[lane] else None
        canvas.box(_LEFT + lane * _LANE, 4, _LANE, 20, colour, label=str(lane), size=10)
    ends = [
        (_LEFT + (lane + 0.5) * _LANE, 24.0, x_of(address + width // 2), 94.0)
        for lane, address in request.lanes
    ]
    canvas.lines(ends, BLUE)
    canvas.text(_LEFT - 8, 106, "sectors", "end")
    used = {address for _, address in request.lanes}
    for address in sorted(used):
        canvas.box(x_of(address), 94, size * width / SECTOR, 24, BLUE, 75, outline=False)
    for sector in touched:
        canvas.box(left[sector], 92, size, 28)
    for sector in touched[:: math.ceil(48 / size)]:
        first = (sector * SECTOR - request.access.base) // request.access.itemsize
        canvas.text(left[sector], 130, f"[{first}]", "start", size=11, code=True)

    moved, needed = SECTOR * len(touched), width * len(used)
    count = _plural(len(touched), "sector")
    return canvas, f"{count}. Of {moved:,} bytes moved, {needed:,} are used ({needed / moved:.0%})."


def _banks(request: Request) -> tuple[Canvas, str]:
    access = request.access
    together = sim.lanes_served_together(
        request.addresses, request.active, access.width, access.kind == "load"
    )
    # For each group of lanes served together: bank -> word -> the lanes that want it.
    groups: dict[int, dict[int, dict[int, list[int]]]] = defaultdict(lambda: defaultdict(dict))
    for lane, address in request.lanes:
        for word in range(address // WORD, (address + access.width - 1) // WORD + 1):
            groups[lane // together][word % BANKS].setdefault(word, []).append(lane)
    depths = [max(map(len, group.values())) for group in groups.values()]
    height = 20 if sum(depths) <= 12 else 12

    canvas = Canvas(28 + height * sum(depths))
    canvas.text(_LEFT - 8, 10, "bank", "end")
    for bank in range(BANKS):
        canvas.text(_LEFT + (bank + 0.5) * _LANE, 10, str(bank), size=10)
    row = 0
    for group, depth in zip(groups.values(), depths, strict=True):
        for turn in range(depth):
            y = 22 + height * (row + turn)
            canvas.text(_LEFT - 5, y + height / 2, f"wavefront {row + turn + 1}", "end", size=10)
            canvas.box(_LEFT, y, BANKS * _LANE, height)
            for bank, words in group.items():
                word, lanes = [*words.items(), *[(0, [])] * depth][turn]
                # One box for all the words of a wide access, drawn at its first.
                if lanes and word * WORD % max(access.width, WORD) == 0:
                    span = _LANE * max(access.width // WORD, 1)
                    label = _lane_list(lanes, int(span / 6))
                    tip = f"{_plural(len(lanes), 'lane')}: {', '.join(map(str, lanes))}"
                    colour, x = RED if turn else GREEN, _LEFT + bank * _LANE
                    canvas.box(x, y, span, height, colour, label=label, size=10, tip=tip)
        row += depth

    conflicts = sum(depths) - len(depths)
    verdict = f"{conflicts} of them (red) due to conflicts" if conflicts else "with no conflicts"
    summary = f"{access.width} bytes a lane take {_plural(sum(depths), 'wavefront')}, {verdict}."
    return canvas, f"{summary} Boxes name the lanes served."


def _lane_list(lanes: list[int], room: int) -> str:
    full = ",".join(map(str, lanes))
    return full if len(full) <= room else f"{lanes[0]}+"


def _plural(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def branches(run: Run, *, warps: int = 4) -> Output:
    """Which lanes of a warp were active at each source line, in the order of execution."""
    steps = traces.traced(run).report.steps
    steps = [step for step in steps if step.block == steps[0].block]
    frames, lines = {}, []
    for warp in range(min(warps, math.ceil(len(steps[0].active) / WARP))):
        rows = traces.lines_run(steps, warp)
        canvas, left, cell = Canvas(24 + 17 * len(rows[:MOST_LINES])), 360, 11
        canvas.text(left, 9, f"lanes 0 to 31 of warp {warp}", "start", size=11)
        for i, (line, active) in enumerate(rows[:MOST_LINES]):
            y, text = 20 + 17 * i, line.text.strip()
            label = f"{line.number:>3} {text if len(text) <= 47 else text[:46] + '…'}"
            canvas.text(0, y + 7, label, "start", size=11, code=True)
            colour = GREEN if active.all() else ORANGE
            edges = np.flatnonzero(np.diff(active, prepend=False, append=False))
            for start, stop in edges.reshape(-1, 2):
                canvas.box(left + cell * start, y + 1, cell * (stop - start), cell, colour, 70)
            canvas.grid(left, y + 1, WARP, 1, cell)
        counts = (f"line {line.number}: {np.count_nonzero(on)}" for line, on in rows[:MOST_LINES])
        lines.append(f"Active lanes of warp {warp}. {', '.join(counts)}.")
        cut = markup.caption(f"The first {MOST_LINES} of {len(rows):,} steps.")
        frames[warp,] = canvas.svg(lines[-1]) + cut * (len(rows) > MOST_LINES)
    return Output(markup.stepper(["warp"], frames), "\n".join(lines))


def owners(
    run: Run, array: str, kind: str | None = "store", *, by: Literal["block", "warp"] = "block"
) -> Output:
    """Who first touched each element of a global array: coloured `by`, and numbered by thread."""
    launch, found = traces.traced(run), traces.accesses(run, "global", array, kind)
    label = next((label for label in launch.labels if label.name == array), None)
    if label is None or (count := math.prod(label.shape)) > MOST_ELEMENTS:
        raise ValueError(f"owners draws an argument of at most {MOST_ELEMENTS:,} elements")
    index = np.indices(label.shape).reshape(len(label.shape), count)
    position = {int(label.address + offset): i for i, offset in enumerate(label.strides @ index)}
    owner: dict[int, tuple[int, int]] = {}
    for access in found:
        for thread in np.flatnonzero(access.active).tolist():
            start = int(access.addresses[thread])
            for address in range(start, start + access.width, label.itemsize):
                if address in position:
                    owner.setdefault(position[address], (access.block, thread))

    cols = label.shape[-1] if len(label.shape) > 1 else min(count, WARP)
    rows, cell = math.ceil(count / cols), min((WIDTH - 2) / cols, 28)
    canvas, keys = Canvas(rows * cell + 30), set()
    for i in range(count):
        x, y = 1 + i % cols * cell, 1 + i // cols * cell
        if i not in owner:
            canvas.box(x, y, cell, cell)
            continue
        block, thread = owner[i]
        keys.add(key := block if by == "block" else thread // WARP)
        tip = f"{array}{index[:, i].tolist()}: block {block}, thread {thread}"
        text, colour = str(thread) * (cell >= 18), PALETTE[key % len(PALETTE)]
        canvas.box(x, y, cell, cell, colour, 35, label=text, size=11, tip=tip)
    for place, key in enumerate(sorted(keys)[: len(PALETTE)]):
        canvas.box(1 + 88 * place, rows * cell + 12, 12, 12, PALETTE[key % len(PALETTE)], 35)
        canvas.text(19 + 88 * place, rows * cell + 18, f"{by} {key}", "start", size=12)

    summary = (
        f"{len(owner):,} of the {count:,} elements of {array}, touched by {_plural(len(keys), by)}."
        + " Numbers are threads within a block." * (cell >= 18)
        + " The trace was cut short." * launch.report.trace_cut
    )
    return Output(canvas.svg(summary) + markup.caption(summary), summary)
