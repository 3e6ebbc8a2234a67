"""The one checker that all operators, tests and exercises use."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import ml_dtypes
import numpy as np
import numpy.typing as npt

from tcutils.runtime.arrays import asarray, to_numpy
from tcutils.runtime.errors import Error
from tcutils.runtime.values import Array

_FLOAT32_ROUNDING = 2.0**-24


class Mismatch(Error, AssertionError):
    """A result differs from its reference by more than rounding explains."""


@dataclass(frozen=True)
class Expected:
    """A float64 reference, and how its values come about.

    Each value is a sum of `terms` numbers, formed in float32. `magnitude` is that sum with every
    term made positive: rounding errors scale with it, however much the terms cancel.
    """

    values: npt.NDArray[Any]
    magnitude: npt.NDArray[np.float64] | None = None
    terms: int = 1

    def tolerance(self, dtype: npt.DTypeLike) -> npt.NDArray[np.float64]:
        """The error allowed in each element of a result of `dtype`."""
        stored = ml_dtypes.finfo(dtype)
        size = np.abs(self.values)
        rounding = min(_FLOAT32_ROUNDING, float(stored.eps) / 2)
        # Roundings of either sign add up like a random walk. The worst case, `terms` of them, is
        # so loose that a long sum could lose a whole term and pass.
        steps = 4 + 2 * np.sqrt(self.terms)
        arithmetic = steps * rounding * (size if self.magnitude is None else self.magnitude)
        storing = float(stored.eps) / 2 * (size + arithmetic) + float(stored.smallest_subnormal)
        return arithmetic + storing


@dataclass(frozen=True)
class Widened(Expected):
    """A reference that also allows each element `slack`, for errors other than those of its sum."""

    slack: npt.NDArray[np.float64] = field(kw_only=True)

    def tolerance(self, dtype: npt.DTypeLike) -> npt.NDArray[np.float64]:
        return super().tolerance(dtype) + self.slack


def check(result: Any, expected: Expected | npt.ArrayLike, *, equal_nan: bool = False) -> None:
    """Raise Mismatch unless `result` is right to within rounding.

    NaN never passes, except with `equal_nan` and where the reference has it too.
    """
    got = to_numpy(result)
    if not isinstance(expected, Expected):
        values = to_numpy(expected)
        expected = Expected(values if got.dtype.kind in "biu" else values.astype(np.float64))
    if got.shape != expected.values.shape:
        raise Mismatch(f"the result has shape {got.shape}, and should have {expected.values.shape}")

    with np.errstate(invalid="ignore", over="ignore"):
        if got.dtype.kind in "biu":
            right = got == expected.values
        else:
            error = np.abs(got.astype(np.float64) - expected.values)
            right = np.isfinite(error) & (error <= expected.tolerance(got.dtype))
            right |= got == expected.values.astype(got.dtype)  # infinities, overflow included
            if equal_nan:
                right |= np.isnan(got.astype(np.float64)) & np.isnan(expected.values)
    if right.all():
        return

    first = tuple(int(i) for i in np.argwhere(~right)[0])
    value, wanted = float(got[first]), float(expected.values[first])
    close = math.isclose(value, wanted, rel_tol=1e-4, abs_tol=1e-4)
    digits = 20 if got.dtype.kind in "biu" else 10 if close else 5
    message = (
        f"{np.count_nonzero(~right):,} of {got.size:,} elements are wrong. The first is "
        f"{list(first)}: it is {value:.{digits}g}, and should be {wanted:.{digits}g}."
    )
    if nans := np.count_nonzero(np.isnan(got.astype(np.float64))):
        message += (
            f"\n{nans:,} are NaN. Outputs are filled with NaN before a check, so NaN often means "
            "that an element was never written, or was read before it was written. Arithmetic "
            "makes it too, as in inf - inf or 0 * inf."
        )
    elif close and expected.magnitude is None and got.dtype.kind not in "biu":
        message += (
            "\nThat is close, but a plain array allows for only a few roundings. For long sums "
            "pass a tc.ops.Expected, such as tc.ops.gemm.reference(a, b)."
        )
    raise Mismatch(message)


def poisoned(shape: int | Sequence[int], dtype: npt.DTypeLike = np.float32) -> Array:
    """An output array that fails its check wherever the kernel does not write."""
    dtype = np.dtype(dtype)
    return asarray(np.full(shape, np.iinfo(dtype.str).max if dtype.kind in "iu" else np.nan, dtype))
