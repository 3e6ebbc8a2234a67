"""Softmax and log-softmax: every rung, on awkward input."""

import dataclasses

import numpy as np
import pytest

import tcutils as tc
from tcutils.ops import check, log_softmax, poisoned, rows, softmax
from tcutils.runtime.devices import VIRTUAL_H100
from tcutils.runtime.planning import plan

SAFE_RUNGS = softmax.rungs[1:]
WIDE_RUNGS = ("on_chip", "cluster", "split")
BOTH = pytest.mark.parametrize("op", [softmax, log_softmax], ids=lambda op: op.name)
TURING = dataclasses.replace(VIRTUAL_H100, capability=75, shared_bytes_per_block=64 * 1024)


@pytest.fixture(autouse=True)
def needs_a_card_with_the_rung(request):
    parameters = request.node.callspec.params if hasattr(request.node, "callspec") else {}
    rung = softmax.ladder.get(parameters.get("rung"))
    if rung and (reason := rung.needs.unmet(tc.bfloat16, tc.device())):
        pytest.skip(reason)


def logits(*shape, dtype=np.float32):
    return np.asarray(3 * np.random.default_rng(1).standard_normal(shape)).astype(dtype)


def hard_rows(width, dtype=np.float32):
    x = logits(12, width)
    x[0] += 10_000
    x[1] -= 10_000
    x[2, ::2], x[2, 1::2] = 10_000, -10_000
    x[3, :-1] = -np.inf
    x[4, width // 2 :] = -np.inf
    x[5] = -np.inf
    x[6, 0] = x[7, -1] = np.nan
    x[8, width // 2] = np.inf
    x[9] = np.linspace(-110, 0, width)  # a new maximum at every step, and subnormal results
    x[10] = np.finfo(np.float32).min if dtype == np.float32 else -60_000  # the other kind of mask
    return x.astype(dtype)


def run_and_check(op, x, rung="auto"):
    result = op(x, rung=rung, out=poisoned(x.shape, x.dtype))
    check(result, op.reference(x), equal_nan=True)


@pytest.mark.parametrize(
    "dtype", [np.float32, np.float16, tc.bfloat16], ids=lambda t: np.dtype(t).name
)
@pytest.mark.parametrize("rung", softmax.rungs)
def test_every_rung_in_every_dtype(rung, dtype):
    softmax.verify(rung, (131, 77), dtype)


@pytest.mark.parametrize("rung", softmax.rungs)
def test_the_logarithm_on_every_rung(rung):
    log_softmax.verify(rung, (3, 77))


@BOTH
@pytest.mark.parametrize("rung", SAFE_RUNGS)
def test_huge_masked_and_nan_logits(op, rung):
    run_and_check(op, hard_rows(77), rung)


@pytest.mark.parametrize("rung", WIDE_RUNGS)
def test_the_same_where_whole_warps_and_blocks_see_only_minus_infinity(rung):
    run_and_check(softmax, hard_rows(9001, tc.bfloat16), rung)


def test_the_naive_rung_overflows_and_underflows():
    result = tc.to_numpy(softmax(np.float32([[89, 0], [-110, -110]]), rung="naive"))
    assert np.isnan(result[:, 0]).all()


@pytest.mark.parametrize("rung", softmax.rungs)
def test_rows_narrower_than_a_warp(rung):
    for width in (1, 2, 7, 8, 9, 31):
        softmax.verify(rung, (19, width), tc.bfloat16)


@pytest.mark.parametrize(
    "width", [63, 64, 263, 264, 520, 2055, 2056, 50_257, 65_536, 100_001, 151_936]
)
def test_each_team_at_its_limits_and_every_misalignment(width, monkeypatch):
    monkeypatch.setattr(rows, "are_few", lambda *_: False)
    softmax.verify("auto", (8 if width % 2 else 2, width), tc.bfloat16)


def test_a_few_long_rows_get_the_largest_cluster():
    with plan(VIRTUAL_H100) as launches:
        for shape in [(4, 50_257), (400, 50_257), (4, 4096)]:
            softmax(tc.empty(shape, tc.bfloat16))
    assert [launch.grid[0] for launch in launches] == [4 * 8, 400, 4]
    softmax.verify("auto", (3, 16_385), tc.bfloat16)


def test_a_row_that_no_chip_holds():
    x = logits(1, 600_001)
    run_and_check(softmax, x)
    with pytest.raises(tc.Unsupported, match="600,001 float32 values does not fit"):
        softmax(x, rung="on_chip")


@pytest.mark.parametrize("rung", [*WIDE_RUNGS, "narrow"])
@pytest.mark.parametrize(("x_start", "y_start"), [(0, 3), (5, 0), (1, 1), (8, 62)])
def test_any_starts_and_nothing_written_beyond_the_ends(rung, x_start, y_start):
    host = logits(*(301, 11) if rung == "narrow" else (3, 2501), dtype=tc.bfloat16)
    x = tc.asarray(np.pad(host.ravel(), (x_start, 0)))[x_start:].reshape(host.shape)
    around = tc.zeros(y_start + host.size + 64, tc.bfloat16)
    inside = slice(y_start, y_start + host.size)
    softmax(x, rung=rung, out=around[inside].reshape(host.shape))
    written = tc.to_numpy(around)
    check(written[inside].reshape(host.shape), softmax.reference(host))
    assert not np.delete(written, inside).any()


@pytest.mark.parametrize("rung", softmax.rungs)
def test_in_place(rung):
    x = tc.asarray(host := logits(5, 77))
    assert softmax(x, rung=rung, out=x) is x
    check(x, softmax.reference(host))


def test_an_output_that_overlaps_the_input():
    x = tc.asarray(host := logits(6, 77))
    check(softmax(x[:-1], out=x[1:]), softmax.reference(host[:-1]))


@pytest.mark.parametrize(
    "view", [lambda x: x.T, lambda x: x[:, ::2], lambda x: x[..., 3:20], lambda x: x[::-1]]
)
def test_views_in_and_out(view):
    host = logits(30, 4, 30)
    out = view(poisoned(host.shape))
    softmax(view(tc.asarray(host)), out=out)
    check(out, softmax.reference(view(host)))


@BOTH
@pytest.mark.parametrize("shape", [(), (5,), (0,), (0, 7), (7, 0), (2, 3, 1, 5)])
def test_any_number_of_axes_and_empty_arrays(op, shape):
    result = op(logits(*shape))
    assert result.shape == shape
    check(result, op.reference(logits(*shape)))


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"x": np.zeros(3)}, TypeError, "x is float64"),
        ({"x": np.zeros(3, np.int32)}, TypeError, "x is int32"),
        ({"rung": "fastest"}, ValueError, "no rung 'fastest'"),
        ({"out": np.zeros(3, np.float32)}, TypeError, "device memory"),
    ],
)
def test_bad_arguments(arguments, error, message):
    with pytest.raises(error, match=message):
        softmax(**{"x": logits(3), **arguments})


