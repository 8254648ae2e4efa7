"""Helpers for NumPy arrays and tensors."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

type IndexArray = NDArray[np.int64]

NUMERIC_KINDS = "biufc"  # the values of `numpy.dtype.kind` that a tensor can hold
_HUGE_PAGE_MIN_BYTES = 1 << 20


def allocate_tensor(
    shape: Sequence[int], dtype: torch.dtype, memory_format: torch.memory_format = torch.contiguous_format
) -> torch.Tensor:
    """Return an uninitialized tensor. NumPy requests huge pages, which saves a large batch most of its page faults."""
    if memory_format is torch.channels_last:
        return allocate_tensor((shape[0], *shape[2:], shape[1]), dtype).permute(0, 3, 1, 2)
    byte_count = math.prod(shape) * dtype.itemsize
    if byte_count < _HUGE_PAGE_MIN_BYTES:
        return torch.empty(tuple(shape), dtype=dtype)
    return torch.from_numpy(np.empty(byte_count, np.uint8)).view(dtype).view(tuple(shape))


def as_tensor(array: NDArray[Any]) -> torch.Tensor:
    """Return a tensor on the array's memory, or on a copy if torch cannot share that memory."""
    strides = array.strides
    if not array.flags.writeable or not array.dtype.isnative or (strides and min(strides) < 0):
        array = array.astype(array.dtype.newbyteorder("="), order="C")
    return torch.from_numpy(array)


def as_read_only(values: Any) -> IndexArray:
    """Return a read-only view. Editing `targets` or `lengths` would not change the rows, so it must fail."""
    view = np.asarray(values).view()
    view.flags.writeable = False
    return view


def find_equal_runs(values: NDArray[Any]) -> list[slice]:
    """Return a slice for each run of consecutive equal values."""
    run_starts = (values[1:] != values[:-1]).nonzero()[0] + 1
    boundaries = [0, *run_starts.tolist(), len(values)]
    return [slice(start, stop) for start, stop in itertools.pairwise(boundaries) if stop > start]


def concat_ranges(starts: IndexArray, sizes: IndexArray) -> IndexArray:
    """Return the concatenation of every `arange(start, start + size)`."""
    return np.arange(sizes.sum()) + (starts - sizes.cumsum() + sizes).repeat(sizes)


def view_at_every_byte(data: Any, dtype: Any) -> NDArray[Any]:
    """Return a view whose item `i` is the value that starts at byte `i`. Index it: `take` would first copy it all."""
    dtype = np.dtype(dtype)
    return np.ndarray(len(data) - dtype.itemsize + 1, dtype, data, 0, (1,))
