"""Decoding records to columns, a batch at a time."""

import math
from collections.abc import Collection
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
lazy import msgpack

from ...columns.lazy_array import LazyArray
from ...columns.lists import LazyArrayColumn
from ...columns.ragged import RaggedColumn
from ...core.arrays import IndexArray, concat_ranges
from ...core.errors import RowError, raise_for_invalid_rows
from ..spans import Buffer, ByteSpans
from .integers import decompress_integers
from .schema import ELEMENT_COUNT_LIMIT, RecordSchema, StoredColumn, StoredField
lazy from ...kernels.cpu.spans import split_fields

_MIN_LAZY_ROW_BYTES = 1 << 12
_MSGPACK_ARRAY_TAG = b"\xdd"  # followed by the array's length, in 4 bytes
_PYTHON_TYPES: dict[str, set[type]] = {
    "string": {str},
    "int32": {int},
    "int64": {int},
    "float32": {float, int},
    "float64": {float, int},
}


def unpack_raw_records(records: ByteSpans) -> list[Any]:
    """Return each raw record's map from the names of the scalar fields to their values."""
    array_length = len(records.sizes).to_bytes(4, "big")
    try:
        return msgpack.unpackb(b"".join([_MSGPACK_ARRAY_TAG, array_length, records.to_array().data]))
    except ValueError, TypeError:
        for position, record in enumerate(records.get_views()):
            try:
                msgpack.unpackb(record)
            except (ValueError, TypeError) as error:
                raise RowError(f"its scalar fields are corrupt ({error!r:.100})", position) from None
        raise


def decode_scalar_column(rows: list[Any], column: StoredColumn, field: StoredField) -> Any:
    """Return the values of `column` in `rows`, which are the result of `unpack_raw_records`."""
    field_name = column.field
    allowed_types = _PYTHON_TYPES[field.type]
    try:
        values = [row[field_name] for row in rows]
    except LookupError, TypeError:
        values = [row.get(field_name) if isinstance(row, dict) else None for row in rows]
    if not set(map(type, values)) <= allowed_types:
        has_wrong_type = np.array([type(value) not in allowed_types for value in values])
        raise_for_invalid_rows(has_wrong_type, f"field {field_name!r} is missing or is not of type {field.type}")
    if field.type == "string":
        return values
    try:
        with np.errstate(over="ignore"):  # a float32 field may hold a double
            return torch.from_numpy(np.array(values, column.numpy_dtype))
    except OverflowError:
        limits = np.iinfo(column.numpy_dtype)
        position = next(position for position, value in enumerate(values) if not limits.min <= value <= limits.max)
        message = f"field {field_name!r} holds {values[position]}, which does not fit {column.dtype}"
        raise RowError(message, position) from None


def split_blob_records(
    records: ByteSpans, blob_fields: list[str], required_fields: Collection[str]
) -> dict[str, ByteSpans]:
    """Return the payloads of a schema's `blob_fields`, up to the last one that is in `required_fields`."""
    if len(blob_fields) == 1:
        return {blob_fields[0]: records}
    field_names = blob_fields[: max(map(blob_fields.index, required_fields)) + 1]
    starts = np.empty((len(field_names), len(records.sizes)), np.int64)
    sizes = np.empty_like(starts)
    for data, rows in records.iter_buffers():
        position, field_index = split_fields(data, rows, records.starts, records.sizes, starts, sizes)
        if position < 0:
            continue
        if starts[field_index, position] > records.starts[position] + records.sizes[position]:
            raise RowError(f"its blob ends before field {field_names[field_index]!r}", position)
        raise RowError(f"field {field_names[field_index]!r} is longer than its blob", position)
    return {
        name: ByteSpans(records.buffers, records.buffer_indices, starts[index], sizes[index])
        for index, name in enumerate(field_names)
    }


