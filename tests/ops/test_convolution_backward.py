"""The gradients of conv2d: every rung, against a reference that is itself held to conv2d's."""

import dataclasses

import numpy as np
import pytest

import tcutils as tc
from tcutils.ops import (
    check,
    conv2d,
    conv2d_backward_bias,
    conv2d_backward_input,
    conv2d_backward_weight,
    convolution_backward_input,
    convolution_backward_operator,
    convolution_backward_weight,
    convolution_columns,
    poisoned,
)
from tcutils.ops.convolution_order import Order
from tcutils.runtime.devices import VIRTUAL_H100
from tcutils.runtime.planning import plan

FIRST, LAST = Order
LAYERS = {
    "plain": {"x": (2, 8, 7, 9), "w": (16, 8, 3, 3), "padding": 1},
    "grouped": {
        "x": (2, 6, 9, 8),
        "w": (10, 3, 2, 3),
        "stride": (3, 1),
        "padding": (3, 0),
        "dilation": (2, 1),
        "groups": 2,
    },
    "strided": {"x": (1, 8, 12, 11), "w": (8, 8, 3, 3), "stride": 2, "dilation": (1, 2)},
    "same": {"x": (2, 3, 5, 6), "w": (4, 3, 4, 3), "padding": "same"},
    "gaps": {"x": (2, 8, 8, 7), "w": (8, 8, 1, 2), "stride": 3},
}
GENERAL = ("direct", "col2im", "flipped")  # of the input's gradient
layers = pytest.mark.parametrize("layer", LAYERS.values(), ids=LAYERS)


def arrays(layer, dtype=np.float32):
    """grad, x and w, and the other arguments."""
    sliding, random = {k: v for k, v in layer.items() if k not in "xw"}, np.random.default_rng(0)
    x, w = (random.standard_normal(layer[name]).astype(dtype) for name in "xw")
    grad = random.standard_normal(conv2d.reference(x, w, **sliding).values.shape).astype(dtype)
    return grad, x, w, sliding


def launches_on(device, op, x_shape, w_shape, dtype=tc.bfloat16, **options):
    """For a layer that keeps its images' size."""
    with plan(device) as launches:
        x, w = LAST.empty(x_shape, np.dtype(dtype)), LAST.empty(w_shape, np.dtype(dtype))
        grad = LAST.empty((len(x), len(w), *x_shape[2:]), x.dtype)
        given, wanted = (w, x) if op is conv2d_backward_input else (x, w)
        op(grad, given, wanted.shape, padding="same", **options)
    return launches


@layers
def test_the_references_are_the_adjoints_of_the_forward_pass(layer):
    grad, x, w, sliding = arrays(layer, np.float64)
    loss = np.vdot(grad, conv2d.reference(x, w, **sliding).values)
    dx = conv2d_backward_input.reference(grad, w, x.shape, **sliding)
    dw = conv2d_backward_weight.reference(grad, x, w.shape, **sliding)
    assert np.vdot(dx.values, x) == pytest.approx(loss)
    assert np.vdot(dw.values, w) == pytest.approx(loss)


@layers
@pytest.mark.filterwarnings("ignore:Using padding='same'")
def test_the_references_are_pytorchs(layer):
    torch = pytest.importorskip("torch")
    grad, x, w, sliding = arrays(layer, np.float64)
    leaves = [torch.tensor(array, requires_grad=True) for array in (x, w, np.zeros(len(w)))]
    torch.nn.functional.conv2d(*leaves, **sliding).backward(torch.tensor(grad))
    references = (
        conv2d_backward_input.reference(grad, w, x.shape, **sliding),
        conv2d_backward_weight.reference(grad, x, w.shape, **sliding),
        conv2d_backward_bias.reference(grad),
    )
    for leaf, reference in zip(leaves, references, strict=True):
        np.testing.assert_allclose(reference.values, leaf.grad.numpy(), atol=1e-12)


