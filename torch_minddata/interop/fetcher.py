"""Taking over a `DataLoader`'s fetching from a stream, which otherwise draws and collates one row at a time."""

import weakref
from collections.abc import Callable
from typing import Any, Protocol

from torch.utils.data import default_convert
from torch.utils.data._utils.fetch import _IterableDatasetFetcher
from torch.utils.data._utils.pin_memory import pin_memory

from .call_stack import iter_calling_methods
from .collate import convert_prebatched


class BatchWithReceipt:
    """What a worker sends in place of a batch. The `LoaderMonitor` unwraps it."""

    __slots__ = ("batch", "receipt")

    def __init__(self, batch: Any, receipt: Any) -> None:
        self.batch = batch
        self.receipt = receipt

    def pin_memory(self) -> BatchWithReceipt:
        return BatchWithReceipt(pin_memory(self.batch), self.receipt)

    def __reduce__(self) -> tuple[Any, ...]:
        return BatchWithReceipt, (self.batch, self.receipt)


class FetchedIteration(Protocol):
    def is_unread(self, iterator: object) -> bool:
        """Return whether `iterator` is that of this iteration, and nothing has been drawn from it."""

    def prepare_direct_fetch(self, batch_size: int | None) -> bool:
        """Note that a loader with this `batch_size` draws from the iterator, and not from a dataset that wraps it.

        Return whether its items are then all that one batch needs: a `LazyBatch`, or a result of `to_prebatched`.
        """


class _Fetch:
    """Replaces the `fetch` of one fetcher. A loader creates a fetcher for each iteration, in each worker."""

    def __init__(self, fetcher: Any, iteration: FetchedIteration, create_receipt: Callable[[], Any] | None) -> None:
        self._get_fetcher = weakref.ref(fetcher)
        self._iteration = iteration
        self._create_receipt = create_receipt
        self._fetch: Callable[[Any, Any], Any] | None = None

    def _select_fetch(self, fetcher: Any, indices: Any) -> Callable[[Any, Any], Any]:
        if not self._iteration.is_unread(fetcher.dataset_iter):
            self._create_receipt = None
        elif self._iteration.prepare_direct_fetch(len(indices) if fetcher.auto_collation else None):
            if fetcher.auto_collation:
                return _fetch_lazy_batch
            if fetcher.collate_fn is default_convert:
                fetcher.collate_fn = convert_prebatched
        return _IterableDatasetFetcher.fetch

    def __call__(self, indices: Any) -> Any:
        fetcher = self._get_fetcher()
        if self._fetch is None:
            self._fetch = self._select_fetch(fetcher, indices)
        batch = self._fetch(fetcher, indices)
        return batch if self._create_receipt is None else BatchWithReceipt(batch, self._create_receipt())


def _fetch_lazy_batch(fetcher: Any, indices: Any) -> Any:
    if fetcher.ended:
        raise StopIteration
    rows = next(fetcher.dataset_iter)
    if len(rows) < len(indices):
        fetcher.ended = True
        next(fetcher.dataset_iter, None)  # as the original does, so that the iteration knows that it has ended
        if fetcher.drop_last:
            raise StopIteration
    return fetcher.collate_fn(rows)


def intercept_fetching(iteration: FetchedIteration, create_receipt: Callable[[], Any] | None = None) -> None:
    """Call this while the iterator is created. If a loader draws from it, each batch gets a receipt."""
    for caller, method_name in iter_calling_methods():
        if type(caller) is _IterableDatasetFetcher:
            if method_name == "__init__":
                vars(caller)["fetch"] = _Fetch(caller, iteration, create_receipt)
            return
