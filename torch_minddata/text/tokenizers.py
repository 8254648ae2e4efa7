"""The base classes of the tokenizers, and the tokenizers whose tokens are substrings of their input."""

import itertools
import re
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, cast

import numpy as np
import torch

from ..columns.base import Column
from ..columns.lists import ListColumn
from ..columns.ragged import RaggedColumn
from ..core.arguments import validate_choice, validate_string
from ..core.arrays import IndexArray
from ..core.schema import Field
from ..core.shape import TensorShape
from ..pipeline.transform import ColumnTransform
from .characters import DROPPED, ISOLATED, SPACE, WHITESPACE, WORD, CharacterTable, TextBatch
from .flattening import get_texts
from .patterns import compile_pattern
from .scripts import get_script_id
from .string_arrays import LazyTokenColumn, StringArray, TokenColumn


class TokenizedBatch(NamedTuple):
    """The tokens of a batch, the token count of each row, and a function that returns the tokens' starts and limits."""

    tokens: StringArray
    token_counts: IndexArray
    compute_offsets: Callable[[], Iterable[IndexArray]]


class Tokenizer(ColumnTransform):
    def __init__(self, with_offsets: bool = False) -> None:
        self.with_offsets = validate_choice("with_offsets", with_offsets, (True, False))

    @property
    def added_suffixes(self) -> tuple[str, ...]:  # type: ignore[override]
        return ("_start", "_limit") if self.with_offsets else ()

    def infer_fields(self, fields: Sequence[Field]) -> list[Field]:
        vector_shape = TensorShape([None])
        offset_fields = [Field(torch.int64, vector_shape) for _ in self.added_suffixes]
        return [Field(str, vector_shape), *offset_fields]

    def _transform_columns(self, columns: Sequence[Column]) -> list[Column]:
        tokens, token_counts, compute_offsets = self._tokenize_batch(*columns)
        shapes = token_counts[:, None]
        token_column = TokenColumn(tokens, shapes)
        if not self.with_offsets:
            return [token_column]
        return [token_column, *(RaggedColumn(offsets, shapes) for offsets in compute_offsets())]

    def _tokenize_batch(self, column: Column) -> TokenizedBatch:
        batch = TextBatch.from_texts(get_texts(self.name, column))
        tokens, token_counts = self._extract_tokens(batch)

        def compute_offsets() -> list[IndexArray]:
            return [batch.to_row_offsets(offsets, token_counts) for offsets in (tokens.starts, tokens.stops)]

        return TokenizedBatch(tokens, token_counts, compute_offsets)

    def _extract_tokens(self, batch: TextBatch) -> tuple[StringArray, IndexArray]:
        """Return the tokens, as spans of `batch.data`, and the token count of each row."""
        raise NotImplementedError


class RowByRowTokenizer(Tokenizer):
    def _transform_columns(self, columns: Sequence[Column]) -> list[Column]:
        if self.with_offsets:
            return super()._transform_columns(columns)
        return [ListColumn(list(map(self._split_text, get_texts(self.name, columns[0]))))]

    def _split_text(self, text: str) -> list[str]:
        boundaries = self._find_boundaries(text)
        return [text[start:stop] for start, stop in itertools.batched(boundaries, 2)]  # noqa: B911

    def _extract_tokens(self, batch: TextBatch) -> tuple[StringArray, IndexArray]:
        boundaries: list[int] = []
        boundary_counts = []
        row_starts = batch.row_starts
        for start, stop in zip(row_starts.tolist(), batch.row_ends.tolist(), strict=True):
            row_boundaries = self._find_boundaries(batch.text[start:stop])
            boundaries += row_boundaries
            boundary_counts.append(len(row_boundaries))
        character_indices = np.array(boundaries, np.int64) + row_starts.repeat(boundary_counts)
        starts, stops = character_indices.reshape(-1, 2).T.copy()  # kernels need contiguous arrays
        return batch.extract_tokens(starts, stops)

    def _find_boundaries(self, text: str) -> list[int]:
        """Return the start and the stop of each token, interleaved."""
        raise NotImplementedError


class _LazyTokenizer(Tokenizer):
    """A tokenizer that Python has built in, which creates lists of strings several times as fast as spans do."""

    def _transform_columns(self, columns: Sequence[Column]) -> list[Column]:
        tokenize = super()._transform_columns
        if self.with_offsets:
            return tokenize(columns)
        texts = get_texts(self.name, columns[0])
        return [LazyTokenColumn(texts, self._split_texts, lambda: cast("TokenColumn", tokenize(columns[:1])[0]))]

    def _split_texts(self, texts: list[str]) -> list[list[str]]:
        raise NotImplementedError


