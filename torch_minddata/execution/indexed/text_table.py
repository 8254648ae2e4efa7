"""Readers of text files of any size: block by block for a stream, and row by row for `indexed`."""

from collections.abc import Container, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...columns.record_batch import RecordBatch
from ...core.arrays import IndexArray, find_equal_runs
from ...core.errors import DataError, RowError
from ...core.schema import Schema
from ...formats.text.block_index import build_index, load_or_build_index
from ...formats.text.lines import TERMINATOR, RecordFormat, Records
from ...formats.text.text_file import MalformedFileError, TextFile
from ...samplers.blocks import Blocks
from ...storage.read_ahead import is_page_cache_cold, read_ahead
from .reader import AccessPattern, BatchReader, ReadContext, SourceReader
lazy from ...kernels.cpu.range_search import find_in_ranges
lazy from ...kernels.cpu.text_gathering import join_texts

_TERMINATOR_ARRAY = np.frombuffer(TERMINATOR, np.uint8)
_MIN_CACHED_FILE_BYTES = 1 << 20  # a smaller file is scanned about as fast as its index is loaded
_MAX_PATHS_IN_MESSAGE = 5


class _TextFilesReader(SourceReader):
    def __init__(self, files: Sequence[TextFile], record_format: RecordFormat, schema: Schema, class_name: str) -> None:
        self.text_files = files
        self._record_format = record_format
        self._record_schema = schema
        self._class_name = class_name
        self.name = class_name.removesuffix("Dataset")
        self.files = [file.path for file in files]

    def get_known_schema(self) -> Schema:
        return super().get_known_schema() or self._record_schema

    def supports_read_ahead(self) -> bool:
        return True

    def describe(self) -> str:
        other_files = f" and {len(self.files) - 1} more" if len(self.files) > 1 else ""
        return f"{self._class_name}({self.files[0]!r}{other_files})"

    @contextmanager
    def _report_problems_of_all_files(self) -> Iterator[None]:
        """Make the `iter_problems` of a `MalformedFileError` cover every file, not only the one that raised it."""
        try:
            yield
        except MalformedFileError as error:
            error.iter_problems = partial(_iter_problems, self.text_files, self._record_format)
            raise

    def _require_rows(self, count: int) -> None:
        if not count:
            paths = ", ".join(self.files[:_MAX_PATHS_IN_MESSAGE])
            if len(self.files) > _MAX_PATHS_IN_MESSAGE:
                paths += ", ..."
            raise DataError(f"{paths}: there are no rows")


def _iter_problems(files: Sequence[TextFile], record_format: RecordFormat) -> Iterator[str]:
    for file in files:
        try:
            yield from file.iter_problems(record_format)
        except DataError as error:
            yield str(error)


def _index_file(file: TextFile, record_format: RecordFormat) -> IndexArray:
    if file.estimated_text_bytes >= _MIN_CACHED_FILE_BYTES:
        return load_or_build_index(file, record_format)
    return build_index(file, record_format)


class _BlockIndex:
    """The blocks of all files. `starts` and `stops` are byte offsets in a block's file."""

    def __init__(self, files: Sequence[TextFile], record_format: RecordFormat) -> None:
        per_file_indexes = [_index_file(file, record_format) for file in files]
        self.starts, self.stops, row_counts = np.concatenate(per_file_indexes, axis=1)
        block_counts = [index.shape[1] for index in per_file_indexes]
        file_indices = np.arange(len(files)).repeat(block_counts)
        is_sequential = np.array([file.is_sequential for file in files])
        self.blocks = Blocks(row_counts, file_indices, is_sequential[file_indices])
        self.row_edges = self.blocks.edges

    def find_blocks(self, indices: IndexArray) -> IndexArray:
        """Return the sorted, distinct IDs of the blocks that contain the rows at `indices`."""
        return np.unique(self.row_edges.searchsorted(indices, "right") - 1)

    def get_byte_ranges(self, block_ids: IndexArray) -> list[tuple[int, int]]:
        """Return the `(start, stop)` offsets of ascending blocks of one file, with adjacent blocks merged."""
        starts = self.starts[block_ids]
        stops = self.stops[block_ids]
        is_range_edge = np.concatenate([[True], starts[1:] != stops[:-1], [True]])
        range_starts = starts[is_range_edge[:-1]]
        range_stops = stops[is_range_edge[1:]]
        return list(zip(range_starts.tolist(), range_stops.tolist(), strict=True))


