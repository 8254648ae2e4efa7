"""WordPiece tokenization, which splits words into the subwords of a vocabulary."""

import sys
from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..columns.base import Column
from ..core.arguments import validate_integer, validate_string
from ..core.arrays import IndexArray
from ..core.errors import raise_for_invalid_rows
from .basic import BasicTokenizer
from .flattening import flatten_column, flatten_tokens, get_texts, raise_unexpected_row
from .normalizing import NormalizeForm
from .string_arrays import StringArray, TokenColumn
from .tokenizers import TokenizedBatch, Tokenizer
from .vocab import Vocab, validate_vocab
from .word_table import HashTable, ResolvedStringArray, to_padded_spans
lazy from ..kernels.cpu import vocabulary

_NO_STRINGS = StringArray.from_strings([])


class _SubwordBatch(NamedTuple):
    """`compute_offsets` takes the start offset of each word, and returns the start and stop of each subword."""

    subwords: StringArray
    subwords_per_row: IndexArray
    compute_offsets: Callable[[IndexArray], tuple[IndexArray, IndexArray]]


class _WordSplitter:
    """Splits words into subwords, by greedy longest match."""

    def __init__(self, vocab: Vocab, suffix_indicator: str, max_bytes_per_token: int, unknown_token: str) -> None:
        self._init_arguments = vocab, suffix_indicator, max_bytes_per_token, unknown_token
        self._vocab = validate_vocab(vocab)
        self._suffix_indicator = validate_string("suffix_indicator", suffix_indicator)
        self._max_bytes_per_token = validate_integer("max_bytes_per_token", max_bytes_per_token, 0)
        self._unknown_token = validate_string("unknown_token", unknown_token)

    def __reduce__(self) -> tuple[Any, ...]:
        return _WordSplitter, self._init_arguments

    @cached_property
    def _suffix_table(self) -> HashTable:
        return self._vocab._table.build_suffix_table(self._suffix_indicator)

    @cached_property
    def _unknown_index(self) -> int:
        """The index of the unknown token in the vocabulary's table, or -1 if an unknown word becomes another string."""
        if not self._unknown_token:
            return -1
        return self._vocab._table.find_indices(StringArray.from_strings([self._unknown_token])).item()

    def _get_replacements(self, words: StringArray) -> StringArray:
        """Return the string that each of `words` becomes if it is unknown, unless `_unknown_index` gives that."""
        if self._unknown_index >= 0:
            return _NO_STRINGS
        if not self._unknown_token:
            return words
        return StringArray.from_strings([self._unknown_token]).take(np.zeros(len(words), np.int64))

    def split_batch(self, words: StringArray, words_per_row: IndexArray) -> _SubwordBatch:
        table = self._vocab._table
        word_sizes = words.stops - words.starts
        max_subword_count = word_sizes.sum()
        subword_indices = np.empty(max_subword_count, np.int64)
        subword_sizes = np.empty(max_subword_count, np.int64)
        subword_offsets = np.empty(len(words) + 1, np.int64)
        slots, records = table.hash_table
        suffix_slots, suffix_records = self._suffix_table
        vocabulary.match_subwords(
            slots,
            records,
            suffix_slots,
            suffix_records,
            table.max_word_bytes,
            min(self._max_bytes_per_token, sys.maxsize),
            self._unknown_index,
            *to_padded_spans(words),
            subword_indices,
            subword_sizes,
            subword_offsets,
        )
        subword_count = subword_offsets[-1]

        def compute_offsets(word_starts: IndexArray) -> tuple[IndexArray, IndexArray]:
            sizes = subword_sizes[:subword_count]
            # Compute the offsets as if all words were contiguous, then shift each word to its start.
            contiguous_starts = word_sizes.cumsum() - word_sizes
            stops = sizes.cumsum() + (word_starts - contiguous_starts).repeat(np.diff(subword_offsets))
            return stops - sizes, stops

        subwords = ResolvedStringArray(table, subword_indices[:subword_count].copy(), self._get_replacements(words))
        row_stops = words_per_row.cumsum()
        subwords_per_row = subword_offsets[row_stops] - subword_offsets[row_stops - words_per_row]
        return _SubwordBatch(subwords, subwords_per_row, compute_offsets)


