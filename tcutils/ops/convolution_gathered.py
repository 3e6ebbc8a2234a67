"""Convolution on GEMM's pipeline for Hopper: what TMA can gather, the tiles, and the launch."""

import dataclasses
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from tcutils.ops import matrices
from tcutils.ops.convolution_geometry import MOST_ELEMENTS, Geometry
from tcutils.ops.convolution_order import Order
from tcutils.ops.convolution_problem import Convolution, ConvolutionRung
from tcutils.ops.gemm_hopper import persistent_with_staging, result_map
from tcutils.ops.gemm_product import Shape
from tcutils.ops.gemm_rung import Tiles, tile_count
from tcutils.ops.gemm_split import Split, summing
from tcutils.ops.gemm_waves import STEP, STORED_PER_CLOCK
from tcutils.ops.ladder import instance
from tcutils.runtime.arrays import empty
from tcutils.runtime.configuration import ceil_div
from tcutils.runtime.devices import Device
from tcutils.runtime.errors import Unsupported
from tcutils.runtime.values import Array, Im2colMap, TensorMap

stored = Order.CHANNELS_LAST.stored
PER_CHUNK = matrices.CHUNK // 2  # values
_MOST_STRIDE, _MOST_REACH = 8, 127  # what the fields of an im2col map can hold

# (BM, BN, kStages), with the clocks that a step takes on an H100.
STEP_CLOCKS = {
    (128, 256, 4): 1060,
    (192, 128, 4): 875,
    (128, 192, 4): 860,
    (128, 128, 6): 660,
    (64, 256, 5): 610,
    (128, 64, 8): 460,
    (64, 128, 8): 380,
    (64, 64, 12): 320,
}
_SUM_LAUNCH = 3000  # clocks
_L2_BYTES_PER_CLOCK = 2000
_INPUT_BYTES_PER_CLOCK = 1800  # fitted: a layer with a larger input takes longer for the same steps
_WORTH_PADDING = 16_000  # clocks


class Schedule(NamedTuple):
    clocks: float
    tiles: Tiles
    split: Split


