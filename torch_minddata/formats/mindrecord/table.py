"""Random access to the rows of a list of shards."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...core.arrays import IndexArray
from ...core.errors import raise_for_invalid_rows
from ...storage.read_ahead import is_page_cache_cold, read_ahead
from ..spans import ByteSpans
from .decoding import BlobDecoder, decode_scalar_column, split_blob_records, unpack_raw_records
from .index import has_length_mismatch, locate_blobs_from_index
from .schema import StoredColumn
from .shard import LONG_RECORD_BYTES, RecordType, Shard


class _RecordLocations(NamedTuple):
    """The file offset and the size of every row's record of one type. This takes 12 bytes per row."""

    starts: IndexArray
    sizes: NDArray[np.int32]
    uses_index: bool

    @classmethod
    def from_shards(cls, shards: Sequence[Shard], record_type: RecordType) -> _RecordLocations:
        row_count = sum(shard.header.row_count for shard in shards)
        starts = np.empty(row_count, np.int64)
        sizes = np.empty(row_count, np.int32)
        uses_index = False
        first_row = 0
        for shard in shards:
            indexed_records = None
            if record_type == "blob" and shard.count_bytes("blob") > shard.header.row_count * LONG_RECORD_BYTES:
                indexed_records = locate_blobs_from_index(shard)
            chunks: Iterable[ByteSpans]
            if indexed_records is None:
                chunks = (shard.locate_records(group, record_type) for group in shard.header.row_groups)
            else:
                chunks = [indexed_records]
                uses_index = True
            for records in chunks:
                stop_row = first_row + len(records.sizes)
                starts[first_row:stop_row] = records.starts
                sizes[first_row:stop_row] = records.sizes
                first_row = stop_row
        return cls(starts, sizes, uses_index)


class RecordTable:
    """Reads rows of `shards` by index. It locates only the types of records that `columns` need."""

    def __init__(self, shards: Sequence[Shard], columns: Sequence[StoredColumn]) -> None:
        self.files = [shard.file for shard in shards]
        self.file_edges = np.cumsum([0, *(shard.header.row_count for shard in shards)])
        self._schema = shards[0].header.schema
        self._blob_fields = self._schema.blob_fields
        self._is_file_compressed = np.array([shard.header.is_compressed for shard in shards])
        self._has_mixed_versions = len(set(self._is_file_compressed)) > 1
        record_types: set[RecordType] = {"blob" if column.field in self._blob_fields else "raw" for column in columns}
        self._locations = {
            record_type: _RecordLocations.from_shards(shards, record_type) for record_type in record_types
        }

    def read_columns(self, indices: IndexArray, columns: Sequence[StoredColumn]) -> dict[str, Any]:
        if not len(indices):
            return {column.name: [] for column in columns}
        file_indices = self.file_edges.searchsorted(indices, "right") - 1 if len(self.files) > 1 else None
        used_files = [0] if file_indices is None else np.unique(file_indices).tolist()
        buffers = {file_index: self.files[file_index].get_memory_map() for file_index in used_files}
        buffer_indices = file_indices if len(buffers) > 1 else None

        def get_records(record_type: RecordType) -> ByteSpans:
            starts, sizes, uses_index = self._locations[record_type]
            records = ByteSpans(buffers, buffer_indices, starts[indices], sizes[indices].astype(np.int64))
            if is_page_cache_cold():
                self._read_ahead(records)
            if uses_index:
                raise_for_invalid_rows(
                    has_length_mismatch(records), "its length differs from that in the .db; one of the files is corrupt"
                )
            return records

        values: dict[str, Any] = {}
        if scalar_columns := [column for column in columns if column.field not in self._blob_fields]:
            rows = unpack_raw_records(get_records("raw"))
            for column in scalar_columns:
                values[column.name] = decode_scalar_column(rows, column, self._schema.fields[column.field])
        if blob_columns := [column for column in columns if column.name not in values]:
            values |= self._decode_blob_columns(get_records("blob"), blob_columns, file_indices)
        return {column.name: values[column.name] for column in columns}

    def _read_ahead(self, records: ByteSpans) -> None:
        for file_index in records.buffers:
            file_records = records
            if records.buffer_indices is not None:
                file_records = records.take_rows(np.flatnonzero(records.buffer_indices == file_index))
            spans = zip(file_records.starts.tolist(), file_records.sizes.tolist(), strict=True)
            read_ahead(self.files[file_index].path, spans)

    def _decode_blob_columns(
        self, records: ByteSpans, columns: list[StoredColumn], file_indices: IndexArray | None
    ) -> dict[str, Any]:
        if records.sizes.sum() < len(records.sizes) * LONG_RECORD_BYTES:
            # The files are accessed once, and the decoding is arithmetic on a single array.
            records = records.copy_to_buffer()
        field_names = [name for column in columns for name in (column.field, column.shape_field) if name]
        payloads = split_blob_records(records, self._blob_fields, field_names)
        is_compressed: Any = self._is_file_compressed.item(0)
        if self._has_mixed_versions:
            is_compressed = self._is_file_compressed[file_indices]
        decoder = BlobDecoder(self._schema, payloads, is_compressed)
        return {column.name: decoder.decode_column(column) for column in columns}

    def locate(self, index: int) -> str:
        file_index = int(self.file_edges.searchsorted(index, "right")) - 1
        return f"{self.files[file_index].path}, row {index - self.file_edges[file_index]}"
