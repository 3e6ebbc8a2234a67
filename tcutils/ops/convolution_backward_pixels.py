"""What the rungs of the weights' gradient share: dense operands, and a split over the pixels."""

import contextlib
import dataclasses
from collections.abc import Iterator

import numpy as np

from tcutils.ops import matrices, operands
from tcutils.ops.convolution_backward_problem import THREADS, Backward, BackwardRung
from tcutils.ops.convolution_geometry import Geometry
from tcutils.ops.convolution_mma import divisor
from tcutils.ops.convolution_order import Order
from tcutils.ops.gemm_split import Split
from tcutils.ops.ladder import instance
from tcutils.runtime.arrays import empty
from tcutils.runtime.configuration import ceil_div, next_power_of_two
from tcutils.runtime.values import Array, Struct

_LAST = Order.CHANNELS_LAST
_PARTS_A_THREAD, _MOST_ROWS, _FEWEST_COLUMNS = 16, 32, 8  # of add_parts
_MOST_WAVES = 4  # more parts than fill these would only add partial sums


@contextlib.contextmanager
def channels_last(problem: Backward, multiple: int = 1) -> Iterator[Backward]:
    """The problem in dense arrays, with each group's channels and filters padded to a multiple."""
    g, dw = problem.geometry, problem.w
    channels, filters = (
        ceil_div(count, multiple) * multiple for count in (g.group_channels, g.group_filters)
    )
    padded = dataclasses.replace(g, channels=channels * g.groups, filters=filters * g.groups)
    dy, x = _widened(problem.dy, g.groups, filters), _widened(problem.x, g.groups, channels)
    if padded == g:
        with _LAST.writing(dw) as target:
            yield Backward(g, dy, x, target)
    else:
        wide = _LAST.empty(padded.w_shape, dw.dtype)
        yield Backward(padded, dy, x, wide)
        wanted = wide.reshape(g.groups, filters, *wide.shape[1:])
        wanted = wanted[:, : g.group_filters, : g.group_channels]
        operands.copy(wanted, dw.reshape(wanted.shape))


def _widened(images: Array, groups: int, depth: int) -> Array:
    """With channels last, and zeros after each group's, which make them `depth`."""
    batch, channels, height, width = images.shape
    if channels == groups * depth:
        return _LAST.arranged(images)
    wide = _LAST.empty((batch, groups * depth, height, width), images.dtype)
    narrow = _LAST.stored(_LAST.arranged(images)).reshape(1, -1, channels // groups)
    matrices.repack(narrow, _LAST.stored(wide).reshape(1, -1, depth))
    return wide


def pixels(g: Geometry) -> Struct:
    """As a Pixels (kernels/convolution_backward/pixels.cuh)."""
    height, width = divisor(g.rows.output), divisor(g.cols.output)
    return Struct(count=np.int32(g.pixels), height=height, width=width)


def share_out(
    rung: BackwardRung, count: int, step: int, tiles: int, slots: int, ending: int
) -> Split:
    """The quickest split of `count` pixels, if `slots` blocks run at once.

    Storing a wave's partial sums and adding them up takes as long as `ending` steps.
    """
    if rung.parts:
        return Split.of(count, rung.parts, step)

    def steps(split: Split) -> float:
        waves = tiles * split.parts / slots
        return ceil_div(tiles * split.parts, slots) * (split.length / step + 1) + ending * waves

    full = (waves * slots // tiles for waves in range(1, _MOST_WAVES + 1))
    counts = {1, *full, *(slots // tiles * eighths // 8 for eighths in range(1, 8))} - {0}
    return min((Split.of(count, parts, step) for parts in sorted(counts)), key=steps)


@contextlib.contextmanager
def partial_sums(dw: Array, parts: int, *, in_float32: bool = False) -> Iterator[Array]:
    """Room for so many parts of a contiguous `dw`, whose sum ends up in it."""
    if parts == 1 and (dw.dtype == np.float32 or not in_float32):
        yield dw[None]
        return
    partial = empty((parts, *dw.shape))
    yield partial
    width = 4 if dw.size % 4 == 0 else 1
    # Enough rows of threads to leave each only a few parts.
    rows = min(next_power_of_two(ceil_div(parts, _PARTS_A_THREAD)), _MOST_ROWS)
    columns = max(THREADS // rows, _FEWEST_COLUMNS)
    kernel = instance(
        "convolution_backward/add_parts.cu", "add_parts", dw.dtype, width, columns, rows
    )
    grid = ceil_div(dw.size // width, columns)
    kernel.dependent[grid, (columns, rows)](dw.size, parts, partial, dw)