@pytest.mark.parametrize("name", ["grouped", "strided", "gaps"])
@pytest.mark.parametrize("rung", GENERAL)
def test_the_input_gradient(rung, name):
    conv2d_backward_input.verify(rung, **LAYERS[name])


@pytest.mark.parametrize("rung", GENERAL)
def test_the_input_gradient_in_16_bits_with_channels_first(rung):
    conv2d_backward_input.verify(rung, tc.bfloat16, FIRST, **LAYERS["same"])


@pytest.mark.parametrize(
    ("taps", "sliding"),
    [
        ((3, 3), {"stride": 2}),
        ((3, 3), {"stride": 2, "padding": (4, 1)}),
        ((1, 4), {"stride": (3, 2), "padding": (1, 0)}),  # no tap passes over most phases
    ],
)
def test_the_input_gradient_with_all_phases_in_one_launch(taps, sliding):
    conv2d_backward_input.verify("phases", x=(3, 72, 14, 11), w=(136, 72, *taps), **sliding)


def test_phases_with_several_tiles_for_each_block():
    layer = {"x": (4, 128, 19, 20), "w": (40, 128, 3, 3), "stride": 2, "padding": 1}
    with tc.simulate(sm_count=1) as run:
        conv2d_backward_input.verify("phases", **layer)
    assert "Potential Performance Loss" not in run.launches[-1].entry.binary.log


@pytest.mark.parametrize(
    ("dtype", "order", "w", "sliding"),
    [
        (tc.bfloat16, LAST, (24, 1, 3, 3), {"stride": 2, "padding": 1}),
        (
            np.float32,
            FIRST,
            (5, 1, 5, 2),
            {"stride": (2, 3), "padding": (5, 1), "dilation": (1, 2)},
        ),
    ],
)
def test_the_input_gradient_of_a_depthwise_layer(dtype, order, w, sliding):
    layer = {"x": (2, w[0], 13, 12), "w": w, "groups": w[0], **sliding}
    conv2d_backward_input.verify("depthwise", dtype, order, **layer)


@pytest.mark.parametrize(
    ("depth", "kernels"),
    [
        (72, ["input_phases"]),
        (8, ["flip_filters", "conv_narrow_groups"] * 4),
        (1, ["transpose_padded", "input_depthwise"]),
    ],
)
def test_auto_stores_phases_in_place(depth, kernels):
    layer = {"x": (2, 72, 13, 12), "w": (72, depth, 3, 3), "stride": 2, "padding": 1}
    layer["groups"] = 72 // depth
    conv2d_backward_input.verify("auto", np.float16, **layer)
    grad, x, w, sliding = arrays(layer, np.float16)
    with plan(VIRTUAL_H100) as launches:
        grad, w = (LAST.empty(array.shape, array.dtype) for array in (grad, w))
        conv2d_backward_input(grad, w, x.shape, **sliding)
    assert [launch.entry.name for launch in launches] == kernels


@pytest.mark.parametrize(
    ("rung", "name"),
    [
        ("implicit", "strided"),
        ("implicit", "same"),
        ("tma", "strided"),
        ("shifted", "plain"),
        ("shifted", "same"),
    ],
)
def test_the_weight_gradient_as_one_product(rung, name):
    conv2d_backward_weight.verify(rung, **LAYERS[name])


@pytest.mark.parametrize(
    ("rung", "stride", "message"), [("shifted", 2, "a stride of 1"), ("tma", 9, "so long a stride")]
)
def test_a_rung_says_what_it_cannot_take(rung, stride, message):
    with pytest.raises(tc.Unsupported, match=message):
        conv2d_backward_weight.verify(rung, **LAYERS["plain"], stride=stride)


@pytest.mark.parametrize("rung", ["direct", "im2col", "implicit", "tma", "shifted", "narrow"])
def test_the_weight_gradient_in_16_bits_with_channels_first(rung):
    conv2d_backward_weight.verify(rung, tc.bfloat16, FIRST, **LAYERS["grouped"])


