"""Attention's forward pass: every rung, on awkward input."""

import dataclasses

import numpy as np
import pytest

import tcutils as tc
from tcutils.ops import Mismatch, attention, check, poisoned
from tcutils.ops.attention_hopper import TILINGS
from tcutils.ops.attention_rungs import Tiles, tuned
from tcutils.ops.attention_split import FloatTiles, Tf32Tiles, with_splits
from tcutils.runtime.devices import VIRTUAL_H100
from tcutils.runtime.nvrtc import diagnostics
from tcutils.runtime.planning import plan
from tcutils.teach.activity import watch

PLAIN_RUNGS = attention.rungs[:2]
EVERY_RUNG = pytest.mark.parametrize("rung", attention.rungs)
SPLIT_RUNGS = {
    rung.name: rung
    for rung in (
        with_splits(Tiles(64, 64, 16), 5),
        with_splits([*TILINGS[64]][1], 3),
        with_splits(FloatTiles(64), 3),
        with_splits(Tf32Tiles(64, 64), 2),
    )
}
DECLARED = attention.ladder | SPLIT_RUNGS


@pytest.fixture(autouse=True)
def needs_a_card_with_the_rung(request):
    parameters = request.node.callspec.params if hasattr(request.node, "callspec") else {}
    rung = DECLARED.get(parameters.get("rung"))
    if rung and (reason := rung.needs.unmet([*rung.needs.dtypes][-1], tc.device())):
        pytest.skip(reason)


def qkv(queries, keys, dim=64, dtype=np.float16, batch=1, heads=1, kv_heads=None):
    random, of_keys = np.random.default_rng(1), (batch, kv_heads or heads, keys, dim)
    shapes = ((batch, heads, queries, dim), of_keys, of_keys)
    return [random.standard_normal(shape, np.float32).astype(dtype) for shape in shapes]


def run_and_check(q, k, v, rung="auto", out=None, **options):
    expected = attention.reference(q, k, v, return_lse=True, **options)
    out = poisoned(q.shape, q.dtype) if out is None else out
    results = attention(q, k, v, return_lse=True, rung=rung, out=out, **options)
    assert results[0] is out
    for result, wanted in zip(results, expected, strict=True):
        check(result, wanted, equal_nan=True)
    return expected


def launches_on(device, shape, dtype=np.float16, rung="auto"):
    with plan(device) as launches:
        x = tc.empty(shape, dtype)
        attention(x, x, x, rung=rung)
    return launches


def card(capability, shared_kb):
    return dataclasses.replace(
        VIRTUAL_H100, capability=capability, shared_bytes_per_block=shared_kb * 1024
    )


def sequence_major(x):
    """The same values, stored as (batch, sequence, heads, dim)."""
    return tc.asarray(np.ascontiguousarray(x.swapaxes(1, 2))).transpose(0, 2, 1, 3)


