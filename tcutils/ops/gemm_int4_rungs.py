"""The rungs for int4 weights, and how each cuts a product into blocks."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from tcutils.ops import matrices
from tcutils.ops.epilogues import Finish
from tcutils.ops.gemm_hopper import HOPPER
from tcutils.ops.gemm_product import float32
from tcutils.ops.gemm_rung import TENSOR_CORES
from tcutils.ops.ladder import Rung, instance
from tcutils.ops.operands import EVERY_CARD
from tcutils.ops.quantisation_decode import Int4Arrays
from tcutils.ops.quantisation_format import CODES_PER_CHUNK, Quantized
from tcutils.runtime.configuration import ceil_div, even_share
from tcutils.runtime.devices import Device
from tcutils.runtime.kernel import Kernel
from tcutils.runtime.values import Array, Struct, TensorMap
from tcutils.sim.types import WARP, round_up

_PATCH = 128  # values of k that a warp of rungs 3 and 4 takes at a time
_STAGE = 512  # BK of rung 4
_FEW_ROWS = 8  # which one instruction takes
_HALF_SM = 113 * 1024  # bytes of shared memory for each of two blocks on a Hopper SM
_UNCROWDED = 120 * 1024  # which stops two blocks from taking the first SM that comes free
_IN_FLIGHT = 80 * 1024  # bytes of codes for an SM, with a few rows. A deeper ring is slower.
_STAGED_GROUPS = (32, 64, 128)


class Sizes(NamedTuple):
    m: int  # of the whole batch
    n: int
    k: int

    @classmethod
    def of(cls, a: Array, b: Quantized) -> Sizes:
        return cls(math.prod(a.shape[:-1]), b.shape[1], b.shape[0])


@dataclass(frozen=True)
class Int4Product:
    """out = finish(x @ w.T). `x` is one matrix of aligned rows, which `out` splits into a batch."""

    x: Array
    w: Int4Arrays
    out: Array
    finish: Finish
    sizes: Sizes

    def kernel(self, rung: Rung, *sizes: int) -> tuple[Kernel, Struct]:
        """The rung's kernel for these sizes, and the Result to give it."""
        result_type, result = self.finish.result(self.out)
        arguments: tuple[Any, ...] = self.x.dtype, self.w.zero_points is not None, *sizes
        return instance(rung.source, f"int4_{rung.name}", *arguments, result_type), result


@dataclass(frozen=True, eq=False)
class Int4Rung(Rung):
    launch: Callable[[Int4Rung, Int4Product, Device], None]
    refusal: Callable[[Quantized], str | None] = lambda _: None
    suits: Callable[[Sizes, Quantized, Device], bool] = lambda *_: True


def _gemv(rung: Int4Rung, product: Int4Product, _: Device) -> None:
    sizes, cols, warps = product.sizes, 4, 4
    kernel, result = product.kernel(rung, cols)
    launch = kernel.dependent[(ceil_div(sizes.n, cols * warps), sizes.m), warps * WARP]
    launch(matrices.matrix(product.x), product.w.struct(), result)


