"""What is particular to rung 21: it copies no operand, and shares out k."""

import dataclasses

import numpy as np
import pytest

import tcutils as tc
from tcutils.ops import check, gemm, poisoned
from tcutils.ops.gemm_product import Shape
from tcutils.ops.gemm_rung import tile_count
from tcutils.runtime.devices import VIRTUAL_H100
from tcutils.runtime.planning import plan

RUNG = gemm.ladder["any_layout"]
SLICED = RUNG.with_tiles(**RUNG.tilings[-1])
LAYOUTS = [(False, False), (False, True), (True, False), (True, True)]


def random(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def stored(host, transposed, margin=0):
    """On the device, with `margin` NaNs all round it."""
    host = host.swapaxes(-1, -2) if transposed else host
    edges = [(0, 0)] * (host.ndim - 2) + [(margin, margin)] * 2
    framed = tc.asarray(np.ascontiguousarray(np.pad(host, edges, constant_values=np.nan)))
    rows, cols = host.shape[-2:]
    view = framed[..., margin : margin + rows, margin : margin + cols]
    return view.swapaxes(-1, -2) if transposed else view


@pytest.mark.parametrize(("a_turned", "b_turned"), LAYOUTS)
@pytest.mark.parametrize(("m", "n", "margin"), [(20, 36, 4), (19, 37, 1)])
def test_operands_are_read_where_they_lie(a_turned, b_turned, m, n, margin):
    a, b = random(2, m, 75), random(2, 75, n)
    operands = stored(a, a_turned, margin), stored(b, b_turned, margin)
    with tc.simulate() as run:
        gemm(*operands, rung=SLICED)
    assert len(run.launches) == 1
    check(gemm(*operands, rung=SLICED, out=poisoned((2, m, n))), gemm.reference(a, b))


def test_a_split_product_applies_its_epilogue_once():
    a, b, c = random(2, 9, 1500), random(2, 1500, 11), random(2, 9, 11)
    assert SLICED.schedule(Shape(2, 9, 11, 1500), tc.device())[1].parts > 1
    result = gemm(a, b, c, alpha=0.5, beta=2, rung=SLICED)
    check(result, gemm.reference(a, b, c, 0.5, 2))


def test_turning_a_tile_costs_no_bank_conflicts_and_no_extra_sectors():
    a, b = stored(random(64, 64), False), stored(random(64, 64), True)
    with tc.simulate() as run:
        gemm(a, b, rung=RUNG.with_tiles(BM=64, BN=64, TM=8, kBursts=2))
    counts = run.counts
    assert counts.shared_store_conflicts == counts.shared_load_conflicts == 0
    assert counts.global_load_efficiency == 1


@pytest.mark.parametrize("tiles", RUNG.tilings[2:4], ids=["64 × 64", "128 × 32"])
def test_unaligned_results_are_stored_along_their_rows(tiles):
    a, b = random(130, 9), random(9, 127)
    with tc.simulate() as run:
        result = gemm(a, b, rung=RUNG.with_tiles(**tiles))
    check(result, gemm.reference(a, b))
    assert run.counts.global_store_sectors < 1.3 * result.nbytes / 32


@pytest.mark.parametrize("sizes", [(50176, 32, 9), (32, 50176, 9)])
def test_a_thin_result_with_a_short_k_gets_a_thin_tile_and_no_slices(sizes):
    tiles, _ = RUNG.schedule(Shape(1, *sizes), VIRTUAL_H100)
    assert (min(tiles["BM"], tiles["BN"]), tiles["kSlices"]) == (32, 1)


@pytest.mark.parametrize(
    "sizes",
    [(512, 512, 512), (16, 4096, 4096), (4096, 16, 4096), (64, 128, 9216), (32, 32, 65536)],
)
def test_a_small_result_still_fills_the_card(sizes):
    shape = Shape(1, *sizes)
    tiles, split = RUNG.schedule(shape, VIRTUAL_H100)
    assert tile_count(tiles, shape) * split.parts > 0.9 * VIRTUAL_H100.sm_count
    assert tiles["BM"] <= shape.m
    assert tiles["BN"] <= shape.n


def test_no_sm_has_room_for_more_than_its_share_of_one_wave():
    with plan(VIRTUAL_H100) as launches:
        gemm(tc.empty((128, 64)), tc.empty((64, 1024)), rung=SLICED)
    (launch,) = launches
    assert np.prod(launch.grid) == 256
    assert (
        2 * launch.shared_bytes
        < VIRTUAL_H100.shared_bytes_per_block
        < 3 * launch.shared_bytes + 3072
    )


@pytest.mark.parametrize("narrow", [False, True])
def test_the_oldest_card_gets_a_tiling_that_fits(narrow):
    turing = dataclasses.replace(VIRTUAL_H100, capability=75, shared_bytes_per_block=65536)
    shape = Shape(1, 4096, 4096, 4096)
    tiles, _ = RUNG.schedule(shape, turing, narrow)
    assert RUNG.plan(tiles, shape, turing).shared_bytes <= 65536


@pytest.mark.gpu
@pytest.mark.parametrize(("a_turned", "b_turned"), LAYOUTS)
def test_many_waves(a_turned, b_turned):
    a, b = random(4100, 1030), random(1030, 4000)
    result = tc.to_numpy(gemm(stored(a, a_turned), stored(b, b_turned)))
    check(result[::41], gemm.reference(a[::41], b))
