"""What the GPU backend asks of the driver itself, where CuPy has no way or a slow one."""

from __future__ import annotations

import ctypes
import functools
import threading
from collections.abc import Callable
from typing import Any

import cupy
from cuda.bindings import driver

from tcutils import sim
from tcutils.runtime.backend import Launch
from tcutils.runtime.packing import Packed
from tcutils.runtime.values import TensorMap

_thread = threading.local()


def use_context() -> None:
    """The driver refuses a thread until the runtime has given it the device's context."""
    if not hasattr(_thread, "has_context"):
        cupy.cuda.runtime.setDevice(cupy.cuda.runtime.getDevice())
        _thread.has_context = True


def _handle(stream: Any) -> int:
    use_context()
    return (stream or cupy.cuda.get_current_stream()).ptr


def sender(function: int, launch: Launch, packed: Packed) -> Callable[[], None]:
    """A function that makes this launch, with the arguments that `packed` then holds."""
    stream, pointers = launch.stream, packed.pointers
    if launch.dependent:  # CuPy passes no launch attributes
        config, kernel = _dependent(launch), driver.CUfunction(function)

        def send() -> None:
            config.hStream = _handle(stream)
            checked(driver.cuLaunchKernelEx(config, kernel, ctypes.addressof(pointers), 0))

        return send
    settings = (function, *launch.grid, *launch.block, launch.shared_bytes)
    if launch.cooperative:
        together = functools.partial(cupy.cuda.driver.launchCooperativeKernel, *settings)
        return lambda: together(_handle(stream), ctypes.addressof(pointers))
    plain = functools.partial(cupy.cuda.driver.launchKernel, *settings)
    return lambda: plain(_handle(stream), ctypes.addressof(pointers), 0)


def _dependent(launch: Launch) -> Any:
    early = driver.CUlaunchAttribute()
    early.id = driver.CUlaunchAttributeID.CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION
    early.value.programmaticStreamSerializationAllowed = 1
    config = driver.CUlaunchConfig()
    config.gridDimX, config.gridDimY, config.gridDimZ = launch.grid
    config.blockDimX, config.blockDimY, config.blockDimZ = launch.block
    config.sharedMemBytes, config.attrs, config.numAttrs = launch.shared_bytes, [early], 1
    return config


def encode_tensor_map(described: sim.TensorMap) -> bytes:
    use_context()
    box, walks = described.box, described.walks
    shape: tuple[Any, ...]
    if walks:
        encode, steps = driver.cuTensorMapEncodeIm2col, [1, *(w.step for w in walks), 1]
        shape = [w.lower for w in walks], [w.upper for w in walks], *box[:2]
    else:
        encode, steps = driver.cuTensorMapEncodeTiled, [1] * len(box)
        shape = ([driver.cuuint32_t(n) for n in box],)
    encoded = checked(
        encode(
            driver.CUtensorMapDataType(described.dtype_code),
            len(described.dims),
            described.address,
            [driver.cuuint64_t(n) for n in described.dims],
            [driver.cuuint64_t(n) for n in described.strides or (0,)],
            *shape,
            [driver.cuuint32_t(n) for n in steps],
            driver.CUtensorMapInterleave.CU_TENSOR_MAP_INTERLEAVE_NONE,
            driver.CUtensorMapSwizzle(described.swizzle),
            driver.CUtensorMapL2promotion.CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
            driver.CUtensorMapFloatOOBfill.CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE,
        )
    )[0]
    return ctypes.string_at(encoded.getPtr(), TensorMap.size)


def tensor_map_mover(packed: Packed, start: int) -> Callable[[int], None]:
    inside = driver.CUtensorMap(packed.address + start)

    def move(address: int) -> None:
        use_context()
        checked(driver.cuTensorMapReplaceAddress(inside, address))

    return move


def checked(result: tuple[Any, ...]) -> tuple[Any, ...]:
    """The values that a driver call returned after its status."""
    if status := int(result[0]):
        raise cupy.cuda.driver.CUDADriverError(status)
    return result[1:]
