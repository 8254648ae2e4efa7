"""Finding values in a set of disjoint ranges."""

from numba import int64, uint64

from ...core.arrays import IndexArray
from .compiler import kernel, readonly

_RANGE_VALUES = readonly(int64[::1])


@kernel(readonly(int64[:]), _RANGE_VALUES, _RANGE_VALUES, int64[::1])
def find_in_ranges(values: IndexArray, starts: IndexArray, edges: IndexArray, positions: IndexArray) -> int:
    """Write the position of each value in the concatenation of the ranges, or -1. Return the number of -1s.

    There is at least one range. Range `i` begins with the value `starts[i]`, and these ascend. It occupies the
    positions from `edges[i]` to `edges[i + 1]`.
    """
    # `positions` first holds each value's range. The searches advance together, so that their loads overlap.
    for index in range(len(values)):
        positions[index] = 0
    candidate_count = len(starts)
    while candidate_count > 1:
        step = candidate_count // 2
        for index in range(len(values)):
            positions[index] += step * (starts[uint64(positions[index] + step)] <= values[index])
        candidate_count -= step

    missing_count = 0
    for index in range(len(values)):
        range_index = positions[index]
        position = edges[range_index] + values[index] - starts[range_index]
        is_found = edges[range_index] <= position < edges[range_index + 1]
        positions[index] = position if is_found else -1
        missing_count += not is_found
    return missing_count
