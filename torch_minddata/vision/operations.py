"""The image operations from which the augmentations are composed, and their execution.

A transform samples an `OperationPlan`, which does not depend on the device. `uint8` images on the CPU then go through
kernels, and all others through torchvision's functional transforms, which define the results.
"""

import enum
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
lazy from torchvision.transforms import InterpolationMode
lazy from torchvision.transforms.v2 import functional

from .image_transform import ImageTransform, RandomNumbers
lazy from ..kernels.cpu import color
lazy from ..kernels.cpu.blur import blur_images
lazy from ..kernels.cpu.warp import warp_images


class Operation(enum.IntEnum):
    """Each comment gives the meaning of the operation's value."""

    IDENTITY = 0
    SHEAR_X = 1  # the tangent of the angle, about the top left corner
    SHEAR_Y = 2
    TRANSLATE_X = 3  # pixels, truncated to an integer
    TRANSLATE_Y = 4
    ROTATE = 5  # degrees counterclockwise, about the center
    BRIGHTNESS = 6  # a factor, where 1 changes nothing
    SATURATION = 7
    CONTRAST = 8
    SHARPNESS = 9
    POSTERIZE = 10  # the number of bits to keep
    SOLARIZE = 11  # the threshold, on the scale of the image's dtype
    AUTOCONTRAST = 12  # none
    EQUALIZE = 13
    GRAYSCALE = 14
    HUE = 15  # a fraction of a full turn
    BLUR = 16  # sigma


class OperationPlan(NamedTuple):
    """What to apply to each image. Both arrays have a row for each image and a column for each step."""

    operations: NDArray[np.int64]
    values: NDArray[np.float64]


class OperationOptions(NamedTuple):
    """The settings that are equal for all images."""

    interpolation: str = "nearest"
    fill: tuple[float, ...] | None = None
    kernel_size: tuple[int, int] = (1, 1)  # of a blur, as (width, height)


class OperationTransform(ImageTransform):
    """The base class of the transforms that sample an `OperationPlan`."""

    _supports_in_place = True
    _requires_gray_or_rgb = True
    _options = OperationOptions()

    def _sample_plan(self, random_numbers: RandomNumbers, shape: Sequence[int], dtype: torch.dtype) -> OperationPlan:
        """Return the plan for images of `shape`, `(C, H, W)`, and `dtype`. It depends only on the arguments."""
        raise NotImplementedError

    def _describe_invalid_input(self, shape: Sequence[int], dtype: torch.dtype) -> str | None:
        if dtype is not torch.uint8 and not dtype.is_floating_point:
            return f"the image is {dtype}, expected uint8 or floats"
        if self._requires_gray_or_rgb and shape[0] not in (1, 3):
            return f"the image has {shape[0]} channels, expected 1 or 3"
        return None

    def _transform_images(
        self, images: torch.Tensor, random_numbers: RandomNumbers, out: torch.Tensor | None
    ) -> torch.Tensor:
        plan = self._sample_plan(random_numbers, images.shape[1:], images.dtype)
        return apply_plan(images, plan, self._options, out)


def get_max_level(dtype: torch.dtype) -> int:
    return 255 if dtype is torch.uint8 else 1


def copy_to_output(images: torch.Tensor, out: torch.Tensor | None) -> torch.Tensor:
    """Return `out`, or else a new tensor, with the values of `images`."""
    if out is None:
        return images.clone()
    return out if out is images else out.copy_(images)


def apply_plan(
    images: torch.Tensor, plan: OperationPlan, options: OperationOptions, out: torch.Tensor | None = None
) -> torch.Tensor:
    """Return the batch `images` after `plan`. The result is written into `out`, if given, which may be `images`."""
    if images.numel() == 0:
        return copy_to_output(images, out)
    if images.dtype is not torch.uint8 or not images.is_cpu:
        result = _apply_plan_with_torchvision(images, plan, options)
        return result if out is None else out.copy_(result)
    out = copy_to_output(images, out)
    result = out.contiguous()
    pixels = result.numpy()
    for operations, values in zip(plan.operations.T, plan.values.T, strict=True):
        for operation in set(operations.tolist()) - {Operation.IDENTITY}:
            (rows,) = (operations == operation).nonzero()
            _run_kernel(pixels, rows, operation, values[rows], options)
    return copy_to_output(result, out)


