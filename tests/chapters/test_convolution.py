"""Convolution: wrong answers to its exercises, and what its prose says of the H100."""

import pytest

from tcutils.bench import records

UNTILED = (
    "(unsigned(row + r - 1) < height && unsigned(col + s - 1) < width"
    " ? x[(row + r - 1) * width + col + s - 1] : tile[threadIdx.y + r][threadIdx.x + s])"
)
RELOAD = "f[0] = static_cast<const volatile float*>(w)[channel];"


@pytest.mark.parametrize(
    ("name", "right", "wrong", "message"),
    [
        ("halo", "n < 10 * 34", "n < 10 * 32", "fails on 8 × 32"),
        ("halo", "tile[threadIdx.y + r][threadIdx.x + s] *", f"{UNTILED} *", "only once"),
        ("rows", "(width - 1) / stride + 1", "width / stride", "stride 3"),
        ("rows", "if (pixel >= out_height * out_width) return;", "", "an x of 3 × 4"),
        ("walk", "if (i > top)", "if (i > 0)", "an x of 37 × 9"),
        ("walk", "c = pixel(i, col + 1);", f"c = pixel(i, col + 1); {RELOAD}", "the filter once"),
    ],
)
def test_wrong_answers_are_explained(mistake, name, right, wrong, message):
    verdict = mistake(f"convolution/{name}", right, wrong)
    assert not verdict.solved
    assert message in verdict.text


def times(case):
    data = records.read(f"convolution/{case}").data
    timings = {**data["ours"], **data["peers"], "copy": data.get("copy", {"median": None})}
    return {name: timing["median"] for name, timing in timings.items()}


def test_the_float32_ladder():
    us = times("float32-128x64x56")
    assert us["direct"] > 3 * us["halo, one sum each"] > 3 * 10 * 442
    assert 18 < us["direct"] / us["halo"] < 26
    assert us["im2col"] == pytest.approx(us["halo"], rel=0.12)
    assert us["float32"] < 0.75 * us["im2col"]
    assert us["float32"] == pytest.approx(us["cuDNN"], rel=0.06)


def test_what_the_columns_cost(recorded):
    wide, narrow = recorded("convolution/columns").values()
    assert wide["im2col"] / sum(wide.values()) == pytest.approx(1 / 3, abs=0.05)
    assert narrow["im2col"] > max(0.85 * wide["im2col"], narrow["GEMM"] + narrow["bias"])
    assert narrow["GEMM"] > 4 * 30  # the time of its arithmetic


def test_depthwise():
    first, last = times("depthwise-3x3-channels-first"), times("depthwise-3x3")
    assert min(first["direct"], first["halo"], first["PyTorch"]) > 2.5 * first["depthwise"]
    assert last["depthwise"] < min(1.14 * last["copy"], last["cuDNN"] / 1.2)
    assert first["PyTorch"] / last["cuDNN"] > first["depthwise"] / last["depthwise"] > 1.2
    for case in ("3x3-stride-2", "5x5", "7x7"):
        us = times(f"depthwise-{case}")
        assert us["auto"] < us["cuDNN"]
        assert (us["auto"] > 1.5 * us["copy"]) == (case != "3x3-stride-2")


def test_winograd_beats_the_floor_on_a_deep_layer():
    us = times("float32-128x256x14")
    assert us["winograd"] < us["cuDNN"] < 442 < times("float32-128x64x56")["float32"] < 884
    assert us["float32"] > 2 * us["winograd"]


def test_winograd_on_the_shallow_layer():
    shallow, deep = times("float32-128x64x56"), times("float32-128x256x14")
    assert shallow["cuDNN"] > 1.3 * shallow["auto"]
    assert shallow["auto"] > 1.4 * deep["winograd"]


def test_a_single_small_image():
    single = times("float32-1x512x7")
    assert single["auto"] < single["cuDNN"] / 3
