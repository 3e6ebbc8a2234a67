"""The rungs of `tc.ops.cumsum`, and how each is launched.

Arrays here are contiguous and (outer, length, inner), and are summed along their middle axis.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from tcutils.ops.ladder import Needs, Rung, instance
from tcutils.ops.matrices import CHUNK
from tcutils.ops.operands import FLOATS
from tcutils.runtime.arrays import empty, zeros
from tcutils.runtime.configuration import ceil_div, next_power_of_two
from tcutils.runtime.devices import OLDEST_CAPABILITY
from tcutils.runtime.values import Array, Struct

DTYPES = (*FLOATS, np.dtype(np.int32))
Launcher = Callable[["ScanRung", Array, Array], None]


@dataclass(frozen=True, eq=False)
class ScanRung(Rung):
    launcher: Launcher
    rounds: int  # the loads that a thread has in flight
    threads: int = 256
    any_axis: bool = False  # the others take only an `inner` of 1
    dependent: bool = False  # its launches
    tuning: Mapping[str, int] = field(default_factory=dict)  # further template arguments

    def tuned(self, **changes: int) -> ScanRung:
        """The same rung with other values for some of its `tuning`."""
        if unknown := changes.keys() - self.tuning.keys():
            raise ValueError(f"rung {self.name!r} has no setting {unknown.pop()!r}")
        return replace(self, tuning={**self.tuning, **changes})

    @property
    def tile_bytes(self) -> int:
        """What a block holds at a time, in shared memory."""
        return self.rounds * self.threads * CHUNK

    def tiles_per_line(self, y: Array) -> int:
        return ceil_div(span(y) * y.itemsize, self.tile_bytes)

    def launch(self, x: Array, y: Array) -> None:
        self.launcher(self, x, y)

    def on_tiles(self, name: str, blocks: int, x: Array, y: Array, *more: object) -> None:
        kernel = instance(
            self.source, name, x.dtype, self.rounds, self.threads, *self.tuning.values()
        )
        launch = kernel.dependent if self.dependent else kernel
        launch[blocks, self.threads, self.tile_bytes](_lines(x, y), *more)


def span(y: Array) -> int:
    """The most places that a line takes, counting from the 16-byte boundary before it."""
    count, length, _ = y.shape
    starts = (y.data.ptr + line * length * y.itemsize for line in range(min(count, CHUNK)))
    return length + max(start % CHUNK for start in starts) // y.itemsize


def _lines(x: Array, y: Array) -> Struct:
    """A Lines<T> (kernels/scan/lines.cuh)."""
    count, length, _ = map(np.int64, x.shape)
    return Struct(x=x, y=y, count=count, length=length, span=np.int64(span(y)))


def _serial(rung: ScanRung, x: Array, y: Array) -> None:
    outer, length, inner = x.shape
    ahead = rung.rounds if length > 16 else 4
    kernel = instance(rung.source, "scan_serial", x.dtype, ahead)
    kernel[ceil_div(outer * inner, rung.threads), rung.threads](*x.shape, x, y)


def _warp(rung: ScanRung, x: Array, y: Array) -> None:
    lanes = min(32, _lanes_for(y, rung.rounds))
    kernel = instance(rung.source, "scan_warp", x.dtype, rung.rounds, rung.threads, lanes)
    kernel[ceil_div(len(x) * lanes, rung.threads), rung.threads, rung.tile_bytes](_lines(x, y))


def _block(rung: ScanRung, x: Array, y: Array) -> None:
    threads = min(rung.threads, max(64, _lanes_for(y, rung.rounds)))
    replace(rung, threads=threads).on_tiles("scan_block", len(x), x, y)


def _passes(rung: ScanRung, x: Array, y: Array) -> None:
    tiles, totals = rung.tiles_per_line(y), None
    if tiles > 1:
        totals = _totals(x, tiles)
        rung.on_tiles("add_tiles", totals.size, x, y, tiles, totals)
        _passes(rung, totals, totals)
    rung.on_tiles("scan_passes", len(x) * tiles, x, y, tiles, totals)


def _look_back(rung: ScanRung, x: Array, y: Array) -> None:
    tiles = rung.tiles_per_line(y)
    blocks = len(x) * tiles
    words = zeros(blocks * rung.tuning["spacing"] + 1, np.uint64)  # the last is the ticket counter
    rung.on_tiles(f"scan_{rung.name}", blocks, x, y, tiles, words[-1:], words)


def _two_launches(rung: ScanRung, x: Array, y: Array) -> None:
    tiles = rung.tiles_per_line(y)
    totals = _totals(x, tiles)
    for name in ("post_totals", "scan_two_launches"):
        rung.on_tiles(name, totals.size, x, y, tiles, totals)


def _totals(x: Array, tiles: int) -> Array:
    """Room for a sum of each tile, as lines of their own."""
    return empty((len(x), tiles, 1), np.float32 if x.dtype in FLOATS else np.int32)


def _lanes_for(y: Array, rounds: int) -> int:
    """The least power of two that can hold a whole line."""
    return next_power_of_two(ceil_div(span(y) * y.itemsize, rounds * CHUNK))


def _rung(number: int, name: str, idea: str, launcher: Launcher, **sizes: Any) -> ScanRung:
    needs = Needs(dict.fromkeys(DTYPES, OLDEST_CAPABILITY))
    return ScanRung(name, idea, f"scan/{number:02}_{name}.cu", needs, launcher, **sizes)


# In tiles, and in 8-byte words. Notes that share a sector slow each other's readers down.
_BOARD = {"window": 64, "spacing": 4}

RUNGS = (
    _rung(1, "serial", "a thread for each line", _serial, rounds=32, threads=64, any_axis=True),
    _rung(2, "warp", "a warp for each line, with shuffles", _warp, rounds=2),
    _rung(3, "block", "a block for each line", _block, rounds=4),
    _rung(4, "passes", "a block for each tile, which is read twice", _passes, rounds=8),
    _rung(
        5, "look_back", "one pass: blocks post their totals", _look_back, rounds=8, tuning=_BOARD
    ),
    _rung(
        6,
        "prefetch",
        "ask L2 for a later block's tile",
        _look_back,
        rounds=8,
        tuning={**_BOARD, "ahead": 64},
    ),
    _rung(
        7,
        "two_launches",
        "a small array is read twice, at once",
        _two_launches,
        rounds=2,
        dependent=True,
    ),
)
