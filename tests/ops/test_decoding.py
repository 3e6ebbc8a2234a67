"""Decoding attention and the cache that it reads: every rung, on awkward and on bad input."""

import dataclasses

import numpy as np
import pytest

import tcutils as tc
from tcutils.ops import Mismatch, check, decoding_rungs, poisoned
from tcutils.ops.attention_operator import attention
from tcutils.ops.attention_problem import Problem
from tcutils.ops.decoding_append import append_kv
from tcutils.ops.decoding_operator import decode_attention, random_step
from tcutils.runtime.devices import VIRTUAL_H100
from tcutils.runtime.planning import plan

EVERY_RUNG = pytest.mark.parametrize("rung", decode_attention.rungs)
EACH_KIND = pytest.mark.parametrize("rung", ["grouped", "pipelined"])  # CUDA cores and tensor cores


def step(lengths=(70, 33), heads=3, kv_heads=1, dim=64, dtype=np.float16, page_size=None):
    return random_step(lengths, heads, kv_heads, dim, dtype, page_size)


def split(rung, splits):
    return decode_attention.ladder[rung].with_splits(splits)


def run_and_check(q, *others, rung="auto", equal_nan=False):
    out = decode_attention(q, *others, rung=rung, out=poisoned(q.shape, q.dtype))
    check(out, decode_attention.reference(q, *others), equal_nan=equal_nan)
    return tc.to_numpy(out)


@EVERY_RUNG
@pytest.mark.parametrize("page_size", [None, 5, 16])
def test_ragged_lengths_in_a_cache_of_nan(rung, page_size):
    out = run_and_check(*step((1000, 1, 0, 16, 17), 6, 2, page_size=page_size), rung=rung)
    assert not out[2].any()


@EACH_KIND
@pytest.mark.parametrize("splits", [1, 2, 37])
def test_any_number_of_splits(rung, splits):
    run_and_check(*step((700, 0, 3), page_size=1), rung=split(rung, splits))


@pytest.mark.parametrize("splits", [1, 3, 11])
def test_equal_shares_of_more_sequences_than_a_warp_has_lanes(splits):
    lengths = (*[0, 9] * 17, 1100, 128, 3)
    run_and_check(*step(lengths, heads=17, dim=24), rung=split("balanced", splits))


@pytest.mark.parametrize(("heads", "kv_heads"), [(2, 2), (9, 3), (16, 1), (34, 2)])
def test_any_group(heads, kv_heads):
    run_and_check(*step(heads=heads, kv_heads=kv_heads))


@pytest.mark.parametrize(
    ("dim", "dtype"),
    [(1, np.float16), (43, np.float16), (80, tc.bfloat16), (256, np.float16), (300, np.float32)],
)
def test_any_head_size_and_dtype(dim, dtype):
    run_and_check(*step(dim=dim, dtype=dtype))


@EACH_KIND
@pytest.mark.parametrize("scale", [0, -0.3, 50, 1e12])
def test_any_scale_and_very_large_scores(rung, scale):
    run_and_check(*step((300, 5)), scale, rung=split(rung, 3))


@EACH_KIND
def test_equal_huge_scores_give_the_mean(rung):
    q, k, v, lengths, _ = step((300,))
    q[:], k[:] = 1000, -1000
    out = decode_attention(q, k, v, lengths, rung=split(rung, 3))
    mean = v[0, 0, :300].astype(np.float64).mean(axis=0)
    np.testing.assert_allclose(tc.to_numpy(out)[0, 0], mean, atol=1e-3)


@EACH_KIND
def test_a_nan_within_the_length_reaches_only_its_own_sequence(rung):
    q, k, v, lengths, _ = step()
    k[0, 0, 69, 0] = np.nan
    out = run_and_check(q, k, v, lengths, rung=rung, equal_nan=True)
    assert np.isnan(out[0]).all() and np.isfinite(out[1]).all()


