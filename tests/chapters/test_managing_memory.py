import pytest

pytestmark = pytest.mark.usefixtures("no_collector")

WRONG = [
    ("copies", "weights.mutable_gpu_data()", "weights.gpu_data()", "stale"),
    ("copies", "batch.gpu_data()", "batch.mutable_gpu_data()", "budget of 5"),
    ("copies", "weights.cpu_data()", "weights.mutable_cpu_data()", "budget of 14"),
    ("copies", "step % 3 == 0", "False", "the log is wrong"),
    ("size_classes", "power // 4", "power", "wastes"),
    ("size_classes", "power // 4", "power // 8", "budget of 40"),
    ("size_classes", "512", "1", "not a multiple of 512"),
    ("size_classes", "tc.ceil_div(nbytes, step)", "nbytes // step", "too small"),
    ("results", "allocator.record_stream(y, copy)", "copy.synchronize()", "the host waits"),
    ("results", "allocator.empty(100)", "allocator.empty(200 * k + 100)[:100]", "reuse a block"),
    ("results", "copy.wait_event(compute.record())", "pass", "Race between streams"),
    ("results", "send(k, y)", "pass", "Not every result"),
    ("merge", "high == start", "False", "should be"),
    ("merge", "low == stop", "False", "should be"),
    ("merge", "sorted(", "list(", "should be"),
]


@pytest.mark.parametrize(("name", "right", "wrong", "message"), WRONG)
def test_typical_mistakes(mistake, name, right, wrong, message):
    verdict = mistake(f"managing_memory/{name}", right, wrong)
    assert not verdict.solved
    assert message in verdict.text


def test_an_event_may_stand_in_for_record_stream(mistake):
    wait = "compute.wait_event(copy.record())"
    assert mistake("managing_memory/results", "allocator.record_stream(y, copy)", wait).solved


def test_the_driver_is_slow_and_only_its_free_waits(recorded):
    idle, busy = recorded("managing_memory/driver").values()
    assert min(idle.values()) > 2.5 * 10  # the layer's 10 µs
    assert busy["cudaFree"] > 2000
    assert busy["cudaMalloc"] < busy["cudaFree"] / 10


def test_any_cache_beats_the_driver_and_ours_hides_behind_long_kernels(recorded):
    one, short, long = recorded("managing_memory/allocators").values()
    for times in (one, short):
        assert times["cudaMalloc"] > 3 * sorted(times.values())[-2]
    assert 1 < one["CachingAllocator"] - one["CuPy's pool"] < 8
    assert short["CachingAllocator"] > 1.1 * max(short["CuPy's pool"], short["cudaMallocAsync"])
    _, *caches = long.values()
    assert max(caches) < 1.05 * min(caches)
    assert long["cudaMalloc"] > 1.5 * long["CachingAllocator"]


def test_pytorch_calls_the_driver_after_the_first_batch(recorded):
    lines = recorded("managing_memory/pytorch").splitlines()[1:]
    missed = [int(rows) for rows, calls, _ in map(str.split, lines) if int(calls)]
    assert missed == [2048, 60, 2100, 3000]


def test_a_cap_bounds_memory_and_buckets_end_the_misses(recorded):
    found = recorded("managing_memory/lengths")
    most = {name: max(curve.values()) for name, curve in found["reserved"].items()}
    calls = found["calls"]
    assert most["no cap"] > 1024 and calls["no cap"] > 0.9 * 600
    assert most["a cap of 200 MiB"] <= 200 and calls["a cap of 200 MiB"] > 1.7 * calls["no cap"]
    assert most["CuPy's pool"] <= most["eight buckets"] < 40
    assert calls["CuPy's pool"] <= calls["eight buckets"] == 16


def test_a_split_block_cannot_be_given_back(recorded):
    ours, cupys = recorded("managing_memory/splitting").splitlines()
    assert "it fits" in ours
    assert "out of memory, with 16 MiB allocated and 700 MiB reserved" in cupys


def test_a_push_hides_the_shorter_of_copy_and_compute(recorded):
    upload, layers, lazy, pushed = recorded("managing_memory/push").values()
    assert lazy == pytest.approx(upload + layers, rel=0.05)
    assert pushed < 1.15 * max(upload, layers)
