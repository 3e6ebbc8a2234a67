"""Wrong answers to the exercises of "GEMM on Hopper", its traced kernel, and its claims."""

import re

import numpy as np
import pytest

import tcutils as tc
from tcutils.bench import records
from tcutils.runtime.fallback import simulated_if
from tcutils.teach.drawings import gemm_hopper as draw
from tcutils.teach.drawings.gemm_hopper_trace import STEPS_IN_A_TILE, Trace

STEP = 1024  # clocks of the tensor cores
RELEASE = "if (step > 0) ring.release(step - 1);"


@pytest.mark.parametrize(
    ("name", "right", "wrong", "message"),
    [
        ("deadlock", "init(64)", "init(96)", r"150 rows.*\nDeadlock"),
        ("deadlock", "empty[s].wait(lap - 1);", "", "Missing wait"),
        ("release", RELEASE, "wgmma_wait<0>(sums);\nring.release(step);", "run dry"),
        ("release", RELEASE, "ring.release(step - 1);", "Deadlock"),
        ("relu", "fence_async_proxy();", "if (threadIdx.x == 0) fence_async_proxy();", "fence"),
        ("best_match", "if (top + col_of(i) < n) ", "", "it is 0, and should be -"),
        ("best_match", "      ring.release(step - 1);\n      for", "for", "Deadlock"),
    ],
)
def test_a_wrong_answer_is_told_why(mistake, name, right, wrong, message):
    verdict = mistake(f"gemm_hopper/{name}", right, wrong)
    assert not verdict.solved
    assert re.search(message, verdict.text), verdict.text


def test_the_tile_order_is_drawn_as_the_kernels_have_it():
    down, across, band = 11, 3, 4
    module = tc.compile(f"""
        #include "core/tile_schedule.cuh"
        __global__ void order(int2* out) {{
          const TileOrigin tile = TileSchedule<1, 1, {band}>(1, {down}, {across})[threadIdx.x];
          out[threadIdx.x] = {{tile.row, tile.col}};
        }}""")
    out = tc.empty((down * across, 2), np.int32)
    module.order[1, len(out)](out)
    drawn = [draw.tile_place(tile, down, across, band) for tile in range(len(out))]
    np.testing.assert_array_equal(tc.to_numpy(out), drawn)


@pytest.mark.parametrize("rung", [11, 13, 14, 16])
def test_the_traced_kernel_multiplies_and_its_events_are_in_order(rung):
    m, n, k = 256, 256, 192  # two tiles of three steps
    random = np.random.default_rng(0)
    a, b = (tc.asarray(random.standard_normal((1, rows, k)).astype(tc.bfloat16)) for rows in (m, n))
    c, readings = tc.ops.poisoned((1, m, n), tc.bfloat16), tc.zeros((8, 40), np.uint32)
    operands = [
        tc.Struct(map=tc.TensorMap(x, (1, rows, 64), 128), batches=np.int32(1))
        for x, rows in ((a, 128), (b, 256))
    ]
    with simulated_if(None if tc.device().capability == 90 else "Hopper's instructions"):
        kernel = tc.load("gemm/traced.cu").gemm_traced.instantiate(rung, m, n)
        launch = kernel[1, 384, tc.device().shared_bytes_per_block]
        launch(*operands, tc.TensorMap(c, (1, 16, 64), 128), c, k, readings)
        assert not re.search(r"\(C75\d\d\)|[1-9]\d* bytes spill", kernel.report())
    tc.ops.check(c[0], tc.ops.gemm.reference(a[0], b[0].T))

    clocks = tc.to_numpy(readings)[:, :6]
    trace = Trace.of((clocks - clocks[0, 0]).view(np.int32))
    assert trace.stages == (1 if rung == 11 else 4)
    assert np.less(trace.asked, trace.landed).all()
    assert np.less(trace.asked, trace.started).all()
    assert np.less(trace.started, trace.released).all()


def times(name):
    """The recorded microseconds of our kernels, and of the faster peer as "cuBLAS"."""
    data = records.read(name).data
    ours = {name: timing["median"] for name, timing in data["ours"].items()}
    return {**ours, "cuBLAS": min(timing["median"] for timing in data["peers"].values())}


