"""Scanning one file of text records, plain or gzip, and reading byte ranges of it."""

import gzip
import os
import threading
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from io import BufferedIOBase

import numpy as np

from ...core.errors import DataError, ParseError, RowError
from ...storage.files import FileInfo, open_file, open_gzip_file
from ...storage.paths import PathLike
from .lines import BOM, LF, TERMINATOR, RecordFormat, Records, RecordSyntax, decode_utf8
from .transcoding import normalize_encoding, transcode_to_utf8

MAX_RECORD_BYTES = 1 << 28
MAX_RECORD_SPECIAL_BYTES = 1 << 22  # each takes up to 33 bytes of memory while it is parsed
_CHUNK_BYTES = 1 << 20
_SMALL_CHUNK_BYTES = 1 << 16
_MAX_IDLE_HANDLES = 32
_GZIP_MAGIC = b"\x1f\x8b"
_ASSUMED_COMPRESSION_RATIO = 8


class MalformedFileError(DataError):
    """Reports the first malformed record of a file. `iter_problems` yields a message for every invalid record."""

    iter_problems: Callable[[], Iterator[str]]


@dataclass(frozen=True)
class TextFile(FileInfo):
    """All offsets are byte offsets in the text after decompression and transcoding to UTF-8."""

    encoding: str = "utf-8"

    @classmethod
    def from_encoded_path(cls, path: PathLike, encoding: str) -> TextFile:
        return replace(cls.from_path(path), encoding=normalize_encoding(encoding))

    @property
    def is_compressed(self) -> bool:
        return self.path.lower().endswith(".gz")

    @property
    def is_sequential(self) -> bool:
        """Whether seeking to an offset requires reading everything before it."""
        return self.is_compressed or self.encoding != "utf-8"

    @property
    def estimated_text_bytes(self) -> int:
        """The chunks of a stream depend on this, and so do stored states."""
        return self.size * _ASSUMED_COMPRESSION_RATIO if self.is_compressed else self.size

    def open_unchecked(self) -> BufferedIOBase:
        """Like `open`, but without change detection and error translation. The caller closes the result."""
        handle = open_gzip_file(self.path) if self.is_compressed else open_file(self.path)
        return transcode_to_utf8(handle, self.encoding, self.path)

    @contextmanager
    def open(self) -> Iterator[BufferedIOBase]:
        self.check_unchanged()
        with self.translate_errors(), self.open_unchecked() as handle:
            yield handle

    @contextmanager
    def translate_errors(self, base_offset: int = 0) -> Iterator[None]:
        """Convert decompression errors, and parse errors in a buffer that starts at `base_offset`, into `DataError`."""
        try:
            yield
        except ParseError as error:
            raise DataError(f"{self.locate(base_offset + error.offset)}: {error}") from None
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise DataError(f"{self.path}: not a complete gzip file: {error}") from None

    def locate(self, offset: int) -> str:
        """Return the path and the line number of `offset`. This reads the file up to it, so use it only for errors."""
        lf_count = 0
        cr_count = 0
        remaining_bytes = offset
        with self.open() as handle:
            while remaining_bytes > 0 and (chunk := handle.read(min(remaining_bytes, _CHUNK_BYTES))):
                lf_count += chunk.count(b"\n")
                cr_count += chunk.count(b"\r")
                remaining_bytes -= len(chunk)
        return f"{self.path}, line {(lf_count or cr_count) + 1}"

    def iter_prefixes(self, syntax: RecordSyntax) -> Iterator[tuple[int, bytes, bool]]:
        """Yield `(base_offset, prefix, at_eof)` for increasingly long prefixes of the text, excluding a BOM."""
        with self.open() as handle:
            data = b""
            at_eof = False
            while not at_eof:
                data, at_eof = self._extend_buffer(data, handle, syntax, _SMALL_CHUNK_BYTES, base_offset=0)
                bom_size = len(BOM) if data.startswith(BOM) else 0
                yield bom_size, data[bom_size:], at_eof

    def _extend_buffer(
        self, data: bytes, handle: BufferedIOBase, syntax: RecordSyntax, min_size: int, base_offset: int
    ) -> tuple[bytes, bool]:
        """Return the incomplete record `data` plus the next bytes, and whether the file has ended.

        If it has, `TERMINATOR` is appended. The buffer doubles, so that a long record is parsed only a few times.
        """
        self._check_record_limits(data, syntax, base_offset)
        size = max(min_size, min(len(data), MAX_RECORD_BYTES - len(data)))
        chunks, at_eof = _read_chunks(handle, size, syntax)
        is_first_chunk = not base_offset and not data
        if is_first_chunk and chunks[0].startswith(_GZIP_MAGIC):
            raise DataError(f"{self.path}: the file is gzip-compressed; give it a name that ends in .gz")
        terminator = TERMINATOR if at_eof else b""
        return b"".join([data, *chunks, terminator]), at_eof

    def _check_record_limits(self, data: bytes, syntax: RecordSyntax, base_offset: int) -> None:
        if len(data) > MAX_RECORD_BYTES:
            problem = f"a record is longer than the limit of {MAX_RECORD_BYTES >> 20} MiB"
        elif len(data) > MAX_RECORD_SPECIAL_BYTES and _count_special_bytes(data, syntax) > MAX_RECORD_SPECIAL_BYTES:
            problem = f"a record exceeds the limit of {MAX_RECORD_SPECIAL_BYTES:,} delimiters, quotes and line breaks"
        else:
            return
        raise DataError(f"{self.locate(base_offset)}: {problem}{syntax.incomplete_record_hint}")

    def _find_first_row_offset(self, record_format: RecordFormat) -> int | None:
        """Return the offset after the header, or None if the file lacks even its header."""
        for base_offset, data, at_eof in self.iter_prefixes(record_format.syntax):
            with self.translate_errors(base_offset):
                header_end = record_format.skip_header(data, at_eof)
            if header_end is not None:
                text_size = len(data) - len(TERMINATOR) if at_eof else len(data)
                return base_offset + min(header_end, text_size)
            if at_eof:
                self._parse_chunk(record_format, data, base_offset, at_eof)  # raises for an unterminated header
        return None

    def scan(self, record_format: RecordFormat) -> Iterator[tuple[int, Records]]:
        """Parse and validate the whole file in constant memory. Yield the offset and the records of each chunk."""
        base_offset = self._find_first_row_offset(record_format)
        if base_offset is None:
            return
        with self.open() as handle:
            handle.seek(base_offset)
            data = b""
            at_eof = False
            while not at_eof:
                data, at_eof = self._extend_buffer(data, handle, record_format.syntax, _CHUNK_BYTES, base_offset)
                records = self._parse_chunk(record_format, data, base_offset, at_eof)
                yield base_offset, records
                base_offset += records.end
                data = data[records.end :]

    def load_records(self, record_format: RecordFormat) -> tuple[int, Records]:
        """Like `scan`, but parse a small file as a single chunk."""
        base_offset = self._find_first_row_offset(record_format) or 0
        with self.open() as handle:
            handle.seek(base_offset)
            data = handle.read() + TERMINATOR
            return base_offset, self._parse_chunk(record_format, data, base_offset, at_eof=True)

    def _parse_chunk(self, record_format: RecordFormat, data: bytes, base_offset: int, at_eof: bool) -> Records:
        try:
            return _parse_records(record_format, data, at_eof)
        except ParseError as error:
            file_error = MalformedFileError(f"{self.locate(base_offset + error.offset)}: {error}")
            file_error.iter_problems = partial(self.iter_problems, record_format)
            raise file_error from None

    def iter_problems(self, record_format: RecordFormat) -> Iterator[str]:
        """Yield a message for each invalid record. After a malformed record, parsing resumes at the next line."""
        base_offset = self._find_first_row_offset(record_format)
        if base_offset is None:
            return
        with self.open() as handle:
            base_line_number = 1 + handle.read(base_offset).count(LF)
            data = b""
            at_eof = False
            while data or not at_eof:
                errors, resume_offset = _collect_errors(record_format, data, at_eof)
                for offset, error in errors:
                    line_number = base_line_number + data.count(LF, 0, offset)
                    yield f"{self.path}, line {line_number}: {error}"
                base_line_number += data.count(LF, 0, resume_offset)
                base_offset += resume_offset
                data = data[resume_offset:]
                if not errors and not at_eof:
                    data, at_eof = self._extend_buffer(
                        data, handle, record_format.syntax, _SMALL_CHUNK_BYTES, base_offset
                    )

    def read_ranges(self, ranges: list[tuple[int, int]], output: memoryview) -> int:
        """Write the ascending byte `ranges` to `output`, each with `TERMINATOR`, and return the number of bytes.

        The last range may extend past EOF.
        """
        if not self.is_sequential:
            with self.open() as handle:
                return _read_ranges(handle, ranges, output)
        self.check_unchanged()
        with self.translate_errors():
            first_offset = ranges[0][0]
            handle = _handle_pool.acquire_handle(self, first_offset)
            try:
                byte_count = _read_ranges(handle, ranges, output)
                _handle_pool.release_handle(self, handle)
            except BaseException:
                handle.close()
                raise
        return byte_count


