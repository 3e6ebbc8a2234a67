"""`Quantized`: an array of small codes, with what is needed to turn them back into numbers."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np
import numpy.typing as npt

from tcutils.runtime.arrays import to_numpy
from tcutils.runtime.dtypes import DType, float8_e4m3, float8_e5m2, int4
from tcutils.runtime.memos import HoldsArrays
from tcutils.runtime.values import Array

int8: DType = np.dtype(np.int8)
# The least and the greatest code of each format.
RANGES: dict[DType, tuple[int, int]] = {
    int8: (-128, 127),
    float8_e4m3: (-448, 448),
    float8_e5m2: (-57344, 57344),
    int4: (-8, 7),
}
CODES_PER_WORD, CODES_PER_CHUNK = 8, 32  # of int4
# Where each of a word's eight codes starts, in bits. Neighbours lie 16 bits apart.
FIRST_BITS = np.array([0, 16, 4, 20, 8, 24, 12, 28], np.uint32)


@dataclass(frozen=True, eq=False)
class Quantized(HoldsArrays):
    """Stands for `(codes - zero_point) * scale`. `tc.ops.quantize` makes one.

    `scale` has as many axes as the codes. Without a `group` it broadcasts to them: it is one
    number, or one for each index along `axis`. With a `group`, it has one number for each run of
    that many codes along `axis`.
    """

    data: Array  # the codes; for int4, uint32 words that each hold eight along `axis`
    dtype: DType  # the format: int8, float8_e4m3, float8_e5m2 or int4
    scale: Array  # float32; for int4, of the original dtype
    zero_point: Array | None  # int8, shaped like `scale`; None stands for 0
    axis: int | None  # never negative
    group: int | None
    original_dtype: DType

    @property
    def shape(self) -> tuple[int, ...]:
        """That of the array for which it stands."""
        packed = self.axis if self.dtype == int4 else None
        return tuple(
            n * (CODES_PER_WORD if i == packed else 1) for i, n in enumerate(self.data.shape)
        )

    @property
    def ndim(self) -> int:
        return self.data.ndim

    @property
    def arrays(self) -> tuple[Array, ...]:
        """All that it keeps on the device."""
        return (self.data, self.scale, *(() if self.zero_point is None else (self.zero_point,)))

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self.arrays)

    @property
    def T(self) -> Quantized:
        """A view with the axes reversed."""
        return self.transpose(range(self.ndim)[::-1])

    def transpose(self, axes: Sequence[int]) -> Quantized:
        """A view with the axes in this order."""
        order = [axis + self.ndim if axis < 0 else axis for axis in axes]
        return dataclasses.replace(
            self,
            data=self.data.transpose(order),
            scale=self.scale.transpose(order),
            zero_point=None if self.zero_point is None else self.zero_point.transpose(order),
            axis=None if self.axis is None else order.index(self.axis),
        )

    def codes(self) -> npt.NDArray[Any]:
        """The codes on the host, one to an element. Those of int4 come as int8."""
        data = to_numpy(self.data)
        if self.dtype != int4:
            return data
        assert self.axis is not None
        nibbles = np.moveaxis(data[..., None] >> FIRST_BITS & 15, -1, self.axis + 1)
        return nibbles.reshape(self.shape).astype(np.int8) - 8

    def values(self) -> npt.NDArray[np.float64]:
        """The numbers for which it stands, on the host and without rounding."""

        def spread(parameter: Array) -> npt.NDArray[np.float64]:
            host = to_numpy(parameter).astype(np.float64)
            return host if self.group is None else host.repeat(self.group, self.axis)

        zero_point = 0 if self.zero_point is None else spread(self.zero_point)
        with np.errstate(invalid="ignore"):
            return np.asarray((self.codes().astype(np.float64) - zero_point) * spread(self.scale))

    def rounded(self, dtype: npt.DTypeLike) -> npt.NDArray[Any]:
        """The same as `tc.ops.dequantize` rounds them."""
        with np.errstate(over="ignore"):
            return self.values().astype(np.float32).astype(dtype)

    def __array__(self, *_: Any, **__: Any) -> NoReturn:
        """Without this, NumPy would silently wrap it in an array of one object."""
        raise TypeError(f"{self} is not an array: use tc.ops.dequantize, or its .codes()")

    def __repr__(self) -> str:
        parts = [f"{self.shape} {self.original_dtype} as {self.dtype}"]
        parts += [
            f"{name} {n}" for name in ("axis", "group") if (n := getattr(self, name)) is not None
        ]
        parts += ["symmetric" if self.zero_point is None else "with zero points"]
        return f"<Quantized {', '.join(parts)}>"
