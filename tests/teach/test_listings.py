"""Listings of compiled code."""

import re

import pytest

import tcutils as tc
from tcutils import teach

SOURCE = r"""
__global__ void first(float* x) {
  asm volatile("{\n.reg .u32 unused;\n}\n");
  for (int i = 0; i < x[0]; ++i) x[1] *= x[2];
}
__global__ void second(const float4* x, float4* y) { *y = *x; }
"""


@pytest.fixture(scope="module")
def module():
    return tc.compile(SOURCE)


def test_a_listing_holds_all_of_one_kernel_and_none_of_the_next(module):
    ptx, sass = teach.ptx(module.first).text, teach.sass(module.first).text
    assert "entry first(" in ptx and ptx.endswith("ret;\n}") and "second" not in ptx
    assert "FMUL" in sass and "LDG.E.128" not in sass and sass.endswith("EXIT")


def test_every_label_is_jumped_to(module):
    sass = module.first.sass(90)
    assert set(re.findall(r"(\.L\d+):", sass)) == set(re.findall(r"\((\.L\d+)\)", sass)) != set()


def test_a_pattern_keeps_only_its_lines(module):
    title, line = teach.sass(module.second, "LDG").text.splitlines()
    assert title.startswith("SASS of second: 1 of its") and "LDG.E.128" in line
    assert "none of its" in teach.ptx(module.second, "mma").text


def test_code_and_reports_for_another_card(module):
    assert module.second.sass(75) != module.second.sass(90)
    report = module.second.report(75)
    assert "sm_75" in report and "registers" in report and "first" not in report


def test_an_excerpt_keeps_the_braces_that_close_it(tmp_path):
    path = tmp_path / "pair.cuh"
    path.write_text("struct Pair {\n  int sum() {\n    return 2;\n  }\n};\nint after() {\n}\n")
    assert teach.source(path, "struct", "return").text.endswith("return 2;\n  }\n};")
    assert teach.source(path, "struct", "sum").text.endswith("sum() {")
