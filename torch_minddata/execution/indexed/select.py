"""Subsets of a reader's rows: `take`, `skip` and `split`."""

import math
import numbers
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from ...columns.record_batch import RecordBatch
from ...core.arguments import validate_integer
from ...core.arrays import IndexArray
from ...core.keys import derive_key, hash_array
from ...samplers.blocks import Blocks
from ...samplers.permutation import make_permutation
from .derived import DerivedReader, UnaryReader, combine_fingerprints
from .reader import BatchReader, ColumnNames, MetadataName, ReadContext, RowFiles


class SelectReader(UnaryReader):
    """The parent's rows in a slice, or at an array of indices."""

    _row_dependent_caches = (*UnaryReader._row_dependent_caches, "_parent_indices")

    def __init__(self, parent: BatchReader, selection: slice | IndexArray, call_repr: str) -> None:
        super().__init__(parent)
        self._selection = selection
        self.call_repr = call_repr

    @cached_property
    def _parent_indices(self) -> range | IndexArray:
        if isinstance(self._selection, slice):
            return range(len(self.parent))[self._selection]
        return self._selection

    def _to_parent_indices(self, indices: IndexArray) -> IndexArray:
        parent_indices = self._parent_indices
        return indices + parent_indices.start if isinstance(parent_indices, range) else parent_indices[indices]

    def __len__(self) -> int:
        return len(self._parent_indices)

    def read_batch(self, indices: IndexArray, column_names: ColumnNames, context: ReadContext) -> RecordBatch:
        return self.parent.read_batch(self._to_parent_indices(indices), column_names, context)

    def locate(self, index: int) -> str:
        return self.parent.locate(int(self._parent_indices[index]))

    def _list_files(self) -> list[str]:
        return DerivedReader._list_files(self)  # the rows are not the parent's

    def list_row_files(self, indices: IndexArray) -> RowFiles:
        return self.parent.list_row_files(self._to_parent_indices(indices))

    def may_hold_mappings(self, column_name: str) -> bool:
        return self.parent.may_hold_mappings(column_name)

    def compute_fingerprint(self) -> str:
        return compute_selection_fingerprint(self.parent, self._selection)

    def compute_metadata(self, name: MetadataName) -> Any:
        value = super().compute_metadata(name)
        if name == "classes":
            return value
        return np.asarray(value)[self._to_parent_indices(np.arange(len(self)))]

    def get_blocks(self, by_file: bool) -> Blocks:
        parent_indices = self._parent_indices
        if isinstance(parent_indices, range):
            blocks = self.parent.get_blocks(by_file)
            return blocks.resize(np.clip(blocks.edges - parent_indices.start, 0, len(parent_indices)))
        if (parent_indices[1:] < parent_indices[:-1]).any():
            return BatchReader.get_blocks(self, by_file)  # the rows are no longer ordered by file
        blocks = self.parent.get_blocks(by_file)
        return blocks.resize(parent_indices.searchsorted(blocks.edges))

    def load_blocks(self, indices: IndexArray, context: ReadContext) -> None:
        self.parent.load_blocks(self._to_parent_indices(indices), context)


def compute_selection_fingerprint(parent: BatchReader, selection: slice | IndexArray) -> str:
    if isinstance(selection, slice):
        return combine_fingerprints("slice", parent.get_fingerprint(), selection.start or 0, str(selection.stop))
    return combine_fingerprints("select", parent.get_fingerprint(), hash_array(selection.astype("<i8", copy=False)))


def split_reader(reader: BatchReader, sizes: Sequence[float], seed: int) -> list[BatchReader]:
    row_counts = _to_row_counts(sizes, len(reader))
    permutation = make_permutation(len(reader), derive_key(validate_integer("seed", seed), "split"))
    parts = np.split(permutation, np.cumsum(row_counts)[:-1])
    return [SelectReader(reader, indices, f"split({list(sizes)})[{number}]") for number, indices in enumerate(parts)]


def _to_row_counts(sizes: Any, total_rows: int) -> list[int]:
    if np.ndim(sizes) != 1 or not len(sizes) or not all(isinstance(size, numbers.Real) for size in sizes):
        raise TypeError(f"sizes must be a list of row counts or of fractions, not {sizes!r}")
    if all(isinstance(size, numbers.Integral) for size in sizes):
        row_counts = [validate_integer("sizes", size, 1) for size in sizes]
        if sum(row_counts) != total_rows:
            raise ValueError(f"sizes add up to {sum(row_counts)}, but there are {total_rows} rows")
        return row_counts
    if min(sizes) <= 0 or not math.isclose(sum(sizes), 1, abs_tol=1e-5):
        raise ValueError(f"sizes must be positive fractions that add up to 1, not {list(sizes)}")
    row_counts = [round(fraction * total_rows) for fraction in sizes]
    rounding_error = sum(row_counts) - total_rows
    adjusted_part = next((part for part, row_count in enumerate(row_counts) if row_count > rounding_error), None)
    if 0 in row_counts or adjusted_part is None:
        raise ValueError(f"sizes {list(sizes)} leave a part of the {total_rows} rows empty")
    row_counts[adjusted_part] -= rounding_error
    return row_counts
