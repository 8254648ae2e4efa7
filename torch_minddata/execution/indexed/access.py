"""Reading the rows that a user asks for by index."""

import array
import operator
from collections.abc import Iterator
from typing import Any

import numpy as np

from ...columns.record_batch import RecordBatch
from ...core.arrays import IndexArray
from ...core.errors import DataError
from ...interop.collate import to_rows
from ..random_state import call_for_indices
from .reader import ALL_COLUMNS, BatchReader, ReadContext

# A row that the user keeps holds the memory of its whole read, so large rows are read one at a time.
_READ_AHEAD_BYTES = 1 << 15


def _read_all_columns(reader: BatchReader, indices: IndexArray) -> RecordBatch:
    return call_for_indices(indices, reader.read_batch, indices, ALL_COLUMNS, ReadContext())


def read_row(reader: BatchReader, index: Any) -> Any:
    """Read the row at `index`, which may be negative."""
    index = operator.index(index)
    row_count = len(reader)
    if not -row_count <= index < row_count:
        raise _make_index_error(reader, index)
    return to_rows(_read_all_columns(reader, np.array([index % row_count])), reader.row_format)[0]


def read_rows(reader: BatchReader, indices: Any) -> RecordBatch:
    """Read the rows at a sequence of `indices`, which may be negative."""
    indices = _to_index_array(indices)
    row_count = len(reader)
    if len(indices) and indices.view(np.uint64).max() >= row_count:  # as unsigned, a negative index is large too
        out_of_range = indices[(indices < -row_count) | (indices >= row_count)]
        if len(out_of_range):
            raise _make_index_error(reader, out_of_range[0])
        indices = indices % row_count
    return _read_all_columns(reader, indices)


def iter_rows(reader: BatchReader) -> Iterator[Any]:
    """Yield all rows in order, reading several at a time. A bad row raises only after the rows before it."""
    start = 0
    read_size = 1
    while start < len(reader):
        indices = np.arange(start, min(start + read_size, len(reader)))
        try:
            batch = _read_all_columns(reader, indices)
            rows = to_rows(batch, reader.row_format)
        except DataError, OSError:
            if read_size == 1:
                raise
            read_size = 1
            continue
        yield from rows
        start += len(rows)
        max_read_size = _READ_AHEAD_BYTES * len(rows) // max(1, batch.nbytes)
        read_size = max(1, min(2 * read_size, max_read_size))


def _to_index_array(indices: Any) -> IndexArray:
    if type(indices) is list and indices and type(indices[0]) is int:
        try:
            return np.frombuffer(array.array("Q", indices), np.int64)  # three times as fast as np.asarray
        except OverflowError, TypeError:
            pass
    index_array = np.asarray(indices)
    if index_array.ndim != 1 or (index_array.dtype.kind not in "iu" and len(index_array)):
        raise TypeError(f"row indices must be integers, not {indices!r:.80}")
    return np.ascontiguousarray(index_array, np.int64)


def _make_index_error(reader: BatchReader, index: int) -> IndexError:
    return IndexError(f"there is no row {index}: {reader.name} has {len(reader)}")
