"""A KV cache and the integers that go with it, checked and described for kernels/decoding."""

from __future__ import annotations

import numbers
from dataclasses import dataclass
from typing import Any

import numpy as np

from tcutils.ops import operands
from tcutils.ops.attention_problem import heads
from tcutils.runtime.arrays import asarray, on_device, to_numpy
from tcutils.runtime.values import NULL, Array, Struct

LONGEST = 2**30  # kernels count a few steps past the end of a sequence in an int
_INT32 = np.iinfo(np.int32)


def integers(op: str, name: str, data: Any) -> Array:
    """An int32 array on the device. Host data may be of any integer type."""
    if (array := on_device(data)) is not None:
        if array.dtype != np.int32:
            raise TypeError(f"{op} takes int32 on the device, but {name} is {array.dtype}")
        return array
    host = to_numpy(data)
    if host.size and host.dtype.kind not in "iu":
        raise TypeError(f"{op} takes integers, but {name} is {host.dtype}")
    # What is too large must not wrap round into something valid.
    return asarray(host.astype(np.float64).clip(_INT32.min, _INT32.max).astype(np.int32))


@dataclass(frozen=True, eq=False)
class PerSequence:
    """A length or a position: one for each sequence, or else the same for all."""

    each: Array | None
    all: int = 0

    @staticmethod
    def of(op: str, name: str, data: Any, batch: int, most: int, room: str) -> PerSequence:
        """A plain integer must be from 0 to `most`, because of `room`. An array is not read."""
        if isinstance(data, numbers.Integral):
            if not 0 <= int(data) <= most:
                raise ValueError(f"{op} got {name}={data}, which does not fit {room}")
            return PerSequence(None, int(data))
        if (each := integers(op, name, data)).shape != (batch,):
            raise ValueError(
                f"{op} needs {name} to be an integer, or one for each of the {batch} sequences, "
                f"but it has shape {each.shape}"
            )
        return PerSequence(each)

    def struct(self) -> Struct:
        each = NULL if self.each is None else operands.contiguous(self.each)
        return Struct(each=each, all=np.int32(self.all))


@dataclass(frozen=True, eq=False)
class Cache:
    k: Array  # (pages, kv_heads, page_size, dim). Without a table, each sequence has one page.
    v: Array
    table: Array | None = None  # (batch, pages of a sequence)

    @staticmethod
    def of(op: str, k: Array, v: Array, block_table: Any, batch: int) -> Cache:
        if k.ndim != 4 or k.shape != v.shape:
            axes = "(batch, kv_heads, capacity, dim), or (pages, kv_heads, page_size, dim)"
            raise ValueError(
                f"{op} needs two caches of one shape, {axes}, but got {k.shape} and {v.shape}"
            )
        table = None if block_table is None else integers(op, "block_table", block_table)
        if table is None and len(k) != batch:
            raise ValueError(
                f"{op} got {batch} sequences and a cache for {len(k)}. "
                "A paged cache needs its block_table."
            )
        if table is not None and (table.ndim != 2 or len(table) != batch):
            raise ValueError(
                f"{op} needs a block_table with a row for each of the {batch} sequences, "
                f"but it has shape {table.shape}"
            )
        if (cache := Cache(k, v, table)).capacity >= LONGEST:
            raise ValueError(f"{op} needs a capacity below {LONGEST:,}, not {cache.capacity:,}")
        return cache

    @property
    def capacity(self) -> int:
        return int(self.k.shape[2] * (1 if self.table is None else self.table.shape[1]))

    @property
    def room(self) -> str:
        return f"a cache of {self.capacity:,} tokens"

    def struct(self) -> Struct:
        """The Cache<T> of kernels/decoding/cache.cuh."""
        return Struct(
            k=heads(self.k),
            v=heads(self.v),
            table=NULL if self.table is None else operands.contiguous(self.table),
            table_width=np.int32(0 if self.table is None else self.table.shape[1]),
            capacity=np.int32(self.capacity),
        )
