"""An iterator that runs at C speed and still knows its position."""

import itertools
import operator
import weakref
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from ..interop.loader_monitor import Delivery, LoaderMonitor, LoaderSettings
from .epoch_state import EpochState
from .epoch_tracker import IterationRecord


class ItemCounter:
    """Counts the items yielded from a series of lists, with no work per item."""

    def __init__(self) -> None:
        self.has_ended = False
        self._total_length = 0
        self._list_iterator: Iterator[Any] = iter(())

    @property
    def yielded_count(self) -> int:
        return self._total_length - operator.length_hint(self._list_iterator)

    def track(self, lists: Iterable[list[Any]]) -> Iterator[Iterator[Any]]:
        for items in lists:
            self._total_length += len(items)
            self._list_iterator = iter(items)
            yield self._list_iterator
        self.has_ended = True


class StatefulChain(itertools.chain):
    """A `chain` that accepts attributes. A `__next__` written in Python would cost more than reading a row."""


class _DirectDelivery(Delivery):
    """For a consumer that is not a known loader: each item that it has drawn counts as a request."""

    def __init__(self, owner: object, counter: ItemCounter) -> None:
        super().__init__(owner)
        self._counter = counter

    @property
    def request_count(self) -> int:  # type: ignore[override]
        return max(1, self._counter.yielded_count)

    @property
    def has_ended(self) -> bool:  # type: ignore[override]
        return self._counter.has_ended


class LocalRecord(IterationRecord):
    """The record of an iteration in this process.

    `count_samples` converts a number of items to a number of samples; it is the identity unless the items are batches.
    """

    count_samples: Callable[[int], int] = staticmethod(int)
    sample_count: int | None = None  # of the whole iteration, if known

    def __init__(
        self, start: EpochState, monitor: LoaderMonitor | None, iterator: StatefulChain, counter: ItemCounter
    ) -> None:
        if monitor is None:
            super().__init__(start, LoaderSettings(), _DirectDelivery(iterator, counter))
        else:
            super().__init__(start, monitor.settings, monitor.delivery)
        self._counter = counter

    @property
    def drawn_count(self) -> int:
        return self.count_samples(self._counter.yielded_count)

    @property
    def is_exhausted(self) -> bool:
        return self._counter.has_ended or self.drawn_count == self.sample_count


class ResumableIteration:
    """An iteration that produces its items in lists, with the state protocol of `StatefulDataLoader`."""

    def __init__(self) -> None:
        self.counter = ItemCounter()

    def iter_lists(self) -> Iterator[list[Any]]:
        raise NotImplementedError

    def state_dict(self) -> dict[str, Any]:
        raise NotImplementedError

    def load_state_dict(self, state: dict[str, Any]) -> None:
        raise NotImplementedError

    def create_iterator(self) -> StatefulChain:
        iterator: Any = StatefulChain.from_iterable(self.counter.track(self.iter_lists()))
        iterator.state_dict = self.state_dict
        iterator.load_state_dict = self.load_state_dict
        self.get_iterator: Callable[[], Any] = weakref.ref(iterator)
        return iterator
