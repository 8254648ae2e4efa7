"""CSV and TSV, split into fields one buffer at a time.

A stream needs the byte offset of each record, and no CSV library reports it.
"""

from collections.abc import Buffer, Container, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...core.arrays import IndexArray
from ...core.errors import ParseError
from ..strings import StringArray
from .dialect import Dialect
from .lines import CR, LF, LONE_CR_MESSAGE, Records, RecordSyntax, decode_utf8
from .numbers import parse_number_column
lazy from ...kernels.cpu.text_scanning import ESCAPED, UNQUOTED, count_bytes, scan_fields

_SPACE = ord(" ")
_COMMON_DELIMITERS = ",;\t|"
_PEEK_BYTES = 1 << 12
_AMBIGUOUS_QUOTE_MESSAGE = (
    'a field starts with a quote, which is ambiguous in a tab-separated file; pass quoting="none" if quotes are '
    'ordinary characters, or quoting="minimal" if they enclose fields, as pandas and Excel write them'
)


class Fields:
    """Every field of the complete records in a buffer. Blank records, with or without delimiters, are omitted.

    Attributes:
        record_starts: The offset of each record.
        field_counts: The number of fields of each record.
        strings: The text of each field, without its enclosing quotes but with each `""`.
        end: The offset of the first incomplete record.
    """

    def __init__(self, data: Buffer, dialect: Dialect) -> None:
        self._dialect = dialect
        array = np.frombuffer(data, np.uint8)
        delimiter = dialect.delimiter.encode()
        max_field_count = count_bytes(array, delimiter[0], LF, CR)
        bounds = np.empty((max_field_count, 2), np.int64)
        kinds = np.empty(max_field_count, np.uint8)
        record_starts = np.empty(max_field_count, np.int64)
        field_counts = np.empty(max_field_count, np.int64)
        record_count, field_count, self.end, self._has_escaped_field, self._invalid_quote_offset = scan_fields(
            array,
            np.frombuffer(delimiter, np.uint8),
            dialect.has_quoting,
            dialect.skip_initial_space,
            dialect.cr_ends_record,
            bounds,
            kinds,
            record_starts,
            field_counts,
        )
        self.record_starts = record_starts[:record_count]
        self.field_counts = field_counts[:record_count]
        self.strings = StringArray(array, bounds[:field_count, 0], bounds[:field_count, 1])
        self._kinds = kinds[:field_count]

    def get_bytes(self, start: int, stop: int) -> bytes:
        return self.strings.data[start:stop].tobytes()

    def select_records(self, record_mask: NDArray[np.bool_]) -> None:
        """Drop the records for which `record_mask` is false."""
        field_mask = record_mask.repeat(self.field_counts)
        self.strings = StringArray(self.strings.data, self.strings.starts[field_mask], self.strings.stops[field_mask])
        self._kinds = self._kinds[field_mask]
        self.field_counts = self.field_counts[record_mask]
        self.record_starts = self.record_starts[record_mask]

    def find_whitespace_records(self) -> NDArray[np.bool_]:
        """Return a mask of the records that consist of unquoted ASCII whitespace."""
        record_stops = self.strings.stops[self.field_counts.cumsum() - 1]
        mask = self.strings.data[self.record_starts] <= _SPACE
        for index in mask.nonzero()[0].tolist():
            mask[index] = self.get_bytes(self.record_starts[index], record_stops[index]).isspace()
        return mask

    def iter_quoted_records(self) -> Iterator[tuple[int, bytes]]:
        """Yield the offset and the text of each record that has a quoted field."""
        is_quoted = self._kinds != UNQUOTED
        quoted_fields = is_quoted.nonzero()[0]
        if not len(quoted_fields):
            return
        field_stops = self.field_counts.cumsum()
        record_indices = np.unique(field_stops.searchsorted(quoted_fields, "right"))
        last_fields = field_stops[record_indices] - 1
        stops = self.strings.stops[last_fields] + is_quoted[last_fields]
        for start, stop in zip(self.record_starts[record_indices].tolist(), stops.tolist(), strict=True):
            yield start, self.get_bytes(start, stop)

    def check_quotes(self, stop_offset: int) -> None:
        """Raise `ParseError` if text follows a closing quote that lies before `stop_offset`."""
        quote_offset = self._invalid_quote_offset
        if not 0 <= quote_offset < stop_offset:
            return
        next_character = chr(self.strings.data[quote_offset + 1])
        if next_character in _COMMON_DELIMITERS:
            hint = _format_delimiter_hint(next_character)
        else:
            hint = 'write a quote in a quoted field as ""'
        raise ParseError(f"text follows a closing quote; {hint}{self._dialect.quoting_hint}", quote_offset)

    def decode_fields(self, field_indices: IndexArray) -> list[str]:
        texts = self.strings.take(field_indices)
        if self._has_escaped_field:
            has_escaped_quote = self._kinds[field_indices] == ESCAPED
            for position in has_escaped_quote.nonzero()[0].tolist():
                texts[position] = texts[position].replace('""', '"')
        return texts


