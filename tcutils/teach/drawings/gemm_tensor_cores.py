"""The diagrams of "GEMM on tensor cores"."""

import itertools
import re
from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

from tcutils.runtime.run import Run
from tcutils.runtime.sass import disassemble
from tcutils.sim.types import WARP
from tcutils.teach import markup, traces
from tcutils.teach.canvas import Canvas
from tcutils.teach.output import BLUE, GREEN, GREY, ORANGE, PALETTE, PURPLE, RED, Output

_MMA = 16 * 8 * 16  # multiply-adds in one mma.sync
_CHUNK, _ROUND = 16, 128  # bytes: one row of an ldmatrix block, and once round the banks


def costs(runs: Mapping[str, Run], multiply_adds: int) -> Output:
    """What each run spends on one mma.sync, of as many as `multiply_adds` need."""
    names = ("global_load_sectors", "shared_store_wavefronts", "shared_load_wavefronts")
    rows = [
        [name, *(f"{getattr(run.counts, count) * _MMA / multiply_adds:.2f}" for count in names)]
        for name, run in runs.items()
    ]
    headings = ["for each mma", "sectors loaded", "wavefronts stored", "wavefronts loaded"]
    return markup.table(headings, rows)


_KINDS = {
    "HMMA": ("multiply", GREEN),
    "LDSM": ("read a fragment", BLUE),
    "LDS": ("read a fragment", BLUE),
    "LD": ("read a fragment", BLUE),
    "LDG": ("copy a tile", ORANGE),
    "STS": ("copy a tile", ORANGE),
    "LDGSTS": ("copy a tile", ORANGE),
    "BAR": ("barrier", RED),
}
_OTHER = ("other", GREY)


def _main_loop(run: Run) -> list[str]:
    """The opcodes of the machine code's loop over k."""
    entry = run.launches[0].entry
    code = disassemble(entry.binary, entry.symbol)
    loops = re.finditer(r"(?ms)^(\.L\d+):\n(?=(.*BRA `\(\1\)))", code)
    body = next(loop[2] for loop in loops if "HMMA" in loop[2])
    found = re.findall(r"(?m)^  (@\S+ )?([A-Z0-9]+)", body)
    # An instruction under the predicate that is never true is only padding.
    return ["NOP" if predicate == "@!PT " else opcode for predicate, opcode in found]


def main_loops(runs: Mapping[str, Run]) -> Output:
    """One stripe for each machine instruction in the main loop of each run's kernel."""
    loops = {name: _main_loop(run) for name, run in runs.items()}
    canvas, lines = Canvas(30 + 58 * len(loops)), []
    for place, (kind, colour) in enumerate(dict([*_KINDS.values(), _OTHER]).items()):
        canvas.box(2 + 135 * place, 4, 12, 12, colour, 85)
        canvas.text(20 + 135 * place, 10, kind, "start", size=12)
    for row, (name, opcodes) in enumerate(loops.items()):
        x, y, width = 2.0, 52 + 58 * row, 716 / len(opcodes)
        for (kind, colour), group in itertools.groupby(opcodes, lambda op: _KINDS.get(op, _OTHER)):
            members = list(group)
            tip = f"{kind}: {', '.join(f'{n} {op}' for op, n in Counter(members).items())}"
            strength = 35 if colour == GREY else 90
            canvas.box(x, y, width * len(members), 26, colour, strength, outline=False, tip=tip)
            if colour == RED:
                canvas.box(x, y - 3, width, 34, RED, 90)
            x += width * len(members)
        counted = Counter(opcode if opcode in _KINDS else "others" for opcode in opcodes)
        tally = ", ".join(f"{counted[op]} {op}" for op in [*_KINDS, "others"] if counted[op])
        share = counted["HMMA"] / len(opcodes)
        lines.append(f"{name}: {tally}, so {share:.0%} are mmas")
        canvas.text(2, y - 11, lines[-1], "start", size=12)
    return canvas.output("The instructions of each main loop, in order. " + "; ".join(lines))


