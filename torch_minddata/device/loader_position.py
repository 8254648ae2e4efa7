"""The position of a loader as of the last batch that a `DeviceQueue` has yielded."""

from collections import deque
from collections.abc import Sized
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NoReturn

from torch.utils.data import BatchSampler

from ..interop.dataloader_hooks import is_stock_loader
from ..interop.loader_monitor import Delivery
from ..pipeline.facades import StreamDataset, get_stream_controller
from ..samplers.base import BatchedSampler, DealtSampler, get_checkpointer
from ..samplers.checkpointing import Checkpointer
from ..samplers.collectives import gather_by_rank
from ..samplers.epoch_state import EpochState
from ..samplers.epoch_tracker import IterationClaim, claim_iteration

_DEFAULT_HINT = (
    "give a standard DataLoader a torch_minddata sampler or stream, as in sampler=tmd.ShardSampler(data), or use "
    "torchdata's StatefulDataLoader"
)


class LoaderProgress:
    """The progress of one iteration. The base class is for a loader that cannot resume.

    The loading thread calls `create_marker` after each batch. The consumer passes that marker to `advance` when it
    receives the batch.
    """

    def claim(self) -> AbstractContextManager[None]:
        """Return the context in which the loader begins its iteration."""
        return nullcontext()

    def record_request(self, indices: Any) -> None:
        pass

    def create_marker(self) -> Any:
        return None

    def advance(self, marker: Any) -> None:
        pass

    def end(self) -> None:
        """Note that the consumer has received every batch."""

    def close(self) -> None:
        """Note that the consumer will receive no further batch."""


class LoaderPosition:
    """The base class, which is also used for a loader that cannot resume."""

    def __init__(self, hint: str = _DEFAULT_HINT) -> None:
        self._hint = hint

    def begin_iteration(self) -> LoaderProgress:
        return LoaderProgress()

    def state_dict(self) -> Any:
        self._raise_unsupported()

    def gather_state_dict(self, group: Any, value: Any) -> tuple[Any, list[Any]]:
        """Return the state with the positions of all ranks, and the `value` of each rank."""
        self._raise_unsupported()

    def load_state_dict(self, state: Any) -> None:
        self._raise_unsupported()

    def _raise_unsupported(self) -> NoReturn:
        raise TypeError(f"the position of this loader cannot be saved or restored; {self._hint}")


class _SnapshotProgress(LoaderProgress):
    def __init__(self, loader: Any, state: Any) -> None:
        self._loader = loader
        self.state = state

    def create_marker(self) -> Any:
        return self._loader.state_dict()

    def advance(self, marker: Any) -> None:
        self.state = marker

    def end(self) -> None:
        self.state = None


class _SnapshotPosition(LoaderPosition):
    """For a loader that has a `state_dict`."""

    def __init__(self, loader: Any) -> None:
        self._loader = loader
        self._progress = _SnapshotProgress(loader, None)

    def begin_iteration(self) -> LoaderProgress:
        return self._progress

    def state_dict(self) -> Any:
        return self._loader.state_dict() if self._progress.state is None else self._progress.state

    def gather_state_dict(self, group: Any, value: Any) -> NoReturn:
        raise TypeError(
            f"the states of a {type(self._loader).__name__} cannot be combined; save each rank's state_dict(), or give "
            "the queue a standard DataLoader with a torch_minddata sampler or stream"
        )

    def load_state_dict(self, state: Any) -> None:
        self._loader.load_state_dict(state)
        self._progress.state = state


class _StreamProgress(LoaderProgress):
    """Reports the consumer's requests to the stream in place of the loader's, which are ahead of them."""

    def __init__(self, checkpointer: Checkpointer) -> None:
        self.consumed = 0
        self.has_yielded = False
        self._delivery = Delivery(self)
        self._delivery.thread_id = None  # no other thread holds a batch after the consumer has reached the end
        self.iteration_claim = IterationClaim(checkpointer.tracker, self._delivery)

    def claim(self) -> AbstractContextManager[None]:
        return claim_iteration(self.iteration_claim)

    def create_marker(self) -> int | None:
        record = self.iteration_claim.record
        return None if record is None else record.drawn_count

    def advance(self, marker: Any) -> None:
        self._delivery.request_count += 1
        self.consumed = marker
        self.has_yielded = True

    def end(self) -> None:
        self._delivery.request_count += 1
        self._delivery.has_ended = True

    def close(self) -> None:
        self._delivery.close()


