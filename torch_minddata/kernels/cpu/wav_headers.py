"""Parsing the headers of 16-bit PCM WAV files."""

import numpy as np
from numba import int64, uint8
from numpy.typing import NDArray

from ...core.arrays import IndexArray
from .compiler import kernel, subroutine

_RIFF_ID, _FORMAT_ID, _DATA_ID = (int.from_bytes(name, "little") for name in (b"RIFF", b"fmt ", b"data"))
_RIFF_HEADER_BYTES = 12
_CHUNK_HEADER_BYTES = 8
_FORMAT_BYTES = 16
_PCM_ENCODING = 1
_MIN_PLACEHOLDER_SIZE = 0x7FFF0000


@subroutine
def _read_uint32(data: NDArray[np.uint8], position: int) -> int:
    value = 0
    for offset in range(4):
        value |= int64(data[position + offset]) << 8 * offset
    return value


@kernel(uint8[:, ::1], int64[::1], int64[:, ::1])
def parse_wav_headers(prefixes: NDArray[np.uint8], file_sizes: IndexArray, headers: IndexArray) -> None:
    """Set `headers[i]` to the first frame's offset, the frame count, the channel count and the sample rate of file `i`.

    `prefixes[i]` is the start of that file. `headers[i]` is left unchanged unless the prefix describes 16-bit PCM
    whose size is known, is not 0, and fits in the file.
    """
    for row in range(len(prefixes)):
        data = prefixes[row]
        stop = min(len(data), file_sizes[row])
        position = 0
        if stop < _RIFF_HEADER_BYTES or _read_uint32(data, position) != _RIFF_ID:
            continue
        position += _RIFF_HEADER_BYTES
        channel_count = 0
        sample_rate = 0
        while position + _CHUNK_HEADER_BYTES <= stop:
            chunk_id = _read_uint32(data, position)
            size = _read_uint32(data, position + 4)
            position += _CHUNK_HEADER_BYTES
            if chunk_id == _FORMAT_ID and position + _FORMAT_BYTES <= stop:
                encoding_and_channels = _read_uint32(data, position)
                bit_depth = _read_uint32(data, position + 12) >> 16
                is_pcm16 = encoding_and_channels & 0xFFFF == _PCM_ENCODING and bit_depth == 16
                channel_count = encoding_and_channels >> 16 if is_pcm16 else 0
                sample_rate = _read_uint32(data, position + 4)
            elif chunk_id == _DATA_ID:
                if channel_count > 0 and 0 < size < _MIN_PLACEHOLDER_SIZE and position + size <= file_sizes[row]:
                    headers[row, 0] = position
                    headers[row, 1] = size // (2 * channel_count)
                    headers[row, 2] = channel_count
                    headers[row, 3] = sample_rate
                break
            position += size + size % 2
