"""Encoding columns as records. Each value is validated against the schema."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
lazy import msgpack

from ...columns.lazy_array import LazyArray
from ...columns.ragged import RaggedColumn
from ...core.arrays import IndexArray
from ...core.errors import RowError, raise_for_invalid_rows
from ..spans import Buffer, ByteSpans
from .header import PAGE_SIZE_LIMITS, PREFIX_BYTES, Header
from .integers import compress_integers
from .schema import Shape, StoredColumn, StoredField

_PLACEHOLDER_BLOB = bytes(4)
# For the `dtype.kind` of a column, the kinds that can be cast to it.
_CASTABLE_KINDS = {"b": "biu", "i": "biu", "u": "biu", "f": "biuf", "c": "biufc"}


class EncodedRecords(NamedTuple):
    """Records as they are stored in a page. Each has the same number of `fragments`; `sizes` include the prefix."""

    fragments: Sequence[Any]
    sizes: IndexArray

    @classmethod
    def from_parts(cls, parts: Sequence[Sequence[Any]], sizes: IndexArray) -> EncodedRecords:
        """Interleave `parts`, each of which has a fragment per record, and prefix each record with its size."""
        parts = [_encode_lengths(sizes, "<u8"), *parts]
        fragments: list[Any] = [None] * (len(sizes) * len(parts))
        for part_index, part in enumerate(parts):
            fragments[part_index :: len(parts)] = part
        return cls(fragments, sizes + PREFIX_BYTES)

    def slice_rows(self, start: int, stop: int) -> EncodedRecords:
        fragments_per_record = len(self.fragments) // len(self.sizes)
        fragments = self.fragments[start * fragments_per_record : stop * fragments_per_record]
        return EncodedRecords(fragments, self.sizes[start:stop])


def _encode_lengths(sizes: IndexArray, dtype: str) -> list[bytes]:
    return sizes.astype(dtype).view(f"V{PREFIX_BYTES}").tolist()


def _get_sizes(fragments: Sequence[Any]) -> IndexArray:
    return np.fromiter(map(len, fragments), np.int64, len(fragments))


def encode_rows(header: Header, columns: Mapping[str, Any], row_count: int) -> tuple[EncodedRecords, EncodedRecords]:
    """Return the blob and the raw records. A column is a tensor, a `RaggedColumn`, or a list of each row's value."""
    schema = header.schema
    allow_reshape = not schema.has_notes
    scalars = {}
    payloads = {}
    for column in schema.columns:
        field = schema.fields[column.field]
        values = columns[column.name]
        if field.type == "string":
            scalars[column.field] = _validate_strings(column, values)
        elif not field.is_blob:
            elements, _ = _flatten_column(column, field, values, allow_reshape)
            scalars[column.field] = elements.astype(field.type).tolist()
        elif column.dtype == "uint8" and column.shape == (-1,) and _is_bytes_list(values):
            payloads[column.field] = values
        else:
            elements, shapes = _flatten_column(column, field, values, allow_reshape)
            compress = header.is_compressed and field.holds_integers
            payloads[column.field] = _encode_payloads(elements, shapes.prod(axis=1), compress)
            if column.shape_field:
                ranks = np.full(row_count, shapes.shape[1])
                payloads[column.shape_field] = _encode_payloads(shapes.ravel(), ranks, header.is_compressed)
    blob_records = _encode_blob_records([payloads[name] for name in sorted(payloads)], row_count)
    raw_records = _encode_raw_records(scalars, row_count)
    record_sizes = np.maximum(blob_records.sizes, raw_records.sizes)
    raise_for_invalid_rows(
        record_sizes > PAGE_SIZE_LIMITS.max,
        lambda position: f"its size is {record_sizes[position]} bytes, but the limit for a row is 256 MiB",
    )
    return blob_records, raw_records


def _is_bytes_list(values: Any) -> bool:
    return isinstance(values, list) and set(map(type, values)) == {bytes}


