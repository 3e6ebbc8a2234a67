"""The exercises, the custom operator and the measured claims of "Fusion"."""

import dataclasses

import pytest

from tcutils.bench import peers, records, registry


@pytest.mark.parametrize(
    ("name", "right", "wrong", "message"),
    [
        ("count", "len(set(inputs))", "len(inputs)", "the trips are"),
        ("count", "set(inputs) - made", "set(inputs) - {r for r, _ in steps}", "the trips are"),
        ("count", "len(needed)", "1", "the trips are"),
        ("in_place", "if (j == label) losses", "if (j == 0) losses", "wrong"),
        ("gate_gradient", "if (col >= width) return;", "", "It fails"),
        ("gate_gradient", "d * g * sigmoid", "d * x[at] * sigmoid", "Read each input once"),
        ("gated", "row * cols + col", "col", "wrong"),
    ],
)
def test_wrong_answers(mistake, name, right, wrong, message):
    verdict = mistake(f"fusion/{name}", right, wrong)
    assert not verdict.solved
    assert message in verdict.text


def test_a_barrier_also_mends_the_race(printed):
    exercise = printed("fusion/in_place")
    assert "Race" in exercise.grade(exercise.starter).text
    assert exercise.grade(
        exercise.starter.replace("logf(sum);", "logf(sum); __syncthreads();")
    ).solved


@pytest.fixture(scope="module")
def torch():
    return peers.pytorch() or pytest.skip("needs PyTorch, built for CUDA")


@pytest.fixture(scope="module")
def activation(torch):
    (cell,) = registry.select(["fusion/pytorch"])
    definitions = cell.code.partition("# Try it.")[0]
    names = dataclasses.replace(cell, code=definitions)._namespace()
    exec(definitions, names)
    return names["activation"]


@pytest.mark.gpu
class TestCustomOperator:
    """The chapter's own definitions. Its cell goes on to try torch.compile."""

    @pytest.fixture
    def x(self, torch):
        return torch.randn(300, 70, device="cuda", dtype=torch.bfloat16)

    def test_opcheck(self, torch, activation, x):
        results = torch.library.opcheck(activation, (x.T.requires_grad_(),))
        assert set(results.values()) == {"SUCCESS"}

    def test_an_empty_tensor(self, activation, x):
        assert activation(x[:0]).shape == (0, 70)

    def test_it_waits_its_turn_on_a_side_stream(self, torch, activation, x):
        late, expected = torch.zeros_like(x), x.relu().square()
        activation(x)
        torch.cuda.synchronize()
        with torch.cuda.stream(torch.cuda.Stream()):
            torch.cuda._sleep(20_000_000)
            assert torch.equal(activation(late.copy_(x)), expected)

    def test_pytorch_can_capture_it(self, torch, activation, x):
        """Only work on PyTorch's current stream is captured."""
        activation(x)
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            y = activation(x)
        x.normal_()
        graph.replay()
        assert torch.equal(y, x.relu().square())

    def test_it_compiles_as_one_graph(self, torch, activation, x):
        compiled = torch.compile(lambda t: activation(t) + 1, fullgraph=True, backend="aot_eager")
        y = compiled(x.requires_grad_())
        assert torch.equal(y, x.relu().square() + 1)
        assert torch.equal(*torch.autograd.grad(y.sum(), x), 2 * x.relu())


def times(name):
    data = records.read(name).data
    timings = {**data["ours"], **data["peers"], "copy": data.get("copy")}
    return {name: timing["median"] for name, timing in timings.items() if timing}


@pytest.mark.parametrize(
    ("case", "trips"),
    [
        ("add_rms_norm-16384x4096", 4 / 5),
        ("silu_mul-4096x14336", 3 / 5),
        ("cross_entropy-4096x50257", 1 / 2),
    ],
)
def test_the_gain_is_the_ratio_of_the_trips(case, trips):
    took = times(f"fusion/{case}")
    assert took["fused"] / took["chain"] == pytest.approx(trips, rel=0.08)
    assert took["fused"] == pytest.approx(took["copy"], rel=0.05)


def test_fusion_beside_a_graph(recorded):
    took = recorded("fusion/sizes")
    for name, predicted in [("chain", 447), ("fused", 179)]:
        for way in ("from Python", "in a graph"):
            assert took[f"{name}, {way}"]["16384"] == pytest.approx(predicted, rel=0.08)
    one = {name: sizes["1"] for name, sizes in took.items()}
    assert one["fused, from Python"] > 2 * one["chain, in a graph"]
    assert 1 < one["chain, in a graph"] / 6 < 2
    assert 3.5 < one["chain, in a graph"] / one["fused, in a graph"] < 5


def test_fusion_loses_by_recomputing(recorded):
    one, many = recorded("fusion/recomputing").values()
    assert one["fused"] < one["chain"]
    assert 1.3 < many["fused"] / many["chain"] < 1.5


@pytest.mark.parametrize("shape", ["4096x50257", "2048x128256"])
def test_the_gradient_of_long_rows(shape):
    took = times(f"fusion/cross_entropy-gradient-{shape}")
    assert 0.6 < took["copy"] / took["pieces"] < 0.7
    assert took["cluster"] < 1.1 * took["copy"]
    assert 3.5 < took["PyTorch"] / took["cluster"] < 4.9


def test_the_gradient_of_ten_classes():
    took = times("fusion/cross_entropy-gradient-1048576x10")
    assert 0.4 < took["copy"] / took["narrow"] < 0.6
    assert took["thread"] > 2 * took["narrow"]
    assert took["PyTorch"] > 20 * took["narrow"]


def test_an_epilogue_beside_a_short_product():
    took = times("gemm_fused/gelu-8192x3072x768")
    assert took["three kernels"] / took["ping_pong"] == pytest.approx(2, rel=0.1)
    assert took["early_start"] < 0.7 * took["three kernels"]
    assert took["early_start"] == pytest.approx(took["cuBLASLt"], rel=0.1)
    assert took["ping_pong"] < min(took["early_start"], took["cuBLASLt"]) / 1.1
    assert took["auto"] == pytest.approx(took["ping_pong"], rel=0.03)


def test_an_epilogue_beside_a_long_product():
    took = times("gemm_fused/gelu-4096x4096x4096")
    assert took["early_start"] < took["ping_pong"]
    assert took["auto"] == pytest.approx(took["early_start"], rel=0.03)
    assert took["auto"] == pytest.approx(took["cuBLASLt"], rel=0.05)


def test_the_custom_operator_passed_its_trials(recorded):
    assert [line.split()[-1] for line in recorded("fusion/pytorch").splitlines()] == ["True"] * 4
