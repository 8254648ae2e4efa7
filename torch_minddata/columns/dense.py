"""Columns whose rows are tensors of one shape."""

import math
from abc import abstractmethod
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import torch

from ..core.arrays import IndexArray, allocate_tensor
from ..core.threads import run_chunks_in_threads
from .base import Column, LazyColumn
from .collation import CollateFn, collate_float64, collate_values

# Takes a slice of rows and an optional `out`, which it may fill. It returns those rows, and must not raise.
type ChunkFn = Callable[[slice, torch.Tensor | None], torch.Tensor]
# Like `ChunkFn`, with the input rows as the first argument.
type RowKernel = Callable[[torch.Tensor, slice, torch.Tensor | None], torch.Tensor]

_CHUNKED_MIN_BYTES = 1 << 18
_PYTHON_SCALAR_DTYPES = (torch.int64, torch.float64)  # what the default collate makes of Python numbers


class TensorColumn(Column):
    """A column that is batched as one tensor, with a row per index of the first axis."""

    memory_format = torch.contiguous_format  # what a kernel's result keeps, unless it asks for another

    @property
    @abstractmethod
    def shape(self) -> Sequence[int]: ...

    @property
    @abstractmethod
    def dtype(self) -> torch.dtype: ...

    @abstractmethod
    def map_kernel(
        self,
        kernel: RowKernel,
        row_shape: Sequence[int],
        dtype: torch.dtype,
        in_place: bool,
        memory_format: torch.memory_format | None = None,
    ) -> Column:
        """Return the rows of `row_shape` and `dtype` that `kernel` computes from these.

        `in_place` states that the kernel accepts its input as `out`.
        """


class DenseColumn(TensorColumn):
    def __init__(self, tensor: torch.Tensor, memory_format: torch.memory_format = torch.contiguous_format) -> None:
        self.tensor = tensor
        self.memory_format = memory_format

    def __len__(self) -> int:
        return self.tensor.shape[0]  # faster than `len(tensor)`, which is written in Python

    @property
    def shape(self) -> Sequence[int]:
        return self.tensor.shape

    @property
    def dtype(self) -> torch.dtype:
        return self.tensor.dtype

    @property
    def nbytes(self) -> int:
        return self.tensor.nbytes

    @property
    def collate_fn(self) -> CollateFn:
        return collate_float64 if self.tensor.dtype is torch.float64 else collate_values

    @property
    def has_python_scalars(self) -> bool:
        return self.tensor.ndim == 1 and self.tensor.dtype in _PYTHON_SCALAR_DTYPES

    def get_values(self) -> torch.Tensor:
        return self.tensor

    def to_batch(self, name: str) -> torch.Tensor:
        return self.tensor

    def to_rows(self, name: str) -> list[Any]:
        return self.tensor.tolist() if self.tensor.ndim == 1 else list(self.tensor.unbind())

    def get_first_row(self, name: str) -> Any:
        row = self.tensor[0]
        return row.item() if self.tensor.ndim == 1 else row

    def take_rows(self, positions: IndexArray | slice) -> Column:
        return DenseColumn(self.tensor[positions if isinstance(positions, slice) else torch.from_numpy(positions)])

    @property
    def concat_key(self) -> Hashable:
        return self.tensor.shape[1:]

    def concat(self, others: Sequence[Any]) -> Column:
        return DenseColumn(torch.cat([self.tensor, *(other.tensor for other in others)]))

    def map_kernel(
        self,
        kernel: RowKernel,
        row_shape: Sequence[int],
        dtype: torch.dtype,
        in_place: bool,
        memory_format: torch.memory_format | None = None,
    ) -> Column:
        tensor = self.tensor
        row_count = len(self)
        memory_format = memory_format or self.memory_format
        if row_count == 1 or not tensor.is_cpu or tensor.requires_grad:
            return _create_dense_column(kernel(tensor, slice(row_count), None), memory_format)

        def compute_chunk(rows: slice, out: torch.Tensor | None) -> torch.Tensor:
            return kernel(tensor[rows], rows, out)

        row_bytes = tensor.nbytes // max(1, row_count)
        return create_chunked_column((row_count, *row_shape), dtype, compute_chunk, row_bytes, tensor, memory_format)