def parse_first_records(data: bytes, dialect: Dialect, max_records: int) -> tuple[list[list[str]], int]:
    """Return up to `max_records` records from the start of `data`, and the offset of the second record."""
    prefix_size = _PEEK_BYTES
    fields = _parse_prefix(data[:prefix_size], dialect)
    while len(fields.field_counts) < max_records and prefix_size < len(data):
        prefix_size *= 8
        fields = _parse_prefix(data[:prefix_size], dialect)
    record_ends = [*fields.record_starts[1:].tolist(), fields.end][:max_records]
    decode_utf8(data[: record_ends[-1]])  # only to validate the encoding
    fields.check_quotes(stop_offset=record_ends[0])
    field_edges = [0, *fields.field_counts[:max_records].cumsum().tolist()]
    records = [fields.decode_fields(np.arange(start, stop)) for start, stop in pairwise(field_edges)]
    return records, record_ends[0]


def _parse_prefix(data: bytes, dialect: Dialect) -> Fields:
    """Return the fields of a file's prefix, without the lines of whitespace above the header."""
    fields = Fields(data, dialect)
    fields.select_records(np.logical_or.accumulate(~fields.find_whitespace_records()))
    return fields


def find_text_start(data: bytes) -> int:
    """Return the offset of the first byte that is not whitespace."""
    return len(data) - len(data.lstrip())


def _format_delimiter_hint(delimiter: str) -> str:
    return f"if {delimiter!r} separates the fields, pass field_delim={delimiter!r}"


def find_other_delimiter(fields: Sequence[str], delimiter: str) -> str | None:
    """If a record has one field, return the common delimiter that is most frequent in it. The file may use that one."""
    if len(fields) != 1:
        return None
    candidates = [candidate for candidate in _COMMON_DELIMITERS if candidate != delimiter and candidate in fields[0]]
    return max(candidates, key=fields[0].count, default=None)


@dataclass(frozen=True)
class DelimitedFormat:
    """The `RecordFormat` of CSV and TSV files.

    Attributes:
        defaults: For each column, the value of an empty field, whose type is also that of the column. The class `int`
            denotes an integer column whose fields must not be empty.
        header: The fields of each file's first record, if that is a header. Fields beyond `column_names` belong to the
            empty columns that spreadsheets add.
    """

    dialect: Dialect
    column_names: tuple[str, ...]
    defaults: tuple[Any, ...]
    header: tuple[str, ...] | None

    @property
    def field_count(self) -> int:
        return len(self.header or self.column_names)

    @property
    def syntax(self) -> RecordSyntax:
        return self.dialect.syntax

    def skip_header(self, data: bytes, at_eof: bool) -> int | None:
        if self.header is None:
            return 0
        records, header_end = parse_first_records(data, self.dialect, max_records=1)
        if not records:
            return None
        header = records[0]
        if tuple(header) == self.header:
            if self.dialect.rejects_ambiguous_quotes:
                self.parse(data[:header_end])  # only to validate its quotes
            return header_end
        if not self.dialect.cr_ends_record and "\r" in "".join(header):
            raise ParseError(LONE_CR_MESSAGE, find_text_start(data))
        raise ParseError(f"the header is {header!r:.200}, expected {list(self.header)}", find_text_start(data))

    def parse(self, data: Buffer) -> Records:
        return _DelimitedRecords(self, data)


