"""The rungs of the weights' gradient that use TMA and wgmma."""

import dataclasses

import numpy as np

from tcutils.ops.convolution_backward_pixels import channels_last, partial_sums, pixels, share_out
from tcutils.ops.convolution_backward_problem import Backward, BackwardRung
from tcutils.ops.convolution_gathered import can_gather, gathering_map
from tcutils.ops.convolution_geometry import Geometry, Window
from tcutils.ops.convolution_order import Order
from tcutils.ops.epilogues import Finish
from tcutils.ops.gemm_hopper import HOPPER
from tcutils.ops.ladder import instance
from tcutils.runtime import backend
from tcutils.runtime.configuration import ceil_div
from tcutils.runtime.devices import Device
from tcutils.runtime.dtypes import DType
from tcutils.runtime.values import Struct, TensorMap

_LAST = Order.CHANNELS_LAST
_PANEL, _LINE_BYTES, _BARRIER_BYTES = 64, 128, 1024
_WARPGROUP, _WARP, _MOST_STAGES = 128, 32, 6
_LARGEST_TILE = 128 * 256
_SHIFTED_TAPS, _SHIFTED_WARPGROUPS, _HALO = 3, 3, 8  # as in the kernel
# compute-sanitizer takes wgmma's overlapping panels to lie end to end, and wants room for that.
_SHIFTED_SLACK_BYTES = 3 * 1024


def _launch(
    rung: BackwardRung,
    dense: Backward,
    sizes: tuple[int, ...],
    tiles: int,
    warpgroups: int,
    stage_bytes: int,
    maps: tuple[Struct | TensorMap, TensorMap],
    device: Device,
    slack_bytes: int = 0,
) -> None:
    g, other_bytes = dense.geometry, _BARRIER_BYTES + slack_bytes
    stages = min((device.shared_bytes_per_block - other_bytes) // stage_bytes, _MOST_STAGES)
    shared_bytes = stages * stage_bytes + other_bytes
    split = share_out(rung, g.pixels, _PANEL, tiles, device.sm_count, ending=10)
    with partial_sums(_LAST.stored(dense.w), split.parts) as partial:
        matrices = partial.reshape(split.parts * g.groups, -1, g.group_channels)
        result_type, result = Finish().result(matrices)
        name = f"weight_{rung.name}"
        kernel = instance(rung.source, name, dense.dtype, *sizes, stages, result_type)
        kernel.dependent[(tiles, split.parts), warpgroups * _WARPGROUP + _WARP, shared_bytes](
            g.struct(), pixels(g), *maps, result, split.struct()
        )


def _tiling(g: Geometry) -> tuple[int, int, int]:
    """A tile's filters, its panels of x, and the number of tiles. They load the fewest panels."""
    panels = g.rows.taps * g.cols.taps * ceil_div(g.group_channels, _PANEL)
    bm = _PANEL if g.group_filters <= _PANEL else 2 * _PANEL
    wide = min((4, 3, 2, 1), key=lambda n: ceil_div(panels, n) * (n + bm // _PANEL))
    return bm, wide, g.groups * ceil_div(g.group_filters, bm) * ceil_div(panels, wide)


def _tma(rung: BackwardRung, problem: Backward, device: Device) -> None:
    with channels_last(problem, 8) as dense:
        g = dense.geometry
        bm, wide, tiles = _tiling(g)
        dy = TensorMap(_LAST.stored(dense.dy).reshape(1, -1, g.filters), (1, _PANEL, _PANEL), 128)
        maps = Struct(map=dy, batches=np.int32(1)), gathering_map(dense.x, g, _PANEL)
        stage_bytes = (bm + wide * _PANEL) * _LINE_BYTES
        _launch(rung, dense, (bm, wide * _PANEL), tiles, bm // _PANEL, stage_bytes, maps, device)


def _lengthened(g: Geometry) -> Geometry:
    """With enough places in a row that a tap never reaches a pixel of the next row.

    The padding before the next row can serve as the padding after this one.
    """
    cols, reach = g.cols, g.cols.reach(g.cols.output)
    places = max(cols.output, cols.padding + cols.input, reach - cols.padding)
    return dataclasses.replace(g, cols=dataclasses.replace(cols, output=places))


def _shifted(rung: BackwardRung, problem: Backward, device: Device) -> None:
    with channels_last(problem, 8) as dense:
        g, (height, width) = _lengthened(dense.geometry), dense.dy.shape[2:]
        one_tap = Window(height, height, 1), Window(width, g.cols.output, 1)
        dy = gathering_map(dense.dy, Geometry(g.batch, g.filters, g.filters, 1, *one_tap), _PANEL)
        maps = dy, gathering_map(dense.x, g, _PANEL + _HALO)
        shares = g.rows.taps * ceil_div(g.group_channels, _PANEL)
        tiles = g.groups * ceil_div(g.group_filters, _PANEL) * ceil_div(shares, _SHIFTED_WARPGROUPS)
        stage_bytes = (_PANEL + _SHIFTED_WARPGROUPS * (_PANEL + _HALO)) * _LINE_BYTES
        longer = dataclasses.replace(dense, geometry=g)
        sizes, warpgroups, slack = (g.cols.dilation,), _SHIFTED_WARPGROUPS, _SHIFTED_SLACK_BYTES
        _launch(rung, longer, sizes, tiles, warpgroups, stage_bytes, maps, device, slack)


def _tma_refusal(g: Geometry) -> str | None:
    return None if can_gather(g) else "TMA cannot take so long a stride, filter or padding"


def _shifted_refusal(g: Geometry) -> str | None:
    if g.cols.taps != _SHIFTED_TAPS or g.cols.stride != 1 or g.cols.span - 1 > _HALO:
        return "along a row, it takes 3 taps, a stride of 1, and a dilation of up to 4"
    return _tma_refusal(_lengthened(g))


def _fills_panels(g: Geometry, dtype: DType) -> bool:
    return min(g.group_channels, g.group_filters) >= _PANEL // 2


def _suits_shifted(g: Geometry, dtype: DType) -> bool:
    """Its zeros cost more than it saves if the largest tiles of "tma" fit both dw and the card."""
    (_, _, tiles), sms = _tiling(g), backend.device().sm_count
    exact = tiles * _LARGEST_TILE == g.filters * g.terms and sms // tiles * tiles >= 0.9 * sms
    return _fills_panels(g, dtype) and not exact


RUNGS = (
    BackwardRung(
        "tma",
        "Hopper's pipeline, with TMA gathering the tiles",
        "convolution_backward/05_tma.cu",
        HOPPER,
        _tma,
        _tma_refusal,
        _fills_panels,
    ),
    BackwardRung(
        "shifted",
        "one tile of x serves a whole row of taps",
        "convolution_backward/06_shifted.cu",
        HOPPER,
        _shifted,
        _shifted_refusal,
        _suits_shifted,
    ),
)
