"""The sizes of a convolution, checked, and as the structs of kernels/convolution/problem.cuh."""

from __future__ import annotations

import dataclasses
import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from tcutils.runtime.configuration import ceil_div
from tcutils.runtime.values import Struct

Pair: TypeAlias = int | Sequence[int]  # for both axes, or for (rows, columns)

MOST_ELEMENTS = 2**31 - 2**16  # kernels count in an int, and their last block overhangs
_LONGEST_SIDE, _LONGEST_STEP = 2**30, 2**20  # the same, for a pixel's row or column


@dataclass(frozen=True)
class Window:
    """What slides over an image along one axis: a filter, or a pooling window."""

    input: int
    output: int
    taps: int
    stride: int = 1
    padding: int = 0  # before the first pixel; see `padding_after`
    dilation: int = 1

    @property
    def span(self) -> int:
        """The pixels from the first tap to the last."""
        return (self.taps - 1) * self.dilation + 1

    def reach(self, places: int) -> int:
        """The pixels that the window passes over in so many neighbouring places."""
        return (places - 1) * self.stride + self.span

    @property
    def padding_after(self) -> int:
        """How far the last window hangs over the end. It is negative if pixels are left unused."""
        return self.reach(self.output) - self.padding - self.input

    @property
    def fixed(self) -> str:
        """As a FixedWindow, for a template's argument."""
        return f"FixedWindow<{self.taps}, {self.stride}, {self.dilation}>"

    def struct(self) -> Struct:
        return Struct(**{name: np.int32(value) for name, value in vars(self).items()})


@dataclass(frozen=True)
class Geometry:
    batch: int
    channels: int  # of all groups together, and so are the filters
    filters: int
    groups: int
    rows: Window
    cols: Window

    @classmethod
    def checked(
        cls,
        op: str,
        x_shape: Sequence[int],
        w_shape: Sequence[int],
        stride: Pair = 1,
        padding: Pair | str = 0,
        dilation: Pair = 1,
        groups: int = 1,
    ) -> Geometry:
        """From the arguments of the operator `op`. An `x_shape` of three axes is one image."""
        if len(x_shape) not in (3, 4):
            raise ValueError(
                f"{op} takes x as (batch, channels, height, width), or without the batch, "
                f"but its shape is {tuple(x_shape)}"
            )
        if len(w_shape) != 4 or 0 in w_shape:
            raise ValueError(
                f"{op} takes w as (filters, channels / groups, height, width), none of them 0, "
                f"but its shape is {tuple(w_shape)}"
            )
        batch, channels, *image = x_shape if len(x_shape) == 4 else (1, *x_shape)
        filters, depth, *taps = w_shape
        groups = _integer("groups", groups, least=1)
        for count, what in ((channels, "channels of x"), (filters, "filters of w")):
            if count % groups:
                raise ValueError(f"the {count} {what} do not divide into {groups} groups")
        if depth * groups != channels:
            each = f", or {channels // groups} in each of {groups} groups" if groups > 1 else ""
            raise ValueError(f"x has {channels} channels{each}, but each filter of w has {depth}")
        rows, cols = windows(image, taps, stride, padding, dilation)
        geometry = cls(batch, channels, filters, groups, rows, cols)
        sizes = {"an image of x": geometry.x_shape[1:], "an image of y": geometry.y_shape[1:]}
        for name, shape in {**sizes, "w": geometry.w_shape}.items():
            if (size := math.prod(shape)) > MOST_ELEMENTS:
                raise ValueError(f"{name} has {size:,} values, and the limit is {MOST_ELEMENTS:,}")
        return geometry

    def tile_counts(self, height: int, width: int) -> tuple[int, int]:
        """How many tiles of this size cover an image of the output, down and across."""
        return ceil_div(self.rows.output, height), ceil_div(self.cols.output, width)

    @property
    def group_channels(self) -> int:
        return self.channels // self.groups

    @property
    def group_filters(self) -> int:
        return self.filters // self.groups

    @property
    def terms(self) -> int:
        """The products in each output's sum: the k of the equivalent GEMM."""
        return self.group_channels * self.rows.taps * self.cols.taps

    @property
    def pixels(self) -> int:
        """Of the whole batch's output."""
        return self.batch * self.rows.output * self.cols.output

    @property
    def x_shape(self) -> tuple[int, int, int, int]:
        return self.batch, self.channels, self.rows.input, self.cols.input

    @property
    def w_shape(self) -> tuple[int, int, int, int]:
        return self.filters, self.group_channels, self.rows.taps, self.cols.taps

    @property
    def y_shape(self) -> tuple[int, int, int, int]:
        return self.batch, self.filters, self.rows.output, self.cols.output

    @property
    def flops(self) -> int:
        return 2 * self.pixels * self.filters * self.terms

    @property
    def elements(self) -> int:
        """Of x, w and y together: the least that must be moved."""
        return sum(map(math.prod, (self.x_shape, self.w_shape, self.y_shape)))

    @property
    def is_pointwise(self) -> bool:
        """Whether each output pixel comes from the input pixel in the same place, and no other."""
        return all(
            axis.taps == axis.stride == 1 and axis.padding == 0 and axis.output == axis.input
            for axis in (self.rows, self.cols)
        )

    def with_batch(self, batch: int) -> Geometry:
        return dataclasses.replace(self, batch=batch)

    def struct(self) -> Struct:
        counts = ("batch", "channels", "filters", "groups")
        fields = {name: np.int32(getattr(self, name)) for name in counts}
        return Struct(**fields, rows=self.rows.struct(), cols=self.cols.struct())


