"""Shared-memory buffers that a worker sends to the training process, and reuses once no tensor there refers to them."""

import multiprocessing
import os
import pickle
import threading
import uuid
import weakref
from multiprocessing.reduction import ForkingPickler
from typing import Any

import torch

# Each buffer begins with a header, which both processes read and write.
HEADER_BYTES = 64
_STATE_OFFSET = 0
_IS_MAPPED_OFFSET = 1
_IS_DROPPED_OFFSET = 2  # the worker no longer has the buffer, so the receiver may unmap it

# The values of the state byte. A retired buffer is never reused.
_FREE = 0
_SENT = 1
_RECEIVED = 2
_RETIRED = 3

_MAX_RECEIVED_BUFFERS = 8  # if more are in use, the receiver is retaining its batches
_MIN_HEADROOM_BYTES = 1 << 16


class SharedBuffer:
    """A buffer that a worker has allocated. Another process unpickles it as a memoryview."""

    def __init__(self, size: int) -> None:
        self.tensor = torch.empty(size, dtype=torch.uint8).share_memory_()
        self.data = self.tensor.numpy()
        self.data[:HEADER_BYTES] = 0
        self.key = uuid.uuid4().int
        self._pickled_tensor: bytes | None = None

    def prepare_to_send(self) -> None:
        """Do the part of pickling that can fail, while the caller can still choose the pipe instead."""
        # Sending and mapping the file descriptor takes longer than a whole small batch, so it is done only once.
        is_mapped = self.data[_IS_MAPPED_OFFSET]
        self._pickled_tensor = None if is_mapped else bytes(ForkingPickler.dumps(self.tensor))
        self.data[_STATE_OFFSET] = _SENT

    def __reduce__(self) -> tuple[Any, ...]:
        worker_key = _get_process_key(multiprocessing.current_process())
        return _receive_buffer, (worker_key, self.key, self._pickled_tensor)


class _BufferRegistry:
    """The buffers that this process has allocated as a worker, and those that it has received from its workers."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.lock = threading.Lock()
        self.can_send_descriptors = True
        self.allocated: list[SharedBuffer] = []
        self.mapped: dict[str, dict[int, Any]] = {}  # arrays, by worker key and buffer key
        self.received: dict[int, Any] = {}  # the arrays that batches still refer to, by buffer key

    def retire_received_buffers(self) -> None:
        """Prevent reuse, or a forked child would see a batch change after this process has released it."""
        for data in list(self.received.values()):
            data[_STATE_OFFSET] = _RETIRED
        self.received.clear()


_registry = _BufferRegistry()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_registry.retire_received_buffers, after_in_child=_registry.reset)


def acquire_buffer(size: int) -> SharedBuffer | None:
    """Return a buffer of at least `size` bytes, to be pickled once, or None if shared memory is unavailable.

    This runs in the feeder thread of the worker's queue, where an exception would leave the loader waiting.
    """
    with _registry.lock:
        if not _registry.can_send_descriptors:
            return None
        try:
            buffer = _find_free_buffer(size) or _allocate_buffer(size)
            buffer.prepare_to_send()
        except RuntimeError:  # shared memory is full
            return None
        except OSError:
            # Descriptors go through a socket in the temporary directory, which may be read-only.
            # Each further attempt would leak a descriptor.
            _registry.can_send_descriptors = False
            return None
        return buffer


def _find_free_buffer(size: int) -> SharedBuffer | None:
    for buffer in _registry.allocated:
        if buffer.data[_STATE_OFFSET] == _FREE and len(buffer.data) >= size:
            return buffer
    return None


def _allocate_buffer(size: int) -> SharedBuffer:
    _drop_unusable_buffers()
    headroom = max(size // 8, _MIN_HEADROOM_BYTES)  # the next batch may be larger
    buffer = SharedBuffer(size + headroom)
    _registry.allocated.append(buffer)
    return buffer


def _drop_unusable_buffers() -> None:
    """Drop the buffers that are retired, retained by the receiver, or free but too small to have been acquired."""
    # The receiver changes the states concurrently, so each is read once.
    states = {buffer: buffer.data[_STATE_OFFSET] for buffer in _registry.allocated}
    sent = [buffer for buffer, state in states.items() if state == _SENT]  # the loader's prefetching bounds these
    received = [buffer for buffer, state in states.items() if state == _RECEIVED]
    _registry.allocated = received[-_MAX_RECEIVED_BUFFERS:] + sent
    for buffer in states.keys() - _registry.allocated:
        buffer.data[_IS_DROPPED_OFFSET] = 1


def _get_process_key(process: Any) -> str:
    return f"{process.pid} {process.name}"  # a pid alone can be reused


def _get_mapped_buffers(worker_key: str) -> dict[int, Any] | None:
    """Return the cache of a worker's mapped buffers, or None if the worker is not a live child of this process."""
    if (mapped := _registry.mapped.get(worker_key)) is not None:
        return mapped
    for child in multiprocessing.active_children():
        if _get_process_key(child) == worker_key:
            mapped = _registry.mapped[worker_key] = {}
            weakref.finalize(child, _registry.mapped.pop, worker_key, None)
    return mapped


def _receive_buffer(worker_key: str, key: int, pickled_tensor: bytes | None) -> memoryview:
    """Unpickle a `SharedBuffer`. It is released when the result and all views of it have been freed."""
    mapped = _get_mapped_buffers(worker_key)
    if pickled_tensor is None:
        assert mapped is not None
        data = mapped[key]
    else:
        data = _map_buffer(worker_key, pickled_tensor)
        if mapped is not None:
            _unmap_dropped_buffers(mapped)  # a worker drops buffers only when it allocates one
            mapped[key] = data
            data[_IS_MAPPED_OFFSET] = 1
    data[_STATE_OFFSET] = _RECEIVED
    _registry.received[key] = data
    view = data[:]
    weakref.finalize(view, _release_buffer, key).atexit = False
    return view.data  # views of a memoryview keep `view` alive, whereas views of an array refer directly to its base


def _map_buffer(worker_key: str, pickled_tensor: bytes) -> Any:
    try:
        return pickle.loads(pickled_tensor).numpy()  # requests the file descriptor from the worker
    except (ConnectionError, EOFError, FileNotFoundError) as error:
        # The loader reports a dead worker only once it has the exit code, and otherwise raises this error as it is.
        raise RuntimeError(f"DataLoader worker ({worker_key}) exited before its batch was received") from error


def _unmap_dropped_buffers(mapped: dict[int, Any]) -> None:
    for key, data in list(mapped.items()):
        if data[_IS_DROPPED_OFFSET]:
            del mapped[key]


def _release_buffer(key: int) -> None:
    if (data := _registry.received.pop(key, None)) is not None:
        data[_STATE_OFFSET] = _FREE
