"""tc.ops.cumsum: every rung on awkward input, and the warp and block scans beneath it."""

import dataclasses

import numpy as np
import pytest

import tcutils as tc
from tcutils.ops import check, poisoned
from tcutils.ops.scan_operator import cumsum
from tcutils.ops.scan_rungs import DTYPES
from tcutils.runtime.devices import VIRTUAL_H100, Device
from tcutils.runtime.nvrtc import diagnostics
from tcutils.runtime.planning import plan

RUNGS = ["auto", *cumsum.rungs]


def random(*shape, dtype=np.float32):
    return np.random.default_rng(0).standard_normal(shape).astype(dtype)


def digits(*shape, dtype=np.float32):
    """Their sums are exact in any order."""
    return np.random.default_rng(0).integers(-9, 10, shape).astype(dtype)


def with_tiny_tiles(rung):
    """Of 128 floats, so that a small array has very many."""
    return dataclasses.replace(cumsum.ladder[rung], rounds=1, threads=32)


def launches(shape, axis=-1, device=VIRTUAL_H100, dtype=np.float32, rung="auto"):
    with plan(device) as planned:
        cumsum(tc.empty(shape, dtype), axis, rung=rung)
    return planned


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("rung", cumsum.rungs)
def test_every_rung_in_every_dtype(rung, dtype):
    cumsum.verify(rung, dtype=dtype)


@pytest.mark.parametrize("rung", RUNGS)
@pytest.mark.parametrize("shape", [(), (70, 1), (67, 3), (9, 31), (2, 3, 260)], ids=str)
def test_short_lines(rung, shape):
    x = random(*shape)
    check(cumsum(x, rung=rung, out=poisoned(shape)), cumsum.reference(x))


