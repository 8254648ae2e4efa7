"""Writing a set of shards, so that its rows read back in order and its header and page sizes suit its data.

Rows are first written to temporary data files with large pages. On commit, if those already have the rows and the sizes
that the shards need, they only get their headers; otherwise their rows are copied. So a large set is written once, and
a small one is rewritten with smaller pages.
"""

import itertools
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ...core.arguments import validate_integer
from ...core.errors import DataError
from ...storage.files import FileInfo
from ...storage.paths import is_directory, list_directory
from ..spans import ByteSpans
from .checksums import compute_digest, find_checksum_errors
from .encoding import EncodedRecords
from .header import HEADER_SIZE_LIMITS, MAX_SHARD_COUNT, PAGE_SIZE_LIMITS, PREFIX_BYTES, Header, LayoutSizes, SizeLimits
from .index import write_index
from .pages import PageWriter
from .sets import find_existing_files, get_shard_names, open_set
from .shard import Shard
from .staging import StagingArea

_DEFAULT_SIZES = LayoutSizes(header=1 << 22, page=1 << 23)
_MIN_ROWS_PER_PAGE = 16  # where possible, because half a row of space is wasted at the end of each page
_SMALL_SHARD_BYTES = 1 << 26  # up to this size, one page holds exactly a shard's records of one type
_MAX_TEMPORARY_FILE_BYTES = 1 << 30  # limits the extra disk space that copying the rows needs
_HEADER_BYTES_PER_ROW_GROUP = 450
_HEADER_BYTES_FOR_CHECKSUMS = 128
_ROWS_PER_CHUNK = 1 << 14
_FORBIDDEN_CHARACTERS = "\\/:*?\"<>|`&';"


@dataclass
class _ShardBytes:
    """The total sizes of a shard's blob and raw records, including their length prefixes."""

    blob: int = 0
    raw: int = 0


