"""The benchmarks of int4 weights, beside PyTorch's kernel for them."""

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import numpy.typing as npt

from tcutils.bench import peers
from tcutils.bench.experiment import CACHE_MULTIPLE, Comparison
from tcutils.bench.samples import check_of_sample, spread
from tcutils.ops import Quantized, gemm, gemm_int4
from tcutils.ops.quantisation_format import CODES_PER_WORD
from tcutils.runtime.dtypes import DType, bfloat16, int4
from tcutils.runtime.values import Array

_CHECKED_COLUMNS = 256
# Streaming loads may leave their data in L2, so all but tiny weights rotate through much more.
_STREAMING_MULTIPLE, _TINY = 32, 2**22


@dataclasses.dataclass(frozen=True)
class Int4Comparison(Comparison):
    """Its arrays are x, the packed words, our scales, PyTorch's scales and offsets, and the result.

    Any bits are valid codes, so PyTorch reads the same words in its own order.
    """

    @property
    def arrays(self) -> list[tuple[tuple[int, ...], DType]]:
        dtypes = (self.dtype, np.dtype(np.int32), self.dtype, self.dtype, self.dtype)
        return [*zip(self.shapes, dtypes, strict=True)]

    def draw(self, random: np.random.Generator) -> list[npt.NDArray[Any]]:
        x, words, scales, theirs, _ = self.shapes
        return [
            random.standard_normal(x).astype(self.dtype),
            random.integers(-(2**31), 2**31, words, np.int32),
            *(random.uniform(0.1, 0.5, shape).astype(self.dtype) for shape in (scales, theirs)),
        ]

    @property
    def least_bytes(self) -> int:
        return super().least_bytes - math.prod(self.shapes[3]) * self.dtype.itemsize


def _weights(words: Array, scales: Array) -> Quantized:
    group = words.shape[1] * CODES_PER_WORD // len(scales)
    return Quantized(words.view(np.uint32), int4, scales.T, None, 1, group, scales.dtype)


def _ours(rung: str, x: Array, words: Array, scales: Array, _: Array, out: Array) -> None:
    gemm_int4(x, _weights(words, scales).T, rung=rung, out=out)


def _pytorch(x: Any, words: Any, _: Any, scales: Any, out: Any) -> object:
    """It packs 8 rows by up to 128 codes together, and makes its own output."""
    n, k = len(words), x.shape[1]
    width = math.gcd(k, 128)
    packed = words.view(n // 8, k // width, 32, width // 32)
    return peers.pytorch()._weight_int4pack_mm(x, packed, k // len(scales), scales)


def _checker(
    x: npt.NDArray[Any], words: npt.NDArray[Any], scales: npt.NDArray[Any], _: npt.NDArray[Any]
) -> Callable[[Array], None]:
    cols = spread(len(words), _CHECKED_COLUMNS)
    expected = gemm_int4.reference(x, _weights(words[cols], scales[:, cols]).T)
    return check_of_sample(lambda result: result[:, cols], expected)


def comparison(
    m: int, n: int, k: int, group: int = 128, rungs: Sequence[str] = ("auto",)
) -> Comparison:
    return Int4Comparison(
        name=f"gemm_int4/{m}x{n}x{k}",
        title=f"int4, {m} × {n} × {k}, groups of {group}",
        dtype=bfloat16,
        shapes=((m, k), (n, k // CODES_PER_WORD), (k // group, n), (k // group, n, 2), (m, n)),
        flops=gemm.flops(m, n, k),
        ours={rung: functools.partial(_ours, rung) for rung in rungs},
        checker=_checker,
        peers={"PyTorch int4": _pytorch},
        tensor_cores=True,
        cache_multiple=_STREAMING_MULTIPLE if n * k > _TINY else CACHE_MULTIPLE,
    )


CASES = (
    comparison(1, 14336, 4096, rungs=gemm_int4.rungs),
    comparison(4, 14336, 4096),
    comparison(16, 14336, 4096),
    comparison(1, 4096, 14336),
    comparison(1, 4096, 4096),
    comparison(1, 1536, 576, group=64),
    comparison(1, 576, 1536, group=32),
)
