"""Tokens stored as spans of one buffer, so that tokenization and lookup create no Python object per token."""

import itertools
from collections.abc import Callable, Collection, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from ..columns.base import Column, LazyColumn
from ..columns.lists import create_list_column
from ..columns.ragged import FlatColumn
from ..core.arrays import IndexArray
lazy from ..kernels.cpu import joining


def encode_utf8(text: str) -> bytes:
    return text.encode("utf-8", "surrogatepass")


def decode_utf8(data: bytes) -> str:
    return data.decode("utf-8", "surrogatepass")


def get_lengths(items: Sequence[Any]) -> IndexArray:
    return np.fromiter(map(len, items), np.int64, len(items))


class StringArray:
    """String `i` is `data[starts[i] : stops[i]]`, in UTF-8. Like a NumPy array, it has `take` and `tolist`."""

    def __init__(self, data: bytes, starts: IndexArray, stops: IndexArray) -> None:
        self.data = data
        self.starts = starts
        self.stops = stops

    @staticmethod
    def from_strings(strings: Collection[str]) -> StringArray:
        data = encode_utf8("\0".join([*strings, ""]))
        stops = (np.frombuffer(data, np.uint8) == 0).nonzero()[0]
        if len(stops) != len(strings):  # a string contains the separator
            stops = (get_lengths(list(map(encode_utf8, strings))) + 1).cumsum() - 1
        starts = np.zeros(len(stops), np.int64)
        starts[1:] = stops[:-1] + 1
        return StringArray(data, starts, stops)

    def __len__(self) -> int:
        return len(self.starts)

    @property
    def nbytes(self) -> int:
        return len(self.data) + 16 * len(self)

    def __add__(self, other: StringArray) -> StringArray:
        starts = np.concatenate([self.starts, other.starts + len(self.data)])
        stops = np.concatenate([self.stops, other.stops + len(self.data)])
        return StringArray(self.data + other.data, starts, stops)

    def take(self, indices: IndexArray) -> StringArray:
        return StringArray(self.data, self.starts[indices], self.stops[indices])

    def compact(self) -> StringArray:
        """Return the strings in a buffer of their own, in order, each followed by a zero byte."""
        sizes = self.stops - self.starts
        stops = (sizes + 1).cumsum() - 1
        data = np.empty(stops[-1] + 1 if len(stops) else 0, np.uint8)
        joining.join_spans(np.frombuffer(self.data, np.uint8), self.starts, self.stops, data)
        return StringArray(data.tobytes(), stops - sizes, stops)

    def tolist(self) -> list[str]:
        strings = decode_utf8(self.compact().data).split("\0")
        strings.pop()
        if len(strings) == len(self):
            return strings
        spans = zip(self.starts.tolist(), self.stops.tolist(), strict=True)  # a string contains the separator
        return [decode_utf8(self.data[start:stop]) for start, stop in spans]


class LazyStringArray(StringArray):
    """Strings whose buffer is built on the first access to `data`, `starts` or `stops`."""

    def _materialize(self) -> StringArray:
        raise NotImplementedError

    @cached_property
    def _materialized(self) -> StringArray:
        return self._materialize()

    def __getattr__(self, name: str) -> Any:
        if name not in ("data", "starts", "stops"):
            raise AttributeError(name)
        return getattr(self._materialized, name)

    def __reduce__(self) -> tuple[Any, ...]:
        return StringArray, (self.data, self.starts, self.stops)


class ListStringArray(LazyStringArray):
    """Strings backed by a list of Python strings."""

    def __init__(self, strings: list[str]) -> None:
        self._strings = strings

    def _materialize(self) -> StringArray:
        return StringArray.from_strings(self._strings)

    def __len__(self) -> int:
        return len(self._strings)

    @property
    def nbytes(self) -> int:
        return 64 * len(self)

    def __add__(self, other: StringArray) -> StringArray:
        return ListStringArray(self._strings + other.tolist())

    def take(self, indices: IndexArray) -> StringArray:
        return ListStringArray(list(map(self._strings.__getitem__, indices.tolist())))

    def tolist(self) -> list[str]:
        return self._strings


class TokenColumn(FlatColumn[StringArray]):
    """Each row is a string, or nested lists of strings."""

    def _materialize(self) -> Column:
        items: list[Any] = self.elements.tolist()
        for axis in reversed(range(self.shapes.shape[1])):
            lists_per_row = self.shapes[:, :axis].prod(axis=1)
            stops = self.shapes[:, axis].repeat(lists_per_row).cumsum().tolist()
            items = [items[start:stop] for start, stop in itertools.pairwise([0, *stops])]
        return create_list_column(items)


class LazyTokenColumn(LazyColumn):
    """Texts that are tokenized on demand, into the representation that the next operation needs.

    Transforms call `to_token_column`. All other operations get lists, from `split_texts`.
    """

    def __init__(
        self,
        texts: list[str],
        split_texts: Callable[[list[str]], list[list[str]]],
        to_token_column: Callable[[], TokenColumn],
    ) -> None:
        self._texts = texts
        self._split_texts = split_texts
        self.to_token_column = to_token_column

    @property
    def nbytes(self) -> int:
        return 4 * sum(map(len, self._texts))

    def __len__(self) -> int:
        return len(self._texts)

    def _materialize(self) -> Column:
        return create_list_column(self._split_texts(self._texts))
