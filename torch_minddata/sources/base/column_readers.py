"""Readers of one in-memory column of a corpus. They store flat arrays, which forked workers share."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from ...columns.ragged import RaggedColumn
from ...core.arrays import IndexArray, as_tensor, concat_ranges
from ...core.schema import TEXT_FIELD, Field
from ...core.shape import TensorShape
from ...formats.strings import StringArray


def make_field(dtype: Any, *dims: int | None) -> Field:
    if not isinstance(dtype, (torch.dtype, type)):
        dtype = as_tensor(np.empty(0, dtype)).dtype
    return Field(dtype, TensorShape(dims))


class ColumnReader:
    field: Field

    def __len__(self) -> int:
        raise NotImplementedError

    def take(self, indices: IndexArray) -> Any:
        raise NotImplementedError

    def locate(self, index: int) -> str | None:
        """Return where the row at `index` is stored, if this column knows."""
        return None

    def list_files(self) -> list[str]:
        return []


class NumberReader(ColumnReader):
    """A number or an array of one shape for each row. `values` that are not an array are stored as `int64`."""

    def __init__(self, values: Any) -> None:
        self.values: NDArray[Any] = values if isinstance(values, np.ndarray) else np.array(values, np.int64)
        self.field = make_field(self.values.dtype, *self.values.shape[1:])

    def __len__(self) -> int:
        return len(self.values)

    def take(self, indices: IndexArray) -> Any:
        return as_tensor(self.values.take(indices, axis=0))


class TextReader(ColumnReader):
    field = TEXT_FIELD

    def __init__(self, texts: Sequence[str]) -> None:
        self._strings = StringArray.from_strings(texts)

    def __len__(self) -> int:
        return len(self._strings)

    def take(self, indices: IndexArray) -> Any:
        return self._strings.take(indices)


class _VariableLengthReader(ColumnReader):
    def __init__(self, sizes: Any) -> None:
        self._sizes = np.array(sizes, np.int64)
        self._starts = self._sizes.cumsum() - self._sizes

    def __len__(self) -> int:
        return len(self._sizes)

    def _get_element_indices(self, indices: IndexArray) -> IndexArray:
        if len(indices) == 1:
            index = indices.item()
            start = self._starts.item(index)
            return np.arange(start, start + self._sizes.item(index))
        return concat_ranges(self._starts[indices], self._sizes[indices])


class TextListReader(_VariableLengthReader):
    field = make_field(str, None)

    def __init__(self, rows: Sequence[Sequence[str]]) -> None:
        super().__init__(list(map(len, rows)))
        self._strings = StringArray.from_strings(list(itertools.chain.from_iterable(rows)))

    def take(self, indices: IndexArray) -> Any:
        texts = self._strings.take(self._get_element_indices(indices))
        row_ends = self._sizes[indices].cumsum().tolist()
        return [texts[start:stop] for start, stop in itertools.pairwise([0, *row_ends])]


class RaggedArrayReader(_VariableLengthReader):
    """An array for each row, of shape `dims`, in which None is a size that varies."""

    def __init__(self, rows: Sequence[Any], dtype: Any, *dims: int | None) -> None:
        if None in dims[1:]:
            arrays = [np.asarray(row, dtype) for row in rows]
            self._values = np.concatenate([np.empty(0, dtype), *arrays], axis=None)
            self._shapes = np.array([array.shape for array in arrays], np.int64).reshape(-1, len(dims))
        else:
            self._shapes = np.array([(len(row), *dims[1:]) for row in rows], np.int64).reshape(-1, len(dims))
            items = list(itertools.chain.from_iterable(rows))
            self._values = np.array(items, dtype).reshape(self._shapes.prod(axis=1).sum())
        super().__init__(self._shapes.prod(axis=1))
        self.field = make_field(np.dtype(dtype), *dims)

    def take(self, indices: IndexArray) -> Any:
        return RaggedColumn(self._values.take(self._get_element_indices(indices)), self._shapes[indices])


class SubsetReader(ColumnReader):
    """The rows of `reader` at `indices`."""

    def __init__(self, reader: ColumnReader, indices: IndexArray) -> None:
        self._reader = reader
        self._indices = indices
        self.field = reader.field

    def __len__(self) -> int:
        return len(self._indices)

    def take(self, indices: IndexArray) -> Any:
        return self._reader.take(self._indices[indices])

    def locate(self, index: int) -> str | None:
        return self._reader.locate(self._indices.item(index))

    def list_files(self) -> list[str]:
        return self._reader.list_files()
