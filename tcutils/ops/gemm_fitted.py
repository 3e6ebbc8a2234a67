"""GEMM's rung whose tile is cut to fit the product, and when it beats the persistent kernels."""

import functools
import math
from dataclasses import dataclass, replace

import numpy as np

from tcutils.ops import gemm_fit as fit
from tcutils.ops import gemm_ping_pong, matrices
from tcutils.ops import gemm_waves as waves
from tcutils.ops.gemm_hopper import (
    BARRIER_BYTES,
    HOPPER,
    PANEL,
    RINGS,
    result_map,
    splits_sectors,
    tma_operand,
)
from tcutils.ops.gemm_product import Product, Shape, storing
from tcutils.ops.gemm_rung import GemmRung, Layout, Tiles, tile_count
from tcutils.ops.gemm_split import Split, splitting
from tcutils.ops.ladder import Plan, instance
from tcutils.runtime.configuration import ceil_div
from tcutils.runtime.devices import Device
from tcutils.runtime.values import Struct
from tcutils.sim.types import WARP

(_PING_PONG,) = gemm_ping_pong.RUNGS
_DEEP_K, _DEEP_RESULT = 1536, 1_700_000  # the least k and the most values of a deep product
_MUST_GAIN = 0.99
_SMALL_TILES_WAIT = 1.05  # for L2, which the persistent kernels' model leaves out
# Clocks for each value of a residual: here, and as rung 23 loads it.
_RING_RESIDUAL, _LOADED_RESIDUAL = 0.03, 0.15


@dataclass(frozen=True, eq=False)
class FittedRung(GemmRung):
    def suits(self, product: Product, device: Device) -> bool:
        shape = product.shape
        # Unaligned rows would take a tile's last columns value by value.
        if not matrices.has_aligned_rows(product.out):
            return False
        if _is_deep(product):
            return True  # only this rung has the clusters for it
        _, rival, parts = waves.fastest(RINGS, shape, device.sm_count)
        small_rival = rival is not RINGS[0] and parts <= 2
        if small_rival and tile_count(rival, shape) * parts <= device.sm_count:
            return True  # this rung has that tile too, and a faster loop for it
        clocks, tiles, stretches = _best(self, _problem(product), device)
        if stretches > 1:
            return True  # rung 18 would split k too, but with fewer tiles and no pairs
        count = fit.wave_count(tiles, shape, device)
        # The largest tile, either way round, is one that rung 17 fills a wave with as well.
        fits_better = parts <= 2 and {tiles["BM"], tiles["BN"]} != {128, 256}
        margin = _SMALL_TILES_WAIT if fits_better and count == 1 else _MUST_GAIN
        return count <= fit.MOST_WAVES and clocks < margin * _persistent_clocks(product, device)

    def refusal(self, product: Product) -> str | None:
        if product.shape.k <= waves.STEP and all(tiles["kParts"] > 1 for tiles in self.tilings):
            return f"a k of {product.shape.k} is too short to halve"
        return None

    def launch(self, product: Product, device: Device) -> None:
        shape, problem = product.shape, _problem(product)
        _, tiles, stretches = _best(self, problem, device)
        stages, stage_bytes = fit.ring(tiles, problem.b_k_major, device)
        a_rows = tiles["BM"] if tiles["kAcross"] > 1 else min(tiles["BM"], shape.m)
        a_major, a = tma_operand(product.a, a_rows, tiles["kAcross"])
        b_major, b = tma_operand(product.b.swapaxes(1, 2), tiles["BN"], tiles["kBlocks"])
        rest, residual = product, Struct(c=a, beta=np.float32(0))  # any map will do, if unused
        if _adds_through_ring(product) and tiles["BN"] >= PANEL and stretches == 1:
            rest, residual = _with_residual_apart(product)
        split = Split.of(shape.k, stretches * tiles["kParts"], waves.STEP)
        with splitting(rest, split) if stretches > 1 else storing(rest) as stored:
            plan = self.plan(tiles, stored.shape, device)
            result_type, result = stored.result()
            arguments = product.a.dtype, a_major, b_major, *tiles.values(), stages, result_type
            kernel = instance(self.source, f"gemm_{self.name}", *arguments)
            kernel.dependent[plan.grid, plan.block, stages * stage_bytes + BARRIER_BYTES](
                a, b, result, shape.k, result_map(stored.out), split.struct(), residual
            )


