"""Attention of few queries to many keys, which blocks share out: when that pays, and its launch."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from tcutils.ops import attention_hopper, attention_rungs, decoding_rungs
from tcutils.ops.attention_problem import HOPPER, TENSOR_CORES, AttentionRung, Problem
from tcutils.ops.ladder import Needs, instance
from tcutils.runtime.arrays import empty
from tcutils.runtime.configuration import ceil_div, even_share, next_power_of_two
from tcutils.runtime.devices import Device
from tcutils.runtime.module import template_id
from tcutils.runtime.values import NULL, Struct
from tcutils.sim.types import WARP, round_up

_WARP_ROWS = 16
_FLOAT_PADDING = 4  # at the end of each row of a FloatTile


@dataclass(frozen=True)
class FloatTiles:
    """Those of kernels/attention/split_float.cu, whose blocks differ only in their rows."""

    BM: int
    BN: ClassVar[int] = 64
    threads: ClassVar[int] = 256

    def width(self, dim: int) -> int:
        return round_up(dim, 64)

    def shared_bytes(self, dim: int) -> int:
        heads = (self.BM + 2 * self.BN) * (self.width(dim) + _FLOAT_PADDING)
        return 4 * (heads + self.BM * (self.BN + _FLOAT_PADDING))

    def cost(self, rounds: int) -> float:
        """Of one key, in rows. Fetching and loading it costs as much as 24 more of them."""
        return rounds * (self.BM + 24)


@dataclass(frozen=True)
class Tf32Tiles:
    """Those of kernels/attention/split_tf32.cu."""

    BM: int
    BN: int

    def width(self, dim: int) -> int:
        return round_up(dim, 32)

    def shared_bytes(self, dim: int) -> int:
        return 4 * (self.BM + 2 * self.BN) * (self.width(dim) + _FLOAT_PADDING)

    def cost(self, rounds: int) -> float:
        """As for FloatTiles. A small block needs a second on its SM, to hide its waits."""
        return 52 * max(rounds, 1.35) if self.BM <= 64 else rounds * self.BM


Tiles = attention_hopper.Tiles | attention_rungs.Tiles | FloatTiles | Tf32Tiles

_WIDEST = max(attention_hopper.TILINGS)
_FLOAT32, _TF32 = (Needs({np.dtype(np.float32): oldest}) for oldest in (75, 80))
_FAST_TF32 = (80, 90, 100)  # on other cards, three products in TF32 are slower than one in float32
_MERGE_THREADS, _PARTS_PER_LANE, _MOST_LANES = 256, 4, 16

# Fitted to times on Hopper.
_START_UP = 320  # starting and ending a block costs about as much as this many keys
_MERGE_LAUNCH, _MERGED_ROW = 8192, 384  # and a merge, and each row of a part, as this many scores

_SHORTEST_SPLIT = 512  # keys, for mma.sync

# In float32, in the same way.
_FLOAT_START_UP = 64
_FLOAT_MERGE_LAUNCH, _FLOAT_MERGED_ROW = 2048, 32


@dataclass(frozen=True)
class Launcher:
    """A rung's `launch`. The tiles say which kernel: that of wgmma, mma.sync, float32 or TF32."""

    tiles: Tiles
    splits: int

    def __call__(self, rung: AttentionRung, problem: Problem) -> None:
        parts, several = (*problem.q.shape[:3], self.splits), self.splits > 1
        values, summaries = (empty((*parts, n)) if several else NULL for n in (problem.dim, 2))
        argument = Struct(whole=problem.struct(), values=values, summaries=summaries)
        self._attend(rung, problem, argument)
        if several:
            self._merge(problem, argument)

    def _attend(self, rung: AttentionRung, problem: Problem, argument: Struct) -> None:
        tiles, name, dim = self.tiles, f"attention_{rung.name}", round_up(problem.dim, 16)
        grid, shared = (_blocks(problem, tiles), self.splits), tiles.shared_bytes(dim)
        if isinstance(tiles, attention_hopper.Tiles):
            block = template_id("SplitBlock", problem.dtype, dim, tiles.BM, tiles.BN, tiles.stages)
            k, v = (attention_hopper.panels(x, tiles.BN) for x in (problem.k, problem.v))
            kernel = instance(rung.source, name, block)
            kernel.dependent[grid, tiles.threads, shared](k, v, argument)
        elif isinstance(tiles, FloatTiles):
            kernel = instance(rung.source, name, tiles.BM, tiles.width(dim))
            kernel[grid, tiles.threads, shared](argument)
        elif isinstance(tiles, Tf32Tiles):
            kernel = instance(rung.source, name, tiles.BM, tiles.BN, tiles.width(dim))
            kernel[grid, tiles.BM // _WARP_ROWS * WARP, shared](argument)
        else:
            kernel = instance(rung.source, name, problem.dtype, tiles.BM, tiles.BN, dim)
            kernel[grid, tiles.BM // _WARP_ROWS * WARP, shared](argument)

    def _merge(self, problem: Problem, argument: Struct) -> None:
        lanes = min(_MOST_LANES, next_power_of_two(ceil_div(self.splits, _PARTS_PER_LANE)))
        kernel = instance("attention/split_merge.cu", "attention_merge", problem.dtype, lanes)
        # Not a dependent launch, which would crowd these small blocks on to the few idle SMs.
        blocks = ceil_div(problem.q.size // 4 * lanes, _MERGE_THREADS)
        kernel[blocks, _MERGE_THREADS](argument, self.splits)


def with_splits(tiles: Tiles, splits: int) -> AttentionRung:
    """A rung that shares the keys of each tile of rows among just so many blocks."""
    name, needs = {
        attention_hopper.Tiles: ("split_wgmma", HOPPER),
        attention_rungs.Tiles: ("split_mma", TENSOR_CORES),
        FloatTiles: ("split_float", _FLOAT32),
        Tf32Tiles: ("split_tf32", _TF32),
    }[type(tiles)]
    idea = "blocks share out the keys"
    return AttentionRung(name, idea, f"attention/{name}.cu", needs, Launcher(tiles, splits))


def choose(problem: Problem, device: Device) -> AttentionRung | None:
    """Such a rung, if it should beat both the ladder and the kernels of decoding."""
    if problem.dim > _WIDEST:
        return None
    if problem.dtype == np.float32:
        return None if decoding_rungs.serves(problem, device) else _in_float32(problem, device)
    if TENSOR_CORES.unmet(problem.dtype, device):
        return None
    if decoding_rungs.serves(problem, device) and not _decoding_rereads_much(problem, device):
        return None
    # A Hopper block has its SM to itself, so nothing hides the ends of one that is small and short.
    slight = _rows(problem) <= 32 and problem.keys <= 256
    if HOPPER.unmet(problem.dtype, device) or slight:
        return _on_mma(problem, device)
    return None if attention_rungs.is_short(problem, device) else _on_wgmma(problem, device)


def _rows(problem: Problem) -> int:
    """The queries of all the heads of a group."""
    return problem.heads // problem.kv_heads * problem.queries


def _blocks(problem: Problem, tiles: Tiles) -> int:
    """Those of one split."""
    return problem.batch * problem.kv_heads * ceil_div(_rows(problem), tiles.BM)


def _decoding_rereads_much(problem: Problem, device: Device) -> bool:
    """Its blocks have 16 rows, so it reads the keys of a larger group several times."""
    readers = ceil_div(_rows(problem), _WARP_ROWS)
    keys_read = readers * problem.batch * problem.kv_heads * problem.keys
    return readers > 1 and keys_read > 768 * device.sm_count


def _without_empty(splits: int, problem: Problem, tiles: Tiles) -> int:
    """The fewest splits that are no longer than these."""
    steps = ceil_div(problem.keys, tiles.BN)
    return even_share(steps, max(splits, 1))


def _on_mma(problem: Problem, device: Device) -> AttentionRung | None:
    """Two blocks for each SM, as far as there are keys enough."""
    tiles = attention_rungs.Tiles(32 if _rows(problem) <= 32 else 64, 64, _WARP_ROWS)
    if tiles.shared_bytes(problem.dim) > device.shared_bytes_per_block:
        tiles = attention_rungs.Tiles(32, 32, _WARP_ROWS)
    blocks = _blocks(problem, tiles)
    wanted = min(2 * device.sm_count // blocks, problem.keys // _SHORTEST_SPLIT)
    splits = _without_empty(wanted, problem, tiles)
    if splits > 1 or _pooling_pays(problem, tiles, device):
        return with_splits(tiles, splits)
    return None


def _pooling_pays(problem: Problem, tiles: Tiles, device: Device) -> bool:
    """Whether blocks have to queue, and would be half as many if a group's heads shared them."""
    apart = problem.batch * problem.heads * ceil_div(problem.queries, tiles.BM)
    return attention_rungs.has_many_heads(problem, device) and 2 * _blocks(problem, tiles) <= apart


def _on_wgmma(problem: Problem, device: Device) -> AttentionRung | None:
    """The tiles and splits that should finish first, unless the persistent rung would."""
    sms, times = device.sm_count, {}
    for tiles, slowness in attention_hopper.tilings_for(problem).items():
        blocks = _blocks(problem, tiles)
        for waves in (0, 0.25, 0.5, 1, 2, 3):
            splits = _without_empty(int(waves * sms) // blocks, problem, tiles)
            keys = round_up(ceil_div(problem.keys, splits), tiles.BN) + _START_UP
            time = slowness * ceil_div(blocks * splits, sms) * tiles.BM * keys
            if splits > 1:
                parts = problem.batch * problem.heads * problem.queries * splits
                time += _MERGE_LAUNCH + _MERGED_ROW * parts / sms
            times[tiles._replace(query_stages=1), splits] = time
    best = min(times, key=times.__getitem__)
    unsplit = min(attention_hopper.times_for(problem, device).values())
    return with_splits(*best) if times[best] < unsplit else None


def _float_tilings(problem: Problem, device: Device) -> list[FloatTiles | Tf32Tiles]:
    """Those for which the card has registers and shared memory."""
    dim = problem.dim
    tilings: list[FloatTiles | Tf32Tiles] = [
        FloatTiles(rows) for rows in (16, 32, 64, 128) if rows * dim <= 128 * 128
    ]
    if device.capability in _FAST_TF32 and _rows(problem) > 32:  # fewer leave its tiles half empty
        tilings.append(Tf32Tiles(64, 64) if dim <= 128 else Tf32Tiles(128, 32))
    return [tiles for tiles in tilings if tiles.shared_bytes(dim) <= device.shared_bytes_per_block]


def _in_float32(problem: Problem, device: Device) -> AttentionRung | None:
    """The tiles and splits that should finish first, if any fit."""
    sms, times = device.sm_count, {}
    for tiles in _float_tilings(problem, device):
        blocks = _blocks(problem, tiles)
        for waves in (0, 1, 2, 3):
            splits = _without_empty(waves * sms // blocks, problem, tiles)
            keys = round_up(ceil_div(problem.keys, splits), tiles.BN) + _FLOAT_START_UP
            time = tiles.cost(ceil_div(blocks * splits, sms)) * keys
            if splits > 1:
                parts = problem.batch * problem.heads * problem.queries * splits
                time += _FLOAT_MERGE_LAUNCH + _FLOAT_MERGED_ROW * parts / sms
            times[tiles, splits] = time
    return with_splits(*min(times, key=times.__getitem__)) if times else None