class SetWriter:
    """`requested_sizes` holds the sizes that the user chose, or 0. Larger ones are used if the rows need them."""

    def __init__(self, base_path: Path, shard_count: int, overwrite: bool, total_rows: int | None = None) -> None:
        base_name = base_path.name
        if base_name != base_name.strip(" ") or not set(base_name).isdisjoint(_FORBIDDEN_CHARACTERS):
            raise ValueError(
                "MindSpore cannot open a file whose name begins or ends with a space, "
                f"or contains any of {_FORBIDDEN_CHARACTERS}: {base_name!r}"
            )
        shard_count = validate_integer("the number of files", shard_count, 1, MAX_SHARD_COUNT)
        self._shard_names = get_shard_names(base_name, shard_count)
        for path in map(base_path.with_name, self._shard_names):
            if is_directory(path):
                raise IsADirectoryError(f"{path} is a directory; pass the path of a file in it")
        self.base_path = base_path
        self.requested_sizes = LayoutSizes(0, 0)
        self.row_count = 0
        self._overwrite = overwrite
        self._staging = StagingArea(base_path)
        self._existing_shards: list[Shard] = []  # only in an append
        self._shard_stops = [] if total_rows is None else list(itertools.accumulate(self._split_row_count(total_rows)))
        self._temporary_files: list[PageWriter] = []
        self._last_temporary_file_bytes = 0
        self._page_size = _DEFAULT_SIZES.page
        try:
            self._find_replaced_files()
        except FileExistsError:
            self.close()
            raise

    @classmethod
    def open_for_append(cls, path: Path) -> tuple[SetWriter, Header]:
        """Return a writer and the last shard's header. Rows are appended to that shard, so no row index changes."""
        base_path, shards = open_set(path)
        writer = cls(base_path, len(shards), overwrite=True)
        _, writer._existing_shards = open_set(path)  # again, now that the lock excludes other writers
        return writer, writer._existing_shards[-1].header

    def _find_replaced_files(self) -> list[Path]:
        """Return the files that publishing replaces. Raise `FileExistsError` if that needs `overwrite`."""
        if self._existing_shards:
            return [self.base_path.with_name(name) for name in list_directory(self._staging.output_directory)]
        existing_paths = find_existing_files(self.base_path, len(self._shard_names))
        if existing_paths and not self._overwrite:
            raise FileExistsError(f"{existing_paths[0]} exists; pass overwrite=True to replace it")
        return existing_paths

    def _split_row_count(self, total_rows: int) -> list[int]:
        """Return each shard's row count, for an even split."""
        shard_count = len(self._shard_names)
        return [len(range(shard_id, total_rows, shard_count)) for shard_id in range(shard_count)]

    def write_records(self, blob_records: EncodedRecords, raw_records: EncodedRecords) -> None:
        row_count = len(blob_records.sizes)
        shard_stops = (stop - self.row_count for stop in self._shard_stops)
        boundaries = {0, row_count, *(stop for stop in shard_stops if 0 < stop < row_count)}
        for start, stop in itertools.pairwise(sorted(boundaries)):
            self._write_to_temporary_file(blob_records.slice_rows(start, stop), raw_records.slice_rows(start, stop))

    def _write_to_temporary_file(self, blob_records: EncodedRecords, raw_records: EncodedRecords) -> None:
        self._update_page_size(int(max(blob_records.sizes.max(), raw_records.sizes.max())))
        if self._needs_new_temporary_file():
            path = self._staging.scratch_directory / str(len(self._temporary_files))
            sizes = LayoutSizes(self.requested_sizes.header or _DEFAULT_SIZES.header, self._page_size)
            self._temporary_files.append(PageWriter(path, sizes))
            self._last_temporary_file_bytes = 0
        self._temporary_files[-1].write_records(blob_records, raw_records)
        self.row_count += len(blob_records.sizes)
        self._last_temporary_file_bytes += int(blob_records.sizes.sum() + raw_records.sizes.sum())

    def _update_page_size(self, max_record_bytes: int) -> None:
        is_first_write = not self._temporary_files
        if is_first_write and self.requested_sizes.page:
            self._page_size = self.requested_sizes.page
        if max_record_bytes > self._page_size or (is_first_write and not self.requested_sizes.page):
            preferred_size = _align_size(_MIN_ROWS_PER_PAGE * max_record_bytes, PAGE_SIZE_LIMITS)
            self._page_size = max(self._page_size, preferred_size)

    def _needs_new_temporary_file(self) -> bool:
        if not self._temporary_files or self._temporary_files[-1].sizes.page != self._page_size:
            return True
        will_be_copied = self._existing_shards or (len(self._shard_names) > 1 and not self._shard_stops)
        if will_be_copied:
            return self._last_temporary_file_bytes > _MAX_TEMPORARY_FILE_BYTES
        return self.row_count in self._shard_stops

    def commit(self, header: Header) -> None:
        """Publish the set, with the schema, the index fields and the version of `header`."""
        header = replace(header, shard_addresses=self._shard_names)
        shards = [file.finish_shard(header) for file in self._temporary_files]
        if self._existing_shards:
            row_counts = [shard.header.row_count for shard in self._existing_shards]
            row_counts[-1] += self.row_count
        else:
            row_counts = self._split_row_count(self.row_count)
        if self._existing_shards or not self._has_final_layout(shards, row_counts):
            shards = self._rewrite_shards(header, shards, row_counts)
        first_shard_id = len(row_counts) - len(shards)
        for shard_id, shard in enumerate(shards, first_shard_id):
            self._finalize_shard(shard, shard_id)
        self._staging.publish(self._find_replaced_files())

    def close(self) -> None:
        """Discard everything that is not published."""
        self._staging.close()

    def _has_final_layout(self, shards: list[Shard], row_counts: list[int]) -> bool:
        """Return whether the temporary `shards` can be published without copying their rows."""
        headers = [replace(shard.header, shard_id=shard_id) for shard_id, shard in enumerate(shards)]
        if [header.row_count for header in headers] != row_counts or len({header.sizes for header in headers}) > 1:
            return False
        max_bytes = max(max(shard.count_bytes("blob"), shard.count_bytes("raw")) for shard in shards)
        are_sizes_suitable = max_bytes > _SMALL_SHARD_BYTES or all(self.requested_sizes)
        return are_sizes_suitable and all(len(header.to_bytes()) <= header.sizes.header for header in headers)

    def _rewrite_shards(self, header: Header, temporary_shards: list[Shard], row_counts: list[int]) -> list[Shard]:
        """Copy the rows to shards of suitable sizes. An append returns only the last shard, if no other changes."""
        existing_shards = self._existing_shards
        sources = [*existing_shards, *temporary_shards]
        shard_bytes, max_record_bytes = _measure_records(sources, row_counts)
        sizes = self._choose_sizes(header, shard_bytes, max_record_bytes)
        is_layout_unchanged = all(
            shard.header.sizes == sizes and list(shard.header.shard_addresses) == self._shard_names
            for shard in existing_shards
        )
        kept_count = len(existing_shards) - 1 if existing_shards and is_layout_unchanged else 0
        for shard in existing_shards[kept_count:]:
            _require_valid_checksums(shard)
        targets = [
            PageWriter(self._staging.scratch_directory / f"copy{index}", sizes, raw_page_first=totals.raw > totals.blob)
            for index, totals in enumerate(shard_bytes[kept_count:])
        ]
        chunks = _partition_records(self._consume_sources(sources[kept_count:]), row_counts[kept_count:])
        for target_index, blob_records, raw_records in chunks:
            targets[target_index].write_records(_to_encoded_records(blob_records), _to_encoded_records(raw_records))
        return [target.finish_shard(header) for target in targets]

    def _choose_sizes(self, header: Header, shard_bytes: list[_ShardBytes], max_record_bytes: int) -> LayoutSizes:
        # With the previous sizes, an append leaves all shards but the last unchanged.
        previous_sizes = self._existing_shards[0].header.sizes if len(self._existing_shards) > 1 else LayoutSizes(0, 0)
        single_page_size = max(max(totals.blob, totals.raw) for totals in shard_bytes)
        if self.requested_sizes.page:
            page_size = self.requested_sizes.page
        elif previous_sizes.page >= max_record_bytes:
            page_size = previous_sizes.page
        elif single_page_size <= _SMALL_SHARD_BYTES:
            page_size = single_page_size
        else:
            page_size = max(_DEFAULT_SIZES.page, _MIN_ROWS_PER_PAGE * max_record_bytes)
        page_size = _align_size(max(page_size, max_record_bytes), PAGE_SIZE_LIMITS)

        # Any two consecutive pages of one type together hold more than `page_size` bytes.
        max_shard_bytes = max(totals.blob + totals.raw for totals in shard_bytes)
        max_group_count = 1 + 2 * max_shard_bytes // page_size
        empty_header = replace(header, sizes=LayoutSizes(HEADER_SIZE_LIMITS.max, page_size), row_groups=())
        fixed_size = len(empty_header.to_bytes()) + _HEADER_BYTES_FOR_CHECKSUMS
        required_size = fixed_size + _HEADER_BYTES_PER_ROW_GROUP * max_group_count
        header_size = max(self.requested_sizes.header or previous_sizes.header, required_size)
        return LayoutSizes(_align_size(header_size, HEADER_SIZE_LIMITS), page_size)

    def _consume_sources(self, sources: list[Shard]) -> Iterator[Shard]:
        """Yield `sources`, and delete each temporary file as soon as its rows are copied."""
        for source in sources:
            yield source
            if Path(source.file.path).parent == self._staging.scratch_directory:
                source.file.unmap()
                os.remove(source.file.path)

    def _finalize_shard(self, shard: Shard, shard_id: int) -> None:
        """Write the header of `shard`, move it to the output directory, and write its index."""
        header = replace(shard.header, shard_id=shard_id)
        encoded = header.to_bytes()
        if len(encoded) > header.sizes.header:
            raise ValueError(f"{self.base_path}: the header needs {len(encoded)} bytes; use larger pages or more files")
        with open(shard.file.path, "rb+") as file:
            file.write(encoded)
            if header.checksum_table:
                file.seek(header.checksum_table.offset)
                file.write(compute_digest(encoded))
        output_path = self._staging.output_directory / self._shard_names[shard_id]
        os.rename(shard.file.path, output_path)
        write_index(Shard(FileInfo.from_path(output_path), header), output_path.name)


