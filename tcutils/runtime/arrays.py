"""Making device arrays, and moving data to and from them."""

import operator
import sys
from collections.abc import Iterable
from typing import Any

import numpy as np
import numpy.typing as npt

from tcutils.runtime import backend, recording
from tcutils.runtime.dtypes import EXTRA_FLOATS, FP8_NAMES, STORED_NAMES, DType
from tcutils.runtime.sim_array import SimArray
from tcutils.runtime.values import Array, is_device_array

_DLPACK_CUDA = 2


def empty(shape: int | Iterable[int], dtype: npt.DTypeLike = np.float32) -> Array:
    """A device array whose contents are undefined."""
    return backend.owner().empty(as_shape(shape), storable(dtype))


def zeros(shape: int | Iterable[int], dtype: npt.DTypeLike = np.float32) -> Array:
    """A device array of zeros."""
    return backend.owner().zeros(as_shape(shape), storable(dtype))


def pinned(shape: int | Iterable[int], dtype: npt.DTypeLike = np.float32) -> npt.NDArray[Any]:
    """A NumPy array in page-locked host memory, which a GPU can copy asynchronously."""
    return backend.owner().pinned(as_shape(shape), storable(dtype))


def mapped(host: npt.NDArray[Any]) -> Array:
    """A device array that *is* a pinned host array: kernels reach it over the bus, with no copy."""
    if not isinstance(host, np.ndarray) or not host.flags.c_contiguous:
        raise TypeError("tc.mapped takes a contiguous NumPy array, made by tc.pinned")
    array = backend.owner().mapped(host) if host.size else empty(host.shape, host.dtype)
    if array is None:
        raise ValueError("a device can reach only pinned host memory: make it with tc.pinned")
    return array


def asarray(data: Any, dtype: npt.DTypeLike | None = None) -> Array:
    """`data` on the device. Host data is copied; an array that is already there is not."""
    if (shared := on_device(data)) is not None and (dtype is None or shared.dtype == dtype):
        return shared
    # A list goes straight to `dtype`: by way of a guessed one, large integers would be rounded.
    host = np.asarray(data if isinstance(data, list | tuple) else to_numpy(data), dtype)
    host = host.astype(host.dtype.newbyteorder("="), copy=False)
    if host.flags.f_contiguous and not host.flags.c_contiguous:
        return asarray(host.T).T  # a transposed matrix stays one, as in CuPy
    recording.spoil()
    array = empty(host.shape, host.dtype)
    array.set(np.asarray(host, order="C"))
    copied = backend.owner().Event()
    copied.record()
    copied.synchronize()  # so that any stream may use the array at once
    return array


def to_numpy(data: Any) -> npt.NDArray[Any]:
    """`data` on the host. For a device array this waits for the current stream."""
    if is_device_array(data):
        recording.spoil()
        if data.dtype in FP8_NAMES:  # CuPy copies a view with gaps first, and cannot copy fp8
            return data.view(np.uint8).get().view(data.dtype)
        return data.get()
    if _is_tensor(data):
        recording.spoil()
        tensor, dtype = _as_bits(data)
        host = tensor.cpu().numpy()
        return host if dtype is None else host.view(dtype)
    return np.asarray(data)


def on_device(data: Any) -> Array | None:
    """A device array that shares `data`'s memory, or None if `data` is somewhere else."""
    if isinstance(data, SimArray):
        return data if backend.current() is not backend.home() or not _has_gpu() else None
    if not hasattr(data, "__dlpack_device__") or isinstance(data, np.ndarray) or not _has_gpu():
        return None
    if is_device_array(data):
        return data
    if data.__dlpack_device__()[0] != _DLPACK_CUDA:
        return None
    import cupy

    exported, dtype = _as_bits(data) if _is_tensor(data) else (data, None)
    array = cupy.from_dlpack(exported)
    return array if dtype is None else array.view(dtype)


def _is_tensor(data: Any) -> bool:
    return (torch := sys.modules.get("torch")) is not None and isinstance(data, torch.Tensor)


def _as_bits(tensor: Any) -> tuple[Any, DType | None]:
    """A PyTorch tensor that other libraries can take, and the dtype to view it as, if any."""
    torch = sys.modules["torch"]
    for dtype in EXTRA_FLOATS:
        if tensor.dtype == getattr(torch, dtype.name):
            return tensor.detach().view(getattr(torch, f"int{8 * dtype.itemsize}")), dtype
    return tensor.detach(), None


def _has_gpu() -> bool:
    return backend.home().device.kind == "gpu"


def as_shape(shape: int | Iterable[int]) -> tuple[int, ...]:
    return tuple(map(operator.index, shape if isinstance(shape, Iterable) else (shape,)))


def storable(dtype: npt.DTypeLike) -> DType:
    dtype = np.dtype(dtype)
    if dtype not in STORED_NAMES and dtype.kind != "c":
        raise TypeError(
            f"a device array cannot hold {dtype}; keep such data as bytes, with .view(np.uint8)"
        )
    return dtype