class _BlockWindow:
    """The parsed records of the blocks `block_ids`."""

    def __init__(self, index: _BlockIndex, block_ids: IndexArray, records: Records) -> None:
        self.block_ids = block_ids
        self.records = records
        self._first_rows = index.row_edges[block_ids]
        self._record_edges = np.concatenate([[0], index.blocks.sizes[block_ids].cumsum()])

    def find_records(self, indices: IndexArray) -> tuple[IndexArray, int]:
        """Return each row's index in `records`, or -1 if it is not in this window, and the number of such rows."""
        record_indices = np.empty(len(indices), np.int64)
        missing_count = find_in_ranges(indices, self._first_rows, self._record_edges, record_indices)
        return record_indices, missing_count


class BlockTextReader(_TextFilesReader):
    """Finds rows through a sparse index, and keeps the blocks that a stream is reading in the `ReadContext`."""

    access_pattern = AccessPattern.BLOCKWISE

    @cached_property
    def _index(self) -> _BlockIndex:
        with self._report_problems_of_all_files():
            index = _BlockIndex(self.text_files, self._record_format)
        return index

    def __len__(self) -> int:
        self._require_rows(len(self._index.starts))
        return int(self._index.row_edges[-1])

    def get_blocks(self, by_file: bool) -> Blocks:
        return self._index.blocks

    def get_row_edges(self) -> IndexArray:
        return self._index.row_edges

    def split_by_file(self) -> list[BlockTextReader]:
        arguments = self._record_format, self._record_schema, self._class_name
        return [BlockTextReader([file], *arguments) for file in self.text_files]

    def load_blocks(self, indices: IndexArray, context: ReadContext) -> None:
        block_ids = self._index.find_blocks(indices)
        windows = context.loaded_blocks
        if not windows or not np.array_equal(block_ids, windows[0].block_ids):
            context.loaded_blocks = (self._load_window(block_ids), *windows)

    def _load_window(self, block_ids: IndexArray) -> _BlockWindow:
        index = self._index
        file_indices = index.blocks.files[block_ids]
        max_bytes = (index.stops[block_ids] - index.starts[block_ids] + len(TERMINATOR)).sum()
        data = np.empty(max_bytes, np.uint8).data  # NumPy requests huge pages
        byte_count = 0
        for run in find_equal_runs(file_indices):
            file = self.text_files[file_indices[run.start]]
            byte_count += file.read_ranges(index.get_byte_ranges(block_ids[run]), data[byte_count:])
        records = self._record_format.parse(data[:byte_count])
        if len(records.starts) != index.blocks.sizes[block_ids].sum():
            raise DataError(f"{self.text_files[file_indices[0]].path}: changed since the dataset was opened")
        return _BlockWindow(index, block_ids, records)

    def read_columns(self, indices: IndexArray, column_names: Container[str], context: ReadContext) -> dict[str, Any]:
        if windows := context.loaded_blocks:
            record_indices, missing_count = windows[0].find_records(indices)
            if not missing_count:
                context.loaded_blocks = windows[:1]  # a stream never returns to an older window
                return windows[0].records.take(record_indices, column_names)
        return self._read_across_windows(indices, column_names, context)

    def _read_across_windows(
        self, indices: IndexArray, column_names: Container[str], context: ReadContext
    ) -> RecordBatch:
        batches = []
        positions_by_batch = []
        unread_positions = np.arange(len(indices))
        loaded_windows = iter(context.loaded_blocks)
        while len(unread_positions):
            unread_indices = indices[unread_positions]
            window = next(loaded_windows, None) or self._load_window(self._index.find_blocks(unread_indices))
            record_indices, _ = window.find_records(unread_indices)
            is_loaded = record_indices >= 0
            positions = unread_positions[is_loaded]
            try:
                columns = window.records.take(record_indices[is_loaded], column_names)
                batches.append(RecordBatch.from_mapping(columns, len(positions), "read"))
            except RowError as error:
                raise RowError(str(error), int(positions[error.position])) from None
            positions_by_batch.append(positions)
            unread_positions = unread_positions[~is_loaded]
        requested_order = np.concatenate(positions_by_batch).argsort()
        return RecordBatch.concat(batches).take_rows(requested_order)

    def locate(self, index: int) -> str:
        block_ids = self._index.find_blocks(np.array([index]))
        block_id = block_ids[0]
        index_in_block = index - self._index.row_edges[block_id]
        offset_in_block = self._load_window(block_ids).records.starts[index_in_block]
        file = self.text_files[self._index.blocks.files[block_id]]
        return file.locate(int(self._index.starts[block_id] + offset_in_block))

    def to_indexed(self) -> BatchReader:
        return IndexedTextReader(self.text_files, self._record_format, self._record_schema, self._class_name)


