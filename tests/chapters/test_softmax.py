"""Wrong answers to the exercises of "Softmax", and the claims of its prose."""

import re

import pytest

from tcutils.bench import records


@pytest.mark.parametrize(
    ("name", "right", "wrong", "message"),
    [
        ("log_sum_exp", "whole.max + ", "", "are wrong"),
        ("log_sum_exp", "warp_reduce(mine, Merge())", "mine", "are wrong"),
        ("log_sum_exp", "{x[i], 1}", "{0, expf(x[i])}", "are wrong"),
        ("padded", "-FLT_MAX", "0", "are wrong"),
        ("padded", "-FLT_MAX", "FLT_MIN", "are wrong"),
        ("padded", "-FLT_MAX", "x[0]", "NaN"),
        ("padded", "sum * expf(max - row_max)", "sum", "are wrong"),
        ("causal", "blockIdx.x + 1", "blockIdx.x", "are wrong"),
        ("causal", "y[i] = 0;", ";", "never written"),
        ("causal", "y[i] = 0;", "y[i] = 0 * x[i];", "the rest not at all"),
        ("attend", "Merge()(weighted, {score, values[i]})", "{score, values[i]}", "are wrong"),
        ("attend", " / plain.sum", "", "are wrong"),
    ],
)
def test_a_wrong_answer_is_told_why(mistake, name, right, wrong, message):
    verdict = mistake(f"softmax/{name}", right, wrong)
    assert not verdict.solved
    assert re.search(message, verdict.text)


def times(case):
    """The recorded microseconds of our rungs, of the copy and of the fastest peer."""
    data = records.read(f"softmax/{case}").data
    ours = {name: timing["median"] for name, timing in data["ours"].items()}
    peer = min(timing["median"] for timing in data["peers"].values())
    return {**ours, "copy": data["copy"]["median"], "peer": peer}


def test_the_ladder():
    time = times("bfloat16-16384x4096")
    assert 1.05 < time["three_passes"] / time["naive"] < 1.35
    assert time["online"] == pytest.approx(time["naive"], rel=0.05)
    assert 14 < time["online"] / time["copy"] < 19
    assert 6 < time["online"] / time["warp"] < 8
    assert time["warp"] > 2 * time["copy"]
    assert time["on_chip"] < 1.02 * time["copy"]


def test_barriers_cost_nearly_a_tenth(recorded):
    time = recorded("softmax/exchange")
    assert 1.06 < time["two barriers"] / time["mailbox"] < 1.11


def test_which_rung_suits_which_width(recorded):
    speeds = recorded("softmax/widths")
    narrow, block, cluster, split = (
        {int(width): speed / 3000 for width, speed in speeds[rung].items()}
        for rung in ("narrow", "on_chip", "cluster", "split")
    )
    assert all(speed > 0.93 for width, speed in (block | cluster).items() if 64 <= width <= 2**18)
    assert block[65536] < 0.985 * min(block[32768], cluster[65536])
    assert 0.92 < cluster[2**19] / cluster[2**18] < 0.99
    assert all(speed == pytest.approx(2 / 3, abs=0.05) for speed in split.values())
    assert narrow[16] == max(narrow.values()) > 1.5 * narrow[4]
    for width in (8, 16, 32):
        assert block[width] / block[2 * width] == pytest.approx(0.5, abs=0.07)
        assert narrow[width] > 1.5 * block[width]


@pytest.mark.parametrize(
    ("case", "ratio"),
    [
        ("bfloat16-65536x1024", 0.98),
        ("bfloat16-4096x32768", 1.3),
        ("bfloat16-1024x131072", 1.3),
        ("bfloat16-8192x50257", 1.3),
        ("float32-2048x50257-log", 1.3),
    ],
)
def test_a_copys_speed_and_level_with_pytorch_or_well_ahead(case, ratio):
    time = times(case)
    assert time["auto"] < 1.04 * time["copy"]
    assert time["peer"] > ratio * time["auto"]


@pytest.mark.parametrize(
    ("case", "share"), [("bfloat16-4194304x10", 1), ("bfloat16-64x2097152", 2 / 3)]
)
def test_the_extremes_beside_a_copy(case, share):
    time = times(case)
    assert time["copy"] / time["auto"] == pytest.approx(share, abs=0.05)
    assert time["auto"] < time["peer"]
