"""Creating columns from the values that sources and users' functions return."""

from collections.abc import Iterable, Sequence
from functools import reduce
from typing import Any

import numpy as np
import torch

from ..core.arrays import NUMERIC_KINDS, as_tensor
from .annotated_images import inherit_annotated_sizes, is_byte_sequence
from .base import Column
from .collation import collate_as_list, collate_float64, collate_images, to_batch_tensor
from .dense import DenseColumn
from .lists import CollatedColumn, ImageColumn, ObjectColumn, StringColumn, create_list_column, is_string_list


def as_column(name: str, values: Any, origin: str) -> Column:
    """Convert an array, a tensor or a list with one entry per row. `origin` names what returned it, for errors."""
    if is_string_list(values):
        # Only an empty string or None is false, and this test is several times as fast as a search for None.
        return StringColumn(values) if all(values) else create_list_column(values)
    if isinstance(values, np.ndarray) and values.ndim:
        if values.dtype.kind in NUMERIC_KINDS:
            return DenseColumn(to_batch_tensor(values))
        return _convert_list(values.tolist())
    if isinstance(values, Column):
        return values
    if isinstance(values, torch.Tensor) and values.ndim:
        return DenseColumn(values)
    if isinstance(values, list) or type(values) is tuple:
        return _convert_list(values if type(values) is list else list(values))
    raise TypeError(f"{origin} must give column {name!r} as an array or a list of rows, not {values!r:.80}")


def validate_column(name: str, values: Any, row_count: int, origin: str) -> Column:
    """Like `as_column`, and require `row_count` rows."""
    column = as_column(name, values, origin)
    if len(column) != row_count:
        raise ValueError(f"{origin} gave {len(column)} rows in column {name!r} for a batch of {row_count}")
    return column


def _convert_list(values: list[Any]) -> Column:
    if values and isinstance(values[0], (int, float, np.number, np.bool_)):
        return ObjectColumn(values)
    if values and isinstance(values[0], np.ndarray):
        values = [None if value is None else _convert_array(value) for value in values]
    return create_list_column(values)


def _convert_array(array: np.ndarray) -> Any:
    return as_tensor(array) if array.dtype.kind in NUMERIC_KINDS else array.tolist()


def inherit_input_properties(column: Column, inputs: Iterable[Column]) -> Column:
    """Pass the properties of `inputs` on to `column`, which a row function computed from them.

    Python floats stay `float64` if an input is `float64`, and an encoded image keeps its annotated size.
    """
    if column.collate_fn is collate_as_list:
        return column
    first_value = column.get_values()[0]
    if isinstance(column, ObjectColumn) and is_byte_sequence(first_value):
        return reduce(inherit_annotated_sizes, inputs, column)
    if not isinstance(first_value, float):
        return column
    if any(source.collate_fn is collate_float64 for source in inputs):
        return CollatedColumn(list(column.get_values()), collate_float64)
    return column


def concat_columns(name: str, columns: Sequence[Column]) -> Column:
    first, *others = columns = [column.materialize() for column in columns]
    if all(other.concat_key == first.concat_key for other in others):
        return first.concat(others)
    values = [value for column in columns for value in column.to_rows(name)]
    if any(column.collate_fn is collate_as_list for column in columns):
        return create_list_column(values)
    if any(column.collate_fn is collate_images for column in columns):
        return ImageColumn(values)
    return ObjectColumn(values)
