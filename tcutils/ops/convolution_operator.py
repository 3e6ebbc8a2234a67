"""`tc.ops.conv2d`: argument checks, the reference, and the choice of a rung."""

from __future__ import annotations

from typing import Any

import numpy as np
import numpy.typing as npt

from tcutils.ops import (
    convolution_depthwise,
    convolution_float32,
    convolution_groups,
    convolution_hopper,
    convolution_mma,
    convolution_plain,
    convolution_winograd,
    matrices,
    operands,
)
from tcutils.ops.checking import Expected, check, poisoned
from tcutils.ops.convolution_geometry import Geometry, Pair
from tcutils.ops.convolution_order import Order, images
from tcutils.ops.convolution_problem import Convolution, ConvolutionRung
from tcutils.ops.convolution_reference import convolved, moved
from tcutils.ops.epilogues import Finish, finished
from tcutils.ops.ladder import Operator, name_of
from tcutils.runtime import backend
from tcutils.runtime.arrays import to_numpy
from tcutils.runtime.devices import Device
from tcutils.runtime.errors import Unsupported
from tcutils.runtime.memos import remembered
from tcutils.runtime.values import Array

_FAMILIES = (
    convolution_plain,
    convolution_depthwise,
    convolution_mma,
    convolution_hopper,
    convolution_float32,
    convolution_groups,
    convolution_winograd,
)
RUNGS = sorted((rung for family in _FAMILIES for rung in family.RUNGS), key=lambda r: r.source)
# `auto` takes the first of these that can run and that suits the problem.
_PREFERRED = (
    "depthwise",
    "narrow_groups",
    "few_channels",
    "halo",
    "pointwise",
    "patch",
    "tma_im2col",
    "implicit_gemm",
    "winograd",
    "float32",
    "im2col",
)

_AWKWARD = {"x": (2, 5, 13, 11), "w": (7, 5, 3, 2), "stride": (2, 1), "padding": (1, 2)}


class Conv2d(Operator[ConvolutionRung]):
    @remembered
    def __call__(
        self,
        x: Any,
        w: Any,
        bias: Any = None,
        stride: Pair = 1,
        padding: Pair | str = 0,
        dilation: Pair = 1,
        groups: int = 1,
        *,
        activation: str | None = None,
        rung: str | ConvolutionRung = "auto",
        out: Any = None,
    ) -> Array:
        """activation(x convolved with w, plus bias), as in PyTorch, summed in float32.

        `x` is (batch, channels, height, width), or one image, and `w` is (filters, channels /
        groups, height, width). Both are float32, float16 or bfloat16, with any strides. The result
        has its channels first in memory, or last, as `x` has.

        Workspace: a copy of each array that is not in the order that the rung takes, and whatever
        the rung itself states.
        """
        x, w = images(self.name, "x", x), images(self.name, "w", w)
        if x.dtype != w.dtype:
            raise TypeError(f"x is {x.dtype} and w is {w.dtype}; conv2d needs one dtype for both")
        geometry = Geometry.checked(self.name, x.shape, w.shape, stride, padding, dilation, groups)
        as_matrix = geometry.pixels, geometry.filters
        finish = Finish.checked(self.name, as_matrix, x.dtype, bias=bias, activation=activation)
        batched = x.ndim == 4
        x = x if batched else x[None]
        if out is None:
            y = Order.of(x).empty(geometry.y_shape, x.dtype)
        else:
            y = operands.output(self.name, out, geometry.y_shape[not batched :], x.dtype)
            y = y if batched else y[None]

        device = backend.device()
        named = None if rung == "auto" else self.resolve(rung, x.dtype, device)
        if y.size:
            problem = Convolution(geometry, x, w, y, finish)
            self.run(problem, device, named)
        return out if out is not None else y if batched else y[0]

    def run(
        self, problem: Convolution, device: Device, named: ConvolutionRung | None = None
    ) -> None:
        """Launch a checked problem of any size, whose y may overlap its inputs."""
        out, inputs = problem.y, (problem.x, problem.w, *problem.finish.arrays)
        if any(matrices.overlap(array, out) for array in inputs):
            problem = problem.replace(y=Order.of(problem.x).empty(out.shape, out.dtype))
        for piece in problem.pieces():
            if named and (reason := named.refusal(piece, device)):
                raise Unsupported(f"conv2d rung {named.name!r} cannot run: {reason}")
            (named or self.choose(piece, device)).launch(piece, device)
        if problem.y is not out:
            operands.copy(problem.y, out)

    def choose(self, problem: Convolution, device: Device) -> ConvolutionRung:
        """The rung that `auto` takes."""
        rungs = (self.ladder[name] for name in _PREFERRED)
        return next(rung for rung in rungs if rung.serves(problem, device))

    def reference(
        self,
        x: Any,
        w: Any,
        bias: Any = None,
        stride: Pair = 1,
        padding: Pair | str = 0,
        dilation: Pair = 1,
        groups: int = 1,
        *,
        activation: str | None = None,
    ) -> Expected:
        """The same in float64, for `tc.ops.check`."""
        x, w = to_numpy(x), to_numpy(w)
        geometry = Geometry.checked(self.name, x.shape, w.shape, stride, padding, dilation, groups)
        sums = convolved(x.astype(np.float64), w.astype(np.float64), geometry)
        return moved(finished(moved(sums, -3, -1), bias=bias, activation=activation), -1, -3)

    def verify(
        self,
        rung: str | ConvolutionRung = "auto",
        dtype: npt.DTypeLike | None = None,
        **arguments: Any,
    ) -> str:
        """Check a rung on random input; on the simulator if this card cannot run it.

        `arguments` are those of a call, with shapes for `x` and `w`. There is always a bias.
        """
        declared = self.ladder.get(rung) if isinstance(rung, str) else rung
        if dtype is None:
            dtype = next(iter(declared.needs.dtypes)) if declared else np.float32
        dtype, random = np.dtype(dtype), np.random.default_rng(0)
        arguments = dict(arguments or (declared and declared.example) or _AWKWARD)
        shapes = arguments.pop("x"), arguments.pop("w")
        x, w, bias = (random.standard_normal(s).astype(dtype) for s in (*shapes, shapes[1][0]))
        expected = self.reference(x, w, bias, **arguments)
        order = (declared and declared.images) or Order.CHANNELS_FIRST
        with self._able_to_run(rung, dtype):
            out = order.logical(poisoned(order.stored(expected.values).shape, dtype))
            x = order.logical(np.ascontiguousarray(order.stored(x)))
            self(x, w, bias, **arguments, rung=rung, out=out)
        check(out, expected)
        x_text, w_text = (" × ".join(map(str, shape)) for shape in shapes)
        return f"{name_of(rung)}: right on {x_text} with filters {w_text} in {dtype}"


conv2d = Conv2d("conv2d", RUNGS)
