"""A launch's arguments as the driver takes them: bytes in host memory, and a pointer to each."""

import ctypes
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

from tcutils.runtime.values import ON_HOST, Encoder, Struct, TensorMap, to_bytes

_ALIGNMENT = TensorMap.alignment  # the strictest that an argument has


class Packed:
    """It holds addresses, and so keeps no array alive."""

    def __init__(self, arguments: Sequence[Any], encoder: Encoder) -> None:
        parts = [to_bytes(value, encoder) for value in arguments]
        padded = [part + bytes(-len(part) % _ALIGNMENT) for part in parts]
        *self.starts, size = itertools.accumulate(map(len, padded), initial=0)
        storage = ctypes.create_string_buffer(size + _ALIGNMENT)
        skipped = -ctypes.addressof(storage) % _ALIGNMENT
        self.address = ctypes.addressof(storage) + skipped
        self.bytes = memoryview(storage).cast("B")[skipped : skipped + size]
        self.bytes[:] = b"".join(padded)
        self.pointers = (ctypes.c_void_p * len(parts))(*(self.address + x for x in self.starts))


def references(values: Sequence[Any], starts: Sequence[int]) -> Iterator[tuple[int, Any]]:
    """Each array, tensor map and texture in some values, and the byte at which it is packed."""
    for value, start in zip(values, starts, strict=True):
        if isinstance(value, Struct):
            yield from references([*value.fields.values()], [start + x for x in value.offsets])
        elif not isinstance(value, ON_HOST):
            yield start, value
