"""Wrong answers to the exercises of "Training at full speed", and the claims of its prose."""

import re

import pytest

from tcutils.bench.training_cases import work_of


@pytest.mark.parametrize(
    ("name", "right", "wrong", "message"),
    [
        ("schedule", "rate.set(np.array(", "rate = tc.asarray(np.array(", "moved by 2.000"),
        ("schedule", "graph.launch()", "update(rate)", "called once"),
        ("clip", "norm.clamp(min=limit)", "norm", "norm of 0.5"),
        ("clip", "norm.clamp(min=limit)", "max(norm.item(), limit)", "cannot wait"),
        ("clip", "g.mul_(factor)", "g = g * factor", "in place"),
        ("shifted", "*step * gridDim.x + ", "", "later step"),
        ("shifted", "threadIdx.y - shifts", "threadIdx.y + shifts", "with shifts"),
        ("shifted", "col] : 0", "col] : 0.1307f * 255", "with shifts"),
    ],
)
def test_a_wrong_answer_is_told_why(mistake, name, right, wrong, message):
    verdict = mistake(f"training/{name}", right, wrong)
    assert not verdict.solved
    assert re.search(message, verdict.text)


def test_what_the_rungs_ask_of_the_device():
    plain, cached, resident, cast, fused = map(
        work_of, ("plain", "cached", "resident", "tensor_cores", "fused")
    )
    assert plain.driver_calls > len(plain.kernels)
    assert cached.driver_calls == 0
    assert len(cast.kernels) > len(resident.kernels) > 2 * len(fused.kernels)
    assert [work.kernels.count("optimiser_step") for work in (cast, fused)] == [8, 1]


def test_the_ladder(recorded):
    time, kernels = (recorded("training/step")[group] for group in ("ours", "replayed"))
    assert 1.6 < time["plain"] / time["cached"] < 2.6
    assert 1 < time["cached"] / time["resident"] < 1.3
    assert time["resident"] > 10 * kernels["resident"]
    assert kernels["tensor_cores"] < kernels["resident"]
    assert time["tensor_cores"] > time["resident"]
    assert time["fused"] < time["tensor_cores"] / 2
    assert time["graph"] < 0.6 * kernels["tensor_cores"]
    assert time["fused"] > 20 * time["graph"]
    assert time["plain"] > 100 * time["graph"]


def test_beside_pytorch(recorded):
    time, theirs = (recorded("training/step")[group] for group in ("ours", "PyTorch"))
    assert theirs["graph"] > 5 * time["graph"]
    assert min(theirs, key=theirs.get) == "graph, bfloat16, compiled"
    assert 2 < min(theirs.values()) / time["graph"] < 2.6
    assert 1.5 * theirs["eager"] < min(time["resident"], time["tensor_cores"])
    assert time["fused"] == pytest.approx(theirs["eager"], rel=0.15)


def test_where_the_time_goes(recorded):
    names, _, ends = zip(*recorded("training/kernels")["ours"], strict=True)
    added = [
        (end - before, name) for name, end, before in zip(names, ends, (0, *ends), strict=False)
    ]
    longest, name = max(added)
    assert 0.8 < ends[-1] / recorded("training/step")["ours"]["graph"] < 1
    assert name == "optimiser_step"
    assert longest < min(ends[-1] / 5, 15)
    assert sum(time for time, name in added if name.startswith(("conv", "gemm", "weight"))) > 20


def test_the_whole_run(recorded):
    seconds, accuracy, memory = zip(*recorded("training/epochs")["epochs"], strict=True)
    assert accuracy[0] > 0.98
    assert seconds[0] > max(seconds[1:])
    assert seconds[1:] == pytest.approx([0.1] * 4, rel=0.25)
    assert max(memory) == memory[0]
