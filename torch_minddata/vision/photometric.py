"""Random changes of color and sharpness, with parameters for each image."""

import math
from collections.abc import Sequence
from numbers import Real

import numpy as np
import torch

from ..execution.random_state import TransformRandomState
from .arguments import validate_number, validate_numbers, validate_probability, validate_range
from .geometry import Size, validate_size
from .image_transform import RandomNumbers
from .operations import Operation, OperationOptions, OperationPlan, OperationTransform, get_max_level

type Jitter = float | Sequence[float] | None


def _validate_jitter(
    name: str, value: Jitter, neutral: float, minimum: float, maximum: float
) -> tuple[float, float] | None:
    """Return the range of a `ColorJitter` parameter, or None if it changes nothing."""
    if value is None:
        return None
    if isinstance(value, Real):
        deviation = validate_number(name, value)
        if not 0 <= deviation <= maximum:
            raise ValueError(f"{name} must be from 0 to {maximum}, not {value!r}")
        bounds = max(neutral - deviation, minimum), neutral + deviation
    else:
        bounds = validate_range(name, value, minimum, maximum)
    return None if bounds == (neutral, neutral) else bounds


def _create_optional_plan(random_numbers: RandomNumbers, p: float, operation: Operation, value: float) -> OperationPlan:
    operations = np.where(random_numbers < p, operation, Operation.IDENTITY)
    return OperationPlan(operations, np.full(operations.shape, value))


class ColorJitter(OperationTransform):
    """Change the brightness, contrast, saturation and hue of each image by random amounts, in a random order.

    Args:
        brightness: The range `(min, max)` of the factor, or a number `x` for `(max(0, 1 - x), 1 + x)`.
        contrast: Like `brightness`.
        saturation: Like `brightness`.
        hue: The range `(min, max)` of the shift, within -0.5 to 0.5 of a turn, or a number `x` for `(-x, x)`.

    Example:
        >>> ColorJitter(brightness=(2, 2))(torch.tensor([[[10, 200]]], dtype=torch.uint8))
        tensor([[[ 20, 255]]], dtype=torch.uint8)
    """

    def __init__(
        self, brightness: Jitter = None, contrast: Jitter = None, saturation: Jitter = None, hue: Jitter = None
    ) -> None:
        self.brightness = _validate_jitter("brightness", brightness, 1.0, 0.0, math.inf)
        self.contrast = _validate_jitter("contrast", contrast, 1.0, 0.0, math.inf)
        self.saturation = _validate_jitter("saturation", saturation, 1.0, 0.0, math.inf)
        self.hue = _validate_jitter("hue", hue, 0.0, -0.5, 0.5)
        ranges = {
            Operation.BRIGHTNESS: self.brightness,
            Operation.CONTRAST: self.contrast,
            Operation.SATURATION: self.saturation,
            Operation.HUE: self.hue,
        }
        enabled_ranges = {operation: bounds for operation, bounds in ranges.items() if bounds is not None}
        self._operations = np.array(list(enabled_ranges), np.int64)
        self._minimums, self._maximums = np.reshape(list(enabled_ranges.values()), (-1, 2)).T
        self._randomness = TransformRandomState()

    def _sample_random_numbers(self, row_count: int) -> RandomNumbers:
        return self._randomness.sample_uniform(row_count, 2 * len(self._operations))

    def _sample_plan(self, random_numbers: RandomNumbers, shape: Sequence[int], dtype: torch.dtype) -> OperationPlan:
        order = random_numbers[:, 0::2].argsort(axis=1)
        widths = self._maximums - self._minimums
        return OperationPlan(self._operations[order], self._minimums[order] + widths[order] * random_numbers[:, 1::2])


