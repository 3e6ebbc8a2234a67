"""The rungs of the input's gradient that make every phase of a stride in one launch."""

import math

import numpy as np

from tcutils.ops.convolution_backward_pixels import pixels
from tcutils.ops.convolution_backward_problem import THREADS, Backward, BackwardRung
from tcutils.ops.convolution_gathered import (
    PER_CHUNK,
    STEP_CLOCKS,
    can_gather,
    filter_map,
    gathering_map,
)
from tcutils.ops.convolution_geometry import MOST_ELEMENTS, Geometry, Window
from tcutils.ops.convolution_mma import divisor
from tcutils.ops.convolution_order import Order
from tcutils.ops.gemm_hopper import HOPPER, persistent_with_staging
from tcutils.ops.gemm_product import Shape
from tcutils.ops.gemm_rung import Tiles, tile_count
from tcutils.ops.gemm_waves import STEP, STORED_PER_CLOCK
from tcutils.ops.ladder import instance
from tcutils.ops.operands import EVERY_CARD
from tcutils.runtime.configuration import ceil_div
from tcutils.runtime.devices import Device
from tcutils.runtime.dtypes import DType
from tcutils.runtime.values import Struct

_LAST = Order.CHANNELS_LAST
_MOST_PHASES = 16  # a block makes them one after another
_MOST_TAPS, _LARGEST_CELL, _PACK = 49, 9, 4  # of the depthwise kernel, which unrolls all three


def _phase_count(g: Geometry) -> int:
    return g.rows.stride * g.cols.stride


def cell_windows(g: Geometry) -> Geometry:
    """Has a place for each cell, with a window over all of dy that the cell's pixels need."""

    def window(axis: Window) -> Window:
        before = max(axis.taps - 1 - axis.padding, 0) // axis.stride
        taps = before + 1 + ceil_div(axis.padding, axis.stride)
        return Window(axis.output, ceil_div(axis.input, axis.stride), taps, padding=before)

    return Geometry(g.batch, g.filters, g.channels, 1, window(g.rows), window(g.cols))


def _shape(g: Geometry) -> Shape:
    """Of the products of all phases together. Each tap's filters take a whole number of steps."""
    k = g.rows.taps * g.cols.taps * ceil_div(g.filters, STEP) * STEP
    return Shape(1, cell_windows(g).pixels, g.channels, k)


def _schedule(g: Geometry, device: Device) -> tuple[float, Tiles]:
    """The clocks of the tiling that should finish first, and that tiling."""
    shape, choices = _shape(g), []
    for (rows, cols, stages), step_clocks in STEP_CLOCKS.items():
        tiles = {"BM": rows, "BN": cols, "kStages": stages}
        each = shape.k // STEP * step_clocks + _phase_count(g) * rows * cols / STORED_PER_CLOCK
        choices.append((ceil_div(tile_count(tiles, shape), device.sm_count) * each, tiles))
    return min(choices, key=lambda choice: choice[0])


def _phases(rung: BackwardRung, problem: Backward, device: Device) -> None:
    g, over_dy = problem.geometry, cell_windows(problem.geometry)
    clocks, tiles = _schedule(g, device)
    plan = persistent_with_staging(tiles, _shape(g), device)
    dy = gathering_map(_LAST.arranged(problem.dy), over_dy, tiles["BM"])
    w = filter_map(_LAST.arranged(problem.w), clocks)
    sizes = g.rows.fixed, g.cols.fixed, *tiles.values()
    kernel = instance(rung.source, "input_phases", problem.dtype, *sizes)
    with _LAST.writing(problem.x) as dx:
        kernel.dependent[plan.grid, plan.block, plan.shared_bytes](
            g.struct(), over_dy.struct(), pixels(over_dy), dy, w, _LAST.stored(dx)
        )


def _phases_refusal(g: Geometry) -> str | None:
    if g.groups > 1 or g.rows.dilation > 1 or g.cols.dilation > 1:
        return "it takes no groups and no dilation"
    if g.channels % PER_CHUNK or g.filters % PER_CHUNK:
        return f"TMA needs the channels and the filters to be multiples of {PER_CHUNK}"
    if not can_gather(cell_windows(g)) or _shape(g).k > MOST_ELEMENTS // 2:
        return "it cannot take so large a filter or padding"
    return None


def _suits_phases(g: Geometry, dtype: DType) -> bool:
    """Narrow layers would leave most of each step and tile empty."""
    return 1 < _phase_count(g) <= _MOST_PHASES and g.filters > STEP // 2 and g.channels >= STEP // 2


def _cells(axis: Window) -> int:
    """Those that have a pixel of x in them, as in 09_depthwise.cu."""
    return ceil_div(axis.padding % axis.stride + axis.input, axis.stride)


def _depthwise(rung: BackwardRung, problem: Backward, device: Device) -> None:
    g, pack = problem.geometry, math.gcd(problem.geometry.channels, _PACK)
    sides = {"down": _cells(g.rows), "across": _cells(g.cols), "packs": g.channels // pack}
    count = g.batch * math.prod(sides.values())
    cells = Struct(count=np.int32(count), **{name: divisor(n) for name, n in sides.items()})
    dy, w = _LAST.arranged(problem.dy), _LAST.arranged(problem.w.swapaxes(0, 1))
    sizes = g.rows.fixed, g.cols.fixed, pack
    kernel = instance(rung.source, "input_depthwise", problem.dtype, *sizes)
    with _LAST.writing(problem.x) as dx:
        arrays = map(_LAST.stored, (dy, w, dx))
        kernel.dependent[ceil_div(count, THREADS), THREADS](g.struct(), cells, *arrays)


def _depthwise_refusal(g: Geometry) -> str | None:
    if not g.groups == g.channels == g.filters:
        return "it takes one filter for each channel, with groups equal to their number"
    if g.terms > _MOST_TAPS or _phase_count(g) > _LARGEST_CELL:
        return f"it takes up to {_MOST_TAPS} taps, and up to {_LARGEST_CELL} phases"
    return None


def _suits_depthwise(g: Geometry, dtype: DType) -> bool:
    return _phase_count(g) > 1


RUNGS = (
    BackwardRung(
        "phases",
        "Hopper's pipeline takes a tile through every phase, and stores each in place",
        "convolution_backward/08_phases.cu",
        HOPPER,
        _phases,
        _phases_refusal,
        _suits_phases,
        example={"x": (2, 72, 13, 10), "w": (40, 72, 3, 3), "stride": 2, "padding": 1},
    ),
    BackwardRung(
        "depthwise",
        "for a depthwise layer: a thread takes one pixel of each phase",
        "convolution_backward/09_depthwise.cu",
        EVERY_CARD,
        _depthwise,
        _depthwise_refusal,
        _suits_depthwise,
        example={"x": (2, 12, 13, 10), "w": (12, 1, 3, 3), "stride": 2, "padding": 1, "groups": 12},
    ),
)
