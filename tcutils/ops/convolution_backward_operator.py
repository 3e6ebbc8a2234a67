"""The three gradients of `tc.ops.conv2d`: argument checks, and the choice of a rung."""

from __future__ import annotations

import abc
from collections.abc import Sequence
from typing import Any

import numpy as np
import numpy.typing as npt

from tcutils.ops import (
    convolution_backward_hopper,
    convolution_backward_input,
    convolution_backward_reference,
    convolution_backward_stacked,
    convolution_backward_strided,
    convolution_backward_strips,
    convolution_backward_weight,
    convolution_backward_winograd,
    operands,
)
from tcutils.ops.checking import Expected, check, poisoned
from tcutils.ops.convolution_backward_arguments import apart, batched, result_like, shape_of
from tcutils.ops.convolution_backward_groups import merged, merging
from tcutils.ops.convolution_backward_problem import Backward, BackwardRung
from tcutils.ops.convolution_geometry import MOST_ELEMENTS, Geometry, Pair
from tcutils.ops.convolution_order import Order, images
from tcutils.ops.elementwise_operator import fill
from tcutils.ops.gemm_arguments import result_dtype
from tcutils.ops.ladder import Operator, name_of
from tcutils.ops.reduction_job import Job, Reducer
from tcutils.ops.reduction_rungs import RUNGS as REDUCTION_RUNGS
from tcutils.ops.reduction_rungs import ReductionRung
from tcutils.runtime import backend
from tcutils.runtime.arrays import empty, to_numpy
from tcutils.runtime.dtypes import DType
from tcutils.runtime.errors import Unsupported
from tcutils.runtime.memos import remembered
from tcutils.runtime.values import Array

_MOST_PIXELS = 2**30  # the kernels count them in an int, and one of them lengthens the rows
_SUM = Reducer("Plain<Sum>", 1)
_AWKWARD: dict[str, Any] = {
    "x": (3, 6, 13, 11),
    "w": (10, 6, 2, 3),
    "stride": (2, 1),
    "padding": (2, 1),
}


class _Gradient(Operator[BackwardRung]):
    """What the gradients of the input and of the weights share."""

    def __init__(self, name: str, rungs: Sequence[BackwardRung], preferred: Sequence[str]) -> None:
        super().__init__(name, rungs)
        self._preferred = [self.ladder[rung] for rung in preferred]

    def _operands(self, grad: Any, name: str, other: Any) -> tuple[Array, Array]:
        grad, other = images(self.name, "grad", grad), images(self.name, name, other)
        if grad.dtype != other.dtype:
            raise TypeError(
                f"grad is {grad.dtype} and {name} is {other.dtype}; {self.name} needs one dtype"
            )
        return grad, other

    def _geometry(self, grad: Any, x_shape: Any, w_shape: Any, *sliding: Any) -> Geometry:
        x_shape, w_shape = shape_of("x_shape", x_shape), shape_of("w_shape", w_shape)
        geometry = Geometry.checked(self.name, x_shape, w_shape, *sliding)
        if grad.shape != (wanted := geometry.y_shape[-len(x_shape) :]):
            raise ValueError(f"grad has shape {grad.shape}, but the layer's output has {wanted}")
        return geometry

    def _choose(self, rung: str | BackwardRung, g: Geometry, dtype: DType) -> BackwardRung:
        device = backend.device()
        if rung == "auto":
            able = (each for each in self._preferred if not each.needs.unmet(dtype, device))
            return next(each for each in able if not each.refusal(g) and each.suits(g, dtype))
        named = self.resolve(rung, dtype, device)
        if reason := named.refusal(g):
            raise Unsupported(f"{self.name} rung {named.name!r} cannot run: {reason}")
        return named

    def verify(
        self,
        rung: str | BackwardRung = "auto",
        dtype: npt.DTypeLike | None = None,
        order: Order = Order.CHANNELS_LAST,
        **layer: Any,
    ) -> str:
        """Check a rung on random input; on the simulator if this card cannot run it.

        `layer` has the arguments of `conv2d`, with shapes for `x` and `w`.
        """
        declared = self.ladder.get(rung) if isinstance(rung, str) else rung
        if dtype is None:
            dtype = next(iter(declared.needs.dtypes)) if declared else np.float32
        dtype, random = np.dtype(dtype), np.random.default_rng(0)
        sliding = dict(layer or (declared and declared.example) or _AWKWARD)
        g = Geometry.checked(self.name, sliding.pop("x"), sliding.pop("w"), **sliding)
        given, wanted = self._given_and_wanted(g)
        grad, other = (
            order.logical(random.standard_normal([shape[i] for i in order.value]).astype(dtype))
            for shape in (g.y_shape, given)
        )
        with self._able_to_run(rung, dtype):
            out = order.logical(poisoned([wanted[i] for i in order.value], dtype))
            self(grad, other, wanted, **sliding, rung=rung, out=out)
        check(out, self.reference(grad, other, wanted, **sliding))
        x_text, w_text = (" × ".join(map(str, shape)) for shape in (g.x_shape, g.w_shape))
        return f"{name_of(rung)}: right on {x_text} with filters {w_text} in {dtype}"

    @abc.abstractmethod
    def __call__(self, *arguments: Any, **options: Any) -> Array: ...

    @abc.abstractmethod
    def reference(self, *arguments: Any, **options: Any) -> Expected: ...

    @abc.abstractmethod
    def _given_and_wanted(self, g: Geometry) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """The shapes of the second argument and of the result."""


