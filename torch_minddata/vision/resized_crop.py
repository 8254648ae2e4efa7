"""Random resized crops of decoded images."""

from collections.abc import Sequence
from enum import Enum

import numpy as np
import torch

from ..core.arguments import validate_choice
from ..core.arrays import allocate_tensor
from ..core.schema import Field
from ..core.shape import TensorShape
from ..execution.random_state import TransformRandomState
from .geometry import RANDOM_NUMBERS_PER_CROP, Box, Size, sample_crop_box, validate_bounds, validate_size
from .image_transform import RandomNumbers
from .masks import ImageAndMaskTransform
from .resizing import STEPS_FROM_SIZES, Interpolation, resize_tensor, validate_interpolation
from .window_transform import is_host_uint8
lazy from ..kernels.cpu.image_geometry import resize_boxes


class RandomResizedCrop(ImageAndMaskTransform):
    """Crop a box of random area and aspect ratio, and resize it, as torchvision's `RandomResizedCrop` does.

    A second input column is a mask, which gets the same box and nearest interpolation. For encoded images without a
    mask, `RandomCropDecodeResize` is faster.

    Args:
        size: The output size: one number, or `(height, width)`.
        scale: The bounds of the crop's area, as a fraction of the image's area.
        ratio: The bounds of the crop's aspect ratio, width / height.
        interpolation: `"bilinear"`, `"bicubic"` or `"nearest"`, or that member of torchvision's `InterpolationMode`.
        antialias: Whether bilinear and bicubic interpolation filter the image when they reduce it.

    Example:
        >>> RandomResizedCrop(24, scale=(0.2, 1.0))(torch.zeros(8, 3, 32, 32, dtype=torch.uint8)).shape
        torch.Size([8, 3, 24, 24])
    """

    def __init__(
        self,
        size: Size,
        scale: Sequence[float] = (0.08, 1.0),
        ratio: Sequence[float] = (3 / 4, 4 / 3),
        interpolation: Interpolation | Enum = "bilinear",
        antialias: bool = True,
    ) -> None:
        self.size = validate_size("size", size)
        self.scale = validate_bounds("scale", scale, allow_zero_low=True)
        self.ratio = validate_bounds("ratio", ratio, allow_zero_low=False)
        self.interpolation = validate_interpolation(interpolation)
        self.antialias = validate_choice("antialias", antialias, (True, False))
        self._randomness = TransformRandomState()

    def infer_field(self, field: Field) -> Field:
        return Field(field.dtype, TensorShape([*field.shape.as_list()[:1], *self.size]))

    def _sample_random_numbers(self, row_count: int) -> RandomNumbers:
        return self._randomness.sample_uniform(row_count, RANDOM_NUMBERS_PER_CROP)

    def _describe_invalid_input(self, shape: Sequence[int], dtype: torch.dtype) -> str | None:
        if 0 in shape:
            return f"the image of shape {tuple(shape)} is empty"
        if dtype.is_complex or (dtype is torch.bool and self.interpolation != "nearest"):
            return f"the image is {dtype}, expected integers or floats"
        return None

    def _sample_boxes(self, images: torch.Tensor, random_numbers: RandomNumbers) -> list[Box]:
        height, width = images.shape[2:]
        return [sample_crop_box(height, width, self.scale, self.ratio, row) for row in random_numbers.tolist()]

    def _transform_images(
        self, images: torch.Tensor, random_numbers: RandomNumbers, out: torch.Tensor | None
    ) -> torch.Tensor:
        boxes = self._sample_boxes(images, random_numbers)
        if not is_host_uint8(images) or self.interpolation == "nearest" or not self.antialias or not boxes:
            return self._resize_with_torch(images, boxes, self.interpolation)
        if out is None or not out.is_contiguous():
            out = allocate_tensor((*images.shape[:2], *self.size), torch.uint8)
        is_bicubic = self.interpolation == "bicubic"
        resize_boxes(images.numpy(), np.array(boxes), self.size, STEPS_FROM_SIZES, (0, 0), is_bicubic, out.numpy())
        return out

    def _transform_mask_batch(self, masks: torch.Tensor, random_numbers: RandomNumbers) -> torch.Tensor:
        return self._resize_with_torch(masks, self._sample_boxes(masks, random_numbers), "nearest")

    def _resize_with_torch(self, images: torch.Tensor, boxes: list[Box], interpolation: Interpolation) -> torch.Tensor:
        if not boxes:
            return images.new_empty((*images.shape[:2], *self.size))
        crops = (
            image[:, top : top + height, left : left + width]
            for image, (top, left, height, width) in zip(images, boxes, strict=True)
        )
        return torch.stack([resize_tensor(crop, self.size, interpolation, self.antialias) for crop in crops])
