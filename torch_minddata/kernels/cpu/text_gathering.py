"""Copying the selected texts of a buffer into a new buffer."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import int64, types, uint8
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from ...core.arrays import IndexArray
from .compiler import kernel, readonly, subroutine

# In the format of `marshal`, an object starts with a type code and a little-endian 32-bit size.
_MARSHAL_LIST = ord("[")
_MARSHAL_UTF8_STRING = ord("u")
_MARSHAL_HEADER_BYTES = 5
_MARSHAL_MAX_SIZE = (1 << 31) - 1

_CACHE_LINE_BYTES = 64
_PREFETCH_ROWS = 16
_BYTES = readonly(uint8[::1])
_INDICES = readonly(int64[:])


def _get_pointer(context: Any, builder: Any, array_type: Any, array: Any, offset: Any) -> Any:
    return builder.gep(context.make_array(array_type)(context, builder, array).data, [offset])


@intrinsic
def _copy_bytes(typing_context: Any, output: Any, output_offset: Any, data: Any, start: Any, size: Any) -> Any:
    """Call `memcpy`, without a bounds check. Numba's slice assignment copies byte by byte."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        destination = _get_pointer(context, builder, output, arguments[0], arguments[1])
        source = _get_pointer(context, builder, data, arguments[2], arguments[3])
        cgutils.raw_memcpy(builder, destination, source, arguments[4], 1)

    return types.void(output, int64, data, int64, int64), generate_code


@intrinsic
def _prefetch_byte(typing_context: Any, data: Any, offset: Any) -> Any:
    """Start loading `data[offset]` into the CPU cache. An offset that is out of bounds has no effect."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer = _get_pointer(context, builder, data, *arguments)
        int32 = ir.IntType(32)
        function_type = ir.FunctionType(ir.VoidType(), [pointer.type, int32, int32, int32])
        prefetch = cgutils.get_or_insert_function(builder.module, function_type, "llvm.prefetch.p0")
        builder.call(prefetch, [pointer, int32(0), int32(3), int32(1)])  # a read, of high locality, of data

    return types.void(data, int64), generate_code


@subroutine
def _count_text_bytes(data_size: int, starts: IndexArray, stops: IndexArray, indices: IndexArray) -> int:
    """Return the total size of the texts at `indices`, after validating each index and its offsets."""
    byte_count = 0
    for index in indices:
        if not 0 <= index < len(starts) or index >= len(stops):
            raise IndexError("indices has a value that is not an index of starts and stops")
        if not 0 <= starts[index] <= stops[index] <= data_size:
            raise IndexError("starts and stops have a range that is not within data")
        if stops[index] - starts[index] > _MARSHAL_MAX_SIZE:
            raise ValueError("a text is longer than the limit of 2 GiB")
        byte_count += stops[index] - starts[index]
    return byte_count


@subroutine
def _prefetch_text(data: NDArray[np.uint8], start: int, stop: int) -> None:
    _prefetch_byte(data, start)
    _prefetch_byte(data, start + _CACHE_LINE_BYTES)
    _prefetch_byte(data, stop)


@subroutine
def _write_marshal_header(output: NDArray[np.uint8], offset: int, type_code: int, size: int) -> None:
    output[offset] = type_code
    for byte_index in range(4):
        output[offset + 1 + byte_index] = (size >> (8 * byte_index)) & 0xFF


@kernel(_BYTES, _INDICES, _INDICES, _INDICES)
def marshal_strings(
    data: NDArray[np.uint8], starts: IndexArray, stops: IndexArray, indices: IndexArray
) -> NDArray[np.uint8]:
    """Return the UTF-8 texts `data[starts[i] : stops[i]]` for `i` in `indices`, as a list that `marshal` can load."""
    text_bytes = _count_text_bytes(len(data), starts, stops, indices)
    output = np.empty(text_bytes + _MARSHAL_HEADER_BYTES * (len(indices) + 1), np.uint8)
    _write_marshal_header(output, 0, int64(_MARSHAL_LIST), len(indices))
    offset = _MARSHAL_HEADER_BYTES
    for position in range(len(indices)):
        if position + _PREFETCH_ROWS < len(indices):
            later_index = indices[position + _PREFETCH_ROWS]
            _prefetch_text(data, starts[later_index], stops[later_index])
        start = starts[indices[position]]
        size = stops[indices[position]] - start
        _write_marshal_header(output, offset, int64(_MARSHAL_UTF8_STRING), size)
        _copy_bytes(output, offset + _MARSHAL_HEADER_BYTES, data, start, size)
        offset += _MARSHAL_HEADER_BYTES + size
    return output


@kernel(_BYTES, _INDICES, _INDICES, _INDICES, _BYTES)
def join_texts(
    data: NDArray[np.uint8], starts: IndexArray, stops: IndexArray, indices: IndexArray, terminator: NDArray[np.uint8]
) -> NDArray[np.uint8]:
    """Return the texts `data[starts[i] : stops[i]]` for `i` in `indices`, each followed by `terminator`."""
    text_bytes = _count_text_bytes(len(data), starts, stops, indices)
    output = np.empty(text_bytes + len(terminator) * len(indices), np.uint8)
    offset = 0
    for position in range(len(indices)):
        if position + _PREFETCH_ROWS < len(indices):
            later_index = indices[position + _PREFETCH_ROWS]
            _prefetch_text(data, starts[later_index], stops[later_index])
        start = starts[indices[position]]
        size = stops[indices[position]] - start
        _copy_bytes(output, offset, data, start, size)
        _copy_bytes(output, offset + size, terminator, 0, len(terminator))
        offset += size + len(terminator)
    return output
