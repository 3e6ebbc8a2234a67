"""Wrong answers to the exercises of "Quantisation", and the claims of its prose."""

import re

import numpy as np
import pytest

import tcutils as tc
from tcutils.bench import records


@pytest.mark.parametrize(
    ("name", "right", "wrong", "message"),
    [
        (
            "zero_point",
            "rintf(x[i] / scale) + zero_point",
            "rintf(x[i] / scale + zero_point)",
            "of 3",
        ),
        ("zero_point", "rintf", "roundf", "are wrong"),
        ("groups", "d = 16", "d = 8", "differ"),
        ("groups", "largest == 0 ? 1 : ", "", "scales differ"),
        ("one_shift", "0x54805480", "0x54085408", "are wrong"),
        (
            "one_shift",
            "as_pair((word & 0x000f000f) | 0x64006400) - as_pair(0x64086408)",
            "__half2(int(word & 15) - 8, int((word & 0xf0000) * 0x1p-16f) - 8)",
            "conversion instruction",
        ),
        ("clipping", "np.linspace(0.2, 1, 81)", "np.array([0.65])", "above the least"),
    ],
)
def test_a_wrong_answer_is_told_why(mistake, name, right, wrong, message):
    verdict = mistake(f"quantisation/{name}", right, wrong)
    assert not verdict.solved
    assert re.search(message, verdict.text)


def test_a_constant_is_not_a_conversion(mistake):
    assert mistake("quantisation/one_shift", "as_pair(0x54805480)", "__half2(72, 72)").solved


def test_bit_tricks_change_no_bit():
    x, w = np.random.default_rng(0).standard_normal((2, 40, 256)).astype(tc.bfloat16)
    weights = tc.ops.quantize(w, tc.int4).T
    plain, tricks = (tc.ops.gemm(x, weights, rung=rung) for rung in ("plain", "bit_tricks"))
    assert np.array_equal(tc.to_numpy(plain), tc.to_numpy(tricks))


def times(case):
    """The recorded microseconds of our kernels, and of the fastest peer."""
    data = records.read(case).data
    ours = {name: timing["median"] for name, timing in data["ours"].items()}
    return {**ours, "peer": min(timing["median"] for timing in data["peers"].values())}


def test_the_times_of_quantising_follow_the_bytes(recorded):
    speeds = recorded("quantisation/speed")
    sizes = {name: float(re.search(r"\((\S+) b", name)[1].replace("½", ".5")) for name in speeds}
    copy, *others = (speeds[name] / sizes[name] for name in speeds)
    assert all(copy < time < 1.4 * copy for time in others)
    three_steps, one_pass = (time for name, time in speeds.items() if "per row" in name)
    assert one_pass / three_steps == pytest.approx(3 / 5, rel=0.1)


def test_the_ladder():
    time, floor = times("gemm_int4/1x14336x4096"), 14336 * 4096 * 4.125 / 8 / 3.35e6
    assert time["plain"] > 2 * floor
    assert time["plain"] > time["peer"] > time["bit_tricks"] > 1.05 * time["mma"]
    assert 1.03 * time["shared_x"] < time["mma"]
    assert time["shared_x"] > floor + 1
    assert 2.8 < times("gemm/bfloat16-1x14336x4096")["auto"] / time["mma"] < 3.3


def test_what_rows_cost(recorded):
    curves = recorded("quantisation/rows")
    names = "mma", "shared_x", "cuBLAS, in bfloat16", "dequantise first"
    mma, shared, cublas, dequantised = ({int(m): t for m, t in curves[x].items()} for x in names)
    assert shared[1] < mma[1]
    assert shared[8] < mma[8]
    assert shared[16] < 0.9 * mma[16]
    assert shared[16] < 1.25 * shared[8]
    assert cublas[128] < 1.2 * cublas[1]
    assert cublas[128] < shared[128] < mma[128] < dequantised[128]


def test_ahead_of_pytorch_and_furthest_with_many_rows():
    small = ["1x1536x576", "1x576x1536"]
    cases = ["4x14336x4096", "16x14336x4096", "1x4096x14336", "1x4096x4096", *small]
    time = {case: times(f"gemm_int4/{case}") for case in cases}
    ratios = {case: time[case]["peer"] / time[case]["auto"] for case in cases}
    assert min(ratios.values()) > 1
    assert max(ratios, key=ratios.get) == "16x14336x4096"
    assert all(time[case]["auto"] > 10 * 0.5e6 / 3.35e6 for case in small)
