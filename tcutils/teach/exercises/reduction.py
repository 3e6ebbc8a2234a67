"""The exercises of "Reduction"."""

import numpy as np

from tcutils import ops
from tcutils.ops import Expected, Mismatch
from tcutils.runtime.configuration import ceil_div
from tcutils.runtime.kernel import Kernel
from tcutils.runtime.run import Run
from tcutils.sim.types import WARP
from tcutils.teach.exercises.inputs import distinct
from tcutils.teach.grading import Budget, Exercise, Trial, unwritten

_BLOCKS, _THREADS = 3, 128
_DOT_SIZES = (3, 130, 4_099)
_MARGIN_SHAPES = ((3, 2), (9, 100), (8, 1_000))
_COLUMN_SHAPES = ((1, 1), (5, 70), (37, 33), (100, 64))


def _dot(n: int) -> Trial:
    x, y = distinct((n,), (n,))
    terms = x.astype(np.float64) * y
    expected = Expected(terms.sum(keepdims=True), np.abs(terms).sum(keepdims=True), terms=n)
    arguments = (n, x, y, np.zeros(1, np.float32))
    return Trial(f"{n:,} elements", _BLOCKS, _THREADS, arguments, expected)


def _best_class(rows: int, n: int, rounded: bool) -> Trial:
    (x,) = distinct((rows, n))
    if rounded:  # and all negative, so that a spare lane's zero would win
        x = x.round().clip(-1, 1) - 2
    arguments = (n, x, np.full(rows, -1, np.int32))
    description = f"{rows} rows of {n} {'whole numbers' if rounded else 'random floats'}"
    return Trial(description, rows, WARP, arguments, Expected(x.argmax(1)))


def _margin(rows: int, n: int) -> Trial:
    (x,) = distinct((rows, n))
    x[0, [0, -1]] = 9  # a draw
    x[1] -= 10
    if n > _THREADS:
        x[2, [5, 5 + _THREADS]] = 8, 7  # the best two fall to one thread
    second, best = np.sort(x).astype(np.float64).T[-2:]
    arguments = (n, x, unwritten(rows))
    title = f"{rows} rows of {n:,}, of which row 1 is all negative"
    return Trial(title, rows, _THREADS, arguments, Expected(best - second))


def _column_sums(rows: int, cols: int) -> Trial:
    (x,) = distinct((rows, cols))
    arguments, expected = (rows, cols, x, unwritten(cols)), ops.sum.reference(x, 0)
    return Trial(f"{rows} × {cols}", ceil_div(cols, WARP), (WARP, 8), arguments, expected)


def _warps_cooperate(kernel: Kernel, run: Run) -> str:
    if not run.counts.shared_load_requests:
        raise Mismatch("Share the rows among the warps, and merge their sums in shared memory.")
    return "The warps share the work."


EXERCISES = (
    Exercise(
        "reduction/dot",
        lambda: [_dot(n) for n in _DOT_SIZES],
        (
            Budget(
                "Bytes added atomically",
                ("global_atomic_bytes",),
                4 * _BLOCKS,
                "Add up within each block first.",
            ),
            Budget(
                "Loads by a warp",
                ("global_load_requests",),
                2 * (_DOT_SIZES[-1] // (4 * WARP) + 4),  # a few to spare, for the tail
                "Load 16 bytes at a time.",
            ),
        ),
    ),
    Exercise(
        "reduction/best_class",
        lambda: [_best_class(4, 100, False), _best_class(8, 100, True), _best_class(8, 10, True)],
        (
            Budget(
                "Loads by a warp",
                ("global_load_requests",),
                8,
                "Keep the lanes side by side, and read each score once.",
            ),
        ),
    ),
    Exercise(
        "reduction/margin",
        lambda: [_margin(*shape) for shape in _MARGIN_SHAPES],
        (
            Budget(
                "Loads by a warp",
                ("global_load_requests",),
                _MARGIN_SHAPES[-1][0] * ceil_div(_MARGIN_SHAPES[-1][1], WARP),
                "Read each row once, with all of the block's threads.",
            ),
        ),
    ),
    Exercise(
        "reduction/column_sums",
        lambda: [_column_sums(*shape) for shape in _COLUMN_SHAPES],
        (
            Budget(
                "Sectors loaded",
                ("global_load_sectors",),
                _COLUMN_SHAPES[-1][0] * _COLUMN_SHAPES[-1][1] // 8,
                "A warp's lanes should read neighbouring columns of one row.",
            ),
        ),
        requirements=(_warps_cooperate,),
    ),
)
