"""The int8 and fp8 GEMMs. fp8 codes here are small whole numbers, whose sums are exact anywhere."""

import math

import numpy as np
import pytest

import tcutils as tc
from tcutils.bench.peers import as_tensor
from tcutils.ops import Quantized, check, gemm, gemm_8bit, poisoned
from tcutils.runtime.devices import VIRTUAL_H100, Device
from tcutils.runtime.fallback import simulated_if
from tcutils.runtime.nvrtc import diagnostics
from tcutils.runtime.planning import plan

INT8, E4M3, E5M2 = np.dtype(np.int8), tc.float8_e4m3, tc.float8_e5m2
WIDEST = {name: gemm_8bit.ladder[name].with_tiles() for name in ("wgmma", "promoted")}


def codes(*shape, dtype=INT8):
    low, high = (-128, 128) if dtype == INT8 else (-3, 4)
    return np.random.default_rng(shape).integers(low, high, shape).astype(dtype)


def scaled(data, *scale_shape, zero_points=False):
    scale = np.random.default_rng(scale_shape).uniform(0.01, 0.02, scale_shape)
    zero_point = tc.asarray(codes(*scale_shape)) if zero_points else None
    scale, original = tc.asarray(scale, np.float32), np.dtype(np.float32)
    return Quantized(tc.asarray(data), data.dtype, scale, zero_point, None, None, original)


def exact(a, b):
    return a.astype(np.float64) @ b.astype(np.float64)


def able(rung, dtype):
    return simulated_if(gemm_8bit.ladder[rung].needs.unmet(dtype, tc.device()))


def planned(m, n, k, dtype=INT8, card=VIRTUAL_H100, scales=False, **options):
    with plan(card) as launches:
        a, w = (tc.empty((rows, k), dtype) for rows in (m, n))
        if scales:
            a, w = (
                Quantized(x, dtype, tc.empty((len(x), 1)), None, 0, None, tc.bfloat16)
                for x in (a, w)
            )
        gemm_8bit(a, w.T, **options)
    return launches


def names(launches):
    return [launch.entry.name for launch in launches]


def card(capability):
    return Device("gpu", "card", capability, 80, (64 if capability == 75 else 99) * 1024, 2**22)


@pytest.mark.parametrize("rung", gemm_8bit.rungs)
def test_each_rung_is_exact(rung):
    assert "exact" in gemm_8bit.verify(rung, (35, 79, 301))


@pytest.mark.parametrize(
    ("rung", "formats"),
    [
        ("mma", (E4M3, E5M2)),
        ("wgmma", (E5M2, E4M3)),
        ("skinny", (E4M3, E5M2)),
        ("swapped", (E4M3, E5M2)),
    ],
)
def test_the_formats_of_fp8_mix(rung, formats):
    a, b = codes(40, 160, dtype=formats[0]), codes(160, 8, dtype=formats[1])
    with able(rung, E4M3):
        result = gemm_8bit(a, b, rung=rung)
    assert np.array_equal(tc.to_numpy(result), exact(a, b))


@pytest.mark.parametrize("k", [16, 656])
def test_blocks_go_on_from_tile_to_tile_with_results_in_32_bits(k):
    a, w = codes(200, k), codes(520, k)
    with tc.simulate(sm_count=2):
        result = gemm_8bit(a, w.T, rung=WIDEST["wgmma"], out=poisoned((200, 520), np.int32))
    check(result, exact(a, w.T))


def test_promotion_covers_both_halves_of_every_wide_tile():
    a, w = scaled(codes(200, 272, dtype=E4M3), 200, 1), scaled(codes(520, 272, dtype=E4M3), 520, 1)
    with tc.simulate(sm_count=2):
        result = gemm_8bit(a, w.T, out_dtype=tc.bfloat16, rung=WIDEST["promoted"])
    check(result, gemm.reference(a.values(), w.values().T))


