"""The order in which an elementwise kernel visits the elements.

Any order gives the same result, and a kernel goes through its operands as if they were flat. So the
host can choose the order by rearranging the axes of all the operands alike.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tcutils.runtime.values import Array


def memory_order(array: Array) -> tuple[int, ...]:
    """The axes, from the longest stride to the shortest."""
    return tuple(sorted(range(array.ndim), key=lambda axis: -abs(array.strides[axis])))


def densest_axis(x: Array) -> int:
    """The one along which its elements lie closest together. It must have more than one."""
    return [axis for axis in memory_order(x) if x.shape[axis] > 1 and x.strides[axis]][-1]


def in_order_of(out: Array, inputs: Sequence[Any]) -> list[Any]:
    """Views of `out` and then of the inputs, with the axes that `out` has, in its memory order."""
    order, ndim = memory_order(out), out.ndim
    return [
        x if isinstance(x, np.generic) else x[(*[None] * (ndim - x.ndim), ...)].transpose(order)
        for x in (out, *inputs)
    ]
