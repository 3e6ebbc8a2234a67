"""Wrong answers to the exercises of "GEMM in eight bits", and the claims of its prose."""

import re

import pytest

from tcutils.bench import records

_SCALAR_WORDS = (
    "for (int s = 0; s < 32; s += 8) products += (signed char)(a >> s) * (signed char)(b >> s);"
)
_SCALAR_GROUP = """for (int j = 0; j < 4; ++j)
  for (int p = i - 4 * q; p < i - 4 * q + 32; ++p)
    sums[j] += a[(g + j / 2 * 8) * k + p] * b[(2 * q + j % 2) * k + p];"""


@pytest.mark.parametrize(
    ("name", "right", "wrong", "message"),
    [
        ("packing", "& 0xff", "& 0x7f", "are wrong"),
        ("packing", "(first[i * stride] & 0xff)", "unsigned(first[i * stride])", "are wrong"),
        ("zero_points", " + k * x_zero * w_zero", "", "are wrong"),
        (
            "zero_points",
            "x_zero * w_sum - w_zero * x_sum",
            "x_zero * x_sum - w_zero * w_sum",
            "wrong",
        ),
        ("zero_points", "products = __dp4a(a, b, products);", _SCALAR_WORDS, "in their words"),
        ("groups", "b_scales[col * groups", "b_scales[g * groups", "are wrong"),
        ("groups", "totals[j] +=", "totals[j] =", "are wrong"),
        ("groups", "mma_m16n8k32<int8, int8>(sums, x, y);", _SCALAR_GROUP, "Let mma.sync"),
    ],
)
def test_a_wrong_answer_is_told_why(mistake, name, right, wrong, message):
    verdict = mistake(f"gemm_8bit/{name}", right, wrong)
    assert not verdict.solved
    assert re.search(message, verdict.text)


def times(case):
    """The recorded microseconds of our kernels, and of cuBLASLt."""
    data = records.read(case if "/" in case else f"gemm_8bit/{case}").data
    ours = {name: timing["median"] for name, timing in data["ours"].items()}
    return {**ours, "peer": min(timing["median"] for timing in data["peers"].values())}


def ratio(case, rung="auto"):
    time = times(case)
    return time["peer"] / time[rung]


def test_the_int8_ladder():
    time = times("int8-4096")
    rate = {name: 2e-6 * 4096**3 / microseconds for name, microseconds in time.items()}
    assert 67 < rate["dp4a"] < 2 * 67
    assert 7 < rate["mma"] / rate["dp4a"] < 9.5
    assert 0.8 * rate["peer"] < rate["mma"] < rate["peer"] < 1979 / 2
    assert 1.7 < rate["wgmma"] / rate["mma"] < 2.2
    assert 0.7 < rate["wgmma"] / 1979 < 0.8
    assert rate["wgmma"] > 1.5 * rate["peer"]


def test_an_fp8_wgmma_keeps_14_bits_and_the_other_rungs_24(recorded):
    header, *lines = recorded("gemm_8bit/bits").splitlines()
    powers = [int(word) for word in header.split()[3:]]
    first_lost = {name: powers[left.index("0")] for name, *left in map(str.split, lines)}
    assert first_lost == {"mma": 24, "wgmma": 14, "promoted": 24}


def test_only_an_unpromoted_error_grows(recorded):
    curves = {name: [*curve.values()] for name, curve in recorded("gemm_8bit/accuracy").items()}
    for signs in ("both signs", "positive"):
        fast, promoted = curves[f"wgmma, {signs}"], curves[f"promoted, {signs}"]
        assert fast == sorted(fast)
        assert promoted == pytest.approx([fast[0]] * len(fast), rel=0.1)
    assert curves["wgmma, both signs"][-1] < 0.5
    assert curves["wgmma, positive"][-1] == pytest.approx(25, abs=3)


def test_fp8_is_a_little_ahead_of_cublaslt_in_both_modes():
    accurate, fast = times("fp8-4096"), times("fp8-4096-fast")
    assert 1.01 < ratio("fp8-4096", "promoted") < 1.12
    assert 1.01 < ratio("fp8-4096-fast", "wgmma") < 1.12
    assert 1 < fast["promoted"] / fast["wgmma"] < 1.1
    assert accurate["mma"] > 2.5 * times("int8-4096")["mma"]


def test_a_few_rows():
    one = times("fp8-1x14336x4096")["auto"]
    assert 14336 * 4096 / 3.35e6 / one > 0.8
    assert 0.45 < one / times("gemm/bfloat16-1x14336x4096")["auto"] < 0.58
    assert ratio("fp8-16x14336x4096", "skinny") < 0.95 < ratio("fp8-16x14336x4096", "swapped")


def test_a_fitted_tile():
    assert ratio("fp8-1536x1536x2048", "promoted") < 1 < ratio("fp8-1536x1536x2048", "fitted")


def test_what_a_layer_gains(recorded):
    time = recorded("gemm_8bit/layer")
    assert all(0.5 < time[name] / time["bfloat16"] < 0.63 for name in ("int8", "fp8"))
    for name in ("zero points in x", "w stored [k][n]", "quantising x first"):
        assert 1.05 * time["int8"] < time[f"int8, {name}"] < time["bfloat16"]
    assert time["only w in int8"] > time["bfloat16"]


def test_where_it_loses():
    assert ratio("fp8-8192x3072x768") > 1
    assert 0.95 < ratio("fp8-8192") < 1.05
    assert all(0.95 < ratio(f"fp8-{size}") < 1.08 for size in ("192x4096x4096", "256x14336x4096"))
    assert all(0.75 < ratio(f"fp8-{size}") < 1 for size in ("333x5120x13824", "640x8192x1024"))
