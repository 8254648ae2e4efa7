"""The base class of the transforms that are fused into one pass over 8-bit images."""

import torch

from ..columns.base import Column
from ..columns.dense import DenseColumn, OwnedDenseColumn, TensorColumn
from ..formats.image.windows import FusedImageColumn, ImageWindowColumn, ImageWindows
from .image_transform import RandomNumbers
from .masks import ImageAndMaskTransform


class WindowTransform(ImageAndMaskTransform):
    """For `uint8` images in host memory, a subclass only records its step. Other dtypes and devices use torch."""

    def _can_extend(self, windows: ImageWindows) -> bool:
        """Return whether `_transform_windows` can add this step to those that `windows` already has."""
        return True

    def _transform_windows(self, windows: ImageWindows, random_numbers: RandomNumbers) -> ImageWindows:
        raise NotImplementedError

    def _transform_with_torch(
        self, images: torch.Tensor, random_numbers: RandomNumbers, out: torch.Tensor | None
    ) -> torch.Tensor:
        raise NotImplementedError

    def _transform_images(
        self, images: torch.Tensor, random_numbers: RandomNumbers, out: torch.Tensor | None
    ) -> torch.Tensor:
        if not is_host_uint8(images):
            return self._transform_with_torch(images, random_numbers, out)
        windows = self._transform_windows(ImageWindows.from_tensor(images), random_numbers)
        return windows.compute_rows(slice(None), out)

    def _transform_stacked(self, column: TensorColumn, random_numbers: RandomNumbers) -> Column:
        self._validate_input(column.shape[1:], column.dtype, 0)
        if isinstance(column, ImageWindowColumn):
            windows = column.get_windows()
            if self._can_extend(windows):
                return column.with_windows(self._transform_windows(windows, random_numbers))
        if isinstance(column, DenseColumn) and is_host_uint8(column.tensor):
            windows = self._transform_windows(ImageWindows.from_tensor(column.tensor), random_numbers)
            return FusedImageColumn(windows, None if isinstance(column, OwnedDenseColumn) else column.tensor)
        return super()._transform_stacked(column, random_numbers)


def is_host_uint8(images: torch.Tensor) -> bool:
    return images.dtype is torch.uint8 and images.is_cpu
