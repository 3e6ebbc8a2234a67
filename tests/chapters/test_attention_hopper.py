"""Wrong answers to the exercises of "Attention on Hopper", and the claims of its prose."""

import itertools
import re

import pytest

from tcutils.bench import records
from tcutils.teach.drawings.attention_hopper import Event, Trace

ACQUIRES = "block.keys.acquire(step), block.values.acquire(step);"
RELEASES = "block.keys.release(step), block.values.release(step);"


@pytest.mark.parametrize(
    ("name", "right", "wrong", "message"),
    [
        ("late_fade", "    consumer.fade_output();\n", "", "favour number 24"),
        ("skip", "      " + ACQUIRES, "      break;", "(?s)Deadlock.*every stage"),
        ("skip", ACQUIRES, "", "It fails on"),
        ("skip", "* 64 + 63", "* 64", "are wrong"),
        ("exp2", "fmaxf(x[i], -127)", "fmaxf(x[i], -126)", "masked scores"),
        ("exp2", " + f * 0.00961813f", "", "from -1 to 1"),
        ("exp2", "(shifted - 0x1.8p23f)", "rintf(clamped)", "FRND"),
    ],
)
def test_a_wrong_answer_is_told_why(mistake, name, right, wrong, message):
    verdict = mistake(f"attention_hopper/{name}", right, wrong)
    assert not verdict.solved
    assert re.search(message, verdict.text)


def times(name):
    data = records.read(name if "/" in name else f"attention_hopper/{name}").data
    return {name: timing["median"] for name, timing in (data["ours"] | data["peers"]).items()}


def gains(name):
    """Each rung's speed over that of the rung before."""
    pairs = itertools.pairwise(times(name).items())
    return {rung: before / after for (_, before), (rung, after) in pairs if rung != "cuDNN"}


@pytest.fixture
def traces(recorded):
    return {name: Trace(logs) for name, logs in recorded("attention_hopper/trace").items()}


def test_what_each_rung_gains():
    long, narrow, short = map(gains, ("long", "narrow", "short"))
    assert long["warp_specialized"] > 1.5
    assert 0.8 < times("long")["cuDNN"] / times("long")["warp_specialized"] < 1
    assert long["overlap"] > 1.08
    assert narrow["overlap"] == pytest.approx(1, abs=0.025)
    assert long["ping_pong"] == pytest.approx(1, abs=0.025)
    assert 1.025 < narrow["ping_pong"] < 1.09
    assert 1.01 < long["persistent"] < 1.08
    assert max(short, key=short.get) == "persistent"
    assert times("short")["persistent"] < times("short")["cuDNN"] < times("short")["ping_pong"]


def test_the_steps_in_the_timelines(traces):
    five, six, seven = (traces[f"rung {n}"] for n in (5, 6, 7))
    assert five.clocks_a_step == pytest.approx(3000, rel=0.07)
    assert 1200 < five.usual("softmax") < six.usual("softmax")
    assert six.usual("awaiting output") < five.usual("awaiting output") / 5
    assert six.clocks_a_step / five.clocks_a_step == pytest.approx(0.9, abs=0.04)
    assert seven.clocks_a_step == pytest.approx(six.clocks_a_step, rel=0.03)
    assert seven.clocks_a_step > 2048
    adrift, in_turn = (traces[f"rung {n}, head size 64"] for n in (6, 7))
    assert adrift.usual("softmax") > in_turn.usual("softmax") > in_turn.clocks_a_step / 2


def test_the_gap_between_jobs(traces):
    def gap(trace):
        stored = trace.times(Event.STORED)[0]
        return min(t for t in trace.times(Event.SCORES_STARTED) if t > stored) - stored

    assert gap(traces["rung 7"]) > traces["rung 7"].clocks_a_step
    assert gap(traces["rung 8"]) < gap(traces["rung 7"]) / 3


def test_how_many_consumers():
    narrow, short = times("consumers-narrow"), times("consumers-short")
    assert narrow["three consumers"] < narrow["two consumers"] < narrow["one consumer"]
    assert short["two consumers"] < short["three consumers"]


def test_beside_the_libraries():
    cases = [
        "bfloat16-4x16x4096x128",
        "bfloat16-4x16x4096x128-causal",
        "bfloat16-16x12x1024x64-causal",
        "float16-2x32x4096x128-causal-grouped",
        "bfloat16-2x8x4096x256",
        "bfloat16-4x16x2048x96-causal",
        "bfloat16-64x12x197x64",
    ]
    found = [times(f"attention/{case}") for case in cases]
    assert all(case["auto"] < case["cuDNN"] for case in found)
    assert found[0]["auto"] < times("long")["persistent"]
    assert 0.68 < 4 * 64 * 4096**2 * 128 / found[0]["auto"] / 989e6 < 0.78


def test_few_queries_leave_rung_8_behind():
    few = times("few_queries")
    assert 2.5 < few["persistent"] / few["FlashAttention-2"] < 3.5
    assert few["auto"] / few["persistent"] == pytest.approx(0.25, abs=0.03)
    assert few["auto"] < few["FlashAttention-2"] < few["cuDNN"]


def test_float32():
    narrow, wide = (times(f"attention/float32-{x}") for x in ("4x8x1024x64", "4x16x1024x128"))
    assert narrow["tiled"] / narrow["split_float"] == pytest.approx(4 / 3, abs=0.07)
    assert wide["tiled"] / wide["split_float"] == pytest.approx(1.5, abs=0.1)
    for time in (narrow, wide):
        assert time["split_float"] > 4 / 3 * time["auto"]
        assert time["auto"] < time["PyTorch, 3 × TF32"] < time["PyTorch, unfused"]
