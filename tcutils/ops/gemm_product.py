"""A matrix product as its kernels see it, and the ways for its result to reach `out`."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tcutils.ops import matrices
from tcutils.ops.epilogues import Finish
from tcutils.ops.ladder import CppType
from tcutils.runtime.dtypes import DType
from tcutils.runtime.values import Array, Struct

float32: DType = np.dtype(np.float32)
float16: DType = np.dtype(np.float16)


class Shape(NamedTuple):
    batch: int
    m: int
    n: int
    k: int


@dataclass(frozen=True)
class Product:
    """out = finish(a @ b). Each array has three axes."""

    a: Array
    b: Array
    out: Array
    finish: Finish

    @property
    def shape(self) -> Shape:
        batch, m, n = self.out.shape
        return Shape(batch, m, n, self.a.shape[2])

    def part(self, batch: slice, rows: slice, cols: slice) -> "Product":
        """The product that gives this part of `out`."""
        a = matrices.part(self.a, batch, rows, slice(None))
        b = matrices.part(self.b, batch, slice(None), cols)
        return Product(a, b, self.out[batch, rows, cols], self.finish.part(batch, rows, cols))

    def result(self) -> tuple[CppType, Struct]:
        """The C++ type and the value of its Result (kernels/core/epilogue.cuh)."""
        return self.finish.result(self.out)


@contextlib.contextmanager
def storing(
    product: Product, can_store: Callable[[Array], bool] = matrices.is_row_major
) -> Iterator[Product]:
    """`product`, or if the kernel cannot store into its `out`, one that goes by a workspace."""
    out = product.out
    if can_store(out):
        yield product
    else:
        workspace = matrices.aligned_workspace(out.shape, out.dtype)[:, :, : out.shape[2]]
        yield dataclasses.replace(product, out=workspace)
        matrices.repack(workspace, out)
