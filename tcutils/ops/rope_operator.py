"""`tc.ops.rope`, the rotary position embedding, and its table of cosines and sines."""

from __future__ import annotations

import math
import numbers
from typing import Any

import numpy as np
import numpy.typing as npt

from tcutils.ops import operands
from tcutils.ops.attention_layout import fits, readable, writable
from tcutils.ops.attention_problem import heads
from tcutils.ops.checking import Expected, check, poisoned
from tcutils.ops.decoding_cache import PerSequence
from tcutils.ops.ladder import Operator, Rung, instance, name_of
from tcutils.ops.matrices import CHUNK
from tcutils.runtime import backend
from tcutils.runtime.arrays import asarray, to_numpy
from tcutils.runtime.configuration import ceil_div
from tcutils.runtime.memos import remembered
from tcutils.runtime.values import Array

_RUNG = Rung(
    "shared_angles", "heads share a load of angles", "decoding/rope.cu", operands.EVERY_CARD
)
_THREADS, _HEADS_PER_THREAD = 128, 4


def rope_table(positions: int, dim: int, base: float = 10000.0) -> Array:
    """The cosines and the sines of position · base^(-2i / dim): float32, (2, positions, dim / 2).

    It is worked out on the host and in float64, since a float32 angle of many turns is coarse.
    """
    if not all(isinstance(n, numbers.Integral) for n in (positions, dim)):
        raise TypeError(f"rope_table takes integers as its sizes, not {positions!r} and {dim!r}")
    if positions < 0 or dim < 0 or dim % 2:
        raise ValueError(
            f"rope_table needs an even dim and no negative size, but got {positions} and {dim}"
        )
    if not 0 < base < math.inf:
        raise ValueError(f"rope_table needs a positive, finite base, not {base}")
    angles = np.outer(np.arange(positions), float(base) ** (-np.arange(0, dim, 2) / max(dim, 1)))
    return asarray(np.array([np.cos(angles), np.sin(angles)], np.float32))


class Rope(Operator[Rung]):
    def __init__(self) -> None:
        super().__init__("rope", [_RUNG])

    @remembered
    def __call__(
        self,
        x: Any,
        table: Any,
        start: Any = 0,
        interleaved: bool = False,
        *,
        rung: str | Rung = "auto",
        out: Any = None,
    ) -> Array:
        """Turn each pair of columns of `x`, (batch, heads, tokens, dim), by its angle in `table`.

        The first token is at position `start`: an integer, or an array with one for each sequence.
        Column i pairs with i + dim / 2 as in Llama, or if `interleaved`, 2i with 2i + 1. A token
        that an array puts outside the table gets NaN. `out` may be `x`.

        Workspace: a copy of any array whose rows are not contiguous.
        """
        x = operands.floats(self.name, "x", x)
        table = operands.floats(self.name, "table", table, [np.dtype(np.float32)])
        if x.ndim != 4 or x.shape[3] % 2:
            raise ValueError(
                f"rope takes (batch, heads, tokens, dim) with an even dim, but x is {x.shape}"
            )
        batch, _, tokens, dim = x.shape
        if table.ndim != 3 or table.shape[::2] != (2, dim // 2):
            raise ValueError(
                f"rope needs a table of shape (2, positions, {dim // 2}), as rope_table(positions, "
                f"{dim}) makes, but it has shape {table.shape}"
            )
        room = f"{tokens:,} tokens into a table of {table.shape[1]:,} positions"
        first = PerSequence.of(self.name, "start", start, batch, table.shape[1] - tokens, room)
        result = operands.output(self.name, out, x.shape, x.dtype)
        chosen = self.resolve(_RUNG if rung == "auto" else rung, x.dtype, backend.device())
        if x.size:
            pairing = bool(interleaved)
            _run(chosen, x, table, first, pairing, result)
        return result if out is None else out

    @staticmethod
    def reference(x: Any, table: Any, start: Any = 0, interleaved: bool = False) -> Expected:
        """The same in float64, for `tc.ops.check`."""
        x, table = (to_numpy(array).astype(np.float64) for array in (x, table))
        tokens, dim = x.shape[2:]
        positions = to_numpy(start).astype(np.int64).reshape(-1, 1, 1) + np.arange(tokens)
        beyond = np.full((2, 1, dim // 2), np.nan)
        cos, sin = np.concatenate([table, beyond], axis=1)[:, positions.clip(-1, table.shape[1])]
        halves = (np.s_[..., : dim // 2], np.s_[..., dim // 2 :])
        left, right = (np.s_[..., ::2], np.s_[..., 1::2]) if interleaved else halves
        values, magnitude = np.empty_like(x), np.empty_like(x)
        with np.errstate(invalid="ignore"):
            for own, other, sign in ((left, right, -1), (right, left, 1)):
                values[own] = x[own] * cos + sign * x[other] * sin
                magnitude[own] = abs(x[own] * cos) + abs(x[other] * sin)
        return Expected(values, magnitude, 2)

    def verify(
        self,
        rung: str | Rung = "auto",
        dtype: npt.DTypeLike = np.float16,
        interleaved: bool = False,
    ) -> str:
        """Check it on random input, with a start of its own for each sequence."""
        x = np.random.default_rng(0).standard_normal((2, 5, 7, 48)).astype(dtype)
        arguments = (x, rope_table(1000, 48), [0, 993], interleaved)
        check(self(*arguments, rung=rung, out=poisoned(x.shape, dtype)), self.reference(*arguments))
        return f"{name_of(rung)}: right on {' × '.join(map(str, x.shape))} in {x.dtype}"


def _run(
    rung: Rung, x: Array, table: Array, start: PerSequence, interleaved: bool, out: Array
) -> None:
    x, table = readable(x, aligned=False), operands.contiguous(table)
    others = [] if operands.same_view(x, out) else [x]
    with writable(out, False, table, *others) as y:
        batch, count, tokens, dim = x.shape
        pack = CHUNK // x.itemsize
        whole = dim // 2 % pack == 0 and table.data.ptr % (pack * table.itemsize) == 0
        pairs = pack if whole and fits(x, aligned=True) and fits(y, aligned=True) else 1
        threads = batch * ceil_div(count, _HEADS_PER_THREAD) * tokens * (dim // 2 // pairs)
        kernel = instance(rung.source, "rope", x.dtype, pairs, _HEADS_PER_THREAD, interleaved)
        kernel.dependent[ceil_div(threads, _THREADS), _THREADS](
            heads(x), heads(y), table, table.shape[1], start.struct()
        )


rope = Rope()
