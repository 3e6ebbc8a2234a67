"""The GPU backend. CuPy owns the memory, the streams and the modules."""

from __future__ import annotations

import contextlib
import ctypes
import math
import os
import sys
import tempfile
import weakref
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import cupy
import numpy as np
import numpy.typing as npt
from cuda.bindings import driver

from tcutils import sim
from tcutils.runtime import gpu_driver, recording
from tcutils.runtime.backend import Backend, Entry, Launch, Launcher
from tcutils.runtime.devices import Device
from tcutils.runtime.dtypes import FP8_NAMES, DType
from tcutils.runtime.nvrtc import Binary
from tcutils.runtime.packing import Packed
from tcutils.runtime.recording import Layout, Repeater
from tcutils.runtime.signature import Parameter
from tcutils.runtime.sources import Source
from tcutils.runtime.values import Array, Texture

_DEFAULT_SHARED_BYTES = 48 * 1024

# For each capture in progress, its launches so far, and whatever else they need.
_captures: dict[int, list[Any]] = {}


class Graph:
    """Captured work. It keeps the kernels and arrays of its launches alive, workspaces too."""

    def __init__(self, graph: Any, kept: list[Any]) -> None:
        self._graph, self._kept = graph, kept

    def launch(self, stream: Any = None) -> None:
        self._graph.launch(stream)


class Stream(cupy.cuda.Stream):  # type: ignore[misc]
    """CuPy's stream, whose captures return a Graph."""

    def __init__(self, non_blocking: bool = False) -> None:
        super().__init__(non_blocking=non_blocking)

    def begin_capture(self) -> None:
        super().begin_capture()
        _captures[self.ptr] = []

    def end_capture(self) -> Graph:
        launches = _captures.pop(self.ptr, [])
        return Graph(super().end_capture(), launches)


@dataclass
class _Function:
    call: Any
    shared_bytes: int  # the most dynamic shared memory that it may now be given
    prints: bool
    simple: bool  # it does not print, and takes only arrays and scalars


class Gpu:
    array_type: type = cupy.ndarray
    Stream: Any = Stream
    Event: Any = cupy.cuda.Event
    Graph: Any = Graph

    def __init__(self, device: Device) -> None:
        self.device = device
        self.owner: Backend = self
        self.repeater: Repeater | None = self
        # Modules stay loaded: unloading one waits for the device, and a graph may still use it.
        self._modules: dict[Binary, Any] = {}
        self._functions: weakref.WeakKeyDictionary[Entry, _Function] = weakref.WeakKeyDictionary()

    def launcher(self, blank: Launch) -> Launcher:
        gpu_driver.use_context()
        function = self._functions.get(blank.entry) or self._load(blank.entry)
        if blank.shared_bytes > function.shared_bytes:
            limit = cupy.cuda.driver.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
            most = self.device.shared_bytes_per_block - blank.entry.resources.shared_bytes
            cupy.cuda.driver.funcSetAttribute(function.call.ptr, limit, most)
            function.shared_bytes = most
        # CuPy packs arrays and scalars faster than Python can.
        simple = function.simple and not blank.dependent
        call, grid, block, recorded = function.call, blank.grid, blank.block, recording.current.get

        def launch(arguments: Sequence[Any], stream: Any) -> None:
            if simple and not _captures and not recorded():
                call(grid, block, arguments, blank.shared_bytes, stream, blank.cooperative)
            else:
                self._launch(function, blank.given(arguments, stream))

        return launch

    def _launch(self, function: _Function, launch: Launch) -> None:
        for launches in _captures.values():
            launches.append(launch)
        packed = Packed(launch.arguments, self)
        send = gpu_driver.sender(function.call.ptr, launch, packed)
        if noted := recording.current.get():
            noted.launched(launch.entry.source, launch.arguments, packed, send)
            noted.repeatable &= not function.prints and launch.stream is None
        if function.prints and not _captures:
            with _printing_through_python():
                send()
                self.synchronize()
        else:
            send()

    def view(self, array: Array, offset: int, layout: Layout) -> Array:
        return cupy.ndarray(layout.shape, layout.dtype, array.data + offset, layout.strides)

    def mover(self, packed: Packed, start: int) -> Callable[[int], object]:
        return gpu_driver.tensor_map_mover(packed, start)

    def _module(self, binary: Binary) -> Any:
        if binary not in self._modules:
            module = cupy.cuda.Module()
            module.load(binary.cubin)
            self._modules[binary] = module
        return self._modules[binary]

    def _load(self, entry: Entry) -> _Function:
        call = self._module(entry.binary).get_function(entry.symbol)
        shared_bytes = _DEFAULT_SHARED_BYTES - entry.resources.shared_bytes
        prints = "vprintf" in entry.binary.ptx
        simple = not prints and all(map(_is_array_or_scalar, entry.parameters))
        self._functions[entry] = _Function(call, shared_bytes, prints, simple)
        return self._functions[entry]

    def address(self, array: Array) -> int:
        return array.data.ptr

    def tensor_map(self, described: sim.TensorMap) -> bytes:
        return gpu_driver.encode_tensor_map(described)

    def texture(self, texture: Texture) -> int:
        described = texture.describe(self.address(texture.array))
        if described not in texture.objects:
            texture.objects[described] = _texture_object(texture.array, described)
        return texture.objects[described].ptr

    def empty(self, shape: tuple[int, ...], dtype: DType) -> Array:
        return recording.allocated(_empty, shape, dtype)

    def zeros(self, shape: tuple[int, ...], dtype: DType) -> Array:
        return recording.allocated(_zeros, shape, dtype)

    def pinned(self, shape: tuple[int, ...], dtype: DType) -> npt.NDArray[Any]:
        count = math.prod(shape)
        memory = cupy.cuda.alloc_pinned_memory(max(count * dtype.itemsize, 1))
        return np.frombuffer(memory, dtype, count).reshape(shape)

    def mapped(self, host: npt.NDArray[Any]) -> Array | None:
        found = cupy.cuda.runtime.pointerGetAttributes(host.ctypes.data)
        if not found.devicePointer or found.type != cupy.cuda.runtime.memoryTypeHost:
            return None
        return (
            _borrowed(found.devicePointer, host.nbytes, host).view(host.dtype).reshape(host.shape)
        )

    def variable(self, binary: Binary, source: Source, name: str) -> Array:
        gpu_driver.use_context()
        module = self._module(binary)
        address, size = gpu_driver.checked(driver.cuModuleGetGlobal(module.ptr, name.encode()))
        return _borrowed(int(address), size, module)

    def synchronize(self) -> None:
        cupy.cuda.runtime.deviceSynchronize()

    def current_stream(self) -> Any:
        return cupy.cuda.get_current_stream()

    def captures(self) -> Collection[list[Any]]:
        return _captures.values()


