"""Wrong answers to the exercises of "Decoding", and the claims of its prose."""

import re

import pytest

from tcutils.bench import records


@pytest.mark.parametrize(
    ("name", "right", "wrong", "message"),
    [
        ("stale", "score = -INFINITY", "score += -INFINITY", "infinite keys"),
        ("stale", "min(32, length - first)", "32", "infinite values"),
        ("stale", "* v[(first + j) * 32 + lane]", "* fminf(v[(first + j) * 32 + lane], 9)", "own"),
        ("fork", "full + [page]", "full + (partial or [page])", "the same page"),
        ("fork", "for source in partial", "for source in []", "NaN"),
        ("fork", "full + [page]", "full", "room for"),
        ("turn_and_store", "position < 0 || ", "", "positions outside"),
        ("turn_and_store", "position >= width", "position > width", "positions outside"),
        ("turn_and_store", "page < 0 || ", "", "do not exist"),
        ("turn_and_store", "cos[position", "cos[position % page_size", "are wrong"),
    ],
)
def test_a_wrong_answer_is_told_why(mistake, name, right, wrong, message):
    verdict = mistake(f"decoding/{name}", right, wrong)
    assert not verdict.solved
    assert re.search(message, verdict.text)


def times(case):
    """The recorded microseconds of our rungs and of the libraries, and the floor."""
    data = records.read(f"decoding/{case}").data
    time = {name: timing["median"] for name, timing in (data["ours"] | data["peers"]).items()}
    return time | {"floor": data["bytes"] / 3.35e6}


def test_the_ladder_at_batch_1():
    time = times("1x32x8x8192x128")
    assert time["cuDNN"] < time["FlashAttention-2"]
    assert 15 < time["per_head"] / time["cuDNN"] < 24
    assert 1.7 < times("16x32x8x8192x128")["per_head"] / time["per_head"] < 2.4
    assert time["per_head"] > 6 * time["split"]
    assert 1.7 < time["split"] / time["grouped"] < 2
    assert time["cuDNN"] / time["grouped"] == pytest.approx(0.75, abs=0.06)
    assert time["tensor_cores"] > 1.1 * time["pipelined"]
    assert time["pipelined"] < time["cuDNN"]
    assert time["floor"] / time["pipelined"] == pytest.approx(2 / 3, abs=0.06)
    assert 0.5 < time["pipelined"] - time["early_start"] < 1


def test_the_ladder_at_batch_16():
    time = times("16x32x8x8192x128")
    assert time["cuDNN"] < time["FlashAttention-2"]
    assert time["split"] == pytest.approx(time["per_head"], rel=0.03)
    assert time["split"] > 2 * time["grouped"]
    assert time["cuDNN"] / time["grouped"] == pytest.approx(0.75, abs=0.06)
    for rung in ("tensor_cores", "pipelined", "early_start"):
        assert time[rung] == pytest.approx(time["cuDNN"], rel=0.02)
        assert time["floor"] > 0.9 * time[rung]


def test_eight_splits_are_best(recorded):
    time = recorded("decoding/splits")["pipelined"]
    assert time["1"] > 1.7 * time["2"] > 1.7**2 * time["4"]
    assert time["4"] > time["8"] < time["16"] < time["64"]


def test_paging_is_cheap_and_looking_ahead_gains_nothing(recorded):
    percent = recorded("decoding/paging")
    for size, price in percent["pipelined"].items():
        assert price < (1 if size == "256" else 5)
        assert price - 1 < percent["paged"][size] < 5


def test_equal_shares_follow_the_bytes(recorded):
    plain, balanced = map(recorded("decoding/unequal").get, ("pipelined", "balanced"))
    assert plain["128"] == pytest.approx(recorded("decoding/splits")["pipelined"]["1"], rel=0.15)
    assert plain["128"] > 2 * balanced["128"]
    assert all(balanced[n] < plain[n] for n in ("512", "2048"))
    assert 0 < balanced["8192"] - plain["8192"] < 2.5
    alone = times("1x32x8x8192x128")
    assert 2.5 < alone["balanced"] - alone["pipelined"] < 6


@pytest.mark.parametrize(
    ("case", "low", "high"),
    [
        ("1x32x8x65536x128", 0.95, 1.05),
        ("20x32x8x2048x128", 0.95, 1.05),
        ("8x32x32x1024x128", 0.97, 1.05),
        ("8x64x1x8192x128", 1, 2),
        ("4x16x8x4096x256", 1, 2),
        ("512x32x8x64x128", 1, 2),
        ("1x9x3x2048x64", 1, 2),
        ("64x9x3x256x64", 1, 2),
    ],
)
def test_beside_the_libraries(case, low, high):
    time = times(case)
    assert low < min(time["cuDNN"], time["FlashAttention-2"]) / time["auto"] < high
