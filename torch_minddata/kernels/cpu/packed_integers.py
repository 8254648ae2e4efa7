"""Decoding arrays of integers that are stored at widths of 1, 2, 4 or 8 bytes.

A row is a big-endian `uint32` count; as many codes of 2 bits, four to a byte from its high bits down; and as many
signed little-endian integers of `1 << code` bytes.
"""

from typing import Any

import numpy as np
from numba import int8, int64, uint8, uint64
from numpy.typing import NDArray

from ...core.arrays import IndexArray
from .compiler import kernel, readonly, subroutine

type _Result = tuple[NDArray[Any], IndexArray, int, int]

_ARGUMENT_TYPES = readonly(uint8[::1]), int64[::1], int64[::1]
_COUNT_BYTES = 4
_WORD_BYTES = 8


@subroutine
def _load_word(data: NDArray[np.uint8], position: int) -> int:
    """Return the little-endian `int64` at `position`. Bytes past the end of `data` are 0."""
    word = 0
    if position + _WORD_BYTES <= len(data):  # LLVM merges a constant number of loads into one
        for offset in range(_WORD_BYTES):
            word |= int64(data[uint64(position + offset)]) << 8 * offset
    else:
        for offset in range(len(data) - position):
            word |= int64(data[uint64(position + offset)]) << 8 * offset
    return word


@subroutine
def _unpack_rows(data: NDArray[np.uint8], starts: IndexArray, sizes: IndexArray, dtype: Any) -> _Result:
    counts = np.empty(len(starts), np.int64)
    total_count = 0
    for row in range(len(starts)):
        count = -1
        if sizes[row] >= _COUNT_BYTES and 0 <= starts[row] <= len(data) - sizes[row]:
            count = 0
            for offset in range(_COUNT_BYTES):
                count = count << 8 | int64(data[uint64(starts[row] + offset)])
        if count < 0 or _COUNT_BYTES + (count + 3 >> 2) + count > sizes[row]:
            return np.empty(total_count, dtype), counts, row, -1
        counts[row] = count
        total_count += count

    output = np.empty(total_count, dtype)
    output_start = 0
    overflow_row = -1
    for row in range(len(starts)):
        count = counts[row]
        codes_start = starts[row] + _COUNT_BYTES
        position = codes_start + (count + 3 >> 2)
        code_bits = 0
        for code_position in range(codes_start, position):
            code_bits |= data[uint64(code_position)]
        if code_bits == 0:  # masks and labels: this loop vectorizes
            for index in range(count):
                output[uint64(output_start + index)] = int8(data[uint64(position + index)])
            position += count
        else:
            lost_bits = 0
            for index in range(count):
                code = data[uint64(codes_start + (index >> 2))] >> 6 - 2 * (index & 3) & 3
                width = 1 << int64(code)
                spare_bits = 64 - 8 * width
                value = _load_word(data, position) << spare_bits >> spare_bits
                output[uint64(output_start + index)] = value
                lost_bits |= value ^ output[uint64(output_start + index)]
                position += width
            if lost_bits and overflow_row < 0:
                overflow_row = row
        if position != starts[row] + sizes[row]:
            return output, counts, row, overflow_row
        output_start += count
    return output, counts, -1, overflow_row


@kernel(*_ARGUMENT_TYPES)
def unpack_int32(data: NDArray[np.uint8], starts: IndexArray, sizes: IndexArray) -> _Result:
    """Decode the rows of `sizes` bytes at `starts`.

    Return the elements of all rows, each row's element count, the index of a corrupt row, and the index of the first
    row with an element that overflows. An index is -1 if there is no such row.
    """
    return _unpack_rows(data, starts, sizes, np.int32)


@kernel(*_ARGUMENT_TYPES)
def unpack_int64(data: NDArray[np.uint8], starts: IndexArray, sizes: IndexArray) -> _Result:
    """Like `unpack_int32`, with `int64` elements."""
    return _unpack_rows(data, starts, sizes, np.int64)
