"""Erasing a random rectangle of each image."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from ..execution.random_state import TransformRandomState
from .arguments import validate_numbers, validate_probability, validate_range
from .image_transform import ImageTransform, RandomNumbers, view_for_indexing
from .operations import copy_to_output

_ATTEMPT_COUNT = 10
# The columns of the random numbers
_SELECTION, _TOP, _LEFT, _NOISE_SEED = range(4)
_AREAS = slice(4, 4 + _ATTEMPT_COUNT)
_RATIOS = slice(_AREAS.stop, _AREAS.stop + _ATTEMPT_COUNT)


class ErasingPlan(NamedTuple):
    """The images to change, and the box and the seed of the noise for each of them."""

    rows: NDArray[np.int64]
    boxes: NDArray[np.int64]  # (top, left, height, width)
    seeds: NDArray[np.int64]


class RandomErasing(ImageTransform):
    """Overwrite a random rectangle of each image with probability `p`. It usually follows `Normalize`.

    An image stays unchanged if none of ten sampled rectangles fits in it.

    Args:
        p: The probability for each image.
        scale: The range of the rectangle's area, as a fraction of the image's.
        ratio: The range of its height divided by its width.
        value: One number, one for each channel, or `"random"` for standard normal noise.
        inplace: Accepted as in torchvision, and ignored. The caller's tensor never changes, and `map` overwrites its
            own intermediate results in either case.

    Example:
        >>> erase = RandomErasing(p=1.0, scale=(0.25, 0.25), ratio=(1, 1))
        >>> erase(torch.ones(1, 4, 4)).sum()
        tensor(12.)
    """

    _supports_in_place = True

    def __init__(
        self,
        p: float = 0.5,
        scale: Sequence[float] = (0.02, 0.33),
        ratio: Sequence[float] = (0.3, 3.3),
        value: float | Sequence[float] | str = 0.0,
        inplace: bool = False,
    ) -> None:
        self.p = validate_probability("p", p)
        self.scale = validate_range("scale", scale, 0, 1)
        self.ratio = validate_range("ratio", ratio, 0)
        if self.ratio[0] == 0:
            raise ValueError(f"ratio must be positive, not {ratio!r}")
        if isinstance(value, str) and value != "random":
            raise ValueError(f'value must be a number, a sequence of numbers or "random", not {value!r}')
        self.value = value if isinstance(value, str) else validate_numbers("value", value)
        self._randomness = TransformRandomState()

    def _sample_random_numbers(self, row_count: int) -> RandomNumbers:
        return self._randomness.sample_uniform(row_count, _RATIOS.stop)

    def _describe_invalid_input(self, shape: Sequence[int], dtype: torch.dtype) -> str | None:
        if not isinstance(self.value, str) and len(self.value) not in (1, shape[0]):
            return f"value has {len(self.value)} numbers, but the image has {shape[0]} channel(s)"
        return None

    def _sample_plan(self, random_numbers: RandomNumbers, height: int, width: int) -> ErasingPlan:
        areas = height * width * (self.scale[0] + (self.scale[1] - self.scale[0]) * random_numbers[:, _AREAS])
        ratios = self.ratio[0] * (self.ratio[1] / self.ratio[0]) ** random_numbers[:, _RATIOS]
        heights = np.rint(np.sqrt(areas * ratios))
        widths = np.rint(np.sqrt(areas / ratios))
        fits = (heights < height) & (widths < width)
        (rows,) = ((random_numbers[:, _SELECTION] < self.p) & fits.any(axis=1)).nonzero()
        attempts = fits[rows].argmax(axis=1)
        boxes = np.empty((len(rows), 4), np.int64)
        boxes[:, 2] = heights[rows, attempts]
        boxes[:, 3] = widths[rows, attempts]
        boxes[:, 0] = random_numbers[rows, _TOP] * (height + 1 - boxes[:, 2])
        boxes[:, 1] = random_numbers[rows, _LEFT] * (width + 1 - boxes[:, 3])
        seeds = (random_numbers[rows, _NOISE_SEED] * 2**53).astype(np.int64)
        return ErasingPlan(rows, boxes, seeds)

    def _transform_images(
        self, images: torch.Tensor, random_numbers: RandomNumbers, out: torch.Tensor | None
    ) -> torch.Tensor:
        out = copy_to_output(images, out)
        if not (random_numbers[:, _SELECTION] < self.p).any():
            return out
        plan = self._sample_plan(random_numbers, *images.shape[2:])
        if isinstance(self.value, str):
            _fill_with_noise(out, plan)
        else:
            _fill_with_constant(out, plan, self.value)
        return out


def _fill_with_constant(images: torch.Tensor, plan: ErasingPlan, value: tuple[float, ...]) -> None:
    target = view_for_indexing(images)
    fill = torch.tensor(value, device="cpu").view(-1, 1, 1).to(images.device, images.dtype)
    source = fill.numpy() if isinstance(target, np.ndarray) else fill
    for row, (top, left, height, width) in zip(plan.rows.tolist(), plan.boxes.tolist(), strict=True):
        target[row, :, top : top + height, left : left + width] = source


def _fill_with_noise(images: torch.Tensor, plan: ErasingPlan) -> None:
    """The noise is generated on the CPU, so that it does not depend on the device."""
    generator = torch.Generator()
    channel_count = images.shape[1]
    for row, box, seed in zip(plan.rows.tolist(), plan.boxes.tolist(), plan.seeds.tolist(), strict=True):
        top, left, height, width = box
        generator.manual_seed(seed)
        noise = torch.randn(channel_count, height, width, generator=generator, dtype=torch.float32, device="cpu")
        images[row, :, top : top + height, left : left + width] = noise
