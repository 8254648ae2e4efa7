"""Streams of unknown length whose functions hold no state. They resume without replay, at any world size."""

import itertools
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...core.errors import DataError
from ...core.keys import derive_key
from ...samplers.epoch_state import EpochState
from ...samplers.permutation import make_permutation
from ..indexed.reader import ALL_COLUMNS, ReadContext
from ..indexed.scan import MappedRows, read_mapped_rows
from ..random_state import KeyedRandomState, iter_with_random_state
from .chunk_layout import ChunkLayout, create_chunk_layout
from .chunk_queue import ChunkQueue, ChunkRange, get_part_bounds, get_slot_worker, redistribute_chunks
from .node import MAX_EMPTY_EPOCHS, BatchNode, Position, ShardSpec, StreamBatch, StreamNode
from .order import StreamOrder
from .plan import StreamPlan
from .position import RankPosition, Segment, StreamPosition
from .uncounted import UncountedExecutor, resume_at_offset

# One of N workers in all gets a given chunk once in N epochs, on average.
_EMPTY_EPOCHS_PER_WORKER = 20


class _EpochChunks:
    """Reads the chunks of one epoch of an iteration."""

    def __init__(self, node: ChunkScanNode, epoch_state: EpochState, repeat_index: int) -> None:
        self.repeat_index = repeat_index
        self._node = node
        order = node.order
        shared_key, reshuffle_key = epoch_state.derive_keys(order.seed, node.first_world_size, repeat_index)
        self._reshuffle_key = reshuffle_key if order.shuffle else None
        self._iteration_key = shared_key if reshuffle_key is None else reshuffle_key
        self._map_chunk = node.layout.create_mapper(shared_key)
        self._context = ReadContext()

    def read_chunk(self, position: int) -> Iterator[StreamBatch]:
        """Yield the rows of the chunk at `position`, which depend on nothing that was read before."""
        chunk_index = self._rotate_within_shard(position)
        key = derive_key(self._iteration_key, "chunk", chunk_index)
        mapped_rows = self._map_chunk(chunk_index)
        if self._reshuffle_key is not None and self._node.order.shuffle is True:
            mapped_rows = _shuffle_within_windows(mapped_rows, key)
        batches = read_mapped_rows(self._node.layout.reader, mapped_rows, ALL_COLUMNS, self._context)
        for rows, indices in iter_with_random_state(batches, KeyedRandomState(key)):
            if len(indices):
                yield StreamBatch(rows, indices, self.repeat_index, int)

    def _rotate_within_shard(self, position: int) -> int:
        """Without `set_epoch`, a rank keeps its chunks and begins at another one. Adjacent ones share blocks."""
        if self._reshuffle_key is None:
            return position
        chunk_count = self._node.layout.chunk_count
        world_size = self._node.first_world_size
        part_index = ((position + 1) * world_size - 1) // chunk_count
        start, stop = get_part_bounds(chunk_count, part_index, world_size)
        return start + (position - start + self._reshuffle_key) % (stop - start)


def _shuffle_within_windows(mapped_rows: MappedRows, key: int) -> MappedRows:
    indices, window_starts = mapped_rows
    parts = np.split(indices, [offset for offset, _ in window_starts if offset])
    return np.concatenate([part[make_permutation(len(part), key)] for part in parts]), window_starts


@dataclass(frozen=True)
class ChunkScanNode(StreamNode):
    """Reads a worker's slots of `queue`. A position is a slot, an offset into its output, and a source index."""

    layout: ChunkLayout
    order: StreamOrder
    queue: ChunkQueue
    first_world_size: int

    def create_iterator(self, shard: ShardSpec, position: Position) -> Iterator[StreamBatch]:
        is_endless = self.queue.repeat_count is None
        if is_endless and not self.layout.chunk_count:
            raise ValueError(f"0 rows leave {shard.world_size} rank(s) nothing to repeat")
        max_empty_epochs = MAX_EMPTY_EPOCHS + _EMPTY_EPOCHS_PER_WORKER * shard.world_size * shard.worker_count
        epoch: _EpochChunks | None = None
        last_nonempty_index = None
        for slot, chunk in self.queue.iter_slots(position[0] if position else 0):
            if get_slot_worker(slot, shard.worker_count) != shard.worker_index:
                continue
            repeat_index, chunk_position = divmod(chunk.start, self.layout.chunk_count)
            if epoch is None or epoch.repeat_index != repeat_index:
                epoch = _EpochChunks(self, shard.epoch_state, repeat_index)
            if last_nonempty_index is None:
                last_nonempty_index = repeat_index
            if is_endless and repeat_index - last_nonempty_index > max_empty_epochs:
                raise DataError(f"{self.layout.reader.describe()} leaves rank {shard.rank} no rows to repeat")
            offset, last_index = position[1:] if position and slot == position[0] else chunk[2:]
            for batch in resume_at_offset(epoch.read_chunk(chunk_position), [slot], offset, last_index):
                last_nonempty_index = repeat_index
                yield batch


