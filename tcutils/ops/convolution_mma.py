"""Convolution's rungs on the tensor cores that every card has: implicit GEMM, and few channels."""

import dataclasses
import math
from dataclasses import dataclass

import numpy as np

from tcutils.ops import gemm_tensor_cores, matrices
from tcutils.ops.convolution_geometry import MOST_ELEMENTS, Geometry, Window
from tcutils.ops.convolution_order import Order, tensor
from tcutils.ops.convolution_problem import Convolution, ConvolutionRung
from tcutils.ops.elementwise_rungs import reciprocal
from tcutils.ops.gemm_product import Shape
from tcutils.ops.gemm_rung import TENSOR_CORES, Tiles, stage_bytes, tile_count
from tcutils.ops.gemm_split import Split, summing
from tcutils.ops.ladder import instance
from tcutils.runtime.arrays import empty
from tcutils.runtime.configuration import ceil_div
from tcutils.runtime.devices import Device
from tcutils.runtime.values import Array, Struct
from tcutils.sim.types import WARP

_LAST = Order.CHANNELS_LAST
_CHUNK = 8  # values in one copy, and in one piece of a run
_STEP = 64  # values of k in a stage
_TILE_WIDTH = 16  # output pixels in a row of a few-channel tile: those of one mma
_FEW = 16  # channels
_MOST_CARRIED = 48  # values of a patch that a thread has registers for
_MOST_STEPS = 32  # of mma, which are all unrolled
_MOST_SLICES = 65_535  # blocks along a grid's y
(_GEMM,) = (r for r in gemm_tensor_cores.RUNGS if isinstance(r, gemm_tensor_cores.SplittingMmaRung))


def divisor(length: int) -> Struct:
    """As a Divisor (kernels/convolution/divisor.cuh)."""
    multiplier, shift = reciprocal(length, 32)
    return Struct(
        length=np.int32(length),
        stride=np.int32(1),
        multiplier=np.uint32(multiplier),
        shift=np.int32(shift),
    )


@dataclass(frozen=True, eq=False)
class MmaRung(ConvolutionRung):
    tilings: tuple[Tiles, ...] = ()


def _threads(tiles: Tiles) -> int:
    return tiles["BM"] // tiles["WM"] * (tiles["BN"] // tiles["WN"]) * WARP


