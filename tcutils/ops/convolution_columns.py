"""Caffe's way: copy the windows into the columns of a matrix, and multiply the filters by it."""

import dataclasses
from collections.abc import Iterator

import numpy as np

from tcutils.ops.convolution_geometry import Geometry
from tcutils.ops.convolution_order import tensor
from tcutils.ops.convolution_problem import Convolution, ConvolutionRung
from tcutils.ops.gemm_operator import gemm
from tcutils.ops.ladder import instance
from tcutils.runtime.arrays import empty
from tcutils.runtime.configuration import ceil_div, even_share
from tcutils.runtime.devices import Device
from tcutils.runtime.values import Array

SOURCE = "convolution/03_im2col.cu"
WORKSPACE_BYTES = 256 * 2**20
_THREADS = 256


def im2col(x: Array, geometry: Geometry, out: Array | None = None) -> Array:
    """The column matrices of `x`, which has any strides: (image, group, term, output pixel).

    Terms are in the order (channel, r, s). `out` is contiguous, and has that many elements.
    """
    g, pixels = geometry, geometry.rows.output * geometry.cols.output
    shape = g.batch, g.groups, g.terms, pixels
    columns = empty(shape, x.dtype) if out is None else out.reshape(shape)
    grid = ceil_div(g.pixels * g.channels, _THREADS)
    instance(SOURCE, "im2col", x.dtype)[grid, _THREADS](g.struct(), tensor(x), columns)
    return columns


def multiply(w: Array, columns: Array, sums: Array) -> None:
    """sums[image, group] = w[group] @ columns[image, group], in the fewest batched products."""
    images, groups = columns.shape[:2]
    if groups <= images:
        for group in range(groups):
            gemm(w[group], columns[:, group], out_dtype=sums.dtype, out=sums[:, group])
    else:
        for image in range(images):
            gemm(w, columns[image], out_dtype=sums.dtype, out=sums[image])


def finish_sums(sums: Array, problem: Convolution) -> None:
    epilogue_type, epilogue = problem.finish.functor()
    kernel = instance(SOURCE, "finish_sums", problem.dtype, epilogue_type)
    arguments = problem.geometry.struct(), tensor(sums), tensor(problem.y), epilogue
    kernel[ceil_div(sums.size, _THREADS), _THREADS](*arguments)


def run(rung: ConvolutionRung, problem: Convolution, device: Device) -> None:
    g, finish = problem.geometry, problem.finish
    w = problem.w.reshape(g.groups, g.group_filters, g.terms)
    finishing = finish.bias is not None or finish.activation is not None
    # Sums are not rounded before their bias is added, so a 16-bit y cannot hold them meanwhile.
    apart = finishing and problem.dtype != np.float32
    column_height = g.groups * g.terms
    parts = list(_parts(problem, column_height * problem.x.itemsize + apart * g.filters * 4))
    most = parts[0].geometry.pixels
    buffer, wide = empty(most * column_height, problem.dtype), empty(most * g.filters * apart)
    for part in parts:
        columns = im2col(part.x, part.geometry, buffer[: part.geometry.pixels * column_height])
        sums = wide[: part.y.size].reshape(part.y.shape) if apart else part.y
        multiply(w, columns, sums.reshape(len(sums), g.groups, g.group_filters, -1))
        if finishing:
            finish_sums(sums, part)


def _parts(problem: Convolution, pixel_bytes: int) -> Iterator[Convolution]:
    """Runs of images that fit the workspace; or, if not even one does, runs of rows."""
    g = problem.geometry
    rows = max(WORKSPACE_BYTES // (pixel_bytes * g.cols.output), 1)
    images = max(rows // g.rows.output, 1)
    for piece in problem.pieces(even_share(g.batch, images)):
        for first in range(0, g.rows.output, rows):
            y = piece.y[:, :, first : first + rows]
            padding = g.rows.padding - first * g.rows.stride
            window = dataclasses.replace(g.rows, output=y.shape[2], padding=padding)
            yield piece.replace(geometry=dataclasses.replace(piece.geometry, rows=window), y=y)
