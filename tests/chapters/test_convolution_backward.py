"""Wrong answers to the exercises of "Convolution's backward pass", and the claims of its prose."""

import re

import pytest

from tcutils.bench import records
from tcutils.bench.convolution_backward_cases import CASES


@pytest.mark.parametrize(
    ("name", "right", "wrong", "message"),
    [
        ("stride", "(i - tap) % stride == 0", "i >= tap", "are wrong"),
        ("stride", "(i - tap) % stride == 0", "i % stride == 0", "are wrong"),
        ("gather", "sum += dy[p]", "sum = dy[p]", "are wrong"),
        ("gather", "min(i / stride, places - 1)", "i / stride", "(?i)out.of.bounds"),
        ("gather", " && p * stride + taps > i", "", "Ask only the windows"),
        ("slide", "left = middle, middle = right", "middle = right, left = middle", "are wrong"),
        ("slide", "p + 1 < n ?", "p < n ?", "(?i)out.of.bounds"),
    ],
)
def test_a_wrong_answer_is_told_why(mistake, name, right, wrong, message):
    verdict = mistake(f"convolution_backward/{name}", right, wrong)
    assert not verdict.solved
    assert re.search(message, verdict.text)


def times(case, group="convolution_backward"):
    """The recorded microseconds of our rungs, of the library, and of a copy."""
    data = records.read(f"{group}/{case}").data
    timings = data["ours"] | data["peers"] | ({"copy": data["copy"]} if "copy" in data else {})
    time = {name: timing["median"] for name, timing in timings.items()}
    best = min(time[name] for name in data["peers"])
    return time | dict.fromkeys(data["peers"], best)


def test_the_input_ladder():
    time = times("input-ladder")
    assert time["direct"] > 100 * time["col2im"]
    assert time["col2im"] > 4 * time["cuDNN"]
    assert time["flipped"] < 1.05 * time["cuDNN"]


def test_the_weight_ladder():
    time, shallow = times("weight-ladder"), times("weight-shallow")
    assert 4.3 < time["im2col"] / time["implicit"] < 5.7
    assert time["implicit"] > time["cuDNN"]
    assert 0.95 < time["cuDNN"] / time["tma"] < 1.25
    assert time["shifted"] == pytest.approx(time["tma"], rel=0.08)
    assert shallow["tma"] > 1.1 * shallow["cuDNN"] > 1.2 * shallow["shifted"]


def test_the_best_number_of_parts_fills_the_card_once(recorded):
    time = {int(parts): us for parts, us in recorded("convolution_backward/parts").items()}
    assert time[1] / time[4] == pytest.approx(4, rel=0.15)
    assert min(time, key=time.get) in (14, 28)
    assert time[392] > 2 * time[28]


def test_no_layer_of_the_table_loses():
    names = (case.name.partition("/")[2] for case in CASES if "auto" in case.ours)
    ratios = {name: times(name)["cuDNN"] / times(name)["auto"] for name in names}
    assert min(ratios.values()) > 0.95
    assert max(ratios, key=ratios.get).startswith("mnist-first")


def test_one_launch_for_a_strided_depthwise_layer():
    time = times("depthwise-stride-2")
    assert time["flipped"] > 3 * time["depthwise"]


@pytest.mark.parametrize(
    ("case", "before", "after"),
    [
        ("depthwise-7x7", "narrow", "strips"),
        ("float32-256-at-14", "implicit", "winograd"),
        ("first-7x7", "col2im", "stacked"),
    ],
)
def test_the_last_three_rungs_overtake_cudnn(case, before, after):
    time = times(case)
    assert time[before] > time["cuDNN"] > time[after]


def test_a_first_layer_is_far_from_its_bytes():
    floor = 32 * (3 * 224**2 + 64 * 112**2) * 2 / 3.35e6
    assert times("first-7x7")["stacked"] > 3 * floor


def test_pooling():
    last, first = (times(f"forward-channels-{where}", "pooling") for where in ("last", "first"))
    assert last["unrolled"] < 1.1 * last["copy"]
    assert last["PyTorch"] > 3 * last["unrolled"]
    assert 1.1 < first["unrolled"] / first["copy"] < 1.4
    both = times("both-channels-last", "pooling")
    assert both["unrolled, int16"] < 0.75 * both["unrolled"]
