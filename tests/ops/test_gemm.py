"""Every rung, on whichever device is at hand."""

import dataclasses
import shutil

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tcutils as tc
from tcutils.ops import Mismatch, check, gemm, poisoned
from tcutils.ops.gemm_rung import Layout
from tcutils.paths import KERNELS
from tcutils.runtime.fallback import simulated_if

RUNGS = list(gemm.ladder.values())
# These differ from rung 17 only in what the tests of shapes reach. Each variant costs a compile.
ON_THE_WAY = ("warp_specialized", "persistent", "tma_store", "clusters", "deferred_store")
DISTINCT = [rung for rung in RUNGS if rung.name not in ON_THE_WAY]
DTYPES = [np.dtype(np.float32), np.dtype(np.float16), tc.bfloat16]


def each(rungs):
    return pytest.mark.parametrize("rung", rungs, ids=lambda rung: rung.name)


def usual_dtype(rung):
    return next(iter(rung.needs.dtypes))


def random(*shape, dtype=np.float32, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(dtype)


def able_to_run(rung, dtype):
    return simulated_if(rung.needs.unmet(np.dtype(dtype), tc.device()))


def stored_transposed(host):
    return tc.asarray(np.ascontiguousarray(host.swapaxes(-1, -2))).swapaxes(-1, -2)


def check_product(rung, m, n, k, dtype=None):
    """The result lies inside a poisoned frame, so that a stray store shows on a GPU too."""
    dtype = dtype or usual_dtype(rung)
    a, b = random(m, k, dtype=dtype), random(k, n, dtype=dtype, seed=1)
    frame = poisoned((m + 2, n + 16), dtype)
    with able_to_run(rung, dtype):
        gemm(a, b, rung=rung, out=frame[1 : m + 1, 8 : n + 8])
    host = tc.to_numpy(frame)
    check(host[1 : m + 1, 8 : n + 8], gemm.reference(a, b))
    assert np.count_nonzero(~np.isnan(host)) == m * n


class TestShapes:
    @each(RUNGS)
    def test_awkward(self, rung):
        assert "right on 35 × 79 × 19" in gemm.verify(rung)

    @each(RUNGS)
    @pytest.mark.parametrize(
        "shape", [(1, 1, 1), (1, 9, 70), (9, 1, 3), (5, 7, 1), (0, 3, 4), (3, 0, 4), (3, 4, 0)]
    )
    def test_dimensions_of_zero_and_one(self, rung, shape):
        check_product(rung, *shape)

    @each(RUNGS)
    def test_every_tiling_with_several_ragged_tiles(self, rung):
        tilings = rung.tilings if rung in DISTINCT else rung.tilings[:1]
        for tiles in tilings[:: 1 if len(tilings) < 20 else 41]:  # each costs a compile
            k = 40 if usual_dtype(rung) == np.float32 else 64 * tiles.get("kStages", 2) + 72
            m, n = tiles.get("BM", 32) + 9, tiles.get("BN", 32) + 24
            check_product(rung.with_tiles(**tiles), m, n, k)

    @each(RUNGS)
    @settings(max_examples=4)
    @given(m=st.integers(1, 150), n=st.integers(1, 150), k=st.integers(1, 100))
    def test_random(self, rung, m, n, k):
        check_product(rung, m, n, k)

    @each([rung for rung in RUNGS if rung.needs.hopper_only and "kBand" in rung.tilings[0]])
    def test_persistent_blocks_wrap_over_bands_and_batches(self, rung):
        a, b = random(2, 150, 72, dtype=tc.bfloat16), random(2, 72, 136, dtype=tc.bfloat16)
        rows = min(tiles["BM"] for tiles in rung.tilings)
        with tc.simulate(sm_count=4) as run:
            result = gemm(a, b, rung=rung.with_tiles(BM=rows, BN=64, kStages=3, kBand=2))
        assert run.launches[-1].grid == (4, 1, 1)
        check(result, gemm.reference(a, b))


class TestOperands:
    @each(RUNGS)
    def test_alpha_beta_and_a_batch(self, rung):
        dtype = usual_dtype(rung)
        a, b, c = (random(3, *shape, dtype=dtype) for shape in ((20, 24), (24, 40), (20, 40)))
        on_device = tc.asarray(c)
        with able_to_run(rung, dtype):
            result = gemm(a, b, on_device, alpha=-0.5, beta=2, rung=rung)
            check(result, gemm.reference(a, b, c, -0.5, 2))
            assert np.array_equal(tc.to_numpy(on_device), c)
            gemm(a, b[0], on_device, beta=1, rung=rung, out=on_device)
            check(on_device, gemm.reference(a, b[0], c, 1, 1))

    @each(RUNGS)
    def test_nan_in_c_does_not_leak_when_beta_is_zero(self, rung):
        dtype = usual_dtype(rung)
        a, b = random(8, 16, dtype=dtype), random(16, 24, dtype=dtype)
        c = poisoned((8, 24), dtype)
        with able_to_run(rung, dtype):
            check(gemm(a, b, c, beta=0.0, rung=rung, out=c), gemm.reference(a, b))

    @each(RUNGS)
    def test_nan_and_infinity_stay_in_their_row_and_column(self, rung):
        dtype = usual_dtype(rung)
        a, b = np.ones((8, 24), dtype), np.ones((24, 16), dtype)
        a[7, 23], b[23, 15] = np.nan, np.inf
        expected = np.full((8, 16), 24.0)
        expected[:, 15], expected[7] = np.inf, np.nan
        with able_to_run(rung, dtype):
            result = tc.to_numpy(gemm(a, b, rung=rung))
        assert np.array_equal(result.astype(np.float64), expected, equal_nan=True)

    @each(DISTINCT)
    @pytest.mark.parametrize("transposed", ["a", "b", "ab"])
    def test_transposed(self, rung, transposed):
        dtype = usual_dtype(rung)
        a, b = random(72, 80, dtype=dtype), random(80, 136, dtype=dtype)
        x = stored_transposed(a) if "a" in transposed else a
        y = stored_transposed(b) if "b" in transposed else b
        with able_to_run(rung, dtype):
            check(gemm(x, y, rung=rung), gemm.reference(a, b))

    @each([rung for rung in DISTINCT if usual_dtype(rung) != np.float32] + RUNGS[6:7])
    def test_float16(self, rung):
        check_product(rung, 40, 56, 72, np.float16)

    def test_the_instructions_that_sm_75_uses(self, tmp_path):
        shutil.copytree(KERNELS / "gemm", tmp_path, dirs_exist_ok=True)
        header = shutil.copytree(KERNELS / "core", tmp_path / "core") / "mma.cuh"
        header.write_text(header.read_text().replace("__CUDA_ARCH__ >= 800", "0"))
        rung = dataclasses.replace(gemm.ladder["mma"], source=str(tmp_path / "09_mma.cu"))
        with tc.simulate() as run:
            gemm.verify(rung, dtype=np.float16)
        assert "m16n8k8" in run.launches[-1].entry.binary.ptx


class TestAuto:
    @pytest.mark.parametrize("dtype", DTYPES, ids=str)
    @pytest.mark.parametrize(
        "view",
        [
            lambda x: x[1:25, 3:27],
            lambda x: x[:48:2, :48:2],
            lambda x: x[23::-1, 23::-1],
            lambda x: x[:24, 8:32].T,
        ],
        ids=["offset", "stepped", "reversed", "transposed"],
    )
    def test_any_strides(self, dtype, view):
        a, b, c = (random(48, 48, dtype=dtype, seed=seed) for seed in range(3))
        out = view(poisoned((48, 48), dtype))
        assert gemm(*(view(tc.asarray(x)) for x in (a, b, c)), beta=1, out=out) is out
        check(out, gemm.reference(view(a), view(b), view(c), beta=1))

    @pytest.mark.parametrize("c_shape", [(), (7,), (5, 1), (5, 7), (2, 1, 7)])
    def test_broadcasting(self, c_shape):
        a, b, c = random(1, 5, 3), random(2, 3, 7), random(*c_shape)
        check(gemm(a, b, c, beta=3), gemm.reference(a, b, c, beta=3))

    @pytest.mark.parametrize("batches", [((), (1,)), ((1,), ()), ((3,), (1,)), ((1,), (0,))])
    def test_batch_shapes_are_numpys(self, batches):
        a, b = random(*batches[0], 2, 4), random(*batches[1], 4, 4)
        check(gemm(a, b), gemm.reference(a, b))

    @pytest.mark.parametrize("dtype", DTYPES, ids=str)
    def test_out_may_be_an_input(self, dtype):
        host = random(72, 72, dtype=dtype)
        x = tc.asarray(host)
        check(gemm(x, x, x.T, beta=1, out=x), gemm.reference(host, host, host.T, beta=1))

    @pytest.mark.parametrize(("dtype", "out_dtype"), [DTYPES[2::-2], DTYPES[:2], DTYPES[1:]])
    def test_out_dtype(self, dtype, out_dtype):
        a, b = random(16, 200, dtype=dtype), random(200, 24, dtype=dtype)
        result = gemm(a, b, out_dtype=out_dtype)
        assert result.dtype == out_dtype
        check(result, gemm.reference(a, b))

    def test_with_no_product_only_c_remains(self):
        c, nans = random(3, 4), np.full((4, 4), np.nan, np.float32)
        check(gemm(random(3, 0), random(0, 4), c, beta=2), 2 * c)
        check(gemm(nans[:3], nans, c, alpha=0, beta=2), 2 * c)

    @pytest.mark.parametrize("dtype", DTYPES[::2], ids=str)
    def test_a_product_too_large_for_one_grid_is_split(self, dtype, monkeypatch):
        monkeypatch.setattr("tcutils.ops.gemm_operator.PIECE", (2, 16, 16))
        a, b, c = (random(*shape, dtype=dtype) for shape in ((3, 17, 8), (8, 24), (17, 1)))
        check(gemm(a, b, c, beta=1), gemm.reference(a, b, c, beta=1))

    @pytest.mark.parametrize("dtype", DTYPES[::2], ids=str)
    @pytest.mark.parametrize("size", [16, 13])
    def test_repeated_calls_on_the_same_memory(self, dtype, size):
        x, out = tc.empty((size, size), dtype), tc.empty((size, size), dtype)
        for seed, (alpha, flip) in enumerate([(1, False), (1, False), (2, False), (2, True)] * 2):
            x.set(host := random(size, size, dtype=dtype, seed=seed))
            gemm(x, x.T if flip else x, alpha=alpha, out=out)
            check(out, gemm.reference(host, host.T if flip else host, alpha=alpha))

    def test_a_repeated_call_sees_an_edited_header(self, tmp_path, monkeypatch):
        source = (KERNELS / "gemm/01_naive.cu").read_text().replace("a * b", "FACTOR * a * b")
        (tmp_path / "rung.cu").write_text(f'#include "factor.cuh"\n{source}')
        rung = dataclasses.replace(gemm.ladder["naive"], source=str(tmp_path / "rung.cu"))
        x, out = tc.asarray([[1]], np.float32), tc.empty((1, 1))
        monkeypatch.setattr("time.time_ns", lambda: 2**63)  # as if the edits were long ago
        for factor in (2, 3):
            (tmp_path / "factor.cuh").write_text(f"#define FACTOR {factor}")
            assert [gemm(x, x, rung=rung, out=out).item() for _ in range(3)] == [factor] * 3

    def test_a_graph_keeps_the_workspace(self):
        a, b = random(9, 13, dtype=np.float16), random(13, 11, dtype=np.float16)
        x, y, out = tc.asarray(a), tc.asarray(b), poisoned((9, 11), np.float16)
        gemm(x, y)
        with tc.Stream() as stream:
            stream.begin_capture()
            gemm(x, y, out=out)
            graph = stream.end_capture()
            bystanders = [tc.zeros(64) for _ in range(4)]
            graph.launch()
            check(out, gemm.reference(a, b))
            assert not any(tc.to_numpy(array).any() for array in bystanders)

    @pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
    def test_pytorch_tensors(self, dtype):
        torch = pytest.importorskip("torch")
        on_gpu = tc.device().kind == "gpu" and torch.cuda.is_available()
        options = {"dtype": getattr(torch, dtype), "device": "cuda" if on_gpu else "cpu"}
        a, w = torch.randn(24, 40, **options), torch.randn(16, 40, **options, requires_grad=True)
        out = torch.empty(24, 16, **options) if on_gpu else None
        check(gemm(a, w.T, out=out), gemm.reference(a, w.T))


class TestErrors:
    @pytest.mark.parametrize(
        ("changes", "error", "message"),
        [
            ({"b": random(5, 2)}, ValueError, "a has 4 columns, but b has 5 rows"),
            ({"b": random(4)}, ValueError, "b must be a matrix"),
            ({"a": random(2, 3, 4), "b": random(3, 4, 2)}, ValueError, "batch of 2 and b of 3"),
            ({"b": random(4, 2, dtype=np.float16)}, TypeError, "a is float32 and b is float16"),
            ({"a": np.ones((3, 4))}, TypeError, "a is float64"),
            ({"beta": 1}, ValueError, "no c"),
            ({"alpha": "2"}, TypeError, "alpha must be a real number"),
            ({"c": random(2, 3)}, ValueError, "does not broadcast"),
            ({"c": random(2, 3, 2)}, ValueError, "does not broadcast"),
            ({"c": np.ones((3, 2))}, TypeError, "c is float64"),
            ({"out": random(3, 2)}, TypeError, "device memory"),
            ({"out_dtype": np.int32}, TypeError, "not int32"),
            ({"rung": "fastest"}, ValueError, "no rung 'fastest'.*naive"),
            ({"rung": "wmma"}, tc.Unsupported, "takes bfloat16 or float16, not float32"),
        ],
    )
    def test_bad_arguments(self, changes, error, message):
        with pytest.raises(error, match=message):
            gemm(**{"a": random(3, 4), "b": random(4, 2), **changes})

    @pytest.mark.parametrize(("sizes", "message"), [({"TILE": 0}, "positive"), ({"BM": 8}, "TILE")])
    def test_bad_tile_sizes(self, sizes, message):
        with pytest.raises(ValueError, match=message):
            gemm.ladder["tiled"].with_tiles(**sizes)

    def test_a_wrong_out(self):
        with pytest.raises(ValueError, match=r"out has shape \(2, 3\)"):
            gemm(random(3, 4), random(4, 2), out=tc.empty((2, 3)))
        with pytest.raises(TypeError, match="out is float16"):
            gemm(random(3, 4), random(4, 2), out=tc.empty((3, 2), np.float16))

    def test_an_inner_dimension_past_the_limit(self):
        with pytest.raises(ValueError, match="the limit is 2,147,482,624"):
            gemm(tc.empty((0, 2**31)), tc.empty((2**31, 0)))

    @pytest.mark.parametrize(
        ("name", "correct", "broken"),
        [
            ("coalesced", "k < A.cols", "k < A.cols - 1"),
            ("tiled", "B.at_or_zero(k0 + y, col)", "B(k0 + y, col)"),
            ("tiled", "__syncthreads();  // everyone", "// everyone"),
            ("cp_async", "cp_async_wait<kStages - 2>", "cp_async_wait<kStages - 1>"),
        ],
    )
    def test_a_broken_kernel_is_caught_without_a_gpu(self, tmp_path, name, correct, broken):
        rung = gemm.ladder[name]
        source = (KERNELS / rung.source).read_text().replace('"warp_mma', '"gemm/warp_mma')
        assert correct in source
        (tmp_path / "broken.cu").write_text(source.replace(correct, broken))
        with pytest.raises((Mismatch, tc.KernelFault)), tc.simulate():
            gemm.verify(dataclasses.replace(rung, source=str(tmp_path / "broken.cu")), (35, 79, 99))


@pytest.mark.gpu
class TestLarge:
    @each(RUNGS)
    def test_many_waves(self, rung):
        if rung.needs.unmet(usual_dtype(rung), tc.device()):
            pytest.skip("this card cannot run the rung")
        check_product(rung, 2600, 3000, 520)

    @each(DISTINCT)
    @pytest.mark.parametrize("huge", ["a", "b", "out"])
    def test_past_2_to_the_31_elements(self, rung, huge):
        """All is zero but the far corners, whose offsets do not fit in 32 bits."""
        import cupy

        dtype, long, wide = usual_dtype(rung), 2**16 + 64, 2**15
        m, n, k = {"a": (long, 8, wide), "b": (8, long, wide), "out": (long, wide, 8)}[huge]
        cupy.get_default_memory_pool().free_all_blocks()
        if rung.needs.unmet(dtype, tc.device()) or cupy.cuda.Device().mem_info[0] < 10e9:
            pytest.skip("this card cannot run the rung, or has too little memory")
        a, out = tc.zeros((m, k), dtype), tc.zeros((m, n), dtype)
        b = tc.zeros((n, k), dtype).T if rung.layout is Layout.K_MAJOR else tc.zeros((k, n), dtype)
        x, y = random(8, 8, dtype=dtype), random(8, 8, dtype=dtype, seed=1)
        a[-8:, -8:], b[-8:, -8:] = tc.asarray(x), tc.asarray(y)
        gemm(a, b, rung=rung, out=out)
        check(out[-8:, -8:], gemm.reference(x, y))

    @pytest.mark.parametrize("dtype", DTYPES[::2], ids=str)
    @pytest.mark.parametrize("shapes", [((2**21 + 3, 3), (3, 2)), ((70_000, 2, 3), (3, 2))])
    def test_more_tiles_than_a_grid_holds(self, dtype, shapes):
        a, b = (random(*shape, dtype=dtype) for shape in shapes)
        check(gemm(a, b), gemm.reference(a, b))