def test_the_reference_is_strict_enough_to_notice_one_lost_element():
    x = logits(1, 4096) / 3
    wrong = np.exp(x) / np.exp(x)[:, 1:].sum()
    with pytest.raises(tc.ops.Mismatch):
        check(wrong, softmax.reference(x))


@pytest.mark.parametrize("rung", ["on_chip", "cluster"])
def test_a_held_row_moves_only_the_bytes_of_a_copy(rung):
    x = logits(4, 5001, dtype=tc.bfloat16)
    with tc.simulate() as run:
        softmax(x, rung=rung)
    assert run.counts.global_load_bytes == run.counts.global_store_bytes == x.nbytes
    assert run.counts.global_store_efficiency > 0.98


@pytest.mark.parametrize(
    ("shape", "kernel"),
    [
        ((2**14, 10), "softmax_narrow"),
        ((2**12, 10), "softmax_on_chip"),
        ((64, 2**17), "softmax_cluster"),
    ],
)
def test_a_held_row_starts_early(shape, kernel):
    with plan(VIRTUAL_H100) as launches:
        softmax(tc.empty(shape))
    assert [(launch.entry.name, launch.dependent) for launch in launches] == [(kernel, True)]


def test_only_a_lone_block_prefetches_for_a_later_row():
    with plan(VIRTUAL_H100) as launches:
        for width in (2**18, 2**19):
            softmax(tc.empty((64, width), tc.bfloat16))
    assert [launch.entry.binary.ptx.count("prefetch.L2") for launch in launches] == [1, 2]


