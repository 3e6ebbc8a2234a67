"""What the memory-bound operators do alike with their arguments: checks, and changes of layout."""

import contextlib
import operator
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from tcutils.ops.elementwise_functor import IDENTITY
from tcutils.ops.elementwise_rungs import FASTEST, launch
from tcutils.ops.ladder import Needs
from tcutils.ops.matrices import overlap
from tcutils.runtime.arrays import asarray, empty, on_device
from tcutils.runtime.devices import OLDEST_CAPABILITY
from tcutils.runtime.dtypes import DType, bfloat16
from tcutils.runtime.memos import remembered
from tcutils.runtime.recording import Layout
from tcutils.runtime.values import Array, Struct

FLOATS: tuple[DType, ...] = (np.dtype(np.float32), np.dtype(np.float16), bfloat16)
EVERY_CARD = Needs(dict.fromkeys(FLOATS, OLDEST_CAPABILITY))


def floats(op: str, name: str, data: Any, dtypes: Sequence[DType] = FLOATS) -> Array:
    """The argument `name` of the operator `op`, on the device."""
    array = asarray(data)
    if array.dtype not in dtypes:
        *others, last = map(str, dtypes)
        choices = f"{', '.join(others)} or {last}" if others else last
        raise TypeError(f"{op} takes {choices}, but {name} is {array.dtype}")
    return array


def output(op: str, out: Any, shape: tuple[int, ...], dtype: DType) -> Array:
    """The array for a result: `out` if it is fit, or a new one if it is None."""
    if out is None:
        return empty(shape, dtype)
    if (array := on_device(out)) is None:
        raise TypeError("out must be in device memory; make it with tc.empty")
    if array.dtype != dtype:
        raise TypeError(f"out is {array.dtype}, but the result of {op} is {dtype}")
    if array.shape != shape:
        raise ValueError(f"out has shape {array.shape}, but the result of {op} has {shape}")
    if array.size and repeats_elements(array):
        raise ValueError("out is a broadcast view, in which several elements share one address")
    return array


def repeats_elements(array: Array) -> bool:
    return any(n > 1 and stride == 0 for n, stride in zip(array.shape, array.strides, strict=True))


def axis_of(op: str, axis: Any, ndim: int) -> int:
    """`axis` counted from the front. As in PyTorch, a scalar has an axis 0."""
    try:
        index, count = operator.index(axis), max(ndim, 1)
    except TypeError:
        raise TypeError(f"{op} takes one axis, as an integer, not {axis!r}") from None
    if not -count <= index < count:
        raise ValueError(f"{op} got axis {index}, but the array has {ndim} axes")
    return index % count


def same_view(x: Array, y: Array) -> bool:
    """Whether each index means the same bytes in both."""
    return x.data.ptr == y.data.ptr and Layout.of(x) == Layout.of(y)


def clashes(x: Array, out: Array) -> bool:
    """Whether `x` is another view of the memory of `out`, and so unsafe to read in place."""
    return overlap(x, out) and not same_view(x, out)


@remembered
def copy(source: Array, target: Array) -> Array:
    """Between arrays of one shape and dtype, with any strides, that do not overlap."""
    if target.size:
        bits = np.dtype(f"u{target.itemsize}")
        launch(FASTEST, IDENTITY, Struct(), target.view(bits), [source.view(bits)])
    return target


def contiguous(array: Array) -> Array:
    """`array` itself if it is row-major without gaps, and otherwise a copy that is."""
    return array if array.flags.c_contiguous else copy(array, empty(array.shape, array.dtype))


@contextlib.contextmanager
def writing(out: Array, *inputs: Array | None, in_place: bool = False) -> Iterator[Array]:
    """A contiguous array for a kernel to store into, whose contents end up in `out`.

    With `in_place`, the kernel is known to be right when an input is the very same as its output.
    """
    unsafe = clashes if in_place else overlap
    if out.flags.c_contiguous and not any(unsafe(x, out) for x in inputs if x is not None):
        yield out
    else:
        yield (workspace := empty(out.shape, out.dtype))
        copy(workspace, out)
