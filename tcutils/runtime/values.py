"""Kernel arguments that hold arrays inside them: structs with pointers, tensor maps, textures."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal, Protocol, TypeAlias

import numpy as np

from tcutils import sim
from tcutils.runtime.dtypes import bfloat16, float8_e4m3, float8_e5m2

# A cupy.ndarray on a GPU, and a SimArray without one.
Array: TypeAlias = Any

NULL = np.uint64(0)  # as a pointer in a Struct
ON_HOST = (np.generic, np.ndarray)  # as an argument, each is just its bytes

_DRIVER_DTYPES = {
    np.dtype(np.uint8): 0,
    np.dtype(np.int8): 0,
    float8_e4m3: 0,
    float8_e5m2: 0,
    np.dtype(np.uint16): 1,
    np.dtype(np.uint32): 2,
    np.dtype(np.int32): 3,
    np.dtype(np.float16): 6,
    np.dtype(np.float32): 7,
    np.dtype(np.float64): 8,
    bfloat16: 9,
}
_DRIVER_SWIZZLES = {0: 0, 32: 1, 64: 2, 128: 3}
_TEXTURE_SHAPES = {1: (2**28,), 2: (65_000, 131_072)}  # the largest, by the number of axes


class Encoder(Protocol):
    """What differs between devices when an argument is turned into bytes."""

    def address(self, array: Array) -> int: ...

    def tensor_map(self, described: sim.TensorMap) -> bytes: ...

    def texture(self, texture: Texture) -> int:
        """Its handle."""


class Struct:
    """A struct passed by value, laid out as C would.

    Each field is a NumPy scalar, a device array (which becomes a pointer), a TensorMap, a Texture
    or another Struct.
    """

    def __init__(self, **fields: Any) -> None:
        self.fields = fields
        self.size: int
        self.offsets: list[int] = []
        self.alignment, end = 1, 0
        for name, value in fields.items():
            if isinstance(value, np.generic):
                size = alignment = value.itemsize
            elif isinstance(value, Struct | TensorMap | Texture):
                size, alignment = value.size, value.alignment
            elif is_device_array(value):
                size = alignment = 8
            else:
                raise TypeError(
                    f"field {name} is a {type(value).__name__}; give a NumPy scalar such as "
                    "np.float32(2), a device array or a Struct"
                )
            self.offsets.append(end + -end % alignment)
            self.alignment, end = max(self.alignment, alignment), self.offsets[-1] + size
        self.size = max(end + -end % self.alignment, 1)


@dataclass(frozen=True, eq=False)
class TensorMap:
    """Describes `array` to Hopper's copy engine, TMA, which then moves one `box` at a time.

    `box` is in NumPy's order. `swizzle` is 0, 32, 64 or 128 bytes.
    """

    array: Array
    box: tuple[int, ...]
    swizzle: int = 0
    size = alignment = 128

    def __post_init__(self) -> None:
        array = self.array
        if array.dtype not in _DRIVER_DTYPES or self.swizzle not in _DRIVER_SWIZZLES:
            raise ValueError(f"no tensor map has dtype {array.dtype} and swizzle {self.swizzle}")
        if array.shape[-1] > 1 and array.strides[-1] != array.itemsize:
            raise ValueError("a tensor map needs the array's last axis to be contiguous")

    def describe(self, address: int) -> sim.TensorMap:
        """The driver's view of it, in which the contiguous axis comes first."""
        return self._described(address, ())

    def _described(self, address: int, walks: tuple[sim.Walk, ...]) -> sim.TensorMap:
        shape, strides = self.array.shape, self.array.strides
        # An axis of length 1 can have any stride, even one that the driver would refuse.
        pitches = [16 if n == 1 else s for n, s in zip(shape[:-1], strides[:-1], strict=True)]
        return sim.TensorMap(
            address,
            _DRIVER_DTYPES[self.array.dtype],
            shape[::-1],
            tuple(pitches[::-1]),
            self.box[::-1],
            _DRIVER_SWIZZLES[self.swizzle],
            walks,
        )


