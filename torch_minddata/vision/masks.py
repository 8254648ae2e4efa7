"""The base class of the transforms that take an image together with its mask."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from ..columns.base import Column
from ..columns.collation import collate_as_list
from ..columns.dense import DenseColumn, TensorColumn
from ..columns.lists import ListColumn, ObjectColumn
from ..core.errors import RowError
from ..core.schema import Field
from ..core.shape import TensorShape
from .image_transform import ImageTransform, RandomNumbers

# torch lacks most operations on these dtypes, and moving pixels needs only their bits.
_SIGNED_DTYPES = {torch.uint16: torch.int16, torch.uint32: torch.int32, torch.uint64: torch.int64}


class ImageAndMaskTransform(ImageTransform):
    """A second input column holds masks: integers of shape `(H, W)` or `(1, H, W)`, with the size of their image."""

    input_counts = (1, 2)

    def _transform_mask_batch(self, masks: torch.Tensor, random_numbers: RandomNumbers) -> torch.Tensor:
        """Return the transformed `masks`, which have the shape `(N, 1, H, W)`."""
        return self._transform_images(masks, random_numbers, None)

    def _infer_mask_field(self, field: Field) -> Field:
        dims = field.shape.as_list()
        if len(dims) not in (2, 3):
            return field  # a read reports it
        size = self.infer_field(Field(field.dtype, TensorShape([1, *dims[-2:]]))).shape.as_list()[1:]
        return Field(field.dtype, TensorShape([*dims[:-2], *size]))

    def infer_fields(self, fields: Sequence[Field]) -> list[Field]:
        return [self.infer_field(fields[0]), *map(self._infer_mask_field, fields[1:])]

    def _transform_columns(self, columns: Sequence[Column]) -> list[Column]:
        images, *mask_columns = columns
        if not mask_columns:
            return [self._transform_column(images)]
        (masks,) = mask_columns
        self._validate_masks(images, masks)
        random_numbers = self._sample_random_numbers(len(images))
        return [self._apply_random_numbers(images, random_numbers), self._transform_masks(masks, random_numbers)]

    def _validate_masks(self, images: Column, masks: Column) -> None:
        if len(images) != len(masks):
            raise ValueError(f"{self} got {len(images)} images and {len(masks)} masks")
        are_stacked = isinstance(images, TensorColumn) and isinstance(masks, TensorColumn)
        describe_image = _create_row_describer(images)
        describe_mask = _create_row_describer(masks)
        for row in range(min(1, len(images)) if are_stacked else len(images)):
            image_shape, _ = describe_image(row)
            mask_shape, dtype = describe_mask(row)
            is_integer = isinstance(dtype, torch.dtype) and not dtype.is_floating_point and not dtype.is_complex
            if not is_integer or len(mask_shape) < 2 or mask_shape[:-2] not in ((), (1,)):
                raise RowError(
                    f"{self} needs its second column to be a mask, an integer tensor (H, W) or (1, H, W), not {dtype} "
                    f"of shape {mask_shape}",
                    row,
                )
            if len(image_shape) == 3 and mask_shape[-2:] != image_shape[1:]:
                raise RowError(f"{self}: the mask has the size {mask_shape[-2:]}, but its image {image_shape[1:]}", row)

    def _transform_masks(self, masks: Column, random_numbers: RandomNumbers) -> Column:
        values = masks.get_values()
        if isinstance(values, torch.Tensor):
            return DenseColumn(self._transform_mask_tensor(values, random_numbers))
        results = [
            self._transform_mask_tensor(mask[None], random_numbers[row : row + 1])[0] for row, mask in enumerate(values)
        ]
        has_fixed_size = self._infer_mask_field(Field(torch.uint8, TensorShape([None, None]))).shape.known
        return (
            ObjectColumn(results) if has_fixed_size or masks.collate_fn is not collate_as_list else ListColumn(results)
        )

    def _transform_mask_tensor(self, masks: torch.Tensor, random_numbers: RandomNumbers) -> torch.Tensor:
        planes = masks if masks.ndim == 4 else masks[:, None]
        signed_planes = planes.view(_SIGNED_DTYPES.get(masks.dtype, masks.dtype))
        result = self._transform_mask_batch(signed_planes, random_numbers).contiguous().view(masks.dtype)
        return result if masks.ndim == 4 else result[:, 0]


def _create_row_describer(column: Column) -> Callable[[int], tuple[tuple[int, ...], Any]]:
    """Return a function from a row to its shape and dtype, or for a value that is no tensor its type's name."""
    if isinstance(column, TensorColumn):
        return lambda row: (tuple(column.shape[1:]), column.dtype)
    values = column.get_values()

    def describe_row(row: int) -> tuple[tuple[int, ...], Any]:
        value = values[row]
        dtype = value.dtype if isinstance(value, torch.Tensor) else type(value).__name__
        return tuple(getattr(value, "shape", ())), dtype

    return describe_row
