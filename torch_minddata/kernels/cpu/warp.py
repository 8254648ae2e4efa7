"""Affine warps of `uint8` images, with the results of torchvision's `affine`."""

from collections.abc import Sequence

import numpy as np
from numba import boolean, float32, float64, int64, uint8, uint32
from numpy.typing import NDArray

from .compiler import kernel, subroutine

type Images = NDArray[np.uint8]
type Rows = NDArray[np.int64]
type Matrices = NDArray[np.float64]


def warp_images(
    images: Images, rows: Rows, matrices: Matrices, is_bilinear: bool, fill: Sequence[float] | None
) -> None:
    """Overwrite `images[rows]`, of shape `(N, C, H, W)`.

    `matrices` has a 2 x 3 matrix for each of `rows`, which maps the `(x, y, 1)` of an output pixel to its source.
    `fill` has a level for each channel, or one for all.
    """
    _, channel_count, height, width = images.shape
    # A source has a border, to which coordinates are clamped, so that no loop has a branch.
    if is_bilinear:
        source = np.zeros((channel_count, (height + 3) * (width + 3)), np.uint8)
        fill_levels = np.full(channel_count, fill or 0, np.float32)
        offsets = np.empty(width, np.uint32)
        weights = np.empty((3, width), np.float32)
        _warp_bilinear(images, rows, matrices, source, offsets, weights, fill_levels, fill is not None)
    else:
        source = np.empty((channel_count, (height + 2) * (width + 2)), np.uint8)
        source.T[:] = [round(level) for level in fill or [0]]
        _warp_nearest(images, rows, matrices, source, np.empty(width, np.uint32))


_ARGUMENT_TYPES = (uint8[:, :, :, ::1], int64[::1], float64[:, :, ::1], uint8[:, ::1], uint32[::1])


@subroutine
def _copy_inside_border(image: Images, source: Images, stride: int) -> None:
    channel_count, height, width = image.shape
    for channel in range(channel_count):
        for y in range(height):
            start = np.uint64((y + 1) * stride + 1)
            for x in range(width):
                source[channel, start + np.uint64(x)] = image[channel, y, x]


@kernel(*_ARGUMENT_TYPES)
def _warp_nearest(images: Images, rows: Rows, matrices: Matrices, source: Images, offsets: NDArray[np.uint32]) -> None:
    _, channel_count, height, width = images.shape
    stride = width + 2
    for position in range(len(rows)):
        image = images[rows[position]]
        _copy_inside_border(image, source, stride)
        x_step = matrices[position, 0, 0]
        y_step = matrices[position, 1, 0]
        for y in range(height):
            # The border adds 1 to a coordinate, and 0.5 more makes truncation round it.
            x_start = matrices[position, 0, 1] * y + matrices[position, 0, 2] + 1.5
            y_start = matrices[position, 1, 1] * y + matrices[position, 1, 2] + 1.5
            if x_step == 1 and y_step == 0:  # the output line is a shifted line of the source
                shift = int(np.floor(x_start))
                line_start = np.int64(min(max(y_start, 0.0), height + 1.0)) * stride
                first = min(max(-shift, 0), width)
                stop = min(max(stride - shift, 0), width)
                for channel in range(channel_count):
                    line = image[channel, y]
                    for x in range(width):
                        line[x] = source[channel, 0]
                    for x in range(first, stop):
                        line[np.uint64(x)] = source[channel, np.uint64(line_start + shift + x)]
                continue
            for x in range(width):
                source_x = np.int32(min(max(x_start + x_step * np.int32(x), 0.0), width + 1.0))
                source_y = np.int32(min(max(y_start + y_step * np.int32(x), 0.0), height + 1.0))
                offsets[x] = source_y * stride + source_x
            for channel in range(channel_count):
                for x in range(width):
                    image[channel, y, x] = source[channel, offsets[x]]


@kernel(*_ARGUMENT_TYPES, float32[:, ::1], float32[::1], boolean)
def _warp_bilinear(
    images: Images,
    rows: Rows,
    matrices: Matrices,
    source: Images,
    offsets: NDArray[np.uint32],
    weights: NDArray[np.float32],
    fill_levels: NDArray[np.float32],
    has_fill: bool,
) -> None:
    _, channel_count, height, width = images.shape
    stride = width + 3
    x_weights, y_weights, coverages = weights[0], weights[1], weights[2]
    for position in range(len(rows)):
        image = images[rows[position]]
        _copy_inside_border(image, source, stride)
        x_step = matrices[position, 0, 0]
        y_step = matrices[position, 1, 0]
        for y in range(height):
            x_start = matrices[position, 0, 1] * y + matrices[position, 0, 2] + 1
            y_start = matrices[position, 1, 1] * y + matrices[position, 1, 2] + 1
            for x in range(width):
                source_x = min(max(x_start + x_step * np.int32(x), 0.0), width + 1.0)
                source_y = min(max(y_start + y_step * np.int32(x), 0.0), height + 1.0)
                offsets[x] = np.int32(source_y) * stride + np.int32(source_x)
                x_weights[x] = source_x - np.int32(source_x)
                y_weights[x] = source_y - np.int32(source_y)
                x_coverage = min(min(source_x, width + 1.0 - source_x), 1.0)
                y_coverage = min(min(source_y, height + 1.0 - source_y), 1.0)
                # With a fill, torchvision weights the zero-padded sample by its coverage once more.
                coverages[x] = x_coverage * y_coverage if has_fill else 1.0
            for channel in range(channel_count):
                upper = source[channel]
                lower = source[channel, stride:]
                fill_level = fill_levels[channel]
                for x in range(width):
                    left = offsets[x]
                    right = left + np.uint32(1)
                    top = np.float32(upper[left])
                    top += (np.float32(upper[right]) - top) * x_weights[x]
                    bottom = np.float32(lower[left])
                    bottom += (np.float32(lower[right]) - bottom) * x_weights[x]
                    level = top + (bottom - top) * y_weights[x]
                    image[channel, y, x] = np.int32(np.rint((level - fill_level) * coverages[x] + fill_level))
