"""Winograd's algorithm for 3 x 3 filters in float32: three transforms, around a batch of GEMMs."""

from typing import NamedTuple, Self

import numpy as np

from tcutils.ops import convolution_columns
from tcutils.ops.convolution_geometry import Geometry
from tcutils.ops.convolution_mma import divisor
from tcutils.ops.convolution_order import Order, tensor
from tcutils.ops.convolution_problem import Convolution, ConvolutionRung
from tcutils.ops.gemm_operator import gemm
from tcutils.ops.ladder import Needs, instance
from tcutils.runtime.arrays import empty
from tcutils.runtime.configuration import ceil_div, even_share
from tcutils.runtime.devices import OLDEST_CAPABILITY, Device
from tcutils.runtime.values import Array, Struct

SOURCE = "convolution/11_winograd.cu"
FLOAT32 = Needs({np.dtype(np.float32): OLDEST_CAPABILITY})
_THREADS = 256
_DEEP = 48  # multiply-adds of a GEMM, for each value that is turned or turned back
_SHALLOW, _MANY_TILES = 32, 768  # that will do for large tiles, if there are so many
_ENOUGH_TILES = 128  # to pay for turning the filters
_WORTH_IT = 0.6  # of the plain multiply-adds. A small, odd image wastes much of its last tiles.


class Tiling(NamedTuple):
    g: Geometry
    side: int  # in outputs

    @classmethod
    def of(cls, g: Geometry) -> Self:
        """Large tiles, if there are enough, and they leave less to multiply."""
        small, large = cls(g, 2), cls(g, 4)
        # A window that is nearly all padding has a small sum, and a large tile's error would show.
        if any(max(axis.padding, axis.padding_after) > 1 for axis in (g.rows, g.cols)):
            return small
        return large if large.tiles >= _ENOUGH_TILES and large.values < small.values else small

    @property
    def points(self) -> int:
        """The values that a tile, or a filter, is turned into."""
        return (self.side + 2) ** 2

    @property
    def counts(self) -> tuple[int, int]:
        """Of tiles, down and across an image."""
        return self.g.tile_counts(self.side, self.side)

    @property
    def tiles(self) -> int:
        return self.g.batch * self.counts[0] * self.counts[1]

    @property
    def values(self) -> int:
        """That one channel is turned into."""
        return self.points * self.tiles

    @property
    def fitting(self) -> int:
        """The images that the workspace has room for."""
        each = 4 * self.images(1).values * (self.g.channels + self.g.filters)
        return convolution_columns.WORKSPACE_BYTES // each

    def images(self, count: int) -> Self:
        return self._replace(g=self.g.with_batch(count))

    def piece(self) -> Self:
        """The first of as few even pieces of the batch as each fit the workspace."""
        return self.images(even_share(self.g.batch, self.fitting))

    def matrices(self, depth: int, last: bool, buffer: Array) -> tuple[Array, Struct]:
        """Room for so many channels of every tile, and the Tiles that number its values."""
        shape = (self.tiles, depth) if last else (depth, self.tiles)
        count, (down, across) = self.tiles * depth, map(divisor, self.counts)
        tiles = Struct(count=np.int32(count), inner=divisor(shape[1]), down=down, across=across)
        return buffer[: self.points * count].reshape(self.points, *shape), tiles

    def turn(self, source: str, name: str, images: Array, last: bool, buffer: Array) -> Array:
        """The matrices that a kernel makes of `images`."""
        turned, tiles = self.matrices(images.shape[1], last, buffer)
        kernel = instance(source, name, self.side, last)
        kernel.dependent[launch_for(turned)](self.g.struct(), tiles, tensor(images), turned)
        return turned


def launch_for(matrices: Array) -> tuple[int, int]:
    """The grid and the block that give a thread to each place in a matrix."""
    return ceil_div(matrices[0].size, _THREADS), _THREADS


def _run(rung: ConvolutionRung, whole: Convolution, device: Device) -> None:
    g, last = whole.geometry, Order.of(whole.x) is Order.CHANNELS_LAST
    first = Tiling.of(g).piece()
    w = empty((first.points, g.filters, g.channels))
    turn_filters = instance(rung.source, "winograd_filters", first.side)
    turn_filters.dependent[launch_for(w)](tensor(whole.w), w[0].size, divisor(g.channels), w)
    of_x, of_y = empty(first.values * g.channels), empty(first.values * g.filters)
    epilogue_type, epilogue = whole.finish.functor()
    turn_back = instance(rung.source, "winograd_output", first.side, last, _THREADS, epilogue_type)
    for problem in whole.pieces(first.g.batch):
        tiling = first.images(len(problem.x))
        x = tiling.turn(rung.source, "winograd_input", problem.x, last, of_x)
        sums, tiles = tiling.matrices(g.filters, last, of_y)
        gemm(*((x, w.swapaxes(1, 2)) if last else (w, x)), out=sums)
        arrays = map(tensor, (problem.x, problem.w, problem.y))
        turn_back.dependent[launch_for(sums)](tiling.g.struct(), tiles, sums, *arrays, epilogue)


def refusal(g: Geometry) -> str | None:
    if g.groups > 1 or any((a.taps, a.stride, a.dilation) != (3, 1, 1) for a in (g.rows, g.cols)):
        return "it takes a 3 × 3 filter, with no stride, dilation or groups"
    return None if Tiling.of(g).fitting else "one image's tiles do not fit in its workspace"


def pays(g: Geometry) -> bool:
    """The GEMMs must save more than it costs to write and read their operands and their sums."""
    tiling = Tiling.of(g)
    depth = _SHALLOW if tiling.side == 4 and tiling.tiles >= _MANY_TILES else _DEEP
    deep = g.channels * g.filters >= depth * (g.channels + g.filters)
    return deep and tiling.tiles >= _ENOUGH_TILES and tiling.values <= _WORTH_IT * 9 * g.pixels


RUNGS = (
    ConvolutionRung(
        "winograd",
        "16 multiplications for 2 × 2 outputs, or 36 for 4 × 4",
        SOURCE,
        FLOAT32,
        _run,
        refusal=lambda problem, device: refusal(problem.geometry),
        suits=lambda problem, device: pays(problem.geometry),
        example={"x": (11, 5, 13, 11), "w": (7, 5, 3, 3), "padding": (1, 0)},
    ),
)