@EVERY_RUNG
@pytest.mark.parametrize("splits", [1, 2])
def test_bad_lengths_and_pages_give_nan_and_read_nothing_outside(rung, splits):
    q, k, v, lengths, table = step((37,) * 7, page_size=8)
    k, v = np.nan_to_num(k), np.nan_to_num(v)  # so that a NaN can only be the kernel's
    lengths[:3] = -1, 8 * table.shape[1] + 1, 2**31 - 1
    table[3, 0], table[4, 4], table[5, 2] = -1, len(k), 2**31 - 1
    rung = rung if rung == "per_head" else split(rung, splits)
    out = run_and_check(q, k, v, lengths, table, rung=rung, equal_nan=True)
    assert np.isnan(out[:6]).all() and np.isfinite(out[6]).all()


def test_bad_lengths_in_a_contiguous_cache():
    q, k, v, _, _ = step((20,) * 4)
    run_and_check(q, k, v, [-(2**31), 24, 2**31 - 1, 20], rung="early_start", equal_nan=True)


def test_a_host_length_does_not_wrap_round():
    q, k, v, _, _ = step()
    assert np.isnan(tc.to_numpy(decode_attention(q, k, v, [2**32 + 5, 5]))[0]).all()


def test_the_reference_notices_one_key_too_few():
    q, k, v, lengths, _ = step((200, 200))
    with pytest.raises(Mismatch):
        check(decode_attention(q, k, v, lengths - 1), decode_attention.reference(q, k, v, lengths))


def test_lengths_may_be_absent_or_one_integer():
    q, k, v, _, _ = step((40, 40))
    run_and_check(q, k[:, :, :40], v[:, :, :40])
    run_and_check(q[:, :, None], k, v, 29)
    assert not run_and_check(q, k[:, :, :0], v[:, :, :0]).any()
    assert decode_attention(q[:0], k[:0], v[:0], []).shape == (0, 3, 64)


def test_a_large_group_of_one_length_takes_attentions_tiles():
    q, k, v, _, _ = random_step((200, 200), 40, 1, 64, np.float16)
    with tc.simulate(sm_count=1) as run:
        run_and_check(q, k, v, 200)
    assert [launch.entry.name for launch in run.launches] == ["attention_split_wgmma"]


def test_views_need_no_copy():
    q, k, v, lengths, table = step(heads=6, kv_heads=2, page_size=4)
    expected = decode_attention.reference(q, k, v, lengths, table)
    both = tc.asarray(np.stack([k, v], axis=1).swapaxes(2, 3).copy())  # (page, 2, slot, head, dim)
    views = [both[:, i].transpose(0, 2, 1, 3) for i in range(2)]
    fused = tc.asarray(np.concatenate([q, q], axis=1))
    wide = poisoned((2, 6, 128), q.dtype)
    with tc.simulate() as run:
        out = decode_attention(fused[:, 6:], *views, lengths, table, out=wide[..., 64:])
    check(out, expected)
    assert len(run.launches) == 1
    assert np.isnan(tc.to_numpy(wide)[..., :64]).all()


def test_any_strides_and_an_output_that_is_the_query():
    q, k, v, lengths, table = step(page_size=4)
    expected = decode_attention.reference(q, k, v, lengths, table)
    k = tc.asarray(k.swapaxes(2, 3).copy()).transpose(0, 1, 3, 2)
    lengths, table = (tc.asarray(np.repeat(x, 2, axis=-1))[..., ::2] for x in (lengths, table))
    q = tc.asarray(q)
    assert decode_attention(q, k, v, lengths, table, out=q) is q
    check(q, expected)


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"q": np.zeros((2, 3, 2, 64), np.float16)}, ValueError, "one query for each"),
        ({"q": np.zeros((2, 3, 64), np.float16)}, ValueError, "3 query heads .* multiple"),
        ({"q": np.zeros((2, 4, 32), np.float16)}, ValueError, "same head size"),
        ({"q": np.zeros((3, 4, 64), np.float16)}, ValueError, "needs its block_table"),
        ({"q": np.zeros((2, 4, 64), np.float32)}, TypeError, "one dtype"),
        ({"v": np.zeros((2, 2, 9, 64), np.float16)}, ValueError, "caches of one shape"),
        ({"lengths": 74}, ValueError, "cache of 73 tokens"),
        ({"lengths": [1, 2, 3]}, ValueError, "each of the 2 sequences"),
        ({"lengths": [1.0, 2.0]}, TypeError, "takes integers"),
        ({"block_table": [0, 1]}, ValueError, "a row for each"),
        ({"scale": np.inf}, ValueError, "finite scale"),
    ],
)
def test_bad_arguments_are_named(change, error, message):
    arguments = dict(zip("qkv", step(heads=4, kv_heads=2), strict=False))
    with pytest.raises(error, match=message):
        decode_attention(**arguments | change)