class WordpieceTokenizer(Tokenizer):
    """Split a word, or each word of a list, into the longest subwords in `vocab`, from left to right.

    Offsets are relative to each word or, given three inputs (words, starts, limits), to the text.

    Args:
        suffix_indicator: The prefix of a subword that does not begin its word.
        max_bytes_per_token: A longer word is unknown.
        unknown_token: The replacement for a word that cannot be split. With `""`, the word is kept.

    Example:
        >>> WordpieceTokenizer(Vocab.from_list(["read", "##ing"]))(["reading", "books"])
        ['read', '##ing', '[UNK]']
    """

    input_counts = (1, 3)

    def __init__(
        self,
        vocab: Vocab,
        suffix_indicator: str = "##",
        max_bytes_per_token: int = 100,
        unknown_token: str = "[UNK]",
        with_offsets: bool = False,
    ) -> None:
        self.vocab = vocab
        self._word_splitter = _WordSplitter(vocab, suffix_indicator, max_bytes_per_token, unknown_token)
        super().__init__(with_offsets)

    def _tokenize_batch(
        self, column: Column, starts: Column | None = None, limits: Column | None = None
    ) -> TokenizedBatch:
        words = flatten_tokens(self.name, column, (0, 1))
        word_starts = self._get_word_starts(words, starts)
        subwords, subword_counts, compute_offsets = self._word_splitter.split_batch(words.elements, words.sizes)
        return TokenizedBatch(subwords, subword_counts, lambda: compute_offsets(word_starts))

    def _get_word_starts(self, words: TokenColumn, starts: Column | None) -> IndexArray:
        if starts is not None:
            flat_starts = flatten_column(self.name, starts, (0, 1))
            raise_for_invalid_rows(flat_starts.sizes != words.sizes, "WordpieceTokenizer needs as many starts as words")
            if isinstance(flat_starts.elements, np.ndarray):
                return flat_starts.elements.astype(np.int64)
            if len(flat_starts.elements):
                first_nonempty_position = int((flat_starts.sizes > 0).argmax())
                raise_unexpected_row(self.name, "numbers as its starts", starts.get_values(), first_nonempty_position)
        return np.zeros(len(words.elements), np.int64)


class BertTokenizer(BasicTokenizer):
    """Apply `BasicTokenizer`, then `WordpieceTokenizer`, with the arguments of both. It adds no `[CLS]` or `[SEP]`.

    Example:
        >>> BertTokenizer(Vocab.from_list(["cafe", "##s"]), lower_case=True, with_offsets=True)("Cafés")
        (['cafe', '##s'], tensor([0, 5]), tensor([5, 6]))
    """

    def __init__(
        self,
        vocab: Vocab,
        suffix_indicator: str = "##",
        max_bytes_per_token: int = 100,
        unknown_token: str = "[UNK]",
        lower_case: bool = False,
        keep_whitespace: bool = False,
        normalization_form: NormalizeForm | str = NormalizeForm.NONE,
        preserve_unused_token: bool = True,
        with_offsets: bool = False,
    ) -> None:
        self.vocab = vocab
        self._word_splitter = _WordSplitter(vocab, suffix_indicator, max_bytes_per_token, unknown_token)
        super().__init__(lower_case, keep_whitespace, normalization_form, preserve_unused_token, with_offsets)

    def _tokenize_batch(self, column: Column) -> TokenizedBatch:
        words, word_counts, to_source_offsets = self._split_into_words(get_texts(self.name, column))
        subwords, subword_counts, compute_offsets = self._word_splitter.split_batch(words, word_counts)
        return TokenizedBatch(
            subwords, subword_counts, lambda: to_source_offsets(*compute_offsets(words.starts), subword_counts)
        )