@pytest.mark.parametrize("dtype", [np.float32, tc.bfloat16], ids=["float32", "bfloat16"])
def test_no_narrow_width_has_bad_bank_conflicts(dtype):
    for width in (3, 8, 10, 16, 24, 31, 48, 62):
        with tc.simulate() as run:
            softmax.verify("narrow", (32, width), dtype)
        assert run.counts.shared_load_conflicts <= run.counts.shared_load_requests, width


@pytest.mark.parametrize("card", [VIRTUAL_H100, TURING], ids=["H100", "Turing"])
def test_a_plan_has_room_for_the_whole_row_and_fits_the_card(card):
    for width in np.unique(np.geomspace(1, 2e6, 500).astype(int)):
        if held := rows.best(int(width), tc.bfloat16, card):
            team = held.threads * held.blocks_per_row // held.rows_per_block
            assert team * held.turns >= width // 8
            assert held.shared_bytes < card.shared_bytes_per_block
        else:
            assert 2 * width > 0.7 * card.shared_bytes_per_block


def test_a_card_without_clusters_splits_long_rows():
    with plan(TURING) as launches:
        softmax(tc.empty((2, 4096), tc.bfloat16))
        softmax(tc.empty((2, 50_257), tc.bfloat16))
        with pytest.raises(tc.Unsupported, match="sm_90"):
            softmax(tc.empty((2, 50_257), tc.bfloat16), rung="cluster")
    names = [launch.entry.name.partition("<")[0] for launch in launches]
    assert (names[0], names[-1]) == ("softmax_on_chip", "softmax_split")


@pytest.mark.parametrize("rung", WIDE_RUNGS)
def test_graphs_on_two_streams(rung):
    hosts = logits(2, 3, 9001, dtype=tc.bfloat16)
    jobs = [(tc.Stream(), tc.asarray(x), poisoned(x.shape, x.dtype)) for x in hosts]
    tc.synchronize()
    graphs = []
    for stream, x, out in jobs:
        with stream:
            stream.begin_capture()
            softmax(x, rung=rung, out=out)
            graphs.append(stream.end_capture())
            graphs[-1].launch()
    tc.synchronize()
    for _, x, out in jobs:
        check(out, softmax.reference(x))


@pytest.mark.gpu
@BOTH
@pytest.mark.parametrize("width", [1, 77, 50_257])
def test_against_pytorch(op, width):
    torch = pytest.importorskip("torch")
    x = torch.from_numpy(hard_rows(width)).cuda()
    out = op(x, out=torch.empty_like(x))
    torch.testing.assert_close(out, getattr(torch, op.name)(x, -1), equal_nan=True)


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("rung", "width"),
    [("online", 1001), ("warp", 1001), ("auto", 10), ("auto", 1001), ("auto", 100_001)],
)
def test_more_than_two_billion_elements(rung, width):
    x = tc.zeros((2**31 // width + 5, width), tc.bfloat16)
    x[-2:].set(host := logits(2, width, dtype=tc.bfloat16))
    softmax(x, rung=rung, out=x)
    check(x[-2:], softmax.reference(host))


@pytest.mark.gpu
def test_a_row_of_more_than_two_billion_elements():
    x = tc.zeros(2**31 + 1001, tc.bfloat16)
    x[-1:].set(np.array([20], tc.bfloat16))
    softmax(x, out=x)
    total = x.size - 1 + np.exp(20)
    assert tc.to_numpy(x[-2:]).astype(float) == pytest.approx(np.exp([0, 20]) / total, rel=2**-8)