def _count_special_bytes(data: bytes, syntax: RecordSyntax) -> int:
    return sum(map(data.count, syntax.special_bytes))


def _read_chunks(handle: BufferedIOBase, size: int, syntax: RecordSyntax) -> tuple[list[bytes], bool]:
    """Return the next `size` bytes, or fewer if parsing them would take too much memory, and whether the file ended."""
    chunks = []
    special_byte_count = 0
    for offset in range(0, size, _CHUNK_BYTES):
        chunk_size = min(_CHUNK_BYTES, size - offset)
        chunk = handle.read(chunk_size)
        chunks.append(chunk)
        if len(chunk) < chunk_size:
            return chunks, True
        if size > MAX_RECORD_SPECIAL_BYTES:
            special_byte_count += _count_special_bytes(chunk, syntax)
            if special_byte_count > MAX_RECORD_SPECIAL_BYTES:
                break
    return chunks, False


def _parse_records(record_format: RecordFormat, data: bytes, at_eof: bool) -> Records:
    """Like `record_format.parse`, but also raise `ParseError` for invalid UTF-8 and for an unclosed quote at EOF."""
    if not data.isascii():
        last_line_end = max(data.rfind(b"\n"), data.rfind(b"\r")) + 1
        try:
            decode_utf8(data[:last_line_end])
        except ParseError as error:
            line_start = data.rfind(b"\n", 0, error.offset) + 1
            record_format.parse(data[:line_start])  # an error in an earlier line takes precedence
            raise
    records = record_format.parse(data)
    if at_eof and records.end < len(data):
        hint = record_format.syntax.incomplete_record_hint
        raise ParseError(f"the file ends inside a quoted field that begins in this record{hint}", records.end)
    return records