def warp_tiles() -> Output:
    """What a warp reads and multiplies for 16 values of k, for each size of its tile."""
    frames, lines, cell = {}, [], 34
    for index, (down, across) in enumerate([(1, 1), (2, 2), (4, 2), (4, 4)]):
        canvas, left, top = Canvas(196), 110, 56
        canvas.grid(left, top, 4, 4, cell)
        for i in range(down):
            canvas.box(left - cell - 10, top + i * cell, cell, cell, BLUE, 55, label="A")
        for j in range(across):
            canvas.box(left + j * cell, top - cell - 10, cell, cell, ORANGE, 55, label="B")
        for i, j in itertools.product(range(down), range(2 * across)):
            canvas.box(left + j * cell / 2, top + i * cell, cell / 2, cell, GREEN, 35)
        reads, mmas = down + across, 2 * down * across
        facts = [
            (f"a warp's tile of {16 * down} × {16 * across}", None),
            (f"reads {reads} fragments of 16 × 16, which take {4 * reads} wavefronts,", BLUE),
            (f"to do {mmas} mmas, with {4 * mmas} sums in each lane:", GREEN),
            (f"wavefronts for each mma = {4 * reads / mmas:g}", None),
        ]
        for place, (fact, colour) in enumerate(facts):
            canvas.text(300, 62 + 26 * place, fact, "start", colour=colour, bold=not colour)
        lines.append(" ".join(fact for fact, _ in facts).capitalize() + ".")
        frames[index,] = canvas.svg(lines[-1])
    return Output(markup.stepper(["size"], frames), "\n".join(lines))


class _Held(NamedTuple):
    """Elements of a fragment that one register holds."""

    lane: int
    register: int
    row: int
    col: int


class _Fragment(NamedTuple):
    """Where a matrix is drawn, and how many rows and columns of it one register holds."""

    name: str
    array: str
    x: float
    y: float
    cols: int
    colour: str
    tall: int
    wide: int


_CELL = 17
_FRAGMENTS = (
    _Fragment("a", "A", 110, 310, 16, BLUE, 1, 2),
    _Fragment("b", "B", 410, 22, 8, ORANGE, 2, 1),
    _Fragment("d", "D", 410, 310, 8, GREEN, 1, 1),
)


