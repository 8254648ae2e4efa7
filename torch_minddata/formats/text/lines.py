"""The interface of text record formats, and the simplest such format: one record per line."""

from collections.abc import Buffer, Container, Iterator
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from ...core.arrays import IndexArray
from ...core.errors import DataError, ParseError
from ...storage.files import open_file
from ..strings import StringArray
from .transcoding import normalize_encoding, transcode_to_utf8
lazy from ...kernels.cpu.text_scanning import count_bytes, find_byte_offsets, scan_lines

LF = ord("\n")
CR = ord("\r")
BOM = b"\xef\xbb\xbf"
# Appended to a file to end its last record. If that record has a line ending, this only adds a blank line. It is CRLF
# so that a lone CR at the end of the file remains data.
TERMINATOR = b"\r\n"

LONE_CR_MESSAGE = "lines end in a lone CR; save the file with LF or CRLF endings"

_ENCODING_HINT = "save the file as UTF-8, or name its encoding where the call has the argument encoding"


class Records(Protocol):
    """The complete records at the start of a buffer."""

    starts: IndexArray
    end: int  # the offset of the first incomplete record

    def take(self, indices: IndexArray, column_names: Container[str]) -> dict[str, Any]: ...


class RecordSyntax(NamedTuple):
    """What a file's reader must know of a format in order to limit and report an incomplete record."""

    special_bytes: bytes  # the parser stores the offset of each occurrence of these
    incomplete_record_hint: str = ""  # the suffix of an error message


class RecordFormat(Protocol):
    """Its `repr` is part of the block index's cache key, so it must show everything that affects record offsets."""

    @property
    def field_count(self) -> int:
        """The number of fields in a record."""

    @property
    def syntax(self) -> RecordSyntax: ...

    def skip_header(self, data: bytes, at_eof: bool) -> int | None:
        """Return the offset of the first row, or None if `data` is too short to determine it.

        `data` is a prefix of a file, or the whole file if `at_eof` is true.
        """

    def parse(self, data: Buffer) -> Records: ...


def find_bytes(data: NDArray[np.uint8], value: int) -> IndexArray:
    """Return the offsets of the bytes that equal `value`."""
    offsets = np.empty(count_bytes(data, value, value, value), np.int64)
    find_byte_offsets(data, value, offsets)
    return offsets


def decode_utf8(data: bytes | bytearray) -> str:
    try:
        return data.decode()
    except UnicodeDecodeError as error:
        raise ParseError(f"byte 0x{data[error.start]:02x} is not UTF-8; {_ENCODING_HINT}", error.start) from None


def read_all_lines(path: Path, encoding: str = "utf-8") -> list[str]:
    """Return the lines of a small file, without their line endings."""
    with open_file(path) as handle:
        data = transcode_to_utf8(handle, normalize_encoding(encoding), path).read().removeprefix(BOM)
    try:
        text = decode_utf8(data).replace("\r\n", "\n")
    except ParseError as error:
        line_number = data.count(LF, 0, error.offset) + 1
        raise DataError(f"{path}, line {line_number}: {error}") from None
    if "\n" not in text and "\r" in text.rstrip("\r"):
        raise DataError(f"{path}, line 1: {LONE_CR_MESSAGE}")
    return text.removesuffix("\n").split("\n") if text else []


def read_nonblank_lines(path: Path) -> Iterator[tuple[int, str]]:
    """Yield the line number and the stripped text of each nonblank line of a small file."""
    for line_number, raw_line in enumerate(read_all_lines(path), 1):
        line = raw_line.strip()
        if "\r" in line:
            raise DataError(f"{path}, line {line_number}: {LONE_CR_MESSAGE}")
        if line:
            yield line_number, line


class LineFormat:
    """One record per nonempty line. Only LF and CRLF end a line."""

    field_count = 1
    syntax = RecordSyntax(b"\n")

    def skip_header(self, data: bytes, at_eof: bool) -> int | None:
        if not at_eof:
            return 0 if LF in data else None
        text = data.removesuffix(TERMINATOR)
        if LF not in text and CR in text.rstrip(b"\r"):
            raise ParseError(LONE_CR_MESSAGE)  # the file would be one row
        return 0

    def parse(self, data: Buffer) -> Records:
        return _LineRecords(data)

    def __repr__(self) -> str:
        return "LineFormat()"


class _LineRecords:
    def __init__(self, data: Buffer) -> None:
        array = np.frombuffer(data, np.uint8)
        bounds = np.empty((count_bytes(array, LF, LF, LF), 2), np.int64)
        line_count, self.end = scan_lines(array, bounds)
        self.starts = bounds[:line_count, 0]
        self._strings = StringArray(array, self.starts, bounds[:line_count, 1])

    def take(self, indices: IndexArray, column_names: Container[str]) -> dict[str, Any]:
        return {"text": self._strings.take(indices)}