@pytest.mark.parametrize(
    ("sizes", "m", "k", "dtype"),
    [
        ({"BN": 224, "kBlocks": 2}, 300, 272, tc.bfloat16),  # in halves, and one tile is idle
        ({"BM": 192, "BN": 80, "kParts": 2}, 100, 1100, np.float32),  # five steps, and four
        ({"BN": 144, "kParts": 2}, 130, 48, tc.bfloat16),  # one step cannot be halved
    ],
)
def test_fitted_tiles_in_a_batch(sizes, m, k, dtype):
    a, w = scaled(codes(2, m, k, dtype=E4M3), 2, m, 1), scaled(codes(232, k, dtype=E4M3), 232, 1)
    with able("fitted", E4M3):
        rung = gemm_8bit.ladder["fitted"].with_tiles(**sizes)
        result = gemm_8bit(a, w.T, out_dtype=dtype, rung=rung, out=poisoned((2, m, 232), dtype))
    check(result, gemm.reference(a.values(), w.values().T))


@pytest.mark.parametrize(
    ("sizes", "m", "n", "sms"),
    [
        ({"BM": 64, "BN": 80, "kBlocks": 2}, 200, 168, 4),  # side by side, and one is outside
        ({"BM": 64, "BN": 64, "kBlocks": 4}, 100, 136, 16),  # one above the other
        ({"BM": 64, "BN": 48}, 20, 200, 2),  # with rows of zeros, which must last
    ],
)
def test_fitted_blocks_go_on_from_tile_to_tile(sizes, m, n, sms):
    a, w = (scaled(codes(rows, 272, dtype=E4M3), rows, 1) for rows in (m, n))
    rung = gemm_8bit.ladder["fitted"].with_tiles(**sizes)
    with tc.simulate(sm_count=sms):
        out = poisoned((m, n), tc.bfloat16)
        result = gemm_8bit(a, w.T, out_dtype=tc.bfloat16, rung=rung, out=out)
    check(result, gemm.reference(a.values(), w.values().T))


@pytest.mark.parametrize(("m", "n", "sms"), [(13, 79, 132), (150, 40, 6), (20, 300, 2)])
def test_swapped_operands_keep_each_line_with_its_scale(m, n, sms):
    """These have k in four parts, in two, and whole."""
    a, w = (scaled(codes(rows, 1300, dtype=E4M3), rows, 1) for rows in (m, n))
    with tc.simulate(sm_count=sms):
        result = gemm_8bit(a, w.T, rung="swapped", out=poisoned((m, n)))
    check(result, gemm.reference(a.values(), w.values().T))


@pytest.mark.parametrize("k", [16384, 16400])
def test_a_split_sum_is_exact_beyond_the_digits_of_a_float(k):
    a, w = (codes(rows, k) % 32 + 96 for rows in (4, 8))
    assert names(planned(4, 8, k))[-1] == "add_parts"
    assert exact(a, w.T).min() > 2**27
    check(gemm_8bit(a, w.T), exact(a, w.T))


def test_int32_holds_every_sum_of_fewer_than_2_to_the_17_terms_and_then_wraps():
    a = np.full((4, 2**17), -128, np.int8)
    a[0, 0] = 0
    result = tc.to_numpy(gemm_8bit(a, np.concatenate([a, a]).T))
    assert (result[0, 1], result[1, 1]) == (2**31 - 2**14, -(2**31))


@pytest.mark.parametrize("sides", [(True, False), (False, True), (True, True)])
def test_zero_points_with_a_batch_on_one_side(sides):
    a = scaled(codes(2, 5, 41), 2, 5, 1, zero_points=sides[0])
    b = scaled(codes(41, 12), 1, 1, zero_points=sides[1])
    check(gemm_8bit(a, b), gemm_8bit.reference(a, b))


