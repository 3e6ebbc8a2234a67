"""`tc.ops.to_csr` and `tc.ops.to_dense`."""

from typing import Any

import numpy as np

from tcutils.ops import operands
from tcutils.ops.elementwise_operator import fill
from tcutils.ops.scan_operator import cumsum
from tcutils.ops.sparse_formats import csr_arrays, is_sparse
from tcutils.ops.sparse_matrix import MOST_STEPS, Csr, as_float32, checked_shape
from tcutils.paths import KERNELS
from tcutils.runtime.arrays import empty, to_numpy, zeros
from tcutils.runtime.configuration import ceil_div
from tcutils.runtime.memos import remembered
from tcutils.runtime.module import load
from tcutils.runtime.values import Array, Struct
from tcutils.sim.types import WARP

_PIECE = 1024  # kPiece of from_dense.cu
_WARPS = 4


def to_csr(matrix: Any, threshold: float = 0.0) -> Csr:
    """A prepared matrix, from a SciPy or CuPy sparse one in any format, or from a dense array.

    Of a dense array it keeps what is larger than `threshold` in magnitude, and NaN. `matrix` is
    never changed. This waits for the current stream.
    """
    if isinstance(matrix, Csr) or is_sparse(matrix):
        if threshold:
            raise ValueError("a threshold is for a dense array, but this matrix is sparse already")
        return prepared("to_csr", matrix)
    if not np.ndim(matrix):
        raise TypeError(
            f"to_csr takes a sparse matrix or a dense array, not {type(matrix).__name__}. "
            "scipy.io.mmread reads a Matrix Market file."
        )
    if not threshold >= 0:
        raise ValueError(f"the threshold is a magnitude, so it cannot be {threshold}")
    shape = checked_shape(np.shape(matrix))
    return Csr(*_kept(as_float32(matrix), threshold), shape)


def prepared(op: str, matrix: Any) -> Csr:
    if isinstance(matrix, Csr):
        return matrix
    if not is_sparse(matrix):
        raise TypeError(
            f"{op} takes a SciPy or CuPy sparse matrix or a tc.ops.Csr, not "
            f"{type(matrix).__name__}. tc.ops.to_csr converts a dense array."
        )
    return Csr(*csr_arrays(matrix), matrix.shape)


def _kept(array: Array, threshold: float) -> tuple[Array, Array, Array]:
    """Count, scan and fill."""
    row_starts = zeros(len(array) + 1, np.int32)
    if not array.size:
        return empty(0), empty(0, np.int32), row_starts
    kernels, counts = (
        load(KERNELS / "sparse/from_dense.cu"),
        empty(ceil_div(array.size, _PIECE), np.int32),
    )
    with np.errstate(over="ignore"):
        dense = Struct(
            elements=array,
            size=np.uint64(array.size),
            cols=np.int32(array.shape[1]),
            threshold=np.float32(threshold),
        )
    kernels.count_kept[len(counts), WARP](dense, counts)
    totals = cumsum(counts)
    on_host = to_numpy(totals)
    if on_host.min() < 0:  # the sum has wrapped round
        raise ValueError(f"too many elements pass the threshold: at most {MOST_STEPS:,} fit")
    values, columns = empty(on_host[-1]), empty(on_host[-1], np.int32)
    kernels.fill_kept[len(counts), WARP](dense, totals, values, columns, row_starts)
    return values, columns, row_starts


@remembered
def to_dense(a: Any, *, out: Any = None) -> Array:
    """A sparse matrix as a float32 array. Entries that share a place are added, in order."""
    a = prepared("to_dense", a)
    result = operands.output("to_dense", out, a.shape, np.dtype(np.float32))
    if result.size:
        with operands.writing(result, a.values) as target:
            fill(target, 0)
            kernel = load(KERNELS / "sparse/to_dense.cu").scatter_rows
            kernel[ceil_div(a.shape[0], _WARPS), _WARPS * WARP](a.struct, target, a.shape[1])
    return result if out is None else out
