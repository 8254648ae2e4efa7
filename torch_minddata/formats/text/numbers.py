"""Converting the fields of a table to numbers."""

import operator
import re
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...core.arrays import IndexArray
from ...core.errors import RowError
from ..strings import StringArray
lazy from ...kernels.cpu.number_parsing import parse_decimals

_ZERO_FRACTION = re.compile(r"(?<=[0-9])\.0+\s*\Z")
_AMBIGUOUS_THOUSANDS = re.compile(r"\s*[-+]?[1-9][0-9]{0,2}\.000\s*")


def parse_integer(value: Any) -> int:
    """Return a text or a JSON number as an integer.

    A zero fraction is accepted, because pandas writes `1.0` in an integer column that has a missing value.
    """
    if isinstance(value, str):
        if _AMBIGUOUS_THOUSANDS.fullmatch(value):
            raise ValueError(f"the period in {value!r} may be a decimal point or a thousands separator")
        return int(_ZERO_FRACTION.sub("", value))
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return operator.index(value)


def parse_number_column(
    name: str, fields: StringArray, indices: IndexArray, default: Any, decode_fields: Callable[[IndexArray], list[str]]
) -> NDArray[Any]:
    """Return the `fields` at `indices` as an array, or raise `RowError` for the first invalid one.

    `default` replaces an empty text and determines the dtype. The class `int` means integers without a default.
    `decode_fields` returns the texts at some indices, for the numbers that are not plain decimals.
    """
    is_float = isinstance(default, float)
    integers = np.empty(len(indices), np.int64)
    floats = integers.view(np.float64)
    positions = np.empty(len(indices), np.int64)
    unparsed_count = parse_decimals(
        fields.data, fields.starts, fields.stops, indices, is_float, integers, floats, positions
    )
    values = floats if is_float else integers
    if unparsed_count:
        positions = positions[:unparsed_count]
        values[positions] = _parse_texts(name, decode_fields(indices[positions]), positions, default)
    return values


def _parse_texts(name: str, texts: list[str], positions: IndexArray, default: Any) -> NDArray[Any]:
    try:
        return _parse_numbers(texts, default)
    except ValueError, OverflowError:
        for position, text in zip(positions.tolist(), texts, strict=True):
            try:
                _parse_numbers([text], default)
            except ValueError, OverflowError:
                expected = _describe_expected_number(text, default)
                raise RowError(f"column {name!r} holds {text!r:.80}, expected {expected}", position) from None
        raise


def _describe_expected_number(text: str, default: Any) -> str:
    if isinstance(default, float):
        return "a number such as 1234.5"
    if _AMBIGUOUS_THOUSANDS.fullmatch(text):
        return "an integer; remove the period if it separates thousands, or else the fraction"
    return "an integer of at most 64 bits"


def _parse_numbers(texts: list[str], default: Any) -> NDArray[Any]:
    joined = "".join(texts)
    if "_" in joined or not joined.isascii():  # Python parses "1_0" and digits of other scripts as numbers
        raise ValueError
    parse_number: Callable[[str], Any]
    dtype: type[np.number]
    if isinstance(default, float):
        parse_number = float
        dtype = np.float64
    else:
        parse_number = parse_integer if "." in joined else int  # `int` is faster
        dtype = np.int64
    if default is not int and "" in texts:
        return np.array([parse_number(text) if text else default for text in texts], dtype)
    return np.fromiter(map(parse_number, texts), dtype, len(texts))
