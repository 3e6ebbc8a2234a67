"""The softmax benchmarks."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import numpy.typing as npt

from tcutils.bench import peers
from tcutils.bench.experiment import Comparison
from tcutils.ops.checking import check
from tcutils.ops.softmax_operator import Softmax, log_softmax, softmax
from tcutils.runtime.dtypes import DType, bfloat16
from tcutils.runtime.values import Array

_CHECKED_ELEMENTS = 2**19
_MOST_CHECKED_ROWS = 64
_FLOPS = 5  # for each element: compare, subtract, exponentiate, add and scale


def comparison(
    height: int,
    width: int,
    rungs: Sequence[str] = ("auto",),
    *,
    op: Softmax = softmax,
    dtype: DType = bfloat16,
    compiled: bool = True,
) -> Comparison:
    def run(x: Array, out: Array, rung: str) -> None:
        op(x, rung=rung, out=out)

    def in_pytorch(torch: Any, x: Any) -> Any:
        return torch.softmax(x, -1) if op is softmax else torch.log_softmax(x, -1)

    def checker(x: npt.NDArray[Any]) -> Callable[[Array], None]:
        count = min(max(_CHECKED_ELEMENTS // width, 2), _MOST_CHECKED_ROWS)
        expected = {
            row: op.reference(x[row]) for row in np.linspace(0, height - 1, count, dtype=int)
        }

        def check_rows(out: Array) -> None:
            for row, values in expected.items():
                check(out[int(row)], values)

        return check_rows

    log = op is log_softmax
    return Comparison(
        name=f"softmax/{dtype}-{height}x{width}" + "-log" * log,
        title=f"{dtype}, {height} × {width}" + ", log" * log,
        dtype=dtype,
        shapes=((height, width),) * 2,
        flops=_FLOPS * height * width,
        ours={rung: functools.partial(run, rung=rung) for rung in rungs},
        checker=checker,
        peers=peers.of_pytorch(in_pytorch, compiled),
        beside_copy=True,
    )


CASES = (
    comparison(65536, 1024),
    comparison(16384, 4096, ("naive", "three_passes", "online", "warp", "on_chip")),
    comparison(4096, 32768),
    comparison(1024, 131072),
    comparison(8192, 50257),
    comparison(2048, 50257, op=log_softmax, dtype=np.dtype(np.float32), compiled=False),
    comparison(4194304, 10, compiled=False),
    comparison(64, 2097152, compiled=False),
)
