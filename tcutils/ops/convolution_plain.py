"""The first three rungs of the convolution ladder, and how each is launched."""

import dataclasses
import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tcutils.ops import convolution_columns
from tcutils.ops.convolution_geometry import Geometry
from tcutils.ops.convolution_order import Order, tensor
from tcutils.ops.convolution_problem import Convolution, ConvolutionRung
from tcutils.ops.ladder import instance
from tcutils.ops.operands import EVERY_CARD
from tcutils.runtime.configuration import ceil_div, even_share, next_power_of_two
from tcutils.runtime.devices import Device

_THREADS = 256
_STATIC_FLOATS = 48 * 1024 // 4  # the most shared memory that a kernel can declare
_SHORT_SUM = 256  # terms: a block gets through so few quickly, even if most SMs are idle
_MOST_UNROLLED = 32  # taps down a column of the halo kernel's filter


def _direct(rung: ConvolutionRung, problem: Convolution, device: Device) -> None:
    epilogue_type, epilogue = problem.finish.functor()
    kernel = instance(rung.source, "conv2d_direct", problem.dtype, epilogue_type)
    arrays = map(tensor, (problem.x, problem.w, problem.y))
    grid = ceil_div(problem.y.size, _THREADS)
    kernel[grid, _THREADS](problem.geometry.struct(), *arrays, epilogue)


class HaloTile(NamedTuple):
    """The template arguments of 02_halo.cu."""

    rows: int
    cols: int
    BN: int
    BK: int
    TM: int
    TN: int

    @classmethod
    def of(cls, g: Geometry) -> "HaloTile":
        """A tile no larger than the problem, with as many channels as are worth a barrier."""
        cols = min(next_power_of_two(g.cols.output), 32)
        filters = min(next_power_of_two(g.group_filters), 32)
        rows = min(next_power_of_two(g.rows.output), 8 if filters == 32 and cols == 32 else 16)
        tile = cls(rows, cols, filters, 1, min(rows, 4), min(filters, 8))
        depth = min(8, g.group_channels, max(_STATIC_FLOATS // tile.floats(g), 1))
        return tile._replace(BK=even_share(g.group_channels, depth))

    def blocks(self, g: Geometry) -> int:
        sides = g.rows.output, g.cols.output, g.group_filters
        return g.batch * g.groups * math.prod(map(ceil_div, sides, self[:3]))

    def floats(self, g: Geometry) -> int:
        """Of shared memory, with room to align the weights."""
        pixels = g.rows.reach(self.rows) * g.cols.reach(self.cols)
        return self.BK * (pixels + g.rows.taps * g.cols.taps * (self.BN + 4)) + 3


@dataclass(frozen=True, eq=False)
class HaloRung(ConvolutionRung):
    tile: HaloTile | None = None  # None fits one to each problem

    def with_tile(self, **sizes: int) -> "HaloRung":
        return dataclasses.replace(self, tile=HaloTile(**sizes))


def _halo(rung: HaloRung, problem: Convolution, device: Device) -> None:
    g = problem.geometry
    tile = rung.tile or HaloTile.of(g)
    epilogue_type, epilogue = problem.finish.functor()
    arguments = problem.dtype, g.rows.fixed, g.cols.fixed, *tile, epilogue_type
    threads = tile.rows // tile.TM * tile.cols * (tile.BN // tile.TN)
    arrays = map(tensor, (problem.x, problem.w, problem.y))
    kernel = instance(rung.source, "conv2d_halo", *arguments)
    kernel[tile.blocks(g), threads](g.struct(), *arrays, epilogue)


def _halo_suits(problem: Convolution, device: Device) -> bool:
    """A group with so few filters would leave most of a GEMM's tile empty."""
    g = problem.geometry
    thin = g.group_filters <= 8 if g.groups > 1 else problem.dtype == np.float32 and g.filters <= 16
    return thin and (g.terms <= _SHORT_SUM or HaloTile.of(g).blocks(g) >= device.sm_count)


def _halo_refusal(problem: Convolution, device: Device) -> str | None:
    g = problem.geometry
    if g.rows.taps > _MOST_UNROLLED:
        return f"it takes filters of at most {_MOST_UNROLLED} rows"
    if HaloTile.of(g).floats(g) > _STATIC_FLOATS:
        return "one channel of a tile, with its halo and its filters, does not fit in shared memory"
    return None


HALO = HaloRung(
    "halo",
    "tiles with a halo in shared memory, and sums in registers",
    "convolution/02_halo.cu",
    EVERY_CARD,
    _halo,
    images=Order.CHANNELS_FIRST,
    refusal=_halo_refusal,
    suits=_halo_suits,
)

RUNGS = (
    ConvolutionRung(
        "direct", "a thread for each output", "convolution/01_direct.cu", EVERY_CARD, _direct
    ),
    HALO,
    ConvolutionRung(
        "im2col",
        "copy the windows into a matrix, and call GEMM",
        convolution_columns.SOURCE,
        EVERY_CARD,
        convolution_columns.run,
        images=Order.CHANNELS_FIRST,
        weights=Order.CHANNELS_FIRST,
    ),
)
