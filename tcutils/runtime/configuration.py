"""Checks the part of a launch that CUDA C++ writes between <<< and >>>."""

import math
import numbers
from typing import Any

from tcutils.runtime.backend import Entry
from tcutils.runtime.devices import Device
from tcutils.runtime.errors import LaunchError
from tcutils.runtime.resources import MAX_THREADS_PER_BLOCK, occupancy
from tcutils.sim.types import WARP, Dim3

MAX_GRID = (2**31 - 1, 65_535, 65_535)
MAX_BLOCK = (1024, 1024, 64)


def check(
    entry: Entry, device: Device, grid: Any, block: Any, shared_bytes: Any, cooperative: bool
) -> tuple[Dim3, Dim3, int]:
    """The configuration in its full form, or a LaunchError that says what to change."""
    name, resources = entry.name, entry.resources
    grid, block = _dim3(name, "grid", grid), _dim3(name, "block", block)
    threads = math.prod(block)
    caps = [
        (MAX_THREADS_PER_BLOCK, "a block holds"),
        (resources.launch_bound or threads, "its __launch_bounds__ allows"),
        (
            WARP * resources.warps_by_registers,
            f"at {resources.registers} registers each, an SM has room for",
        ),
    ]
    for cap, reason in caps:
        if threads > cap:
            raise LaunchError(
                f"{name}: the block has {threads:,} threads, but {reason} at most {cap:,}. "
                "Use a smaller block and more blocks in the grid."
            )
    for what, shape, limits in (("grid", grid, MAX_GRID), ("block", block, MAX_BLOCK)):
        for axis, size, limit in zip("xyz", shape, limits, strict=True):
            if size > limit:
                raise LaunchError(
                    f"{name}: the {what} is {size:,} long in {axis}, and the limit there is "
                    f"{limit:,}. Put the long side in x, or let each thread loop."
                )
    if any(size % unit for size, unit in zip(grid, resources.cluster, strict=False)):
        raise LaunchError(
            f"{name}: the grid {grid} must be a multiple of its cluster, {resources.cluster}."
        )

    if not isinstance(shared_bytes, numbers.Integral) or int(shared_bytes) < 0:
        raise LaunchError(f"{name}: shared_bytes must be a count of bytes, not {shared_bytes!r}.")
    dynamic, static = int(shared_bytes), resources.shared_bytes
    if dynamic + static > device.shared_bytes_per_block:
        raise LaunchError(
            f"{name}: shared_bytes is {dynamic:,}"
            + (f", on top of {static:,} static bytes" if static else "")
            + f", but a block of the {device.name} can have {device.shared_bytes_per_block:,} "
            "bytes of shared memory in all. Use smaller tiles."
        )
    if cooperative:
        room = device.sm_count * occupancy(resources, threads, dynamic, device.capability).blocks
        if math.prod(grid) > room:
            raise LaunchError(
                f"{name}: all blocks of a cooperative grid must run at once, and only {room:,} "
                f"of these {math.prod(grid):,} fit. Use a smaller grid, with a grid-stride loop."
            )
    return grid, block, dynamic


def _dim3(kernel: str, what: str, given: Any) -> Dim3:
    sizes = given if isinstance(given, tuple | list) else (given,)
    if not 1 <= len(sizes) <= 3 or not all(isinstance(n, numbers.Integral) for n in sizes):
        raise LaunchError(
            f"{kernel}: the {what} must be an integer or a tuple of up to three, not {given!r}. "
            "To divide and round up, use tc.ceil_div(n, block)."
        )
    if min(sizes) < 1:
        cure = (
            "Round up with tc.ceil_div(n, block), and skip the launch when there is no work."
            if what == "grid"
            else "A block needs at least one thread along each axis."
        )
        raise LaunchError(f"{kernel}: the {what} {given!r} is empty. {cure}")
    x, y, z = (*map(int, sizes), 1, 1)[:3]
    return x, y, z


def ceil_div(count: int, size: int) -> int:
    """How many pieces of `size` it takes to cover `count`."""
    return -(-count // size)


def even_share(count: int, most: int) -> int:
    """The size of the fewest equal shares of `count` that are no larger than `most`."""
    return ceil_div(count, ceil_div(count, most))


def next_power_of_two(count: int) -> int:
    """The least power of two that is `count` or more."""
    return 1 << max(count - 1, 0).bit_length()
