"""The clinic: its instrument, wrong cures, and what its prose says of the measurements."""

import ast
import re

import nbformat
import numpy as np
import pytest

import tcutils as tc
from tcutils.paths import notebooks
from tcutils.teach.activity import WAIT, watch


def test_watch_lists_work_and_counts_only_live_arrays():
    def program(x):
        return x.copy().copy().copy()[:2]

    seen = watch(program, np.arange(8, dtype=np.float32))
    assert [(step.written, step.held) for step in seen.steps] == [(32, 32), (32, 64), (32, 64)]
    assert (seen.waits, seen.peak, seen.kept) == (0, 64, 32)
    assert seen.result.tolist() == [0, 1]


@pytest.mark.parametrize(
    "wait",
    [tc.to_numpy, lambda x: float(x[0]), lambda _: tc.synchronize(), lambda _: tc.asarray([1.0])],
)
def test_watch_sees_every_kind_of_wait(wait):
    def program(x):
        wait(y := x.copy())
        return y

    assert watch(program, np.ones(4, np.float32)).steps[-1].what == WAIT


@pytest.mark.parametrize(
    ("name", "right", "wrong", "message"),
    [
        ("shapes", "tc.zeros", "tc.empty", "On 35 tokens.*\n.*NaN"),
        ("shapes", "(tokens, 8) * 8", "(tokens, 4) * 4", "repacks"),
        ("shapes", "(tokens, 8) * 8", "(tokens, 256) * 256", "pad by less"),
        ("shapes", "= k, v", "= tc.to_numpy(k), v", "host waits"),
        (
            "shapes",
            "tc.ops.gemm(q, keys.swapaxes(1, 2))\n    return tc.ops.gemm(scores, values)",
            "tc.ops.gemm(k.swapaxes(1, 2), v)\n    return tc.ops.gemm(q, scores)",
            "Keep the scores",
        ),
        ("waits", "x.T, peak", "x.copy(), peak", "still copied"),
        ("waits", "    return y", "    tc.synchronize()\n    return y", "host waits"),
        ("waits", "y[i] /= *peak", "y[i] /= 11", "On 40 tokens"),
        ("waits", "if (i < n) ", "", "Out of bounds"),
        ("waits", "tc.zeros(1)", "tc.asarray([0], np.float32)", "host waits"),
        ("tiny", "bias[:, None]", "bias", "On 3 customers.*are wrong"),
        ("tiny", ", beta=1", "", "are wrong"),
        ("tiny", "bias[:, None]", "bias.copy()[:, None]", "take 2 launches"),
        ("tiny", "return ", "", "must return"),
        ("normalise", "__syncthreads();  // nobody", "__syncwarp();  // nobody", "Race"),
        ("normalise", "__syncthreads();  // nobody", "__threadfence();  // nobody", "Race"),
        ("normalise", "inside ? value - mean : 0", "value - mean", "are wrong"),
        ("memory", "x[-1:], vocabulary)[0]", "x, vocabulary)[-1].copy()", "budget"),
        ("memory", "x[-1:]", "x[:1]", "are wrong"),
        ("memory", "in layers:", "in layers[-2:]:", "On 6 layers"),
        ("tensor_cores", ", out_dtype=np.float32", "", "inf|must stay float32"),
        ("tensor_cores", "gain[:, None] * weights", "weights", "are wrong"),
        ("tensor_cores", "np.float32)", 'np.float32, rung="tiled")', "no tensor-core"),
    ],
)
def test_a_wrong_cure_fails(mistake, name, right, wrong, message):
    verdict = mistake(f"clinic/{name}", right, wrong)
    assert not verdict.solved
    assert re.search(message, verdict.text), verdict.text


def test_wider_buckets_are_a_cure_too(mistake):
    assert mistake("clinic/shapes", "(tokens, 8) * 8", "(tokens, 64) * 64").solved


def test_a_barrier_between_the_calls_is_a_cure_too(printed):
    exercise = printed("clinic/normalise")
    answer = exercise.starter.replace("float variance", "__syncthreads(); float variance")
    assert exercise.grade(answer).solved


def bodies(source):
    """Each function and class, less its name and its docstring."""
    for node in ast.parse(source).body:
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            statements = node.body[bool(ast.get_docstring(node)) :]
            yield "\n".join(map(ast.unparse, statements)).replace("kernels.divide", "divide")