def _folded(g: Geometry) -> Geometry:
    """The same convolution of the same memory, with neighbouring pixels taken as one, if need be.

    Where windows start and end only at every fth pixel of a row, f pixels of c channels are as good
    as one of f * c. So the 16 x 16 windows of an RGB image become 16 x 1 windows of 48 channels.
    """
    cols = g.cols
    if g.channels % _CHUNK == 0 or g.groups > 1 or cols.dilation > 1:
        return g
    f = math.gcd(cols.input, cols.taps, cols.stride, cols.padding)
    wide = Window(cols.input // f, cols.output, cols.taps // f, cols.stride // f, cols.padding // f)
    return dataclasses.replace(g, channels=g.channels * f, cols=wide)


def _in_chunks(g: Geometry) -> Geometry:
    """What the kernel is given: each group's channels are whole chunks."""
    g = _folded(g)
    return dataclasses.replace(g, channels=g.groups * ceil_div(g.group_channels, _CHUNK) * _CHUNK)


def _padded(array: Array, channels: int, padded: int) -> Array:
    """A channels-last array, with zeros to bring each run of `channels` up to `padded`."""
    runs = _LAST.stored(array).reshape(1, -1, channels)
    if padded == channels:
        return runs
    return matrices.repack(runs, empty((1, runs.shape[1], padded), array.dtype))


def _implicit_refusal(problem: Convolution, device: Device) -> str | None:
    g = _in_chunks(problem.geometry)
    if max(math.prod(g.x_shape[1:]), math.prod(g.w_shape)) > MOST_ELEMENTS:
        return f"with its channels padded, an image or w would pass {MOST_ELEMENTS:,} values"
    return None


def _run_implicit(rung: MmaRung, whole: Convolution, device: Device) -> None:
    channels, padded = _folded(whole.geometry).group_channels, _in_chunks(whole.geometry)
    w = _padded(whole.w, channels, padded.group_channels)
    for problem in whole.pieces(MOST_ELEMENTS // math.prod(padded.x_shape[1:])):
        g = padded.with_batch(problem.geometry.batch)
        x = _padded(problem.x, channels, g.group_channels)
        shape = Shape(g.groups, g.pixels, g.group_filters, g.terms)
        gemm = dataclasses.replace(_GEMM, tilings=rung.tilings)
        tiles, split = gemm.choose_schedule(shape, device)
        if g.groups > 1:  # the kernel that adds up the parts knows nothing of groups
            split = Split.of(shape.k, 1, _STEP)
        divisors = Struct(
            height=divisor(g.rows.output),
            width=divisor(g.cols.output),
            taps_across=divisor(g.cols.taps),
            channels=divisor(g.group_channels),
        )
        # With the width of one group, y counts as aligned only if every group's part of it is.
        y = _LAST.stored(problem.y).reshape(1, g.pixels, g.filters)[:, :, : g.group_filters]
        with summing(y, problem.finish, split) as (out, finish):
            result_type, result = finish.result(out)
            arguments = (x.dtype, *tiles.values(), result_type)
            kernel = instance(rung.source, "conv_implicit_gemm", *arguments)
            grid = tile_count(tiles, shape), split.parts
            launch = kernel[grid, _threads(tiles), tiles["kStages"] * stage_bytes(tiles)]
            launch(x, w, result, g.struct(), divisors, split.struct())


def _steps(g: Geometry) -> int:
    """Of mma, as in kernels/convolution/runs.cuh."""
    return ceil_div(g.rows.taps * ceil_div(g.cols.taps * g.channels, _CHUNK), 2)


def _patch(tiles: Tiles, g: Geometry) -> tuple[int, int]:
    """Its rows, and the values in each."""
    return g.rows.reach(tiles["BM"]), ceil_div(g.cols.reach(_TILE_WIDTH) * g.channels, 2) * 2


def _shared_bytes(tiles: Tiles, g: Geometry) -> int:
    values = 16 * _steps(g) * tiles["BN"] + math.prod(_patch(tiles, g))
    return 2 * ceil_div(values, _CHUNK) * _CHUNK


def _carried(tiles: Tiles, g: Geometry) -> int:
    """The values of a patch that each thread copies, as in kernels/convolution/patch_copier.cuh."""
    (height, length), threads = _patch(tiles, g), _threads(tiles)
    return ceil_div(length, threads) * ceil_div(height, max(threads // length, 1))


def _patch_tiles(rung: MmaRung, g: Geometry, device: Device) -> Tiles | None:
    """The first tiling that fits, of those that have no 32 columns too many for the filters."""
    fitting = (
        tiles
        for tiles in rung.tilings
        if tiles["BN"] < g.filters + 32
        and _carried(tiles, g) <= _MOST_CARRIED
        and _shared_bytes(tiles, g) <= device.shared_bytes_per_block
        and ceil_div(g.filters, tiles["BN"]) <= _MOST_SLICES
    )
    return next(fitting, None)


def _few_channels_refusal(problem: Convolution, device: Device) -> str | None:
    g = problem.geometry
    if g.groups > 1:
        return "it takes only one group"
    if _steps(g) > _MOST_STEPS or not _patch_tiles(FEW_CHANNELS, g, device):
        return "its filters and a patch of the input are too large for a block to hold"
    return None


def _few_channels_suit(problem: Convolution, device: Device) -> bool:
    """Unless the images are so small that most of each tile would be empty."""
    g = problem.geometry
    tiles = _patch_tiles(FEW_CHANNELS, g, device)
    if not tiles or g.channels > _FEW or (g.is_pointwise and g.channels % _CHUNK == 0):
        return False
    down, across = g.tile_counts(tiles["BM"], _TILE_WIDTH)
    work = down * across * tiles["BM"] * _TILE_WIDTH * 16 * _steps(g)
    gathered = g.rows.output * g.cols.output * ceil_div(_in_chunks(g).terms, _STEP) * _STEP
    return work <= 2 * gathered


def _run_few_channels(rung: MmaRung, problem: Convolution, device: Device) -> None:
    g = problem.geometry
    tiles = _patch_tiles(rung, g, device)
    assert tiles
    threads, shared_bytes = _threads(tiles), _shared_bytes(tiles, g)
    down, across = g.tile_counts(tiles["BM"], _TILE_WIDTH)
    slices = ceil_div(g.filters, tiles["BN"])
    with _LAST.writing(problem.y) as y:
        result_type, result = problem.replace(y=y).result()
        sizes = (g.channels, g.rows.fixed, g.cols.fixed, *tiles.values())
        kernel = instance(rung.source, "conv_few_channels", problem.dtype, *sizes, result_type)
        wave = kernel.occupancy(threads, shared_bytes).blocks * device.sm_count
        grid = min(g.batch * down * across, max(wave // slices, 1)), slices
        kernel.dependent[grid, threads, shared_bytes](
            tensor(problem.x), tensor(problem.w), result, g.struct(), divisor(down), divisor(across)
        )


def _tilings(names: str, *rows: tuple[int, ...]) -> tuple[Tiles, ...]:
    return tuple(dict(zip(names.split(), sizes, strict=True)) for sizes in rows)


IMPLICIT_GEMM = MmaRung(
    "implicit_gemm",
    "GEMM's tiles, gathered straight from the images",
    "convolution/05_implicit_gemm.cu",
    TENSOR_CORES,
    _run_implicit,
    images=_LAST,
    weights=_LAST,
    refusal=_implicit_refusal,
    example={"x": (2, 24, 13, 11), "w": (40, 24, 3, 2), "stride": (2, 1), "padding": (1, 2)},
    # Of two tilings of one size, a card gets the first that it has room for.
    tilings=_tilings(
        "BM BN WM WN kStages kBlocks",
        (128, 128, 64, 64, 3, 2),
        (128, 128, 64, 64, 2, 2),
        (64, 128, 32, 64, 3, 3),
        (128, 64, 32, 64, 3, 3),
        (128, 64, 32, 64, 2, 3),
        (64, 64, 32, 32, 4, 3),
        (128, 32, 32, 32, 3, 3),
    ),
)
FEW_CHANNELS = MmaRung(
    "few_channels",
    "each lane picks its part of a fragment out of a patch",
    "convolution/08_few_channels.cu",
    TENSOR_CORES,
    _run_few_channels,
    refusal=_few_channels_refusal,
    suits=_few_channels_suit,
    example={"x": (2, 3, 37, 35), "w": (40, 3, 7, 7), "stride": 2, "padding": 3},
    tilings=_tilings(
        "BM BN WM WN",
        (16, 64, 4, 64),
        (8, 64, 2, 32),
        (16, 32, 2, 32),
        (8, 32, 1, 32),
        (4, 32, 1, 32),
    ),
)

RUNGS = (IMPLICIT_GEMM, FEW_CHANNELS)
