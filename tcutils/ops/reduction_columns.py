"""Plans the reduction of columns: the middle axis of an (outer, n, inner) array."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from tcutils.ops.ladder import instance
from tcutils.ops.matrices import CHUNK, LINE, SECTOR
from tcutils.ops.reduction_job import (
    BLOCKS,
    LOADS,
    LONG_LOADS,
    THREADS,
    TILE_BYTES,
    Job,
    parts_for,
)
from tcutils.runtime.configuration import ceil_div, next_power_of_two
from tcutils.runtime.values import NULL, Array, Struct
from tcutils.sim.types import WARP

MOST_Z = 64  # CUDA's limit on a block
STRIP_BYTES = 512  # the width of a block's strip of columns
TALL = 1024  # rows: beside so many, a partial result for each row of a group costs little
FEW_ROWS, LONG_ROW, MANY_RESULTS = 8, 1024, 2**20  # elements, for few_rows.cu
SMALL_BYTES = 128 * 1024  # an array of no more is not worth a second launch
_TALL_SOURCE = "reduction/tall_columns.cu"


def launch(job: Job) -> None:
    """Wide loads need whole, aligned packs. Where the rows are not, there are three ways round."""
    access = _widest_access(job)
    ragged = access < CHUNK and job.n > 0
    if ragged and _in_small_slabs(job, access):
        _small_slabs(job)
    elif ragged and _in_few_rows(job, access):
        _few_rows(job)
    elif _strips(job, access).parts > 1 or (ragged and _worth_grouping(job)):
        _tall_columns(job)
    else:
        _columns(job, access)


def _widest_access(job: Job) -> int:
    """In bytes, that is aligned in every row."""
    if job.out.data.ptr % CHUNK:  # then the results must be stored singly
        return int(job.x.itemsize)
    return math.gcd(CHUNK, job.inner * job.x.itemsize, job.x.data.ptr)


def _in_small_slabs(job: Job, access: int) -> bool:
    """Whether a slab fits a tile, and the threads of columns.cu would each load too little."""
    row_bytes = job.inner * job.x.itemsize
    starved = access == 2 or job.n * min(row_bytes, SECTOR) < 4 * LINE
    return bool(job.outer > 1 and job.n * row_bytes <= TILE_BYTES and starved)


def _in_few_rows(job: Job, access: int) -> bool:
    wide = job.inner >= LONG_ROW and job.out.size >= MANY_RESULTS
    return bool(job.n <= FEW_ROWS and access <= 4 and wide)


def _worth_grouping(job: Job) -> bool:
    """Whether a second launch, and several partial results for each column, would be repaid."""
    one_block_each = job.outer >= BLOCKS and job.inner * job.x.itemsize < SECTOR
    return job.n >= TALL and job.x.nbytes > SMALL_BYTES and not one_block_each


@dataclass(frozen=True)
class _Strips:
    """How the blocks of columns.cuh cover (outer, n, row) with loads of `access` bytes."""

    count: int  # across a row
    block: tuple[int, int, int]
    groups: int  # of blocks, which have no result in common
    parts: int  # blocks that should share a group's rows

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
        return _Strips(count, (x, y, z), groups, parts_for(groups, ceil_div(n, y * loads)))


def loads_of(access: int) -> int:
    return min(LOADS * CHUNK // access, 16)


def _strips(job: Job, access: int) -> _Strips:
    """Those of columns.cu. Wide strips suit the memory, and narrow ones give more blocks."""
    row_bytes, loads = job.inner * job.x.itemsize, loads_of(access)
    plenty = job.outer * row_bytes >= 4 * STRIP_BYTES
    widest = (STRIP_BYTES if plenty else LINE) // access
    if plenty and job.n <= 2 * loads:
        widest = THREADS
    return _Strips.of(job.outer, job.n, row_bytes // access, widest, access, loads)


def _columns(job: Job, access: int) -> None:
    strips, width = _strips(job, access), access // job.x.itemsize
    kernel = job.kernel("reduction/columns.cu", "reduce_columns", THREADS, loads_of(access), width)
    kernel[strips.groups, strips.block](
        job.outer, job.n, job.inner, job.x, job.divisor, job.out, strips.count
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


def _tall_columns(job: Job) -> None:
    row_bytes = job.inner * job.x.itemsize
    group = CHUNK // math.gcd(CHUNK, row_bytes)
    aligned = job.x.data.ptr % CHUNK == 0 and (job.outer == 1 or job.n % group == 0)
    longest_head = 0 if aligned else CHUNK - job.x.itemsize
    tall = (job.n * row_bytes - longest_head) // (group * row_bytes)
    slabs = slabs_of(job.x, job.outer, job.n, job.inner, tall, group)

    across = group * row_bytes // CHUNK
    strips = _Strips.of(job.outer, tall, across, STRIP_BYTES // CHUNK, CHUNK, LOADS)
    partials = job.partials(strips.parts * group)
    fold = instance(_TALL_SOURCE, "fold_groups", job.x.dtype, job.reducer.cpp, THREADS, LOADS)
    fold[(strips.groups, strips.parts), strips.block](slabs, strips.count, partials)
    merge_groups(job, slabs, strips.parts, group, partials)


def slabs_of(x: Array | None, outer: int, n: int, inner: int, tall: int, group: int) -> Struct:
    """A Slabs (kernels/reduction/tall_columns.cu)."""
    sizes = {"outer": outer, "n": n, "inner": inner, "tall": tall}
    wide = {name: np.int64(size) for name, size in sizes.items()}
    return Struct(x=NULL if x is None else x, **wide, group=np.int32(group))


def merge_groups(job: Job, slabs: Struct, parts: int, group: int, partials: Array) -> None:
    y = min(next_power_of_two(ceil_div(parts * group, LONG_LOADS)), THREADS)
    merge = job.kernel(_TALL_SOURCE, "merge_groups", THREADS, LONG_LOADS)
    merge.dependent[ceil_div(job.out.size * y, THREADS), (THREADS // y, y)](
        slabs, parts, partials, job.divisor, job.out
    )