@pytest.mark.parametrize("rung", ["implicit", "tma", "shifted"])
def test_several_tiles_and_parts_and_laps_of_the_ring(rung):
    split = conv2d_backward_weight.ladder[rung].in_parts(2)
    layer = {"x": (5, 72, 13, 14), "w": (72, 72, 1, 3), "padding": (0, 2), "dilation": 2}
    conv2d_backward_weight.verify(split, np.float16, **layer)


@pytest.mark.parametrize(
    "layer",
    [
        {"x": (2, 35, 7, 7), "w": (35, 1, 5, 4), "padding": 2, "groups": 35},
        {"x": (4, 1, 14, 14), "w": (32, 1, 3, 3)},
    ],
    ids=["depthwise", "one channel"],
)
def test_narrow_layers(layer):
    conv2d_backward_weight.verify("narrow", tc.bfloat16, **layer)


@pytest.mark.parametrize(
    ("dtype", "w", "sliding"),
    [
        (tc.bfloat16, (35, 1, 7, 7), {"padding": 3}),
        (np.float16, (140, 1, 3, 3), {"stride": 2, "padding": (4, 1)}),
        (np.float32, (6, 1, 5, 2), {"stride": (2, 3), "padding": 2, "dilation": (2, 3)}),
    ],
)
def test_strips_in_several_rounds_and_parts(dtype, w, sliding):
    rung = conv2d_backward_weight.ladder["strips"].in_parts(2)
    conv2d_backward_weight.verify(rung, dtype, x=(5, w[0], 13, 16), w=w, groups=w[0], **sliding)


@pytest.mark.parametrize(("batch", "order"), [(3, LAST), (11, FIRST)], ids=["small", "large"])
def test_winograd_in_pieces_with_tiles_of_either_size(monkeypatch, batch, order):
    monkeypatch.setattr(convolution_columns, "WORKSPACE_BYTES", 130_000)
    layer = {"x": (batch, 5, 13, 11), "w": (7, 5, 3, 3), "padding": (1, 0)}
    conv2d_backward_weight.verify("winograd", order=order, **layer)


@pytest.mark.parametrize(
    ("dtype", "order", "taps", "sliding"),
    [
        (tc.bfloat16, LAST, (7, 7), {"stride": 2, "padding": 3}),
        (np.float32, FIRST, (2, 5), {"stride": (3, 2), "padding": (4, 0)}),
    ],
)
def test_stacked_phases(dtype, order, taps, sliding):
    layer = {"x": (2, 3, 13, 12), "w": (16, 3, *taps), **sliding}
    conv2d_backward_input.verify("stacked", dtype, order, **layer)


@pytest.mark.parametrize(
    ("op", "w", "dtype", "groups", "kernel"),
    [
        (conv2d_backward_weight, (35, 1, 7, 7), tc.bfloat16, 35, "weight_strips"),
        (conv2d_backward_weight, (64, 64, 3, 3), np.float32, 1, "winograd_input"),
        (conv2d_backward_weight, (64, 32, 3, 3), np.float32, 1, "weight_implicit"),
        (conv2d_backward_input, (64, 3, 3, 3), np.float32, 1, "stack_filters"),
    ],
)
def test_auto_knows_the_special_layers(op, w, dtype, groups, kernel):
    launches = launches_on(VIRTUAL_H100, op, (16, w[1] * groups, 28, 28), w, dtype, groups=groups)
    assert launches[0].entry.name == kernel


def test_small_groups_are_merged():
    layer = {"x": (2, 48, 7, 9), "w": (96, 4, 3, 3), "padding": 1, "groups": 12}
    conv2d_backward_weight.verify("auto", tc.bfloat16, **layer)
    launches = launches_on(VIRTUAL_H100, conv2d_backward_weight, layer["x"], layer["w"], groups=12)
    assert "own_channels" in launches[-1].entry.symbol


