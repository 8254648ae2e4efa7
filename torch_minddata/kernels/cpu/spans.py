"""Finding and copying the byte ranges of records."""

import numpy as np
from numba import int64, uint8, uint64
from numpy.typing import NDArray

from ...core.arrays import IndexArray
from .compiler import kernel, readonly

_BYTES = readonly(uint8[::1])
_INDICES = readonly(int64[:])
_LENGTH_BYTES = 8


@kernel(_BYTES, _INDICES, _INDICES, _INDICES, uint8[::1], _INDICES)
def copy_spans(
    data: NDArray[np.uint8],
    rows: IndexArray,
    starts: IndexArray,
    sizes: IndexArray,
    output: NDArray[np.uint8],
    output_starts: IndexArray,
) -> bool:
    """For each `i` in `rows`, copy `sizes[i]` bytes from `starts[i]` to `output_starts[i]`.

    Return whether every span was in bounds.
    """
    for row in rows:
        start = starts[row]
        size = sizes[row]
        output_start = output_starts[row]
        if size < 0 or not 0 <= start <= len(data) - size or not 0 <= output_start <= len(output) - size:
            return False
        for offset in range(size):  # unsigned indices let the loop vectorize
            output[uint64(output_start + offset)] = data[uint64(start + offset)]
    return True


@kernel(_BYTES, int64, int64, int64[::1])
def scan_records(data: NDArray[np.uint8], start: int, framing_bytes: int, stops: IndexArray) -> int:
    """Write the end offset of each record from `start` on to `stops`, and return the record count.

    A record begins with its payload's size, as a little-endian `uint64`, and is `framing_bytes` longer than its
    payload. The scan ends when `stops` is full, or before a record that does not fit in `data`.
    """
    for count in range(len(stops)):
        max_payload_size = len(data) - start - framing_bytes
        if start < 0 or max_payload_size < 0:
            return count
        payload_size = 0
        for offset in range(_LENGTH_BYTES):
            payload_size |= int64(data[uint64(start + offset)]) << 8 * offset
        if not 0 <= payload_size <= max_payload_size:
            return count
        start += framing_bytes + payload_size
        stops[count] = start
    return len(stops)


@kernel(_BYTES, _INDICES, _INDICES, _INDICES, int64[:, ::1], int64[:, ::1])
def split_fields(
    data: NDArray[np.uint8],
    rows: IndexArray,
    starts: IndexArray,
    sizes: IndexArray,
    field_starts: IndexArray,
    field_sizes: IndexArray,
) -> tuple[int, int]:
    """Split the spans of `rows` into fields, each of which follows its size, a big-endian `uint64`.

    The outputs have the shape `(fields, spans)`. Return the first row and field that do not fit, or `(-1, -1)`.
    That field's start is set, but not its size.
    """
    for row in rows:
        position = starts[row]
        stop = min(position + sizes[row], len(data))
        for field in range(len(field_starts)):
            field_starts[field, row] = position + _LENGTH_BYTES
            if not 0 <= position <= stop - _LENGTH_BYTES:
                return row, field
            size = 0
            for offset in range(_LENGTH_BYTES):
                size = size << 8 | int64(data[uint64(position + offset)])
            position += _LENGTH_BYTES
            if not 0 <= size <= stop - position:
                return row, field
            field_sizes[field, row] = size
            position += size
    return -1, -1
