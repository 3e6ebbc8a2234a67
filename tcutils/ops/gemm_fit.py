"""How long a product takes on rung 24, whose blocks have one tile each, and so which fits best."""

import math
from typing import NamedTuple

from tcutils.ops import gemm_waves as waves
from tcutils.ops.gemm_hopper import BARRIER_BYTES, PANEL
from tcutils.ops.gemm_product import Shape
from tcutils.ops.gemm_rung import Tiles, stage_bytes, tile_grid
from tcutils.runtime.configuration import ceil_div
from tcutils.runtime.devices import Device

_MOST_STAGES = 16
_SHORTEST_STRETCH = 512  # of k
_LONG_STRETCH = 2048
_SMALL_RESULT = 2**20  # values
# A cluster lies within one of the card's eight GPCs, so fours may leave two SMs idle in each.
_STRANDED_SMS = 16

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
_PAIRED = 0.88  # of the time that its steps add up to, for a pair that multicasts a long stretch


class Problem(NamedTuple):
    """What the time depends on, besides the tile."""

    shape: Shape
    a_k_major: bool
    b_k_major: bool
    splits_sectors: bool
    ending: float  # the epilogue's clocks for each value


def grid(tiles: Tiles, shape: Shape) -> tuple[int, int, int]:
    across, down, batch = tile_grid(shape, tiles["BM"] * tiles["kBlocks"], tiles["BN"])
    return across, down * tiles["kBlocks"], batch * tiles["kParts"]


def wave_count(tiles: Tiles, shape: Shape, device: Device) -> int:
    return ceil_div(math.prod(grid(tiles, shape)), device.sm_count)


def ring(tiles: Tiles, b_k_major: bool, device: Device) -> tuple[int, int]:
    """As many stages as there is room for, and the bytes of each."""
    size = stage_bytes({**tiles, "BN": _loaded_width(tiles, b_k_major)})
    return min((device.shared_bytes_per_block - BARRIER_BYTES) // size, _MOST_STAGES), size


def allows(tiles: Tiles, problem: Problem, device: Device) -> bool:
    """No half of k may be empty. The rows of an MN-major tile are slow to copy off a half line."""
    if tiles["kBlocks"] == 4:
        return _fours_keep_up(tiles, problem, device)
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
    ending += _NARROW_STORE * (tiles["BN"] % PANEL > 0) + _SHARING * (tiles["kBlocks"] > 1)
    ending += (_HALVING + area / _SENT_PER_CLOCK) * (tiles["kParts"] - 1)
    return waves.overlapped(multiplying, bytes_moved) + count * ending + (count - 1) * _NEXT_WAVE


def stretch_counts(tiles: Tiles, shape: Shape, device: Device) -> set[int]:
    """k whole, or cut to fill the wave. Fours, and pairs that halve k, do not cut it."""
    if tiles["kBlocks"] == 4 or tiles["kParts"] == 2:
        return {1}
    room = device.sm_count // math.prod(grid(tiles, shape))
    return {1, max(min(room, shape.k // _SHORTEST_STRETCH), 1)}


def split_clocks(tiles: Tiles, stretches: int, problem: Problem, device: Device) -> float:
    """Stretches of k are a batch of shorter products, whose sums a second kernel adds up."""
    if stretches == 1:
        return clocks(tiles, problem, device)
    batch, m, n, k = problem.shape
    each = problem._replace(shape=Shape(batch * stretches, m, n, ceil_div(k, stretches)), ending=0)
    total = clocks(tiles, each, device) + waves.adding_clocks(stretches, problem.shape)
    pairs = tiles["kBlocks"] == 2 and tiles["BM"] < m and tiles["BN"] >= PANEL
    long_and_small = each.shape.k >= _LONG_STRETCH and batch * m * n <= _SMALL_RESULT
    return total * _PAIRED if pairs and long_and_small else total


def _fours_keep_up(tiles: Tiles, problem: Problem, device: Device) -> bool:
    """With a long k, copies of the fastest kind, and one wave in which each is used many times."""
    batch, m, n, k = problem.shape
    fast_copies = problem.a_k_major and problem.b_k_major and not problem.splits_sectors
    reused = batch == 1 and min(m, n) >= 4 * tiles["BM"]
    one_wave = math.prod(grid(tiles, problem.shape)) <= device.sm_count - _STRANDED_SMS
    return k >= 2 * _LONG_STRETCH and fast_copies and reused and one_wave


def _step_clocks(tiles: Tiles, problem: Problem, device: Device) -> float:
    """A step waits for the slowest of the tensor cores, L2, TMA's zeros and the ring's latency."""
    _, m, n, _ = problem.shape
    height, width = tiles["BM"], _loaded_width(tiles, problem.b_k_major)
    multiplying = height * max(tiles["BN"], PANEL) / 32
    if tiles["kBlocks"] == 4:  # they are allowed only where their copies keep up
        return multiplying

    a_rows = min(height, m)
    rows = a_rows + width / tiles["kBlocks"]
    if problem.splits_sectors:
        rows *= _SPLIT_SECTORS
    elif tiles["kBlocks"] == 1:
        rows -= _MERGED * a_rows
    blocks = math.prod(grid(tiles, problem.shape)) / wave_count(tiles, problem.shape, device)
    loading = max(_L2_ROW * rows * blocks, _SM_ROW * (a_rows + width))

    past_n = -n % tiles["BN"] + width - tiles["BN"]
    zeros = _ZERO_ROW * (past_n / tiles["kBlocks"] + (0 if problem.a_k_major else height - a_rows))
    waiting = _LATENCY / ring(tiles, problem.b_k_major, device)[0]
    *_, second, slowest = sorted((multiplying, loading, zeros, waiting))
    return (
        slowest + max(second - 0.7 * slowest, 0) / 4
    )  # two that are close get in each other's way


def _loaded_width(tiles: Tiles, b_k_major: bool) -> int:
    return tiles["BN"] if b_k_major else ceil_div(tiles["BN"], PANEL) * PANEL
