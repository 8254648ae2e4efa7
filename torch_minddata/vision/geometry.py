"""Image sizes and crop boxes, computed as torchvision does."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from ..core.arguments import validate_integer

type Size = int | Sequence[int]

_CROP_ATTEMPTS = 10
RANDOM_NUMBERS_PER_CROP = 2 * _CROP_ATTEMPTS + 2  # an area and an aspect ratio for each attempt, then the position


class Box(NamedTuple):
    top: int
    left: int
    height: int
    width: int


def validate_size(name: str, size: Size) -> tuple[int, int]:
    """Return `size`, the value of the parameter `name`, as `(height, width)`."""
    sides = list(size) if isinstance(size, Sequence) else [size]
    if len(sides) not in (1, 2):
        raise ValueError(f"{name} must be one number or (height, width), not {size!r}")
    return validate_integer(name, sides[0], 1), validate_integer(name, sides[-1], 1)


def validate_bounds(name: str, bounds: Sequence[float], allow_zero_low: bool) -> tuple[float, float]:
    if isinstance(bounds, Sequence) and len(bounds) == 2:
        low, high = bounds
        if 0 <= low <= high and high > 0 and (low > 0 or allow_zero_low):
            return float(low), float(high)
    raise ValueError(f"{name} must be a pair of positive numbers (low, high), not {bounds!r}")


def scale_to_shorter_side(shorter_side: int, height: int, width: int) -> tuple[int, int]:
    if width <= height:
        return int(shorter_side * height / width), shorter_side
    return shorter_side, int(shorter_side * width / height)


def compute_center_crop(image_length: int, crop_length: int) -> tuple[slice, slice]:
    """Return the source and target slices of a center crop along one axis. A crop larger than the image is padded."""
    if crop_length > image_length:
        padding = (crop_length - image_length) // 2
        return slice(0, image_length), slice(padding, padding + image_length)
    start = round((image_length - crop_length) / 2)
    return slice(start, start + crop_length), slice(0, crop_length)


def sample_crop_box(
    height: int, width: int, scale: tuple[float, float], ratio: tuple[float, float], random_numbers: Sequence[float]
) -> Box:
    """Return a box of random area and aspect ratio, or a centered box if no attempt fits in the image.

    `random_numbers` holds `RANDOM_NUMBERS_PER_CROP` uniform samples from [0, 1).
    """
    for attempt in range(_CROP_ATTEMPTS):
        area = height * width * (scale[0] + (scale[1] - scale[0]) * random_numbers[2 * attempt])
        aspect_ratio = ratio[0] * (ratio[1] / ratio[0]) ** random_numbers[2 * attempt + 1]
        box_height = round(math.sqrt(area / aspect_ratio))
        box_width = round(math.sqrt(area * aspect_ratio))
        if 0 < box_height <= height and 0 < box_width <= width:
            top = int(random_numbers[-2] * (height - box_height + 1))
            left = int(random_numbers[-1] * (width - box_width + 1))
            return Box(top, left, box_height, box_width)
    box_height = max(1, min(height, round(width / ratio[0])))
    box_width = max(1, min(width, round(height * ratio[1])))
    return Box((height - box_height) // 2, (width - box_width) // 2, box_height, box_width)


def downscale_box(box: Box, reduction: int) -> Box:
    """Return `box` in the coordinates of an image that is downscaled by the factor `reduction`.

    The result is rounded down to whole pixels, because a subpixel shift would blur the crop.
    """
    return Box(*(value // reduction for value in box))