class BlobDecoder:
    """Decodes the blob columns of a batch.

    `is_compressed` says whether the integer arrays are compressed: a `bool` for all rows, or an array of one per row.
    """

    def __init__(self, schema: RecordSchema, payloads: dict[str, ByteSpans], is_compressed: Any) -> None:
        self._schema = schema
        self._payloads = payloads
        self._is_compressed = is_compressed

    def decode_column(self, column: StoredColumn) -> Any:
        if -1 in column.shape:
            return self._decode_variable_shape(column)
        return self._decode_fixed_shape(column)

    def _decode_fixed_shape(self, column: StoredColumn) -> torch.Tensor:
        if self._schema.fields[column.field].holds_integers:
            elements, element_counts = self._decode_integers(column.field)
            elements = elements.astype(column.numpy_dtype, copy=False)
        else:
            elements, element_counts = self._decode_uncompressed(column.field, column.numpy_dtype)
        _check_element_counts(column, element_counts, math.prod(column.shape))
        batch = torch.from_numpy(elements.reshape(len(element_counts), *column.shape))
        return batch.view(torch.bfloat16) if column.dtype == "bfloat16" else batch

    def _decode_variable_shape(self, column: StoredColumn) -> Any:
        dtype = column.numpy_dtype
        if self._schema.fields[column.field].holds_integers:
            elements, element_counts = self._decode_integers(column.field)
            shapes = self._decode_shapes(column, element_counts)
            return RaggedColumn(elements.astype(dtype, copy=False), shapes)
        payloads = self._payloads[column.field]
        shapes = self._decode_shapes(column, _count_elements(column.field, payloads, dtype))
        if column.dtype != "bfloat16" and payloads.sizes.sum() >= len(shapes) * _MIN_LAZY_ROW_BYTES:
            arrays = map(partial(_create_lazy_array, dtype), payloads.get_views(), shapes.tolist(), strict=True)
            return LazyArrayColumn(list(arrays))
        rows = RaggedColumn(payloads.to_array().view(dtype), shapes)
        return [row.view(torch.bfloat16) for row in rows.get_values()] if column.dtype == "bfloat16" else rows

    def _decode_uncompressed(self, field_name: str, dtype: np.dtype[Any]) -> tuple[NDArray[Any], IndexArray]:
        payloads = self._payloads[field_name]
        element_counts = _count_elements(field_name, payloads, dtype)
        return payloads.to_array().view(dtype), element_counts

    def _decode_integers(self, field_name: str) -> tuple[NDArray[Any], IndexArray]:
        """Return the elements of all rows, and each row's element count."""
        dtype = np.dtype(self._schema.fields[field_name].type)
        if self._is_compressed is False:
            return self._decode_uncompressed(field_name, dtype)
        if self._is_compressed is not True:
            return self._decode_mixed_integers(field_name)
        elements, element_counts, overflow_position = decompress_integers(self._payloads[field_name], dtype)
        if overflow_position >= 0:
            raise RowError(f"field {field_name!r} holds a number that does not fit {dtype}", overflow_position)
        return elements, element_counts

    def _decode_mixed_integers(self, field_name: str) -> tuple[NDArray[Any], IndexArray]:
        """Decode a batch from a list of files that may have both format versions."""
        element_counts = np.zeros(len(self._is_compressed), np.int64)
        subsets = []
        for is_compressed in np.unique(self._is_compressed).tolist():
            positions = (self._is_compressed == is_compressed).nonzero()[0]
            payloads = self._payloads[field_name].take_rows(positions)
            decoder = BlobDecoder(self._schema, {field_name: payloads}, is_compressed)
            try:
                subset_elements, subset_counts = decoder._decode_integers(field_name)
            except RowError as error:
                raise RowError(str(error), int(positions[error.position])) from None
            element_counts[positions] = subset_counts
            subsets.append((positions, subset_elements))
        elements = np.empty(element_counts.sum(), self._schema.fields[field_name].type)
        row_starts = element_counts.cumsum() - element_counts
        for positions, subset_elements in subsets:
            elements[concat_ranges(row_starts[positions], element_counts[positions])] = subset_elements
        return elements, element_counts

    def _decode_shapes(self, column: StoredColumn, element_counts: IndexArray) -> IndexArray:
        declared_shape = np.array(column.shape)
        if column.shape_field is None:
            fixed_dims_product = -math.prod(column.shape)  # exactly one dimension is -1
            variable_dims = element_counts // fixed_dims_product
            shapes = np.where(declared_shape < 0, variable_dims[:, None], declared_shape)
        else:
            dims, ranks = self._decode_integers(column.shape_field)
            rank = len(declared_shape)
            raise_for_invalid_rows(ranks != rank, f"field {column.shape_field!r} is not a shape of rank {rank}")
            shapes = dims.astype(np.int64).reshape(len(element_counts), -1)
            is_too_large = np.maximum(shapes, 1).prod(axis=1, dtype=np.float64) > ELEMENT_COUNT_LIMIT
            is_invalid_dim = (shapes < 0) | ((declared_shape >= 0) & (shapes != declared_shape))
            raise_for_invalid_rows(
                is_too_large | is_invalid_dim.any(axis=1),
                f"field {column.shape_field!r} holds a shape other than {list(column.shape)}",
            )
        _check_element_counts(column, element_counts, shapes.prod(axis=1))
        return shapes


def _count_elements(field_name: str, payloads: ByteSpans, dtype: np.dtype[Any]) -> IndexArray:
    element_counts, remainders = np.divmod(payloads.sizes, dtype.itemsize)
    raise_for_invalid_rows(remainders > 0, f"field {field_name!r} is not a whole number of {dtype} elements")
    return element_counts


def _check_element_counts(column: StoredColumn, element_counts: IndexArray, expected_counts: IndexArray | int) -> None:
    raise_for_invalid_rows(
        element_counts != expected_counts,
        lambda position: (
            f"field {column.field!r} has {element_counts[position]} elements, "
            f"which does not match its shape, {list(column.shape)}"
        ),
    )


def _create_lazy_array(dtype: np.dtype[Any], payload: Buffer, shape: list[int]) -> LazyArray:
    view: NDArray[Any] = np.ndarray(shape, dtype, payload)
    return LazyArray(view.shape, dtype, partial(np.copyto, src=view), view)
