"""tc.ops.transpose: every rung on awkward input, and what `auto` chooses."""

import numpy as np
import pytest

import tcutils as tc
from tcutils.ops.operands import FLOATS
from tcutils.ops.transpose_operator import MAX_SIDE, transpose
from tcutils.runtime.devices import VIRTUAL_H100, Device
from tcutils.runtime.nvrtc import diagnostics
from tcutils.runtime.planning import plan

ANY_SHAPE = ["auto", "naive", "tiled", "padded", "swizzled"]


def random(*shape, dtype=np.float32):
    return np.random.default_rng(0).standard_normal(shape).astype(dtype)


def assert_same_bits(result, expected):
    bits = f"u{expected.itemsize}"
    np.testing.assert_array_equal(tc.to_numpy(result).view(bits), expected.view(bits), strict=True)


def launches(shape, dtype=np.float32, device=VIRTUAL_H100, view=lambda x: x, rung="auto"):
    with plan(device) as planned:
        transpose(view(tc.empty(shape, dtype)), rung=rung)
    return planned


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("rung", transpose.rungs)
def test_every_bit_pattern_arrives_unchanged(rung, dtype):
    """NaN payloads, subnormal numbers and negative zero among them."""
    shape = (2, 136, 264)
    size = np.prod(shape) * dtype.itemsize
    x = np.frombuffer(np.random.default_rng(0).bytes(size), dtype).reshape(shape)
    assert_same_bits(transpose(x, rung=rung), x.swapaxes(1, 2))


@pytest.mark.parametrize("rung", ANY_SHAPE)
@pytest.mark.parametrize(
    "shape", [(1, 1), (1, 70), (3, 1100), (1100, 3), (65, 127), (2, 3, 20, 19), (70, 2, 2)], ids=str
)
def test_awkward_shapes(rung, shape):
    transpose.verify(rung, shape)


@pytest.mark.parametrize("shape", [(2, 50_257), (50_257, 2), (67, 129), (515, 70)], ids=str)
def test_odd_rows_of_16_bit_values(shape):
    transpose.verify("auto", shape, tc.bfloat16)


def test_an_odd_height_gets_tall_tiles():
    transpose.verify("auto", (2, 515, 70))
    (launch,) = launches((1023, 64))
    assert launch.grid[0] == 4 * 2


@pytest.mark.parametrize("rung", ["auto", *transpose.rungs])
@pytest.mark.parametrize("shape", [(0, 5), (5, 0), (0, 3, 4)], ids=str)
def test_empty_arrays(rung, shape):
    assert transpose(tc.empty(shape), rung=rung).shape == (*shape[:-2], shape[-1], shape[-2])


VIEWS = {
    "window": lambda x: x[:, :, 4:68, 8:72],
    "unaligned": lambda x: x[:, :, 1:, 3:],
    "every other": lambda x: x[:, :, ::2, ::2],
    "reversed": lambda x: x[::-1, :, ::-1, ::-1],
    "transposed": lambda x: x.swapaxes(2, 3),
    "batch axes swapped": lambda x: x.swapaxes(0, 1),
    "some of the batch": lambda x: x[:, :2],
}


@pytest.mark.parametrize("rung", ["auto", "swizzled"])
@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_views(rung, view):
    x = random(2, 3, 72, 80)
    result = transpose(view(tc.asarray(x)), rung=rung)
    assert result.flags.c_contiguous
    assert_same_bits(result, view(x).swapaxes(2, 3))


def test_out_can_be_a_view_whose_surroundings_stay():
    x, whole = random(40, 50), np.zeros((60, 90), np.float32)
    on_device = tc.asarray(whole)
    out = on_device[5:55, 1:81:2]
    assert transpose(x, out=out) is out
    whole[5:55, 1:81:2] = x.T
    assert_same_bits(on_device, whole)


def test_out_can_be_x():
    x = random(132, 132)
    on_device = tc.asarray(x)
    transpose(on_device, out=on_device)
    assert_same_bits(on_device, x.T)


