"""Color adjustments of `uint8` images, with the arithmetic of torchvision's functional transforms.

Each function overwrites `images[rows]`, of shape `(N, C, H, W)`. `values` has a parameter for each of `rows`.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import boolean, float32, float64, int64, uint8
from numba.extending import intrinsic
from numpy.typing import NDArray

from .compiler import kernel, subroutine

type Images = NDArray[np.uint8]
type Rows = NDArray[np.int64]
type Values = NDArray[np.float64]

# A kernel sees each channel as one run of pixels, so that its loops vectorize for narrow images too.
_ARGUMENT_TYPES = (uint8[:, :, ::1], int64[::1], float64[::1])


def _flatten_planes(images: Images) -> Images:
    return images.reshape(*images.shape[:2], -1, copy=False)


@intrinsic
def _multiply_add(typing_context: Any, left: Any, right: Any, addend: Any) -> Any:
    """Return `left * right + addend` in float32, fused where the CPU can, as in torch's `add(..., alpha=)`."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        float_type = arguments[0].type
        function_type = ir.FunctionType(float_type, [float_type] * 3)
        return builder.call(builder.module.declare_intrinsic("llvm.fmuladd", [float_type], function_type), arguments)

    return float32(float32, float32, float32), generate_code


@subroutine
def _truncate_to_uint8(value: np.float32) -> np.uint8:
    return np.uint8(np.int32(min(max(value, np.float32(0)), np.float32(255))))


@subroutine
def _compute_luma(red: np.uint8, green: np.uint8, blue: np.uint8) -> np.int32:
    luma = np.float32(red) * np.float32(0.2989)
    luma = _multiply_add(green, 0.587, luma)
    return np.int32(_multiply_add(blue, 0.114, luma))


def adjust_brightness(images: Images, rows: Rows, values: Values) -> None:
    _blend_with_constant(_flatten_planes(images), rows, values, False)


def adjust_contrast(images: Images, rows: Rows, values: Values) -> None:
    _blend_with_constant(_flatten_planes(images), rows, values, True)


@kernel(*_ARGUMENT_TYPES, boolean)
def _blend_with_constant(images: Images, rows: Rows, factors: Values, uses_mean: bool) -> None:
    """Blend each image with its mean luma if `uses_mean`, and otherwise with black."""
    _, channel_count, pixel_count = images.shape
    for position in range(len(rows)):
        image = images[rows[position]]
        total = np.int64(0)
        if uses_mean and channel_count == 3:
            for index in range(pixel_count):
                total += _compute_luma(image[0, index], image[1, index], image[2, index])
        elif uses_mean:
            for index in range(pixel_count):
                total += image[0, index]
        constant = np.float32(total / pixel_count)
        factor = np.float32(factors[position])
        complement = np.float32(1 - factors[position])
        for channel in range(channel_count):
            plane = image[channel]
            for index in range(pixel_count):
                scaled = np.float32(plane[index]) * factor
                plane[index] = _truncate_to_uint8(_multiply_add(constant, complement, scaled))


def adjust_saturation(images: Images, rows: Rows, values: Values) -> None:
    """A factor of 0 converts to grayscale."""
    if images.shape[1] == 3:
        _blend_with_luma(_flatten_planes(images), rows, values)


@kernel(*_ARGUMENT_TYPES)
def _blend_with_luma(images: Images, rows: Rows, factors: Values) -> None:
    for position in range(len(rows)):
        reds = images[rows[position], 0]
        greens = images[rows[position], 1]
        blues = images[rows[position], 2]
        factor = np.float32(factors[position])
        complement = np.float32(1 - factors[position])
        for index in range(len(reds)):
            red, green, blue = reds[index], greens[index], blues[index]
            luma = _compute_luma(red, green, blue)
            reds[index] = _truncate_to_uint8(_multiply_add(luma, complement, np.float32(red) * factor))
            greens[index] = _truncate_to_uint8(_multiply_add(luma, complement, np.float32(green) * factor))
            blues[index] = _truncate_to_uint8(_multiply_add(luma, complement, np.float32(blue) * factor))


def adjust_hue(images: Images, rows: Rows, values: Values) -> None:
    """Each value is a fraction of a full turn, from -0.5 to 0.5."""
    if images.shape[1] == 3:
        _rotate_hue(_flatten_planes(images), rows, values)


@subroutine
def _convert_hue_to_level(phase: np.float32, maximum: np.float32, chroma: np.float32) -> np.uint8:
    """Return one channel of an HSV color. `phase` is the hue in sixths of a turn, plus the channel's offset."""
    phase -= np.float32(6) * np.floor(phase * np.float32(1 / 6))
    ramp = min(phase, np.float32(4) - phase)
    level = maximum - chroma * min(max(ramp, np.float32(0)), np.float32(1))
    return np.uint8(np.int32(level * np.float32(255.999 / 255)))  # torchvision's scale from float to uint8


