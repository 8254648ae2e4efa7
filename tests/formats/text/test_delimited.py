import csv
import io
import random

import numpy as np
import pytest

from torch_minddata.core.errors import ParseError
from torch_minddata.formats.text.delimited import DelimitedFormat, Fields, parse_first_records
from torch_minddata.formats.text.dialect import Dialect


def parse_with_fields(text, dialect):
    """Return the records of `text`, or None if it is malformed."""
    data = text.encode() + b"\r\n"
    fields = Fields(data, dialect)
    try:
        fields.check_quotes(len(data))
    except ParseError:
        return None
    values = iter(fields.decode_fields(np.arange(fields.field_counts.sum())))
    if fields.end != len(data):
        return None
    return [[next(values) for _ in range(field_count)] for field_count in fields.field_counts]


def parse_with_csv_module(text, dialect):
    """Return the nonblank records of `text`, or None if it is malformed."""
    options = {
        "delimiter": dialect.delimiter,
        "quoting": csv.QUOTE_NONE if dialect.quoting == "none" else csv.QUOTE_MINIMAL,
        "skipinitialspace": dialect.skip_initial_space,
    }
    try:
        records = list(csv.reader(io.StringIO(text, newline=""), strict=True, **options))
    except csv.Error:
        return None
    return [record for record in records if len(record) == 1 or any(record)]


@pytest.mark.parametrize(
    "dialect",
    [
        *map(Dialect, [",", "\t", "¦", "，"]),  # noqa: RUF001
        Dialect(",", skip_initial_space=True),
        Dialect("¦", skip_initial_space=True),
        Dialect("\t", "none"),
        Dialect(",", "none", skip_initial_space=True),
    ],
)
def test_random_text_is_parsed_as_the_csv_module_parses_it(dialect):
    rng = random.Random(0)
    tokens = [dialect.delimiter] * 3 + ['"', '"', '""', "\n", "\r\n", "\r", "a", "b ", "é", "æ", "匌", "\\", " ", "  "]
    valid_count = 0
    for _ in range(4000):
        text = "".join(rng.choices(tokens, k=rng.randrange(14)))
        expected = parse_with_csv_module(text, dialect)
        assert parse_with_fields(text, dialect) == expected, repr(text)
        if expected is not None:
            valid_count += 1
    assert 1000 < valid_count < 3900 or dialect.quoting == "none"


@pytest.mark.parametrize("field", ["", "\0", '"x""\r\ny"', 'a"b', " é ", "x" * 200_000], ids=range(6))
def test_record_is_parsed_alike_alone_and_repeated_with_blank_records(field):
    record_format = DelimitedFormat(Dialect("¦"), ("n", "text"), (0, "none"), None)
    data = f"7¦{field}\r\n¦\n\r\n".encode()
    expected = record_format.parse(data).take(np.array([0]), ["text"])
    for record in (data, data.removesuffix("¦\n\r\n".encode())):
        assert record_format.parse(record * 2).take(np.arange(2), ["text"]) == {"text": expected["text"] * 2}
        assert record_format.parse(record).take(np.arange(1), ["n"])["n"].tolist() == [7]


def test_header_is_read_although_the_next_record_has_a_multibyte_character_after_a_closing_quote():
    records, header_end = parse_first_records('name\n"a"é\n'.encode(), Dialect(), max_records=2)
    assert (records[0], header_end) == (["name"], 5)
