"""IDX, the format of MNIST: a type code, the dimensions, and big-endian values."""

import math
import struct
from io import BufferedIOBase
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ...core.errors import DataError
from ...storage.compression import open_decompressed_file
from ...storage.files import open_file
from ..fixed_records import FixedRecordFile

_TYPE_CODES = {1: 0x08, 4: 0x0C}  # by the size of a value in bytes
_GZIP_MAGIC = b"\x1f\x8b"
_READ_CHUNK_BYTES = 1 << 22


def _read_header(file: BufferedIOBase, path: Path, value_bytes: int, record_shape: tuple[int, ...]) -> int:
    """Check that the header describes records of `record_shape` and values of `value_bytes`, and return their count."""
    dimension_count = 1 + len(record_shape)  # the first dimension is the record count
    header_format = struct.Struct(f">{1 + dimension_count}I")  # the magic number, then the size of each dimension
    header = file.read(header_format.size)
    magic, record_count, *stored_shape = header_format.unpack(header.ljust(header_format.size, b"\0"))
    expected_magic = (_TYPE_CODES[value_bytes] << 8) | dimension_count
    if magic != expected_magic:
        hint = "; decompress it with gunzip, or add the suffix .gz" if header.startswith(_GZIP_MAGIC) else ""
        raise DataError(f"{path}: its magic number is {magic}, expected {expected_magic}{hint}")
    if tuple(stored_shape) != record_shape:
        raise DataError(f"{path}: its records have the shape {stored_shape}, expected {list(record_shape)}")
    return record_count


def _make_record_count_error(path: Path, actual_count: int | str, header_count: int) -> DataError:
    return DataError(f"{path}: it has {actual_count} records, but its header says {header_count}")


def open_idx_file(path: Path, value_bytes: int, record_shape: tuple[int, ...]) -> FixedRecordFile:
    """Return an uncompressed file, for memory mapping."""
    with open_file(path) as file:
        record_count = _read_header(file, path, value_bytes, record_shape)
        header_bytes = file.tell()
    record_file = FixedRecordFile(path, value_bytes * math.prod(record_shape), header_bytes)
    if record_file.count != record_count:
        raise _make_record_count_error(path, record_file.count, record_count)
    return record_file


def load_idx_file(path: Path, dtype: np.dtype, record_shape: tuple[int, ...]) -> NDArray[np.generic]:
    """Return all records of a file, which may be compressed."""
    record_bytes = dtype.itemsize * math.prod(record_shape)
    data = bytearray()
    with open_decompressed_file(path) as file:
        record_count = _read_header(file, path, dtype.itemsize, record_shape)
        expected_bytes = record_count * record_bytes
        # Reading in chunks bounds the memory by both the header and the data, either of which may be corrupt.
        while chunk := file.read(_READ_CHUNK_BYTES):
            data += chunk
            if len(data) > expected_bytes:
                raise _make_record_count_error(path, f"more than {record_count}", record_count)
    if len(data) < expected_bytes:
        raise _make_record_count_error(path, len(data) // record_bytes, record_count)
    return np.frombuffer(data, dtype).reshape(record_count, *record_shape)