class OwnedDenseColumn(DenseColumn):
    """A host tensor to which nothing else refers, such as a decoder's output, so a kernel may overwrite it."""

    def map_kernel(
        self,
        kernel: RowKernel,
        row_shape: Sequence[int],
        dtype: torch.dtype,
        in_place: bool,
        memory_format: torch.memory_format | None = None,
    ) -> Column:
        if not in_place or memory_format not in (None, self.memory_format):
            return super().map_kernel(kernel, row_shape, dtype, in_place, memory_format)

        def overwrite_chunk(rows: slice) -> None:
            chunk = self.tensor[rows]
            kernel(chunk, rows, chunk)

        run_chunks_in_threads(overwrite_chunk, len(self), self.nbytes // len(self))
        return OwnedDenseColumn(self.tensor, self.memory_format)


class ChunkedColumn(LazyColumn, TensorColumn):
    """A host tensor that is computed a few rows at a time, so that they pass through all kernels while in the cache.

    `max_row_bytes` is the largest size of a row at any step. `source` is the tensor that the first step reads, if any.
    """

    def __init__(
        self,
        shape: Sequence[int],
        dtype: torch.dtype,
        compute_chunk: ChunkFn,
        max_row_bytes: int,
        source: torch.Tensor | None,
        memory_format: torch.memory_format = torch.contiguous_format,
    ) -> None:
        self.memory_format = memory_format
        self._shape = tuple(shape)
        self._dtype = dtype
        self._compute_chunk = compute_chunk
        self._max_row_bytes = max_row_bytes
        self._source = source

    def __len__(self) -> int:
        return self._shape[0]

    @property
    def shape(self) -> Sequence[int]:
        return self._shape

    @property
    def dtype(self) -> torch.dtype:
        return self._dtype

    @property
    def nbytes(self) -> int:
        return math.prod(self._shape) * self._dtype.itemsize

    @property
    def collate_fn(self) -> CollateFn:
        return collate_values

    def detach(self) -> Column:
        return self if self._source is None else self.materialize()

    def map_kernel(
        self,
        kernel: RowKernel,
        row_shape: Sequence[int],
        dtype: torch.dtype,
        in_place: bool,
        memory_format: torch.memory_format | None = None,
    ) -> Column:
        memory_format = memory_format or self.memory_format
        keeps_layout = memory_format is self.memory_format

        def compute_chunk(rows: slice, out: torch.Tensor | None) -> torch.Tensor:
            if not in_place:
                return kernel(self._compute_chunk(rows, None), rows, out)
            chunk = self._compute_chunk(rows, out if keeps_layout else None)
            return kernel(chunk, rows, chunk)

        shape = (len(self), *row_shape)
        return create_chunked_column(shape, dtype, compute_chunk, self._max_row_bytes, self._source, memory_format)

    def _materialize(self) -> Column:
        tensor = allocate_tensor(self._shape, self._dtype, self.memory_format)

        def fill_chunk(rows: slice) -> None:
            out = tensor[rows]
            chunk = self._compute_chunk(rows, out)
            if chunk is not out:
                out.copy_(chunk)

        run_chunks_in_threads(fill_chunk, len(self), self._max_row_bytes)
        return DenseColumn(tensor, self.memory_format)


def create_chunked_column(
    shape: Sequence[int],
    dtype: torch.dtype,
    compute_chunk: ChunkFn,
    max_row_bytes: int = 0,
    source: torch.Tensor | None = None,
    memory_format: torch.memory_format = torch.contiguous_format,
) -> Column:
    """Return a `ChunkedColumn`, or compute the tensor now if it is small."""
    max_row_bytes = max(max_row_bytes, math.prod(shape[1:]) * dtype.itemsize)
    if shape[0] * max_row_bytes < _CHUNKED_MIN_BYTES:
        return _create_dense_column(compute_chunk(slice(shape[0]), None), memory_format)
    return ChunkedColumn(shape, dtype, compute_chunk, max_row_bytes, source, memory_format)


def _create_dense_column(tensor: torch.Tensor, memory_format: torch.memory_format) -> DenseColumn:
    return DenseColumn(tensor.contiguous(memory_format=memory_format), memory_format)
