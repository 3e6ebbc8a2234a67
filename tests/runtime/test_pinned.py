"""Pinned host memory: mapping it, and the mistakes that asynchronous copies allow."""

import gc

import numpy as np
import pytest

import tcutils as tc

pytestmark = pytest.mark.usefixtures("no_collector")


@pytest.fixture(scope="module")
def twice():
    return tc.compile("__global__ void twice(float* x) { x[threadIdx.x] *= 2; }").twice


@pytest.fixture
def simulator():
    with tc.simulate(everything=True):
        yield
        tc.synchronize()


def ones():
    host = tc.pinned(8)
    host[:] = 1
    return host


def test_a_kernel_works_on_mapped_memory_in_place(twice):
    host = tc.pinned((3, 8))
    host[:] = np.arange(24).reshape(3, 8)
    twice[1, 8](tc.mapped(host[1]))
    tc.synchronize()
    assert np.array_equal(host, np.arange(24).reshape(3, 8) * [[1], [2], [1]])


def test_a_mapped_array_keeps_its_memory(twice):
    array = tc.mapped(ones())
    gc.collect()
    tc.pinned(8)[:] = 7
    twice[1, 8](array)
    assert (tc.to_numpy(array) == 2).all()


def test_only_contiguous_pinned_memory_can_be_mapped():
    with pytest.raises(ValueError, match="only pinned"):
        tc.mapped(np.zeros(8))
    with pytest.raises(TypeError, match="contiguous"):
        tc.mapped(tc.pinned(8)[::2])
    assert tc.mapped(tc.pinned(0)).shape == (0,)


def test_a_result_arrives_only_with_its_own_wait(simulator):
    x, early, late, stream = tc.zeros(8), ones(), ones(), tc.Stream()
    x.get(stream, out=early, blocking=False)
    arrived = stream.record()
    x.get(stream, out=late, blocking=False)
    assert early.all()
    arrived.synchronize()
    assert not early.any() and late.all()
    tc.synchronize()
    assert not late.any()


def test_the_device_sees_a_result_that_the_host_has_not_waited_for(simulator, twice):
    x, y, host = tc.asarray(ones()), tc.zeros(8), ones()
    y.set(host)
    twice[1, 8](x)
    x.get(out=host, blocking=False)
    y.set(host)
    assert (y.get() == 2).all()


def test_refilling_a_source_too_early_is_a_fault(simulator):
    x, host, pageable = tc.zeros(8), ones(), np.ones(8, np.float32)
    x.set(pageable)
    pageable[:] = 2
    x.set(host)
    tc.synchronize()
    host[:] = 2
    x.set(host)
    host[3] = 3
    with pytest.raises(tc.KernelFault, match="Race with the host"):
        tc.synchronize()


def test_two_streams_race_on_pinned_memory(simulator):
    x, y, host = tc.zeros(8), tc.zeros(8), ones()
    x.get(tc.Stream(), out=host, blocking=False)
    with pytest.raises(tc.KernelFault, match="Race between streams"):
        y.set(host, tc.Stream())
