"""Random crops and flips of decoded images."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from ..core.arguments import validate_integer
from ..core.arrays import IndexArray
from ..core.schema import Field
from ..core.shape import TensorShape
from ..execution.random_state import TransformRandomState
from ..formats.image.windows import ImageWindows
from .geometry import Size, validate_size
from .image_transform import RandomNumbers, copy_to_device, view_for_indexing
from .window_transform import WindowTransform


def _as_tensor(values: Any) -> torch.Tensor:
    return torch.from_numpy(values) if isinstance(values, np.ndarray) else values


class RandomCrop(WindowTransform):
    """Pad with zeros, then crop at a random position. A second input column is a mask, which gets the same crop.

    Args:
        size: One number, or `(height, width)`.
        padding: As in torchvision: one number, `(left and right, top and bottom)`, or `(left, top, right, bottom)`.

    Example:
        >>> RandomCrop(32, padding=4)(torch.zeros(8, 3, 32, 32, dtype=torch.uint8)).shape
        torch.Size([8, 3, 32, 32])
    """

    def __init__(self, size: Size, padding: int | Sequence[int] = 0) -> None:
        self.size = validate_size("size", size)
        sides = list(padding) if isinstance(padding, Sequence) else [padding]
        if len(sides) not in (1, 2, 4):
            raise ValueError(f"padding must be one, two or four numbers, not {padding!r}")
        four_sides = sides * (4 // len(sides))
        self.padding = tuple(validate_integer("padding", side, 0) for side in four_sides)
        self._randomness = TransformRandomState()

    def infer_field(self, field: Field) -> Field:
        return Field(field.dtype, TensorShape([*field.shape.as_list()[:1], *self.size]))

    def _sample_random_numbers(self, row_count: int) -> RandomNumbers:
        return self._randomness.sample_uniform(row_count, 2)

    def _describe_invalid_input(self, shape: Sequence[int], dtype: torch.dtype) -> str | None:
        left, top, right, bottom = self.padding
        _, height, width = shape
        if height + top + bottom < self.size[0] or width + left + right < self.size[1]:
            return f"an image of {height} x {width}, with its padding, is smaller than the crop"
        return None

    def _compute_positions(self, image_size: Sequence[int], random_numbers: RandomNumbers) -> IndexArray:
        """Return each crop's `(top, left)` in the padded image."""
        left, top, right, bottom = self.padding
        height, width = image_size
        position_counts = height + top + bottom - self.size[0] + 1, width + left + right - self.size[1] + 1
        return (random_numbers * position_counts).astype(np.int64)

    def _can_extend(self, windows: ImageWindows) -> bool:
        return not any(self.padding) or not (windows.is_cropped or windows.conversion)  # or the padding would not be 0

    def _transform_windows(self, windows: ImageWindows, random_numbers: RandomNumbers) -> ImageWindows:
        left, top, _, _ = self.padding
        positions = self._compute_positions(windows.size, random_numbers)
        return windows.crop(positions[:, 0] - top, positions[:, 1] - left, self.size)

    def _transform_with_torch(
        self, images: torch.Tensor, random_numbers: RandomNumbers, out: torch.Tensor | None
    ) -> torch.Tensor:
        left, top, right, bottom = self.padding
        crop_tops, crop_lefts = self._compute_positions(images.shape[2:], random_numbers).T
        if any(self.padding):
            images = torch.nn.functional.pad(images, (left, right, top, bottom))
        windows = view_for_indexing(images.unfold(2, self.size[0], 1).unfold(3, self.size[1], 1))
        return _as_tensor(windows[np.arange(len(random_numbers)), :, crop_tops, crop_lefts])


class RandomHorizontalFlip(WindowTransform):
    """Flip each image horizontally with probability `prob`. A second input column is a mask, which is flipped too.

    Example:
        >>> RandomHorizontalFlip(prob=1.0)(torch.tensor([[[1, 2, 3]]]))
        tensor([[[3, 2, 1]]])
    """

    def __init__(self, prob: float = 0.5) -> None:
        if not 0 <= prob <= 1:
            raise ValueError(f"prob must be from 0 to 1, not {prob!r}")
        self.prob = prob
        self._randomness = TransformRandomState()

    def _sample_random_numbers(self, row_count: int) -> RandomNumbers:
        return self._randomness.sample_uniform(row_count, 1)

    def _transform_windows(self, windows: ImageWindows, random_numbers: RandomNumbers) -> ImageWindows:
        return windows.flip(random_numbers[:, 0] < self.prob)

    def _transform_with_torch(
        self, images: torch.Tensor, random_numbers: RandomNumbers, out: torch.Tensor | None
    ) -> torch.Tensor:
        should_flip = random_numbers[:, 0] < self.prob
        if not images.is_cpu:
            mask = copy_to_device(torch.from_numpy(should_flip), images.device)
            return torch.where(mask[:, None, None, None], images.flip(-1), images)
        flip_indices = should_flip.nonzero()[0]
        flipped = _as_tensor(view_for_indexing(images)[flip_indices]).flip(-1)
        out = images.clone() if out is None else out.copy_(images)
        view_for_indexing(out)[flip_indices] = view_for_indexing(flipped)
        return out
