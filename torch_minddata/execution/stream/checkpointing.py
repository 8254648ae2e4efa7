"""Saving, gathering and loading the position of a stream."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from ...interop.loader_monitor import LoaderSettings
from ...samplers.checkpointing import Checkpointer
from ...samplers.epoch_state import STATE_VERSION, EpochState
from ...samplers.epoch_tracker import EpochTracker, IterationRecord, LoadedPosition
from ...samplers.iterator import LocalRecord
from .chunked import ChunkExecutor
from .counted import CountedExecutor
from .executor import Executor
from .plan import StreamPlan
from .position import DeliveryLog, StreamPosition
from .replay import ReplayExecutor, migrate_version_1
from .workers import WorkerRecord


class LocalStreamRecord(LocalRecord):
    """The record of a stream's iteration in this process."""

    log: DeliveryLog
    is_direct = False  # whether a loader draws from the stream itself


class StreamCheckpointer(Checkpointer):
    def __init__(self, plan: StreamPlan, tracker: EpochTracker) -> None:
        super().__init__(tracker, plan.order.rank_resolver)
        self.plan = plan
        self._identities: dict[int, dict[str, Any]] = {}
        self._verified_position: LoadedPosition | None = None

    def get_executor(self, order_version: int) -> Executor:
        if self.plan.has_known_row_count:
            return CountedExecutor(self.plan)
        return self._chunk_executor if self.plan.is_chunked and order_version > 1 else ReplayExecutor(self.plan)

    @cached_property
    def _chunk_executor(self) -> ChunkExecutor:
        return ChunkExecutor(self.plan)

    def get_identity(self, order_version: int) -> dict[str, Any]:
        if order_version not in self._identities:
            self._identities[order_version] = self.get_executor(order_version).get_identity(order_version)
        return self._identities[order_version]

    def parse_state(self, state: Mapping[str, Any]) -> EpochState:
        epoch_state = super().parse_state(state)
        if state["version"] == STATE_VERSION or self.plan.has_known_row_count:
            return epoch_state
        return migrate_version_1(epoch_state, state["workers"], self.plan.item_row_count)

    def format_state(self, epoch_state: EpochState) -> dict[str, Any]:
        if epoch_state.position is None and not self.plan.has_known_row_count:
            epoch_state = replace(epoch_state, position=StreamPosition().to_plain())
        return super().format_state(epoch_state)

    def get_next_state(self) -> EpochState:
        """A position may have been loaded onto a stream that this one is derived from, whose order may differ."""
        epoch_state = self.tracker.get_next_state()
        loaded = self.tracker.get_loaded_position()
        if loaded is None or loaded is self._verified_position or epoch_state.finished:
            return epoch_state
        if not epoch_state.history and not StreamPosition.from_plain(epoch_state.position).has_progress:
            return replace(epoch_state, position=None)
        try:
            self.parse_state(loaded.saved_state)
        except ValueError as error:
            raise ValueError(
                f"a position was loaded onto a stream that this one is derived from, but {error}; call "
                "load_state_dict on the stream that the loader has"
            ) from None
        self._verified_position = loaded
        return epoch_state

    def compute_position(self, record: IterationRecord, consumed: int | None) -> EpochState:
        assert isinstance(record, (LocalStreamRecord, WorkerRecord))
        settings = record.settings if record.is_direct else LoaderSettings()
        has_consumed_all = record.is_exhausted and consumed == record.drawn_count
        if has_consumed_all and not self.plan.has_known_row_count and self.rank_resolver.resolve()[1] == 1:
            consumed = None
        executor = self.get_executor(record.start.order_version)
        return executor.compute_position(record.start, record.log, consumed, settings)

    def get_drawn_state(self, record: IterationRecord | None) -> dict[str, Any]:
        if record is not None and record.is_exhausted and not self.plan.has_known_row_count:
            return self.format_state(self.compute_position(record, None))
        return super().get_drawn_state(record)

    def has_remaining_samples(self, epoch_state: EpochState) -> bool:
        return not epoch_state.finished and self.get_executor(epoch_state.order_version).count_rows(epoch_state) != 0

    def prepare_for_gather(self, position: EpochState) -> EpochState:
        return self.get_executor(position.order_version).prepare_for_gather(position)

    def merge_positions(self, positions: Sequence[EpochState], has_remaining: Sequence[bool]) -> EpochState:
        merged = self.get_executor(positions[0].order_version).merge_positions(positions)
        return merged or super().merge_positions(positions, has_remaining)
