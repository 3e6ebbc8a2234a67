"""`tc.ops.silu_mul`: the gate of a Llama feed-forward layer."""

from __future__ import annotations

from typing import Any

import numpy as np
import numpy.typing as npt

from tcutils.ops import operands
from tcutils.ops.checking import Expected
from tcutils.ops.elementwise_call import NEGLIGIBLE, Elementwise, ElementwiseLadder
from tcutils.ops.elementwise_functor import Functor
from tcutils.ops.elementwise_rungs import ElementwiseRung
from tcutils.paths import KERNELS
from tcutils.runtime.arrays import to_numpy
from tcutils.runtime.memos import remembered
from tcutils.runtime.values import Array


class SiluMul(ElementwiseLadder):
    def __init__(self) -> None:
        super().__init__("silu_mul", Functor("SiluMul", source=KERNELS / "fusion/silu_mul.cuh"))
        self._of_two = Elementwise(self.name, self.functor, _definition, inputs=2)

    @remembered
    def __call__(
        self, x: Any, y: Any = None, *, rung: str | ElementwiseRung = "auto", out: Any = None
    ) -> Array:
        """silu(x) * y, in float32. With no `y`, the two are the halves of the last axis of `x`.

        The rules are those of `mul`, and the halves are read where they lie.
        """
        inputs = _halves(operands.floats(self.name, "x", x)) if y is None else (x, y)
        return self._of_two(*inputs, rung=rung, out=out)

    def reference(self, x: Any, y: Any = None) -> Expected:
        """The same in float64, for `tc.ops.check`."""
        return self._of_two.reference(*(_halves(to_numpy(x)) if y is None else (x, y)))

    def verify(
        self, rung: str | ElementwiseRung = "auto", n: int = 4099, dtype: npt.DTypeLike = np.float32
    ) -> str:
        return self._of_two.verify(rung, n, dtype)


def _halves(x: Array) -> tuple[Array, Array]:
    if not x.ndim or x.shape[-1] % 2:
        raise ValueError(f"silu_mul cannot halve the last axis of one array of shape {x.shape}")
    half = x.shape[-1] // 2
    return x[..., :half], x[..., half:]


def _definition(x: npt.NDArray[np.float64], y: npt.NDArray[np.float64]) -> Expected:
    values = np.asarray(x / (1 + np.exp(-x)) * y)
    return Expected(values, 2 * np.abs(values) + NEGLIGIBLE * np.abs(y))


silu_mul = SiluMul()
