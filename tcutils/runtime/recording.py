"""Notes what a call allocates, launches and returns, so that it can be done again on other arrays.

Each address is kept as a `Place`: an offset from one of the call's arrays. Those are numbered, the
arguments first and then what it allocated.
"""

from __future__ import annotations

import dataclasses
import threading
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np

from tcutils.runtime.dtypes import DType
from tcutils.runtime.mirror import byte_bounds
from tcutils.runtime.packing import Packed, references
from tcutils.runtime.sources import Source
from tcutils.runtime.values import Array, TensorMap, Texture, is_device_array

Place: TypeAlias = tuple[int, int]
# These take the call's arrays, and then their addresses, or the arguments that it might return.
Step: TypeAlias = Callable[[list[Array], list[int]], None]
Result: TypeAlias = Callable[[list[Array], list[Any]], Any]


class Layout(NamedTuple):
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: DType

    @staticmethod
    def of(array: Array) -> Layout:
        return Layout(array.shape, array.strides, array.dtype)


class Repeater(Protocol):
    """What repeating a call asks of a device."""

    def view(self, array: Array, offset: int, layout: Layout) -> Array:
        """Another array in the same memory, which starts `offset` bytes further on."""

    def mover(self, packed: Packed, start: int) -> Callable[[int], object]:
        """A function that points the tensor map at byte `start` to another address."""


class Unrepeatable(Exception):
    """The call did something that its steps would not do again."""


class Recording:
    def __init__(self, arguments: Sequence[Array], repeater: Repeater, fixed: bool) -> None:
        self.steps: list[Step] = []
        self.sources: list[Source] = []
        self.repeatable = True
        self._repeater, self._fixed = repeater, fixed
        self._arrays = [(x.data.ptr, Layout.of(x)) for x in arguments]
        self._live = {index: byte_bounds(x) for index, x in enumerate(arguments)}

    def allocated(self, array: Array, make: Callable[..., Array]) -> None:
        """`make(shape, dtype)` made it, and will make its like."""
        shape, dtype, (low, high) = array.shape, array.dtype, byte_bounds(array)
        # Memory that comes round again was freed, and a repeat must not need more than this call.
        freed = [i for i, (start, end) in self._live.items() if max(low, start) < min(high, end)]
        for index in freed:
            del self._live[index]
        self._live[len(self._arrays)] = low, high
        self._arrays.append((low, Layout.of(array)))

        def allocate(arrays: list[Array], addresses: list[int]) -> None:
            for index in freed:
                arrays[index] = None
            arrays.append(made := make(shape, dtype))
            addresses.append(made.data.ptr)

        self.steps.append(allocate)

    def launched(
        self, source: Source, arguments: Sequence[Any], packed: Packed, send: Callable[[], None]
    ) -> None:
        """`send` launched a kernel with whatever `packed` held, and will do so again."""
        words, lock = packed.bytes.cast("Q"), threading.Lock()
        pointers, maps = [], []
        for start, value in references(arguments, packed.starts):
            array = value.array if isinstance(value, TensorMap | Texture) else value
            if not array.size:  # no kernel follows such a pointer
                continue
            if isinstance(value, Texture) or (place := self._place(array)) is None:
                self.repeatable &= self._fixed
            elif isinstance(value, TensorMap):
                maps.append((self._repeater.mover(packed, start), *place))
            else:
                pointers.append((start // words.itemsize, *place))

        def launch(_: list[Array], addresses: list[int]) -> None:
            with lock:  # threads that repeat one call share these bytes
                for word, index, offset in pointers:
                    words[word] = addresses[index] + offset
                for move, index, offset in maps:
                    move(addresses[index] + offset)
                send()

        self.steps.append(launch)
        self.sources.append(source)

    def result(self, value: Any, given: Sequence[Any]) -> Result:
        """How to make the like of what the call returned. Raises Unrepeatable."""
        if value is None or isinstance(value, int | np.dtype):
            return lambda *_: value
        if same := [index for index, argument in enumerate(given) if argument is value]:
            return lambda _, given: given[same[-1]]  # `out` comes last
        if is_device_array(value):
            return self._array(value)
        if type(value) is tuple:
            parts = [self.result(part, given) for part in value]
            return lambda *known: tuple([part(*known) for part in parts])
        if dataclasses.is_dataclass(kind := type(value)):
            fields = self.result(tuple(vars(value).values()), given)
            return lambda *known: kind(*fields(*known))
        raise Unrepeatable

    def _array(self, array: Array) -> Result:
        if (place := self._place(array)) is None:
            raise Unrepeatable
        (index, offset), layout, view = place, Layout.of(array), self._repeater.view
        if self._arrays[index] == (array.data.ptr, layout):
            return lambda arrays, _: arrays[index]
        return lambda arrays, _: view(arrays[index], offset, layout)

    def _place(self, array: Array) -> Place | None:
        address = array.data.ptr
        for index, (low, high) in self._live.items():
            if array.size and low <= address < high:
                return index, address - self._arrays[index][0]
        return None


current: ContextVar[Recording | None] = ContextVar("recording", default=None)


def allocated(make: Callable[..., Array], shape: tuple[int, ...], dtype: DType) -> Array:
    """`make(shape, dtype)`, as a step of the call under way, if any."""
    array = make(shape, dtype)
    if recording := current.get():
        recording.allocated(array, make)
    return array


def spoil() -> None:
    """Say that the call under way, if any, cannot be repeated from its steps."""
    if recording := current.get():
        recording.repeatable = False
