"""The elementwise operators, on whichever device there is."""

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tcutils as tc
from tcutils import ops
from tcutils.ops import elementwise_rungs, elementwise_tiles
from tcutils.ops.elementwise_rungs import reciprocal
from tcutils.ops.operands import FLOATS
from tcutils.runtime.cell import CudaCell
from tcutils.runtime.devices import VIRTUAL_H100
from tcutils.runtime.planning import plan

RUNGS = ops.gelu.rungs
UNARY = [
    ("relu", {}),
    ("leaky_relu", {}),
    ("leaky_relu", {"negative_slope": 1.5}),
    ("elu", {}),
    ("elu", {"alpha": 0.3}),
    ("sigmoid", {}),
    ("silu", {}),
    ("swish", {}),
    ("swish", {"beta": 1.702}),
    ("gelu", {}),
    ("gelu", {"approximate": "tanh"}),
    ("tanh", {}),
    ("softplus", {}),
    ("softplus", {"beta": 0.3, "threshold": 2.0}),
]
BINARY = ["add", "sub", "mul", "div", "maximum", "minimum"]
SPECIAL = np.array([0, -0.0, 1, -1, 1e-40, 88.5, -88.5, 1e4, -1e4, 3e38, np.inf, -np.inf, np.nan])


def normal(shape, dtype=np.float32, seed=0):
    return np.asarray(np.random.default_rng(seed).standard_normal(shape)).astype(dtype)


def wide_range(dtype):
    """Every value of a 16-bit type. For float32, those of bfloat16 and a dense grid."""
    if dtype != np.float32:
        return np.arange(2**16, dtype=np.uint16).view(dtype)
    grid = np.linspace(-12, 12, 30_001, dtype=np.float32)
    return np.concatenate([wide_range(tc.bfloat16).astype(np.float32), grid])


def pairs(dtype):
    with np.errstate(over="ignore"):
        values = np.concatenate([SPECIAL, normal(30)]).astype(dtype)
    return [x.copy() for x in np.meshgrid(values, values)]


def agrees(op, *inputs, rung="auto", out=None, **parameters):
    with np.errstate(invalid="ignore"):  # signalling NaNs
        expected = op.reference(*inputs, **parameters)
    result = op(*inputs, rung=rung, out=out, **parameters)
    ops.check(result, expected, equal_nan=True)
    return result


def assert_same(result, expected):
    result = tc.to_numpy(result)
    assert (result.dtype, result.shape) == (expected.dtype, expected.shape)
    wide = np.float32 if result.dtype == tc.bfloat16 else result.dtype
    np.testing.assert_array_equal(result.astype(wide), expected.astype(wide))


class TestFunctions:
    @pytest.mark.parametrize("dtype", [np.float32, tc.bfloat16], ids=str)
    @pytest.mark.parametrize(("name", "parameters"), UNARY, ids=str)
    def test_across_the_whole_range(self, name, parameters, dtype):
        agrees(getattr(ops, name), wide_range(dtype), **parameters)

    def test_gelu_of_every_float16(self):
        agrees(ops.gelu, wide_range(np.float16))

    def test_gelu_keeps_its_relative_accuracy_in_the_tail(self):
        x = np.linspace(-6, -1e-3, 5000, dtype=np.float32)
        np.testing.assert_allclose(ops.gelu(x).get(), ops.gelu.reference(x).values, rtol=1e-3)

    @pytest.mark.parametrize("name", BINARY)
    def test_arithmetic_is_exactly_rounded(self, name):
        x, y = pairs(np.float32)
        with np.errstate(all="ignore"):
            expected = getattr(ops, name).reference(x, y).values.astype(np.float32)
        assert_same(getattr(ops, name)(x, y), expected)

    def test_known_values(self):
        x = np.float32([-1, 2])
        for result, expected in [
            (ops.gelu(x), [-0.15865525, 1.9544997]),
            (ops.gelu(x, "tanh"), [-0.15880801, 1.9545977]),
            (ops.leaky_relu(x), [-0.01, 2]),
            (ops.elu(x, 2), [-1.2642411, 2]),
            (ops.swish(x, 2), [-0.11920292, 1.9640276]),
            (ops.softplus(x, 2, 3), [0.063464005, 2]),
            (ops.sub(3, x), [4, 1]),
        ]:
            np.testing.assert_allclose(result.get(), expected, rtol=1e-6)

    @pytest.mark.parametrize("dtype", FLOATS, ids=str)
    def test_against_pytorch(self, dtype):
        torch = pytest.importorskip("torch")
        where = "cuda" if tc.device().kind == "gpu" else "cpu"

        def tensor(x):
            return torch.from_numpy(x.astype(np.float32)).to(where, getattr(torch, str(dtype)))

        def close(ours, theirs):
            ours, theirs = (tc.to_numpy(x).astype(np.float64) for x in (ours, theirs))
            rounding = max(float(ml_dtypes.finfo(dtype).eps), 1e-6)
            np.testing.assert_allclose(ours, theirs, rtol=rounding, atol=1e-6)

        # PyTorch's own CPU and GPU kernels disagree at infinity.
        x = tensor(np.concatenate([SPECIAL[: None if where == "cuda" else 9], 4 * normal(999)]))
        for name, parameters in UNARY:
            if name != "swish":
                theirs = getattr(torch.nn.functional, name)(x, **parameters)
                close(getattr(ops, name)(x, **parameters), theirs)
        x, y = map(tensor, pairs(dtype))
        for name in BINARY:
            close(getattr(ops, name)(x, y), getattr(torch, name)(x, y))


