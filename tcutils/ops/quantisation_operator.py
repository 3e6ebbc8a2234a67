"""`tc.ops.quantize`: the choice of a rung, and its check."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

import numpy as np
import numpy.typing as npt

from tcutils.ops import operands
from tcutils.ops.checking import Expected, check
from tcutils.ops.ladder import Operator, name_of
from tcutils.ops.quantisation_format import RANGES, Quantized
from tcutils.ops.quantisation_reference import Encoded, encoded
from tcutils.ops.quantisation_rungs import (
    FUNCTORS,
    LONGEST_HELD,
    RUNGS,
    QuantizeRung,
    apply,
    code_type,
    run_length,
)
from tcutils.ops.quantisation_scheme import Scheme
from tcutils.runtime import backend
from tcutils.runtime.arrays import to_numpy
from tcutils.runtime.dtypes import int4
from tcutils.runtime.errors import Unsupported
from tcutils.runtime.memos import remembered
from tcutils.runtime.module import template_id
from tcutils.runtime.values import Array


class Quantize(Operator[QuantizeRung]):
    @remembered
    def __call__(
        self,
        x: Any,
        dtype: npt.DTypeLike,
        scale: Any = None,
        zero_point: Any = 0,
        axis: int | None = None,
        group: int | None = None,
        *,
        rung: str | QuantizeRung = "auto",
        out: Quantized | None = None,
    ) -> Quantized:
        """The codes round(x / scale) + zero_point, in np.int8, fp8 or tc.int4. They saturate.

        There is one scale for all of `x`, one for each index of `axis`, or one for each `group`
        of neighbours along `axis`, which is then the last by default. int4 is always in groups,
        of 128 by default. With `scale=None` the scales are calibrated to the largest magnitudes;
        with `zero_point=None` too, scales and zero points are, to the least and greatest values.
        `out` is the result of an earlier call with arguments of the same form.

        Workspace: a copy of `x` if it does not lie as the codes will; 8 bytes for each scale and
        for each block that shares in finding one.
        """
        x = operands.floats(self.name, "x", x)
        scheme = Scheme.checked(x, dtype, axis, group)
        scale, zero_point, symmetric = scheme.parameters(scale, zero_point)
        order = scheme.stored_order(x)
        result = _output(out, scheme.empty(order, symmetric))
        x, q = x.transpose(order), result.transpose(order)
        given = [p.transpose(order) if getattr(p, "ndim", 0) else p for p in (scale, zero_point)]
        chosen = self._choose(rung, q, calibrate=scale is None)
        self._run(chosen, x, q, *given)
        return result

    def _choose(self, rung: str | QuantizeRung, q: Quantized, calibrate: bool) -> QuantizeRung:
        if rung == "auto":
            held = calibrate and (run_length(q) or 0) <= LONGEST_HELD
            suits = q.dtype == int4 or (held and not self.ladder["one_pass"].refusal(q))
            rung = "one_pass" if suits else "three_steps"
        chosen = self.resolve(rung, q.original_dtype, backend.device())
        if reason := chosen.refusal(q):
            raise Unsupported(f"quantize rung {chosen.name!r} cannot run: {reason}")
        return chosen

    def _run(self, rung: QuantizeRung, x: Array, q: Quantized, scale: Any, zero_point: Any) -> None:
        if not q.scale.size:
            return
        if scale is None and not x.size:  # as for zeros
            scale, zero_point = np.float32(1), np.int32(RANGES[q.dtype][0])
        if scale is not None:
            apply(FUNCTORS, template_id("AdoptScale", q.scale.dtype), q.scale, scale)
            if q.zero_point is not None:
                apply(
                    FUNCTORS, template_id("AdoptZeroPoint", code_type(q)), q.zero_point, zero_point
                )
        if x.size:
            rung.launch(rung, x, q, scale is None)

    @staticmethod
    def reference(
        x: Any,
        dtype: npt.DTypeLike,
        scale: Any = None,
        zero_point: Any = 0,
        axis: int | None = None,
        group: int | None = None,
    ) -> Encoded:
        """The codes, scales and zero points, on the host. The operator's must equal them."""
        x = to_numpy(x)
        scheme = Scheme.checked(x, dtype, axis, group)
        return encoded(x, scheme, *scheme.parameters(scale, zero_point))

    @staticmethod
    def check(q: Quantized, expected: Encoded) -> None:
        """Raise Mismatch unless `q` is exactly what `reference` gave."""
        zero_point = np.zeros(q.scale.shape) if q.zero_point is None else q.zero_point
        for got, wanted in zip((q.codes(), q.scale, zero_point), expected, strict=True):
            exact = Expected(wanted.astype(np.float64), np.zeros(wanted.shape))
            check(to_numpy(got).astype(np.float64), exact, equal_nan=True)

    def verify(
        self,
        rung: str | QuantizeRung = "auto",
        shape: tuple[int, ...] = (5, 328),
        dtype: npt.DTypeLike = np.int8,
        **options: Any,
    ) -> str:
        """Check a rung on random float32 input, by default with a scale for each row."""
        x = np.random.default_rng(0).standard_normal(shape, np.float32)
        options = options or {"axis": 0}
        self.check(self(x, dtype, **options, rung=rung), self.reference(x, dtype, **options))
        return f"{name_of(rung)}: exact on {' × '.join(map(str, shape))} in {np.dtype(dtype)}"


def _output(out: Any, fresh: Quantized) -> Quantized:
    def form(q: Quantized) -> Hashable:
        layouts = tuple((x.shape, x.strides, x.dtype, x.data.ptr % 16) for x in q.arrays)
        return q.dtype, q.original_dtype, q.axis, q.group, layouts

    if out is None:
        return fresh
    if not isinstance(out, Quantized):
        raise TypeError(f"out must be a tc.ops.Quantized, not a {type(out).__name__}")
    if form(out) != form(fresh):
        raise ValueError(f"out must be laid out as this call's own result, {fresh}; it is {out}")
    return out


quantize = Quantize("quantize", RUNGS)
