"""`tc.ops.gemm`: argument checks, the reference, and the choice of a rung."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
import numpy.typing as npt

from tcutils.ops import (
    gemm_any_layout,
    gemm_cuda_cores,
    gemm_fitted,
    gemm_hopper,
    gemm_ping_pong,
    gemm_skinny,
    gemm_tensor_cores,
    matrices,
)
from tcutils.ops.checking import Expected, check, poisoned
from tcutils.ops.epilogue_functor import Epilogue
from tcutils.ops.epilogues import Finish, finished
from tcutils.ops.gemm_8bit_operator import gemm_8bit
from tcutils.ops.gemm_arguments import product_shape, result_dtype
from tcutils.ops.gemm_int4_operator import gemm_int4
from tcutils.ops.gemm_product import Product, float32
from tcutils.ops.gemm_rung import GemmRung
from tcutils.ops.ladder import Operator
from tcutils.ops.operands import floats, output
from tcutils.ops.quantisation_decode import dequantize
from tcutils.ops.quantisation_format import Quantized
from tcutils.runtime import backend
from tcutils.runtime.arrays import asarray, empty, to_numpy
from tcutils.runtime.devices import Device
from tcutils.runtime.dtypes import DType
from tcutils.runtime.errors import Unsupported
from tcutils.runtime.memos import remembered
from tcutils.runtime.values import Array

# The most batches, rows and columns in one launch. A grid is at most 65,535 blocks in y and z.
PIECE = (2**16 - 1, 2**18, 2**18)

_FAMILIES = (
    gemm_cuda_cores,
    gemm_tensor_cores,
    gemm_hopper,
    gemm_skinny,
    gemm_any_layout,
    gemm_ping_pong,
    gemm_fitted,
)
RUNGS = sorted((rung for family in _FAMILIES for rung in family.RUNGS), key=lambda r: r.source)
# `auto` takes the first of these that the card can run and that suits the product.
_PREFERRED = (
    "gemv",
    "skinny",
    "fitted",
    "ping_pong",
    "split_k",
    "early_start",
    "mma_any_layout",
    "any_layout",
)


class Gemm(Operator[GemmRung]):
    @remembered
    def __call__(
        self,
        a: Any,
        b: Any,
        c: Any = None,
        alpha: float = 1.0,
        beta: float = 0.0,
        bias: Any = None,
        activation: str | None = None,
        epilogue: Epilogue | None = None,
        out_dtype: npt.DTypeLike | None = None,
        *,
        rung: Any = "auto",
        out: Any = None,
    ) -> Array:
        """epilogue(activation(alpha * (a @ b) + beta * c + bias)), all in float32.

        `a` is (m, k) and `b` is (k, n), both float32, float16 or bfloat16, with any strides.
        Either may have a leading batch axis. `c` has the result's dtype and broadcasts to its
        shape; it is not read if beta is 0, and is changed only if it is also `out`. `bias` has a
        value for each column. `activation` is "relu", "gelu", "gelu_tanh" or "silu".

        Either may also be a Quantized. `gemm_int4` and `gemm_8bit` take over what they serve, and
        their rungs can be named here. Any other is dequantised first.

        Workspace: one copy of each array that is not in the layout that the rung takes.
        """
        a, b = (x if isinstance(x, Quantized) else asarray(x) for x in (a, b))
        for special in (gemm_int4, gemm_8bit):
            if special.takes(a, b, rung):
                steps = c, alpha, beta, bias, activation, epilogue
                return special(a, b, *steps, out_dtype, rung=rung, out=out)
        a, b = _operands(a, b)
        shape, dtype = product_shape(a.shape, b.shape), result_dtype(out_dtype, a.dtype)
        finish = Finish.checked("gemm", shape, dtype, c, alpha, beta, bias, activation, epilogue)
        result = output("gemm", out, shape, dtype)
        product = Product(_as_batch(a), _as_batch(b), matrices.three_axes(result), finish)
        device = backend.device()
        named = None if rung == "auto" else self.resolve(rung, product.a.dtype, device)
        if named and (reason := named.refusal(product)):
            raise Unsupported(f"gemm rung {named.name!r} cannot run: {reason}")
        if result.size:
            self._run(product, named, device)
        return result if out is None else out

    def _run(self, product: Product, named: GemmRung | None, device: Device) -> None:
        if (
            product.shape.k == 0 or product.finish.alpha == 0
        ):  # as in BLAS, a and b are then not read
            named = self.ladder["coalesced"]
            product = dataclasses.replace(product, a=product.a[:, :, :0], b=product.b[:, :0])

        target = product.out
        if _overwrites_an_input(product):
            product = dataclasses.replace(product, out=empty(target.shape, target.dtype))
        for piece in _pieces(product):
            for part in [piece] if named else self._choose(piece, device).cut(piece, device):
                (named or self._choose(part, device)).launch(part, device)
        if product.out is not target:
            for where in _piece_indices(target.shape):
                matrices.repack(product.out[where], target[where])

    def _choose(self, product: Product, device: Device) -> GemmRung:
        rungs = (self.ladder[name] for name in _PREFERRED)
        able = (rung for rung in rungs if not rung.needs.unmet(product.a.dtype, device))
        return next(rung for rung in able if rung.suits(product, device))

    @staticmethod
    def reference(
        a: Any,
        b: Any,
        c: Any = None,
        alpha: float = 1.0,
        beta: float = 0.0,
        bias: Any = None,
        activation: str | None = None,
    ) -> Expected:
        """The same product in float64, for `tc.ops.check`."""
        a, b = (x if isinstance(x, Quantized) else to_numpy(x) for x in (a, b))
        if gemm_8bit.takes(a, b, "auto"):
            return gemm_8bit.reference(a, b, c, alpha, beta, bias, activation)
        dtype = _float_dtype(a, b)
        a, b = (x.rounded(dtype) if isinstance(x, Quantized) else x for x in (a, b))
        a, b = a.astype(np.float64), b.astype(np.float64)
        sums = Expected(a @ b, np.abs(a) @ np.abs(b), terms=a.shape[-1])
        return finished(sums, c, alpha, beta, bias, activation)

    @staticmethod
    def flops(m: int, n: int, k: int) -> int:
        return 2 * m * n * k

    def verify(
        self,
        rung: str | GemmRung = "auto",
        shape: tuple[int, int, int] = (35, 79, 19),
        dtype: npt.DTypeLike | None = None,
    ) -> str:
        """Check a rung on random (m, n, k) input; on the simulator if this card cannot run it."""
        declared = self.ladder.get(rung) if isinstance(rung, str) else rung
        if dtype is None:
            dtype = next(iter(declared.needs.dtypes)) if declared else float32
        dtype, (m, n, k) = np.dtype(dtype), shape
        random = np.random.default_rng(0)
        a, b = (random.standard_normal(size).astype(dtype) for size in ((m, k), (k, n)))
        name = declared.name if declared else rung
        with self._able_to_run(rung, dtype):
            result = self(a, b, rung=rung, out=poisoned((m, n), dtype))
        check(result, self.reference(a, b))
        return f"{name}: right on {m} × {n} × {k} in {dtype}"


def _float_dtype(a: Any, b: Any) -> DType:
    """That to which a Quantized operand is dequantised: the other's, or else a's original one."""
    plain = [x.dtype for x in (a, b) if not isinstance(x, Quantized)]
    return plain[0] if plain else a.original_dtype


def _operands(a: Any, b: Any) -> tuple[Array, Array]:
    a, b = (
        x if isinstance(x, Quantized) else floats("gemm", name, x)
        for name, x in (("a", a), ("b", b))
    )
    dtype = _float_dtype(a, b)
    a, b = (dequantize(x, dtype) if isinstance(x, Quantized) else x for x in (a, b))
    if a.dtype != b.dtype:
        raise TypeError(f"a is {a.dtype} and b is {b.dtype}; gemm needs one dtype for both")
    return a, b


def _as_batch(array: Array) -> Array:
    """A batch made by broadcasting one matrix is that matrix."""
    array = matrices.three_axes(array)
    return array[:1] if array.strides[0] == 0 else array


def _overwrites_an_input(product: Product) -> bool:
    operands = (matrices.overlap(x, product.out) for x in (product.a, product.b))
    return any(operands) or product.finish.clashes_with(product.out)


def _piece_indices(shape: tuple[int, ...]) -> Iterator[tuple[slice, ...]]:
    return itertools.product(
        *(
            [slice(start, start + size) for start in range(0, length, size)]
            for length, size in zip(shape, PIECE, strict=True)
        )
    )


def _pieces(product: Product) -> Iterator[Product]:
    """The product in parts that each fit one grid. Nearly always there is just one."""
    if all(length <= size for length, size in zip(product.out.shape, PIECE, strict=True)):
        yield product
    else:
        yield from (product.part(*where) for where in _piece_indices(product.out.shape))


gemm = Gemm("gemm", RUNGS)