@pytest.mark.parametrize("rung", RUNGS)
class TestRungs:
    @pytest.mark.parametrize("dtype", FLOATS, ids=str)
    def test_verify(self, rung, dtype):
        assert ops.gelu.verify(rung, dtype=dtype).startswith(f"{rung}: right")

    def test_verify_of_the_others(self, rung):
        for op in (ops.add, ops.cast, ops.fill):
            assert op.verify(rung).startswith(f"{rung}: right")

    def test_every_head_and_tail_in_place(self, rung):
        """An element that is done twice, or outside the slice, is doubled once too often."""
        host = normal(2100, tc.bfloat16)
        for start in range(8):
            for n in (1, 6, 8, 9, 23, 2048 + start):
                x, expected = tc.asarray(host), host.copy()
                ops.mul(x[start : start + n], 2, rung=rung, out=x[start : start + n])
                expected[start : start + n] *= 2
                assert_same(x, expected)

    def test_arrays_out_of_line_with_each_other(self, rung):
        x, y = tc.asarray(normal(99, np.float16)), tc.asarray(normal(99, np.float16, 1))
        for shift in range(1, 8):
            agrees(ops.sub, x[:90], y[shift : shift + 90], rung=rung)

    @pytest.mark.parametrize("cols", [1, 3, 8, 64, 79])
    def test_a_row_and_a_column(self, rung, cols):
        x = normal((35, cols), tc.bfloat16)
        agrees(ops.sub, x, normal(cols, tc.bfloat16, 1), rung=rung)
        agrees(ops.sub, x, normal((35, 1), tc.bfloat16, 1), rung=rung)

    def test_a_strided_output(self, rung):
        for where in (np.s_[:, 4:16], np.s_[:, 1:8], np.s_[::-2, ::3]):
            whole, expected = tc.zeros((9, 20)), np.zeros((9, 20), np.float32)
            x = normal(expected[where].shape)
            ops.relu(x, rung=rung, out=whole[where])
            expected[where] = np.maximum(x, 0)
            assert_same(whole, expected)

    def test_empty_arrays(self, rung):
        assert ops.add(tc.empty((0, 5)), tc.zeros(5), rung=rung).shape == (0, 5)
        assert ops.cast(tc.empty((3, 0)), np.int32, rung=rung).shape == (3, 0)

    def test_more_elements_than_the_card_has_threads(self, rung):
        with tc.simulate(sm_count=2):
            agrees(ops.add, normal(20_001), normal(20_001, seed=1), rung=rung)

    @pytest.mark.gpu
    def test_more_than_two_billion_elements(self, rung):
        rows, cols = 42_735, 50_257
        x, row = tc.empty((rows, cols), np.float16), normal(cols, np.float16)
        assert x.size > 2**31
        ops.fill(x.reshape(-1), 3, rung=rung)
        ops.add(x, row, rung=rung, out=x)
        expected = tc.asarray((3 + row.astype(np.float32)).astype(np.float16))
        assert all((x[i : i + 4096] == expected).all() for i in range(0, rows, 4096))
        far_apart = x[:: rows - 1, -5:]
        assert_same(ops.mul(far_apart, 1, rung=rung), np.tile(expected.get()[-5:], (2, 1)))


