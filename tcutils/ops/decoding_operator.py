"""`tc.ops.decode_attention`: its arguments, and the reference."""

from __future__ import annotations

from typing import Any

import numpy as np
import numpy.typing as npt

from tcutils.ops import attention_reference, attention_split, operands
from tcutils.ops.attention_arguments import of_one_dtype, scale_of, unmet_by_heads
from tcutils.ops.attention_layout import readable, writable
from tcutils.ops.attention_problem import Problem
from tcutils.ops.checking import Expected, Widened, check, poisoned
from tcutils.ops.decoding_cache import Cache, PerSequence
from tcutils.ops.decoding_rungs import LONGEST_GRID_AXIS, RUNGS, WIDEST, DecodingRung, Step, choose
from tcutils.ops.ladder import Operator, name_of
from tcutils.runtime import backend
from tcutils.runtime.arrays import to_numpy
from tcutils.runtime.configuration import ceil_div
from tcutils.runtime.memos import remembered
from tcutils.runtime.values import Array


class DecodeAttention(Operator[DecodingRung]):
    def __init__(self) -> None:
        super().__init__("decode_attention", [*RUNGS.values()])

    @remembered
    def __call__(
        self,
        q: Any,
        k: Any,
        v: Any,
        lengths: Any = None,
        block_table: Any = None,
        scale: float | None = None,
        *,
        rung: str | DecodingRung = "auto",
        out: Any = None,
    ) -> Array:
        """Attention of one new query for each sequence to the first `lengths` tokens of its cache.

        `q` is (batch, heads, dim) or (batch, heads, 1, dim). `k` and `v` are (batch, kv_heads,
        capacity, dim), or (pages, kv_heads, page_size, dim) with a `block_table` that lists each
        sequence's pages. A length of 0 gives zeros. A sequence whose length or pages lie outside
        the cache gets NaN, and nothing is read there.

        Workspace: 8 bytes for each element of the result and each split of the keys (for the rung
        "balanced", see the reference page); a copy of any array whose rows are not whole, aligned
        chunks of 16 bytes.
        """
        q, k, v = of_one_dtype(self.name, q, k, v)
        if q.ndim != 3 and (q.ndim != 4 or q.shape[2] != 1):
            raise ValueError(
                f"{self.name} takes one query for each sequence, as (batch, heads, dim) or "
                f"(batch, heads, 1, dim), but q has shape {q.shape}. For more, use attention."
            )
        cache = Cache.of(self.name, k, v, block_table, len(q))
        self._check_heads(q.shape, k.shape)
        lengths = cache.capacity if lengths is None else lengths
        used = PerSequence.of(self.name, "lengths", lengths, len(q), cache.capacity, cache.room)
        factor = scale_of(self.name, scale, q.shape[-1])
        result = operands.output(self.name, out, q.shape, q.dtype)
        named = None if rung == "auto" else self.resolve(rung, q.dtype, backend.device())
        if q.size:
            _run(q, cache, used, factor, result, named)
        return result if out is None else out

    def _check_heads(self, q: tuple[int, ...], k: tuple[int, ...]) -> None:
        if unmet := unmet_by_heads(q, k):
            needed = unmet
        elif k[3] > WIDEST:
            needed = f"a head size of at most {WIDEST:,}"
        elif k[1] > LONGEST_GRID_AXIS:
            needed = f"at most {LONGEST_GRID_AXIS:,} key heads"
        else:
            return
        raise ValueError(f"{self.name} needs {needed}, but q has shape {q} and k {k}")

    @staticmethod
    def reference(
        q: Any,
        k: Any,
        v: Any,
        lengths: Any = None,
        block_table: Any = None,
        scale: float | None = None,
    ) -> Expected:
        """The same in float64, for `tc.ops.check`."""
        q, k, v = map(to_numpy, (q, k, v))
        table = np.arange(len(q))[:, None] if block_table is None else to_numpy(block_table)
        (kv_heads, page_size, dim), capacity = k.shape[1:], table.shape[1] * k.shape[2]
        lengths = np.broadcast_to(capacity if lengths is None else to_numpy(lengths), len(q))
        values, slack = np.full(q.shape, np.nan), np.zeros(q.shape)
        for sequence, length in enumerate(lengths.tolist()):
            pages = table[sequence, : ceil_div(length, max(page_size, 1))]
            if q.size and 0 <= length <= capacity and ((pages >= 0) & (pages < len(k))).all():
                keys, vals = (x[pages].swapaxes(0, 1).reshape(1, kv_heads, -1, dim) for x in (k, v))
                group = q[sequence].reshape(1, kv_heads, -1, dim)  # its heads act as queries
                expected, _ = attention_reference.reference(
                    group, keys[:, :, :length], vals[:, :, :length], scale=scale
                )
                values[sequence] = expected.values.reshape(q.shape[1:])
                slack[sequence] = expected.tolerance(np.float32).reshape(q.shape[1:])
        return Widened(values, slack=slack)

    def verify(
        self,
        rung: str | DecodingRung = "auto",
        lengths: tuple[int, ...] = (601, 1, 77),
        dim: int = 64,
        dtype: npt.DTypeLike = np.float16,
        page_size: int | None = None,
    ) -> str:
        """Check a rung on random input; on the simulator if this card cannot run it.

        Three query heads share a head of keys, and the cache holds NaN wherever it is not in use.
        """
        name, dtype = name_of(rung), np.dtype(dtype)
        arguments = random_step(lengths, 3, 1, dim, dtype, page_size)
        with self._able_to_run(rung, dtype):
            result = self(*arguments, rung=rung, out=poisoned(arguments[0].shape, dtype))
        check(result, self.reference(*arguments))
        pages = f", in pages of {page_size}" if page_size else ""
        return f"{name}: right on {', '.join(map(str, lengths))} keys in {dtype}{pages}"