@dataclass(frozen=True, eq=False)
class GatheredRung(ConvolutionRung):
    tilings: tuple[tuple[int, int, int], ...] = tuple(STEP_CLOCKS)
    parts: int | None = None  # of k. By default, as many as should finish first.

    def with_tiles(self, BM: int, BN: int, parts: int = 1) -> Self:
        """This rung with one of its tilings only."""
        if not (tilings := tuple(t for t in self.tilings if t[:2] == (BM, BN))):
            known = ", ".join(f"{rows} × {cols}" for rows, cols, _ in self.tilings)
            raise ValueError(f"{self.name} has no tile of {BM} × {BN}. It has: {known}")
        return dataclasses.replace(self, tilings=tilings, parts=parts)

    def schedule(self, g: Geometry, device: Device) -> Schedule:
        """The tiling and split that should finish first."""
        shape, sms, choices = _shape(g), device.sm_count, []
        for sizes in filter(lambda sizes: keeps_groups_apart(g, sizes[1]), self.tilings):
            tiles = dict(zip(("BM", "BN", "kStages"), sizes, strict=True))
            count = tile_count(tiles, shape)
            most = max(sms // count, 1)
            for parts in [self.parts] if self.parts else {1, ceil_div(most, 2), most}:
                split = Split.of(shape.k, parts, STEP)
                steps = ceil_div(count * split.parts, sms) * split.length // STEP
                clocks = steps * STEP_CLOCKS[sizes] + sizes[0] * sizes[1] / STORED_PER_CLOCK
                clocks += 2 * g.pixels * g.channels / _INPUT_BYTES_PER_CLOCK
                if split.parts > 1:  # partial sums are 4 bytes each, and are written and then read
                    clocks += (
                        _SUM_LAUNCH + 8 * split.parts * shape.m * shape.n / _L2_BYTES_PER_CLOCK
                    )
                choices.append(Schedule(clocks, tiles, split))
        if not choices:
            raise Unsupported(f"a group's {g.group_filters} filters are not whole tiles")
        return min(choices, key=lambda choice: choice.clocks)


def _shape(g: Geometry) -> Shape:
    """Of the implicit GEMM. Each tap's channels take a whole number of steps."""
    k = g.rows.taps * g.cols.taps * ceil_div(g.group_channels, STEP) * STEP
    return Shape(1, g.pixels, g.filters, k)


def keeps_groups_apart(g: Geometry, BN: int) -> bool:
    return g.groups == 1 or (g.group_channels % STEP == 0 and g.group_filters % BN == 0)


def filter_map(w: Array, clocks: float) -> TensorMap:
    """The weights as (filter, tap, channel), for a kernel that will take so long.

    A box is 64 filters by 64 channels. TMA is two or three times slower on one that hangs over an
    edge, and every tile fetches them all. So a long kernel gets a copy that is padded with zeros.
    """
    filters, channels, *_ = w.shape
    by_tap = stored(w).reshape(filters, -1, channels)
    taps, whole = by_tap.shape[1], [ceil_div(n, STEP) * STEP for n in (filters, channels)]
    if whole != [filters, channels] and clocks > _WORTH_PADDING:
        padded = empty((1, whole[0] * taps, whole[1]), w.dtype)
        matrices.repack(by_tap.reshape(1, -1, channels), padded)
        by_tap = padded.reshape(whole[0], taps, whole[1])
    return TensorMap(by_tap, (STEP, 1, STEP), swizzle=128)


def can_gather(g: Geometry) -> bool:
    """Whether the fields of an im2col map can hold this way of sliding."""
    return all(
        axis.stride <= _MOST_STRIDE
        and max(axis.span, abs(axis.padding), abs(axis.padding_after - axis.span)) <= _MOST_REACH
        for axis in (g.rows, g.cols)
    )


def gathering_map(x: Array, g: Geometry, pixels: int) -> Im2colMap:
    """For copies of so many pixels, each with one step's channels."""
    # A map has one padding for both ends, and uses the filter's span only to know where to stop.
    # So it is told the span that stops in the right place.
    rows, cols = (axis.span + axis.padding - axis.padding_after for axis in (g.rows, g.cols))
    stride, padding = (g.rows.stride, g.cols.stride), (g.rows.padding, g.cols.padding)
    return Im2colMap(stored(x), pixels, STEP, (rows, cols), stride, padding, swizzle=128)


def refusal(problem: Convolution, device: Device) -> str | None:
    g = problem.geometry
    if g.channels % PER_CHUNK:
        return f"TMA needs the channels to be a multiple of {PER_CHUNK}, and x has {g.channels}"
    if not keeps_groups_apart(g, STEP):
        return f"a group's channels and filters must be multiples of {STEP}"
    if _shape(g).k > MOST_ELEMENTS // 2:
        return "a filter has too many values, once its channels are rounded up to whole steps"
    if not can_gather(g):
        return (
            f"TMA takes strides up to {_MOST_STRIDE}, and filters and padding that span up to "
            f"{_MOST_REACH} pixels"
        )
    return None


def run(rung: GatheredRung, problem: Convolution, device: Device) -> None:
    g, shape = problem.geometry, _shape(problem.geometry)
    clocks, tiles, split = rung.schedule(g, device)
    x, w = gathering_map(problem.x, g, tiles["BM"]), filter_map(problem.w, clocks)
    y = stored(problem.y).reshape(1, g.pixels, g.filters)
    plan = persistent_with_staging(tiles, shape._replace(batch=split.parts), device)
    with summing(y, problem.finish, split) as (out, finish):
        result_type, result = finish.result(out)
        arguments = problem.dtype, *tiles.values(), result_type
        kernel = instance(rung.source, "convolution_tma_im2col", *arguments)
        kernel.dependent[plan.grid, plan.block, plan.shared_bytes](
            x, w, result, result_map(out), g.struct(), np.int32(shape.k), split.struct()
        )
