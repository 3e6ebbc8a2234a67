"""Device arrays as the matrices of kernels/core/matrix.cuh, and copies between layouts.

Every array here has three axes: (batch, rows, cols). An axis of length 1 is broadcast.
"""

import numpy as np

from tcutils.ops.ladder import instance
from tcutils.runtime.arrays import empty
from tcutils.runtime.configuration import ceil_div
from tcutils.runtime.dtypes import DType
from tcutils.runtime.mirror import byte_bounds
from tcutils.runtime.values import Array, Struct

CHUNK = 16  # bytes: the widest load, and the alignment that TMA needs
LINE, SECTOR = 128, 32  # bytes: a line of the cache, and the least that memory moves
_WIDE = 4 * LINE  # a shorter row would grow too much by starting on a line
_REPACK_TILE, _REPACK_THREADS = 64, 256
_MOST_CHUNKS = 2**30  # in one matrix, for repack_rows to count


def three_axes(array: Array) -> Array:
    return array[(None,) * (3 - array.ndim)] if array.ndim < 3 else array


def part(array: Array, *where: slice) -> Array:
    """A slice along each axis, except those that are broadcast."""
    pairs = zip(array.shape, where, strict=True)
    return array[tuple(slice(None) if length == 1 else cut for length, cut in pairs)]


def strides(array: Array) -> tuple[int, int, int]:
    """In elements, and zero along an axis of length 1."""
    batch, row, col = (
        stride // array.itemsize if length > 1 else 0
        for length, stride in zip(array.shape, array.strides, strict=True)
    )
    return batch, row, col


def is_row_major(array: Array) -> bool:
    batch, row, col = strides(array)
    _, rows, cols = array.shape
    return batch >= 0 and (cols <= 1 or col == 1) and (rows <= 1 or row >= cols)


def has_aligned_rows(array: Array) -> bool:
    """Row-major, with every row made of whole, aligned 16-byte chunks."""
    batch, row, _ = strides(array)
    lengths = (batch, row, array.shape[2])
    whole = all(length * array.itemsize % CHUNK == 0 for length in lengths)
    return whole and array.data.ptr % CHUNK == 0 and is_row_major(array)


def overlap(first: Array, second: Array) -> bool:
    """Whether two arrays may share memory."""
    (low, high), (other_low, other_high) = byte_bounds(first), byte_bounds(second)
    return max(low, other_low) < min(high, other_high)


def matrix(array: Array) -> Struct:
    """A row-major array as a Matrix<T>."""
    batch, row, _ = strides(array)
    return Struct(
        data=array,
        pitch=np.int64(row),
        batch_stride=np.int64(batch),
        rows=np.int32(array.shape[1]),
        cols=np.int32(array.shape[2]),
    )


def strided_matrix(array: Array) -> Struct:
    """Any array as a StridedMatrix<T>."""
    batch, row, col = strides(array)
    return Struct(
        data=array,
        batch_stride=np.int64(batch),
        row_stride=np.int64(row),
        col_stride=np.int64(col),
        rows=np.int32(array.shape[1]),
        cols=np.int32(array.shape[2]),
    )


def aligned_workspace(shape: tuple[int, ...], dtype: DType) -> Array:
    """An array of at least `shape`, whose rows are whole chunks. Long ones start on lines."""
    row_bytes = ceil_div(shape[2] * dtype.itemsize, CHUNK) * CHUNK
    pitch = ceil_div(row_bytes, LINE) * LINE if row_bytes >= _WIDE else row_bytes
    return empty((*shape[:2], pitch // dtype.itemsize), dtype)[:, :, : row_bytes // dtype.itemsize]


def repack(source: Array, target: Array) -> Array:
    """Copy `source` into `target`, converting it, and zero whatever of `target` is left."""
    if not target.size:
        return target
    batch, rows, cols = target.shape
    # A row that starts inside a chunk can touch one more.
    chunks = ceil_div(cols * target.itemsize, CHUNK) + (not has_aligned_rows(target))
    alike = source.dtype == target.dtype and is_row_major(source) and is_row_major(target)
    if alike and rows * chunks <= _MOST_CHUNKS and cols <= _MOST_CHUNKS:
        kernel = instance("gemm/repack.cu", "repack_rows", np.dtype(f"u{target.itemsize}"))
        grid = ceil_div(rows * chunks, _REPACK_THREADS), batch
        kernel.dependent[grid, _REPACK_THREADS](matrix(source), matrix(target), chunks)
    else:
        arguments = (source.dtype, target.dtype, _REPACK_TILE, _REPACK_THREADS)
        kernel = instance("gemm/repack.cu", "repack", *arguments)
        grid = ceil_div(rows, _REPACK_TILE) * ceil_div(cols, _REPACK_TILE), batch
        kernel.dependent[grid, _REPACK_THREADS](strided_matrix(source), strided_matrix(target))
    return target


def either_way_round(operand: Array) -> tuple[bool, Array]:
    """A (batch, m or n, k) array in aligned rows, and whether those run along k.

    It is copied only if neither it nor its transpose has them, and then without transposing.
    """
    k_major = is_read_along_k(operand)
    stored = operand if k_major else operand.swapaxes(1, 2)
    return k_major, row_major(stored, operand.dtype, aligned=True)


def is_read_along_k(operand: Array) -> bool:
    """Which way round `either_way_round` takes it."""
    return has_aligned_rows(operand) or not is_row_major(operand.swapaxes(1, 2))


def row_major(array: Array, dtype: DType, *, aligned: bool) -> Array:
    """`array` itself if it already has this layout and dtype, and otherwise a copy that does."""
    if array.dtype == dtype and (has_aligned_rows if aligned else is_row_major)(array):
        return array
    target = aligned_workspace(array.shape, dtype) if aligned else empty(array.shape, dtype)
    return repack(array, target)
