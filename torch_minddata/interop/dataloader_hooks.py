"""A hook between a stock `DataLoader` and its sampler, which sees each batch's indices and sends data with them."""

from collections.abc import Callable, Iterator
from contextvars import ContextVar
from functools import partial
from typing import Any

from torch.utils.data import DataLoader

# Takes the index of a batch within the iteration and its row indices. It returns a payload for the batch's worker.
type Listener = Callable[[int, Any], Any]
# Called in a worker just before it reads a batch, with the listener's payload, or with None if there is no listener.
type PayloadHandler = Callable[[Any], None]

_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


def is_stock_loader(loader: Any) -> bool:
    return getattr(type(loader), "__iter__", None) is DataLoader.__iter__


def iter_with_listener(loader: DataLoader[Any], listener: Listener, handle_payload: PayloadHandler) -> Iterator[Any]:
    """Return `iter(loader)`, calling `listener` for each batch that it requests. `handle_payload` must be picklable."""
    attribute = "sampler" if loader.batch_sampler is None else "batch_sampler"
    sampler = vars(loader)[attribute]
    hook = _SamplerHook(sampler, handle_payload if loader.num_workers else None)
    persistent_iterator = loader._iterator
    if persistent_iterator is not None and not isinstance(persistent_iterator._index_sampler, _SamplerHook):
        persistent_iterator._index_sampler = hook
    vars(loader)[attribute] = hook
    token = _listener.set(listener)
    try:
        return iter(loader)
    finally:
        _listener.reset(token)
        vars(loader)[attribute] = sampler


def unwrap_sampler(sampler: Any) -> Any:
    """Return the sampler that a loader was given, from the one that its iterator holds."""
    return sampler.sampler if type(sampler) is _SamplerHook else sampler


def shutdown_workers(iterator: Any) -> None:
    """Stop a loader iterator's workers unless they are persistent. An error's traceback would keep them alive."""
    if hasattr(iterator, "_shutdown_workers") and not iterator._persistent_workers:
        iterator._shutdown_workers()


class _SamplerHook:
    """A loader with persistent workers keeps this for later iterations, including those without a listener."""

    def __init__(self, sampler: Any, handle_payload: PayloadHandler | None) -> None:
        self.sampler = sampler
        self._handle_payload = handle_payload

    def __len__(self) -> int:
        return len(self.sampler)

    def __iter__(self) -> Iterator[Any]:
        return self._iter_tasks(iter(self.sampler), _listener.get())

    def _iter_tasks(self, batches: Iterator[Any], listener: Listener | None) -> Iterator[Any]:
        for batch_index, indices in enumerate(batches):
            payload = listener(batch_index, indices) if listener else None
            if self._handle_payload is None:
                yield indices
            else:
                yield WorkerMessage(indices, [partial(self._handle_payload, payload)])


class WorkerMessage:
    """Unpickling this, which a worker does just before it acts on `message`, makes `calls` and gives `message`."""

    def __init__(self, message: Any, calls: list[Callable[[], None]]) -> None:
        self._arguments = message, calls

    def __reduce__(self) -> tuple[Any, ...]:
        return _open_message, self._arguments


def _open_message(message: Any, calls: list[Callable[[], None]]) -> Any:
    for call in calls:
        call()
    return message
