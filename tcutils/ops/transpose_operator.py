"""`tc.ops.transpose`: its rungs, and the choice between them."""

import itertools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import numpy.typing as npt

from tcutils.ops import matrices, operands
from tcutils.ops.checking import Expected, check, poisoned
from tcutils.ops.ladder import Operator, Rung, instance, name_of
from tcutils.runtime import backend
from tcutils.runtime.arrays import to_numpy
from tcutils.runtime.configuration import ceil_div, next_power_of_two
from tcutils.runtime.errors import Unsupported
from tcutils.runtime.memos import remembered
from tcutils.runtime.values import Array

MAX_SIDE = 2**31 - 2**12  # kernels count rows and columns in an int, and tiles overhang
_SMALL = 512  # elements: a smaller matrix spans so few sectors that L1 does the turning
_SIDE, _TALL = 64, 256


@dataclass(frozen=True)
class Tile:
    """The part of x that a block moves, and the block's size."""

    rows: int
    cols: int
    threads: int = 256

    def count(self, x: Array) -> int:
        batch, rows, cols = x.shape
        return int(batch) * ceil_div(rows, self.rows) * ceil_div(cols, self.cols)

    def cover(self, x: Array) -> int:
        """The places in all the tiles of `x`, whether or not they hold an element."""
        return self.count(x) * self.rows * self.cols


_SMALL_TILES = (Tile(64, 16, 64), Tile(32, 32, 64))
_LEAST_FILL = 0.4  # of the usual tiles, or else those are tried


