import gc

import numpy as np
import pytest

import tcutils as tc

pytestmark = pytest.mark.usefixtures("no_collector")


@pytest.fixture(scope="module")
def step():
    """y = 2x + 1"""
    source = """__global__ void step(const float* x, float* y) {
                  y[threadIdx.x] = 2 * x[threadIdx.x] + 1;
                }"""
    return tc.compile(source).step


def arrays(count):
    made = [tc.zeros(32) for _ in range(count)]
    tc.synchronize()
    return made


def test_an_event_orders_two_streams(step):
    x, y, z = arrays(3)
    first, second = tc.Stream(non_blocking=True), tc.Stream(non_blocking=True)
    step[1, 32, 0, first](x, y)
    second.wait_event(first.record(tc.Event()))
    with second:
        step[1, 32](y, z)
        assert (tc.to_numpy(z) == 3).all()


def test_copies_through_pinned_memory(step):
    (x, y), host, stream = arrays(2), tc.pinned(32), tc.Stream()
    host[:] = np.arange(32)
    x.set(host, stream)
    step[1, 32, 0, stream](x, y)
    y.get(stream, out=host, blocking=False)
    stream.synchronize()
    assert np.array_equal(host, 2 * np.arange(32) + 1)


def test_a_graph_runs_on_launch_only_and_keeps_its_arrays(step):
    (x,) = arrays(1)
    main, side = tc.Stream(), tc.Stream()
    with main:
        main.begin_capture()
        scratch = tc.empty(32)
        step[1, 32](x, scratch)
        side.wait_event(main.record())
        step[1, 32, 0, side](scratch, x)
        main.wait_event(side.record())
        graph = main.end_capture()
        del scratch
        gc.collect()
        bystander = tc.zeros(32)
        assert isinstance(graph, tc.Graph)
        assert not tc.to_numpy(x).any()
        graph.launch()
        graph.launch()
        assert (tc.to_numpy(x) == 15).all()
        assert not tc.to_numpy(bystander).any()


@pytest.mark.parametrize("second_call", ["reads", "overwrites", "clobbers the input"])
def test_a_missing_event_is_a_fault(step, second_call):
    x, y, z = arrays(3)
    operands = {"reads": (y, z), "overwrites": (z, y), "clobbers the input": (z, x)}[second_call]
    with tc.simulate():
        step[1, 32, 0, tc.Stream()](x, y)
        with pytest.raises(tc.KernelFault, match=r"(?s)Race between streams.*wait_event"):
            step[1, 32, 0, tc.Stream()](*operands)


def test_the_fault_names_the_element_and_the_line(step):
    x, y = arrays(2)
    with tc.simulate(), pytest.raises(tc.KernelFault) as fault:
        step[1, 8, 0, tc.Stream()](x, y[20:])
        step[1, 24, 0, tc.Stream()](y[2:], x[8:])
    assert (
        "thread 0 in kernel step writes y[0], and on another stream thread 18 in kernel step reads "
        "x[18]"
    ) in " ".join(str(fault.value).split())
    assert "line 2:  y[threadIdx.x] =" in str(fault.value)
    assert fault.value.lines == (2,)


def test_a_copy_to_the_host_races_too(step):
    with tc.simulate(everything=True), pytest.raises(tc.KernelFault, match=r"the\shost\sreads"):
        x, y = arrays(2)
        step[1, 32, 0, tc.Stream(non_blocking=True)](x, y)
        y.get()


def test_streams_may_share_inputs_and_split_an_output(step):
    x, y = arrays(2)
    with tc.simulate():
        step[1, 16, 0, tc.Stream()](x, y[:16])
        step[1, 16, 0, tc.Stream()](x, y[16:])
    assert (tc.to_numpy(y) == 1).all()


def test_the_default_stream_orders_blocking_streams_only(step):
    x, y, z = arrays(3)
    with tc.simulate():
        step[1, 32](x, y)
        step[1, 32, 0, tc.Stream()](y, z)
        step[1, 32](z, x)
        with pytest.raises(tc.KernelFault, match="Race between streams"):
            step[1, 32, 0, tc.Stream(non_blocking=True)](x, y)


def test_waiting_on_the_host_orders_streams(step):
    x, y, z = arrays(3)
    with tc.simulate():
        first = tc.Stream(non_blocking=True)
        step[1, 32, 0, first](x, y)
        first.synchronize()
        step[1, 32, 0, tc.Stream(non_blocking=True)](y, z)
        tc.synchronize()
    assert (tc.to_numpy(z) == 3).all()


def test_a_race_inside_a_graph_is_found_on_replay(step):
    x, y, z = arrays(3)
    with tc.simulate():
        main, side = tc.Stream(), tc.Stream()
        main.begin_capture()
        side.wait_event(main.record())
        step[1, 32, 0, main](x, y)
        step[1, 32, 0, side](y, z)
        main.wait_event(side.record())
        with pytest.raises(tc.KernelFault, match="Race between streams"):
            main.end_capture().launch(main)


def test_any_stream_may_use_a_new_array_at_once(step):
    with tc.simulate():
        x, y = tc.asarray(np.ones(32, np.float32)), tc.empty(32)
        step[1, 32, 0, tc.Stream(non_blocking=True)](x, y)
        tc.synchronize()
    assert (tc.to_numpy(y) == 3).all()


def test_the_fault_names_the_block_and_only_the_lines_at_fault():
    module = tc.compile("""__global__ void fill(float* y) {
        if (blockIdx.x == 0 && threadIdx.x == 0) y[0] = 1;
        if (blockIdx.x == 700) y[1 + threadIdx.y * 8 + threadIdx.x] = 2;
    }
    __global__ void peek(const float4* y, float* z) { *z = y[3].y + y[3].w; }""")
    y, z = tc.zeros(65), tc.zeros(1)
    tc.synchronize()
    with tc.simulate(), pytest.raises(tc.KernelFault) as fault:
        module.fill[701, (8, 8), 0, tc.Stream()](y)
        module.peek[1, 1, 0, tc.Stream()](y, z)
    assert "thread (4, 1) of block 700 in kernel fill writes y[13]" in " ".join(
        str(fault.value).split()
    )
    assert fault.value.lines == (3, 5)


def test_a_capture_must_rejoin_its_streams_and_cannot_wait(step):
    x, y = arrays(2)
    with tc.simulate():
        main, side = tc.Stream(), tc.Stream()
        with main:
            main.begin_capture()
            side.wait_event(main.record())
            step[1, 32, 0, side](x, y)
            with pytest.raises(tc.LaunchError, match="cannot wait"):
                tc.synchronize()
            with pytest.raises(tc.LaunchError, match="never waits"):
                main.end_capture()
        assert not side.is_capturing()


def test_zeros_made_in_a_capture_are_zeros_at_every_replay(step):
    (y,) = arrays(1)
    with tc.Stream() as stream:
        stream.begin_capture()
        x = tc.zeros(32)
        step[1, 32](x, x)
        step[1, 32](x, y)
        graph = stream.end_capture()
        graph.launch()
        graph.launch()
        assert (tc.to_numpy(y) == 3).all()
