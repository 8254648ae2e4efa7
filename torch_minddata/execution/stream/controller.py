"""A stream: its plan, its epoch and its iterations."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from torch.utils.data import get_worker_info

from ...samplers.epoch_tracker import EpochTracker
from .checkpointing import StreamCheckpointer
from .iteration import LocalIteration, WorkerIteration, restore_worker_state
from .plan import StreamPlan
from .workers import WorkerLink

# What a worker's copy of a stream saves if a `StatefulDataLoader` also saves the worker's iterator.
_STATE_IN_ITERATOR = {"held_by": "iterator"}


class StreamController:
    def __init__(self, plan: StreamPlan, parents: Sequence[StreamController] = ()) -> None:
        """The stream starts with the epoch of its first parent, and receives the positions loaded onto any."""
        self._link: WorkerLink = WorkerLink(EpochTracker([parent._link.tracker for parent in parents]))
        self.plan = plan
        self.checkpointer = StreamCheckpointer(plan, self._link.tracker)

    def create_iterator(self) -> Iterator[Any]:
        if get_worker_info() is None:
            return LocalIteration(self.checkpointer).create_iterator()
        return WorkerIteration(self.checkpointer, self._link).create_iterator()

    def set_epoch(self, epoch: int) -> None:
        self._link.tracker.set_epoch(epoch)
        self.plan.reader.set_epoch(epoch)

    def get_state(self, consumed: int | None) -> dict[str, Any]:
        if get_worker_info() is None:
            return self.checkpointer.get_state(consumed)
        iteration = self._link.latest_iteration
        if self._link.restored_state is not None:
            return dict(self._link.restored_state)
        return dict(_STATE_IN_ITERATOR) if iteration is None or iteration.is_direct else iteration.state_dict()

    def load_state(self, state: Mapping[str, Any]) -> None:
        if get_worker_info() is None:
            self.checkpointer.load_state(state)
        elif "delivered" in state:
            restore_worker_state(self.checkpointer, self._link, state)
        elif state != _STATE_IN_ITERATOR:
            self.checkpointer.load_state(state)