def _mma(rung: Int4Rung, product: Int4Product, device: Device) -> None:
    m, n, k = product.sizes
    rows = 8 if m <= 8 else 16 if m <= 16 else 32
    # A wider block fetches X less often, but there are fewer blocks.
    blocks_per_sm = n // 32 / device.sm_count
    cols = 32 if m > 2 and blocks_per_sm >= (3 if rows == 8 else 0.9) else 16
    if rows == 32 and blocks_per_sm >= 3:
        cols = 64
    resident = 256 // rows  # the warps that fit on an SM, by their registers
    if cols > 16 and product.w.zero_points is not None:
        resident = min(resident, 16)
    most_warps = min(resident, 4 if cols == 64 else 16)  # whose totals fit any card
    kernel, result = product.kernel(rung, rows, cols, most_warps * WARP, resident // most_warps)

    # As many warps as leave all the blocks in one wave, and of those as few as take no longer.
    grid, patches = (ceil_div(n, cols), ceil_div(m, rows)), ceil_div(k, _PATCH)
    warps = min(max(resident // ceil_div(math.prod(grid), device.sm_count), 4), most_warps)
    warps = even_share(patches, warps)
    totals = rows * (cols + 4) * float32.itemsize  # bytes for each warp
    launch = kernel.dependent[grid, warps * WARP, warps * totals]
    launch(matrices.matrix(product.x), product.w.struct(), result)


class _StagedTile(NamedTuple):
    """BM, BN, WN and kSlices of rung 4."""

    rows: int
    cols: int
    warp_cols: int
    slices: int

    def grid(self, sizes: Sizes) -> tuple[int, int]:
        return ceil_div(sizes.n, self.cols), ceil_div(sizes.m, self.rows)

    def shares_sms(self, sizes: Sizes, device: Device) -> bool:
        """With a few rows, a second wave runs beside the first."""
        return sizes.m <= _FEW_ROWS and self.grid(sizes)[0] > device.sm_count

    def busy(self, sizes: Sizes, device: Device) -> float:
        """The share of the SMs that its waves keep busy."""
        waves = math.prod(self.grid(sizes)) / device.sm_count
        return waves / max(math.ceil(waves), 1)

    def stage_bytes(self, group: int) -> int:
        """Codes, scales, zero points and X, padded, and then the stage's two barriers."""
        size = self.cols * (_STAGE // 2 + 3 * (_STAGE // group)) + self.rows * _STAGE * 2
        return round_up(size, 1024) + 16


def _staged_tile(sizes: Sizes, device: Device) -> _StagedTile:
    """The widest tile that leaves nearly the fewest SMs idle."""
    if sizes.m <= _FEW_ROWS:  # a narrower warp costs little more of X, and allows more widths
        rows, near = 1 << (sizes.m - 1).bit_length(), 0.95
        tiles = [_StagedTile(rows, cols, 16, 2 if cols > 64 else 4) for cols in range(128, 31, -16)]
    else:
        rows, near = 16 if sizes.m <= 16 else 32, 0.85
        tiles = [_StagedTile(rows, cols, 32, 4) for cols in (128, 96, 64)]
    best = max(tile.busy(sizes, device) for tile in tiles)
    return next(tile for tile in tiles if tile.busy(sizes, device) >= near * best)


def _shared_x(rung: Int4Rung, product: Int4Product, device: Device) -> None:
    (m, _, k), x, w = product.sizes, product.x, product.w
    rows, cols, warp_cols, slices = tile = _staged_tile(product.sizes, device)
    groups, stage = _STAGE // w.group, tile.stage_bytes(w.group)
    if m > _FEW_ROWS:
        stages, least_bytes = device.shared_bytes_per_block // stage, 0
    elif tile.shares_sms(product.sizes, device):
        stages, least_bytes = _HALF_SM // stage, 0
    else:
        stages, least_bytes = ceil_div(_IN_FLIGHT, cols * _STAGE // 2), _UNCROWDED

    def parameters(array: Array) -> TensorMap:
        aligned = matrices.row_major(array, array.dtype, aligned=True)
        return TensorMap(aligned, (1, groups, cols))

    pieces = x[0].reshape(m, -1, CODES_PER_CHUNK).swapaxes(0, 1)
    scales = parameters(w.scales)
    maps = Struct(
        x=TensorMap(pieces, (_STAGE // CODES_PER_CHUNK, min(m, rows), CODES_PER_CHUNK)),
        words=TensorMap(w.words, (1, cols, 32), swizzle=128),
        scales=scales,
        zero_points=scales if w.zero_points is None else parameters(w.zero_points),
    )
    kernel, result = product.kernel(rung, w.group, *tile, stages)
    warps, shared_bytes = cols // warp_cols * slices + 1, max(stages * stage, least_bytes)
    launch = kernel.dependent[tile.grid(product.sizes), warps * WARP, shared_bytes]
    launch(maps, result, ceil_div(k, _STAGE))


def _refuses_shared_x(b: Quantized) -> str | None:
    return None if b.group in _STAGED_GROUPS else f"it takes groups of 32, 64 or 128, not {b.group}"


def _suits_shared_x(sizes: Sizes, b: Quantized, device: Device) -> bool:
    """It needs several stages' worth of k, and a block for most SMs."""
    tile = _staged_tile(sizes, device)
    if sizes.m > _FEW_ROWS:
        return sizes.k >= 4 * _STAGE and tile.busy(sizes, device) >= 0.6
    # With little to share, it gains only with wide blocks, all resident at once.
    assert b.group is not None
    if tile.shares_sms(sizes, device):
        three_stages = 3 * tile.stage_bytes(b.group) <= _HALF_SM
        fits = tile.cols > 64 and three_stages and tile.grid(sizes)[0] <= 2 * device.sm_count
    else:
        fits = tile.cols > 64 or (tile.cols == 64 and sizes.k >= 12 * _STAGE)
    return fits and sizes.k >= 6 * _STAGE and tile.busy(sizes, device) >= 0.85


RUNGS = (
    Int4Rung("plain", "convert each code to a float", "gemm_int4/01_plain.cu", EVERY_CARD, _gemv),
    Int4Rung(
        "bit_tricks",
        "build the floats' bits directly, two at a time",
        "gemm_int4/02_bit_tricks.cu",
        EVERY_CARD,
        _gemv,
    ),
    Int4Rung(
        "mma", "give the pairs to the tensor cores", "gemm_int4/03_mma.cu", TENSOR_CORES, _mma
    ),
    Int4Rung(
        "shared_x",
        "wide blocks that share X, fed by TMA",
        "gemm_int4/04_shared_x.cu",
        HOPPER,
        _shared_x,
        _refuses_shared_x,
        _suits_shared_x,
    ),
)
