"""`tc.ops.spmv` and `tc.ops.spmm`: arguments, the reference, and the choice of a rung."""

import abc
from collections.abc import Sequence
from typing import Any

import numpy as np

from tcutils.ops import operands
from tcutils.ops.checking import Expected, check, poisoned
from tcutils.ops.ladder import Operator, name_of
from tcutils.ops.sparse_conversion import prepared
from tcutils.ops.sparse_formats import csr_arrays
from tcutils.ops.sparse_in_step import InStep, is_level
from tcutils.ops.sparse_matrix import Csr
from tcutils.ops.sparse_rungs import FLOAT32, PANEL, SPMM_RUNGS, SPMV_RUNGS, SparseRung, team_size
from tcutils.runtime import backend
from tcutils.runtime.arrays import to_numpy
from tcutils.runtime.configuration import ceil_div
from tcutils.runtime.devices import Device
from tcutils.runtime.memos import remembered
from tcutils.runtime.values import Array

_FEW_TURNS = 16  # round the loop over a row: about as long as adding the carries would take
_SMALL_STEPS = 2**14  # for each SM: so few that a second launch is much of the time
_BUSY_THREADS = 1024  # for each SM
_LONG_ROW = 64  # entries: enough to repay the start of a block that has an SM to itself
_SHARED_DENSITY = 0.02  # from which the rows of one block often want the same row of x
_USES_PER_COPY = 8  # of each row of x, to repay copying it into whole strips
_USES_PER_SWEEP = 3  # of each row of x by long rows, to repay cutting those into pieces
_SCATTERED_ENTRIES = 20_000  # for each SM: enough to repay a first pass


class SparseProduct(Operator[SparseRung]):
    def __init__(self, name: str, rungs: Sequence[SparseRung], example: tuple[int, ...]) -> None:
        super().__init__(name, rungs)
        self._example = example  # the axes of x after its first, in `verify`

    @remembered
    def __call__(
        self, a: Any, x: Any, *, rung: str | SparseRung = "auto", out: Any = None
    ) -> Array:
        """a @ x, for a sparse `a` and a dense float32 `x` with any strides.

        `a` is a `Csr`. A SciPy or CuPy matrix is prepared first, at every call, and that waits
        for the stream.

        Workspace: a copy of `x` or `out` if it is not contiguous, or if they overlap. Also, by the
        rung: a row of the result for each share of the merge path or each piece of a long row, an
        element of `x` for each scattered entry, or a copy of `x` with its rows padded.
        """
        x = operands.floats(self.name, "x", x, [FLOAT32])
        if x.ndim != 1 + len(self._example):
            raise ValueError(f"spmv takes a vector and spmm a matrix, but x has shape {x.shape}")
        device = backend.device()
        named = None if rung == "auto" else self.resolve(rung, FLOAT32, device)
        a = prepared(self.name, a)
        if len(x) != a.shape[1]:
            raise ValueError(f"a has {a.shape[1]:,} columns, but x has shape {x.shape}")
        result = operands.output(self.name, out, (a.shape[0], *x.shape[1:]), FLOAT32)
        if result.size:
            self._run(a, x, result, named, device)
        return result if out is None else out

    def _run(self, a: Csr, x: Array, out: Array, named: SparseRung | None, device: Device) -> None:
        x = operands.contiguous(x)
        with operands.writing(out, x, a.values) as y:
            rung = named or self._choose(a, y, device)
            rung.launch(rung, a, x, y)

    @abc.abstractmethod
    def _choose(self, a: Csr, y: Array, device: Device) -> SparseRung: ...

    @staticmethod
    def reference(a: Any, x: Any) -> Expected:
        """The same in float64, for `tc.ops.check`."""
        arrays = (a.values, a.columns, a.row_starts) if isinstance(a, Csr) else csr_arrays(a)
        values, columns, row_starts = map(to_numpy, arrays)
        x, lengths = to_numpy(x).astype(np.float64), np.diff(row_starts)
        used = slice(row_starts[-1])
        sums = np.zeros((2, len(lengths), *x.shape[1:]))
        with np.errstate(invalid="ignore"):
            products = (values[used].astype(np.float64) * x[columns[used]].T).T
            for total, terms in zip(sums, (products, np.abs(products)), strict=True):
                total[lengths > 0] = np.add.reduceat(terms, row_starts[:-1][lengths > 0])
        return Expected(sums[0], sums[1], int(lengths.max(initial=1)))

    def verify(self, rung: str | SparseRung = "auto") -> str:
        """Check a rung on empty rows, short ones and a long one, with unsorted columns."""
        random, rows = np.random.default_rng(0), 203
        cols = 157 if self._example else 100_003  # too many for 16 bits
        lengths = random.integers(1, 12, rows) * random.integers(0, 2, rows)
        lengths[77] = 1103
        row_starts = np.cumsum([0, *lengths], dtype=np.int32)
        columns = random.integers(0, cols, row_starts[-1], np.int32)
        # Small integers have exact sums in any order, so no lost term can hide in the rounding.
        a = Csr(random.integers(1, 10, len(columns)), columns, row_starts, (rows, cols))
        x = random.integers(-9, 10, (cols, *self._example)).astype(FLOAT32)
        result = self(a, x, rung=rung, out=poisoned((rows, *self._example)))
        check(result, self.reference(a, x).values)
        return f"{name_of(rung)}: right on {rows} rows of 0 to {a.longest_row:,} entries"


