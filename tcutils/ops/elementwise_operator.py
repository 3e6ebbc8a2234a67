"""The elementwise operators: each is a functor of kernels/core/functors.cuh, or one of your own."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import numpy.typing as npt

from tcutils.ops.checking import Expected, check, poisoned
from tcutils.ops.elementwise_call import (
    NEGLIGIBLE,
    Elementwise,
    ElementwiseLadder,
    awkward,
    empty_like,
    verdict,
)
from tcutils.ops.elementwise_functor import IDENTITY, Functor, is_number
from tcutils.ops.elementwise_rungs import ElementwiseRung
from tcutils.ops.operands import floats, output
from tcutils.runtime.arrays import on_device, to_numpy
from tcutils.runtime.dtypes import CPP_NAMES, FP8_NAMES, DType, cpp_name
from tcutils.runtime.memos import remembered
from tcutils.runtime.module import Module, compile
from tcutils.runtime.values import Array

Values = npt.NDArray[np.float64]


def elementwise(
    source: str | Module,
    functor: str,
    reference: Callable[..., Any] | None = None,
    *,
    inputs: int = 1,
    parameters: Mapping[str, float] | None = None,
    out_dtype: npt.DTypeLike | None = None,
) -> Elementwise:
    """An operator from the struct called `functor` in C++ text, or in a compiled module.

    The struct's operator() takes `inputs` floats. `parameters` names its members, in order, with
    their defaults. `reference` is the same function in NumPy, for `.reference` and `.verify`.
    """
    if not isinstance(source, str | Module):
        raise TypeError(f"source must be C++ text or a module, not a {type(source).__name__}")
    if not isinstance(functor, str):
        raise TypeError(f"functor must be the name of a struct, as a string, not {functor!r}")
    if not isinstance(inputs, int) or inputs < 1:
        raise ValueError(f"inputs is how many values the functor takes, 1 or more, not {inputs!r}")
    module = compile(source, name="functor.cu") if isinstance(source, str) else source
    declared = Functor(functor, dict(parameters or {}), module)
    return Elementwise(functor, declared, reference, inputs, out_dtype)


class Gelu(ElementwiseLadder):
    def __init__(self) -> None:
        super().__init__("gelu", Functor("Gelu"))
        self._forms = {
            "none": Elementwise("gelu", self.functor, _gelu),
            "tanh": Elementwise("gelu", Functor("GeluTanh"), _gelu_tanh),
        }

    def __call__(
        self,
        x: Any,
        approximate: str = "none",
        *,
        rung: str | ElementwiseRung = "auto",
        out: Any = None,
    ) -> Array:
        """x Φ(x), where Φ is the normal distribution function, or its imitation by "tanh"."""
        return self._form(approximate)(x, rung=rung, out=out)

    def reference(self, x: Any, approximate: str = "none") -> Expected:
        return self._form(approximate).reference(x)

    def verify(
        self,
        rung: str | ElementwiseRung = "auto",
        n: int = 4099,
        dtype: npt.DTypeLike = np.float32,
        approximate: str = "none",
    ) -> str:
        return self._form(approximate).verify(rung, n, dtype)

    def _form(self, approximate: str) -> Elementwise:
        if approximate not in self._forms:
            raise ValueError(f"approximate must be 'none' or 'tanh', not {approximate!r}")
        return self._forms[approximate]


class Cast(ElementwiseLadder):
    @remembered
    def __call__(
        self, x: Any, dtype: npt.DTypeLike, *, rung: str | ElementwiseRung = "auto", out: Any = None
    ) -> Array:
        """A copy of `x` in `dtype`: rounded to the nearest float, or towards 0 for an integer."""
        x, dtype = floats("cast", "x", x, [*CPP_NAMES]), np.dtype(dtype)
        cpp_name(dtype)  # which refuses what a kernel cannot store
        if dtype in FP8_NAMES:
            raise TypeError(f"cast does not make {dtype}: use tc.ops.quantize, with scale=1")
        fresh = out is None
        result = empty_like(x, x.shape, dtype) if fresh else output("cast", out, x.shape, dtype)
        self._run(rung, result, [x])
        return result if fresh else out

    @staticmethod
    def reference(x: Any, dtype: npt.DTypeLike) -> Expected:
        values = to_numpy(x).astype(dtype if np.dtype(dtype).kind in "biu" else np.float64)
        return Expected(values, np.zeros(values.shape))

    def verify(
        self, rung: str | ElementwiseRung = "auto", n: int = 4099, dtype: npt.DTypeLike = np.float16
    ) -> str:
        x = awkward(n, np.float32)
        result = self(x, dtype, rung=rung, out=poisoned(n + 1, dtype)[1:])
        check(result, self.reference(x, dtype), equal_nan=True)
        return verdict(rung, n, dtype)


class Fill(ElementwiseLadder):
    @remembered
    def __call__(self, out: Any, value: Any, *, rung: str | ElementwiseRung = "auto") -> Array:
        """Set every element of the device array `out` to `value`, and return it."""
        if (array := on_device(out)) is None:
            raise TypeError("fill needs an array in device memory; make one with tc.empty")
        floats("fill", "out", array, [*CPP_NAMES])
        target = output("fill", array, array.shape, array.dtype)
        self._run(rung, target, [_stored(value, array.dtype)])
        return out

    @staticmethod
    def reference(out: Any, value: Any) -> Expected:
        return Expected(np.full(out.shape, value, np.float64), np.zeros(out.shape))

    def verify(
        self, rung: str | ElementwiseRung = "auto", n: int = 4099, dtype: npt.DTypeLike = np.float32
    ) -> str:
        out = poisoned(n + 1, dtype)[1:]
        check(self(out, 7, rung=rung), self.reference(out, 7))
        return verdict(rung, n, dtype)


def _stored(value: Any, dtype: DType) -> np.generic:
    if not is_number(value):
        raise TypeError(f"value must be a real number, not a {type(value).__name__}")
    refusal = ValueError(f"{dtype} cannot hold {value}")
    try:
        with np.errstate(over="ignore"):
            stored = dtype.type(int(value) if dtype.kind in "iu" else float(value))
    except (OverflowError, ValueError):
        raise refusal from None
    if math.isinf(stored) and not math.isinf(value):
        raise refusal
    return stored


def _logistic(x: Values) -> Values:
    return 1 / (1 + np.exp(-x))


def _gated(x: Values, gate: Values) -> Expected:
    """x times a gate between 0 and 1. An error in the gate is scaled by x, however shut it is."""
    return Expected(np.asarray(x * gate), np.abs(x))


def _gelu(x: Values) -> Expected:
    return _gated(x, np.vectorize(math.erfc, [np.float64])(-x / math.sqrt(2)) / 2)


def _gelu_tanh(x: Values) -> Expected:
    return _gated(x, (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))) / 2)


def _softplus(x: Values, beta: float, threshold: float) -> Expected:
    values = np.where(beta * x > threshold, x, np.log1p(np.exp(beta * x)) / beta)
    # Rounding beta * x, before the exponential, is as if x had been rounded.
    moved = np.nan_to_num(np.abs(x) * _logistic(beta * x))
    return Expected(values, 2 * np.abs(values) + moved + NEGLIGIBLE)


def _built_in(
    name: str, definition: Callable[..., Any], inputs: int = 1, **parameters: float
) -> Elementwise:
    return Elementwise(name, Functor(name.title().replace("_", ""), parameters), definition, inputs)


relu = _built_in("relu", lambda x: np.maximum(x, 0))
leaky_relu = _built_in(
    "leaky_relu",
    lambda x, negative_slope: np.where(x > 0, x, negative_slope * x),
    negative_slope=0.01,
)
elu = _built_in("elu", lambda x, alpha: np.where(x > 0, x, alpha * np.expm1(x)), alpha=1.0)
sigmoid = _built_in("sigmoid", _logistic)
silu = _built_in("silu", lambda x: x * _logistic(x))
swish = _built_in("swish", lambda x, beta: _gated(x, _logistic(beta * x)), beta=1.0)
tanh = _built_in("tanh", np.tanh)
softplus = _built_in("softplus", _softplus, beta=1.0, threshold=20.0)
gelu = Gelu()

add = _built_in("add", np.add, inputs=2)
sub = _built_in("sub", np.subtract, inputs=2)
mul = _built_in("mul", np.multiply, inputs=2)
div = _built_in("div", np.divide, inputs=2)
maximum = _built_in("maximum", np.maximum, inputs=2)
minimum = _built_in("minimum", np.minimum, inputs=2)

cast = Cast("cast", IDENTITY)
fill = Fill("fill", IDENTITY)