def _collect_errors(record_format: RecordFormat, data: bytes, at_eof: bool) -> tuple[list[tuple[int, DataError]], int]:
    """Return the `(offset, error)` pairs up to the first malformed record, and the offset at which parsing resumes."""
    try:
        records = _parse_records(record_format, data, at_eof)
    except ParseError as error:
        earlier_errors: list[tuple[int, DataError]] = []
        if error.offset:
            line_start = data.rfind(LF, 0, error.offset) + 1
            earlier_errors, _ = _collect_errors(record_format, data[:line_start], at_eof=False)
        next_line_start = data.find(LF, error.offset) + 1 or len(data)
        return [*earlier_errors, (error.offset, error)], next_line_start
    return _collect_row_errors(record_format, records), records.end


def _collect_row_errors(record_format: RecordFormat, records: Records) -> list[tuple[int, DataError]]:
    """Return an `(offset, error)` pair for each record whose fields cannot be converted, in file order."""
    errors: list[tuple[int, DataError]] = []
    column_names = getattr(record_format, "column_names", ())
    indices = np.arange(len(records.starts))
    while len(indices):
        try:
            records.take(indices, column_names)
            break
        except RowError as error:
            errors.append((records.starts.item(indices[error.position]), error))
            indices = np.delete(indices, error.position)
    return sorted(errors, key=lambda pair: pair[0])


def _read_ranges(handle: BufferedIOBase, ranges: list[tuple[int, int]], output: memoryview) -> int:
    offset = 0
    for start, stop in ranges:
        handle.seek(start)
        offset += handle.readinto(output[offset : offset + stop - start])
        output[offset : offset + len(TERMINATOR)] = TERMINATOR
        offset += len(TERMINATOR)
    return offset


class _HandlePool:
    """Open handles of sequential files, each at the end of its last read. A backward seek would reread the file."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._idle_handles: list[tuple[TextFile, BufferedIOBase]] = []
        self._lock = threading.Lock()

    def acquire_handle(self, file: TextFile, offset: int) -> BufferedIOBase:
        """Return the idle handle of `file` that is closest to `offset` without being past it, or else a new handle."""
        with self._lock:
            usable_handles = [
                handle for idle_file, handle in self._idle_handles if idle_file == file and handle.tell() <= offset
            ]
            if not usable_handles:
                return file.open_unchecked()
            closest_handle = max(usable_handles, key=lambda handle: handle.tell())
            self._idle_handles.remove((file, closest_handle))
            return closest_handle

    def release_handle(self, file: TextFile, handle: BufferedIOBase) -> None:
        at_eof = not handle.peek(1)  # type: ignore[attr-defined]
        if at_eof:
            handle.close()
            return
        with self._lock:
            self._idle_handles.append((file, handle))
            if len(self._idle_handles) > _MAX_IDLE_HANDLES:
                _, oldest_handle = self._idle_handles.pop(0)
                oldest_handle.close()


_handle_pool = _HandlePool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_handle_pool.reset)  # a child process would share each file's position
