"""`tc.ops.gemm_8bit`: argument checks, the reference, and the choice of a rung."""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt

from tcutils.ops import matrices
from tcutils.ops.checking import Expected, check, poisoned
from tcutils.ops.epilogue_functor import Epilogue
from tcutils.ops.epilogues import Finish, finished
from tcutils.ops.gemm_8bit_product import ByteProduct, Operand, int32
from tcutils.ops.gemm_8bit_rungs import FP8, RUNGS, TENSOR_CORES, ByteRung
from tcutils.ops.gemm_8bit_split import launch_split
from tcutils.ops.gemm_arguments import product_shape, result_dtype
from tcutils.ops.gemm_product import float32
from tcutils.ops.ladder import Operator, name_of
from tcutils.ops.operands import copy, output
from tcutils.ops.quantisation_format import Quantized, int8
from tcutils.runtime import backend
from tcutils.runtime.arrays import asarray, empty, to_numpy
from tcutils.runtime.devices import Device
from tcutils.runtime.dtypes import DType
from tcutils.runtime.errors import Unsupported
from tcutils.runtime.memos import remembered
from tcutils.runtime.values import Array

Codes: TypeAlias = Array | Quantized

FORMATS = (int8, *FP8)
# `auto` takes the first of these that the card can run and that suits the product.
_PREFERRED = ("swapped", "skinny", "fitted", "promoted", "wgmma", "mma")
_MOST_BATCHES = 2**16 - 1  # in one grid
_MOST_LINES = 2**31 - 1  # in one launch's batch, since kernels find scales by an int
# Tensor cores add fp8 products with fewer bits than a float has. This much of a sum's magnitude
# allows for that, if the sum is promoted.
_FP8_ALLOWANCE = 2.0**-9


