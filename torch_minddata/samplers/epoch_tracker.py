"""Which iteration comes next, and which one a saved state describes."""

import warnings
import weakref
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Any

from ..interop.loader_monitor import Delivery, LoaderSettings
from .epoch_state import EpochState


@dataclass(frozen=True, eq=False)
class LoadedPosition:
    epoch_state: EpochState
    saved_state: Mapping[str, Any]  # a derived stream compares this with its own order


class IterationRecord(ABC):
    """What is known about one iteration. It outlives the iterator, and must not keep that alive."""

    loaded: LoadedPosition | None = None  # the position that it continues from
    is_superseded = False  # by `load_state_dict`, or by `set_epoch` of another epoch
    is_followed = False  # by another iteration, to which the same consumer has moved on
    has_set_selection = False  # whether the tracker's selected epoch reflects its start

    def __init__(self, start: EpochState, settings: LoaderSettings, delivery: Delivery) -> None:
        self.start = start
        self.settings = settings
        self.delivery = delivery

    @property
    @abstractmethod
    def drawn_count(self) -> int | None:
        """The number of samples that the consumer has drawn, or None if that is unknown."""

    @property
    @abstractmethod
    def is_exhausted(self) -> bool:
        """Whether the consumer has drawn all samples."""

    @property
    def is_in_use(self) -> bool:
        """False for an iteration that was offered to a loader's workers, and that none of them has begun."""
        return True

    @property
    def repetition_count(self) -> int:
        """The number of iterations that it stands for."""
        return 1

    def get_restored_start(self) -> EpochState | None:
        """Return the start that a loader's workers have restored in place of `start`, once."""
        return None

    @property
    def is_started(self) -> bool:
        return self.is_in_use and self.delivery.request_count > 0

    @property
    def is_open(self) -> bool:
        return self.delivery.is_open and not self.is_followed

    def encloses(self, later: IterationRecord) -> bool:
        """Return whether `later` began and ended inside this iteration, which was then abandoned."""
        return not self.is_followed and self.delivery.is_abandoned_after(later.delivery)

    @property
    def has_ended(self) -> bool:
        return self.delivery.has_ended or self.is_followed

    @property
    def is_complete(self) -> bool:
        """Whether every sample is known to have reached the training loop."""
        return self.is_exhausted and self.delivery.is_known_to_have_ended

    @property
    def is_peek(self) -> bool:
        """Whether the consumer has done no more than `next(iter(loader))`."""
        if self.has_ended or (self.settings.is_stateful and self.is_exhausted):  # Lightning stops at `len(loader)`
            return False
        read_ahead_count = 0 if self.settings.accelerate_mode is None else 1
        return self.delivery.request_count <= 1 + read_ahead_count


@dataclass
class IterationClaim:
    """A consumer that reports its own `delivery` for the next iteration of `tracker`, and gets its `record`."""

    tracker: EpochTracker
    delivery: Delivery
    record: IterationRecord | None = None


_claim: ContextVar[IterationClaim | None] = ContextVar("claim", default=None)


@contextmanager
def claim_iteration(claim: IterationClaim | None) -> Iterator[None]:
    token = _claim.set(claim)
    try:
        yield
    finally:
        _claim.reset(token)


