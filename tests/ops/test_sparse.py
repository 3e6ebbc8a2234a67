"""SpMV and SpMM: every rung on awkward matrices, and what `auto` makes of them."""

import numpy as np
import pytest
import scipy.sparse

import tcutils as tc
from tcutils.bench import sparse_cases, sparse_samples
from tcutils.ops import Csr, check, poisoned, spmm, spmv
from tcutils.ops.sparse_pieces import Pieces
from tcutils.runtime.devices import VIRTUAL_H100
from tcutils.runtime.planning import plan

COLS = 97
RUNGS = [(op, rung) for op in (spmv, spmm) for rung in op.rungs]
every_rung = pytest.mark.parametrize(
    ("op", "rung"), RUNGS, ids=[f"{op.name}-{rung}" for op, rung in RUNGS]
)
LENGTHS = {
    "no entries": [0] * 70,
    "one entry": [1],
    "whole shares": [15] * 32 + [511, 0, 0] + [31] * 3 + [413, 511],
    "long runs of empty rows": [0] * 1100 + [3] + [0] * 1100,
    "uneven": [5, 0, 200, 1, 0, 0, 33, 64, 300, *range(70)],
}


def integers(shape, seed=0):
    """Their sums are exact in any order, so no lost term can hide in the rounding."""
    return np.random.default_rng(seed).integers(1, 8, shape).astype(np.float32)


def matrix(lengths, cols=COLS):
    """Its columns are unsorted, and repeat."""
    starts = np.cumsum([0, *lengths])
    columns = np.random.default_rng(1).integers(0, cols, starts[-1])
    return scipy.sparse.csr_array((integers(starts[-1], 2), columns, starts), (len(lengths), cols))


def operand(op, cols=COLS):
    return integers((cols, 20) if op is spmm else cols)


def assert_exact(op, a, x, rung="auto"):
    result = op(a, x, rung=rung, out=poisoned((a.shape[0], *x.shape[1:])))
    np.testing.assert_array_equal(tc.to_numpy(result), a @ x)


@every_rung
@pytest.mark.parametrize("pattern", LENGTHS)
def test_every_rung(op, rung, pattern):
    assert_exact(op, matrix(LENGTHS[pattern]), operand(op), rung)


@every_rung
def test_inf_and_nan_reach_only_the_rows_that_use_them(op, rung):
    a, x = matrix([3, 0, 40, 1, 9, 300, 2, 0, 0, 5] * 4), operand(op)
    x[0], x[a.indices[-1]] = np.inf, np.nan
    assert 5 < np.isfinite(a @ x).reshape(40, -1).all(axis=1).sum() < 35
    assert_exact(op, a, x, rung)


@pytest.mark.parametrize(
    ("op", "rung"), [(spmv, "merge_path"), (spmv, "short_columns"), (spmm, "balanced")]
)
def test_a_huge_row_has_its_carries_added_in_several_launches(op, rung):
    assert_exact(op, matrix([2, 40_000, 0, 1500, 3]), operand(op), rung)


@pytest.mark.parametrize("rung", ["tiled", "balanced", "in_step", "swept"])
@pytest.mark.parametrize("n", [1, 3, 6, 17, 64, 133, 260])
def test_any_number_of_columns(rung, n):
    assert_exact(spmm, matrix([7, 0, 150, 1, 90] * 3), integers((COLS, n)), rung)


@pytest.mark.parametrize(("rows", "n"), [(101, 6), (51, 33), (101, 40)])
def test_rows_in_step_take_half_a_warp_on_a_full_card(rows, n):
    with tc.simulate(sm_count=2):
        assert_exact(spmm, matrix(np.arange(rows) * 7 % 70), integers((COLS, n)), "in_step")


