"""Lookup of the ids of all words in a batch."""

import itertools
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..core.arrays import IndexArray
from .string_arrays import LazyStringArray, ListStringArray, StringArray, encode_utf8
lazy from ..kernels.cpu import vocabulary

type HashTable = tuple[NDArray[np.uint32], IndexArray]  # the slots and the records, which only the kernels interpret

_ID_DTYPE = np.dtype(np.int64)


def to_padded_spans(strings: StringArray) -> tuple[NDArray[np.uint8], IndexArray, IndexArray]:
    """Return the data, starts and stops of `strings`, as the vocabulary kernels take them."""
    return np.frombuffer(strings.data + bytes(vocabulary.DATA_PADDING), np.uint8), strings.starts, strings.stops


class WordTable:
    """The words of a vocabulary. A word's index is its position in `words`, which need not be its id."""

    def __init__(self, word_to_id: Mapping[str, int]) -> None:
        self._word_to_id = word_to_id
        self._id_arrays: dict[tuple[int, np.dtype[Any]], NDArray[Any]] = {}

    @cached_property
    def words(self) -> StringArray:
        return StringArray.from_strings(self._word_to_id)

    @cached_property
    def max_word_bytes(self) -> int:
        return int((self.words.stops - self.words.starts).max(initial=0))

    @cached_property
    def hash_table(self) -> HashTable:
        """Maps a word to its index."""
        return vocabulary.build_table(*to_padded_spans(self.words), np.arange(len(self.words)))

    def build_suffix_table(self, prefix: str) -> HashTable:
        """Return a table from the rest of each word that begins with `prefix` to the index of that word."""
        indices = np.flatnonzero([word.startswith(prefix) for word in self._word_to_id])
        data, starts, stops = to_padded_spans(self.words.take(indices))
        return vocabulary.build_table(data, starts + len(encode_utf8(prefix)), stops, indices)

    def find_ids(self, words: StringArray, unknown_id: int = -1, dtype: np.dtype[Any] = _ID_DTYPE) -> NDArray[Any]:
        """Return the id of each word, or `unknown_id` for an unknown word. All ids must fit `dtype`."""
        if isinstance(words, ListStringArray):  # encoding Python strings takes longer than the dict's lookup
            return np.array([self._word_to_id.get(word, unknown_id) for word in words.tolist()], dtype)
        if (unknown_id, dtype) not in self._id_arrays:  # the index -1 selects `unknown_id`
            ids = itertools.chain(self._word_to_id.values(), [unknown_id])
            self._id_arrays[unknown_id, dtype] = np.fromiter(ids, dtype, len(self._word_to_id) + 1)
        return self._id_arrays[unknown_id, dtype].take(self.find_indices(words))

    def find_indices(self, words: StringArray) -> IndexArray:
        """Return the index of each word, or -1 for an unknown word."""
        if isinstance(words, ResolvedStringArray) and words.table is self:
            if not len(words.others):
                return words.indices
            indices = words.indices.copy()
            is_other = indices < 0
            indices[is_other] = self.find_indices(words.others.take(~indices[is_other]))
            return indices
        indices = np.empty(len(words), np.int64)
        slots, records = self.hash_table
        vocabulary.find_values(slots, records, *to_padded_spans(words), indices)
        return indices


class ResolvedStringArray(LazyStringArray):
    """Strings given by their `indices` in `table`, which need no lookup. A negative index `i` means `others[~i]`."""

    def __init__(self, table: WordTable, indices: IndexArray, others: StringArray) -> None:
        self.table = table
        self.indices = indices
        self.others = others

    def __len__(self) -> int:
        return len(self.indices)

    @property
    def nbytes(self) -> int:
        return 3 * self.indices.nbytes + self.others.nbytes  # an estimate of the size when materialized

    def __add__(self, other: StringArray) -> StringArray:
        added_indices = ~(len(self.others) + np.arange(len(other)))
        return ResolvedStringArray(self.table, np.concatenate([self.indices, added_indices]), self.others + other)

    def take(self, indices: IndexArray) -> StringArray:
        return ResolvedStringArray(self.table, self.indices[indices], self.others)

    def _materialize(self) -> StringArray:
        is_word = self.indices >= 0
        words = self.table.words.take(self.indices[is_word]).compact()
        if len(words) == len(self):
            return words
        positions = np.where(is_word, is_word.cumsum() - 1, len(words) + ~self.indices)
        return (words + self.others).take(positions)