class Spmv(SparseProduct):
    def _choose(self, a: Csr, y: Array, device: Device) -> SparseRung:
        """Teams need one launch and no shared memory, which leaves all of L1 for x."""
        if _gains_by_two_passes(a, device):
            return self.ladder["two_pass"]
        lanes = team_size(a)
        small = a.steps <= _SMALL_STEPS * device.sm_count
        suits_teams = small or (_is_even(a) and lanes >= 8)
        busy = a.shape[0] * lanes >= _BUSY_THREADS * device.sm_count
        prompt = a.longest_row <= lanes * _FEW_TURNS or (busy and not small)
        return self.ladder["team" if suits_teams and prompt else "short_columns"]


class Spmm(SparseProduct):
    def _choose(self, a: Csr, y: Array, device: Device) -> SparseRung:
        """A team keeps whole rows only if no row can hold up the others."""
        n = y.shape[1]
        if n == 1:
            return spmv._choose(a, y, device)
        busy = y.size >= _BUSY_THREADS * device.sm_count
        # Few columns leave "balanced" few threads for the entries that it stages.
        many_tiles = n % 4 == 0 and len(y) >= _BUSY_THREADS * device.sm_count
        if _gains_by_sweeping(a, n, device):
            return self.ladder["swept"]
        if a.longest_row <= _FEW_TURNS:
            if many_tiles and 8 <= n < 32:
                return self.ladder["tiled"]
            if n < 16:
                return self.ladder["thread"]
            if n % 4 == 0 and a.steps * n <= 16 * _SMALL_STEPS * device.sm_count:
                return self.ladder["tiled"]
        elif _is_even(a):
            suits_tiles = busy and n % 4 == 0 and n >= 64
            if _gains_in_step(a, n, suits_tiles, device):
                return self.ladder["in_step"]
            if suits_tiles or (many_tiles and n <= 8):
                return self.ladder["tiled"]
        return self.ladder["balanced"]


def _gains_by_two_passes(a: Csr, device: Device) -> bool:
    """A few scattered gathers hide behind the other loads, and half-empty packets cost too much."""
    if not a.packets:
        return False
    fewest = max(0.6 * a.nnz, _SCATTERED_ENTRIES * device.sm_count, a.packets.sources.size / 2)
    return a.packets.entries >= fewest


def _gains_by_sweeping(a: Csr, n: int, device: Device) -> bool:
    """x outgrows L2, long rows use it many times over, and most lanes have a pair of columns."""
    cols = a.shape[1]
    if not a.pieces or n % 2 or n < 0.75 * PANEL * ceil_div(n, PANEL):
        return False
    if a.pieces.entries < max(_USES_PER_SWEEP * cols, a.nnz / 4):
        return False
    if _is_even(a):  # such rows keep roughly in step by themselves, a panel at a time
        return 4 * cols * PANEL > 2 * device.l2_bytes
    return 4 * cols * n > device.l2_bytes / 2


def _gains_in_step(a: Csr, n: int, suits_tiles: bool, device: Device) -> bool:
    """It speeds up a product that cannot fill the card, or whose rows have much of x in common."""
    (rows, cols), share = a.shape, InStep.of(a, n, device)
    if not share.is_prompt(a, n, device) or (n % 4 and a.nnz < _USES_PER_COPY * cols):
        return False
    if a.nnz < _LONG_ROW * rows:
        return share.waves <= 1
    tiles_fill_card = suits_tiles and rows * n > 4 * _BUSY_THREADS * device.sm_count
    return not tiles_fill_card or (is_level(a) and a.nnz >= _SHARED_DENSITY * rows * cols)


def _is_even(a: Csr) -> bool:
    return a.longest_row <= 2 * a.nnz / a.shape[0] + _FEW_TURNS


spmv = Spmv("spmv", SPMV_RUNGS, example=())
spmm = Spmm("spmm", SPMM_RUNGS, example=(20,))
