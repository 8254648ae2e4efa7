"""Normalizing decoded images."""

from collections.abc import Sequence

import torch

from ..columns.base import Column
from ..columns.collation import have_equal_shapes
from ..columns.dense import DenseColumn
from ..columns.lists import ObjectColumn
from ..core.arguments import validate_choice
from ..core.schema import Field
from ..formats.image.windows import ImageWindows, PixelConversion
from .image_transform import RandomNumbers, copy_to_device
from .window_transform import WindowTransform

_DTYPES = (None, torch.float32, torch.float16, torch.bfloat16)


class Normalize(WindowTransform):
    """Compute `(image - mean) / std` for each channel.

    A second input column is a mask, which is left unchanged, so this can follow a crop or flip in the same `map`.

    Args:
        mean: One number, or one for each channel, on the scale 0 to 1. A `uint8` image is scaled to that range.
        std: Like `mean`.
        dtype: `torch.float32`, `torch.float16` or `torch.bfloat16`. None gives `float32` for a `uint8` image, and keeps
            the dtype of a floating-point one.
        channels_last: Whether the batch has the memory format `torch.channels_last`. Its shape stays `(N, C, H, W)`.

    Example:
        >>> Normalize([0.5], [0.5])(torch.tensor([[[0, 255]]], dtype=torch.uint8))
        tensor([[[-1.,  1.]]])
    """

    def __init__(
        self,
        mean: float | Sequence[float],
        std: float | Sequence[float],
        *,
        dtype: torch.dtype | None = None,
        channels_last: bool = False,
    ) -> None:
        means = torch.as_tensor(mean, dtype=torch.float64, device="cpu").flatten()
        stds = torch.as_tensor(std, dtype=torch.float64, device="cpu").flatten()
        self.mean = tuple(means.tolist())
        self.std = tuple(stds.tolist())
        self.dtype = validate_choice("dtype", dtype, _DTYPES)
        self.channels_last = validate_choice("channels_last", channels_last, (False, True))
        if not (means <= 1).all():
            raise ValueError(f"mean must be on the scale 0 to 1, not {self.mean}; divide mean and std by 255")
        if not (stds > 0).all():
            raise ValueError(f"std must be positive, not {self.std}")
        if len(means) != len(stds) and 1 not in (len(means), len(stds)):
            raise ValueError(f"mean has {len(means)} values and std has {len(stds)}")
        means, stds = torch.broadcast_tensors(means.view(-1, 1, 1), stds.view(-1, 1, 1))
        self._shift = (-means / stds).float()
        self._scale = (1 / stds).float()
        self._uint8_scale = (1 / 255 / stds).float()
        self._conversion = PixelConversion.create(
            self._uint8_scale.flatten(), self._shift.flatten(), dtype or torch.float32, channels_last
        )

    @property
    def _memory_format(self) -> torch.memory_format | None:  # type: ignore[override]
        return torch.channels_last if self.channels_last else None

    def infer_field(self, field: Field) -> Field:
        if self.dtype is None and field.dtype is not torch.uint8:
            return field
        return Field(self.dtype or torch.float32, field.shape)

    def _describe_invalid_input(self, shape: Sequence[int], dtype: torch.dtype) -> str | None:
        if dtype is not torch.uint8 and not dtype.is_floating_point:
            return f"the image is {dtype}, expected uint8 or floats"
        if len(self._shift) not in (1, shape[0]):
            return f"the image has {shape[0]} channel(s)"
        return None

    def _can_extend(self, windows: ImageWindows) -> bool:
        return windows.conversion is None

    def _transform_windows(self, windows: ImageWindows, random_numbers: RandomNumbers) -> ImageWindows:
        return windows.convert(self._conversion)

    def _transform_with_torch(
        self, images: torch.Tensor, random_numbers: RandomNumbers, out: torch.Tensor | None
    ) -> torch.Tensor:
        scale = self._uint8_scale if images.dtype is torch.uint8 else self._scale
        input_dtype = images.dtype if images.is_floating_point() else torch.float32
        output_dtype = self.dtype or input_dtype
        working_dtype = torch.promote_types(input_dtype, output_dtype)
        if out is None or out.dtype is not working_dtype:
            out = images.to(working_dtype, copy=True, memory_format=self._memory_format or torch.preserve_format)
        else:
            out.copy_(images)
        out.mul_(copy_to_device(scale, out.device))
        out.add_(copy_to_device(self._shift, out.device))
        return out.to(output_dtype)

    def _transform_row_by_row(self, column: Column, random_numbers: RandomNumbers) -> Column:
        result = super()._transform_row_by_row(column, random_numbers)
        if self.channels_last and isinstance(result, ObjectColumn) and have_equal_shapes(result):
            batch = torch.stack([image.permute(1, 2, 0) for image in result])
            return DenseColumn(batch.permute(0, 3, 1, 2), torch.channels_last)
        return result

    def _transform_masks(self, masks: Column, random_numbers: RandomNumbers) -> Column:
        return masks

    def _infer_mask_field(self, field: Field) -> Field:
        return field
