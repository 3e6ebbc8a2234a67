"""`tc.ops.gemm_int4`: a few rows of floats times int4 weights. `tc.ops.gemm` hands these over."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np
import numpy.typing as npt

from tcutils.ops import matrices, operands
from tcutils.ops.checking import Expected, check, poisoned
from tcutils.ops.epilogue_functor import Epilogue
from tcutils.ops.epilogues import Finish, finished
from tcutils.ops.gemm_arguments import product_shape, result_dtype
from tcutils.ops.gemm_int4_rungs import RUNGS, Int4Product, Int4Rung, Sizes
from tcutils.ops.ladder import Operator, name_of
from tcutils.ops.quantisation_decode import Int4Arrays
from tcutils.ops.quantisation_format import Quantized
from tcutils.ops.quantisation_operator import quantize
from tcutils.runtime import backend
from tcutils.runtime.arrays import empty, to_numpy
from tcutils.runtime.devices import Device
from tcutils.runtime.dtypes import bfloat16, int4
from tcutils.runtime.errors import Unsupported
from tcutils.runtime.memos import remembered
from tcutils.runtime.values import Array

# `auto` takes the first of these that the card can run and that suits the product. Each is listed
# with the most rows for which it beats dequantising the weights first.
_PREFERRED = {"shared_x": 128, "mma": 96, "bit_tricks": 8}
_MOST_ROWS = 2**16 - 1  # a grid's limit in y


class GemmInt4(Operator[Int4Rung]):
    @remembered
    def __call__(
        self,
        a: Any,
        b: Quantized,
        c: Any = None,
        alpha: float = 1.0,
        beta: float = 0.0,
        bias: Any = None,
        activation: str | None = None,
        epilogue: Epilogue | None = None,
        out_dtype: npt.DTypeLike | None = None,
        *,
        rung: str | Int4Rung = "auto",
        out: Any = None,
    ) -> Array:
        """What `tc.ops.gemm` gives for `a` and `dequantize(b)`, without storing the latter.

        `b` is one (k, n) matrix of int4 in groups along k, such as `quantize(w, tc.int4).T`, and
        `a` has its original dtype.

        Workspace: a copy of `a` unless its rows are whole, aligned chunks, and of an `out` that is
        not row-major or that overlaps an input.
        """
        if not isinstance(b, Quantized) or b.dtype != int4:
            raise TypeError(f"gemm_int4 takes b from quantize(w, tc.int4), not {_describe(b)}")
        a = a if isinstance(a, Quantized) else operands.floats(self.name, "a", a)
        shape = product_shape(a.shape, b.shape)
        if reason := _refusal(a, b):
            raise Unsupported(f"gemm_int4 cannot run: {reason}. Use tc.ops.gemm, with no rung.")
        dtype, device = result_dtype(out_dtype, a.dtype), backend.device()
        finish = Finish.checked(self.name, shape, dtype, c, alpha, beta, bias, activation, epilogue)
        result = operands.output(self.name, out, shape, dtype)
        chosen = self.resolve(self._best(a, b, device) if rung == "auto" else rung, a.dtype, device)
        if reason := chosen.refusal(b):
            raise Unsupported(f"gemm_int4 rung {chosen.name!r} cannot run: {reason}")
        if result.size:
            _run(chosen, a, b, finish, result, device)
        return result if out is None else out

    def takes(self, a: Any, b: Any, rung: Any) -> bool:
        """Whether `tc.ops.gemm` should hand these arguments over."""
        if not isinstance(b, Quantized) or b.dtype != int4:
            return False
        if rung != "auto":
            return isinstance(rung, Int4Rung) or rung in self.ladder
        return (
            not _refusal(a, b)
            and Sizes.of(a, b).m <= _PREFERRED[self._best(a, b, backend.device())]
        )

    def _best(self, a: Array, b: Quantized, device: Device) -> str:
        rungs, sizes = (self.ladder[name] for name in _PREFERRED), Sizes.of(a, b)
        able = (rung for rung in rungs if not rung.needs.unmet(a.dtype, device))
        return next(
            rung.name for rung in able if not rung.refusal(b) and rung.suits(sizes, b, device)
        )

    @staticmethod
    def reference(
        a: Any,
        b: Quantized,
        c: Any = None,
        alpha: float = 1.0,
        beta: float = 0.0,
        bias: Any = None,
        activation: str | None = None,
    ) -> Expected:
        """The same in float64, with the weights rounded as `dequantize` rounds them."""
        x, w = (v.astype(np.float64) for v in (to_numpy(a), b.rounded(b.original_dtype)))
        sums = Expected(x @ w, np.abs(x) @ np.abs(w), terms=x.shape[-1])
        return finished(sums, c, alpha, beta, bias, activation)

    def verify(
        self,
        rung: str | Int4Rung = "auto",
        shape: tuple[int, int, int] = (3, 40, 1184),
        dtype: npt.DTypeLike = bfloat16,
        group: int = 32,
        zero_point: int | None = 0,
    ) -> str:
        """Check a rung on random (m, n, k) input; on the simulator if this card cannot run it."""
        dtype, (m, n, k) = np.dtype(dtype), shape
        random = np.random.default_rng(0)
        x, w = (random.standard_normal((rows, k)).astype(dtype) for rows in (m, n))
        b = quantize(w, int4, zero_point=zero_point, group=group).T
        with self._able_to_run(rung, dtype):
            result = self(x, b, rung=rung, out=poisoned((m, n), dtype))
        check(result, self.reference(x, b))
        return f"{name_of(rung)}: right on {m} × {n} × {k} in {dtype}, in groups of {group}"


def _describe(b: Any) -> str:
    return str(b) if isinstance(b, Quantized) else f"a {type(b).__name__}"


def _refusal(a: Any, b: Quantized) -> str | None:
    if isinstance(a, Quantized):
        return "a is quantised too"
    if a.dtype != b.original_dtype:
        return f"a is {a.dtype}, but b was quantised from {b.original_dtype}"
    if b.ndim != 2 or b.axis != 0:
        return "b is not one matrix in groups along k"
    return f"a has more than {_MOST_ROWS:,} rows" if Sizes.of(a, b).m > _MOST_ROWS else None


def _run(
    rung: Int4Rung, a: Array, b: Quantized, finish: Finish, out: Array, device: Device
) -> None:
    if b.shape[0] == 0 or finish.alpha == 0:  # as in BLAS, a and b are then not read
        rung, a = RUNGS[0], a[..., :0]
        b = dataclasses.replace(b, data=b.data[:0], scale=b.scale[:0], zero_point=None)
    sizes, out = Sizes.of(a, b), matrices.three_axes(out)
    x = a[None] if a.ndim == 2 else operands.contiguous(a).reshape(1, sizes.m, sizes.k)
    x = matrices.row_major(x, x.dtype, aligned=True)
    clashes = finish.clashes_with(out) or any(matrices.overlap(v, out) for v in (x, *b.arrays))
    target = empty(out.shape, out.dtype) if clashes or not matrices.is_row_major(out) else out

    rung.launch(rung, Int4Product(x, Int4Arrays.of(b.T), target, finish, sizes), device)
    if target is not out:
        operands.copy(target, out)


gemm_int4 = GemmInt4("gemm_int4", RUNGS)
