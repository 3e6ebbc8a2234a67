"""`tc.ops.route`: the router of a mixture of experts."""

from __future__ import annotations

import numbers
from typing import Any

import numpy as np
import numpy.typing as npt

from tcutils.ops import operands
from tcutils.ops.checking import Expected, check, poisoned
from tcutils.ops.ladder import Operator, Rung, instance, name_of
from tcutils.ops.softmax_operator import softmax
from tcutils.runtime import backend
from tcutils.runtime.arrays import to_numpy
from tcutils.runtime.configuration import ceil_div, next_power_of_two
from tcutils.runtime.memos import remembered
from tcutils.runtime.values import Array
from tcutils.sim.types import WARP

_RUNG = Rung(
    "rounds", "a round of shuffles for each choice", "decoding/route.cu", operands.EVERY_CARD
)
_THREADS, _HELD = 128, 8
_INDEX = np.dtype(np.int64)


class Route(Operator[Rung]):
    def __init__(self) -> None:
        super().__init__("route", [_RUNG])

    @remembered
    def __call__(
        self, logits: Any, k: int, *, rung: str | Rung = "auto", out: Any = None
    ) -> tuple[Array, Array]:
        """The softmax of the `k` largest logits along the last axis, and their int64 indices.

        The largest comes first, NaN counts as larger than any number, and of equal logits the first
        is taken. `out` is a pair of arrays, as the result is.

        Workspace: a copy of any array that is not contiguous.
        """
        logits = operands.floats(self.name, "logits", logits)
        if not isinstance(k, numbers.Integral):
            raise TypeError(f"route takes an integer as k, not {k!r}")
        if not logits.ndim or not 0 <= k <= logits.shape[-1]:
            raise ValueError(f"route cannot choose {k} experts from logits of shape {logits.shape}")
        if out is not None and not (isinstance(out, tuple | list) and len(out) == 2):
            raise TypeError("route takes a pair of arrays as out: the weights and the experts")
        shape, given = (*logits.shape[:-1], int(k)), out or (None, None)
        weights = operands.output(self.name, given[0], shape, logits.dtype)
        experts = operands.output(self.name, given[1], shape, _INDEX)
        chosen = self.resolve(_RUNG if rung == "auto" else rung, logits.dtype, backend.device())
        if weights.size:
            _run(chosen, logits, weights, experts)
        return (weights, experts) if out is None else (out[0], out[1])

    @staticmethod
    def reference(logits: Any, k: int) -> tuple[Expected, Expected]:
        """The same in float64, for `tc.ops.check`."""
        logits = to_numpy(logits).astype(np.float64)
        experts = np.lexsort((-logits, ~np.isnan(logits)))[..., :k]
        return softmax.reference(np.take_along_axis(logits, experts, -1)), Expected(experts)

    def verify(
        self,
        rung: str | Rung = "auto",
        tokens: int = 37,
        experts: int = 60,
        k: int = 4,
        dtype: npt.DTypeLike = np.float32,
    ) -> str:
        """Check it on random logits, which are rounded so that many tie."""
        logits = np.random.default_rng(0).standard_normal((tokens, experts)).round(1).astype(dtype)
        out = poisoned((tokens, k), dtype), poisoned((tokens, k), _INDEX)
        results = self(logits, k, rung=rung, out=out)
        for result, expected in zip(results, self.reference(logits, k), strict=True):
            check(result, expected)
        return f"{name_of(rung)}: right on {k} of {experts} experts for {tokens} tokens"


def _run(rung: Rung, logits: Array, weights: Array, experts: Array) -> None:
    logits, count, k = operands.contiguous(logits), logits.shape[-1], weights.shape[-1]
    tokens, lanes = logits.size // count, min(WARP, next_power_of_two(ceil_div(count, _HELD)))
    kernel = instance(rung.source, "route", logits.dtype, lanes, _HELD)
    with operands.writing(weights, logits) as shares, operands.writing(experts, logits) as chosen:
        grid = ceil_div(tokens * lanes, _THREADS)
        kernel.dependent[grid, _THREADS](logits, tokens, count, k, shares, chosen)


route = Route()
