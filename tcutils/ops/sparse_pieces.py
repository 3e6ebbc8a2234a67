"""The preparation for SpMM's rung "swept": long rows, cut into the pieces of pieces.cuh."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from tcutils.paths import KERNELS
from tcutils.runtime import backend
from tcutils.runtime.arrays import asarray, empty, to_numpy, zeros
from tcutils.runtime.configuration import ceil_div
from tcutils.runtime.memos import HoldsArrays
from tcutils.runtime.module import load
from tcutils.runtime.values import Struct

if TYPE_CHECKING:
    from tcutils.ops.sparse_matrix import Csr

LONG_ROW = 64  # entries
_PANEL_BYTES = 256  # of a row of x, which one warp reads
_BAND_OF_L2 = 0.5  # since each half of an H100's L2 keeps a copy of what its own SMs read
_BUCKETS, _THREADS = 1024, 128


class Pieces(HoldsArrays):
    def __init__(self, a: Csr) -> None:
        rows, cols = a.shape
        bands = ceil_div(cols * _PANEL_BYTES, int(_BAND_OF_L2 * backend.device().l2_bytes))
        fields = {"long_row": LONG_ROW, "bands": bands, "cols": cols, "buckets": _BUCKETS}
        cutting = Struct(**{name: np.int32(value) for name, value in fields.items()})
        kernels = load(KERNELS / "sparse/prepare_pieces.cu")
        each_row, totals = (ceil_div(rows, _THREADS), _THREADS), zeros(2 + _BUCKETS, np.int32)
        kernels.count_pieces[each_row](a.struct, cutting, totals)

        long_rows, self.entries, *of_buckets = to_numpy(totals).tolist()
        self.long_rows = empty((long_rows, 3), np.int32)
        self.in_order = empty((sum(of_buckets), 3), np.int32)
        starts = asarray(np.cumsum([0, 0, 0, *of_buckets], dtype=np.int32))
        kernels.fill_pieces[each_row](a.struct, cutting, starts, self.long_rows, self.in_order)