class InputGradient(_Gradient):
    @remembered
    def __call__(
        self,
        grad: Any,
        w: Any,
        x_shape: Sequence[int],
        stride: Pair = 1,
        padding: Pair | str = 0,
        dilation: Pair = 1,
        groups: int = 1,
        *,
        rung: str | BackwardRung = "auto",
        out: Any = None,
    ) -> Array:
        """The gradient of x, given `grad`, that of conv2d(x, w, ...). It has the order of `grad`.

        Workspace: the flipped filters, and with a stride one phase of the result, or for few
        channels all of them; or a column matrix. A copy of each array that is not in the order
        that the rung takes.
        """
        grad, w = self._operands(grad, "w", w)
        g = self._geometry(grad, x_shape, w.shape, stride, padding, dilation, groups)
        chosen, dy = self._choose(rung, g, w.dtype), batched(grad)
        result = result_like(self.name, out, g.x_shape[-grad.ndim :], w.dtype, Order.of(dy))
        if g.batch:
            with apart(batched(result), dy, w) as dx:
                most = MOST_ELEMENTS // (max(dx.size, dy.size) // g.batch)
                for start in range(0, g.batch, most):
                    chosen.run(chosen, Backward(g, dy, dx, w).images(start, most), backend.device())
        return result if out is None else out

    def reference(
        self,
        grad: Any,
        w: Any,
        x_shape: Sequence[int],
        stride: Pair = 1,
        padding: Pair | str = 0,
        dilation: Pair = 1,
        groups: int = 1,
    ) -> Expected:
        """The same in float64, for `tc.ops.check`."""
        grad, w = (to_numpy(array).astype(np.float64) for array in (grad, w))
        g = self._geometry(grad, x_shape, w.shape, stride, padding, dilation, groups)
        return convolution_backward_reference.of_input(grad, w, g)

    def _given_and_wanted(self, g: Geometry) -> tuple[tuple[int, ...], tuple[int, ...]]:
        return g.w_shape, g.x_shape


