"""Reading a batch's files through the C library of 64-bit Linux, so that the GIL is released once for all of them.

`paths` holds NUL-terminated paths. A kernel does not raise for a file that it cannot read: it stops and reports how far
it got. The caller reads that file in Python, which gives the usual exception with the file's name.
"""

import os
from typing import Any

import numpy as np
from numba import float32, int32, int64, uint8, uint64, uintp
from numba.core.types import ExternalFunction
from numpy.typing import NDArray

from ...core.arrays import IndexArray
from .compiler import kernel, readonly, subroutine

_open: Any = ExternalFunction("open", int32(uintp, int32))
_close: Any = ExternalFunction("close", int32(int32))
_lseek: Any = ExternalFunction("lseek", int64(int32, int64, int32))
_pread: Any = ExternalFunction("pread", int64(int32, uintp, int64, int64))

_BYTES = readonly(uint8[::1])
_OPEN_FLAGS = os.O_RDONLY | getattr(os, "O_CLOEXEC", 0)
_SEEK_END = os.SEEK_END
_MAX_FILE_BYTES = 1 << 30  # `pread` returns at most 2 GiB, and some file systems give a directory a huge size
_BLOCK_SAMPLES = 1 << 15  # a block stays in the CPU cache between its read and its conversion
_INT16_SCALE = np.float32(2**-15)


@subroutine
def _open_path(paths: NDArray[np.uint8], path_start: int) -> int:
    return _open(paths.ctypes.data + uintp(path_start), _OPEN_FLAGS)


@kernel(_BYTES, int64[::1])
def read_whole_files(paths: NDArray[np.uint8], path_starts: IndexArray) -> list[NDArray[np.uint8]]:
    """Return the contents of each file, up to the first one that is empty or cannot be read."""
    files = []
    for index in range(len(path_starts)):
        descriptor = _open_path(paths, path_starts[index])
        if descriptor < 0:
            break
        size = _lseek(descriptor, 0, _SEEK_END)
        is_read = False
        if 0 < size <= _MAX_FILE_BYTES:
            contents = np.empty(size, np.uint8)
            is_read = _pread(descriptor, contents.ctypes.data, size, 0) == size
            if is_read:
                files.append(contents)
        _close(descriptor)
        if not is_read:
            break
    return files


@kernel(_BYTES, int64[::1], uint8[:, ::1], int64[::1])
def read_prefixes(
    paths: NDArray[np.uint8], path_starts: IndexArray, prefixes: NDArray[np.uint8], file_sizes: IndexArray
) -> int:
    """Write the first bytes of file `i` to `prefixes[i]`, and its size to `file_sizes[i]`. Return the count read."""
    prefix_bytes = prefixes.shape[1]
    for index in range(len(path_starts)):
        descriptor = _open_path(paths, path_starts[index])
        if descriptor < 0:
            return index
        size = _lseek(descriptor, 0, _SEEK_END)
        read_size = _pread(descriptor, prefixes.ctypes.data + uintp(index * prefix_bytes), prefix_bytes, 0)
        _close(descriptor)
        if size < 0 or read_size != min(size, prefix_bytes):
            return index
        file_sizes[index] = size
    return len(path_starts)


@kernel(_BYTES, int64[::1], int64[:, ::1], float32, float32[:, :, ::1])
def read_pcm16(
    paths: NDArray[np.uint8], path_starts: IndexArray, ranges: IndexArray, pad_value: float, output: NDArray[np.float32]
) -> int:
    """Convert interleaved 16-bit frames to `output`, of shape `(rows, channels, time)`. Return the count of rows read.

    `ranges[i]` is the frames' offset in file `i`, their count, and 1 if they are big-endian or else 0.
    """
    channel_count = output.shape[1]
    block_frames = max(1, _BLOCK_SAMPLES // channel_count)
    block = np.empty(block_frames * channel_count, np.int16)
    for row in range(len(ranges)):
        frame_count = ranges[row, 1]
        if not 0 <= frame_count <= output.shape[2]:
            return row
        descriptor = _open_path(paths, path_starts[row])
        if descriptor < 0:
            return row
        start = 0
        while start < frame_count:
            length = min(block_frames, frame_count - start)
            size = 2 * channel_count * length
            if _pread(descriptor, block.ctypes.data, size, ranges[row, 0] + 2 * channel_count * start) != size:
                break
            if ranges[row, 2]:
                for index in range(channel_count * length):
                    block[index] = block[index] << 8 | block[index] >> 8 & 0xFF
            if channel_count == 1:  # only this loop vectorizes
                for frame in range(length):
                    output[row, 0, uint64(start + frame)] = float32(block[frame]) * _INT16_SCALE
            else:
                for channel in range(channel_count):
                    for frame in range(length):
                        sample = block[uint64(frame * channel_count + channel)]
                        output[row, channel, uint64(start + frame)] = float32(sample) * _INT16_SCALE
            start += length
        _close(descriptor)
        if start < frame_count:
            return row
        for channel in range(channel_count):
            for frame in range(output.shape[2] - frame_count):
                output[row, channel, uint64(frame_count + frame)] = pad_value
    return len(ranges)
