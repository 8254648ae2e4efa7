"""Sending batches from a `DataLoader` worker to the training process.

PyTorch allocates a shared-memory segment for each tensor and sends its file descriptor over a socket, which takes
longer than most built-in reads. Here a tiny batch goes through the pipe, and any other through one buffer that the
worker reuses. The receiver copies small columns out of it, and uses large ones in place.

A message in the pipe must not exceed `PIPE_BUF`, the size up to which a write is atomic. If a worker is killed within
a longer write, the loader waits for the rest forever: `Queue.get` applies its timeout only to the first byte, the
loader's own write end prevents an end of file, and a forkserver's workers send it no SIGCHLD.
"""

import itertools
import pickle
from multiprocessing.reduction import ForkingPickler
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.utils.data import get_worker_info

from ..columns.annotated_images import ImageSize, attach_annotated_size, get_annotated_size
from ..core.arrays import allocate_tensor
from . import shared_buffers

_INLINE_MAX_BYTES = 1 << 13
# Half of Linux's `PIPE_BUF`. The other half is for the rest of the message, such as the batch's index and position.
_PIPE_MAX_BYTES = 1 << 11
_ZERO_COPY_MIN_BYTES = 1 << 20
_ALIGNMENT = 64
_STRING_SEPARATOR = "\0"

type _Bytes = bytes | bytearray | memoryview


class WorkerBatch:
    """A container that behaves as its `base_type`, except when `multiprocessing` pickles it."""

    base_type: Any

    def __copy__(self) -> Any:
        return type(self)(self)  # type: ignore[call-arg]

    def __reduce__(self) -> tuple[Any, ...]:
        return self.base_type, (self.base_type(self),)


class _DictBatch(WorkerBatch, dict[Any, Any]):
    base_type = dict


class _ListBatch(WorkerBatch, list[Any]):
    base_type = list


class _TupleBatch(WorkerBatch, tuple[Any, ...]):
    base_type = tuple


_WORKER_BATCH_TYPES: dict[type, Any] = {dict: _DictBatch, list: _ListBatch, tuple: _TupleBatch}


def wrap_for_transport(batch: Any, converted: bool = False) -> Any:
    """Return `batch` as a `WorkerBatch` in a worker, and unchanged in any other process.

    Set `converted` if the batch will go through `default_convert`, which would turn a tuple into a plain list.
    """
    if get_worker_info() is None:
        return batch
    base_type = list if converted and type(batch) is tuple else type(batch)
    return _WORKER_BATCH_TYPES[base_type](batch)


class _ColumnLayout(NamedTuple):
    """The layout of a column's tensors, which are contiguous in the buffer from the byte offset `start`."""

    start: int
    sizes: list[int]
    shapes: list[tuple[int, ...]]
    dtype: torch.dtype
    is_list: bool
    annotated_sizes: list[ImageSize | None]  # empty unless the tensors are encoded images of a named corpus
    is_channels_last: bool  # the one tensor is stored, and its shape is given, as (N, H, W, C)

    def get_bytes(self, data: _Bytes) -> np.ndarray:
        return np.frombuffer(data, np.uint8, sum(self.sizes) * self.dtype.itemsize, self.start)


class _InlineIntegers(NamedTuple):
    """A small int64 tensor, pickled as bytes.

    Labels and lengths are often a batch's only tensors. For so few bytes, a layout and its copies dominate the cost.
    """

    array: np.ndarray

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpack_integers, (self.array.tobytes(), self.array.shape)


def _unpack_integers(data: bytes, shape: tuple[int, ...]) -> torch.Tensor:
    return torch.from_numpy(np.ndarray(shape, np.int64, data).copy())


class _JoinedStrings(NamedTuple):
    """A list of strings, pickled as one string, which is several times as fast."""

    text: str

    def __reduce__(self) -> tuple[Any, ...]:
        return _split_strings, (self.text,)


def _split_strings(text: str) -> list[str]:
    return text.split(_STRING_SEPARATOR)


def _join_strings(values: list[Any]) -> _JoinedStrings | list[Any]:
    if set(map(type, values)) != {str}:
        return values
    text = _STRING_SEPARATOR.join(values)
    return _JoinedStrings(text) if text.count(_STRING_SEPARATOR) == len(values) - 1 else values


def _is_packable(value: Any, dtype: Any) -> bool:
    return (
        type(value) is torch.Tensor
        and value.dtype is dtype
        and value.is_cpu
        and value.layout is torch.strided
        and not (value.requires_grad or value.is_nested or value.is_quantized or value.is_conj() or value.is_neg())
        and value.is_contiguous()
    )


def _is_channels_last(value: Any) -> bool:
    if type(value) is not torch.Tensor or value.ndim != 4 or value.layout is not torch.strided or value.is_nested:
        return False
    return not value.is_contiguous() and value.is_contiguous(memory_format=torch.channels_last)


