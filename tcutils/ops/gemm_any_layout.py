"""GEMM's general kernel on CUDA cores, and its choice of a tiling and a split."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from tcutils.ops import matrices
from tcutils.ops.gemm_product import Product, Shape, float32
from tcutils.ops.gemm_rung import GemmRung, Layout, Tiles, tile_count, tile_grid
from tcutils.ops.gemm_split import Split, splitting
from tcutils.ops.ladder import Plan, instance
from tcutils.ops.operands import EVERY_CARD
from tcutils.runtime.configuration import ceil_div
from tcutils.runtime.devices import Device
from tcutils.runtime.values import Array
from tcutils.sim.types import WARP

_SCHEDULERS = 4  # on an SM
_RESERVED = 1024  # bytes of shared memory that the driver adds to each block's
_LONG_K = 1024


class _Operand(NamedTuple):
    stored: Array  # row-major float32
    major: str
    width: int  # floats in one copy

    @classmethod
    def of(cls, operand: Array) -> "_Operand":
        """A (batch, m or n, k) array as it lies, or a copy if the kernel cannot read that."""
        flipped = operand.swapaxes(1, 2)
        if operand.dtype == float32 and matrices.is_row_major(operand):
            return cls(operand, "Major::K", 1)
        if operand.dtype != float32 or not matrices.is_row_major(flipped):
            flipped = matrices.row_major(flipped, float32, aligned=True)
        return cls(flipped, "Major::MN", 4 if matrices.has_aligned_rows(flipped) else 1)


@dataclass(frozen=True, eq=False)
class AnyLayoutRung(GemmRung):
    def schedule(self, shape: Shape, device: Device, narrow: bool = False) -> tuple[Tiles, Split]:
        """The tiling and split that should finish first. `narrow`: all copies are of one float."""

        def cost(choice: tuple[Tiles, Split]) -> tuple[bool, bool, float]:
            tiles, split = choice
            too_big = _shared_bytes(tiles) > device.shared_bytes_per_block
            # The largest patch leaves few warps to hide a tile's start and end, or its copies.
            exposed = tiles["TM"] > 8 and (narrow or split.length < _LONG_K)
            return too_big, exposed, _clocks(tiles, split, shape, device)

        choices = ((t, split) for t in self.tilings for split in _splits(t, shape, device))
        return min(choices, key=cost)

    def choose_tiles(self, shape: Shape, device: Device) -> Tiles:
        return self.schedule(shape, device)[0]

    def launch(self, product: Product, device: Device) -> None:
        a, b = _Operand.of(product.a), _Operand.of(product.b.swapaxes(1, 2))
        tiles, split = self.schedule(product.shape, device, narrow=a.width == b.width == 1)
        operands = matrices.matrix(a.stored), matrices.matrix(b.stored)
        with splitting(product, split) as parts:
            result_type, result = parts.result()
            arguments = (a.major, a.width, b.major, b.width, *tiles.values(), result_type)
            kernel = instance(self.source, f"gemm_{self.name}", *arguments)
            plan = self.plan(tiles, parts.shape, device)
            kernel.dependent[plan.grid, plan.block, plan.shared_bytes](
                *operands, result, product.shape.k, split.struct()
            )


def _threads(tiles: Tiles) -> int:
    return tiles["BM"] // tiles["TM"] * (tiles["BN"] // tiles["TN"]) * tiles["kSlices"]


def _shared_bytes(tiles: Tiles) -> int:
    """The padded stages, whose place the slices' sums take at the end."""
    stages = tiles["kStages"] * tiles["BK"] * (tiles["BM"] + 4 + tiles["BN"] + 4)
    sums = tiles["kSlices"] * tiles["BM"] * (tiles["BN"] + 4) if tiles["kSlices"] > 1 else 0
    return max(stages, sums) * float32.itemsize


def _plan(tiles: Tiles, shape: Shape, device: Device) -> Plan:
    grid, shared_bytes = tile_grid(shape, tiles["BM"], tiles["BN"]), _shared_bytes(tiles)
    if device.capability >= 90:
        # Blocks that start early go wherever there is room, and so crowd a few SMs. Ask for so much
        # shared memory that no SM can take more than its share.
        share = ceil_div(math.prod(grid), device.sm_count)
        too_small = (device.shared_bytes_per_block + _RESERVED) // (share + 1) - _RESERVED
        shared_bytes = max(shared_bytes, too_small + 128)
    return Plan(grid, (_threads(tiles),), shared_bytes)


def _splits(tiles: Tiles, shape: Shape, device: Device) -> Iterator[Split]:
    """Up to three parts, or as many as put up to three blocks on each SM."""
    count = tile_count(tiles, shape)
    for few in (1, 2, 3):
        if few == 1 or count < 3 * device.sm_count:
            for parts in (few, max(1, few * device.sm_count // count)):
                yield Split.of(shape.k, parts, tiles["BK"])


def _clocks(tiles: Tiles, split: Split, shape: Shape, device: Device) -> float:
    """The time of the busiest warp scheduler. The constants are fitted to an H100's timings."""
    threads, patch = _threads(tiles), tiles["TM"] * tiles["TN"]
    blocks = ceil_div(tile_count(tiles, shape) * split.parts, device.sm_count)
    if tiles["TM"] > 8:  # such a block is hardly faster alone on an SM than in a pair
        blocks += blocks % 2
    warps = ceil_div(blocks * threads, WARP * _SCHEDULERS)

    reads = tiles["TM"] + tiles["TN"]
    copies = (tiles["BM"] + tiles["BN"]) * tiles["kSlices"] / threads
    each_k = 0.5 * patch + 2.3 * reads + 7.5 * copies
    each_warp = split.length / tiles["kSlices"] * each_k + 22 * patch + 430
    partial_sums = split.parts * shape.batch * shape.m * shape.n
    adding_up = 2600 + 0.4 * partial_sums / device.sm_count if split.parts > 1 else 0
    return (warps + 0.2) * each_warp + adding_up  # the fraction is waiting that no warp hides


_SIZES = ("BM", "BN", "BK", "TM", "TN", "kSlices", "kStages", "kBursts")
_TILINGS = (
    (128, 128, 16, 16, 8, 1, 3, 4),
    (128, 128, 32, 8, 8, 1, 2, 4),
    (64, 64, 16, 8, 8, 1, 3, 2),
    (128, 32, 16, 8, 4, 1, 2, 1),
    (32, 128, 16, 4, 8, 1, 2, 1),
    (64, 64, 32, 8, 8, 2, 3, 2),
    (32, 64, 32, 8, 8, 4, 3, 1),
    (64, 32, 32, 8, 8, 4, 3, 1),
    (32, 32, 32, 8, 4, 2, 3, 1),
    (16, 64, 32, 4, 8, 4, 4, 1),
    (64, 16, 32, 8, 4, 4, 4, 1),
    (16, 32, 64, 4, 4, 8, 3, 1),
)

RUNGS: tuple[GemmRung, ...] = (
    AnyLayoutRung(
        "any_layout",
        "CUDA cores for any layout and any shape",
        "gemm/21_any_layout.cu",
        EVERY_CARD,
        Layout.EITHER,
        _plan,
        tuple(dict(zip(_SIZES, sizes, strict=True)) for sizes in _TILINGS),
    ),
)
