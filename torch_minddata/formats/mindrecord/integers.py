"""The compression of integer arrays: a count, a 2-bit width code per element, then the elements at those widths.

A code byte has four slots. The last code byte of a row may have up to three unused slots, whose code is 0.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...core.arrays import IndexArray
from ...core.errors import RowError
from ..spans import ByteSpans
lazy from ...kernels.cpu.packed_integers import unpack_int32, unpack_int64

_COUNT_BYTES = 4
_CORRUPT_MESSAGE = "an integer array is corrupt: its count and widths do not add up to its size"


def decompress_integers(payloads: ByteSpans, dtype: np.dtype[Any]) -> tuple[NDArray[Any], IndexArray, int]:
    """Return the elements of all rows, each row's element count, and the first row that overflows `dtype` or -1."""
    if payloads.buffer_indices is not None:
        payloads = payloads.copy_to_buffer()
    unpack = unpack_int32 if dtype == np.int32 else unpack_int64
    data = np.frombuffer(payloads.buffer, np.uint8)
    elements, element_counts, corrupt_position, overflow_position = unpack(data, payloads.starts, payloads.sizes)
    if corrupt_position >= 0:
        raise RowError(_CORRUPT_MESSAGE, corrupt_position)
    return elements, element_counts, overflow_position


def compress_integers(elements: NDArray[Any], element_counts: IndexArray) -> ByteSpans:
    """Return the payload of each row, given the concatenated `elements` of all rows."""
    codes = _compute_width_codes(elements)
    widths = np.uint8(1) << codes
    element_bytes = _truncate_to_widths(elements, widths)

    row_stops = element_counts.cumsum()
    code_sizes = (element_counts + 3) >> 2
    unused_slot_counts = (code_sizes << 2) - element_counts
    slots = np.insert(codes, row_stops.repeat(unused_slot_counts), 0).reshape(-1, 4)
    code_bytes = slots[:, 0] << 6 | slots[:, 1] << 4 | slots[:, 2] << 2 | slots[:, 3]

    is_nonempty = element_counts > 0
    row_starts = row_stops - element_counts
    element_sizes = np.zeros_like(element_counts)
    element_sizes[is_nonempty] = np.add.reduceat(widths, row_starts[is_nonempty], dtype=np.int64)

    # Each row's three parts are gathered from the concatenation of the three buffers.
    buffer = b"".join([element_counts.astype(">u4").data, code_bytes.data, element_bytes.data])
    part_sizes = np.stack([np.full_like(element_counts, _COUNT_BYTES), code_sizes, element_sizes])
    part_starts = part_sizes.cumsum().reshape(part_sizes.shape) - part_sizes
    parts = ByteSpans.from_buffer(buffer, part_starts.T.ravel(), part_sizes.T.ravel())
    payload_sizes = part_sizes.sum(axis=0)
    return ByteSpans.from_buffer(b"".join(parts.get_views()), payload_sizes.cumsum() - payload_sizes, payload_sizes)


def _compute_width_codes(elements: NDArray[Any]) -> NDArray[np.uint8]:
    """Return, for each element, the smallest `code` such that a signed integer of `1 << code` bytes holds it."""
    sign_shift = 8 * elements.itemsize - 1
    magnitudes = elements ^ (elements >> sign_shift)
    max_code = elements.itemsize.bit_length() - 1
    codes = np.zeros(len(elements), np.uint8)
    for magnitude_bits in (7, 15, 31)[:max_code]:
        codes += magnitudes >= 1 << magnitude_bits
    return codes


def _truncate_to_widths(elements: NDArray[Any], widths: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Return the lowest `widths[i]` bytes of each `elements[i]`, little-endian and concatenated."""
    word_bytes = int(widths.max(initial=1))
    byte_masks_by_width = np.arange(word_bytes) < np.arange(9)[:, None]
    byte_mask = byte_masks_by_width.take(widths, axis=0).ravel()
    return np.compress(byte_mask, elements.astype(f"<i{word_bytes}").view(np.uint8))
