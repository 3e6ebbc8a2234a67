"""`tc.ops.max_pool2d` and its gradient: argument checks, layouts, and the choice of a rung."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import numpy.typing as npt

from tcutils.ops.checking import Expected, check, poisoned
from tcutils.ops.convolution_backward_arguments import apart, batched, result_like, shape_of
from tcutils.ops.convolution_geometry import MOST_ELEMENTS, Pair
from tcutils.ops.convolution_order import Order, images
from tcutils.ops.ladder import Operator, name_of
from tcutils.ops.pooling_geometry import Pooling
from tcutils.ops.pooling_reference import pooled, unpooled
from tcutils.ops.pooling_rungs import RUNGS, Planes, PoolingRung
from tcutils.runtime import backend
from tcutils.runtime.arrays import asarray, to_numpy
from tcutils.runtime.dtypes import DType
from tcutils.runtime.errors import Unsupported
from tcutils.runtime.memos import remembered
from tcutils.runtime.values import Array

_INDEX_DTYPES = tuple(map(np.dtype, (np.int64, np.int32, np.int16)))
_AWKWARD = {"kernel_size": (3, 2), "stride": (2, 1), "padding": 1, "ceil_mode": True}


class _Pool(Operator[PoolingRung]):
    backward: bool

    def _choose(self, rung: str | PoolingRung, p: Pooling, dtype: DType) -> PoolingRung:
        if rung == "auto":
            return next(r for r in RUNGS[::-1] if not r.refusal(p.rows, p.cols, self.backward))
        named = self.resolve(rung, dtype, backend.device())
        if reason := named.refusal(p.rows, p.cols, self.backward):
            raise Unsupported(f"{self.name} rung {named.name!r} cannot run: {reason}")
        return named

    def _index_dtype(self, dtype: npt.DTypeLike, p: Pooling) -> DType:
        if (checked := np.dtype(dtype)) not in _INDEX_DTYPES:
            raise TypeError(f"{self.name} takes indices in int64, int32 or int16, not {checked}")
        if (count := p.rows.input * p.cols.input) > np.iinfo(checked.str).max + 1:
            raise ValueError(f"an image has {count:,} pixels, which is too many for {checked}")
        return checked

    def _run(self, rung: PoolingRung, p: Pooling, sources: list[Array], outs: list[Array]) -> None:
        """The arrays are x, y and perhaps the indices; or dy, the indices and dx."""
        order, most = Order.of(sources[0]), MOST_ELEMENTS // p.image_size
        with contextlib.ExitStack() as stack:
            outs = [stack.enter_context(apart(out, *sources)) for out in outs]
            for start in range(0, p.batch, most):
                with _planes(order, slice(start, start + most), sources, outs) as arrays:
                    if self.backward:
                        dy, indices, dx = arrays
                        rung.backward(rung.source, Planes(p.rows, p.cols, dx, dy, indices))
                    else:
                        rung.forward(rung.source, Planes(p.rows, p.cols, *arrays))


@contextlib.contextmanager
def _planes(
    order: Order, part: slice, sources: list[Array], outs: list[Array]
) -> Iterator[list[Array]]:
    """Some images of each array, as (plane, row, column, depth)."""
    with contextlib.ExitStack() as stack:
        arrays = [order.arranged(array[part]) for array in sources]
        arrays += [stack.enter_context(order.writing(array[part])) for array in outs]
        last = order is Order.CHANNELS_LAST
        yield [order.stored(a) if last else a.reshape(-1, *a.shape[2:], 1) for a in arrays]


class MaxPool2d(_Pool):
    backward = False

    @remembered
    def __call__(
        self,
        x: Any,
        kernel_size: Pair,
        stride: Pair | None = None,
        padding: Pair = 0,
        dilation: Pair = 1,
        ceil_mode: bool = False,
        return_indices: bool = False,
        *,
        index_dtype: npt.DTypeLike = np.int64,
        rung: str | PoolingRung = "auto",
        out: Any = None,
    ) -> Any:
        """The largest value in each window, as in PyTorch. It has the memory order of `x`.

        With `return_indices` the result, and `out` if it is given, is a pair: the values, and
        where in its image each was found, as row * width + column.

        Workspace: a copy of each array that has gaps, or is not in the order of `x`.
        """
        x = images(self.name, "x", x)
        p = Pooling.checked(self.name, x.shape, kernel_size, stride, padding, dilation, ceil_mode)
        chosen, order = self._choose(rung, p, x.dtype), Order.of(batched(x))
        dtypes, given = [x.dtype], [out]
        if return_indices:
            if out is not None and not (isinstance(out, tuple | list) and len(out) == 2):
                raise TypeError("with return_indices, out must be a pair of arrays")
            dtypes, given = [x.dtype, self._index_dtype(index_dtype, p)], [*(out or [None, None])]
        pairs, shape = zip(given, dtypes, strict=True), p.y_shape[-x.ndim :]
        results = [result_like(self.name, array, shape, dtype, order) for array, dtype in pairs]
        if p.batch:
            outs = [*map(batched, results)]
            self._run(chosen, p, [batched(x)], outs)
        returned = [new if old is None else old for old, new in zip(given, results, strict=True)]
        return tuple(returned) if return_indices else returned[0]

    def reference(
        self,
        x: Any,
        kernel_size: Pair,
        stride: Pair | None = None,
        padding: Pair = 0,
        dilation: Pair = 1,
        ceil_mode: bool = False,
        return_indices: bool = False,
    ) -> Any:
        """The same in float64, for `tc.ops.check`. With `return_indices` it is a pair."""
        x = to_numpy(x).astype(np.float64)
        p = Pooling.checked(self.name, x.shape, kernel_size, stride, padding, dilation, ceil_mode)
        return pooled(x, p) if return_indices else pooled(x, p)[0]

    def verify(
        self,
        rung: str | PoolingRung = "auto",
        shape: tuple[int, ...] = (2, 8, 12, 11),
        dtype: npt.DTypeLike = np.float32,
        **window: Any,
    ) -> str:
        """Check a rung, with indices, on input that is full of ties, in both memory orders."""
        window, x = window or _AWKWARD, _tied(shape, dtype)
        values, indices = self.reference(x, **window, return_indices=True)
        for order in Order:
            out = tuple(_poisoned(values.values.shape, each, order) for each in (dtype, np.int64))
            self(_arranged(x, order), **window, return_indices=True, rung=rung, out=out)
            check(out[0], values)
            check(out[1], indices)
        return _verdict(rung, x)


class MaxPool2dBackward(_Pool):
    backward = True

    @remembered
    def __call__(
        self,
        grad: Any,
        indices: Any,
        x_shape: Sequence[int],
        kernel_size: Pair,
        stride: Pair | None = None,
        padding: Pair = 0,
        dilation: Pair = 1,
        ceil_mode: bool = False,
        *,
        rung: str | PoolingRung = "auto",
        out: Any = None,
    ) -> Array:
        """The gradient of x, given `grad`, that of max_pool2d(x, ...), and that call's `indices`.

        Workspace: a copy of each array that has gaps, or is not in the order of `grad`.
        """
        grad, indices = images(self.name, "grad", grad), asarray(indices)
        p = self._checked(grad, indices, x_shape, kernel_size, stride, padding, dilation, ceil_mode)
        chosen, sources = self._choose(rung, p, grad.dtype), [batched(grad), batched(indices)]
        result = result_like(
            self.name, out, p.x_shape[-grad.ndim :], grad.dtype, Order.of(sources[0])
        )
        if p.batch:
            self._run(chosen, p, sources, [batched(result)])
        return result if out is None else out

    def _checked(self, grad: Any, indices: Any, x_shape: Any, *window: Any) -> Pooling:
        p = Pooling.checked(self.name, shape_of("x_shape", x_shape), *window)
        self._index_dtype(indices.dtype, p)
        for name, array in (("grad", grad), ("indices", indices)):
            if array.shape != (wanted := p.y_shape[-len(x_shape) :]):
                raise ValueError(f"{name} has shape {array.shape}, but the pooled x has {wanted}")
        return p

    def reference(
        self,
        grad: Any,
        indices: Any,
        x_shape: Sequence[int],
        kernel_size: Pair,
        stride: Pair | None = None,
        padding: Pair = 0,
        dilation: Pair = 1,
        ceil_mode: bool = False,
    ) -> Expected:
        """The same in float64, for `tc.ops.check`."""
        grad, indices = to_numpy(grad).astype(np.float64), to_numpy(indices)
        p = self._checked(grad, indices, x_shape, kernel_size, stride, padding, dilation, ceil_mode)
        return unpooled(grad, indices, p)

    def verify(
        self,
        rung: str | PoolingRung = "auto",
        shape: tuple[int, ...] = (2, 8, 12, 11),
        dtype: npt.DTypeLike = np.float32,
        **window: Any,
    ) -> str:
        """Check a rung on random input, in both memory orders."""
        window, x = window or _AWKWARD, _tied(shape, dtype)
        indices = max_pool2d.reference(x, **window, return_indices=True)[1].values
        grad = np.random.default_rng(1).standard_normal(indices.shape).astype(dtype)
        for order in Order:
            out = _poisoned(shape, dtype, order)
            self(_arranged(grad, order), indices, shape, **window, rung=rung, out=out)
            check(out, self.reference(grad, indices, shape, **window))
        return _verdict(rung, x)


def _tied(shape: tuple[int, ...], dtype: npt.DTypeLike) -> npt.NDArray[Any]:
    return np.random.default_rng(0).integers(-9, 3, shape).astype(dtype)


def _arranged(host: npt.NDArray[Any], order: Order) -> Any:
    return order.logical(np.ascontiguousarray(order.stored(host)))


def _poisoned(shape: tuple[int, ...], dtype: npt.DTypeLike, order: Order) -> Array:
    return order.logical(poisoned([shape[axis] for axis in order.value], dtype))


def _verdict(rung: str | PoolingRung, x: npt.NDArray[Any]) -> str:
    size = " × ".join(map(str, x.shape))
    return f"{name_of(rung)}: right on {size} in {x.dtype}, in both memory orders"


max_pool2d = MaxPool2d("max_pool2d", RUNGS)
max_pool2d_backward = MaxPool2dBackward("max_pool2d_backward", RUNGS)
