"""Running an iterator a few items ahead, on a thread."""

import atexit
import threading
from collections.abc import Generator
from queue import SimpleQueue
from typing import Any

_JOIN_TIMEOUT_SECONDS = 5
_END = object()


class Prefetcher[T]:
    """At most `depth` items are ready or in progress. An error in `items` is raised after the items before it."""

    def __init__(self, items: Generator[T], depth: int) -> None:
        self.stopped = False
        self._permits: SimpleQueue[None] = SimpleQueue()
        self._results: SimpleQueue[tuple[Any, BaseException | None]] = SimpleQueue()
        for _ in range(depth):
            self._permits.put(None)
        # A daemon thread, so that a loader that never returns cannot block the exit. But a daemon thread that is
        # inside torch at interpreter shutdown aborts the process, so `atexit` stops it first.
        self._thread = threading.Thread(target=self._produce_items, args=(items,), name="DeviceQueue", daemon=True)
        atexit.register(self.stop)
        self._thread.start()

    def _produce_items(self, items: Generator[T]) -> None:
        try:
            while True:
                self._permits.get()
                if self.stopped:
                    break
                self._results.put((next(items), None))
            items.close()
        except StopIteration:
            self._results.put((_END, None))
        except BaseException as error:
            self._results.put((None, error))

    def __iter__(self) -> Prefetcher[T]:
        return self

    def __next__(self) -> T:
        if self.stopped:
            raise RuntimeError("this DeviceQueue iteration was ended by a newer iteration or by load_state_dict")
        item, error = self._results.get()
        if error is not None:
            try:
                raise error
            finally:
                del error  # or its traceback would keep it, and the loader's workers, alive
        if item is _END:
            raise StopIteration
        self._permits.put(None)
        return item

    def stop(self) -> None:
        """Stop the thread, and wait up to `_JOIN_TIMEOUT_SECONDS` for the item in progress."""
        if not self.stopped:
            self.stopped = True
            atexit.unregister(self.stop)
            self._permits.put(None)
            self.join(_JOIN_TIMEOUT_SECONDS)
            self._results = SimpleQueue()

    def join(self, timeout: float | None = None) -> None:
        if self._thread is not threading.current_thread():  # the garbage collector can end an iteration from any thread
            self._thread.join(timeout)
