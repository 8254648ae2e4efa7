"""Writing records to the pages of one data file."""

import io
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Any

from ...storage.files import FileInfo
from .checksums import DIGEST_BYTES, BlockHasher
from .encoding import EncodedRecords
from .header import CHECKSUM_VERSION, ChecksumTable, Header, LayoutSizes, PageExtent, RowGroup
from .shard import Shard

_BUFFER_BYTES = 1 << 20


class _HashingFile(io.FileIO):
    """Passes what it writes to `hasher`. Below a buffer, it hashes large parts while they are in the CPU cache."""

    hasher: BlockHasher

    def write(self, data: Any, /) -> int:
        byte_count = super().write(data)
        self.hasher.update(memoryview(data)[:byte_count])
        return byte_count


class PageWriter:
    """Writes blob and raw records directly to their pages. A row group ends when either of its two pages is full.

    The last page is not padded, so a file of two pages is smallest if the fuller one is first: see `raw_page_first`.
    """

    def __init__(self, path: Path, sizes: LayoutSizes, raw_page_first: bool = False) -> None:
        path.touch()
        self.sizes = sizes
        self._path = path
        self._raw_page_first = raw_page_first
        self._page_count = 0
        self._row_groups: list[RowGroup] = []
        self._hashers: defaultdict[int, BlockHasher] = defaultdict(BlockHasher)  # by the file offset of an extent

    def write_records(self, blob_records: EncodedRecords, raw_records: EncodedRecords) -> None:
        """Append rows. No record may be larger than a page."""
        with io.BufferedWriter(_HashingFile(self._path, "r+"), _BUFFER_BYTES) as file:
            while pending_count := len(blob_records.sizes):
                row_count = self._count_fitting_rows(blob_records, raw_records)
                if not row_count:
                    self._begin_row_group(raw_records.sizes.item(0))
                    continue
                group = self._row_groups[-1]
                blob_extent = self._extend_extent(file, group.blob, blob_records.slice_rows(0, row_count))
                raw_extent = self._extend_extent(file, group.raw, raw_records.slice_rows(0, row_count))
                self._row_groups[-1] = RowGroup(group.row_count + row_count, blob_extent, raw_extent)
                blob_records = blob_records.slice_rows(row_count, pending_count)
                raw_records = raw_records.slice_rows(row_count, pending_count)

    def _extend_extent(
        self, file: io.BufferedWriter[_HashingFile], extent: PageExtent, records: EncodedRecords
    ) -> PageExtent:
        """Write `records` at the end of `extent`, and return the extent that includes them."""
        extent_offset = extent.get_file_offset(self.sizes)
        file.raw.hasher = self._hashers[extent_offset]
        file.seek(extent_offset + extent.size)
        file.writelines(records.fragments)
        file.flush()
        return extent._replace(size=extent.size + int(records.sizes.sum()))

    def _count_free_bytes(self, extent: PageExtent) -> int:
        return self.sizes.page - extent.offset - extent.size

    def _count_fitting_rows(self, blob_records: EncodedRecords, raw_records: EncodedRecords) -> int:
        """Return how many of the leading rows fit in the last row group."""
        if not self._row_groups:
            return 0
        group = self._row_groups[-1]
        blob_count = blob_records.sizes.cumsum().searchsorted(self._count_free_bytes(group.blob), "right")
        raw_count = raw_records.sizes.cumsum().searchsorted(self._count_free_bytes(group.raw), "right")
        return int(min(blob_count, raw_count))

    def _begin_row_group(self, first_raw_record_bytes: int) -> None:
        previous = self._row_groups[-1].raw if self._row_groups else None
        if previous is not None and self._count_free_bytes(previous) >= first_raw_record_bytes:
            blob_extent = self._allocate_page()
            raw_extent = PageExtent(previous.page_id, previous.offset + previous.size, 0)
        elif self._raw_page_first:
            raw_extent = self._allocate_page()
            blob_extent = self._allocate_page()
        else:
            blob_extent = self._allocate_page()
            raw_extent = self._allocate_page()
        self._row_groups.append(RowGroup(0, blob_extent, raw_extent))

    def _allocate_page(self) -> PageExtent:
        self._page_count += 1
        return PageExtent(self._page_count - 1, 0, 0)

    def finish_shard(self, header: Header) -> Shard:
        """Write the checksums of the rows, and return the shard. Its header is not in the file yet."""
        checksum_table = self._write_checksums() if self._row_groups else None
        header = replace(header, sizes=self.sizes, row_groups=self._row_groups, checksum_table=checksum_table)
        return Shard(FileInfo.from_path(self._path), header)

    def _write_checksums(self) -> ChecksumTable:
        digests = [bytes(DIGEST_BYTES)]  # reserved for that of the header
        for group in self._row_groups:
            for extent in (group.blob, group.raw):
                digests.append(self._hashers[extent.get_file_offset(self.sizes)].get_digests())
        with open(self._path, "ab") as file:
            offset = file.tell()
            size = file.write(b"".join(digests))
        return ChecksumTable(CHECKSUM_VERSION, offset, size)