def test_a_graph_and_a_repeated_call_see_new_values():
    x, out = tc.asarray(random(72, 80)), tc.empty((80, 72))
    with tc.Stream() as stream:
        transpose(x, out=out)
        stream.begin_capture()
        transpose(x, out=out)
        graph = stream.end_capture()
        for scale, again in enumerate([graph.launch, lambda: transpose(x, out=out)], 2):
            x.set(scale * random(72, 80))
            again()
            assert_same_bits(out, scale * random(72, 80).T)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: transpose(np.zeros((2, 2))), TypeError, "x is float64"),
        (lambda: transpose(random(5)), ValueError, "last two axes"),
        (lambda: transpose(random(2, 3), out=tc.empty((2, 3))), ValueError, r"has \(3, 2\)"),
        (lambda: transpose(random(2, 3), out=tc.empty((3, 2), "f2")), TypeError, "out is float16"),
        (lambda: transpose(random(2, 3), rung="best"), ValueError, "no rung 'best'"),
        (lambda: transpose(random(8, 9), rung="vectorised"), tc.Unsupported, "16-byte"),
        (lambda: transpose(random(9, 8), rung="vectorised"), tc.Unsupported, "16-byte"),
        (lambda: launches((1, MAX_SIDE + 1), "f2", rung="tiled"), tc.Unsupported, "at most"),
    ],
)
def test_bad_arguments(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("rung", ["padded", "swizzled", "vectorised"])
def test_the_upper_rungs_waste_no_sector_and_have_no_conflict(rung, dtype):
    with tc.simulate() as run:
        transpose(random(128, 256, dtype=dtype), rung=rung)
    counts = run.counts
    assert counts.global_load_efficiency == counts.global_store_efficiency == 1
    assert counts.shared_load_conflicts == counts.shared_store_conflicts == 0


@pytest.mark.parametrize(
    ("shape", "view", "kernel"),
    [
        ((4096, 4096), lambda x: x, "transpose_vectorised"),
        ((4096, 4096), lambda x: x[8:, 8:], "transpose_vectorised"),
        ((4096, 4096), lambda x: x[1:, 1:], "transpose_padded"),
        ((2**20, 4), lambda x: x, "transpose_padded"),
    ],
)
def test_auto_needs_one_launch(shape, view, kernel):
    assert [launch.entry.name for launch in launches(shape, view=view)] == [kernel]


@pytest.mark.parametrize(("shape", "tiles"), [((33, 65), 5), ((17, 130), 5), ((49, 49), 1)])
def test_small_tiles_replace_those_that_would_be_mostly_empty(shape, tiles):
    (launch,) = launches(shape, tc.bfloat16)
    assert launch.grid[0] == tiles
    transpose.verify(shape=(2, *shape), dtype=tc.bfloat16)


@pytest.mark.parametrize(
    ("rung", "capability"), [*((r, 75) for r in transpose.rungs), ("auto", 120)]
)
def test_rungs_compile_cleanly_for_old_and_new_cards(rung, capability):
    card = Device("gpu", "card", capability, 40, 64 * 1024, 2**22)
    (launch,) = launches((256, 256), tc.bfloat16, card, rung=rung)
    assert diagnostics(launch.entry.binary.log) == ""


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_it_agrees_with_pytorch(dtype):
    torch = pytest.importorskip("torch")
    where = "cuda" if tc.device().kind == "gpu" else "cpu"
    x = torch.randn(3, 72, 136, device=where).to(getattr(torch, dtype))
    assert_same_bits(transpose(x), tc.to_numpy(x.mT.contiguous()))


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("rung", "shape"),
    [*((rung, (40_000, 54_000)) for rung in transpose.rungs), ("auto", (2**30 + 5, 2))],
)
def test_more_than_2_to_the_31_elements(rung, shape):
    import cupy

    x = cupy.empty(shape, np.uint16)
    cupy.ElementwiseKernel("", "uint16 x", "x = i % 65521")(x.ravel())
    y = transpose(x.view(np.float16), rung=rung).view(np.uint16)
    rows = slice(None, None, -1009)
    assert bool((y[:, rows] == x[rows].T).all())
    del x, y
    cupy.get_default_memory_pool().free_all_blocks()