class TestTiles:
    @pytest.fixture
    def at_any_size(self, monkeypatch):
        for name in ("_FEWEST", "_FEWEST_RAGGED", "_FEWEST_TILES"):
            monkeypatch.setattr(elementwise_tiles, name, 1)

    @pytest.mark.usefixtures("at_any_size")
    @pytest.mark.parametrize(("rows", "cols"), [(136, 272), (67, 637), (3, 3001), (200, 49)])
    def test_a_transposed_input_in_place(self, rows, cols):
        x, y = tc.asarray(normal((rows, cols), tc.bfloat16)), normal((cols, rows), tc.bfloat16, 1)
        y = tc.asarray(y).T
        with tc.simulate() as run:
            agrees(ops.sub, x, y)
        assert [launch.entry.name for launch in run.launches] == ["elementwise_tiles"]
        assert 32 * run.counts.global_store_sectors < (1.05 if cols > 64 else 1.5) * x.nbytes
        agrees(ops.sub, x, y, out=x)

    @pytest.mark.usefixtures("at_any_size")
    def test_two_turned_inputs_a_broadcast_and_an_output_with_gaps(self):
        source = """struct Fma {
            __device__ float operator()(float a, float b, float c) const { return fmaf(a, b, c); }
        };"""
        fma = ops.elementwise(source, "Fma", lambda a, b, c: a * b + c, inputs=3)
        x = tc.asarray(normal((2, 3, 119, 40), np.float16)).transpose(0, 3, 1, 2)
        y = tc.asarray(normal((2, 3, 119, 80), seed=1)).transpose(0, 3, 1, 2)[:, ::2, :, ::-1]
        whole = ops.poisoned((2, 40, 3, 122))
        with tc.simulate() as run:
            agrees(fma, x, normal((40, 1, 1)), y, out=whole[..., 1:-2])
        assert run.launches[0].entry.name == "elementwise_tiles"
        assert np.isnan(tc.to_numpy(whole)[..., [0, -2, -1]]).all()

    @pytest.mark.parametrize(
        ("shape", "kernel"),
        [
            ((8192, 8191), "tiles"),
            ((256, 256), "tiles"),
            *((shape, "vectors") for shape in [(511, 511), (2**20, 16), (2**11, 129, 129)]),
        ],
    )
    def test_small_and_narrow_arrays_are_walked_flat(self, shape, kernel):
        with plan(VIRTUAL_H100) as launches:
            out = tc.empty(shape, tc.bfloat16)
            ops.sub(
                out, tc.empty(out.swapaxes(-1, -2).shape, tc.bfloat16).swapaxes(-1, -2), out=out
            )
        assert [launch.entry.name for launch in launches] == [f"elementwise_{kernel}"]

    @pytest.mark.gpu
    def test_more_than_two_billion_elements(self):
        rows, cols = 42_735, 50_257
        x, out = tc.empty((cols, rows), np.float16), tc.empty((rows, cols), np.float16)
        column, row = normal((rows, 1), np.float16), normal(cols, np.float16, 1)
        ops.add(row[:, None], column.T, out=x)
        ops.mul(x.T, 1, out=out)
        for part in (slice(0, 70), slice(-70, None)):
            ops.check(out[part], ops.add.reference(row, column[part]))


