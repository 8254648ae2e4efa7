"""Translating, replacing and splitting text that is an array of Unicode code points."""

import numpy as np
from numba import boolean, int64, uint8, uint32
from numpy.typing import NDArray

from ...core.arrays import IndexArray
from .compiler import kernel, readonly, subroutine

type CodePoints = NDArray[np.uint32]

_CODE_POINTS = readonly(uint32[::1])
_INDICES = readonly(int64[::1])


@kernel(_CODE_POINTS, _CODE_POINTS, uint32[::1])
def translate_code_points(code_points: CodePoints, table: NDArray[np.uint32], output: NDArray[np.uint32]) -> bool:
    """Write each code point's entry in `table`, which covers all of Unicode. Return whether no entry was zero."""
    is_complete = True
    for index in range(len(code_points)):
        entry = table[code_points[index]]
        output[index] = entry
        if entry == 0:
            is_complete = False
    return is_complete


@subroutine
def _encode_character(code_point: np.uint32, data: NDArray[np.uint8], offset: np.uint64) -> np.uint64:
    """Write `code_point` as UTF-8 at `offset`, and return the next offset. A surrogate takes three bytes."""
    if code_point < 0x80:
        data[offset] = code_point
        return offset + np.uint64(1)
    if code_point < 0x800:
        data[offset] = 0xC0 | code_point >> 6
        data[offset + np.uint64(1)] = 0x80 | code_point & 0x3F
        return offset + np.uint64(2)
    if code_point < 0x10000:
        data[offset] = 0xE0 | code_point >> 12
        data[offset + np.uint64(1)] = 0x80 | code_point >> 6 & 0x3F
        data[offset + np.uint64(2)] = 0x80 | code_point & 0x3F
        return offset + np.uint64(3)
    data[offset] = 0xF0 | code_point >> 18
    data[offset + np.uint64(1)] = 0x80 | code_point >> 12 & 0x3F
    data[offset + np.uint64(2)] = 0x80 | code_point >> 6 & 0x3F
    data[offset + np.uint64(3)] = 0x80 | code_point & 0x3F
    return offset + np.uint64(4)


@kernel(_CODE_POINTS, _CODE_POINTS, uint32, uint32, _INDICES, uint8[::1], int64[::1], int64[::1], int64[::1])
def encode_and_split(
    code_points: CodePoints,
    classes: NDArray[np.uint32],
    dropped_class: int,
    isolated_class: int,
    row_ends: IndexArray,
    data: NDArray[np.uint8],
    starts: IndexArray,
    stops: IndexArray,
    token_counts: IndexArray,
) -> tuple[int, int]:
    """Write the text's UTF-8 to `data`, the byte offsets of its tokens, and the token count of each row.

    A token is a run of characters with equal `classes`, except that a character of `dropped_class` is in no token and
    one of `isolated_class` is a token by itself. The characters at `row_ends` are in no token. For each character,
    `data` needs four elements, and `starts` and `stops` one. Return the numbers of bytes and of tokens.
    """
    start_count = np.uint64(0)
    stop_count = np.uint64(0)
    offset = np.uint64(0)
    row_start = 0
    for row in range(len(row_ends)):
        first_token = start_count
        previous_class = dropped_class
        for index in range(np.uint64(row_start), np.uint64(row_ends[row])):
            character_class = classes[index]
            is_boundary = (character_class != previous_class) | (character_class == isolated_class)
            # A branch would be mispredicted at most boundaries, so always write, and advance only at a boundary.
            starts[start_count] = offset
            stops[stop_count] = offset
            stop_count = start_count if is_boundary else stop_count
            start_count += np.uint64(is_boundary & (character_class != dropped_class))
            previous_class = character_class
            offset = _encode_character(code_points[index], data, offset)
        stops[stop_count] = offset
        stop_count = start_count
        token_counts[row] = start_count - first_token
        offset = _encode_character(code_points[row_ends[row]], data, offset)
        row_start = row_ends[row] + 1
    return int(offset), int(start_count)


@kernel(
    _CODE_POINTS,
    _INDICES,
    _INDICES,
    _CODE_POINTS,
    _INDICES,
    readonly(boolean[::1]),
    uint32[::1],
    int64[::1],
    int64[::1],
)
def replace_spans(
    code_points: CodePoints,
    span_starts: IndexArray,
    span_stops: IndexArray,
    replacements: CodePoints,
    replacement_lengths: IndexArray,
    is_changed: NDArray[np.bool_],
    output: CodePoints,
    source_starts: IndexArray,
    source_stops: IndexArray,
) -> None:
    """Copy `code_points` to `output`, with each of the ascending spans replaced by its part of `replacements`.

    Output character `i` comes from `code_points[source_starts[i] : source_stops[i]]`. That is the whole span if the
    span `is_changed`, and otherwise one character.
    """
    input_index = 0
    output_index = 0
    replacement_index = 0
    for span in range(len(span_starts) + 1):
        is_last = span == len(span_starts)
        span_start = len(code_points) if is_last else span_starts[span]
        for index in range(input_index, span_start):
            output[output_index] = code_points[index]
            source_starts[output_index] = index
            source_stops[output_index] = index + 1
            output_index += 1
        if is_last:
            break
        input_index = span_stops[span]
        for index in range(span_start, span_start + replacement_lengths[span]):
            output[output_index] = replacements[replacement_index]
            source_starts[output_index] = span_start if is_changed[span] else index
            source_stops[output_index] = input_index if is_changed[span] else index + 1
            output_index += 1
            replacement_index += 1
