import re

import pytest

pytestmark = pytest.mark.usefixtures("no_collector")

FORK, JOIN = "    side.wait_event(main.record())\n", "    main.wait_event(side.record())\n"


@pytest.mark.parametrize(
    ("name", "right", "wrong", "message"),
    [
        ("hidden_wait", ", blocking=False", "", "The host waits"),
        ("hidden_wait", "tc.pinned(steps)", "np.zeros(steps, np.float32)", "The host waits"),
        ("hidden_wait", "    tc.synchronize()\n", "", "elements are wrong"),
        ("hidden_wait", "        step()\n", "", "elements are wrong"),
        ("hidden_wait", "step()\n", "step(); step()\n", "more than 3 times"),
        ("branches", FORK, "", "Race between streams"),
        ("branches", JOIN, "", "Race between streams"),
        ("branches", FORK + "    left(main)\n", "    left(main)\n" + FORK, "at the same time"),
        ("branches", JOIN, "    side.synchronize()\n", "the host waits"),
        ("branches", FORK, "    main.synchronize()\n", "the host waits"),
        ("branches", "    right(side)\n", "", "elements are wrong"),
        ("two_buffers", "finished[i - 2]", "finished[i - 1]", "batch 2 cannot be uploaded"),
        ("two_buffers", "finished[i - 2]", "finished[0]", "Race between streams"),
        ("two_buffers", "batch, upload)", "batch, compute)", "batch 1 cannot be uploaded"),
        ("two_buffers", "buffers[i % 2]", "tc.empty(batch.shape)", "room for two batches only"),
        ("server", "d_x.set(x)", "d_x = tc.asarray(x)", "reply 0 is wrong"),
        ("server", "d_scale.fill(scale)", "d_scale.fill(2)", "reply 1 is wrong"),
        ("server", "tc.to_numpy(d_y)", "d_y", "reply 0 is wrong"),
        ("server", "graph.launch()", "forward(d_x, d_scale, d_y)", "ran forward 7 times"),
    ],
)
def test_a_typical_mistake_is_explained(mistake, name, right, wrong, message):
    verdict = mistake(f"streams/{name}", right, wrong)
    assert not verdict.solved
    assert message in verdict.text


def test_losses_may_be_gathered_on_the_device(printed):
    answer = """
def train(steps, step, d_loss):
    losses = tc.empty(steps)
    for i in range(steps):
        step()
        losses[i : i + 1] = d_loss
    return tc.to_numpy(losses)
"""
    assert printed("streams/hidden_wait").grade(answer).solved


def test_either_branch_may_take_the_side_stream(mistake):
    swapped = "right(main)\n    left(side)"
    assert mistake("streams/branches", "left(main)\n    right(side)", swapped).solved


def length(panel):
    return max(end for *_, end in panel) - min(start for *_, start, _ in panel)


def numbers(line):
    return [float(number.replace(",", "")) for number in re.findall(r"\d[\d,]*", line)]


def test_the_rule_of_thumb_is_about_host_time(recorded):
    host, device, round_trip = recorded("streams/launch").values()
    assert 4 < host["CuPy, empty kernel"] < 10
    assert min(host, key=host.get) == "CuPy, empty kernel"
    assert host["tcutils, empty kernel"] < 1.1 * host["CuPy, empty kernel"]
    for way in host:
        assert 1.5 < device[way] < 2.5 < host[way] < round_trip[way]


def test_streams_help_small_jobs_only(recorded):
    small, large, _ = recorded("streams/overlap").values()
    assert 3 < length(small["one stream"]) / length(small["four streams"]) < 4
    assert length(large["one stream"]) / length(large["four streams"]) == pytest.approx(1, abs=0.1)


def test_the_default_stream_cuts_blocking_streams_in_three(recorded):
    blocking, non_blocking = recorded("streams/overlap")["default"].values()
    starts, ends = zip(*(span[2:] for span in blocking), strict=True)
    assert starts[1] < ends[0]
    assert max(ends[:2]) <= starts[2] and ends[2] <= starts[3]
    assert max(span[2] for span in non_blocking) < min(span[3] for span in non_blocking)


def test_a_missing_event_shows_only_behind_a_long_kernel(recorded):
    _, *rows = recorded("streams/missing_event").splitlines()
    _, without, with_event = zip(*map(numbers, rows), strict=True)
    assert without[:2] == (0, 0)
    assert without[-1] > 190
    assert not any(with_event)


@pytest.mark.parametrize("direction", ["to the device", "to the host"])
def test_pinned_copies_are_fast_when_large(recorded, direction):
    speeds = recorded("streams/bandwidth")
    pinned, pageable = speeds[f"pinned, {direction}"], speeds[f"pageable, {direction}"]
    full = pinned[str(2**26)]
    assert full > 0.65 * 63
    assert full > 3 * pageable[str(2**26)]
    assert pinned[str(2**18)] < full / 2 < pinned[str(2**20)]
    assert pageable["1024"] == pytest.approx(pinned["1024"], rel=0.3)


def test_which_copies_wait(recorded):
    ahead, *directions = recorded("streams/who_waits").values()
    (kernel,) = ahead.values()
    times = {name: time for ways in directions for name, time in ways.items()}
    waiting = {name for name, time in times.items() if time > 0.9 * kernel}
    assert waiting == {
        "set(pageable)",
        "cudaMemcpy, pinned",
        "get(pageable, blocking=False)",
        "item(), only 4 bytes",
    }
    assert all(times[name] < kernel / 50 for name in times.keys() - waiting)


def test_zero_copy_loses_only_on_reuse(recorded):
    _, *rows = recorded("streams/zero_copy").splitlines()
    tiny, once, reused = (row[-1] / row[-2] for row in map(numbers, rows))
    assert tiny < 1 and once < 1 and reused > 3


def test_the_pipeline_is_paced_by_its_uploads(recorded):
    whole, chunked = recorded("streams/pipeline")["timeline"].values()
    assert 1.7 < length(whole) / length(chunked) < 2.3
    uploads = [span for span in chunked if span[0] == "upload"]
    assert length(uploads) > 1.1 * length(whole[:1])
    assert length(uploads) > 0.75 * length(chunked)


def test_chunks_help_only_pinned_memory_and_only_so_far(recorded):
    pinned, pageable = recorded("streams/pipeline")["sweep"].values()
    assert min(pinned, key=pinned.get) in ("8", "16", "32")
    assert pinned["128"] > pinned["1"]
    assert min(pageable.values()) > 0.95 * pageable["1"]


def test_a_graph_helps_short_kernels_only(recorded):
    launches, graph = recorded("streams/graph").values()
    assert launches[str(2**20)] == pytest.approx(launches["1024"], rel=0.1)
    assert 7 < launches["1024"] / graph["1024"] < 14
    assert 1 < graph["1024"] < min(recorded("streams/launch")["device time"].values())
    assert launches[str(2**24)] == pytest.approx(graph[str(2**24)], rel=0.1)
