"""`tc.ops.layer_norm` and `tc.ops.rms_norm`, which normalise each row by its own statistics."""

from __future__ import annotations

import abc
import math
from typing import Any

import numpy as np
import numpy.typing as npt

from tcutils.ops import normalisation_arguments as arguments
from tcutils.ops import operands
from tcutils.ops.checking import Expected, check, poisoned
from tcutils.ops.ladder import Operator, name_of
from tcutils.ops.normalisation_rungs import LAYER_NORM_RUNGS, RMS_NORM_RUNGS, Rows, RowsRung, best
from tcutils.runtime import backend
from tcutils.runtime.devices import Device
from tcutils.runtime.errors import Unsupported
from tcutils.runtime.memos import remembered
from tcutils.runtime.values import Array


class RowNorm(Operator[RowsRung]):
    """What the two have in common."""

    parameters: tuple[str, ...]

    @abc.abstractmethod
    @remembered
    def __call__(self, x: Any, *, rung: str | RowsRung = "auto", out: Any = None) -> Array: ...

    @staticmethod
    @abc.abstractmethod
    def reference(x: Any) -> Expected: ...

    def _normalise(
        self, x: Any, weight: Any, bias: Any, eps: float, rung: str | RowsRung, out: Any
    ) -> Array:
        x, eps = operands.floats(self.name, "x", x), arguments.epsilon(eps)
        if x.ndim == 0:
            raise ValueError(f"{self.name} works along the last axis, but x is a scalar")
        vectors = arguments.vectors(self.name, {"weight": weight, "bias": bias}, x, axis=-1)
        result = operands.output(self.name, out, x.shape, x.dtype)
        device = backend.device()
        named = None if rung == "auto" else self.resolve(rung, x.dtype, device)
        if x.size:
            source, weight, bias = (
                v if v is None else operands.contiguous(v) for v in (x, *vectors)
            )
            with operands.writing(result, source, weight, bias, in_place=True) as y:
                self._launch(Rows(source, weight, bias, eps, y), named, device)
        return result if out is None else out

    def _launch(self, call: Rows, named: RowsRung | None, device: Device) -> None:
        rung = named or self.ladder[best(call, device)]
        if not rung.takes(call, device):
            raise Unsupported(
                f"{self.name} rung {rung.name!r} cannot run: a row of {call.width:,} "
                f"{call.x.dtype} values is too long for it on the {device.name}"
            )
        rung.launch(rung.source, f"{self.name}_{rung.name}", call, device)

    def verify(
        self,
        rung: str | RowsRung = "auto",
        shape: tuple[int, int] = (5, 333),
        dtype: npt.DTypeLike = np.float32,
    ) -> str:
        """Check a rung on random rows, of which the last has a mean of 10,000."""
        random = np.random.default_rng(0)
        x = random.standard_normal(shape)
        x[-1] += 10_000
        vectors = (random.standard_normal(shape[-1]) for _ in self.parameters)
        inputs = [array.astype(dtype) for array in (x, *vectors)]
        with self._able_to_run(rung, np.dtype(dtype)):
            result = self(*inputs, rung=rung, out=poisoned(shape, dtype))
        check(result, self.reference(*inputs))
        name = name_of(rung)
        return f"{name}: right on {shape[0]} × {shape[1]} in {np.dtype(dtype)}, a large mean too"


class LayerNorm(RowNorm):
    parameters = ("weight", "bias")

    @remembered
    def __call__(
        self,
        x: Any,
        weight: Any = None,
        bias: Any = None,
        eps: float = 1e-5,
        *,
        rung: str | RowsRung = "auto",
        out: Any = None,
    ) -> Array:
        """(x - mean) / sqrt(variance + eps) * weight + bias, along the last axis, in float32.

        `weight` and `bias` have the dtype of `x` and the length of its rows. `out` may be `x`.

        Workspace: one copy of each array that is not contiguous; for the rung "split", 8 bytes
        for each row, and the partial results of a reduction.
        """
        return self._normalise(x, weight, bias, eps, rung, out)

    @staticmethod
    def reference(x: Any, weight: Any = None, bias: Any = None, eps: float = 1e-5) -> Expected:
        """The same in float64, for `tc.ops.check`."""
        x, weight, bias = map(arguments.in_float64, (x, weight, bias), (0, 1, 0))
        width = max(x.shape[-1], 1)
        with np.errstate(all="ignore"):
            mean = x.sum(-1, keepdims=True) / width
            scale = 1 / np.sqrt(np.square(x - mean).sum(-1, keepdims=True) / width + eps)
            normal = (x - mean) * scale
            # A mean kept in float32 is a few roundings off, however long the row.
            magnitude = np.abs(normal) + 1 + 4 * np.abs(mean) * scale / math.sqrt(width)
            return Expected(
                normal * weight + bias, magnitude * np.abs(weight) + np.abs(bias), width
            )


class RmsNorm(RowNorm):
    parameters = ("weight",)

    @remembered
    def __call__(
        self,
        x: Any,
        weight: Any = None,
        eps: float = 1e-6,
        *,
        rung: str | RowsRung = "auto",
        out: Any = None,
    ) -> Array:
        """x / sqrt(mean(x * x) + eps) * weight, along the last axis, in float32.

        The rules and the workspace are those of `layer_norm`.
        """
        return self._normalise(x, weight, None, eps, rung, out)

    @staticmethod
    def reference(x: Any, weight: Any = None, eps: float = 1e-6) -> Expected:
        """The same in float64, for `tc.ops.check`."""
        x, weight = map(arguments.in_float64, (x, weight), (0, 1))
        width = max(x.shape[-1], 1)
        with np.errstate(all="ignore"):
            values = x / np.sqrt(np.square(x).sum(-1, keepdims=True) / width + eps) * weight
        return Expected(values, np.abs(values), width)


layer_norm = LayerNorm("layer_norm", LAYER_NORM_RUNGS)
rms_norm = RmsNorm("rms_norm", RMS_NORM_RUNGS)
