"""The operations of the device "cuda". Each is a kernel of this course, and none waits."""

import functools
import math
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt

from tcutils import ops
from tcutils.nn import dtypes
from tcutils.nn.allocation import allocating, one_per_device
from tcutils.ops.convolution_order import Order
from tcutils.ops.elementwise_call import empty_like
from tcutils.ops.elementwise_functor import IDENTITY, Functor
from tcutils.ops.elementwise_rungs import FASTEST, launch
from tcutils.ops.operands import clashes, contiguous, copy, writing
from tcutils.paths import KERNELS
from tcutils.runtime.arrays import empty, mapped, pinned, to_numpy, zeros
from tcutils.runtime.configuration import ceil_div
from tcutils.runtime.dtypes import DType, cpp_name
from tcutils.runtime.memos import remembered
from tcutils.runtime.module import open_module, template_id
from tcutils.runtime.values import Array, Struct, is_device_array

Operation: TypeAlias = Callable[..., Any]

_THREADS = 256


@remembered
def _launch(file: str, kernel: str, threads: int, *arguments: Any) -> None:
    if threads:
        module = open_module(KERNELS / "nn" / file)
        module[kernel][ceil_div(threads, _THREADS), _THREADS](*arguments)


@remembered
def _elementwise(functor: Functor, operands: Iterable[Any], scalars: DType, out: Array) -> Array:
    """The elementwise ladder's top rung, which `tc.ops` offers only for floats."""
    inputs = [_apart(x, out) if is_device_array(x) else scalars.type(x) for x in operands]
    if out.size:
        launch(FASTEST, functor, Struct(), out, inputs)
    return out


def _apart(x: Array, out: Array) -> Array:
    return copy(x, empty(x.shape, x.dtype)) if clashes(x, out) else x


@functools.cache
def _functor(name: str, working: DType) -> Functor:
    struct = f"nn::{name.title().replace('_', '')}<{cpp_name(working)}>"
    return Functor(struct, source=KERNELS / "nn/functors.cuh")


@remembered
def _pointwise(name: str, *operands: Any, dtype: DType, out: Array = None) -> Array:
    working = dtypes.working(*operands, result=dtype)
    if out is None:
        arrays = [x for x in operands if is_device_array(x)]
        shape = np.broadcast_shapes(*(x.shape for x in arrays))
        out = empty_like(max(arrays, key=lambda x: x.size), shape, dtype)
    return _elementwise(_functor(name, working), operands, working, out)


@remembered
def _reduce(name: str, of_floats: Operation, x: Array, axes: tuple[int, ...]) -> Array:
    """Several axes are first brought together, as the last."""
    if x.dtype in dtypes.FLOATS and len(axes) in (1, x.ndim):
        return of_floats(x, axes[0] if len(axes) == 1 else None, keepdims=True)
    shape = [1 if axis in axes else n for axis, n in enumerate(x.shape)]
    count, length = math.prod(shape), math.prod(x.shape[axis] for axis in axes)
    order = [*(axis for axis in range(x.ndim) if axis not in axes), *axes]
    rows = contiguous(x.transpose(order) if order else x).reshape(count, length)
    if x.dtype in dtypes.FLOATS:
        return of_floats(rows, 1).reshape(shape)
    out = empty(shape, np.int64 if name == "sum" else x.dtype)
    kernel = template_id("reduce_rows", f"nn::{name.title()}", x.dtype, out.dtype)
    _launch("integers.cu", kernel, count * _THREADS, rows, length, out)
    return out


@one_per_device
def _mailbox() -> tuple[npt.NDArray[np.int64], Array]:
    """A BadIndex in pinned memory, as the host sees it and as kernels do."""
    host = pinned(3, np.int64)
    host.fill(0)
    return host, mapped(host)


def bad_index() -> Array:
    """Where a kernel reports an index that is out of range: see kernels/nn/bad_index.cuh."""
    return _mailbox()[1]


