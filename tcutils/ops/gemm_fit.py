"""How long a product takes on rung 24, whose blocks have one tile each, and so which fits best."""

import math
from typing import NamedTuple

from tcutils.ops import gemm_waves as waves
from tcutils.ops.gemm_hopper import BARRIER_BYTES, PANEL
from tcutils.ops.gemm_product import Shape
from tcutils.ops.gemm_rung import Tiles, stage_bytes, tile_grid
from tcutils.runtime.configuration import ceil_div
from tcutils.runtime.devices import Device
from tcutils.sim.types import round_up

MOST_STAGES = 16
MOST_WAVES = 4  # beyond which a persistent kernel's bands of tiles matter
_SHORTEST_STRETCH = 512  # of k
STRANDED_SMS = 12  # by clusters of four or eight, each of which must lie within one GPC

# All times are in clocks, fitted to an H100's and an H200's.
_L2_ROW = 0.0225  # for L2 to send out a row of 128 bytes
_SM_ROW = 1.75  # for an SM to take one in
_MERGED = 0.35  # of the requests for A, which neighbouring blocks make at nearly the same time
_SPLIT_SECTORS = 1.4  # times as long, if rows can start in the middle of a sector
_ZERO_ROW = 7  # for TMA to make a row that lies outside the matrix
_LATENCY = 2000  # of a copy, which the ring's other stages must cover
_NEXT_WAVE = 1200  # from one block's last store to the next one's first product
_SHARING = 1000  # to start a cluster that multicasts
_HALVING, _SENT_PER_CLOCK = 1400, 10  # to add up a pair's sums
_NARROW_STORE = 600  # for columns past the last whole panel

# A deep product waits for L2 from start to end, and so has a closer model of it.
_DEEP_L2_ROW = 0.031
_HALF_MERGED = 28  # other blocks that want a tile, at which half of the requests for it merge
_DRIFT = 1.15  # times as long, for blocks that do not share their tile of B
# In a large cluster: a step at the least, and a row's write to shared memory or its read.
_LEAST_STEP, _SHARED_ROW = 200, 0.6


class Problem(NamedTuple):
    """What the time depends on, besides the tile."""

    shape: Shape
    a_k_major: bool
    b_k_major: bool
    splits_sectors: bool
    ending: float  # the epilogue's clocks for each value
    deep: bool  # a small result with a long k


def grid(tiles: Tiles, shape: Shape) -> tuple[int, int, int]:
    high, wide = _cluster(tiles)
    across, down, batch = tile_grid(shape, tiles["BM"] * high, tiles["BN"] * wide)
    return across * wide, down * high, batch * tiles["kParts"]


def wave_count(tiles: Tiles, shape: Shape, device: Device) -> int:
    return ceil_div(math.prod(grid(tiles, shape)), _usable_sms(tiles, device))