def windows(
    image: Sequence[int], taps: Sequence[int], stride: Pair, padding: Pair | str, dilation: Pair
) -> tuple[Window, Window]:
    """The windows along the rows and the columns of an image, by PyTorch's rules."""
    if 0 in image:
        raise ValueError(f"the images of x are {image[0]} × {image[1]}, and have no pixels")
    strides, dilations = pair("stride", stride, least=1), pair("dilation", dilation, least=1)
    spans = [(count - 1) * step + 1 for count, step in zip(taps, dilations, strict=True)]
    if not isinstance(padding, str):
        totals = [2 * zeros for zeros in pair("padding", padding, least=0)]
    elif padding == "valid":
        totals = [0, 0]
    elif padding != "same":
        raise ValueError(f'padding is a number, a pair, "valid" or "same", not {padding!r}')
    elif strides != (1, 1):
        raise ValueError(f'padding "same" needs a stride of 1, not {stride}')
    else:  # an odd zero goes at the end
        totals = [span - 1 for span in spans]

    padded = [size + total for size, total in zip(image, totals, strict=True)]
    if any(span > size for span, size in zip(spans, padded, strict=True)):
        raise ValueError(
            f"the filter spans {spans[0]} × {spans[1]} pixels, which is larger than the padded "
            f"input, {padded[0]} × {padded[1]}"
        )
    for what, longest, limit in (
        ("a padded side", max(padded), _LONGEST_SIDE),
        ("a stride or dilation", max(*strides, *dilations), _LONGEST_STEP),
    ):
        if longest > limit:
            raise ValueError(f"{what} is {longest:,}, and the limit is {limit:,}")
    outputs = [(padded[i] - spans[i]) // strides[i] + 1 for i in range(2)]
    rows, cols = (
        Window(image[i], outputs[i], taps[i], strides[i], totals[i] // 2, dilations[i])
        for i in range(2)
    )
    return rows, cols


def pair(name: str, value: Any, *, least: int) -> tuple[int, int]:
    """An argument that is one integer for both axes, or one for each."""
    values = list(value) if isinstance(value, tuple | list) else [value]
    if len(values) not in (1, 2):
        raise ValueError(f"{name} is one integer, or one for each of two axes, not {value!r}")
    return _integer(name, values[0], least), _integer(name, values[-1], least)


def _integer(name: str, value: Any, least: int) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be a whole number, not {value!r}") from None
    if number < least:
        raise ValueError(f"{name} must be at least {least}, not {number}")
    return number
