"""The weights' gradient of a depthwise layer, and how its threads share the work."""

import math

from tcutils.ops import convolution_depthwise as forward
from tcutils.ops.convolution_backward_pixels import channels_last, partial_sums
from tcutils.ops.convolution_backward_problem import Backward, BackwardRung
from tcutils.ops.convolution_geometry import Geometry
from tcutils.ops.convolution_order import Order
from tcutils.ops.ladder import instance
from tcutils.ops.operands import EVERY_CARD
from tcutils.runtime.configuration import ceil_div, even_share
from tcutils.runtime.devices import Device
from tcutils.runtime.dtypes import DType

_LAST = Order.CHANNELS_LAST
_THREADS, _WARP = 128, 32
_SMALL, _MEDIUM = 12, 30  # taps
_LONGEST = 128  # rows of a strip
_MOST_GRADIENTS = 72  # that a thread keeps in registers


def _open_rows(g: Geometry) -> int:
    """The rows of dy that one row of x meets."""
    return ceil_div(g.rows.taps, g.rows.stride)


def _strip(g: Geometry, dtype: DType) -> tuple[int, int]:
    """A thread's channels and columns. Wide loads come first, unless arithmetic is the limit."""
    stride = max(g.rows.stride, g.cols.stride)
    if g.terms <= (_SMALL if stride == 1 else _MEDIUM):
        pack, cols = 8 // dtype.itemsize, 4
    else:
        pack, cols = 2 if g.terms <= _MEDIUM else 1, 7
    pack = math.gcd(g.channels, pack)
    return pack, max(min(cols // stride, _MOST_GRADIENTS // (pack * _open_rows(g))), 1)


def _strip_count(g: Geometry, length: int, cols: int) -> int:
    return g.batch * forward.share_count(g.rows, length) * forward.share_count(g.cols, cols)


def _length(g: Geometry, cols: int, at_once: int) -> int:
    """The quickest for a strip, if so many are walked at once. A short one is mostly halo."""
    rows = ceil_div(g.rows.output, g.rows.dilation)
    lengths = sorted({even_share(rows, most) for most in range(1, min(rows, _LONGEST) + 1)})
    return min(
        lengths, key=lambda n: ceil_div(_strip_count(g, n, cols), at_once) * (n + _open_rows(g))
    )


def _run(rung: BackwardRung, problem: Backward, device: Device) -> None:
    g, (pack, cols) = problem.geometry, _strip(problem.geometry, problem.dtype)
    sizes = *forward.windows(g), g.cols.dilation * g.channels, pack, cols, _THREADS
    kernel = instance(rung.source, "weight_strips", problem.dtype, *sizes)
    across = even_share(g.channels // pack, _WARP)
    down, slabs = _THREADS // across, ceil_div(g.channels // pack, across)
    most = rung.parts or max(kernel.occupancy(across * down).blocks * device.sm_count // slabs, 1)
    length = _length(g, cols, most * down)
    parts = even_share(ceil_div(_strip_count(g, length, cols), down), most)
    with (
        channels_last(problem) as dense,
        partial_sums(_LAST.stored(dense.w), parts, in_float32=True) as partial,
    ):
        operands = map(_LAST.stored, (dense.dy, dense.x))
        kernel[(slabs, parts), (across, down)](
            g.struct(), forward.shares(g, length, cols), *operands, partial
        )


RUNG = BackwardRung(
    "strips",
    "for a depthwise layer: a thread walks down a strip, and loads each row once",
    "convolution_backward/10_strips.cu",
    EVERY_CARD,
    _run,
    forward.refusal,
    example=forward.RUNGS[0].example,
)
