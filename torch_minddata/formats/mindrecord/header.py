"""The header of a data file: its schema, the shards of its set, and the locations of its row groups."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, BinaryIO, NamedTuple

from ...core.arguments import validate_choice, validate_integer
from ...core.errors import DataError
from ...storage.files import FileInfo, open_file
from .schema import RecordSchema


class SizeLimits(NamedTuple):
    min: int
    max: int


PREFIX_BYTES = 8  # the length prefix of the header and of each record
HEADER_SIZE_LIMITS = SizeLimits(1 << 14, 1 << 27)
PAGE_SIZE_LIMITS = SizeLimits(1 << 15, 1 << 28)
MAX_SHARD_COUNT = 1000
CHECKSUM_VERSION = 1
_CHECKSUM_KEY = "torch_minddata_checksums"  # MindSpore ignores it, and drops it when it appends
_ENCRYPTION_TRAILER = b"ENCRYPT"


class LayoutSizes(NamedTuple):
    """The bytes that a data file reserves for its header and for each page."""

    header: int
    page: int


class PageExtent(NamedTuple):
    """The byte range of consecutive records in a page."""

    page_id: int
    offset: int
    size: int

    def get_file_offset(self, sizes: LayoutSizes) -> int:
        return sizes.header + self.page_id * sizes.page + self.offset


class RowGroup(NamedTuple):
    """The rows of one blob page, with the extents of their blob and raw records."""

    row_count: int
    blob: PageExtent
    raw: PageExtent


class ChecksumTable(NamedTuple):
    """The format version and the byte range of a data file's checksums."""

    version: int
    offset: int
    size: int


@dataclass(frozen=True)
class Header:
    schema: RecordSchema
    index_fields: tuple[str, ...] = ()
    version: str = "3.0"
    sizes: LayoutSizes = LayoutSizes(0, 0)  # noqa: RUF009
    row_groups: Sequence[RowGroup] = ()
    shard_addresses: Sequence[str] = ()
    shard_id: int = 0
    checksum_table: ChecksumTable | None = None

    @property
    def row_count(self) -> int:
        return sum(group.row_count for group in self.row_groups)

    @property
    def is_compressed(self) -> bool:
        """Whether the integer arrays of the file are compressed."""
        return self.version == "3.0"

    def get_row_range(self, group: RowGroup) -> range:
        """Return the indices of the rows of `group` within the file."""
        previous_groups = self.row_groups[: self.row_groups.index(group)]
        start = sum(previous.row_count for previous in previous_groups)
        return range(start, start + group.row_count)

    def to_bytes(self) -> bytes:
        content: dict[str, Any] = {
            "header_size": self.sizes.header,
            "index_fields": [{"index_field": name, "schema_id": 0} for name in self.index_fields] or None,
            "page": self._build_page_entries() or None,
            "page_size": self.sizes.page,
            "compression_size": 0,
            "schema": [self.schema.to_json()],
            "shard_addresses": list(self.shard_addresses),
            "shard_id": self.shard_id,
            "statistics": None,
            "version": self.version,
        }
        if self.checksum_table:
            content[_CHECKSUM_KEY] = self.checksum_table._asdict()
        encoded = json.dumps(content, separators=(",", ":"), ensure_ascii=False).encode()
        return len(encoded).to_bytes(PREFIX_BYTES, "little") + encoded

    def _build_page_entries(self) -> list[dict[str, Any]]:
        pages: dict[int, dict[str, Any]] = {}

        def add_extent(extent: PageExtent, page_type: str, page_type_id: int, row_ids: range, group_id: int) -> None:
            new_page = {"page_id": extent.page_id, "page_type_id": page_type_id, "row_group_ids": []}
            page = pages.setdefault(extent.page_id, new_page)
            page.update(page_type=page_type, page_size=extent.offset + extent.size, shard_id=self.shard_id)
            page.update(start_row_id=row_ids.start, end_row_id=row_ids.stop)
            page["row_group_ids"].append({"id": group_id, "offset": extent.offset})

        start_row_id = 0
        for group_id, group in enumerate(self.row_groups):
            row_ids = range(start_row_id, start_row_id + group.row_count)
            add_extent(group.blob, "BLOB_DATA", page_type_id=group_id, row_ids=row_ids, group_id=0)
            raw_page_count = len(pages) - (group_id + 1)
            add_extent(group.raw, "RAW_DATA", page_type_id=raw_page_count, row_ids=range(0), group_id=group_id)
            start_row_id = row_ids.stop
        return [pages[page_id] for page_id in range(len(pages))]


def read_header(file: FileInfo) -> Header:
    encoded = _read_header_bytes(file)
    try:
        header = _parse_header(json.loads(encoded))
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise DataError(f"{file.path}: the MindRecord header cannot be read: {cause}") from None
    extents = (extent for group in header.row_groups for extent in (group.blob, group.raw))
    data_end = max((extent.get_file_offset(header.sizes) + extent.size for extent in extents), default=0)
    if data_end > file.size:
        raise DataError(f"{file.path}: the file is truncated: it has {file.size} bytes, but its rows end at {data_end}")
    table = header.checksum_table
    if table and table.offset + table.size > file.size:
        raise DataError(f"{file.path}: the file is truncated in its checksums, at byte {file.size}")
    return header