class RandomGrayscale(OperationTransform):
    """Convert each image to grayscale with probability `p`. It keeps its number of channels.

    Args:
        p: The probability for each image.

    Example:
        >>> RandomGrayscale(p=1.0)(torch.tensor([[[255]], [[0]], [[0]]], dtype=torch.uint8)).flatten()
        tensor([76, 76, 76], dtype=torch.uint8)
    """

    def __init__(self, p: float = 0.1) -> None:
        self.p = validate_probability("p", p)
        self._randomness = TransformRandomState()

    def _sample_random_numbers(self, row_count: int) -> RandomNumbers:
        return self._randomness.sample_uniform(row_count, 1)

    def _sample_plan(self, random_numbers: RandomNumbers, shape: Sequence[int], dtype: torch.dtype) -> OperationPlan:
        return _create_optional_plan(random_numbers, self.p, Operation.GRAYSCALE, 0.0)


class RandomSolarize(OperationTransform):
    """Invert the values at or above `threshold`, in each image with probability `p`.

    Args:
        threshold: On the image's scale: up to 255 for `uint8`, and up to 1 for floats.
        p: The probability for each image.

    Example:
        >>> RandomSolarize(128, p=1.0)(torch.tensor([[[100, 200]]], dtype=torch.uint8))
        tensor([[[100,  55]]], dtype=torch.uint8)
    """

    _requires_gray_or_rgb = False

    def __init__(self, threshold: float, p: float = 0.5) -> None:
        self.threshold = validate_number("threshold", threshold)
        self.p = validate_probability("p", p)
        self._randomness = TransformRandomState()

    def _sample_random_numbers(self, row_count: int) -> RandomNumbers:
        return self._randomness.sample_uniform(row_count, 1)

    def _describe_invalid_input(self, shape: Sequence[int], dtype: torch.dtype) -> str | None:
        problem = super()._describe_invalid_input(shape, dtype)
        if problem is None and self.threshold > get_max_level(dtype):
            return f"threshold must be at most {get_max_level(dtype)} for an image of {dtype}"
        return problem

    def _sample_plan(self, random_numbers: RandomNumbers, shape: Sequence[int], dtype: torch.dtype) -> OperationPlan:
        return _create_optional_plan(random_numbers, self.p, Operation.SOLARIZE, self.threshold)


class GaussianBlur(OperationTransform):
    """Blur each image with a Gaussian kernel of a random standard deviation. The edges are padded by reflection.

    Args:
        kernel_size: An odd number, or `(width, height)` as in torchvision.
        sigma: The range `(min, max)` of the standard deviation, or one fixed value.

    Example:
        >>> GaussianBlur((3, 1), sigma=1.0)(torch.tensor([[[0, 0, 100, 0, 0]]], dtype=torch.uint8))
        tensor([[[ 0, 27, 45, 27,  0]]], dtype=torch.uint8)
    """

    _requires_gray_or_rgb = False

    def __init__(self, kernel_size: Size, sigma: float | Sequence[float] = (0.1, 2.0)) -> None:
        self.kernel_size = validate_size("kernel_size", kernel_size)
        if not all(side % 2 for side in self.kernel_size):
            raise ValueError(f"kernel_size must be odd, not {kernel_size!r}")
        sigmas = validate_numbers("sigma", sigma)
        if min(sigmas) <= 0:
            raise ValueError(f"sigma must be positive, not {sigma!r}")
        self.sigma = validate_range("sigma", sigmas * 2 if len(sigmas) == 1 else sigma, 0)
        self._options = OperationOptions(kernel_size=self.kernel_size)
        self._randomness = TransformRandomState()

    def _sample_random_numbers(self, row_count: int) -> RandomNumbers:
        return self._randomness.sample_uniform(row_count, 1)

    def _describe_invalid_input(self, shape: Sequence[int], dtype: torch.dtype) -> str | None:
        _, height, width = shape
        if self.kernel_size[0] // 2 >= width or self.kernel_size[1] // 2 >= height:
            return f"an image of {height} x {width} is too small; each side must exceed kernel_size // 2"
        return super()._describe_invalid_input(shape, dtype)

    def _sample_plan(self, random_numbers: RandomNumbers, shape: Sequence[int], dtype: torch.dtype) -> OperationPlan:
        sigmas = self.sigma[0] + (self.sigma[1] - self.sigma[0]) * random_numbers
        return OperationPlan(np.full(sigmas.shape, Operation.BLUR), sigmas)
