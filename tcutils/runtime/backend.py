"""The seam between GPU and simulator, and the choice between them."""

from __future__ import annotations

import contextlib
import functools
import os
from collections.abc import Callable, Collection, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Any, Protocol, TypeAlias

import numpy.typing as npt

from tcutils.runtime.devices import Device, NoGpu, find_gpu
from tcutils.runtime.dtypes import DType
from tcutils.runtime.errors import DeviceError
from tcutils.runtime.notices import notify
from tcutils.runtime.nvrtc import Binary
from tcutils.runtime.recording import Repeater
from tcutils.runtime.resources import Resources
from tcutils.runtime.signature import Parameter
from tcutils.runtime.sources import Source
from tcutils.runtime.values import Array
from tcutils.sim.types import Dim3


@dataclass(frozen=True, eq=False)
class Entry:
    """One kernel, compiled for one architecture."""

    name: str
    symbol: str
    source: Source
    binary: Binary
    parameters: tuple[Parameter, ...]
    resources: Resources


@dataclass(slots=True)
class Launch:
    """A launch that has passed every check."""

    entry: Entry
    grid: Dim3
    block: Dim3
    shared_bytes: int
    cooperative: bool
    dependent: bool  # it may start before the kernel ahead of it has ended
    arguments: Sequence[Any] = ()
    stream: Any = None

    def given(self, arguments: Sequence[Any], stream: Any) -> Launch:
        return replace(self, arguments=arguments, stream=stream)


Launcher: TypeAlias = Callable[[Sequence[Any], Any], None]  # it takes the arguments and the stream


class Backend(Protocol):
    device: Device
    owner: Backend  # the one that makes its arrays
    repeater: Repeater | None  # where it repeats the launches of `remembered` calls
    array_type: type
    Stream: Any
    Event: Any
    Graph: Any

    def launcher(self, blank: Launch) -> Launcher:
        """For any number of launches like this one, which has no arguments yet."""

    def empty(self, shape: tuple[int, ...], dtype: DType) -> Array: ...

    def zeros(self, shape: tuple[int, ...], dtype: DType) -> Array: ...

    def pinned(self, shape: tuple[int, ...], dtype: DType) -> npt.NDArray[Any]: ...

    def mapped(self, host: npt.NDArray[Any]) -> Array | None:
        """A device array on a contiguous host array's own memory, if that is pinned."""

    def variable(self, binary: Binary, source: Source, name: str) -> Array:
        """The bytes of a __device__ or __constant__ variable."""

    def synchronize(self) -> None: ...

    def current_stream(self) -> Any:
        """This thread's."""

    def captures(self) -> Collection[list[Any]]:
        """For each capture in progress, a list of what its graph will keep alive."""


_override: ContextVar[Backend | None] = ContextVar("backend", default=None)


@functools.cache
def home() -> Backend:
    """The backend of this process, outside any simulation."""
    from tcutils.runtime.simulator import Simulator

    wanted = os.environ.get("TCUTILS_DEVICE", "").strip().lower()
    if wanted not in ("", "gpu", "sim"):
        raise DeviceError(f"TCUTILS_DEVICE is {wanted!r}; it must be gpu or sim, or unset")
    if wanted == "sim":
        return Simulator()
    try:
        gpu = find_gpu()
    except NoGpu as reason:
        if wanted == "gpu":
            raise DeviceError(f"TCUTILS_DEVICE=gpu, but {reason}") from None
        notify(f"Kernels will run on the simulator, because {reason}.")
        return Simulator()

    from tcutils.runtime.gpu import Gpu

    return Gpu(gpu)


def current() -> Backend:
    """The backend that launches go to right now."""
    return _override.get() or home()


def owner() -> Backend:
    """The backend that makes arrays right now."""
    return current().owner


@contextlib.contextmanager
def using(backend: Backend) -> Iterator[None]:
    token = _override.set(backend)
    try:
        yield
    finally:
        _override.reset(token)


def device() -> Device:
    """The GPU if one is usable, else the simulator; inside `tc.simulate()`, the simulator."""
    return current().device


def synchronize() -> None:
    """Wait until all work on every stream has finished."""
    current().synchronize()
