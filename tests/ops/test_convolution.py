"""`tc.ops.conv2d`: its arguments, and its rungs on CUDA cores."""

import dataclasses

import numpy as np
import pytest

import tcutils as tc
from tcutils.ops import check, conv2d, convolution_columns, convolution_problem, poisoned
from tcutils.ops.convolution_geometry import Geometry
from tcutils.ops.convolution_order import Order
from tcutils.ops.convolution_problem import Convolution
from tcutils.ops.epilogues import Finish
from tcutils.runtime.devices import VIRTUAL_H100
from tcutils.runtime.planning import plan

FIRST, LAST = Order
GENERAL = ("direct", "halo", "im2col", "float32")
AWKWARD = {"stride": (2, 1), "padding": (1, 3), "dilation": (1, 2), "groups": 2}
TURING = dataclasses.replace(VIRTUAL_H100, capability=75, shared_bytes_per_block=64 * 1024)


def normal(*shape, dtype=np.float32, order=FIRST):
    values = np.random.default_rng(sum(shape)).standard_normal(shape).astype(dtype)
    return order.logical(np.ascontiguousarray(order.stored(values))) if order is LAST else values


def run_and_check(x, w, bias=None, rung="auto", **options):
    expected = conv2d.reference(x, w, bias, **options)
    order = Order.of(x)
    out = order.logical(poisoned(order.stored(expected.values).shape, x.dtype))
    assert conv2d(x, w, bias, **options, rung=rung, out=out) is out
    check(out, expected, equal_nan=True)


