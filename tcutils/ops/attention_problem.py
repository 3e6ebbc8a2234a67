"""One call of attention, and what a rung of its ladder consists of."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tcutils.ops.ladder import Needs, Rung
from tcutils.runtime.devices import Device
from tcutils.runtime.dtypes import DType, bfloat16
from tcutils.runtime.values import NULL, Array, Struct

TENSOR_CORES = Needs({np.dtype(np.float16): 75, bfloat16: 80})
HOPPER = Needs({np.dtype(np.float16): 90, bfloat16: 90}, hopper_only=True)


@dataclass(frozen=True, eq=False)
class Problem:
    q: Array  # (batch, heads, queries, dim)
    k: Array  # (batch, kv_heads, keys, dim)
    v: Array  # as k
    out: Array  # as q
    lse: Array | None  # (batch, heads, queries) in float32, without gaps
    scale: float
    causal: bool
    query_offset: int

    @property
    def dtype(self) -> DType:
        return np.dtype(self.q.dtype)

    @property
    def batch(self) -> int:
        return int(self.q.shape[0])

    @property
    def heads(self) -> int:
        return int(self.q.shape[1])

    @property
    def kv_heads(self) -> int:
        return int(self.k.shape[1])

    @property
    def queries(self) -> int:
        return int(self.q.shape[2])

    @property
    def keys(self) -> int:
        return int(self.k.shape[2])

    @property
    def dim(self) -> int:
        return int(self.q.shape[3])

    @property
    def offset(self) -> int:
        """Query i sees the keys up to i + offset, whether or not the call is causal."""
        return max(-self.queries, min(self.query_offset, self.keys)) if self.causal else self.keys

    @property
    def seen_keys(self) -> int:
        """How many the last query sees. The rest are never read."""
        return min(self.keys, self.queries + self.offset)

    def mask(self) -> Struct:
        """The Mask of kernels/attention/problem.cuh."""
        return Struct(keys=np.int32(self.keys), offset=np.int32(self.offset))

    def struct(self) -> Struct:
        """The Attention<T> of kernels/attention/problem.cuh."""
        return Struct(
            q=heads(self.q),
            k=heads(self.k),
            v=heads(self.v),
            out=heads(self.out),
            lse=NULL if self.lse is None else self.lse,
            mask=self.mask(),
            scale=np.float32(self.scale),
        )


@dataclass(frozen=True, eq=False)
class AttentionRung(Rung):
    # Given a problem in which no axis is empty, the scale is positive, the last axes are
    # contiguous, no stride is negative, and `out` overlaps no input.
    launch: Callable[[AttentionRung, Problem], None]
    # Whether its rows must also be whole, aligned chunks of 16 bytes. Others are copied and padded.
    aligned: bool = True
    # Why it cannot serve a problem, as the caller gave it, on a card that meets its needs.
    refusal: Callable[[Problem, Device], str | None] = lambda problem, device: None


def heads(array: Array) -> Struct:
    """An array of four axes, the last of them contiguous, as a Heads<T>."""
    batch, head, row = (np.int64(stride // array.itemsize) for stride in array.strides[:3])
    batches, count, rows, cols = map(np.int32, array.shape)
    return Struct(
        data=array,
        batch_stride=batch,
        head_stride=head,
        row_stride=row,
        batches=batches,
        heads=count,
        rows=rows,
        cols=cols,
    )
