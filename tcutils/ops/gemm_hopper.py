"""GEMM's rungs on Hopper's TMA and wgmma."""

import dataclasses
from dataclasses import dataclass

import numpy as np
import numpy.typing as npt

from tcutils.ops import gemm_waves as waves
from tcutils.ops import matrices
from tcutils.ops.gemm_product import Product, Shape, float16, storing
from tcutils.ops.gemm_rung import GemmRung, Layout, Tiles, stage_bytes, tile_count, tile_grid
from tcutils.ops.gemm_split import Split, splitting
from tcutils.ops.ladder import Needs, Plan, instance
from tcutils.runtime.configuration import ceil_div, even_share
from tcutils.runtime.devices import Device
from tcutils.runtime.dtypes import bfloat16
from tcutils.runtime.values import Array, Struct, TensorMap
from tcutils.sim.types import WARP

_STREAMED = 2**23  # bytes of B, past which the few blocks that share it wait for memory
_ROW_BYTES = 128  # of a swizzled tile
PANEL = 64  # values in such a row
BARRIER_BYTES = 1024  # a ring's, padded to the alignment of its tiles


@dataclass(frozen=True, eq=False)
class HopperRung(GemmRung):
    staged: bool = False  # its results leave through shared memory
    deferred: bool = False  # and first wait in registers
    dependent: bool = False

    def choose_tiles(self, shape: Shape, device: Device) -> Tiles:
        if len(self.tilings) == 1:
            return self.tilings[0]
        return waves.fastest(self.tilings, shape, device.sm_count, split=False).tiles

    def refusal(self, product: Product) -> str | None:
        if self.deferred and product.out.itemsize != 2:
            return f"it stores 16-bit results, not {product.out.dtype}"
        return None

    def launch(self, product: Product, device: Device) -> None:
        with storing(product) as stored:
            self._launch(stored, self._tiles_for(product, device), device)

    def _tiles_for(self, product: Product, device: Device) -> Tiles:
        return self.choose_tiles(product.shape, device)

    def _launch(self, product: Product, tiles: Tiles, device: Device, *more: Struct) -> None:
        a_major, a = tma_operand(product.a, tiles["BM"])
        b_major, b = tma_operand(product.b.swapaxes(1, 2), tiles["BN"] // tiles.get("kBlocks", 1))
        result_type, result = product.result()
        maps = [result_map(product.out)] if self.staged else []
        arguments = product.a.dtype, a_major, b_major, *tiles.values(), result_type
        kernel = instance(self.source, f"gemm_{self.name}", *arguments)
        kernel = kernel.dependent if self.dependent else kernel
        plan = self.plan(tiles, product.shape, device)
        kernel[plan.grid, plan.block, plan.shared_bytes](
            a, b, result, product.shape.k, *maps, *more
        )


@dataclass(frozen=True, eq=False)
class TopRung(HopperRung):
    """It uses clusters only where they pay, and has `auto` cut off a nearly empty last wave."""

    def cut(self, product: Product, device: Device) -> list[Product]:
        # Each half would copy the operand that they share.
        copies = any(_stored(x) is None for x in (product.a, product.b))
        where = None if copies else waves.cut(self.tilings, product.shape, device.sm_count)
        if where is None:
            return [product]
        axis, index = where
        return [
            product.part(*(half if i == axis else slice(None) for i in range(3)))
            for half in (slice(index), slice(index, None))
        ]

    def _tiles_for(self, product: Product, device: Device) -> Tiles:
        tiles = self.choose_tiles(product.shape, device)
        if len(self.tilings) == 1 or _multicast_pays(product, tiles, device):
            return tiles
        return {**tiles, "kBlocks": 1}


@dataclass(frozen=True, eq=False)
class SplitRung(HopperRung):
    parts: int | None = None  # of k. By default, as many as should finish first.

    def suits(self, product: Product, device: Device) -> bool:
        best = waves.fastest(self.tilings, product.shape, device.sm_count)
        return best.parts > 1 or product.out.itemsize != 2

    def launch(self, product: Product, device: Device) -> None:
        shape = product.shape
        if self.parts:
            tiles, parts = self.choose_tiles(shape, device), self.parts
        else:
            _, tiles, parts = waves.fastest(self.tilings, shape, device.sm_count)
        split = Split.of(shape.k, parts, waves.STEP)
        with splitting(product, split) as partial:
            self._launch(partial, tiles, device, split.struct())


def _stored(operand: Array) -> Array | None:
    """The operand or its transpose, whichever TMA can read as it is."""
    return next(filter(matrices.has_aligned_rows, (operand, operand.swapaxes(1, 2))), None)


def _multicast_pays(product: Product, tiles: Tiles, device: Device) -> bool:
    """Clusters take longer to start, and so gain only where copies hold the product back."""
    shape = product.shape
    down = ceil_div(shape.m, tiles["BM"])
    single = tile_count(tiles, shape)
    paired = single // down * (down + down % 2)  # an odd last row of tiles gets idle partners
    if ceil_div(paired, device.sm_count) > ceil_div(single, device.sm_count) or down == 1:
        return False
    streams_b = down in (2, 4) and product.b.nbytes > _STREAMED
    return streams_b or splits_sectors(product.a) or splits_sectors(product.b)


def splits_sectors(operand: Array) -> bool:
    """Whether a row of a tile can start in the middle of a sector, which makes its copy slow."""
    stored = _stored(operand)
    return stored is not None and any(
        n % matrices.SECTOR for n in (stored.data.ptr, stored.strides[1])
    )


def tma_operand(operand: Array, box_rows: int, shares: int = 1) -> tuple[str, Struct]:
    """The Major and the Operand (kernels/core/stage.cuh) of a (batch, m or n, k) array.

    With `shares`, a box is that fraction of the rows of a panel (kernels/gemm/shared_tiles.cuh).
    """
    k_major, stored = matrices.either_way_round(operand)
    box = (1, (box_rows if k_major else PANEL) // shares, PANEL)
    value = Struct(map=TensorMap(stored, box, swizzle=128), batches=np.int32(len(stored)))
    return "Major::K" if k_major else "Major::MN", value


def result_map(out: Array) -> TensorMap | npt.NDArray[np.void]:
    """No map can describe rows that are not aligned, and the kernel then uses none."""
    if matrices.has_aligned_rows(out):
        return TensorMap(out, (1, 16, _ROW_BYTES // out.itemsize), swizzle=128)
    return np.zeros(1, [("bytes", np.uint8, TensorMap.size)])


def _warpgroups(tiles: Tiles, shape: Shape, _: Device) -> Plan:
    """A warpgroup for each 64 rows, and one more as the producer if there is a ring of stages."""
    warpgroups = tiles["BM"] // 64 + ("kStages" in tiles)
    shared_bytes = tiles.get("kStages", 1) * stage_bytes(tiles) + BARRIER_BYTES
    return Plan(tile_grid(shape, tiles["BM"], tiles["BN"]), (warpgroups * 4 * WARP,), shared_bytes)


def _persistent(tiles: Tiles, shape: Shape, device: Device) -> Plan:
    """The fewest blocks that need no more rounds than one block per SM would."""
    size = tiles.get("kBlocks", 1)
    count = tile_count({**tiles, "BM": size * tiles["BM"]}, shape)
    blocks = size * even_share(count, max(device.sm_count // size, 1))
    return dataclasses.replace(_warpgroups(tiles, shape, device), grid=(blocks,))


def persistent_with_staging(tiles: Tiles, shape: Shape, device: Device) -> Plan:
    plan = _persistent(tiles, shape, device)
    staging_bytes = tiles["BM"] * 2 * 128  # two panels of 128-byte rows
    return dataclasses.replace(plan, shared_bytes=plan.shared_bytes + staging_bytes)


HOPPER = Needs({bfloat16: 90, float16: 90}, hopper_only=True)

RINGS = tuple(
    {"BM": rows, "BN": cols, "kStages": stages}
    for rows, cols, stages in [
        (128, 256, 4),
        (128, 192, 4),
        (128, 128, 6),
        (64, 256, 5),
        (128, 64, 8),
        (64, 128, 8),
        (64, 64, 12),
    ]
)
_BANDED_RINGS = tuple({**ring, "kBand": 16} for ring in RINGS)
_CLUSTERS = tuple({**ring, "kBlocks": 2} for ring in _BANDED_RINGS)

RUNGS = (
    HopperRung(
        "wgmma",
        "TMA copies tiles, and wgmma multiplies them in place",
        "gemm/11_wgmma.cu",
        HOPPER,
        Layout.EITHER_ALIGNED,
        _warpgroups,
        ({"BM": 128, "BN": 128},),
    ),
    HopperRung(
        "warp_specialized",
        "a producer and consumers around a ring of stages",
        "gemm/12_warp_specialized.cu",
        HOPPER,
        Layout.EITHER_ALIGNED,
        _warpgroups,
        RINGS[:1],
    ),
    HopperRung(
        "persistent",
        "a block for each SM, looping over tiles",
        "gemm/13_persistent.cu",
        HOPPER,
        Layout.EITHER_ALIGNED,
        _persistent,
        _BANDED_RINGS,
    ),
    HopperRung(
        "tma_store",
        "results drain through TMA in the background",
        "gemm/14_tma_store.cu",
        HOPPER,
        Layout.EITHER_ALIGNED,
        persistent_with_staging,
        _BANDED_RINGS,
        staged=True,
    ),
    HopperRung(
        "clusters",
        "two blocks share their tiles of B by multicast",
        "gemm/15_clusters.cu",
        HOPPER,
        Layout.EITHER_ALIGNED,
        persistent_with_staging,
        _CLUSTERS,
        staged=True,
    ),
    HopperRung(
        "deferred_store",
        "results leave during the next tile's products",
        "gemm/16_deferred_store.cu",
        HOPPER,
        Layout.EITHER_ALIGNED,
        persistent_with_staging,
        _CLUSTERS,
        staged=True,
        deferred=True,
    ),
    TopRung(
        "early_start",
        "start while the kernel before is still ending",
        "gemm/17_early_start.cu",
        HOPPER,
        Layout.EITHER_ALIGNED,
        persistent_with_staging,
        _CLUSTERS,
        staged=True,
        deferred=True,
        dependent=True,
    ),
    SplitRung(
        "split_k",
        "several blocks share a tile, each with a stretch of k",
        "gemm/18_split_k.cu",
        HOPPER,
        Layout.EITHER_ALIGNED,
        persistent_with_staging,
        _BANDED_RINGS,
        staged=True,
        dependent=True,
    ),
)
