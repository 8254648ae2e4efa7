"""Normalization of a batch that tracks the source span of each output character.

A cluster is a character with the combining marks that follow it. Most clusters are one character that normalizes to one
character, so a table converts them for the whole batch. Only the other, complex clusters are converted in Python.
"""

import unicodedata
from functools import cache, lru_cache, partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..core.arrays import IndexArray
from .characters import CharacterTable, TextBatch, to_code_points
from .normalizing import NormalizeForm, fold_case
from .string_arrays import get_lengths
lazy from ..kernels.cpu import characters

# None means case folding followed by accent stripping.
type Normalization = NormalizeForm | None

# Table entries that are greater than any code point.
_NOT_ONE_CHARACTER = 1 << 21  # the character normalizes to none, or to several
_COMBINING = 1 << 22  # the character continues the preceding cluster


class NormalizedBatch(NamedTuple):
    """Character `i` of `batch` comes from the source characters `source_starts[i] : source_stops[i]`.

    Both arrays are None if each character comes from the source character at the same index.
    """

    batch: TextBatch
    source_starts: IndexArray | None = None
    source_stops: IndexArray | None = None

    def to_source_spans(self, starts: IndexArray, stops: IndexArray) -> tuple[IndexArray, IndexArray]:
        if self.source_starts is None or self.source_stops is None:
            return starts, stops
        return self.source_starts[starts], self.source_stops[stops - 1]


@lru_cache(1 << 16)
def _normalize_cluster(normalization: Normalization, cluster: str) -> tuple[str, bool]:
    """Return the normalized `cluster`, with spaces for control characters, and whether `normalization` changed it."""
    if normalization is None:
        decomposed = unicodedata.normalize("NFD", fold_case(cluster))
        text = "".join(character for character in decomposed if unicodedata.category(character) != "Mn")
    else:
        text = normalization.of(cluster)
    visible_text = "".join(" " if unicodedata.category(character) in ("Cc", "Cf") else character for character in text)
    return visible_text, text != cluster


def _is_combining(character: str) -> bool:
    """Return whether the decomposition of `character` begins with a mark, or a Hangul vowel or final consonant."""
    first = unicodedata.normalize("NFKD", character)[0]
    return unicodedata.category(first)[0] == "M" or "\u1160" <= first <= "\u11ff"


def _compute_table_entry(normalization: Normalization, character: str) -> int:
    if normalization is not NormalizeForm.NONE and _is_combining(character):
        return _COMBINING
    text, _ = _normalize_cluster.__wrapped__(normalization, character)
    return ord(text) if len(text) == 1 else _NOT_ONE_CHARACTER


@cache
def _get_table(normalization: Normalization) -> CharacterTable:
    return CharacterTable(partial(_compute_table_entry, normalization))


def normalize_batch(
    source: TextBatch, normalization: Normalization, preserved_spans: list[tuple[int, int]]
) -> NormalizedBatch:
    """Normalize `source`, except for the characters in `preserved_spans`."""
    entries = _get_table(normalization)(source.code_points)
    for start, stop in preserved_spans:
        entries[start:stop] = source.code_points[start:stop]
    if entries.max(initial=0) < _NOT_ONE_CHARACTER:
        return NormalizedBatch(TextBatch(entries, source.row_ends))

    continues_cluster = np.append(entries == _COMBINING, False)
    continues_cluster[source.row_starts] = False
    continues_cluster[[stop for _, stop in preserved_spans]] = False
    return _replace_complex_clusters(source, normalization, entries, continues_cluster)


def _replace_complex_clusters(
    source: TextBatch, normalization: Normalization, entries: NDArray[np.uint32], continues_cluster: NDArray[np.bool_]
) -> NormalizedBatch:
    """`entries` has the table entry of each character. `continues_cluster` has one more element, which is False."""
    is_complex = entries >= _NOT_ONE_CHARACTER
    is_complex |= continues_cluster[1:]
    cluster_starts = (is_complex & ~continues_cluster[:-1]).nonzero()[0]
    cluster_stops = (is_complex & ~continues_cluster[1:]).nonzero()[0] + 1
    slices = map(slice, cluster_starts.tolist(), cluster_stops.tolist(), strict=True)
    clusters = map(source.text.__getitem__, slices)
    replacements, changed_flags = zip(*map(partial(_normalize_cluster, normalization), clusters), strict=True)
    replacement_lengths = get_lengths(replacements)

    output_length = len(entries) + replacement_lengths.sum() - (cluster_stops - cluster_starts).sum()
    code_points = np.empty(output_length, np.uint32)
    source_starts = np.empty(output_length, np.int64)
    source_stops = np.empty(output_length, np.int64)
    characters.replace_spans(
        entries,
        cluster_starts,
        cluster_stops,
        to_code_points("".join(replacements)),
        replacement_lengths,
        np.array(changed_flags),
        code_points,
        source_starts,
        source_stops,
    )
    batch = TextBatch(code_points, source_starts.searchsorted(source.row_ends))
    return NormalizedBatch(batch, source_starts, source_stops)