def _run(
    q: Array,
    cache: Cache,
    lengths: PerSequence,
    scale: float,
    out: Array,
    rung: DecodingRung | None,
) -> None:
    in_groups = (len(q), cache.k.shape[1], -1, q.shape[-1])  # splitting an axis never copies
    q, k, v = (readable(x, aligned=True) for x in (q.reshape(in_groups), cache.k, cache.v))
    with writable(out.reshape(in_groups), True, q, k, v) as target:
        step = Step(q, Cache(k, v, cache.table), lengths, target, scale)
        device = backend.device()
        problem = None if rung else _as_attention(step)
        pooled = attention_split.choose(problem, device) if problem else None
        if problem and pooled and pooled.needs.hopper_only:  # wgmma's tiles suit a large group
            pooled.launch(pooled, problem)
        else:
            (rung or choose(step, device)).launch(step, device)


def _as_attention(step: Step) -> Problem | None:
    """The same call, unless it has lengths, pages or a scale that attention cannot take."""
    if step.lengths.each is not None or step.cache.table is not None or np.float32(step.scale) <= 0:
        return None
    q, out = (x.reshape(len(x), -1, 1, step.dim) for x in (step.q, step.out))
    k, v = (x[:, :, : step.lengths.all] for x in (step.cache.k, step.cache.v))
    return Problem(q, k, v, out, None, step.scale, causal=False, query_offset=0)


def random_step(
    lengths: tuple[int, ...],
    heads: int,
    kv_heads: int,
    dim: int,
    dtype: npt.DTypeLike,
    page_size: int | None = None,
) -> tuple[Any, ...]:
    """q, k, v, lengths and block_table on the host, with NaN and -1 wherever they are unused."""
    random, batch, room = np.random.default_rng(0), len(lengths), max(lengths) + 3
    size = page_size or room
    width = ceil_div(room, size)
    order = random.permutation(batch * width) if page_size else np.arange(batch)
    table = order.reshape(batch, width).astype(np.int32)
    k, v = np.full((2, batch * width, kv_heads, size, dim), np.nan, dtype)
    for pages, length in zip(table, lengths, strict=True):
        entry, slot = np.divmod(np.arange(length), size)
        for cache in (k, v):
            cache[pages[entry], :, slot] = random.standard_normal((length, kv_heads, dim))
        pages[ceil_div(length, size) :] = -1
    q = random.standard_normal((batch, heads, dim)).astype(dtype)
    return q, k, v, np.array(lengths, np.int32), table if page_size else None


decode_attention = DecodeAttention()