def test_what_a_rung_cannot_serve():
    with pytest.raises(tc.Unsupported, match="up to 256"):
        decode_attention(*step(dim=264), rung="pipelined")
    with pytest.raises(TypeError, match="int32 on the device"):
        decode_attention(*step()[:3], tc.asarray(np.array([1, 2], np.int64)))


@pytest.mark.parametrize(
    ("capability", "shared_kb", "dtype", "dim"),
    [
        (90, 227, np.float16, 256),
        (75, 64, np.float16, 128),
        (75, 64, tc.bfloat16, 128),
        (120, 99, tc.bfloat16, 128),
    ],
)
def test_other_cards_get_a_kernel_that_fits(capability, shared_kb, dtype, dim):
    card = dataclasses.replace(
        VIRTUAL_H100, capability=capability, shared_bytes_per_block=shared_kb * 1024
    )
    with plan(card) as launches:
        cache = tc.empty((1, 2, 100, dim), dtype)
        decode_attention(tc.empty((1, 8, dim), dtype), cache, cache)
    assert [launch.entry.resources.spill_bytes for launch in launches] == [0]


@pytest.mark.parametrize(
    ("batch", "keys", "splits"),
    [(1, 256, 1), (1, 8192, 8), (5, 8192, 2), (16, 8192, 1), (18, 8192, 3)],
)
def test_splits_fill_the_last_wave(batch, keys, splits):
    with plan(VIRTUAL_H100) as launches:
        cache = tc.empty((batch, 8, keys, 128), tc.bfloat16)
        decode_attention(tc.empty((batch, 32, 128), tc.bfloat16), cache, cache)
    assert launches[0].grid[2] == splits


@pytest.mark.parametrize(
    ("batch", "capacity", "kernel", "grid"),
    [
        (16, 8192, "decode_balanced", (1, 8, 16)),
        (200, 4096, "decode_balanced", (1, 8, 33)),
        (16, 2048, "decode_early_start", (16, 8, 1)),
        (1, 65536, "decode_early_start", (1, 8, 8)),
    ],
)
def test_lengths_that_may_be_very_unequal_are_balanced(batch, capacity, kernel, grid):
    with plan(VIRTUAL_H100) as launches:
        q, cache = (tc.empty((batch, *x, 128), tc.bfloat16) for x in [(32,), (8, capacity)])
        decode_attention(q, cache, cache, tc.empty(batch, np.int32))
    assert (launches[0].entry.name, launches[0].grid) == (kernel, grid)


@pytest.mark.parametrize(("causal", "offset"), [(False, 0), (True, 595), (True, 300), (True, -2)])
def test_a_few_queries_for_attention(causal, offset):
    random = np.random.default_rng(0)
    shapes = ((2, 8, 5, 64), (2, 2, 600, 64), (2, 2, 600, 64))
    q, k, v = (tc.asarray(random.standard_normal(shape), np.float16) for shape in shapes)
    results = poisoned(q.shape, q.dtype), poisoned(q.shape[:3])
    problem = Problem(q, k, v, *results, 0.125, causal, offset)
    assert decoding_rungs.serves(problem, tc.device())
    decoding_rungs.launch(problem)
    expected = attention.reference(q, k, v, causal, None, offset, return_lse=True)
    for result, wanted in zip(results, expected, strict=True):
        check(result, wanted)


