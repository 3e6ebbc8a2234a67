"""A simulator that repeats `remembered` calls from packed bytes, as the GPU backend does."""

import dataclasses

import numpy as np

from tcutils import sim
from tcutils.runtime import recording
from tcutils.runtime.packing import Packed
from tcutils.runtime.sim_array import SimArray
from tcutils.runtime.simulator import Simulator
from tcutils.runtime.values import TensorMap


class Repeating(Simulator):
    def __init__(self):
        super().__init__()
        self.repeater = self

    def launch(self, launch):
        if noted := recording.current.get():
            packed, blank = Packed(launch.arguments, self), launch.given((), None)
            sizes = [parameter.size for parameter in launch.entry.parameters]

            def send():
                places = zip(packed.starts, sizes, strict=True)
                arguments = [np.array(packed.bytes[start : start + n]) for start, n in places]
                Simulator.launch(self, blank.given(arguments, None))

            noted.launched(launch.entry.source, launch.arguments, packed, send)
        super().launch(launch)

    def empty(self, shape, dtype):
        return recording.allocated(super().empty, shape, dtype)

    def zeros(self, shape, dtype):
        return recording.allocated(super().zeros, shape, dtype)

    def view(self, array, offset, layout):
        memory = array.allocation
        start = array.data.ptr - memory.address + offset
        view = np.ndarray(layout.shape, layout.dtype, memory.data, start, layout.strides)
        return SimArray(memory, view)

    def mover(self, packed, start):
        place = packed.bytes[start : start + TensorMap.size]

        def move(address):
            described = sim.TensorMap.from_bytes(bytes(place))
            place[:] = dataclasses.replace(described, address=address).to_bytes()

        return move
