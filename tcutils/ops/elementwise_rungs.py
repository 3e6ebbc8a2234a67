"""The elementwise rungs, and how arrays and numbers become their operands."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tcutils.ops import elementwise_tiles
from tcutils.ops.elementwise_functor import Functor
from tcutils.ops.elementwise_order import in_order_of
from tcutils.ops.elementwise_tiles import Tiling, tiling
from tcutils.ops.ladder import Needs, Rung
from tcutils.ops.matrices import CHUNK
from tcutils.runtime import backend
from tcutils.runtime.configuration import ceil_div
from tcutils.runtime.devices import OLDEST_CAPABILITY
from tcutils.runtime.dtypes import CPP_NAMES, cpp_name
from tcutils.runtime.values import Array, Struct

THREADS = 256
INT_LIMIT = 2**31  # a Strided counts in 64 bits only if an index or an offset can reach this

_ANY_DTYPE = Needs(dict.fromkeys(CPP_NAMES, OLDEST_CAPABILITY))


@dataclass(frozen=True, eq=False)
class ElementwiseRung(Rung):
    loops: bool = False  # its grid need only fill the card
    vectors: bool = False


def _rung(number: int, name: str, idea: str, **traits: bool) -> ElementwiseRung:
    return ElementwiseRung(name, idea, f"elementwise/{number:02}_{name}.cu", _ANY_DTYPE, **traits)


RUNGS = (
    _rung(1, "scalar", "a thread for each element"),
    _rung(2, "grid_stride", "one wave of blocks, whose threads loop", loops=True),
    _rung(3, "vectors", "16 bytes a thread, with a head and a tail", vectors=True),
)
FASTEST = RUNGS[-1]


def launch(
    rung: ElementwiseRung, functor: Functor, members: Struct, out: Array, inputs: Sequence[Any]
) -> None:
    """out = functor(*inputs), where each input is a NumPy scalar or broadcasts to `out`.

    `out` is not empty, and an input that overlaps it must be the very same view.
    """
    out, *inputs = in_order_of(out, inputs)
    widest = max(x.itemsize for x in (out, *inputs) if not isinstance(x, np.generic))
    width = CHUNK // widest if rung.vectors else 1
    if rung.vectors and (tiles := tiling(out, inputs, width)):
        _in_tiles(tiles, functor, members, out, inputs)
    else:
        _flat(rung, width, functor, members, out, inputs)


def _flat(
    rung: ElementwiseRung,
    width: int,
    functor: Functor,
    members: Struct,
    out: Array,
    inputs: Sequence[Any],
) -> None:
    n = out.size
    head = min(n, -_position(out) % width) if out.flags.c_contiguous else 0
    types, values = zip(*_operands(out, inputs, width, head), strict=True)
    widths, heads = ([width], [head]) if rung.vectors else ([], [])
    name = f"elementwise_{rung.name}"
    kernel = functor.instance(rung.source, name, *widths, functor.name, *types)
    _check_members(functor, members, kernel.parameters[1 + len(heads)].size)
    blocks = ceil_div(n, THREADS * width)
    if rung.loops:
        blocks = min(blocks, kernel.occupancy(THREADS).blocks * backend.device().sm_count)
    kernel[blocks, THREADS](n, *heads, members, *values)


def _in_tiles(
    tiles: Tiling, functor: Functor, members: Struct, out: Array, inputs: Sequence[Any]
) -> None:
    # Vectors follow the output's rows. If those have gaps, no flat input keeps in step with them.
    head = -_position(out) % tiles.width if out.flags.c_contiguous else None
    operands = _operands(out, inputs, tiles.width, head)
    for place, run in tiles.runs.items():
        kind, view = operands[1 + place]
        row_stride = np.int64(inputs[place].strides[tiles.axis] // inputs[place].itemsize)
        operands[1 + place] = (
            f"Crosswise<{place}, {run}, {kind}>",
            Struct(view=view, row=row_stride),
        )
    types, values = zip(*operands, strict=True)
    arguments = (tiles.cpp, functor.name, *types)
    kernel = functor.instance("elementwise/tiles.cu", "elementwise_tiles", *arguments)
    _check_members(functor, members, kernel.parameters[1].size)
    blocks, extents = tiles.cover(out.shape)
    kernel[blocks, elementwise_tiles.THREADS](extents, members, *values)


def _operands(
    out: Array, inputs: Sequence[Any], width: int, head: int | None
) -> list[tuple[str, Any]]:
    """The C++ type and the value of `out` and of each input, for vectors that start at `head`."""

    def operand(x: Any, qualifier: str = "") -> tuple[str, Any]:
        if isinstance(x, np.generic):
            return f"Scalar<{cpp_name(x.dtype)}>", Struct(value=x)
        in_step = head is not None and (_position(x) + head) % width == 0
        if x.size == out.size and x.flags.c_contiguous and in_step:
            return f"{qualifier}{cpp_name(x.dtype)}*", x
        return strided(x, out.shape)

    return [operand(out), *(operand(x, "const ") for x in inputs)]


def _check_members(functor: Functor, members: Struct, size: int) -> None:
    if size != members.size:
        listed = ", ".join(members.fields) or "none"
        raise TypeError(
            f"{functor.name} takes {size} bytes, but its parameters are: {listed}. "
            "List each of its members, which must be floats."
        )


def strided(array: Array, shape: Sequence[int]) -> tuple[str, Struct]:
    """The type and value of a Strided (kernels/core/strided.cuh), for `array` seen as `shape`."""
    axes: list[tuple[int, int]] = []  # (length, stride). Neighbours that step as one are merged.
    for axis in range(-1, -len(shape) - 1, -1):
        length = shape[axis]
        stride = array.strides[axis] // array.itemsize if array.shape[axis] > 1 else 0
        if axes and stride == math.prod(axes[-1]):
            axes[-1] = (axes[-1][0] * length, axes[-1][1])
        elif length > 1:
            axes.append((length, stride))
    reach = max(math.prod(shape), sum(length * abs(stride) for length, stride in axes))
    index = np.dtype(np.int32 if reach < INT_LIMIT else np.int64)
    fields = {f"axis{k}": _axis(*axis, index) for k, axis in enumerate(axes or [(1, 0)])}
    kind = f"Strided<{cpp_name(array.dtype)}, {len(fields)}, {cpp_name(index)}>"
    return kind, Struct(data=array, **fields)


def reciprocal(divisor: int, bits: int) -> tuple[int, int]:
    """(m, s) such that i // divisor == (i * m // 2**bits + i) >> s, for each i of `bits` bits."""
    shift = (divisor - 1).bit_length()
    return 2 ** (bits + shift) // divisor + 1 - 2**bits, shift


def _axis(length: int, stride: int, index: np.dtype[Any]) -> Struct:
    multiplier, shift = reciprocal(length, 8 * index.itemsize)
    return Struct(
        length=index.type(length),
        stride=index.type(stride),
        multiplier=np.dtype(f"u{index.itemsize}").type(multiplier),
        shift=np.int32(shift),
    )


def _position(array: Array) -> int:
    """Its address, in elements."""
    return array.data.ptr // array.itemsize
