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
from tcutils.sim.types import WARP, round_up

_LAST = Order.CHANNELS_LAST
_WIDTHS = (2, 4, 8, 16, 24, 32, 40, 48)  # of a group. Wider ones fill an implicit GEMM's tile.
_WARPS, _FRAGMENT = 4, 16  # of a team; and the pixels of one mma
_TEAM_THREADS = _WARPS * WARP
_MOST_WEIGHTS, _OTHER_REGISTERS = 168, 56  # of a thread
_MOST_BLOCKS, _LEAST_ROOM = 4, 48 * 1024  # on an SM, to hide each other's waits; bytes for each
_LONGEST_SIDE = 32  # of a tile
_TILE_COST = 48  # as many pixels could be moved in the time of a tile's barriers


class Slab(NamedTuple):
    """The channels of a block. A warp reads one span of them, whose filters `parts` warps share."""

    g: Geometry
    parts: int

    @property
    def span(self) -> int:
        return max(self.g.group_channels, 16)

    @property
    def channels(self) -> int:
        return _WARPS // self.parts * self.span

    @property
    def weights(self) -> int:
        """The registers that they take in each thread."""
        chunks = self.g.rows.taps * self.g.cols.taps * ceil_div(self.g.group_channels, 8)
        return ceil_div(self.span, 8 * self.parts) * chunks

    @property
    def teams(self) -> int:
        """A layer with little to multiply is bound by its copies, which want more threads."""
        return 2 if self.g.group_channels in (8, 16) and self.weights <= 36 else 1

    def room(self, device: Device) -> int:
        """A block's share of an SM's shared memory, less what the driver keeps."""
        by_registers = 2**16 // (_TEAM_THREADS * (self.weights + _OTHER_REGISTERS))
        shared = device.shared_bytes_per_block
        return shared // min(_MOST_BLOCKS, by_registers, max(shared // _LEAST_ROOM, 1)) - 1024


def _slab(g: Geometry) -> Slab | None:
    """Of those whose weights fit in registers, the one that overhangs the channels least."""
    slabs = [Slab(g, 1), Slab(g, 2)] if g.group_channels >= 32 else [Slab(g, 1)]
    fitting = (slab for slab in slabs if slab.weights <= _MOST_WEIGHTS)
    return min(fitting, key=lambda slab: round_up(g.channels, slab.channels), default=None)


class Tiling(NamedTuple):
    g: Geometry
    slab: Slab
    rows: int
    cols: int

    @property
    def counts(self) -> tuple[int, int]:
        """Of tiles, down and across an image."""
        return self.g.tile_counts(self.rows, self.cols)

    @property
    def tiles(self) -> int:
        return self.g.batch * self.counts[0] * self.counts[1]

    @property
    def slabs(self) -> int:
        return ceil_div(self.g.channels, self.slab.channels)

    @property
    def inputs(self) -> int:
        return self.g.rows.reach(self.rows) * self.g.cols.reach(self.cols)

    @property
    def outputs(self) -> int:
        return round_up(self.rows * self.cols, _FRAGMENT)

    @property
    def shared_bytes(self) -> int:
        """The patch, with a gap after each row, and the results."""
        pixel, width = self.slab.channels // 8 | 1, self.g.cols.reach(self.cols)  # in chunks
        gaps = self.g.rows.reach(self.rows) * ((self.cols - width) * pixel % 8)
        return CHUNK * ((self.inputs + self.outputs) * pixel + gaps)

    def cost(self, device: Device) -> int:
        rounds = ceil_div(self.tiles * self.slabs, device.sm_count)
        return rounds * (self.inputs + 3 * self.outputs + _TILE_COST)


def _tiling(g: Geometry, device: Device) -> Tiling:
    """The cheapest that fits, of those that cut each side of an image evenly."""
    slab = _slab(g)
    assert slab, "the operator asks for a refusal first"
    sides = (
        sorted({even_share(n, most) for most in range(1, _LONGEST_SIDE + 1)})
        for n in (g.rows.output, g.cols.output)
    )
    tilings = (Tiling(g, slab, rows, cols) for rows, cols in itertools.product(*sides))
    fitting = (tiling for tiling in tilings if tiling.shared_bytes <= slab.room(device))
    return min(fitting, key=lambda tiling: tiling.cost(device))


def _refusal(problem: Convolution, device: Device) -> str | None:
    g = problem.geometry
    if g.channels % 8:
        return f"it needs the channels to be a multiple of 8, and x has {g.channels}"
    if g.channels != g.filters or g.group_channels not in _WIDTHS:
        return "it takes groups of 2, 4, 8, 16, 24, 32, 40 or 48 channels, with as many filters"
    if not (slab := _slab(g)):
        return "its filters do not fit in registers"
    if Tiling(g, slab, 1, 1).shared_bytes > slab.room(device):
        return "a patch with this halo does not fit in shared memory"
    return None


def _suits(problem: Convolution, device: Device) -> bool:
    """Not if a long stride or dilation means that most of a patch is never read."""
    g, tiling = problem.geometry, _tiling(problem.geometry, device)
    if g.group_channels == 2 and Order.of(problem.x) is not _LAST:
        return False  # rung 2 has little to multiply, and needs no transposes
    outputs_of_sm = g.pixels * g.filters / device.sm_count
    if g.group_channels > 16 and outputs_of_sm < 16 * g.group_channels**2:
        return False  # too few to repay the loading of so many weights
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
    slab, windows = tiling.slab, (g.rows.fixed, g.cols.fixed)
    threads = slab.teams * _TEAM_THREADS
    sizes = g.group_channels, slab.parts, slab.teams, *windows, tiling.rows, tiling.cols
    kernel = instance(rung.source, "conv_narrow_groups", problem.dtype, *sizes, epilogue_type)
    wave = kernel.occupancy(threads, tiling.shared_bytes).blocks * device.sm_count
    grid = tiling.slabs, min(tiling.tiles, max(wave // tiling.slabs, 1))
    x, w = (_LAST.stored(_LAST.arranged(array)) for array in (problem.x, problem.w))
    # So a phase of a strided layer's dx needs no copy.
    with nullcontext(problem.y) if _has_whole_pixels(problem.y) else _LAST.writing(problem.y) as y:
        kernel.dependent[grid, threads, tiling.shared_bytes](
            x, w, tensor(y), g.struct(), *map(divisor, tiling.counts), epilogue
        )


RUNGS = (
    ConvolutionRung(
        "narrow_groups",
        "a block takes a slab of channels, and each warp keeps its groups' filters in registers",
        "convolution/10_narrow_groups.cu",
        TENSOR_CORES,
        _run,
        refusal=_refusal,
        suits=_suits,
        example={"x": (2, 72, 13, 11), "w": (72, 8, 3, 3), "padding": 1, "groups": 9},
    ),
)
