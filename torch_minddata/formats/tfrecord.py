"""The framing, the checksums and the compression of TFRecord files."""

import gzip
import itertools
import zlib
from collections import OrderedDict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..core.arrays import IndexArray
from ..core.errors import DataError, raise_for_invalid_rows
from ..core.extras import import_extra
from ..storage.files import FileInfo, open_file, open_gzip_file
from ..storage.spooling import spool_chunks
from .spans import Buffer, ByteSpans
lazy from ..kernels.cpu.spans import scan_records

_LENGTH_BYTES = 8
_HEADER_BYTES = 12  # the payload's length, and the checksum of that length
_FOOTER_BYTES = 4  # the payload's checksum
_COMPRESSION_BY_FIRST_BYTE = {b"\x1f": "GZIP", b"\x78": "ZLIB"}

_CHUNK_BYTES = 1 << 20
_RECORDS_PER_SCAN = 1 << 14
_MAX_CACHE_MEMORY_BYTES = 1 << 28  # further decompressed data is held in temporary files
# The index and each record that is read must fit in memory. These limits apply to a small compressed file, and grow
# with its size, so that only a file that consists almost entirely of repetitions exceeds them.
_MIN_RECORD_COUNT_LIMIT = 1 << 23
_MAX_RECORDS_PER_COMPRESSED_BYTE = 4
_MIN_RECORD_SIZE_LIMIT = 1 << 27
_MAX_RECORD_BYTES_PER_COMPRESSED_BYTE = 64


def _iter_gzip_chunks(path: str) -> Iterator[bytes]:
    with open_gzip_file(path) as file:
        while chunk := file.read(_CHUNK_BYTES):
            yield chunk


def _iter_zlib_chunks(path: str) -> Iterator[bytes]:
    decompressor = zlib.decompressobj()
    with open_file(path) as file:
        while not decompressor.eof:
            compressed = decompressor.unconsumed_tail or file.read(_CHUNK_BYTES)
            chunk = decompressor.decompress(compressed, _CHUNK_BYTES)
            if chunk:
                yield chunk
            elif not compressed and not decompressor.eof:
                raise EOFError("it ends before the end-of-stream marker")
        if decompressor.unused_data or file.read(1):
            raise zlib.error("data follows the end-of-stream marker")


_DECOMPRESSORS = {"GZIP": _iter_gzip_chunks, "ZLIB": _iter_zlib_chunks}


@dataclass(frozen=True)
class TFRecordFile(FileInfo):
    compression: str = ""

    def decompress_contents(self, max_memory_bytes: int) -> Buffer:
        """Return the decompressed file. If it is larger than `max_memory_bytes`, it is held in a temporary file."""
        chunks = self._iter_decompressed_chunks()
        first_chunk = next(chunks, b"")
        self._validate_first_header(first_chunk)
        return spool_chunks(itertools.chain([first_chunk], chunks), max_memory_bytes)

    def _iter_decompressed_chunks(self) -> Iterator[bytes]:
        try:
            yield from _DECOMPRESSORS[self.compression](self.path)
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise DataError(f"{self.path}: not a complete {self.compression} file: {error}") from None

    def _validate_first_header(self, contents: Buffer) -> None:
        if len(contents) and not _has_valid_header(contents):
            compression = _COMPRESSION_BY_FIRST_BYTE.get(bytes(contents[:1]))
            hint = f"; if it is compressed, pass compression_type={compression!r}" if compression else ""
            raise DataError(f"{self.path}: not a TFRecord file{hint}")

    def find_record_offsets(self, contents: Buffer) -> IndexArray:
        """Return the offset of each record in `contents`, followed by the end offset of the last record."""
        self._validate_first_header(contents)
        data = np.frombuffer(contents, np.uint8)
        max_record_count = max(_MIN_RECORD_COUNT_LIMIT, _MAX_RECORDS_PER_COMPRESSED_BYTE * self.size)
        offset_chunks = [np.zeros(1, np.int64)]
        record_count = 0
        while (offset := offset_chunks[-1].item(-1)) < len(data):
            stops = np.empty(_RECORDS_PER_SCAN, np.int64)
            found_count = scan_records(data, offset, _HEADER_BYTES + _FOOTER_BYTES, stops)
            if not found_count:
                raise DataError(f"{self.path}: the file is truncated or corrupt in record {record_count}")
            record_count += found_count
            if record_count > max_record_count:
                raise self._make_expansion_error(f"more than {max_record_count} records")
            offset_chunks.append(stops[:found_count])
        record_offsets = np.concatenate(offset_chunks)
        largest_size = np.diff(record_offsets).max(initial=0)
        if largest_size > max(_MIN_RECORD_SIZE_LIMIT, _MAX_RECORD_BYTES_PER_COMPRESSED_BYTE * self.size):
            raise self._make_expansion_error(f"a record of {largest_size} bytes")
        return record_offsets

    def _make_expansion_error(self, description: str) -> DataError:
        return DataError(
            f"{self.path}: its {self.size} bytes decompress to {description}, which could exhaust memory; if the file "
            "is valid, decompress it and omit compression_type"
        )


class DecompressionCache(OrderedDict[TFRecordFile, Buffer]):
    """An LRU cache of the contents of compressed files. It is pickled empty."""

    def __init__(self, max_files: int | None = None) -> None:
        super().__init__()
        self.max_files = max_files
        self._memory_bytes = 0

    def get_contents(self, file: TFRecordFile) -> Buffer:
        """Return the file's memory map, or its decompressed bytes."""
        if not file.size:
            return b""
        if not file.compression:
            return file.get_memory_map()
        file.check_unchanged()
        contents = self.pop(file, None)
        if contents is None:
            contents = file.decompress_contents(_MAX_CACHE_MEMORY_BYTES - self._memory_bytes)
            self._memory_bytes += _count_memory_bytes(contents)
        self[file] = contents
        if self.max_files is not None and len(self) > self.max_files:
            _, evicted_contents = self.popitem(last=False)
            self._memory_bytes -= _count_memory_bytes(evicted_contents)
        return contents

    def __reduce__(self) -> tuple[Any, ...]:
        return DecompressionCache, (self.max_files,)


def _count_memory_bytes(contents: Buffer) -> int:
    """Return the size of `contents`, or 0 for the memory map of a temporary file."""
    return len(contents) if isinstance(contents, bytes) else 0


def _has_valid_header(contents: Any) -> bool:
    if len(contents) < _HEADER_BYTES:
        return False
    (checksum,) = _compute_masked_crcs([bytes(contents[:_LENGTH_BYTES])])
    return checksum == int.from_bytes(contents[_LENGTH_BYTES:_HEADER_BYTES], "little")


def _compute_masked_crcs(payloads: Iterable[bytes]) -> np.ndarray:
    compute_crc = import_extra("google_crc32c", "tfrecord").value
    crcs = np.fromiter(map(compute_crc, payloads), np.uint32)
    return (crcs >> 15 | crcs << 17) + np.uint32(0xA282EAD8)


def verify_payloads(records: ByteSpans) -> ByteSpans:
    """Return the payloads of `records`, which include header and footer. Raise `RowError` for a wrong checksum."""
    payload_sizes = records.sizes - _HEADER_BYTES - _FOOTER_BYTES
    payloads = records.get_subspans(_HEADER_BYTES, payload_sizes)
    stored_crcs = records.get_subspans(_HEADER_BYTES + payload_sizes, payload_sizes).read_integers("<u4")
    raise_for_invalid_rows(_compute_masked_crcs(payloads.iter_bytes()) != stored_crcs, "its checksum is wrong")
    return payloads
