"""An operator made from a functor: argument checks, broadcasting, and the result's layout."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import numpy.typing as npt

from tcutils.ops.checking import Expected, check, poisoned
from tcutils.ops.elementwise_functor import Functor, is_number
from tcutils.ops.elementwise_order import memory_order
from tcutils.ops.elementwise_rungs import FASTEST, RUNGS, ElementwiseRung, launch
from tcutils.ops.ladder import Operator, name_of
from tcutils.ops.operands import clashes, copy, floats, output, repeats_elements
from tcutils.runtime import backend
from tcutils.runtime.arrays import asarray, empty, to_numpy
from tcutils.runtime.dtypes import DType, cpp_name
from tcutils.runtime.memos import remembered
from tcutils.runtime.values import Array

# Results this small may come out as 0, once an exponential on the way has overflowed.
NEGLIGIBLE = 2.0**-90
_SPECIAL = (0.0, -0.0, 1e4, -1e4, np.inf, -np.inf, np.nan)


class ElementwiseLadder(Operator[ElementwiseRung]):
    """What all the elementwise operators share."""

    def __init__(self, name: str, functor: Functor) -> None:
        super().__init__(name, RUNGS)
        self.functor = functor

    def _run(
        self, rung: str | ElementwiseRung, out: Array, inputs: Sequence[Any], /, **parameters: Any
    ) -> None:
        chosen = FASTEST if rung == "auto" else self.resolve(rung, out.dtype, backend.device())
        members = self.functor.value(parameters)
        arrays = [x for x in inputs if not isinstance(x, np.generic)]
        if out.size:
            # In place is safe, since each element is read by the thread that then writes it.
            clash = any(clashes(x, out) for x in arrays)
            target = empty_like(out, out.shape, out.dtype) if clash else out
            launch(chosen, self.functor, members, target, inputs)
            if clash:
                copy(target, out)

    def __repr__(self) -> str:
        return f"<operator {self.name}{inspect.signature(self)}>"  # type: ignore[arg-type]


class Elementwise(ElementwiseLadder):
    """A function of each element of its inputs, which broadcast, worked out in float32."""

    def __init__(
        self,
        name: str,
        functor: Functor,
        definition: Callable[..., Any] | None,
        inputs: int = 1,
        out_dtype: npt.DTypeLike | None = None,
    ) -> None:
        super().__init__(name, functor)
        self._definition = definition
        self._out_dtype = None if out_dtype is None else np.dtype(out_dtype)
        if self._out_dtype is not None:
            cpp_name(self._out_dtype)  # which refuses what a kernel cannot store
        self._inputs = [*"xyz"[:inputs]] if inputs <= 3 else [f"x{i + 1}" for i in range(inputs)]
        parameter = inspect.Parameter
        either, keyword = parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY
        self.__signature__ = inspect.Signature(
            [
                *(parameter(name, either) for name in self._inputs),
                *(parameter(name, either, default=x) for name, x in functor.parameters.items()),
                parameter("rung", keyword, default="auto"),
                parameter("out", keyword, default=None),
            ]
        )

    @remembered
    def __call__(
        self, *arguments: Any, rung: str | ElementwiseRung = "auto", out: Any = None, **named: Any
    ) -> Array:
        given, parameters = self._bind(arguments, named)
        inputs = [
            np.float32(x) if is_number(x) else floats(self.name, name, x)
            for name, x in zip(self._inputs, given, strict=True)
        ]
        arrays = [x for x in inputs if not isinstance(x, np.generic)]
        if not arrays:
            raise TypeError(f"{self.name} needs an array, but got only numbers")
        shape = self._broadcast_shape(arrays)
        dtype = _promoted(arrays) if self._out_dtype is None else self._out_dtype
        if out is None:
            result = empty_like(max(arrays, key=lambda x: x.size), shape, dtype)
        else:
            result = output(self.name, out, shape, dtype)
        self._run(rung, result, inputs, **parameters)
        return result if out is None else out

    def reference(self, *arguments: Any, **named: Any) -> Expected:
        """The same function in float64, for `tc.ops.check`."""
        if self._definition is None:
            raise ValueError(f"{self.name} was made without a reference, so it cannot be checked")
        given, parameters = self._bind(arguments, named)
        inputs = [to_numpy(np.float32(x) if is_number(x) else x).astype(np.float64) for x in given]
        members = {name: x.item() for name, x in self.functor.value(parameters).fields.items()}
        with np.errstate(all="ignore"):
            values = self._definition(*inputs, **members)
        if isinstance(values, Expected):
            return values
        return Expected(np.asarray(values), 2 * np.abs(values, dtype=np.float64) + NEGLIGIBLE)

    def verify(
        self, rung: str | ElementwiseRung = "auto", n: int = 4099, dtype: npt.DTypeLike = np.float32
    ) -> str:
        """Check a rung on an unaligned slice of `n` values, with infinities and NaN among them."""
        inputs = [awkward(n, dtype, seed) for seed in range(len(self._inputs))]
        out = poisoned(n + 1, dtype if self._out_dtype is None else self._out_dtype)[1:]
        expected = self.reference(*inputs)
        check(self(*inputs, rung=rung, out=out), expected, equal_nan=True)
        return verdict(rung, n, dtype)

    def _bind(self, arguments: Sequence[Any], named: dict[str, Any]) -> tuple[list[Any], Any]:
        """The inputs, and whichever parameters were given."""
        try:
            bound = self.__signature__.bind(*arguments, **named).arguments
        except TypeError as error:
            raise TypeError(f"{self.name}{self.__signature__}: {error}") from None
        return [bound.pop(name) for name in self._inputs], bound

    def _broadcast_shape(self, arrays: Sequence[Array]) -> tuple[int, ...]:
        shapes = [x.shape for x in arrays]
        try:
            return shapes[0] if len(set(shapes)) == 1 else np.broadcast_shapes(*shapes)
        except ValueError:
            raise ValueError(
                f"{self.name} cannot broadcast {' with '.join(map(str, shapes))}: counting from "
                "the last axis, their lengths must be equal, or 1"
            ) from None


def empty_like(model: Array, shape: tuple[int, ...], dtype: DType) -> Array:
    """A new array with its axes in the model's order, so that a transposed one is read in order."""
    if model.flags.c_contiguous or model.shape != shape or repeats_elements(model):
        return empty(shape, dtype)
    order = memory_order(model)
    return empty([shape[axis] for axis in order], dtype).transpose(np.argsort(order).tolist())


def awkward(n: int, dtype: npt.DTypeLike, seed: int = 0) -> Array:
    """`n` values for a check, which start one element past an aligned address."""
    random = np.random.default_rng(seed)
    values = np.concatenate([_SPECIAL, 3 * random.standard_normal(n + 1)])[: n + 1]
    return asarray(random.permutation(values), dtype)[1:]


def verdict(rung: str | ElementwiseRung, n: int, dtype: npt.DTypeLike) -> str:
    name = name_of(rung)
    return f"{name}: right on {n:,} unaligned values in {np.dtype(dtype)}"


def _promoted(arrays: Sequence[Array]) -> DType:
    """PyTorch's rule: two formats meet in float32, and an array with no axes counts as a number."""
    dtypes = {x.dtype for x in arrays if x.ndim} or {x.dtype for x in arrays}
    return dtypes.pop() if len(dtypes) == 1 else np.dtype(np.float32)