def _encode_blob_records(payloads_by_field: list[Sequence[Any]], row_count: int) -> EncodedRecords:
    if len(payloads_by_field) <= 1:
        payloads = payloads_by_field[0] if payloads_by_field else [_PLACEHOLDER_BLOB] * row_count
        return EncodedRecords.from_parts([payloads], _get_sizes(payloads))
    parts = []
    record_sizes = np.full(row_count, PREFIX_BYTES * len(payloads_by_field), np.int64)
    for payloads in payloads_by_field:
        payload_sizes = _get_sizes(payloads)
        parts += [_encode_lengths(payload_sizes, ">u8"), payloads]
        record_sizes += payload_sizes
    return EncodedRecords.from_parts(parts, record_sizes)


def _encode_raw_records(scalars: dict[str, list[Any]], row_count: int) -> EncodedRecords:
    scalars = scalars or {"id": [0] * row_count}  # every row must have a record of each type
    rows: list[dict[str, Any]] = [{} for _ in range(row_count)]
    for field_name in sorted(scalars):
        for row, value in zip(rows, scalars[field_name], strict=True):
            row[field_name] = value
    records = list(map(msgpack.Packer().pack, rows))
    return EncodedRecords.from_parts([records], _get_sizes(records))


def _encode_payloads(elements: NDArray[Any], element_counts: IndexArray, compress: bool) -> list[Buffer]:
    if compress:
        return compress_integers(elements, element_counts).get_views()
    sizes = element_counts * elements.itemsize
    return ByteSpans.from_buffer(elements.view(np.uint8), sizes.cumsum() - sizes, sizes).get_views()


def _validate_strings(column: StoredColumn, values: Any) -> list[str]:
    strings = []
    for position, value in enumerate(values):
        if not isinstance(value, str):
            raise RowError(f"{column.name!r} must be a string, not {value!r:.60}", position)
        if not value.isascii():
            try:
                value.encode()
            except UnicodeEncodeError as error:
                raise RowError(f"{column.name!r} cannot be stored as UTF-8: {error}", position) from None
        strings.append(str.__str__(value))
    return strings


def _flatten_column(
    column: StoredColumn, field: StoredField, values: Any, allow_reshape: bool
) -> tuple[NDArray[Any], IndexArray]:
    """Return the elements of all rows in the stored dtype, and each row's shape. Raise `RowError` for a bad row."""
    try:
        return _flatten_values(column, field, values, allow_reshape)
    except ValueError, TypeError:
        if isinstance(values, RaggedColumn):
            values = values.get_values()
        arrays = []
        for position, value in enumerate(values):
            try:
                array = _to_array(column, value)
                _cast_array(column, field, array)
                _resolve_shape(column, array.shape, allow_reshape)
            except (ValueError, TypeError) as error:
                raise RowError(f"{column.name!r} {error}", position) from None
            arrays.append(array)
        # Integers on both sides of 2**63 are valid individually, but NumPy converts a list of them to floats.
        return _flatten_column(column, field, arrays, allow_reshape)


def _flatten_values(
    column: StoredColumn, field: StoredField, values: Any, allow_reshape: bool
) -> tuple[NDArray[Any], IndexArray]:
    """Like `_flatten_column`, but an error does not identify the row."""
    if isinstance(values, RaggedColumn):
        elements = _cast_array(column, field, values.elements)
        return elements, _resolve_shapes(column, list(map(tuple, values.shapes.tolist())), allow_reshape)
    value_types = set() if isinstance(values, torch.Tensor) else set(map(type, values))
    if not value_types or value_types in ({int}, {float}, {bool}):
        batch = _to_array(column, values)
        row_shape = _resolve_shapes(column, [batch.shape[1:]], allow_reshape)
        return _cast_array(column, field, batch).ravel(), np.tile(row_shape, (len(batch), 1))
    arrays = values if value_types == {np.ndarray} else [_to_array(column, value) for value in values]
    if len({array.dtype for array in arrays}) > 1:  # concatenating them could round large integers
        arrays = [_cast_array(column, field, array) for array in arrays]
    elements = _cast_array(column, field, np.concatenate(arrays, axis=None))
    return elements, _resolve_shapes(column, [array.shape for array in arrays], allow_reshape)


