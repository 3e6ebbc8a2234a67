"""Winograd's algorithm for 3 x 3 filters in float32: three transforms, around a batch of GEMMs."""

import numpy as np

from tcutils.ops import convolution_columns
from tcutils.ops.convolution_geometry import Geometry
from tcutils.ops.convolution_mma import divisor
from tcutils.ops.convolution_order import Order, tensor
from tcutils.ops.convolution_problem import Convolution, ConvolutionRung
from tcutils.ops.gemm_operator import gemm
from tcutils.ops.ladder import Needs, instance
from tcutils.runtime.arrays import empty
from tcutils.runtime.configuration import ceil_div
from tcutils.runtime.devices import OLDEST_CAPABILITY, Device
from tcutils.runtime.values import Array, Struct

_POINTS = 16  # the values that a tile, or a filter, is turned into
_THREADS = 256
_DEEP = 48  # multiply-adds of a GEMM, for each value that is turned or turned back
_ENOUGH_TILES = 128  # to pay for turning the filters
_WORTH_IT = 0.6  # of the plain multiply-adds. A small, odd image wastes much of its last tiles.


def _counts(g: Geometry) -> tuple[int, int]:
    """Of tiles, down and across an image."""
    return ceil_div(g.rows.output, 2), ceil_div(g.cols.output, 2)


def _tile_count(g: Geometry) -> int:
    down, across = _counts(g)
    return g.batch * down * across


def _image_bytes(g: Geometry) -> int:
    return 4 * _POINTS * _tile_count(g.with_batch(1)) * (g.channels + g.filters)


def _turned_filters(source: str, w: Array) -> Array:
    filters, channels, _, _ = w.shape
    turned, kernel = empty((_POINTS, filters, channels)), instance(source, "winograd_filters")
    grid = ceil_div(filters * channels, _THREADS)
    kernel.dependent[grid, _THREADS](tensor(w), filters * channels, divisor(channels), turned)
    return turned


def _matrices(g: Geometry, depth: int, last: bool, buffer: Array) -> tuple[Array, Struct]:
    """Room for so many channels of every tile, and the Tiles that number its values."""
    shape = (_tile_count(g), depth) if last else (depth, _tile_count(g))
    count, (down, across) = shape[0] * shape[1], map(divisor, _counts(g))
    tiles = Struct(count=np.int32(count), inner=divisor(shape[1]), down=down, across=across)
    return buffer[: _POINTS * count].reshape(_POINTS, *shape), tiles


def _run(rung: ConvolutionRung, whole: Convolution, device: Device) -> None:
    g, last = whole.geometry, Order.of(whole.x) is Order.CHANNELS_LAST
    w = _turned_filters(rung.source, whole.w)
    fitting = convolution_columns.WORKSPACE_BYTES // _image_bytes(g)
    most = ceil_div(g.batch, ceil_div(g.batch, fitting))  # images, in pieces of even sizes
    each_channel = _POINTS * _tile_count(g.with_batch(most))
    of_x, of_y = empty(each_channel * g.channels), empty(each_channel * g.filters)
    epilogue_type, epilogue = whole.finish.functor()
    turn = instance(rung.source, "winograd_input", last)
    turn_back = instance(rung.source, "winograd_output", last, epilogue_type)
    for problem in whole.pieces(most):
        g = problem.geometry
        x, tiles = _matrices(g, g.channels, last, of_x)
        grid = ceil_div(x.size // _POINTS, _THREADS)
        turn.dependent[grid, _THREADS](g.struct(), tiles, tensor(problem.x), x)
        sums, tiles = _matrices(g, g.filters, last, of_y)
        gemm(*((x, w.swapaxes(1, 2)) if last else (w, x)), out=sums)
        grid = ceil_div(sums.size // _POINTS, _THREADS)
        turn_back.dependent[grid, _THREADS](g.struct(), tiles, sums, tensor(problem.y), epilogue)


def _refusal(problem: Convolution, device: Device) -> str | None:
    g = problem.geometry
    if g.groups > 1 or any((a.taps, a.stride, a.dilation) != (3, 1, 1) for a in (g.rows, g.cols)):
        return "it takes a 3 × 3 filter, with no stride, dilation or groups"
    if _image_bytes(g) > convolution_columns.WORKSPACE_BYTES:
        return "one image's tiles do not fit in its workspace"
    return None


def _suits(problem: Convolution, device: Device) -> bool:
    """The GEMMs must save more than it costs to write and read their operands and their sums."""
    g, tiles = problem.geometry, _tile_count(problem.geometry)
    deep = g.channels * g.filters >= _DEEP * (g.channels + g.filters)
    return deep and tiles >= _ENOUGH_TILES and _POINTS * tiles <= _WORTH_IT * 9 * g.pixels


RUNGS = (
    ConvolutionRung(
        "winograd",
        "16 multiplications for 2 × 2 outputs, in place of 36",
        "convolution/11_winograd.cu",
        Needs({np.dtype(np.float32): OLDEST_CAPABILITY}),
        _run,
        refusal=_refusal,
        suits=_suits,
        example={"x": (2, 5, 13, 11), "w": (7, 5, 3, 3), "padding": (1, 2)},
    ),
)
