"""The GEMM benchmarks."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy.typing as npt

from tcutils.bench import peers
from tcutils.bench.experiment import CACHE_MULTIPLE, Comparison
from tcutils.bench.samples import check_of_sample, spread
from tcutils.ops import gemm
from tcutils.ops.gemm_product import float32
from tcutils.ops.gemm_rung import GemmRung
from tcutils.runtime.dtypes import DType, bfloat16
from tcutils.runtime.values import Array

CHECKED_ROWS = 256
# Streaming loads may leave in L2 what the last contender read, and then find it there. A skinny
# product does little else, so its inputs rotate through so much that this cannot matter.
_SKINNY, _SKINNY_CACHE_MULTIPLE = 32, 32


def comparison(
    dtype: DType,
    m: int,
    n: int,
    k: int,
    rungs: Sequence[str] | dict[str, GemmRung] = ("auto",),
    topic: str = "",
) -> Comparison:
    """float32 has B stored [k][n]. 16-bit types have it stored [n][k], as a layer's weights are."""
    transposed = dtype != float32

    def on_stored(call: Callable[..., object], **options: Any) -> Callable[..., object]:
        return lambda a, b, out: call(a, b.T if transposed else b, out=out, **options)

    def checker(a: npt.NDArray[Any], b: npt.NDArray[Any]) -> Callable[[Array], None]:
        rows = spread(m, CHECKED_ROWS)
        expected = gemm.reference(a[rows], b.T if transposed else b)
        return check_of_sample(lambda result: result[rows], expected)

    named = rungs if isinstance(rungs, dict) else {name: name for name in rungs}
    size = f"{m}" if m == n == k else f"{m}x{n}x{k}"
    return Comparison(
        name=f"gemm/{dtype}-{size}" + (topic and f"-{topic}"),
        title=f"{dtype}, {m} × {n} × {k}" + (topic and f", {topic}"),
        dtype=dtype,
        shapes=((m, k), (n, k) if transposed else (k, n), (m, n)),
        flops=gemm.flops(m, n, k),
        ours={name: on_stored(gemm, rung=rung) for name, rung in named.items()},
        checker=checker,
        peers={name: on_stored(peers.matmul(name.lower())) for name in ("cuBLAS", "cuBLASLt")},
        tensor_cores=transposed,
        cache_multiple=_SKINNY_CACHE_MULTIPLE if min(m, n) <= _SKINNY else CACHE_MULTIPLE,
    )


_LADDER = (
    "wmma",
    "mma",
    "cp_async",
    "wgmma",
    "warp_specialized",
    "persistent",
    "tma_store",
    "clusters",
    "deferred_store",
    "early_start",
)

CASES = (
    comparison(bfloat16, 4096, 4096, 4096, _LADDER),
    comparison(bfloat16, 8192, 8192, 8192),
    comparison(bfloat16, 1024, 1024, 1024),
    comparison(bfloat16, 2048, 2048, 2048),
    comparison(bfloat16, 8192, 3072, 768),
    comparison(bfloat16, 4000, 4008, 4040),
    comparison(bfloat16, 16, 14336, 4096),
    comparison(bfloat16, 1, 14336, 4096),
)
