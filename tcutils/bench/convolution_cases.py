"""The convolution benchmarks that need no tensor cores, and the builder that all of them use."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import numpy.typing as npt

from tcutils.bench import peers
from tcutils.bench.experiment import Comparison
from tcutils.bench.samples import check_of_sample
from tcutils.ops import conv2d
from tcutils.ops.convolution_geometry import Geometry, Pair
from tcutils.ops.convolution_order import Order
from tcutils.ops.convolution_plain import HALO
from tcutils.ops.convolution_problem import ConvolutionRung
from tcutils.runtime.dtypes import DType, bfloat16
from tcutils.runtime.values import Array

float32 = np.dtype(np.float32)


def autotuned() -> Any:
    """A context in which cuDNN times its algorithms for each new problem, and never uses TF32."""
    return peers.pytorch().backends.cudnn.flags(enabled=True, benchmark=True, allow_tf32=False)


def cudnn(x: Any, w: Any, bias: Any = None, activation: str | None = None, **options: Any) -> Any:
    """PyTorch's convolution of tensors. It makes its own output, from PyTorch's cache."""
    functional = peers.pytorch().nn.functional
    with autotuned():
        y = functional.conv2d(x, w, bias, **options)
    return getattr(functional, activation)(y) if activation else y


def comparison(
    name: str,
    title: str,
    x_shape: tuple[int, int, int, int],
    w_shape: tuple[int, int, int, int],
    dtype: DType = bfloat16,
    *,
    stride: Pair = 1,
    padding: Pair = 0,
    dilation: Pair = 1,
    groups: int = 1,
    bias: bool = False,
    activation: str | None = None,
    rungs: Sequence[str] | Mapping[str, str | ConvolutionRung] = ("auto",),
    order: Order = Order.CHANNELS_LAST,
    beside_copy: bool = False,
) -> Comparison:
    """The case "convolution/`name`". Shapes are as `conv2d` takes them, whatever the order."""
    g = Geometry.checked("conv2d", x_shape, w_shape, stride, padding, dilation, groups)
    options: dict[str, Any] = {"stride": stride, "padding": padding, "dilation": dilation}
    options |= {"groups": groups, "activation": activation}

    def ours(rung: str | ConvolutionRung) -> Callable[..., object]:
        def call(x: Array, w: Array, *rest: Array) -> object:
            x, w, out = map(order.logical, (x, w, rest[-1]))
            return conv2d(x, w, *rest[:-1], **options, rung=rung, out=out)

        return call

    def peer(x: Any, w: Any, *rest: Any) -> object:
        axes = [order.value.index(axis) for axis in range(4)]
        return cudnn(x.permute(axes), w.permute(axes), *rest[:-1], **options)

    def checker(x: npt.NDArray[Any], w: npt.NDArray[Any], *rest: Any) -> Callable[[Array], None]:
        """The first and the last image in full, and of the others only that they were written."""
        ends = sorted({0, g.batch - 1})
        expected = conv2d.reference(order.logical(x[ends]), order.logical(w), *rest, **options)
        return check_of_sample(lambda result: order.logical(result[ends]), expected)

    x_stored, w_stored, y_stored = (
        tuple(shape[axis] for axis in order.value) for shape in (x_shape, w_shape, g.y_shape)
    )
    # For such a layer, PyTorch may pass over cuDNN for a kernel of its own.
    own_kernel = groups == g.channels > 1 and order is Order.CHANNELS_FIRST
    named = rungs if isinstance(rungs, Mapping) else {rung: rung for rung in rungs}
    return Comparison(
        name=f"convolution/{name}",
        title=title,
        dtype=dtype,
        shapes=(x_stored, w_stored, *[(g.filters,)] * bias, y_stored),
        flops=g.flops,
        ours={label: ours(rung) for label, rung in named.items()},
        checker=checker,
        peers={"PyTorch" if own_kernel else "cuDNN": peer},
        tensor_cores=dtype != float32 and g.group_channels > 1,
        beside_copy=beside_copy,
    )


def _depthwise(channels: int, size: int, taps: int, variant: str = "", **more: Any) -> Comparison:
    return comparison(
        f"depthwise-{taps}x{taps}" + (variant and f"-{variant.replace(' ', '-')}"),
        f"depthwise {taps} × {taps}, {channels} channels of {size} × {size}"
        + (variant and f", {variant}"),
        (128, channels, size, size),
        (channels, 1, taps, taps),
        padding=taps // 2,
        groups=channels,
        beside_copy=True,
        **more,
    )


def _float32(batch: int, channels: int, size: int, **more: Any) -> Comparison:
    return comparison(
        f"float32-{batch}x{channels}x{size}",
        f"float32 3 × 3, {batch} × {channels} × {size} × {size}",
        (batch, channels, size, size),
        (channels, channels, 3, 3),
        float32,
        padding=1,
        order=Order.CHANNELS_FIRST,
        **more,
    )


_LADDER: dict[str, str | ConvolutionRung] = {
    "direct": "direct",
    "halo, one sum each": HALO.with_tile(rows=8, cols=32, BN=1, BK=8, TM=1, TN=1),
    "halo": "halo",
    "im2col": "im2col",
    "float32": "float32",
    "auto": "auto",
}

CASES = (
    _float32(128, 64, 56, rungs=_LADDER),
    _float32(128, 256, 14, rungs=("float32", "winograd")),
    _float32(1, 512, 7),
    _depthwise(144, 56, 3, rungs=("depthwise",)),
    _depthwise(
        144,
        56,
        3,
        "channels first",
        order=Order.CHANNELS_FIRST,
        rungs=("direct", "halo", "depthwise"),
    ),
    _depthwise(96, 112, 3, "stride 2", stride=2),
    _depthwise(240, 28, 5),
    _depthwise(96, 56, 7),
)
