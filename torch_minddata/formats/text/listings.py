"""Parsing the small files that list the rows of a corpus."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ...core.errors import DataError
from ...storage.files import read_file
from .lines import read_all_lines


@contextmanager
def wrap_parse_errors(location: object, expected: str) -> Iterator[None]:
    """Convert the exceptions that malformed contents cause into a `DataError` that names `location` and `expected`."""
    try:
        yield
    except DataError:
        raise
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError, SyntaxError, StopIteration) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error) or "it ends early"
        raise DataError(f"{location}: expected {expected} ({cause:.200})") from None


def parse_lines[T](
    path: Path, parse_line: Callable[[str], T], expected: str, skip: int = 0, limit: int | None = None
) -> list[T]:
    """Apply `parse_line` to the nonblank lines after the first `skip` of them, and to at most `limit` lines."""
    numbered_lines = enumerate(read_all_lines(path), 1)
    nonblank_lines = [(line_number, line) for line_number, line in numbered_lines if line and not line.isspace()]
    selected_lines = nonblank_lines[skip:][:limit]
    values: list[T] = []
    try:
        for _, line in selected_lines:
            values.append(parse_line(line))
    except Exception:
        line_number, line = selected_lines[len(values)]
        with wrap_parse_errors(f"{path}, line {line_number}", f"{expected}, not {line!r:.80}"):
            raise
    return values


def read_line_fields(
    path: Path, field_types: tuple[Any, ...], expected: str, separator: str | None = None
) -> list[list[Any]]:
    """Return the columns of a file whose lines have one field of each of `field_types`."""

    def parse_line(line: str) -> list[Any]:
        fields = line.split(separator)
        if len(fields) != len(field_types):
            raise ValueError(f"it has {len(fields)} fields")
        return [field_type(field) for field_type, field in zip(field_types, fields, strict=True)]

    return transpose_rows(parse_lines(path, parse_line, expected), len(field_types))


def read_line_pairs(first_path: Path, second_path: Path) -> list[list[str]]:
    """Return the lines of two line-aligned files as two columns, without the pairs in which both lines are empty."""
    first_lines = read_all_lines(first_path)
    second_lines = read_all_lines(second_path)
    pair_count = min(len(first_lines), len(second_lines))
    unpaired_lines = first_lines[pair_count:] + second_lines[pair_count:]
    if any(line.strip() for line in unpaired_lines):
        raise DataError(f"{first_path} has {len(first_lines)} lines, but {second_path} has {len(second_lines)}")
    pairs = [pair for pair in zip(first_lines, second_lines, strict=False) if any(pair)]
    return transpose_rows(pairs, 2)


def transpose_rows(rows: list[Any], column_count: int) -> list[list[Any]]:
    return [[row[column_index] for row in rows] for column_index in range(column_count)]


def read_json(path: Path) -> Any:
    with wrap_parse_errors(path, "JSON"):
        return json.loads(read_file(path))


def require_string(value: Any) -> str:
    """Return the JSON `value` if it is a string. Otherwise raise `TypeError`, for `wrap_parse_errors` to convert."""
    if not isinstance(value, str):
        raise TypeError(f"{value!r:.40} is not a string")
    return value
