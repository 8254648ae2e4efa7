"""The base classes of transforms that process a whole column at once."""

from collections.abc import Sequence
from typing import Any

import torch

from ..columns.base import Column
from ..columns.conversion import as_column, validate_column
from ..columns.lists import ObjectColumn
from ..core.detensor import unwrap_tensor
from ..core.errors import DataError, RowError
from ..core.schema import Field
from ..execution.indexed.batch_transform import BatchTransform

_DIRECT_CALL_COLUMN = "input"  # the column name in error messages when a transform is called outside `map`


class Transform(BatchTransform):
    """The base class of batched transforms: `map` calls `apply` once per batch, instead of once per row.

    A subclass defines `apply`. Called directly, a transform takes the value of one row.

    Example:
        >>> from torch_minddata import NumpySlicesDataset
        >>> class Scale(Transform):
        ...     def __init__(self, factor):
        ...         self.factor = factor
        ...
        ...     def apply(self, values):
        ...         return values * self.factor
        >>> NumpySlicesDataset({"x": [1, 2, 3]}).map(Scale(10), "x")[:]
        {'x': tensor([10, 20, 30])}
        >>> Scale(10)(torch.ones(2))
        tensor([10., 10.])
    """

    def apply(self, values: torch.Tensor | list[Any]) -> Any:
        """Transform one column of a batch.

        Args:
            values: The column as a batch holds it: a tensor with a row per index of its first axis, or a list.

        Returns:
            A tensor, an array or a list with the same number of rows.
        """
        raise NotImplementedError(f"{type(self).__name__} must define apply(values)")

    def map_columns(self, column_name: str, columns: Sequence[Column]) -> list[Column]:
        (column,) = columns
        result = self.apply(column.to_batch(column_name))
        return [validate_column(column_name, result, len(column), f"{type(self).__name__}.apply")]

    def __call__(self, *values: Any) -> Any:
        if len(values) not in self.input_counts:
            raise TypeError(f"{type(self).__name__} takes {self.input_counts[0]} value(s), not {len(values)}")
        columns = map_unlocated(self, [ObjectColumn([unwrap_tensor(value)]) for value in values])
        results = [column.get_values()[0] for column in columns]
        return results[0] if len(results) == 1 else tuple(results)

    def __repr__(self) -> str:
        settings = (f"{name}={value!r}" for name, value in vars(self).items() if not name.startswith("_"))
        return f"{type(self).__name__}({', '.join(settings)})"


def map_unlocated(transform: BatchTransform, columns: Sequence[Column]) -> list[Column]:
    """Apply `transform` outside a dataset, where an error has no file or row to name."""
    try:
        return transform.map_columns(_DIRECT_CALL_COLUMN, columns)
    except RowError as error:
        raise DataError(str(error)) from None


class ColumnTransform(Transform):
    """The base class of the built-in transforms, which work on a `Column` and so can use its representation.

    A subclass defines `_transform_column`, or `_transform_columns` if it has several inputs or outputs.
    """

    is_user_function = False

    @property
    def name(self) -> str:
        return type(self).__name__

    def _transform_column(self, column: Column) -> Column:
        raise NotImplementedError

    def _transform_columns(self, columns: Sequence[Column]) -> list[Column]:
        return [self._transform_column(columns[0]), *columns[1:]]

    def infer_field(self, field: Field) -> Field:
        """Return the field of the first output, given that of the first input."""
        return field

    def infer_fields(self, fields: Sequence[Field]) -> list[Field]:
        return [self.infer_field(fields[0]), *fields[1:]]

    def supports_read_ahead(self) -> bool:
        return True

    def map_columns(self, column_name: str, columns: Sequence[Column]) -> list[Column]:
        return self._transform_columns([column.apply_collation(column_name) for column in columns])

    def apply(self, values: torch.Tensor | list[Any]) -> Any:
        column = as_column(_DIRECT_CALL_COLUMN, values, f"the caller of {self.name}.apply")
        return map_unlocated(self, [column])[0].to_batch(_DIRECT_CALL_COLUMN)
