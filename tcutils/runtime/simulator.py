"""The simulator backend."""

from __future__ import annotations

import sys
import weakref
from collections.abc import Collection, Iterator
from typing import Any, get_args

import numpy as np
import numpy.typing as npt

from tcutils import sim
from tcutils.runtime import sim_streams
from tcutils.runtime.backend import Backend, Launch, Launcher
from tcutils.runtime.devices import VIRTUAL_H100, Device
from tcutils.runtime.dtypes import DType
from tcutils.runtime.errors import KernelFault
from tcutils.runtime.notices import notify
from tcutils.runtime.nvrtc import Binary
from tcutils.runtime.recording import Repeater
from tcutils.runtime.sim_array import MEMORY, SimArray, poison
from tcutils.runtime.sim_pinned import Pinned
from tcutils.runtime.sources import Source
from tcutils.runtime.stream_races import Bytes, Kind, Touch
from tcutils.runtime.values import Array, Texture, arrays_in, to_bytes

_KEPT_PROGRAMS = 96  # a decoded kernel takes megabytes
_programs: weakref.WeakKeyDictionary[Binary, sim.Program] = weakref.WeakKeyDictionary()


class Simulator:
    array_type: type = SimArray
    Stream: Any = sim_streams.Stream
    Event: Any = sim_streams.Event
    Graph: Any = sim_streams.Graph

    def __init__(self, device: Device = VIRTUAL_H100) -> None:
        self.device = device
        self.owner: Backend = self
        self.repeater: Repeater | None = None  # its reports name each launch's arrays

    def launcher(self, blank: Launch) -> Launcher:
        return lambda arguments, stream: self.launch(blank.given(arguments, stream))

    def launch(self, launch: Launch) -> None:
        stream = launch.stream or sim_streams.current()
        stream.submit(f"kernel {launch.entry.name}", lambda: self._run(launch))

    def _run(self, launch: Launch) -> list[Touch]:
        labels = [
            sim.Label(name, self.address(array), array.itemsize, array.shape, array.strides)
            for name, array in named_arrays(launch)
        ]
        try:
            report = self._execute(launch, labels)
        except KernelFault as fault:
            sys.stdout.write(fault.output)
            raise fault.with_traceback(None) from None  # the simulator's frames explain nothing
        sys.stdout.write(report.output)
        for note in report.notes:
            notify(note)
        return list(_touches(report, labels))

    def _execute(self, launch: Launch, labels: list[sim.Label], **options: Any) -> sim.Report:
        entry = launch.entry
        return sim.launch(
            _program(entry.binary, entry.source),
            entry.symbol,
            launch.grid,
            launch.block,
            [to_bytes(value, self) for value in launch.arguments],
            shared_bytes=launch.shared_bytes,
            labels=labels,
            sm_count=self.device.sm_count,
            cooperative=launch.cooperative,
            **options,
        )

    def address(self, array: Array) -> int:
        return array.data.ptr

    def tensor_map(self, described: sim.TensorMap) -> bytes:
        return described.to_bytes()

    def texture(self, texture: Texture) -> int:
        described = texture.describe(self.address(texture.array))
        if described not in texture.objects:
            encoded = np.frombuffer(described.to_bytes(), np.uint8)
            texture.objects[described] = MEMORY.allocate(encoded.size)
            texture.objects[described].data[:] = encoded
        return texture.objects[described].address

    def empty(self, shape: tuple[int, ...], dtype: DType) -> Array:
        array = SimArray.allocate(shape, dtype)
        poison(array.allocation.data, dtype)
        return array

    def zeros(self, shape: tuple[int, ...], dtype: DType) -> Array:
        array = SimArray.allocate(shape, dtype)
        if sim_streams.current().is_capturing():  # every replay starts from zeros, as on a GPU
            array.fill(0)
        return array

    def pinned(self, shape: tuple[int, ...], dtype: DType) -> npt.NDArray[Any]:
        memory = Pinned(SimArray.allocate(shape, dtype).allocation)
        return np.asarray(memory).view(dtype).reshape(shape)

    def mapped(self, host: npt.NDArray[Any]) -> Array | None:
        if (memory := Pinned.under(host)) is None:
            return None
        memory.map()
        return SimArray(memory.allocation, host.view())

    def variable(self, binary: Binary, source: Source, name: str) -> Array:
        allocation = _program(binary, source).variable(name)
        return SimArray(allocation, allocation.data)

    def synchronize(self) -> None:
        sim_streams.synchronize()

    def current_stream(self) -> Any:
        return sim_streams.current()

    def captures(self) -> Collection[list[Any]]:
        return [graph.kept for graph in sim_streams.capturing]


def named_arrays(launch: Launch) -> Iterator[tuple[str, Array]]:
    for parameter, value in zip(launch.entry.parameters, launch.arguments, strict=True):
        yield from arrays_in(parameter.name, value)


def _program(binary: Binary, source: Source) -> sim.Program:
    """Only the latest are kept, and those whose variables would otherwise be lost."""
    program = _programs.pop(binary, None)
    if program is None:
        stateless = [key for key, old in _programs.items() if not (old.allocations or old.heap)]
        for key in stateless[:-_KEPT_PROGRAMS]:
            del _programs[key]
        program = sim.Program(binary.ptx, MEMORY, source.files, source.name)
    _programs[binary] = program
    return program


def _touches(report: sim.Report, labels: list[sim.Label]) -> Iterator[Touch]:
    for used in report.footprint:
        # With two views of one array among the arguments, either name could be the wrong one.
        named = [label for label in labels if MEMORY.near(label.address) is used.allocation]
        label = named[0] if len(named) == 1 else None
        for kind in get_args(Kind):
            if users := getattr(used, kind):
                starts, stops = users.ranges()
                yield used.allocation, Bytes(kind, starts, stops, label, users)
