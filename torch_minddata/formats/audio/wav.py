"""Audio decoding. 16-bit WAV, the format of nearly all corpora, is converted directly into the batch's memory."""

import io
import re
import struct
from functools import partial

import numpy as np
lazy import soundfile

from ...columns.base import Column
from ...columns.lazy_array import LazyArray
from ...columns.lists import LazyArrayColumn
from ...core.arrays import IndexArray
from ...core.errors import DataError, RowError
from ...storage.files import read_file
from ...storage.paths import get_local_path
from ..file_batch import FileBatch
from .pcm import read_pcm_lazily
lazy from ...kernels.cpu.wav_headers import parse_wav_headers

_FLOAT32 = np.dtype(np.float32)
_RIFF_HEADER_BYTES = 12
_CHUNK_HEADER = struct.Struct("<4sI")
_CHUNK_ID_PATTERN = re.compile(rb"[ -~]{4}")
_MAX_HEADER_BYTES = 1 << 12  # a file with a longer header is left to libsndfile
_MIN_PLACEHOLDER_SIZE = 0x7FFF0000  # a program that writes to a pipe stores at least this for the unknown data size
_UNKNOWN_SIZE = b"\xff" * 4


def read_waveforms(paths: list[str]) -> tuple[Column, IndexArray]:
    """Return the waveform of each file, of shape `(channels, time)`, and the sample rates."""
    files = FileBatch(paths)
    files.read_ahead()
    headers = np.zeros((len(paths), 4), np.int64)
    parse_wav_headers(*files.read_prefixes(_MAX_HEADER_BYTES), headers)
    offsets, frame_counts, channel_counts, sample_rates = headers.T.copy()
    pcm_waveforms = read_pcm_lazily(files, offsets, frame_counts, channel_counts)
    other_positions = (channel_counts == 0).nonzero()[0].tolist()
    if not other_positions:
        return pcm_waveforms, sample_rates

    waveforms = pcm_waveforms.get_lazy_values()
    other_contents = FileBatch([paths[position] for position in other_positions]).read_contents()
    for position, contents in zip(other_positions, other_contents, strict=True):
        try:
            waveforms[position], sample_rates[position] = _decode_audio(contents.tobytes())
        except ValueError as error:
            raise RowError(str(error), position) from None
    return LazyArrayColumn(waveforms), sample_rates


def _decode_audio(data: bytes) -> tuple[LazyArray, int]:
    """Return the waveform and the sample rate of a file of any format. Invalid `data` raises `ValueError`."""
    offset = _RIFF_HEADER_BYTES
    while data.startswith(b"RIFF") and offset + _CHUNK_HEADER.size <= len(data):
        chunk_id, size = _CHUNK_HEADER.unpack_from(data, offset)
        offset += _CHUNK_HEADER.size
        if chunk_id == b"data":
            if size == 0 and not _is_chunk_boundary(data, offset):
                # The writer stopped before it stored the size. libsndfile reads a chunk of unknown size to the end.
                data = data[: offset - len(_UNKNOWN_SIZE)] + _UNKNOWN_SIZE + data[offset:]
            elif len(data) - offset < size < _MIN_PLACEHOLDER_SIZE:  # libsndfile would return the remaining samples
                raise ValueError(f"the file is truncated: it has {len(data) - offset} of its {size} bytes of audio")
            break
        offset += size + size % 2
    return _decode_with_libsndfile(data)


def _is_chunk_boundary(data: bytes, offset: int) -> bool:
    """Return whether `data` ends at `offset`, or has a complete chunk there."""
    if offset + _CHUNK_HEADER.size > len(data):
        return offset == len(data)
    chunk_id, size = _CHUNK_HEADER.unpack_from(data, offset)
    return bool(_CHUNK_ID_PATTERN.fullmatch(chunk_id)) and offset + _CHUNK_HEADER.size + size <= len(data)


def _decode_with_libsndfile(data: bytes) -> tuple[LazyArray, int]:
    try:
        samples, sample_rate = soundfile.read(io.BytesIO(data), dtype="float32", always_2d=True)
    except soundfile.LibsndfileError as error:
        raise ValueError(f"not an audio file: {error.error_string}") from None
    return LazyArray(samples.T.shape, _FLOAT32, partial(np.copyto, src=samples.T)), sample_rate


def read_frame_count(path: str) -> int:
    try:
        frame_count = soundfile.info(get_local_path(path)).frames
    except soundfile.LibsndfileError as error:
        raise DataError(f"{path}: not an audio file: {error.error_string}") from None
    if frame_count:
        return frame_count
    try:
        waveform, _ = _decode_audio(read_file(path))  # the header may never have been finalized
    except ValueError as error:
        raise DataError(f"{path}: {error}") from None
    return waveform.shape[1]