@pytest.mark.parametrize("rung", DECLARED)
def test_hard_heads_in_a_transposed_view_with_rows_that_see_no_key(rung):
    length = 270 if DECLARED[rung].needs.hopper_only else 70  # more than a tile of keys
    dim = 16 if rung in PLAIN_RUNGS else 64
    dtype = np.float32 if rung in ("split_float", "split_tf32") else np.float16
    q, k, v = qkv(length + 70, length, dim, dtype, batch=3, heads=4, kv_heads=2)
    q[0, :2], k[0, 0] = 30 * q[0, :2], 30 * k[0, 0]
    q[0, 2:], k[0, 1] = 1e4 * q[0, 2:], 1e4 * k[0, 1]  # scores near a billion
    q[1, 0], q[1, 1], k[1, 0] = 1, -1, np.linspace(5, 40, length)[:, None]  # rising, and falling
    q[1, 2], q[1, 3], k[1, 1] = 300, -300, 300  # huge, and all equal
    q[2, 0, -3, 1] = k[2, 1, length // 2, 0] = np.nan
    views = [sequence_major(x) for x in (q, k, v, np.full_like(q, np.nan))]
    out, lse = run_and_check(*views[:3], DECLARED[rung], views[3], causal=True, query_offset=-67)
    assert not out.values[:, :, :67].any()
    assert (lse.values[:, :, :67] == -np.inf).all()
    assert np.isnan(out.values[2]).any()
    assert not np.isnan(out.values[:2]).any()


@EVERY_RUNG
def test_one_query_and_one_key(rung):
    q, k, v = qkv(1, 1, 8 if rung in PLAIN_RUNGS else 64)
    np.testing.assert_array_equal(tc.to_numpy(attention(q, k, v, rung=rung)), v)


@pytest.mark.parametrize("rung", ["mma", "cp_async", "auto"])
def test_bfloat16_without_a_mask(rung):
    run_and_check(*qkv(67, 83, 128, tc.bfloat16), rung, scale=0.2)


@pytest.mark.parametrize("rung", PLAIN_RUNGS)
def test_float32_and_an_odd_head_that_takes_two_blocks(rung):
    run_and_check(*qkv(5, 9, 131, np.float32), rung)


@pytest.mark.parametrize(("rung", "dim"), [("cp_async", 80), ("cp_async", 300), ("auto", 5)])
def test_other_head_sizes(rung, dim):
    run_and_check(*qkv(70, 40, dim), rung, causal=True)


def test_tall_warps_whose_maxima_lag_by_a_little_and_by_a_lot():
    q, k, v = qkv(130, 300)
    q[..., 0], k[..., 0] = np.linspace(0, 12, 130), np.linspace(0, 40, 300)
    run_and_check(q, k, v, tuned(BM=128, WM=32), causal=True, query_offset=170)


def test_heads_that_fill_one_section_and_part_of_another():
    run_and_check(*qkv(65, 3, 8, heads=259), "cp_async")


@pytest.mark.parametrize("offset", [0, 60, -(2**40), 2**40])
def test_any_query_offset(offset):
    run_and_check(*qkv(70, 130), "cp_async", causal=True, query_offset=offset)


def test_one_query_over_a_long_cache_whose_end_is_unwritten():
    q, k, v = qkv(1, 1024, heads=4, kv_heads=2)
    k[:, :, 1000:] = v[:, :, 1000:] = np.nan
    out, _ = run_and_check(q, k, v, causal=True, query_offset=999)
    assert np.isfinite(out.values).all()


def test_auto_shares_a_long_cache_among_many_blocks():
    with plan(VIRTUAL_H100) as launches:
        cache = tc.empty((1, 2, 32768, 64), np.float16)
        attention(tc.empty((1, 4, 1, 64), np.float16), cache, cache)
    assert np.prod(launches[0].grid) >= 32


@pytest.mark.parametrize("scale", [0, -0.3])
def test_a_scale_that_is_not_positive(scale):
    run_and_check(*qkv(9, 9), "cp_async", causal=True, scale=scale)


def test_views_that_need_a_copy_and_an_output_that_is_an_input():
    q, k, v = map(tc.asarray, qkv(64, 64))
    run_and_check(q, k[:, :, ::-1], v.transpose(0, 1, 3, 2), "cp_async", out=q)


@pytest.mark.parametrize("rung", ["tiled", "cp_async", "auto"])
def test_a_fused_projection_needs_no_copy_and_no_workspace(rung):
    with plan(VIRTUAL_H100) as launches:
        projected = tc.empty((2, 100, 3, 4, 64), np.float16)
        q, k, v = (projected[:, :, i].transpose(0, 2, 1, 3) for i in range(3))
        attention(q, k, v, rung=rung, out=tc.empty((2, 100, 4, 64), q.dtype).transpose(0, 2, 1, 3))
    assert len(launches) == 1


def test_only_the_first_rung_stores_the_scores():
    q, k, v = qkv(32, 48, 8)
    held = {
        rung: watch(lambda *x, rung=rung: attention(*x, rung=rung), q, k, v).peak
        for rung in PLAIN_RUNGS
    }
    assert held == {"three_kernels": q.nbytes + 4 * 32 * 48, "tiled": q.nbytes}


@pytest.mark.parametrize("sizes", [{"batch": 0}, {"heads": 0}, {"queries": 0}, {"keys": 0}])
def test_empty_axes(sizes):
    run_and_check(*qkv(**{"queries": 3, "keys": 4} | sizes))


def test_the_reference_is_the_formula_and_notices_one_lost_key():
    q, k, v = qkv(20, 1000, dtype=tc.bfloat16)
    weights = np.exp(q.astype(float) @ k.astype(float).swapaxes(2, 3) / 8)

    def formula(count):
        return weights[..., :count] @ v[:, :, :count] / weights[..., :count].sum(-1, keepdims=True)

    expected = attention.reference(q, k, v)
    np.testing.assert_allclose(expected.values, formula(1000), atol=1e-12)
    with pytest.raises(Mismatch):
        check(formula(999).astype(tc.bfloat16), expected)


@pytest.mark.parametrize(
    ("q", "k", "v", "message"),
    [
        ((2, 5, 8), (2, 5, 8), (2, 5, 8), r"\(batch, heads, sequence, dim\)"),
        ((1, 2, 5, 8), (1, 2, 5, 8), (1, 2, 6, 8), "k and v to have one shape"),
        ((2, 2, 5, 8), (1, 2, 5, 8), (1, 2, 5, 8), "same batch size"),
        ((1, 2, 5, 8), (1, 2, 5, 4), (1, 2, 5, 4), "same head size"),
        ((1, 6, 5, 8), (1, 4, 5, 8), (1, 4, 5, 8), "6 query heads to be a multiple of the 4"),
        ((1, 6, 5, 8), (1, 0, 5, 8), (1, 0, 5, 8), "multiple of the 0"),
    ],
)
def test_shapes_that_do_not_belong_together(q, k, v, message):
    with pytest.raises(ValueError, match=message):
        attention(*map(tc.zeros, (q, k, v)))


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"k": np.zeros((1, 1, 2, 8), np.float16)}, TypeError, "one dtype"),
        ({"q": np.zeros((1, 1, 2, 8))}, TypeError, "q is float64"),
        ({"scale": np.inf}, ValueError, "finite scale"),
        ({"scale": "1"}, TypeError, "a number as its scale"),
        ({"query_offset": 1.5}, TypeError, "an integer as its query_offset"),
        ({"causal": np.ones((2, 2), bool)}, TypeError, "no mask"),
        ({"rung": "mma"}, tc.Unsupported, "not float32"),
        ({"rung": "flash"}, ValueError, "no rung 'flash'"),
    ],
)
def test_bad_arguments(options, error, message):
    with pytest.raises(error, match=message):
        attention(**dict.fromkeys("qkv", np.zeros((1, 1, 2, 8), np.float32)) | options)


