"""A call like an earlier one repeats its launches, on its own arrays."""

import dataclasses
import functools
import itertools
import time
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse

import tcutils as tc
from tcutils import ops
from tcutils.runtime import backend, memos, recording, sources
from tcutils.runtime.packing import Packed
from tests.runtime.repeating import Repeating

SEEDS = itertools.count()


@pytest.fixture(autouse=True)
def planned(monkeypatch):
    """A device that repeats calls, and a list that grows with each call that it plans."""
    if tc.device().kind == "sim":
        simulator = Repeating()
        monkeypatch.setattr(backend, "home", lambda: simulator)
    monkeypatch.setattr(sources, "_COARSEST_NS", 0)  # or a fresh checkout would count as edited
    calls = []

    class Counted(recording.Recording):
        def __init__(self, *arguments):
            calls.append(None)
            super().__init__(*arguments)

    monkeypatch.setattr(memos, "Recording", Counted)
    return calls


def values(*shape, dtype=np.float32):
    return tc.asarray(np.random.default_rng(next(SEEDS)).standard_normal(shape).astype(dtype))


def halves(*shape):
    return values(*shape, dtype=np.float16)


def sparse():
    return ops.Csr(values(4), [0, 2, 1, 3], [0, 2, 2, 4], (3, 4))


CALLS = {
    "a result laid out like a transposed input": (ops.add, lambda: (values(9, 5).T, values(5, 9))),
    "counters that start at zero": (ops.sum, lambda: (values(70_000),)),
    "a workspace": (ops.softmax, lambda: (values(7, 40)[:, ::2],)),
    "tensor maps": (ops.gemm, lambda: (halves(72, 64), halves(80, 64).T)),
    "a launch that is given an empty view": (
        functools.partial(ops.gemm, rung="ping_pong"),
        lambda: (halves(72, 64), halves(80, 64).T),
    ),
    "a result with channels last": (
        ops.conv2d,
        lambda: (halves(1, 5, 5, 8).transpose(0, 3, 1, 2), halves(8, 8, 3, 3)),
    ),
    "a sparse matrix": (ops.spmv, lambda: (sparse(), values(4))),
    "a quantised matrix": (ops.gemm, lambda: (values(2, 32), ops.quantize(values(32, 8), np.int8))),
}


@pytest.mark.parametrize("name", CALLS)
def test_a_repeat_works_on_its_own_arrays(name, planned):
    operator, make = CALLS[name]
    if "empty view" in name and tc.device().capability != 90:
        pytest.skip("needs a Hopper card")
    first, second = make(), make()
    earlier = operator(*first)
    planned.clear()
    later = operator(*second)
    assert not planned
    assert later.strides == earlier.strides
    reference = getattr(operator, "func", operator).reference
    ops.check(earlier, reference(*first))
    ops.check(later, reference(*second))


def test_results_of_every_form_are_made_anew(planned):
    for x in (values(4, 32), values(4, 32)):
        planned.clear()
        q, (weights, experts) = ops.quantize(x, tc.float8_e4m3, axis=1), ops.route(x, 2)
        ops.quantize.check(q, ops.quantize.reference(x, tc.float8_e4m3, axis=1))
        assert (tc.to_numpy(experts)[:, 0] == tc.to_numpy(x).argmax(1)).all()
        assert np.allclose(tc.to_numpy(weights).sum(1), 1)
    assert not planned


def test_out_itself_is_returned():
    for _ in range(2):
        x, out = values(8), tc.empty(8)
        assert ops.relu(x, out=out) is out


def test_an_overlap_or_a_misalignment_is_another_call(planned):
    memory = values(8192)
    before = tc.to_numpy(memory)
    ops.relu(memory[:2048], out=tc.empty(2048))
    ops.check(ops.relu(memory[1:2049], out=tc.empty(2048)), np.maximum(before[1:2049], 0))
    for shift in (1024, -1024):
        memory.set(before)
        result = ops.relu(memory[2048:4096], out=memory[2048 + shift : 4096 + shift])
        ops.check(result, np.maximum(before[2048:4096], 0))
    assert len(planned) == 4


def test_numbers_that_are_equal_are_not_always_alike():
    x = tc.empty(4)
    assert [np.signbit(tc.to_numpy(ops.fill(x, zero))[0]) for zero in (0.0, -0.0)] == [False, True]
    ops.sum(x, 0)
    with pytest.raises(TypeError, match="as an integer"):
        ops.sum(x, 0.0)


