"""Chooses the team of threads that holds a row on the chip. See kernels/core/row.cuh."""

from dataclasses import dataclass

from tcutils.ops.matrices import CHUNK
from tcutils.runtime.configuration import ceil_div
from tcutils.runtime.devices import Device
from tcutils.runtime.dtypes import DType
from tcutils.sim.types import WARP

FIRST_WITH_CLUSTERS = 90  # compute capability
_FEW_TURNS, _MANY_TURNS = 4, 8  # packs for each thread, in small teams and in large ones
_SMALL_TEAM = 256  # threads
_WARP_BLOCK = 128  # threads in a block whose teams are warps, or parts of them
_MOST_THREADS = 1024
_LARGEST_CLUSTER = 8  # that every card with clusters can run
_CLUSTER_SHARE = 32 * 1024  # bytes of a row for each block, until the cluster can grow no more
_REDUCTION_BYTES = 3072  # of shared memory, left for the kernel's own use


@dataclass(frozen=True)
class RowPlan:
    """A launch in which each team holds one row."""

    team: str  # its type in C++
    threads: int  # in a block
    turns: int  # the most packs that a thread holds
    rows_per_block: int = 1
    blocks_per_row: int = 1

    @property
    def shared_bytes(self) -> int:
        return self.threads * self.turns * CHUNK

    def is_lone(self, device: Device) -> bool:
        """Whether a block has its SM to itself."""
        return 2 * (self.shared_bytes + _REDUCTION_BYTES) > device.shared_bytes_per_block

    def launch(self, rows: int) -> tuple[int, int, int]:
        """What goes in the brackets of `kernel[...]`."""
        blocks = ceil_div(rows, self.rows_per_block) * self.blocks_per_row
        return blocks, self.threads, self.shared_bytes


def in_block(width: int, dtype: DType, device: Device) -> RowPlan | None:
    """Part of a warp, a warp or a block for each row. None if a block cannot hold one."""
    packs = _packs(width, dtype)
    if packs > WARP * _MANY_TURNS:
        return _in_blocks("BlockTeam", 1, packs, device)
    lanes = next(n for n in (8, 16, WARP) if packs <= n * _FEW_TURNS or n == WARP)
    return RowPlan(f"WarpTeam<{lanes}>", _WARP_BLOCK, ceil_div(packs, lanes), _WARP_BLOCK // lanes)


def in_cluster(
    width: int, dtype: DType, device: Device, count: int | None = None
) -> RowPlan | None:
    """A cluster for each row. None if the card has no clusters, or the largest cannot hold one."""
    if device.capability < FIRST_WITH_CLUSTERS:
        return None
    packs = _packs(width, dtype)
    blocks = _LARGEST_CLUSTER if count and are_few(count, width, dtype, device) else 2
    while blocks < _LARGEST_CLUSTER and packs * CHUNK > blocks * _CLUSTER_SHARE:
        blocks *= 2
    return _in_blocks(f"ClusterTeam<{blocks}>", blocks, packs, device)


def are_few(count: int, width: int, dtype: DType, device: Device) -> bool:
    """Whether a block for each of `count` rows would leave most SMs idle, and for long."""
    return 4 * count <= device.sm_count and width * dtype.itemsize >= _CLUSTER_SHARE


def best(width: int, dtype: DType, device: Device, count: int | None = None) -> RowPlan | None:
    """A block, if two fit on an SM and the rows are not few. None if the chip cannot hold one."""
    block = in_block(width, dtype, device)
    roomy = block and not block.is_lone(device)
    if roomy and not (count and are_few(count, width, dtype, device)):
        return block
    return in_cluster(width, dtype, device, count) or block


def _packs(width: int, dtype: DType) -> int:
    return width * dtype.itemsize // CHUNK


def _in_blocks(team: str, blocks: int, packs: int, device: Device) -> RowPlan | None:
    share = ceil_div(packs, blocks)
    wanted = max(min(share // _FEW_TURNS, _SMALL_TEAM), share // _MANY_TURNS, 2 * WARP)
    threads = min(ceil_div(wanted, WARP) * WARP, _MOST_THREADS)
    plan = RowPlan(team, threads, ceil_div(share, threads), blocks_per_row=blocks)
    return plan if plan.shared_bytes + _REDUCTION_BYTES <= device.shared_bytes_per_block else None