class ChunkExecutor(UncountedExecutor):
    def __init__(self, plan: StreamPlan) -> None:
        reader, _ = plan.split_at_batch()
        self._layout = create_chunk_layout(reader, plan.order)
        self._original_plan = plan
        super().__init__(plan.with_reader(self._layout.reader))

    def get_identity(self, order_version: int) -> dict[str, Any]:
        kind = "stream with stateless filter or flat_map"
        return self._original_plan.get_identity(kind, order_version, self._layout.describe())

    def _create_queue(self, rank: int, world_size: int, rank_position: RankPosition) -> ChunkQueue:
        backlog = [ChunkRange(*values) for values in rank_position.backlog]
        repeat_count = self.plan.repeat_spec.count
        return ChunkQueue(self._layout.chunk_count, repeat_count, rank, world_size, backlog, rank_position.next_repeat)

    def _create_row_node(self, position: StreamPosition, rank_position: RankPosition) -> StreamNode:
        queue = self._create_queue(position.rank, position.world_size, rank_position)
        return ChunkScanNode(self._layout, self.plan.order, queue, position.first_world_size)

    def _create_remaining_queue(self, rank: int, world_size: int, rank_position: RankPosition) -> ChunkQueue:
        return self._create_queue(rank, world_size, rank_position).remove_consumed(rank_position.workers)

    def _change_worker_count(self, position: StreamPosition, rank_position: RankPosition) -> RankPosition:
        queue = self._create_remaining_queue(position.rank, position.world_size, rank_position)
        return RankPosition((), 0, rank_position.row_limit, queue.backlog, queue.next_repeat)

    def _change_world_size(self, position: StreamPosition, shard: ShardSpec) -> StreamPosition:
        world_size = shard.world_size
        if not position.segments:
            rank_positions = position.get_gathered()
        elif position.world_size == 1:
            _, rank_position = self._find_rank_position(ShardSpec(shard.epoch_state))
            rank_positions = [rank_position]
        else:
            raise RuntimeError(
                f"this state has the position of one of {position.world_size} rank(s), so it cannot resume on "
                f"{world_size}; resume on {position.world_size} and save gather_state_dict(), which has those of all"
            )
        queues = [
            self._create_remaining_queue(rank, position.world_size, rank_position)
            for rank, rank_position in enumerate(rank_positions)
        ]
        row_limits: list[int | None] = [None] * world_size
        if self.plan.repeat_spec.take is not None:
            remaining_count = sum(rank_position.row_limit or 0 for rank_position in rank_positions)
            row_limits = self.plan.order.create_partition(remaining_count, world_size).lengths.tolist()
        new_positions = [
            RankPosition((), 0, row_limit, queue.backlog, queue.next_repeat)
            for queue, row_limit in zip(redistribute_chunks(queues, world_size), row_limits, strict=True)
        ]
        return position.with_gathered(new_positions)

    def _replay_segment(
        self, shard: ShardSpec, position: StreamPosition, rank_position: RankPosition, segment: Segment
    ) -> RankPosition:
        """Poll the workers as the loader did."""
        worker_count, group_row_count, remaining_count, drop_last = segment
        if rank_position.row_limit is not None:
            remaining_count = min(remaining_count, rank_position.row_limit)
        node = self._add_batching(self._create_row_node(position, rank_position))
        if self.plan.batching is None and worker_count * group_row_count > 1:
            node = BatchNode(node, group_row_count)
        batches_per_group = group_row_count // self.plan.item_row_count if self.plan.batching else 1
        workers = deque[tuple[int, Iterator[StreamBatch]]]()
        for worker_index, worker_position in enumerate(rank_position.workers):
            worker_shard = replace(shard, worker_index=worker_index, worker_count=worker_count)
            workers.append((worker_index, node.create_iterator(worker_shard, worker_position)))
        workers.rotate(-rank_position.next_worker)
        while workers and remaining_count > 0:
            worker_index, batches = workers.popleft()
            parts = list(itertools.islice(batches, batches_per_group))
            item_count = len(parts) if self.plan.batching else sum(part.row_count for part in parts)
            if not parts or (drop_last and item_count < group_row_count // self.plan.item_row_count):
                continue
            group = StreamBatch.concat(parts)
            row_count = min(remaining_count, group.row_count)
            rank_position = rank_position.advance(worker_index, row_count, group.get_position(row_count))
            remaining_count -= max(group.row_count, group_row_count)
            workers.append((worker_index, batches))
        return rank_position

    def prepare_for_gather(self, epoch_state: EpochState) -> EpochState:
        rank, world_size = self.plan.order.rank_resolver.resolve()
        saved = StreamPosition.from_plain(epoch_state.position)
        if epoch_state.finished and saved.segments and saved.world_size != world_size:
            return replace(epoch_state, position=None)  # every rank has loaded it, and nothing remains to divide
        position, _ = self._find_rank_position(ShardSpec(epoch_state, rank, world_size))
        return replace(epoch_state, position=replace(position, gathered=None).to_plain())

    def merge_positions(self, epoch_states: Sequence[EpochState]) -> EpochState:
        positions = [StreamPosition.from_plain(epoch_state.position) for epoch_state in epoch_states]
        rank_positions = [position.current for position in positions if position.current is not None]
        return replace(epoch_states[0], finished=False, position=positions[0].with_gathered(rank_positions).to_plain())
