"""The depthwise rung, and how its threads share the work."""

import dataclasses
import math
from typing import NamedTuple

import numpy as np

from tcutils.ops.convolution_geometry import Geometry, Window
from tcutils.ops.convolution_order import Order
from tcutils.ops.convolution_problem import Convolution, ConvolutionRung
from tcutils.ops.ladder import instance
from tcutils.ops.operands import EVERY_CARD
from tcutils.runtime.configuration import ceil_div
from tcutils.runtime.devices import Device
from tcutils.runtime.values import Struct

_THREADS = 128
_ENOUGH_THREADS = 384  # on each SM
_SMALL, _MEDIUM = 12, 30  # taps. A small filter waits for memory, and a larger one for arithmetic.
# Beyond these, a filter, its sums and a step's pixels do not fit in registers.
_MOST_TAPS, _LONGEST_SIDE, _MOST_STRIDE, _MOST_SUMS = 81, 32, 4, 56


class Walk(NamedTuple):
    """Four template arguments of 04_depthwise.cu, and the rows that each thread has."""

    V: int
    cols: int
    ahead: int
    prefetch: bool
    length: int

    @classmethod
    def of(cls, problem: Convolution, last: bool, device: Device) -> "Walk":
        g, itemsize = problem.geometry, problem.x.itemsize
        small, stride = g.terms <= _SMALL, max(g.rows.stride, g.cols.stride)
        if last:
            pack = math.gcd(g.channels, 8 // itemsize if small else 2 if g.terms <= _MEDIUM else 1)
            cols, ahead = (4 if g.terms <= _MEDIUM else 7) // stride, 1
        elif small:  # a load is of one value, so more rows must be on their way at once
            pack, cols, ahead = 1, 4 // itemsize, 4 // stride
        else:
            pack, cols, ahead = 1, 4 // stride, 1
        under_way = pack * ceil_div(g.rows.taps, g.rows.stride)
        cols = max(min(cols, _MOST_SUMS // under_way), 1)

        # A long walk reads fewer rows twice, but leaves fewer threads.
        longest = 64 if not small else 32 if stride == 1 else 8
        rows = ceil_div(g.rows.output, g.rows.dilation)
        each_strip = _threads(g, pack, cols, length=rows)
        strips = max(
            ceil_div(rows, longest), ceil_div(_ENOUGH_THREADS * device.sm_count, each_strip)
        )
        return cls(pack, cols, ahead, last and small, max(ceil_div(rows, strips), 2))


def share_count(window: Window, places: int) -> int:
    """How many threads cover an axis, with so many places each, a dilation apart."""
    whole, rest = divmod(window.output, places * window.dilation)
    return whole * window.dilation + min(rest, window.dilation)


def shares(g: Geometry, length: int, cols: int) -> Struct:
    """As a Shares (kernels/convolution/strips.cuh), for strips of this size."""
    down, across = share_count(g.rows, length), share_count(g.cols, cols)
    return Struct(down=np.int32(down), across=np.int32(across), length=np.int32(length))


def windows(g: Geometry) -> list[str]:
    """The FixedWindows of a strip, to which pixels that are a dilation apart are neighbours."""
    return [dataclasses.replace(axis, dilation=1).fixed for axis in (g.rows, g.cols)]


def _threads(g: Geometry, pack: int, cols: int, length: int) -> int:
    return g.batch * g.channels // pack * share_count(g.rows, length) * share_count(g.cols, cols)


def _run(rung: ConvolutionRung, problem: Convolution, device: Device) -> None:
    g, order = problem.geometry, Order.of(problem.x)
    last = order is Order.CHANNELS_LAST
    walk = Walk.of(problem, last, device)
    epilogue_type, epilogue = problem.finish.functor()
    arguments = problem.dtype, *windows(g), last, *walk[:4], _THREADS, epilogue_type
    kernel, x = instance(rung.source, "conv2d_depthwise", *arguments), order.arranged(problem.x)
    grid = ceil_div(_threads(g, walk.V, walk.cols, walk.length), _THREADS)
    with order.writing(problem.y) as y:
        arrays = order.stored(x), problem.w, order.stored(y)
        kernel.dependent[grid, _THREADS](
            g.struct(), shares(g, walk.length, walk.cols), *arrays, epilogue
        )


def refusal(g: Geometry) -> str | None:
    if not g.groups == g.channels == g.filters:
        return "it takes one filter for each channel, with groups equal to their number"
    if g.terms > _MOST_TAPS or max(g.rows.taps, g.cols.taps) > _LONGEST_SIDE:
        return f"it takes filters of at most {_MOST_TAPS} taps, and {_LONGEST_SIDE} on a side"
    if max(g.rows.stride, g.cols.stride) > _MOST_STRIDE:
        return f"it takes a stride of at most {_MOST_STRIDE}"
    return None


RUNGS = (
    ConvolutionRung(
        "depthwise",
        "a filter for each channel, held in registers",
        "convolution/04_depthwise.cu",
        EVERY_CARD,
        _run,
        weights=Order.CHANNELS_FIRST,
        refusal=lambda problem, device: refusal(problem.geometry),
        example={"x": (2, 12, 13, 11), "w": (12, 1, 3, 3), "padding": 1, "groups": 12},
    ),
)