def test_a_call_that_copies_from_the_host_is_never_repeated():
    x = np.ones(4, np.float32)
    ops.relu(x)
    x[:] = 2
    assert tc.to_numpy(ops.relu(x)).tolist() == [2] * 4
    for _ in range(2):
        assert tc.to_numpy(ops.add(tc.zeros(2), [np.float32(3)] * 2)).tolist() == [3, 3]
        identity = scipy.sparse.eye_array(4, format="csr", dtype=np.float32)
        assert tc.to_numpy(ops.spmv(identity, tc.asarray(x))).tolist() == [2] * 4


@pytest.mark.parametrize("fixed", [False, True])
def test_arrays_from_elsewhere_must_be_declared_fixed(fixed, planned):
    total = tc.zeros(4)
    add_one = memos.remembered(lambda: ops.add(total, 1, out=total) is None, fixed)
    for _ in range(3):
        add_one()
    assert (tc.to_numpy(total)[0], len(planned)) == (3, 1 if fixed else 3)


def test_a_memo_keeps_no_array_alive():
    x = values(4)
    result = ops.relu(x)
    references = [weakref.ref(x), weakref.ref(result)]
    del x, result
    assert [reference() for reference in references] == [None, None]


@pytest.mark.parametrize("in_kernels", [False, True])
def test_an_edit_of_a_kernel_is_noticed(in_kernels, tmp_path, monkeypatch, planned):
    if in_kernels:
        monkeypatch.setattr(memos, "_KERNELS", str(tmp_path.anchor))
    header = tmp_path / "functor.cuh"
    operator = ops.elementwise("struct Unused {};", "F")
    operator.functor = dataclasses.replace(operator.functor, source=header)
    for value in (1, 2):
        header.write_text(f"struct F {{ __device__ int operator()(float) {{ return {value}; }} }};")
        time.sleep(memos.LOOK_SECONDS * in_kernels)
        assert [tc.to_numpy(operator(values(4)))[0] for _ in range(3)] == [value] * 3
    assert len(planned) < 6


@pytest.mark.gpu
def test_a_repeat_needs_no_more_memory_than_the_first_call():
    import cupy

    pool, peaks = cupy.cuda.MemoryPool(), []

    @memos.remembered
    def four_workspaces(x):
        for _ in range(4):
            ops.add(x, ops.relu(x), out=x)

    x = values(2**16)
    with cupy.cuda.using_allocator(pool.malloc):
        for _ in range(2):
            four_workspaces(x)
            peaks.append(pool.total_bytes())
    assert peaks == [x.nbytes] * 2


@pytest.mark.gpu
@pytest.mark.parametrize("planned_already", [False, True])
def test_new_threads_share_one_call_on_streams_of_their_own(planned_already):
    def operands():
        return halves(72, 64), halves(80, 64).T, ops.poisoned((72, 80), np.float16)

    def work(stream, a, b, out):
        with stream:
            for _ in range(200):
                ops.gemm(a, b, out=out)

    if planned_already:
        work(tc.Stream(), *operands())
    jobs = [(tc.Stream(), *operands()) for _ in range(4)]
    with ThreadPoolExecutor(len(jobs)) as threads:
        list(threads.map(lambda job: work(*job), jobs))
    tc.synchronize()
    for _, a, b, out in jobs:
        ops.check(out, ops.gemm.reference(a, b))


@pytest.mark.gpu
def test_a_tensor_map_that_is_moved_equals_a_new_one():
    gpu, x, y = backend.current(), halves(512, 256), halves(512, 256)
    moved, new = (Packed([tc.TensorMap(array, (64, 64), 128)], gpu) for array in (x, y))
    gpu.mover(moved, 0)(y.data.ptr)
    assert moved.bytes == new.bytes


@pytest.mark.gpu
def test_pytorch_tensors_are_repeated_too(planned):
    torch = pytest.importorskip("torch")
    for _ in range(2):
        x, out = (torch.randn(64, device="cuda", dtype=torch.bfloat16) for _ in range(2))
        assert ops.relu(x, out=out) is out
        assert torch.equal(out, x.relu())
    assert len(planned) == 1
