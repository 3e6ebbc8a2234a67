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
from tcutils.runtime.arrays import empty
from tcutils.runtime.configuration import ceil_div, next_power_of_two
from tcutils.runtime.values import Struct
from tcutils.sim.types import WARP

MOST_Z = 64  # CUDA's limit on a block
STRIP_BYTES = 512  # the width of a block's strip of columns
PARTIALS_PER_THREAD = 128  # the most that a thread of a strip's last block has to merge
TALL = 1024  # rows: beside so many, a partial result for each row of a group costs little
FEW_ROWS, LONG_ROW, MANY_RESULTS = 8, 1024, 2**20  # elements, for few_rows.cu
SMALL_BYTES = 128 * 1024  # an array of no more is not worth a second launch


def launch(job: Job) -> None:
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
    return job.n >= TALL and job.x.nbytes > SMALL_BYTES and not one_block_each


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
        return _Strips(count, (x, y, z), groups, parts_for(groups, ceil_div(n, y * loads)))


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
