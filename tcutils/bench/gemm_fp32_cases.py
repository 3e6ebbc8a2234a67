"""The GEMM benchmarks in float32."""

import dataclasses
from collections.abc import Callable

from tcutils.bench.experiment import Comparison
from tcutils.bench.gemm_cases import comparison
from tcutils.ops import gemm
from tcutils.ops.gemm_product import float32

_LADDER = (
    "naive",
    "coalesced",
    "tiled",
    "register_tiles",
    "vector_loads",
    "warp_tiles",
    "double_buffer",
)
_TILE_SWEEP = {
    f"block {side}×{side}, thread {tm}×{tn}": gemm.ladder["double_buffer"].with_tiles(
        BM=side, BN=side, TM=tm, TN=tn
    )
    for side, tm, tn in [(32, 4, 4), (64, 4, 4), (64, 8, 8), (128, 8, 8), (128, 16, 8)]
}

_BOTH = ("double_buffer", "auto")


def _by_weights(m: int, n: int, k: int) -> Comparison:
    """With B stored [n][k], as a layer's weights are."""
    usual = comparison(float32, m, n, k, _BOTH, topic="weights")

    def turned(call: Callable[..., object]) -> Callable[..., object]:
        return lambda a, weights, out: call(a, weights.T, out)

    return dataclasses.replace(
        usual,
        title=f"float32, {m} × {n} × {k}, B transposed",
        shapes=((m, k), (n, k), (m, n)),
        ours={name: turned(call) for name, call in usual.ours.items()},
        peers={name: turned(call) for name, call in usual.peers.items()},
        checker=lambda a, weights: usual.checker(a, weights.T),
    )


CASES = (
    comparison(float32, 4096, 4096, 4096, _LADDER),
    comparison(float32, 4096, 4096, 4096, _TILE_SWEEP, topic="tiles"),
    comparison(float32, 4096, 4096, 4096, topic="auto"),
    *(comparison(float32, size, size, size, _BOTH) for size in (512, 1024, 2048, 4095)),
    comparison(float32, 16, 4096, 4096, _BOTH),
    comparison(float32, 64, 128, 9216, _BOTH),
    _by_weights(256, 4096, 4096),
)
