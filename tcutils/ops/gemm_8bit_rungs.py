"""The rungs of the 8-bit GEMM. They plan as the 16-bit ones do, with k counted in pairs."""

import functools
from dataclasses import dataclass

from tcutils.ops import gemm_hopper, matrices
from tcutils.ops import gemm_waves as waves
from tcutils.ops.gemm_8bit_fit import Fit
from tcutils.ops.gemm_8bit_product import ByteProduct, int32
from tcutils.ops.gemm_product import Product, Shape, storing
from tcutils.ops.gemm_rung import GemmRung, Layout, Tiles, stage_bytes, tile_count, tile_grid
from tcutils.ops.gemm_split import Split
from tcutils.ops.ladder import Needs, Plan, instance
from tcutils.ops.quantisation_format import int8
from tcutils.runtime.configuration import ceil_div
from tcutils.runtime.devices import OLDEST_CAPABILITY, Device
from tcutils.runtime.dtypes import float8_e4m3, float8_e5m2
from tcutils.sim.types import WARP

FP8 = (float8_e4m3, float8_e5m2)
TENSOR_CORES = Needs({int8: OLDEST_CAPABILITY, **dict.fromkeys(FP8, 89)})

_CROWDED = 4  # skinny blocks for each SM: with more, they are made smaller so as to fit one wave
_LEAST_STEPS = 8  # in a part of k: fewer would not repay the kernel that adds up the parts
_LONG_STEPS = 16  # a tile with so many spends little of its time in starting and storing
_LEAST_STAGES = 4  # of a ring that keeps up
_SWAPPED_WORK = 512  # rows times steps: with less, "skinny" wins by starting sooner
_SWAPPED_BYTES = 110 * 1024  # of stages: two blocks fit on an SM, if need be of different launches


