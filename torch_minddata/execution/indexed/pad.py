"""`pad`."""

import numbers
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch

from ...columns.base import Column
from ...columns.dense import DenseColumn
from ...columns.lazy_matrices import LazyMatrixColumn, PaddedMatrixColumn
from ...columns.lists import CollatedColumn
from ...columns.padding import Padder, as_paddable
from ...columns.ragged import RaggedColumn
from ...columns.record_batch import RecordBatch
from ...core.arguments import require_columns, validate_integer
from ...core.arrays import IndexArray
from ...core.errors import RowError
from ...core.schema import INTEGER_FIELD, Field, Schema
from ...core.shape import TensorShape
from .derived import ColumnOperation
from .padded_column import PaddedRaggedColumn
from .partial_schema import PartialSchema
from .probing import open_probe, read_sample
from .reader import BatchReader, ColumnNames, RowLocator

_PROBED_ROWS = 16


class PadReader(ColumnOperation):
    """The padding is applied at the end of the read, so that `concat` can still join rows into one batch."""

    def __init__(self, parent: BatchReader, column: str, value: Any, length: int | None, axis: Any) -> None:
        super().__init__(parent)
        if not isinstance(value, numbers.Real):
            raise TypeError(f"value must be a number, not {value!r}")
        self._column_name = column
        self._length_name = f"{column}_length"
        self._value: Any = value
        self._length = None if length is None else validate_integer("length", length, 1)
        self._given_axes = axis if axis is None or isinstance(axis, Sequence) else [axis]
        self.call_repr = f"pad({column!r})"
        self._require_known_columns([column])

    def supports_read_ahead(self) -> bool:
        return False  # a row's padding depends on its batch

    def _get_axes(self, rank: int) -> tuple[int, ...]:
        """Return the axes to pad in rows of `rank` dimensions."""
        if self._given_axes is not None:
            return tuple(sorted({validate_integer("axis", axis, -rank, rank - 1) % rank for axis in self._given_axes}))
        return (0,) if rank <= 1 else self._inferred_axes

    @cached_property
    def _inferred_axes(self) -> tuple[int, ...]:
        """The axes on which rows differ. They are found once, because a batch of equal rows does not show them."""
        fields = self.parent.get_known_schema() or self.parent.get_partial_schema().fields
        field = fields.get(self._column_name)
        return _find_declared_axes(field) or self._probe_axes()

    def _probe_axes(self) -> tuple[int, ...]:
        fix = f"give it the axis, as in pad({self._column_name!r}, axis=0)"
        with open_probe(self.parent, f"finding the axis of {self.call_repr}", fix) as probe:
            batch, indices = read_sample(probe, _PROBED_ROWS)
            self._require_batch_columns(batch, [self._column_name])
            with RowLocator(probe, indices):
                shapes = [tuple(array.shape) for array in self._get_arrays(batch[self._column_name])]
        axes = tuple(axis for axis, sizes in enumerate(zip(*shapes, strict=True)) if len(set(sizes)) > 1)
        if not axes:
            raise ValueError(
                f"{self.call_repr} cannot tell which axis varies: {len(shapes)} sample row(s) all have the shape "
                f"{shapes[0]}; {fix}"
            )
        return axes

    def _get_arrays(self, column: Column) -> list[Any]:
        name = self._column_name
        values = column.apply_collation(name).get_lazy_values()
        arrays = [as_paddable(name, value, position) for position, value in enumerate(values)]
        for position, array in enumerate(arrays):
            if len(array.shape) != len(arrays[0].shape):
                shapes = f"{tuple(arrays[0].shape)} and {tuple(array.shape)}"
                raise RowError(f"rows of {name!r} have the shapes {shapes}, of different rank", position)
        return arrays

    def _get_input_columns(self, column_names: frozenset[str]) -> ColumnNames | None:
        if column_names.isdisjoint((self._column_name, self._length_name)):
            return None
        return column_names | {self._column_name}

    def get_known_schema(self) -> Schema | None:
        if "schema" in vars(self):
            return self.schema
        parent_schema = self.parent.get_known_schema()
        if not parent_schema:
            return None
        require_columns([self._column_name], parent_schema)
        needs_probe = self._given_axes is None and not _find_declared_axes(parent_schema[self._column_name])
        return None if needs_probe else self._derive_schema(parent_schema)

    def get_partial_schema(self) -> PartialSchema:
        parent_fields, has_exact_names = self.parent.get_partial_schema()
        # Without `length`, a single row is not padded.
        field = None if self._length else parent_fields.get(self._column_name)
        return PartialSchema({**parent_fields, self._column_name: field, self._length_name: None}, has_exact_names)

    def _derive_schema(self, parent_schema: Schema) -> Schema:
        require_columns([self._column_name], parent_schema)
        dtype, shape = parent_schema[self._column_name]
        axes = self._get_axes(shape.rank)
        padded_shape = TensorShape(self._length if axis in axes else size for axis, size in enumerate(shape))
        length_field = INTEGER_FIELD if len(axes) == 1 else Field(torch.int64, TensorShape([len(axes)]))
        return {**parent_schema, self._column_name: Field(dtype, padded_shape), self._length_name: length_field}

    def _transform_batch(self, batch: RecordBatch, locator: RowLocator) -> RecordBatch:
        self._require_batch_columns(batch, [self._column_name])
        if self._length_name in batch:
            raise ValueError(f"{self.call_repr} would overwrite the column {self._length_name!r}; rename that first")
        padded, sizes = self._pad_column(batch[self._column_name])
        if self._length and sizes.max() > self._length:
            position = int((sizes.max(axis=1) > self._length).argmax())
            message = f"{self._column_name!r} has length {sizes[position].max()}, beyond pad's length={self._length}"
            raise RowError(message, position)
        result = RecordBatch(batch)
        result[self._column_name] = padded
        result[self._length_name] = DenseColumn(torch.from_numpy(sizes[:, 0] if sizes.shape[1] == 1 else sizes))
        return result

    def _pad_column(self, column: Column) -> tuple[Column, IndexArray]:
        """Return the column with pending padding, and each row's size along each padded axis."""
        if type(column) is RaggedColumn and column.rank == 1:
            padder = Padder(self._value, self._length, self._get_axes(1))
            return PaddedRaggedColumn(column, padder), column.shapes.copy()
        if type(column) is LazyMatrixColumn and self._get_axes(2) == (1,) and column.has_equal_heights:
            return PaddedMatrixColumn(column, Padder(self._value, self._length, (1,))), column.shapes[:, 1:].copy()
        arrays = self._get_arrays(column)
        axes = self._get_axes(len(arrays[0].shape))
        sizes = np.array([[array.shape[axis] for axis in axes] for array in arrays])
        return CollatedColumn(arrays, Padder(self._value, self._length, axes)), sizes


def _find_declared_axes(field: Field | None) -> tuple[int, ...] | None:
    """Return the only axis that can vary or, for a fixed shape, the last axis. Return None if `field` cannot tell."""
    if field is None:
        return None
    variable_axes = tuple(axis for axis, size in enumerate(field.shape) if size == -1)
    if len(variable_axes) > 1:
        return None
    return variable_axes or (field.shape.rank - 1,)
