"""Columns that store rows of varying shape in one buffer."""

from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from ..core.arrays import IndexArray
from .base import Column, LazyColumn
from .lists import ListColumn


class FlatColumn[Elements](LazyColumn):
    """The `elements` of all rows concatenated, and `shapes` with the shape of each row. It is batched as a list."""

    def __init__(self, elements: Elements, shapes: IndexArray) -> None:
        self.elements = elements
        self.shapes = shapes
        self.sizes: IndexArray = shapes[:, 0] if shapes.shape[1] == 1 else shapes.prod(axis=1)

    def __len__(self) -> int:
        return len(self.shapes)

    @property
    def rank(self) -> int:
        """The number of dimensions of each row."""
        return self.shapes.shape[1]

    @property
    def nbytes(self) -> int:
        return self.elements.nbytes  # type: ignore[attr-defined]


class RaggedColumn(FlatColumn[NDArray[Any]]):
    """Each row is a tensor of numbers."""

    @cached_property
    def _offsets(self) -> IndexArray:
        return np.concatenate([[0], self.sizes.cumsum()])

    def take_rows(self, positions: IndexArray | slice) -> Column:
        if not isinstance(positions, slice) or positions.step is not None:
            return super().take_rows(positions)
        start, stop, _ = positions.indices(len(self))
        elements = self.elements[self._offsets[start] : self._offsets[stop]]
        return RaggedColumn(elements.copy(), self.shapes[positions])  # a view would keep all rows alive

    def _materialize(self) -> Column:
        if len(self.shapes) == 1:
            return ListColumn([torch.from_numpy(self.elements.reshape(self.shapes[0]))])
        rows = torch.from_numpy(self.elements).split_with_sizes(self.sizes.tolist())
        if self.rank == 1:
            return ListColumn(list(rows))
        return ListColumn(list(map(torch.Tensor.view, rows, self.shapes.tolist(), strict=True)))