def test_the_reference_is_the_definition():
    x, w, bias = normal(2, 4, 6, 5), normal(6, 2, 3, 2), normal(6)
    padded, y = np.pad(x.astype(float), [(0, 0), (0, 0), (1, 1), (3, 3)]), np.zeros((2, 6, 3, 9))
    for n, k, i, j in np.ndindex(y.shape):
        window = padded[n, k // 3 * 2 :][:2, 2 * i : 2 * i + 3, j : j + 3 : 2]
        y[n, k, i, j] = max((window * w[k]).sum() + bias[k], 0)
    np.testing.assert_allclose(conv2d.reference(x, w, bias, **AWKWARD, activation="relu").values, y)


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize(
    "options", [AWKWARD, {"padding": "same", "groups": 2}, {"padding": "valid", "groups": 2}]
)
def test_the_reference_is_pytorchs(options):
    torch = pytest.importorskip("torch")
    arrays = normal(2, 4, 9, 8), normal(6, 2, 4, 3), normal(6)
    theirs = torch.nn.functional.conv2d(*(torch.tensor(a).double() for a in arrays), **options)
    np.testing.assert_allclose(conv2d.reference(*arrays, **options).values, theirs.numpy())


@pytest.mark.parametrize(
    ("rung", "order"), [*zip(GENERAL, (LAST, LAST, FIRST, FIRST), strict=True), ("float32", LAST)]
)
def test_every_argument_at_once(rung, order):
    x, w = normal(2, 22, 19, 29, order=order), normal(70, 11, 3, 2, order=order)
    run_and_check(x, w, normal(70), rung, **AWKWARD)


@pytest.mark.parametrize("order", Order)
def test_float32_stores_whole_chunks(order):
    run_and_check(normal(3, 5, 8, 10, order=order), normal(36, 5, 3, 3), normal(36), "float32")


@pytest.mark.parametrize(("rung", "dtype"), [("halo", np.float16), ("im2col", tc.bfloat16)])
def test_sixteen_bits_are_rounded_once_after_the_bias_and_activation(rung, dtype):
    x, w = normal(2, 4, 6, 6, dtype=dtype), normal(6, 4, 3, 3, dtype=dtype)
    run_and_check(x, w, 3 * normal(6), rung, activation="gelu")


@pytest.mark.parametrize(
    ("dtype", "order", "channels", "taps", "options"),
    [
        (tc.bfloat16, LAST, 24, (3, 3), {"padding": (5, 1), "dilation": (3, 2)}),
        (np.float16, LAST, 6, (5, 4), {"padding": 2, "stride": (2, 3), "activation": "relu"}),
        (np.float32, LAST, 3, (7, 5), {"padding": "same"}),
        (tc.bfloat16, FIRST, 5, (2, 3), {"padding": 1, "stride": (3, 1), "dilation": 2}),
    ],
)
def test_depthwise(dtype, order, channels, taps, options):
    x, w = normal(2, channels, 21, 13, dtype=dtype, order=order), normal(channels, 1, *taps)
    with tc.simulate(sm_count=1):  # which makes the walks long
        run_and_check(x, w.astype(dtype), normal(channels), "depthwise", **options, groups=channels)
    run_and_check(x, w.astype(dtype), normal(channels), "depthwise", **options, groups=channels)


@pytest.mark.parametrize("rung", [*GENERAL, "depthwise"])
def test_nan_reaches_only_the_outputs_whose_windows_hold_it(rung):
    x = normal(2, 4, 9, 9)
    x[0, 1, 4, 8] = x[1, 2, 0, 0] = np.nan
    run_and_check(x, normal(4, 1, 2, 2), rung=rung, padding="same", groups=4)


@pytest.mark.parametrize(("most", "passes"), [(12_000, 3), (2_000, 15)])
def test_im2col_keeps_to_its_workspace(monkeypatch, most, passes):
    """A row of the output needs 864 bytes of columns, and an image has six."""
    monkeypatch.setattr(convolution_columns, "WORKSPACE_BYTES", most)
    x, w = normal(5, 4, 11, 5), normal(6, 2, 3, 2)
    run_and_check(x, w, normal(6), "im2col", **AWKWARD)
    with plan(VIRTUAL_H100) as launches:
        conv2d(tc.empty(x.shape), tc.empty(w.shape), **AWKWARD, rung="im2col")
    assert sum("im2col" in launch.entry.name for launch in launches) == passes


@pytest.mark.parametrize("order", Order)
@pytest.mark.parametrize("batch", [3, 11], ids=["small", "large"])
def test_winograd_in_pieces_keeps_nan_to_its_windows(monkeypatch, order, batch):
    monkeypatch.setattr(convolution_columns, "WORKSPACE_BYTES", 120_000)  # a few images' tiles
    x, w = normal(batch, 12, 13, 11, order=order), normal(10, 12, 3, 3, order=order)
    x[0, 1, 4, 5] = x[2, 2, 0, 10] = np.nan
    x[1, 3, 2, 2] = np.inf
    run_and_check(x, w, normal(10), "winograd", padding=(1, 0), activation="relu")


def test_winograd_keeps_small_tiles_for_windows_that_are_all_padding():
    run_and_check(normal(11, 4, 12, 8), normal(4, 4, 3, 3), normal(4), "winograd", padding=3)


def test_a_batch_too_large_for_an_int_is_cut(monkeypatch):
    monkeypatch.setattr(convolution_problem, "MOST_ELEMENTS", 500)
    run_and_check(normal(5, 4, 7, 7), normal(3, 4, 3, 3), rung="direct")


@pytest.mark.parametrize("order", Order)
@pytest.mark.parametrize("channels", [1, 3])
def test_the_result_is_in_the_order_of_x(order, channels):
    x = order.logical(tc.asarray(order.stored(normal(2, channels, 5, 6))))
    for given in (x, normal(2, 3, 5, 6, order=order)[:, :channels]):
        assert order.holds(conv2d(given, normal(4, channels, 3, 3), rung="direct"))


def test_one_image_and_no_images():
    x, w = normal(3, 5, 6), normal(4, 3, 3, 3)
    expected = conv2d.reference(x, w)
    assert expected.values.shape == (4, 3, 4)
    check(conv2d(x, w, rung="direct"), expected)
    check(conv2d(x, w, rung="direct", out=poisoned((4, 3, 4))), expected)
    assert conv2d(normal(0, 3, 5, 6), w).shape == (0, 4, 3, 4)


@pytest.mark.parametrize("rung", ["direct", "halo", "depthwise"])
def test_views_in_and_out(rung):
    x, w, around = tc.asarray(normal(2, 9, 9, 11)), tc.asarray(normal(4, 2, 2, 2)), tc.zeros(999)
    x, w = x[:, 1::2, ::-1, 1:-1], w[:, 1:]
    options = {"padding": "same", "groups": 4}
    conv2d(x, w, **options, rung=rung, out=around[1:649].reshape(x.shape))
    check(around[1:649].reshape(x.shape), conv2d.reference(x, w, **options))
    assert not np.delete(tc.to_numpy(around), slice(1, 649)).any()


def test_in_place():
    x, w = tc.asarray(host := normal(2, 3, 9, 9)), normal(3, 3, 3, 3)
    check(conv2d(x, w, padding=1, rung="direct", out=x), conv2d.reference(host, w, padding=1))


def test_a_graph_replays_with_its_workspaces():
    x, w = tc.zeros((2, 4, 9, 9)), tc.asarray(normal(4, 1, 2, 2))
    options = {"padding": "same", "groups": 4}
    tc.synchronize()
    with tc.Stream() as stream:
        conv2d(x, w, **options, rung="im2col")
        stream.begin_capture()
        y = conv2d(x, w, **options, rung="im2col")
        graph = stream.end_capture()
        x.set(host := normal(*x.shape))
        graph.launch()
        check(y, conv2d.reference(host, w, **options))


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"groups": 4}, ValueError, "6 channels of x do not divide into 4 groups"),
        ({"groups": 3}, ValueError, "4 filters of w do not divide into 3 groups"),
        ({"groups": 2}, ValueError, "or 3 in each of 2 groups, but each filter of w has 6"),
        ({"groups": 0}, ValueError, "groups must be at least 1"),
        ({"dilation": 3}, ValueError, "spans 7 × 7 pixels.* larger than the padded input, 5 × 8"),
        ({"stride": (1, 0)}, ValueError, "stride must be at least 1"),
        ({"stride": 1.5}, TypeError, "stride must be a whole number"),
        ({"padding": -1}, ValueError, "padding must be at least 0"),
        ({"padding": (1, 1, 1)}, ValueError, "one for each of two axes"),
        ({"padding": "full"}, ValueError, "not 'full'"),
        ({"padding": "same", "stride": 2}, ValueError, "needs a stride of 1"),
        ({"padding": 2**30}, ValueError, "a padded side"),
        ({"stride": 2**21}, ValueError, "a stride or dilation is"),
        ({"padding": 2**15}, ValueError, "an image of y has"),
        ({"x": normal(5, 8)}, ValueError, r"its shape is \(5, 8\)"),
        ({"x": normal(1, 6, 0, 8)}, ValueError, "no pixels"),
        ({"w": normal(0, 6, 3, 3)}, ValueError, "none of them 0"),
        ({"w": normal(4, 6, 3, 3, dtype=np.float16)}, TypeError, "one dtype for both"),
        ({"x": np.zeros((1, 6, 5, 8))}, TypeError, "x is float64"),
        ({"bias": normal(6)}, ValueError, "bias has shape"),
        ({"activation": "tanh"}, ValueError, "activation must be"),
        ({"out": normal(1, 4, 3, 6)}, TypeError, "device memory"),
        ({"rung": "depthwise"}, tc.Unsupported, "one filter for each channel"),
        ({"rung": "winograd", "stride": 2}, tc.Unsupported, "no stride"),
        ({"rung": "halo", "stride": 99, "padding": 200}, tc.Unsupported, "does not fit"),
    ],
)
def test_bad_arguments_are_explained(arguments, error, message):
    with pytest.raises(error, match=message):
        conv2d(**{"x": normal(1, 6, 5, 8), "w": normal(4, 6, 3, 3), **arguments})


