"""Elementwise: wrong answers to its exercises, and what its prose says of the H100."""

import pytest

from tcutils.bench import records

CLAMP = "x < low ? low : x > high ? high : x"
LOG_SIGMOID = "fminf(x, 0) - log1pf(expf(-fabsf(x)))"


@pytest.mark.parametrize(
    ("name", "right", "wrong", "message"),
    [
        ("clamp", CLAMP, "fminf(fmaxf(x, low), high)", "At x = nan"),
        ("clamp", CLAMP, "x < 0 ? 0 : x > 6 ? 6 : x", "low = -2.5"),
        ("clamp", "float low, high", "float high, low", "should give"),
        ("log_sigmoid", LOG_SIGMOID, "-log1pf(expf(-x))", "At x = -10000 it gives -inf"),
        ("log_sigmoid", "log1pf(", "logf(1 + ", "should give"),
        ("broadcast_strides", "0 if length == 1 else stride", "stride", "(1, 0)"),
        ("broadcast_strides", "*missing, *own", "*own, *missing", "(0, 1)"),
        ("add_bias", "if (++col == cols) col = 0;", "", "wrong"),
        ("add_bias", "i + 4 <= n", "i < n", "Out of bounds"),
        (
            "add_bias",
            "vector_at<4>(y[i]) = v;",
            "for (int j = 0; j < 4; ++j) y[i + j] = v[j];",
            "Keep the vector stores",
        ),
    ],
)
def test_wrong_answers(mistake, name, right, wrong, message):
    verdict = mistake(f"elementwise/{name}", right, wrong)
    assert not verdict.solved
    assert message in verdict.text


def times(case):
    data = records.read(f"elementwise/{case}").data
    timings = {**data["ours"], **data["peers"], "copy": data["copy"]}
    return {name: timing["median"] for name, timing in timings.items()}


def test_the_ladder():
    gelu = times("gelu")
    assert gelu["scalar"] > 2 * gelu["copy"]
    assert gelu["scalar"] > gelu["grid_stride"] > 1.5 * gelu["copy"]
    assert gelu["scalar"] > 2 * gelu["vectors"]
    assert 1.01 < gelu["PyTorch"] / gelu["vectors"] < 1.1


@pytest.mark.parametrize("case", ["gelu", "add", "add-row", "add-column", "add-transposed"])
def test_the_top_rung_runs_at_the_speed_of_a_copy(case):
    found = times(case)
    ours = found.get("auto") or found["vectors"]
    assert ours < 1.03 * found["copy"]
    assert min(found["PyTorch"], found["torch.compile"]) / ours > 0.98


@pytest.mark.parametrize("case", ["add-row", "add-column"])
def test_only_eager_pytorch_is_slow_at_broadcasting(case):
    found = times(case)
    assert found["torch.compile"] < 1.03 * found["copy"]
    assert 1.7 < found["PyTorch"] / found["auto"] < 2


def test_fusion_takes_three_fifths_of_the_time(recorded):
    fusion = recorded("elementwise/arithmetic")["fusion"]
    assert fusion["fused"] / fusion["silu, then mul"] == pytest.approx(0.6, abs=0.04)


def test_the_budget(recorded):
    budget = recorded("elementwise/arithmetic")["budget"]
    narrow, wide = budget["bfloat16"], budget["float32"]
    assert narrow["24"] > 0.97 * narrow["0"] > 1.1 * narrow["48"]
    assert wide["48"] > 0.97 * wide["0"] > 1.1 * wide["96"]


def test_only_functions_over_the_budget_are_slower(recorded):
    speeds = recorded("elementwise/arithmetic")["functions"]
    assert all(speeds[name] > 0.98 * speeds["relu"] for name in ("silu", "tanh", "gelu"))
    assert all(speeds[name] < 0.95 * speeds["relu"] for name in ("elu", "softplus"))
    assert 0.9 < speeds["gelu, with erff"] / speeds["gelu"] < 0.99


def test_tiles_cost_little_and_other_layouts_next_to_nothing(recorded):
    speeds = recorded("elementwise/limits")["layouts"]
    for tiled in ("only the input transposed", "the same, with an odd width"):
        assert speeds.pop(tiled) / speeds["aligned"] == pytest.approx(0.95, abs=0.025)
    assert min(speeds.values()) > 0.95 * speeds["aligned"]


def test_small_sizes_cost_a_launch(recorded):
    sizes = recorded("elementwise/limits")["sizes"]
    assert sizes[str(2**18)] < 1.5 * sizes[str(2**10)]
