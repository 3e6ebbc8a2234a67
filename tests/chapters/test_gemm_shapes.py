"""Wrong answers to the exercises of "GEMM in every shape", and the claims of its prose."""

import re

import pytest

from tcutils.bench import records


@pytest.mark.parametrize(
    ("name", "right", "wrong", "message"),
    [
        ("shares", "min(first + length, k)", "first + length", "[Oo]ut of bounds|outside|past"),
        ("shares", "float sum = 0;", "if (first >= k) return; float sum = 0;", "NaN"),
        ("shares", "(k + gridDim.y - 1) / gridDim.y", "k", "None needs more than 64"),
        ("gemv", "distance = 16", "distance = 8", "are wrong"),
        ("gemv", "i += 128", "i += 32", "are wrong"),
        ("any_order", "{u.x, l.x, u.y, l.y}", "{u.x, u.y, l.x, l.y}", "are wrong"),
        ("any_order", "second, b + 2", "second, b", "are wrong"),
        ("stream_k", "min(steps, first + end - here)", "steps", "done 2 times"),
        ("stream_k", "min(steps, first + end - here)", "first + 1", "pieces"),
        ("stream_k", "tiles * steps * b // blocks", "tiles * steps // blocks * b", "done 0 times"),
    ],
)
def test_a_wrong_answer_is_told_why(mistake, name, right, wrong, message):
    verdict = mistake(f"gemm_shapes/{name}", right, wrong)
    assert not verdict.solved
    assert re.search(message, verdict.text)


def times(case):
    """The recorded microseconds of our kernels, and of the fastest peer."""
    data = records.read(case).data
    ours = {name: timing["median"] for name, timing in data["ours"].items()}
    return {**ours, "peer": min(timing["median"] for timing in data["peers"].values())}


def ratio(case):
    time = times(case)
    return time["peer"] / time["auto"]


def curves(recorded, name):
    series = recorded(f"gemm_shapes/{name}")
    return {key: {int(x): y for x, y in curve.items()} for key, curve in series.items()}


def test_each_tile_is_the_best_somewhere(recorded):
    rates = curves(recorded, "tiles")
    large, small = rates["128 × 256"], rates["64 × 128"]
    best = {side: max(rates, key=lambda tile: rates[tile][side]) for side in large}
    assert set(best.values()) == set(rates)
    assert (best[1024], best[2048]) == ("64 × 128", "128 × 256")
    assert 2 < small[1024] / large[1024] < 3.2
    assert 2.5 < 4 * small[2048] / large[2048] < 3.5  # a quarter of the work, a third of the time
    for curve in rates.values():
        assert any(curve[side + 256] < 0.95 * curve[side] for side in range(768, 2560, 256))


def test_a_fitted_tile_beats_all_seven_and_is_level_with_cublas():
    time = times("gemm_shapes/one_more")
    assert 1.15 * time["auto"] < time["the best tile"] < time["128 × 256 tiles"]
    assert time["auto"] == pytest.approx(time["peer"], rel=0.05)


def test_unaligned_results_are_ahead_when_k_is_short():
    assert ratio("gemm_shapes/float32-4095x4095x63") > 1


def test_clusters_of_eight_are_level_with_cublas_but_a_million_values_are_not():
    eights = [ratio(f"gemm_shapes/{size}") for size in ("768x768x4096", "256x256x32768")]
    assert eights == pytest.approx([1, 1], abs=0.05)
    assert ratio("gemm_shapes/1024x1024x8192") == pytest.approx(6 / 7, abs=0.04)


def test_the_best_split_just_fills_a_wave():
    time = times("gemm_shapes/parts")
    peer = time.pop("peer")
    parts = {int(name.split()[2]): value for name, value in time.items()}
    assert min(parts[1] / parts[2], parts[2] / parts[4]) > 1.75 > parts[4] / parts[8]
    assert min(parts, key=parts.get) == 8
    assert parts[9] > 1.1 * parts[8]
    assert parts[64] > parts[16]
    assert peer < parts[8]


def test_gemv_reads_at_nine_tenths_of_the_data_sheet():
    floor = 14336 * 4096 * 2 / 3.35e6
    assert floor < times("gemm/bfloat16-1x14336x4096")["auto"] < floor / 0.9


def test_what_a_row_costs(recorded):
    time = curves(recorded, "rows")
    gemv, skinny, tiled, peer = (time[name] for name in ("gemv", "skinny", "early_start", "cuBLAS"))
    assert gemv[1] < 1.02 * min(skinny[1], tiled[1], peer[1])
    assert 1.05 * skinny[8] < gemv[4] < gemv[8] / 1.2
    assert skinny[16] < 1.05 * skinny[1]
    assert all(skinny[m] < 1.02 * peer[m] for m in skinny if m <= 32)
    assert skinny[64] == pytest.approx(2 * skinny[32], rel=0.1)
    assert tiled[64] == pytest.approx(tiled[1], rel=0.05)
    assert tiled[64] < skinny[64]
    assert tiled[256] > 1.1 * tiled[64]


def test_transposing_is_free_on_hopper(recorded):
    rates = recorded("gemm_shapes/layouts").values()
    assert min(rates) > 0.97 * max(rates)


@pytest.mark.parametrize("case", ["256x4096x4096-weights", "64x128x9216"])
def test_rung_21_mends_the_losses_of_rung_7(case):
    time = times(f"gemm/float32-{case}")
    assert time["auto"] < time["double_buffer"] / 1.1


@pytest.mark.parametrize(
    ("odd", "even", "rung"),
    [("16x14336x4095", "16x14336x4096", "auto"), ("4095x4095x4095", "4096", "early_start")],
)
def test_unaligned_rows_cost_us_less_than_cublas(odd, even, rung):
    unaligned, aligned = times(f"gemm_shapes/{odd}"), times(f"gemm/bfloat16-{even}")
    assert 1.15 < unaligned["auto"] / aligned[rung] < 1.4
    assert unaligned["peer"] > 2 * aligned["peer"]
    assert unaligned["peer"] > 1.5 * unaligned["auto"]


def test_level_or_ahead_on_large_products_and_with_few_rows():
    large = ["8192", "2048", "1024", "8192x3072x768", "4000x4008x4040"]
    assert all(ratio(f"gemm/bfloat16-{size}") > 0.95 for size in large)
    assert ratio("gemm_shapes/64x4096x4096") > 0.95
    few = ["1x4096x4096", "8x4096x14336", "1x49152x576", "1x1536x576", "float32-1x4096x4096"]
    ratios = {size: ratio(f"gemm_shapes/{size}") for size in few}
    assert min(*ratios.values(), ratio("gemm/bfloat16-16x14336x4096")) > 0.97
    assert max(ratios, key=ratios.get) == "1x1536x576"