def raise_if_bad_index() -> None:
    """Call this after waiting for the device."""
    seen, index, size = (host := _mailbox()[0]).tolist()
    if seen:
        host.fill(0)
        raise IndexError(
            f"index {index} is out of range for an axis of {size}.\nAn earlier loss or x[index] "
            'met it on "cuda". On "cpu", that line itself raises the error.'
        )


def download(x: Array) -> npt.NDArray[Any]:
    with allocating():  # CuPy would close any gaps with a kernel of its own
        return to_numpy(contiguous(x))


def _take(x: Array, index: Array) -> Array:
    out = empty((index.size, *x.shape[1:]), x.dtype)
    arguments = contiguous(x), len(x), math.prod(x.shape[1:]), contiguous(index), bad_index()
    _launch("indexing.cu", template_id("take", x.dtype), out.size, *arguments, out, out.size)
    return out


def _take_backward(grad: Array, index: Array, size: int) -> Array:
    sums = zeros((size, *grad.shape[1:]))
    arguments = sums, size, math.prod(grad.shape[1:]), contiguous(index), contiguous(grad)
    _launch("indexing.cu", "take_backward", grad.size, *arguments, grad.size)
    return sums


def _pick(x: Array, index: Array) -> Array:
    out = empty(len(x), x.dtype)
    arguments = contiguous(x), *x.shape, contiguous(index), bad_index(), out
    _launch("indexing.cu", template_id("pick", x.dtype), len(x), *arguments)
    return out


def _pick_backward(grad: Array, index: Array, size: int) -> Array:
    out = empty((len(grad), size), grad.dtype)
    arguments = out, *out.shape, contiguous(index), contiguous(grad)
    _launch("indexing.cu", template_id("pick_backward", grad.dtype), out.size, *arguments)
    return out


@remembered
def _max_pool2d_backward(grad: Array, winners: Array, *window: Any) -> Array:
    """In the memory order of x, so that the layers before it find their channels as they were."""
    return ops.max_pool2d_backward(Order.of(winners).arranged(grad), winners, *window)


@remembered
def _random(name: str, state: Array, *parameters: float, out: Array) -> Array:
    distribution = Struct(**{f"p{i}": np.float32(x) for i, x in enumerate(parameters)})
    kernel = template_id("random_fill", name.title(), out.dtype)
    with writing(out) as dense:
        _launch("random.cu", kernel, ceil_div(out.size, 4), state, distribution, dense, out.size)
    open_module(KERNELS / "nn/random.cu")["next_draw"][1, 1](state)
    return out


_POINTWISE = (
    *("add", "sub", "mul", "div", "pow", "maximum", "minimum", "eq", "ne", "lt", "le"),
    *("neg", "abs", "sign", "exp", "log", "sqrt", "sin", "cos", "tanh", "sigmoid"),
    *("relu", "relu_backward", "clamp", "where", "dropout"),
)
_REDUCTIONS = {"sum": ops.sum, "mean": ops.mean, "amax": ops.max, "amin": ops.min}

TABLE: dict[str, Operation] = {
    **{name: functools.partial(_pointwise, name) for name in _POINTWISE},
    "copy": lambda x, out: _elementwise(IDENTITY, [x], out.dtype, out),
    **{name: functools.partial(_reduce, name, op) for name, op in _REDUCTIONS.items()},
    "argmax": ops.argmax,
    "argmin": ops.argmin,
    "gemm": lambda a, b, bias: ops.gemm(a, b, bias=bias),
    "softmax": ops.softmax,
    "log_softmax": ops.log_softmax,
    "take": _take,
    "take_backward": _take_backward,
    "pick": _pick,
    "pick_backward": _pick_backward,
    "conv2d": ops.conv2d,
    "conv2d_backward_input": ops.conv2d_backward_input,
    "conv2d_backward_weight": ops.conv2d_backward_weight,
    "conv2d_backward_bias": ops.conv2d_backward_bias,
    "max_pool2d": functools.partial(ops.max_pool2d, return_indices=True),
    "max_pool2d_backward": _max_pool2d_backward,
    **{name: functools.partial(_random, name) for name in ("uniform", "normal", "bernoulli")},
}
