"""Parsing the protobuf wire format of `tf.train.Example`. A range is a start and a stop offset in `data`.

    Example   { Features features = 1; }
    Features  { repeated Entry feature = 1; }
    Entry     { string key = 1; Feature value = 2; }
    Feature   { BytesList bytes_list = 1; FloatList float_list = 2; Int64List int64_list = 3; }
    each list { repeated value = 1; }

Fields may have any order and may repeat. One with an unknown number or an unexpected wire type is skipped.
"""

import numpy as np
from numba import int64, uint8, uint64
from numpy.typing import NDArray

from ...core.arrays import IndexArray
from .compiler import kernel, readonly, subroutine

_BYTES = readonly(uint8[::1])
_TABLE = int64[:, ::1]

_VARINT, _FIXED64, _DELIMITED, _START_GROUP, _END_GROUP, _FIXED32 = range(6)  # the wire types
_FIRST_FIELD = 1 << 3  # a tag is the field's number, shifted, plus its wire type
_SECOND_FIELD = 2 << 3
_FLOAT_LIST = 2
_INT64_LIST = 3
_MAX_TAG = 0xFFFFFFFF
_MAX_VARINT_SHIFT = 63


@subroutine
def _read_varint(data: NDArray[np.uint8], position: int, stop: int) -> tuple[int, int]:
    """Return the value and its end offset. The offset is greater than `stop` if the varint is invalid."""
    value = 0
    shift = 0
    while position < stop and shift <= _MAX_VARINT_SHIFT:
        byte = int64(data[uint64(position)])
        position += 1
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            return value, position
        shift += 7
    return value, stop + 1


@subroutine
def _read_field(data: NDArray[np.uint8], position: int, stop: int) -> tuple[int, int, int]:
    """Return the field's tag, or 0 if it is invalid, and the range of its value. A group is read to its end."""
    depth = 0
    group_end_tag = 0
    while True:
        tag, start = _read_varint(data, position, stop)
        wire_type = tag & 7
        position = start
        if wire_type == _VARINT:
            _, position = _read_varint(data, start, stop)
        elif wire_type == _DELIMITED:
            size, start = _read_varint(data, start, stop)
            position = start + size if 0 <= size <= stop - start else stop + 1
        elif wire_type == _FIXED64:
            position += 8
        elif wire_type == _FIXED32:
            position += 4
        elif wire_type == _START_GROUP:
            if depth == 0:
                group_end_tag = tag - _START_GROUP + _END_GROUP
            depth += 1
        elif wire_type == _END_GROUP and (depth > 1 or tag == group_end_tag):
            depth -= 1
        else:
            position = stop + 1
        if position > stop or not _FIRST_FIELD <= tag <= _MAX_TAG:
            return 0, stop, stop
        if depth == 0:
            return tag, start, position


@kernel(_BYTES, int64[::1], int64[::1], _TABLE)
def locate_entries(
    data: NDArray[np.uint8], starts: IndexArray, sizes: IndexArray, entries: IndexArray
) -> tuple[int, int]:
    """Find the map entries of the `Example`s of `sizes` bytes at `starts`.

    Each row of `entries`, for as many as it has, is set to the example's index, the key's range and the `Feature`'s.
    Return the entry count, and the index of the first invalid example or -1.
    """
    count = 0
    for row in range(len(sizes)):
        position = starts[row]
        if position < 0 or not 0 <= sizes[row] <= len(data) - position:
            return count, row
        stop = position + sizes[row]
        while position < stop:
            tag, map_position, position = _read_field(data, position, stop)
            if tag == 0:
                return count, row
            while tag == _FIRST_FIELD | _DELIMITED and map_position < position:
                map_tag, entry_position, map_position = _read_field(data, map_position, position)
                if map_tag == 0:
                    return count, row
                if map_tag != _FIRST_FIELD | _DELIMITED:
                    continue
                key_start = key_stop = feature_start = feature_stop = 0
                while entry_position < map_position:
                    entry_tag, start, entry_position = _read_field(data, entry_position, map_position)
                    if entry_tag == 0:
                        return count, row
                    if entry_tag == _FIRST_FIELD | _DELIMITED:
                        key_start, key_stop = start, entry_position
                    elif entry_tag == _SECOND_FIELD | _DELIMITED:
                        feature_start, feature_stop = start, entry_position
                if count < len(entries):
                    entries[count, 0] = row
                    entries[count, 1] = key_start
                    entries[count, 2] = key_stop
                    entries[count, 3] = feature_start
                    entries[count, 4] = feature_stop
                count += 1
    return count, -1


