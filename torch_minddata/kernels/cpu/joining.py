"""Joining spans of a buffer."""

import numpy as np
from numba import int64, uint8
from numpy.typing import NDArray

from ...core.arrays import IndexArray
from .compiler import kernel, readonly


@kernel(readonly(uint8[::1]), readonly(int64[::1]), readonly(int64[::1]), uint8[::1])
def join_spans(data: NDArray[np.uint8], starts: IndexArray, stops: IndexArray, output: NDArray[np.uint8]) -> None:
    """Write each `data[start:stop]` to `output`, followed by a zero byte."""
    output_index = np.uint64(0)
    for span in range(len(starts)):
        for index in range(np.uint64(starts[span]), np.uint64(stops[span])):
            output[output_index] = data[index]
            output_index += np.uint64(1)
        output[output_index] = 0
        output_index += np.uint64(1)
