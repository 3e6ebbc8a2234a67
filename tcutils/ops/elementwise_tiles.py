"""Plans the tiles that turn inputs which lie crosswise. See kernels/elementwise/tiles.cu."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tcutils.ops.elementwise_order import densest_axis
from tcutils.ops.matrices import CHUNK, LINE, SECTOR
from tcutils.runtime.configuration import ceil_div, next_power_of_two
from tcutils.runtime.module import template_id
from tcutils.runtime.values import Array, Struct

THREADS = 256
_TURNS = 4  # vectors for each thread, at most
# Elements. Fewer stay in cache, and a flat walk is as good.
_FEWEST, _FEWEST_RAGGED = 2**16, 3 * 2**18
_LEAST_FILL = 0.4  # of a matrix's tiles
_FEWEST_TILES = 256  # or else they are made smaller
_SHARED_BYTES = 48 * 1024
_LONGEST = 2**30  # side, since a tile counts along each in an int


@dataclass(frozen=True)
class Tiling:
    axis: int  # of the output, along which a tile's rows follow each other
    width: int  # elements in a vector
    rows: int
    cols: int
    align: int  # elements: a tile's rows are moved left to a multiple of this
    runs: dict[int, int]  # for each input that is turned, by its place, the elements in one load

    @property
    def cpp(self) -> str:
        return template_id("CrosswiseTile", self.width, self.rows, self.cols, self.align, THREADS)

    def cover(self, shape: Sequence[int]) -> tuple[int, Struct]:
        """The number of blocks, and the kernel's TileExtents."""
        rows, between, cols = shape[self.axis], math.prod(shape[self.axis + 1 : -1]), shape[-1]
        across = ceil_div(_reach(cols, self.align, self.width), self.cols)
        down = ceil_div(rows, self.rows)
        sizes = {"rows": rows, "between": between, "cols": cols, "across": across, "down": down}
        extents = Struct(**{name: np.int32(size) for name, size in sizes.items()})
        return math.prod(shape[: self.axis]) * between * across * down, extents


def tiling(out: Array, inputs: Sequence[Any], width: int) -> Tiling | None:
    """For operands in the output's memory order. None if a flat walk serves as well."""
    if out.size < _FEWEST or out.shape[-1] < 4 * width or out.strides[-1] != out.itemsize:
        return None
    arrays = {place: x for place, x in enumerate(inputs) if not isinstance(x, np.generic)}
    densest = {k: densest_axis(x) for k, x in arrays.items() if x.shape[-1] > 1 and x.strides[-1]}
    axis = next((axis for axis in densest.values() if axis != out.ndim - 1), None)
    if axis is None or max(out.shape[axis], math.prod(out.shape[axis + 1 :])) > _LONGEST:
        return None
    sector = max(SECTOR // out.itemsize, width)
    align = 1 if _common_factor(out, out.ndim - 1) % sector == 0 else sector
    if align > 1 and out.size < _FEWEST_RAGGED:
        return None

    # A thread holds all its inputs at once, so more of them leave registers for fewer turns.
    turns = _TURNS if out.size >= _FEWEST_TILES * THREADS * _TURNS * width else _TURNS // 2
    turns = max(min(turns, 2 * _TURNS // next_power_of_two(len(arrays))), 1)
    reach = _reach(out.shape[-1], align, width)
    height, area = out.shape[axis], THREADS * turns * width
    rows, cols = _sides(height, reach, width, area)
    if height * out.shape[-1] < _LEAST_FILL * ceil_div(height, rows) * ceil_div(reach, cols) * area:
        return None  # most of each block would idle, and matrices so small are turned by L1

    runs, room = {}, _SHARED_BYTES
    for place, x in arrays.items():
        if densest.get(place) == axis:
            dense = x.strides[axis] == x.itemsize
            run = math.gcd(_common_factor(x, axis), CHUNK // x.itemsize, rows) if dense else 1
            step, word = THREADS * run // rows, max(x.itemsize, 4)
            staged = ceil_div(cols + align - 1, step) * step
            room -= staged * (rows * x.itemsize + word) + staged // width * word
            if room >= 0:  # or else it is read where it lies
                runs[place] = run
    return Tiling(axis, width, rows, cols, align, runs) if runs else None


def _reach(cols: int, align: int, width: int) -> int:
    """How far the whole vectors of a row can extend, once it is moved."""
    return cols + max(align - width, 0)


def _sides(height: int, reach: int, width: int, area: int) -> tuple[int, int]:
    """A tile's rows and columns. A column is a cache line, unless the array is low or narrow."""
    tallest = min(next_power_of_two(height), THREADS)
    cols = min(area // min(LINE * width // CHUNK, tallest), next_power_of_two(reach))
    rows = min(area // cols, tallest)
    return rows, max(cols, THREADS * width // rows)


def _common_factor(x: Array, axis: int) -> int:
    """What divides the start and the length of every line of `x` along `axis`, in elements."""
    steps = (x.strides[other] for other in range(x.ndim) if other != axis and x.shape[other] > 1)
    return math.gcd(x.data.ptr, x.shape[axis] * x.itemsize, *steps, LINE) // int(x.itemsize)
