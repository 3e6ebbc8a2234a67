"""`tc.ops.append_kv`: new tokens' keys and values, into a cache of either kind."""

from typing import Any

import numpy as np

from tcutils.ops import operands
from tcutils.ops.attention_layout import fits
from tcutils.ops.attention_problem import heads
from tcutils.ops.decoding_cache import Cache, PerSequence
from tcutils.ops.ladder import instance
from tcutils.ops.matrices import CHUNK, overlap
from tcutils.runtime.arrays import empty, on_device
from tcutils.runtime.configuration import ceil_div
from tcutils.runtime.memos import remembered
from tcutils.runtime.values import Array, Struct

_NAME = "append_kv"
_THREADS = 128


@remembered
def append_kv(new_k: Any, new_v: Any, k: Any, v: Any, start: Any, block_table: Any = None) -> None:
    """Store tokens, (batch, kv_heads, tokens, dim), in the caches `k` and `v` from `start` on.

    The caches and `block_table` are as for `decode_attention`. `start` is an integer, or an array
    with one for each sequence. A token whose position or page lies outside the cache is dropped.

    Workspace: a copy of the new tokens if they overlap a cache.
    """
    k, v = _writable("k", k), _writable("v", v)
    new_k, new_v = operands.floats(_NAME, "new_k", new_k), operands.floats(_NAME, "new_v", new_v)
    if not new_k.dtype == new_v.dtype == k.dtype == v.dtype:
        dtypes = ", ".join(str(x.dtype) for x in (new_k, new_v, k, v))
        raise TypeError(f"{_NAME} takes one dtype, but new_k, new_v, k and v are {dtypes}")
    if new_k.ndim != 4 or new_k.shape != new_v.shape:
        raise ValueError(
            f"{_NAME} needs new_k and new_v of one shape, (batch, kv_heads, tokens, dim), "
            f"but got {new_k.shape} and {new_v.shape}"
        )
    batch, _, tokens, _ = new_k.shape
    cache = Cache.of(_NAME, k, v, block_table, batch)
    if new_k.shape[1::2] != k.shape[1::2]:
        raise ValueError(
            f"{_NAME} needs the cache's heads and head size, but new_k has shape {new_k.shape} "
            f"and k {k.shape}"
        )
    room = f"{tokens:,} more into {cache.room}"
    first = PerSequence.of(_NAME, "start", start, batch, cache.capacity - tokens, room)
    if new_k.size:
        _launch(new_k, new_v, cache, first)


def _writable(name: str, cache: Any) -> Array:
    if (array := on_device(cache)) is None:
        raise TypeError(f"the cache {name} must be in device memory; make it with tc.empty")
    if array.size and operands.repeats_elements(array):
        raise ValueError(f"the cache {name} is a broadcast view, which cannot be written")
    return array


def _launch(new_k: Array, new_v: Array, cache: Cache, start: PerSequence) -> None:
    def apart(new: Array) -> Array:
        shared = overlap(new, cache.k) or overlap(new, cache.v)
        return operands.copy(new, empty(new.shape, new.dtype)) if shared else new

    arrays = [apart(new_k), apart(new_v), cache.k, cache.v]
    wide = all(fits(x, aligned=True) for x in arrays)
    word_bytes = CHUNK if wide else new_k.itemsize
    strides = {
        name: np.int64(1 if wide else x.strides[3] // word_bytes)
        for name, x in zip(("new_k", "new_v", "k", "v"), arrays, strict=True)
    }
    word = "uint4" if wide else new_k.dtype
    new_k, new_v, k, v = (x.view(np.complex128) if wide else x for x in arrays)  # 16 bytes each
    kernel = instance("decoding/append.cu", "append_tokens", word)
    kernel.dependent[ceil_div(new_k.size, _THREADS), _THREADS](
        heads(new_k),
        heads(new_v),
        Cache(k, v, cache.table).struct(),
        start.struct(),
        Struct(**strides),
    )
