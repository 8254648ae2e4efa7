"""Partitioning the positions of an epoch across ranks."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..core.arrays import IndexArray
from .epoch_state import ConsumedCounts
from .permutation import Permutation, PositionMap, hash64


@dataclass(frozen=True)
class RankPartition:
    """Positions `0..size-1`, partitioned across ranks. With 10 positions and 4 ranks:

        remainder   strided                            block
        wrap        0 4 8 | 1 5 9 | 2 6 0 | 3 7 1      0 1 2 | 3 4 5 | 6 7 8 | 9 0 1
        drop        0 4   | 1 5   | 2 6   | 3 7        0 1   | 2 3   | 4 5   | 6 7
        keep        0 4 8 | 1 5 9 | 2 6   | 3 7        0 1 2 | 3 4 5 | 6 7   | 8 9

    `offset` is the rank that is assigned a position first. `previous` is a partition and counts: the positions are
    those that remained after its ranks had consumed those counts. With `group_size`, each position represents
    a group of that many samples that stay together; lengths, indices and results then count samples.
    """

    size: int
    world_size: int
    layout: str = "strided"
    remainder: str = "wrap"
    offset: int = 0
    max_per_rank: int | None = None
    group_size: int = 1
    previous: tuple[RankPartition, ConsumedCounts] | None = None

    @cached_property
    def assigned_counts(self) -> IndexArray:
        """The number of positions of each rank, without duplicates and before `max_per_rank` applies."""
        ranks = np.arange(self.world_size)
        if self.remainder == "drop":
            return np.full(self.world_size, self.size // self.world_size)
        if self.remainder == "wrap" and self.layout == "block":
            return np.clip(self.size - ranks * self._padded_count, 0, self._padded_count)
        first_positions = (ranks - self.offset) % self.world_size
        return (self.size + self.world_size - 1 - first_positions) // self.world_size

    @cached_property
    def lengths(self) -> IndexArray:
        """The number of samples that each rank yields."""
        counts = np.full(self.world_size, self._padded_count) if self.remainder == "wrap" else self.assigned_counts
        if self.max_per_rank is not None:
            counts = np.minimum(counts, self.max_per_rank)
        return counts * self.group_size

    @cached_property
    def boundaries(self) -> IndexArray:
        """In the block layout: the start of each rank's assigned positions, followed by the stop of the last rank's."""
        return np.concatenate([[0], self.assigned_counts.cumsum()])

    @property
    def _padded_count(self) -> int:
        return -(-self.size // self.world_size)

    def count_real_samples(self, rank: int) -> int:
        return int(min(self.assigned_counts[rank] * self.group_size, self.lengths[rank]))

    @property
    def has_duplicates(self) -> bool:
        return bool((self.lengths > self.assigned_counts * self.group_size).any())

    def _map_groups(self, indices: IndexArray, group_map: PositionMap) -> IndexArray:
        """Apply `group_map` to the group of each sample, and keep the sample's offset in its group."""
        if self.group_size == 1:
            return group_map(indices)
        return group_map(indices // self.group_size) * self.group_size + indices % self.group_size

    def to_positions(self, rank: int, indices: IndexArray) -> IndexArray:
        """Convert indices into the shard of `rank` to positions in the epoch."""
        return self._map_groups(indices, lambda groups: self._to_group_positions(rank, groups))

    def _to_group_positions(self, rank: int, indices: IndexArray) -> IndexArray:
        if self.layout == "strided":
            first_position = (rank - self.offset) % self.world_size
            positions = first_position + indices * self.world_size
        else:
            first_position = rank * self._padded_count if self.remainder == "wrap" else self.boundaries[rank]
            positions = first_position + indices
        if len(positions) and positions.max() >= self.size:
            positions %= self.size
        partition = self
        while partition.previous is not None:
            partition, consumed = partition.previous
            positions = partition._find_unconsumed_positions(consumed, positions)
        return positions

    def repartition(self, consumed: ConsumedCounts, world_size: int) -> RankPartition:
        """Partition what remains after the ranks have consumed `consumed` samples. A partly consumed group restarts."""
        consumed_groups: ConsumedCounts
        if isinstance(consumed, int):
            consumed_groups = consumed // self.group_size
        else:
            consumed_groups = tuple(count // self.group_size for count in consumed)
        counts = np.broadcast_to(consumed_groups, self.world_size)
        size = self.size - int(np.minimum(self.assigned_counts, counts).sum())
        max_per_rank = None
        if self.max_per_rank is not None:
            max_remaining = int(np.maximum(0, self.max_per_rank - counts).sum())
            max_per_rank = -(-max_remaining // world_size)
        previous = (self, consumed_groups)
        return replace(self, size=size, world_size=world_size, max_per_rank=max_per_rank, previous=previous)

    def _find_unconsumed_positions(self, consumed: ConsumedCounts, indices: IndexArray) -> IndexArray:
        """Return the positions that have these `indices` in the sequence of unconsumed positions."""
        consumed_counts = np.minimum(self.assigned_counts, consumed)
        if self.layout == "strided" and isinstance(consumed, int):
            return indices + consumed_counts.sum()
        # The unconsumed positions are numbered rank by rank. Those that `"drop"` leaves out come last.
        remaining_counts = self.assigned_counts - consumed_counts
        ranks = np.searchsorted(remaining_counts.cumsum(), indices, "right")
        is_assigned = ranks < self.world_size
        ranks = np.minimum(ranks, self.world_size - 1)
        block_positions = indices + consumed_counts.cumsum()[ranks]
        if self.layout == "block":
            return block_positions
        shard_indices = block_positions - self.boundaries[ranks]
        strided_positions = (ranks - self.offset) % self.world_size + shard_indices * self.world_size
        return np.where(is_assigned, strided_positions, block_positions)

    def exchange_dropped(self, positions: IndexArray, key: int | None) -> IndexArray:
        """Apply a permutation after which `"drop"` leaves out other positions. With `key=None`, it is the identity.

        Dropped position `r` belongs to rank `r` whatever the key, so ranks that use different keys do not overlap.
        """
        shard_length, dropped_count = divmod(self.size, self.world_size)
        if key is None or self.remainder != "drop" or not dropped_count:
            return positions
        shard_indices = (hash64(np.arange(dropped_count), key) % np.uint64(shard_length + 1)).astype(np.int64)
        ranks = (shard_indices < shard_length).nonzero()[0]
        if not len(ranks):
            return positions
        if self.layout == "strided":
            assigned = ranks + shard_indices[ranks] * self.world_size
        else:
            assigned = ranks * shard_length + shard_indices[ranks]
        dropped = shard_length * self.world_size + ranks
        sources = np.concatenate([assigned, dropped])
        order = sources.argsort()
        sources = sources[order]
        targets = np.concatenate([dropped, assigned])[order]

        def exchange(groups: IndexArray) -> IndexArray:
            matches = np.minimum(sources.searchsorted(groups), len(sources) - 1)
            return np.where(sources[matches] == groups, targets[matches], groups)

        return self._map_groups(positions, exchange)

    def reshuffle(self, positions: IndexArray, key: int | None) -> IndexArray:
        """Apply a permutation that keeps each position in its rank's shard. With `key=None`, it is the identity."""
        if key is None:
            return positions
        return self._map_groups(positions, lambda groups: self._reshuffle_groups(groups, key))

    def _reshuffle_groups(self, positions: IndexArray, key: int) -> IndexArray:
        if self.layout == "strided":
            stride = self.world_size
            ranks = (positions + self.offset) % self.world_size
            shard_indices = positions // self.world_size
        else:
            stride = 1
            ranks = np.minimum(np.searchsorted(self.boundaries, positions, "right") - 1, self.world_size - 1)
            shard_indices = positions - self.boundaries[ranks]
        result = positions.copy()
        shard_lengths = self.assigned_counts[ranks]
        for length in np.unique(self.assigned_counts).tolist():
            selection = ((shard_lengths == length) & (shard_indices < length)).nonzero()[0]
            indices = shard_indices[selection]
            result[selection] += (Permutation(length, key)(indices) - indices) * stride
        return result


def reject_duplicates(partition: RankPartition) -> None:
    """Raise if `partition` repeats rows. For an unshuffled order, neither `remainder` is safe to assume."""
    if partition.has_duplicates:
        raise ValueError(
            f"the unshuffled rows do not divide evenly among {partition.world_size} ranks; pass "
            'remainder="keep" to see each row once, for an exact evaluation, or remainder="wrap" to repeat some, so '
            "that all ranks have equal lengths"
        )


@dataclass(frozen=True)
class BatchSchedule:
    """Splits a rank's rows into batches, so that ranks with different row counts have the same number of steps."""

    row_count: int
    min_row_count: int  # over all ranks
    max_row_count: int
    batch_size: int
    drop_remainder: bool

    @classmethod
    def from_lengths(cls, lengths: IndexArray, rank: int, batch_size: int, drop_remainder: bool) -> BatchSchedule:
        schedule = cls(int(lengths[rank]), int(lengths.min()), int(lengths.max()), batch_size, drop_remainder)
        if len(schedule) > schedule.min_row_count:
            raise ValueError(
                f"ranks have {schedule.min_row_count} to {schedule.max_row_count} rows, which batch size {batch_size} "
                "cannot split into equally many steps; use a larger batch, fewer ranks, or "
                'remainder="wrap" with num_real'
            )
        return schedule

    def __len__(self) -> int:
        if self.drop_remainder:
            return self.min_row_count // self.batch_size
        return -(-self.max_row_count // self.batch_size)

    @property
    def batched_row_count(self) -> int:
        """The number of rows in all of this rank's batches."""
        return len(self) * self.batch_size if self.drop_remainder else self.row_count

    def get_offsets(self, steps: IndexArray) -> IndexArray:
        """Return the row offset at which each of `steps` begins; for step `len(self)`, the end of the last batch."""
        offsets = steps * self.batch_size
        if self.drop_remainder:
            return offsets
        # Where possible, an offset is the same on all ranks, so that one count of consumed rows applies to all.
        remaining_steps = len(self) - steps
        max_offsets = self.min_row_count - remaining_steps
        min_offsets = self.row_count - remaining_steps * self.batch_size
        return np.maximum(np.minimum(offsets, max_offsets), min_offsets)
