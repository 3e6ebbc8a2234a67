"""The convolution rungs that build on GEMM: TMA's im2col mode, patches, and the pointwise one."""

import re

import numpy as np
import pytest

import tcutils as tc
from tcutils.ops import check, conv2d, poisoned
from tcutils.ops.convolution_geometry import Geometry
from tcutils.ops.convolution_hopper import GATHERED, PATCH
from tcutils.ops.convolution_order import Order
from tcutils.ops.convolution_problem import Convolution
from tcutils.ops.epilogues import Finish
from tcutils.runtime.devices import VIRTUAL_H100
from tcutils.runtime.fallback import simulated_if
from tcutils.runtime.planning import plan

FIRST, LAST = Order


def random(shape, dtype=tc.bfloat16, order=LAST):
    values = np.random.default_rng(shape).standard_normal(shape).astype(dtype)
    return order.logical(np.ascontiguousarray(order.stored(values)))


def poisoned_images(shape, dtype, order=LAST):
    return order.logical(poisoned(tuple(shape[axis] for axis in order.value), dtype))


def on_hopper():
    return simulated_if(GATHERED.needs.unmet(tc.bfloat16, tc.device()))


def is_right(rung, x_shape, w_shape, dtype=tc.bfloat16, sms=None, **options):
    """With a bias and an activation. With `sms`, on a simulated card of so few SMs."""
    x, w = random(x_shape, dtype), random(w_shape, dtype)
    bias = np.linspace(-4, 4, len(w)).astype(dtype)
    expected = conv2d.reference(x, w, bias, activation="relu", **options)
    with tc.simulate(sm_count=sms) if sms else on_hopper():
        out = poisoned_images(expected.values.shape, dtype)
        conv2d(x, w, bias, activation="relu", **options, rung=rung, out=out)
    check(out, expected)


def planned(x_shape, w_shape, rung="auto", **options):
    with plan(VIRTUAL_H100) as launches:
        x, w = (LAST.empty(shape, tc.bfloat16) for shape in (x_shape, w_shape))
        conv2d(x, w, tc.empty(len(w), tc.bfloat16), **options, rung=rung)
    return launches


def names(launches):
    return [launch.entry.name for launch in launches]


@pytest.mark.parametrize(
    ("x", "w", "options"),
    [
        ((3, 72, 9, 7), (72, 72, 3, 3), {"padding": 1}),
        ((2, 8, 11, 12), (24, 8, 2, 3), {"stride": (3, 2), "padding": (4, 0), "dilation": (2, 3)}),
        ((2, 16, 6, 7), (8, 16, 4, 2), {"padding": "same"}),
        ((70, 8, 3, 3), (8, 8, 3, 3), {}),
        ((2, 24, 17, 18), (8, 24, 1, 1), {"stride": 8}),
        ((1, 8, 2, 130), (8, 8, 1, 3), {"dilation": (1, 62), "padding": (0, 3)}),
        ((2, 128, 5, 6), (256, 64, 2, 2), {"groups": 2}),
    ],
    ids=["ragged", "sparse", "lopsided", "one pixel", "longest stride", "wide span", "groups"],
)
def test_tma_gathers_any_window(x, w, options):
    is_right(GATHERED.with_tiles(64, 64), x, w, **options)


@pytest.mark.parametrize("tile", [(64, 64), (192, 128)])
def test_a_block_stores_one_gathered_tile_after_another(tile):
    is_right(GATHERED.with_tiles(*tile), (3, 8, 12, 12), (136, 8, 1, 2), sms=1)


def test_a_split_may_fall_between_any_two_taps():
    rung = GATHERED.with_tiles(64, 64, parts=5)
    is_right(rung, (2, 136, 5, 4), (35, 136, 3, 3), np.float16, padding=1)


@pytest.mark.parametrize("sms", [None, 3])
def test_patches_take_turns(sms):
    is_right(PATCH.with_rows(6), (2, 96, 7, 9), (72, 96, 3, 3), sms=sms, padding=1)


def test_a_patch_takes_its_own_groups_channels():
    is_right(PATCH.with_rows(6), (1, 128, 5, 6), (256, 64, 3, 3), groups=2)


def test_a_patch_takes_dilation_and_lopsided_padding():
    options = {"padding": "same", "dilation": (3, 2)}
    is_right(PATCH.with_rows(4), (1, 8, 5, 17), (16, 8, 2, 3), np.float16, **options)


@pytest.mark.parametrize("rung", [GATHERED.with_tiles(64, 64), PATCH.with_rows(6)])
def test_a_long_kernel_gets_padded_weights(rung):
    assert "repack" in names(planned((64, 72, 28, 28), (72, 72, 3, 3), rung, activation="relu"))[0]
    is_right(rung, (3, 72, 8, 10), (72, 72, 3, 3), sms=1, padding=1)


def test_a_tile_that_cannot_serve_is_refused():
    with pytest.raises(tc.Unsupported, match="not whole tiles"):
        planned((1, 128, 4, 4), (128, 64, 1, 1), GATHERED.with_tiles(64, 128), groups=2)
    with pytest.raises(tc.Unsupported, match="32 rows does not fit"):
        planned((1, 8, 40, 40), (8, 8, 3, 3), PATCH.with_rows(32), dilation=4)


def test_a_patch_is_fetched_once_for_all_its_taps():
    x, w = random((1, 96, 8, 10)), random((64, 96, 3, 3))
    bias = np.zeros(64, tc.bfloat16)
    with tc.simulate() as run:
        conv2d(x, w, bias, activation="relu", rung=PATCH.with_rows(6))
    assert run.counts.bulk_load_bytes == x.nbytes + w.nbytes
    assert run.counts.shared_store_conflicts == 0


