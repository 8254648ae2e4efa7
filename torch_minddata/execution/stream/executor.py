"""The interface between an iteration and the way in which a kind of stream is divided and resumed."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from ...interop.loader_monitor import LoaderSettings
from ...samplers.epoch_state import EpochState
from .node import Position, ShardSpec, StreamBatch
from .plan import StreamPlan
from .position import DeliveryLog, StreamPosition


@dataclass(frozen=True)
class WorkerProgress:
    """What a worker had yielded when a `StatefulDataLoader` was saved. Without a `position`, the items are replayed."""

    item_count: int = 0
    position: Position = None


class WorkerStart(NamedTuple):
    """A worker's batches, its index in the rank's position, and that position if the row count is unknown."""

    batches: Iterator[StreamBatch]
    worker_index: int
    stream_position: StreamPosition | None = None


class Executor(ABC):
    def __init__(self, plan: StreamPlan) -> None:
        self.plan = plan

    @abstractmethod
    def get_identity(self, order_version: int) -> dict[str, Any]:
        """Return everything that determines the order. A loaded state must have the same values."""

    @abstractmethod
    def start_worker(self, shard: ShardSpec, progress: WorkerProgress) -> WorkerStart: ...

    @abstractmethod
    def compute_position(
        self, start: EpochState, log: DeliveryLog, consumed: int | None, settings: LoaderSettings
    ) -> EpochState:
        """Return the state after `consumed` rows, or at the end.

        `settings` are those of the loader that batches the stream's items, or the defaults if none does.
        """

    def count_rows(self, epoch_state: EpochState) -> int | None:
        """Return the number of this rank's rows from `epoch_state` on, or None if only reading can tell."""
        return None

    def prepare_for_gather(self, epoch_state: EpochState) -> EpochState:
        return epoch_state

    def merge_positions(self, epoch_states: Sequence[EpochState]) -> EpochState | None:
        """Return one state with the position of each rank, or None if their sample counts describe them."""
        return None


def count_worker_items(item_count: int, group_size: int, worker_index: int, worker_count: int) -> int:
    """Return how many of the first `item_count` items come from a worker, if workers yield groups round-robin."""
    full_group_count, partial_group_size = divmod(item_count, group_size)
    worker_item_count = group_size * len(range(worker_index, full_group_count, worker_count))
    if full_group_count % worker_count == worker_index:
        worker_item_count += partial_group_size
    return worker_item_count
