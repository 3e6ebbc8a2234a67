"""The exercises of "Quantisation"."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np
import numpy.typing as npt

from tcutils.ops import Expected, Mismatch, check, poisoned, quantize
from tcutils.ops.quantisation_format import FIRST_BITS
from tcutils.runtime.arrays import asarray
from tcutils.runtime.configuration import ceil_div
from tcutils.runtime.kernel import Kernel
from tcutils.runtime.run import Run
from tcutils.runtime.simulation import simulate
from tcutils.sim.types import WARP
from tcutils.teach.exercises.inputs import distinct
from tcutils.teach.grading import Budget, Exercise, Task, Trial

_GROUP = 128
_NEARLY_BEST = 1.02


def _encoding(scale: float, zero_point: int, spread: float) -> Trial:
    """Half of the values are ties."""
    x = (np.rint(distinct((300,))[0] * 2 * spread) * scale / 2).astype(np.float32)
    codes = quantize.reference(x, np.int8, scale, zero_point).codes
    arguments = (x.size, scale, zero_point, x, np.full(x.size, 77, np.int8))
    description = (
        f"a zero point of {zero_point}, and values up to {np.abs(x).max() / scale:,.0f} steps"
    )
    return Trial(description, ceil_div(x.size, 128), 128, arguments, Expected(codes))


def _examine_groups(kernel: Kernel) -> str:
    for groups in (3, 13):
        (x,) = distinct((groups, _GROUP))
        x[1], x[2] = 0, -np.abs(x[2])
        expected = quantize.reference(x, np.int8, axis=0)
        scales, codes = poisoned(groups), poisoned(x.shape, np.int8)
        with simulate() as run:
            kernel[ceil_div(groups, 4), (WARP, 4)](groups, asarray(x), scales, codes)
        for name, got, wanted in (
            ("scales", scales, expected.scale[:, 0]),
            ("codes", codes, expected.codes),
        ):
            try:
                check(got, wanted)
            except Mismatch as error:
                raise Mismatch(f"With {groups} groups, the {name} differ. {error}") from None
        loads, stores = run.counts.global_load_requests, run.counts.global_store_requests
        if loads > groups or stores > 2 * groups:
            raise Mismatch(
                f"It is right, but {groups} groups took {loads} loads and {stores} stores. A warp "
                "needs one load, one store for its codes, and one for its scale."
            )
    return "Right, with one load and two stores for each group."


def _words(count: int) -> Trial:
    words = np.random.default_rng(count).integers(0, 2**32, count, np.uint32)
    codes = (words[:, None] >> FIRST_BITS & 15).astype(np.float64) - 8
    arguments = (count, words, np.full(codes.shape, np.nan, np.float16))
    return Trial(f"{count} words", ceil_div(count, 64), 64, arguments, Expected(codes))


def _one_shift(kernel: Kernel, run: Run) -> str:
    # Only a conversion of a register counts, so that a constant such as __half2(72, 72) is allowed.
    if re.search(r"\b(I2F|F2F).*, \S*R\d", kernel.sass(90)):
        raise Mismatch("It still has a conversion instruction.")
    shifts = re.findall(r"\b(?:shr|bfe|shf|prmt|mul\.hi|div)\.", kernel.ptx)
    if len(shifts) > 1:
        raise Mismatch(f"It moves bits down {len(shifts)} times, and once is enough.")
    return "No conversion, and one shift."


def _examine_clipping(choose: Callable[[npt.NDArray[Any]], float]) -> str:
    random = np.random.default_rng(0)
    samples = {
        "normal values": random.standard_normal(4096),
        "small, uniform values": random.uniform(-1e-3, 1e-3, 4096),
        "large values with heavy tails": 500 * random.laplace(size=4096),
        "128 values with an outlier": np.append(random.standard_normal(127), -12),
    }
    for name, x in samples.items():

        def error(scale: Any, x: npt.NDArray[Any] = x) -> Any:
            return np.linalg.norm(np.clip(np.rint(x / scale), -8, 7) * scale - x, axis=-1)

        scale = float(choose(x.copy()))
        if not 0 < scale < np.inf:
            raise Mismatch(f"For {name}, the scale is {scale}. It must be positive and finite.")
        best = error(np.linspace(0.05, 1.2, 500)[:, None] * np.abs(x).max() / 7).min()
        if error(scale) > _NEARLY_BEST * best:
            raise Mismatch(
                f"For {name}, the error is {error(scale) / best - 1:.0%} above the least."
            )
    return f"Within {_NEARLY_BEST - 1:.0%} of the least error in all {len(samples)} trials."


EXERCISES = (
    Exercise(
        "quantisation/zero_point",
        lambda: [
            _encoding(*case) for case in [(0.5, 0, 80), (0.25, 3, 10), (2, -101, 90), (1, 90, 1e10)]
        ],
    ),
    Task("quantisation/groups", _examine_groups),
    Exercise(
        "quantisation/one_shift",
        lambda: [_words(5), _words(128)],
        (
            Budget(
                "Load requests", ("global_load_requests",), 4, "Load each word once, and no table."
            ),
        ),
        requirements=(_one_shift,),
    ),
    Task("quantisation/clipping", _examine_clipping),
)