@pytest.mark.parametrize(
    ("x", "w", "dtype", "device", "rung"),
    [
        ((8, 96, 56, 56), (96, 1, 7, 7), tc.bfloat16, VIRTUAL_H100, "depthwise"),
        ((8, 96, 56, 56), (96, 1, 31, 31), tc.bfloat16, VIRTUAL_H100, "halo"),
        ((8, 128, 56, 56), (128, 2, 5, 5), tc.bfloat16, VIRTUAL_H100, "halo"),
        ((8, 128, 56, 56), (128, 4, 3, 3), np.float32, VIRTUAL_H100, "halo"),
        ((8, 32, 56, 56), (64, 32, 3, 3), np.float32, TURING, "float32"),
        ((64, 256, 14, 14), (256, 256, 3, 3), np.float32, VIRTUAL_H100, "winograd"),
        ((1, 64, 56, 56), (64, 64, 3, 3), np.float32, VIRTUAL_H100, "float32"),
        ((8, 64, 112, 112), (12, 64, 3, 3), np.float32, VIRTUAL_H100, "halo"),
        ((1, 512, 7, 7), (512, 512, 3, 3), np.float32, VIRTUAL_H100, "im2col"),
        ((8, 64, 56, 56), (64, 64, 3, 3), tc.bfloat16, TURING, "im2col"),
    ],
)
def test_what_auto_takes(x, w, dtype, device, rung):
    g = Geometry.checked("conv2d", x, w, groups=x[1] // w[1])
    arrays = (tc.empty(shape, dtype) for shape in (x, w, g.y_shape))
    assert conv2d.choose(Convolution(g, *arrays, Finish()), device).name == rung


@pytest.mark.gpu
@pytest.mark.parametrize("rung", ["halo", "float32"])
def test_many_waves(rung):
    x, w, bias = normal(40, 22, 37, 65), normal(70, 11, 3, 2), normal(70)
    y = conv2d(x, w, bias, **AWKWARD, rung=rung)
    check(y[::39], conv2d.reference(x[::39], w, bias, **AWKWARD))


@pytest.mark.gpu
def test_more_than_two_to_the_31_elements():
    shape, w = (2050, 64, 128, 128), normal(64, 1, 3, 3, dtype=np.float16)
    stored, image = tc.zeros((2050, 128, 128, 64), np.float16), normal(*shape[1:], dtype=np.float16)
    for n in (2047, 2049):
        stored[n].set(np.ascontiguousarray(image.transpose(1, 2, 0)))
    y = conv2d(LAST.logical(stored), w, padding=1, groups=64)
    expected = conv2d.reference(image, w, padding=1, groups=64)
    for n in (2047, 2049):
        check(y[n], expected)
