"""Augmentation policies that choose among 14 operations for each image."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from ..core.arguments import validate_choice, validate_integer
from ..execution.random_state import TransformRandomState
from .arguments import validate_numbers
from .image_transform import RandomNumbers
from .operations import Operation, OperationOptions, OperationPlan, OperationTransform, get_max_level

type Fill = float | Sequence[float] | None

_OPERATION_COUNT = Operation.EQUALIZE + 1
_SHEARS = [Operation.SHEAR_X, Operation.SHEAR_Y]
_BLENDS = [Operation.BRIGHTNESS, Operation.SATURATION, Operation.CONTRAST, Operation.SHARPNESS]
_SIGNED_OPERATIONS = [*_SHEARS, Operation.TRANSLATE_X, Operation.TRANSLATE_Y, Operation.ROTATE, *_BLENDS]
_PILLOW_INTERPOLATIONS = {0: "nearest", 2: "bilinear"}


@lru_cache(maxsize=4096)
def _compute_magnitudes(first: float, last: float, bin_count: int) -> NDArray[np.float64]:
    """torch's float32 rounding is kept, because a translation is truncated and a threshold is compared."""
    return torch.linspace(first, last, bin_count, dtype=torch.float32, device="cpu").double().numpy()


@lru_cache(maxsize=64)
def _create_value_table(
    bin_count: int,
    max_shear: float,
    max_translation: tuple[float, float],
    max_angle: float,
    max_blend: float,
    min_bits: int,
    max_level: int,
) -> NDArray[np.float64]:
    """Return the value of each operation, indexed by sign (1 is negative), operation and magnitude bin."""
    table = np.zeros((2, _OPERATION_COUNT, bin_count))
    table[:, _SHEARS] = _compute_magnitudes(0.0, max_shear, bin_count)
    table[:, Operation.TRANSLATE_X] = _compute_magnitudes(0.0, max_translation[0], bin_count)
    table[:, Operation.TRANSLATE_Y] = _compute_magnitudes(0.0, max_translation[1], bin_count)
    table[:, Operation.ROTATE] = _compute_magnitudes(0.0, max_angle, bin_count)
    table[:, _BLENDS] = _compute_magnitudes(0.0, max_blend, bin_count)
    bins_per_bit = (bin_count - 1) / (8 - min_bits)
    table[:, Operation.POSTERIZE] = np.round(8 - np.arange(bin_count, dtype=np.float32) / bins_per_bit)
    table[:, Operation.SOLARIZE] = max_level * _compute_magnitudes(1.0, 0.0, bin_count)
    table[1, _SIGNED_OPERATIONS] *= -1
    table[:, _BLENDS] += 1
    return table


def _validate_interpolation(interpolation: Any) -> str:
    name = getattr(interpolation, "value", interpolation)  # torchvision's or Pillow's enum
    if isinstance(name, int):
        name = _PILLOW_INTERPOLATIONS.get(name, name)
    return validate_choice("interpolation", name, ("nearest", "bilinear"))


class _AugmentationPolicy(OperationTransform):
    def __init__(self, num_magnitude_bins: int, interpolation: Any, fill: Fill) -> None:
        self.num_magnitude_bins = validate_integer("num_magnitude_bins", num_magnitude_bins, 2)
        self.interpolation = _validate_interpolation(interpolation)
        self.fill = None if fill is None else validate_numbers("fill", fill)
        self._options = OperationOptions(self.interpolation, self.fill)
        self._randomness = TransformRandomState()

    def _describe_invalid_input(self, shape: Sequence[int], dtype: torch.dtype) -> str | None:
        if self.fill is not None:
            if len(self.fill) not in (1, shape[0]):
                return f"fill has {len(self.fill)} values, but the image has {shape[0]} channel(s)"
            if dtype is torch.uint8 and not all(0 <= level <= 255 for level in self.fill):
                return f"fill must be from 0 to 255 for a uint8 image, not {self.fill}"
        return super()._describe_invalid_input(shape, dtype)