def ring(tiles: Tiles, b_k_major: bool, device: Device) -> tuple[int, int]:
    """As many stages as there is room for, and the bytes of each."""
    size = stage_bytes({**tiles, "BN": _loaded_width(tiles, b_k_major)})
    return min((device.shared_bytes_per_block - BARRIER_BYTES) // size, MOST_STAGES), size


def allows(tiles: Tiles, problem: Problem, device: Device) -> bool:
    """No half of k may be empty. The rows of an MN-major tile are slow to copy off a half line."""
    if (_is_large(tiles) or _cluster(tiles)[1] > 1) and not _cluster_pays(tiles, problem, device):
        return False
    halves_k = tiles["kParts"] == 1 or problem.shape.k > waves.STEP
    return halves_k and (problem.b_k_major or tiles["BN"] % (PANEL // 2) == 0)


def clocks(tiles: Tiles, problem: Problem, device: Device) -> float:
    batch, m, n, k = problem.shape
    area, count = tiles["BM"] * tiles["BN"], wave_count(tiles, problem.shape, device)
    steps = ceil_div(ceil_div(k, waves.STEP), tiles["kParts"])
    multiplying = count * steps * _step_clocks(tiles, problem, device)
    # Blocks start row by row, so a later wave may find that B has left L2.
    readings = min(count, ceil_div(m, tiles["BM"] * tiles["kBlocks"])) if batch == 1 else 1
    bytes_moved = 2 * batch * (m * k + readings * n * k + m * n)

    ending = area * (1 / waves.STORED_PER_CLOCK + problem.ending)
    ending += _NARROW_STORE * (tiles["BN"] % PANEL > 0) + _SHARING * (max(_cluster(tiles)) > 1)
    ending += (_HALVING + area / _SENT_PER_CLOCK) * (tiles["kParts"] - 1)
    return waves.overlapped(multiplying, bytes_moved) + count * ending + (count - 1) * _NEXT_WAVE


def stretch_counts(tiles: Tiles, shape: Shape, device: Device) -> set[int]:
    """k whole, or cut to fill the wave. Pairs that halve k do not cut it."""
    if tiles["kParts"] == 2:
        return {1}
    room = _usable_sms(tiles, device) // math.prod(grid(tiles, shape))
    return {1, max(min(room, shape.k // _SHORTEST_STRETCH), 1)}


def split_clocks(tiles: Tiles, stretches: int, problem: Problem, device: Device) -> float:
    """Stretches of k are a batch of shorter products, whose sums a second kernel adds up."""
    if stretches == 1:
        return clocks(tiles, problem, device)
    batch, m, n, k = problem.shape
    each = problem._replace(shape=Shape(batch * stretches, m, n, ceil_div(k, stretches)), ending=0)
    return clocks(tiles, each, device) + waves.adding_clocks(stretches, problem.shape)


def _cluster_pays(tiles: Tiles, problem: Problem, device: Device) -> bool:
    """Any but a pair that shares B is for one deep wave, and must lie over the result."""
    shape, (high, wide) = problem.shape, _cluster(tiles)
    inside = (high - 0.5) * tiles["BM"] < shape.m and (wide - 1) * tiles["BN"] < shape.n
    return problem.deep and inside and wave_count(tiles, shape, device) == 1


def _step_clocks(tiles: Tiles, problem: Problem, device: Device) -> float:
    """A step waits for the slowest of the tensor cores, L2, TMA's zeros and the ring's latency."""
    _, m, n, _ = problem.shape
    height, width = tiles["BM"], _loaded_width(tiles, problem.b_k_major)
    multiplying = height * max(tiles["BN"], PANEL) / 32

    a_rows = min(height, m)
    blocks = math.prod(grid(tiles, problem.shape)) / wave_count(tiles, problem.shape, device)
    loading = (_deep_loading if problem.deep else _loading)(tiles, a_rows, width, blocks, problem)

    past_n = -n % tiles["BN"] + width - tiles["BN"]
    zeros = _ZERO_ROW * (past_n / tiles["kBlocks"] + (0 if problem.a_k_major else height - a_rows))
    waiting = _LATENCY / ring(tiles, problem.b_k_major, device)[0]
    *_, second, slowest = sorted((multiplying, loading, zeros, waiting))
    # Two that are close get in each other's way.
    return slowest + max(second - 0.7 * slowest, 0) / 4


def _loading(tiles: Tiles, a_rows: int, b_rows: int, blocks: float, problem: Problem) -> float:
    rows = a_rows + b_rows / tiles["kBlocks"]
    if problem.splits_sectors:
        rows *= _SPLIT_SECTORS
    elif tiles["kBlocks"] == 1:
        rows -= _MERGED * a_rows
    return max(_L2_ROW * rows * blocks, _SM_ROW * (a_rows + b_rows))


def _deep_loading(tiles: Tiles, a_rows: int, b_rows: int, blocks: float, problem: Problem) -> float:
    """Multicast shares a tile out. Otherwise L2 merges some requests, if many blocks want it."""

    def fraction(sharing: int, wanting: int) -> float:
        return 1 / sharing if sharing > 1 else 1 / (1 + (wanting - 1) / _HALF_MERGED)

    (high, wide), (across, down, _) = _cluster(tiles), grid(tiles, problem.shape)
    rows = a_rows * fraction(wide, across) + b_rows * fraction(high, down)
    rows *= (_SPLIT_SECTORS if problem.splits_sectors else 1) * (_DRIFT if high == 1 else 1)
    loading = _DEEP_L2_ROW * rows * blocks
    if not _is_large(tiles):
        return max(loading, _SM_ROW * (a_rows + b_rows))
    passes = 2 * tiles["BM"] + (1 + tiles["BM"] // 64) * b_rows  # each slab reads all of B's tile
    return max(loading, _SHARED_ROW * passes, _LEAST_STEP)


def _cluster(tiles: Tiles) -> tuple[int, int]:
    """How many blocks share a tile of B, and how many one of A."""
    return tiles["kBlocks"], tiles["kAcross"]


def _is_large(tiles: Tiles) -> bool:
    return math.prod(_cluster(tiles)) > 2


def _usable_sms(tiles: Tiles, device: Device) -> int:
    return max(device.sm_count - STRANDED_SMS * _is_large(tiles), 1)


def _loaded_width(tiles: Tiles, b_k_major: bool) -> int:
    return tiles["BN"] if b_k_major else round_up(tiles["BN"], PANEL)
