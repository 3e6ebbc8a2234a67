"""Launching kernels/nn/optimiser.cu on a table of parameters."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tcutils.ops.ladder import CppType, instance
from tcutils.ops.matrices import CHUNK
from tcutils.runtime.configuration import ceil_div
from tcutils.runtime.dtypes import bfloat16
from tcutils.runtime.memos import HoldsArrays, remembered
from tcutils.runtime.values import NULL, Array, Struct

THREADS, PACK = 256, 4
MOST_ROWS = 48  # what fits in a kernel's 4 KB of arguments


@dataclass
class Row(HoldsArrays):
    """The device arrays of one parameter."""

    weights: Array
    gradient: Array
    memory: Sequence[Array]
    copy: Array | None
    steps: Array


def blocks_for(size: int) -> int:
    return max(ceil_div(size, THREADS * PACK), 1)


@remembered
def launch(name: str, rule: Struct, lr: Array, rows: Sequence[Row]) -> None:
    """Apply the functor `name`, whose fields are `rule`, to at most MOST_ROWS parameters."""
    copy_dtype = next((row.copy.dtype for row in rows if row.copy is not None), bfloat16)
    table: dict[str, Struct] = {}
    blocks = 0
    for number, row in enumerate(rows):
        arrays = [row.weights, row.gradient, *row.memory]
        if row.copy is not None:
            if (row.copy.size, row.copy.dtype) != (row.weights.size, copy_dtype):
                raise ValueError("each copy must have its parameter's size, and all one dtype")
            arrays.append(row.copy)
        if not all(array.flags.c_contiguous for array in arrays):
            raise ValueError("on cuda, an optimiser needs contiguous parameters")
        first, second, *_ = *row.memory, NULL, NULL
        table[f"row{number}"] = Struct(
            weights=row.weights,
            gradient=row.gradient,
            first=first,
            second=second,
            copy=NULL if row.copy is None else row.copy,
            steps=row.steps,
            size=np.int64(row.weights.size),
            first_block=np.int32(blocks),
            aligned=np.bool_(all(array.data.ptr % CHUNK == 0 for array in arrays)),
        )
        blocks += blocks_for(row.weights.size)
    kernel = instance("nn/optimiser.cu", "optimiser_step", CppType(name), copy_dtype, len(rows))
    kernel.dependent[blocks, THREADS](rule, lr, Struct(**table))
