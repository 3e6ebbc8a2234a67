"""Wrong answers to the exercises of "Just enough C++ and PTX", and the claims of its prose."""

import re

import nbformat
import pytest

from tcutils.paths import KERNELS, notebooks

WRAPPER = 'asm("cvt.rni.sat.s8.f32 %0, %1;" : "=r"(rounded) : "f"(v));'


@pytest.mark.parametrize(
    ("name", "right", "wrong", "message"),
    [
        ("widen", "__uint_as_float", "float", "are wrong"),
        ("widen", " << 16", "", "are wrong"),
        ("widen", "if (i < n) ", "", "Out of bounds"),
        ("row_max", "kWidth> values", "kWidth>& values", "takes 4 loads.*or a reference"),
        ("row_max", "col < kWidth", "col < 4 && col < kWidth", "8 float16 values: .*wrong"),
        ("row_max", "x[row * kWidth]", "x[row]", "Misaligned"),
        ("row_max", "if (row >= rows) return;", "", "Out of bounds"),
        ("quantise", ".rni", ".rzi", "are wrong"),
        ("quantise", ".s8", ".s32", "are wrong"),
        ("quantise", WRAPPER, "rounded = max(-128, min(127, __float2int_rn(v)));", "has no cvt"),
        ("matvec_int8", '"+r"', '"=r"', "are wrong"),
        ("matvec_int8", "%2, %0;", "%2, 0;", "are wrong"),
    ],
)
def test_a_wrong_answer_is_told_why(mistake, name, right, wrong, message):
    verdict = mistake(f"cpp_and_ptx/{name}", right, wrong)
    assert not verdict.solved
    assert re.search(message, verdict.text)


def test_the_opening_quotes_the_library():
    (path,) = (path for path in notebooks() if path.stem == "cpp_and_ptx")
    opening = nbformat.read(path, 4).cells[0].source
    quoted = re.search(r"```cuda\n(.*?)```", opening, re.DOTALL)[1]
    assert quoted in (KERNELS / "core/cp_async.cuh").read_text()


def test_a_function_pointer_is_dear_only_in_a_loop(recorded):
    once, looped = (
        times["function pointer"] / times["functor"]
        for times in recorded("cpp_and_ptx/functor").values()
    )
    assert 1 < once < 1.15
    assert looped > 10
