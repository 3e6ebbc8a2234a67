"""One checked call of `tc.ops.conv2d`, and what a rung declares in order to serve it."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import Any, Self

from tcutils.ops.convolution_geometry import MOST_ELEMENTS, Geometry
from tcutils.ops.convolution_order import Order
from tcutils.ops.epilogues import Finish
from tcutils.ops.ladder import Rung
from tcutils.runtime.devices import Device
from tcutils.runtime.dtypes import DType
from tcutils.runtime.values import Array, Struct


@dataclass(frozen=True, eq=False)
class Convolution:
    """y = finish(x convolved with w). No size is 0, and y overlaps no input.

    The arrays have one dtype, and the shapes that `geometry` gives, whatever their memory order.
    """

    geometry: Geometry
    x: Array
    w: Array
    y: Array
    finish: Finish  # the bias and the activation, for a matrix of (pixels, filters)

    @property
    def dtype(self) -> DType:
        return self.x.dtype

    def replace(self, **changes: Any) -> Self:
        return dataclasses.replace(self, **changes)

    def result(self) -> tuple[Any, Struct]:
        """A channels-last y as a Result of (pixels, filters): its C++ type, and the argument."""
        stored = Order.CHANNELS_LAST.stored(self.y)
        return self.finish.result(stored.reshape(1, self.geometry.pixels, self.geometry.filters))

    def pieces(self, most: int | None = None) -> Iterator[Self]:
        """Runs of at most so many images: by default, as many as an int can index."""
        batch = self.geometry.batch
        most = most or MOST_ELEMENTS // (max(self.x.size, self.y.size) // batch)
        for start in range(0, batch, most):
            x, y = self.x[start : start + most], self.y[start : start + most]
            yield self.replace(geometry=self.geometry.with_batch(len(x)), x=x, y=y)


def _always(problem: Convolution, device: Device) -> bool:
    return True


def _never(problem: Convolution, device: Device) -> str | None:
    return None


@dataclass(frozen=True, eq=False)
class ConvolutionRung(Rung):
    # Launches the kernels. It gets this rung, and arrays in the orders declared below.
    run: Callable[[Any, Convolution, Device], None]
    # The order of x and y, and that of w. Others are copied first. None takes any strides.
    images: Order | None = None
    weights: Order | None = None
    # Why the rung cannot serve a problem, other than for its `needs`.
    refusal: Callable[[Convolution, Device], str | None] = _never
    # Whether `auto` should take it, if none that it prefers is suitable.
    suits: Callable[[Convolution, Device], bool] = _always
    # Arguments of `conv2d.verify`, for a rung that would refuse the usual ones.
    example: dict[str, Any] = field(default_factory=dict)

    def serves(self, problem: Convolution, device: Device) -> bool:
        """Whether it can run here, and suits the problem."""
        able = not self.needs.unmet(problem.dtype, device) and not self.refusal(problem, device)
        return able and self.suits(problem, device)

    def launch(self, problem: Convolution, device: Device) -> None:
        x = self.images.arranged(problem.x) if self.images else problem.x
        w = self.weights.arranged(problem.w) if self.weights else problem.w
        with self.images.writing(problem.y) if self.images else nullcontext(problem.y) as y:
            self.run(self, problem.replace(x=x, w=w, y=y), device)
