"""How long a product takes on Hopper's persistent kernels, and so how best to share it out."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from tcutils.ops.gemm_product import Shape
from tcutils.ops.gemm_rung import Tiles, tile_count
from tcutils.runtime.configuration import ceil_div

STEP = 64  # values of k in one stage

# All times are in clocks, fitted to an H100's. The tensor cores alone would need BM * BN / 32 for
# a step; smaller tiles take longer, since they load more for each product.
_STEP_CLOCKS = {
    (128, 256): 1024,
    (128, 192): 800,
    (128, 128): 620,
    (64, 256): 590,
    (128, 64): 400,
    (64, 128): 335,
    (64, 64): 300,
}
_LAUNCH = 3500  # from the end of one kernel's work to the start of the next one's
_SUM_LAUNCH = 2500
_NEXT_TILE = 600  # from one tile to the next, which shows when k is short
STORED_PER_CLOCK = 12  # values, by one SM
MEMORY_BYTES_PER_CLOCK = 1600
_L2_BYTES_PER_CLOCK = 2000
# Idle SMs leave power for the others, so filling them gains less than this model says.
_CUT_MUST_GAIN = 0.97


class Choice(NamedTuple):
    clocks: float
    tiles: Tiles
    parts: int  # of k


def multiplying_clocks(tiles: Tiles, parts: int, shape: Shape, sms: int) -> int:
    waves = ceil_div(tile_count(tiles, shape) * parts, sms)
    steps = ceil_div(ceil_div(shape.k, STEP), parts)
    return waves * steps * _STEP_CLOCKS[tiles["BM"], tiles["BN"]]


def clocks(tiles: Tiles, parts: int, shape: Shape, sms: int) -> float:
    batch, m, n, k = shape
    multiplying = multiplying_clocks(tiles, parts, shape, sms)
    storing = tiles["BM"] * tiles["BN"] / STORED_PER_CLOCK  # the last tile, which nothing hides
    changing = _NEXT_TILE * ((tile_count(tiles, shape) * parts - 1) // sms)
    streaming = overlapped(multiplying, 2 * batch * (m * k + n * k + m * n))
    return streaming + changing + storing + adding_clocks(parts, shape)


def adding_clocks(parts: int, shape: Shape) -> float:
    """Partial sums are 4 bytes each, and are written and then read."""
    moved = 8 * parts * shape.batch * shape.m * shape.n
    return _SUM_LAUNCH + moved / _L2_BYTES_PER_CLOCK if parts > 1 else 0


def overlapped(multiplying: float, bytes_moved: int) -> float:
    moving = bytes_moved / MEMORY_BYTES_PER_CLOCK
    # Of two tilings that memory holds back equally, the one with time to spare is safer.
    return _LAUNCH + max(multiplying, moving) + min(multiplying, moving) / 8


def fastest(tilings: Iterable[Tiles], shape: Shape, sms: int, split: bool = True) -> Choice:
    """Each tiling whole, and with k in as many parts as one wave has room for."""

    def part_counts(tiles: Tiles) -> set[int]:
        most = min(sms // tile_count(tiles, shape), ceil_div(shape.k, STEP)) if split else 1
        return {1, max(most // 2, 1), max(most, 1)}

    choices = (Choice(clocks(t, p, shape, sms), t, p) for t in tilings for p in part_counts(t))
    return min(choices, key=lambda choice: choice.clocks)


def cut(tilings: Sequence[Tiles], shape: Shape, sms: int) -> tuple[int, int] | None:
    """Where to cut the result in two, as an axis and an index, if its last wave is nearly empty.

    The first part then fills whole waves of the first tiling, and the rest is a small product that
    can take smaller tiles, or split k.
    """

    def cuts() -> Iterator[tuple[float, int, int]]:
        largest = tilings[0]
        count = tile_count(largest, shape)
        for axis, side in enumerate((1, largest["BM"], largest["BN"])):
            slices = ceil_div(shape[axis], side)
            index = count // sms * sms // (count // slices) * side
            if 0 < index < shape[axis]:
                name, rest = Shape._fields[axis], shape[axis] - index
                parts = (shape._replace(**{name: length}) for length in (index, rest))
                yield sum(fastest(tilings, part, sms).clocks for part in parts), axis, index

    best = min(cuts(), default=None)
    return (
        best[1:]
        if best and best[0] < _CUT_MUST_GAIN * fastest(tilings, shape, sms).clocks
        else None
    )
