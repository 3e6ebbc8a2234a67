"""`tc.ops.sum` and the other reductions: argument checks, layouts and references."""

from __future__ import annotations

import math
import numbers
from collections.abc import Callable
from typing import Any

import numpy as np
import numpy.typing as npt

from tcutils.ops import operands, reduction_strided
from tcutils.ops.checking import Expected, check, poisoned
from tcutils.ops.ladder import Operator, name_of
from tcutils.ops.reduction_job import Job, Reducer
from tcutils.ops.reduction_rows import pitch_of
from tcutils.ops.reduction_rungs import RUNGS, ReductionRung
from tcutils.runtime import backend
from tcutils.runtime.arrays import to_numpy
from tcutils.runtime.dtypes import DType
from tcutils.runtime.errors import Unsupported
from tcutils.runtime.memos import remembered
from tcutils.runtime.values import Array

_GENERAL_RUNGS = [rung for rung in RUNGS if rung.general]


class Reduction(Operator[ReductionRung]):
    """What the reductions share. A subclass says what the result is."""

    gives_indices = False
    needs_elements = False

    def __init__(self, name: str, reducer: Reducer, *, every_rung: bool = False) -> None:
        super().__init__(name, RUNGS if every_rung else _GENERAL_RUNGS)
        self._reducer = reducer

    @remembered
    def __call__(
        self,
        x: Any,
        axis: int | None = None,
        *,
        keepdims: bool = False,
        rung: str | ReductionRung = "auto",
        out: Any = None,
    ) -> Array:
        """Reduce `x` along one axis, or over everything, in float32.

        Workspace: the blocks' partial results, and a copy of `x` for an index into all of a
        transposed view.
        """
        return self._reduce(x, axis, keepdims, rung, out, self._divisor)

    def _divisor(self, n: int) -> float:
        return 1

    def _result_dtype(self, dtype: DType) -> DType:
        return np.dtype(np.int64) if self.gives_indices else dtype

    def _reduce(
        self,
        x: Any,
        axis: int | None,
        keepdims: bool,
        rung: str | ReductionRung,
        out: Any,
        divisor_of: Callable[[int], float],
    ) -> Array:
        x = operands.floats(self.name, "x", x)
        if getattr(axis, "ndim", 0):
            advice = f"; tc.ops.{self.name}imum compares two" * (self.name in ("min", "max"))
            raise TypeError(f"{self.name} takes one array and an axis, not two arrays{advice}")
        if axis is not None:
            axis = operands.axis_of(self.name, axis, x.ndim)
        reduced = range(x.ndim) if axis is None or not x.ndim else [axis]
        n = math.prod(x.shape[i] for i in reduced)
        if self.needs_elements and n == 0:
            where = "it" if axis is None else f"axis {axis}"
            raise ValueError(f"x has shape {x.shape}, so {where} is empty and has no {self.name}")
        kept = tuple(1 if i in reduced else length for i, length in enumerate(x.shape))
        dropped = tuple(length for i, length in enumerate(x.shape) if i not in reduced)
        shape = kept if keepdims else dropped
        result = operands.output(self.name, out, shape, self._result_dtype(x.dtype))
        chosen = self._choose(rung, x.dtype, n, result.size)
        if result.size:
            along, divisor = axis if x.ndim > 1 else None, divisor_of(n)
            self._run(chosen, x, along, divisor, result)
        return result if out is None else out

    def _choose(
        self, rung: str | ReductionRung, dtype: DType, n: int, results: int
    ) -> ReductionRung:
        chosen = self.resolve(self.rungs[-1] if rung == "auto" else rung, dtype, backend.device())
        refusal = f"{self.name} rung {chosen.name!r} cannot run"
        if not chosen.general and (results > 1 or chosen.name not in self.ladder):
            raise Unsupported(f"{refusal}: it only adds up a whole array, into one total")
        if n > chosen.most:
            raise Unsupported(
                f"{refusal}: one running total in float32 cannot be trusted with more than "
                f"{chosen.most:,} elements, and there are {n:,}"
            )
        return chosen

    def _run(
        self, rung: ReductionRung, x: Array, axis: int | None, divisor: float, result: Array
    ) -> None:
        if axis is not None and result.ndim < x.ndim:
            result = result[(slice(None),) * axis + (None,)]
        if not x.flags.c_contiguous:
            order = _spread_first(x)
            if axis is not None:
                x, axis, result = x.transpose(order), order.index(axis), result.transpose(order)
            elif not self.gives_indices:
                x = x.transpose(order)
            elif order[-1] != x.ndim - 1:  # an index counts through x in its own order
                x = operands.contiguous(x)
        if not rung.general:
            x = operands.contiguous(x)
        pitch = pitch_of(x) if axis == x.ndim - 1 else None

        outer, n, inner = 1, x.size, 1
        if axis is not None:
            outer, n, inner = (
                math.prod(x.shape[:axis]),
                x.shape[axis],
                math.prod(x.shape[axis + 1 :]),
            )
        with operands.writing(result, x) as target:
            job = Job(self._reducer, x, outer, n, inner, divisor, target, pitch)
            if x.flags.c_contiguous or pitch is not None:
                rung.launch(rung, job)
            else:
                reduction_strided.launch(job, axis)

    def reference(self, x: Any, axis: int | None = None, *, keepdims: bool = False) -> Expected:
        """The same reduction in float64, for `tc.ops.check`."""
        values = _float64(x)
        return Expected(np.asarray(getattr(np, self.name)(values, axis, keepdims=keepdims)))

    def verify(
        self,
        rung: str | ReductionRung = "auto",
        shape: tuple[int, ...] = (50_021,),
        axis: int | None = None,
        dtype: npt.DTypeLike = np.float32,
    ) -> str:
        """Check a rung on random input that starts one element past an aligned address."""
        values = np.random.default_rng(0).standard_normal(math.prod(shape) + 1).astype(dtype)
        x = operands.floats(self.name, "x", values)[1:].reshape(shape)
        expected = self.reference(x, axis)
        out = poisoned(expected.values.shape, self._result_dtype(x.dtype))
        check(self(x, axis, rung=rung, out=out), expected)
        name = self.name if rung == "auto" else name_of(rung)
        size = " × ".join(f"{length:,}" for length in shape)
        along = "" if axis is None else f", along axis {axis}"
        return f"{name}: right on {size} elements of {x.dtype}{along}"


