"""The benchmarks of convolution's backward pass. Every array has its channels last."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import numpy.typing as npt

from tcutils.bench import peers
from tcutils.bench.experiment import Comparison
from tcutils.bench.samples import check_written
from tcutils.ops import check, conv2d_backward_input, conv2d_backward_weight
from tcutils.ops.convolution_geometry import Geometry
from tcutils.ops.convolution_order import Order
from tcutils.runtime.arrays import to_numpy
from tcutils.runtime.dtypes import DType, bfloat16
from tcutils.runtime.values import Array

_LAST, _FLOAT32 = Order.CHANNELS_LAST, np.dtype(np.float32)


def _stored(shape: Sequence[int]) -> tuple[int, ...]:
    return tuple(shape[axis] for axis in _LAST.value)


@dataclass(frozen=True)
class Layer:
    """A square layer. The gradients that are wanted lie end to end in one flat array."""

    batch: int
    channels: int
    filters: int
    size: int
    stride: int = 1
    padding: int = 1
    groups: int = 1
    taps: int = 3
    of_input: bool = True
    of_weight: bool = True

    @property
    def sliding(self) -> tuple[int, int, int, int]:
        return self.stride, self.padding, 1, self.groups

    @property
    def geometry(self) -> Geometry:
        x_shape = self.batch, self.channels, self.size, self.size
        w_shape = self.filters, self.channels // self.groups, self.taps, self.taps
        return Geometry.checked("conv2d", x_shape, w_shape, *self.sliding)

    @property
    def sizes(self) -> tuple[int, int]:
        g = self.geometry
        return self.of_input * math.prod(g.x_shape), self.of_weight * math.prod(g.w_shape)

    def _dx(self, flat: Any) -> Any:
        return _LAST.logical(flat[: self.sizes[0]].reshape(_stored(self.geometry.x_shape)))

    def _dw(self, flat: Any) -> Any:
        return _LAST.logical(flat[self.sizes[0] :].reshape(_stored(self.geometry.w_shape)))

    def ours(self, rung: str) -> Callable[..., None]:
        def call(dy: Array, x: Array, w: Array, out: Array) -> None:
            dy, x, w = map(_LAST.logical, (dy, x, w))
            if self.of_input:
                conv2d_backward_input(dy, w, x.shape, *self.sliding, rung=rung, out=self._dx(out))
            if self.of_weight:
                conv2d_backward_weight(dy, x, w.shape, *self.sliding, rung=rung, out=self._dw(out))

        return call

    def cudnn(self, dy: Any, x: Any, w: Any, _: Any, **flags: bool) -> object:
        """The one call that PyTorch's autograd makes."""
        arrays = (array.permute(0, 3, 1, 2) for array in (dy, x, w))
        sliding = [self.stride] * 2, [self.padding] * 2, [1, 1], False, [0, 0], self.groups
        with peers.pytorch().backends.cudnn.flags(enabled=True, **flags):
            return peers.pytorch().ops.aten.convolution_backward(
                *arrays, None, *sliding, [self.of_input, self.of_weight, False]
            )

    def checker(self, *stored: npt.NDArray[Any]) -> Callable[[Array], None]:
        """The last image of dx and the last weights of dw, and that the rest was written."""
        (dy, x, w), last = map(_LAST.logical, stored), np.s_[:, -1:]
        dx = conv2d_backward_input.reference(dy[-1], w, x.shape[1:], *self.sliding)
        dw = conv2d_backward_weight.reference(dy[last], x[last], w[:1, :1].shape, *self.sliding[:2])

        def check_samples(out: Array) -> None:
            flat = to_numpy(out)
            if self.of_input:
                check(self._dx(flat)[-1], dx)
            if self.of_weight:
                check(self._dw(flat)[-1:, -1:], dw)
            check_written(flat)

        return check_samples


def comparison(
    name: str, layer: Layer, dtype: DType = bfloat16, rungs: Sequence[str] = ("auto",)
) -> Comparison:
    g = layer.geometry
    kind = f"depthwise {g.channels}" if g.groups > 1 else f"{g.channels} → {g.filters}"
    remarks = [f"{layer.taps} × {layer.taps} taps"] * (layer.taps != 3)
    remarks += [f"stride {layer.stride}"] * (layer.stride > 1)
    remarks += ["dx only"] * (not layer.of_weight) + ["dw only"] * (not layer.of_input)
    size = f"{g.batch} × {layer.size} × {layer.size}"
    # cuDNN's search sometimes settles on a worse kernel than its first guess, so both are timed.
    # PyTorch keeps one choice for each setting of these flags, so they must differ.
    apart = {"allow_tf32": dtype != _FLOAT32, "deterministic": dtype == _FLOAT32}
    return Comparison(
        name=f"convolution_backward/{name}",
        title=", ".join([str(dtype), f"{kind} on {size}", *remarks]),
        dtype=dtype,
        shapes=(*map(_stored, (g.y_shape, g.x_shape, g.w_shape)), (sum(layer.sizes),)),
        flops=g.flops * (layer.of_input + layer.of_weight),
        ours={rung: layer.ours(rung) for rung in rungs},
        checker=layer.checker,
        peers={
            "cuDNN": functools.partial(layer.cudnn, benchmark=True, allow_tf32=False),
            "cuDNN, untuned": functools.partial(layer.cudnn, benchmark=False, **apart),
        },
        tensor_cores=dtype != _FLOAT32 and g.group_channels > 1,
    )


_MNIST_FIRST = Layer(64, 1, 32, 28, padding=0, of_input=False)
_MNIST_SECOND = Layer(64, 32, 64, 26, padding=0)

CASES = (
    comparison(
        "input-ladder",
        Layer(32, 128, 128, 28, of_weight=False),
        rungs=("direct", "col2im", "flipped"),
    ),
    comparison(
        "weight-ladder",
        Layer(32, 128, 128, 28, of_input=False),
        rungs=("direct", "im2col", "implicit", "tma", "shifted"),
    ),
    comparison("weight-shallow", Layer(128, 64, 64, 56, of_input=False), rungs=("tma", "shifted")),
    comparison("64-at-56", Layer(128, 64, 64, 56)),
    comparison("256-at-14", Layer(128, 256, 256, 14)),
    comparison("stride-2", Layer(128, 128, 128, 56, stride=2)),
    comparison("depthwise", Layer(128, 144, 144, 56, groups=144)),
    comparison(
        "depthwise-stride-2",
        Layer(128, 96, 96, 112, stride=2, groups=96, of_weight=False),
        rungs=("flipped", "depthwise"),
    ),
    comparison(
        "depthwise-7x7",
        Layer(64, 96, 96, 56, padding=3, groups=96, taps=7, of_input=False),
        rungs=("narrow", "strips"),
    ),
    comparison(
        "float32-256-at-14",
        Layer(32, 256, 256, 14, of_input=False),
        _FLOAT32,
        rungs=("implicit", "winograd"),
    ),
    comparison(
        "first-7x7",
        Layer(32, 3, 64, 224, stride=2, padding=3, taps=7, of_weight=False),
        rungs=("col2im", "stacked"),
    ),
    *(
        comparison(f"mnist-{name}-{dtype}", layer, dtype)
        for name, layer in (("first", _MNIST_FIRST), ("second", _MNIST_SECOND))
        for dtype in (_FLOAT32, bfloat16)
    ),
)