def _require_valid_checksums(shard: Shard) -> None:
    """Raise `DataError` if `shard` is corrupt, because a copy of its rows would get valid checksums."""
    if message := next(find_checksum_errors(shard), None):
        raise DataError(f"{message}; restore the file before appending to it")


def _align_size(size: int, limits: SizeLimits) -> int:
    """Round `size` up to a multiple of 4, and clamp it to `limits`."""
    aligned_size = size + -size % 4
    return min(max(aligned_size, limits.min), limits.max)


def _measure_records(sources: list[Shard], row_counts: list[int]) -> tuple[list[_ShardBytes], int]:
    """Return the total record sizes of each output shard, and the size of the largest record."""
    shard_bytes = [_ShardBytes() for _ in row_counts]
    max_record_bytes = 0
    for shard_index, blob_records, raw_records in _partition_records(sources, row_counts):
        blob_sizes = blob_records.sizes + PREFIX_BYTES
        raw_sizes = raw_records.sizes + PREFIX_BYTES
        shard_bytes[shard_index].blob += int(blob_sizes.sum())
        shard_bytes[shard_index].raw += int(raw_sizes.sum())
        max_record_bytes = max(max_record_bytes, int(blob_sizes.max()), int(raw_sizes.max()))
    return shard_bytes, max_record_bytes


def _partition_records(sources: Iterable[Shard], row_counts: list[int]) -> Iterator[tuple[int, ByteSpans, ByteSpans]]:
    """Yield the blob and raw records of `sources` in chunks, each with the index of its shard in `row_counts`."""
    shard_stops = np.cumsum(row_counts)
    next_row = 0
    for source in sources:
        for group in source.header.row_groups:
            blob_records = source.locate_records(group, "blob")
            raw_records = source.locate_records(group, "raw")
            start = 0
            while start < group.row_count:
                shard_index = int(shard_stops.searchsorted(next_row, "right"))
                chunk_size = min(group.row_count - start, shard_stops.item(shard_index) - next_row, _ROWS_PER_CHUNK)
                chunk = slice(start, start + chunk_size)
                yield shard_index, blob_records.take_rows(chunk), raw_records.take_rows(chunk)
                start += chunk_size
                next_row += chunk_size


def _to_encoded_records(records: ByteSpans) -> EncodedRecords:
    prefixed = records.get_subspans(-PREFIX_BYTES, records.sizes + PREFIX_BYTES)
    return EncodedRecords(prefixed.get_views(), prefixed.sizes)
