"""Parsing the plain decimal numbers in a buffer. Every other spelling is left to the caller."""

import numpy as np
from numba import boolean, float64, int64, uint8
from numpy.typing import NDArray

from ...core.arrays import IndexArray
from .compiler import kernel, readonly

_MAX_DIGITS = 18  # any 18 digits fit in an int64
# The quotient of two exact float64 values is correctly rounded, so it equals the result of `float`.
_MAX_EXACT_SIGNIFICAND = 1 << 53
_POWERS_OF_TEN = np.array([float(10**exponent) for exponent in range(_MAX_DIGITS + 1)])
_ZERO = ord("0")
_MINUS = ord("-")
_PERIOD = ord(".")
_INDICES = readonly(int64[:])


@kernel(readonly(uint8[::1]), _INDICES, _INDICES, _INDICES, boolean, int64[::1], float64[::1], int64[::1])
def parse_decimals(
    data: NDArray[np.uint8],
    starts: IndexArray,
    stops: IndexArray,
    indices: IndexArray,
    is_float: bool,
    integers: IndexArray,
    floats: NDArray[np.float64],
    unparsed_positions: IndexArray,
) -> int:
    """Parse `data[starts[i] : stops[i]]` for `i` in `indices`, into `floats` if `is_float` and else into `integers`.

    A text is parsed if it has only digits, an optional minus sign and, for a float, an optional period, and if the
    result is exact. Write the position in `indices` of each other text to `unparsed_positions`, and return their count.
    """
    unparsed_count = 0
    for position in range(len(indices)):
        index = indices[position]
        if not 0 <= index < len(starts) or index >= len(stops):
            raise IndexError("indices has a value that is not an index of starts and stops")
        start = starts[index]
        stop = stops[index]
        if not 0 <= start <= stop <= len(data):
            raise IndexError("starts and stops have a range that is not within data")

        is_negative = start < stop and data[start] == _MINUS
        significand = 0
        digit_count = 0
        period_offset = -1
        for offset in range(start + is_negative, stop):
            digit = int64(data[offset]) - _ZERO
            if 0 <= digit <= 9 and digit_count < _MAX_DIGITS:
                significand = 10 * significand + digit
                digit_count += 1
            elif data[offset] == _PERIOD and is_float and period_offset < 0:
                period_offset = offset
            else:
                digit_count = 0
                break

        if digit_count == 0 or (is_float and significand > _MAX_EXACT_SIGNIFICAND):
            unparsed_positions[unparsed_count] = position
            unparsed_count += 1
        elif is_float:
            fraction_digit_count = 0 if period_offset < 0 else stop - period_offset - 1
            magnitude = significand / _POWERS_OF_TEN[fraction_digit_count]
            floats[position] = -magnitude if is_negative else magnitude
        else:
            integers[position] = -significand if is_negative else significand
    return unparsed_count
