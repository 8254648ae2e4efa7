"""Padding rows that are concatenated in one buffer."""

import numpy as np
from numba import int64, uint8
from numpy.typing import NDArray

from ...core.arrays import IndexArray
from .compiler import kernel, readonly


@kernel(readonly(uint8[::1]), readonly(int64[:]), int64, uint8[:, ::1])
def copy_ragged_rows(data: NDArray[np.uint8], sizes: IndexArray, item_bytes: int, output: NDArray[np.uint8]) -> None:
    """Copy the next `sizes[row]` items of `data` to the start of each `output[row]`, and leave its rest unchanged."""
    start = np.uint64(0)
    for row in range(len(sizes)):
        byte_count = np.uint64(sizes[row] * item_bytes)  # a negative size becomes too large
        if byte_count > np.uint64(output.shape[1]) or start + byte_count > np.uint64(len(data)):
            raise ValueError("sizes has a row that exceeds data or output")
        for index in range(byte_count):
            output[row, index] = data[start + index]
        start += byte_count
