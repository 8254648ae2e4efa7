"""Reading the features of a batch of serialized `tf.train.Example` messages."""

import itertools
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..core.arrays import IndexArray
from ..core.errors import RowError, raise_for_invalid_rows
from .spans import ByteSpans
lazy from ..kernels.cpu.examples import decode_varints, locate_entries, locate_values, select_feature

NUMERIC_DTYPES = {"float_list": "float32", "int64_list": "int64"}  # by list type, the `kind` of `tf.train.Feature`

_FIELD_NUMBERS = {"bytes_list": 1, "float_list": 2, "int64_list": 3}
_INVALID_MESSAGE = "the record is not a tf.train.Example"
_EXPECTED_FEATURE_COUNT = 32  # a batch with more features for each record is scanned twice
_ENTRY_WIDTH = 5  # the record's position, the key's range and the feature's range
_RUN_WIDTH = 3  # the record's position, the offset and the size


class _ValueLists(NamedTuple):
    """The outputs of `locate_values`."""

    list_masks: IndexArray
    value_counts: IndexArray
    runs: IndexArray


def _fill_table(scan: Callable[[IndexArray], tuple[int, int]], capacity: int, width: int) -> IndexArray:
    """Return the rows that `scan` writes to a table. It runs again if they are more than `capacity`."""
    table = np.empty((capacity, width), np.int64)
    row_count, invalid_position = scan(table)
    if invalid_position >= 0:
        raise RowError(_INVALID_MESSAGE, invalid_position)
    return table[:row_count] if row_count <= capacity else _fill_table(scan, row_count, width)


def _get_first_list_type(list_mask: int) -> str | None:
    return next((list_type for list_type, number in _FIELD_NUMBERS.items() if list_mask >> number & 1), None)


class ExampleBatch:
    """The `Example`s in `payloads`. A feature that a record lacks has no values, as for `tf.io.VarLenFeature`."""

    def __init__(self, payloads: ByteSpans) -> None:
        if payloads.buffer_indices is not None:
            payloads = payloads.copy_to_buffer()
        self._row_count = len(payloads.sizes)
        self._buffer = payloads.buffer
        self._data = np.frombuffer(self._buffer, np.uint8)
        scan = partial(locate_entries, self._data, payloads.starts, payloads.sizes)
        self._entries = _fill_table(scan, _EXPECTED_FEATURE_COUNT * self._row_count, _ENTRY_WIDTH)

    def inspect_features(self, position: int) -> Iterator[tuple[str, str | None, int]]:
        """Yield the name, the list type (None without a list) and the value count of each feature of one record."""
        ranges_by_name = self._get_feature_ranges(position)
        features = np.array(list(ranges_by_name.values()), np.int64).reshape(-1, 2)
        try:
            lists_by_type = {list_type: self._locate_values(features, list_type) for list_type in _FIELD_NUMBERS}
        except RowError:
            raise RowError(_INVALID_MESSAGE, position) from None
        for index, name in enumerate(ranges_by_name):
            list_type = _get_first_list_type(lists_by_type["bytes_list"].list_masks.item(index))
            yield name, list_type, lists_by_type[list_type].value_counts.item(index) if list_type else 0

    def require_feature(self, name: str, hint: str) -> None:
        """Raise `RowError` if a record lacks the feature `name`."""
        raise_for_invalid_rows(
            self._select_feature(name)[:, 0] < 0,
            lambda position: (
                f"it lacks the feature {name!r}; it has {sorted(self._get_feature_ranges(position))}; {hint}"
            ),
        )

    def parse_number_lists(self, name: str, list_type: str) -> tuple[NDArray[Any], IndexArray]:
        """Return the concatenated values of the feature `name` in all records, and each record's value count."""
        _, value_counts, runs = self._locate_feature_values(name, list_type)
        if list_type == "float_list":
            return self._to_spans(runs).to_array().view("<f4"), value_counts
        values = np.empty(value_counts.sum(), np.int64)
        invalid_position = decode_varints(self._data, runs, values)
        if invalid_position >= 0:
            raise RowError(_INVALID_MESSAGE, invalid_position)
        return values, value_counts

    def locate_byte_strings(self, name: str) -> tuple[ByteSpans, IndexArray]:
        """Return the byte strings of the feature `name` in all records, and each record's count of them."""
        _, string_counts, runs = self._locate_feature_values(name, "bytes_list")
        return self._to_spans(runs), string_counts

    def parse_bytes_lists(self, name: str) -> list[list[bytes]]:
        """Return the byte strings of the feature `name` in each record."""
        spans, string_counts = self.locate_byte_strings(name)
        strings = list(spans.iter_bytes())
        return [strings[start:stop] for start, stop in itertools.pairwise([0, *string_counts.cumsum().tolist()])]

    def _to_spans(self, runs: IndexArray) -> ByteSpans:
        return ByteSpans.from_buffer(self._buffer, runs[:, 1], runs[:, 2])

    def _get_feature_ranges(self, position: int) -> dict[str, list[int]]:
        entries = self._entries[self._entries[:, 0] == position].tolist()
        try:
            return {str(self._buffer[start:stop], "utf-8"): feature for _, start, stop, *feature in entries}
        except UnicodeDecodeError:
            raise RowError(_INVALID_MESSAGE, position) from None

    def _select_feature(self, name: str) -> IndexArray:
        """Return the range of the feature `name` in each record. An absent one is empty, and starts at -1."""
        features = np.full((self._row_count, 2), -1, np.int64)
        select_feature(self._data, self._entries, np.frombuffer(name.encode(), np.uint8), features)
        return features

    def _locate_values(self, features: IndexArray, list_type: str) -> _ValueLists:
        list_masks = np.empty(len(features), np.int64)
        value_counts = np.empty(len(features), np.int64)
        scan = partial(locate_values, self._data, features, _FIELD_NUMBERS[list_type], list_masks, value_counts)
        return _ValueLists(list_masks, value_counts, _fill_table(scan, len(features), _RUN_WIDTH))

    def _locate_feature_values(self, name: str, list_type: str) -> _ValueLists:
        """Locate the values of the feature `name`. Raise `RowError` if a record has a list other than `list_type`."""
        lists = self._locate_values(self._select_feature(name), list_type)
        other_list_masks = lists.list_masks & ~(1 << _FIELD_NUMBERS[list_type])
        raise_for_invalid_rows(
            other_list_masks != 0,
            lambda position: (
                f"its feature {name!r} has the type {_get_first_list_type(other_list_masks[position])}, "
                f"expected {list_type}"
            ),
        )
        return lists
