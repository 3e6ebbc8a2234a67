"""The benchmarks of "GEMM in every shape"."""

import dataclasses
from typing import Any

from tcutils.bench import gemm_cases
from tcutils.bench.experiment import Comparison
from tcutils.ops import gemm
from tcutils.ops.gemm_hopper import SplitRung
from tcutils.ops.gemm_product import float32
from tcutils.ops.gemm_rung import GemmRung
from tcutils.runtime.dtypes import bfloat16


def _named(name: str, case: Comparison) -> Comparison:
    return dataclasses.replace(case, name=f"gemm_shapes/{name}")


def _auto(m: int, n: int, k: int) -> Comparison:
    return _named(f"{m}x{n}x{k}", gemm_cases.comparison(bfloat16, m, n, k))


def _in_parts(parts: int) -> GemmRung:
    rung = gemm.ladder["split_k"].with_tiles(BM=64, BN=64, kStages=12)
    assert isinstance(rung, SplitRung)
    return dataclasses.replace(rung, parts=parts)


_PARTS = {f"k in {n} part{'s' * (n > 1)}": _in_parts(n) for n in (1, 2, 4, 8, 9, 16, 64)}
_ONE_MORE: dict[str, Any] = {
    "128 × 256 tiles": gemm.ladder["early_start"].with_tiles(),
    "the best tile": "early_start",
    "auto": "auto",
}

CASES = (
    _named("one_more", gemm_cases.comparison(bfloat16, 2304, 2048, 4096, _ONE_MORE)),
    _named("parts", gemm_cases.comparison(bfloat16, 256, 256, 32768, _PARTS)),
    _auto(1, 4096, 4096),
    _auto(8, 4096, 14336),
    _auto(1, 1536, 576),
    _auto(1, 49152, 576),
    _named("float32-1x4096x4096", gemm_cases.comparison(float32, 1, 4096, 4096)),
    _auto(16, 14336, 4095),
    _auto(4095, 4095, 4095),
    _named("float32-4095x4095x63", gemm_cases.comparison(float32, 4095, 4095, 63)),
    _auto(64, 4096, 4096),
    _auto(256, 256, 32768),
    _auto(768, 768, 4096),
    _auto(1024, 1024, 8192),
)
