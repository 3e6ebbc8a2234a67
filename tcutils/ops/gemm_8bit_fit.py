"""How rung 7 of the 8-bit GEMM lays a tiling over a product, and how long that takes.

The model of gemm_fit.py does not serve: these blocks promote, go on to further tiles, and take them
in either order. So the constants that it has too are fitted afresh.
"""

import math
from dataclasses import dataclass

import numpy as np

from tcutils.ops import gemm_waves as waves
from tcutils.ops.gemm_fit import MOST_STAGES, MOST_WAVES, STRANDED_SMS
from tcutils.ops.gemm_hopper import BARRIER_BYTES, PANEL
from tcutils.ops.gemm_product import Shape
from tcutils.ops.gemm_rung import Tiles, stage_bytes
from tcutils.runtime.configuration import ceil_div, even_share
from tcutils.runtime.devices import Device
from tcutils.runtime.values import Struct

_STORE_BYTES = 5 * 1024  # of a warp's AnyWidthStore
_LOOPING_STEPS = 6  # with fewer in a tile, rung 4 is better at going on to the next
_LONG_STEPS = 32  # which repay the start of a cluster of four

# All times are in clocks, fitted to an H100's and an H200's.
_LAUNCH = 2100
_PROMOTING = 40  # in each step, during which the tensor cores are idle
_L2_ROW = 0.052  # for L2 to send out a row of 128 bytes
_MERGING = 0.69  # requests for a tile merge on their way, so r readers cost r to this power
_NEIGHBOURS = 0.75  # times as much again, if they are consecutive
_SPLIT_SECTORS = 1.9  # times as long, if rows can start in the middle of a sector
_SM_ROW = 1.8  # for an SM to take a row in
_ZERO_ROW = 2.9  # more, for TMA to make one that lies outside the matrix
_FOURS = 0.75  # of the time of its copies, for a cluster of four
_LEAST_STEP = 220  # however small the tile
_LAST_STORE, _EARLIER_STORE = 0.18, 0.11  # for each value of a tile
_SHARING, _HALVING = 1000, 2100  # to start a cluster that multicasts; to add up a pair's sums