def _read_header_bytes(file: FileInfo) -> bytes:
    with open_file(file.path) as handle:
        length = int.from_bytes(handle.read(PREFIX_BYTES), "little")
        if not 0 < length < HEADER_SIZE_LIMITS.max or handle.peek(1)[:1] != b"{":
            raise DataError(f"{file.path}: {_describe_invalid_file(handle, file.size)}")
        header_end = PREFIX_BYTES + length
        if header_end > file.size:
            raise DataError(f"{file.path}: the file is truncated in its header, at byte {file.size} of {header_end}")
        return handle.read(length)


def _describe_invalid_file(handle: BinaryIO, file_size: int) -> str:
    handle.seek(0)
    first_bytes = handle.read(16)
    handle.seek(max(0, file_size - len(_ENCRYPTION_TRAILER)))
    if handle.read() == _ENCRYPTION_TRAILER:
        return "the file is encrypted, which is not supported; decrypt it with MindSpore and its key"
    if first_bytes.startswith(b"SQLite format 3"):
        return "this is the index of a MindRecord file; pass the data file, whose name has no .db suffix"
    if not first_bytes.strip(b"\0"):
        return "the file has no header: it is empty, or its writer never committed"
    return f"not a MindRecord file: it begins with {first_bytes!r}"


def _parse_header(content: dict[str, Any]) -> Header:
    version = validate_choice("the version", content["version"], ("2.0", "3.0"))
    (schema_entry,) = content["schema"]
    schema = RecordSchema.parse(schema_entry["schema"], schema_entry.get("desc") or "")
    sizes = LayoutSizes(
        header=validate_integer("header_size", content["header_size"], 1, PAGE_SIZE_LIMITS.max),
        page=validate_integer("page_size", content["page_size"], 1, PAGE_SIZE_LIMITS.max),
    )
    shard_addresses = content["shard_addresses"]
    if not isinstance(shard_addresses, list) or set(map(type, shard_addresses)) != {str}:
        raise ValueError("shard_addresses is not a list of file names")
    index_fields = tuple(str(field["index_field"]) for field in content.get("index_fields") or ())
    shard_id = validate_integer("shard_id", content["shard_id"], 0)
    row_groups = _parse_row_groups(content["page"] or [], sizes)
    checksum_table = _parse_checksum_table(content[_CHECKSUM_KEY]) if _CHECKSUM_KEY in content else None
    return Header(schema, index_fields, version, sizes, row_groups, shard_addresses, shard_id, checksum_table)


def _parse_checksum_table(entry: dict[str, Any]) -> ChecksumTable:
    return ChecksumTable(*(validate_integer(f"the checksum {key}", entry[key], 0) for key in ChecksumTable._fields))


def _parse_row_groups(pages: list[dict[str, Any]], sizes: LayoutSizes) -> list[RowGroup]:
    # The keys are row group IDs.
    row_counts: dict[int, int] = {}
    blob_extents: dict[int, PageExtent] = {}
    raw_extents: dict[int, PageExtent] = {}
    start_row_id = 0
    for page_id, page in enumerate(pages):
        used_bytes = validate_integer(f"the size of page {page_id}", page["page_size"], 0, sizes.page)
        if page["page_id"] != page_id:
            raise ValueError(f"page {page_id} is missing")
        if validate_choice("page_type", page["page_type"], ("BLOB_DATA", "RAW_DATA")) == "RAW_DATA":
            raw_extents |= _parse_raw_extents(page, page_id, used_bytes)
            continue
        group_id = page["page_type_id"]
        if page["start_row_id"] != start_row_id or group_id in blob_extents:
            raise ValueError(f"page {page_id} does not begin a new row group at row {start_row_id}")
        max_row_id = start_row_id + used_bytes // PREFIX_BYTES
        end_row_id = validate_integer(f"end_row_id of page {page_id}", page["end_row_id"], start_row_id, max_row_id)
        row_counts[group_id] = end_row_id - start_row_id
        blob_extents[group_id] = PageExtent(page_id, 0, used_bytes)
        start_row_id = end_row_id
    if blob_extents.keys() != raw_extents.keys():
        raise ValueError("its blob pages and raw pages hold different row groups")
    return [
        RowGroup(row_count, blob_extents[group_id], raw_extents[group_id])
        for group_id, row_count in row_counts.items()
        if row_count
    ]


def _parse_raw_extents(page: dict[str, Any], page_id: int, used_bytes: int) -> dict[int, PageExtent]:
    """Return the extent of each row group of a raw page, by its ID. It ends where the next one begins."""
    group_starts = sorted(
        (validate_integer("offset", group["offset"], 0, used_bytes), group["id"]) for group in page["row_group_ids"]
    )
    offsets = [start for start, _ in group_starts] + [used_bytes]
    return {
        group_id: PageExtent(page_id, start, stop - start)
        for (start, group_id), stop in zip(group_starts, offsets[1:], strict=True)
    }
