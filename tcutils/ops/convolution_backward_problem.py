"""One checked call for a gradient of a convolution, and what a rung declares to serve it."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from tcutils.ops.convolution_geometry import Geometry
from tcutils.ops.ladder import Rung
from tcutils.runtime.devices import Device
from tcutils.runtime.dtypes import DType
from tcutils.runtime.values import Array

THREADS = 256


@dataclass(frozen=True, eq=False)
class Backward:
    """Of `x` and `w`, one is an input, and the other is the gradient to be written.

    No size is 0, and the gradient overlaps no input. The arrays have the shapes that `geometry`
    gives, and any strides.
    """

    geometry: Geometry
    dy: Array
    x: Array
    w: Array

    @property
    def dtype(self) -> DType:
        return self.dy.dtype

    def images(self, start: int, count: int) -> Backward:
        dy, x = self.dy[start : start + count], self.x[start : start + count]
        return Backward(self.geometry.with_batch(len(x)), dy, x, self.w)


@dataclass(frozen=True, eq=False)
class BackwardRung(Rung):
    run: Callable[[Any, Backward, Device], None]  # it gets this rung first
    # Why the rung cannot serve a layer, other than for its `needs`.
    refusal: Callable[[Geometry], str | None] = lambda geometry: None
    # Whether `auto` should take it, if it can run and none that is preferred is suitable.
    suits: Callable[[Geometry, DType], bool] = lambda geometry, dtype: True
    # For a rung that splits the pixels: the most parts. With 0, it chooses for itself.
    parts: int = 0
    # Arguments of `verify`, for a rung that would refuse the usual ones.
    example: dict[str, Any] = field(default_factory=dict)

    def in_parts(self, parts: int) -> BackwardRung:
        return dataclasses.replace(self, parts=parts)
