"""Plans the reduction of a view with gaps, repeats or reversed axes, which is read in place."""

from __future__ import annotations

import math

from tcutils.ops.elementwise_rungs import strided
from tcutils.ops.matrices import CHUNK
from tcutils.ops.reduction_columns import MOST_Z, STRIP_BYTES, loads_of, merge_groups, slabs_of
from tcutils.ops.reduction_job import LOADS, THREADS, Job, parts_for
from tcutils.runtime.configuration import ceil_div, next_power_of_two


def launch(job: Job, axis: int | None) -> None:
    """The last axis of `job.x` is its densest. `axis` is the reduced one, or None for all."""
    reduced = [axis in (i, None) for i in range(job.x.ndim)]
    starts = job.x[tuple(slice(1 if is_reduced else None) for is_reduced in reduced)]
    line = job.x[tuple(slice(None if is_reduced else 1) for is_reduced in reduced)]
    width = _width(job)
    lines = 1 if reduced[-1] else width  # that a load serves
    line = line[..., :: width // lines]

    loads, block = _share(line.size, job.inner // lines, width * job.x.itemsize)
    groups = ceil_div(job.out.size // lines, THREADS // block[1])
    parts = parts_for(groups, ceil_div(line.size, block[1] * loads))
    partials = job.partials(parts) if parts > 1 else None
    types, views = zip(*(strided(view, view.shape) for view in (starts, line)), strict=True)
    sizes = THREADS, loads, width, lines
    kernel = job.kernel("reduction/strided.cu", "reduce_strided", *sizes, *types)
    kernel[(groups, parts), block](job.out.size, line.size, *views, job.divisor, job.out, partials)
    if partials is not None:
        only_partials = slabs_of(None, outer=1, n=0, inner=job.out.size, tall=0, group=1)
        merge_groups(job, only_partials, parts, 1, partials)


def _width(job: Job) -> int:
    """The elements in the widest load that is aligned everywhere."""
    x = job.x
    if x.strides[-1] != x.itemsize or job.out.data.ptr % CHUNK:
        return 1
    return int(math.gcd(CHUNK, x.data.ptr, x.shape[-1] * x.itemsize, *x.strides[:-1]) // x.itemsize)


def _share(n: int, across: int, access: int) -> tuple[int, tuple[int, int, int]]:
    """The loads that a thread has in flight, and a block that gives it two to four turns of them.

    A line takes `n` loads of `access` bytes, and `across` lines lie side by side.
    """
    x = min(next_power_of_two(across), STRIP_BYTES // access)
    # Lanes coalesce along a line only if it has several, even if that leaves each fewer loads.
    fewest = THREADS // MOST_Z if x == 1 and n * access > CHUNK else 1
    loads = max(LOADS, min(next_power_of_two(n) // (16 if x == 1 else 2), loads_of(access)))
    y = min(max(next_power_of_two(n // (4 * loads) + 1), fewest), THREADS // x)
    z = min(THREADS // (x * y), MOST_Z)
    return loads, (THREADS // (y * z), y, z)
