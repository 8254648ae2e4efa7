"""Transforms from strings to strings."""

import enum
import unicodedata
from typing import Any

import numpy as np
lazy import regex

from ..columns.base import Column
from ..columns.lists import create_list_column
from ..core.arguments import validate_enum
from ..core.errors import RowError
from ..pipeline.transform import ColumnTransform
from .patterns import compile_pattern, translate_replacement
from .string_arrays import ListStringArray, TokenColumn


class NormalizeForm(enum.Enum):
    """The Unicode normalization forms. A parameter of this type also accepts the lower-case name.

    Example:
        >>> NormalizeForm("nfc") is NormalizeForm.NFC
        True
    """

    NONE = "none"
    NFC = "nfc"
    NFKC = "nfkc"
    NFD = "nfd"
    NFKD = "nfkd"

    def of(self, text: str) -> str:
        return text if self is NormalizeForm.NONE else unicodedata.normalize(self.name, text)  # type: ignore[arg-type]


class _CaseFoldTable(dict[int, str]):
    """A table for `str.translate` that computes each entry on first use."""

    def __missing__(self, code_point: int) -> str:
        text = chr(code_point)
        previous_text = None
        while text != previous_text:
            previous_text = text
            folded = unicodedata.normalize("NFKC", text).casefold()
            visible = regex.sub(r"\p{Default_Ignorable_Code_Point}", "", folded)
            text = unicodedata.normalize("NFKC", visible)
        self[code_point] = text
        return text


_CASE_FOLD_TABLE = _CaseFoldTable()


def fold_case(text: str) -> str:
    """Apply Unicode's NFKC_Casefold."""
    return text.lower() if text.isascii() else unicodedata.normalize("NFC", text.translate(_CASE_FOLD_TABLE))


class _StringTransform(ColumnTransform):
    """Accepts a string, or lists of strings nested to any depth."""

    preserves_positions = True

    def _transform_string(self, text: str) -> str:
        raise NotImplementedError

    def _transform_column(self, column: Column) -> Column:
        if isinstance(column, TokenColumn):
            tokens = list(map(self._transform_string, column.elements.tolist()))
            return TokenColumn(ListStringArray(tokens), column.shapes)
        rows = [
            self._transform_string(row) if type(row) is str else self._transform_nested(row, position)
            for position, row in enumerate(column.get_values())
        ]
        return create_list_column(rows)

    def _transform_nested(self, value: Any, position: int) -> Any:
        if isinstance(value, np.ndarray):
            value = value.tolist()
        if isinstance(value, (list, tuple)):
            return [self._transform_nested(item, position) for item in value]
        if not isinstance(value, str):
            raise RowError(f"{self.name} needs text, not {value!r:.60}", position)
        return self._transform_string(str(value))


class CaseFold(_StringTransform):
    """Apply Unicode's NFKC_Casefold: fold case, replace ligatures and full-width letters, drop invisible characters.

    Example:
        >>> CaseFold()(["Straße", "ﬁn™"])
        ['strasse', 'fintm']
    """

    def _transform_string(self, text: str) -> str:
        return fold_case(text)


class NormalizeUTF8(_StringTransform):
    """Convert text to a Unicode normalization form.

    Example:
        >>> NormalizeUTF8("nfkc")("ﬁn")
        'fin'
    """

    def __init__(self, normalize_form: NormalizeForm | str = NormalizeForm.NFKC) -> None:
        self.normalize_form = validate_enum("normalize_form", normalize_form, NormalizeForm)

    def _transform_string(self, text: str) -> str:
        return self.normalize_form.of(text)


class RegexReplace(_StringTransform):
    """Replace every match, or the first. `replace` refers to a group as `$1` or `${name}`, or as in `re.sub`.

    Example:
        >>> RegexReplace(r"(\\d+) euros", "€$1")("5 euros")
        '€5'
    """

    def __init__(self, pattern: str, replace: str, replace_all: bool = True) -> None:
        self.pattern = pattern
        self.replace = replace
        self.replace_all = replace_all
        self._pattern = compile_pattern("pattern", pattern)
        self._template = translate_replacement(self._pattern, replace)

    def _transform_string(self, text: str) -> str:
        return self._pattern.sub(self._template, text, 0 if self.replace_all else 1)