@pytest.mark.parametrize("rung", ["block", "passes", "look_back", "two_launches"])
@pytest.mark.parametrize("extra", [-1, 0, 1])
def test_lines_that_end_at_the_edge_of_a_tile(rung, extra):
    cumsum.verify(rung, (4, cumsum.ladder[rung].tile_bytes // 4 + extra))


@pytest.mark.parametrize("rung", cumsum.rungs[3:])
def test_a_scan_over_many_blocks(rung):
    """More than a window of the look-back sees, and more totals than a tile holds."""
    cumsum.verify(with_tiny_tiles(rung), (2, 50_257))


def test_the_bits_do_not_depend_on_which_tile_was_the_nearest():
    """With a window of one tile the scan is a chain, and with a wider one it skips."""
    x, rung = random(9001), with_tiny_tiles("look_back")
    chain, skipping = (tc.to_numpy(cumsum(x, rung=r)) for r in (rung.tuned(window=1), rung))
    np.testing.assert_array_equal(chain, skipping)


@pytest.mark.parametrize("rung", RUNGS)
@pytest.mark.parametrize("axis", [0, 1, -2])
def test_other_axes(rung, axis):
    x = digits(5, 70, 6)
    check(cumsum(x, axis, rung=rung), np.cumsum(x, axis))


def test_long_columns_of_integers():
    x = digits(3000, 3, dtype=np.int32)
    check(cumsum(x, 0), np.cumsum(x, 0))


@pytest.mark.parametrize("rung", RUNGS)
@pytest.mark.parametrize("shape", [(0,), (0, 5), (5, 0)], ids=str)
def test_empty_arrays(rung, shape):
    assert cumsum(tc.empty(shape), rung=rung).shape == shape


@pytest.mark.parametrize(
    "view", [lambda x: x[1:, 3:], lambda x: x.T, lambda x: x[::-1, ::2], lambda x: x[1]]
)
def test_views(view):
    x = digits(40, 301)
    check(cumsum(view(tc.asarray(x))), np.cumsum(view(x), -1))


@pytest.mark.parametrize("rung", cumsum.rungs)
@pytest.mark.parametrize(("x_skew", "y_skew"), [(0, 1), (3, 0), (2, 2)])
def test_unaligned_starts_leave_the_neighbours_alone(rung, x_skew, y_skew):
    n, x, whole = 601, digits(610, dtype=np.int32), np.full(610, 77, np.int32)
    y = tc.asarray(whole)
    cumsum(tc.asarray(x)[x_skew:][:n], rung=rung, out=y[y_skew:][:n])
    whole[y_skew:][:n] = np.cumsum(x[x_skew:][:n])
    check(y, whole)


@pytest.mark.parametrize("rung", cumsum.rungs)
def test_in_place(rung):
    x = digits(*((50, 99) if rung in ("serial", "warp") else (2, 20_001)))
    on_device = tc.asarray(x)
    assert cumsum(on_device, rung=rung, out=on_device) is on_device
    check(on_device, np.cumsum(x, 1))


def test_out_can_overlap_x_or_have_gaps():
    x = digits(20_000)
    on_device = tc.asarray(x)
    check(cumsum(on_device[:-1], out=on_device[1:]), np.cumsum(x[:-1]))
    check(cumsum(x, out=poisoned(40_000)[::2]), np.cumsum(x))


@pytest.mark.parametrize("rung", cumsum.rungs)
def test_nan_and_infinities_spread_only_onwards(rung):
    x = random(4, 700)
    x[0, 300], x[1, 301], x[2, 0], x[3, 130], x[3, 600] = np.nan, np.inf, -np.inf, np.inf, -np.inf
    rung = with_tiny_tiles(rung) if rung in cumsum.rungs[3:] else rung
    check(cumsum(x, rung=rung), cumsum.reference(x), equal_nan=True)


@pytest.mark.parametrize("rung", cumsum.rungs)
def test_16_bit_values_are_summed_in_float32(rung):
    """A sum kept in bfloat16 would stop at 256."""
    check(cumsum(np.ones(600, tc.bfloat16), rung=rung), np.arange(1.0, 601))


@pytest.mark.parametrize("rung", cumsum.rungs)
def test_integers_are_exact_and_wrap_round(rung):
    x = np.random.default_rng(0).integers(-(2**31), 2**31, 500, np.int32)
    check(cumsum(x, rung=rung), np.cumsum(x, dtype=np.int64).astype(np.int32))


def test_a_graph_and_a_repeated_call_start_from_a_clear_board():
    x, out = tc.asarray(digits(70_001)), tc.empty(70_001)
    with tc.Stream() as stream:
        cumsum(x, rung="prefetch", out=out)
        stream.begin_capture()
        cumsum(x, rung="prefetch", out=out)
        graph = stream.end_capture()
        calls = [graph.launch, graph.launch, lambda: cumsum(x, rung="prefetch", out=out)]
        for scale, again in enumerate(calls, 2):
            x.set(scale * digits(70_001))
            again()
            check(out, scale * np.cumsum(digits(70_001)))


def test_two_streams_at_once():
    inputs, streams, results = digits(2, 70_001), (tc.Stream(), tc.Stream()), []
    for x, stream in zip([*map(tc.asarray, inputs)], streams, strict=True):
        with stream:
            results.append((x, cumsum(x, rung="prefetch")))
    tc.synchronize()
    for x, result in results:
        check(result, np.cumsum(tc.to_numpy(x)))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: cumsum(np.arange(3)), TypeError, "x is int64"),
        (lambda: cumsum(random(2, 3), 2), ValueError, "axis 2"),
        (lambda: cumsum(random(2, 3), None), TypeError, "one axis"),
        (lambda: cumsum(random(3), out=tc.empty(4)), ValueError, "out has shape"),
        (lambda: cumsum(random(3), out=tc.empty(3, "i4")), TypeError, "out is int32"),
        (lambda: cumsum(random(3), rung="best"), ValueError, "no rung 'best'"),
    ],
)
def test_bad_arguments(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize(
    ("shape", "axis", "kernel"),
    [
        ((64, 2**16), 0, "scan_serial"),
        ((2**16, 256), 1, "scan_warp"),
        ((100, 4096), 1, "scan_block"),
        ((2**16,), 0, "scan_two_launches"),
        ((400, 2**13), 1, "scan_block"),
        ((2**24,), 0, "scan_prefetch"),
    ],
)
def test_auto_fits_the_team_to_the_line(shape, axis, kernel):
    assert launches(shape, axis)[-1].entry.name == kernel


@pytest.mark.parametrize(("rung", "capability"), [*((r, 75) for r in cumsum.rungs), ("auto", 120)])
def test_rungs_compile_cleanly_for_old_and_new_cards(rung, capability):
    card = Device("gpu", "card", capability, 40, 64 * 1024, 2**22)
    for launch in launches(2**20, -1, card, tc.bfloat16, rung):
        assert diagnostics(launch.entry.binary.log) == ""


@pytest.mark.parametrize("threads", [32, 96, 1024])
def test_block_prefix_can_be_called_twice_in_a_row(threads):
    module = tc.compile("""
        #include "core/scan.cuh"
        __global__ void twice(const int* x, int* before, int* totals) {
          const auto second = block_prefix(block_prefix(x[threadIdx.x]).before);
          before[threadIdx.x] = second.before, totals[threadIdx.x] = second.total;
        }""")
    x, before, totals = digits(threads, dtype="i4"), *(poisoned(threads, "i4") for _ in "ab")
    module.twice[1, threads](tc.asarray(x), before, totals)
    first = np.cumsum(x) - x
    check(before, np.cumsum(first) - first)
    check(totals, np.full(threads, first.sum()))


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("dtype", ["float32", "int32"])
def test_it_agrees_with_pytorch(dtype, axis):
    torch = pytest.importorskip("torch")
    x = torch.from_numpy(digits(70, 9001, dtype=dtype))
    x = x.cuda() if tc.device().kind == "gpu" else x
    check(cumsum(x, axis), torch.cumsum(x, axis, dtype=x.dtype))


@pytest.mark.gpu
@pytest.mark.parametrize("rung", ["passes", "look_back", "prefetch"])
def test_float_sums_repeat_bit_for_bit(rung):
    import cupy

    x = cupy.random.default_rng(0).standard_normal(2**26, np.float32)
    first = cumsum(x, rung=rung)
    assert all(bool((cumsum(x, rung=rung) == first).all()) for _ in range(10))


@pytest.mark.gpu
@pytest.mark.parametrize(("length", "skew"), [(20_000, 1), (2**18, 1), (2**20, 0)])
def test_an_early_fetch_sees_what_the_call_before_it_stored(length, skew):
    """A graph's launches overlap. With a skew, the loads go through L1, which could be stale."""
    expected = digits(length, dtype=np.int32)
    x, y = tc.asarray(expected), tc.empty(length + skew, np.int32)[skew:]
    cumsum(x, rung="two_launches")
    tc.synchronize()
    with tc.Stream() as stream:
        stream.begin_capture()
        for _ in range(20):
            cumsum(x, rung="two_launches", out=y)
            x, y, expected = y, x, np.cumsum(expected, dtype=np.int32)
        graph = stream.end_capture()
        graph.launch()
        check(x, expected)


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("rung", "lines"),
    [("serial", 2**20), ("warp", 2**14), ("block", 2**10), ("passes", 1), ("prefetch", 1)],
)
def test_more_than_2_to_the_31_elements(rung, lines):
    import cupy

    length = 2**31 // lines + 77
    axis, shape = (0, (length, lines)) if rung == "serial" else (1, (lines, length))
    x = cupy.full(shape, 3, np.int32)
    cumsum(x, axis, rung=rung, out=x)
    places = np.linspace(0, length - 1, 9).astype(np.int64)
    sampled = np.stack([x.swapaxes(0, axis)[place].get() for place in places], axis=1)
    del x
    cupy.get_default_memory_pool().free_all_blocks()
    check(sampled, np.tile((3 * places + 3).astype(np.int32), (lines, 1)))