def test_batches_are_cut_to_fit(monkeypatch):
    for module in (convolution_backward_input, convolution_backward_weight):
        monkeypatch.setattr(module, "WORKSPACE_BYTES", 50_000)
    layer = LAYERS["plain"] | {"x": (5, 8, 7, 9)}
    conv2d_backward_input.verify("col2im", **layer)
    conv2d_backward_weight.verify("im2col", **layer)
    monkeypatch.setattr(convolution_backward_operator, "MOST_ELEMENTS", 2100)
    conv2d_backward_input.verify("direct", **layer)


@pytest.mark.parametrize("shape", [(3, 10, 13, 11), (6, 10, 1, 1)])
def test_the_bias_gradient(shape):
    conv2d_backward_bias.verify(shape=shape, dtype=tc.bfloat16)


def test_parameters_can_have_gradients_in_float32():
    grad, x, w, sliding = arrays(LAYERS["plain"], tc.bfloat16)
    dw = conv2d_backward_weight(grad, x, w.shape, **sliding, out_dtype=np.float32)
    db = conv2d_backward_bias(grad, out_dtype=np.float32)
    assert dw.dtype == db.dtype == np.float32
    check(dw, conv2d_backward_weight.reference(grad, x, w.shape, **sliding))
    check(db, conv2d_backward_bias.reference(grad))


@pytest.mark.parametrize("order", Order)
def test_one_image_and_the_order_of_the_results(order):
    grad, x, w, sliding = arrays(LAYERS["plain"])
    arranged = order.arranged(tc.asarray(grad))[0]
    dx = conv2d_backward_input(arranged, w, x.shape[1:], **sliding)
    dw = conv2d_backward_weight(arranged, x[0], w.shape, **sliding)
    assert order.holds(dx[None])
    assert order.holds(dw)
    check(dx, conv2d_backward_input.reference(grad[0], w, x.shape[1:], **sliding))
    check(dw, conv2d_backward_weight.reference(grad[0], x[0], w.shape, **sliding))


def test_views_and_an_output_that_overwrites_an_input():
    grad, x, w, sliding = arrays(LAYERS["plain"] | {"w": (8, 8, 3, 3)})
    backwards, sparse = tc.asarray(grad[::-1].copy())[::-1], poisoned((8, 8, 3, 6))[..., ::2]
    assert conv2d_backward_weight(backwards, x, w.shape, **sliding, out=sparse) is sparse
    check(sparse, conv2d_backward_weight.reference(grad, x, w.shape, **sliding))
    both = tc.asarray(grad)
    conv2d_backward_input(both, w, x.shape, **sliding, rung="direct", out=both)
    check(both, conv2d_backward_input.reference(grad, w, x.shape, **sliding))


def test_an_empty_batch():
    grad, x, w = (
        np.ones(shape, np.float32) for shape in [(0, 4, 3, 3), (0, 2, 5, 5), (4, 2, 3, 3)]
    )
    assert conv2d_backward_input(grad, w, x.shape).shape == x.shape
    check(conv2d_backward_weight(grad, x, w.shape, out=poisoned(w.shape)), 0 * w)
    check(conv2d_backward_bias(grad, out=poisoned(4)), np.zeros(4))


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"x_shape": (1, 2, 6, 5)}, ValueError, r"layer's output has \(1, 4, 4, 3\)"),
        ({"x_shape": (2, 5, 5)}, ValueError, "grad has shape"),
        ({"x_shape": (-1, 2, 5, 5)}, ValueError, "negative length"),
        ({"x_shape": np.ones((1, 2, 5, 5))}, TypeError, "x_shape must be a shape"),
        ({"x_shape": (1, 2, 2, 5)}, ValueError, "larger than the padded input"),
        ({"groups": 3}, ValueError, "do not divide into 3 groups"),
        ({"w": np.ones((4, 2, 3, 3), np.float16)}, TypeError, "needs one dtype"),
        ({"rung": "im2col"}, ValueError, "has no rung"),
    ],
)
def test_bad_arguments(change, error, message):
    good = {"grad": np.ones((1, 4, 3, 3), np.float32), "w": np.ones((4, 2, 3, 3), np.float32)}
    with pytest.raises(error, match=message):
        conv2d_backward_input(**good | {"x_shape": (1, 2, 5, 5)} | change)


