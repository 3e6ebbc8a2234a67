"""What is particular to rung 24: tiles of any width, clusters, and when `auto` takes it."""

import math

import numpy as np
import pytest

import tcutils as tc
from tcutils.ops import check, gemm, poisoned
from tcutils.runtime.devices import VIRTUAL_H100
from tcutils.runtime.fallback import simulated_if
from tcutils.runtime.nvrtc import diagnostics
from tcutils.runtime.planning import plan

RUNG = gemm.ladder["fitted"]


def random(*shape):
    return np.random.default_rng(shape).standard_normal(shape).astype(tc.bfloat16)


def on_hopper():
    return simulated_if(RUNG.needs.unmet(tc.bfloat16, tc.device()))


def planned(m, n, k, residual=False):
    with plan(VIRTUAL_H100) as launches:
        a, w, c = (tc.empty(shape, tc.bfloat16) for shape in [(m, k), (n, k), (m, n)])
        gemm(a, w.T, c, beta=int(residual))
    return launches


@pytest.mark.parametrize(
    ("sizes", "m", "k"),
    [
        ({"BM": 192, "BN": 80, "kBlocks": 2}, 410, 500),  # the last pair's second tile is idle
        ({"BM": 64, "BN": 80, "kBlocks": 4, "kAcross": 2}, 150, 840),  # for over a lap
        ({"BM": 256, "BN": 112, "kParts": 2}, 290, 130),  # halves of two steps and of one
        ({"BM": 128, "BN": 48}, 37, 72),  # too narrow to take c through the ring
    ],
)
def test_a_residual_is_added_in_place(sizes, m, k):
    """The simulator faults if a block reads any of c that another is writing."""
    a, w, c = random(2, m, k), random(136, k), random(2, m, 136)
    with on_hopper():
        x = tc.asarray(c)
        gemm(a, tc.asarray(w).T, x, beta=0.5, rung=RUNG.with_tiles(**sizes), out=x)
        check(x, gemm.reference(a, w.T, c, beta=0.5))


@pytest.mark.parametrize(("n", "dtype"), [(200, np.float32), (197, tc.bfloat16)])
def test_the_last_columns_of_a_tile_reach_any_result(n, dtype):
    a, b, out = random(70, 72), random(72, n), poisoned((70, n), dtype)
    with on_hopper():
        gemm(a, b, out_dtype=dtype, rung=RUNG.with_tiles(BM=64, BN=112), out=out)
    check(out, gemm.reference(a, b))


def test_operands_that_lie_across_k_are_shared_out_along_it():
    a, b = random(200, 40), random(200, 264)
    rung = RUNG.with_tiles(BM=64, BN=96, kBlocks=2, kAcross=4)
    with on_hopper():
        check(gemm(tc.asarray(a).T, b, rung=rung), gemm.reference(a.T, b))


def test_a_short_a_is_not_padded_by_tma_and_a_residual_comes_by_it():
    a, w, c = random(40, 128), random(128, 128), random(40, 128)
    with tc.simulate() as run:
        result = gemm(a, w.T, c, beta=1, rung=RUNG.with_tiles(BM=128, BN=128))
    check(result, gemm.reference(a, w.T, c, beta=1))
    assert run.counts.global_load_sectors == 0
    assert run.counts.bulk_load_bytes <= a.nbytes + w.nbytes + 64 * 128 * 2


def test_stretches_of_k_are_added_up_before_the_residual():
    a, w, c = random(2, 70, 1096), random(72, 1096), random(2, 70, 72)
    with tc.simulate() as run:
        result = gemm(a, w.T, c, beta=2, rung=RUNG.with_tiles(BM=64, BN=80, kBlocks=2))
    assert len(run.launches) == 2
    check(result, gemm.reference(a, w.T, c, beta=2))


def test_one_step_cannot_be_halved():
    with on_hopper(), pytest.raises(tc.Unsupported, match="too short to halve"):
        gemm(random(8, 64), random(64, 8), rung=RUNG.with_tiles(kParts=2))


@pytest.mark.parametrize("shape", [(2304, 2048, 4096), (768, 3072, 64), (256, 14336, 4096)])
def test_auto_fills_one_wave(shape):
    (launch,) = planned(*shape)
    assert launch.entry.name == "gemm_fitted"
    assert 0.95 < math.prod(launch.grid) / VIRTUAL_H100.sm_count <= 1
    assert (launch.entry.resources.spill_bytes, diagnostics(launch.entry.binary.log)) == (0, "")


@pytest.mark.parametrize(
    ("shape", "cluster"),
    [
        ((768, 768, 4096), (2, 4, 1)),
        ((1536, 640, 4096), (1, 8, 1)),
        ((4096, 128, 8192), (2, 1, 1)),  # it is A that comes from memory
        ((256, 4096, 4096), (1, 2, 1)),
        ((64, 1024, 16384), (1, 1, 2)),  # a second row of tiles would be idle
    ],
)
def test_a_small_result_with_a_long_k_is_multicast_in_one_wave(shape, cluster):
    launch = planned(*shape)[0]
    assert launch.entry.resources.cluster == cluster
    assert math.prod(launch.grid) <= (120 if math.prod(cluster) > 2 else VIRTUAL_H100.sm_count)


def test_where_the_largest_tile_fits_auto_takes_it_only_for_a_residual():
    names = [planned(2048, 2048, 2048, residual)[0].entry.name for residual in (False, True)]
    assert names == ["gemm_early_start", "gemm_fitted"]


def test_auto_leaves_unaligned_results_to_rung_17():
    assert planned(1536, 1535, 4096)[-1].entry.name == "gemm_early_start"


@pytest.mark.gpu
@pytest.mark.parametrize(
    "shape", [(2304, 2048, 1024), (1000, 1016, 8200), (760, 776, 4112), (90, 5000, 2048)]
)
def test_a_whole_wave(shape):
    m, n, k = shape
    a, w, c = random(m, k), random(n, k), random(m, n)
    result = tc.to_numpy(gemm(a, w.T, c, beta=1))
    check(result[::11], gemm.reference(a[::11], w.T, c[::11], beta=1))
