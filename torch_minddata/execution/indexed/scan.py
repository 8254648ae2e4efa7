"""Reading rows in an order that is known in advance."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from ...columns.dense import DenseColumn
from ...columns.record_batch import RecordBatch
from ...core.arrays import IndexArray
from ...core.errors import DataError
from ...samplers.base import iter_index_chunks
from ...samplers.blocks import BlockOrder
from ..random_state import call_for_indices
from .reader import AccessPattern, BatchReader, ColumnNames, ReadContext

# The offset among some row indices at which a window of blocks starts, and an index from each of its blocks.
type WindowStart = tuple[int, IndexArray]
type MappedRows = tuple[IndexArray, list[WindowStart]]  # row indices, and their windows
type IndexMapper = Callable[[IndexArray], MappedRows]  # from positions
# A batch, and for each of its rows the index of the row that it came from.
type IndexedBatch = tuple[RecordBatch, IndexArray]

_FIRST_READ_ROWS = 8
_MAX_READ_ROWS = 1024
_MAX_READ_BYTES = 1 << 23
# The limits of one read for several batches of text. Its strings should stay in the CPU cache.
_MAX_MERGED_ROWS = 1024
_MAX_MERGED_BYTES = 1 << 20


def can_merge_reads(reader: BatchReader) -> bool:
    """Return whether `reader` is text with only built-in transforms, so that one read can serve several batches."""
    return reader.has_source_with(AccessPattern.BLOCKWISE) and reader.supports_read_ahead()


class OrderedReader:
    """Reads the rows that `index_mapper` puts at given positions, and loads each window of blocks as it is reached."""

    def __init__(
        self,
        reader: BatchReader,
        index_mapper: IndexMapper,
        column_names: ColumnNames,
        first_read_size: int = _FIRST_READ_ROWS,
        context: ReadContext | None = None,
    ) -> None:
        self._reader = reader
        self._index_mapper = index_mapper
        self._column_names = column_names
        self._read_size = first_read_size
        self._context = context or ReadContext()
        self._max_merged_rows = 0  # until the size of a row is known

    def is_exhausted(self) -> bool:
        return self._reader.is_exhausted(self._context)

    def read(self, positions: IndexArray, sizes: Iterable[int] | None = None) -> Iterator[IndexedBatch]:
        """Yield batches of these `sizes`. Without `sizes`, the batches grow as long as they stay small in bytes."""
        all_indices, window_starts = self._index_mapper(positions)
        windows = deque(window_starts)
        if sizes is not None and can_merge_reads(self._reader):
            return self._read_merged(all_indices, windows, sizes)
        return self._read_separately(all_indices, windows, sizes)

    def _read_separately(
        self, all_indices: IndexArray, windows: deque[WindowStart], sizes: Iterable[int] | None
    ) -> Iterator[IndexedBatch]:
        start = 0
        for size in iter(lambda: self._read_size, None) if sizes is None else sizes:
            if start >= len(all_indices) or (sizes is None and self.is_exhausted()):
                return
            indices = all_indices[start : start + size]
            start += size
            self._load_windows(windows, start)
            batch = self._read_batch(indices)
            if sizes is None:
                fitting_rows = _MAX_READ_BYTES * len(indices) // max(1, batch.nbytes)
                self._read_size = max(min(size, _FIRST_READ_ROWS), min(2 * size, _MAX_READ_ROWS, fitting_rows))
            yield batch, batch.get_source_rows(indices)

    def _read_merged(
        self, all_indices: IndexArray, windows: deque[WindowStart], sizes: Iterable[int]
    ) -> Iterator[IndexedBatch]:
        """Slice consecutive batches from one read, whose fixed cost is that of hundreds of rows of text."""
        rows = RecordBatch()
        read_start = 0
        read_stop = 0
        start = 0
        for size in sizes:
            if start >= len(all_indices):
                return
            stop = min(start + size, len(all_indices))
            if stop > read_stop:
                starts_window = bool(windows) and windows[0][0] < stop
                self._load_windows(windows, stop)
                window_stop = windows[0][0] if windows else len(all_indices)
                max_rows = size if starts_window else self._max_merged_rows  # a read from two windows is slow
                batch_count = max(1, min(max_rows, window_stop - start) // size)
                rows = self._read_ahead(all_indices[start : start + batch_count * size], size)
                read_start = start
                read_stop = start + rows.row_count
            yield _copy_rows(rows, start - read_start, stop - read_start), all_indices[start:stop]
            start = stop

    def _read_ahead(self, indices: IndexArray, required_count: int) -> RecordBatch:
        """Read the rows at `indices`, or only the first `required_count` if one is invalid."""
        try:
            rows = self._read_batch(indices)
        except DataError:
            if len(indices) <= required_count:
                raise
        else:
            self._max_merged_rows = min(_MAX_MERGED_ROWS, _MAX_MERGED_BYTES * len(indices) // max(1, rows.nbytes))
            return rows
        return self._read_batch(indices[:required_count])

    def _load_windows(self, windows: deque[WindowStart], stop: int) -> None:
        """Load and remove the `windows` that start before the offset `stop`."""
        while windows and windows[0][0] < stop:
            self._reader.load_blocks(windows.popleft()[1], self._context)

    def _read_batch(self, indices: IndexArray) -> RecordBatch:
        return call_for_indices(indices, self._reader.read_batch, indices, self._column_names, self._context)


def _copy_rows(rows: RecordBatch, start: int, stop: int) -> RecordBatch:
    """Return a slice of `rows`. Its tensors are copies, since views would share a storage and its version counter."""
    batch = RecordBatch()
    for name, column in rows.items():
        if isinstance(column, DenseColumn):
            batch[name] = DenseColumn(column.tensor.narrow_copy(0, start, stop - start))
        else:
            batch[name] = column.take_rows(slice(start, stop))
    return batch


def read_mapped_rows(
    reader: BatchReader, mapped_rows: MappedRows, column_names: ColumnNames, context: ReadContext
) -> Iterator[IndexedBatch]:
    """Yield these rows in batches whose sizes do not depend on earlier reads."""
    return OrderedReader(reader, lambda _: mapped_rows, column_names, context=context).read(mapped_rows[0])


def scan(
    reader: BatchReader, column_names: ColumnNames, first_read_size: int = _FIRST_READ_ROWS
) -> Iterator[IndexedBatch]:
    """Yield all rows in their stored order, on any rank."""
    index_mapper: IndexMapper = _map_in_stored_order
    if reader.has_source_with(AccessPattern.BLOCKWISE):
        index_mapper = BlockOrder(reader.get_blocks(by_file=False), False, 0, None, np.empty(0, np.int64))
    ordered_reader = OrderedReader(reader, index_mapper, column_names, first_read_size)
    for positions in iter_index_chunks(len(reader)):
        yield from ordered_reader.read(positions)
        if ordered_reader.is_exhausted():
            return


def _map_in_stored_order(positions: IndexArray) -> MappedRows:
    return positions, []