class _SamplerProgress(_StreamProgress):
    """A loader with workers draws from a sampler before it returns the batches, so the requests are counted."""

    def __init__(self, checkpointer: Checkpointer) -> None:
        super().__init__(checkpointer)
        self._requested_counts: deque[int] = deque()
        self._requested_count = 0

    def record_request(self, indices: Any) -> None:
        self._requested_count += len(indices) if isinstance(indices, Sized) else 1
        self._requested_counts.append(self._requested_count)

    def create_marker(self) -> int:
        return self._requested_counts.popleft()


class _SampleCountPosition(LoaderPosition):
    """For a built-in sampler or stream, which converts a number of consumed samples to a state."""

    def __init__(self, owner: Any, checkpointer: Checkpointer, progress_type: type[_StreamProgress]) -> None:
        self._owner = owner
        self._checkpointer = checkpointer
        self._progress_type = progress_type
        self._progress = progress_type(self._checkpointer)

    def begin_iteration(self) -> LoaderProgress:
        self._progress = self._progress_type(self._checkpointer)
        return self._progress

    def _find_position(self) -> EpochState:
        record = self._progress.iteration_claim.record
        if self._progress.has_yielded and (record is None or not record.is_in_use):
            raise RuntimeError(
                "the loader's batches did not come from the sampler or stream that it had when the DeviceQueue was "
                "created, so its position is unknown; create the queue after the loader is complete"
            )
        if record is None or record.is_superseded or not record.is_started:
            return self._checkpointer.get_next_state()
        return self._checkpointer.compute_position(record, None if record.has_ended else self._progress.consumed)

    def state_dict(self) -> Any:
        return self._checkpointer.format_state(self._find_position())

    def gather_state_dict(self, group: Any, value: Any) -> tuple[Any, list[Any]]:
        state = self._checkpointer.gather_state(self._find_position, group)
        return state, gather_by_rank(lambda: value, self._checkpointer.rank_resolver, group)

    def load_state_dict(self, state: Any) -> None:
        self._owner.load_state_dict(state)


def find_checkpointer(component: object) -> Checkpointer | None:
    if isinstance(component, StreamDataset):
        return get_stream_controller(component).checkpointer
    return get_checkpointer(component) if isinstance(component, (DealtSampler, BatchedSampler)) else None


def create_loader_position(loader: Any) -> LoaderPosition:
    if isinstance(loader, StreamDataset):
        return _create_stream_position(loader)
    if not is_stock_loader(loader):
        # Accelerate's loaders have these methods whether they work or not.
        is_stateful = hasattr(loader, "load_state_dict") and getattr(loader, "use_stateful_dataloader", True)
        return _SnapshotPosition(loader) if is_stateful else LoaderPosition()
    if not loader.in_order and loader.num_workers:
        return LoaderPosition("its batches arrive out of order; leave in_order=True")
    if isinstance(loader.dataset, StreamDataset):
        return _create_stream_position(loader.dataset)
    sampler = loader.sampler if loader.batch_sampler is None else loader.batch_sampler
    if type(sampler) is BatchSampler:  # any other type may reorder its sampler's indices
        sampler = sampler.sampler
    checkpointer = find_checkpointer(sampler)
    return LoaderPosition() if checkpointer is None else _SampleCountPosition(sampler, checkpointer, _SamplerProgress)


def _create_stream_position(stream: StreamDataset) -> LoaderPosition:
    if type(stream).__iter__ is not StreamDataset.__iter__:
        return LoaderPosition(f"{type(stream).__name__}.__iter__ hides the rows that were consumed; use map or filter")
    return _SampleCountPosition(stream, get_stream_controller(stream).checkpointer, _StreamProgress)
