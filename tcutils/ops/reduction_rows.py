"""Plans the reduction of rows, whose elements are neighbours in memory."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable

from tcutils.ops.matrices import CHUNK, SECTOR
from tcutils.ops.reduction_job import LOADS, THREADS, TILE_BYTES, Job
from tcutils.runtime.configuration import ceil_div, next_power_of_two
from tcutils.runtime.values import Array
from tcutils.sim.types import WARP

TINY_BYTES, SHORT_BYTES = 256, 32_768  # the longest rows for a thread, and for a warp


def pitch_of(x: Array) -> int | None:
    """Elements from row to row, if `x` has gaps only between rows that suit wide loads."""
    if x.flags.c_contiguous or x.strides[-1] != x.itemsize:
        return None
    row_bytes, axes = x.shape[-1] * x.itemsize, zip(x.shape[:-1], x.strides, strict=False)
    steps = [(length, stride) for length, stride in axes if length > 1]
    even = all(outer == n * inner for (_, outer), (n, inner) in itertools.pairwise(steps))
    return steps[-1][1] // x.itemsize if even and row_bytes >= 2 * SECTOR else None


def launch(job: Job, long_rows: Callable[[Job], None]) -> None:
    """The kernel that suits the rows. If they need blocks, that is the rung's own, `long_rows`."""
    row_bytes = job.n * job.x.itemsize
    # A warp is slow over a longish row, unless there are enough rows to occupy the card meanwhile.
    for_a_warp = min(max(WARP * LOADS * CHUNK, 8 * job.outer), SHORT_BYTES)
    # Threads that read rows of whole packs from shared memory have bank conflicts, which only a
    # few elements can afford.
    for_a_thread = TINY_BYTES if row_bytes % CHUNK else 8 * job.x.itemsize
    if row_bytes > for_a_warp or job.outer == 1:
        long_rows(job)
    elif 0 < row_bytes <= for_a_thread and job.pitch is None:
        _tiny_rows(job)
    else:
        _short_rows(job)


def _short_rows(job: Job) -> None:
    packs, spare = divmod(job.n * job.x.itemsize, CHUNK)
    pitch = job.n if job.pitch is None else job.pitch
    whole_packs = math.gcd(CHUNK, spare, pitch * job.x.itemsize, job.x.data.ptr) == CHUNK
    # A row's lanes must cover a sector between them, and its head and its tail if it has them.
    fewest = SECTOR // CHUNK if whole_packs else CHUNK // job.x.itemsize
    lanes = min(WARP, next_power_of_two(max(fewest, ceil_div(packs, LOADS))))
    kernel = job.kernel("reduction/short_rows.cu", "reduce_short_rows", THREADS, LOADS, lanes)
    kernel[ceil_div(job.outer, THREADS // lanes), THREADS](
        job.outer, job.n, job.rows, job.divisor, job.out
    )


def _tiny_rows(job: Job) -> None:
    tile_rows = TILE_BYTES // (job.n * job.x.itemsize) // 8 * 8  # whole packs
    kernel = job.kernel("reduction/tiny_rows.cu", "reduce_tiny_rows", THREADS, LOADS)
    kernel[ceil_div(job.outer, tile_rows), THREADS](
        job.outer, job.n, job.x, job.divisor, job.out, tile_rows
    )
