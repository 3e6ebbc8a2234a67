"""The exercises of "Warps"."""

from typing import Any

import numpy as np
import numpy.typing as npt

from tcutils.ops import Expected
from tcutils.runtime.configuration import ceil_div
from tcutils.sim.types import WARP
from tcutils.teach.exercises.inputs import distinct
from tcutils.teach.grading import Budget, Exercise, Trial, unwritten

_BLOCK = 128
_STEPS = 128  # of each job in both_jobs
_SIZES = (5, 64, 1000)


def _groups(x: npt.NDArray[Any], padding: float) -> npt.NDArray[np.float64]:
    """A row for each warp."""
    padded = np.pad(x.astype(np.float64), (0, -len(x) % WARP), constant_values=padding)
    return padded.reshape(-1, WARP)


def _by_element(x: npt.NDArray[Any], result: npt.NDArray[Any], expected: Expected) -> Trial:
    n = len(x)
    return Trial(f"{n:,} elements", ceil_div(n, _BLOCK), _BLOCK, (n, x, result), expected)


def _both_jobs(pairs: int) -> Trial:
    (x,) = distinct((2 * pairs,))
    done = x.copy()
    for _ in range(_STEPS):
        done[0::2] *= np.float32(0.999)
        done[1::2] += np.float32(0.001)
    expected = Expected(done.astype(np.float64))
    return Trial(f"{pairs:,} pairs", ceil_div(pairs, _BLOCK), _BLOCK, (pairs, x), expected)


def _running_totals(n: int) -> Trial:
    (x,) = distinct((n,))
    totals, magnitudes = (_groups(v, 0).cumsum(axis=1).ravel()[:n] for v in (x, np.abs(x)))
    return _by_element(x, unwritten(n), Expected(totals, magnitudes, terms=WARP))


def _keep_positive(n: int) -> Trial:
    (x,) = distinct((n,))
    x[:4] = -0.5, 1.5, 0, 2.5  # gaps of both kinds, even in the smallest trial
    groups = _groups(x, 0)
    positives_first = np.argsort(groups <= 0, axis=1, kind="stable")
    kept = np.take_along_axis(groups, positives_first, axis=1).clip(min=0).ravel()[:n]
    return _by_element(x, np.zeros(n, np.float32), Expected(kept))


def _group_max(n: int) -> Trial:
    (x,) = distinct((n,))
    last_group = x[(n - 1) // WARP * WARP :]
    last_group[:] = -1 - np.abs(last_group)  # so that a spare lane's zero would win
    largest = _groups(x, -np.inf).max(axis=1)
    return _by_element(x, unwritten(len(largest)), Expected(largest))


def _one_load(advice: str) -> tuple[Budget]:
    return (
        Budget("Loads by a warp", ("global_load_requests",), ceil_div(_SIZES[-1], WARP), advice),
    )


EXERCISES = (
    Exercise(
        "warps/both_jobs",
        lambda: [_both_jobs(pairs) for pairs in (3, 333, 512)],
        (
            Budget(
                "Instructions",
                ("instructions",),
                512 // WARP * 3 * _STEPS,  # both jobs once and their overhead, but not both twice
                "Warps are running each job with some of their lanes switched off.",
            ),
            Budget(
                "Sectors",
                ("global_load_sectors", "global_store_sectors"),
                2 * 512 // 4,  # four pairs to a sector, read once and written once
                "Each load and each store should use every byte of the sectors that it touches. "
                "A float2 moves both floats of a pair at once.",
            ),
        ),
    ),
    Exercise(
        "warps/running_totals",
        lambda: [_running_totals(n) for n in _SIZES],
        _one_load("Load each element once, and pass the sums between lanes by shuffles."),
    ),
    Exercise(
        "warps/keep_positive",
        lambda: [_keep_positive(n) for n in _SIZES],
        _one_load("Load each element once, and learn about the other lanes from a ballot."),
    ),
    Exercise(
        "warps/group_max",
        lambda: [_group_max(n) for n in (64, 40, 5, _SIZES[-1])],
        _one_load("Keep the shuffles, so that each element is loaded once."),
    ),
)
