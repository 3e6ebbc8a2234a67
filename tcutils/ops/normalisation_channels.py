"""`tc.ops.batch_norm`: normalisation by each channel's given statistics."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import numpy.typing as npt

from tcutils.ops import normalisation_arguments as arguments
from tcutils.ops import operands
from tcutils.ops.checking import Expected, check, poisoned
from tcutils.ops.ladder import Operator, name_of
from tcutils.ops.normalisation_rungs import BATCH_NORM_RUNGS, Channels, ChannelsRung
from tcutils.runtime import backend
from tcutils.runtime.arrays import asarray, empty
from tcutils.runtime.memos import remembered
from tcutils.runtime.values import Array


class BatchNorm(Operator[ChannelsRung]):
    @remembered
    def __call__(
        self,
        x: Any,
        running_mean: Any,
        running_var: Any,
        weight: Any = None,
        bias: Any = None,
        eps: float = 1e-5,
        *,
        relu: bool = False,
        rung: str | ChannelsRung = "auto",
        out: Any = None,
    ) -> Array:
        """(x - running_mean) / sqrt(running_var + eps) * weight + bias, and then ReLU if asked.

        Axis 1 of `x` holds the channels, and the four vectors have a value for each: all of the
        dtype of `x`, or all float32. A new result has the memory order of `x`.

        Workspace: none, if `x` and `out` both have channels first or both have channels last.
        """
        x, eps = operands.floats(self.name, "x", x), arguments.epsilon(eps)
        if x.ndim < 2:
            raise ValueError(f"batch_norm takes (batch, channels, ...), but x has shape {x.shape}")
        if running_mean is None or running_var is None:
            raise TypeError("batch_norm is for inference, and needs running_mean and running_var")
        given = {"running_mean": running_mean, "running_var": running_var}
        given |= {"weight": weight, "bias": bias}
        vectors = arguments.vectors(self.name, given, x, axis=1, or_float32=True)
        chosen = self.resolve(self.rungs[-1] if rung == "auto" else rung, x.dtype, backend.device())

        order = _memory_order(x)
        if out is None:
            stored = empty([x.shape[axis] for axis in order], x.dtype)
            result = stored.transpose([order.index(axis) for axis in range(x.ndim)])
        else:
            result = operands.output(self.name, out, x.shape, x.dtype)
        if x.size:
            source = operands.contiguous(x.transpose(order))
            packed = [v if v is None else operands.contiguous(v) for v in vectors]
            run = math.prod(source.shape[order.index(1) + 1 :])
            with operands.writing(result.transpose(order), source, *packed, in_place=True) as y:
                chosen.launch(chosen.source, Channels(source, packed, run, eps, bool(relu), y))
        return result if out is None else out

    @staticmethod
    def reference(
        x: Any,
        running_mean: Any,
        running_var: Any,
        weight: Any = None,
        bias: Any = None,
        eps: float = 1e-5,
        *,
        relu: bool = False,
    ) -> Expected:
        """The same in float64, for `tc.ops.check`."""
        x = arguments.in_float64(x)
        mean, variance, weight, bias = (
            arguments.in_float64(vector, absent).reshape(-1, *[1] * (x.ndim - 2))
            for vector, absent in [(running_mean, 0), (running_var, 1), (weight, 1), (bias, 0)]
        )
        with np.errstate(all="ignore"):
            scaled = (x - mean) / np.sqrt(variance + eps) * weight
            values = np.maximum(scaled + bias, 0) if relu else scaled + bias
            return Expected(values, np.abs(scaled) + np.abs(bias), terms=4)

    def verify(
        self,
        rung: str | ChannelsRung = "auto",
        shape: tuple[int, ...] = (5, 7, 3, 11),
        dtype: npt.DTypeLike = np.float32,
    ) -> str:
        """Check a rung on random input, with channels first, and with channels last and ReLU."""
        random = np.random.default_rng(0)
        x = random.standard_normal(shape).astype(dtype)
        mean, root, weight, bias = random.standard_normal((4, shape[1])).astype(dtype)
        vectors = (mean, root * root, weight, bias)
        first = self(x, *vectors, rung=rung, out=poisoned(shape, dtype))
        check(first, self.reference(x, *vectors))
        stored = asarray(np.moveaxis(x, 1, -1).copy())
        last = self(stored.transpose(0, -1, *range(1, x.ndim - 1)), *vectors, relu=True, rung=rung)
        check(last, self.reference(x, *vectors, relu=True))
        name, size = name_of(rung), " × ".join(map(str, shape))
        return f"{name}: right on {size} in {np.dtype(dtype)}, in both memory orders"


def _memory_order(x: Array) -> list[int]:
    """The axes from slowest to fastest, with the channels second or last."""
    last = not x.flags.c_contiguous and x.strides[1] == x.itemsize
    return [0, *range(2, x.ndim), 1] if last else [*range(x.ndim)]


batch_norm = BatchNorm("batch_norm", BATCH_NORM_RUNGS)
