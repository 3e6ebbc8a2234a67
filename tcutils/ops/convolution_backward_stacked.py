"""The input's gradient of a layer with few channels, as one convolution that makes every phase."""

import dataclasses
import math

import numpy as np

from tcutils.ops.convolution_backward_problem import THREADS, Backward, BackwardRung
from tcutils.ops.convolution_backward_strided import cell_windows
from tcutils.ops.convolution_gathered import PER_CHUNK
from tcutils.ops.convolution_geometry import MOST_ELEMENTS, Geometry
from tcutils.ops.convolution_mma import divisor
from tcutils.ops.convolution_operator import conv2d
from tcutils.ops.convolution_order import Order, tensor
from tcutils.ops.convolution_problem import Convolution
from tcutils.ops.epilogues import Finish
from tcutils.ops.ladder import instance
from tcutils.ops.operands import EVERY_CARD
from tcutils.runtime.configuration import ceil_div
from tcutils.runtime.devices import Device
from tcutils.runtime.dtypes import DType
from tcutils.runtime.values import Struct
from tcutils.sim.types import round_up

_LAST = Order.CHANNELS_LAST
_MOST_CHANNELS = 8
_MOST_WASTE = 4  # the stacked filters' weights, zeros and all, for each of the layer's
_FEW_TERMS = 16  # with no more, the column matrix is as narrow as the stack would be


def _stacked(g: Geometry, multiple: int = 1) -> Geometry:
    filters = g.rows.stride * g.cols.stride * g.channels
    return dataclasses.replace(cell_windows(g), filters=round_up(filters, multiple))


def _run(rung: BackwardRung, problem: Backward, device: Device) -> None:
    g, dtype, dx = problem.geometry, problem.dtype, problem.x
    # The tensor cores' rungs want whole chunks of channels, and the others keep the order of dy.
    multiple, order = (PER_CHUNK, _LAST) if dtype.itemsize == 2 else (1, Order.of(problem.dy))
    forward = _stacked(g, multiple)
    w, cells = _LAST.empty(forward.w_shape, dtype), order.empty(forward.y_shape, dtype)
    stack = instance(rung.source, "stack_filters", dtype)
    stack.dependent[ceil_div(w.size, THREADS), THREADS](
        g.struct(), forward.struct(), tensor(problem.w), _LAST.stored(w)
    )
    conv2d.run(Convolution(forward, problem.dy, w, cells, Finish()), device)
    count, (height, width) = dx.size // g.channels, map(divisor, dx.shape[2:])
    pixels = Struct(count=np.int32(count), height=height, width=width)
    unstack = instance(rung.source, "unstack", dtype, g.channels)
    unstack.dependent[ceil_div(count, THREADS), THREADS](
        pixels, divisor(g.rows.stride), divisor(g.cols.stride), tensor(cells), tensor(dx)
    )


def _refusal(g: Geometry) -> str | None:
    if g.channels > _MOST_CHANNELS or g.groups > 1 or g.rows.dilation > 1 or g.cols.dilation > 1:
        return f"it takes up to {_MOST_CHANNELS} channels, with no groups and no dilation"
    forward = _stacked(g, PER_CHUNK)
    if max(math.prod(forward.w_shape), math.prod(forward.y_shape[1:])) > MOST_ELEMENTS:
        return "its stacked filters, or one image's cells, would be too large"
    return None


def _suits(g: Geometry, dtype: DType) -> bool:
    """With no stride there is nothing to stack, but it still beats a column matrix."""
    forward = _stacked(g)
    if math.prod(forward.w_shape) > _MOST_WASTE * math.prod(g.w_shape):
        return False
    return forward.filters > g.channels or (g.channels < PER_CHUNK and g.terms > _FEW_TERMS)


RUNG = BackwardRung(
    "stacked",
    "for few channels: one convolution, with a filter for each channel of each phase",
    "convolution_backward/12_stacked.cu",
    EVERY_CARD,
    _run,
    _refusal,
    _suits,
    example={"x": (2, 3, 21, 18), "w": (40, 3, 7, 7), "stride": 2, "padding": 3},
)