def _to_array(column: StoredColumn, value: Any) -> NDArray[Any]:
    if isinstance(value, torch.Tensor):
        is_bfloat16 = value.dtype is torch.bfloat16
        if is_bfloat16 != (column.dtype == "bfloat16"):
            raise TypeError(f"must hold {column.dtype}, not {value.dtype}")
        if is_bfloat16:
            value = value.detach().view(torch.int16)
        return value.numpy(force=True)
    if column.dtype == "bfloat16":
        raise TypeError(f"must be a tensor of bfloat16, not {type(value).__name__}")
    if isinstance(value, LazyArray):
        return value.get_array()
    if isinstance(value, (bytes, bytearray, memoryview)):
        if column.dtype != "uint8":
            raise TypeError(f"must hold {column.dtype}, not bytes")
        return np.frombuffer(bytes(value), np.uint8)
    try:
        return np.asarray(value)
    except ValueError:
        raise ValueError(f"must be an array whose nested lists have equal lengths, not {value!r:.60}") from None


def _cast_array(column: StoredColumn, field: StoredField, array: NDArray[Any]) -> NDArray[Any]:
    is_stored_as_int32 = field.type == "int32" and column.dtype == "int64"
    dtype = np.dtype("int32") if is_stored_as_int32 else column.numpy_dtype
    if array.dtype == dtype or not array.size:
        return array.astype(dtype, copy=False)
    if array.dtype.kind not in _CASTABLE_KINDS[dtype.kind]:
        first_element = array.ravel()[:1].tolist()[0]
        raise TypeError(f"must hold {dtype}, not {first_element!r:.60}")
    with np.errstate(over="ignore"):
        converted = array.astype(dtype)
    is_out_of_range = np.isinf(converted) & np.isfinite(array) if dtype.kind in "fc" else converted != array
    if is_out_of_range.any():
        raise ValueError(f"holds {array[is_out_of_range][0]}, which does not fit {dtype}")
    return converted


def _resolve_shapes(column: StoredColumn, shapes: list[Shape], allow_reshape: bool) -> IndexArray:
    """Return `_resolve_shape` of each of `shapes`. It is computed once for each distinct shape."""
    shape_indices = {shape: index for index, shape in enumerate(set(shapes))}
    stored_shapes = np.array([_resolve_shape(column, shape, allow_reshape) for shape in shape_indices], np.int64)
    return stored_shapes[list(map(shape_indices.__getitem__, shapes))]


def _resolve_shape(column: StoredColumn, shape: Shape, allow_reshape: bool) -> Shape:
    """Return the shape to store. Scripts for MindSpore may pass a flat array for any shape, or the reverse."""
    declared_shape = column.shape
    if len(shape) == len(declared_shape) and all(
        dim in (-1, size) for dim, size in zip(declared_shape, shape, strict=True)
    ):
        return shape
    if allow_reshape:
        element_count = math.prod(shape)
        stored_shape = tuple(element_count // -math.prod(declared_shape) if dim < 0 else dim for dim in declared_shape)
        is_either_flat = min(len(declared_shape), len(shape)) <= 1
        is_compatible = is_either_flat or _squeeze_shape(stored_shape) == _squeeze_shape(shape)
        if is_compatible and math.prod(stored_shape) == element_count:
            return stored_shape
    raise ValueError(f"must have the shape {list(declared_shape)}, not {list(shape)}")


def _squeeze_shape(shape: Shape) -> list[int]:
    return [size for size in shape if size != 1]