def _is_array_or_scalar(parameter: Parameter) -> bool:
    """An unsigned 64-bit integer may be given a texture."""
    dtype = parameter.dtype
    scalar = dtype is not None and dtype.itemsize == parameter.size and dtype != np.uint64
    return parameter.is_pointer or scalar


def _empty(shape: tuple[int, ...], dtype: DType) -> Array:
    if dtype in FP8_NAMES:  # CuPy can view bytes as fp8, but will not allocate it
        return cupy.ndarray(shape, np.uint8).view(dtype)
    return cupy.ndarray(shape, dtype)


def _zeros(shape: tuple[int, ...], dtype: DType) -> Array:
    array = _empty(shape, dtype)
    array.data.memset_async(0, array.nbytes)
    return array


def _borrowed(address: int, size: int, owner: object) -> Array:
    """An array of bytes that keeps their owner alive."""
    memory = cupy.cuda.UnownedMemory(address, size, owner, cupy.cuda.get_device_id())
    return cupy.ndarray((size,), np.uint8, cupy.cuda.MemoryPointer(memory, 0))


def _texture_object(array: Array, described: sim.Texture) -> Any:
    cuda, texture = cupy.cuda.runtime, cupy.cuda.texture
    floats = texture.ChannelFormatDescriptor(32, 0, 0, 0, cuda.cudaChannelFormatKindFloat)
    if described.height:
        kind = cuda.cudaResourceTypePitch2D
        extent = {"width": described.width, "height": described.height}
        extent["pitchInBytes"] = described.pitch
    else:
        kind, extent = cuda.cudaResourceTypeLinear, {"sizeInBytes": array.nbytes}
    outside = cuda.cudaAddressModeBorder if described.border else cuda.cudaAddressModeClamp
    blend = cuda.cudaFilterModeLinear if described.linear else cuda.cudaFilterModePoint
    return texture.TextureObject(
        texture.ResourceDescriptor(kind, arr=array, chDesc=floats, **extent),
        texture.TextureDescriptor((outside, outside), blend, cuda.cudaReadModeElementType),
    )


@contextlib.contextmanager
def _printing_through_python() -> Iterator[None]:
    """The driver prints to the process's own stdout, which a notebook does not show."""
    sys.stdout.flush()
    with tempfile.TemporaryFile() as printed:
        original = os.dup(1)
        os.dup2(printed.fileno(), 1)
        try:
            yield
        finally:
            ctypes.CDLL("ucrtbase" if os.name == "nt" else None).fflush(None)
            os.dup2(original, 1)
            os.close(original)
            printed.seek(0)
            sys.stdout.write(printed.read().decode(errors="replace"))