@kernel(_BYTES, _TABLE, _BYTES, _TABLE)
def select_feature(data: NDArray[np.uint8], entries: IndexArray, key: NDArray[np.uint8], features: IndexArray) -> None:
    """Set `features[i]` to the range of the last `Feature` named `key` in example `i`, if it has one."""
    for index in range(len(entries)):
        key_start = entries[index, 1]
        if entries[index, 2] - key_start != len(key):
            continue
        offset = 0
        while offset < len(key) and data[key_start + offset] == key[offset]:
            offset += 1
        if offset == len(key):
            features[entries[index, 0], 0] = entries[index, 3]
            features[entries[index, 0], 1] = entries[index, 4]


@kernel(_BYTES, _TABLE, int64, int64[::1], int64[::1], _TABLE)
def locate_values(
    data: NDArray[np.uint8],
    features: IndexArray,
    list_number: int,
    list_masks: IndexArray,
    value_counts: IndexArray,
    runs: IndexArray,
) -> tuple[int, int]:
    """Find the values of the list with the field number `list_number`, in the `Feature` at each range of `features`.

    A run is one byte string, one unpacked number or several packed numbers. Each row of `runs`, for as many as it has,
    is set to the feature's index, the run's offset and its size. `list_masks[i]` gets the bit `1 << number` for each
    list that feature `i` has. Return the run count, and the index of the first invalid feature or -1.
    """
    unpacked_tag = _FIRST_FIELD | _DELIMITED
    if list_number == _FLOAT_LIST:
        unpacked_tag = _FIRST_FIELD | _FIXED32
    elif list_number == _INT64_LIST:
        unpacked_tag = _FIRST_FIELD | _VARINT

    run_count = 0
    for row in range(len(features)):
        position = features[row, 0]
        stop = features[row, 1]
        list_mask = 0
        value_count = 0
        while position < stop:
            tag, list_position, position = _read_field(data, position, stop)
            if tag == 0:
                return run_count, row
            if tag & 7 != _DELIMITED or tag >> 3 > _INT64_LIST:
                continue
            list_mask |= 1 << (tag >> 3)
            while tag >> 3 == list_number and list_position < position:
                value_tag, start, list_position = _read_field(data, list_position, position)
                size = list_position - start
                if value_tag == 0:
                    return run_count, row
                if value_tag == unpacked_tag:
                    value_count += 1
                elif value_tag != _FIRST_FIELD | _DELIMITED:
                    continue
                elif list_number == _FLOAT_LIST:
                    if size & 3:
                        return run_count, row
                    value_count += size >> 2
                else:
                    if size > 0 and data[list_position - 1] >= 0x80:
                        return run_count, row
                    for offset in range(size):
                        value_count += data[uint64(start + offset)] < 0x80
                if run_count < len(runs):
                    runs[run_count, 0] = row
                    runs[run_count, 1] = start
                    runs[run_count, 2] = size
                run_count += 1
        list_masks[row] = list_mask
        value_counts[row] = value_count
    return run_count, -1


@kernel(_BYTES, _TABLE, int64[::1])
def decode_varints(data: NDArray[np.uint8], runs: IndexArray, values: IndexArray) -> int:
    """Decode the `runs` of an `Int64List` into `values`. Return the index of the first invalid feature, or -1."""
    count = 0
    for index in range(len(runs)):
        position = runs[index, 1]
        stop = position + runs[index, 2]
        while position < stop:
            value, position = _read_varint(data, position, stop)
            if position > stop or count == len(values):
                return runs[index, 0]
            values[uint64(count)] = value
            count += 1
    return -1