@functools.lru_cache(maxsize=256)
def _best(rung: FittedRung, problem: fit.Problem, device: Device) -> waves.Choice:
    allowed = [tiles for tiles in rung.tilings if fit.allows(tiles, problem, device)]
    choices = (
        waves.Choice(fit.split_clocks(tiles, stretches, problem, device), tiles, stretches)
        for tiles in allowed or rung.tilings
        for stretches in fit.stretch_counts(tiles, problem.shape, device)
    )
    return min(choices, key=lambda choice: choice.clocks)


def _problem(product: Product) -> fit.Problem:
    operands = product.a, product.b.swapaxes(1, 2)
    a_k_major, b_k_major = map(matrices.is_read_along_k, operands)
    finish, extra = product.finish, 0.0
    if _adds_through_ring(product):
        finish, extra = replace(finish, c=None), _RING_RESIDUAL
    ending = gemm_ping_pong.clocks_per_value(finish) + extra
    unaligned = any(map(splits_sectors, operands))
    return fit.Problem(product.shape, a_k_major, b_k_major, unaligned, ending, _is_deep(product))


def _is_deep(product: Product) -> bool:
    return product.shape.k >= _DEEP_K and product.out.size <= _DEEP_RESULT


def _adds_through_ring(product: Product) -> bool:
    return gemm_ping_pong.starts_from_c(product) and product.out.dtype == product.a.dtype


def _with_residual_apart(product: Product) -> tuple[Product, Struct]:
    """What is left for the epilogue, and the kernel's RingResidual."""
    finish, c = product.finish, product.finish.c
    assert c is not None
    _, operand = tma_operand(c if c.strides[0] else c[:1], PANEL)
    rest = replace(product, finish=replace(finish, c=None, beta=0.0))
    return rest, Struct(c=operand, beta=np.float32(finish.beta))


def _persistent_clocks(product: Product, device: Device) -> float:
    """The time of the fastest of rungs 17, 18 and 23."""
    shared = gemm_ping_pong.shared_tile_clocks(product, device)
    in_turns = _PING_PONG.clocks(product, device)
    if gemm_ping_pong.starts_from_c(product):
        in_turns += _LOADED_RESIDUAL * math.prod(product.out.shape) / device.sm_count
    return min(shared, in_turns)


def _plan(tiles: Tiles, shape: Shape, _: Device) -> Plan:
    """Its shared memory depends on B's layout too, and so is left to the launch."""
    consumers = 2 if tiles["BM"] == 256 else ceil_div(tiles["BM"], 64)
    return Plan(fit.grid(tiles, shape), ((consumers + 1) * 4 * WARP,))


# The widest tile of each height is all that the registers and four stages have room for.
_WIDEST = {128: 256, 64: 256, 192: 192, 256: 192}
# Blocks down, across, and along k.
_CLUSTERS = (1, 1, 1), (2, 1, 1), (1, 2, 1), (1, 1, 2), (4, 1, 1), (8, 1, 1), (4, 2, 1), (2, 4, 1)
_TILINGS = tuple(
    {"BM": rows, "BN": cols, "kBlocks": high, "kAcross": wide, "kParts": parts}
    for high, wide, parts in _CLUSTERS
    for rows, widest in _WIDEST.items()
    for cols in range(widest, 31, -16)
    if high * wide <= 2 or rows * cols <= 128 * 128  # larger tiles hardly wait for L2
)

RUNGS = (
    FittedRung(
        "fitted",
        "a tile that is cut to fit the wave",
        "gemm/24_fitted.cu",
        HOPPER,
        Layout.EITHER_ALIGNED,
        _plan,
        _TILINGS,
    ),
)
