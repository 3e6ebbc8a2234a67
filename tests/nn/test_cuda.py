"""A whole pass on "cuda": its results, what it asks of the device, and its memory."""

import numpy as np
import pytest

import tcutils as tc
from tcutils import nn
from tcutils.memory import CachingAllocator
from tcutils.nn import dispatch
from tcutils.nn import functional as F
from tcutils.runtime.backend import Launch
from tcutils.teach.activity import watch


def make_pass(device, normalise=False, bfloat16=False):
    """A model, and a function that runs it forwards and backwards."""
    nn.manual_seed(0)
    model = nn.Sequential(
        nn.Conv2d(4, 4, 3, padding=1, bias=not normalise),
        *[nn.BatchNorm2d(4)] * normalise,
        *(nn.ReLU(), nn.MaxPool2d(3, 2, 1), nn.Dropout(0.25), nn.Flatten(), nn.Linear(48, 7)),
    ).to(device)
    x, labels = nn.randn(2, 4, 7, 6).to(device), nn.tensor([6, 1], device=device)

    def run():
        model.zero_grad()
        with nn.autocast(enabled=bfloat16):
            loss = F.cross_entropy(model(x), labels)
        loss.backward()
        return loss

    return model, run


def results(model, loss):
    tensors = [loss, *(p.grad for p in model.parameters()), *model.state_dict().values()]
    return [x.numpy().copy() for x in tensors]


def assert_close(found, expected, tolerance):
    for ours, theirs in zip(found, expected, strict=True):
        assert np.abs(ours - theirs).max() <= tolerance * np.abs(theirs).max()


@pytest.mark.parametrize(("options", "tolerance"), [("normalise", 1e-5), ("bfloat16", 2**-6)])
def test_a_pass_matches_the_cpus_dropout_included(options, tolerance):
    found = []
    for device in ("cuda", "cpu"):
        model, run = make_pass(device, **{options: True})
        found.append(results(model, run()))
    assert_close(*found, tolerance)


def test_a_pass_is_only_kernels_with_no_copy_and_no_wait():
    with tc.simulate(everything=True):
        _, run = make_pass("cuda", normalise=True)
        nn.default_generator().state("cuda")
        tc.synchronize()
    steps = {step.what.split()[0] for step in watch(lambda: run().array).steps}
    assert steps == {"kernel"}


def test_a_captured_pass_replays_as_the_cpu_runs():
    model, run = make_pass("cpu")
    expected = [results(model, run()) for _ in range(3)]
    with tc.Stream() as stream:
        model, run = make_pass("cuda")
        run()
        stream.begin_capture()
        loss = run()
        graph = stream.end_capture()
        for each in expected[1:]:
            graph.launch()
            assert_close(results(model, loss), each, 1e-5)


@pytest.mark.gpu
@pytest.mark.parametrize("options", ["normalise", "bfloat16"])
def test_every_kernel_in_a_captured_pass_is_ours(options):
    from cuda.bindings import driver

    def foreign_kernels(work):
        work()
        stream.begin_capture()
        work()
        graph = stream.end_capture()
        handle = driver.CUgraph(graph._graph.graph)
        _, nodes, _ = driver.cuGraphGetNodes(handle, driver.cuGraphGetNodes(handle, 0)[2])
        kinds = [driver.cuGraphNodeGetType(node)[1] for node in nodes]
        ours = sum(isinstance(kept, Launch) for kept in graph._kept)
        return kinds.count(driver.CUgraphNodeType.CU_GRAPH_NODE_TYPE_KERNEL) - ours

    with tc.Stream() as stream:
        _, run = make_pass("cuda", **{options: True})
        assert foreign_kernels(run) == 0
        assert foreign_kernels(lambda: run().array + 1) == 1  # CuPy's arithmetic would be seen


def test_memory_is_reused_and_flat_with_no_garbage_collector(no_collector):
    _, run = make_pass("cuda")
    with nn.using_allocator(CachingAllocator()) as allocator:
        run()
        first = allocator.stats()
        run()
        second = allocator.stats()
    assert second.allocated_bytes == first.allocated_bytes > 0
    assert second.driver_mallocs == first.driver_mallocs
    assert nn.allocator() is not allocator


def test_a_plain_allocator_counts_workspaces_too():
    x = nn.tensor(np.ones((7, 5)), device="cuda")
    with nn.using_allocator(CachingAllocator(max_cached_bytes=0)) as allocator:
        for _ in range(2):
            y = x.T.softmax(1)  # which takes a contiguous copy of x
    stats = allocator.stats()
    assert (stats.driver_mallocs, stats.driver_frees, stats.hits) == (4, 3, 0)
    np.testing.assert_allclose(y.numpy(), 1 / 7, 1e-6)


def test_an_operation_that_one_table_lacks_is_named(monkeypatch):
    monkeypatch.setitem(dispatch.TABLES, "cpu", {"square": np.square})
    assert dispatch.call("square", nn.tensor([3])).tolist() == [9]
    with pytest.raises(NotImplementedError, match="cuda has no operation called 'square'"):
        dispatch.call("square", nn.tensor([3], device="cuda"))
