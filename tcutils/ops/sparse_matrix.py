"""`tc.ops.Csr`: a sparse matrix on the device, checked and prepared for many products."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from tcutils.ops import operands
from tcutils.ops.ladder import instance
from tcutils.ops.sparse_packets import Packets
from tcutils.ops.sparse_pieces import LONG_ROW, Pieces
from tcutils.runtime.arrays import asarray, empty, on_device, to_numpy, zeros
from tcutils.runtime.configuration import ceil_div
from tcutils.runtime.dtypes import bfloat16
from tcutils.runtime.memos import HoldsArrays
from tcutils.runtime.values import Array, Struct
from tcutils.sim.types import WARP

LEG = 32  # the steps of the merge path in one Leg of path.cuh
LONGEST_SHARE = 4096  # steps: the path is recorded this far beyond its end
MOST_STEPS = 2**31 - 4 * LONGEST_SHARE  # so that every step, and those beyond, counts in an int
SHARE_THREADS, SHARE_STEPS = 128, 8  # of a block of SpMV, for which the columns are shortened
_SOURCE, _THREADS = "sparse/prepare.cu", 256


class Csr(HoldsArrays):
    """A matrix in compressed sparse rows, with its own copies of the three arrays.

    They may be on the host or the device, and are in SciPy's order. Values are rounded to float32,
    and indices of any integer type become int32. Preparing waits for the current stream.

    `values` may be changed in place afterwards. Nothing else may: it is checked only here.
    """

    def __init__(self, values: Any, columns: Any, row_starts: Any, shape: Sequence[int]) -> None:
        self.shape = checked_shape(shape)
        values, columns, row_starts = map(_either_side, (values, columns, row_starts))
        check_layout(values, columns, row_starts, self.shape[0], "row")
        # As in SciPy, the last row may end before the arrays do.
        self.nnz = min(max(int(to_numpy(row_starts[-1:])[0]), 0), len(columns))
        self.steps = self.shape[0] + self.nnz
        if self.steps > MOST_STEPS:
            raise ValueError(f"rows and entries come to {self.steps:,}; at most {MOST_STEPS:,} fit")
        self.values = as_float32(values[: self.nnz], copy=True)
        self.columns = empty(self.nnz, np.int32)
        self.row_starts = empty(len(row_starts), np.int32)
        self.longest_row = self._copy_indices(columns, row_starts)
        self._record_path()
        self.packets = Packets.of(self, SHARE_THREADS * SHARE_STEPS)
        self.pieces = Pieces(self) if self.longest_row >= LONG_ROW else None
        to_numpy(self.bases[:1])  # waits, so that any stream may use the matrix at once

    def __repr__(self) -> str:
        rows, cols = self.shape
        return f"Csr({rows:,} × {cols:,}, {self.nnz:,} entries, longest row {self.longest_row:,})"

    @property
    def struct(self) -> Struct:
        """A kernel's argument of type Csr, from sparse/csr.cuh."""
        rows = np.int32(self.shape[0])
        return Struct(values=self.values, columns=self.columns, starts=self.row_starts, rows=rows)

    @property
    def path(self) -> Struct:
        """A kernel's argument of type Path, from sparse/path.cuh."""
        return Struct(legs=self.legs)

    def _copy_indices(self, columns: Array, row_starts: Array) -> int:
        """Raises at the first bad one. Returns the length of the longest row."""
        (rows, cols), findings = self.shape, zeros(3, np.int32)
        source = operands.contiguous(asarray(row_starts))
        kernel = instance(_SOURCE, "copy_row_starts", source.dtype)
        kernel[_for_each(rows + 1)](source, rows, self.nnz, self.row_starts, findings)
        if self.nnz:
            source = operands.contiguous(asarray(columns[: self.nnz]))
            kernel = instance(_SOURCE, "copy_columns", source.dtype)
            kernel[_for_each(self.nnz)](source, self.nnz, cols, self.columns, findings)
        bad_row_start, bad_column, longest_row = map(int, to_numpy(findings))
        if bad_row_start:
            check_starts(to_numpy(row_starts), len(columns), "row")
        if bad_column:
            check_indices(to_numpy(columns[: self.nnz]), cols, "column")
        return longest_row

    def _record_path(self) -> None:
        self.legs = empty(((self.steps + LONGEST_SHARE) // LEG + 1, 2), np.int32)
        kernel = instance(_SOURCE, "record_path", LEG)
        kernel[_for_each(len(self.legs))](self.struct, self.legs, len(self.legs))
        length = SHARE_THREADS * SHARE_STEPS
        self.bases = empty(self.steps // length + 1, np.int32)
        self.offsets = empty(self.nnz, np.uint16)
        kernel = instance(_SOURCE, "shorten_columns", length)
        kernel[len(self.bases), WARP](self.struct, self.path, self.bases, self.offsets)


def checked_shape(shape: Sequence[int]) -> tuple[int, int]:
    if len(shape) != 2:
        raise ValueError(f"a sparse matrix has two axes, but its shape is {tuple(shape)}")
    rows, cols = map(operator.index, shape)
    if not (0 <= rows <= MOST_STEPS and 0 <= cols <= MOST_STEPS):
        raise ValueError(f"each side must be from 0 to {MOST_STEPS:,}, but the shape is {shape}")
    return rows, cols


def check_integers(array: Array, what: str) -> None:
    if array.dtype.kind not in "iu" and array.size:
        raise TypeError(f"the matrix's {what} must be integers, not {array.dtype}")
    if array.ndim != 1:
        raise ValueError(f"the matrix's {what} must have one axis, not the shape {array.shape}")


def check_layout(values: Array, indices: Array, starts: Array, lines: int, line: str) -> None:
    """The types and lengths of a compressed format's arrays."""
    check_integers(indices, "indices")
    check_integers(starts, f"{line} pointers")
    if values.shape != indices.shape:
        raise ValueError(f"the matrix has {len(indices):,} indices, but values of {values.shape}")
    if len(starts) != lines + 1:
        raise ValueError(f"{lines:,} {line}s need {lines + 1:,} pointers, not {len(starts):,}")


def check_starts(starts: Array, entries: int, line: str) -> None:
    """Of a host array."""
    if starts[0]:
        raise ValueError(f"the matrix's first {line} pointer is {starts[0]}, and must be 0")
    if (falls := starts[1:] < starts[:-1]).any():
        i = falls.argmax()
        raise ValueError(
            f"the matrix's {line} pointers fall: {line} {i} starts at {starts[i]} and ends at "
            f"{starts[i + 1]}"
        )
    if starts[-1] > entries:
        raise ValueError(
            f"the matrix's {line} pointers overrun: they end at {starts[-1]}, but there are only "
            f"{entries} entries"
        )


def check_indices(indices: Array, count: int, line: str) -> None:
    """Of a host array."""
    if (outside := (indices < 0) | (indices >= count)).any():
        i = outside.argmax()
        raise ValueError(
            f"a {line} index is out of range: entry {i} is in {line} {indices[i]}, but the matrix "
            f"has {count} {line}s"
        )


def check_real(values: Array) -> None:
    if values.dtype.kind not in "biuf" and values.dtype != bfloat16:
        raise TypeError(f"a sparse matrix holds real numbers, not {values.dtype}")


def as_float32(data: Any, copy: bool = False) -> Array:
    """Real numbers from either side, as contiguous float32 on the device."""
    array = _either_side(data)
    check_real(array)
    if isinstance(array, np.ndarray):
        with np.errstate(over="ignore"):
            return asarray(np.ascontiguousarray(array, np.float32))
    source = operands.contiguous(array)
    if source.dtype == np.float32 and not copy:
        return source
    floats = empty(source.shape)
    if floats.size:
        kernel = instance(_SOURCE, "copy_as_floats", source.dtype)
        kernel[_for_each(floats.size)](source, floats.size, floats)
    return floats


def _either_side(data: Any) -> Array:
    """A device array if `data` is on the device, and otherwise a NumPy one."""
    return to_numpy(data) if (array := on_device(data)) is None else array


def _for_each(count: int) -> tuple[int, int]:
    return ceil_div(count, _THREADS), _THREADS
