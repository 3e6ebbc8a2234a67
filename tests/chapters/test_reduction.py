"""Wrong answers to the exercises of "Reduction", and the claims of its prose."""

import re

import pytest

from tcutils.bench import records

DRAWS = "other > best || (other == best && there < where)"
MERGED = "for (int y = 1; y < 8; ++y) sum += parts[y][threadIdx.x];"


@pytest.mark.parametrize(
    ("name", "right", "wrong", "message"),
    [
        ("dot", "if (tail < n) sum += x[tail] * y[tail];", "", "are wrong"),
        ("dot", "i < n / 4", "i < (n + 3) / 4", "Out of bounds"),
        ("dot", "if (threadIdx.x == 0) ", "", "are wrong"),
        ("dot", "sum = block_reduce(sum, Sum());\n  if (threadIdx.x == 0)", "", "each block first"),
        ("best_class", DRAWS, "other >= best", "are wrong"),
        ("best_class", "row[i] > best", "row[i] >= best", "are wrong"),
        ("best_class", "best = -INFINITY", "best = 0", "are wrong"),
        ("margin", "{-INFINITY, -INFINITY}", "{0, 0}", "are wrong"),
        ("margin", "fmaxf(loser, fmaxf(a.second, b.second))", "loser", "are wrong"),
        ("margin", "fmaxf(a.second, b.second)", "a.second", "are wrong"),
        ("column_sums", "__syncthreads();", "", "Race|no thread"),
        ("column_sums", "col < cols && ", "", "Out of bounds"),
        ("column_sums", MERGED, "", "are wrong"),
    ],
)
def test_a_wrong_answer_is_told_why(mistake, name, right, wrong, message):
    verdict = mistake(f"reduction/{name}", right, wrong)
    assert not verdict.solved
    assert re.search(message, verdict.text), verdict.text


def times(case):
    data = records.read(f"reduction/{case}").data
    return {name: timing["median"] for name, timing in (data["ours"] | data["peers"]).items()}


def test_atomics_take_turns():
    us = times("sum-2^22")
    assert 1000 * us["atomics"] / 2**22 == pytest.approx(2, rel=0.2)
    assert us["atomics"] / us["PyTorch"] == pytest.approx(500, rel=0.25)


def test_the_gain_of_each_rung():
    us = times("sum-2^28")
    assert us["torch.compile"] / us["shared_tree"] == pytest.approx(1 / 4, rel=0.15)
    assert us["shared_tree"] / us["shuffles"] == pytest.approx(1.5, rel=0.1)
    assert 2.6 < us["shuffles"] / us["many_loads"] < 3
    assert 1 < us["PyTorch"] / us["many_loads"] < 1.1
    assert 2**30 / us["many_loads"] / 3.35e6 == pytest.approx(0.95, abs=0.015)
    for rung in ("many_loads", "one_launch"):
        assert 0.98 < us["torch.compile"] / us[rung] < 1
    assert us["one_launch"] == pytest.approx(us["many_loads"], rel=0.01)
    assert 1 < us["one_launch"] / us["two_launches"] < 1.02
    assert us["two_launches"] == pytest.approx(us["torch.compile"], rel=0.005)


def test_only_the_last_rungs_repeat_and_trees_are_more_accurate(recorded):
    rows = [line.split() for line in recorded("reduction/repeats").splitlines()[1:]]
    *atomic, fifth, sixth = (int(answers) for _, answers, _ in rows)
    chain, *trees = (float(error) for _, _, error in rows)
    assert min(atomic) > 1 == fifth == sixth
    assert chain > 10 * max(trees)


def test_every_width_is_fast(recorded):
    rows, columns, reducers, _ = recorded("reduction/shapes").values()
    assert min(rows["ours"].values()) > 0.7 * max(rows["ours"].values())
    assert sorted(rows["ours"].values())[1] > 0.9 * max(rows["ours"].values())
    for width, rate in rows["ours"].items():
        assert rate / rows["PyTorch"][width] > (3 if int(width) < 100 else 1)
    level = 0.93 * max(columns["ours"].values())
    assert [width for width, rate in columns["ours"].items() if rate < level] == ["500001"]
    for name in ("var", "argmax"):
        assert 0.85 < reducers[name]["ours"] / reducers["sum"]["ours"] < 1


def test_ragged_columns_and_slices(recorded):
    ragged = recorded("reduction/shapes")["ragged"]
    assert all(rate["ours"] > rate["PyTorch"] for rate in ragged.values())
    every_other, *slowest = sorted(ragged, key=lambda case: ragged[case]["ours"])[:3]
    assert all("middle axis" in case for case in slowest)
    assert every_other.startswith("every other")
    whole = ragged["the first half of each row"]["ours"]
    assert ragged[every_other]["ours"] / whole == pytest.approx(0.5, abs=0.03)


def test_where_it_loses():
    small = times("sum-2^22")
    assert small["one_launch"] == pytest.approx(2 * 5, rel=0.2)
    assert small["two_launches"] / small["one_launch"] == pytest.approx(0.75, abs=0.06)
    assert small["two_launches"] == pytest.approx(8, abs=0.7)
    assert small["two_launches"] < small["PyTorch"]
    for case in map(times, ("var-16384x4096-axis1", "sum-16384x4097-axis0")):
        assert case["auto"] == min(case.values())
