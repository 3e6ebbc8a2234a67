"""Convolution on mma.sync: implicit GEMM, few channels, and narrow groups."""

import dataclasses

import numpy as np
import pytest

import tcutils as tc
from tcutils.ops import check, conv2d, convolution_mma, poisoned
from tcutils.ops.convolution_geometry import Geometry
from tcutils.ops.convolution_mma import FEW_CHANNELS, IMPLICIT_GEMM
from tcutils.ops.convolution_order import Order
from tcutils.ops.convolution_problem import Convolution
from tcutils.ops.epilogues import Finish
from tcutils.runtime.devices import VIRTUAL_H100
from tcutils.runtime.planning import plan

FIRST, LAST = Order
TURING = dataclasses.replace(VIRTUAL_H100, capability=75, shared_bytes_per_block=64 * 1024)
STEM = {"stride": 2, "padding": 3}
# With one tiling, many shapes share a compiled kernel.
SMALL_TILES = dataclasses.replace(IMPLICIT_GEMM, tilings=IMPLICIT_GEMM.tilings[-1:])


def normal(*shape, order=LAST):
    values = np.random.default_rng(sum(shape)).standard_normal(shape).astype(np.float16)
    return order.logical(np.ascontiguousarray(order.stored(values))) if len(shape) == 4 else values


def run_and_check(rung, x, w, bias=None, **options):
    expected = conv2d.reference(x, w, bias, **options)
    order = Order.of(x)
    out = order.logical(poisoned(order.stored(expected.values).shape, x.dtype))
    conv2d(x, w, bias, **options, rung=rung, out=out)
    check(out, expected, equal_nan=True)


@pytest.mark.parametrize(
    ("x_shape", "w_shape", "options"),
    [
        ((3, 8, 13, 11), (40, 8, 3, 2), {"stride": (2, 1), "padding": (1, 3), "dilation": (1, 2)}),
        ((2, 48, 9, 10), (80, 24, 3, 3), {"groups": 2, "padding": 1}),  # steps straddle taps
        ((1, 144, 5, 5), (16, 72, 4, 4), {"groups": 2, "padding": "same"}),
        ((2, 10, 7, 6), (16, 5, 2, 3), {"groups": 2, "padding": 4}),  # windows wholly in padding
        ((2, 3, 8, 24), (8, 3, 1, 8), {"stride": 8}),  # eight pixels are taken as one
        ((2, 3, 8, 12), (8, 3, 2, 6), {"stride": 4, "padding": 2}),  # two, and then padded
        ((1, 8, 1, 1), (8, 8, 1, 1), {}),
    ],
)
def test_implicit_gemm(x_shape, w_shape, options):
    run_and_check(SMALL_TILES, normal(*x_shape), normal(*w_shape), normal(w_shape[0]), **options)


def test_groups_whose_filters_are_not_whole_chunks():
    x, w = normal(2, 16, 6, 7, order=FIRST), normal(24, 4, 3, 3, order=FIRST)
    run_and_check(SMALL_TILES, x, w, normal(24), groups=4, activation="relu")


def test_a_few_pixels_share_out_k():
    x, w = normal(1, 520, 4, 4), normal(20, 520, 3, 3)
    with tc.simulate() as run:
        run_and_check(SMALL_TILES, x, w, normal(20), padding=1, activation="relu")
    assert run.launches[0].grid[1] > 1


def test_a_batch_that_padding_makes_too_large_goes_in_pieces(monkeypatch):
    monkeypatch.setattr(convolution_mma, "MOST_ELEMENTS", 2 * 8 * 7 * 7)
    run_and_check(SMALL_TILES, normal(5, 3, 7, 7), normal(8, 3, 2, 2), normal(8))
    with pytest.raises(tc.Unsupported, match="channels padded"):
        conv2d(normal(1, 3, 11, 11), normal(8, 3, 2, 2), rung="implicit_gemm")


def test_implicit_gemm_writes_only_its_result():
    x, w = normal(2, 8, 9, 9), normal(32, 8, 3, 3)
    with tc.simulate() as run:
        y = conv2d(x, w, normal(32), padding=1, rung=SMALL_TILES)
    assert run.counts.global_store_bytes == y.nbytes
    assert run.counts.global_store_efficiency == 1
    assert run.counts.shared_load_conflicts == run.counts.shared_store_conflicts == 0


@pytest.mark.parametrize("order", Order)
def test_few_channels_with_several_tiles_for_each_block(order):
    x, w = normal(3, 3, 35, 67, order=order), normal(72, 3, 7, 7, order=order)
    with tc.simulate(sm_count=2):
        run_and_check("few_channels", x, w, normal(72), **STEM)


def test_few_channels_reads_any_strides_in_place():
    x, w = tc.asarray(normal(2, 4, 20, 41))[:, 1:, ::-1, 1::2], normal(72, 3, 7, 7)
    run_and_check("few_channels", x, w, normal(72), **STEM)


@pytest.mark.parametrize(
    ("x_shape", "w_shape", "options"),
    [
        ((2, 1, 28, 28), (32, 1, 3, 3), {"padding": 1}),
        ((1, 5, 21, 70), (7, 5, 2, 4), {"stride": (1, 4), "dilation": (3, 2), "padding": (0, 5)}),
    ],
)
def test_few_channels_a_value_at_a_time(x_shape, w_shape, options):
    run_and_check("few_channels", normal(*x_shape), normal(*w_shape), **options)


