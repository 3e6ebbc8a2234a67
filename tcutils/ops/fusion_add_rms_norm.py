"""`tc.ops.add_rms_norm`: a residual addition, and the RMSNorm of its result."""

from __future__ import annotations

from typing import Any

import numpy as np
import numpy.typing as npt

from tcutils.ops import normalisation_arguments as arguments
from tcutils.ops import operands, rows
from tcutils.ops.checking import Expected, check, poisoned
from tcutils.ops.elementwise_operator import add
from tcutils.ops.fusion_outputs import output_pair
from tcutils.ops.ladder import Operator, Rung, instance, name_of
from tcutils.ops.matrices import CHUNK
from tcutils.ops.normalisation_operator import rms_norm
from tcutils.runtime import backend
from tcutils.runtime.arrays import to_numpy
from tcutils.runtime.configuration import ceil_div
from tcutils.runtime.errors import Unsupported
from tcutils.runtime.memos import remembered
from tcutils.runtime.values import Array
from tcutils.sim.types import WARP

_CHAIN = Rung(
    "chain", "add, and then rms_norm", "normalisation/06_rms_on_chip.cu", operands.EVERY_CARD
)
_FUSED = Rung("fused", "the sums stay in registers", "fusion/add_rms_norm.cu", operands.EVERY_CARD)
_MOST_TURNS = 4  # packs that a thread's registers hold
_MOST_THREADS = 1024


class AddRmsNorm(Operator[Rung]):
    def __init__(self) -> None:
        super().__init__("add_rms_norm", [_CHAIN, _FUSED])

    @remembered
    def __call__(
        self,
        x: Any,
        residual: Any,
        weight: Any = None,
        eps: float = 1e-6,
        *,
        rung: str | Rung = "auto",
        out: Any = None,
    ) -> tuple[Array, Array]:
        """(rms_norm(total, weight, eps), total), where total = x + residual in their dtype.

        `out` is a pair of arrays, as the result is. Either may be `x` or `residual`.

        Workspace: a copy of any array that is not contiguous.
        """
        x, eps = operands.floats(self.name, "x", x), arguments.epsilon(eps)
        residual = operands.floats(self.name, "residual", residual, [x.dtype])
        if x.ndim == 0:
            raise ValueError(f"{self.name} works along the last axis, but x is a scalar")
        if residual.shape != x.shape:
            raise ValueError(f"x has shape {x.shape}, but residual has {residual.shape}")
        (weight,) = arguments.vectors(self.name, {"weight": weight}, x, axis=-1)
        y, total = output_pair(self.name, out, (x.shape, x.shape), x.dtype)
        named = None if rung == "auto" else self.resolve(rung, x.dtype, backend.device())
        if x.size:
            inputs = [v if v is None else operands.contiguous(v) for v in (x, residual, weight)]
            in_place = weight is None or not any(operands.same_view(weight, v) for v in (y, total))
            with (
                operands.writing(y, *inputs, in_place=in_place) as normalised,
                operands.writing(total, *inputs, in_place=in_place) as sums,
            ):
                _launch(named, inputs, eps, normalised, sums)
        return (y, total) if out is None else (out[0], out[1])

    @staticmethod
    def reference(
        x: Any, residual: Any, weight: Any = None, eps: float = 1e-6
    ) -> tuple[Expected, Expected]:
        """The same in float64, but for the rounding of the total, for `tc.ops.check`."""
        with np.errstate(all="ignore"):
            exact = arguments.in_float64(x) + arguments.in_float64(residual)
            total = exact.astype(to_numpy(x).dtype)
        return rms_norm.reference(total, weight, eps), Expected(exact)

    def verify(
        self,
        rung: str | Rung = "auto",
        shape: tuple[int, int] = (5, 328),
        dtype: npt.DTypeLike = np.float32,
    ) -> str:
        """Check a rung on random rows."""
        random = np.random.default_rng(0)
        inputs: list[Any] = [
            random.standard_normal(size).astype(dtype) for size in (shape, shape, shape[-1])
        ]
        results = self(*inputs, rung=rung, out=(poisoned(shape, dtype), poisoned(shape, dtype)))
        for result, expected in zip(results, self.reference(*inputs), strict=True):
            check(result, expected)
        return f"{name_of(rung)}: right on {shape[0]} × {shape[1]} in {np.dtype(dtype)}"


def _launch(named: Rung | None, inputs: list[Array], eps: float, y: Array, total: Array) -> None:
    x, residual, weight = inputs
    if named is not _CHAIN and (plan := _plan(x, residual, weight, y, total)):
        count, width = x.size // x.shape[-1], x.shape[-1]
        blocks, threads, _ = plan.launch(count)
        kernel = instance(_FUSED.source, "add_rms_norm", x.dtype, plan.team, plan.turns)
        kernel[blocks, threads](count, width, x, residual, weight, eps, y, total)
    elif named is _FUSED:
        raise Unsupported(
            "add_rms_norm rung 'fused' cannot run: it needs rows of whole, aligned 16-byte packs, "
            "few enough for one block to hold"
        )
    else:
        rms_norm(add(x, residual, out=total), weight, eps, out=y)


def _plan(x: Array, *others: Array | None) -> rows.RowPlan | None:
    """None unless the rows are whole, aligned packs, and a block's registers can hold one."""
    packs, spare = divmod(x.shape[-1] * x.itemsize, CHUNK)
    if spare or any(array is not None and array.data.ptr % CHUNK for array in (x, *others)):
        return None
    if packs <= 2 * WARP:
        return rows.in_block(x.shape[-1], x.dtype, backend.device())
    # Few turns finish a row soonest, but several blocks should share an SM while they can.
    turns = min(ceil_div(packs, _MOST_THREADS // 2), _MOST_TURNS)
    threads = ceil_div(packs, WARP * turns) * WARP
    plan = rows.RowPlan("BlockTeam", threads, ceil_div(packs, threads))
    return plan if threads <= _MOST_THREADS else None


add_rms_norm = AddRmsNorm()
