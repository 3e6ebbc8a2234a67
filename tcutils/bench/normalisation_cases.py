"""The normalisation benchmarks."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy.typing as npt

from tcutils.bench import peers
from tcutils.bench.experiment import Comparison
from tcutils.bench.samples import check_of_sample, spread
from tcutils.ops import Expected
from tcutils.ops.normalisation_channels import batch_norm
from tcutils.ops.normalisation_operator import RowNorm, layer_norm, rms_norm
from tcutils.runtime.dtypes import bfloat16
from tcutils.runtime.values import Array

_CHECKED_VALUES = 2**20


def _sampling(
    reference: Callable[..., Expected], order: Sequence[int] = (0, 1)
) -> Callable[..., Callable[[Array], None]]:
    """A checker of some indices of the first axis, since float64 would take long over them all."""

    def checker(x: npt.NDArray[Any], *vectors: npt.NDArray[Any]) -> Callable[[Array], None]:
        rows = spread(len(x), max(_CHECKED_VALUES // x[0].size, 2))
        expected = reference(x[rows], *vectors)
        return check_of_sample(lambda result: result[rows].transpose(order), expected)

    return checker


def _layer_norm(torch: Any, x: Any, weight: Any, bias: Any) -> Any:
    return torch.nn.functional.layer_norm(x, weight.shape, weight, bias, 1e-5)


def _rms_norm(torch: Any, x: Any, weight: Any) -> Any:
    return torch.nn.functional.rms_norm(x, weight.shape, weight, 1e-6)


def of_rows(op: RowNorm, rows: int, width: int, rungs: Sequence[str] = ("auto",)) -> Comparison:
    title, peer = ("LayerNorm", _layer_norm) if op is layer_norm else ("RMSNorm", _rms_norm)

    def on(rung: str) -> Callable[..., object]:
        return lambda *arrays: op(*arrays[:-1], rung=rung, out=arrays[-1])

    return Comparison(
        name=f"normalisation/{op.name}-{rows}x{width}",
        title=f"{title}, bfloat16, {rows} × {width}",
        dtype=bfloat16,
        shapes=((rows, width), *((width,) for _ in op.parameters), (rows, width)),
        flops=(8 if op is layer_norm else 4) * rows * width,
        ours={rung: on(rung) for rung in rungs},
        checker=_sampling(op.reference),
        peers=peers.of_pytorch(peer),
        beside_copy=True,
    )


def of_channels(shape: tuple[int, int, int, int], *, last: bool) -> Comparison:
    """BatchNorm and ReLU. The random variances can be negative, which a large eps makes up for."""
    batch, channels, height, width = shape
    stored = (batch, height, width, channels) if last else shape
    order, eps = ((0, 3, 1, 2) if last else (0, 1, 2, 3)), 8.0

    def on(rung: str) -> Callable[..., object]:
        def call(
            x: Array, mean: Array, variance: Array, weight: Array, bias: Array, y: Array
        ) -> None:
            x, y = x.transpose(order), y.transpose(order)
            batch_norm(x, mean, variance, weight, bias, eps, relu=True, rung=rung, out=y)

        return call

    def reference(x: Any, mean: Any, variance: Any, weight: Any, bias: Any) -> Expected:
        return batch_norm.reference(
            x.transpose(order), mean, variance, weight, bias, eps, relu=True
        )

    def peer(torch: Any, x: Any, *vectors: Any) -> Any:
        return torch.nn.functional.batch_norm(x.permute(order), *vectors, eps=eps).relu_()

    place = "last" if last else "first"
    return Comparison(
        name=f"normalisation/batch_norm-channels-{place}",
        title=f"BatchNorm and ReLU, bfloat16, {' × '.join(map(str, shape))}, channels {place}",
        dtype=bfloat16,
        shapes=(stored, *[(channels,)] * 4, stored),
        flops=4 * math.prod(shape),
        ours={rung: on(rung) for rung in batch_norm.rungs},
        checker=_sampling(reference, order),
        peers=peers.of_pytorch(peer),
        beside_copy=True,
    )


CASES = (
    of_rows(layer_norm, 65536, 768),
    of_rows(layer_norm, 16384, 4096, layer_norm.rungs[:4]),
    of_rows(layer_norm, 4096, 32768),
    of_rows(rms_norm, 65536, 768),
    of_rows(rms_norm, 16384, 4096),
    of_rows(rms_norm, 4096, 32768),
    of_channels((64, 256, 56, 56), last=False),
    of_channels((64, 256, 56, 56), last=True),
)
