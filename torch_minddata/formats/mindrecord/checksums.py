"""The checksum table of a data file, which only `torch-minddata check` and an append read.

It follows the last record, where MindSpore does not read, and the header has its location. In version 1, each entry is
a 64-bit XXH3 digest, big-endian. The first is that of the header, with its length prefix. Then come, for each row
group, those of its blob records and those of its raw records, in blocks of 128 KiB. The last block of each is shorter.
"""

from collections.abc import Iterator

lazy import xxhash

from ...core.errors import DataError
from ..spans import Buffer
from .header import CHECKSUM_VERSION, PREFIX_BYTES, ChecksumTable, RowGroup
from .shard import RecordType, Shard

DIGEST_BYTES = 8
_BLOCK_BYTES = 1 << 17
_RECORD_TYPES: tuple[RecordType, ...] = ("blob", "raw")


def compute_digest(data: Buffer) -> bytes:
    return xxhash.xxh3_64_digest(data)


class BlockHasher:
    """Computes the digest of each block of an extent, whose bytes may arrive in parts of any size."""

    def __init__(self) -> None:
        self._complete_digests = bytearray()
        self._block_hash = xxhash.xxh3_64()
        self._block_size = 0

    def update(self, data: memoryview) -> None:
        while data:
            part = data[: _BLOCK_BYTES - self._block_size]
            data = data[len(part) :]
            self._block_hash.update(part)
            self._block_size += len(part)
            if self._block_size == _BLOCK_BYTES:
                self._complete_digests += self._block_hash.digest()
                self._block_hash.reset()
                self._block_size = 0

    def get_digests(self) -> bytes:
        last_digest = self._block_hash.digest() if self._block_size else b""
        return bytes(self._complete_digests) + last_digest


def can_verify_checksums(shard: Shard) -> bool:
    table = shard.header.checksum_table
    return table is not None and table.version == CHECKSUM_VERSION


def find_checksum_errors(shard: Shard) -> Iterator[str]:
    """Yield a message for each range of rows whose checksums are wrong. Yield none unless `can_verify_checksums`."""
    table = shard.header.checksum_table
    if table is None or not can_verify_checksums(shard):
        return
    contents = shard.file.get_memory_map()
    stored_digests = _iter_stored_digests(contents, table)
    header_size = PREFIX_BYTES + int.from_bytes(contents[:PREFIX_BYTES], "little")
    if compute_digest(contents[:header_size]) != next(stored_digests, None):
        yield f"{shard.file.path}: the checksum of the header is wrong, so the file is corrupt or was edited"
    corrupt_ranges = []
    for group in shard.header.row_groups:
        for record_type in _RECORD_TYPES:
            extent = getattr(group, record_type)
            start = extent.get_file_offset(shard.header.sizes)
            stop = start + extent.size
            blocks = (range(offset, min(offset + _BLOCK_BYTES, stop)) for offset in range(start, stop, _BLOCK_BYTES))
            corrupt_blocks = [
                block
                for block in blocks
                if compute_digest(contents[block.start : block.stop]) != next(stored_digests, None)
            ]
            if corrupt_blocks:
                corrupt_ranges += _find_row_ranges(shard, group, record_type, corrupt_blocks)
    for rows in _merge_ranges(corrupt_ranges):
        location = f"row {rows.start}" if len(rows) == 1 else f"rows {rows.start} to {rows.stop - 1}"
        yield f"{shard.file.path}, {location}: the checksum is wrong, so the file is corrupt there"


def _iter_stored_digests(contents: memoryview, table: ChecksumTable) -> Iterator[bytes]:
    for offset in range(table.offset, table.offset + table.size, DIGEST_BYTES):
        yield bytes(contents[offset : offset + DIGEST_BYTES])


def _find_row_ranges(shard: Shard, group: RowGroup, record_type: RecordType, blocks: list[range]) -> list[range]:
    """Return the indices of the rows that have bytes in each of `blocks`, which are ranges of file offsets."""
    group_rows = shard.header.get_row_range(group)
    try:
        records = shard.locate_records(group, record_type)
    except DataError:  # a length prefix is corrupt
        return [group_rows]
    stops = records.starts + records.sizes
    return [
        group_rows[stops.searchsorted(block.start, "right") : stops.searchsorted(block.stop) + 1] for block in blocks
    ]


def _merge_ranges(ranges: list[range]) -> list[range]:
    """Return the union of `ranges`, as sorted ranges that neither overlap nor touch."""
    merged: list[range] = []
    for current in sorted(ranges, key=lambda rows: rows.start):
        if merged and current.start <= merged[-1].stop:
            merged[-1] = range(merged[-1].start, max(merged[-1].stop, current.stop))
        else:
            merged.append(current)
    return merged
