"""The sparse benchmarks."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tcutils.bench import cusparse, fingerprint, roofline
from tcutils.bench.sparse_samples import Sample, even, laplacian, power_law, random_values
from tcutils.bench.timing import time_in_turn, timing_stream
from tcutils.ops import Expected, check, operands
from tcutils.ops.sparse_matrix import Csr
from tcutils.ops.sparse_operator import SparseProduct, spmm, spmv
from tcutils.ops.sparse_pieces import Pieces
from tcutils.runtime import backend
from tcutils.runtime.arrays import empty, to_numpy
from tcutils.runtime.configuration import ceil_div
from tcutils.runtime.devices import Device
from tcutils.runtime.errors import Unsupported
from tcutils.runtime.planning import plan
from tcutils.runtime.values import Array

# Our loads of the matrix give way in the cache, so x and y could outstay a shorter rotation.
_CACHE_MULTIPLE = 10
_MOST_SETS = 8
_CHECKED_ROWS = 300  # at each end of the matrix, and from its longest row on


@dataclass(frozen=True)
class SparseComparison:
    """Our rungs beside each of cuSPARSE's algorithms, all on matrices that were prepared before."""

    name: str
    sample: Sample
    columns: tuple[int, ...] = ()  # of x and y, which are vectors without
    rungs: Sequence[str] = ("auto",)

    @property
    def op(self) -> SparseProduct:
        return spmm if self.columns else spmv

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self.sample.lengths), *self.columns

    def fingerprint(self, card: Device) -> str:
        with plan(card) as launches:
            a, x, y = self.sample.build(), empty(self.shape), empty(self.shape)
            a.longest_row = int(self.sample.lengths.max())  # which a dry run does not find
            if a.packets and not self.sample.side:
                a.packets.entries = a.nnz  # nor that random columns are scattered
            if "swept" in self.rungs:
                a.pieces = Pieces(a)
                a.pieces.long_rows = empty((1, 3), np.int32)  # nor these
            del launches[:]
            for rung in self.rungs:
                self.op(a, x, rung=rung, out=y)
        algorithms = cusparse.ALGORITHMS[self.op.name]
        return fingerprint.of_text([*self.rungs, *algorithms, fingerprint.of_launches(launches)])

    def run(self, brief: bool = False) -> dict[str, Any]:
        gpu, stream, entries = backend.device(), timing_stream(), int(self.sample.lengths.sum())
        rows, n = self.shape[0], int(np.prod(self.columns))
        least_bytes = 8 * entries + 4 * (rows + 1) + 2 * 4 * rows * n  # of plain CSR, x and y
        count = min(ceil_div(_CACHE_MULTIPLE * gpu.l2_bytes, least_bytes), _MOST_SETS)
        with stream:
            sets = [
                (self.sample.build(), random_values(self.shape, seed=1), empty(self.shape))
                for _ in range(1 if brief else count)
            ]
            calls: dict[str, list[Callable[[], object]]] = {
                rung: [functools.partial(self.op, a, x, rung=rung, out=y) for a, x, y in sets]
                for rung in self.rungs
            }
            unsupported = {}
            for name, algorithm in cusparse.ALGORITHMS[self.op.name].items():
                try:
                    calls[name] = [cusparse.Product(*arrays, algorithm) for arrays in sets]
                except Unsupported as reason:
                    unsupported[name] = str(reason)
            a, x, y = sets[0]
            check_result = checker(a, x)
            for first, *_ in calls.values():
                y.data.memset_async(0xFF, y.nbytes)
                first()
                check_result(y)
            contenders = {name: _rotating(each) for name, each in calls.items()}
            timings = time_in_turn(contenders, len(sets), stream, brief)

        times = {name: dataclasses.asdict(timing) for name, timing in timings.items()}
        return {
            "title": self.sample.title + f", {n} columns" * bool(self.columns),
            "flops": 2 * entries * n,
            "bytes": least_bytes,
            "tensor_cores": False,
            "roofline": dataclasses.asdict(roofline.of_gpu(gpu)),
            "ours": {rung: times.pop(rung) for rung in self.rungs},
            "peers": times,
            "unsupported": unsupported,
        }


def _rotating(calls: Sequence[Callable[[], object]]) -> Callable[[int], object]:
    return lambda index: calls[index]()


def checker(a: Csr, x: Array) -> Callable[[Array], None]:
    """Checks three runs of rows, in the first and the last column."""

    def edges(array: Array) -> Array:
        matrix = array.reshape(len(array), -1)
        return to_numpy(operands.contiguous(matrix[:, :: max(matrix.shape[1] - 1, 1)]))

    starts, on_host, rows = to_numpy(a.row_starts), edges(x), a.shape[0]
    expected: list[tuple[slice, Expected]] = []
    for first in (0, int(np.diff(starts).argmax()), max(rows - _CHECKED_ROWS, 0)):
        own = starts[first : first + _CHECKED_ROWS + 1]
        entries = slice(own[0], own[-1])
        part = Csr(a.values[entries], a.columns[entries], own - own[0], (len(own) - 1, a.shape[1]))
        expected.append((slice(first, first + len(own) - 1), spmm.reference(part, on_host)))

    def check_result(y: Array) -> None:
        for some_rows, reference in expected:
            check(edges(y[some_rows]), reference)

    return check_result


LAPLACIAN, POWER_LAW = laplacian(2048), power_law(2**21)
# Those that are timed on both. Each later rung is for a kind of matrix.
_SPMV_RUNGS = ("thread", "warp", "team", "merge_path", "recorded", "short_columns")
_SPMM_RUNGS = ("thread", "tiled", "balanced")

CASES = (
    SparseComparison("sparse/spmv-laplacian", LAPLACIAN, rungs=_SPMV_RUNGS),
    SparseComparison("sparse/spmv-power-law", POWER_LAW, rungs=(*_SPMV_RUNGS, "two_pass")),
    SparseComparison("sparse/spmm-laplacian", LAPLACIAN, (64,), _SPMM_RUNGS),
    SparseComparison("sparse/spmm-power-law", POWER_LAW, (64,), (*_SPMM_RUNGS, "swept")),
    SparseComparison("sparse/spmv-long-rows", even(2**15, 500)),
    SparseComparison(
        "sparse/spmm-pruned", even(4096, 400), (64,), ("tiled", "balanced", "in_step")
    ),
)
