"""Streams of unknown length whose functions may hold state. They resume by reading again from the start."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NoReturn

from ...core.errors import DataError
from ...samplers.base import iter_index_chunks
from ...samplers.epoch_state import EpochState
from ..indexed.reader import ALL_COLUMNS, BatchReader
from ..indexed.scan import IndexedBatch, OrderedReader
from ..random_state import KeyedRandomState, iter_with_random_state
from .executor import count_worker_items
from .filter import StreamSlice
from .node import MAX_EMPTY_EPOCHS, Position, ShardSpec, StreamBatch, StreamNode, skip_rows
from .order import create_epoch_mapper
from .plan import StreamPlan
from .position import RankPosition, Segment, StreamPosition
from .uncounted import UncountedExecutor, resume_at_offset

_CHUNKING_HINT = (
    "if the result of filter and flat_map for a row does not depend on earlier rows, pass stateless=True to them. "
    'That has no effect with num_samples, with a skip after repeat, or with sharding="source"'
)


@dataclass(frozen=True)
class StridedScanNode(StreamNode):
    """Worker `w` of `K` reads every `K`-th of a rank's source rows. It can only begin at the start."""

    plan: StreamPlan

    def create_iterator(self, shard: ShardSpec, position: None) -> Iterator[StreamBatch]:
        epoch_state = shard.epoch_state
        iteration = epoch_state.epoch, epoch_state.repetition
        random_state = KeyedRandomState("replay", self.plan.order.seed, *iteration, shard.rank, shard.worker_index)
        batches = iter_with_random_state(self._read_epochs(shard), random_state)
        return skip_rows(batches, self._count_skipped_rows(shard))

    def _count_skipped_rows(self, shard: ShardSpec) -> int:
        """Return the rows that this worker would yield for a `take` of the same count."""
        plan = self.plan
        if shard.epoch_state.order_version == 1:
            return plan.repeat_spec.skip // (shard.world_size * shard.worker_count)
        row_count = plan.count_rank_rows(plan.repeat_spec.skip, shard.rank, shard.world_size)
        group_row_count = shard.group_size * plan.item_row_count
        return count_worker_items(row_count, group_row_count, shard.worker_index, shard.worker_count)

    def _read_epochs(self, shard: ShardSpec) -> Iterator[StreamBatch]:
        plan = self.plan
        reader = self._select_reader(shard)
        source_shard = ShardSpec(shard.epoch_state) if plan.is_self_sharding else shard
        last_nonempty_index = 0
        for repeat_index in itertools.islice(itertools.count(), plan.repeat_spec.count):
            if plan.is_endless and repeat_index - last_nonempty_index > MAX_EMPTY_EPOCHS + shard.worker_count:
                raise DataError(f"{reader.describe()} leaves rank {shard.rank} no rows to repeat")
            for rows, indices in self._read_epoch(reader, source_shard, repeat_index):
                if len(indices):
                    last_nonempty_index = repeat_index
                    yield StreamBatch(rows, indices, repeat_index, int)

    def _select_reader(self, shard: ShardSpec) -> BatchReader:
        plan = self.plan
        reader, _ = plan.split_at_batch()
        if shard.world_size * shard.worker_count == 1 and not plan.order.shuffle:
            return reader.to_sequential()
        if plan.is_self_sharding and (plan.order.num_samples or reader.has_operation(StreamSlice)):
            raise RuntimeError(
                'take, skip and num_samples count the rows of all ranks and workers, but with sharding="source" each '
                "reads only its own; limit the iterable itself, or put take after an endless repeat()"
            )
        return reader

    def _read_epoch(self, reader: BatchReader, shard: ShardSpec, repeat_index: int) -> Iterator[IndexedBatch]:
        order = self.plan.order
        partition = order.create_partition(len(reader), shard.world_size)
        length = int(partition.lengths[shard.rank])
        if self.plan.is_endless and not partition.lengths.all():
            raise ValueError(f"{len(reader)} rows leave one of {shard.world_size} rank(s) nothing to repeat")
        mapper = create_epoch_mapper(reader, order, partition, shard.epoch_state, repeat_index)
        ordered_reader = OrderedReader(reader, mapper, ALL_COLUMNS)
        # The rows rotate among the workers with each epoch, so that no worker gets only rows that are dropped.
        first_index = (shard.worker_index + repeat_index) % shard.worker_count
        for chunk in iter_index_chunks(len(range(first_index, length, shard.worker_count))):
            yield from ordered_reader.read(partition.to_positions(shard.rank, first_index + chunk * shard.worker_count))
            if ordered_reader.is_exhausted():
                return