class Im2colMap(TensorMap):
    """Describes images, stored (image, y, x, channel), to TMA's im2col mode.

    One copy takes `channels` values from under one tap of the filter, at each of `pixels`
    successive places of the filter. The other sizes are pairs: along y, then along x.
    """

    def __init__(
        self,
        array: Array,
        pixels: int,
        channels: int,
        filter: tuple[int, int],
        stride: tuple[int, int] = (1, 1),
        padding: tuple[int, int] = (0, 0),
        dilation: tuple[int, int] = (1, 1),
        swizzle: int = 0,
    ) -> None:
        if array.ndim != 4:
            raise ValueError(f"an im2col map needs (image, y, x, channel), not {array.shape}")
        super().__init__(array, (1, 1, pixels, channels), swizzle)
        axes = zip(filter, stride, padding, dilation, strict=True)
        walks = [sim.Walk(-pad, pad - (taps - 1) * gap, step) for taps, step, pad, gap in axes]
        self._walks = tuple(walks[::-1])

    def describe(self, address: int) -> sim.TensorMap:
        return self._described(address, self._walks)


class Texture:
    """A float32 array as a cudaTextureObject_t: 1-D for tex1Dfetch, or 2-D for tex2D.

    In two dimensions, `linear` blends the four nearest elements, and a read `outside` gives the
    nearest element ("clamp") or 0 ("border"). In one, a read outside always gives 0.
    """

    size = alignment = 8

    def __init__(
        self, array: Array, linear: bool = False, outside: Literal["clamp", "border"] = "clamp"
    ) -> None:
        if not is_device_array(array) or array.dtype != np.float32:
            raise TypeError("a texture needs a device array of float32: use tc.asarray")
        if outside not in ("clamp", "border"):
            raise ValueError(f"outside must be 'clamp' or 'border', not {outside!r}")
        if array.ndim not in (1, 2) or not array.size:
            raise ValueError(f"a texture has 1 or 2 axes and some elements, not {array.shape}")
        limits = _TEXTURE_SHAPES[array.ndim]
        rules = {
            f"be at most {limits} in shape": np.less_equal(array.shape, limits).all(),
            "have contiguous rows": array.strides[-1] == array.itemsize,
            "start at a multiple of 512 bytes, as a new array does": array.data.ptr % 512 == 0,
            "have its rows a multiple of 32 bytes apart (slice a wider array)": all(
                stride > 0 and stride % 32 == 0 for stride in array.strides[:-1]
            ),
            "have two axes to be filtered": array.ndim == 2 or not linear,
        }
        for rule, holds in rules.items():
            if not holds:
                raise ValueError(f"a texture's array must {rule}")
        self.array, self._modes = array, (linear, outside == "border")
        # What each device made of it, which must live as long as it does.
        self.objects: dict[sim.Texture, Any] = {}

    def describe(self, address: int) -> sim.Texture:
        shape, strides = self.array.shape, self.array.strides
        height, pitch = (shape[0], strides[0]) if len(shape) == 2 else (0, 0)
        return sim.Texture(address, shape[-1], height, pitch, *self._modes)


def is_device_array(value: object) -> bool:
    """True for CuPy's arrays and the simulator's, without importing CuPy."""
    return not isinstance(value, ON_HOST) and hasattr(getattr(value, "data", None), "ptr")


def to_bytes(value: Any, encoder: Encoder) -> bytes:
    """An argument as the kernel receives it."""
    if isinstance(value, ON_HOST):
        return value.tobytes()
    if isinstance(value, TensorMap):
        return encoder.tensor_map(value.describe(encoder.address(value.array)))
    if isinstance(value, Texture):
        return encoder.texture(value).to_bytes(8, "little")
    if isinstance(value, Struct):
        packed = b""
        for offset, field in zip(value.offsets, value.fields.values(), strict=True):
            packed = packed.ljust(offset, b"\0") + to_bytes(field, encoder)
        return packed.ljust(value.size, b"\0")
    return encoder.address(value).to_bytes(8, "little")


def arrays_in(name: str, value: Any) -> Iterator[tuple[str, Array]]:
    """The device arrays that an argument gives access to, each with a name for messages."""
    if isinstance(value, TensorMap | Texture):
        yield name, value.array
    elif isinstance(value, Struct):
        for field_name, field in value.fields.items():
            # A struct that wraps one array stands for that array.
            inner = name if field_name in ("data", "map") else f"{name}.{field_name}"
            yield from arrays_in(inner, field)
    elif not isinstance(value, ON_HOST):
        yield name, value
