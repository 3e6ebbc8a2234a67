"""The rung for narrow groups, and the size of its tiles."""

import itertools
from contextlib import nullcontext
from typing import NamedTuple

from tcutils.ops.convolution_geometry import Geometry
from tcutils.ops.convolution_mma import divisor
from tcutils.ops.convolution_order import Order, tensor
from tcutils.ops.convolution_problem import Convolution, ConvolutionRung
from tcutils.ops.gemm_rung import TENSOR_CORES
from tcutils.ops.ladder import instance
from tcutils.ops.matrices import CHUNK
from tcutils.runtime.configuration import ceil_div, even_share
from tcutils.runtime.devices import Device
from tcutils.runtime.values import Array

_LAST = Order.CHANNELS_LAST
_WIDTHS = (2, 4, 8, 16)  # of a group. Wider ones fill enough of an implicit GEMM's tile.
_SLAB, _PIXEL_BYTES, _FRAGMENT = 64, 144, 16  # channels, their room in shared memory, and pixels
_THREADS = 256
_ROOM = 56 * 1024  # bytes of shared memory: four blocks on an H100's SM hide each other's waits
_MOST_WEIGHTS = 400  # of a filter, with its channels in whole chunks: a register for every four
_LONGEST_SIDE = 32  # of a tile
_TILE_COST = 48  # as many pixels could be moved in the time of a tile's barriers


class Tiling(NamedTuple):
    g: Geometry
    rows: int
    cols: int

    @property
    def counts(self) -> tuple[int, int]:
        """Of tiles, down and across an image."""
        return ceil_div(self.g.rows.output, self.rows), ceil_div(self.g.cols.output, self.cols)

    @property
    def tiles(self) -> int:
        return self.g.batch * self.counts[0] * self.counts[1]

    @property
    def slabs(self) -> int:
        return ceil_div(self.g.channels, _SLAB)

    @property
    def inputs(self) -> int:
        return self.g.rows.reach(self.rows) * self.g.cols.reach(self.cols)

    @property
    def outputs(self) -> int:
        return ceil_div(self.rows * self.cols, _FRAGMENT) * _FRAGMENT

    @property
    def shared_bytes(self) -> int:
        return (self.inputs + self.outputs) * _PIXEL_BYTES

    def cost(self, device: Device) -> int:
        rounds = ceil_div(self.tiles * self.slabs, device.sm_count)
        return rounds * (self.inputs + 2 * self.outputs + _TILE_COST)


def _tiling(g: Geometry, device: Device) -> Tiling:
    """The cheapest that fits, of those that cut each side of an image evenly."""
    sides = (
        sorted({even_share(n, most) for most in range(1, _LONGEST_SIDE + 1)})
        for n in (g.rows.output, g.cols.output)
    )
    tilings = (Tiling(g, rows, cols) for rows, cols in itertools.product(*sides))
    fitting = (tiling for tiling in tilings if tiling.shared_bytes <= _ROOM)
    return min(fitting, key=lambda tiling: tiling.cost(device))


def _refusal(problem: Convolution, device: Device) -> str | None:
    g = problem.geometry
    if g.channels % 8:
        return f"it needs the channels to be a multiple of 8, and x has {g.channels}"
    if g.channels != g.filters or g.group_channels not in _WIDTHS:
        return "it takes groups of 2, 4, 8 or 16 channels, with as many filters"
    if g.rows.taps * g.cols.taps * max(g.group_channels, 8) > _MOST_WEIGHTS:
        return "its filters do not fit in registers"
    if Tiling(g, 1, 1).shared_bytes > _ROOM:
        return "a patch with this halo does not fit in shared memory"
    return None


def _suits(problem: Convolution, device: Device) -> bool:
    """Unless a long stride or dilation means that most of a patch is never read."""
    g, tiling = problem.geometry, _tiling(problem.geometry, device)
    if g.group_channels == 2 and Order.of(problem.x) is not _LAST:
        return False  # rung 2 has little to multiply, and needs no transposes
    read = tiling.rows * tiling.cols * g.rows.taps * g.cols.taps
    return g.groups > 1 and tiling.inputs <= 4 * read


def _has_whole_pixels(y: Array) -> bool:
    """Whether each pixel's channels are one run of aligned chunks, however far apart the pixels."""
    image, channel, row, col = y.strides
    aligned = all(offset % CHUNK == 0 for offset in (y.data.ptr, image, row, col))
    return aligned and channel == y.itemsize


def _run(rung: ConvolutionRung, problem: Convolution, device: Device) -> None:
    g, tiling = problem.geometry, _tiling(problem.geometry, device)
    epilogue_type, epilogue = problem.finish.functor()
    sizes = g.group_channels, g.rows.fixed, g.cols.fixed, tiling.rows, tiling.cols
    kernel = instance(rung.source, "conv_narrow_groups", problem.dtype, *sizes, epilogue_type)
    wave = kernel.occupancy(_THREADS, tiling.shared_bytes).blocks * device.sm_count
    grid = tiling.slabs, min(tiling.tiles, max(wave // tiling.slabs, 1))
    x, w = (_LAST.stored(_LAST.arranged(array)) for array in (problem.x, problem.w))
    # So a phase of a strided layer's dx needs no copy.
    with nullcontext(problem.y) if _has_whole_pixels(problem.y) else _LAST.writing(problem.y) as y:
        kernel.dependent[grid, _THREADS, tiling.shared_bytes](
            x, w, tensor(y), g.struct(), *map(divisor, tiling.counts), epilogue
        )


RUNGS = (
    ConvolutionRung(
        "narrow_groups",
        "a block takes 64 channels, and each warp keeps its groups' filters in registers",
        "convolution/10_narrow_groups.cu",
        TENSOR_CORES,
        _run,
        refusal=_refusal,
        suits=_suits,
        example={"x": (2, 72, 13, 11), "w": (72, 8, 3, 3), "padding": 1, "groups": 9},
    ),
)
