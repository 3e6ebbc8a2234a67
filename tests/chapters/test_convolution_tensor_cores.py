"""Convolution on tensor cores: wrong answers to its exercises, and what it says of the H100."""

import statistics

import pytest

from tcutils.bench import records

MMA = "mma_m16n8k16<__half>(sums, a, b);"
SEVEN = ("3x3-64", "3x3-128", "3x3-256", "3x3-512", "1x1", "first-7x7", "depthwise-3x3")


@pytest.mark.parametrize(
    ("name", "right", "wrong", "message"),
    [
        ("descriptor", "tap / 3 * 10", "tap / 3 * 8", "are wrong"),
        ("descriptor", "1280", "1024", "are wrong"),
        ("fragment", "col * stride", "col", "at stride 3"),
        ("fragment", MMA, f"{MMA} a[0] = a[1] = a[2] = a[3] = 0; {MMA}", "One mma for each warp"),
        (
            "regroup",
            "(0, height % 2), (0, width % 2)]",
            "(height % 2, 0), (width % 2, 0)]",
            "7 × 7",
        ),
        ("regroup", "for j in (0, 1)", "for j in (0,)", "and not (2, 12"),
    ],
)
def test_wrong_answers_are_explained(mistake, name, right, wrong, message):
    verdict = mistake(f"convolution_tensor_cores/{name}", right, wrong)
    assert not verdict.solved
    assert message in verdict.text


def times(name):
    """The recorded microseconds of our kernels, and of the fastest peer as "cuDNN"."""
    data = records.read(name if "/" in name else f"convolution/{name}").data
    ours = {name: timing["median"] for name, timing in data["ours"].items()}
    return {"cuDNN": min(timing["median"] for timing in data["peers"].values()), **ours}


def ratio(case):
    """cuDNN's time over that of our last kernel."""
    found = times(case)
    return found["cuDNN"] / [*found.values()][-1]


def test_implicit_gemm_beside_im2col_and_cudnn():
    found = times("3x3-128")
    assert 3.5 < found["im2col"] / found["implicit_gemm"] < 5
    assert 0.55 < found["cuDNN"] / found["implicit_gemm"] < 0.67


def test_gathering_costs_next_to_nothing(recorded):
    layers = recorded("convolution_tensor_cores/gathering").values()
    widest, *others = (layer["implicit GEMM"] / layer["GEMM alone"] for layer in layers)
    assert widest < 1
    assert max(others) < 1.1


def test_tiles_that_fill_the_card_win():
    time = times("3x3-tiles")
    assert time["192 × 128"] < time["128 × 128"] < time["128 × 256"] / 1.07


def test_gathering_is_as_fast_as_gemm_on_the_deep_layer_only():
    deep, shallow = times("3x3-512"), times("3x3-64")
    gemm_rate = 4096**3 / times("gemm/bfloat16-4096")["early_start"]
    assert 128 * 7 * 7 * 512 * 9 * 512 / deep["tma_im2col"] == pytest.approx(gemm_rate, rel=0.13)
    assert 1.8 < shallow["tma_im2col"] / deep["tma_im2col"] < 2.4
    assert shallow["cuDNN"] > 1.4 * deep["cuDNN"]


def test_patches_win_on_shallow_layers_and_lose_on_small_images():
    shallow, middle, deep = (times(f"3x3-{channels}") for channels in (64, 128, 512))
    assert 1.7 < shallow["cuDNN"] / shallow["patch"] < 2
    assert 1.03 < middle["tma_im2col"] / middle["patch"] < 1.4
    assert deep["patch"] > 1.8 * deep["tma_im2col"]


@pytest.mark.parametrize("channels", [64, 128, 256, 512])
def test_auto_takes_the_quicker_rung(channels):
    time = times(f"3x3-{channels}")
    assert time["auto"] < 1.04 * min(time["patch"], time["tma_im2col"])


def test_a_pointwise_layer_runs_at_the_speed_of_memory():
    time = times("1x1")
    terabytes = 128 * 56 * 56 * (256 + 64) * 2 / 1e12
    assert all(terabytes / (each * 1e-6) > 2.7 for each in time.values())
    assert time["auto"] < time["pointwise"]


def test_few_channels():
    found = times("first-7x7")
    assert found["implicit_gemm"] > 5 * found["few_channels"]
    assert ratio("first-7x7") > 5
    copy = records.read("convolution/first-7x7").data["copy"]["median"]
    assert found["few_channels"] < 1.35 * copy
    assert min(ratio(f"first-{name}") for name in ("7x7-padded", "3x3", "digits", "16x16")) > 3
    padded = times("first-7x7-padded")
    assert padded["cuDNN"] == pytest.approx(found["cuDNN"], rel=0.1)
    assert padded["auto"] > found["few_channels"]


def test_narrow_groups():
    found = times("narrow-groups")
    assert found["implicit_gemm"] > 1.5 * found["cuDNN"]
    assert ratio("narrow-groups") > 2
    assert (
        found["narrow_groups"]
        < 1.3 * records.read("convolution/narrow-groups").data["copy"]["median"]
    )


def test_groups_of_32():
    found = times("groups-of-32")
    assert found["auto"] < found["cuDNN"] < found["implicit_gemm"]


def test_the_seven_layers():
    ratios = {case: ratio(case) for case in SEVEN}
    assert min(ratios.values()) > 0.97
    assert max(ratios, key=ratios.get) == "first-7x7"
    del ratios["first-7x7"]
    assert statistics.geometric_mean(ratios.values()) > 1.1


def test_a_bias_and_a_relu_cost_nothing():
    assert times("3x3-fused")["auto"] < 1.03 * times("3x3-64")["auto"]


def test_where_it_loses():
    transposes = 4 * 128 * 64 * 56**2 * 2 / 3.35e6  # x and y, each read and written
    assert transposes > times("3x3-64")["auto"]
    assert min(ratio("3x3-stride-2"), ratio("3x3-one-image")) > 0.9
