"""The column that `pad` makes of a `RaggedColumn`. It calls a kernel, so it cannot be in `columns/`."""

from typing import Any

import numpy as np
import torch

from ...columns.base import Column, LazyColumn
from ...columns.dense import DenseColumn
from ...columns.lists import CollatedColumn
from ...columns.padding import Padder
from ...columns.ragged import RaggedColumn
from ...core.arrays import as_tensor
lazy from ...kernels.cpu import padding


class PaddedRaggedColumn(LazyColumn):
    """A `RaggedColumn` of vectors with pending padding, which is applied to all rows in one call."""

    def __init__(self, vectors: RaggedColumn, padder: Padder) -> None:
        self._vectors = vectors
        self._padder = padder
        self._padded: Column | None = None

    def __len__(self) -> int:
        return len(self._vectors)

    @property
    def nbytes(self) -> int:
        return self._vectors.nbytes

    @property
    def collate_fn(self) -> Padder:
        return self._padder

    def _materialize(self) -> Column:
        return CollatedColumn(list(self._vectors.get_values()), self._padder)

    def apply_collation(self, name: str) -> Column:
        if self._padded is None:
            self._padded = DenseColumn(self._pad(name))
        return self._padded

    def to_batch(self, name: str) -> Any:
        return self.apply_collation(name).to_batch(name)

    def to_rows(self, name: str) -> list[Any]:
        return self.apply_collation(name).to_rows(name)

    def get_first_row(self, name: str) -> Any:
        return self.apply_collation(name).get_first_row(name)

    def _pad(self, name: str) -> torch.Tensor:
        elements = self._vectors.elements
        sizes = self._vectors.sizes
        width = max(sizes.item(sizes.argmax()), self._padder.length or 0)
        tensor = as_tensor(elements)
        self._padder.validate_value(name, tensor.dtype)
        if len(elements) == len(sizes) * width:
            return tensor.view(len(sizes), width)
        batch = np.full((len(sizes), width), self._padder.value, elements.dtype)
        data = np.ascontiguousarray(elements).view(np.uint8)
        padding.copy_ragged_rows(data, sizes, elements.itemsize, batch.view(np.uint8))
        return torch.from_numpy(batch)