@pytest.mark.parametrize("rung", [SMALL_TILES, FEW_CHANNELS], ids=lambda rung: rung.name)
def test_an_infinity_stays_infinite_and_reaches_only_its_windows(rung):
    x, w = normal(1, 3, 20, 20), normal(72, 3, 7, 7)
    x[0, 0, 9, 10] = x[0, 2, 0, 0] = np.inf
    run_and_check(rung, x, w, normal(72), **STEM)


@pytest.mark.parametrize(
    ("w_shape", "groups", "reason"),
    [((8, 2, 3, 3), 2, "one group"), ((8, 64, 3, 3), 1, "too large")],
)
def test_few_channels_says_why_it_cannot_run(w_shape, groups, reason):
    x = normal(1, w_shape[1] * groups, 5, 5)
    with pytest.raises(tc.Unsupported, match=reason):
        conv2d(x, normal(*w_shape), groups=groups, rung="few_channels")


@pytest.mark.parametrize(
    ("channels", "width", "taps", "options"),
    [
        (24, 2, (2, 3), {"stride": (2, 1), "padding": (3, 0), "dilation": (1, 2)}),
        (72, 4, (3, 3), {"padding": 1, "activation": "relu"}),
        (72, 8, (3, 3), {"padding": 1, "stride": 2}),
        (80, 16, (3, 2), {"padding": "same"}),
        (120, 24, (1, 2), {"stride": 2}),
        (120, 40, (3, 3), {"stride": (3, 2)}),  # two warps share a group, and one has less of it
    ],
)
def test_narrow_groups_keep_an_infinity_to_their_own_outputs(channels, width, taps, options):
    x, w, bias = normal(3, channels, 17, 13), normal(channels, width, *taps), normal(channels)
    x[1, 5, 7, 7] = x[2, width, 6, 6] = np.inf
    run_and_check("narrow_groups", x, w, bias, groups=channels // width, **options)


def test_narrow_groups_with_several_tiles_for_each_block():
    with tc.simulate(sm_count=1) as run:
        run_and_check("narrow_groups", normal(20, 32, 5, 6), normal(32, 16, 3, 3), groups=2)
    assert run.launches[0].grid[1] < 20 / 2


@pytest.mark.parametrize(
    ("w_shape", "dilation", "reason"),
    [
        ((64, 16, 3, 3), 1, "as many"),
        ((32, 16, 7, 7), 1, "registers"),
        ((32, 16, 3, 3), 20, "halo"),
    ],
)
def test_narrow_groups_says_why_it_cannot_run(w_shape, dilation, reason):
    x, w = normal(1, 32, 41, 41), normal(*w_shape)
    with pytest.raises(tc.Unsupported, match=reason):
        conv2d(x, w, dilation=dilation, groups=2, rung="narrow_groups")


@pytest.mark.parametrize(
    ("x_shape", "w_shape", "options", "name"),
    [
        ((128, 3, 224, 224), (64, 3, 7, 7), STEM, "few_channels"),
        ((32, 3, 227, 227), (96, 3, 11, 11), {"stride": 4}, "few_channels"),
        ((64, 1, 28, 28), (32, 1, 3, 3), {"padding": 1}, "few_channels"),
        ((128, 3, 224, 224), (768, 3, 16, 16), {"stride": 16}, "implicit_gemm"),
        ((512, 8, 4, 4), (32, 8, 3, 3), {"padding": 1}, "implicit_gemm"),
        ((128, 64, 56, 56), (64, 64, 3, 3), {"padding": 1}, "implicit_gemm"),
        ((128, 128, 56, 56), (128, 4, 3, 3), {"groups": 32}, "narrow_groups"),
        ((128, 96, 56, 56), (96, 24, 3, 3), {"groups": 4}, "narrow_groups"),
        ((1, 1024, 14, 14), (1024, 32, 3, 3), {"groups": 32}, "implicit_gemm"),
    ],
)
def test_what_auto_takes_before_hopper(x_shape, w_shape, options, name):
    g = Geometry.checked("conv2d", x_shape, w_shape, **options)
    with plan(TURING):
        arrays = (LAST.empty(s, np.dtype(np.float16)) for s in (x_shape, w_shape, g.y_shape))
        assert conv2d.choose(Convolution(g, *arrays, Finish()), TURING).name == name


@pytest.mark.parametrize(
    ("depth", "groups", "rung"),
    [(128, 1, "implicit_gemm"), (1, 1, "few_channels"), (4, 32, "narrow_groups")],
)
def test_the_oldest_card_can_launch_them(depth, groups, rung):
    with plan(TURING) as launches:
        shapes = (64, depth * groups, 56, 56), (128, depth, 3, 3)
        conv2d(*(LAST.empty(s, np.dtype(np.float16)) for s in shapes), groups=groups, rung=rung)
    assert len(launches) == 1


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("rung", "x_shape", "w_shape"),
    [
        ("implicit_gemm", (64, 40, 57, 55), (250, 40, 7, 7)),
        ("few_channels", (64, 3, 125, 131), (72, 3, 7, 7)),
        ("narrow_groups", (64, 72, 57, 55), (72, 8, 7, 7)),
        ("narrow_groups", (64, 224, 57, 55), (224, 32, 3, 3)),
    ],
)
def test_many_waves(rung, x_shape, w_shape):
    image, w, bias = normal(1, *x_shape[1:]), normal(*w_shape), normal(w_shape[0])
    x = LAST.logical(LAST.stored(image).repeat(x_shape[0], axis=0))
    options = STEM | {"groups": x_shape[1] // w_shape[1]}
    y = tc.to_numpy(conv2d(x, w, bias, **options, rung=rung))
    check(y[:1], conv2d.reference(image, w, bias, **options))
    assert (y == y[0]).all()