class IndexedTextReader(_TextFilesReader):
    """Stores the offset of every row, in 8 bytes per row, and the whole text of each sequential file."""

    def __init__(self, files: Sequence[TextFile], record_format: RecordFormat, schema: Schema, class_name: str) -> None:
        super().__init__(files, record_format, schema, class_name)
        with self._report_problems_of_all_files():
            self._offsets_by_file = [self._scan_record_offsets(file) for file in files]
        row_counts = [len(offsets) - 1 for offsets in self._offsets_by_file]
        self._row_edges = np.cumsum([0, *row_counts])
        self._row_count = int(self._row_edges[-1])
        self._require_rows(self._row_count)
        self._sequential_texts: dict[TextFile, bytes] = {}
        for file in files:
            if file.is_sequential:
                self._get_text(file)  # load it now, so that forked workers share it

    def _scan_record_offsets(self, file: TextFile) -> IndexArray:
        """Return the offset of each record, followed by the size of the text."""
        offsets_by_chunk = []
        text_size = 0
        for base_offset, records in file.scan(self._record_format):
            offsets_by_chunk.append(records.starts + base_offset)
            text_size = base_offset + records.end - len(TERMINATOR)
        return np.concatenate([*offsets_by_chunk, [text_size]])

    def _get_text(self, file: TextFile) -> Any:
        if not file.is_sequential:
            return file.get_memory_map()
        file.check_unchanged()
        if file not in self._sequential_texts:
            with file.open() as handle:
                self._sequential_texts[file] = handle.read()
        return self._sequential_texts[file]

    def __len__(self) -> int:
        return self._row_count

    def describe(self) -> str:
        return f"{super().describe()}.indexed()"

    def count_rows_per_file(self) -> IndexArray:
        return np.diff(self._row_edges)

    def read_columns(self, indices: IndexArray, column_names: Container[str], context: ReadContext) -> dict[str, Any]:
        is_cache_cold = len(indices) > 1 and is_page_cache_cold()
        if len(self.text_files) == 1:
            data = self._read_records(0, indices, is_cache_cold)
            return self._record_format.parse(data.data).take(np.arange(len(indices)), column_names)
        order = indices.argsort()
        sorted_indices = indices[order]
        file_indices = self._row_edges.searchsorted(sorted_indices, "right") - 1
        indices_in_file = sorted_indices - self._row_edges[file_indices]
        chunks = [
            self._read_records(file_indices.item(run.start), indices_in_file[run], is_cache_cold).data
            for run in find_equal_runs(file_indices)
        ]
        return self._record_format.parse(b"".join(chunks)).take(order.argsort(), column_names)

    def _read_records(self, file_index: int, indices_in_file: IndexArray, is_cache_cold: bool) -> NDArray[np.uint8]:
        """Return the concatenated records. Each gets `TERMINATOR`, since a file's last may lack its line ending."""
        file = self.text_files[file_index]
        offsets = self._offsets_by_file[file_index]
        if is_cache_cold and not file.is_sequential:
            starts = offsets[indices_in_file]
            sizes = offsets[indices_in_file + 1] - starts
            read_ahead(file.path, zip(starts.tolist(), sizes.tolist(), strict=True))
        text = np.frombuffer(self._get_text(file), np.uint8)
        return join_texts(text, offsets, offsets[1:], indices_in_file, _TERMINATOR_ARRAY)

    def locate(self, index: int) -> str:
        file_index = int(self._row_edges.searchsorted(index, "right")) - 1
        offset = self._offsets_by_file[file_index].item(index - self._row_edges[file_index])
        return self.text_files[file_index].locate(offset)

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_sequential_texts": {}}
