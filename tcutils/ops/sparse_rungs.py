"""The rungs of the two sparse ladders, and how each is launched."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from tcutils.ops import matrices, sparse_in_step
from tcutils.ops.elementwise_operator import fill
from tcutils.ops.ladder import Needs, Rung, instance
from tcutils.ops.sparse_matrix import LEG, SHARE_STEPS, SHARE_THREADS, Csr
from tcutils.ops.sparse_packets import MOST_SLICES, PACKET
from tcutils.ops.sparse_pieces import LONG_ROW
from tcutils.paths import KERNELS
from tcutils.runtime import backend
from tcutils.runtime.arrays import empty
from tcutils.runtime.configuration import ceil_div, next_power_of_two
from tcutils.runtime.devices import OLDEST_CAPABILITY
from tcutils.runtime.kernel import Kernel
from tcutils.runtime.module import load
from tcutils.runtime.values import Array
from tcutils.sim.types import WARP

FLOAT32 = np.dtype(np.float32)
_THREAD_STEPS = 16  # a thread's share of the path in the rung "merge_path"
_THREADS, _TILED_THREADS = 256, 128
_BATCH = 4  # the strips that a thread of SpMM has in flight
PANEL = 64  # the most columns that a team takes in the rungs "balanced" and "swept"
_MOST_TEAMS = 64  # in a block, since each needs shared memory for a leg's entries
_FAN_IN = 32  # the carries that one thread adds up
_PACKET_BATCH, _FEWEST_PACKETS = 4, 512  # in flight for a thread, and worth a block
_SWEPT_BATCH, _SWEPT_WARPS, _ADDING_WARPS = 8, 2, 4


@dataclass(frozen=True, eq=False)
class SparseRung(Rung):
    # Called with this rung, a matrix that has rows, and contiguous x and y.
    launch: Callable[["SparseRung", Csr, Array, Array], None]

    def kernel(self, *arguments: object) -> Kernel:
        name = f"{self.source.split('/')[-2]}_{self.name}"
        if arguments:
            return instance(self.source, name, *arguments)
        return load(KERNELS / self.source)[name]


def team_size(a: Csr) -> int:
    """The power of two that gives each lane three to six entries of an average row."""
    return min(next_power_of_two(ceil_div(a.nnz, 6 * a.shape[0])), WARP)


def _for_each(count: int) -> tuple[int, int]:
    return ceil_div(count, _THREADS), _THREADS


def _add_carries(a: Csr, carries: Array, y: Array, length: int, width: int = 1) -> None:
    """As many launches as the longest row needs, when each share has `length` steps."""
    shares, n = len(carries), y.size // len(y)
    most, stride = min(ceil_div(a.longest_row, length), shares - 1), 1
    while most and stride < max(most, 2):
        kernel = instance("sparse/carries.cu", "add_carries", width, _FAN_IN)
        arguments = a.struct, a.path, length, shares, stride, carries, y, n
        kernel.dependent[_for_each(shares * n // width)](*arguments)
        stride *= _FAN_IN


def _thread(rung: SparseRung, a: Csr, x: Array, y: Array) -> None:
    rung.kernel()[_for_each(len(y))](a.struct, x, y)


def _warp(rung: SparseRung, a: Csr, x: Array, y: Array) -> None:
    rung.kernel()[_for_each(len(y) * WARP)](a.struct, x, y)


def _team(rung: SparseRung, a: Csr, x: Array, y: Array) -> None:
    lanes = team_size(a)
    rung.kernel(lanes)[_for_each(len(y) * lanes)](a.struct, x, y)


def _merge_path(rung: SparseRung, a: Csr, x: Array, y: Array) -> None:
    carries = empty(shares := ceil_div(a.steps, _THREAD_STEPS))
    rung.kernel(_THREAD_STEPS)[_for_each(shares)](a.struct, x, y, carries, shares)
    _add_carries(a, carries, y, _THREAD_STEPS)


def _recorded(rung: SparseRung, a: Csr, x: Array, y: Array, *more: Array) -> None:
    length = SHARE_THREADS * SHARE_STEPS
    carries = empty(ceil_div(a.steps, length))
    kernel = rung.kernel(SHARE_THREADS, SHARE_STEPS).dependent[len(carries), SHARE_THREADS]
    kernel(a.struct, a.path, *more, x, y, carries)
    _add_carries(a, carries, y, length)


def _short_columns(rung: SparseRung, a: Csr, x: Array, y: Array) -> None:
    _recorded(rung, a, x, y, a.bases, a.offsets)


def _two_pass(rung: SparseRung, a: Csr, x: Array, y: Array) -> None:
    gathered = empty((len(a.packets.targets) if a.packets else 0, PACKET))
    if a.packets:
        blocks = min(len(gathered) // _FEWEST_PACKETS + 1, backend.device().sm_count)
        width = a.packets.slice_width
        kernel = instance(rung.source, "gather_packets", width, MOST_SLICES, _PACKET_BATCH)
        kernel.dependent[blocks, MOST_SLICES, 4 * width](a.packets.struct, x, len(x), gathered)
    _recorded(rung, a, x, y, a.bases, a.offsets, gathered)


def _strip_width(x: Array, y: Array) -> int:
    """The most columns that one aligned load or store can move."""
    return (
        int(np.gcd.reduce([matrices.CHUNK, x.data.ptr, y.data.ptr, y.shape[1] * y.itemsize])) // 4
    )


def _each_output(rung: SparseRung, a: Csr, x: Array, y: Array) -> None:
    rung.kernel()[_for_each(y.size)](a.struct, x, y, y.shape[1])


def _tiled(rung: SparseRung, a: Csr, x: Array, y: Array) -> None:
    (rows, n), width = y.shape, _strip_width(x, y)
    lanes = min(max(next_power_of_two(n // width), _BATCH), WARP)
    teams, panels = _TILED_THREADS // lanes, ceil_div(n, lanes * width)
    blocks = ceil_div(rows, teams)
    kernel = rung.kernel(width, _BATCH, _TILED_THREADS)[blocks * panels, (lanes, teams)]
    kernel(a.struct, x, y, n, blocks)


def _balanced(rung: SparseRung, a: Csr, x: Array, y: Array) -> None:
    n, width = y.shape[1], _strip_width(x, y)
    panels = ceil_div(n, PANEL)
    lanes = ceil_div(n, panels * width)
    teams = min(_THREADS // lanes, _MOST_TEAMS)
    length = teams * LEG
    carries, staged_bytes = empty((ceil_div(a.steps, length), n)), 8 * (length + teams)
    banded = bool(a.packets and not a.packets.entries)  # it is wide, and no share is scattered
    kernel = rung.kernel(width, _BATCH, _THREADS, banded)
    kernel.dependent[len(carries) * panels, (lanes, teams), staged_bytes](
        a.struct, a.path, x, y, carries, n, panels
    )
    _add_carries(a, carries, y, length, width)


def _in_step(rung: SparseRung, a: Csr, x: Array, y: Array) -> None:
    (rows, n), device = y.shape, backend.device()
    share = sparse_in_step.InStep.of(a, n, device)
    blocks, threads = share.blocks(rows, device)
    in_strips = matrices.matrix(matrices.row_major(x[None], FLOAT32, aligned=True))
    kernel = rung.kernel(share.lanes, share.teams, sparse_in_step.BATCH, sparse_in_step.THREADS)
    kernel.dependent[blocks * share.panels, threads](a.struct, in_strips, y, n, blocks)


def _swept(rung: SparseRung, a: Csr, x: Array, y: Array) -> None:
    if not a.nnz:  # the kernel's idle lanes would have no entry to borrow
        fill(y, 0)
        return
    n, width = y.shape[1], min(_strip_width(x, y), 2)
    pieces = a.pieces.in_order if a.pieces else empty((0, 3), np.int32)
    sums, panels = empty((len(pieces), n)), ceil_div(n, WARP * width)
    blocks = ceil_div(max(len(pieces), ceil_div(a.steps, LEG)), _SWEPT_WARPS)
    kernel = rung.kernel(width, _SWEPT_BATCH, _SWEPT_WARPS, LONG_ROW)
    kernel.dependent[blocks * panels, (WARP, _SWEPT_WARPS)](
        a.struct, a.path, a.steps, pieces, len(pieces), x, y, sums, n, blocks
    )
    if a.pieces:
        kernel = instance(rung.source, "add_pieces", width, _SWEPT_BATCH, _ADDING_WARPS)
        kernel.dependent[len(a.pieces.long_rows) * panels, (WARP, _ADDING_WARPS)](
            a.pieces.long_rows, sums, y, n, panels
        )


def _ladder(
    op: str, *rungs: tuple[str, str, Callable[[SparseRung, Csr, Array, Array], None]]
) -> Sequence[SparseRung]:
    needs = Needs({FLOAT32: OLDEST_CAPABILITY})
    return [
        SparseRung(name, idea, f"sparse/{op}/{number:02}_{name}.cu", needs, launch)
        for number, (name, idea, launch) in enumerate(rungs, start=1)
    ]


SPMV_RUNGS = _ladder(
    "spmv",
    ("thread", "a thread for each row", _thread),
    ("warp", "a warp for each row", _warp),
    ("team", "part of a warp for each row", _team),
    ("merge_path", "equal shares of rows and entries", _merge_path),
    ("recorded", "the path found once, and coalesced loads", _recorded),
    ("short_columns", "16-bit column indices", _short_columns),
    ("two_pass", "scattered gathers made first, in shared memory", _two_pass),
)
SPMM_RUNGS = _ladder(
    "spmm",
    ("thread", "a thread for each output", _each_output),
    ("tiled", "tiles of entries, and strips of columns", _tiled),
    ("balanced", "equal shares of the merge path", _balanced),
    ("in_step", "many rows move through x together, and share it in L1", _in_step),
    ("swept", "long rows sweep through x together, and share it in L2", _swept),
)