class EpochTracker:
    """The selected epoch, the loaded position and the recent iterations of one sampler or stream.

    It takes no lock and belongs to one process, so its methods can be called from a signal handler.
    """

    def __init__(self, parents: Sequence[EpochTracker] = ()) -> None:
        """`parents` belong to the streams that this one is derived from."""
        self._selected_epoch: int | None = parents[0]._selected_epoch if parents else None
        self._default_next = EpochState()  # the next iteration, if no epoch is selected and no state is loaded
        self._loaded = next(filter(None, (parent.get_loaded_position() for parent in parents)), None)
        self._records: list[IterationRecord] = []
        self._referenced_records: weakref.WeakSet[IterationRecord] = weakref.WeakSet()  # also the obsolete ones
        self._ancestors: list[EpochTracker] = [one for parent in parents for one in (parent, *parent._ancestors)]
        self._descendants: weakref.WeakSet[EpochTracker] = weakref.WeakSet()
        self._descendant_records: list[IterationRecord] = []
        for ancestor in self._ancestors:
            ancestor._descendants.add(self)

    def set_epoch(self, epoch: int) -> None:
        loaded = self.get_loaded_position()
        if loaded is not None and loaded.epoch_state.epoch != epoch:
            if epoch < loaded.epoch_state.epoch:
                warnings.warn(
                    f"set_epoch({epoch}) discards the loaded position in epoch {loaded.epoch_state.epoch}; to resume, "
                    f"continue from epoch {loaded.epoch_state.epoch}, also on a loader wrapped by Accelerate or Fabric",
                    stacklevel=3,
                )
            self._loaded = None
        self._selected_epoch = epoch
        for record in list(self._referenced_records):
            record.is_superseded |= record.start.epoch != epoch
            record.has_set_selection = True
        self._records = [record for record in self._records if not record.is_superseded]
        self._descendant_records = [record for record in self._descendant_records if record.start.epoch == epoch]

    def load(self, loaded: LoadedPosition) -> None:
        """Make the next iteration continue from `loaded`, here and in every stream derived from this one."""
        for tracker in (self, *self._descendants):
            tracker._apply_records()
            if any(record.is_in_use for record in tracker._records):
                tracker._selected_epoch = None  # it was selected for an iteration that has begun, not for the next one
            for record in list(tracker._referenced_records):
                record.is_superseded = True
            tracker._records = []
            tracker._descendant_records = []
            tracker._loaded = loaded

    def get_loaded_position(self) -> LoadedPosition | None:
        """Return the loaded position if the next iteration starts from it."""
        self._apply_records()
        loaded = self._loaded
        if loaded is None or self.is_later_epoch_selected(loaded.epoch_state.epoch):
            return None
        return loaded

    def get_next_state(self) -> EpochState:
        position = self.get_loaded_position()
        if position is None:
            return self._default_next if self._selected_epoch is None else EpochState(self._selected_epoch, pinned=True)
        loaded = position.epoch_state
        if self._selected_epoch == loaded.epoch:
            return replace(loaded, pinned=True)
        if not loaded.finished:
            return loaded
        return EpochState(loaded.epoch + 1) if loaded.pinned else loaded.skip_iterations(1)

    def begin(self, record: IterationRecord) -> None:
        """Register an iteration whose start is `get_next_state()`."""
        record.loaded = self._loaded = self.get_loaded_position()
        claim = _claim.get()
        if claim is not None and claim.tracker is self and claim.record is None:
            claim.record = record
            record.delivery = claim.delivery
        self._records = [*_drop_obsolete_records(self._records), record]
        self._referenced_records.add(record)
        for ancestor in self._ancestors:
            ancestor._apply_records()
            ancestor._descendant_records = [*_drop_obsolete_records(ancestor._descendant_records), record]

    def end_exhausted_iterations(self, delivery: Delivery) -> None:
        """Note that the consumer of `delivery` begins another iteration, as a wrapper that loops endlessly does."""
        for record in self._records:
            record.is_followed |= record.delivery is delivery and record.is_exhausted

    def is_later_epoch_selected(self, epoch: int) -> bool:
        return self._selected_epoch is not None and self._selected_epoch > epoch

    def get_records(self) -> list[IterationRecord]:
        """Return the iterations of the current epoch that a state can describe, oldest first."""
        self._apply_records()
        return [record for record in self._records if record.is_in_use]

    def has_iterated_descendant(self) -> bool:
        return any(record.is_started for record in self._descendant_records)

    def pin_if_selected(self, epoch_state: EpochState) -> EpochState:
        """Return `epoch_state`, pinned if its epoch was selected after the iteration began, as Lightning does."""
        return replace(epoch_state, pinned=True) if self._selected_epoch == epoch_state.epoch else epoch_state

    def _apply_records(self) -> None:
        """Take note of how far the iterations have come since the last call."""
        for record in self._records:
            restored = record.get_restored_start()
            if restored is not None:
                record.start = restored
            if record.is_in_use and not record.has_set_selection:
                record.has_set_selection = True
                self._selected_epoch = record.start.epoch if record.start.pinned else None
            if record.is_started or restored is not None:
                self._default_next = EpochState(record.start.epoch, record.start.repetition + record.repetition_count)
        for record in (*self._records, *self._descendant_records):
            # An iteration of a selected epoch that was abandoned starts again where it started before.
            has_moved_on = record.has_ended or not record.start.pinned
            if record.loaded is self._loaded and record.is_started and not record.is_peek and has_moved_on:
                self._loaded = None

    def __getstate__(self) -> tuple[Any, ...]:
        """A copy starts with the same next iteration, and is independent from then on."""
        loaded = self.get_loaded_position()
        return self._selected_epoch, self._default_next, loaded

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        EpochTracker.__init__(self)
        self._selected_epoch, self._default_next, self._loaded = state


def _drop_obsolete_records(records: list[IterationRecord]) -> list[IterationRecord]:
    """Keep the iterations that can still advance, and the last one that has started."""
    last_started = next((record for record in reversed(records) if record.is_started), None)
    return [record for record in records if record.is_open or record is last_started]