@pytest.mark.parametrize(
    ("capability", "shared_kb", "dtype", "kernel"),
    [
        (75, 64, np.float16, "weight_implicit"),
        (75, 64, np.float32, "winograd_input"),
        (75, 64, tc.bfloat16, "im2col"),
        (120, 99, tc.bfloat16, "weight_implicit"),
    ],
)
def test_auto_serves_other_cards(capability, shared_kb, dtype, kernel):
    card = dataclasses.replace(
        VIRTUAL_H100, capability=capability, shared_bytes_per_block=shared_kb * 1024
    )
    launches = launches_on(card, conv2d_backward_weight, (8, 128, 28, 28), (128, 128, 3, 3), dtype)
    assert kernel in launches[0].entry.symbol


@pytest.mark.parametrize(("depth", "kernel"), [(64, "weight_shifted"), (256, "weight_tma")])
def test_hopper_kernels_compile_cleanly(depth, kernel):
    shapes = (32, depth, 14, 14), (depth, depth, 3, 3)
    product, _ = launches_on(VIRTUAL_H100, conv2d_backward_weight, *shapes)
    assert kernel in product.entry.symbol
    assert product.entry.resources.spill_bytes == 0
    assert "Potential Performance Loss" not in product.entry.binary.log


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("dtype", "layer"),
    [
        (np.float16, {"x": (9, 136, 20, 19), "w": (200, 136, 3, 3), "padding": 1}),
        (np.float16, {"x": (40, 136, 45, 43), "w": (72, 136, 3, 3), "stride": 2, "padding": 1}),
        (np.float16, {"x": (9, 64, 33, 31), "w": (128, 32, 4, 4), "stride": 2, "groups": 2}),
        (np.float32, {"x": (9, 3, 64, 64), "w": (96, 3, 16, 16), "stride": 16}),
        (np.float32, {"x": (9, 72, 30, 27), "w": (68, 72, 3, 3), "padding": 1}),
        (np.float16, {"x": (9, 96, 33, 31), "w": (96, 1, 7, 7), "padding": 3, "groups": 96}),
    ],
)
def test_larger_layers_repeat_bit_for_bit_in_a_graph(layer, dtype):
    grad, x, w, sliding = arrays(layer, dtype)
    for op, given, wanted in (conv2d_backward_input, w, x), (conv2d_backward_weight, x, w):
        operands = [LAST.arranged(tc.asarray(array)) for array in (grad, given)]
        first = op(*operands, wanted.shape, **sliding)
        check(first, op.reference(grad, given, wanted.shape, **sliding))
        with tc.Stream() as stream:
            stream.begin_capture()
            again = op(*operands, wanted.shape, **sliding)
            stream.end_capture().launch()
            assert np.array_equal(tc.to_numpy(first), tc.to_numpy(again))


@pytest.mark.gpu
@pytest.mark.parametrize("rung", ["implicit", "shifted"])
def test_more_elements_than_an_int_counts(rung):
    """Only the last image is not zero."""
    if conv2d_backward_weight.ladder[rung].needs.unmet(np.dtype(np.float16), tc.device()):
        pytest.skip("this card lacks the rung")
    grad, x, w, sliding = arrays({"x": (1, 64, 64, 64), "w": (8, 64, 3, 3)}, np.float16)
    many = [LAST.logical(tc.zeros((8200, *LAST.stored(a).shape[1:]), a.dtype)) for a in (grad, x)]
    for batch, image in zip(many, (grad, x), strict=True):
        tc.ops.operands.copy(tc.asarray(image), batch[-1:])
    dw = conv2d_backward_weight(*many, w.shape, rung=rung)
    check(dw, conv2d_backward_weight.reference(grad, x, w.shape, **sliding))