@dataclass(frozen=True, eq=False)
class TransposeRung(Rung):
    tile: Tile = Tile(_SIDE, _SIDE)
    in_chunks: bool = False  # it moves 16 bytes at a time
    any_tile: bool = False  # its tile can be as narrow as the matrix

    def tile_for(self, x: Array) -> Tile:
        _, rows, cols = x.shape
        if self.in_chunks:  # the same patches, whose side is a chunk
            return self.tile if x.itemsize == 4 else Tile(2 * self.tile.rows, 2 * self.tile.cols)
        if not self.any_tile:
            return self.tile
        if rows * x.itemsize % matrices.SECTOR and rows >= 2 * _TALL and cols >= _SIDE:
            # Where two tiles meet, each writes part of a sector. Tall ones meet less often.
            return Tile(_TALL, 128 // x.itemsize, 512)
        # A short side gets the least power of two that covers it, and the other makes up the area.
        short, long = sorted(next_power_of_two(side) for side in (rows, cols))
        short = min(short, _SIDE)
        long = min(long, _SIDE**2 // short)
        threads = max(32, short * long // 16)  # each has 16 loads in flight
        long = max(long, threads // short)
        tile = Tile(short, long, threads) if rows <= cols else Tile(long, short, threads)
        if x.itemsize == 2 and x.size < _LEAST_FILL * tile.cover(x):  # idle lanes are the limit
            return min(tile, *_SMALL_TILES, key=lambda tile: tile.cover(x))
        return tile

    def unfit(self, x: Array, y: Array) -> str | None:
        """Why the rung cannot take these arrays, or None if it can."""
        if max(x.shape[1:]) > MAX_SIDE:
            return f"it takes at most {MAX_SIDE:,} rows and columns"
        if self.in_chunks and not (matrices.has_aligned_rows(x) and matrices.has_aligned_rows(y)):
            return "the rows of x and of the result must be made of whole, aligned 16-byte chunks"
        return None

    def launch(self, x: Array, y: Array) -> None:
        tile = self.tile_for(x)
        bits = np.dtype(f"u{x.itemsize}")  # values are only moved, so their format is no matter
        arguments = (bits, tile.rows, tile.cols, tile.threads)
        kernel = instance(self.source, f"transpose_{self.name}", *arguments)
        kernel[tile.count(x), tile.threads](matrices.matrix(x), matrices.matrix(y))


def _rung(number: int, name: str, idea: str, **traits: Any) -> TransposeRung:
    source = f"transpose/{number:02}_{name}.cu"
    return TransposeRung(name, idea, source, operands.EVERY_CARD, **traits)


RUNGS = (
    _rung(1, "naive", "a thread for each element", tile=Tile(32, 8)),
    _rung(2, "tiled", "make the turn in shared memory"),
    _rung(3, "padded", "lengthen the tile's rows by a word", any_tile=True),
    _rung(4, "swizzled", "shuffle each row of the tile instead"),
    _rung(5, "vectorised", "16-byte accesses, and patches turned in registers", in_chunks=True),
)


class Transpose(Operator[TransposeRung]):
    @remembered
    def __call__(self, x: Any, *, rung: str | TransposeRung = "auto", out: Any = None) -> Array:
        """`x` with its last two axes swapped, as a new row-major array and not as a view.

        Workspace: a copy of `x` unless its rows are contiguous and its batch axes step as one, and
        one of `out` if that is not contiguous or overlaps `x`.
        """
        x = operands.floats(self.name, "x", x)
        if x.ndim < 2:
            raise ValueError(f"transpose swaps the last two axes, but x has shape {x.shape}")
        *batch, rows, cols = x.shape
        result = operands.output(self.name, out, (*batch, cols, rows), x.dtype)
        named = None if rung == "auto" else self.resolve(rung, x.dtype, backend.device())
        if result.size:
            self._run(x, result, named)
        return result if out is None else out

    def _run(self, x: Array, out: Array, named: TransposeRung | None) -> None:
        with operands.writing(out, x) as target:
            if named is None and not _wants_tiles(x):
                operands.copy(x.swapaxes(-1, -2), target)
                return
            x = _row_major_batch(x)
            y = target.reshape(len(x), *out.shape[-2:])
            rung = named or self._choose(x, y)
            if reason := rung.unfit(x, y):
                raise Unsupported(f"transpose rung {rung.name!r} cannot run: {reason}")
            rung.launch(x, y)

    def _choose(self, x: Array, y: Array) -> TransposeRung:
        top = self.ladder["vectorised"]
        half_full = 2 * x.size >= top.tile_for(x).cover(x)
        return top if half_full and not top.unfit(x, y) else self.ladder["padded"]

    @staticmethod
    def reference(x: Any) -> Expected:
        """The same in float64, for `tc.ops.check`."""
        values = to_numpy(x).astype(np.float64).swapaxes(-1, -2)
        return Expected(values, magnitude=np.zeros(values.shape))  # there is no arithmetic

    def verify(
        self,
        rung: str | TransposeRung = "auto",
        shape: tuple[int, ...] = (2, 72, 136),
        dtype: npt.DTypeLike = np.float32,
    ) -> str:
        """Check a rung on random input. No tile fits the default shape."""
        x = np.random.default_rng(0).standard_normal(shape).astype(dtype)
        expected = self.reference(x)
        check(self(x, rung=rung, out=poisoned(expected.values.shape, dtype)), expected)
        name = name_of(rung)
        return f"{name}: right on {' × '.join(map(str, shape))} in {x.dtype}"


def _wants_tiles(x: Array) -> bool:
    """If not, a plain strided copy serves better: x is tiny, a vector, or lies in columns."""
    rows, cols = x.shape[-2:]
    in_rows = abs(x.strides[-1]) < abs(x.strides[-2])
    return in_rows and rows * cols >= _SMALL and 1 < min(rows, cols) <= max(rows, cols) <= MAX_SIDE


def _row_major_batch(x: Array) -> Array:
    """`x` with three axes and contiguous rows: a view if it can be, and otherwise a copy."""
    shape = (math.prod(x.shape[:-2]), *x.shape[-2:])
    axes = [(n, stride) for n, stride in zip(x.shape[:-2], x.strides, strict=False) if n > 1]
    step_as_one = all(outer == n * inner for (_, outer), (n, inner) in itertools.pairwise(axes))
    if step_as_one and matrices.is_row_major(view := x.reshape(shape)):
        return view
    return operands.contiguous(x).reshape(shape)


transpose = Transpose("transpose", RUNGS)
