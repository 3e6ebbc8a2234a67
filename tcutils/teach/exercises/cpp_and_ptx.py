"""The exercises of "Just enough C++ and PTX"."""

import re
from typing import Any

import numpy as np

from tcutils.ops import Expected, Mismatch, check, poisoned
from tcutils.runtime.arrays import asarray
from tcutils.runtime.configuration import ceil_div
from tcutils.runtime.kernel import Kernel
from tcutils.runtime.run import Run
from tcutils.runtime.simulation import simulate
from tcutils.sim.types import WARP
from tcutils.teach.exercises.inputs import distinct
from tcutils.teach.grading import Exercise, Task, Trial, unwritten

_BLOCK = 64


def _widen(n: int) -> Trial:
    (x,) = distinct((n,))
    bits = (x.view(np.uint32) >> 16).astype(np.uint16)
    expected = Expected((x.view(np.uint32) & 0xFFFF0000).view(np.float32).astype(np.float64))
    return Trial(f"{n:,} elements", ceil_div(n, _BLOCK), _BLOCK, (n, bits, unwritten(n)), expected)


def _row_max(template: Any, rows: int = 77) -> str:
    cases = [(np.float32, 4), (np.float32, 2), (np.float16, 8), (np.float16, 4)]
    for dtype, width in cases:
        x, largest = distinct((rows, width))[0].astype(dtype), poisoned(rows)
        case = f"With rows of {width} {x.dtype} values"
        with simulate() as run:
            launch = template.instantiate(dtype, width)[ceil_div(rows, _BLOCK), _BLOCK]
            launch(rows, asarray(x), largest)
        try:
            check(largest, x.max(axis=1).astype(np.float32))
        except Mismatch as error:
            raise Mismatch(f"{case}: {error}") from None
        loads = ceil_div(run.counts.global_load_requests, ceil_div(rows, WARP))
        if loads > 1:
            raise Mismatch(
                f"{case}, the result is right, but a row takes {loads} loads. Copy the whole row "
                "into a Vector: through a pointer or a reference, each element is loaded alone."
            )
    return f"Right for all {len(cases)} instantiations, with one load for each row."


def _quantise(n: int) -> Trial:
    x = 90 * distinct((n,))[0]
    x[:6] = 0.7, -0.7, 2.5, 3.5, 300, -300  # rounding, ties and both ends of the range
    expected = Expected(np.rint(x).clip(-128, 127).astype(np.float64))
    arguments = (n, x, np.full(n, 99, np.int8))
    return Trial(f"{n:,} elements", ceil_div(n, _BLOCK), _BLOCK, arguments, expected)


def _converts_in_one_instruction(kernel: Kernel, _: Run) -> str:
    if not re.search(r"cvt\.rni(\.sat)?\.s8\.f32", kernel.ptx):
        raise Mismatch("But the PTX has no cvt.rni.sat.s8.f32. Write it in an asm statement.")
    return "One instruction rounds and clamps."


def _matvec_int8(rows: int, words: int) -> Trial:
    random = np.random.default_rng(rows)
    w = random.integers(-128, 128, (rows, 4 * words), np.int8)
    x = random.integers(-128, 128, 4 * words, np.int8)
    expected = Expected(w.astype(np.float64) @ x)
    arguments = (rows, words, w.view(np.int32), x.view(np.int32), np.zeros(rows, np.int32))
    description = f"a {rows} × {4 * words} matrix"
    return Trial(description, ceil_div(rows, _BLOCK), _BLOCK, arguments, expected)


EXERCISES = (
    Exercise("cpp_and_ptx/widen", lambda: [_widen(n) for n in (3, 64, 1000)]),
    Task("cpp_and_ptx/row_max", _row_max),
    Exercise(
        "cpp_and_ptx/quantise",
        lambda: [_quantise(n) for n in (6, 64, 1000)],
        requirements=(_converts_in_one_instruction,),
    ),
    Exercise(
        "cpp_and_ptx/matvec_int8",
        lambda: [_matvec_int8(*shape) for shape in [(3, 2), (64, 16), (77, 7)]],
    ),
)
