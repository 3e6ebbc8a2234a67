"""Convolution from patches on Hopper: which fit, how tall they should be, and the launch."""

import dataclasses
from dataclasses import dataclass
from typing import NamedTuple, Self

from tcutils.ops.convolution_gathered import PER_CHUNK, filter_map, keeps_groups_apart, stored
from tcutils.ops.convolution_geometry import Geometry
from tcutils.ops.convolution_problem import Convolution, ConvolutionRung
from tcutils.ops.ladder import CppType, instance
from tcutils.runtime.configuration import ceil_div, even_share
from tcutils.runtime.devices import Device
from tcutils.runtime.errors import Unsupported
from tcutils.runtime.values import TensorMap

_WIDTH, _FILTERS = 8, 64  # of a tile
_CHANNELS, _PIXEL_BYTES = 64, 128  # of a pixel in shared memory
_PATCHES, _STAGES = 2, 8
_BARRIER_BYTES = 2 * 1024  # of two rings, padded to the alignment of the tiles
_LONGEST_BOX = 256
_MOST_TAPS = 49  # they are unrolled
_THREADS = 384


class Tiling(NamedTuple):
    g: Geometry
    rows: int

    @property
    def patch(self) -> tuple[int, int]:
        return self.g.rows.reach(self.rows), self.g.cols.reach(_WIDTH)

    @property
    def tiles(self) -> int:
        g = self.g
        down, across = g.tile_counts(self.rows, _WIDTH)
        return g.batch * down * across * ceil_div(g.filters, _FILTERS)

    @property
    def shared_bytes(self) -> int:
        height, width = self.patch
        pixels = 2 * self.rows * _WIDTH + _PATCHES * height * width
        return (pixels + _STAGES * _FILTERS) * _PIXEL_BYTES + _BARRIER_BYTES

    def fits(self, device: Device) -> bool:
        return (
            max(self.patch) <= _LONGEST_BOX and self.shared_bytes <= device.shared_bytes_per_block
        )

    def clocks(self, device: Device) -> float:
        """Fitted to an H100's timings."""
        taps, (height, width) = self.g.rows.taps * self.g.cols.taps, self.patch
        step = max(17 * self.rows, 190 + 7 * self.rows)  # the tensor cores', or else the weights'
        each_slice = max(taps * step, 4 * height * width)  # a dilated filter has a large patch
        each_tile = ceil_div(self.g.group_channels, _CHANNELS) * each_slice + 200
        return ceil_div(self.tiles, device.sm_count) * each_tile + 60 * self.rows


@dataclass(frozen=True, eq=False)
class PatchRung(ConvolutionRung):
    heights: tuple[int, ...] = tuple(range(32, 0, -2))  # of a tile, in pixels

    def with_rows(self, rows: int) -> Self:
        """This rung with tiles of one height only."""
        if rows not in self.heights:
            raise ValueError(f"a tile has an even number of rows, from 2 to 32, not {rows}")
        return dataclasses.replace(self, heights=(rows,))

    def schedule(self, g: Geometry, device: Device) -> Tiling:
        """The tiling that should finish first, of those that the card has room for."""
        tilings = (Tiling(g, rows) for rows in self.heights)
        if not (fitting := [tiling for tiling in tilings if tiling.fits(device)]):
            raise Unsupported(f"a patch for {self.heights[-1]} rows does not fit in shared memory")
        return min(fitting, key=lambda tiling: tiling.clocks(device))


def refusal(problem: Convolution, device: Device) -> str | None:
    g = problem.geometry
    if g.rows.stride > 1 or g.cols.stride > 1:
        return "it takes no stride"
    if not keeps_groups_apart(g, _FILTERS):
        return f"a group's channels and filters must be multiples of {_FILTERS}"
    if g.channels % PER_CHUNK or g.filters % PER_CHUNK:
        return f"TMA needs the channels and the filters to be multiples of {PER_CHUNK}"
    if g.rows.taps * g.cols.taps > _MOST_TAPS:
        return f"it takes filters of up to {_MOST_TAPS} taps"
    if not Tiling(g, 2).fits(device):
        return "a patch with this halo does not fit in shared memory"
    return None


def run(rung: PatchRung, problem: Convolution, device: Device) -> None:
    g = problem.geometry
    tiling = rung.schedule(g, device)
    x = TensorMap(stored(problem.x), (1, *tiling.patch, _CHANNELS), swizzle=128)
    w = filter_map(problem.w, tiling.clocks(device))
    y_map = TensorMap(stored(problem.y), (1, tiling.rows, _WIDTH, _FILTERS), swizzle=128)
    result_type, result = problem.result()
    windows = (CppType("FixedWindow").of(a.taps, a.stride, a.dilation) for a in (g.rows, g.cols))
    depth = min(ceil_div(g.channels, 16) * 16, _CHANNELS)
    sizes = tiling.rows, depth, *windows, _STAGES
    kernel = instance(rung.source, "convolution_patch", problem.dtype, *sizes, result_type)
    blocks = even_share(tiling.tiles, device.sm_count)
    kernel.dependent[blocks, _THREADS, tiling.shared_bytes](x, w, result, y_map, g.struct())
