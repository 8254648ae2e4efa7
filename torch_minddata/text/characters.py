"""The texts of a batch as one array of code points, which is split into tokens by character class."""

import sys
from collections.abc import Callable
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from ..core.arrays import IndexArray
from .string_arrays import StringArray, encode_utf8, get_lengths
lazy from ..kernels.cpu import characters

# Unicode's White_Space. Python's `isspace` also counts U+001C to U+001F.
WHITESPACE = frozenset(
    [*"\t\n\v\f\r \x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000", *map(chr, range(0x2000, 0x200B))],
)

# Character classes. Adjacent characters of the same class are one token, except in the first two classes.
DROPPED = 1  # is part of no token
ISOLATED = 2  # is a token by itself
SPACE = 3
WORD = 4


class CharacterTable:
    """Applies `function`, from a character to a nonzero integer, to an array of code points. Results are memoized."""

    def __init__(self, function: Callable[[str], int]) -> None:
        self._function = function
        self._values = np.zeros(sys.maxunicode + 1, np.uint32)

    def __call__(self, code_points: NDArray[np.uint32]) -> NDArray[np.uint32]:
        values = np.empty(len(code_points), np.uint32)
        while not characters.translate_code_points(code_points, self._values, values):
            missing = np.unique(code_points[values == 0])
            self._values[missing] = [self._function(chr(code_point)) for code_point in missing.tolist()]
        return values


def to_code_points(text: str) -> NDArray[np.uint32]:
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), "<u4")


class TextBatch:
    """The rows of a batch, concatenated into `code_points`. `text` is their string, and `data` its UTF-8 encoding.

    Each row is followed by one whitespace character that is part of no token. `row_ends` has the indices of these.
    """

    def __init__(self, code_points: NDArray[np.uint32], row_ends: IndexArray) -> None:
        self.code_points = code_points
        self.row_ends = row_ends

    @classmethod
    def from_texts(cls, texts: list[str]) -> TextBatch:
        row_ends = (get_lengths(texts) + 1).cumsum() - 1
        text = "\n".join([*texts, ""])
        batch = cls(to_code_points(text), row_ends)
        batch.text = text
        return batch

    @cached_property
    def text(self) -> str:
        return str(self.code_points.astype("<u4", copy=False).data, "utf-32-le", "surrogatepass")

    @cached_property
    def data(self) -> bytes:
        return encode_utf8(self.text)

    @property
    def row_starts(self) -> IndexArray:
        return np.concatenate([[0], self.row_ends[:-1] + 1])

    @cached_property
    def _character_offsets(self) -> IndexArray:
        return (np.frombuffer(self.data, np.int8) >= -0x40).nonzero()[0]  # all but 0x80 to 0xBF begin a character

    def to_byte_offsets(self, character_indices: IndexArray) -> IndexArray:
        return character_indices if self.text.isascii() else self._character_offsets.take(character_indices)

    def to_character_indices(self, byte_offsets: IndexArray) -> IndexArray:
        return byte_offsets if self.text.isascii() else self._character_offsets.searchsorted(byte_offsets)

    def split_by_class(self, classes: NDArray[np.uint32]) -> tuple[StringArray, IndexArray]:
        """Return the tokens, given the class of each character, and the token count of each row."""
        data = np.empty(4 * len(classes), np.uint8)
        starts = np.empty(len(classes), np.int64)
        stops = np.empty(len(classes), np.int64)
        token_counts = np.empty(len(self.row_ends), np.int64)
        byte_count, token_count = characters.encode_and_split(
            self.code_points, classes, DROPPED, ISOLATED, self.row_ends, data, starts, stops, token_counts
        )
        self.data = data[:byte_count].tobytes()
        return StringArray(self.data, starts[:token_count].copy(), stops[:token_count].copy()), token_counts

    def extract_tokens(self, starts: IndexArray, stops: IndexArray) -> tuple[StringArray, IndexArray]:
        """Return the tokens between the character indices `starts` and `stops`, and the token count of each row."""
        token_counts = starts.searchsorted(self.row_ends)
        token_counts[1:] -= token_counts[:-1].copy()
        return StringArray(self.data, self.to_byte_offsets(starts), self.to_byte_offsets(stops)), token_counts

    def to_row_offsets(self, byte_offsets: IndexArray, token_counts: IndexArray) -> IndexArray:
        """Convert an offset into `data` for each token to an offset from the start of the token's row."""
        return byte_offsets - self.to_byte_offsets(self.row_starts).repeat(token_counts)
