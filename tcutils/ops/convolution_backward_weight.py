"""The rungs of the weights' gradient that run on every card."""

import math
from typing import NamedTuple

import numpy as np

from tcutils.ops.convolution_backward_pixels import channels_last, partial_sums, pixels, share_out
from tcutils.ops.convolution_backward_problem import THREADS, Backward, BackwardRung
from tcutils.ops.convolution_columns import WORKSPACE_BYTES, im2col
from tcutils.ops.convolution_geometry import Geometry
from tcutils.ops.convolution_order import Order, tensor
from tcutils.ops.epilogues import Finish
from tcutils.ops.gemm_operator import gemm
from tcutils.ops.ladder import Needs, instance
from tcutils.ops.matrices import CHUNK
from tcutils.ops.operands import EVERY_CARD
from tcutils.runtime.arrays import empty
from tcutils.runtime.configuration import ceil_div, even_share
from tcutils.runtime.devices import Device
from tcutils.runtime.dtypes import DType, bfloat16

_FIRST, _LAST = Order
_NARROW_THREADS, _NARROW_TAPS, _WARP = 128, 9, 32
_MOST_BLOCKS = 4  # on an SM, unless the layer is depthwise: more would mostly add partial sums


def _direct(rung: BackwardRung, problem: Backward, device: Device) -> None:
    kernel = instance(rung.source, "weight_direct", problem.dtype, problem.w.dtype)
    arrays = map(tensor, (problem.dy, problem.x, problem.w))
    kernel[problem.w.size, THREADS](problem.geometry.struct(), *arrays)


