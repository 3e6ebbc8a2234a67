"""GEMM's rung whose consumers take turns, and when its hidden epilogue is worth a smaller tile."""

from dataclasses import dataclass, replace

import numpy as np

from tcutils.ops import gemm_hopper, matrices
from tcutils.ops import gemm_waves as waves
from tcutils.ops.epilogues import Finish
from tcutils.ops.gemm_hopper import HOPPER, RINGS, TopRung, persistent_with_staging
from tcutils.ops.gemm_product import Product, Shape, storing
from tcutils.ops.gemm_rung import Layout, Tiles, tile_count
from tcutils.runtime.configuration import ceil_div
from tcutils.runtime.devices import Device
from tcutils.runtime.values import Struct

(_SHARED_TILES,) = (rung for rung in gemm_hopper.RUNGS if rung.name == "early_start")


def clocks_per_value(finish: Finish) -> float:
    """What an epilogue costs an SM that does nothing else, fitted to an H100."""
    calculates = finish.epilogue is not None or finish.activation not in (None, "relu")
    return 0.04 + 0.13 * calculates + 0.25 * (finish.c is not None)


def _ending(tiles: Tiles, finish: Finish) -> float:
    return tiles["BM"] * tiles["BN"] * clocks_per_value(finish)


def shared_tile_clocks(product: Product, device: Device) -> float:
    """The time of rung 17 or 18, whose consumers share a tile and so hide no epilogue."""
    shape, sms = product.shape, device.sm_count
    tiles = waves.fastest(RINGS, shape, sms).tiles
    halves = _SHARED_TILES.cut(product, device)
    multiplying = sum(waves.fastest(RINGS, half.shape, sms).clocks for half in halves)
    return multiplying + _rounds(tiles, shape, sms) * _ending(tiles, product.finish)


@dataclass(frozen=True, eq=False)
class PingPongRung(TopRung):
    def choose_tiles(self, shape: Shape, device: Device) -> Tiles:
        if len(self.tilings) == 1:
            return self.tilings[0]
        sms = device.sm_count
        return min(self.tilings, key=lambda tiles: waves.multiplying_clocks(tiles, 1, shape, sms))

    def clocks(self, product: Product, device: Device) -> float:
        """Only the last tile's epilogue counts."""
        tiles, (rest, _) = self.choose_tiles(product.shape, device), _with_residual_apart(product)
        return waves.clocks(tiles, 1, product.shape, device.sm_count) + _ending(tiles, rest.finish)

    def suits(self, product: Product, device: Device) -> bool:
        return self.clocks(product, device) < shared_tile_clocks(product, device)

    def launch(self, product: Product, device: Device) -> None:
        rest, residual = _with_residual_apart(product)
        tiles = {**self._tiles_for(product, device), "kResidual": starts_from_c(product)}
        with storing(rest) as stored:
            self._launch(stored, tiles, device, residual)

    def cut(self, product: Product, device: Device) -> list[Product]:
        return [product]


def starts_from_c(product: Product) -> bool:
    """Whether the sums can start from beta * c, which is faster than adding it at the end."""
    c = product.finish.c
    whole = c is not None and c.shape[1:] == product.out.shape[1:] and c.itemsize == 2
    return whole and product.finish.alpha == 1 and matrices.has_aligned_rows(c)


def _with_residual_apart(product: Product) -> tuple[Product, Struct]:
    """What is left for the epilogue, and the kernel's Residual."""
    finish, c = product.finish, product.out[:, :0]
    if starts_from_c(product):
        product, c = replace(product, finish=replace(finish, c=None, beta=0.0)), finish.c
    return product, Struct(c=matrices.matrix(c), beta=np.float32(finish.beta))


def _rounds(tiles: Tiles, shape: Shape, sms: int) -> int:
    return ceil_div(tile_count(tiles, shape), sms)


RUNGS = (
    PingPongRung(
        "ping_pong",
        "consumers take turns, so an epilogue hides behind products",
        "gemm/23_ping_pong.cu",
        HOPPER,
        Layout.EITHER_ALIGNED,
        persistent_with_staging,
        tuple(
            {"BM": 128, "BN": cols, "kStages": stages, "kBand": 16, "kBlocks": 2}
            for cols, stages in [(192, 4), (128, 6), (64, 8)]
        ),
        staged=True,
        dependent=True,
    ),
)
