"""Converting 16-bit PCM frames from files directly into a batch's memory."""

from functools import partial

import numpy as np
from numpy.typing import NDArray

from ...columns.lazy_matrices import LazyMatrixColumn
from ...core.arrays import IndexArray
from ...core.errors import DataError
from ...storage.files import open_unbuffered_file
from ..file_batch import FileBatch
lazy from ...kernels.cpu.file_reads import read_pcm16

_INT16_SCALE = np.float32(2**-15)
_MIN_TASK_BYTES = 1 << 19


def read_pcm_lazily(
    files: FileBatch,
    offsets: IndexArray,
    frame_counts: IndexArray,
    channel_counts: IndexArray,
    is_big_endian: NDArray[np.bool_] | bool = False,
) -> LazyMatrixColumn:
    """Return a waveform of shape `(channels, time)` for each file, from the interleaved frames at its byte offset."""
    ranges = np.empty((len(offsets), 3), np.int64)
    ranges[:, 0] = offsets
    ranges[:, 1] = frame_counts
    ranges[:, 2] = is_big_endian
    shapes = np.empty((len(offsets), 2), np.int64)
    shapes[:, 0] = channel_counts
    shapes[:, 1] = frame_counts
    return LazyMatrixColumn(shapes, partial(_write_waveforms, files, ranges))


def _write_waveforms(
    files: FileBatch, ranges: IndexArray, rows: slice, output: NDArray[np.float32], pad_value: float
) -> None:
    def read_with_kernel(task_rows: slice) -> int:
        task_output = output[task_rows.start - rows.start : task_rows.stop - rows.start]
        path_starts = files.path_starts[task_rows]
        return read_pcm16(files.encoded_paths, path_starts, ranges[task_rows], float(pad_value), task_output)

    def read_with_python(position: int) -> None:
        offset, frame_count, is_big_endian = ranges[position].tolist()
        samples = np.empty((frame_count, output.shape[1]), ">i2" if is_big_endian else "<i2")
        with open_unbuffered_file(files.paths[position]) as file:
            file.seek(offset)
            if file.readinto(samples.reshape(-1).view(np.uint8).data) < samples.nbytes:
                raise DataError(f"{files.paths[position]}: the file changed while it was being read")
        waveform = output[position - rows.start]
        np.multiply(samples.T, _INT16_SCALE, out=waveform[:, :frame_count])
        waveform[:, frame_count:] = pad_value

    min_task_rows = 1 + _MIN_TASK_BYTES * len(output) // max(1, output.nbytes)
    files.read_rows(rows, read_with_kernel, read_with_python, min_task_rows)
