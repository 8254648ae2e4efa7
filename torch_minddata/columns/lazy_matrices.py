"""A column of matrices that are read for a whole batch at once, directly into its padded tensor."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from ..core.arrays import IndexArray
from .base import Column, LazyColumn
from .dense import DenseColumn
from .lazy_array import LazyArray
from .lists import CollatedColumn, LazyArrayColumn
from .padding import Padder

type MatrixWriter = Callable[[slice, NDArray[np.float32], float], None]

_FLOAT32 = np.dtype(np.float32)


class LazyMatrixColumn(LazyColumn):
    """Each row is a `float32` matrix, such as a waveform, of one of `shapes`. It is batched as a list of tensors.

    `write_rows(rows, output, pad_value)` reads a slice of rows of equal height into the contiguous `output`, of shape
    `(rows, height, width)`, and fills the rest of the width with `pad_value`.
    """

    def __init__(self, shapes: IndexArray, write_rows: MatrixWriter) -> None:
        self.shapes = shapes
        self.write_rows = write_rows

    def __len__(self) -> int:
        return len(self.shapes)

    @property
    def nbytes(self) -> int:
        return _FLOAT32.itemsize * int(self.shapes.prod(axis=1).sum())

    @property
    def has_equal_heights(self) -> bool:
        return bool((self.shapes[:, 0] == self.shapes[:1, 0]).all())

    def get_lazy_values(self) -> list[Any]:
        return [
            LazyArray((height, width), _FLOAT32, partial(_write_matrix, self.write_rows, position))
            for position, (height, width) in enumerate(self.shapes.tolist())
        ]

    def _materialize(self) -> Column:
        return LazyArrayColumn(self.get_lazy_values())


def _write_matrix(write_rows: MatrixWriter, position: int, output: NDArray[Any]) -> None:
    is_direct = output.flags.c_contiguous and output.dtype == _FLOAT32
    matrix = output if is_direct else np.empty(output.shape, _FLOAT32)
    write_rows(slice(position, position + 1), matrix[None], 0)
    if not is_direct:
        output[...] = matrix


class PaddedMatrixColumn(LazyColumn):
    """A `LazyMatrixColumn` of equal heights, with pending padding of its widths."""

    def __init__(self, matrices: LazyMatrixColumn, padder: Padder) -> None:
        self._matrices = matrices
        self._padder = padder

    def __len__(self) -> int:
        return len(self._matrices)

    @property
    def nbytes(self) -> int:
        return self._matrices.nbytes

    @property
    def collate_fn(self) -> Padder:
        return self._padder

    def _materialize(self) -> Column:
        return CollatedColumn(self._matrices.get_lazy_values(), self._padder)

    @cached_property
    def _padded(self) -> Column:
        height, width = self._matrices.shapes.max(axis=0).tolist()
        batch = np.empty((len(self), height, max(width, self._padder.length or 0)), _FLOAT32)
        self._matrices.write_rows(slice(0, len(self)), batch, self._padder.value)
        return DenseColumn(torch.from_numpy(batch))

    def apply_collation(self, name: str) -> Column:
        return self._padded

    def to_batch(self, name: str) -> Any:
        return self._padded.to_batch(name)

    def to_rows(self, name: str) -> list[Any]:
        return self._padded.to_rows(name)

    def get_first_row(self, name: str) -> Any:
        return self._padded.get_first_row(name)
