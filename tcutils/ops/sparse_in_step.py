"""How SpMM's rung "in_step" shares out a product, and whether that will be fast."""

from __future__ import annotations

from typing import NamedTuple

from tcutils.ops.sparse_matrix import Csr
from tcutils.runtime.configuration import ceil_div, next_power_of_two
from tcutils.runtime.devices import Device
from tcutils.sim.types import WARP

BATCH = 8  # the strips that a thread has in flight
THREADS = 1024  # the most in a block, which then has all the registers of an SM
_STRIP = 4  # columns
_LINE = 8  # strips in a cache line
_LEVEL_SLACK = 64  # entries
# What "balanced" takes, in turns of this rung's loop over a row: some to start and to add its
# carries, and one for so many products on each SM. Fewer columns than these save it nothing.
_BALANCED_TURNS, _PRODUCTS_PER_TURN, _FEWEST_COLUMNS = 3, 16_000, 32


def is_level(a: Csr) -> bool:
    """Whether the rows of a block will end at nearly the same time."""
    return a.longest_row <= 1.25 * a.nnz / a.shape[0] + _LEVEL_SLACK


def _panels(n: int, lanes: int) -> int:
    return ceil_div(n, lanes * _STRIP)


class InStep(NamedTuple):
    lanes: int  # in a team, each with a strip
    teams: int  # for each row
    panels: int
    waves: float  # how many times its threads would fill the card

    @classmethod
    def of(cls, a: Csr, n: int, device: Device) -> InStep:
        """A row gets half a warp, or a whole one if there is room or if a long row needs it."""

        def shared_out(lanes: int, per_row: int) -> InStep:
            threads = a.shape[0] * per_row * (panels := _panels(n, lanes))
            return cls(lanes, per_row // lanes, panels, threads / (THREADS * device.sm_count))

        lanes = min(next_power_of_two(ceil_div(n, _STRIP)), _LINE)
        whole, half = shared_out(lanes, WARP), shared_out(lanes, WARP // 2)
        if whole.waves <= 1 or not is_level(a):
            return whole
        # Panels of two lines make half as many threads, and read the matrix half as often.
        return shared_out(2 * lanes, WARP // 2) if half.waves > 1 and half.panels % 2 == 0 else half

    def blocks(self, rows: int, device: Device) -> tuple[int, int]:
        """The blocks for each panel and their threads, so that the last wave is full."""
        warps = ceil_div(rows * self.lanes * self.teams, WARP)
        waves = ceil_div(ceil_div(warps * WARP, THREADS) * self.panels, device.sm_count)
        each = ceil_div(warps, waves * device.sm_count // self.panels)
        return ceil_div(warps, each), each * WARP

    def is_prompt(self, a: Csr, n: int, device: Device) -> bool:
        """Whether the longest row would end before the rung "balanced" would."""
        products = a.nnz * max(n, _FEWEST_COLUMNS) / device.sm_count
        turns = a.longest_row / (self.teams * BATCH)
        return turns <= _BALANCED_TURNS + products / _PRODUCTS_PER_TURN
