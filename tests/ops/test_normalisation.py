"""LayerNorm, RMSNorm and BatchNorm: every rung, on awkward input."""

import dataclasses

import numpy as np
import pytest

import tcutils as tc
from tcutils.ops import Mismatch, batch_norm, check, layer_norm, poisoned, rms_norm
from tcutils.runtime.devices import VIRTUAL_H100
from tcutils.runtime.planning import plan

ROW_NORMS = [layer_norm, rms_norm]
each_row_norm = pytest.mark.parametrize("op", ROW_NORMS, ids=lambda op: op.name)
each_row_rung = pytest.mark.parametrize(
    ("op", "rung"),
    [pytest.param(op, rung, id=f"{op.name}-{rung}") for op in ROW_NORMS for rung in op.rungs],
)
each_batch_rung = pytest.mark.parametrize("rung", batch_norm.rungs)


@pytest.fixture(autouse=True)
def needs_a_card_with_the_rung(request):
    parameters = request.node.callspec.params if hasattr(request.node, "callspec") else {}
    rung = layer_norm.ladder.get(parameters.get("rung"))
    if rung and (reason := rung.needs.unmet(tc.bfloat16, tc.device())):
        pytest.skip(reason)


def normal(shape, dtype=np.float32, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(dtype)


def inputs(op, shape, dtype=np.float32):
    return normal(shape, dtype), *normal((len(op.parameters), shape[-1]), dtype, seed=1)


def statistics(channels, dtype=np.float32):
    mean, root, weight, bias = normal((4, channels), dtype, seed=1)
    return mean, root * root, weight, bias


def shifted(host):
    """The same values on the device, starting one element past an aligned address."""
    padded = np.concatenate([host.ravel()[:1], host.ravel()])
    return tc.asarray(padded)[1:].reshape(host.shape)


def channels_last(host):
    return tc.asarray(np.moveaxis(host, 1, -1).copy()).transpose(0, -1, *range(1, host.ndim - 1))


@each_row_rung
def test_widths(op, rung):
    for shape in [
        (3, 1),
        (37, 5),
        (67, 4),
        (19, 36),
        (9, 31),
        (5, 768),
        (3, 1001),
        (2, 4096),
        (2, 9001),
    ]:
        op.verify(rung, shape)


@each_row_rung
@pytest.mark.parametrize("dtype", [np.float16, tc.bfloat16])
def test_sixteen_bits(op, rung, dtype):
    op.verify(rung, (3, 4104), dtype)


@each_row_norm
@pytest.mark.parametrize(
    ("rung", "width"), [("on_chip", 32768), ("auto", 50257), ("auto", 131072), ("split", 20_001)]
)
def test_long_rows(op, rung, width):
    op.verify(rung, (2, width), tc.bfloat16)


@each_row_rung
def test_a_mean_of_ten_thousand(op, rung):
    x = 10_000 + normal((4, 1000))
    assert np.abs(tc.to_numpy(op(x, rung=rung)) - op.reference(x).values).max() < 3e-3


def test_the_reference_rejects_a_sum_of_squares():
    x = 10_000 + normal((1, 1000))
    mean = x.mean()
    with pytest.raises(Mismatch):
        check(
            (x - mean) / np.sqrt(abs((x * x).mean() - mean * mean) + 1e-5), layer_norm.reference(x)
        )


@pytest.mark.parametrize("rung", layer_norm.rungs)
def test_a_constant_row_gives_the_bias(rung):
    x, bias = np.full((3, 1000), [[0], [0.1], [10_000.1]], np.float32), normal(1000)
    assert np.abs(tc.to_numpy(layer_norm(x, bias=bias, rung=rung)) - bias).max() < 1e-6


@each_row_rung
def test_nan_and_infinity_stay_in_their_rows(op, rung):
    x, *vectors = inputs(op, (6, 768))
    x[0, 0], x[1, 401], x[2, 767], x[3, 0], x[4, 9] = np.nan, np.nan, np.inf, -np.inf, 1e15
    check(op(x, *vectors, rung=rung), op.reference(x, *vectors), equal_nan=True)


@each_row_rung
def test_eps_and_absent_parameters(op, rung):
    x, *vectors = inputs(op, (2, 3, 768))
    for given in [{}, *({name: v} for name, v in zip(op.parameters, vectors, strict=True))]:
        check(op(x, eps=0.5, rung=rung, **given), op.reference(x, eps=0.5, **given))


@each_row_rung
def test_any_one_array_may_be_unaligned(op, rung):
    hosts = (*inputs(op, (3, 768)), np.full((3, 768), np.nan, np.float32))
    for odd in range(len(hosts)):
        *arrays, out = (shifted(h) if i == odd else tc.asarray(h) for i, h in enumerate(hosts))
        check(op(*arrays, rung=rung, out=out), op.reference(*hosts[:-1]))


@each_row_rung
def test_in_place(op, rung):
    x, *vectors = inputs(op, (5, 1001))
    array = tc.asarray(x)
    assert op(array, *vectors, rung=rung, out=array) is array
    check(array, op.reference(x, *vectors))


@each_row_norm
def test_views(op):
    host, weight = normal((24, 24)), normal(48)
    x, strided = tc.asarray(host), tc.asarray(weight)[::2]
    for view in [lambda a: a.T, lambda a: a[::2], lambda a: a[::-1, ::-1], lambda a: a[:, 3]]:
        check(op(view(x), strided), op.reference(view(host), weight[::2]))
    check(op(x, out=poisoned((24, 24)).T), op.reference(host))
    check(op(x[:-1], x[5], out=x[1:]), op.reference(host[:-1], host[5]))


@each_row_norm
@pytest.mark.parametrize("shape", [(0, 8), (3, 0), (0,)])
def test_empty(op, shape):
    assert op(*inputs(op, shape)).shape == shape


@each_row_norm
def test_bad_arguments(op):
    x = normal((3, 8))
    for error, message, arguments, options in [
        (TypeError, "x is float64", [x.astype(float)], {}),
        (TypeError, "x is int32", [x.astype(np.int32)], {}),
        (ValueError, "x is a scalar", [tc.zeros(())], {}),
        (ValueError, r"weight has shape \(7,\).*needs \(8,\)", [x, x[0, 1:]], {}),
        (ValueError, r"weight has shape \(3, 8\)", [x, x], {}),
        (TypeError, "weight is float16", [x, x[0].astype(np.float16)], {}),
        (ValueError, "eps must be 0 or more", [x], {"eps": -1}),
        (TypeError, "eps must be a real number", [x], {"eps": None}),
        (ValueError, "has no rung", [x], {"rung": "best"}),
        (ValueError, "out has shape", [x], {"out": tc.empty((8, 3))}),
    ]:
        with pytest.raises(error, match=message):
            op(*arguments, **options)


@each_row_norm
def test_a_row_too_long_for_the_chip(op):
    with pytest.raises(tc.Unsupported, match="4,194,304 float32 values is too long"):
        op(tc.empty((1, 2**22)), rung="on_chip")


@pytest.mark.parametrize(
    ("capability", "shape", "kernel"),
    [
        (90, (4096, 32768), "layer_norm_on_chip"),
        (90, (1, 16384), "layer_norm_on_chip"),
        (90, (4, 32768), "norm_cluster"),
        (90, (512, 131072), "norm_cluster"),
        (90, (512, 300_001), "norm_split"),
        (90, (8, 2**22), "norm_split"),
        (75, (2, 65536), "layer_norm_on_chip"),
        (75, (2, 131072), "norm_split"),
        (120, (512, 131072), "norm_cluster"),
    ],
)
def test_what_auto_takes(capability, shape, kernel):
    room = {75: 65_536, 90: VIRTUAL_H100.shared_bytes_per_block, 120: 101_376}[capability]
    card = dataclasses.replace(VIRTUAL_H100, capability=capability, shared_bytes_per_block=room)
    with plan(card) as launches:
        layer_norm(tc.empty(shape, tc.bfloat16))
    assert launches[-1].entry.name == kernel
    assert launches[-1].shared_bytes <= room


@each_row_norm
def test_the_top_rung_reads_x_once(op):
    x = tc.asarray(normal((4, 4096)))
    with tc.simulate() as run:
        op(x)
    assert run.counts.global_load_bytes == run.counts.global_store_bytes == x.nbytes


def test_in_a_graph():
    host, vectors = normal((8, 768)), [tc.asarray(v) for v in statistics(768)]
    x, y = tc.zeros((8, 768)), poisoned((8, 768))

    def work():
        batch_norm(x, *vectors, out=y)
        rms_norm(layer_norm(y), out=y)

    work()
    tc.synchronize()
    with tc.Stream() as stream:
        stream.begin_capture()
        work()
        graph = stream.end_capture()
        x.set(host)
        graph.launch()
        replayed = tc.to_numpy(y)
        work()
        np.testing.assert_array_equal(replayed, tc.to_numpy(y))


@each_batch_rung
def test_batch_norm_shapes(rung):
    for shape in [
        (1, 1),
        (7, 3),
        (9, 1, 5),
        (2, 64, 7, 7),
        (33, 5, 9, 11),
        (1, 3, 4, 33, 17),
        (1, 3, 48, 48),
    ]:
        batch_norm.verify(rung, shape)


@each_batch_rung
@pytest.mark.parametrize(("dtype", "stored"), [(tc.bfloat16,) * 2, (np.float16, np.float32)])
def test_batch_norm_sixteen_bits(rung, dtype, stored):
    x, vectors = normal((35, 5, 9, 11), dtype), statistics(5, stored)
    for array in (x, channels_last(x)):
        check(batch_norm(array, *vectors, rung=rung), batch_norm.reference(x, *vectors))


@each_batch_rung
def test_batch_norm_keeps_nan_and_a_large_mean(rung):
    x, mean, variance = 10_000 + normal((4, 3, 9)), *np.float32([[10_000] * 3, [0.7] * 3])
    x[1, 1, :3] = np.nan, np.inf, -np.inf
    expected = batch_norm.reference(x, mean, variance, relu=True)
    check(batch_norm(x, mean, variance, relu=True, rung=rung), expected, equal_nan=True)


def test_batch_norm_keeps_either_order_with_one_launch():
    host, vectors = normal((2, 6, 4, 5)), statistics(6)
    for x in (tc.asarray(host), channels_last(host)):
        with tc.simulate() as run:
            result = batch_norm(x, *vectors)
        assert result.strides == x.strides
        assert run.counts.global_store_bytes == x.nbytes


@each_batch_rung
def test_batch_norm_views(rung):
    host, vectors = normal((3, 6, 5, 5)), statistics(6)
    expected = batch_norm.reference(host, *vectors)
    for x in (shifted(host), channels_last(host)):
        sliced = batch_norm.reference(host[:, :, 1::2], *vectors)
        check(batch_norm(x[:, :, 1::2], *vectors, rung=rung), sliced)
        check(batch_norm(x, *vectors, rung=rung, out=poisoned(host.shape)), expected)
        check(batch_norm(x, *vectors, rung=rung, out=x), expected)


def test_batch_norm_of_nothing():
    assert batch_norm(normal((0, 3, 4)), *statistics(3)).shape == (0, 3, 4)


def test_batch_norm_bad_arguments():
    x, (mean, variance, weight, bias) = normal((2, 3, 4), np.float16), statistics(3)
    for error, message, arguments in [
        (ValueError, r"takes \(batch, channels", [x[0, 0], mean, variance]),
        (ValueError, r"running_var has shape \(2,\)", [x, mean, variance[1:]]),
        (TypeError, "needs running_mean", [x, None, None]),
        (TypeError, "running_mean is bfloat16", [x, mean.astype(tc.bfloat16), variance]),
        (TypeError, "one dtype for all", [x, mean, variance, weight.astype(np.float16)]),
        (TypeError, "not a bool", [x, mean, variance, weight, bias, False]),
    ]:
        with pytest.raises(error, match=message):
            batch_norm(*arguments)


def test_results_are_pytorchs():
    torch = pytest.importorskip("torch")
    if tc.device().kind != "gpu" or not torch.cuda.is_available():
        pytest.skip("PyTorch has no GPU here")
    functional = torch.nn.functional

    def agree(ours, theirs):
        np.testing.assert_allclose(tc.to_numpy(ours), theirs.cpu(), rtol=1e-4, atol=1e-4)

    host = normal((6, 24, 1000))
    host[0, 0, 3], host[0, 1, 0], host[0, 2, 999], host[0, 3] = np.nan, -np.inf, np.inf, 0
    x, weight, bias, *vectors = (
        torch.from_numpy(a).cuda() for a in (host, *normal((2, 1000)), *statistics(24))
    )
    agree(layer_norm(x, weight, bias), functional.layer_norm(x, (1000,), weight, bias))
    agree(rms_norm(x, weight), functional.rms_norm(x, (1000,), weight, 1e-6))
    for images in (x, x[..., None].contiguous(memory_format=torch.channels_last)):
        agree(
            batch_norm(images, *vectors, relu=True), functional.batch_norm(images, *vectors).relu()
        )


@pytest.mark.gpu
def test_more_than_two_to_the_31_elements():
    import cupy

    cupy.get_default_memory_pool().free_all_blocks()
    if cupy.cuda.Device().mem_info[0] < 10 * 2**30:
        pytest.skip("it needs 10 GB of free memory")
    row, vectors = normal((1, 4096), np.float16), statistics(4096, np.float16)
    x, y = (tc.empty((2**19 + 3, 4096), np.float16) for _ in "xy")
    x[...] = tc.asarray(row)
    lacking = "cluster" if tc.device().capability < 90 else None
    calls = [(op, rung, ()) for op in ROW_NORMS for rung in op.rungs if rung != lacking]
    calls += [(batch_norm, rung, vectors) for rung in batch_norm.rungs]
    for op, rung, rest in calls:
        y.fill(np.nan)
        op(x, *rest, rung=rung, out=y)
        for index in (0, 2**18 + 1, 2**19, -1):
            check(y[index][None], op.reference(row, *rest))

    y.fill(np.nan)  # and as a single row, whose statistics are the same
    layer_norm(x.ravel(), out=y.ravel())
    np.testing.assert_allclose(tc.to_numpy(y[-1:]), layer_norm.reference(row).values, atol=2e-2)