def compute_warp_matrices(operation: int, values: NDArray[np.float64], height: int, width: int) -> NDArray[np.float64]:
    """Return a 2 x 3 matrix for each of `values`, which maps the `(x, y, 1)` of an output pixel to its source."""
    matrices = np.zeros((len(values), 2, 3))
    matrices[:, 0, 0] = matrices[:, 1, 1] = 1
    match operation:
        case Operation.SHEAR_X:
            matrices[:, 0, 1] = values
            matrices[:, 0, 2] = values / 2  # the corner is half a pixel from the center of the first pixel
        case Operation.SHEAR_Y:
            matrices[:, 1, 0] = values
            matrices[:, 1, 2] = values / 2
        case Operation.TRANSLATE_X:
            matrices[:, 0, 2] = -np.trunc(values)
        case Operation.TRANSLATE_Y:
            matrices[:, 1, 2] = -np.trunc(values)
        case Operation.ROTATE:
            angles = np.radians(values)
            matrices[:, 0, 0] = matrices[:, 1, 1] = np.cos(angles)
            matrices[:, 1, 0] = np.sin(angles)
            matrices[:, 0, 1] = -matrices[:, 1, 0]
            center = np.array([(width - 1) / 2, (height - 1) / 2])
            matrices[:, :, 2] = center - matrices[:, :, :2] @ center
    return matrices


def _run_kernel(
    pixels: NDArray[np.uint8],
    rows: NDArray[np.int64],
    operation: int,
    values: NDArray[np.float64],
    options: OperationOptions,
) -> None:
    match operation:
        case Operation.BRIGHTNESS:
            color.adjust_brightness(pixels, rows, values)
        case Operation.SATURATION:
            color.adjust_saturation(pixels, rows, values)
        case Operation.CONTRAST:
            color.adjust_contrast(pixels, rows, values)
        case Operation.SHARPNESS:
            color.adjust_sharpness(pixels, rows, values)
        case Operation.POSTERIZE:
            color.posterize(pixels, rows, values)
        case Operation.SOLARIZE:
            color.solarize(pixels, rows, values)
        case Operation.AUTOCONTRAST:
            color.autocontrast(pixels, rows)
        case Operation.EQUALIZE:
            color.equalize(pixels, rows)
        case Operation.GRAYSCALE:
            color.adjust_saturation(pixels, rows, np.zeros(len(rows)))
        case Operation.HUE:
            color.adjust_hue(pixels, rows, values)
        case Operation.BLUR:
            blur_images(pixels, rows, values, options.kernel_size)
        case _:
            matrices = compute_warp_matrices(operation, values, *pixels.shape[2:])
            warp_images(pixels, rows, matrices, options.interpolation == "bilinear", options.fill)


def _apply_plan_with_torchvision(images: torch.Tensor, plan: OperationPlan, options: OperationOptions) -> torch.Tensor:
    results = []
    for image, operations, values in zip(images, plan.operations.tolist(), plan.values.tolist(), strict=True):
        for operation, value in zip(operations, values, strict=True):
            image = _call_functional(image, operation, value, options)
        results.append(image)
    return torch.stack(results)


def _call_functional(image: torch.Tensor, operation: int, value: float, options: OperationOptions) -> torch.Tensor:
    match operation:
        case Operation.IDENTITY:
            return image
        case Operation.BRIGHTNESS:
            return functional.adjust_brightness(image, value)
        case Operation.SATURATION:
            return functional.adjust_saturation(image, value)
        case Operation.CONTRAST:
            return functional.adjust_contrast(image, value)
        case Operation.SHARPNESS:
            return functional.adjust_sharpness(image, value)
        case Operation.POSTERIZE:
            return functional.posterize(image, int(value))
        case Operation.SOLARIZE:
            return functional.solarize(image, value)
        case Operation.AUTOCONTRAST:
            return functional.autocontrast(image)
        case Operation.EQUALIZE:
            return functional.equalize(image)
        case Operation.GRAYSCALE:
            return functional.rgb_to_grayscale(image, len(image)).contiguous()
        case Operation.HUE:
            return functional.adjust_hue(image, value)
        case Operation.BLUR:
            return functional.gaussian_blur(image, list(options.kernel_size), [value, value])
        case _:
            return _call_functional_warp(image, operation, value, options)


def _call_functional_warp(image: torch.Tensor, operation: int, value: float, options: OperationOptions) -> torch.Tensor:
    interpolation = InterpolationMode(options.interpolation)
    fill = None if options.fill is None else list(options.fill)
    if operation == Operation.ROTATE:
        return functional.rotate(image, value, interpolation, fill=fill)
    if operation in (Operation.SHEAR_X, Operation.SHEAR_Y):
        angle = math.degrees(math.atan(value))
        shear = [angle, 0.0] if operation == Operation.SHEAR_X else [0.0, angle]
        return functional.affine(image, 0.0, [0, 0], 1.0, shear, interpolation, fill, center=[0, 0])
    translation = [int(value), 0] if operation == Operation.TRANSLATE_X else [0, int(value)]
    return functional.affine(image, 0.0, translation, 1.0, [0.0, 0.0], interpolation, fill)
