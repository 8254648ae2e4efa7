"""Columns that hold a Python object for each row."""

from abc import abstractmethod
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch

from ..core.arrays import IndexArray
from ..core.threads import map_rows
from .base import Column
from .collation import BatchValues, CollateFn, collate_images, collate_values, contains_none, have_equal_shapes
from .dense import DenseColumn
from .lazy_array import LazyArray

_UNKNOWN_OBJECT_BYTES = 1 << 20  # it may be a Pillow image


class _ListBackedColumn(Column):
    values: list[Any]

    @abstractmethod
    def _with_values(self, values: list[Any]) -> Column:
        """Return a column of the same kind with other rows."""

    def __len__(self) -> int:
        return len(self.values)

    @property
    def nbytes(self) -> int:
        return _estimate_bytes(self.values)

    def get_values(self) -> list[Any]:
        return self.values

    def to_rows(self, name: str) -> list[Any]:
        return self.get_values()

    def take_rows(self, positions: IndexArray | slice) -> Column:
        values = self.values
        if isinstance(positions, slice):
            return self._with_values(values[positions])
        return self._with_values([values[position] for position in positions.tolist()])

    def concat(self, others: Sequence[Any]) -> Column:
        return self._with_values([value for column in (self, *others) for value in column.values])


class ListColumn(_ListBackedColumn):
    """Values that stay a list in the batch, such as lists of tokens or tensors whose shape varies."""

    def __init__(self, values: list[Any]) -> None:
        self.values = values

    def _with_values(self, values: list[Any]) -> Column:
        return create_list_column(values)


class StringColumn(ListColumn):
    def _with_values(self, values: list[Any]) -> Column:
        return StringColumn(values) if values else ListColumn(values)

    @property
    def has_python_scalars(self) -> bool:
        return True


class LazyArrayColumn(ListColumn):
    """A `LazyArray` for each row. It is batched as a list of tensors."""

    def _with_values(self, values: list[Any]) -> Column:
        return LazyArrayColumn(values)

    @cached_property
    def _tensors(self) -> list[torch.Tensor]:
        arrays = self.values
        total_bytes = sum(array.nbytes for array in arrays)
        return map_rows(lambda position: torch.from_numpy(arrays[position].load()), len(arrays), total_bytes)

    def get_values(self) -> list[Any]:
        return self._tensors

    def get_lazy_values(self) -> list[Any]:
        return self.values


class ObjectColumn(list[Any], _ListBackedColumn):
    """Values from a user's code, which `collate_values` stacks at the end of the read.

    Until then, a transform or `pad` can still give them one shape. It is a `list`, so that a subclass that overrides a
    source's `read` can edit it and pass it on.
    """

    @property
    def values(self) -> list[Any]:  # type: ignore[override]
        return self

    @property
    def collate_fn(self) -> CollateFn:
        return collate_values

    def _with_values(self, values: list[Any]) -> Column:
        return type(self)(values)

    def to_batch(self, name: str) -> BatchValues:
        return self.collate_fn(name, self) if self else []


class ImageColumn(ObjectColumn):
    """Tensors that were Pillow images. They are stacked if their sizes are equal, and otherwise stay a list."""

    @property
    def collate_fn(self) -> CollateFn:
        return collate_images

    def apply_collation(self, name: str) -> Column:
        return self if have_equal_shapes(self) else ListColumn(list(self))  # so a transform's results stay a list


class CollatedColumn(_ListBackedColumn):
    """Values whose `collate_fn` changes them, as padding does, so that rows too are taken from the collated batch."""

    def __init__(self, values: list[Any], collate_fn: CollateFn) -> None:
        self.values = values
        self._collate_fn = collate_fn
        self._collated: Column | None = None

    @property
    def collate_fn(self) -> CollateFn:
        return self._collate_fn

    def _with_values(self, values: list[Any]) -> Column:
        return CollatedColumn(values, self._collate_fn)

    def apply_collation(self, name: str) -> Column:
        if self._collated is None:
            batch = self._collate_fn(name, self.values) if self.values else []
            self._collated = DenseColumn(batch) if isinstance(batch, torch.Tensor) else create_list_column(batch)
        return self._collated

    def to_batch(self, name: str) -> BatchValues:
        return self.apply_collation(name).to_batch(name)

    def to_rows(self, name: str) -> list[Any]:
        return self.apply_collation(name).to_rows(name)

    def get_first_row(self, name: str) -> Any:
        return self.apply_collation(name).get_first_row(name)


def is_string_list(values: Any) -> bool:
    return type(values) is list and bool(values) and isinstance(values[0], str)


def create_list_column(values: list[Any]) -> ListColumn:
    return StringColumn(values) if is_string_list(values) and not contains_none(values) else ListColumn(values)


def create_object_column(values: Iterable[Any], collate_fn: CollateFn) -> Column:
    if collate_fn is collate_values:
        return ObjectColumn(values)
    return ImageColumn(values) if collate_fn is collate_images else CollatedColumn(list(values), collate_fn)


def _estimate_bytes(value: Any) -> int:
    """Estimate the size of a value. A list is judged by its first item."""
    if isinstance(value, (list, tuple)) and not isinstance(value, LazyArray):
        return len(value) * _estimate_bytes(value[0]) if value else 0
    if isinstance(value, (str, bytes)):
        return len(value)
    if isinstance(value, (torch.Tensor, np.ndarray, LazyArray)):
        return value.nbytes
    return 8 if isinstance(value, (int, float, np.generic)) else _UNKNOWN_OBJECT_BYTES
