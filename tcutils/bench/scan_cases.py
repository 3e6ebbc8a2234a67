"""The scan benchmarks."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import numpy.typing as npt

from tcutils.bench import peers
from tcutils.bench.experiment import Comparison
from tcutils.ops import Expected, check
from tcutils.ops.scan_operator import cumsum
from tcutils.runtime.dtypes import bfloat16
from tcutils.runtime.values import Array

_CHECKED_LINES, _STEP = 64, 1021  # along each of those lines, every so many results are checked


def _checker(x: npt.NDArray[Any], axis: int) -> Callable[[Array], None]:
    def sample(array: Any) -> Any:
        lines = array.swapaxes(axis, -1).reshape(-1, x.shape[axis])
        return lines[:: -max(1, len(lines) // _CHECKED_LINES)]

    lines = sample(x)
    whole = lines[:, : x.shape[axis] // _STEP * _STEP].reshape(len(lines), -1, _STEP)
    values = whole.sum(axis=2, dtype=np.float64).cumsum(axis=1)
    # The terms have either sign, so a sum stays far below its magnitude, and so do its roundings.
    largest = np.maximum.accumulate(np.abs(values), axis=1) + _STEP**0.5
    expected = Expected(values, magnitude=largest, terms=x.shape[axis])
    return lambda out: check(sample(out)[:, _STEP - 1 :: _STEP], expected)


def comparison(
    dtype: npt.DTypeLike, shape: tuple[int, ...], axis: int = -1, rungs: Sequence[str] = ("auto",)
) -> Comparison:
    def ours(rung: str) -> Callable[[Array, Array], object]:
        return lambda x, out: cumsum(x, axis, rung=rung, out=out)

    def theirs(torch: Any, x: Any) -> Any:
        return torch.cumsum(x, axis)

    dtype, down = np.dtype(dtype), axis == 0
    return Comparison(
        name=f"scan/{dtype}-{'x'.join(map(str, shape))}" + "-columns" * down,
        title=f"{dtype}, {' × '.join(f'{n:,}' for n in shape)}" + ", down the columns" * down,
        dtype=dtype,
        shapes=(shape, shape),
        flops=int(np.prod(shape)),
        ours={rung: ours(rung) for rung in rungs},
        checker=lambda x: _checker(x, axis),
        peers=peers.of_pytorch(theirs),
        beside_copy=True,
    )


_FOR_LONG_LINES = ("passes", "look_back", "prefetch")

CASES = (
    comparison(np.float32, (4096, 32768), rungs=("serial", "warp", "block")),
    comparison(np.float32, (2**28,), rungs=_FOR_LONG_LINES),
    comparison(np.float32, (2**20,), rungs=(*_FOR_LONG_LINES, "two_launches")),
    comparison(bfloat16, (64, 128256)),
    comparison(np.float32, (8192, 8192), axis=0),
)
