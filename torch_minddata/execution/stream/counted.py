"""Streams whose row count is known. Each position gives one row, so sharding and resuming are arithmetic."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ...core.arrays import IndexArray, concat_ranges
from ...interop.loader_monitor import LoaderSettings
from ...samplers.base import iter_index_chunks
from ...samplers.epoch_state import EpochState
from ...samplers.rank_shard import RankShard
from ..indexed.pad import PadReader
from ..indexed.reader import ALL_COLUMNS, BatchReader
from ..indexed.scan import IndexedBatch, OrderedReader
from ..random_state import keyed_random_state
from .executor import Executor, WorkerProgress, WorkerStart, count_worker_items
from .node import ShardSpec, StreamBatch, StreamNode, create_no_whole_batch_error
from .order import ShardIndexMapper
from .plan import StreamPlan
from .position import DeliveryLog

_MAX_MAPPED_ROWS = 1 << 13  # the positions that are mapped to row indices in one call


def _iter_worker_items(shard: ShardSpec, start: int, stop: int, skip_count: int) -> Iterator[IndexArray]:
    """Yield the worker's part of the rank's items `start` to `stop`, without the worker's first `skip_count` items."""
    group_size = shard.group_size
    first = max(skip_count, count_worker_items(start, group_size, shard.worker_index, shard.worker_count))
    last = count_worker_items(stop, group_size, shard.worker_index, shard.worker_count)
    for chunk in iter_index_chunks(last - first, group_size):
        items = first + chunk
        earlier_foreign_groups = items // group_size * (shard.worker_count - 1) + shard.worker_index
        yield items + earlier_foreign_groups * group_size


def _split_off_padding(reader: BatchReader) -> tuple[BatchReader, list[PadReader]]:
    """Return the reader before the final `pad` operations, and those. Only it can merge reads."""
    padding: list[PadReader] = []
    while isinstance(reader, PadReader):
        padding.insert(0, reader)
        reader = reader.parent
    return reader, padding


def _get_no_position(row_count: int) -> None:
    return None


@dataclass(frozen=True)
class CountedScanNode(StreamNode):
    """Workers take groups of a rank's items in rotation, so a loader restores one order at any worker count.

    Its batches carry no position: to resume, pass the number of items that the worker has yielded.
    """

    plan: StreamPlan

    def create_iterator(self, shard: ShardSpec, position: int | None) -> Iterator[StreamBatch]:
        plan = self.plan
        rank_shard = plan.create_shard(shard.epoch_state, shard.rank, shard.world_size)
        source, padding = _split_off_padding(plan.reader)
        reader = OrderedReader(source, ShardIndexMapper(source, plan.order, rank_shard), ALL_COLUMNS)
        read = self._read_batches if plan.batching else self._read_rows
        for rows, indices in read(reader, rank_shard, shard, position or 0):
            for operation in padding:
                rows = operation.apply(rows, indices)
            yield StreamBatch(rows, indices, 0, _get_no_position)

    def _read_rows(
        self, reader: OrderedReader, rank_shard: RankShard, shard: ShardSpec, skip_count: int
    ) -> Iterator[IndexedBatch]:
        # Under a `DeviceQueue`, each of the loader's batches has its own random state, so no read may span two.
        reads_groups = shard.group_size > 1 or keyed_random_state.get() is not None
        sizes = itertools.repeat(shard.group_size) if reads_groups else None
        for positions in _iter_worker_items(shard, 0, len(rank_shard), skip_count):
            yield from reader.read(positions, sizes)

    def _read_batches(
        self, reader: OrderedReader, rank_shard: RankShard, shard: ShardSpec, skip_count: int
    ) -> Iterator[IndexedBatch]:
        first_step = 0
        for segment_start, schedule in self.plan.iter_batch_schedules(rank_shard):
            step_count = len(schedule)
            is_whole_epoch = schedule.row_count == rank_shard.partition.lengths[shard.rank]
            if not step_count and is_whole_epoch and self.plan.is_endless:
                raise create_no_whole_batch_error(schedule.batch_size)
            max_steps = max(1, _MAX_MAPPED_ROWS // schedule.batch_size)
            for chunk in _iter_worker_items(shard, first_step, first_step + step_count, skip_count):
                for steps in np.split(chunk - first_step, range(max_steps, len(chunk), max_steps)):
                    starts = schedule.get_offsets(steps)
                    sizes = schedule.get_offsets(steps + 1) - starts
                    yield from reader.read(concat_ranges(starts + segment_start, sizes), sizes.tolist())
            first_step += step_count


class CountedExecutor(Executor):
    def get_identity(self, order_version: int) -> dict[str, object]:
        return self.plan.get_identity("stream", order_version, self.plan.describe_rows())

    def start_worker(self, shard: ShardSpec, progress: WorkerProgress) -> WorkerStart:
        return WorkerStart(CountedScanNode(self.plan).create_iterator(shard, progress.item_count), shard.worker_index)

    def count_rows(self, epoch_state: EpochState) -> int:
        return len(self._create_shard(epoch_state))

    def compute_position(
        self, start: EpochState, log: DeliveryLog, consumed: int | None, settings: LoaderSettings
    ) -> EpochState:
        plan = self.plan
        shard = self._create_shard(start)
        if plan.batching is not None and consumed:
            epoch_state = shard.compute_state(*self._count_positions(shard, consumed))
        else:
            epoch_state = shard.compute_state(consumed, shard.find_final_count(settings.batch_size, settings.drop_last))
        may_diverge = plan.repeat_spec.count != 1 and plan.order.remainder == "keep" and shard.partition.world_size > 1
        if consumed and may_diverge and not epoch_state.finished:
            raise RuntimeError(
                'with remainder="keep", the positions of the ranks diverge during a repeat, so no state is valid for '
                'all; save between iterations, or pass remainder="wrap" or "drop"'
            )
        return epoch_state

    def _create_shard(self, epoch_state: EpochState) -> RankShard:
        return self.plan.create_shard(epoch_state, *self.plan.order.rank_resolver.resolve())

    def _count_positions(self, shard: RankShard, consumed: int) -> tuple[int, int | None]:
        """Return the number of positions that `consumed` batched rows span, including those of dropped rows.

        The second value is the `final_count` for `RankShard.compute_state`: None unless the rows end the iteration.
        """
        remaining_count = consumed
        for segment_start, schedule in self.plan.iter_batch_schedules(shard):
            if remaining_count < schedule.batched_row_count:
                return segment_start + remaining_count, None
            remaining_count -= schedule.batched_row_count
            is_last_segment = not self.plan.is_batched_per_epoch or segment_start + schedule.row_count >= len(shard)
            if not remaining_count and is_last_segment:
                break
        return consumed, consumed