class WeightGradient(_Gradient):
    @remembered
    def __call__(
        self,
        grad: Any,
        x: Any,
        w_shape: Sequence[int],
        stride: Pair = 1,
        padding: Pair | str = 0,
        dilation: Pair = 1,
        groups: int = 1,
        *,
        out_dtype: npt.DTypeLike | None = None,
        rung: str | BackwardRung = "auto",
        out: Any = None,
    ) -> Array:
        """The gradient of w, given `grad`, that of conv2d(x, w, ...). It has the order of `grad`.

        Workspace: partial sums in float32, a tile for each block; or Winograd's turned tiles. A
        copy of each array that is not in the order that the rung takes, or whose channels are not
        whole chunks of 16 bytes.
        """
        grad, x = self._operands(grad, "x", x)
        g = self._geometry(grad, x.shape, w_shape, stride, padding, dilation, groups)
        if (count := max(g.pixels, x.size // g.channels)) > _MOST_PIXELS:
            raise ValueError(f"the batch has {count:,} pixels, and the limit is {_MOST_PIXELS:,}")
        wide = merged(g, x.dtype) if rung == "auto" else g
        chosen, dy, x = self._choose(rung, wide, x.dtype), batched(grad), batched(x)
        dtype = result_dtype(out_dtype, x.dtype)
        result = result_like(self.name, out, g.w_shape, dtype, Order.of(dy))
        if g.batch:
            with apart(result, dy, x) as target, merging(target, g, wide) as dw:
                chosen.run(chosen, Backward(wide, dy, x, dw), backend.device())
        else:
            fill(result, 0)
        return result if out is None else out

    def reference(
        self,
        grad: Any,
        x: Any,
        w_shape: Sequence[int],
        stride: Pair = 1,
        padding: Pair | str = 0,
        dilation: Pair = 1,
        groups: int = 1,
    ) -> Expected:
        """The same in float64, for `tc.ops.check`."""
        grad, x = (to_numpy(array).astype(np.float64) for array in (grad, x))
        g = self._geometry(grad, x.shape, w_shape, stride, padding, dilation, groups)
        return convolution_backward_reference.of_weight(grad, batched(x), g)

    def _given_and_wanted(self, g: Geometry) -> tuple[tuple[int, ...], tuple[int, ...]]:
        return g.x_shape, g.w_shape


class BiasGradient(Operator[ReductionRung]):
    @remembered
    def __call__(
        self,
        grad: Any,
        *,
        out_dtype: npt.DTypeLike | None = None,
        rung: str | ReductionRung = "auto",
        out: Any = None,
    ) -> Array:
        """The gradient of the bias: the sum of each channel of `grad`, formed in float32.

        Workspace: that of `tc.ops.sum`; with channels first, a sum for each channel of each image.
        """
        dy = self._checked(images(self.name, "grad", grad))
        batch, filters, height, width = dy.shape
        result = operands.output(self.name, out, (filters,), result_dtype(out_dtype, dy.dtype))
        chosen = self.resolve(
            self.rungs[-1] if rung == "auto" else rung, dy.dtype, backend.device()
        )
        if dy.size:
            order, terms = Order.of(dy), batch * height * width
            source = operands.contiguous(order.stored(dy))
            if order is Order.CHANNELS_FIRST and height * width > 1:
                planes, terms = empty((batch, filters)), batch
                chosen.launch(chosen, Job(_SUM, source, planes.size, height * width, 1, 1, planes))
                source = planes
            with operands.writing(result, source) as target:
                chosen.launch(chosen, Job(_SUM, source, 1, terms, filters, 1, target))
        else:
            fill(result, 0)
        return result if out is None else out

    def _checked(self, grad: Any) -> Any:
        if grad.ndim not in (3, 4):
            raise ValueError(
                f"{self.name} takes grad as (batch, filters, height, width), or without the batch, "
                f"but its shape is {grad.shape}"
            )
        return batched(grad)

    def reference(self, grad: Any) -> Expected:
        """The same in float64, for `tc.ops.check`."""
        dy, axes = self._checked(to_numpy(grad)).astype(np.float64), (0, 2, 3)
        return Expected(dy.sum(axes), np.abs(dy).sum(axes), dy[:, :1].size)

    def verify(
        self,
        rung: str | ReductionRung = "auto",
        shape: tuple[int, ...] = (3, 10, 13, 11),
        dtype: npt.DTypeLike = np.float32,
    ) -> str:
        """Check a rung on random input, in both memory orders."""
        grad = np.random.default_rng(0).standard_normal(shape).astype(dtype)
        for order in Order:
            arranged = order.logical(np.ascontiguousarray(order.stored(grad)))
            check(self(arranged, rung=rung, out=poisoned(shape[1], dtype)), self.reference(grad))
        return f"{name_of(rung)}: right on {' × '.join(map(str, shape))} in {grad.dtype}"


conv2d_backward_input = InputGradient(
    "conv2d_backward_input",
    (
        *convolution_backward_input.RUNGS,
        *convolution_backward_strided.RUNGS,
        convolution_backward_stacked.RUNG,
    ),
    ("depthwise", "phases", "stacked", "flipped", "col2im"),
)
conv2d_backward_weight = WeightGradient(
    "conv2d_backward_weight",
    (
        *convolution_backward_weight.RUNGS[:-1],
        *convolution_backward_hopper.RUNGS,
        convolution_backward_weight.RUNGS[-1],
        convolution_backward_strips.RUNG,
        convolution_backward_winograd.RUNG,
    ),
    ("strips", "narrow", "shifted", "tma", "winograd", "implicit", "im2col"),
)
conv2d_backward_bias = BiasGradient("conv2d_backward_bias", REDUCTION_RUNGS[-1:])
