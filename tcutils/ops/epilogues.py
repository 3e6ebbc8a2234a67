"""What becomes of a product's sums before they are rounded: the arguments, and their C++."""

import dataclasses
import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from tcutils.ops import matrices
from tcutils.ops.checking import Expected
from tcutils.ops.elementwise_functor import is_number
from tcutils.ops.elementwise_operator import gelu, relu, silu
from tcutils.ops.epilogue_functor import Epilogue
from tcutils.ops.ladder import CppType
from tcutils.ops.operands import contiguous, floats
from tcutils.paths import KERNELS
from tcutils.runtime.arrays import asarray, to_numpy
from tcutils.runtime.dtypes import DType
from tcutils.runtime.values import Array, Struct

# Each with its functor (kernels/core/functors.cuh) and its reference.
ACTIVATIONS: dict[str, tuple[str, Callable[..., Expected]]] = {
    "relu": ("Relu", relu.reference),
    "gelu": ("Gelu", gelu.reference),
    "gelu_tanh": ("GeluTanh", functools.partial(gelu.reference, approximate="tanh")),
    "silu": ("Silu", silu.reference),
}
_STEPS = KERNELS / "core/epilogue_steps.cuh"

_Step: TypeAlias = tuple[CppType, Struct]


@dataclass(frozen=True)
class Finish:
    """epilogue(activation(alpha * sum + beta * c + bias)). `c` has three axes, or beta is 0."""

    c: Array | None = None
    alpha: float = 1.0
    beta: float = 0.0
    bias: Array | None = None  # one for each column
    activation: str | None = None
    epilogue: Epilogue | None = None
    origin: tuple[int, ...] = (0, 0, 0)  # of this part, in the result that `epilogue` knows

    @classmethod
    def checked(
        cls,
        op: str,
        shape: tuple[int, ...],
        dtype: DType,
        c: Any = None,
        alpha: float = 1.0,
        beta: float = 0.0,
        bias: Any = None,
        activation: str | None = None,
        epilogue: Epilogue | None = None,
    ) -> "Finish":
        """From a caller's arguments, for a result of this shape and dtype."""
        for name, scalar in (("alpha", alpha), ("beta", beta)):
            if not is_number(scalar):
                raise TypeError(f"{name} must be a real number, not a {type(scalar).__name__}")
        if c is None and beta != 0:
            raise ValueError(f"beta is {beta}, but there is no c to add")
        if c is not None:
            c = asarray(c)
            if c.dtype != dtype:
                raise TypeError(f"c is {c.dtype}, but the result is {dtype}")
            lengths = zip(c.shape[::-1], shape[::-1], strict=False)
            if c.ndim > len(shape) or any(length not in (1, whole) for length, whole in lengths):
                raise ValueError(f"c has shape {c.shape}, which does not broadcast to {shape}")
        if bias is not None and (bias := floats(op, "bias", bias)).shape != shape[-1:]:
            raise ValueError(f"bias has shape {bias.shape}, but {op} needs {shape[-1:]}")
        if activation not in (None, *ACTIVATIONS):
            names = ", ".join(map(repr, ACTIVATIONS))
            raise ValueError(f"activation must be None or one of {names}, not {activation!r}")
        if not isinstance(epilogue, Epilogue | None):
            raise TypeError(f"epilogue must be a tc.ops.Epilogue, not a {type(epilogue).__name__}")
        added = matrices.three_axes(c) if beta != 0 else None
        return cls(added, float(alpha), float(beta), bias, activation, epilogue)

    @property
    def arrays(self) -> list[Array]:
        """All that it reads."""
        own = self.epilogue.arrays if self.epilogue else []
        return [x for x in (self.c, self.bias, *own) if x is not None]

    def clashes_with(self, out: Array) -> bool:
        """Updating c in place is safe: each element is read by the thread that then writes it."""
        in_place = self.c is not None and all(
            describe(self.c) == describe(out)
            for describe in (lambda x: x.data.ptr, lambda x: x.shape, matrices.strides)
        )
        return any(matrices.overlap(array, out) for array in self.arrays[in_place:])

    def part(self, batch: slice, rows: slice, cols: slice) -> "Finish":
        """For this part of the result."""
        starts = (where.start or 0 for where in (batch, rows, cols))
        return dataclasses.replace(
            self,
            c=None if self.c is None else matrices.part(self.c, batch, rows, cols),
            bias=None if self.bias is None else self.bias[cols],
            origin=tuple(map(sum, zip(self.origin, starts, strict=True))),
        )

    def result(self, out: Array, first: Epilogue | None = None) -> tuple[CppType, Struct]:
        """The C++ type and the value of a Result (kernels/core/epilogue.cuh) around `out`."""
        functor, epilogue = self.functor(first)
        value = Struct(
            data=matrices.matrix(out),
            batches=np.int32(len(out)),
            batch=np.int32(0),
            epilogue=epilogue,
        )
        return CppType("Result").of(out.dtype, functor, matrices.has_aligned_rows(out)), value

    def functor(self, first: Epilogue | None = None) -> tuple[CppType, Struct]:
        """The C++ type and the value of all its steps as one epilogue, after `first`."""
        steps = self._steps()
        if first:
            scales = self.alpha != 1 or self.c is not None
            steps = [(first.type, first.value), *(steps if scales else steps[1:])]
        return functools.reduce(_then, steps)

    def _steps(self) -> list[_Step]:
        alpha, beta = np.float32(self.alpha), np.float32(self.beta)
        if self.c is None:
            steps = [(CppType("Scale"), Struct(alpha=alpha))]
        else:
            value = Struct(alpha=alpha, beta=beta, c=matrices.strided_matrix(self.c))
            steps = [(CppType("ScaleAndAdd").of(self.c.dtype), value)]
        if self.bias is not None:
            steps.append(_step("AddBias", self.bias.dtype, bias=contiguous(self.bias)))
        if self.activation:
            steps.append(_step("Activate", ACTIVATIONS[self.activation][0]))
        if own := self.epilogue:
            batch, row, col = map(np.int32, self.origin)
            shifted = _step("Shifted", own.type, whole=own.value, batch=batch, row=row, col=col)
            steps.append(shifted if any(self.origin) else (own.type, own.value))
        return steps


def _step(template: str, /, *arguments: Any, **members: Any) -> _Step:
    return CppType(template, (_STEPS,)).of(*arguments), Struct(**members)


def _then(first: _Step, second: _Step) -> _Step:
    return _step("Then", first[0], second[0], first=first[1], second=second[1])


def finished(
    sums: Expected,
    c: Any = None,
    alpha: float = 1.0,
    beta: float = 0.0,
    bias: Any = None,
    activation: str | None = None,
) -> Expected:
    """The float64 reference of a Finish, given that of the sums."""
    values = alpha * sums.values
    magnitude = abs(alpha) * (np.abs(sums.values) if sums.magnitude is None else sums.magnitude)
    for factor, array in ((beta, c), (bias is not None, bias)):
        if factor:
            added = factor * to_numpy(array).astype(np.float64)
            values, magnitude = values + added, magnitude + np.abs(added)
    if activation:
        # No activation's slope reaches 1.2, and its own roundings are a few of its input's.
        values, magnitude = ACTIVATIONS[activation][1](values).values, 2 * magnitude
    return dataclasses.replace(sums, values=values, magnitude=magnitude)