def test_zero_points_cancel_exactly():
    """The raw sums are too large for a float to hold, and the true product is 0."""
    b = scaled(np.abs(codes(4000, 12) // 2) + 63, 1, 1)
    a = scaled(np.full((2, 5, 4000), -127, np.int8), 2, 5, 1, zero_points=True)
    a.zero_point.fill(-127)
    assert not tc.to_numpy(gemm_8bit(a, b)).any()


def test_scales_for_each_matrix_come_before_the_rest_of_the_epilogue():
    a, b = scaled(codes(3, 5, 48), 3, 1, 1), codes(48, 12)
    c, bias = (np.random.default_rng(0).standard_normal(s, np.float32) for s in [(3, 5, 12), 12])
    expected, out = gemm_8bit.reference(a, b, c, 0.5, 2, bias, "relu"), tc.asarray(c)
    assert gemm_8bit(a, b, out, 0.5, 2, bias, "relu", out=out) is out
    check(out, expected)


def test_a_product_that_is_cut_in_two_keeps_each_line_with_its_scale():
    a, w = scaled(codes(608, 512), 608, 1), scaled(codes(576, 512), 576, 1)
    with tc.simulate(sm_count=2) as run:
        result = gemm_8bit(a, w.T)
    assert len(run.launches) == 2
    check(result, gemm_8bit.reference(a, w.T))


def test_any_strides_and_an_out_that_overlaps():
    memory = tc.asarray(codes(8, 32))
    a, b, out = memory[::-1, ::2], memory[:, :16].T, memory.view(np.int32).T
    expected = exact(tc.to_numpy(a), tc.to_numpy(b))
    check(gemm_8bit(a, b, out=out), expected)


@pytest.mark.parametrize("shape", [(0, 8, 16), (4, 0, 16), (35, 79, 0)])
def test_empty_products(shape):
    m, n, k = shape
    check(gemm_8bit(codes(m, k), codes(k, n)), np.zeros((m, n)))


def test_nan_and_infinity_reach_only_their_own_lines():
    a, b = codes(40, 160, dtype=E4M3), codes(160, 8, dtype=E5M2)
    a[1, 3], b[5, 2] = np.nan, np.inf
    with able("skinny", E4M3), np.errstate(invalid="ignore"):
        check(gemm_8bit(a, b), exact(a, b), equal_nan=True)


def test_gemm_hands_over_what_can_be_multiplied_as_codes():
    a, b = codes(4, 16), codes(16, 8)
    check(gemm(a, b), exact(a, b))
    per_row, along_k = scaled(a, 4, 1), scaled(b, 16, 1)
    assert gemm_8bit.takes(per_row, scaled(b, 1, 8), "auto")
    for other in (along_k, scaled(b.astype(E4M3), 1, 1), tc.empty((16, 8))):
        assert not gemm_8bit.takes(per_row, other, "auto")
    assert not gemm_8bit.takes(tc.empty((4, 16)), tc.empty((16, 8)), "skinny")


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        (lambda: {"b": np.ones((16, 8), np.float32)}, TypeError, "b is float32"),
        (lambda: {"b": codes(15, 8)}, ValueError, "15 rows"),
        (lambda: {"alpha": 2}, TypeError, "float out_dtype"),
        (lambda: {"activation": "relu"}, TypeError, "float out_dtype"),
        (lambda: {"a": scaled(codes(4, 16), 1, 1), "out_dtype": np.int32}, TypeError, "not int32"),
        (lambda: {"b": codes(16, 8, dtype=E4M3)}, tc.Unsupported, "no instruction multiplies"),
        (lambda: {"b": scaled(codes(16, 8), 16, 1)}, tc.Unsupported, "scales of b change along k"),
        (lambda: {"rung": "promoted"}, tc.Unsupported, "not int8"),
    ],
)
def test_bad_arguments(change, error, message):
    with pytest.raises(error, match=message):
        gemm_8bit(**{"a": codes(4, 16), "b": codes(16, 8), **change()})


@pytest.mark.parametrize(("capability", "dtype"), [(75, INT8), (89, E4M3), (120, E5M2)])
def test_other_cards_take_mma(capability, dtype):
    assert names(planned(4096, 4096, 4096, dtype, card(capability))) == ["gemm_mma"]


@pytest.mark.parametrize(("m", "n", "rung"), [(16, 14336, "skinny"), (32, 14336, "wgmma")])
def test_tiles_take_over_from_a_few_rows(m, n, rung):
    assert names(planned(m, n, 4096)) == [f"gemm_{rung}"]


@pytest.mark.parametrize(
    ("shape", "rung", "blocks"),
    [
        ((8, 14336, 4096), "skinny", 896),
        ((16, 14336, 4096), "swapped", 224),
        ((12, 768, 1024), "skinny", 48),
        ((4096, 48, 4096), "swapped", 128),
        ((40, 30000, 2048), "swapped", 235),
        ((16, 256, 65536), "skinny", 256),
        ((192, 4096, 4096), "fitted", 128),
        ((256, 14336, 4096), "fitted", 128),
        ((1536, 1536, 2048), "fitted", 128),
        ((4096, 192, 4096), "fitted", 128),
        ((640, 8192, 1024), "fitted", 130),  # each has two tiles
        ((256, 32768, 512), "promoted", 128),
        ((4096, 4096, 4096), "promoted", 128),
        ((128, 128, 65536), "promoted", 64),
    ],
)
def test_what_auto_takes_for_fp8(shape, rung, blocks):
    first = planned(*shape, E4M3)[0]
    assert (first.entry.name, math.prod(first.grid)) == (f"gemm_{rung}", blocks)
    assert diagnostics(first.entry.binary.log) == ""