@dataclass(frozen=True)
class ReplayNode(StreamNode):
    """Gives positions to a node that has none: a position is a number of its rows, which are read again and skipped.

    If `source` yields batches of up to `batch_size` rows, each counts as a full one, as in a `Segment`.
    """

    source: StreamNode
    batch_size: int = 1

    def create_iterator(self, shard: ShardSpec, position: Position) -> Iterator[StreamBatch]:
        offset, last_index = position or (0, None)
        batch_size = self.batch_size if shard.epoch_state.order_version > 1 else 1
        return resume_at_offset(self.source.create_iterator(shard, None), [], offset, last_index, batch_size)


class ReplayExecutor(UncountedExecutor):
    def get_identity(self, order_version: int) -> dict[str, Any]:
        plan = self.plan
        rows = plan.describe_rows() if order_version == 1 else {"rows": plan.count_source_rows()}
        return plan.get_identity("stream with filter or flat_map", order_version, rows)

    def _create_row_node(self, position: StreamPosition, rank_position: RankPosition) -> StreamNode:
        node: StreamNode = StridedScanNode(self.plan)
        if self.plan.is_batched_per_epoch:  # a position counts consumed rows, so it must not count dropped ones
            return ReplayNode(super()._add_batching(node), self.plan.item_row_count)
        return ReplayNode(node)

    def _add_batching(self, node: StreamNode) -> StreamNode:
        return node if self.plan.is_batched_per_epoch else super()._add_batching(node)

    def _change_world_size(self, position: StreamPosition, shard: ShardSpec) -> NoReturn:
        raise RuntimeError(
            f"this state of a stream with filter or flat_map is for {position.world_size} rank(s), not "
            f"{shard.world_size}; {_CHUNKING_HINT}"
        )

    def _change_worker_count(self, position: StreamPosition, rank_position: RankPosition) -> NoReturn:
        raise RuntimeError(
            f"this state of a stream with filter or flat_map is for {len(rank_position.workers)} worker(s), and the "
            f"loader has another number; {_CHUNKING_HINT}"
        )

    def _require_replay_support(self, segment: Segment) -> None:
        if segment.worker_count > 1 and (not self.plan.is_endless or self.plan.is_batched_per_epoch):
            raise RuntimeError(
                "after filter or flat_map, workers end at different steps, so a count cannot identify the consumed "
                "rows; load each rank's own state, saved after a whole batch, or use an endless repeat() before batch"
            )

    def _replay_segment(
        self, shard: ShardSpec, position: StreamPosition, rank_position: RankPosition, segment: Segment
    ) -> RankPosition:
        """All groups count as full, so arithmetic gives the rows of each worker."""
        self._require_replay_support(segment)
        worker_count, group_row_count, row_count, _ = segment
        first_worker = rank_position.next_worker
        for poll_index in range(worker_count):
            worker_index = (first_worker + poll_index) % worker_count
            offset, _ = rank_position.workers[worker_index] or (0, None)
            worker_row_count = count_worker_items(row_count, group_row_count, poll_index, worker_count)
            batch_size = self.plan.item_row_count
            if self.plan.is_batched_per_epoch and shard.epoch_state.order_version > 1 and row_count >= batch_size:
                offset -= offset % batch_size  # the rest of a partly consumed batch has counted as a full one
            rank_position = rank_position.advance(worker_index, worker_row_count, [offset + worker_row_count, None])
        return rank_position._replace(next_worker=(first_worker + row_count // group_row_count) % worker_count)

    def prepare_for_gather(self, epoch_state: EpochState) -> NoReturn:
        if self.plan.is_chunked:
            raise RuntimeError("this iteration continues a state of format version 1; gather after it has ended")
        raise RuntimeError(f"this stream resumes only by replay, so it has no position to gather; {_CHUNKING_HINT}")


def migrate_version_1(epoch_state: EpochState, worker_count: int, item_row_count: int) -> EpochState:
    """Version 1 stored the progress of a stream of unknown length as `history` and a worker count."""
    if not epoch_state.history:
        return epoch_state
    world_size, row_count = epoch_state.history[-1]
    assert isinstance(row_count, int)
    position = StreamPosition(world_size, world_size, segments=(Segment(worker_count, item_row_count, row_count),))
    return replace(epoch_state, history=(), position=position.to_plain())
