"""The exercises of "The memory hierarchy"."""

import numpy as np

from tcutils.ops import Expected, Mismatch
from tcutils.runtime.configuration import ceil_div
from tcutils.runtime.kernel import Kernel
from tcutils.runtime.run import Run
from tcutils.teach.exercises.inputs import distinct
from tcutils.teach.grading import Budget, Exercise, Trial, unwritten


def _row_sums(rows: int, cols: int) -> Trial:
    (x,) = distinct((rows, cols))
    wide = x.astype(np.float64)
    expected = Expected(wide.sum(axis=1), np.abs(wide).sum(axis=1), terms=cols)
    arguments = (rows, cols, x, unwritten(rows))
    return Trial(f"a {rows} × {cols} matrix", ceil_div(rows, 4), (32, 4), arguments, expected)


def _residual(n: int) -> Trial:
    x, y = (values.astype(np.float16) for values in distinct((n,), (n,)))
    arguments = (n, x, y, unwritten(n).astype(np.float16))
    expected = Expected(x.astype(np.float64) + y)
    return Trial(f"{n:,} elements", ceil_div(n, 8 * 128), 128, arguments, expected)


def _scale_rows(rows: int, cols: int) -> Trial:
    x, scales = distinct((rows, cols), (rows,))
    arguments = (cols, scales, x, unwritten(rows, cols))
    expected = Expected(x.astype(np.float64) * scales[:, None])
    return Trial(f"a {rows} × {cols} matrix", rows, 64, arguments, expected)


def _top_eight(rows: int, cols: int) -> Trial:
    (x,) = distinct((rows, cols))
    expected = Expected(-np.sort(-x.astype(np.float64), axis=0)[:8])
    arguments = (rows, cols, x, unwritten(8, cols))
    return Trial(f"a {rows} × {cols} matrix", ceil_div(cols, 128), 128, arguments, expected)


def _requests(limit: int) -> tuple[Budget]:
    advice = (
        "Move 16 bytes with each load and each store, wherever that is possible. That takes a copy "
        "of a whole Vector: vector_at<N>(x[i])[j] still moves one element."
    )
    return (Budget("Requests", ("global_load_requests", "global_store_requests"), limit, advice),)


def _in_registers(kernel: Kernel, _: Run) -> str:
    resources = kernel.resources()
    if resources.stack_bytes:
        raise Mismatch(
            f"But each thread has {resources.stack_bytes} bytes of local memory. "
            "Every index of an array must be known at compile time."
        )
    if resources.shared_bytes:
        raise Mismatch("But it uses shared memory. Keep the values in registers.")
    return "It uses no local memory."


EXERCISES = (
    Exercise(
        "memory/row_sums",
        lambda: [_row_sums(3, 5), _row_sums(9, 77), _row_sums(10, 1001)],
        (
            Budget(
                "Sectors loaded",
                ("global_load_sectors",),
                2000,
                "At each step, neighbouring lanes should read neighbouring elements.",
            ),
            Budget(
                "Requests", ("global_load_requests",), 400, "All 32 lanes should share the row."
            ),
        ),
        timed=lambda: _row_sums(8192, 4096),
    ),
    Exercise(
        "memory/residual",
        lambda: [_residual(5), _residual(1024), _residual(10_007)],
        _requests(160),
        timed=lambda: _residual(2**24),
    ),
    Exercise(
        "memory/scale_rows",
        lambda: [_scale_rows(3, 64), _scale_rows(7, 1), _scale_rows(5, 6), _scale_rows(9, 2051)],
        _requests(450),
        timed=lambda: _scale_rows(8192, 2051),
    ),
    Exercise(
        "memory/top_eight",
        lambda: [_top_eight(8, 3), _top_eight(41, 200)],
        (
            Budget(
                "Bytes loaded",
                ("global_load_bytes",),
                4 * 41 * 200,
                "Read each element once, and do not use the result as a workspace.",
            ),
        ),
        timed=lambda: _top_eight(64, 2**18),
        requirements=(_in_registers,),
    ),
)
