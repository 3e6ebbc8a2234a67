"""The rungs of the reduction ladder, and what each launches."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tcutils.ops import reduction_columns, reduction_rows
from tcutils.ops.ladder import Rung, instance
from tcutils.ops.matrices import CHUNK
from tcutils.ops.operands import EVERY_CARD
from tcutils.ops.reduction_job import (
    BLOCKS,
    LOADS,
    LONG_LOADS,
    THREADS,
    UNSPLIT_TURNS,
    Job,
    parts_for,
)
from tcutils.runtime.arrays import zeros
from tcutils.runtime.configuration import ceil_div
from tcutils.runtime.kernel import Kernel
from tcutils.sim.types import WARP

TREE_THREADS = 1024  # of rungs 1 to 3, whose atomics are fewest with the largest block
_MANY_BLOCKS = 8 * BLOCKS  # short ones, whose last wave costs little if it is partly empty

Launcher = Callable[["ReductionRung", Job], None]


@dataclass(frozen=True, eq=False)
class ReductionRung(Rung):
    launch: Launcher
    sizes: tuple[int, ...] = ()  # its kernel's template arguments, after the types
    general: bool = False  # otherwise it only adds up whole arrays
    most: float = math.inf  # elements


def _add_atomically(rung: ReductionRung, job: Job, grid: int, block: int) -> None:
    total = zeros(1)
    kernel = instance(rung.source, f"sum_{rung.name}", job.x.dtype, *rung.sizes)
    kernel[max(grid, 1), block](job.n, job.x, total)
    instance("reduction/finish.cu", "finish", job.out.dtype)[1, 1](total, job.divisor, job.out)


def _thread_per_element(rung: ReductionRung, job: Job) -> None:
    _add_atomically(rung, job, ceil_div(job.n, TREE_THREADS), TREE_THREADS)


def _many_loads(rung: ReductionRung, job: Job) -> None:
    threads, loads = rung.sizes
    blocks = parts_for(1, ceil_div(job.x.nbytes, threads * loads * CHUNK))
    _add_atomically(rung, job, blocks, threads)


def _any_shape(long_rows: Launcher) -> Launcher:
    """The general rungs differ only in how blocks share long rows."""

    def launch(rung: ReductionRung, job: Job) -> None:
        if job.inner > 1:
            reduction_columns.launch(job)
        else:
            reduction_rows.launch(job, functools.partial(long_rows, rung))

    return launch


def _row_kernel(rung: ReductionRung, job: Job) -> tuple[Kernel, int]:
    """The rung's kernel, and the turns of its loop that a row takes."""
    threads, loads = rung.sizes
    if job.reducer.state_words > 1:  # it needs the registers
        loads = LOADS
    kernel = job.kernel(rung.source, f"reduce_{rung.name}", threads, loads)
    return kernel, ceil_div(job.n * job.x.itemsize, threads * loads * CHUNK)


def _one_launch(rung: ReductionRung, job: Job) -> None:
    kernel, turns = _row_kernel(rung, job)
    parts = parts_for(job.outer, turns)
    shared = (job.partials(parts), zeros(job.outer, np.uint32)) if parts > 1 else (None, None)
    kernel[job.outer * parts, rung.sizes[0]](job.n, job.rows, job.divisor, job.out, parts, *shared)


def _two_launches(rung: ReductionRung, job: Job) -> None:
    kernel, turns = _row_kernel(rung, job)
    parts = parts_for(job.outer, turns)
    short = turns // UNSPLIT_TURNS
    if job.outer < _MANY_BLOCKS <= job.outer * short:
        parts = short
    partials = job.partials(parts) if parts > 1 else None
    kernel[job.outer * parts, rung.sizes[0]](job.n, job.rows, job.divisor, job.out, parts, partials)
    if parts > 1:
        merge = instance(rung.source, "merge_parts", job.out.dtype, job.reducer.cpp)
        threads = min(ceil_div(parts, 2 * WARP) * WARP, TREE_THREADS)
        merge.dependent[job.outer, threads](parts, partials, job.divisor, job.out)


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
        _any_shape(_one_launch),
        (THREADS, LONG_LOADS),
        general=True,
    ),
    ReductionRung(
        "two_launches",
        "a second kernel, launched early, merges them",
        "reduction/06_two_launches.cu",
        EVERY_CARD,
        _any_shape(_two_launches),
        (THREADS, LONG_LOADS),
        general=True,
    ),
)
