"""The reductions: every rung and kernel, awkward input, and PyTorch's edge cases."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tcutils as tc
from tcutils import ops
from tcutils.ops import Mismatch, check, poisoned, reduction_columns
from tcutils.runtime.devices import VIRTUAL_H100, Device
from tcutils.runtime.planning import plan

DTYPES = [np.float32, np.float16, tc.bfloat16]
NAMES = ["sum", "mean", "var", "min", "max", "argmin", "argmax"]
# A shape and an axis for each kernel, with its work split among blocks and not.
LAYOUTS = {
    "everything": ((7, 10_001), None),
    "long rows": ((5, 4_099), 1),
    "few rows": ((2, 70_001), -1),
    "short rows": ((37, 333), 1),
    "tiny rows": ((3_001, 7), 1),
    "columns": ((1_500, 40), 0),
    "middle axis": ((70, 9, 8), 1),
}
each_layout = pytest.mark.parametrize(("shape", "axis"), LAYOUTS.values(), ids=LAYOUTS)


def random(shape, dtype=np.float32):
    return np.random.default_rng(0).standard_normal(shape).astype(dtype)


def agrees(name, x, axis=None, rung="auto", **options):
    op = getattr(ops, name)
    expected = op.reference(x, axis, **options)
    out = poisoned(expected.values.shape, np.int64 if name.startswith("arg") else x.dtype)
    assert op(x, axis, rung=rung, out=out, **options) is out
    check(out, expected, equal_nan=True)
    return tc.to_numpy(out)


def launches_of(shape, axis, device=VIRTUAL_H100, op=ops.sum, dtype=np.float32):
    with plan(device) as launches:
        op(tc.empty(shape, dtype), axis)
    return launches


class TestRungs:
    @pytest.mark.parametrize("dtype", DTYPES)
    @pytest.mark.parametrize("rung", ops.sum.rungs)
    def test_each_element_counts_once(self, rung, dtype):
        """Small integers add up exactly, so no tolerance can hide a lost element."""
        for n in (0, 1, 2, 9, 1024, 1025, 35_003):
            values = np.resize([1, -2, 3, -1, 2, -3, 1, -1], n + 3)
            x = tc.asarray(values, dtype)
            for start in (0, 1, 3):
                total = ops.sum(x[start : start + n], rung=rung)
                assert (total.shape, total.dtype) == ((), dtype)
                assert float(tc.to_numpy(total)) == values[start : start + n].sum()

    @pytest.mark.parametrize("rung", ops.sum.rungs)
    def test_the_arithmetic_is_float32(self, rung):
        assert agrees("mean", np.full(3000, 1000, np.float16), rung=rung) == 1000
        assert np.isnan(agrees("mean", np.float32([]), rung=rung))
        assert np.isnan(agrees("sum", np.float32([1, np.inf, -np.inf]), rung=rung))
        assert "right on" in ops.sum.verify(rung)

    @pytest.mark.parametrize("rung", ops.sum.rungs[:-2])
    def test_the_lower_rungs_only_add_up_everything(self, rung):
        with pytest.raises(tc.Unsupported, match="whole array"):
            ops.sum(random((3, 4)), 0, rung=rung)
        with pytest.raises(tc.Unsupported, match="whole array"):
            ops.max(random(4), rung=ops.sum.ladder[rung])

    def test_one_running_total_is_refused_where_it_would_stall(self):
        with plan(VIRTUAL_H100), pytest.raises(tc.Unsupported, match="16,777,216"):
            ops.sum(tc.empty(2**24 + 1), rung="atomics")


class TestResults:
    @each_layout
    @pytest.mark.parametrize("name", NAMES)
    def test_float32(self, name, shape, axis):
        agrees(name, random(shape), axis)

    @each_layout
    @pytest.mark.parametrize(("name", "dtype"), [("var", np.float16), ("argmax", tc.bfloat16)])
    def test_16_bits(self, name, dtype, shape, axis):
        agrees(name, random(shape, dtype), axis)

    @settings(max_examples=80)
    @given(
        outer=st.sampled_from([1, 2, 5, 70]),
        n=st.sampled_from([1, 2, 3, 4, 8, 17, 31, 32, 33, 64, 100, 257, 1024, 1025]),
        inner=st.sampled_from([1, 1, 1, 2, 3, 4, 12, 33, 64, 260]),
        start=st.sampled_from([0, 0, 1, 2]),
    )
    def test_each_element_counts_once_for_its_own_result(self, outer, n, inner, start):
        outer = outer if outer * n * inner < 200_000 else 1
        values = np.random.default_rng(n).integers(1, 100, outer * n * inner + start)
        x = tc.asarray(values, np.float32)[start:].reshape(outer, n, inner)
        expected = values[start:].reshape(x.shape).sum(1)
        np.testing.assert_array_equal(tc.to_numpy(ops.sum(x, 1)), expected)

    @each_layout
    @pytest.mark.parametrize("name", ["argmin", "argmax"])
    def test_the_first_of_equals_wins(self, name, shape, axis):
        agrees(name, random(shape).clip(-2, 2), axis)
        for value in (0, np.inf, -np.inf, np.nan):
            assert not agrees(name, np.full(shape, value, np.float32), axis).any()

    @each_layout
    @pytest.mark.parametrize("name", NAMES)
    def test_nan_and_infinities(self, name, shape, axis):
        x = random(shape)
        x.flat[:3], x.flat[100], x.flat[[x.size // 2, -3, -1]] = -np.inf, np.inf, np.nan
        agrees(name, x, axis)

    @each_layout
    def test_variance_with_a_large_mean(self, shape, axis):
        x = random(shape) + 10_000
        exact = x.astype(np.float64).var(axis, ddof=1)
        np.testing.assert_allclose(agrees("var", x, axis), exact, rtol=5e-3)
        assert not agrees("var", np.full(shape, 1e38, np.float32), axis).any()

    def test_the_variance_tolerance_rejects_a_sum_of_squares(self):
        x = random(5000) + 10_000
        with pytest.raises(Mismatch):
            check((x * x).mean() - x.mean() ** 2, ops.var.reference(x, correction=0))

    @pytest.mark.parametrize(
        ("values", "correction", "expected"),
        [
            ([1, 3], 1, 2),
            ([1, 3], 0, 1),
            ([1, 3], 1.5, 4),
            ([1, 3], 5, np.inf),
            ([1], 1, np.nan),
            ([np.inf], 0, np.nan),
            ([], 0, np.nan),
        ],
    )
    def test_correction(self, values, correction, expected):
        np.testing.assert_equal(agrees("var", np.float32(values), correction=correction), expected)

    @pytest.mark.parametrize("axis", [None, 0, 1, 2])
    @pytest.mark.parametrize("name", ["sum", "mean", "var"])
    def test_empty(self, name, axis):
        agrees(name, random((3, 0, 4)), axis)
        agrees(name, random((3, 4, 0)), axis)

    @pytest.mark.parametrize("axis", [None, 0, -1])
    def test_a_scalar(self, axis):
        assert agrees("sum", np.array(3, np.float32), axis, keepdims=True) == 3
        assert agrees("argmax", np.array(3, np.float32), axis) == 0

    @pytest.mark.parametrize("axis", [None, 0, 1, -1])
    @pytest.mark.parametrize("name", ["sum", "argmax"])
    def test_views(self, name, axis):
        x = tc.asarray(random((6, 10, 12)))
        for view in (x, x.T, x.transpose(1, 2, 0), x[:, 2:7], x[::-1, :, ::5], x[:, :1].T):
            agrees(name, view, axis)
            agrees(name, view, axis, keepdims=True)

    def test_out_may_be_unaligned_or_strided_or_lie_in_x(self):
        values = random((40, 64))
        out = poisoned(65)[1:]
        check(ops.sum(values, 0, out=out), ops.sum.reference(values, 0))
        for place in (lambda x: x[:, 3], lambda x: x[39, :40]):
            x = tc.asarray(values)
            check(ops.sum(x, 1, out=place(x)), ops.sum.reference(values, 1))

    @each_layout
    def test_the_bits_are_the_simulators_on_every_run(self, shape, axis):
        x = tc.asarray(random(shape))
        with tc.simulate():
            simulated = tc.to_numpy(ops.sum(x, axis)).tobytes()
        assert {tc.to_numpy(ops.sum(x, axis)).tobytes() for _ in range(3)} == {simulated}

    @pytest.mark.filterwarnings("ignore:var")
    @pytest.mark.parametrize("name", NAMES)
    def test_against_pytorch(self, name):
        torch = pytest.importorskip("torch")
        device = "cuda" if tc.device().kind == "gpu" and torch.cuda.is_available() else "cpu"
        theirs = getattr(torch, {"min": "amin", "max": "amax"}.get(name, name))
        for shape, axis in [*LAYOUTS.values(), ((9, 1), 1), ((0, 5), 1)]:
            x = random(shape).round()
            special = x.copy()
            special.flat[::1009], special.flat[5::2003] = -np.inf, np.nan
            for values in (x, special):
                tensor = torch.from_numpy(values).to(device)
                wanted = theirs(tensor, dim=axis, keepdim=True).cpu().numpy()
                got = tc.to_numpy(getattr(ops, name)(tensor, axis, keepdims=True))
                np.testing.assert_allclose(
                    got, wanted, rtol=1e-5 * (got.dtype != np.int64), strict=True
                )


class TestRaggedRows:
    """Those that are not whole, aligned packs, or that have gaps between them."""

    @pytest.mark.parametrize(
        ("shape", "start", "kernel"),
        [
            ((1_100, 7, 3), 0, "reduce_small_slabs"),
            ((5, 1_001, 3), 1, "reduce_small_slabs"),
            ((2, 5, 2_101), 1, "reduce_few_rows"),
            ((1, 1_029, 67), 0, "merge_groups"),
            ((3, 7_501, 3), 0, "merge_groups"),
            ((1, 1_025, 64), 3, "merge_groups"),
            ((1, 70, 1_031), 1, "merge_groups"),
        ],
    )
    def test_columns(self, shape, start, kernel, monkeypatch):
        monkeypatch.setattr(reduction_columns, "MANY_RESULTS", 1)
        values = np.random.default_rng(0).integers(-9, 10, start + math.prod(shape))
        x = tc.asarray(values, np.float16)[start:].reshape(shape)
        with plan(VIRTUAL_H100) as launches:
            ops.sum(x, 1)
        assert launches[-1].entry.name == kernel
        # Small integers add up exactly, and have many draws for the largest.
        assert (tc.to_numpy(ops.sum(x, 1)) == values[start:].reshape(shape).sum(1)).all()
        agrees("argmax", x, 1)
        x.fill(-np.inf)
        assert not agrees("argmax", x, 1).any()

    def test_a_slice_of_each_row_is_read_where_it_lies(self):
        x = tc.asarray(random((3, 11, 101)))
        for view in (x[..., :64], x[0, ::-2, 1:], x[0, :, None, :70]):
            with plan(VIRTUAL_H100) as launches:
                ops.argmax(view, -1)
            assert [launch.entry.name for launch in launches] == ["reduce_short_rows"]
            agrees("argmax", view, -1)

    @pytest.mark.parametrize(
        ("shape", "cut", "axis", "launches"),
        [
            ((9, 1_401), np.s_[:, ::2], 1, 1),
            ((2, 70_001), np.s_[:, ::-2], 1, 2),
            ((301, 4), np.s_[:, :3], 1, 1),
            ((1_101, 96), np.s_[:, 8:48], 0, 2),
            ((5, 31, 24), np.s_[:, 1:], 1, 1),
            ((3, 5, 328), np.s_[:, 1:], 2, 1),
            ((700, 67), np.s_[::2, 1:], 0, 2),
            ((4, 90, 104), np.s_[:, 1:-1, 2:-2], None, 2),
        ],
    )
    def test_so_is_any_other_view(self, shape, cut, axis, launches):
        values = np.random.default_rng(0).integers(-9, 10, shape)
        view = tc.asarray(values, np.float16)[cut]
        with plan(VIRTUAL_H100) as planned:
            ops.sum(view, axis)
        assert [x.entry.name for x in planned] == ["reduce_strided", "merge_groups"][:launches]
        assert (tc.to_numpy(ops.sum(view, axis)) == values[cut].sum(axis)).all()
        agrees("argmax", view, axis)

    @pytest.mark.parametrize("rung", ops.argmax.rungs)
    def test_blocks_share_a_few_long_slices(self, rung):
        view = tc.asarray(random((3, 30_001)))[::-1, 2:20_001]
        with plan(VIRTUAL_H100) as launches:
            ops.argmax(view, -1, rung=rung)
        assert launches[0].entry.name == f"reduce_{rung}"
        assert launches[0].grid[0] > len(view)
        agrees("argmax", view, -1, rung)


class TestLaunches:
    @pytest.mark.parametrize(
        ("shape", "axis"),
        [
            *(((2**26 // n, n), axis) for n in (3, 32, 49, 1025, 4096, 2**24) for axis in (0, 1)),
            ((2**21, 8, 4), 1),
            ((2**26,), None),
        ],
    )
    @pytest.mark.parametrize("dtype", [np.float32, tc.bfloat16])
    def test_the_launch_that_reads_fills_the_card(self, shape, axis, dtype):
        launch, *_ = launches_of(shape, axis, dtype=dtype)
        assert math.prod(launch.grid) * math.prod(launch.block) >= VIRTUAL_H100.sm_count * 512

    @each_layout
    def test_loads_are_coalesced(self, shape, axis):
        x = tc.asarray(random(shape))
        with tc.simulate() as run:
            ops.sum(x, axis)
        assert 32 * run.counts.global_load_sectors < 1.2 * x.nbytes

    def test_very_long_rows_make_many_short_blocks(self):
        first, second = launches_of((600, 2**19), 1)
        assert (first.grid[0], second.grid[0], second.dependent) == (600 * 16, 600, True)
        assert len(launches_of((4096, 2**17), 1)) == 1  # there are blocks enough

    def test_a_transposed_view_is_not_copied(self):
        with plan(VIRTUAL_H100) as launches:
            ops.sum(tc.empty((64, 512)).T, 0)
            ops.sum(tc.empty((64, 512)).T)
        assert len(launches) == 2

    @pytest.mark.parametrize("capability", [75, 120])
    def test_other_cards_get_the_same_plan(self, capability):
        card = Device("gpu", "card", capability, 40, 64 * 1024, 2**22)
        for shape, axis in LAYOUTS.values():
            here, there = (
                [(x.grid, x.block) for x in launches_of(shape, axis, on, ops.argmax, tc.bfloat16)]
                for on in (VIRTUAL_H100, card)
            )
            assert here == there

    @pytest.mark.parametrize("rung", ["many_loads", "one_launch", "two_launches"])
    def test_graphs_replay_on_two_streams_at_once(self, rung):
        inputs, graphs = [tc.asarray(random(70_001)) for _ in range(2)], []
        outs, streams = [poisoned(()), poisoned(())], [tc.Stream(non_blocking=True) for _ in inputs]
        ops.sum(inputs[0], rung=rung)
        tc.synchronize()
        for x, out, stream in zip(inputs, outs, streams, strict=True):
            with stream:
                stream.begin_capture()
                ops.sum(x, rung=rung, out=out)
                graphs.append(stream.end_capture())
        for value in (1, 2):
            for i, (x, graph, stream) in enumerate(zip(inputs, graphs, streams, strict=True)):
                with stream:
                    x.fill(value + i)
                    graph.launch()
            tc.synchronize()
            assert [out.item() for out in outs] == [70_001 * value, 70_001 * (value + 1)]


@pytest.mark.gpu
def test_more_than_2_to_the_31_elements():
    n = 2**31 + 2**20
    x = tc.zeros(n, np.float16)
    x[n - 5], x[7] = 3, 1
    assert ops.argmax(x).item() == n - 5
    assert ops.var(x, correction=n - 1).item() == 10
    assert [ops.sum(x, rung=rung).item() for rung in ops.sum.rungs[1:]] == [4] * 5
    for width in (4, 64, 2**20):
        for axis, place in enumerate([(n - 5) % width, (n - 5) // width]):
            sums = ops.sum(x.reshape(-1, width), axis)
            assert ops.sum(sums).item() == 4
            assert sums[place].item() >= 3
    assert ops.argmax(x[1 : n - 3].reshape(-1, 2), 0).get().tolist() == [(n - 6) // 2, 0]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: ops.sum(x.astype(np.float64)), TypeError, "x is float64"),
        (lambda x: ops.max(x.astype(np.int32)), TypeError, "x is int32"),
        (lambda x: ops.sum(x, 2), ValueError, "axis 2, but the array has 2"),
        (lambda x: ops.sum(x, (0, 1)), TypeError, "one axis"),
        (lambda x: ops.max(x, x), TypeError, "not two arrays; tc.ops.maximum"),
        (lambda x: ops.min(x[:0]), ValueError, "is empty and has no min"),
        (lambda x: ops.argmax(x[:0, :0], 1), ValueError, "axis 1 is empty"),
        (lambda x: ops.var(x, correction="1"), TypeError, "correction must be a real number"),
        (lambda x: ops.argmax(x, 0, out=tc.empty(4)), TypeError, "argmax is int64"),
        (lambda x: ops.sum(x, 0, keepdims=True, out=tc.empty(4)), ValueError, r"has \(1, 4\)"),
        (lambda x: ops.max(x, rung="atomics"), ValueError, "no rung 'atomics'.*one_launch"),
    ],
)
def test_errors(call, error, message):
    with pytest.raises(error, match=message):
        call(random((3, 4)))
