"""Reading the column names of a CSV file, and diagnosing a first record that is not a valid header."""

from collections import Counter

from ...core.errors import ParseError
from .delimited import find_other_delimiter, find_text_start, parse_first_records
from .dialect import Dialect
from .text_file import TextFile

_INITIAL_SPACE_MESSAGE = (
    "the header has a space after every delimiter; pass skip_initial_space=True to ignore such spaces, "
    "or skip_initial_space=False to keep them in the names and values"
)


def read_header(
    file: TextFile, dialect: Dialect, reject_initial_spaces: bool
) -> tuple[tuple[str, ...], tuple[str, ...]] | None:
    """Return the fields of the header and the column names among them, or None for a file without records.

    With `reject_initial_spaces`, a header that has a space after every delimiter is an error.
    """
    for base_offset, data, at_eof in file.iter_prefixes(dialect.syntax):
        with file.translate_errors(base_offset):
            records, header_end = parse_first_records(data, dialect, max_records=2)
            if len(records) == 2 or (at_eof and records):
                header = records[0]
                first_row = records[-1]  # the header itself, if the file has no other record
                header_start = find_text_start(data)
                is_quoted = data.startswith(b'"', header_start)
                if problem := _diagnose_header(header, first_row, dialect.delimiter, is_quoted):
                    raise ParseError(problem, header_start)
                column_names = _get_column_names(header, first_row)
                if reject_initial_spaces and _has_initial_spaces(column_names, data[:header_end], dialect.delimiter):
                    raise ParseError(_INITIAL_SPACE_MESSAGE, header_start)
                return tuple(header), column_names
    return None


def _has_initial_spaces(column_names: tuple[str, ...], header_text: bytes, delimiter: str) -> bool:
    has_unquoted_space = f"{delimiter} ".encode() in header_text
    return has_unquoted_space and len(column_names) > 1 and all(name.startswith(" ") for name in column_names[1:])


def _get_column_names(header: list[str], first_row: list[str]) -> tuple[str, ...]:
    """Return `header` without the trailing columns that have neither a name nor a value. Spreadsheets add those."""
    column_count = len(header)
    while column_count > 1 and not header[column_count - 1] and not any(first_row[column_count - 1 : column_count]):
        column_count -= 1
    return tuple(header[:column_count])


def _diagnose_header(header: list[str], first_row: list[str], delimiter: str, is_quoted: bool) -> str | None:
    """Return an error message, or None if `header` is valid."""
    if header[0].startswith("sep=") and not any(header[1:]):
        return "this line names the delimiter for Excel and is not a header; remove it, and pass that as field_delim"
    other_delimiter = find_other_delimiter(header, delimiter)
    if other_delimiter and not is_quoted:
        return (
            f"the header has no {delimiter!r} but contains {other_delimiter!r}; pass field_delim={other_delimiter!r}, "
            "or put the name in quotes if there really is one column"
        )
    if not any(header[1:]) and any(first_row[1:]):
        return f"{header[0]!r:.80} looks like a title, since the next record has more values; remove it"
    name_counts = Counter(_get_column_names(header, first_row))
    if duplicates := [name for name, count in name_counts.items() if count > 1]:
        return f"the header names two columns {duplicates[0]!r}; rename one, or pass column_names if there is no header"
    return None
