"""Sparse matrices: wrong answers to its exercises, and what its prose says of the H100."""

import pytest

from tcutils.bench import records
from tcutils.bench.sparse_cases import POWER_LAW


@pytest.mark.parametrize(
    ("name", "right", "wrong", "message"),
    [
        ("transposed", "atomicAdd(&y[columns[entry]], ", "y[columns[entry]] += (", "Race"),
        ("transposed", "x[row]", "x[0]", "wrong"),
        (
            "transposed",
            "+ lane; entry < row_starts[row + 1]; entry += 32",
            "; !lane && entry < row_starts[row + 1]; ++entry",
            "neighbouring entries",
        ),
        ("batched", "x[columns[entry]] : 0", "x[columns[entry]] : x[0]", "two infinities"),
        ("batched", "value * factor", "isinf(factor) ? 0 : value * factor", "two infinities"),
        ("expand", "<= entry", "< entry", "wrong"),
        ("expand", "if (entry >= row_starts[rows]) return;", "", "fails on rows of 3"),
        ("expand", "low + (high - low) / 2", "low", "halving"),
    ],
)
def test_wrong_answers_are_explained(mistake, name, right, wrong, message):
    verdict = mistake(f"sparse/{name}", right, wrong)
    assert not verdict.solved
    assert message in verdict.text


def times(case):
    data = records.read(f"sparse/{case}").data
    return {
        **{name: timing["median"] for name, timing in data["ours"].items()},
        "cuSPARSE": min(timing["median"] for timing in data["peers"].values()),
        "floor": data["bytes"] / 3e6,
    }


def test_spmv_on_the_laplacian():
    us = times("spmv-laplacian")
    assert us["thread"] < min(1.1 * us["floor"], us["cuSPARSE"] / 1.25)
    assert us["team"] == pytest.approx(us["thread"], rel=0.03)
    assert us["warp"] > 8 * us["thread"]
    assert us["merge_path"] > 1.5 * us["cuSPARSE"]
    assert us["recorded"] == pytest.approx(us["thread"], rel=0.04)
    assert us["short_columns"] / us["recorded"] == pytest.approx(0.9, abs=0.03)
    assert us["short_columns"] < us["floor"]


def test_spmv_on_the_power_law():
    us = times("spmv-power-law")
    assert us["thread"] > 100 * us["cuSPARSE"]
    assert us["team"] > us["warp"] > 10 * us["cuSPARSE"]
    assert 1.5 * us["cuSPARSE"] < us["merge_path"] < us["warp"] / 3
    for rung in ("recorded", "short_columns"):
        assert us[rung] == pytest.approx(us["cuSPARSE"], rel=0.03)
        assert 2.7 < us[rung] / us["floor"] < 3
    assert 0.7 < us["two_pass"] / us["short_columns"] < 0.8
    assert us["two_pass"] < 1.25 * 2 * us["floor"]


def test_each_team_has_its_lengths(recorded):
    thread, warp, team = recorded("sparse/lengths").values()
    assert all(thread[length] > 0.95 * team[length] for length in ("4", "8"))
    assert all(thread[length] < 0.7 * team[length] for length in ("16", "64", "1024"))
    assert warp["64"] < 0.8 * warp["256"]
    assert all(team[n] > max(2500, 0.95 * thread[n], 0.95 * warp[n]) for n in team)


def test_gathers_set_the_limit(recorded):
    rates, two_pass = recorded("sparse/gather").values()
    assert rates["16"] > 2 * rates["1024"]
    assert all(100 < rates[kib] < 125 for kib in ("1024", "4096", "16384"))
    predicted = POWER_LAW.lengths.sum() / rates["4096"] / 1e3
    assert predicted == pytest.approx(times("spmv-power-law")["recorded"], rel=0.08)
    assert rates["262144"] < rates["16384"] / 3
    gains = {kib: two_pass[kib] / rates[kib] for kib in rates}
    assert max(gains, key=gains.get) == "65536"
    assert all(gains[kib] == pytest.approx(1, abs=0.03) for kib in ("256", "262144"))


def test_spmm():
    grid, skewed = times("spmm-laplacian"), times("spmm-power-law")
    assert grid["thread"] > 2 * grid["tiled"]
    assert 1 < grid["tiled"] / grid["balanced"] < 1.3
    assert min(skewed["thread"], skewed["tiled"]) > 20 * skewed["balanced"]
    every_gather = 256 * POWER_LAW.lengths.sum() / 3e6
    assert 1 < skewed["balanced"] / every_gather < 1.12
    assert skewed["swept"] / skewed["balanced"] == pytest.approx(0.75, abs=0.03)
    assert skewed["swept"] < 0.85 * every_gather
    lengths = POWER_LAW.lengths
    assert lengths[lengths >= 64].sum() / lengths.sum() == pytest.approx(0.5, abs=0.03)
    assert all(us["cuSPARSE"] > 1.3 * us["balanced"] for us in (grid, skewed))


def test_rows_in_step():
    us = times("spmm-pruned")
    assert us["in_step"] < us["tiled"] / 2
    assert us["in_step"] < us["cuSPARSE"] < min(us["tiled"], us["balanced"])
    assert us["in_step"] / 14 == pytest.approx(2, abs=0.2)


def test_where_dense_wins(recorded):
    sparse, single, half = recorded("sparse/density").values()
    assert sparse["10"] < single["10"] < (sparse["10"] + sparse["30"]) / 2
    assert sparse["0.3"] < half["1"] < sparse["1"]


def test_where_it_loses():
    long_rows = times("spmv-long-rows")
    assert long_rows["auto"] < long_rows["cuSPARSE"]
