"""The thread pool that parallelizes a read."""

import atexit
import os
import threading
from collections.abc import Callable
from queue import SimpleQueue
from typing import Any

import torch

from .process import get_num_parallel_workers

# Smaller chunks lose more time to GIL contention than they gain from cache locality.
_CHUNK_BYTES = 4 << 20
_THREADED_MIN_BYTES = 1 << 20
_MIN_BYTES_PER_THREAD = 1 << 20  # a kernel writes fewer in about the time that waking a thread takes


class _PoolThread(threading.Thread):
    def __init__(self, jobs: SimpleQueue[Callable[[], None] | None]) -> None:
        super().__init__(name="torch_minddata", daemon=True)
        self.jobs = jobs
        self.ready = threading.Event()

    def run(self) -> None:
        # Otherwise every torch call here would start a separate OpenMP team. torch applies its default thread count
        # to a thread on first use, so `get_num_threads` must be called before `set_num_threads`.
        torch.get_num_threads()
        torch.set_num_threads(1)
        self.ready.set()
        while job := self.jobs.get():
            job()
            del job  # it references a batch


class _Pool:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.jobs: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self.threads: list[_PoolThread] = []
        self.resize_lock = threading.Lock()

    def submit(self, job: Callable[[], None], thread_count: int) -> None:
        if len(self.threads) < thread_count:
            self._grow(thread_count)
        for _ in range(thread_count):
            self.jobs.put(job)

    def _grow(self, thread_count: int) -> None:
        with self.resize_lock:
            torch_thread_count = torch.get_num_threads()
            while len(self.threads) < thread_count:
                thread = _PoolThread(self.jobs)
                thread.start()
                thread.ready.wait()
                self.threads.append(thread)
            torch.set_num_threads(torch_thread_count)  # a pool thread's setting also became the default for new threads

    def stop(self) -> None:
        with self.resize_lock:
            threads = self.threads
            self.threads = []
            for _ in threads:
                self.jobs.put(None)
            for thread in threads:
                thread.join()


_pool = _Pool()
atexit.register(_pool.stop)  # a thread that is inside torch at interpreter exit aborts the process
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.reset)  # threads do not survive a fork


def map_in_threads[T](task: Callable[[int], T], count: int, *, uses_caller: bool = False) -> list[T]:
    """Return `task(index)` for each index below `count`, using the pool. Raise the error of the lowest index.

    With `uses_caller`, this thread replaces one of the pool's, which saves waking that. The task must then not compute
    with torch, which would start its own threads here.
    """
    thread_count = min(count, get_num_parallel_workers()) if count > 1 else 1
    if thread_count == 1 or isinstance(threading.current_thread(), _PoolThread):
        return [task(index) for index in range(count)]

    results: list[Any] = [None] * count
    errors: dict[int, BaseException] = {}
    pending_indices = iter(range(count))
    completions: SimpleQueue[None] = SimpleQueue()

    def run_pending_tasks() -> None:
        while not errors and (index := next(pending_indices, None)) is not None:
            try:
                results[index] = task(index)
            except BaseException as error:
                errors[index] = error
        completions.put(None)

    _pool.submit(run_pending_tasks, thread_count - uses_caller)
    try:
        if uses_caller:
            run_pending_tasks()
        for _ in range(thread_count):
            completions.get()
    except BaseException as interrupt:
        errors[-1] = interrupt  # stops the threads after their current task
        raise
    if errors:
        raise errors[min(errors)]
    return results


def map_rows[T](task: Callable[[int], T], row_count: int, total_bytes: int) -> list[T]:
    """Call `map_in_threads`, or run on this thread if `total_bytes` is too small to benefit from the pool."""
    if total_bytes >= _THREADED_MIN_BYTES:
        return map_in_threads(task, row_count)
    return [task(position) for position in range(row_count)]


def run_chunks_in_threads(task: Callable[[slice], object], row_count: int, row_bytes: int) -> None:
    """Call `task` on consecutive slices of the rows, for work that is too cheap to dispatch row by row."""
    target_chunk_count = max(1, -(-row_count * row_bytes // _CHUNK_BYTES))
    if target_chunk_count > 1:
        target_chunk_count += target_chunk_count % 2  # an odd count would leave a thread idle
    _run_chunks(task, row_count, target_chunk_count)


def split_among_threads(task: Callable[[slice], object], row_count: int, row_bytes: int) -> None:
    """Call `task` on one slice of the rows per thread, for a single kernel, which gains nothing from smaller chunks."""
    max_chunk_count = row_count * row_bytes // _MIN_BYTES_PER_THREAD
    if max_chunk_count > 1:
        _run_chunks(task, row_count, min(max_chunk_count, get_num_parallel_workers()), uses_caller=True)
    else:
        task(slice(0, row_count))


def _run_chunks(
    task: Callable[[slice], object], row_count: int, target_chunk_count: int, *, uses_caller: bool = False
) -> None:
    rows_per_chunk = max(1, -(-row_count // target_chunk_count))
    chunk_count = -(-row_count // rows_per_chunk)

    def run_chunk(chunk_index: int) -> None:
        start = chunk_index * rows_per_chunk
        task(slice(start, min(row_count, start + rows_per_chunk)))

    map_in_threads(run_chunk, chunk_count, uses_caller=uses_caller)