class Sum(Reduction):
    def reference(self, x: Any, axis: int | None = None, *, keepdims: bool = False) -> Expected:
        values = _float64(x)
        n = _length(values, axis)
        with np.errstate(invalid="ignore"):
            total, magnitude = (
                np.asarray(terms.sum(axis, keepdims=keepdims) / self._divisor(n))
                for terms in (values, np.abs(values))
            )
        return Expected(total, magnitude, terms=n)


class Mean(Sum):
    def _divisor(self, n: int) -> float:
        return n


class Variance(Reduction):
    @remembered
    def __call__(
        self,
        x: Any,
        axis: int | None = None,
        *,
        correction: float = 1,
        keepdims: bool = False,
        rung: str | ReductionRung = "auto",
        out: Any = None,
    ) -> Array:
        """The sum of squared distances from the mean, divided by n - correction."""
        if not isinstance(correction, numbers.Real):
            raise TypeError(f"correction must be a real number, not a {type(correction).__name__}")
        return self._reduce(x, axis, keepdims, rung, out, lambda n: _freedom(n, correction))

    def reference(
        self, x: Any, axis: int | None = None, *, correction: float = 1, keepdims: bool = False
    ) -> Expected:
        values = _float64(x)
        n = _length(values, axis)
        with np.errstate(invalid="ignore", divide="ignore"):
            distances = np.abs(values - values.sum(axis, keepdims=True) / n)
            # A mean in float32 is rounded, which moves each distance by a rounding of the value.
            # Those errors have either sign, so they mostly cancel.
            slack = distances * np.abs(values) / (math.sqrt(n) + 1)
            variance, magnitude = (
                np.asarray(terms.sum(axis, keepdims=keepdims) / _freedom(n, correction))
                for terms in (distances**2, distances**2 + slack)
            )
        return Expected(variance, magnitude, terms=n)


class Extreme(Reduction):
    needs_elements = True


class IndexOfExtreme(Extreme):
    gives_indices = True


def _spread_first(x: Array) -> list[int]:
    """The axes from the longest stride to the shortest, but first those that lead nowhere."""
    steps = [abs(stride) * (length > 1) for length, stride in zip(x.shape, x.strides, strict=True)]
    return sorted(range(x.ndim), key=lambda axis: -(steps[axis] or math.inf))


def _float64(x: Any) -> npt.NDArray[np.float64]:
    return to_numpy(x).astype(np.float64)


def _length(values: npt.NDArray[Any], axis: int | None) -> int:
    return values.size if axis is None or not values.ndim else values.shape[axis]


def _freedom(n: int, correction: float) -> float:
    """As in PyTorch, too few elements mean a division by zero."""
    return float(n - correction) if n and n > correction else 0.0


sum = Sum("sum", Reducer("Plain<Sum>", 1), every_rung=True)
mean = Mean("mean", Reducer("Plain<Sum>", 1), every_rung=True)
var = Variance("var", Reducer("Variance", 3))
min = Extreme("min", Reducer("Plain<Min>", 1))
max = Extreme("max", Reducer("Plain<Max>", 1))
argmin = IndexOfExtreme("argmin", Reducer("IndexOf<Min>", 4))
argmax = IndexOfExtreme("argmax", Reducer("IndexOf<Max>", 4))