def _pack_batch(batch: Any) -> tuple[Any, ...]:
    """Reduce a `WorkerBatch` for `ForkingPickler`, to a buffer with its tensors followed by a pickle of the rest."""
    values = dict(batch if batch.base_type is dict else enumerate(batch))
    columns, layouts, pickle_start = _extract_columns(values)
    pickled = ForkingPickler.dumps((batch.base_type, values, layouts))
    if not layouts and len(pickled) <= _PIPE_MAX_BYTES:
        return _unpack_batch, (bytes(pickled), 0, len(pickled))
    byte_count = pickle_start + len(pickled)
    buffer: Any = shared_buffers.acquire_buffer(byte_count) if byte_count > _PIPE_MAX_BYTES else None
    if buffer is None:
        buffer = bytearray(byte_count)
        data = memoryview(buffer)
    else:
        data = memoryview(buffer.data)
    _write_columns(columns, layouts, data)
    data[pickle_start:byte_count] = pickled
    return _unpack_batch, (buffer, pickle_start, byte_count)


def _extract_columns(values: dict[Any, Any]) -> tuple[dict[Any, list[torch.Tensor]], dict[Any, _ColumnLayout], int]:
    """Replace the tensors in `values`. Return those that go in the buffer, their layouts, and their end offset."""
    columns = {}
    layouts = {}
    byte_count = shared_buffers.HEADER_BYTES
    for key, value in values.items():
        if _is_packable(value, torch.int64) and value.nbytes <= _INLINE_MAX_BYTES:
            values[key] = _InlineIntegers(value.numpy())
            continue
        tensors = value if type(value) is list and value else [value]
        if tensors is value and type(value[0]) is str:
            values[key] = _join_strings(value)
            continue
        is_channels_last = _is_channels_last(value)
        if is_channels_last:
            tensors = [value.permute(0, 2, 3, 1)]
        dtype: Any = getattr(tensors[0], "dtype", None)
        if all(map(_is_packable, tensors, itertools.repeat(dtype))):
            sizes = [tensor.numel() for tensor in tensors]
            shapes = [tuple(tensor.shape) for tensor in tensors]
            annotated_sizes = list(map(get_annotated_size, tensors)) if dtype is torch.uint8 else []
            annotated_sizes = annotated_sizes if any(annotated_sizes) else []
            is_list = tensors is value
            layouts[key] = _ColumnLayout(byte_count, sizes, shapes, dtype, is_list, annotated_sizes, is_channels_last)
            columns[key] = tensors
            values[key] = None  # keeps the order of the columns
            column_byte_count = sum(sizes) * dtype.itemsize
            byte_count += -(-column_byte_count // _ALIGNMENT) * _ALIGNMENT
    return columns, layouts, byte_count


def _write_columns(columns: dict[Any, list[torch.Tensor]], layouts: dict[Any, _ColumnLayout], data: memoryview) -> None:
    for key, layout in layouts.items():
        column_bytes = layout.get_bytes(data)
        if len(column_bytes):
            flat_tensors = [tensor if tensor.ndim == 1 else tensor.view(-1) for tensor in columns[key]]
            torch.cat(flat_tensors, out=torch.from_numpy(column_bytes).view(layout.dtype))


def _unpack_batch(data: _Bytes, pickle_start: int, pickle_stop: int) -> Any:
    base_type, values, layouts = pickle.loads(data[pickle_start:pickle_stop])
    # A small column, such as the labels, often outlives its batch, and as a view it would keep the buffer in use.
    min_view_bytes = max(_ZERO_COPY_MIN_BYTES, len(data) // 4)
    for key, layout in layouts.items():
        column_bytes = layout.get_bytes(data)
        if len(column_bytes) >= min_view_bytes:
            flat = torch.from_numpy(column_bytes).view(layout.dtype)
        else:
            flat = allocate_tensor([sum(layout.sizes)], layout.dtype)
            flat.view(torch.uint8).numpy()[:] = column_bytes
        parts = flat.split_with_sizes(layout.sizes) if layout.is_list else [flat]
        tensors = [
            part if len(shape) == 1 else part.view(shape) for part, shape in zip(parts, layout.shapes, strict=True)
        ]
        for tensor, annotated_size in zip(tensors, layout.annotated_sizes, strict=False):
            if annotated_size is not None:
                attach_annotated_size(tensor, annotated_size)
        if layout.is_channels_last:
            tensors = [tensors[0].permute(0, 3, 1, 2)]
        values[key] = tensors if layout.is_list else tensors[0]
    return values if base_type is dict else base_type(values.values())


for _batch_type in _WORKER_BATCH_TYPES.values():
    ForkingPickler.register(_batch_type, _pack_batch)
