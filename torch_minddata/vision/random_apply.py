"""Applying transforms to a random subset of the rows."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import torch

from ..columns.base import Column
from ..columns.collation import collate_as_list
from ..columns.dense import DenseColumn, OwnedDenseColumn, TensorColumn
from ..columns.lists import ListColumn, ObjectColumn
from ..core.arguments import validate_callable
from ..core.arrays import IndexArray
from ..core.errors import RowError
from ..core.schema import Field
from ..execution.indexed.batch_transform import BatchTransform
from ..execution.random_state import TransformRandomState
from .arguments import validate_probability
from .image_transform import ImageTransform, view_for_indexing
from .operations import copy_to_output


class RandomApply(ImageTransform):
    """Apply all of `transforms`, in order, to each image with probability `p`.

    Args:
        transforms: Batched transforms, which get the selected images together, or functions of one image, such as
            torchvision's transforms.
        p: The probability for each image.

    Example:
        >>> from torch_minddata.vision import ColorJitter
        >>> jitter = RandomApply([ColorJitter(0.4, 0.4, 0.2, 0.1)], p=0.8)
        >>> jitter(torch.zeros(8, 3, 32, 32, dtype=torch.uint8)).shape
        torch.Size([8, 3, 32, 32])
    """

    def __init__(self, transforms: Iterable[Callable[..., Any]], p: float = 0.5) -> None:
        if not isinstance(transforms, Iterable):
            raise TypeError(f"transforms must be a list of transforms, not {transforms!r}")
        self.transforms = [validate_callable("each of transforms", transform) for transform in transforms]
        if not self.transforms:
            raise ValueError("transforms must have at least one transform")
        self.p = validate_probability("p", p)
        self._randomness = TransformRandomState()

    @property
    def is_user_function(self) -> bool:  # type: ignore[override]
        return any(not isinstance(step, BatchTransform) or step.is_user_function for step in self.transforms)

    def supports_read_ahead(self) -> bool:
        return all(isinstance(step, BatchTransform) and step.supports_read_ahead() for step in self.transforms)

    def infer_fields(self, fields: Sequence[Field]) -> list[Field] | None:  # type: ignore[override]
        for step in self.transforms:
            if not isinstance(step, BatchTransform) or step.infer_fields(fields) != list(fields):
                return None
        return list(fields)

    def map_columns(self, column_name: str, columns: Sequence[Column]) -> list[Column]:
        column = columns[0].apply_collation(column_name).materialize()
        (rows,) = (self._randomness.sample_uniform(len(column), 1)[:, 0] < self.p).nonzero()
        if len(rows) == 0:
            return [columns[0]]
        try:
            results = _copy_rows(column, rows)
            for step in self.transforms:
                results = _apply_step(step, column_name, results)
        except RowError as error:
            raise RowError(str(error), int(rows[error.position])) from error.__cause__
        return [_replace_rows(column, rows, results.materialize())]


def _copy_rows(column: Column, rows: IndexArray) -> Column:
    """Return a copy, since a transform may overwrite its input."""
    if not isinstance(column, DenseColumn):
        values = column.take_rows(rows).get_values()
        return ListColumn([value.clone() if isinstance(value, torch.Tensor) else value for value in values])
    images = view_for_indexing(column.tensor)[rows]
    return OwnedDenseColumn(torch.from_numpy(images)) if isinstance(images, np.ndarray) else DenseColumn(images)


def _apply_step(step: Any, column_name: str, column: Column) -> Column:
    if isinstance(step, BatchTransform):
        return step.map_columns(column_name, [column])[0]
    results = [step(image) for image in column.get_values()]
    layouts = {(result.shape, result.dtype) if isinstance(result, torch.Tensor) else None for result in results}
    if isinstance(column, TensorColumn) and len(layouts) == 1 and None not in layouts:
        return DenseColumn(torch.stack(results))
    return ListColumn(results)


def _replace_rows(column: Column, rows: IndexArray, results: Column) -> Column:
    if isinstance(column, DenseColumn) and isinstance(results, DenseColumn):
        has_equal_layout = results.shape[1:] == column.shape[1:] and results.dtype == column.dtype
        if has_equal_layout:
            return _scatter_images(column, rows, results.tensor)
    values = list(column.get_values())
    for row, value in zip(rows.tolist(), results.get_values(), strict=True):
        values[row] = value
    return ListColumn(values) if column.collate_fn is collate_as_list else ObjectColumn(values)


def _scatter_images(column: DenseColumn, rows: IndexArray, replacements: torch.Tensor) -> Column:
    def replace_chunk(images: torch.Tensor, chunk_rows: slice, out: torch.Tensor | None) -> torch.Tensor:
        out = copy_to_output(images, out)
        start, stop, _ = chunk_rows.indices(len(column))
        first, last = np.searchsorted(rows, (start, stop)).tolist()
        target = view_for_indexing(out)
        source = replacements[first:last]
        target[rows[first:last] - start] = source.detach().numpy() if isinstance(target, np.ndarray) else source
        return out

    return column.map_kernel(replace_chunk, column.shape[1:], column.dtype, True)
