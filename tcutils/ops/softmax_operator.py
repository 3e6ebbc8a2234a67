"""`tc.ops.softmax` and `tc.ops.log_softmax`: arguments, the reference, and the choice of a rung."""

from __future__ import annotations

from typing import Any

import numpy as np
import numpy.typing as npt

from tcutils.ops import operands, rows
from tcutils.ops.checking import Expected, check, poisoned
from tcutils.ops.ladder import Operator, name_of
from tcutils.ops.softmax_rungs import NARROW_BYTES, RUNGS, SoftmaxRung
from tcutils.runtime import backend
from tcutils.runtime.arrays import to_numpy
from tcutils.runtime.devices import Device
from tcutils.runtime.memos import remembered
from tcutils.runtime.values import Array


class Softmax(Operator[SoftmaxRung]):
    def __init__(self, name: str, log: bool) -> None:
        super().__init__(name, RUNGS)
        self._log = log

    @remembered
    def __call__(self, x: Any, *, rung: str | SoftmaxRung = "auto", out: Any = None) -> Array:
        """exp(x) / sum(exp(x)) along the last axis, or its logarithm, worked out in float32.

        `x` is float32, float16 or bfloat16, with any strides. `out` may be `x`.

        Workspace: a copy of `x` or `out` if it is not contiguous; for the rung "split", 8 bytes
        for each row and for each 16 KiB of it.
        """
        x = operands.floats(self.name, "x", x)
        result = operands.output(self.name, out, x.shape, x.dtype)
        device = backend.device()
        named = None if rung == "auto" else self.resolve(rung, x.dtype, device)
        if x.size:
            self._run(x, result, named, device)
        return result if out is None else out

    def _run(self, x: Array, out: Array, named: SoftmaxRung | None, device: Device) -> None:
        shape = (-1, x.shape[-1] if x.ndim else 1)
        source = operands.contiguous(x)
        with operands.writing(out, source, in_place=True) as target:
            matrix = source.reshape(shape)
            rung = named or self._choose(matrix, device)
            rung.launch(rung, matrix, target.reshape(shape), self._log)

    def _choose(self, x: Array, device: Device) -> SoftmaxRung:
        height, width = x.shape
        # A thread takes a row's elements in turn, which only many rows can make up for.
        if width * x.itemsize < NARROW_BYTES and height > 8 * width * device.sm_count:
            return self.ladder["narrow"]
        plan = rows.best(width, x.dtype, device, height)
        if plan is None:
            return self.ladder["split"]
        return self.ladder["cluster" if plan.blocks_per_row > 1 else "on_chip"]

    def reference(self, x: Any) -> Expected:
        """The same in float64, for `tc.ops.check`."""
        x = to_numpy(x).astype(np.float64)
        with np.errstate(invalid="ignore", divide="ignore"):
            shifted = x - x.max(axis=-1, keepdims=True, initial=-np.inf)
            total = np.exp(shifted).sum(axis=-1, keepdims=True)
            values = shifted - np.log(total) if self._log else np.exp(shifted) / total
        terms = x.shape[-1] if x.ndim else 1
        finite = np.nan_to_num(np.abs(shifted), nan=0, posinf=0)
        if self._log:  # the sum's relative error becomes an absolute one
            return Expected(values, 1 + finite + np.log(max(terms, 1)), terms)
        # And the exponent's absolute error becomes a relative one, however long the sum.
        return Expected(values, values * (2 + finite / np.sqrt(max(terms, 1))), terms)

    def verify(
        self,
        rung: str | SoftmaxRung = "auto",
        shape: tuple[int, ...] = (5, 301),
        dtype: npt.DTypeLike = np.float32,
    ) -> str:
        """Check a rung on random input; on the simulator if this card cannot run it."""
        name, dtype = name_of(rung), np.dtype(dtype)
        x = (3 * np.random.default_rng(0).standard_normal(shape)).astype(dtype)
        with self._able_to_run(rung, dtype):
            result = self(x, rung=rung, out=poisoned(shape, dtype))
        check(result, self.reference(x))
        return f"{name}: right on {' × '.join(map(str, shape))} in {dtype}"


softmax = Softmax("softmax", log=False)
log_softmax = Softmax("log_softmax", log=True)