@kernel(*_ARGUMENT_TYPES)
def _rotate_hue(images: Images, rows: Rows, turns: Values) -> None:
    for position in range(len(rows)):
        reds = images[rows[position], 0]
        greens = images[rows[position], 1]
        blues = images[rows[position], 2]
        shift = np.float32(6 * turns[position])
        for index in range(len(reds)):
            red, green, blue = np.float32(reds[index]), np.float32(greens[index]), np.float32(blues[index])
            maximum = max(max(red, green), blue)
            chroma = maximum - min(min(red, green), blue)
            if maximum == red:
                difference, sector = green - blue, np.float32(0)
            elif maximum == green:
                difference, sector = blue - red, np.float32(2)
            else:
                difference, sector = red - green, np.float32(4)
            hue = sector + difference / max(chroma, np.float32(1)) + shift
            reds[index] = _convert_hue_to_level(hue + np.float32(5), maximum, chroma)
            greens[index] = _convert_hue_to_level(hue + np.float32(3), maximum, chroma)
            blues[index] = _convert_hue_to_level(hue + np.float32(1), maximum, chroma)


def posterize(images: Images, rows: Rows, values: Values) -> None:
    """Each value is the number of high bits to keep."""
    _mask_low_bits(_flatten_planes(images), rows, values)


@kernel(*_ARGUMENT_TYPES)
def _mask_low_bits(images: Images, rows: Rows, bit_counts: Values) -> None:
    for position in range(len(rows)):
        mask = np.uint8(0xFF00 >> np.int64(bit_counts[position]))
        for channel in range(images.shape[1]):
            plane = images[rows[position], channel]
            for index in range(len(plane)):
                plane[index] &= mask


def solarize(images: Images, rows: Rows, values: Values) -> None:
    """Each value is the lowest level to invert, at most 255."""
    _invert_high_levels(_flatten_planes(images), rows, values)


@kernel(*_ARGUMENT_TYPES)
def _invert_high_levels(images: Images, rows: Rows, thresholds: Values) -> None:
    for position in range(len(rows)):
        threshold = _truncate_to_uint8(np.ceil(np.float32(thresholds[position])))
        for channel in range(images.shape[1]):
            plane = images[rows[position], channel]
            for index in range(len(plane)):
                level = plane[index]
                plane[index] = np.uint8(~level) if level >= threshold else level


def autocontrast(images: Images, rows: Rows) -> None:
    _stretch_levels(_flatten_planes(images), rows)


@kernel(uint8[:, :, ::1], int64[::1])
def _stretch_levels(images: Images, rows: Rows) -> None:
    for position in range(len(rows)):
        for channel in range(images.shape[1]):
            plane = images[rows[position], channel]
            minimum = np.uint8(255)
            maximum = np.uint8(0)
            for index in range(len(plane)):
                minimum = min(minimum, plane[index])
                maximum = max(maximum, plane[index])
            if minimum == maximum:
                continue
            offset = np.float32(minimum)
            divisor = (np.float32(maximum) - offset) * np.float32(1 / 255)
            for index in range(len(plane)):
                plane[index] = _truncate_to_uint8((np.float32(plane[index]) - offset) / divisor)


def equalize(images: Images, rows: Rows) -> None:
    _equalize_histograms(_flatten_planes(images), rows, np.empty((2, 256), np.int64), np.empty(256, np.uint8))


@kernel(uint8[:, :, ::1], int64[::1], int64[:, ::1], uint8[::1])
def _equalize_histograms(images: Images, rows: Rows, counts: NDArray[np.int64], table: NDArray[np.uint8]) -> None:
    pixel_count = images.shape[2]
    for position in range(len(rows)):
        for channel in range(images.shape[1]):
            plane = images[rows[position], channel]
            for level in range(256):
                counts[0, level] = 0
                counts[1, level] = 0
            # Neighbors are often equal, and an increment would wait for the previous one in a single histogram.
            for index in range(pixel_count):
                counts[index & 1, plane[index]] += 1
            top_level = 255
            while top_level > 0 and counts[0, top_level] + counts[1, top_level] == 0:
                top_level -= 1
            step = (pixel_count - counts[0, top_level] - counts[1, top_level]) // 255
            if step == 0:
                continue
            cumulative_count = step // 2
            for level in range(256):
                table[level] = np.uint8(min(cumulative_count / step, 255.0))
                cumulative_count += counts[0, level] + counts[1, level]
            for index in range(pixel_count):
                plane[index] = table[plane[index]]


def adjust_sharpness(images: Images, rows: Rows, values: Values) -> None:
    height, width = images.shape[2:]
    if height > 2 and width > 2:
        _blend_with_smoothed(_flatten_planes(images), rows, values, width, np.empty(height * width, np.uint8))


@kernel(*_ARGUMENT_TYPES, int64, uint8[::1])
def _blend_with_smoothed(images: Images, rows: Rows, factors: Values, width: int, source: NDArray[np.uint8]) -> None:
    pixel_count = images.shape[2]
    above = source
    middle = source[width:]
    below = source[2 * width :]
    for position in range(len(rows)):
        complement = np.float32(1 - factors[position])
        for channel in range(images.shape[1]):
            plane = images[rows[position], channel]
            for index in range(pixel_count):
                source[index] = plane[index]
            target = plane[width + 1 :]
            for index in range(pixel_count - 2 * width - 2):
                level = np.float32(middle[index + 1])
                total = above[index] + above[index + 1] + above[index + 2]
                total += middle[index] + np.uint8(5) * middle[index + 1] + middle[index + 2]
                total += below[index] + below[index + 1] + below[index + 2]
                smoothed = np.rint(np.float32(np.int16(total)) * np.float32(1 / 13))
                target[index] = _truncate_to_uint8(_multiply_add(smoothed - level, complement, level))
            # The border keeps its values, but that loop also ran over its left and right sides.
            for start in range(width, pixel_count, width):
                plane[start - 1] = source[start - 1]
                plane[start] = source[start]