_PYTHON_ONLY_WHITESPACE = "\x1c\x1d\x1e\x1f"
_WORD_PATTERN = re.compile(f"[^{''.join(sorted(WHITESPACE))}]+")
_WHITESPACE_CLASSES = CharacterTable(lambda character: DROPPED if character in WHITESPACE else WORD)


class WhitespaceTokenizer(_LazyTokenizer):
    """Split at Unicode whitespace.

    Args:
        with_offsets: Also return each token's start and limit, as UTF-8 byte offsets. Every tokenizer has this option.

    Example:
        >>> WhitespaceTokenizer(with_offsets=True)("é  b")
        (['é', 'b'], tensor([0, 4]), tensor([2, 5]))
    """

    def _split_texts(self, texts: list[str]) -> list[list[str]]:
        joined = "".join(texts)
        split_text = _WORD_PATTERN.findall if any(map(joined.__contains__, _PYTHON_ONLY_WHITESPACE)) else str.split
        return list(map(split_text, texts))

    def _extract_tokens(self, batch: TextBatch) -> tuple[StringArray, IndexArray]:
        return batch.split_by_class(_WHITESPACE_CLASSES(batch.code_points))


class UnicodeCharTokenizer(_LazyTokenizer):
    """Make a token of each code point, including whitespace.

    Example:
        >>> UnicodeCharTokenizer()("北京 a")
        ['北', '京', ' ', 'a']
    """

    def _split_texts(self, texts: list[str]) -> list[list[str]]:
        return list(map(list, texts))

    def _extract_tokens(self, batch: TextBatch) -> tuple[StringArray, IndexArray]:
        return batch.split_by_class(np.full(len(batch.code_points), ISOLATED, np.uint32))


def _classify_by_script(character: str) -> int:
    script_id = get_script_id(character)
    if character in WHITESPACE:
        return (
            SPACE if script_id == get_script_id(" ") else WORD
        )  # U+1680 is in the Ogham script, unlike other whitespace
    return WORD + 1 + script_id


_SCRIPT_CLASSES = CharacterTable(_classify_by_script)


class UnicodeScriptTokenizer(Tokenizer):
    """Split where the Unicode script changes, and at whitespace. Digits and punctuation are one script.

    Example:
        >>> UnicodeScriptTokenizer()("It's 北京2008!")
        ['It', "'", 's', '北京', '2008!']
    """

    def __init__(self, keep_whitespace: bool = False, with_offsets: bool = False) -> None:
        self.keep_whitespace = keep_whitespace
        super().__init__(with_offsets)

    def _extract_tokens(self, batch: TextBatch) -> tuple[StringArray, IndexArray]:
        classes = _SCRIPT_CLASSES(batch.code_points)
        if not self.keep_whitespace:
            classes[classes <= WORD] = DROPPED
        return batch.split_by_class(classes)


class RegexTokenizer(RowByRowTokenizer):
    """Split at the matches of `delim_pattern`. A delimiter that fully matches `keep_delim_pattern` is kept as a token.

    Example:
        >>> RegexTokenizer(r"\\s+|\\p{P}", r"\\p{P}")("Well, then")
        ['Well', ',', 'then']
    """

    def __init__(self, delim_pattern: str, keep_delim_pattern: str = "", with_offsets: bool = False) -> None:
        self.delim_pattern = delim_pattern
        self.keep_delim_pattern = keep_delim_pattern
        self._delimiter_regex = compile_pattern("delim_pattern", delim_pattern)
        validate_string("keep_delim_pattern", keep_delim_pattern)
        self._keep_regex = compile_pattern("keep_delim_pattern", keep_delim_pattern) if keep_delim_pattern else None
        super().__init__(with_offsets)

    def _split_text(self, text: str) -> list[str]:
        if self._keep_regex or self._delimiter_regex.groups:
            return super()._split_text(text)
        return list(filter(None, self._delimiter_regex.split(text)))

    def _find_boundaries(self, text: str) -> list[int]:
        boundaries: list[int] = []
        previous_stop = 0
        keep_regex = self._keep_regex
        for match in self._delimiter_regex.finditer(text):
            start, stop = match.span()
            if start > previous_stop:
                boundaries += previous_stop, start
            if keep_regex and stop > start and keep_regex.fullmatch(text[start:stop]):
                boundaries += start, stop
            previous_stop = stop
        if previous_stop < len(text):
            boundaries += previous_stop, len(text)
        return boundaries
