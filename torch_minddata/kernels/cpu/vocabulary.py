"""A hash table from byte strings to integers, and WordPiece's greedy matching against such tables.

A table is two arrays. `records` has, for each key, its size, its value, and its bytes in at least two zero-padded
blocks of eight. `slots` has the index of a record or zero, with linear probing; its length is a power of two.

A string is a span of `data`. Blocks are read whole, so `data` must extend `DATA_PADDING` bytes past every span.
"""

import numba
import numpy as np
from numba import int64, uint8, uint32
from numpy.typing import NDArray

from ...core.arrays import IndexArray
from .compiler import kernel, readonly, subroutine

type Bytes = NDArray[np.uint8]
type Slots = NDArray[np.uint32]

DATA_PADDING = 16

_BYTES = readonly(uint8[::1])
_INDICES = readonly(int64[::1])
_SLOTS = readonly(uint32[::1])
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_BLOCK_MASKS = np.array([(1 << 8 * byte_count) - 1 for byte_count in range(9)], np.uint64).view(np.int64)


@subroutine
def _load_block(data: Bytes, start: int, size: int) -> np.int64:
    """Return the first `size` of the eight bytes at `start`, in little-endian order."""
    block = np.int64(0)
    for index in range(8):  # compiles to one load
        block |= np.int64(data[np.uint64(start + index)]) << 8 * index
    return block & _BLOCK_MASKS[np.uint64(max(0, min(size, 8)))]


@subroutine
def _mix_block(digest: np.uint64, block: np.int64) -> np.uint64:
    product = (digest ^ np.uint64(block)) * _HASH_MULTIPLIER
    return product ^ product >> np.uint64(32)


# LLVM would not inline a `subroutine` of this size, and a call with three arrays takes longer than the lookup.
@numba.njit(nogil=True, error_model="numpy", forceinline=True)
def _find_slot(slots: Slots, records: IndexArray, data: Bytes, start: int, size: int) -> np.uint64:
    """Return the slot of the key `data[start : start + size]` or, if it is absent, the empty slot where it belongs."""
    first_block = _load_block(data, start, size)
    second_block = _load_block(data, start + 8, size - 8)
    digest = _mix_block(_mix_block(np.uint64(size), first_block), second_block)
    offset = 16
    while offset < size:
        digest = _mix_block(digest, _load_block(data, start + offset, size - offset))
        offset += 8

    slot_mask = np.uint64(len(slots) - 1)
    slot = digest & slot_mask
    while slots[slot]:
        record = np.int64(slots[slot])
        difference = (records[record] ^ size) | (records[record + 2] ^ first_block)
        difference |= records[record + 3] ^ second_block
        offset = 16
        while offset < size and not difference:
            difference = records[record + 2 + offset // 8] ^ _load_block(data, start + offset, size - offset)
            offset += 8
        if not difference:
            break
        slot = (slot + np.uint64(1)) & slot_mask
    return slot


@kernel(_BYTES, _INDICES, _INDICES, _INDICES, uint32[::1], int64[::1])
def _insert_keys(
    data: Bytes, starts: IndexArray, stops: IndexArray, values: IndexArray, slots: Slots, records: IndexArray
) -> None:
    record = 2
    for key in range(len(starts)):
        size = stops[key] - starts[key]
        slots[_find_slot(slots, records, data, starts[key], size)] = record
        records[record] = size
        records[record + 1] = values[key]
        record += 2
        for offset in range(0, max(size, 16), 8):
            records[record] = _load_block(data, starts[key] + offset, size - offset)
            record += 1


def build_table(data: Bytes, starts: IndexArray, stops: IndexArray, values: IndexArray) -> tuple[Slots, IndexArray]:
    """Return the `slots` and `records` of a table whose keys are the spans of `data`."""
    # With a load factor of at most 1/4, few lookups probe a second slot.
    slots = np.zeros(1 << (4 * len(starts)).bit_length(), np.uint32)
    block_counts = np.maximum((stops - starts + 7) // 8, 2)
    records = np.zeros(2 + 2 * len(starts) + block_counts.sum(), np.int64)
    records[1] = -1  # the value of record 0, to which the empty slots point
    _insert_keys(data, starts, stops, values, slots, records)
    return slots, records


@kernel(_SLOTS, _INDICES, _BYTES, _INDICES, _INDICES, int64[::1])
def find_values(
    slots: Slots, records: IndexArray, data: Bytes, starts: IndexArray, stops: IndexArray, values: IndexArray
) -> None:
    """Write the value of each span of `data`, or -1 if it is not a key."""
    for index in range(len(starts)):
        slot = _find_slot(slots, records, data, starts[index], stops[index] - starts[index])
        values[index] = records[np.int64(slots[slot]) + 1]


@kernel(
    *(_SLOTS, _INDICES, _SLOTS, _INDICES, int64, int64, int64),
    *(_BYTES, _INDICES, _INDICES),
    *(int64[::1], int64[::1], int64[::1]),
)
def match_subwords(
    slots: Slots,
    records: IndexArray,
    suffix_slots: Slots,
    suffix_records: IndexArray,
    max_key_size: int,
    max_word_size: int,
    unknown_value: int,
    data: Bytes,
    starts: IndexArray,
    stops: IndexArray,
    values: IndexArray,
    sizes: IndexArray,
    subword_offsets: IndexArray,
) -> None:
    """Split each UTF-8 word into the longest keys: one of the first table, and then those of the suffix table.

    The `values` and `sizes` of the subwords of word `i` are written from `subword_offsets[i]` to
    `subword_offsets[i + 1]`. Both need an element for each byte of the words. A word that cannot be split, or exceeds
    `max_word_size` bytes, is one subword. Its value is `unknown_value`, or `~i` if that is negative.
    """
    subword_count = 0
    subword_offsets[0] = 0
    for word in range(len(starts)):
        first_subword = subword_count
        word_start = starts[word]
        word_stop = stops[word]
        start = word_start
        size = min(word_stop - start, max_key_size) if word_stop - start <= max_word_size else 0
        # A key is valid UTF-8, so a candidate that ends inside a character matches none.
        while size:
            if start == word_start:
                record = slots[_find_slot(slots, records, data, start, size)]
                value = records[np.int64(record) + 1]
            else:
                record = suffix_slots[_find_slot(suffix_slots, suffix_records, data, start, size)]
                value = suffix_records[np.int64(record) + 1]
            if value < 0:
                size -= 1
                continue
            values[subword_count] = value
            sizes[subword_count] = size
            subword_count += 1
            start += size
            size = min(word_stop - start, max_key_size)
        if start < word_stop:
            values[first_subword] = unknown_value if unknown_value >= 0 else ~word
            sizes[first_subword] = word_stop - word_start
            subword_count = first_subword + 1
        subword_offsets[word + 1] = subword_count
