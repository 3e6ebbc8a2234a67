"""The 8-bit GEMM benchmarks. B is stored [n][k], which is cuBLASLt's fastest layout too."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import numpy.typing as npt

from tcutils.bench import peers
from tcutils.bench.experiment import CACHE_MULTIPLE, Comparison
from tcutils.bench.samples import check_of_sample, spread
from tcutils.ops import Quantized, gemm, gemm_8bit
from tcutils.ops.gemm_8bit_product import int32
from tcutils.ops.gemm_product import float32
from tcutils.ops.quantisation_format import RANGES, int8
from tcutils.runtime.dtypes import DType, bfloat16, float8_e4m3
from tcutils.runtime.values import Array

_CHECKED = 128  # rows, and as many columns
_DEVIATIONS = 5  # from zero to the largest code, as min/max calibration gives for normal values
_FEW_ROWS, _FEW_ROWS_CACHE_MULTIPLE = 32, 32  # streaming loads may leave their data in L2


@dataclass(frozen=True)
class CodesComparison(Comparison):
    """Its arrays are a, b, a scale for each, and the result: int32 for int8, and else bfloat16."""

    @property
    def arrays(self) -> list[tuple[tuple[int, ...], DType]]:
        result = int32 if self.dtype == int8 else bfloat16
        return [*zip(self.shapes, (self.dtype, self.dtype, float32, float32, result), strict=True)]

    def draw(self, random: np.random.Generator) -> list[npt.NDArray[Any]]:
        """Codes that fill their range. Smaller ones would draw less power, and so run faster."""
        largest = RANGES[self.dtype][1]
        values = (random.standard_normal(shape, np.float32) for shape in self.shapes[:2])
        codes = ((x * (largest / _DEVIATIONS)).clip(-largest, largest) for x in values)
        scales = (np.full(shape, _DEVIATIONS / largest, np.float32) for shape in self.shapes[2:4])
        return [*(x.astype(self.dtype) for x in codes), *scales]

    def run(self, brief: bool = False) -> dict[str, Any]:
        data = super().run(brief)
        data["roofline"]["tensor_flops"] *= 2  # which is given for 16 bits
        return data


def _ours(rung: str, a: Array, b: Array, a_scale: Array, b_scale: Array, out: Array) -> None:
    def operand(codes: Array, scale: Array) -> Array | Quantized:
        scaled = Quantized(codes, codes.dtype, scale, None, None, None, bfloat16)
        return codes if out.dtype == int32 else scaled

    gemm_8bit(operand(a, a_scale), operand(b, b_scale).T, rung=rung, out=out)


def _cublaslt(fast: bool, a: Any, b: Any, a_scale: Any, b_scale: Any, out: Any) -> None:
    torch = peers.pytorch()
    if a.dtype == torch.int8:
        torch._int_mm(a, b.T, out=out)
    else:
        options = {"out_dtype": out.dtype, "use_fast_accum": fast}
        torch._scaled_mm(a, b.T, a_scale, b_scale, **options, out=out)


def _checker(
    a: npt.NDArray[Any], b: npt.NDArray[Any], a_scale: npt.NDArray[Any], b_scale: npt.NDArray[Any]
) -> Callable[[Array], None]:
    rows, cols = spread(len(a), _CHECKED), spread(len(b), _CHECKED)
    alpha = 1.0 if a.dtype == int8 else a_scale.item() * b_scale.item()
    expected = gemm_8bit.reference(a[rows], b[cols].T, alpha=alpha)
    return check_of_sample(lambda result: result[rows][:, cols], expected)


def comparison(
    dtype: DType, m: int, n: int, k: int, rungs: Sequence[str] = ("auto",), fast: bool = False
) -> Comparison:
    """With `fast`, cuBLASLt does not promote its fp8 sums."""
    short, size = "int8" if dtype == int8 else "fp8", f"{m}" if m == n == k else f"{m}x{n}x{k}"
    result = "int32" if dtype == int8 else "bfloat16"
    return CodesComparison(
        name=f"gemm_8bit/{short}-{size}" + "-fast" * fast,
        title=f"{short} to {result}, {m} × {n} × {k}" + ", cuBLASLt's fast sums" * fast,
        dtype=dtype,
        shapes=((m, k), (n, k), (1, 1), (1, 1), (m, n)),
        flops=gemm.flops(m, n, k),
        ours={rung: functools.partial(_ours, rung) for rung in rungs},
        checker=_checker,
        peers={"cuBLASLt": functools.partial(_cublaslt, fast)},
        tensor_cores=True,
        cache_multiple=_FEW_ROWS_CACHE_MULTIPLE if m <= _FEW_ROWS else CACHE_MULTIPLE,
    )


CASES = (
    comparison(int8, 4096, 4096, 4096, ("dp4a", "mma", "wgmma")),
    comparison(float8_e4m3, 4096, 4096, 4096, ("mma", "promoted")),
    comparison(float8_e4m3, 4096, 4096, 4096, ("wgmma", "promoted"), fast=True),
    comparison(float8_e4m3, 1, 14336, 4096),
    comparison(float8_e4m3, 16, 14336, 4096, ("skinny", "swapped")),
    comparison(float8_e4m3, 1536, 1536, 2048, ("promoted", "fitted")),
    comparison(float8_e4m3, 192, 4096, 4096),
    comparison(float8_e4m3, 256, 14336, 4096),
    comparison(float8_e4m3, 640, 8192, 1024),
    comparison(float8_e4m3, 333, 5120, 13824),
    comparison(float8_e4m3, 8192, 8192, 8192),
    comparison(float8_e4m3, 8192, 3072, 768),
)