class TestLayouts:
    @pytest.mark.parametrize(
        ("first", "second"),
        [
            ((5, 1), (1, 7)),
            ((2, 3, 7, 7), (3, 1, 1)),
            ((2, 1, 3, 1, 4), (5, 1, 6, 1)),
            ((3, 50_257), (50_257,)),
            ((4, 5), ()),
            ((), ()),
        ],
    )
    def test_broadcasting(self, first, second):
        agrees(ops.sub, normal(first), normal(second, seed=1))

    @pytest.mark.parametrize("wide", [False, True])
    def test_views(self, wide, monkeypatch):
        if wide:
            monkeypatch.setattr(elementwise_rungs, "INT_LIMIT", 0)
        x = tc.asarray(normal((6, 10, 12), seed=wide))
        for view in (x[:, :, 4:], x[::2, 1:, ::5], x[::-1, :, ::-1], x.transpose(2, 0, 1)):
            agrees(ops.sub, normal(view.shape), view)

    def test_the_result_keeps_the_order_of_the_input(self):
        x = tc.asarray(normal((2, 5, 6, 8))).transpose(0, 3, 1, 2)  # channels last
        with tc.simulate() as run:
            assert agrees(ops.relu, x).strides == x.strides
        assert run.counts.global_load_efficiency == run.counts.global_store_efficiency == 1

    @pytest.mark.parametrize("other", [(256,), (16, 1), ()])
    def test_a_broadcast_costs_one_load_for_each_vector(self, other):
        x, y = normal((16, 256), tc.bfloat16), normal(other, tc.bfloat16)
        with tc.simulate() as run:
            ops.sub(x, y)
        assert len(run.launches) == 1
        assert run.counts.global_store_requests == 16
        assert run.counts.global_load_requests == 32

    @pytest.mark.parametrize(
        ("read", "written"),
        [
            (lambda x: x[:-1], lambda x: x[1:]),
            (lambda x: x.T, lambda x: x),
            (lambda x: x[0], lambda x: x),
        ],
    )
    def test_an_output_that_overlaps_an_input(self, read, written):
        host = normal((70, 70))
        x, y = tc.asarray(host), normal(written(host).shape, seed=1)
        ops.sub(y, read(x), out=written(x))
        assert_same(written(x), y - read(host))

    @given(st.sampled_from([32, 64]), st.data())
    def test_division_by_a_reciprocal(self, bits, data):
        divisor = data.draw(st.integers(1, 2 ** (bits - 1) - 1))
        multiplier, shift = reciprocal(divisor, bits)
        assert 0 <= multiplier < 2**bits
        last = 2 ** (bits - 1) - 1
        for i in (data.draw(st.integers(0, last)), last, last // divisor * divisor - 1):
            assert ((i * multiplier >> bits) + i) >> shift == i // divisor


class TestTypes:
    def test_a_number_is_not_rounded_to_the_arrays_type(self):
        assert_same(ops.mul(np.float16([2**-10]), 2**20), np.float16([1024]))

    def test_promotion(self):
        half, brain = normal(9, np.float16), normal(9, tc.bfloat16)
        assert agrees(ops.add, half, brain).dtype == np.float32
        assert agrees(ops.add, normal(()), half).dtype == np.float16

    @pytest.mark.parametrize(
        ("source", "target"),
        [
            (np.float32, tc.bfloat16),
            (np.float32, np.float16),
            (tc.bfloat16, np.float32),
            (tc.bfloat16, np.float16),
            (np.float16, np.bool_),
        ],
    )
    def test_cast_rounds_as_numpy_does(self, source, target):
        with np.errstate(all="ignore"):
            x = wide_range(source)
            assert_same(ops.cast(x, target), x.astype(np.float32).astype(target))

    @pytest.mark.parametrize(
        ("values", "source", "target"),
        [
            ([0, 7, 255], np.uint8, np.float32),
            ([-2.75, 0.5, 1000], np.float16, np.int32),
            ([2**31 - 1, -(2**24) - 1], np.int64, np.int32),
            ([3, -(2**40)], np.int64, tc.bfloat16),
            ([0.1, -1e300], np.float64, np.float32),
            ([True, False], np.bool_, np.float16),
        ],
    )
    def test_cast_of_other_types(self, values, source, target):
        x = np.array(values * 13, source)
        with np.errstate(over="ignore"):
            assert_same(ops.cast(x, target), x.astype(target))

    @pytest.mark.parametrize(
        ("value", "dtype"),
        [(0.1, tc.bfloat16), (-np.inf, np.float16), (2**62 + 1, np.int64), (True, np.bool_)],
    )
    def test_fill(self, value, dtype):
        out = tc.zeros((3, 37), dtype)
        assert ops.fill(out, value) is out
        assert_same(out, np.full((3, 37), value, dtype))

    def test_a_repeated_call_sees_new_numbers(self):
        x, out = tc.asarray(np.float32([-1])), tc.empty(1)
        assert [ops.leaky_relu(x, slope, out=out).item() for slope in (2, 3)] == [-2, -3]
        assert [np.signbit(ops.fill(out, zero).item()) for zero in (0.0, -0.0)] == [False, True]


LERP = "struct Lerp { float t, c; __device__ float operator()(float a, float b) const BODY };"


class TestYourOwnFunctor:
    def test_from_text(self):
        source = LERP.replace("BODY", "{ return t * b + c * a; }")
        lerp = ops.elementwise(source, "Lerp", inputs=2, parameters={"t": 0.5, "c": 2})
        x, y = np.float32([[1, 2], [3, 4]]), np.float32([8, 16])
        assert_same(lerp(x, y), 0.5 * y + 2 * x)
        assert_same(lerp(x, y, 3, c=-1, rung="scalar"), 3 * y - x)

    def test_from_a_cell_with_options_and_built_in_functors(self):
        text = """#include "core/functors.cuh"
            struct Gate { __device__ float operator()(float x) const { return K * Relu{}(x); } };"""
        module = CudaCell("mine -DK=4", text).compile()[0]["mine"]
        assert "right" in ops.elementwise(module, "Gate", lambda x: 4 * np.maximum(x, 0)).verify()
        with pytest.raises(ops.Mismatch):
            ops.elementwise(module, "Gate", lambda x: 4 * np.fmax(x, 0)).verify()

    def test_three_inputs_and_a_boolean_result(self):
        source = """struct Between {
            __device__ bool operator()(float x, float a, float b) const { return a < x && x < b; }
        };"""
        between = ops.elementwise(source, "Between", inputs=3, out_dtype=bool)
        x, high = normal((5, 21)), normal(21, seed=1)
        assert_same(between(x, -1, high), (x > -1) & (x < high))

    def test_mistakes(self):
        source, x = LERP.replace("BODY", "{ return a; }"), tc.zeros(4)
        with pytest.raises(tc.CompileError, match=r"functor\.cu\(1\)"):
            ops.elementwise(LERP, "Lerp")
        with pytest.raises(tc.CompileError, match="Lrep"):
            ops.elementwise(source, "Lrep", inputs=2)(x, x)
        with pytest.raises(TypeError, match="Lerp takes 8 bytes, but its parameters are: t"):
            ops.elementwise(source, "Lerp", inputs=2, parameters={"t": 1})(x, x)
        with pytest.raises(ValueError, match="without a reference"):
            ops.elementwise(source, "Lerp", inputs=2).verify()


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: ops.relu(np.arange(3)), TypeError, "but x is int64"),
        (lambda x: ops.add(x, np.zeros(3)), TypeError, "but y is float64"),
        (lambda x: ops.add(x), TypeError, "missing a required argument: 'y'"),
        (lambda x: ops.add(1, 2), TypeError, "needs an array"),
        (lambda x: ops.add(x, x[0, :2]), ValueError, r"cannot broadcast \(2, 3\) with \(2,\)"),
        (lambda x: ops.add(x, x, out=x[0]), ValueError, "out has shape"),
        (lambda x: ops.relu(x, out=tc.empty((2, 3), np.float16)), TypeError, "out is float16"),
        (lambda x: ops.relu(x, out=np.zeros((2, 3))), TypeError, "device memory"),
        (lambda x: ops.relu(x, rung="fast"), ValueError, "no rung 'fast'"),
        (lambda x: ops.elu(x, beta=2), TypeError, "beta"),
        (lambda x: ops.elu(x, alpha="big"), TypeError, "alpha must be a real number"),
        (lambda x: ops.gelu(x, "erf"), ValueError, "'none' or 'tanh'"),
        (lambda x: ops.cast(x, np.complex64), TypeError, "complex64"),
        (lambda x: ops.fill(np.zeros(3), 1), TypeError, "device memory"),
        (lambda x: ops.fill(x, x), TypeError, "real number"),
        (lambda x: ops.fill(tc.empty(3, np.uint8), 256), ValueError, "uint8 cannot hold 256"),
        (lambda x: ops.fill(tc.empty(3, np.int32), np.nan), ValueError, "cannot hold nan"),
        (lambda x: ops.fill(tc.empty(3, np.float16), 1e5), ValueError, "float16 cannot hold"),
    ],
)
def test_bad_arguments(call, error, message):
    with pytest.raises(error, match=message):
        call(tc.zeros((2, 3)))


def test_a_graph_replays_on_new_data():
    x, out = tc.asarray(normal((9, 9))), tc.empty((9, 9))
    with tc.Stream() as stream:
        stream.begin_capture()
        ops.relu(ops.add(x, 1), out=out)
        graph = stream.end_capture()
        x.set(fresh := normal((9, 9), seed=1))
        graph.launch()
        assert_same(out, np.maximum(fresh + 1, 0))


@pytest.mark.parametrize("capability", [75, 120])
def test_every_functor_compiles_for_other_cards(capability):
    names = [name.title().replace("_", "") for name in dict(UNARY)] + ["GeluTanh"]
    calls = " + ".join(f"{name}{{}}(x)" for name in names)
    source = f"""#include "core/functors.cuh"
        struct All {{ __device__ float operator()(float x) const {{ return {calls}; }} }};"""
    functor = ops.elementwise(source, "All").functor
    operands = ("__nv_bfloat16*", "Strided<__nv_bfloat16, 2, long long>")
    for rung in ops.gelu.ladder.values():
        arguments = (*[8] * rung.vectors, "All", *operands)
        kernel = functor.instance(rung.source, f"elementwise_{rung.name}", *arguments)
        assert kernel.resources(capability).spill_bytes == 0