@pytest.mark.parametrize(
    ("rung", "x", "w", "options", "reason"),
    [
        ("tma_im2col", (1, 12, 4, 4), (8, 12, 1, 1), {}, "multiple of 8, and x has 12"),
        ("tma_im2col", (1, 64, 4, 4), (128, 32, 1, 1), {"groups": 2}, "multiples of 64"),
        ("tma_im2col", (1, 8, 4, 4), (8, 8, 1, 1), {"stride": 9}, "strides up to 8"),
        ("tma_im2col", (1, 8, 4, 4), (8, 8, 1, 1), {"padding": 129}, "up to 127"),
        ("patch", (1, 8, 4, 4), (8, 8, 1, 1), {"stride": (1, 2)}, "no stride"),
        ("patch", (1, 8, 4, 4), (9, 8, 1, 1), {}, "multiples of 8"),
        ("patch", (1, 8, 50, 50), (8, 8, 3, 3), {"dilation": 24}, "does not fit"),
        ("pointwise", (1, 8, 4, 4), (8, 8, 1, 1), {"padding": 1}, "1 × 1 filter, with no"),
    ],
)
def test_a_rung_says_what_it_cannot_take(rung, x, w, options, reason):
    with pytest.raises(tc.Unsupported, match=reason):
        planned(x, w, rung, **options)


@pytest.mark.parametrize(("x_order", "y_order"), [(LAST, LAST), (FIRST, FIRST), (FIRST, LAST)])
def test_pointwise_copies_nothing_in_any_order(x_order, y_order):
    """Of arrays that are some channels of wider ones, as in a network that concatenates."""
    wide, w = random((2, 40, 4, 6), order=x_order), random((24, 32, 1, 1))
    bias = np.linspace(-4, 4, 24).astype(tc.bfloat16)
    with tc.simulate() as run:
        x = x_order.logical(tc.asarray(x_order.stored(wide)))[:, 8:]
        out = poisoned_images((2, 32, 4, 6), tc.bfloat16, y_order)
        conv2d(x, w, bias, activation="relu", rung="pointwise", out=out[:, :24])
    check(out[:, :24], conv2d.reference(wide[:, 8:], w, bias, activation="relu"))
    assert np.isnan(tc.to_numpy(out[:, 24:]).astype(float)).all()
    assert len(run.launches) == 1


def test_pointwise_takes_cropped_images_and_a_wider_bias():
    whole, w = random((2, 32, 5, 8), order=FIRST), random((24, 32, 1, 1))
    bias = np.linspace(-4, 4, 24, dtype=np.float32)
    result = conv2d(tc.asarray(whole)[:, :, 1:, :6], w, bias, rung="pointwise")
    check(result, conv2d.reference(whole[:, :, 1:, :6], w, bias))


@pytest.mark.parametrize(
    ("batch", "channels", "size", "rung", "parts"),
    [(128, 64, 56, "patch", 1), (128, 256, 14, "tma_im2col", 1), (1, 512, 7, "tma_im2col", 2)],
)
def test_auto_fills_the_card_with_a_kernel_that_compiles_cleanly(
    batch, channels, size, rung, parts
):
    shapes = (batch, channels, size, size), (channels, channels, 3, 3)
    first, *_ = launches = planned(*shapes, padding=1, activation="relu")
    assert names(launches) == [f"convolution_{rung}", "sum_parts"][:parts]
    assert first.grid[0] > VIRTUAL_H100.sm_count * 0.45
    assert not re.search(r"\(C75\d\d\)|[1-9]\d* bytes spill", first.entry.binary.log)


@pytest.mark.parametrize(
    ("batch", "channels", "taps", "stride", "order", "rung"),
    [
        (64, 32, 3, 1, LAST, "patch"),
        (64, 32, 3, 2, LAST, "implicit_gemm"),
        (64, 96, 3, 2, FIRST, "tma_im2col"),
        (64, 24, 1, 1, LAST, "tma_im2col"),
        (64, 256, 1, 1, FIRST, "pointwise"),
        (1, 256, 1, 1, LAST, "pointwise"),
    ],
)
def test_auto_chooses_by_depth_stride_and_order(batch, channels, taps, stride, order, rung):
    shapes = (batch, channels, 56, 56), (64, channels, taps, taps)
    g = Geometry.checked("conv2d", *shapes, stride, taps // 2)
    with plan(VIRTUAL_H100):
        arrays = (order.empty(shape, tc.bfloat16) for shape in (*shapes, g.y_shape))
        assert conv2d.choose(Convolution(g, *arrays, Finish()), VIRTUAL_H100).name == rung


@pytest.mark.gpu
@pytest.mark.parametrize(
    "rung",
    [*(GATHERED.with_tiles(*t[:2]) for t in GATHERED.tilings[:3]), PATCH.with_rows(28)],
)
def test_many_waves(rung):
    if GATHERED.needs.unmet(tc.bfloat16, tc.device()):
        pytest.skip("needs a Hopper card")
    x, w = random((1, 72, 30, 29)), random((264, 72, 3, 3))
    bias = np.linspace(-4, 4, 264).astype(tc.bfloat16)
    many = LAST.logical(np.repeat(LAST.stored(x), 90, axis=0))
    result = tc.to_numpy(conv2d(many, w, bias, padding=1, activation="relu", rung=rung))
    check(result[:1], conv2d.reference(x, w, bias, padding=1, activation="relu"))
    assert (result.view(np.int16) == result[:1].view(np.int16)).all()