@dataclass(frozen=True, eq=False)
class ByteRung(GemmRung):
    in_words: bool = False  # it takes only int8, as matrices of words and not of pairs

    def parts(self, shape: Shape, device: Device) -> int:
        """Into how many stretches `auto` should split k, so that every SM has a block."""
        blocks = tile_count(self.choose_tiles(shape, device), shape)
        return max(min(device.sm_count // blocks, shape.k // (_LEAST_STEPS * waves.STEP)), 1)

    def launch(self, product: Product, device: Device) -> None:
        with storing(product) as stored:
            assert isinstance(stored, ByteProduct)
            self._launch_bytes(stored, device)

    def _launch_bytes(self, product: ByteProduct, device: Device) -> None:
        tiles = self.choose_tiles(product.shape, device)
        operands = [product.a, product.b.swapaxes(1, 2)]
        formats = () if self.in_words else product.formats
        result_type, result = product.result()
        kernel = instance(self.source, f"gemm_{self.name}", *formats, *tiles.values(), result_type)
        plan = self.plan(tiles, product.shape, device)
        kernel[plan.grid, plan.block, plan.shared_bytes](
            *(matrices.matrix(x.view(int32) if self.in_words else x) for x in operands), result
        )


@dataclass(frozen=True, eq=False)
class HopperByteRung(ByteRung, gemm_hopper.TopRung):
    def parts(self, shape: Shape, device: Device) -> int:
        return waves.fastest(self.tilings, shape, device.sm_count).parts

    def _launch_bytes(self, product: ByteProduct, device: Device) -> None:
        tiles = self._tiles_for(product, device)
        _, a = gemm_hopper.tma_operand(product.a, tiles["BM"])
        _, b = gemm_hopper.tma_operand(product.b.swapaxes(1, 2), tiles["BN"] // tiles["kBlocks"])
        result_type, result = product.result()
        arguments = *product.formats, *tiles.values(), result_type
        kernel = instance(self.source, f"gemm_{self.name}", *arguments)
        plan = self.plan(tiles, product.shape, device)
        kernel.dependent[plan.grid, plan.block, plan.shared_bytes](
            a, b, result, product.shape.k, gemm_hopper.result_map(product.out)
        )


@dataclass(frozen=True, eq=False)
class PromotedRung(HopperByteRung):
    def _tiles_for(self, product: Product, device: Device) -> Tiles:
        """Pairs also pay if L2 cannot hold the operands."""
        tiles = self.choose_tiles(product.shape, device)
        paired = ceil_div(product.shape.m, tiles["BM"]) % tiles["kBlocks"] == 0
        if paired and product.a.nbytes + product.b.nbytes > device.l2_bytes:
            return tiles
        return super()._tiles_for(product, device)


@dataclass(frozen=True, eq=False)
class FittedByteRung(ByteRung):
    def suits(self, product: Product, device: Device) -> bool:
        """Rung 4 is better for many waves, for several of its largest tile, and to split k."""
        fit = _best_fit(self, product.shape, device)
        rival = waves.fastest(_PROMOTED_TILINGS, product.shape, device.sm_count)
        better_split = rival.parts > 2 and rival.clocks < fit.clocks()
        return fit.is_modelled() and fit.stages >= _LEAST_STAGES and not better_split

    def choose_tiles(self, shape: Shape, device: Device) -> Tiles:
        return _best_fit(self, shape, device).tiles

    def parts(self, shape: Shape, device: Device) -> int:
        return 1

    def _launch_bytes(self, product: ByteProduct, device: Device) -> None:
        shape, tiles = product.shape, self.choose_tiles(product.shape, device)
        split = Split.of(shape.k, tiles["kParts"], waves.STEP)
        tiles = {**tiles, "kParts": split.parts}  # a single step cannot be halved
        fit = Fit(tiles, shape, device)
        high, wide = fit.cluster
        a_rows = tiles["BM"] // wide if fit.side_by_side else min(tiles["BM"], shape.m)
        _, a = gemm_hopper.tma_operand(product.a, a_rows)
        _, b = gemm_hopper.tma_operand(product.b.swapaxes(1, 2), tiles["BN"] // high)
        result_type, result = product.result()
        arguments = *product.formats, *tiles.values(), fit.stages, result_type
        kernel = instance(self.source, f"gemm_{self.name}", *arguments)
        plan = self.plan(tiles, shape, device)
        kernel.dependent[plan.grid, plan.block, plan.shared_bytes](
            a, b, result, shape.k, gemm_hopper.result_map(product.out), split.struct(), fit.struct()
        )


@dataclass(frozen=True, eq=False)
class SwappedRung(ByteRung):
    """Its kernel sees the product with the shorter side as m, and splits k itself."""

    def suits(self, product: Product, device: Device) -> bool:
        shape, tiles = _short_first(product.shape), self.choose_tiles(product.shape, device)
        steps, blocks = _steps(shape), tile_count(tiles, shape) * tiles["kParts"]
        # Past 32 rows it gains only by its clusters, or by having two blocks on most SMs.
        gains = tiles["kParts"] > 1 or 1.5 * device.sm_count < blocks <= 2 * device.sm_count
        few_rows = 8 < shape.m <= (64 if gains else 32)
        # A long k is split further by the other rungs, unless these blocks keep memory busy.
        prompt = steps <= _LONG_STEPS * tiles["kParts"] or blocks >= 0.4 * device.sm_count
        return few_rows and prompt and steps * tiles["BM"] >= _SWAPPED_WORK

    def choose_tiles(self, shape: Shape, device: Device) -> Tiles:
        if len(self.tilings) == 1:
            return self.tilings[0]
        shape, sms = _short_first(shape), device.sm_count
        tiles = next((tiles for tiles in self.tilings if tiles["BM"] >= shape.m), self.tilings[-1])
        count = tile_count(tiles, shape)
        if count > 2 * sms:
            return _swapped_tiles(tiles["BM"], 2 * tiles["BN"])
        # Clusters of four crowd on to some SMs and miss others, unless there are plenty to spare.
        parts = 4 if 8 * count <= sms else 2 if 2 * count <= sms else 1
        return {**tiles, "kParts": parts if _steps(shape) >= _LEAST_STEPS else 1}

    def parts(self, shape: Shape, device: Device) -> int:
        return 1

    def _launch_bytes(self, product: ByteProduct, device: Device) -> None:
        shape, tiles = product.shape, self.choose_tiles(product.shape, device)
        order = -1 if shape.n < shape.m else 1
        x, w = (product.a, product.b.swapaxes(1, 2))[::order]
        maps = (gemm_hopper.tma_operand(v, tiles[side])[1] for v, side in ((x, "BM"), (w, "BN")))
        result_type, result = product.result()
        arguments = *product.formats[::order], *tiles.values(), order < 0, result_type
        kernel = instance(self.source, f"gemm_{self.name}", *arguments)
        plan = self.plan(tiles, _short_first(shape), device)
        kernel.dependent[plan.grid, plan.block, plan.shared_bytes](*maps, result, shape.k)


@dataclass(frozen=True, eq=False)
class SkinnyByteRung(ByteRung):
    """Its kernel sees the product with the shorter side as m."""

    def suits(self, product: Product, device: Device) -> bool:
        """Each block reads all of the small operand, so on Hopper tiles soon catch up."""
        shape = _short_first(product.shape)
        tiles_win = device.capability == 90 and self._crowded(shape, device)
        return shape.m <= (16 if tiles_win else 32)

    def _crowded(self, shape: Shape, device: Device) -> bool:
        return tile_count(self.tilings[-1], _short_first(shape)) >= _CROWDED * device.sm_count

    def choose_tiles(self, shape: Shape, device: Device) -> Tiles:
        rows = min(shape.m, shape.n)
        tiles = next((tiles for tiles in self.tilings if tiles["BM"] >= rows), self.tilings[-1])
        smaller = len(self.tilings) > 1 and self._crowded(shape, device)
        return {**tiles, "kWarps": tiles["kWarps"] // 2} if smaller else tiles

    def parts(self, shape: Shape, device: Device) -> int:
        tiles = self.choose_tiles(shape, device)
        turns = shape.k // (tiles["kWarps"] * tiles["BK"])
        return max(
            min(2 * device.sm_count // tile_count(tiles, _short_first(shape)), turns // 4), 1
        )

    def _launch_bytes(self, product: ByteProduct, device: Device) -> None:
        shape, tiles = product.shape, self.choose_tiles(product.shape, device)
        order = -1 if shape.n < shape.m else 1
        result_type, result = product.result()
        arguments = *product.formats[::order], *tiles.values(), result_type
        kernel = instance(self.source, f"gemm_{self.name}", *arguments)
        plan = self.plan(tiles, _short_first(shape), device)
        kernel.dependent[plan.grid, plan.block](
            *map(matrices.matrix, (product.a, product.b.swapaxes(1, 2))[::order]), result, order < 0
        )


@functools.lru_cache(maxsize=256)
def _best_fit(rung: FittedByteRung, shape: Shape, device: Device) -> Fit:
    fits = [Fit(tiles, shape, device) for tiles in rung.tilings]
    return min(filter(Fit.is_modelled, fits), key=Fit.clocks, default=fits[0])


def _short_first(shape: Shape) -> Shape:
    return shape._replace(m=min(shape.m, shape.n), n=max(shape.m, shape.n))


def _steps(shape: Shape) -> int:
    return ceil_div(shape.k, waves.STEP)


def _dp4a_plan(tiles: Tiles, shape: Shape, _: Device) -> Plan:
    threads = tiles["BM"] // tiles["TM"] * tiles["BN"] // tiles["TN"]
    return Plan(tile_grid(shape, tiles["BM"], tiles["BN"]), (threads,))


def _mma_plan(tiles: Tiles, shape: Shape, _: Device) -> Plan:
    warps = tiles["BM"] // tiles["WM"] * tiles["BN"] // tiles["WN"]
    grid = tile_count(tiles, shape) // shape.batch, 1, shape.batch
    return Plan(grid, (warps * WARP,), tiles["kStages"] * stage_bytes(tiles))


def _skinny_plan(tiles: Tiles, shape: Shape, _: Device) -> Plan:
    return Plan(tile_grid(shape, tiles["BM"], tiles["BN"]), (tiles["kWarps"] * WARP,))


def _fitted_plan(tiles: Tiles, shape: Shape, device: Device) -> Plan:
    fit = Fit(tiles, shape, device)
    warps = tiles["BM"] // 16 + 4  # the consumers, and the producer's warpgroup
    return Plan(fit.grid, (warps * WARP,), fit.shared_bytes)


def _swapped_tiles(rows: int, cols: int) -> Tiles:
    sides = {"BM": rows, "BN": cols}
    return {**sides, "kStages": _SWAPPED_BYTES // stage_bytes(sides), "kParts": 1}


def _swapped_plan(tiles: Tiles, shape: Shape, _: Device) -> Plan:
    across, down, batch = tile_grid(shape, tiles["BM"], tiles["BN"])
    warps = tiles["BN"] // 16 + 1  # the consumers, and the producer
    shared_bytes = tiles["kStages"] * stage_bytes(tiles) + gemm_hopper.BARRIER_BYTES
    return Plan((across * tiles["kParts"], down, batch), (warps * WARP,), shared_bytes)


_RINGS = tuple({**ring, "kBand": 16, "kBlocks": 2} for ring in gemm_hopper.RINGS)
# Rung 3 halves a wide tile's results, and 96 columns are no whole number of panels.
_WGMMA_TILINGS = tuple(tiles for tiles in _RINGS if tiles["BN"] != 192)
# A lone warpgroup has nobody to multiply while it promotes, so it gets only the least tile.
_PROMOTED_TILINGS = tuple(tiles for tiles in _RINGS if tiles["BM"] > 64 or tiles["BN"] == 64)
# Past 208 columns a tile is multiplied in halves, and each must be a width that wgmma has.
# Only small tiles wait for L2 so much that they gain by clusters of four.
_FITTED_TILINGS = tuple(
    {"BM": rows, "BN": cols, "kBlocks": blocks, "kParts": parts}
    for blocks, parts in [(1, 1), (2, 1), (1, 2), (4, 1)]
    for rows, widest in [(128, 256), (64, 128), (192, 128)]
    for cols in range(widest, 31, -16)
    if cols != 240 and (blocks < 4 or (cols >= 64 and rows * cols <= 128 * 96))
)

RUNGS: tuple[ByteRung, ...] = (
    ByteRung(
        "dp4a",
        "four products in one instruction, on the CUDA cores",
        "gemm_8bit/01_dp4a.cu",
        Needs({int8: OLDEST_CAPABILITY}),
        Layout.K_MAJOR,
        _dp4a_plan,
        ({"BM": 128, "BN": 128, "BK": 16, "TM": 8, "TN": 8},),
        in_words=True,
    ),
    ByteRung(
        "mma",
        "tensor cores, fed as if each two codes were one 16-bit value",
        "gemm_8bit/02_mma.cu",
        TENSOR_CORES,
        Layout.K_MAJOR,
        _mma_plan,
        tuple(
            {"BM": side, "BN": side, "WM": rows, "WN": cols, "kStages": stages, "kBand": 8}
            for side, rows, cols, stages in [(128, 64, 32, 3), (128, 64, 32, 2), (64, 32, 32, 4)]
        ),
    ),
    HopperByteRung(
        "wgmma",
        "Hopper's pipeline, with a stage that multiplies 8-bit values",
        "gemm_8bit/03_wgmma.cu",
        Needs(dict.fromkeys((int8, *FP8), 90), hopper_only=True),
        Layout.K_MAJOR,
        gemm_hopper.persistent_with_staging,
        _WGMMA_TILINGS,
    ),
    PromotedRung(
        "promoted",
        "fp8 sums move to true fp32 after every 128 values of k",
        "gemm_8bit/04_promoted.cu",
        Needs(dict.fromkeys(FP8, 90), hopper_only=True),
        Layout.K_MAJOR,
        gemm_hopper.persistent_with_staging,
        _PROMOTED_TILINGS,
    ),
    SkinnyByteRung(
        "skinny",
        "for a few rows, read the large operand straight into registers",
        "gemm_8bit/05_skinny.cu",
        TENSOR_CORES,
        Layout.K_MAJOR,
        _skinny_plan,
        tuple({"BM": rows, "BN": 16, "BK": 64, "kWarps": 8} for rows in (8, 16, 32)),
    ),
    SwappedRung(
        "swapped",
        "for some more rows, make them the columns of a narrow wgmma",
        "gemm_8bit/06_swapped.cu",
        Needs(dict.fromkeys(FP8, 90), hopper_only=True),
        Layout.K_MAJOR,
        _swapped_plan,
        tuple(_swapped_tiles(rows, 64) for rows in (16, 32, 48, 64)),
    ),
    FittedByteRung(
        "fitted",
        "for a few waves, a promoted tile that is cut to fit them",
        "gemm_8bit/07_fitted.cu",
        Needs(dict.fromkeys(FP8, 90), hopper_only=True),
        Layout.K_MAJOR,
        _fitted_plan,
        _FITTED_TILINGS,
    ),
)
