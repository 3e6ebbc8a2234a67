"""The rungs of the reduction ladder, and what each launches."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from tcutils.ops.ladder import CppType, Rung, instance
from tcutils.ops.matrices import CHUNK, LINE, SECTOR
from tcutils.ops.operands import EVERY_CARD
from tcutils.runtime.arrays import empty, zeros
from tcutils.runtime.configuration import ceil_div, next_power_of_two
from tcutils.runtime.kernel import Kernel
from tcutils.runtime.values import Array, Struct
from tcutils.sim.types import WARP

THREADS = 256
LOADS, LONG_LOADS = 4, 8  # that a thread has in flight; more where there is plenty to read
TREE_THREADS = 1024  # of rungs 1 to 3, whose atomics are fewest with the largest block
# Work is split until there are about this many blocks, which is enough for any card. No plan
# depends on the card, so neither does the order of a sum.
BLOCKS = 512
UNSPLIT_TURNS = 4  # one block does this many turns of its loop sooner than several could meet
TINY_BYTES, SHORT_BYTES = 256, 32_768  # the longest rows for a thread, and for a warp
MOST_Z = 64  # CUDA's limit on a block
STRIP_BYTES = 512  # the width of a block's strip of columns
PARTIALS_PER_THREAD = 128  # the most that a thread of a strip's last block has to merge
TILE_BYTES = THREADS * LOADS * CHUNK  # that a block copies to shared memory
TALL = 1024  # rows: beside so many, a partial result for each row of a group costs little
FEW_ROWS, LONG_ROW, MANY_RESULTS = 8, 1024, 2**20  # elements, for few_rows.cu


@dataclass(frozen=True)
class Reducer:
    """A struct of kernels/reduction/reducers.cuh."""

    cpp: str | CppType
    state_words: int  # of four bytes


@dataclass(frozen=True)
class Job:
    """Reduce the middle axis of `x`, as (outer, n, inner), into `out`.

    Both are contiguous, unless `x` has a `pitch`.
    """

    reducer: Reducer
    x: Array
    outer: int
    n: int
    inner: int
    divisor: float
    out: Array
    pitch: int | None = None  # from `pitch_of`

    def kernel(self, source: str, name: str, *sizes: int) -> Kernel:
        return instance(source, name, self.x.dtype, self.out.dtype, self.reducer.cpp, *sizes)

    def meeting_place(self, parts: int, groups: int) -> tuple[Any, Any]:
        """Room for the partial results, and a ticket counter for each group of `parts` blocks."""
        if parts == 1:
            return None, None
        return empty(parts * self.out.size * self.reducer.state_words), zeros(groups, np.uint32)


@dataclass(frozen=True, eq=False)
class ReductionRung(Rung):
    launch: Callable[[ReductionRung, Job], None]
    sizes: tuple[int, ...] = ()  # its kernel's template arguments, after the types
    general: bool = False  # otherwise it only adds up whole arrays
    most: float = math.inf  # elements


def pitch_of(x: Array) -> int | None:
    """Elements from row to row, if `x` has gaps between its rows but is better read in place."""
    if x.flags.c_contiguous or x.strides[-1] != x.itemsize:
        return None
    row_bytes, axes = x.shape[-1] * x.itemsize, zip(x.shape[:-1], x.strides, strict=False)
    steps = [(length, stride) for length, stride in axes if length > 1]
    even = all(outer == n * inner for (_, outer), (n, inner) in itertools.pairwise(steps))
    # A row gets a warp at most, so long ones must be many.
    longest = 2**31 - 1 if x.size // x.shape[-1] >= BLOCKS else 2 * WARP * LOADS * CHUNK
    return steps[-1][1] // x.itemsize if even and 2 * SECTOR <= row_bytes <= longest else None


def _parts(groups: int, turns: int) -> int:
    """How many blocks should share the `turns` of each of `groups` independent pieces of work."""
    if turns <= UNSPLIT_TURNS or groups >= BLOCKS:
        return 1
    return ceil_div(turns, ceil_div(turns, BLOCKS // groups))


def _add_atomically(rung: ReductionRung, job: Job, grid: int, block: int) -> None:
    total = zeros(1)
    kernel = instance(rung.source, f"sum_{rung.name}", job.x.dtype, *rung.sizes)
    kernel[max(grid, 1), block](job.n, job.x, total)
    instance("reduction/finish.cu", "finish", job.out.dtype)[1, 1](total, job.divisor, job.out)


def _thread_per_element(rung: ReductionRung, job: Job) -> None:
    _add_atomically(rung, job, ceil_div(job.n, TREE_THREADS), TREE_THREADS)


def _many_loads(rung: ReductionRung, job: Job) -> None:
    threads, loads = rung.sizes
    _add_atomically(rung, job, _parts(1, ceil_div(job.x.nbytes, threads * loads * CHUNK)), threads)


def _one_launch(rung: ReductionRung, job: Job) -> None:
    """The kernel that suits the shape."""
    row_bytes = job.n * job.x.itemsize
    # A warp is slow over a longish row, unless there are enough rows to occupy the card meanwhile.
    for_a_warp = min(max(WARP * LOADS * CHUNK, 8 * job.outer), SHORT_BYTES)
    # Threads that read rows of whole packs from shared memory have bank conflicts, which only a
    # few elements can afford.
    for_a_thread = TINY_BYTES if row_bytes % CHUNK else 8 * job.x.itemsize
    if job.inner > 1:
        _middle_axis(job)
    elif job.pitch is not None:
        _short_rows(job)
    elif row_bytes > for_a_warp or job.outer == 1:
        _long_rows(rung, job)
    elif 0 < row_bytes <= for_a_thread:
        _tiny_rows(job)
    else:
        _short_rows(job)


def _long_rows(rung: ReductionRung, job: Job) -> None:
    threads, loads = rung.sizes
    if job.reducer.state_words > 1:  # it needs the registers
        loads = LOADS
    parts = _parts(job.outer, ceil_div(job.n * job.x.itemsize, threads * loads * CHUNK))
    job.kernel(rung.source, "reduce_one_launch", threads, loads)[job.outer * parts, threads](
        job.n, job.x, job.divisor, job.out, parts, *job.meeting_place(parts, job.outer)
    )


def _short_rows(job: Job) -> None:
    packs, spare = divmod(job.n * job.x.itemsize, CHUNK)
    pitch = job.n if job.pitch is None else job.pitch
    whole_packs = math.gcd(CHUNK, spare, pitch * job.x.itemsize, job.x.data.ptr) == CHUNK
    # A row's lanes must cover a sector between them, and its head and its tail if it has them.
    fewest = SECTOR // CHUNK if whole_packs else CHUNK // job.x.itemsize
    lanes = min(WARP, next_power_of_two(max(fewest, ceil_div(packs, LOADS))))
    kernel = job.kernel("reduction/short_rows.cu", "reduce_short_rows", THREADS, LOADS, lanes)
    kernel[ceil_div(job.outer, THREADS // lanes), THREADS](
        job.outer, job.n, Struct(data=job.x, pitch=np.int64(pitch)), job.divisor, job.out
    )


def _tiny_rows(job: Job) -> None:
    tile_rows = TILE_BYTES // (job.n * job.x.itemsize) // 8 * 8  # whole packs
    kernel = job.kernel("reduction/tiny_rows.cu", "reduce_tiny_rows", THREADS, LOADS)
    kernel[ceil_div(job.outer, tile_rows), THREADS](
        job.outer, job.n, job.x, job.divisor, job.out, tile_rows
    )


def _middle_axis(job: Job) -> None:
    """Wide loads need whole, aligned packs. Where the rows are not, there are three ways round."""
    row_bytes, access = job.inner * job.x.itemsize, _widest_access(job)
    if access == CHUNK or job.n == 0:
        _columns(job)
    elif job.outer > 1 and job.n * row_bytes <= TILE_BYTES and _starves_threads(job, access):
        _small_slabs(job)
    elif (
        job.n <= FEW_ROWS and access <= 4 and job.inner >= LONG_ROW and job.out.size >= MANY_RESULTS
    ):
        _few_rows(job)
    elif _worth_grouping(job):
        _odd_columns(job)
    else:
        _columns(job)


def _widest_access(job: Job) -> int:
    """In bytes, that is aligned in every row."""
    if job.out.data.ptr % CHUNK:  # then the results must be stored singly
        return int(job.x.itemsize)
    return math.gcd(CHUNK, job.inner * job.x.itemsize, job.x.data.ptr)


def _starves_threads(job: Job, access: int) -> bool:
    """Whether those of columns.cu would each load too little to repay their meeting."""
    return bool(access == 2 or job.n * min(job.inner * job.x.itemsize, SECTOR) < 4 * LINE)


def _worth_grouping(job: Job) -> bool:
    """Whether a second launch, and several partial results for each column, would be repaid."""
    one_block_each = job.outer >= BLOCKS and job.inner * job.x.itemsize < SECTOR
    return job.n >= TALL and job.x.nbytes > UNSPLIT_TURNS * SHORT_BYTES and not one_block_each


@dataclass(frozen=True)
class _Strips:
    """How the blocks of columns.cuh cover (outer, n, row) with loads of `access` bytes."""

    count: int  # across a row
    block: tuple[int, int, int]
    groups: int  # of blocks, which have no result in common
    parts: int  # blocks in a group

    @staticmethod
    def of(outer: int, n: int, across: int, widest: int, access: int, loads: int) -> _Strips:
        """A row is `across` loads, and a strip at most `widest`."""
        count, per_sector = ceil_div(across, widest), SECTOR // access
        x = min(across, ceil_div(across, count * per_sector) * per_sector)
        # Two turns for each thread, but a warp's load should fill its sectors.
        wanted = max(ceil_div(n, 2 * loads), min(n, per_sector // x))
        y = min(next_power_of_two(wanted), 1 << int(math.log2(THREADS // x)))
        z = min(THREADS // (x * y), outer, MOST_Z)
        groups = count * ceil_div(outer, z)
        return _Strips(count, (x, y, z), groups, _parts(groups, ceil_div(n, y * loads)))


def _columns(job: Job) -> None:
    row_bytes, access = job.inner * job.x.itemsize, _widest_access(job)
    width, loads = access // job.x.itemsize, min(LOADS * CHUNK // access, 16)

    # Wide strips suit the memory. Narrow ones give more blocks, and each fewer partial results.
    plenty = job.outer * row_bytes >= 4 * STRIP_BYTES
    widest = (STRIP_BYTES if plenty else LINE) // access
    if plenty and job.n <= 2 * loads:
        widest = THREADS
    strips = _Strips.of(job.outer, job.n, row_bytes // access, widest, access, loads)
    parts = min(strips.parts, PARTIALS_PER_THREAD // width * strips.block[1])
    kernel = job.kernel("reduction/columns.cu", "reduce_columns", THREADS, loads, width)
    shape, shared = (job.outer, job.n, job.inner), job.meeting_place(parts, strips.groups)
    kernel[(strips.groups, parts), strips.block](
        *shape, job.x, job.divisor, job.out, strips.count, *shared
    )


def _small_slabs(job: Job) -> None:
    slabs = min(TILE_BYTES // (job.n * job.inner * job.x.itemsize), ceil_div(job.outer, BLOCKS))
    # As many lanes for each column as the block can spare, while each has a few values.
    lanes = min(WARP, next_power_of_two(ceil_div(job.n, 4)))
    while lanes > 1 and lanes * slabs * job.inner > THREADS:
        lanes //= 2
    kernel = job.kernel("reduction/small_slabs.cu", "reduce_small_slabs", lanes)
    padded = (TILE_BYTES // LINE + 1) * (LINE + CHUNK)
    kernel[ceil_div(job.outer, slabs), THREADS, padded](
        job.outer, job.n, job.inner, job.x, job.divisor, job.out, slabs
    )


def _few_rows(job: Job) -> None:
    threads, columns = THREADS // 2, 16 if job.reducer.state_words == 1 else 8
    strips = ceil_div(job.inner, threads * columns)
    kernel = job.kernel("reduction/few_rows.cu", "reduce_few_rows", threads, columns)
    kernel[job.outer * strips, threads](job.n, job.inner, job.x, job.divisor, job.out, strips)


def _odd_columns(job: Job) -> None:
    source, row_bytes = "reduction/odd_columns.cu", job.inner * job.x.itemsize
    group = CHUNK // math.gcd(CHUNK, row_bytes)
    aligned = job.x.data.ptr % CHUNK == 0 and (job.outer == 1 or job.n % group == 0)
    longest_head = 0 if aligned else CHUNK - job.x.itemsize
    tall = (job.n * row_bytes - longest_head) // (group * row_bytes)
    sizes = {"outer": job.outer, "n": job.n, "inner": job.inner, "tall": tall}
    slabs = Struct(x=job.x, **{k: np.int64(v) for k, v in sizes.items()}, group=np.int32(group))

    across = group * row_bytes // CHUNK
    strips = _Strips.of(job.outer, tall, across, STRIP_BYTES // CHUNK, CHUNK, LOADS)
    partials = empty(strips.parts * group * job.out.size * job.reducer.state_words)
    fold = instance(source, "fold_groups", job.x.dtype, job.reducer.cpp, THREADS, LOADS)
    fold[(strips.groups, strips.parts), strips.block](slabs, strips.count, partials)

    y = min(next_power_of_two(ceil_div(strips.parts * group, LONG_LOADS)), THREADS)
    merge = job.kernel(source, "merge_groups", THREADS, LONG_LOADS)
    merge.dependent[ceil_div(job.out.size * y, THREADS), (THREADS // y, y)](
        slabs, strips.parts, partials, job.divisor, job.out
    )


RUNGS = (
    ReductionRung(
        "atomics",
        "an atomic addition for each element",
        "reduction/01_atomics.cu",
        EVERY_CARD,
        _thread_per_element,
        most=2**24,  # past this, a running total in float32 can stop growing
    ),
    ReductionRung(
        "shared_tree",
        "a tree in shared memory, then one atomic a block",
        "reduction/02_shared_tree.cu",
        EVERY_CARD,
        _thread_per_element,
        (TREE_THREADS,),
    ),
    ReductionRung(
        "shuffles",
        "the tree in registers",
        "reduction/03_shuffles.cu",
        EVERY_CARD,
        _thread_per_element,
        (TREE_THREADS,),
    ),
    ReductionRung(
        "many_loads",
        "many elements a thread, with wide loads in flight",
        "reduction/04_many_loads.cu",
        EVERY_CARD,
        _many_loads,
        (THREADS, LONG_LOADS),
    ),
    ReductionRung(
        "one_launch",
        "the last block merges the rest, in a fixed order",
        "reduction/05_one_launch.cu",
        EVERY_CARD,
        _one_launch,
        (THREADS, LONG_LOADS),
        general=True,
    ),
)
