"""`tc.ops.dequantize`, and an int4 Quantized as its kernels see it."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

from tcutils.ops import matrices, operands
from tcutils.ops.checking import Expected, check
from tcutils.ops.elementwise_call import empty_like
from tcutils.ops.elementwise_rungs import reciprocal
from tcutils.ops.gemm_arguments import result_dtype
from tcutils.ops.ladder import Operator, Rung, instance, name_of
from tcutils.ops.quantisation_format import CODES_PER_WORD, Quantized
from tcutils.ops.quantisation_operator import quantize
from tcutils.ops.quantisation_rungs import FUNCTORS, THREADS, apply, by_groups
from tcutils.runtime import backend
from tcutils.runtime.arrays import empty
from tcutils.runtime.configuration import ceil_div
from tcutils.runtime.dtypes import DType, int4
from tcutils.runtime.memos import remembered
from tcutils.runtime.values import NULL, Array, Struct
from tcutils.sim.types import WARP

_LOADS = 4  # words that a thread of decode_int4 has in flight
_MOST_BLOCKS_IN_Y = 2**16 - 1


class Dequantize(Operator[Rung]):
    @remembered
    def __call__(
        self,
        q: Quantized,
        out_dtype: npt.DTypeLike | None = None,
        *,
        rung: str | Rung = "auto",
        out: Any = None,
    ) -> Array:
        """(codes - zero_point) * scale in float32, rounded to `out_dtype` or the original dtype.

        A new result lies in memory as the codes do. Workspace: for int4, a copy of an `out` that
        lies otherwise.
        """
        if not isinstance(q, Quantized):
            raise TypeError(f"dequantize takes a tc.ops.Quantized, not a {type(q).__name__}")
        dtype = result_dtype(out_dtype, q.original_dtype)
        self.resolve(self.rungs[0] if rung == "auto" else rung, dtype, backend.device())
        result = _like(q, dtype) if out is None else operands.output(self.name, out, q.shape, dtype)
        if result.size:
            _decode(q, result)
        return result if out is None else out

    @staticmethod
    def reference(q: Quantized) -> Expected:
        """The same in float64, for `tc.ops.check`."""
        return Expected(q.values())

    def verify(self, rung: str | Rung = "auto", dtype: npt.DTypeLike = int4) -> str:
        x = np.random.default_rng(0).standard_normal((5, 96), np.float32)
        q = quantize(x, dtype, group=32)
        check(self(q, rung=rung), self.reference(q))
        return f"{name_of(rung)}: right on 5 × 96 in {q.dtype}"


def _groups_last(q: Quantized) -> list[int]:
    return sorted(range(q.ndim), key=lambda axis: axis == q.axis)


def _like(q: Quantized, dtype: DType) -> Array:
    if q.dtype != int4:
        return empty_like(q.data, q.shape, dtype)
    order = _groups_last(q)
    return empty(q.transpose(order).shape, dtype).transpose(np.argsort(order).tolist())


def _decode(q: Quantized, out: Array) -> None:
    if q.dtype != int4:
        apply(FUNCTORS, "Decode", *by_groups(q, out, q.data))
        return
    order = _groups_last(q)
    q, out = q.transpose(order), out.transpose(order)
    in_place = out.flags.c_contiguous and out.data.ptr % (CODES_PER_WORD * out.itemsize) == 0
    target = out if in_place else empty(out.shape, out.dtype)
    as_matrix = target.reshape(1, -1, q.shape[-1])
    grid = (
        ceil_div(as_matrix.shape[1], THREADS // WARP),
        min(ceil_div(q.data.shape[-1], _LOADS * WARP), _MOST_BLOCKS_IN_Y),
    )
    arguments = q.scale.dtype, q.zero_point is not None, out.dtype, _LOADS
    kernel = instance("quantisation/decode_int4.cu", "decode_int4", *arguments)
    kernel.dependent[grid, (WARP, THREADS // WARP)](
        Int4Arrays.of(q).struct(), matrices.matrix(as_matrix)
    )
    if not in_place:
        operands.copy(target, out)


class Int4Arrays(NamedTuple):
    """An int4 matrix as kernels/quantisation/int4_matrix.cuh wants it. Each has three axes."""

    words: Array
    scales: Array
    zero_points: Array | None
    group: int

    @classmethod
    def of(cls, q: Quantized) -> Int4Arrays:
        """`q` has groups along its last axis. A matrix from `quantize` needs no copy."""
        assert q.group is not None
        words = q.data if q.ndim == 2 else operands.contiguous(q.data).reshape(-1, q.data.shape[-1])
        groups_first = q.transpose([-1, *range(q.ndim - 1)])
        scales, zero_points = (
            None if x is None else operands.contiguous(x).reshape(1, len(x), len(words))
            for x in (groups_first.scale, groups_first.zero_point)
        )
        words = matrices.row_major(words[None], words.dtype, aligned=True)
        return cls(words, scales, zero_points, q.group)

    def struct(self) -> Struct:
        multiplier, shift = reciprocal(length := self.group // CODES_PER_WORD, 32)
        return Struct(
            words=matrices.matrix(self.words),
            scales=self.scales,
            zero_points=NULL if self.zero_points is None else self.zero_points,
            words_per_group=Struct(
                length=np.int32(length),
                stride=np.int32(1),
                multiplier=np.uint32(multiplier),
                shift=np.int32(shift),
            ),
        )


dequantize = Dequantize(
    "dequantize",
    [Rung("vectors", "16 bytes of the result a thread", FUNCTORS, operands.EVERY_CARD)],
)