class _DelimitedRecords:
    def __init__(self, record_format: DelimitedFormat, data: Buffer) -> None:
        self._format = record_format
        self._fields = Fields(data, record_format.dialect)
        ragged_indices = (self._fields.field_counts != record_format.field_count).nonzero()[0]
        if len(ragged_indices):
            ragged_indices = self._drop_whitespace_records()
        self.starts = self._fields.record_starts
        self.end = self._fields.end
        self._check_quotes_and_field_counts(ragged_indices)
        if record_format.dialect.rejects_ambiguous_quotes:
            self._check_ambiguous_quotes()
        if len(record_format.column_names) < record_format.field_count:
            self._check_unnamed_columns()

    def _drop_whitespace_records(self) -> IndexArray:
        """Drop the ragged records that are lines of whitespace. Return the indices of the other ragged records.

        A line of whitespace that has the right field count, as in a file of one column, is not blank.
        """
        is_ragged = self._fields.field_counts != self._format.field_count
        record_mask = ~(is_ragged & self._fields.find_whitespace_records())
        self._fields.select_records(record_mask)
        return is_ragged[record_mask].nonzero()[0]

    def _check_quotes_and_field_counts(self, ragged_indices: IndexArray) -> None:
        if not len(ragged_indices):
            self._fields.check_quotes(stop_offset=len(self._fields.strings.data))
            return
        # An invalid quote can make its record ragged, so it is reported unless an earlier record is ragged.
        record_index = int(ragged_indices[0])
        record_edges = np.append(self.starts, self.end)
        self._fields.check_quotes(stop_offset=int(record_edges[record_index + 1]))
        raise self._make_field_count_error(record_index)

    def _make_field_count_error(self, record_index: int) -> ParseError:
        field_count = int(self._fields.field_counts[record_index])
        start = int(self.starts[record_index])
        first_line = self._fields.get_bytes(start, start + _PEEK_BYTES).decode(errors="replace").splitlines()[0]
        dialect = self._format.dialect
        other_delimiter = find_other_delimiter([first_line], dialect.delimiter)
        noun = "field" if field_count == 1 else "fields"
        message = f"{field_count} {noun}, expected {self._format.field_count}"
        if field_count == 1 and first_line.isspace():
            message += "; the line contains only spaces, so remove it"
        elif field_count == 1 and dialect.has_quoting and other_delimiter:
            message += f"; {_format_delimiter_hint(other_delimiter)}"
        elif self._format.header and self._format.field_count == 1:
            message += "; if the lines above it are a title or comments, remove them"
        if dialect.rejects_ambiguous_quotes and '"' in first_line:
            message += dialect.quoting_hint
        return ParseError(message, start)

    def _check_ambiguous_quotes(self) -> None:
        """Raise for a record with a quoted field if its lines are also valid records without quoting."""
        delimiter_bytes = self._format.dialect.delimiter.encode()
        delimiter_count = self._format.field_count - 1
        for start, record in self._fields.iter_quoted_records():
            if all(line.count(delimiter_bytes) == delimiter_count for line in record.splitlines() if line.strip()):
                raise ParseError(_AMBIGUOUS_QUOTE_MESSAGE, start)

    def _check_unnamed_columns(self) -> None:
        strings = self._fields.strings
        is_nonempty = (strings.stops > strings.starts).reshape(-1, self._format.field_count)
        invalid_indices = is_nonempty[:, len(self._format.column_names) :].nonzero()[0]
        if len(invalid_indices):
            start = self.starts[invalid_indices[0]]
            raise ParseError("there is a value in a column that has no name in the header", start)

    def take(self, indices: IndexArray, column_names: Container[str]) -> dict[str, Any]:
        first_fields = indices * self._format.field_count
        fields = self._fields
        columns: dict[str, Any] = {}
        for column_index, name in enumerate(self._format.column_names):
            if name not in column_names:
                continue
            field_indices = first_fields + column_index
            default = self._format.defaults[column_index]
            if isinstance(default, str):
                texts = fields.decode_fields(field_indices)
                columns[name] = [text or default for text in texts] if default else texts
            else:
                columns[name] = parse_number_column(name, fields.strings, field_indices, default, fields.decode_fields)
        return columns