@dataclass(frozen=True)
class Fit:
    tiles: Tiles
    shape: Shape
    device: Device

    @property
    def side_by_side(self) -> bool:
        """A cluster shares the larger operand, whose few readers would each wait for memory."""
        return self.tiles["kBlocks"] > 1 and self.shape.m > self.shape.n

    @property
    def down_first(self) -> bool:
        """In one wave, neighbouring clusters want the operand that is not shared within them.

        Otherwise they want the larger, which may have left L2 by the next wave.
        """
        if self.wave_count == 1 and self.tiles["kBlocks"] > 1:
            return self.side_by_side
        return self.shape.m < self.shape.n or (self.shape.m == self.shape.n and self._loops)

    @property
    def cluster(self) -> tuple[int, int]:
        """Its height and width, in tiles."""
        return (1, self.tiles["kBlocks"]) if self.side_by_side else (self.tiles["kBlocks"], 1)

    @property
    def clusters(self) -> tuple[int, int, int]:
        """How many there are along the batch, down and across."""
        (batch, m, n, _), (high, wide) = self.shape, self.cluster
        return batch, ceil_div(m, high * self.tiles["BM"]), ceil_div(n, wide * self.tiles["BN"])

    @property
    def wave_count(self) -> int:
        return ceil_div(math.prod(self.clusters), self._room)

    @property
    def grid(self) -> tuple[int, int, int]:
        count = math.prod(self.clusters)
        launched = even_share(count, self._room) if self._loops else count
        return launched * self.tiles["kBlocks"], 1, self.tiles["kParts"]

    @property
    def stages(self) -> int:
        room = self.device.shared_bytes_per_block - self._other_bytes
        return min(room // stage_bytes(self.tiles), MOST_STAGES)

    @property
    def shared_bytes(self) -> int:
        return self.stages * stage_bytes(self.tiles) + self._other_bytes

    def struct(self) -> Struct:
        """The kernel's ClusterGrid."""
        batch, down, across = self.clusters
        return Struct(
            down=np.uint32(down),
            across=np.uint32(across),
            count=np.uint32(batch * down * across * self.tiles["kBlocks"]),
            side_by_side=np.int32(self.side_by_side),
            down_first=np.int32(self.down_first),
        )

    def is_modelled(self) -> bool:
        """Whether `clocks` holds for it."""
        if self.tiles["kBlocks"] > 2:
            return self.wave_count == 1 and self.shape.k >= _LONG_STEPS * waves.STEP
        lone_warpgroup = self.tiles["BM"] == 64 < self.shape.m
        loops_well = not lone_warpgroup and self.shape.k >= _LOOPING_STEPS * waves.STEP
        return self.wave_count <= (MOST_WAVES if self._loops and loops_well else 1)

    def clocks(self) -> float:
        (batch, m, n, k), tiles, count = self.shape, self.tiles, self.wave_count
        steps = count * ceil_div(ceil_div(k, waves.STEP), tiles["kParts"])
        moving = 2 * batch * (m * k + n * k + m * n) / waves.MEMORY_BYTES_PER_CLOCK
        storing = tiles["BM"] * tiles["BN"] * (_LAST_STORE + _EARLIER_STORE * (count - 1))
        meeting = _SHARING * (tiles["kBlocks"] > 1) + _HALVING * (tiles["kParts"] > 1)
        return _LAUNCH + _slowest(steps * self._step_clocks(), moving) + storing + meeting

    def _step_clocks(self) -> float:
        """A step waits for the tensor cores, for L2, or for TMA."""
        (_, m, n, k), rows, cols = self.shape, self.tiles["BM"], self.tiles["BN"]
        (high, wide), (batch, down, across), count = self.cluster, self.clusters, self.wave_count
        splits = k % 16 > 0  # k counts pairs

        def share(readers: float, along_order: bool, blocks: int) -> float:
            """Of a tile's rows, what L2 sends for one block."""
            readers = max(readers if along_order else readers / count, 1)
            consecutive = along_order and blocks == 1 and readers > 1 and not splits
            return math.pow(readers, _MERGING - 1) * (_NEIGHBOURS if consecutive else 1) / blocks

        sent = min(rows, m) * share(across, not self.down_first, wide)
        sent += cols * share(down, self.down_first, high)
        blocks = batch * down * high * across * wide * self.tiles["kParts"] / count
        sending = _L2_ROW * sent * blocks * (_SPLIT_SECTORS if splits else 1)
        zeros = min(-n % (wide * cols), cols) / count
        receiving = _SM_ROW * (min(rows, m) + cols) + _ZERO_ROW * zeros
        copying = _slowest(sending, receiving) * (_FOURS if high * wide == 4 else 1)
        return _slowest(max(rows * max(cols, PANEL) / 32 + _PROMOTING, _LEAST_STEP), copying)

    @property
    def _room(self) -> int:
        """For so many clusters at once."""
        sms = self.device.sm_count - STRANDED_SMS * (self.tiles["kBlocks"] > 2)
        return max(sms // (self.tiles["kBlocks"] * self.tiles["kParts"]), 1)

    @property
    def _loops(self) -> bool:
        """Whether a block goes on to further tiles. A pair that halves k cannot."""
        return self.wave_count > 1 and self.tiles["kParts"] == 1

    @property
    def _other_bytes(self) -> int:
        return BARRIER_BYTES + self._loops * self.tiles["BM"] // 16 * _STORE_BYTES


def _slowest(*clocks: float) -> float:
    """A little more than the largest, since two that are close get in each other's way."""
    return math.pow(sum(time**6 for time in clocks), 1 / 6)
