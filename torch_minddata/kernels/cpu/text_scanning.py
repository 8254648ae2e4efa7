"""Finding the lines, and the CSV records and fields, of a buffer.

A row of a `bounds` array is the start offset and the stop offset of one text.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import boolean, int64, uint8
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from ...core.arrays import IndexArray
from .compiler import kernel, readonly, subroutine

# The values of `field_kinds`.
UNQUOTED = 0
QUOTED = 1
ESCAPED = 2  # quoted, and with a `""` in its text

_LF = ord("\n")
_CR = ord("\r")
_QUOTE = ord('"')
_SPACE = ord(" ")
_VECTOR_BYTES = 32
_BYTES = readonly(uint8[::1])


def _match_vector(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Generate a bit mask of the `_VECTOR_BYTES` bytes at `data[offset]` that equal one of `values`.

    LLVM does not vectorize a search loop, but it translates these operations for every CPU.
    """
    data, offset, values = arguments
    vector_type = ir.VectorType(ir.IntType(8), _VECTOR_BYTES)
    first_lane = ir.Constant(ir.IntType(32), 0)
    broadcast_mask = ir.Constant(ir.VectorType(ir.IntType(32), _VECTOR_BYTES), None)
    pointer = builder.gep(context.make_array(signature.args[0])(context, builder, data).data, [offset])
    vector = builder.load(builder.bitcast(pointer, vector_type.as_pointer()), align=1)
    matches = ir.Constant(ir.VectorType(ir.IntType(1), _VECTOR_BYTES), None)
    for value in cgutils.unpack_tuple(builder, values):
        lanes = builder.insert_element(vector, builder.trunc(value, ir.IntType(8)), first_lane)
        lanes = builder.shuffle_vector(lanes, lanes, broadcast_mask)
        matches = builder.or_(matches, builder.icmp_unsigned("==", vector, lanes))
    return builder.zext(builder.bitcast(matches, ir.IntType(_VECTOR_BYTES)), ir.IntType(64))


@intrinsic
def _count_in_vector(typing_context: Any, data: Any, offset: Any, values: Any) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.ctpop(_match_vector(context, builder, signature, arguments))

    return int64(data, int64, values), generate_code