@pytest.fixture
def traces(recorded):
    return {name: Trace.of(rows) for name, rows in recorded("gemm_hopper/trace").items()}


def storing(trace):
    return np.mean([end - start for _, doing, start, end, _ in trace.spans() if doing == "storing"])


def test_one_stage_idles_for_half_the_time_and_a_ring_hardly_at_all(traces):
    alone, ring = traces["rung 11"], traces["rungs 12 and 13"]
    assert STEP < np.median(np.subtract(alone.released[0], alone.started[0])) < 1.15 * STEP
    assert alone.clocks_a_step > 1.95 * STEP
    assert STEP <= ring.clocks_a_step < 1.05 * STEP
    late = [ring.landed[t] > ring.came[0][t] for t in range(4, STEPS_IN_A_TILE)]
    assert np.mean(late) < 0.5


def test_the_end_of_a_tile(traces):
    direct, staged, deferred = (traces[name] for name in ("rungs 12 and 13", "rung 14", "rung 16"))
    assert storing(direct) > 0.9 * STEPS_IN_A_TILE * STEP
    assert storing(staged) < 0.3 * storing(direct)
    assert storing(deferred) < 0.25 * storing(staged)
    won = staged.clocks_a_tile - deferred.clocks_a_tile
    assert 0 < won < storing(staged) - storing(deferred)


def test_the_ladder():
    time = times("gemm/bfloat16-4096")
    share = {name: time["cuBLAS"] / each for name, each in time.items()}
    assert 0.4 < share["cp_async"] < 0.6
    assert share["wgmma"] < 0.65
    assert 0.75 < share["warp_specialized"] < share["persistent"] < 0.93
    assert share["tma_store"] == pytest.approx(1, abs=0.04)
    assert 1.01 < share["early_start"] / share["tma_store"] < 1.05
    assert share["clusters"] == pytest.approx(share["tma_store"], abs=0.02)


def test_the_short_product():
    time = times("gemm_hopper/short")
    assert 1.01 < time["warp_specialized"] / time["persistent"] < 1.15
    assert time["persistent"] > 1.25 * time["cuBLAS"]
    assert time["tma_store"] == pytest.approx(time["cuBLAS"], rel=0.06)
    assert 1.015 < time["clusters"] / time["deferred_store"] < 1.08


def test_larger_tiles_help_and_three_stages_are_enough():
    *tiles, three, two, _ = times("gemm_hopper/sweep").values()
    assert tiles == sorted(tiles, reverse=True)
    assert three == pytest.approx(tiles[-1], rel=0.04)
    assert two > 1.2 * three


def test_bands_save_less_time_than_traffic():
    time = times("gemm_hopper/bands")
    assert time["bands of 1"] == max(time.values())
    assert 1.08 < time["bands of 1"] / time["bands of 16"] < 1.5


def test_clusters_speed_up_rows_that_straddle_sectors():
    time = times("gemm_hopper/straddling")
    assert time["tma_store"] > 1.2 * time["clusters"]
    assert time["tma_store"] > 1.3 * times("gemm/bfloat16-4096")["tma_store"]


def test_an_early_start_saves_a_large_share_of_a_short_kernel():
    time = times("gemm_hopper/small")
    assert time["early_start"] < time["tma_store"] < time["clusters"]
    assert time["deferred_store"] > 0.98 * time["clusters"]
    assert 0.7 < time["deferred_store"] - time["early_start"] < 1.5


def test_the_clock_loses_more_than_the_kernel(recorded):
    busy, rate, on_zeros = (
        np.array([*curve.values()]) for curve in recorded("gemm_hopper/power").values()
    )
    assert busy.min() > 90
    assert rate.max() < busy.min()
    assert on_zeros.mean() > 1.08 * rate.mean()
    time = times("gemm/bfloat16-4096")
    last_three_rungs = time["early_start"] / time["tma_store"]
    assert 0.85 < rate[: len(rate) // 2].min() / rate[0] < last_three_rungs


def test_idle_sms_lose():
    few, one_more, long_k = (times(f"gemm_hopper/{n}") for n in ("few_tiles", "one_more", "long_k"))
    assert all(time["cuBLAS"] < 0.75 * time["early_start"] for time in (few, one_more, long_k))
    assert one_more["early_start"] == pytest.approx(2 * few["early_start"], rel=0.1)
