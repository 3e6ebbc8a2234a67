"""The preparation for SpMV's rung "two_pass": which elements of x go where, as in packets.cuh."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from tcutils.ops.ladder import instance
from tcutils.runtime import backend
from tcutils.runtime.arrays import asarray, empty, to_numpy, zeros
from tcutils.runtime.configuration import ceil_div
from tcutils.runtime.memos import HoldsArrays
from tcutils.runtime.values import Struct

if TYPE_CHECKING:
    from tcutils.ops.sparse_matrix import Csr

PACKET = 32  # elements
MOST_SLICES = 1024  # since the kernels have a thread for each
_WINDOW = 32  # shares
_SOURCE = "sparse/prepare_packets.cu"


class Packets(HoldsArrays):
    """Making these rewrites the bases and offsets of the matrix's scattered shares."""

    @classmethod
    def of(cls, a: Csr, share: int) -> Packets | None:
        """None if 16 bits reach every column, or if x would have too many slices."""
        slice_width = 2**15 if backend.device().shared_bytes_per_block >= 4 * 2**15 else 2**14
        suits = a.nnz and 2**16 < a.shape[1] <= MOST_SLICES * slice_width
        return cls(a, share, slice_width) if suits else None

    def __init__(self, a: Csr, share: int, slice_width: int) -> None:
        self.slice_width, slices = slice_width, ceil_div(a.shape[1], slice_width)
        shares = a.struct, a.path, a.bases, len(a.bases)
        windows = ceil_div(len(a.bases), _WINDOW)
        runs, totals = empty((windows, slices, 2), np.int32), zeros(1 + slices, np.int32)
        count = instance(_SOURCE, "count_packets", share, _WINDOW)[windows, share]
        count(*shares, slices, slice_width, runs, totals)

        self.entries, *of_slices = to_numpy(totals).tolist()
        self.slice_starts = asarray(np.cumsum([0, *of_slices], dtype=np.int32))
        self.sources = zeros((sum(of_slices), PACKET), np.uint16)
        self.targets = empty(sum(of_slices), np.int32)
        if self.entries:
            fill = instance(_SOURCE, "fill_packets", share, _WINDOW)[windows, share]
            fill(*shares, runs, self.struct, a.offsets, zeros(1, np.int32))

    @property
    def struct(self) -> Struct:
        return Struct(
            sources=self.sources,
            targets=self.targets,
            slice_starts=self.slice_starts,
            slices=np.int32(len(self.slice_starts) - 1),
            slice_width=np.int32(self.slice_width),
        )