@intrinsic
def _find_in_vector(typing_context: Any, data: Any, offset: Any, values: Any) -> Any:
    """Return the index of the first match in the vector, or 64 if there is none."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(_match_vector(context, builder, signature, arguments), cgutils.false_bit)

    return int64(data, int64, values), generate_code


@subroutine
def _find_next(data: NDArray[np.uint8], offset: int, values: tuple[int, int, int]) -> int:
    """Return the offset of the first of `values` at or after `offset`, or `len(data)` if there is none."""
    while offset + _VECTOR_BYTES <= len(data):
        distance = _find_in_vector(data, offset, values)
        if distance < _VECTOR_BYTES:
            return offset + distance
        offset += _VECTOR_BYTES
    while offset < len(data):
        byte = data[offset]
        if byte == values[0] or byte == values[1] or byte == values[2]:
            return offset
        offset += 1
    return len(data)


@kernel(_BYTES, int64, int64, int64)
def count_bytes(data: NDArray[np.uint8], first_value: int, second_value: int, third_value: int) -> int:
    """Return the number of bytes that equal one of the values, which need not be distinct."""
    count = 0
    tail_start = len(data) - len(data) % _VECTOR_BYTES
    for offset in range(0, tail_start, _VECTOR_BYTES):
        count += _count_in_vector(data, offset, (first_value, second_value, third_value))
    for offset in range(tail_start, len(data)):
        byte = data[offset]
        count += (byte == first_value) | (byte == second_value) | (byte == third_value)
    return count


@kernel(_BYTES, int64, int64[::1])
def find_byte_offsets(data: NDArray[np.uint8], value: int, offsets: IndexArray) -> None:
    """Fill `offsets` with those of the first occurrences of `value`."""
    offset = -1
    for index in range(len(offsets)):
        offset = _find_next(data, offset + 1, (value, value, value))
        offsets[index] = offset


@kernel(_BYTES, int64[:, ::1])
def scan_lines(data: NDArray[np.uint8], bounds: IndexArray) -> tuple[int, int]:
    """Write the bounds of each nonempty line, without its LF or CRLF. `bounds` needs a row for each LF.

    Return the number of these lines, and the offset after the last LF.
    """
    line_count = 0
    start = 0
    while line_count < len(bounds):
        line_feed = _find_next(data, start, (int64(_LF), int64(_LF), int64(_LF)))
        if line_feed == len(data):
            break
        stop = line_feed
        if stop > start and data[stop - 1] == _CR:
            stop -= 1
        if stop > start:
            bounds[line_count, 0] = start
            bounds[line_count, 1] = stop
            line_count += 1
        start = line_feed + 1
    return line_count, start


@subroutine
def _is_delimiter_prefix(data: NDArray[np.uint8], offset: int, delimiter: NDArray[np.uint8]) -> bool:
    """Return whether `delimiter` is at `offset`, or as much of it as precedes the end of `data`."""
    is_match = True
    for index in range(len(delimiter)):
        if offset + index < len(data) and data[offset + index] != delimiter[index]:
            is_match = False
    return is_match


@kernel(_BYTES, _BYTES, boolean, boolean, boolean, int64[:, ::1], uint8[::1], int64[::1], int64[::1])
def scan_fields(
    data: NDArray[np.uint8],
    delimiter: NDArray[np.uint8],
    has_quoting: bool,
    skip_initial_space: bool,
    cr_ends_record: bool,
    bounds: IndexArray,
    field_kinds: NDArray[np.uint8],
    record_starts: IndexArray,
    field_counts: IndexArray,
) -> tuple[int, int, int, bool, int]:
    """Write the bounds and the kind of each field, and the offset and the field count of each record.

    The bounds exclude enclosing quotes. Incomplete and blank records are omitted. Each output needs an entry for each
    LF, CR and first byte of `delimiter`.

    Return the number of records, the number of fields, the offset of the first incomplete record, whether a field is
    `ESCAPED`, and the offset of the first closing quote that text follows, or -1.
    """
    size = len(data)
    separators = (int64(delimiter[0]), int64(_LF), int64(_CR if cr_ends_record else _LF))
    quotes = (int64(_QUOTE), int64(_QUOTE), int64(_QUOTE))
    record_count = 0
    record_start = 0
    first_field = 0
    field_index = 0
    has_text = False
    has_escaped_field = False
    invalid_quote_offset = -1
    offset = 0
    while offset < size:
        while skip_initial_space and offset < size and data[offset] == _SPACE:
            offset += 1
        start = offset

        kind = UNQUOTED
        if has_quoting and offset < size and data[offset] == _QUOTE:
            kind = QUOTED
            offset = _find_next(data, offset + 1, quotes) + 1
            while offset < size and data[offset] == _QUOTE:
                kind = ESCAPED
                has_escaped_field = True
                offset = _find_next(data, offset + 1, quotes) + 1
            if offset >= size:
                break
            is_line_ending = data[offset] == _LF or data[offset] == _CR
            if invalid_quote_offset < 0 and not is_line_ending and not _is_delimiter_prefix(data, offset, delimiter):
                invalid_quote_offset = offset - 1

        offset = _find_next(data, offset, separators)
        if len(delimiter) > 1:  # other characters can have the same first byte
            while offset < size and data[offset] == delimiter[0] and not _is_delimiter_prefix(data, offset, delimiter):
                offset = _find_next(data, offset + 1, separators)
        if offset == size:
            break
        if field_index == len(bounds):
            raise IndexError("bounds has fewer rows than data has fields")
        ends_record = data[offset] != delimiter[0]
        stop = offset
        if data[offset] == _LF and stop > start and data[stop - 1] == _CR:
            stop -= 1
        offset += 1 if ends_record else len(delimiter)

        text_start = start
        text_stop = stop
        if kind != UNQUOTED:
            text_start += 1
            text_stop -= data[stop - 1] == _QUOTE  # a malformed field may end in a multibyte character instead
        bounds[field_index, 0] = text_start
        bounds[field_index, 1] = text_stop
        field_kinds[field_index] = kind
        field_index += 1
        has_text |= text_stop > text_start
        if ends_record:
            field_count = field_index - first_field
            if has_text or (field_count == 1 and stop > record_start):  # a single `""` is a record
                if record_count == len(record_starts):
                    raise IndexError("record_starts has fewer entries than data has records")
                record_starts[record_count] = record_start
                field_counts[record_count] = field_count
                record_count += 1
                first_field = field_index
            field_index = first_field
            record_start = offset
            has_text = False
    return record_count, first_field, record_start, has_escaped_field, invalid_quote_offset
