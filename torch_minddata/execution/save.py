"""`save`: writing a reader's rows to MindRecord files."""

import itertools
from collections.abc import Mapping
from contextlib import closing
from dataclasses import replace
from typing import Any

import numpy as np
import torch
lazy from tqdm import tqdm

from ..columns.base import Column
from ..columns.collation import collate_as_list
from ..columns.lazy_array import LazyArray
from ..columns.lists import ListColumn
from ..columns.padding import Padder
from ..columns.ragged import RaggedColumn
from ..core.schema import Field, Schema
from ..formats.mindrecord.encoding import encode_rows
from ..formats.mindrecord.header import Header
from ..formats.mindrecord.index import select_indexable_fields
from ..formats.mindrecord.orientation import add_marked_column_notes, append_orientation_markers
from ..formats.mindrecord.schema import DTYPES, RecordSchema, Shape, StoredColumn, create_stored_columns
from ..formats.mindrecord.writer import SetWriter
from ..storage.paths import PathLike, to_absolute_path
from .indexed.probing import list_user_functions
from .indexed.reader import ALL_COLUMNS, BatchReader, RowLocator
from .indexed.scan import scan

type _ColumnTypes = dict[str, tuple[str, Shape]]  # the name of each column's dtype, and its shape

_FIRST_BATCH_SIZE = 32  # the column types are inferred from these rows


def save_reader(reader: BatchReader, path: PathLike, num_files: int, overwrite: bool) -> None:
    reader.require_all_rows("save")
    known_schema = reader.get_known_schema()
    reader = reader.to_sequential()
    total_rows = len(reader) if reader.has_known_row_count() else None
    base_path = to_absolute_path("path", path)
    all_batches = scan(reader, ALL_COLUMNS, _FIRST_BATCH_SIZE)
    batches = ((batch, indices) for batch, indices in all_batches if len(indices))
    first_batches = list(itertools.islice(batches, 1))
    first_columns = {}
    if first_batches:
        first_batch, _ = first_batches[0]
        first_columns = {name: _remove_batch_padding(name, column) for name, column in first_batch.items()}
        column_types = _infer_column_types(known_schema or reader.get_partial_schema().fields, first_columns)
    else:
        column_types = _get_declared_types(known_schema or _find_schema_without_rows(reader))
    _require_supported_types(column_types)
    columns = create_stored_columns(column_types)
    # The classes are added at the end, when it is known whether a user's function has changed the labels.
    header = _create_header(RecordSchema.from_columns(columns, classes=None, label_column=None, length_column=None))
    # The shapes that a user's function returns are known only at the end. If they are all equal, that shape is stored,
    # so that the saved column is batched as a tensor too.
    seen_shapes: dict[str, set[Shape]] = {name: set() for name, column in first_columns.items() if _is_stacked(column)}
    byte_columns = [name for name, column_type in column_types.items() if column_type == ("uint8", (-1,))]
    marked_columns: set[str] = set()

    with (
        closing(SetWriter(base_path, num_files, overwrite, total_rows)) as writer,
        tqdm(desc=base_path.name, total=total_rows, unit=" rows", disable=None) as progress,
    ):
        for batch, indices in itertools.chain(first_batches, batches):
            if batch.keys() != first_columns.keys():
                location = reader.locate(indices.item(0))
                raise ValueError(f"{location} has the columns {list(batch)}, not {list(first_columns)}")
            values = {name: _get_stored_values(_remove_batch_padding(name, column)) for name, column in batch.items()}
            with RowLocator(reader, indices):
                for name in byte_columns:
                    if marked_values := append_orientation_markers(values[name]):
                        values[name] = marked_values
                        marked_columns.add(name)
                        seen_shapes.pop(name, None)
                writer.write_records(*encode_rows(header, values, len(indices)))
            for name, shapes in seen_shapes.items():
                if len(shapes) < 2:
                    shapes.update(_collect_shapes(values[name]))
            progress.update(len(indices))
        columns = [_refine_shape(column, seen_shapes.get(column.name, set())) for column in columns]
        schema = add_marked_column_notes(_create_record_schema(reader, columns), marked_columns)
        writer.commit(_create_header(schema))


def _remove_batch_padding(name: str, column: Column) -> Column:
    """Return the rows as `dataset[i]` does: not padded to the longest row of the batch in which they were read."""
    collate_fn = column.collate_fn
    if not isinstance(collate_fn, Padder):
        return column
    return column.apply_collation(name) if collate_fn.length else ListColumn(list(column.get_lazy_values()))


