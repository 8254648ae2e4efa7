"""The base class of the transforms of decoded images, `(C, H, W)`, which have random parameters for each row."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from ..columns.base import Column
from ..columns.collation import collate_as_list
from ..columns.dense import DenseColumn, TensorColumn
from ..columns.lists import ListColumn, ObjectColumn
from ..core.detensor import unwrap_tensor
from ..core.errors import RowError
from ..core.schema import Field
from ..core.shape import TensorShape
from ..core.threads import map_in_threads
from ..pipeline.transform import ColumnTransform, map_unlocated

RandomNumbers = NDArray[np.float64]  # uniform samples from [0, 1), with a row for each image


class ImageTransform(ColumnTransform):
    """The base class of the transforms of decoded images. A direct call takes an image or a batch `(N, C, H, W)`."""

    _supports_in_place = False  # whether `_transform_images` accepts `images` as `out`
    _memory_format: torch.memory_format | None = None  # of the output batch; None keeps that of the input column

    def _sample_random_numbers(self, row_count: int) -> RandomNumbers:
        return np.empty((row_count, 0))

    def _describe_invalid_input(self, shape: Sequence[int], dtype: torch.dtype) -> str | None:
        """Return why an image of `shape` and `dtype` cannot be transformed, or None if it can."""
        return None

    def _transform_images(
        self, images: torch.Tensor, random_numbers: RandomNumbers, out: torch.Tensor | None
    ) -> torch.Tensor:
        """Return the transformed batch. An implementation may write it into `out`."""
        raise NotImplementedError

    def __call__(self, *values: Any) -> Any:
        batches: list[Any] = [unwrap_tensor(value) for value in values]
        if len(batches) not in self.input_counts or getattr(batches[0], "ndim", 0) != 4:
            return super().__call__(*values)
        results = [column.get_values() for column in map_unlocated(self, list(map(_as_batch_column, batches)))]
        return results[0] if len(results) == 1 else tuple(results)

    def _transform_column(self, column: Column) -> Column:
        return self._apply_random_numbers(column, self._sample_random_numbers(len(column)))

    def _apply_random_numbers(self, column: Column, random_numbers: RandomNumbers) -> Column:
        if isinstance(column, TensorColumn):
            return self._transform_stacked(column, random_numbers)
        return self._transform_row_by_row(column, random_numbers)

    def _transform_stacked(self, column: TensorColumn, random_numbers: RandomNumbers) -> Column:
        image_shape = column.shape[1:]
        self._validate_input(image_shape, column.dtype, 0)
        output_field: Any = self.infer_field(Field(column.dtype, TensorShape(image_shape)))

        def transform_chunk(images: torch.Tensor, rows: slice, out: torch.Tensor | None) -> torch.Tensor:
            return self._transform_images(images, random_numbers[rows], out)

        return column.map_kernel(
            transform_chunk, output_field.shape, output_field.dtype, self._supports_in_place, self._memory_format
        )

    def _transform_row_by_row(self, column: Column, random_numbers: RandomNumbers) -> Column:
        values = column.get_values()

        def transform_row(row: int) -> torch.Tensor:
            image = values[row]
            if not isinstance(image, torch.Tensor):
                raise RowError(f"{self} needs a decoded image, a tensor (C, H, W), not {type(image).__name__}", row)
            self._validate_input(image.shape, image.dtype, row)
            return self._transform_images(image[None], random_numbers[row : row + 1], None)[0].contiguous()

        images = map_in_threads(transform_row, len(column))
        has_fixed_size = self.infer_field(Field(torch.uint8, TensorShape([1, None, None]))).shape.known
        if has_fixed_size or column.collate_fn is not collate_as_list:
            return ObjectColumn(images)
        return ListColumn(images)

    def _validate_input(self, shape: Sequence[int], dtype: torch.dtype, row: int) -> None:
        if len(shape) != 3:
            raise RowError(f"{self} needs a decoded image, a tensor (C, H, W), not shape {tuple(shape)}", row)
        if problem := self._describe_invalid_input(shape, dtype):
            raise RowError(f"{self}: {problem}", row)


def _as_batch_column(batch: Any) -> Column:
    if not isinstance(batch, torch.Tensor):
        return ListColumn(list(batch))
    # A batch from `Normalize(channels_last=True)` keeps its layout through later transforms.
    is_channels_last = not batch.is_contiguous() and batch.is_contiguous(memory_format=torch.channels_last)
    if is_channels_last and batch.is_floating_point():
        return DenseColumn(batch, torch.channels_last)
    return DenseColumn(batch)


def view_for_indexing(tensor: torch.Tensor) -> Any:
    """Return a NumPy view of `tensor` if there is one, else `tensor`. NumPy slices and copies rows much faster."""
    if tensor.is_cpu and tensor.dtype is not torch.bfloat16 and not tensor.requires_grad:
        return tensor.numpy()
    return tensor


def copy_to_device(values: torch.Tensor, device: torch.device) -> torch.Tensor:
    """Copy host `values` to `device`. On CUDA the copy is non-blocking, or it would wait for all queued GPU work."""
    return values if device.type == "cpu" else values.to(device, non_blocking=device.type == "cuda")