def _held(run: Run, fragment: _Fragment) -> list[_Held]:
    """Read off the trace of a kernel that moves each register on a line of its own, in order."""
    found = sorted(
        traces.accesses(run, "global", fragment.array, None), key=lambda a: a.line.number
    )
    held = []
    for register, access in enumerate(found):
        for lane, element in enumerate((access.addresses - access.base) // access.itemsize):
            # B is stored [n][k], and is drawn with k running down.
            place = (
                divmod(element, 16)[::-1] if fragment.tall > 1 else divmod(element, fragment.cols)
            )
            held.append(_Held(lane, register, *map(int, place)))
    return held


def _places(held: list[_Held]) -> str:
    return ", ".join(f"({each.row}, {each.col})" for each in held)


def _empty_fragments() -> Canvas:
    canvas = Canvas(586)
    for fragment in _FRAGMENTS:
        canvas.grid(fragment.x, fragment.y, fragment.cols, 16, _CELL)
    canvas.text(110, 298, "A: 16 of m, by 16 of k", "start", colour=BLUE, bold=True)
    canvas.text(410, 10, "B: 16 of k, by 8 of n", "start", colour=ORANGE, bold=True)
    canvas.text(556, 322, "D: 16 of m,\nby 8 of n", "start", colour=GREEN, bold=True)
    return canvas


def _mark(canvas: Canvas, fragment: _Fragment, held: _Held, strength: int, label: str) -> None:
    x, y = fragment.x + held.col * _CELL, fragment.y + held.row * _CELL
    tip = f"{fragment.array}({held.row}, {held.col}): lane {held.lane}, "
    tip += f"{fragment.name}[{held.register}]"
    width, height = fragment.wide * _CELL, fragment.tall * _CELL
    canvas.box(x, y, width, height, fragment.colour, strength, label=label, size=10, tip=tip)


def fragments(run: Run) -> Output:
    """The lane that holds each element of one mma.sync's three matrices."""
    canvas, lines = _empty_fragments(), []
    for fragment in _FRAGMENTS:
        everything = _held(run, fragment)
        for held in everything:
            _mark(canvas, fragment, held, 10 + 14 * held.register, str(held.lane))
        starts = _places([held for held in everything if held.lane == 5])
        lines.append(f"Lane 5's registers of {fragment.array} start at {starts}.")
    canvas.text(110, 150, "Numbers are lanes.\nEach shade is one register.", "start")
    return canvas.output(" ".join(["The lane that holds each element of A, B and D.", *lines]))


def one_lane(run: Run) -> Output:
    """A lane's registers, with the rows and columns that its sums are made of."""
    everything = {fragment: _held(run, fragment) for fragment in _FRAGMENTS}
    a, b, d = _FRAGMENTS
    frames = {}
    for lane in range(WARP):
        canvas = _empty_fragments()
        mine = {key: [h for h in held if h.lane == lane] for key, held in everything.items()}
        for row in {held.row for held in mine[d]}:
            canvas.box(a.x, a.y + row * _CELL, 16 * _CELL, _CELL, GREEN, 22, outline=False)
        for col in {held.col for held in mine[d]}:
            canvas.box(b.x + col * _CELL, b.y, _CELL, 16 * _CELL, GREEN, 22, outline=False)
        for fragment, registers in mine.items():
            for held in registers:
                _mark(canvas, fragment, held, 70, f"{fragment.name}{held.register}")
        canvas.text(110, 130, f"lane {lane}: g = {lane // 4}, q = {lane % 4}", "start", bold=True)
        canvas.text(110, 165, "Its sums are made of the\ngreen rows and columns.", "start")
        frames[lane,] = canvas.svg(f"Lane {lane} holds the sums {_places(mine[d])}.")
    text = "For each lane, the elements of A, B and D that it holds, and those that its sums need."
    return Output(markup.stepper(["lane"], frames), text)


def ldmatrix(run: Run, received: npt.NDArray[Any]) -> Output:
    """One ldmatrix from a 16 × 16 tile whose elements are their own positions.

    `received` is (lane, register, half).
    """
    (access,) = traces.accesses(run, "shared", "tile", "load")
    starts = (access.addresses - access.base) // access.itemsize
    frames, lines, cell, top = {}, [], 18, 26
    for register in range(4):
        canvas, colour = Canvas(top + 16 * cell + 4), PALETTE[register]
        for left, title in [(30, "which lane points at it"), (400, "which lane receives it")]:
            canvas.text(left + 8 * cell, 11, title, bold=True)
        canvas.grid(400, top, 16, 16, cell)
        canvas.arrow(334, top + 8 * cell, 384, top + 8 * cell)
        for lane, start in enumerate(starts):
            row, col = divmod(int(start), 16)
            chosen = lane // 8 == register
            x, y, label = 30 + col * cell, top + row * cell, f"lane {lane}"
            canvas.box(x, y, 8 * cell, cell, colour if chosen else None, 45, label=label, size=11)
        for lane, pair in enumerate(received[:, register].astype(int)):
            (row, col), (last_row, last_col) = (divmod(int(position), 16) for position in pair)
            size = (last_col - col + 1) * cell, (last_row - row + 1) * cell
            x, y = 400 + col * cell, top + row * cell
            canvas.box(x, y, *size, colour, 45, label=str(lane), size=11)
        pair = " and ".join(str(divmod(int(position), 16)) for position in received[5, register])
        lines.append(
            f"Lanes {8 * register} to {8 * register + 7} point at the block that goes to register "
            f"{register}. Lane 5 gets its elements {pair} of the tile."
        )
        frames[register,] = canvas.svg(lines[-1]) + markup.caption(lines[-1])
    return Output(markup.stepper(["register"], frames), "\n".join(lines))


def _block_addresses(run: Run) -> npt.NDArray[np.int64]:
    """Byte offsets, as (block, row), of the 8 × 8 blocks that a warp read by ldmatrix."""
    loads = traces.accesses(run, "shared", "tile", "load")
    return np.concatenate([load.addresses[:WARP] - load.base for load in loads]).reshape(-1, 8)


def layouts(runs: Mapping[str, Run]) -> Output:
    """Where the chunks of eight rows lie in the banks, as each run's ldmatrix found them."""
    blocks = {name: _block_addresses(run) for name, run in runs.items()}
    frames, wavefronts, wide, tall, top = {}, {}, 26, 22, 48
    for chosen in range(len(next(iter(blocks.values())))):
        canvas = Canvas(top + 9 * tall + 34)
        for place, (name, addresses) in enumerate(blocks.items()):
            left = 16 + 238 * place
            groups = addresses[chosen] % _ROUND // _CHUNK
            wavefronts[name] = deepest = int(np.bincount(groups).max())
            colour = GREEN if deepest == 1 else RED
            canvas.text(left + 4 * wide, 10, name, bold=True)
            for group in range(8):
                canvas.text(left + (group + 0.5) * wide, top - 12, str(4 * group), size=10)
            for (chunk, _), address in np.ndenumerate(addresses):
                line, byte = divmod(int(address), _ROUND)
                x, y = left + byte // _CHUNK * wide, top + line * tall
                fill = colour if chunk == chosen else None
                canvas.box(x, y, wide, tall, fill, 55, label=str(chunk), size=11)
            verdict = f"{deepest} wavefront{'s' * (deepest > 1)}"
            canvas.text(left + 4 * wide, top + 9 * tall + 18, verdict, colour=colour, bold=True)
        frames[chosen,] = canvas.svg(f"Chunk {chosen} of eight rows, in the banks.")
    text = "Wavefronts to read one 8 × 8 block. " + ", ".join(
        f"{name}: {count}" for name, count in wavefronts.items()
    )
    key = markup.caption(
        "Each line is 128 bytes of shared memory, and the scale gives each column's first bank. "
        "A box is 16 bytes, and its number says which chunk of its row of the tile it is."
    )
    return Output(markup.stepper(["chunk"], frames) + key, text)


def _turns(run: Run, stage_bytes: int) -> list[tuple[str, int]]:
    """A block's use of its stages in order, each as ("store" or "load", stage)."""
    shared = (a for a in traces.traced(run).report.accesses if a.space == "shared")
    used = ((a.kind, int(a.addresses[0] - a.base) // stage_bytes) for a in shared)
    return [turn for turn, _ in itertools.groupby(used)]


def pipelines(runs: Mapping[int, Run], stage_bytes: int) -> Output:
    """When each stage is filled and read, in runs with these numbers of stages."""
    frames, lines, left, row = {}, [], 62, 30
    for index, (stages, run) in enumerate(runs.items()):
        turns = _turns(run, stage_bytes)
        # Starting a copy takes a moment, and multiplying takes a while.
        ends = np.cumsum([1 if kind == "store" else 7 for kind, _ in turns])
        edges = (left + np.r_[0, ends] * 654 / ends[-1]).tolist()
        canvas, steps = Canvas(row * stages + 48), itertools.count()
        started: dict[int, tuple[int, float]] = {}
        for stage in range(stages):
            canvas.text(left - 8, 18 + row * stage, f"stage {stage}", "end", size=12)
        for (kind, stage), start, end in zip(turns, edges, edges[1:], strict=False):
            y = 6 + row * stage
            if kind == "store":
                started[stage] = next(steps), end
                canvas.box(start, y, end - start, row - 6, ORANGE, 85)
                continue
            step, since = started[stage]
            if start > since:
                label = f"step {step} is on its way" * (start - since > 115)
                canvas.box(since, y, start - since, row - 6, ORANGE, 18, label=label, size=11)
            canvas.box(start, y, end - start, row - 6, GREEN, 45, label=f"multiply {step}", size=11)
        y = row * stages + 14
        canvas.arrow(left, y, 716, y)
        canvas.text(716, y + 14, "the order of a warp's work", "end", size=11)
        canvas.box(left, y + 10, 10, 14, ORANGE, 85)
        canvas.text(left + 16, y + 17, "copies are started", "start", size=11)
        order = ", ".join(f"{'fill' if kind == 'store' else 'read'} {at}" for kind, at in turns)
        lines.append(f"{stages} stages: {order}.")
        frames[index,] = canvas.svg(lines[-1])
    return Output(markup.stepper(["stages"], frames), "\n".join(lines))


def routes() -> Output:
    """The ways from global memory to the tensor cores."""
    stops = [
        (ORANGE, "global\nmemory"),
        (BLUE, "registers"),
        (PURPLE, "shared\nmemory"),
        (BLUE, "registers"),
        (GREEN, "tensor\ncores"),
    ]
    # The stops that each way makes, and the instruction by which it leaves each.
    ways = {
        "rung 9": {0: "load", 1: "store", 2: "ldmatrix", 3: "mma.sync", 4: ""},
        "rungs 10 and 22": {0: "cp.async", 2: "ldmatrix", 3: "mma.sync", 4: ""},
        "the next chapter": {0: "TMA", 2: "wgmma", 4: ""},
    }
    canvas, width, apart = Canvas(192), 66, 137
    for row, (name, way) in enumerate(ways.items()):
        y = 6 + 66 * row
        canvas.text(0, y + 24, name, "start", bold=True, size=12)
        for stop in way:
            colour, label = stops[stop]
            canvas.box(104 + apart * stop, y, width, 48, colour, 25, label=label, size=12)
        for stop, after in itertools.pairwise(way):
            start, end = 104 + apart * stop + width, 104 + apart * after
            canvas.arrow(start + 2, y + 28, end - 2, y + 28)
            canvas.text((start + end) / 2, y + 16, way[stop], size=11, code=True)
    return canvas.output(
        "In rung 9 a value passes through registers twice on its way to the tensor cores. "
        "cp.async removes the first visit, and Hopper's wgmma removes the second."
    )