def _get_stored_values(column: Column) -> Any:
    """Return `column` as one of the types that `encode_rows` accepts."""
    return column if type(column) is RaggedColumn else column.get_lazy_values()


def _is_stacked(column: Column) -> bool:
    if column.collate_fn is collate_as_list:
        return False
    return isinstance(column.get_values()[0], (torch.Tensor, np.ndarray))


def _collect_shapes(values: Any) -> set[Shape]:
    return {tuple(values.shape[1:])} if isinstance(values, torch.Tensor) else {tuple(np.shape(row)) for row in values}


def _refine_shape(column: StoredColumn, seen_shapes: set[Shape]) -> StoredColumn:
    """Return `column` with a fixed shape, if all its rows have the same shape and are not empty."""
    if len(seen_shapes) != 1:
        return column
    (shape,) = seen_shapes
    return column if 0 in shape else replace(column, shape=shape)


def _create_record_schema(reader: BatchReader, columns: list[StoredColumn]) -> RecordSchema:
    column_names = [column.name for column in columns]
    classes = getattr(reader, "classes", None)
    return RecordSchema.from_columns(
        columns,
        classes=None if classes is None else tuple(map(str, classes)),
        label_column=reader.label_column if reader.label_column in column_names else None,
        length_column=reader.length_column if reader.length_column in column_names else None,
    )


def _create_header(schema: RecordSchema) -> Header:
    integer_fields = [name for name in schema.scalar_fields if schema.fields[name].holds_integers]
    return Header(schema, select_indexable_fields(integer_fields))


def _infer_column_types(fields: Mapping[str, Field | None], first_columns: dict[str, Column]) -> _ColumnTypes:
    """Return each column's dtype, from the first rows, and its shape, from `fields` if they have it."""
    column_types = {}
    for name, column in first_columns.items():
        dtype, rank = _infer_dtype_and_rank(name, column)
        field = fields.get(name)
        shape = tuple(field.shape) if field and field.shape.rank == rank else (-1,) * rank
        column_types[name] = (dtype, shape)
    return column_types


def _find_schema_without_rows(reader: BatchReader) -> Schema:
    if list_user_functions(reader):
        raise ValueError(
            f"{reader.describe()} has no row from which save could infer its columns; read its .schema before save"
        )
    return reader.schema


def _get_declared_types(schema: Schema) -> _ColumnTypes:
    return {
        name: ("string" if dtype is str else _get_dtype_name(dtype), tuple(shape))
        for name, (dtype, shape) in schema.items()
    }


def _require_supported_types(column_types: _ColumnTypes) -> None:
    for name, (dtype, _) in column_types.items():
        if dtype != "string" and dtype not in DTYPES:
            raise _make_unsupported_type_error(name, dtype)


def _get_dtype_name(dtype: Any) -> str:
    return str(dtype).removeprefix("torch.")


def _infer_dtype_and_rank(name: str, column: Column) -> tuple[str, int]:
    """Return the dtype and the number of dimensions of a row of `column`."""
    values = column.get_lazy_values()
    if isinstance(values, torch.Tensor):
        return _get_dtype_name(values.dtype), values.ndim - 1
    first_value = values[0]
    if isinstance(first_value, str):
        return "string", 0
    if isinstance(first_value, (bytes, bytearray, memoryview)):
        return "uint8", 1
    is_numeric_array = isinstance(first_value, np.ndarray) and first_value.dtype.kind in "biufc"
    if is_numeric_array or isinstance(first_value, (torch.Tensor, LazyArray)):
        return _get_dtype_name(first_value.dtype), len(first_value.shape)
    arrays = []
    if isinstance(first_value, (int, float, list, np.generic)):
        try:
            arrays = [np.asarray(value) for value in values]
        except ValueError:
            raise _make_unsupported_type_error(name, "lists of several lengths within a row") from None
    if not arrays or arrays[0].dtype.kind not in "biuf":
        raise _make_unsupported_type_error(name, f"values such as {first_value!r:.60}")
    rank = max(array.ndim for array in arrays)
    dtype_kinds = {array.dtype.kind for array in arrays if array.size}
    if "f" in dtype_kinds:
        has_double = any(array.dtype == np.float64 for array in arrays if array.size)  # as from a Python float
        dtype = "float64" if has_double else "float32"
    else:
        dtype = "bool" if dtype_kinds == {"b"} else "int64"
    return dtype, rank


def _make_unsupported_type_error(name: str, description: str) -> TypeError:
    return TypeError(
        f"column {name!r} holds {description}, which MindRecord cannot store; it supports strings, bytes, numbers and "
        "arrays of numbers, so map the column to one of those or remove it with project"
    )
