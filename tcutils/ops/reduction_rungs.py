"""The rungs of the reduction ladder, and what each launches."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass

from tcutils.ops import reduction_columns, reduction_rows
from tcutils.ops.ladder import Rung, instance
from tcutils.ops.matrices import CHUNK
from tcutils.ops.operands import EVERY_CARD
from tcutils.ops.reduction_job import LOADS, LONG_LOADS, THREADS, Job, parts_for
from tcutils.runtime.arrays import zeros
from tcutils.runtime.configuration import ceil_div

TREE_THREADS = 1024  # of rungs 1 to 3, whose atomics are fewest with the largest block


@dataclass(frozen=True, eq=False)
class ReductionRung(Rung):
    launch: Callable[[ReductionRung, Job], None]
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


def _one_launch(rung: ReductionRung, job: Job) -> None:
    if job.inner > 1:
        reduction_columns.launch(job)
    else:
        reduction_rows.launch(job, functools.partial(_long_rows, rung))


def _long_rows(rung: ReductionRung, job: Job) -> None:
    threads, loads = rung.sizes
    if job.reducer.state_words > 1:  # it needs the registers
        loads = LOADS
    parts = parts_for(job.outer, ceil_div(job.n * job.x.itemsize, threads * loads * CHUNK))
    job.kernel(rung.source, "reduce_one_launch", threads, loads)[job.outer * parts, threads](
        job.n, job.x, job.divisor, job.out, parts, *job.meeting_place(parts, job.outer)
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
