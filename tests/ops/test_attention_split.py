"""Attention whose keys are shared among blocks. test_attention.py gives it the hard heads."""

import dataclasses

import numpy as np
import pytest

import tcutils as tc
from tcutils.ops import attention, attention_hopper, attention_rungs, check, poisoned
from tcutils.ops.attention_split import FloatTiles, Tf32Tiles, with_splits
from tcutils.runtime.devices import VIRTUAL_H100
from tcutils.runtime.planning import plan

TURING = dataclasses.replace(VIRTUAL_H100, capability=75, sm_count=40, shared_bytes_per_block=65536)
ADA = dataclasses.replace(VIRTUAL_H100, capability=89, shared_bytes_per_block=99 * 1024)


@pytest.mark.parametrize(
    ("tiles", "splits", "dim"),
    [
        (attention_rungs.Tiles(32, 32, 16), 1, 40),
        (attention_rungs.Tiles(32, 32, 16), 9, 40),
        (attention_hopper.Tiles(64, 64, 2, 1), 1, 72),
        (attention_hopper.Tiles(64, 64, 2, 1), 6, 72),  # the last split has no keys
        (FloatTiles(16), 6, 18),
        (FloatTiles(128), 1, 72),
        (Tf32Tiles(128, 32), 1, 72),
    ],
    ids=str,
)
def test_groups_of_three_against_a_cache_whose_end_is_unwritten(tiles, splits, dim):
    random = np.random.default_rng(3)
    dtype = np.float32 if isinstance(tiles, FloatTiles | Tf32Tiles) else tc.bfloat16
    q = random.standard_normal((1, 6, 23, dim)).astype(dtype)
    k, v = random.standard_normal((2, 1, 2, 300, dim)).astype(dtype)
    k[:, :, 270:] = v[:, :, 270:] = np.nan
    arguments, rung = (q, k, v, True, None, 247, True), with_splits(tiles, splits)
    with tc.simulate():
        results = attention(*arguments, rung=rung, out=poisoned(q.shape, q.dtype))
    for result, expected in zip(results, attention.reference(*arguments), strict=True):
        check(result, expected)


@pytest.mark.skipif(tc.device().capability < 80, reason="TF32 needs sm_80")
def test_three_products_in_tf32_are_as_good_as_one_in_float32():
    q, k, v = np.random.default_rng(4).standard_normal((3, 1, 1, 200, 32), np.float32)
    q[..., 0], k[..., 7, 0], v[..., 9, 3] = 1, -np.inf, np.inf
    expected = attention.reference(q, k, v).values
    errors = []
    for tiles in (FloatTiles(64), Tf32Tiles(64, 64)):
        out = tc.to_numpy(attention(q, k, v, rung=with_splits(tiles, 1)))
        assert (out[..., 3] == np.inf).all()
        errors.append(np.linalg.norm(out[..., 4:] - expected[..., 4:]))
    assert errors[1] < 3 * errors[0]


@pytest.mark.parametrize(
    ("device", "sizes", "kernel", "grid"),
    [
        (VIRTUAL_H100, (1, 8, 8, 128, 16384, 128), "attention_split_wgmma", (8, 16, 1)),
        (VIRTUAL_H100, (16, 32, 8, 32, 2048, 128), "attention_split_wgmma", (128, 1, 1)),
        (VIRTUAL_H100, (1, 32, 8, 384, 8192, 128), "attention_split_wgmma", (64, 2, 1)),
        (VIRTUAL_H100, (1, 32, 8, 640, 8192, 128), "attention_persistent", (128, 1, 1)),
        (VIRTUAL_H100, (1, 32, 8, 4, 8192, 128), "decode_early_start", (1, 8, 8)),
        (VIRTUAL_H100, (64, 32, 8, 4, 100, 128), "attention_split_mma", (512, 1, 1)),
        (VIRTUAL_H100, (256, 8, 8, 49, 49, 64), "attention_cp_async", (2048, 1, 1)),
        (TURING, (1, 4, 2, 64, 16384, 256), "attention_split_mma", (8, 10, 1)),
    ],
)
def test_what_auto_chooses(device, sizes, kernel, grid):
    batch, heads, kv_heads, queries, keys, dim = sizes
    with plan(device) as launches:
        q = tc.empty((batch, heads, queries, dim), np.float16)
        cache = tc.empty((batch, kv_heads, keys, dim), np.float16)
        attention(q, cache, cache, causal=True, query_offset=keys - queries)
    assert (launches[0].entry.name, launches[0].grid) == (kernel, grid)
    assert not launches[0].entry.resources.spill_bytes
    assert "(C75" not in launches[0].entry.binary.log  # no wgmma was serialised


@pytest.mark.parametrize(
    ("device", "sizes", "kernel", "grid"),
    [
        (VIRTUAL_H100, (64, 1024, 1024, 64), "attention_split_tf32", (1024, 1, 1)),
        (ADA, (64, 1024, 1024, 64), "attention_split_float", (1024, 1, 1)),
        (VIRTUAL_H100, (8, 16, 8192, 64), "attention_split_float", (8, 16, 1)),
        (TURING, (64, 1024, 1024, 128), "attention_tiled", (1024, 1, 1)),
    ],
)
def test_what_auto_chooses_in_float32(device, sizes, kernel, grid):
    heads, queries, keys, dim = sizes
    with plan(device) as launches:
        cache = tc.empty((1, heads, keys, dim))
        attention(tc.empty((1, heads, queries, dim)), cache, cache)
    assert (launches[0].entry.name, launches[0].grid) == (kernel, grid)
    assert not launches[0].entry.resources.spill_bytes


@pytest.mark.gpu
@pytest.mark.parametrize(("queries", "dim"), [(7, 64), (100, 96), (41, 128), (60, 192), (90, 256)])
def test_a_chain_of_calls_against_pytorch(queries, dim):
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    q = torch.randn(2, queries, 12, dim, dtype=torch.float16, device="cuda").transpose(1, 2)
    k, v = torch.randn(2, 2, 3, 9001, dim, dtype=q.dtype, device="cuda")
    k[:, :, ::1000] *= 8  # so that the parts' maxima differ widely
    first, second = q.new_full((2, *q.shape), torch.nan)
    attention(q, k, v, True, None, 9001 - queries, out=first)
    attention(first, k, v, out=second)  # it starts early, and must wait for the merge
    seen = torch.ones(queries, 9001, dtype=torch.bool, device="cuda").tril(9001 - queries)
    for x, mask, out in [(q, seen, first), (first, None, second)]:
        expected = torch.nn.functional.scaled_dot_product_attention(
            x.float(), k.float(), v.float(), mask, enable_gqa=True
        )
        torch.testing.assert_close(out.float(), expected, atol=3e-3, rtol=2e-3)


@pytest.mark.gpu
@pytest.mark.parametrize(("keys", "dim"), [(8192, 128), (300, 256)])
def test_float32_sums_of_positive_terms_whose_roundings_cannot_cancel(keys, dim):
    q, k, v = np.random.default_rng(5).uniform(0.5, 1.5, (3, 1, 1, keys, dim)).astype(np.float32)
    arguments = (np.repeat(q[:, :, :128], 132, axis=1), k, v, False, None, 0, True)
    expected = attention.reference(q[:, :, :128], *arguments[1:])
    for result, wanted in zip(attention(*arguments), expected, strict=True):
        check(result[:, -1:], wanted)