def test_long_rows_are_cut_into_pieces_in_the_order_of_their_columns():
    host = matrix([63, 64, 0, 2, 2500, 65, *[1] * 40, 130], cols=4000)
    host.sort_indices()
    a = tc.ops.to_csr(host)
    assert sorted(tc.to_numpy(a.pieces.long_rows)[:, 0]) == [1, 4, 5, 46]
    first, last, _ = tc.to_numpy(a.pieces.in_order).T
    assert a.pieces.entries == (last - first).sum() == 64 + 2500 + 65 + 130
    middles = (host.indices[first] + host.indices[last - 1]) // 2
    assert len(middles) > 40
    assert np.diff(middles).min() > -4  # the width of a bucket
    assert_exact(spmm, host, integers((4000, 6)), "swept")


def test_only_scattered_shares_take_two_passes():
    cols, length, random = 300_000, 1023, np.random.default_rng(0)
    near, stencil = np.arange(length) * 7, np.arange(length) % 3 * 100_000 + np.arange(length) // 3
    scattered = random.integers(0, cols, (33, length))
    scattered[scattered // 2**15 == 4] += 2**15  # a slice that nobody wants
    columns = np.vstack([near, stencil, scattered]).ravel()
    arrays = integers(len(columns)), columns, length * np.arange(36)
    host, x = scipy.sparse.csr_array(arrays, (35, cols)), integers(cols)
    a = tc.ops.to_csr(host)
    assert tc.to_numpy(a.bases)[:2].tolist() == [0, -1]
    assert a.packets.entries == scattered.size
    a.values.set(2 * host.data)
    for rung in ("two_pass", "short_columns"):
        np.testing.assert_array_equal(tc.to_numpy(spmv(a, x, rung=rung)), 2 * host @ x)


def test_spmm_prefetches_only_for_a_band():
    cols, random = 70_000, np.random.default_rng(0)
    starts, x = np.cumsum([0, *random.integers(0, 7, 400)]), integers(cols * 5).reshape(cols, 5)
    for low, banded in [(cols - 50, True), (0, False)]:
        arrays = integers(starts[-1]), random.integers(low, cols, starts[-1]), starts
        host = scipy.sparse.csr_array(arrays, (400, cols))
        a = tc.ops.to_csr(host)
        with plan(VIRTUAL_H100) as launches:
            spmm(a, x, rung="balanced")
        assert ("prefetch.global" in launches[0].entry.binary.ptx) == banded
        np.testing.assert_array_equal(tc.to_numpy(spmm(a, x, rung="balanced")), host @ x)


def test_columns_are_shortened_only_where_they_fit():
    cols, length = 200_000, 1023
    spans = [(70_000, 70_000 + 0xFFFF), (5, 5 + 0x10000), (cols - 9, cols - 1)]
    columns = np.concatenate([np.linspace(*span, length).astype(int) for span in spans])
    arrays = integers(3 * length), columns, length * np.arange(4)
    a = scipy.sparse.csr_array(arrays, (3, cols))
    low, too_far, high = tc.to_numpy(tc.ops.to_csr(a).bases)[:3]
    assert (low, high) == (70_000, cols - 9)
    assert too_far < 0
    assert_exact(spmv, a, integers(cols), "short_columns")


@pytest.mark.parametrize("op", [spmv, spmm])
def test_verify_and_reference(op):
    assert "right on" in op.verify()
    a = scipy.sparse.random_array((60, COLS), density=0.1, rng=0)
    x = np.random.default_rng(0).standard_normal(operand(op).shape, np.float32)
    np.testing.assert_allclose(op.reference(a, x).values, a @ x, atol=1e-12)
    check(op(a, x), op.reference(a, x))


@pytest.mark.parametrize("shape", [(0, 5), (5, 0), (0, 0)])
def test_empty_shapes(shape):
    a = scipy.sparse.csr_array(shape)
    for op, x in [(spmv, integers(shape[1])), *((spmm, integers((shape[1], n))) for n in (0, 4))]:
        assert_exact(op, a, x)


def test_any_strides_and_alignment():
    a, x = matrix([4, 0, 70, 9]), integers((2 * COLS, 9))
    on_device, y = tc.asarray(x), poisoned((8, 4))
    spmm(a, on_device[::2, 1:], out=y.T)
    check(y.T, a @ x[::2, 1:])
    check(spmv(a, on_device[::-2, 3]), a @ x[::-2, 3])
    unaligned = on_device.reshape(-1)[1 : 1 + 8 * COLS].reshape(COLS, 8)
    check(spmm(a, unaligned), a @ tc.to_numpy(unaligned))


def test_out_may_be_x():
    a, x = matrix([3] * COLS), integers(COLS)
    on_device = tc.asarray(x)
    assert spmv(a, on_device, out=on_device) is on_device
    check(on_device, a @ x)


def test_a_graph_sees_new_values():
    host, x = matrix([3, 1500, 0]), integers(COLS)
    a, on_device, y = tc.ops.to_csr(host), tc.asarray(x), poisoned(3)
    with tc.Stream(non_blocking=True) as stream:
        stream.begin_capture()
        spmv(a, on_device, out=y)
        graph = stream.end_capture()
        a.values.set(2 * host.data)
        graph.launch()
        check(y, 2 * host @ x)


@pytest.mark.parametrize(
    ("op", "a", "x", "error", "message"),
    [
        (spmv, matrix([1]), integers(COLS + 1), ValueError, "97 columns"),
        (spmv, matrix([1]), integers((COLS, 2)), ValueError, "takes a vector"),
        (spmm, matrix([1]), integers(COLS), ValueError, "a matrix"),
        (spmv, matrix([1]), np.ones(COLS), TypeError, "x is float64"),
        (spmv, np.eye(COLS), integers(COLS), TypeError, "to_csr converts a dense array"),
    ],
)
def test_bad_arguments(op, a, x, error, message):
    with pytest.raises(error, match=message):
        op(a, x)


@pytest.mark.parametrize(
    ("rows", "mean", "longest", "n", "kernel"),
    [
        (2**14, 5, 5, 0, "spmv_team"),
        (2**14, 5, 2**13, 0, "spmv_short_columns"),
        (2**22, 5, 5, 0, "spmv_short_columns"),
        (2**15, 500, 600, 0, "spmv_team"),
        (8, 2**20, 2**20, 0, "spmv_short_columns"),
        (2**20, 16, 2**19, 1, "spmv_short_columns"),
        (2**20, 5, 5, 3, "spmm_thread"),
        (2**20, 5, 5, 8, "spmm_tiled"),
        (2**18, 27, 27, 8, "spmm_tiled"),
        (2**18, 27, 27, 16, "spmm_balanced"),
        (2**20, 5, 5, 17, "spmm_balanced"),
        (2**14, 5, 5, 64, "spmm_tiled"),
        (2**22, 5, 5, 64, "spmm_balanced"),
        (2**12, 400, 450, 64, "spmm_in_step"),
        (2**12, 400, 450, 512, "spmm_in_step"),
        (2**12, 400, 800, 512, "spmm_tiled"),
        (2**16, 32, 32, 64, "spmm_tiled"),
        (300, 20, 20, 24, "spmm_in_step"),
        (2**10, 600, 600, 48, "spmm_balanced"),
        (2**12, 400, 4000, 64, "spmm_balanced"),
        (8, 2**20, 2**20, 64, "spmm_balanced"),
    ],
)
def test_auto_reads_the_statistics(rows, mean, longest, n, kernel):
    with plan(VIRTUAL_H100) as launches:
        entries = tc.empty(rows * mean), tc.empty(rows * mean, np.int32)
        a = Csr(*entries, mean * np.arange(rows + 1, dtype=np.int32), (rows, COLS))
        a.longest_row = longest  # which a dry run does not find
        launches.clear()
        spmm(a, tc.empty((COLS, n))) if n else spmv(a, tc.empty(COLS))
    assert launches[0].entry.name.startswith(kernel)


@pytest.mark.parametrize(
    ("cols", "longest", "found", "n", "kernel"),
    [
        (2**20, 256, 0.9, 0, "gather_packets"),
        (2**20, 2**15, 0.3, 0, "spmv_short_columns"),
        (2**18, 2**15, 0.5, 64, "spmm_swept"),
        (2**20, 2**15, 0.1, 64, "spmm_balanced"),
        (2**20, 2**15, 0.5, 66, "spmm_balanced"),
        (2**16, 2**15, 0.5, 64, "spmm_balanced"),
        (2**20, 256, 1, 64, "spmm_swept"),
        (2**18, 256, 1, 64, "spmm_tiled"),
    ],
)
def test_auto_counts_entries_that_are_scattered_or_in_long_rows(cols, longest, found, n, kernel):
    with plan(VIRTUAL_H100) as launches:
        a = sparse_samples.even(2**16, 256).build(cols)
        a.longest_row, a.pieces = longest, Pieces(a)  # a dry run finds none of this
        a.pieces.long_rows = tc.empty((1, 3), np.int32)
        (a.pieces if n else a.packets).entries = int(found * a.nnz)
        launches.clear()
        spmm(a, tc.empty((cols, n))) if n else spmv(a, tc.empty(cols))
    assert launches[0].entry.name.startswith(kernel)


def test_the_benchmarks_matrices_are_what_they_claim():
    line = scipy.sparse.diags_array([1.0, 1.0, 1.0], offsets=[-1, 0, 1], shape=(6, 6))
    grid = tc.to_numpy(tc.ops.to_dense(sparse_samples.laplacian(6).build()))
    np.testing.assert_array_equal(grid != 0, scipy.sparse.kronsum(line, line).toarray() != 0)
    sample = sparse_samples.power_law(200)
    dense = tc.to_numpy(tc.ops.to_dense(sample.build()))
    np.testing.assert_array_equal(np.count_nonzero(dense, axis=1), sample.lengths)


def test_the_benchmarks_checker_sees_a_wrong_longest_row():
    sample = sparse_samples.power_law(2000)
    a, x = sample.build(), sparse_samples.random_values((2000,), seed=1)
    check_result, y = sparse_cases.checker(a, x), spmv(a, x)
    check_result(y)
    y[sample.lengths.argmax() :][:1].fill(0)
    with pytest.raises(tc.ops.Mismatch):
        check_result(y)


@pytest.mark.gpu
@every_rung
def test_many_waves_repeat_bit_for_bit(op, rung):
    sample, cols = sparse_samples.power_law(2**15), 2**19
    x = sparse_samples.random_values((cols, 4) if op is spmm else (cols,), seed=1)
    first, *later = (tc.to_numpy(op(sample.build(cols), x, rung=rung)) for _ in range(4))
    check(first, op.reference(sample.build(cols), x))
    assert all(np.array_equal(first, result) for result in later)


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("op", "rung"),
    [(spmv, "short_columns"), (spmv, "two_pass"), (spmm, "in_step"), (spmm, "swept")],
)
def test_a_chain_of_products_waits_for_each(op, rung):
    rows = 2**17
    order = np.random.default_rng(0).permutation(rows)
    shuffle = Csr(np.ones(rows), order, np.arange(rows + 1), (rows, rows))
    start = integers((rows, 8) if op is spmm else rows)
    x, y = tc.asarray(start), tc.empty(start.shape)
    with tc.Stream() as stream:
        stream.begin_capture()
        for _ in range(10):
            x, y = op(shuffle, x, rung=rung, out=y), x
            start = start[order]
        stream.end_capture().launch()
        check(x, start)


@pytest.mark.gpu
@pytest.mark.parametrize("rung", spmm.rungs)
def test_more_than_2_to_the_31_elements(rung):
    rows, n = 2**21 + 3, 1024
    row_starts = np.append(np.zeros(rows, int), 1)
    a, x = Csr([2], [rows - 1], row_starts, (rows, rows)), tc.empty((rows, n))
    x[-1].set(last := integers(n))
    check(spmm(a, x, rung=rung)[-2:], np.stack([0 * last, 2 * last]))


def test_pytorch_tensors():
    torch = pytest.importorskip("torch")
    a, x = matrix([4, 0, 70, 9]), torch.from_numpy(integers((COLS, 20)))
    expected = torch.from_numpy(a.toarray()).to_sparse() @ x
    check(spmm(a, x.cuda() if tc.device().kind == "gpu" else x), expected)
