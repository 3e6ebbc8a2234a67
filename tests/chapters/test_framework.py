"""The chapter "A tiny PyTorch": typical wrong answers, and what its prose says of its figures."""

import re

import pytest

from tcutils import nn
from tcutils.nn import cuda_table, dispatch
from tcutils.nn.network import mnist_network


@pytest.mark.parametrize(
    ("name", "right", "wrong", "message"),
    [
        ("broadcast", "0 if n == 1 else stride", "stride", r"Shape \(3, 1\)"),
        ("broadcast", "[0] * (len", "[1] * (len", r"\(0, 1\), and not \(1, 1\)"),
        ("silu", "(1 - sigmoid)", "sigmoid", r"gradient of silu\(x\)"),
        ("silu", "return grad * sigmoid", "return sigmoid", r"gradient of silu\(silu\(x\)\)"),
        ("layer_norm", "nn.Parameter(nn.zeros(length))", "nn.zeros(length)", "a bias of zeros"),
        ("layer_norm", "(centred * centred).mean(", "x.var(", "values are wrong"),
        ("layer_norm", "+ 1e-5).sqrt()", ").sqrt()", "spread of 0.003"),
        ("layer_norm", "x.mean(-1", "x.mean(1", r"shape \(2, 3, 5\)"),
        ("layer_norm", "(variance +", "(variance.detach() +", "a gradient is wrong"),
        ("dropout", "if (i < n) ", "", "Out of bounds"),
        ("dropout", "< 1 - p ?", "< p ?", "p = 0.25"),
        ("dropout", "state->draws", "0", "1,003 elements"),
        ("dropout", "x[i] / (1 - p)", "x[i]", "are wrong"),
    ],
)
def test_a_typical_mistake_fails(name, right, wrong, message, mistake):
    verdict = mistake(f"framework/{name}", right, wrong)
    assert not verdict.solved
    assert re.search(message, verdict.text), verdict.text


def test_the_counts_in_the_prose():
    weights = sum(parameter.numel() for parameter in mnist_network().parameters())
    assert round(weights, -5) == 1_200_000
    assert 4 * weights < 5e6
    assert [*dispatch.TABLES["cuda"]][:26] == [*cuda_table._POINTWISE]


def test_layer_norm_in_tensor_arithmetic_is_nine_operations(printed, monkeypatch):
    names, calls = {}, []
    exec(printed("framework/layer_norm").solution, names)
    layer, x = names["LayerNorm"](4), nn.ones(2, 4)
    for name, f in dispatch.TABLES["cpu"].items():
        monkeypatch.setitem(
            dispatch.TABLES["cpu"], name, lambda *a, f=f, **k: (calls.append(f), f(*a, **k))[1]
        )
    layer(x)
    assert len(calls) == 9


def test_the_host_takes_far_longer_than_a_small_kernel(recorded):
    operator, tensor, with_autograd, pytorch = recorded("framework/overhead").values()
    assert 0.2 < operator / tensor < 0.3
    assert with_autograd < 1.2 * tensor
    assert 5.5 < with_autograd / pytorch < 7.5
    assert pytorch > 4
