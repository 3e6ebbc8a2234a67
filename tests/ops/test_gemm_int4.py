"""Products with int4 weights, and what `tc.ops.gemm` does with any quantised operand."""

import dataclasses

import numpy as np
import pytest

import tcutils as tc
from tcutils.ops import Epilogue, Expected, Quantized, check, gemm, gemm_int4, poisoned, quantize
from tcutils.runtime.devices import VIRTUAL_H100
from tcutils.runtime.nvrtc import diagnostics
from tcutils.runtime.planning import plan

PLACE = """struct Place {
  __device__ float operator()(float sum, int batch, int row, int col) const {
    return sum + 100 * batch + 10 * row + col % 3;
  }
};"""


def normal(*shape, dtype=tc.bfloat16):
    return np.random.default_rng(shape).standard_normal(shape).astype(dtype)


def weights(n, k, dtype=tc.bfloat16, group=32):
    return quantize(normal(n, k, dtype=dtype), tc.int4, group=group).T


def launches_of(m, n, k, dtype=tc.bfloat16, group=128, capability=90):
    with plan(dataclasses.replace(VIRTUAL_H100, capability=capability)) as launches:
        words, scales = tc.empty((n, k // 8), np.uint32), tc.empty((k // group, n), dtype)
        w = Quantized(words, tc.int4, scales.T, None, 1, group, np.dtype(dtype))
        gemm(tc.empty((m, k), dtype), w.T)
    return launches


@pytest.mark.parametrize("rung", gemm_int4.rungs)
def test_every_rung(rung):
    gemm_int4.verify(rung)
    rows = 2 if rung in ("plain", "bit_tricks") else 35  # more than one block's
    gemm_int4.verify(rung, (rows, 37, 2240), np.float16, group=64, zero_point=None)


@pytest.mark.parametrize(
    ("rung", "shape", "group"),
    [
        ("mma", (1, 1, 32), 32),
        ("mma", (8, 24, 4224), 96),
        ("shared_x", (1, 1, 32), 32),
        ("shared_x", (16, 200, 3712), 128),
    ],
)
def test_the_least_product_and_many_turns(rung, shape, group):
    gemm_int4.verify(rung, shape, group=group)


@pytest.mark.parametrize(
    ("rung", "shape"),
    [
        ("mma", (7, 200, 160)),
        ("mma", (17, 200, 160)),
        ("shared_x", (9, 180, 64)),
        ("shared_x", (2, 220, 2080)),
    ],
)
def test_wide_blocks(rung, shape):
    with tc.simulate(sm_count=2):
        gemm_int4.verify(rung, shape)


def test_float32():
    gemm_int4.verify(dtype=np.float32)


def test_a_batch_with_every_step_of_the_epilogue():
    x, w, c, bias = normal(3, 2, 64), weights(40, 64), normal(2, 40, dtype=np.float32), normal(40)
    got = gemm(x, w, c, 0.5, -2, bias, "relu", Epilogue(PLACE, "Place"), np.float32)
    before = gemm.reference(x, w, c, 0.5, -2, bias, "relu")
    batch, row, col = np.indices(got.shape)
    added = 100 * batch + 10 * row + col % 3
    check(got, Expected(before.values + added, before.magnitude + added, before.terms))


def test_views_and_an_out_that_is_the_input():
    w, x = weights(64, 64), tc.asarray(normal(3, 129))[:, 1::2]
    check(gemm(x, w, out=poisoned((64, 3), tc.bfloat16).T), expected := gemm.reference(x, w))
    x = tc.asarray(np.ascontiguousarray(tc.to_numpy(x)))
    check(gemm(x, w, out=x), expected)


def test_scales_stored_the_other_way_round():
    w, x = weights(40, 64).T, normal(3, 64)
    w = dataclasses.replace(w, scale=tc.asarray(np.ascontiguousarray(tc.to_numpy(w.scale)))).T
    check(gemm(x, w), gemm.reference(x, w))


def test_nothing_to_add_up():
    assert gemm(normal(0, 32), weights(8, 32)).shape == (0, 8)
    assert gemm(normal(9, 2048), weights(0, 2048)).shape == (9, 0)
    assert not tc.to_numpy(gemm(normal(3, 0), weights(8, 0))).any()
    x = np.full((3, 32), np.nan, tc.bfloat16)
    assert not tc.to_numpy(gemm(x, weights(8, 32), alpha=0)).any()


@pytest.mark.parametrize("rung", gemm_int4.rungs[1:])
def test_nan_stays_in_its_row_or_column(rung):
    x, w = normal(3, 160), normal(40, 160)
    x[2, -1] = w[-1, -1] = np.nan
    with gemm_int4._able_to_run(rung, tc.bfloat16):
        got = gemm(x, q := quantize(w, tc.int4, group=32).T, rung=rung)
    check(got, gemm.reference(x, q), equal_nan=True)
    assert np.isnan(tc.to_numpy(got)).sum() == 40 + 2


def test_gemm_dequantises_what_no_kernel_takes():
    x, w = normal(9, 32, dtype=np.float32), normal(32, 32, dtype=np.float32)
    for a, b in [
        (x, quantize(w, tc.int4, group=32).T),  # too many rows
        (x[:1], quantize(w, tc.int4, group=32)),  # groups along n
        (x[:1], weights(32, 32)),  # another dtype
        (x, quantize(w, np.int8, axis=1)),
        (quantize(x, np.int8, group=16), quantize(w, np.int8)),
    ]:
        check(gemm(a, b), gemm.reference(a, b))


def test_refusals():
    x, w = normal(2, 96), weights(32, 96)
    with pytest.raises(TypeError, match="takes b from quantize"):
        gemm_int4(x, normal(96, 8))
    with pytest.raises(ValueError, match="96 columns, but b has 32 rows"):
        gemm(x, w.T)
    with pytest.raises(tc.Unsupported, match="groups along k"):
        gemm(x[:, :32], w.T, rung="plain")
    with pytest.raises(tc.Unsupported, match="quantised from bfloat16"):
        gemm_int4(x.astype(np.float16), w)
    with pytest.raises(tc.Unsupported, match="not 96"), tc.simulate():
        gemm(x, weights(32, 96, group=96), rung="shared_x")


@pytest.mark.parametrize(
    ("shape", "options", "first"),
    [
        ((1, 14336, 4096), {}, "int4_shared_x"),
        ((8, 14336, 4096), {}, "int4_shared_x"),
        ((8, 28672, 4096), {}, "int4_mma"),  # whose rings would have only two stages
        ((16, 14336, 4096), {}, "int4_shared_x"),
        ((16, 14336, 4096), {"group": 256}, "int4_mma"),
        ((16, 1536, 576), {"group": 64}, "int4_mma"),
        ((9, 32, 128), {"dtype": np.float32}, "decode_int4"),
        ((32, 14336, 4096), {"capability": 120}, "int4_mma"),
        ((1, 14336, 4096), {"capability": 75, "dtype": np.float16}, "int4_mma"),
        ((1, 14336, 4096), {"capability": 75}, "int4_bit_tricks"),
    ],
)
def test_what_auto_launches(shape, options, first):
    entry = launches_of(*shape, **options)[0].entry
    assert entry.name == first
    assert (diagnostics(entry.binary.log), entry.resources.spill_bytes) == ("", 0)


@pytest.mark.parametrize(("n", "per_sm"), [(14336, 1), (28672, 2)])
def test_an_sm_has_room_for_no_more_than_its_share_of_blocks(n, per_sm):
    (launch,) = launches_of(1, n, 4096)
    assert 228 * 1024 // (launch.shared_bytes + 1024) == per_sm


def test_graphs_on_two_streams_with_weights_made_just_before():
    jobs = [
        (tc.Stream(), tc.asarray(normal(m, 128)), tc.asarray(normal(8 * m, 128))) for m in (2, 3)
    ]
    results = []
    for stream, x, w in jobs:
        with stream:
            stream.begin_capture()
            q = quantize(w, tc.int4, group=32).T
            results.append((gemm(x, q), x, q, graph := stream.end_capture()))
            graph.launch()
    tc.synchronize()
    for got, x, q, _ in results:
        check(got, gemm.reference(x, q))


@pytest.mark.gpu
@pytest.mark.parametrize("m", [1, 8, 40])
def test_many_waves(m):
    gemm_int4.verify("shared_x" if m > 8 else "mma", (m, 40_008, 160))


@pytest.mark.gpu
def test_against_pytorch():
    torch = pytest.importorskip("torch")
    if tc.device().capability < 80:
        pytest.skip("PyTorch's kernel needs sm_80")
    x = torch.from_numpy(normal(3, 512, dtype=np.float32)).cuda().bfloat16()
    w = quantize(normal(64, 512), tc.int4)
    nibbles = torch.from_numpy(w.codes() + 8).cuda().to(torch.uint8)
    packed = torch._convert_weight_to_int4pack(nibbles[:, ::2] << 4 | nibbles[:, 1::2], 8)
    scales = torch.from_numpy(tc.to_numpy(w.scale).T.astype(np.float32)).cuda().bfloat16()
    both = torch.stack([scales, torch.zeros_like(scales)], dim=2).contiguous()
    theirs = torch._weight_int4pack_mm(x, packed, 128, both)
    check(theirs, gemm.reference(x, w.T))
    torch.testing.assert_close(gemm(x, w.T, out=torch.empty_like(theirs)), theirs)
