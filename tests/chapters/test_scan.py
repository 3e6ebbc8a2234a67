"""Scan: wrong answers to its exercises, and what its prose says of the H100."""

import pytest

from tcutils.bench import records


@pytest.mark.parametrize(
    ("name", "right", "wrong", "message"),
    [
        ("compact", "carry += total;", "carry = total;", "fails on 300 scores"),
        ("compact", "carry + before]", "carry + before + wanted]", "fails on"),
        ("compact", "i < n && ", "", "fails on 5 scores"),
        ("chain", "1ull << 32 | ", "", "Deadlock"),
        ("chain", "unsigned(carry + total)", "unsigned(total)", "wrong"),
        ("chain", "__syncthreads();", "", "Race in shared memory"),
        ("recurrence", "scale * earlier_shift", "earlier_scale * earlier_shift", "wrong"),
        ("recurrence", "scale * carry + shift", "carry + shift", "3 rows of 77"),
    ],
)
def test_wrong_answers_are_explained(mistake, name, right, wrong, message):
    verdict = mistake(f"scan/{name}", right, wrong)
    assert not verdict.solved
    assert message in verdict.text


def times(case):
    data = records.read(f"scan/{case}").data
    timings = {**data["ours"], **data["peers"], "copy": data["copy"]}
    return {name: timing["median"] for name, timing in timings.items()}


def test_with_many_lines_a_warp_is_nearly_enough():
    us = times("float32-4096x32768")
    assert us["serial"] > 8 * us["warp"]
    assert us["warp"] < min(1.1 * us["copy"], us["torch.compile"])
    assert 1.01 < us["warp"] / us["block"] < 1.08


def test_one_long_line():
    us = times("float32-268435456")
    assert us["copy"] / us["passes"] == pytest.approx(2 / 3, rel=0.03)
    assert us["passes"] == pytest.approx(us["PyTorch"], rel=0.08)
    assert us["look_back"] < 1.1 * us["copy"]
    assert us["prefetch"] < min(1.03 * us["copy"], (us["look_back"] + us["copy"]) / 2)
    assert us["PyTorch"] / us["prefetch"] == pytest.approx(1.4, abs=0.05)


def test_a_small_array_is_best_read_twice():
    us = times("float32-1048576")
    assert min(us["passes"], us["look_back"], us["prefetch"]) > us["PyTorch"]
    assert us["PyTorch"] > 1.25 * us["two_launches"]


def test_the_board_wants_a_wide_window_and_room(recorded):
    spaced, packed = recorded("scan/board").values()
    assert 2 * 2**15 / spaced["1"] / 1e3 == pytest.approx(0.5, rel=0.15)  # µs for each link
    assert spaced["64"] / spaced["1"] == pytest.approx(20, rel=0.15)
    assert spaced["16"] / spaced["1"] == pytest.approx(16, rel=0.2)
    assert spaced["128"] == pytest.approx(spaced["64"], rel=0.03)
    assert 0.88 < packed["64"] / spaced["64"] < 0.94


def test_only_our_scans_repeat(recorded):
    theirs, passes, prefetch = recorded("scan/repeats").values()
    assert (theirs["results"], passes["results"], prefetch["results"]) == (10, 1, 1)
    assert passes["error"] < min(prefetch["error"], theirs["error"])
    assert prefetch["error"] < 3 * theirs["error"]


def test_where_it_loses():
    rows, columns = times("bfloat16-64x128256"), times("float32-8192x8192-columns")
    for us in (rows, columns):
        assert 1.15 * us["copy"] < us["auto"] < min(us["PyTorch"], us["torch.compile"]) / 2
    assert columns["copy"] / columns["auto"] == pytest.approx(0.5, abs=0.07)