@pytest.mark.parametrize(
    ("device", "dtype", "dim", "kernel"),
    [
        (card(75, 64), np.float16, 256, "attention_cp_async"),
        (card(75, 64), tc.bfloat16, 64, "attention_tiled"),
        (card(120, 99), tc.bfloat16, 64, "attention_cp_async"),
        (VIRTUAL_H100, np.float32, 4096, "attention_tiled"),
    ],
)
def test_auto_serves_very_many_heads_on_every_card(device, dtype, dim, kernel):
    (launch,) = launches_on(device, (70_000, 1, 2 if dim > 256 else 33, dim), dtype)
    assert launch.entry.name == kernel
    assert diagnostics(launch.entry.binary.log) == ""


def test_a_head_too_wide_for_shared_memory_is_refused_by_name():
    with pytest.raises(tc.Unsupported, match="size 4096 do not fit"):
        launches_on(VIRTUAL_H100, (1, 1, 8, 4096), rung="cp_async")


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("rung", "dim", "causal"),
    [
        *((rung, 64, True) for rung in attention.rungs),
        ("cp_async", 128, False),
        ("cp_async", 160, True),
        ("auto", 128, False),
        ("auto", 512, True),
    ],
)
def test_many_waves_against_pytorch(rung, dim, causal):
    torch = pytest.importorskip("torch")
    dtype = torch.float16 if dim == 64 else torch.bfloat16
    q = torch.randn(3, 1000, 24, dim, dtype=dtype, device="cuda").transpose(1, 2)
    k, v = torch.randn(2, 3, 8, 1100, dim, dtype=dtype, device="cuda")
    out = attention(q, k, v, causal, rung=rung, out=torch.full_like(q, torch.nan))
    expected = torch.nn.functional.scaled_dot_product_attention(
        q.float(), k.float(), v.float(), is_causal=causal, enable_gqa=True
    )
    unit = torch.finfo(dtype).eps
    torch.testing.assert_close(out.float(), expected, atol=unit, rtol=unit)


@pytest.mark.gpu
def test_a_graph_replays_on_new_values():
    host = qkv(1000, 1000, 60)
    q, k, v = (tc.zeros(x.shape, x.dtype) for x in host)
    attention(q, k, v, True)
    tc.synchronize()
    with tc.Stream() as stream:
        stream.begin_capture()
        out = attention(q, k, v, True)
        graph = stream.end_capture()
        for array, values in zip((q, k, v), host, strict=True):
            array.set(values)
        graph.launch()
        check(out, attention.reference(*host, True))


@pytest.mark.gpu
@pytest.mark.parametrize("rung", ["auto", "cp_async"])
def test_rows_more_than_2_to_the_31_elements_apart(rung):
    storage = tc.empty((130, 2**24 + 64), np.float16)
    views = [storage[None, None, :, 64 * i : 64 * (i + 1)] for i in range(4)]
    host = qkv(130, 130)
    for view, values in zip(views, host, strict=False):
        view[...] = tc.asarray(values)
    check(attention(*views[:3], rung=rung, out=views[3]), attention.reference(*host))