@pytest.mark.parametrize("name", ["shapes", "waits", "tiny", "memory", "tensor_cores"])
def test_the_programs_that_are_timed_are_the_starter_and_the_solution(printed, name):
    (path,) = (path for path in notebooks() if path.stem == "clinic")
    cells = [cell.source for cell in nbformat.read(path, 4).cells if cell.cell_type == "code"]
    exercise = printed(f"clinic/{name}")
    others = [cell for cell in cells if not cell.startswith("%%") and cell != exercise.starter]
    defined = {body for cell in others for body in bodies(cell)}
    assert {*bodies(exercise.starter), *bodies(exercise.solution)} <= defined


def test_unaligned_lengths_are_slow_until_they_are_padded(recorded):
    before, after = recorded("clinic/lengths")["outcome"].values()
    for tokens in before:
        if int(tokens) % 8:
            assert before[tokens] > 1.5 * after[tokens]
        else:
            assert before[tokens] < after[tokens] < 1.25 * before[tokens]
    assert 2 < before["2047"] / before["2048"] < 3
    assert max(after["2032"], after["2048"]) < min(after["2040"], after["2056"])


def test_pytorch_pays_for_odd_lengths_and_for_new_shapes(recorded):
    printed = recorded("clinic/lengths_in_torch")
    attention = dict(re.findall(r"on (\d+) tokens: ([\d.]+)", printed))
    assert 2 < float(attention["2047"]) / float(attention["2048"]) < 4
    calls = re.findall(r"([\d.]+) ms, and again ([\d.]+)", printed)
    warmed, *new, seen = (float(first) / float(second) for first, second in calls)
    assert max(warmed, seen) < 5
    assert all(50 < ratio < 300 for ratio in new)


def test_the_handler_stalls_only_behind_a_batch_and_only_before_its_cure(recorded):
    found = recorded("clinic/spikes")
    before, after = found["outcome"].values()
    usual = np.median([*before.values()])
    assert [request for request in before if before[request] > 3 * usual] == [
        "10",
        "20",
        "30",
        "40",
    ]
    assert max(after.values()) < 1.5 * usual
    assert found["device"]["the copy that was removed"] > found["device"]["all that is left"]


def test_contiguous_does_not_wait(recorded):
    times = recorded("clinic/waits_in_torch")
    quick = [line for line in times if times[line] < 100]
    assert quick == ["x.T.contiguous()", "x / x.max()", "torch.where(x > 0, x, 0)"]
    assert all(times[line] > 1000 for line in times if line not in quick)


def test_a_graph_helps_tiny_kernels_and_batching_helps_more(recorded):
    before, after = recorded("clinic/tiny")["outcome"].values()
    assert 0.01 < before["as a graph"] / before["from Python"] < 0.1
    assert after["as a graph"] < 10
    assert 5 * after["as a graph"] < after["from Python"] < before["as a graph"]


def test_the_race_is_rare_and_its_cure_is_cheap(recorded):
    found = recorded("clinic/wrong_rows")
    small, middling, large = found["wrong"]["before"].values()
    assert not any(small)
    assert 0.5 < 1000 * max(middling) / found["rows"] < 2
    assert len(set(middling)) > 1
    assert sum(large) < sum(middling)
    assert not any(map(any, found["wrong"]["after"].values()))
    assert 1 < found["time"]["after"] / found["time"]["before"] < 1.08


def test_memory_grows_with_depth_until_the_cure(recorded):
    before, after = recorded("clinic/memory").values()
    state = before["used"][0]
    assert before["used"] == [state * layer for layer in range(1, 25)]
    assert "Out of memory" in before["error"]
    assert (set(after["used"]), after["taken"], after["error"]) == ({state}, 2 * state, "")


def test_checkpointing_saves_nothing_in_inference_mode(recorded):
    autograd, inference = recorded("clinic/checkpointing").values()
    assert autograd["plain"] > autograd["checkpointed"] > inference["plain"]
    assert inference["checkpointed"] == inference["plain"]


def test_what_reaches_the_tensor_cores(recorded):
    before, after = recorded("clinic/tensor_cores").values()
    assert 45 < before < 67
    assert after > 10 * before
    float32, tf32, float16, unaligned = recorded("clinic/formats_in_torch").values()
    assert float32 < 67 < tf32 / 3
    assert unaligned > 2 * 67
    assert 0.18 < unaligned / float16 < 0.32
