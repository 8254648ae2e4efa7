"""Which chunks each rank and worker reads, and how the unread ones are divided anew.

Chunk number `n` is the chunk at position `n % chunk_count` of epoch `n // chunk_count` of the iteration. A rank's
chunks are indexed by slots from 0.
"""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from .node import Position

_GOLDEN_RATIO_32 = 0x9E3779B1


class ChunkRange(NamedTuple):
    """Chunk numbers `start` to `stop`. Of the first chunk, `offset` rows are consumed, the last from `last_index`."""

    start: int
    stop: int
    offset: int = 0
    last_index: int | None = None

    @property
    def chunk_count(self) -> int:
        return self.stop - self.start

    def slice_chunks(self, start: int, stop: int) -> ChunkRange:
        numbers = range(self.start, self.stop)[max(0, start) : max(0, stop)]
        return ChunkRange(numbers.start, numbers.stop) if start > 0 else self._replace(stop=numbers.stop)


def get_part_bounds(count: int, part_index: int, part_count: int) -> tuple[int, int]:
    return count * part_index // part_count, count * (part_index + 1) // part_count


def get_slot_worker(slot: int, worker_count: int) -> int:
    """Each run of `worker_count` slots has every worker once, in a rotation that keeps none on the same chunks."""
    rotation = (slot // worker_count * _GOLDEN_RATIO_32 % (1 << 32) * worker_count) >> 32
    return (slot + rotation) % worker_count


def _slice_ranges(ranges: Iterable[ChunkRange], start: int, stop: int) -> Iterator[ChunkRange]:
    for chunks in ranges:
        if stop <= 0:
            return
        selected = chunks.slice_chunks(start, stop)
        if selected.chunk_count > 0:
            yield selected
        start -= chunks.chunk_count
        stop -= chunks.chunk_count


@dataclass(frozen=True)
class ChunkQueue:
    """A rank's chunks: its `backlog`, and then its part of each epoch from `next_repeat` to `repeat_count`."""

    chunk_count: int
    repeat_count: int | None
    rank: int
    world_size: int
    backlog: Sequence[ChunkRange] = ()
    next_repeat: int = 0

    def _get_epoch_part(self, repeat_index: int) -> ChunkRange:
        """A part is consecutive, so a rank reads few files. Parts rotate, since they may differ in size or be empty."""
        start, stop = get_part_bounds(self.chunk_count, (self.rank + repeat_index) % self.world_size, self.world_size)
        first_number = repeat_index * self.chunk_count
        return ChunkRange(first_number + start, first_number + stop)

    def _iter_ranges(self) -> Iterator[ChunkRange]:
        yield from self.backlog
        yield from map(self._get_epoch_part, itertools.islice(itertools.count(), self.next_repeat, self.repeat_count))

    def iter_slots(self, first_slot: int) -> Iterator[tuple[int, ChunkRange]]:
        """Yield each slot from `first_slot` on, with its one chunk."""
        range_slot = 0
        for chunks in self._iter_ranges():
            for index in range(max(0, first_slot - range_slot), chunks.chunk_count):
                yield range_slot + index, chunks.slice_chunks(index, index + 1)
            range_slot += chunks.chunk_count

    def remove_consumed(self, worker_positions: Sequence[Position]) -> ChunkQueue:
        """Return the queue of what remains. A worker's position is `[slot, offset, last_index]`, or None."""
        if not any(worker_positions):
            return self
        worker_slots = [position[0] if position else -1 for position in worker_positions]
        first_slot = max(0, min(worker_slots))
        stop_slot = max(worker_slots) + 1
        unfinished = []
        for slot, chunk in itertools.islice(self.iter_slots(first_slot), stop_slot - first_slot):
            worker_index = get_slot_worker(slot, len(worker_positions))
            if slot == worker_slots[worker_index]:
                unfinished.append(ChunkRange(chunk.start, chunk.stop, *worker_positions[worker_index][1:]))
            elif slot > worker_slots[worker_index]:
                unfinished.append(chunk)
        remaining = self._remove_slots(stop_slot)
        return replace(remaining, backlog=[*unfinished, *remaining.backlog])

    def _remove_slots(self, slot_count: int) -> ChunkQueue:
        backlog = self.backlog
        next_repeat = self.next_repeat
        while slot_count > (backlog_count := sum(chunks.chunk_count for chunks in backlog)):
            slot_count -= backlog_count
            backlog = [self._get_epoch_part(next_repeat)]
            next_repeat += 1
        return replace(self, backlog=list(_slice_ranges(backlog, slot_count, backlog_count)), next_repeat=next_repeat)

    def list_ranges_before(self, repeat_index: int) -> list[ChunkRange]:
        return [*self.backlog, *map(self._get_epoch_part, range(self.next_repeat, repeat_index))]


def redistribute_chunks(queues: Sequence[ChunkQueue], world_size: int) -> list[ChunkQueue]:
    """Divide the chunks of the epochs that any of `queues` has begun evenly among `world_size` ranks."""
    next_repeat = max(queue.next_repeat for queue in queues)
    ranges = [chunks for queue in queues for chunks in queue.list_ranges_before(next_repeat)]
    ranges.sort(key=lambda chunks: chunks.start)
    chunk_count = sum(chunks.chunk_count for chunks in ranges)
    new_queues = []
    for rank in range(world_size):
        backlog = list(_slice_ranges(ranges, *get_part_bounds(chunk_count, rank, world_size)))
        new_queues.append(
            replace(queues[0], rank=rank, world_size=world_size, backlog=backlog, next_repeat=next_repeat)
        )
    return new_queues