class RandAugment(_AugmentationPolicy):
    """Apply `num_ops` random operations of one magnitude to each image, as torchvision's `RandAugment` does.

    The operations are the identity, shears, translations, rotation, brightness, saturation, contrast, sharpness,
    posterization, solarization, autocontrast and equalization. Apply it before `Normalize`: `uint8` is much faster.

    Args:
        num_ops: The number of operations for each image.
        magnitude: The strength of all operations, from 0 to `num_magnitude_bins - 1`.
        num_magnitude_bins: The number of strengths.
        interpolation: `"nearest"` or `"bilinear"`, or torchvision's `InterpolationMode` for either.
        fill: The value outside a warped image: one number, or one for each channel. The default is black.

    Example:
        >>> RandAugment(num_ops=2, magnitude=9)(torch.zeros(8, 3, 32, 32, dtype=torch.uint8)).shape
        torch.Size([8, 3, 32, 32])
    """

    def __init__(
        self,
        num_ops: int = 2,
        magnitude: int = 9,
        num_magnitude_bins: int = 31,
        interpolation: Any = "nearest",
        fill: Fill = None,
    ) -> None:
        super().__init__(num_magnitude_bins, interpolation, fill)
        self.num_ops = validate_integer("num_ops", num_ops, 0)
        self.magnitude = validate_integer("magnitude", magnitude, 0, self.num_magnitude_bins - 1)

    def _sample_random_numbers(self, row_count: int) -> RandomNumbers:
        return self._randomness.sample_uniform(row_count, 2 * self.num_ops)

    def _sample_plan(self, random_numbers: RandomNumbers, shape: Sequence[int], dtype: torch.dtype) -> OperationPlan:
        _, height, width = shape
        table = _create_value_table(
            self.num_magnitude_bins,
            max_shear=0.3,
            max_translation=(150 / 331 * width, 150 / 331 * height),
            max_angle=30.0,
            max_blend=0.9,
            min_bits=4,
            max_level=get_max_level(dtype),
        )
        operations = (random_numbers[:, 0::2] * _OPERATION_COUNT).astype(np.int64)
        signs = (random_numbers[:, 1::2] * 2).astype(np.int64)
        return OperationPlan(operations, table[signs, operations, self.magnitude])


class TrivialAugmentWide(_AugmentationPolicy):
    """Apply one random operation of a random magnitude to each image, as torchvision's `TrivialAugmentWide` does.

    The operations are those of `RandAugment`, with wider ranges.

    Args:
        num_magnitude_bins: The number of strengths.
        interpolation: `"nearest"` or `"bilinear"`, or torchvision's `InterpolationMode` for either.
        fill: The value outside a warped image: one number, or one for each channel. The default is black.

    Example:
        >>> TrivialAugmentWide()(torch.zeros(8, 3, 32, 32, dtype=torch.uint8)).shape
        torch.Size([8, 3, 32, 32])
    """

    def __init__(self, num_magnitude_bins: int = 31, interpolation: Any = "nearest", fill: Fill = None) -> None:
        super().__init__(num_magnitude_bins, interpolation, fill)

    def _sample_random_numbers(self, row_count: int) -> RandomNumbers:
        return self._randomness.sample_uniform(row_count, 3)

    def _sample_plan(self, random_numbers: RandomNumbers, shape: Sequence[int], dtype: torch.dtype) -> OperationPlan:
        table = _create_value_table(
            self.num_magnitude_bins,
            max_shear=0.99,
            max_translation=(32.0, 32.0),
            max_angle=135.0,
            max_blend=0.99,
            min_bits=2,
            max_level=get_max_level(dtype),
        )
        signs, operations, bins = (random_numbers * table.shape).astype(np.int64).T
        return OperationPlan(operations[:, None], table[signs, operations, bins][:, None])
