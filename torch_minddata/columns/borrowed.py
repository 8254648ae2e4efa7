"""Values that belong to a source, which are copied before a user's code can edit them."""

import copy
from collections.abc import Iterable
from typing import Any

import numpy as np
import torch

from ..core.arrays import IndexArray
from .annotated_images import copy_annotated_size
from .base import Column, LazyColumn
from .collation import BatchValues, CollateFn
from .lists import ObjectColumn

_IMMUTABLE_TYPES = frozenset({str, bytes, int, float, bool, complex, type(None)})


def are_immutable(values: Iterable[Any]) -> bool:
    return _IMMUTABLE_TYPES.issuperset(map(type, values))


def copy_values(values: Iterable[Any]) -> list[Any]:
    return list(values) if are_immutable(values) else list(map(copy_value, values))


def copy_value(value: Any) -> Any:
    """Like `copy.deepcopy`, but faster for common values, and a view of a tensor does not copy its whole storage."""
    value_type = type(value)
    if value_type in _IMMUTABLE_TYPES or isinstance(value, np.number):
        return value
    if isinstance(value, torch.Tensor):
        return copy_annotated_size(value, value.clone())
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        return value.copy()
    if value_type is list:
        return copy_values(value)
    if value_type is tuple:
        return tuple(copy_values(value))
    if value_type is dict:
        return {key: copy_value(item) for key, item in value.items()}
    try:
        return copy.deepcopy(value)
    except TypeError:  # a handle, such as an open file, has no copy
        return value


class BorrowedColumn(LazyColumn):
    """Values that a source may still hold. They are copied on first use, unless they are only stacked."""

    def __init__(self, originals: ObjectColumn) -> None:
        self._originals = originals

    def __len__(self) -> int:
        return len(self._originals)

    @property
    def nbytes(self) -> int:
        return self._originals.nbytes

    @property
    def collate_fn(self) -> CollateFn:
        return self._originals.collate_fn

    def _materialize(self) -> Column:
        return ObjectColumn(copy_values(self._originals))

    def apply_collation(self, name: str) -> Column:
        return self.materialize()

    def to_batch(self, name: str) -> BatchValues:
        if self._materialized is None and isinstance(self._originals[0], (torch.Tensor, np.ndarray)):
            batch = self._originals.to_batch(name)
            if isinstance(batch, torch.Tensor):
                return batch
        return self.materialize().to_batch(name)

    def get_first_row(self, name: str) -> Any:
        if self._materialized is None:
            return copy_value(self._originals[0])
        return super().get_first_row(name)

    def take_rows(self, positions: IndexArray | slice) -> Column:
        if self._materialized is not None:
            return super().take_rows(positions)
        originals = self._originals.take_rows(positions)
        return BorrowedColumn(ObjectColumn(originals.get_values())) if len(originals) else originals
