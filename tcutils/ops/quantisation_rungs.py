"""The rungs of `tc.ops.quantize`. Each fills a Quantized whose codes are contiguous."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from tcutils.ops import elementwise_rungs, operands, reduction_rungs
from tcutils.ops.elementwise_functor import Functor
from tcutils.ops.ladder import CppType, Rung, instance
from tcutils.ops.matrices import CHUNK
from tcutils.ops.quantisation_format import Quantized
from tcutils.ops.reduction_job import Job, Reducer
from tcutils.paths import KERNELS
from tcutils.runtime.arrays import empty
from tcutils.runtime.configuration import ceil_div, next_power_of_two
from tcutils.runtime.dtypes import int4
from tcutils.runtime.module import template_id
from tcutils.runtime.values import Array, Struct
from tcutils.sim.types import WARP

FUNCTORS = "quantisation/functors.cuh"
THREADS, MOST_THREADS = 256, 1024
_PIECE, _HELD = 8, 4  # a thread of rung 2 holds this many pieces of so many values
LONGEST_HELD = MOST_THREADS * _HELD * _PIECE
_MOST_COUNTED = 2**31 - 2**13  # runs, and pieces in a run


@dataclass(frozen=True, eq=False)
class QuantizeRung(Rung):
    launch: Callable[["QuantizeRung", Array, Quantized, bool], None]  # the last: to calibrate
    refusal: Callable[[Quantized], str | None]


def apply(source: str, functor: str, out: Array, *inputs: Any) -> None:
    """out = functor(*inputs), leaving out any input that is None."""
    present = [x for x in inputs if x is not None]
    step = Functor(functor, source=KERNELS / source)
    elementwise_rungs.launch(elementwise_rungs.FASTEST, step, Struct(), out, present)


def code_type(q: Quantized) -> Any:
    return "Int4" if q.dtype == int4 else q.dtype


def by_groups(q: Quantized, *arrays: Array) -> list[Array | None]:
    """Views of arrays of q's shape, and of its scales and zero points, which then broadcast."""
    if q.group is None or q.axis is None:
        return [*arrays, q.scale, q.zero_point]
    split = (*q.scale.shape[: q.axis + 1], q.group, *q.shape[q.axis + 1 :])
    spread = (*[slice(None)] * (q.axis + 1), None)
    parameters = (None if x is None else x[spread] for x in (q.scale, q.zero_point))
    return [*(x.reshape(split) for x in arrays), *parameters]


def run_length(q: Quantized) -> int | None:
    """How many neighbours share a scale, or None if those that share one lie apart."""
    if q.group is not None:
        return q.group
    if q.axis is not None and q.scale.size > 1 and math.prod(q.shape[: q.axis]) > 1:
        return None
    return math.prod(q.shape) // max(q.scale.size, 1)


def _ranges(rung: QuantizeRung, x: Array, q: Quantized) -> Array:
    """The Range (kernels/quantisation/codes.cuh) behind each scale."""
    ranges, count = empty(q.scale.shape, np.int64), q.scale.size
    sizes = (count, x.size // count, 1)
    if run_length(q) is None and q.axis is not None:
        if math.prod(q.shape[q.axis + 1 :]) == 1:
            sizes = sizes[::-1]
        else:
            x = x.swapaxes(0, q.axis)
    reducer = Reducer(CppType("FindRange", (KERNELS / rung.source,)), 2)
    reduction = reduction_rungs.RUNGS[-1]
    job = Job(reducer, operands.contiguous(x), *sizes, 1, ranges)
    reduction.launch(reduction, job)
    return ranges


def _three_steps(rung: QuantizeRung, x: Array, q: Quantized, calibrate: bool) -> None:
    if calibrate:
        ranges = _ranges(rung, x, q)
        apply(rung.source, template_id("ScaleFor", q.dtype, q.zero_point is None), q.scale, ranges)
        if q.zero_point is not None:
            apply(rung.source, template_id("ZeroPointFor", q.dtype), q.zero_point, ranges, q.scale)
    apply(rung.source, template_id("Encode", q.dtype), *by_groups(q, q.data, x))


def _one_pass(rung: QuantizeRung, x: Array, q: Quantized, calibrate: bool) -> None:
    if not x.flags.c_contiguous or x.data.ptr % CHUNK:
        x = operands.copy(x, empty(x.shape, x.dtype))
    runs = q.scale.size
    pieces = x.size // runs // _PIECE
    wanted = ceil_div(pieces, _HELD)
    if wanted <= WARP:
        lanes = next_power_of_two(wanted)
        block = lanes, THREADS // lanes
    else:
        block = min(ceil_div(wanted, WARP) * WARP, MOST_THREADS), 1

    scales = "kGiven" if not calibrate else "kSymmetric" if q.zero_point is None else "kAsymmetric"
    order = np.roll(range(q.ndim), q.dtype == int4).tolist()  # in which the scales are stored
    stored, across = q.transpose(order), q.scale.shape[-1] if q.dtype == int4 else 1
    arguments = x.dtype, code_type(q), q.scale.dtype, f"Scales::{scales}"
    kernel = instance(rung.source, "quantize_one_pass", *arguments)
    kernel.dependent[ceil_div(runs, block[1]), block](
        runs, across, pieces, x, q.data, stored.scale, stored.zero_point
    )


def _refuses_three_steps(q: Quantized) -> str | None:
    return "it stores a code to an element, and int4 is packed" if q.dtype == int4 else None


def _refuses_one_pass(q: Quantized) -> str | None:
    if (length := run_length(q)) is None:
        return "the values that share a scale do not lie together"
    if length % _PIECE:
        return f"{length:,} values share each scale, which is not a multiple of {_PIECE}"
    if max(q.scale.size, length // _PIECE) > _MOST_COUNTED:
        return "it counts in 32 bits"
    return None


RUNGS = (
    QuantizeRung(
        "three_steps",
        "find the ranges, work out the scales, and encode",
        "quantisation/01_three_steps.cuh",
        operands.EVERY_CARD,
        _three_steps,
        _refuses_three_steps,
    ),
    QuantizeRung(
        "one_pass",
        "keep a row or a group in registers meanwhile",
        "quantisation/02_one_pass.cu",
        operands.EVERY_CARD,
        _one_pass,
        _refuses_one_pass,
    ),
)
