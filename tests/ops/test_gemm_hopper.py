"""What is particular to the Hopper rungs, and to how `auto` shares a product out among them."""

import dataclasses

import numpy as np
import pytest

import tcutils as tc
from tcutils.ops import check, gemm, poisoned
from tcutils.ops.gemm_split import Split
from tcutils.runtime.devices import VIRTUAL_H100
from tcutils.runtime.fallback import simulated_if
from tcutils.runtime.nvrtc import diagnostics
from tcutils.runtime.planning import plan

TOP, SPLIT = gemm.ladder["early_start"], gemm.ladder["split_k"]
SMALL = {"BM": 64, "BN": 64, "kStages": 12}


def random(*shape, dtype=tc.bfloat16):
    return np.random.default_rng(shape).standard_normal(shape).astype(dtype)


def on_hopper():
    return simulated_if(TOP.needs.unmet(tc.bfloat16, tc.device()))


def planned(m, n, k, rung="auto", **options):
    with plan(VIRTUAL_H100) as launches:
        a, w = tc.empty((m, k), tc.bfloat16), tc.empty((n, k), tc.bfloat16)
        gemm(a, w.T, rung=rung, **options)
    return launches


def names(launches):
    return [launch.entry.name for launch in launches]


def test_a_cluster_fetches_each_tile_of_b_once():
    a, w = random(256, 128), random(256, 128)
    loaded = {}
    for name in ("tma_store", "clusters"):
        with tc.simulate() as run:
            gemm(a, w.T, rung=gemm.ladder[name].with_tiles())
        loaded[name] = run.counts.bulk_load_bytes
    assert loaded == {"tma_store": a.nbytes + 2 * w.nbytes, "clusters": a.nbytes + w.nbytes}


@pytest.mark.parametrize(("n", "k"), [(384, 8), (384, 264), (381, 136)])
def test_deferred_panels_all_leave_however_few_steps_follow(n, k):
    a, b = random(300, k), random(k, n)
    with tc.simulate(sm_count=2):
        result = gemm(a, b, rung=TOP.with_tiles(BN=192), out=poisoned((300, n), tc.bfloat16))
    check(result, gemm.reference(a, b))


def test_rows_that_are_not_aligned_are_stored_with_no_copy():
    assert names(planned(4096, 4095, 4096)) == ["gemm_early_start"]


def test_only_the_deferring_rungs_refuse_float32_results():
    a, b = random(70, 72), random(72, 67)
    with on_hopper():
        check(gemm(a, b, out_dtype=np.float32, rung="tma_store"), gemm.reference(a, b))
        with pytest.raises(tc.Unsupported, match="16-bit results, not float32"):
            gemm(a, b, out_dtype=np.float32, rung="early_start")


@pytest.mark.parametrize(
    ("k", "most", "expected"), [(640, 4, (4, 192)), (577, 9, (5, 128)), (1, 8, (1, 64))]
)
def test_no_part_of_a_split_is_empty(k, most, expected):
    assert Split.of(k, most, 64) == expected


@pytest.mark.parametrize(("parts", "n"), [(3, 72), (11, 67)])
def test_a_split_applies_the_epilogue_once_and_repeats_exactly(parts, n):
    a, b, c = random(2, 70, 700), random(700, n), random(2, 70, n)
    rung = dataclasses.replace(SPLIT.with_tiles(**SMALL), parts=parts)
    with on_hopper():
        first, second = (tc.to_numpy(gemm(a, b, c, 0.5, 2, rung=rung)) for _ in range(2))
    check(first, gemm.reference(a, b, c, 0.5, 2))
    assert np.array_equal(first, second)


def test_auto_splits_a_long_sum_among_most_sms():
    product, total = planned(256, 255, 16384)
    assert names([product, total]) == ["gemm_split_k", "sum_parts"]
    assert product.grid[0] > VIRTUAL_H100.sm_count * 0.9


@pytest.mark.parametrize(
    ("shape", "cluster"),
    [
        ((4096, 4096, 4096), 1),
        ((4096, 4096, 4040), 2),
        ((256, 14336, 4096), 2),
        ((384, 11264, 4040), 1),
    ],
    ids=["aligned", "split sectors", "streamed", "pairs would need another wave"],
)
def test_rung_17_uses_clusters_only_where_they_pay(shape, cluster):
    (launch,) = planned(*shape, rung=TOP)
    assert launch.entry.resources.cluster[0] == cluster


def test_a_short_k_does_not_get_the_smallest_tile():
    with plan(VIRTUAL_H100) as launches:
        gemm(*(tc.empty((256, 128, 128), tc.bfloat16) for _ in range(2)))
    assert launches[0].block[0] == 3 * 128  # two consumers, and so 128 rows


def test_a_nearly_empty_last_wave_is_cut_off():
    whole_waves, *rest = planned(4096 + 256, 8192, 4096)
    assert whole_waves.grid[0] >= 128 and rest
    assert len(planned(2048, 2048, 4096)) == 1


@pytest.mark.parametrize("where", [(0, 1), (1, 64), (2, 64)])
def test_the_two_sides_of_a_cut_make_the_whole(where, monkeypatch):
    monkeypatch.setattr("tcutils.ops.gemm_waves.cut", lambda *_: where)
    monkeypatch.setattr("tcutils.ops.gemm_operator._PREFERRED", [TOP.name])
    a, b, c = random(2, 104, 72), random(72, 104), random(104, 1)
    with tc.simulate() as run:
        result = gemm(a, b, c, beta=1)
    assert len(run.launches) == 2
    check(result, gemm.reference(a, b, c, beta=1))


@pytest.mark.parametrize(("n", "out_dtype"), [(4096, None), (4095, None), (4096, np.float32)])
def test_the_largest_tiles_compile_cleanly(n, out_dtype):
    (launch,) = planned(4096, n, 4096, out_dtype=out_dtype)
    assert (launch.entry.resources.spill_bytes, diagnostics(launch.entry.binary.log)) == (0, "")


@pytest.mark.gpu
@pytest.mark.parametrize("shape", [(256, 256), (1024, 1024), (16, 2048), (1, 2048), (200, 1001)])
def test_each_product_of_a_chain_sees_the_last_ones_result(shape):
    """A kernel that started early and did not wait would read the values of two steps before."""
    x, n = random(*shape), shape[1]
    arrays = [tc.asarray(x), tc.zeros(shape, tc.bfloat16)]
    shift = tc.asarray(np.roll(np.eye(n), 1, axis=1), tc.bfloat16)
    gemm(arrays[0], shift, out=arrays[1])
    with tc.Stream() as stream:
        stream.begin_capture()
        for i in range(20):
            gemm(arrays[i % 2], shift, out=arrays[1 - i % 2])
        stream.end_capture().launch()
        assert np.array_equal(tc.to_numpy(arrays[0]), np.roll(x, 20, axis=1))
