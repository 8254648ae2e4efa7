"""Gaussian blur of `uint8` images, with the results of torchvision's `gaussian_blur`."""

import numpy as np
from numba import float32, int64, uint8
from numpy.typing import NDArray

from .compiler import kernel, subroutine

type Images = NDArray[np.uint8]
type Floats = NDArray[np.float32]

_MIN_WEIGHT = 1e-6  # a smaller one changes a sum by under 0.001 levels, so the outer taps of a wide kernel are skipped


def blur_images(
    images: Images, rows: NDArray[np.int64], sigmas: NDArray[np.float64], kernel_size: tuple[int, int]
) -> None:
    """Overwrite `images[rows]`, of shape `(N, C, H, W)`, with reflection at the edges.

    `sigmas` has a value for each of `rows`. `kernel_size` is `(width, height)`, at most `(2W - 1, 2H - 1)`.
    """
    height, width = images.shape[2:]
    x_weights = _compute_weights(sigmas, kernel_size[0] // 2)
    y_weights = _compute_weights(sigmas, kernel_size[1] // 2)
    buffers = np.empty((2, (height + kernel_size[1]) * (width + kernel_size[0])), np.float32)
    _convolve_separably(images, rows, x_weights, y_weights, buffers[0], buffers[1])


def _compute_weights(sigmas: NDArray[np.float64], radius: int) -> Floats:
    """Return the weights at the distances 0 to `radius`, for each of `sigmas`."""
    weights = np.exp(-0.5 * (np.arange(radius + 1) / sigmas[:, None]) ** 2)
    totals = 2 * weights.sum(axis=1, keepdims=True) - 1
    return (weights / totals).astype(np.float32)


@subroutine
def _convolve(source: Floats, target: Floats, count: int, weights: Floats, step: int | np.int64) -> None:
    """Fill `target[:count]` from taps that are `step` apart. The first tap of `target[0]` is `source[0]`."""
    radius = len(weights) - 1
    for start in range(0, count, 2048):  # a block stays in the L1 cache for all taps
        block = target[start : min(start + 2048, count)]
        center = source[start + radius * step :]
        weight = weights[0]
        for index in range(len(block)):
            block[index] = weight * center[index]
        for distance in range(1, radius + 1):
            weight = weights[distance]
            if weight < _MIN_WEIGHT:
                break
            before = source[start + (radius - distance) * step :]
            after = source[start + (radius + distance) * step :]
            for index in range(len(block)):
                block[index] += weight * (before[index] + after[index])


@kernel(uint8[:, :, :, ::1], int64[::1], float32[:, ::1], float32[:, ::1], float32[::1], float32[::1])
def _convolve_separably(
    images: Images, rows: NDArray[np.int64], x_weights: Floats, y_weights: Floats, padded: Floats, columns: Floats
) -> None:
    _, channel_count, height, width = images.shape
    x_radius = x_weights.shape[1] - 1
    y_radius = y_weights.shape[1] - 1
    stride = width + 2 * x_radius
    for position in range(len(rows)):
        for channel in range(channel_count):
            plane = images[rows[position], channel]
            for y in range(height + 2 * y_radius):
                reflected_y = height - 1 - abs(height - 1 - abs(y - y_radius))
                line = plane[reflected_y]
                center = y * stride + x_radius
                for x in range(width):
                    padded[np.uint64(center + x)] = line[x]
                for distance in range(1, x_radius + 1):
                    padded[center - distance] = line[distance]
                    padded[center + width - 1 + distance] = line[width - 1 - distance]
            _convolve(padded, columns, height * stride, y_weights[position], stride)
            # A literal step would compile a second version.
            _convolve(columns, padded, height * stride - 2 * x_radius, x_weights[position], np.int64(1))
            for y in range(height):
                for x in range(width):
                    plane[y, x] = np.int32(np.rint(padded[np.uint64(y * stride + x)]))
