"""Saving, gathering and loading the position of a sampler or stream: it is exact, or there is an error."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from ..core.arguments import validate_integer
from ..interop.call_stack import is_called_by_torchdata, is_called_by_torchdata_node
from .collectives import gather_by_rank, verify_across_ranks
from .epoch_state import EpochState, describe_differences
from .epoch_tracker import EpochTracker, IterationRecord, LoadedPosition
from .rank_resolver import RankResolver


class Checkpointer:
    """The state protocol that samplers and streams share. A subclass converts a sample count to a position."""

    def __init__(self, tracker: EpochTracker, rank_resolver: RankResolver) -> None:
        self.tracker = tracker
        self.rank_resolver = rank_resolver

    def get_identity(self, order_version: int) -> dict[str, Any]:
        """Return everything that determines the order. A loaded state must have the same values."""
        raise NotImplementedError

    def compute_position(self, record: IterationRecord, consumed: int | None) -> EpochState:
        """Return the state of `record` after `consumed` samples, or at its end."""
        raise NotImplementedError

    def has_remaining_samples(self, epoch_state: EpochState) -> bool:
        raise NotImplementedError

    def parse_state(self, state: Mapping[str, Any]) -> EpochState:
        """Return the position in `state`, after checking that it belongs to this data and order."""
        epoch_state = EpochState.from_state(state)
        identity = self.get_identity(epoch_state.order_version)
        # An unshuffled order without a `remainder` runs only where the rows divide evenly, and all choices agree there.
        if "remainder" in state and state["remainder"] is None:
            identity = {**identity, "remainder": None}
        elif identity["remainder"] is None:
            identity = {**identity, "remainder": "wrap"}
        if differences := describe_differences(state, identity, "saved", "here"):
            hint = "; the files' names or sizes differ, or their selected rows" if "fingerprint" in differences else ""
            raise ValueError(f"the state belongs to other data or another order: {differences}{hint}")
        return epoch_state

    def format_state(self, epoch_state: EpochState) -> dict[str, Any]:
        return self.tracker.pin_if_selected(epoch_state).to_state(self.get_identity(epoch_state.order_version))

    def get_next_state(self) -> EpochState:
        return self.tracker.get_next_state()

    def get_epoch(self) -> int:
        records = self.tracker.get_records()
        return records[-1].start.epoch if records else self.tracker.get_next_state().epoch

    def load_state(self, state: Mapping[str, Any]) -> None:
        epoch_state = self.parse_state(state)
        if is_called_by_torchdata_node():  # a node expects the rest of that iteration, even if it is empty
            epoch_state = replace(epoch_state, finished=False)
        self.tracker.load(LoadedPosition(epoch_state, state))

    def get_state(self, consumed: int | None) -> dict[str, Any]:
        records = self.tracker.get_records()
        if consumed is None and is_called_by_torchdata():
            return self.get_drawn_state(records[-1] if records else None)
        return self.format_state(self.find_position(consumed))

    def get_drawn_state(self, record: IterationRecord | None) -> dict[str, Any]:
        """Return the state after the samples that the consumer of `record` has drawn."""
        if record is None:
            return self.format_state(self.get_next_state())
        return self.format_state(self.compute_position(record, record.drawn_count))

    def find_position(self, consumed: int | None) -> EpochState:
        records = self.tracker.get_records()
        started = [record for record in records if record.is_started]
        if not started and self.tracker.has_iterated_descendant():
            raise RuntimeError(
                "a stream derived from this one was iterated, and each stream has its own position; call state_dict "
                "on the stream that the loader has"
            )
        # Each iteration that is still open, or that enclosed the latest, may be the one that the caller trains on.
        candidates = [record for record in started[:-1] if record.is_open or record.encloses(started[-1])]
        candidates += started[-1:]
        if consumed is None:
            return self._find_position_without_count(candidates)
        if validate_integer("consumed", consumed, 0) == 0:
            return self.compute_position(records[-1], 0) if records else self.get_next_state()
        return self._find_position_after(consumed, candidates)

    def _find_position_without_count(self, candidates: list[IterationRecord]) -> EpochState:
        if not candidates:
            return self.get_next_state()
        *others, latest = candidates
        if latest.is_complete and all(record.is_peek for record in others):
            return self.compute_position(latest, None)
        raise RuntimeError(
            f"an iteration over epoch {latest.start.epoch} has begun and is not known to be complete, and a loader "
            "reads ahead, so the position is unknown; pass consumed, the number of samples that this rank has trained "
            "on, or save the state of a tmd.DeviceQueue or of torchdata's StatefulDataLoader. After the last batch of "
            "an epoch, you can instead call set_epoch(epoch + 1) first"
        )

    def _find_position_after(self, consumed: int, candidates: list[IterationRecord]) -> EpochState:
        if any(not record.settings.in_order for record in candidates):
            raise RuntimeError(
                f"with in_order=False, batches arrive in any order, so consumed={consumed} does not identify the "
                "consumed rows; leave in_order=True"
            )
        drawn_counts = [record.drawn_count for record in candidates]
        if None in drawn_counts:
            raise RuntimeError(
                f"consumed={consumed} does not identify the consumed rows: the loader's workers iterate a wrapper of "
                "this stream, or restored their own states; give the loader the stream itself, or save the state of "
                "the StatefulDataLoader"
            )
        candidates = [record for record in candidates if (record.drawn_count or 0) >= consumed]
        if not candidates:
            raise ValueError(
                f"consumed is {consumed}, but this iteration has drawn only {max(drawn_counts, default=0)} samples; "  # type: ignore[type-var]
                "count this rank's samples from the start of the iteration or, after load_state_dict, from the loaded "
                "position"
            )
        first, *others = (self.compute_position(record, consumed) for record in candidates)
        if any(other != first for other in others):
            raise RuntimeError(
                f"{len(candidates)} iterations in different orders have each drawn consumed={consumed} samples; call "
                "set_epoch before iterating, use a tmd.DeviceQueue, or give the other loader its own sampler or stream"
            )
        return first

    def gather_state(self, find_position: Callable[[], EpochState], group: Any) -> dict[str, Any]:
        """Return the positions of all ranks as one state. It is a collective, and raises on all ranks or on none."""

        def describe_rank() -> tuple[dict[str, Any], bool]:
            position = self.prepare_for_gather(find_position())
            return self.format_state(position), self.has_remaining_samples(position)

        states, has_remaining = zip(*gather_by_rank(describe_rank, self.rank_resolver, group), strict=True)
        positions = [self.parse_state(state) for state in states]
        if len({(position.epoch, position.repetition) for position in positions}) > 1:
            iterations = [(position.epoch, position.repetition) for position in positions]
            raise RuntimeError(
                f"the ranks are in different iterations, with (epoch, repetition) {iterations}; call set_epoch on "
                "every rank before each epoch"
            )
        if all(position.finished for position in positions):
            return states[0]
        return self.format_state(self.merge_positions(positions, has_remaining))

    def prepare_for_gather(self, position: EpochState) -> EpochState:
        return position

    def merge_positions(self, positions: Sequence[EpochState], has_remaining: Sequence[bool]) -> EpochState:
        """Combine the position of each rank. `has_remaining` tells which ranks have samples left."""
        world_size = len(positions)
        histories, counts = zip(*(position.split_history(world_size) for position in positions), strict=True)
        if len(set(histories)) > 1:
            raise RuntimeError(f"the ranks resumed from different states, with the histories {histories}")
        start = replace(positions[0], history=histories[0], finished=False)
        # A rank with a shorter shard stops at a lower count, so the ranks are still at the same step.
        if all(count == max(counts) or not remains for count, remains in zip(counts, has_remaining, strict=True)):
            return start.advance(world_size, max(counts), finished=not any(has_remaining))
        return replace(start, history=(*start.history, (world_size, counts)))

    def verify(self, group: Any) -> None:
        verify_across_ranks(self.format_state(self.get_next_state()), self.rank_resolver, group)
