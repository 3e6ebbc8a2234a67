"""An 8-bit product as its kernels see it: two matrices of pairs of codes, and their scales."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass

import numpy as np

from tcutils.ops import matrices
from tcutils.ops.epilogue_functor import Epilogue
from tcutils.ops.epilogues import Finish
from tcutils.ops.gemm_product import Product, float32
from tcutils.ops.ladder import CppType, instance
from tcutils.ops.operands import contiguous
from tcutils.ops.quantisation_format import Quantized, int8
from tcutils.paths import KERNELS
from tcutils.runtime.arrays import empty
from tcutils.runtime.configuration import ceil_div
from tcutils.runtime.dtypes import DType
from tcutils.runtime.module import template_id
from tcutils.runtime.values import Array, Struct
from tcutils.sim.types import WARP

int32: DType = np.dtype(np.int32)
_RESCALE = KERNELS / "gemm_8bit/rescale.cuh"
_LINE_WORDS = 4  # in a Line of that file
_LINES_PER_BLOCK = 8


@dataclass(frozen=True)
class Operand:
    """Codes as (batch, m or n, k), with scales and zero points that broadcast to them."""

    codes: Array
    scale: Array | None = None
    zero_point: Array | None = None

    @classmethod
    def of(cls, x: Array | Quantized, *, transposed: bool) -> Operand:
        arrays = map(matrices.three_axes, x.arrays if isinstance(x, Quantized) else [x])
        codes, *parameters = (array.swapaxes(1, 2) if transposed else array for array in arrays)
        return cls(codes[:1] if codes.strides[0] == 0 else codes, *parameters)

    @property
    def arrays(self) -> list[Array]:
        return [x for x in (self.codes, self.scale, self.zero_point) if x is not None]

    def part(self, batch: slice) -> Operand:
        return Operand(*(matrices.part(x, batch, slice(None), slice(None)) for x in self.arrays))


@dataclass(frozen=True)
class ByteProduct(Product):
    """`a` and `b` are uint16: each element is two codes that are neighbours along k.

    `a_lines` and `b_lines` are (batch, m or n, 1) scales, or with zero points hold a Line for each.
    """

    formats: tuple[DType, DType]
    k: int  # in codes, before any padding
    a_lines: Array | None = None
    b_lines: Array | None = None
    b_has_zero_points: bool = False

    @classmethod
    def of(cls, a: Operand, b: Operand, out: Array, finish: Finish) -> ByteProduct:
        """Repacks an operand unless it is K-major, in whole chunks."""
        left, right = (_packed(x.codes).view(np.uint16) for x in (a, b))
        lines = a.scale, b.scale
        if a.zero_point is not None or b.zero_point is not None:
            lines = _described(left, a, b), _described(right, b, a)
        formats = a.codes.dtype, b.codes.dtype
        k, in_b = a.codes.shape[2], b.zero_point is not None
        return cls(left, right.swapaxes(1, 2), out, finish, formats, k, *lines, in_b)

    @property
    def sum_dtype(self) -> DType:
        return int32 if self.formats[0] == int8 else float32

    def part(self, batch: slice, rows: slice, cols: slice) -> ByteProduct:
        a_lines, b_lines = (
            None if lines is None else matrices.part(lines, batch, where, slice(None))
            for lines, where in ((self.a_lines, rows), (self.b_lines, cols))
        )
        part = super().part(batch, rows, cols)
        return dataclasses.replace(self, **vars(part), a_lines=a_lines, b_lines=b_lines)

    def result(self) -> tuple[CppType, Struct]:
        return self.finish.result(self.out, first=self._rescale())

    def _rescale(self) -> Epilogue | None:
        given = [contiguous(x) for x in (self.a_lines, self.b_lines) if x is not None]
        if not given:
            return Epilogue(_RESCALE, "Unchanged") if self.out.dtype == int32 else None
        a, b = given[0], given[-1]  # an operand without scales gets a pointer that it never uses
        strides = {"a_stride": _batch_stride(a), "b_stride": _batch_stride(b)}
        batched = any(strides.values())
        if a.dtype == int32:
            name = template_id("RescaleWithZeroPoints", self.b_has_zero_points, batched)
            return Epilogue(_RESCALE, name, a_lines=a, b_lines=b, **strides, k=np.uint32(self.k))
        name = template_id("Rescale", _scales(self.a_lines), _scales(self.b_lines), batched)
        return Epilogue(_RESCALE, name, a_scales=a, b_scales=b, **strides)


def _packed(codes: Array) -> Array:
    """In all three formats, the zero bytes that pad a row stand for 0."""
    return matrices.row_major(codes.view(np.uint8), np.dtype(np.uint8), aligned=True)


def _batch_stride(lines: Array) -> np.int32:
    return np.int32(lines.shape[1] if len(lines) > 1 else 0)


def _scales(lines: Array | None) -> str:
    return "Scales::" + ("None" if lines is None else "One" if lines.shape[1] == 1 else "PerLine")


def _described(pairs: Array, operand: Operand, other: Operand) -> Array:
    """A Line for each row. Its codes are read only if there are zero points for them to meet."""
    batch, rows = max(map(len, operand.arrays)), pairs.shape[1]
    lines = empty((batch, rows, _LINE_WORDS), int32)
    words, nothing = pairs.view(int32), lines[:, :, :0]
    parameters = (nothing if x is None else x for x in (operand.scale, operand.zero_point))
    kernel = instance("gemm_8bit/describe_lines.cu", "describe_lines", _LINES_PER_BLOCK)
    kernel.dependent[(ceil_div(rows, _LINES_PER_BLOCK), batch), _LINES_PER_BLOCK * WARP](
        matrices.matrix(words[:, :, :0] if other.zero_point is None else words),
        *map(matrices.strided_matrix, parameters),
        lines,
    )
    return lines
