"""Compares the text kernels with references on random input. It runs as a script, with Numba's bounds checks on."""

import csv
import io
import random

import numpy as np

from torch_minddata.core.errors import ParseError
from torch_minddata.formats.strings import StringArray
from torch_minddata.formats.text.delimited import Fields
from torch_minddata.formats.text.dialect import Dialect
from torch_minddata.formats.text.lines import LF, LineFormat, find_bytes
from torch_minddata.formats.text.numbers import parse_number_column
from torch_minddata.kernels.cpu.range_search import find_in_ranges
from torch_minddata.kernels.cpu.text_gathering import join_texts

CASE_COUNT = 2000


def generate_text(rng, tokens):
    """Return a text whose special characters fall at every offset of a vector."""
    return "".join(rng.choices([*tokens, "x" * rng.randrange(70)], k=rng.randrange(16)))


def check_lines(rng):
    text = generate_text(rng, ["\n", "\r\n", "\r", "é", "\0", "😀"])
    data = text.encode()
    records = LineFormat().parse(data)
    lines = [line.removesuffix("\r") for line in text.split("\n")[:-1]]
    assert records.take(np.arange(len(records.starts)), ["text"])["text"] == list(filter(None, lines)), repr(text)
    assert records.end == data.rfind(LF) + 1
    line_feeds = find_bytes(np.frombuffer(data, np.uint8), LF)
    assert line_feeds.tolist() == [offset for offset, byte in enumerate(data) if byte == LF]


def check_fields(rng):
    delimiter = rng.choice(",¦匌")
    dialect = Dialect(delimiter, rng.choice(["minimal", "none"]), skip_initial_space=rng.random() < 0.5)
    text = generate_text(rng, [delimiter, f'{delimiter}"', f'"{delimiter}', '"', '""', "\n", "\r", " ", "§", "匍"])
    data = f"{text}\r\n".encode()
    prefix = data[: rng.randrange(len(data))]
    assert Fields(prefix, dialect).end <= len(prefix)

    quoting = csv.QUOTE_MINIMAL if dialect.has_quoting else csv.QUOTE_NONE
    options = {"delimiter": delimiter, "quoting": quoting, "skipinitialspace": dialect.skip_initial_space}
    fields = Fields(data, dialect)
    try:
        records = list(csv.reader(io.StringIO(text, newline=""), strict=True, **options))
    except csv.Error:
        try:
            fields.check_quotes(len(data))
        except ParseError:
            return
        assert fields.end < len(data), repr(text)
        return
    expected = [record for record in records if len(record) == 1 or any(record)]
    fields.check_quotes(len(data))
    assert fields.field_counts.tolist() == list(map(len, expected)), repr(text)
    assert fields.decode_fields(np.arange(len(fields.strings))) == [field for record in expected for field in record]


def check_numbers(rng):
    digits = "".join(rng.choices("0123456789", k=rng.randrange(1, 22)))
    period_index = rng.randrange(len(digits) + 1)
    sign = rng.choice(["", "-", "+"])
    decimal = f"{sign}{digits[:period_index]}.{digits[period_index:]}"
    for default, texts in [(0.5, [decimal, sign + digits, "", f"{decimal}e3"]), (7, [sign + digits[:18], ""])]:
        fields = StringArray.from_strings(texts)
        values = parse_number_column("x", fields, np.arange(len(texts)), default, fields.take)
        expected = np.array([type(default)(text or default) for text in texts])
        assert values.tobytes() == expected.tobytes(), texts


def check_join(rng):
    texts = [generate_text(rng, ["é"]) for _ in range(rng.randrange(1, 5))]
    strings = StringArray.from_strings(texts)
    indices = np.array(rng.choices(range(len(texts)), k=rng.randrange(40)), np.int64)
    joined = join_texts(strings.data, strings.starts, strings.stops, indices, np.frombuffer(b"\r\n", np.uint8))
    assert joined.tobytes().decode() == "".join(f"{texts[index]}\r\n" for index in indices)


def check_ranges(rng):
    limits = np.array(sorted(rng.sample(range(40), 2 * rng.randrange(1, 12))))
    starts = limits[0::2].copy()
    stops = limits[1::2] + rng.randrange(2)  # so that some ranges are adjacent
    members = [value for start, stop in zip(starts, stops, strict=True) for value in range(start, stop)]
    values = np.arange(-1, 42)
    positions = np.empty_like(values)
    missing_count = find_in_ranges(values, starts, np.append(0, (stops - starts).cumsum()), positions)
    assert positions.tolist() == [members.index(value) if value in members else -1 for value in values.tolist()]
    assert missing_count == len(values) - len(members)


if __name__ == "__main__":
    generator = random.Random(0)
    for check in (check_lines, check_fields, check_numbers, check_join, check_ranges):
        for _ in range(CASE_COUNT):
            check(generator)
