"""`tc.ops.cumsum`: argument checks, the reference, and the choice of a rung."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import numpy.typing as npt

from tcutils.ops import operands
from tcutils.ops.checking import Expected, check, poisoned
from tcutils.ops.ladder import Operator, name_of
from tcutils.ops.scan_rungs import DTYPES, RUNGS, ScanRung
from tcutils.ops.transpose_operator import transpose
from tcutils.runtime import backend
from tcutils.runtime.arrays import empty, to_numpy
from tcutils.runtime.devices import Device
from tcutils.runtime.memos import remembered
from tcutils.runtime.values import Array


class Cumsum(Operator[ScanRung]):
    @remembered
    def __call__(
        self, x: Any, axis: int = -1, *, rung: str | ScanRung = "auto", out: Any = None
    ) -> Array:
        """The running sums of `x` along `axis`, each including its own element.

        The result has the dtype of `x`. Floats are summed in float32, and int32 wraps round.
        `out` may be `x`.

        Workspace: a few bytes for each tile; a copy of an array that is not contiguous; and one
        more if the axis is not the last and the lines are too few for a thread each.
        """
        x = operands.floats(self.name, "x", x, DTYPES)
        axis = operands.axis_of(self.name, axis, x.ndim)
        result = operands.output(self.name, out, x.shape, x.dtype)
        named = None if rung == "auto" else self.resolve(rung, x.dtype, backend.device())
        if result.size:
            self._run(x, axis, result, named)
        return result if out is None else out

    def _run(self, x: Array, axis: int, out: Array, named: ScanRung | None) -> None:
        shape = (math.prod(x.shape[:axis]), -1, math.prod(x.shape[axis + 1 :]))
        x = operands.contiguous(x)
        with operands.writing(out, x, in_place=True) as target:
            x, y = x.reshape(shape), target.reshape(shape)
            outer, length, inner = x.shape
            rung = named or self._choose(x, backend.device())
            if inner == 1 or rung.any_axis:
                rung.launch(x, y)
                return
            turned = empty((outer, inner, length), x.dtype)
            lines = turned.reshape(-1, length, 1)
            _turn(x, turned)
            rung.launch(lines, lines)
            _turn(turned, y)

    def _choose(self, x: Array, device: Device) -> ScanRung:
        """The smallest team for a line that still fills the card."""
        outer, length, inner = x.shape
        lines_per_sm, line_bytes = outer * inner / device.sm_count, length * x.itemsize
        if length <= 5:  # hardly a whole chunk
            return self.ladder["serial"]
        if inner > 1:  # any other rung would need two transposes
            coalesced = inner >= 8 and (length <= 256 or lines_per_sm >= 40)
            if coalesced or length <= 32:
                return self.ladder["serial"]
        if line_bytes <= 2**11:
            return self.ladder["warp"]
        one_tile = line_bytes <= self.ladder["block"].tile_bytes
        if not one_tile and lines_per_sm < 2 and x.nbytes <= device.l2_bytes / 3:
            rung = self.ladder["two_launches"]
            return replace(rung, rounds=1) if x.nbytes <= 2**20 else rung  # to occupy more SMs
        if line_bytes <= 2**16 or (line_bytes <= 2**17 and lines_per_sm >= 8):
            return self.ladder["block"]
        return self.ladder["prefetch"]

    @staticmethod
    def reference(x: Any, axis: int = -1) -> Expected:
        """The same in float64, or exactly for integers, for `tc.ops.check`."""
        x = to_numpy(x)
        if x.dtype.kind == "i":
            return Expected(np.cumsum(x, axis, x.dtype).reshape(x.shape))
        with np.errstate(invalid="ignore"):
            x = x.astype(np.float64)
            values, magnitude = (np.cumsum(v, axis).reshape(x.shape) for v in (x, np.abs(x)))
        return Expected(values, magnitude, terms=x.shape[axis] if x.ndim else 1)

    def verify(
        self,
        rung: str | ScanRung = "auto",
        shape: tuple[int, ...] | None = None,
        dtype: npt.DTypeLike = np.float32,
    ) -> str:
        """Check a rung on random input. By default, lines are unaligned, and take several steps."""
        name = name_of(rung)
        if shape is None:  # the simulator is slow at a long loop in a few threads
            shape = {"serial": (131, 103), "warp": (11, 1003)}.get(name, (3, 40_009))
        # Small integers have exact sums in any order, so no lost term can hide in the rounding.
        x = np.random.default_rng(0).integers(-9, 10, shape).astype(dtype)
        exact = Expected(self.reference(x).values)
        check(self(x, rung=rung, out=poisoned(shape, dtype)), exact)
        return f"{name}: right on {' × '.join(f'{n:,}' for n in shape)} in {x.dtype}"


def _turn(source: Array, target: Array) -> None:
    """A transpose only moves bits, so integers can pass as floats."""
    if source.dtype not in operands.FLOATS:
        source, target = source.view(np.float32), target.view(np.float32)
    transpose(source, out=target)


cumsum = Cumsum("cumsum", RUNGS)
