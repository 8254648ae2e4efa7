"""Observing what a `DataLoader` has delivered, which a sampler or stream cannot tell from what the loader has drawn.

A loader with workers draws several batches ahead, and reaches the end of the data before its consumer does.
"""

import itertools
import threading
import weakref
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from torch.utils.data import BatchSampler, IterableDataset, default_collate, default_convert, get_worker_info
from torch.utils.data.dataloader import _BaseDataLoaderIter

from .call_stack import AccelerateMode, find_accelerate_mode, get_stateful_iterator_classes, iter_calling_methods
from .dataloader_hooks import WorkerMessage, unwrap_sampler
from .fetcher import BatchWithReceipt

_close_indices = itertools.count()


@dataclass(frozen=True)
class LoaderSettings:
    """The defaults describe a consumer that is not a loader."""

    batch_size: int = 1  # the items that it draws for each batch, if it does the batching
    drop_last: bool = False
    worker_count: int = 0
    in_order: bool = True
    is_stateful: bool = False  # torchdata's loader
    accelerate_mode: AccelerateMode | None = None


class Delivery:
    """How far the consumer of one iteration has come. `owner` is the iterator that the consumer holds."""

    request_count = 0  # the calls of `next`
    has_ended = False  # whether one of them raised `StopIteration`
    _close_index: int | None = None  # orders the deliveries by when their consumers released them

    def __init__(self, owner: object) -> None:
        self.thread_id: int | None = threading.get_ident()
        self._owner: Callable[[], object] = weakref.ref(owner, lambda _: self.close())

    @property
    def is_open(self) -> bool:
        """Whether the consumer can still request a batch."""
        return not self.has_ended and self._owner() is not None

    @property
    def is_known_to_have_ended(self) -> bool:
        """A consumer on another thread may be a prefetcher that still holds the last batches."""
        return self.has_ended and self.thread_id in (None, threading.get_ident())

    def is_abandoned_after(self, other: Delivery) -> bool:
        """Return whether the consumer broke off after `other` was closed, as a loop around that of `other` does."""
        if self.has_ended or self._close_index is None or other._close_index is None:
            return False
        return self._close_index > other._close_index

    def close(self) -> None:
        self._owner = lambda: None
        if self._close_index is None:
            self._close_index = next(_close_indices)


class _QueueWithCalls:
    """A worker's queue. The worker makes `calls` as it receives the next message, which restarts its iteration."""

    def __init__(self, queue: Any, calls: list[Callable[[], None]]) -> None:
        self._queue = queue
        self._calls = calls

    def put(self, message: Any) -> None:
        self._queue.put(WorkerMessage(message, self._calls) if self._calls else message)
        self._calls = []

    def __getattr__(self, name: str) -> Any:
        return getattr(self._queue, name)


