"""The benchmarks of attention's forward pass."""

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import numpy.typing as npt

from tcutils.bench import peers
from tcutils.bench.experiment import Comparison
from tcutils.bench.samples import check_of_slices
from tcutils.ops.attention_operator import attention
from tcutils.ops.attention_problem import AttentionRung
from tcutils.ops.attention_rungs import tuned
from tcutils.ops.attention_split import FloatTiles, with_splits
from tcutils.runtime.dtypes import DType, bfloat16
from tcutils.runtime.errors import Unsupported
from tcutils.runtime.values import Array

# The names that PyTorch has for them.
LIBRARIES = {"cuDNN": "CUDNN_ATTENTION", "FlashAttention-2": "FLASH_ATTENTION"}
_FOR_FLOAT32 = {
    "PyTorch, unfused": "MATH",
    "PyTorch, 3 × TF32": "EFFICIENT_ATTENTION",  # each float32 product is three on tensor cores
}
_BACKENDS = LIBRARIES | _FOR_FLOAT32
_CHECKED_QUERIES = 48


def library(name: str, causal: bool) -> Callable[..., Any]:
    """One of PyTorch's backends, as a function of the tensors q, k and v."""

    def run(q: Any, k: Any, v: Any, *_: Any) -> Any:
        nn = peers.pytorch().nn
        with nn.attention.sdpa_kernel(getattr(nn.attention.SDPBackend, _BACKENDS[name])):
            try:
                return nn.functional.scaled_dot_product_attention(
                    q, k, v, is_causal=causal, enable_gqa=q.shape[1] != k.shape[1]
                )
            except RuntimeError as error:
                raise Unsupported(f"{name} cannot run here: {error}") from error

    return run


def _checker(causal: bool, *inputs: npt.NDArray[Any]) -> Callable[[Array], None]:
    """Samples the first, the middle and the last queries, each in another head."""
    q, k, v = inputs
    (batch, heads, queries, _), samples = q.shape, []
    count, group = min(_CHECKED_QUERIES, queries), heads // k.shape[1]
    for fraction in (0, 0.45, 1):
        b, h, row = (int(fraction * last) for last in (batch - 1, heads - 1, queries - count))
        keys = np.s_[b : b + 1, h // group : h // group + 1]
        rows = np.s_[b : b + 1, h : h + 1, row : row + count]
        samples.append((rows, attention.reference(q[rows], k[keys], v[keys], causal, None, row)))
    return check_of_slices(samples)


def comparison(
    batch: int,
    heads: int,
    length: int,
    dim: int,
    rungs: Sequence[str] | Mapping[str, str | AttentionRung] = ("auto",),
    *,
    causal: bool = False,
    kv_heads: int = 0,
    dtype: DType = bfloat16,
    libraries: Sequence[str] = tuple(LIBRARIES),
    topic: str = "",
) -> Comparison:
    def run(q: Array, k: Array, v: Array, out: Array, rung: str | AttentionRung) -> None:
        attention(q, k, v, causal, rung=rung, out=out)

    queries, keys = (batch, heads, length, dim), (batch, kv_heads or heads, length, dim)
    named = rungs if isinstance(rungs, Mapping) else {name: name for name in rungs}
    remarks = [*["causal"] * causal, *["grouped"] * bool(kv_heads), *[topic] * bool(topic)]
    return Comparison(
        name="-".join([f"attention/{dtype}", "x".join(map(str, queries)), *remarks]),
        title=", ".join([str(dtype), " × ".join(map(str, queries)), *remarks]),
        dtype=dtype,
        shapes=(queries, keys, keys, queries),
        flops=4 * math.prod(queries) * length // (2 if causal else 1),
        ours={name: functools.partial(run, rung=rung) for name, rung in named.items()},
        checker=functools.partial(_checker, causal),
        peers={name: library(name, causal) for name in libraries},
        tensor_cores=dtype != np.float32,
    )


# The top rung of cards other than Hopper, beside the library that has the same instructions.
_portable = functools.partial(
    comparison, rungs=["cp_async"], libraries=["FlashAttention-2"], topic="rung4"
)

_FLOAT32_LADDER: dict[str, str | AttentionRung] = {
    "tiled": "tiled",
    "split_float": with_splits(FloatTiles(128), 1),
    "auto": "auto",
}
_in_float32 = functools.partial(
    comparison, rungs=_FLOAT32_LADDER, dtype=np.dtype(np.float32), libraries=[*_FOR_FLOAT32]
)

_TUNINGS = {
    "block 64, warp 16": tuned(64, 16, lazy=False),
    "block 128, warp 16": tuned(128, 16, lazy=False),
    "block 128, warp 32": tuned(128, 32, lazy=False),
    "and fading lazily": tuned(128, 32),
}

CASES = (
    comparison(4, 16, 4096, 128),
    comparison(4, 16, 4096, 128, causal=True),
    comparison(16, 12, 1024, 64, causal=True),
    comparison(2, 16, 4096, 128, attention.rungs, topic="ladder"),
    _portable(2, 16, 4096, 128, rungs=_TUNINGS, topic="tuning"),
    comparison(2, 32, 4096, 128, causal=True, kv_heads=8, dtype=np.dtype(np.float16)),
    comparison(2, 8, 4096, 256),
    comparison(4, 16, 2048, 96, causal=True),
    comparison(64, 12, 197, 64),
    _portable(4, 16, 4096, 128, causal=True),
    _portable(16, 12, 1024, 64, causal=True),
    _portable(2, 8, 4096, 256),
    _in_float32(4, 8, 1024, 64),
    _in_float32(4, 16, 1024, 128),
)
