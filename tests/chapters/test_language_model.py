"""Wrong answers to the exercises of "A language model", and the claims of its prose."""

import re

import pytest

from tcutils import llm
from tcutils.bench import records
from tcutils.bench.language_model_peer import BARE, COMPILED, EAGER

FLOOR = 80


@pytest.mark.parametrize(
    ("name", "right", "wrong", "message"),
    [
        ("floor", "batch * length", "length", "64 conversations.*too low"),
        ("floor", "c.layers * 2 * keys", "c.layers * 2 * queries", "full cache.*too high"),
        ("floor", "2 * queries", "2 * c.hidden", "wider heads"),
        ("floor", "2 * batch * weights", "2 * weights", "just begun"),
        ("append", "atomicInc(finished, gridDim.x - 1)", "atomicAdd(finished, 1)", "step 2"),
        ("append", "atomicInc(finished, gridDim.x - 1)", "head", "Race"),
        ("gate", " / n + eps", " / n", "eps matters"),
        ("gate", "value * value", "input * input", "are wrong"),
        ("gate", "up = scale * warp_reduce", "up = warp_reduce", "are wrong"),
        ("speculate", "choices[: right + 1]", "choices[: max(right, 1)]", "are enough"),
        ("speculate", "choices[: right + 1]", "choices", "not what the model"),
        ("speculate", "choices[: right + 1]", "guesses[:right]", "has run the model"),
        ("speculate", "[:count]", "", "and not 32"),
    ],
)
def test_a_wrong_answer_is_told_why(mistake, name, right, wrong, message):
    verdict = mistake(f"language_model/{name}", right, wrong)
    assert not verdict.solved
    assert re.search(message, verdict.text)


def ladder():
    """The recorded microseconds for a token: as it runs, and for the GPU's work alone."""
    data = records.read("language_model/ladder").data
    wall = {name: row["median"] for name, row in (data["ours"] | data["peers"]).items()}
    return wall, {name: row["device"] for name, row in data["ours"].items()}


def test_the_first_three_rungs_wait_for_the_host(recorded):
    wall, alone = ladder()
    assert wall["recompute"] > 100 * FLOOR
    assert 0.8 * wall["recompute"] < min(wall["kv_cache"], wall["gemv"])
    assert wall["gemv"] < wall[EAGER] / 2
    assert 2 * alone["gemv"] > alone["recompute"] > alone["kv_cache"] > alone["gemv"]
    assert 8 < alone["gemv"] / FLOOR < 9
    (spans,) = recorded("language_model/timelines")["host"].values()
    assert sum(end - start for *_, start, end in spans) < 0.15 * spans[-1][3]
    assert 15 < spans[-1][2] / 11 < 60


def test_fusion_and_the_graph(recorded):
    wall, alone = ladder()
    assert wall["gemv"] / wall["fused"] == pytest.approx(9, abs=1)
    assert alone["gemv"] > 1.4 * alone["fused"]
    assert wall["fused"] > 1.5 * alone["fused"]
    assert wall["no_sync"] == pytest.approx(wall["fused"], rel=0.15)
    assert wall["graph"] == pytest.approx(alone["graph"], rel=0.04)
    assert 2.5 < wall[BARE] / wall["graph"] < 3.5
    assert wall[BARE] < wall[COMPILED] < wall[EAGER]
    assert wall["graph"] / FLOOR == pytest.approx(5, abs=0.5)
    waiting, ahead = map(int, re.findall(r"\d+", recorded("language_model/waiting")))
    assert 10 < waiting - ahead < 20


def test_the_last_three_rungs(recorded):
    wall, _ = ladder()
    assert wall["graph"] > wall["dependent"] > wall["persistent"] > 2 * FLOOR
    assert 1e6 / wall["persistent"] == pytest.approx(5000, rel=0.1)
    assert 6.5 < wall[BARE] / wall["persistent"] < 8
    assert wall[COMPILED] > 12 * wall["persistent"]
    assert 0.75 < wall["int4"] / wall["persistent"] < 0.95

    timelines = recorded("language_model/timelines")
    chain = {rung: spans[-1][3] - spans[0][3] for rung, spans in timelines["overlap"].items()}
    assert 0.5 < chain["dependent"] / chain["graph"] < 0.62
    head = {rung: spans[2][3] - spans[1][3] for rung, spans in timelines["step"].items()}
    assert 0.5 < head["int4"] / head["persistent"] < 0.65


def test_only_top_k_costs_much(recorded):
    time, token = recorded("language_model/sampling"), ladder()[0]["persistent"]
    assert time["with a temperature"] - time["greedy"] < 0.01 * token
    assert time["and top-k"] - time["greedy"] > 0.1 * token


def test_a_long_context(recorded):
    time = recorded("language_model/context")
    assert time["persistent"]["8192"] > 2 * time["persistent"]["256"]
    assert time["persistent"]["8192"] > 0.95 * time["dependent"]["8192"]


def test_larger_models_come_nearer_their_floor(recorded):
    small, middle, large = sizes = recorded("language_model/sizes").values()
    shares = [time["an H100's floor in bfloat16"] / time["bfloat16"] for time in sizes]
    assert shares == sorted(shares)
    assert shares[-1] == pytest.approx(0.8, abs=0.03)
    assert small["int4"] < small["bfloat16"]
    assert middle["int4"] == pytest.approx(middle["bfloat16"], rel=0.08)
    assert large["bfloat16"] / 2 < large["int4"] < large["an H100's floor in bfloat16"]


def test_the_prefill_waits_for_the_host(recorded):
    (short, long), (wall, alone) = recorded("language_model/prefill").values(), ladder()
    assert short["the GPU's work alone"] == pytest.approx(1, abs=0.2)
    assert 0.8 < short["as it runs"] / long["as it runs"] < 1
    assert 38 < 1000 * short["as it runs"] / wall["persistent"] < 55
    data = records.read("language_model/ladder").data
    ours, theirs = data["ours"]["persistent"], data["peers"][BARE]
    whole = [row["prefill"] + 127 * row["median"] for row in (ours, theirs)]
    assert whole[1] / whole[0] == pytest.approx(6, abs=0.5)
    assert 1000 * long["the GPU's work alone"] / alone["kv_cache"] == pytest.approx(10, abs=1.5)


@pytest.mark.slow
def test_the_quoted_reply_is_the_real_models():
    model, tokenizer = llm.Model.load(), llm.Tokenizer()
    prompt = tokenizer.chat("What is the capital of France?")
    reply = [*tokenizer.encode("The capital of France is Paris."), *model.config.stop_tokens]
    logits = llm.reference_logits(model.config, model.weights, prompt + reply[:-1])
    assert logits[len(prompt) - 1 :].argmax(axis=1).tolist() == reply