class LoaderMonitor:
    """Wraps the `_next_data` and `_reset` of one loader iterator. It must not keep that iterator alive."""

    def __init__(self, iterator: Any) -> None:
        self._iterator = weakref.ref(iterator)
        self.settings = _read_settings(iterator)
        self.is_iterable = isinstance(iterator._dataset, IterableDataset)
        self.delivery = Delivery(iterator)
        self.receipt_listeners: list[Callable[[Any], None]] = []
        # They are called before each later iteration of persistent workers, and return a call for every worker.
        self.restart_listeners: list[Callable[[], Callable[[], None]]] = []
        self.attachments: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()
        self._collates_by_default = iterator._collate_fn in (default_collate, default_convert)
        self._rejects_lists = False
        iterator._next_data = self._next_data
        iterator._reset = self._reset

    def is_batching(self, sampler: object) -> bool:
        """Return whether the loader's batches are made of consecutive items of `sampler`."""
        iterator: Any = self._iterator()
        batch_sampler = unwrap_sampler(iterator._index_sampler)
        return _is_plain_batch_sampler(batch_sampler) and batch_sampler.sampler is sampler

    def reject_dispatched_lists(self) -> None:
        """Raise for a list column if Accelerate dispatches: it would slice each row instead of the list of rows."""
        self._rejects_lists = self.settings.accelerate_mode is AccelerateMode.DISPATCH

    def _next_data(self) -> Any:
        iterator: Any = self._iterator()
        delivery = self.delivery
        delivery.request_count += 1
        delivery.thread_id = threading.get_ident()
        try:
            batch = type(iterator)._next_data(iterator)
        except StopIteration:
            delivery.has_ended = True
            raise
        if type(batch) is BatchWithReceipt:
            for listener in self.receipt_listeners:
                listener(batch.receipt)
            batch = batch.batch
        if self._rejects_lists:
            self._require_no_list_column(batch)
        return batch

    def _reset(self, loader: Any, first_iter: bool = False, **options: Any) -> None:
        iterator: Any = self._iterator()
        if first_iter:
            type(iterator)._reset(iterator, loader, first_iter, **options)
            return
        self.delivery.close()
        self.delivery = Delivery(iterator)
        calls = [listener() for listener in self.restart_listeners]
        queues = iterator._index_queues
        iterator._index_queues = [_QueueWithCalls(queue, calls) for queue in queues]
        try:
            type(iterator)._reset(iterator, loader, first_iter, **options)
        finally:
            iterator._index_queues = queues

    def _require_no_list_column(self, batch: Any) -> None:
        if not isinstance(batch, (Mapping, tuple, list)):
            return
        for name, column in batch.items() if isinstance(batch, Mapping) else enumerate(batch):
            if isinstance(column, list) and (self._collates_by_default or len(column) == self.settings.batch_size):
                raise TypeError(
                    f"column {name!r} is batched as a list, which Accelerate's dispatching cannot split by row; give "
                    "its rows one shape, project it away, or pass DataLoaderConfiguration(dispatch_batches=False)"
                )


def _is_plain_batch_sampler(sampler: object) -> bool:
    """Accelerate's subclasses wrap another batch sampler, and have no `sampler` of their own."""
    return isinstance(sampler, BatchSampler) and {"sampler", "batch_size", "drop_last"} <= vars(sampler).keys()


def _read_settings(iterator: Any) -> LoaderSettings:
    batch_sampler = unwrap_sampler(iterator._index_sampler)
    is_batching = _is_plain_batch_sampler(batch_sampler)
    return LoaderSettings(
        batch_size=batch_sampler.batch_size if is_batching else 1,
        drop_last=is_batching and batch_sampler.drop_last,
        worker_count=iterator._num_workers,
        in_order=getattr(iterator, "_in_order", True),
        is_stateful=isinstance(iterator, get_stateful_iterator_classes()),
        accelerate_mode=find_accelerate_mode(),
    )


def find_loader_monitor(*, is_starting_workers: bool = False) -> LoaderMonitor | None:
    """Return the monitor of the loader iterator on the call stack, and attach one if it has none."""
    if get_worker_info() is not None:  # a forked worker inherits the frames of its parent
        return None
    for caller, method_name in iter_calling_methods():
        if not issubclass(type(caller), _BaseDataLoaderIter):
            continue
        if is_starting_workers and (method_name != "__init__" or not caller._num_workers):
            return None
        if "_tmd_monitor" not in vars(caller):
            caller._tmd_monitor = LoaderMonitor(caller)
            # A request that is in progress began before `_next_data` was wrapped.
            is_in_request = any(other is caller and name == "__next__" for other, name in iter_calling_methods())
            caller._tmd_monitor.delivery.request_count = int(is_in_request)
        return caller._tmd_monitor
    return None


def find_starting_loader_dataset() -> Any:
    """Return the dataset of the loader that is starting its workers, or None."""
    for caller, method_name in iter_calling_methods():
        if issubclass(type(caller), _BaseDataLoaderIter):
            return caller._dataset if method_name == "__init__" else None
    return None