def _im2col(rung: BackwardRung, problem: Backward, device: Device) -> None:
    """A product for each image, as many at a time as fit the workspace."""
    g, dw = problem.geometry, problem.w
    places = g.with_batch(1).pixels
    per_image = places * g.groups * g.terms
    most = min(max(WORKSPACE_BYTES // (per_image * problem.x.itemsize + 4 * dw.size), 1), g.batch)
    buffer = empty(most * per_image, problem.dtype)
    with _FIRST.writing(dw) as target, partial_sums(target, most, in_float32=True) as partial:
        for start in range(0, g.batch, most):
            part = problem.images(start, most)
            columns = im2col(part.x, part.geometry, buffer[: len(part.x) * per_image])
            columns = columns.reshape(-1, g.terms, places).swapaxes(1, 2)
            dy = _FIRST.arranged(part.dy).reshape(-1, g.group_filters, places)
            sums = partial[: len(part.x)].reshape(-1, g.group_filters, g.terms)
            gemm(dy, columns, sums, beta=float(start > 0), out_dtype=np.float32, out=sums)


class _Tiling(NamedTuple):
    BM: int
    BN: int
    BK: int
    WM: int
    WN: int
    stages: int
    blocks: int  # the most that are worth having on an SM

    @property
    def threads(self) -> int:
        return self.BM // self.WM * (self.BN // self.WN) * _WARP

    def shared_bytes(self, dtype: DType) -> int:
        return self.stages * self.BK * ((self.BM + self.BN) * dtype.itemsize + 2 * CHUNK)

    def tiles(self, g: Geometry) -> int:
        return g.groups * ceil_div(g.group_filters, self.BM) * ceil_div(g.terms, self.BN)

    def cost(self, g: Geometry) -> int:
        """Arithmetic grows with a tile's area, and copying with its sides."""
        return self.tiles(g) * (self.BM * self.BN + 32 * (self.BM + self.BN))


_TILINGS = {  # by the size of a value. Each fits the 64 KiB of a Turing card.
    4: (_Tiling(128, 128, 16, 64, 64, 3, 2), _Tiling(64, 96, 16, 32, 96, 3, 4)),
    2: (
        _Tiling(128, 128, 32, 64, 32, 3, 2),
        _Tiling(64, 192, 32, 64, 48, 3, 3),
        _Tiling(64, 96, 32, 32, 48, 4, 3),
        _Tiling(32, 96, 32, 16, 48, 4, 4),
    ),
}


def _implicit(rung: BackwardRung, problem: Backward, device: Device) -> None:
    dtype = problem.dtype
    with channels_last(problem, CHUNK // dtype.itemsize) as dense:
        g = dense.geometry
        tiling = min(_TILINGS[dtype.itemsize], key=lambda each: each.cost(g))
        *sizes, blocks = tiling
        shared_bytes, tiles = tiling.shared_bytes(dtype), tiling.tiles(g)
        slots = min(blocks, device.shared_bytes_per_block // shared_bytes) * device.sm_count
        split = share_out(rung, g.pixels, tiling.BK, tiles, slots, 2 if dtype == np.float32 else 8)
        with partial_sums(_LAST.stored(dense.w), split.parts) as partial:
            result_type, result = Finish().result(partial.reshape(-1, g.group_filters, g.terms))
            kernel = instance(rung.source, "weight_implicit", dtype, *sizes, result_type)
            operands = map(_LAST.stored, (dense.dy, dense.x))
            # Not a dependent launch: blocks that start early crowd on to the first free SMs.
            kernel[(tiles, split.parts), tiling.threads, shared_bytes](
                g.struct(), pixels(g), *operands, result, split.struct()
            )


def _narrow(rung: BackwardRung, problem: Backward, device: Device) -> None:
    with channels_last(problem) as dense:
        g, dtype = dense.geometry, dense.dtype
        depthwise = g.channels == g.filters == g.groups
        width = math.gcd(g.filters if depthwise else g.group_filters, CHUNK // dtype.itemsize)
        cols = even_share(g.cols.taps, _NARROW_TAPS)
        rows = even_share(g.rows.taps, _NARROW_TAPS // cols)
        across = even_share(g.filters // width, _WARP)
        down = _NARROW_THREADS // across
        tiles = ceil_div(g.filters // width, across) * g.group_channels
        tiles *= ceil_div(g.rows.taps, rows) * ceil_div(g.cols.taps, cols)
        sizes = width, depthwise, rows, cols, _NARROW_THREADS
        kernel = instance(rung.source, "weight_narrow", dtype, *sizes)
        blocks = kernel.occupancy(_NARROW_THREADS).blocks
        slots = (blocks if depthwise else min(blocks, _MOST_BLOCKS)) * device.sm_count
        split = share_out(rung, g.pixels, down, tiles, slots, ending=4)
        with partial_sums(_LAST.stored(dense.w), split.parts, in_float32=True) as partial:
            operands = map(_LAST.stored, (dense.dy, dense.x))
            kernel[(tiles, split.parts), (across, down)](
                g.struct(), pixels(g), *operands, partial, split.struct()
            )


def _suits_narrow(g: Geometry, dtype: DType) -> bool:
    """It reads dy once for each channel that a filter sees."""
    return g.group_channels <= (4 if g.groups > 1 else 1)


RUNGS = (
    BackwardRung(
        "direct",
        "a block for each weight",
        "convolution_backward/01_direct.cu",
        EVERY_CARD,
        _direct,
    ),
    BackwardRung(
        "im2col",
        "the forward pass's column matrix, and a GEMM for each image",
        "convolution/03_im2col.cu",
        EVERY_CARD,
        _im2col,
    ),
    BackwardRung(
        "implicit",
        "one GEMM that gathers its tiles from x, split over the pixels",
        "convolution_backward/04_implicit.cu",
        Needs({**EVERY_CARD.dtypes, bfloat16: 80}),
        _implicit,
    ),
    BackwardRung(
        "narrow",
        "for filters of few channels: a thread keeps a sum for each tap",
        "convolution_backward/07_narrow.cu",
        EVERY_CARD,
        _narrow,
        suits=_suits_narrow,
    ),
)
