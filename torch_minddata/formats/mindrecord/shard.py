"""One data file, and the offsets of its records."""

from typing import Literal, NamedTuple

import numpy as np

from ...core.arrays import IndexArray
from ...core.errors import DataError
from ...storage.files import FileInfo, open_unbuffered_file
from ..spans import ByteSpans
from .header import PREFIX_BYTES, Header, RowGroup, read_header
lazy from ...kernels.cpu.spans import scan_records

RecordType = Literal["blob", "raw"]

# Scanning the length prefixes of longer records through a memory map would make the kernel read the records too.
LONG_RECORD_BYTES = 1 << 12


class Shard(NamedTuple):
    file: FileInfo
    header: Header

    @classmethod
    def open(cls, path: str) -> Shard:
        file = FileInfo.from_path(path)
        return cls(file, read_header(file))

    def count_bytes(self, record_type: RecordType) -> int:
        return sum(getattr(group, record_type).size for group in self.header.row_groups)

    def locate_records(self, group: RowGroup, record_type: RecordType) -> ByteSpans:
        """Return the records of `group`, without their length prefixes."""
        offsets = self._scan_offsets(group, record_type)
        starts = offsets[:-1] + PREFIX_BYTES
        return ByteSpans.from_buffer(self.file.get_memory_map(), starts, offsets[1:] - starts)

    def _scan_offsets(self, group: RowGroup, record_type: RecordType) -> IndexArray:
        """Return the file offset of each record's length prefix, followed by the end of the last record."""
        extent = getattr(group, record_type)
        start = extent.get_file_offset(self.header.sizes)
        if extent.size < group.row_count * LONG_RECORD_BYTES:
            stops = self._scan_short_records(start, group.row_count)
        else:
            stops = self._scan_long_records(start, group.row_count)
        offsets = np.concatenate([[start], stops])
        if len(stops) != group.row_count or offsets[-1] != start + extent.size:
            rows = self.header.get_row_range(group)
            raise DataError(
                f"{self.file.path}: page {extent.page_id} is corrupt: "
                f"its {group.row_count} records do not add up to its size (rows {rows.start} to {rows.stop - 1})"
            )
        return offsets

    def _scan_short_records(self, start: int, record_count: int) -> IndexArray:
        """Return the end offsets of `record_count` records from `start` on, or of those that are within the file."""
        data = np.frombuffer(self.file.get_memory_map(), np.uint8)
        stops = np.empty(min(record_count, len(data) // PREFIX_BYTES), np.int64)
        return stops[: scan_records(data, start, PREFIX_BYTES, stops)]

    def _scan_long_records(self, start: int, record_count: int) -> IndexArray:
        """Like `_scan_short_records`, but only the length prefixes are read from the disk."""
        stops = []
        with open_unbuffered_file(self.file.path) as handle:
            for _ in range(record_count):
                handle.seek(start)
                start += PREFIX_BYTES + int.from_bytes(handle.read(PREFIX_BYTES), "little")
                if start > self.file.size:
                    break
                stops.append(start)
        return np.array(stops, np.int64)