def test_a_card_without_fp8_is_told_why():
    with pytest.raises(tc.Unsupported, match="needs sm_89, and the card is sm_86"):
        planned(64, 64, 64, E4M3, card(86))


@pytest.mark.parametrize(
    ("dtype", "scales", "rung"),
    [(INT8, False, "wgmma"), (INT8, True, "wgmma"), (E4M3, True, "promoted")],
)
def test_auto_takes_the_accurate_rung_and_it_compiles_cleanly(dtype, scales, rung):
    (launch,) = planned(4096, 4096, 4096, dtype, scales=scales)
    assert launch.entry.name == f"gemm_{rung}"
    assert (launch.entry.resources.spill_bytes, diagnostics(launch.entry.binary.log)) == (0, "")


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", [INT8, E4M3])
@pytest.mark.parametrize(
    "shape",
    [
        (4100, 2056, 1040),
        (7, 9000, 4100),
        (21, 1000, 4100),
        (4000, 50, 2064),
        (250, 14000, 2064),
        (1530, 1500, 1200),
        (4090, 190, 4100),
        (630, 8200, 1040),
        (760, 770, 8200),
        (100, 72, 70000),
    ],
)
def test_large_products_equal_pytorch(shape, dtype):
    torch = pytest.importorskip("torch")
    if reason := gemm_8bit.ladder["mma"].needs.unmet(dtype, tc.device()):
        pytest.skip(reason)
    (m, n, k), largest = shape, 127 if dtype == INT8 else 3
    a, w = tc.empty((m, k), dtype), tc.empty((n, k), dtype)
    for x in (a, w):
        as_tensor(x).copy_(torch.randint(-largest, largest + 1, x.shape, device="cuda").float())
    expected = as_tensor(a).double() @ as_tensor(w).double().T
    assert torch.equal(as_tensor(gemm_8bit(a, w.T)).double(), expected)


@pytest.mark.gpu
@pytest.mark.parametrize(("rung", "fast"), [("promoted", False), ("wgmma", True)])
def test_fp8_sums_lose_what_those_of_cublaslt_lose(rung, fast):
    torch = pytest.importorskip("torch")
    if reason := gemm_8bit.ladder[rung].needs.unmet(E4M3, tc.device()):
        pytest.skip(reason)
    a, w = (64 * torch.rand(2, 256, 1024, device="cuda")).to(torch.float8_e4m3fn)
    one = torch.ones(1, device="cuda")
    expected = torch._scaled_mm(a, w.T, one, one, out_dtype=torch.float32, use_fast_accum=fast)
    assert torch.equal(as_tensor(gemm_8bit(a, w.T, rung=rung)), expected)


@pytest.mark.gpu
@pytest.mark.parametrize("rows", [8, 128])
def test_a_long_positive_fp8_sum_is_within_the_reference(rows):
    if reason := gemm_8bit.ladder["mma"].needs.unmet(E4M3, tc.device()):
        pytest.skip(reason)
    a, w = (np.random.default_rng(n).uniform(0, 448, (n, 8192)).astype(E4M3) for n in (rows, 64))
    check(gemm_8bit(a, w.T), gemm_8bit.reference(a, w.T))


@pytest.mark.gpu
def test_a_graph_replays_a_chain_with_its_workspaces():
    x, w = np.random.default_rng(0).random((300, 520), np.float32), scaled(codes(520, 520), 1, 520)
    with tc.Stream() as stream:
        source, out = tc.asarray(x), poisoned((300, 520))

        def layer():
            quantised = tc.ops.quantize(source, np.int8, zero_point=None, axis=0)
            gemm(quantised, w, out=out)
            return quantised

        layer()
        stream.begin_capture()
        quantised = layer()
        graph = stream.end_capture()
        source.set(x[::-1].copy())
        graph.launch()
        check(out, gemm_8bit.reference(quantised, w))