class Gemm8Bit(Operator[ByteRung]):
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
        rung: str | ByteRung = "auto",
        out: Any = None,
    ) -> Array:
        """`tc.ops.gemm` for operands that are int8 or fp8, as plain arrays or `Quantized`.

        Two plain int8 arrays give an exact int32 result, unless `out_dtype` names a float type.
        Scales and zero points may differ between rows of `a` and columns of `b`, but not along k.

        Workspace: a copy of an operand that is not K-major in whole 16-byte chunks; 16 bytes for
        each row and column if there are zero points; partial sums if k is split.
        """
        a, b = _operand("a", a), _operand("b", b)
        shape, dtype = product_shape(a.shape, b.shape), _result_dtype(a, b, out_dtype)
        extras = bias, activation, epilogue
        if dtype == int32 and (alpha != 1 or beta != 0 or any(x is not None for x in extras)):
            raise TypeError(
                "two plain int8 arrays give an exact int32 result, and alpha, beta, bias, "
                "activation and epilogue work in float: pass a float out_dtype"
            )
        finish = Finish.checked("gemm", shape, dtype, c, alpha, beta, bias, activation, epilogue)
        device = backend.device()
        named = None if rung == "auto" else self.resolve(rung, a.dtype, device)
        if obstacle := _obstacle(a, b):
            raise Unsupported(
                f"gemm_8bit cannot run: {obstacle}. With rung='auto', tc.ops.gemm dequantises such "
                "operands, provided that both are Quantized"
            )
        if reason := TENSOR_CORES.unmet(a.dtype, device):
            raise Unsupported(f"gemm_8bit cannot run: {reason}")

        result = output("gemm", out, shape, dtype)
        if result.size:
            left, right = Operand.of(a, transposed=False), Operand.of(b, transposed=True)
            target = matrices.three_axes(result)
            self._run(left, right, target, finish, named, device)
        return result if out is None else out

    def takes(self, a: Codes, b: Codes, rung: object) -> bool:
        """Whether `tc.ops.gemm` should hand these operands over, and not dequantise them."""
        if any(x.dtype in FORMATS and not isinstance(x, Quantized) for x in (a, b)):
            return True  # plain codes have no other way to go
        if a.dtype not in FORMATS or b.dtype not in FORMATS:
            return False
        if rung == "auto":
            return min(a.ndim, b.ndim) < 2 or not _obstacle(a, b)
        return isinstance(rung, ByteRung) or rung in self.rungs

    def _run(
        self,
        a: Operand,
        b: Operand,
        out: Array,
        finish: Finish,
        named: ByteRung | None,
        device: Device,
    ) -> None:
        if a.codes.shape[2] == 0 or finish.alpha == 0:  # as in BLAS, a and b are then not read
            a, b = (Operand(empty((1, x.codes.shape[1], 0), int8)) for x in (a, b))
            named = self.ladder["dp4a"]
        inputs = (*a.arrays, *b.arrays)
        clashes = finish.clashes_with(out) or any(matrices.overlap(x, out) for x in inputs)
        target = empty(out.shape, out.dtype) if clashes else out
        at_once = min(_MOST_BATCHES, _MOST_LINES // max(out.shape[1:]))
        for start in range(0, len(out), at_once):
            batch = slice(start, start + at_once)
            ending = finish.part(batch, slice(None), slice(None))
            product = ByteProduct.of(a.part(batch), b.part(batch), target[batch], ending)
            if named:
                named.launch(product, device)
            else:
                self._run_fastest(product, device)
        if clashes:
            copy(target, out)

    def _run_fastest(self, product: ByteProduct, device: Device) -> None:
        for part in self._choose(product, device).cut(product, device):
            assert isinstance(part, ByteProduct)
            rung = self._choose(part, device)
            if part.shape.batch == 1 and (parts := rung.parts(part.shape, device)) > 1:
                launch_split(rung, part, parts, device)
            else:
                rung.launch(part, device)

    def _choose(self, product: ByteProduct, device: Device) -> ByteRung:
        rungs = (self.ladder[name] for name in _PREFERRED)
        able = (rung for rung in rungs if not rung.needs.unmet(product.formats[0], device))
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
        """The product of the numbers for which the codes stand, in float64, for `tc.ops.check`."""
        a, b = (x if isinstance(x, Quantized) else to_numpy(x) for x in (a, b))
        x, y = (x.values() if isinstance(x, Quantized) else x.astype(np.float64) for x in (a, b))
        k = x.shape[-1]
        magnitude = np.abs(x) @ np.abs(y)
        if a.dtype in FP8 and b.dtype in FP8:
            usual = Expected(np.zeros(1), np.ones(1), k).tolerance(float32)[0]
            magnitude *= 1 + _FP8_ALLOWANCE / usual
        return finished(Expected(x @ y, magnitude, k), c, alpha, beta, bias, activation)

    def verify(
        self,
        rung: str | ByteRung = "auto",
        shape: tuple[int, int, int] = (35, 79, 300),
        dtype: npt.DTypeLike | None = None,
    ) -> str:
        """Check a rung on plain (m, n, k) arrays; on the simulator if this card cannot run it.

        The result must be exact. For fp8 the codes are small whole numbers, so that it can be.
        """
        declared = self.ladder.get(rung) if isinstance(rung, str) else rung
        if dtype is None:
            dtype = next(iter(declared.needs.dtypes)) if declared else int8
        dtype, (m, n, k) = np.dtype(dtype), shape
        low, high, sums = (-128, 127, int32) if dtype == int8 else (-3, 3, float32)
        random = np.random.default_rng(0)
        a, b = (random.integers(low, high + 1, (rows, k)).astype(dtype) for rows in (m, n))
        with self._able_to_run(rung, dtype):
            result = self(a, b.T, rung=rung, out=poisoned((m, n), sums))
        check(result, Expected(self.reference(a, b.T).values, magnitude=np.zeros((m, n))))
        return f"{name_of(rung)}: exact on {m} × {n} × {k} in {dtype}"


def _operand(name: str, x: Any) -> Codes:
    x = x if isinstance(x, Quantized) else asarray(x)
    if x.dtype not in FORMATS:
        raise TypeError(
            f"an 8-bit product takes int8 or fp8 on both sides, but {name} is {x.dtype}. "
            "tc.ops.gemm multiplies a float array by codes only if they are Quantized"
        )
    return x


def _result_dtype(a: Codes, b: Codes, out_dtype: npt.DTypeLike | None) -> DType:
    originals = [x.original_dtype for x in (a, b) if isinstance(x, Quantized)]
    integers = a.dtype == b.dtype == int8 and not originals
    if integers and (out_dtype is None or np.dtype(out_dtype) == int32):
        return int32
    return result_dtype(out_dtype, originals[0] if originals else float32)


def _obstacle(a: Codes, b: Codes) -> str | None:
    """Why the codes cannot be multiplied as they are, with their scales left until the end."""
    if (a.dtype == int8) != (b.dtype == int8):
        return f"no instruction multiplies {a.dtype} by {b.dtype}"
    for name, x, k_axis in (("a", a, -1), ("b", b, -2)):
        if not isinstance(x, Quantized):
            continue
        if x.scale.shape[k_axis] > 1:
            return f"the scales of {name} change along k, so they cannot be taken out of the sum"
        if any(1 < scales < n for scales, n in zip(x.scale.shape, x.shape, strict=True)):
            return f"{name} has its scales in groups across k"
    return None


gemm_8bit = Gemm8Bit("gemm_8bit", RUNGS)