@pytest.mark.parametrize("page_size", [None, 4])
@pytest.mark.parametrize("layout", ["plain", "transposed"])
def test_append_writes_its_tokens_and_nothing_else(page_size, layout):
    _, k, v, _, table = step((13,) * 4, kv_heads=2, dim=16, page_size=page_size)
    k, v, starts = np.zeros_like(k), np.zeros_like(v), [3, -2, 14, 2**31 - 1]
    new = np.random.default_rng(0).standard_normal((2, 4, 2, 5, 16)).astype(k.dtype)
    caches = [tc.asarray(k), tc.asarray(v)]
    if layout == "transposed":
        caches[0] = tc.asarray(k.swapaxes(2, 3).copy()).transpose(0, 1, 3, 2)
    if page_size:
        table[0, 0], table[1, 0] = -1, len(k)
    append_kv(*new, *caches, starts, table)

    for sequence, token in np.ndindex(4, 5):
        if 0 <= (position := starts[sequence] + token) < 16:
            page = table[sequence, position // 4] if page_size else sequence
            if 0 <= page < len(k):
                slot = position % (page_size or 16)
                k[page, :, slot], v[page, :, slot] = new[:, sequence, :, token]
    for cache, wanted in zip(caches, (k, v), strict=True):
        np.testing.assert_array_equal(tc.to_numpy(cache), wanted)


def test_append_may_move_tokens_within_the_cache():
    host = np.arange(40 * 16, dtype=np.float16).reshape(1, 1, 40, 16)
    k, v = tc.asarray(host), tc.asarray(host)
    append_kv(k[:, :, :39], v[:, :, :39], k, v, 1)
    np.testing.assert_array_equal(tc.to_numpy(v)[:, :, 1:], host[:, :, :39])


def test_append_names_bad_arguments():
    new, cache = np.zeros((1, 2, 3, 8), np.float32), tc.zeros((1, 2, 10, 8))
    with pytest.raises(ValueError, match="3 more into a cache of 10"):
        append_kv(new, new, cache, cache, 8)
    with pytest.raises(ValueError, match="heads and head size"):
        append_kv(new[:, :1], new[:, :1], cache, cache, 0)
    with pytest.raises(TypeError, match="one dtype"):
        append_kv(new.astype(np.float16), new, cache, cache, 0)
    with pytest.raises(TypeError, match="device memory"):
        append_kv(new, new, new, cache, 0)


def test_one_graph_serves_every_step_on_each_of_two_streams():
    q, k, v, _, _ = step((600,))
    runs = []
    for start in (0, 255):
        with tc.Stream(non_blocking=True) as stream:
            caches = [
                tc.asarray(np.where(np.arange(603)[:, None] < start, x, np.nan)) for x in (k, v)
            ]
            query, new = tc.asarray(q), tc.empty((2, 1, 1, 1, 64), q.dtype)
            counters, out = tc.empty(2, np.int32), tc.empty(q.shape, q.dtype)
            stream.begin_capture()
            append_kv(new[0], new[1], *caches, counters[:1])
            decode_attention(query, *caches, counters[1:], out=out)
            graph = stream.end_capture()
            for position in range(start, start + 3):
                new.set(np.stack([k, v])[:, :, :, position : position + 1].copy())
                counters.set(np.array([position, position + 1], np.int32))
                graph.launch()
            runs.append((graph, out, start + 3))
    tc.synchronize()
    for _, out, length in runs:
        check(out, decode_attention.reference(q, k, v, length))


@pytest.mark.gpu
@pytest.mark.parametrize("rung", ["grouped", "balanced", "auto"])
def test_many_waves_against_pytorch(rung):
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    q = torch.randn(70, 28, 1, 128, dtype=torch.float16, device="cuda")
    k, v = torch.randn(2, 70, 4, 1500, 128, dtype=torch.float16, device="cuda")
    lengths = torch.randint(1, 1501, (70,), dtype=torch.int32, device="cuda")
    seen = torch.arange(1500, device="cuda") < lengths[:, None, None, None]
    grouped = (x.float() for x in (q.view(70, 4, 7, 128), k, v))
    expected = torch.nn.functional.scaled_dot_product_attention(*grouped, seen).reshape(q.shape)
    out = decode_attention(q, k, v, lengths, rung=rung, out=torch.empty_like(q))
    torch.testing.assert_close(out.float(), expected, atol=2e-3, rtol=2e-3)


@pytest.mark.gpu
@EACH_KIND
def test_pages_past_two_to_the_31_elements(rung):
    q, k, v, lengths, table = step(page_size=16)
    pool, far = tc.empty((2**21 + 2 * len(k), 1, 16, 64), np.float16), 2**21
    pool[far:].set(np.concatenate([k, v]))
    out = decode_attention(q, pool[: -len(k)], pool[len(k) :], lengths, table + far, rung=rung)
    check(out, decode_attention.reference(q, k, v, lengths, table))
