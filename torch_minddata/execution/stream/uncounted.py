"""What the streams whose row count is unknown have in common: each worker has a position, and batches its own rows."""

import itertools
from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from ...core.arrays import IndexArray
from ...interop.loader_monitor import LoaderSettings
from ...samplers.epoch_state import EpochState
from .executor import Executor, WorkerProgress, WorkerStart, count_worker_items
from .node import BatchNode, LimitNode, Position, ShardSpec, StreamBatch, StreamNode, apply_operations, skip_rows
from .position import DeliveryLog, RankPosition, Segment, StreamPosition


class UncountedExecutor(Executor):
    @abstractmethod
    def _create_row_node(self, position: StreamPosition, rank_position: RankPosition) -> StreamNode:
        """Return the node of the rows before `take` and `batch`."""

    @abstractmethod
    def _change_world_size(self, position: StreamPosition, shard: ShardSpec) -> StreamPosition: ...

    @abstractmethod
    def _change_worker_count(self, position: StreamPosition, rank_position: RankPosition) -> RankPosition:
        """Return the same position with its rows not divided among workers."""

    @abstractmethod
    def _replay_segment(
        self, shard: ShardSpec, position: StreamPosition, rank_position: RankPosition, segment: Segment
    ) -> RankPosition:
        """Return the position after `segment`. `rank_position` has its worker count."""

    def _require_replay_support(self, segment: Segment) -> None:
        """Raise if `_replay_segment` would."""

    def start_worker(self, shard: ShardSpec, progress: WorkerProgress) -> WorkerStart:
        if shard.epoch_state.finished:
            return WorkerStart(iter(()), shard.worker_index)
        position, rank_position = self._find_rank_position(shard)
        rank_position = self._divide_among_workers(position, rank_position, shard.worker_count)
        position = replace(position, current=rank_position)
        node = self._create_row_node(position, rank_position)
        if rank_position.row_limit is not None:
            node = LimitNode(node, self._count_remaining_rows(shard, rank_position.row_limit, progress))
        node = self._add_batching(node)

        # A loader begins with its first worker, which therefore continues the one that was next.
        worker_index = (shard.worker_index + rank_position.next_worker) % shard.worker_count
        shard = replace(shard, worker_index=worker_index)
        if progress.position is not None:
            batches = node.create_iterator(shard, progress.position)
        else:
            batches = node.create_iterator(shard, rank_position.workers[worker_index])
            batches = self._skip_items(batches, progress.item_count)
        _, operations = self.plan.split_at_batch()
        return WorkerStart(apply_operations(batches, operations) if operations else batches, worker_index, position)

    def _count_remaining_rows(self, shard: ShardSpec, row_limit: int, progress: WorkerProgress) -> int:
        item_size = self.plan.item_row_count
        row_count = count_worker_items(row_limit, shard.group_size * item_size, shard.worker_index, shard.worker_count)
        return row_count if progress.position is None else row_count - progress.item_count * item_size

    def _add_batching(self, node: StreamNode) -> StreamNode:
        batching = self.plan.batching
        if batching is None:
            return node
        return BatchNode(node, batching.size, batching.drop_remainder, batching.per_epoch, self.plan.is_endless)

    def _skip_items(self, batches: Iterator[StreamBatch], item_count: int) -> Iterator[StreamBatch]:
        return itertools.islice(batches, item_count, None) if self.plan.batching else skip_rows(batches, item_count)

    def _find_rank_position(self, shard: ShardSpec) -> tuple[StreamPosition, RankPosition]:
        """Return the start of the iteration at this world size, and this rank's position in it."""
        position = StreamPosition.from_plain(shard.epoch_state.position)
        if not position.has_progress:
            position = StreamPosition(shard.world_size, shard.world_size)
        elif position.world_size != shard.world_size:
            position = self._change_world_size(position, shard)
        if position.rank == shard.rank and position.current is not None:
            return position, position.current
        position = replace(position, rank=shard.rank)
        if position.gathered is None:
            rank_position = RankPosition(row_limit=self.plan.get_row_limit(shard.rank, shard.world_size))
        else:
            rank_position = position.get_gathered()[shard.rank]
        for segment in position.segments:
            rank_position = self._divide_among_workers(position, rank_position, segment.worker_count)
            rank_position = self._replay_segment(shard, position, rank_position, segment)
        return replace(position, current=rank_position), rank_position

    def _divide_among_workers(
        self, position: StreamPosition, rank_position: RankPosition, worker_count: int
    ) -> RankPosition:
        if len(rank_position.workers) == worker_count:
            return rank_position
        if rank_position.workers:
            rank_position = self._change_worker_count(position, rank_position)
        return rank_position._replace(workers=[None] * worker_count, next_worker=0)

    def compute_position(
        self, start: EpochState, log: DeliveryLog, consumed: int | None, settings: LoaderSettings
    ) -> EpochState:
        row_count = log.row_count if consumed is None else consumed
        if log.start is None or log.latest_position is None or not row_count:
            return replace(start, finished=start.finished or consumed is None)
        padded_count = log.count_padded_rows(row_count) if start.order_version > 1 else row_count
        segment = Segment(len(log.latest_position.workers), log.group_row_count, padded_count, settings.drop_last)
        rank_position = log.find_position(row_count)
        if rank_position is None:
            self._require_replay_support(segment)
        return replace(start, position=log.start.advance(segment, rank_position).to_plain(), finished=consumed is None)


def _get_offset_position(prefix: list[int], start: int, stop: int, indices: IndexArray, row_count: int) -> Position:
    return [*prefix, stop if row_count == len(indices) else start + row_count, indices.item(row_count - 1)]


def resume_at_offset(
    batches: Iterator[StreamBatch], prefix: list[int], offset: int, last_index: int | None, batch_size: int = 1
) -> Iterator[StreamBatch]:
    """Skip `offset` rows, and give the others the position `[*prefix, offset, source index of the last row]`.

    `last_index`, if known, is the source index that the last skipped row had when the position was saved. A batch with
    fewer rows than `batch_size` adds `batch_size` to the offset.
    """
    previous_count = 0
    for rows, indices, repeat_index, _ in batches:
        stop = previous_count + max(len(indices), batch_size)
        skip_count = min(max(0, offset - previous_count), len(indices))
        if previous_count < offset <= stop and last_index not in (None, indices.item(skip_count - 1)):
            raise _create_mismatch_error()
        if skip_count < len(indices):
            get_position = partial(_get_offset_position, prefix, previous_count, stop, indices)
            yield StreamBatch(rows, indices, repeat_index, get_position).slice_rows(skip_count, len(indices))
        previous_count = stop
    if previous_count < offset and last_index is not None:
        raise _create_mismatch_error()


def _create_mismatch_error() -> RuntimeError:
    return RuntimeError(
        "the stream gives other rows before the saved position than it gave when the state was saved, so resuming "
        "would lose or repeat rows; a function of map, filter or flat_map has changed, has kept state from an earlier "
        "iteration, or uses the random numbers of Python or NumPy in place of torch's"
    )
