"""The exercises and the measured claims of "Normalisation"."""

import pytest

from tcutils.bench import records


@pytest.mark.parametrize(
    ("name", "right", "wrong", "message"),
    [
        (
            "padding",
            "if (32 * i + threadIdx.x < width) m2",
            "if (32 * i < width) m2",
            "rows of 100",
        ),
        ("shift", "centre = x[0]", "centre = 10000", "It fails"),
        ("shift", "centre = x[0]", "centre = x[threadIdx.x % width]", "It fails"),
        ("shift", " - offset * offset", "", "It fails"),
        ("add_and_norm", "1e-6f", "1e-5f", "It fails"),
        ("add_and_norm", "weight[col]", "weight[threadIdx.x % width]", "rows of 100"),
        ("fold", "scale[:, None]", "scale", "ValueError"),
        ("fold", "(b - mean) * scale", "b - mean * scale", "elements are wrong"),
        ("fold", " + eps", "", "elements are wrong"),
    ],
)
def test_wrong_answers(mistake, name, right, wrong, message):
    verdict = mistake(f"normalisation/{name}", right, wrong)
    assert not verdict.solved
    assert message in verdict.text


def test_an_extra_pass_is_over_the_budget(mistake):
    extra = (
        "float centre = 0, sum = 0, squares = 0;"
        "for (int col = threadIdx.x; col < width; col += 32) centre += x[col];"
        "centre = warp_reduce(centre, Sum()) / width;"
    )
    verdict = mistake("normalisation/shift", "float centre = x[0], sum = 0, squares = 0;", extra)
    assert not verdict.solved
    assert "in one pass" in verdict.text


def times(case):
    data = records.read(f"normalisation/{case}").data
    timings = {**data["ours"], **data["peers"], "copy": data["copy"]}
    return {name: timing["median"] for name, timing in timings.items()}


def test_the_ladder():
    took = times("layer_norm-16384x4096")
    assert 0.35 < took["copy"] / took["two_pass"] < 0.45
    assert 0.95 < took["welford"] / took["two_pass"] < 1.1
    assert 1.7 < took["welford"] / took["vectors"] < 2
    assert took["on_chip"] < 1.02 * took["copy"]


@pytest.mark.parametrize("shape", ["65536x768", "16384x4096", "4096x32768"])
def test_both_norms_cost_what_a_copy_costs(shape):
    layer, rms = times(f"layer_norm-{shape}"), times(f"rms_norm-{shape}")
    top = layer.get("auto") or layer["on_chip"]
    assert top == pytest.approx(rms["auto"], rel=0.06)
    assert top == pytest.approx(layer["copy"], rel=0.06)


@pytest.mark.parametrize("order", ["first", "last"])
def test_batch_norm(order):
    took = times(f"batch_norm-channels-{order}")
    assert 2.7 < took["scalar"] / took["columns"] < 3.6
    assert took["columns"] < 1.08 * took["copy"]
    assert 1 < took["columns"] / took["torch.compile"] < 1.07


def test_digits_lost_for_two_digits_of_the_mean(recorded):
    growth = {name: at["1000"] / at["10"] for name, at in recorded("normalisation/errors").items()}
    assert 3000 < growth["sum of squares"] < 30_000
    assert 30 < growth["welford"] < 300
    assert growth["two_pass"] < 2


def test_where_it_loses(recorded):
    speeds = recorded("normalisation/widths")["speeds"]
    auto, ragged = speeds["auto"], speeds["auto, width + 1"]
    best = max(auto.values())
    assert all(auto[str(4**n)] > 0.93 * best for n in range(2, 8))
    assert speeds["vectors"]["262144"] < 2 / 3 * best
    assert auto["262144"] < auto["16384"]
    assert all(ragged[width] < auto[width] for width in auto)
    assert all(auto[width] > 1.4 * speeds["vectors"][width] for width in ("65536", "262144"))


def test_few_rows_gain_most_by_sharing(recorded):
    long, longer = recorded("normalisation/widths")["few rows"].values()
    assert long["cluster"] / long["on_chip"] == pytest.approx(0.5, abs=0.08)
    assert longer["vectors"] > 10 * longer["split"]


def test_the_two_accounts(recorded):
    counters = recorded("normalisation/counters")
    reads = counters["reads of x from the memory chips"]
    each = counters["instructions for each value"]
    assert max(reads["two_pass"], reads["welford"], reads["on_chip"]) < 1.03 < reads["vectors"] < 2
    assert 70 < each["two_pass"] < each["welford"] < 90
    assert each["rms_norm_on_chip"] < each["on_chip"] < 26 < each["vectors"] < 40
