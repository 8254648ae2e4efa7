"""One rank's shard of one iteration, without the samples that the ranks of earlier runs consumed."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from ..core.arrays import IndexArray, find_equal_runs
from .epoch_state import EpochState
from .partition import RankPartition

_INFINITE_LENGTH = 1 << 61


@dataclass(frozen=True)
class RepeatSpec:
    """An iteration of `count` consecutive epochs (None: infinite). `skip` and `take` count rows over all ranks."""

    count: int | None = 1
    skip: int = 0
    take: int | None = None


SINGLE_EPOCH = RepeatSpec()


class RankShard:
    """The positions that a rank has not yet consumed, indexed from 0.

    A repeat index is the index of an epoch within the iteration's `repeat_spec`.
    """

    def __init__(
        self, partition: RankPartition, rank: int, epoch_state: EpochState, repeat_spec: RepeatSpec = SINGLE_EPOCH
    ) -> None:
        self.partition = partition
        self.rank = rank
        self.epoch_state = epoch_state
        self.repeat_spec = repeat_spec
        history = epoch_state.history
        self.initial_partition = replace(partition, world_size=history[0][0]) if history else partition
        # The epoch in which the current world size took effect, the partition of the rest of that epoch, and the
        # samples that each rank has skipped or consumed since.
        self._start_repeat_index = 0
        self.start_partition = self.initial_partition
        self._offset = self._count_skipped_samples()
        row_limit, consumed = self._replay_history()
        self.lengths = self._compute_lengths(row_limit, consumed)

    def _count_skipped_samples(self) -> int:
        """Return each rank's part of `skip`, which is what it would yield for a `take` of the same count."""
        skip = self.repeat_spec.skip
        world_size = self.initial_partition.world_size
        if not skip % world_size or self.epoch_state.order_version == 1 or self.partition.remainder == "drop":
            return skip // world_size
        if self.partition.remainder == "keep":
            raise ValueError(
                f'with remainder="keep", the {skip} rows of a skip after repeat must divide among {world_size} ranks'
            )
        return skip // world_size + 1

    def _replay_history(self) -> tuple[int | None, int]:
        """Return what remained of `take` at the last change of world size, and the samples consumed per rank since."""
        row_limit = self.repeat_spec.take
        consumed_since_change = 0
        uneven_counts: tuple[int, ...] | None = None
        for world_size, consumed in (*self.epoch_state.history, (self.partition.world_size, 0)):
            previous_world_size = self.start_partition.world_size
            # After ranks have consumed different counts, the rest is partitioned anew at any world size.
            if world_size != previous_world_size or uneven_counts is not None:
                if row_limit is not None:
                    consumed_total = consumed_since_change * previous_world_size + sum(uneven_counts or ())
                    row_limit = max(0, row_limit - consumed_total)
                consumed_since_change = 0
                self._change_world_size(world_size, uneven_counts)
            uneven_counts = None if isinstance(consumed, int) else consumed
            if isinstance(consumed, int):
                self._offset += consumed
                consumed_since_change += consumed
        return row_limit, consumed_since_change

    def _change_world_size(self, world_size: int, uneven_counts: tuple[int, ...] | None) -> None:
        full_partition = replace(self.partition, world_size=self.start_partition.world_size)
        offsets = self._offset + np.array(uneven_counts or [0])
        epoch_length = int(self.start_partition.lengths.max())
        while 0 < epoch_length <= offsets.min() and self._start_repeat_index + 1 != self.repeat_spec.count:
            self._start_repeat_index += 1
            self.start_partition = full_partition
            offsets -= epoch_length
            epoch_length = int(full_partition.lengths.max())
        if offsets.max() > epoch_length and self._start_repeat_index + 1 != self.repeat_spec.count:
            raise RuntimeError(
                f"the ranks have consumed {uneven_counts} samples, which puts them in different epochs of the repeat; "
                "gather their states at the same step"
            )
        consumed = offsets.item() if uneven_counts is None else tuple(offsets.tolist())
        self.start_partition = self.start_partition.repartition(consumed, world_size)
        self._offset = 0

    def _compute_lengths(self, row_limit: int | None, consumed: int) -> IndexArray:
        """Return the number of remaining samples on every rank."""
        if self.repeat_spec.count is None:
            later_lengths = np.where(self.partition.lengths > 0, _INFINITE_LENGTH, 0)
        else:
            later_epoch_count = self.repeat_spec.count - self._start_repeat_index - 1
            later_lengths = later_epoch_count * self.partition.lengths
        lengths = self.start_partition.lengths + later_lengths - self._offset
        if row_limit is not None:
            rank_limits = replace(self.partition, size=row_limit, max_per_rank=None).lengths
            lengths = np.minimum(lengths, rank_limits - consumed)
        return np.zeros_like(lengths) if self.epoch_state.finished else np.maximum(lengths, 0)

    def __len__(self) -> int:
        return int(self.lengths[self.rank])

    def iter_positions(self, indices: IndexArray) -> Iterator[tuple[int, IndexArray]]:
        """For each epoch that the ascending `indices` reach, yield its repeat index and their positions in it."""
        indices = indices + self._offset
        first_length = int(self.start_partition.lengths[self.rank])
        count_in_first = int(indices.searchsorted(first_length))
        if count_in_first:
            yield self._start_repeat_index, self.start_partition.to_positions(self.rank, indices[:count_in_first])
        if count_in_first < len(indices):
            later_indices = indices[count_in_first:] - first_length
            epoch_offsets, indices_in_epoch = np.divmod(later_indices, self.partition.lengths[self.rank])
            for run in find_equal_runs(epoch_offsets):
                repeat_index = self._start_repeat_index + 1 + int(epoch_offsets[run.start])
                yield repeat_index, self.partition.to_positions(self.rank, indices_in_epoch[run])

    def iter_epochs(self) -> Iterator[tuple[int, IndexArray]]:
        """For each remaining epoch, yield the index at which it begins on this rank, and its length on every rank."""
        starts = np.zeros_like(self.lengths)
        epoch_ends = self.start_partition.lengths - self._offset
        while starts[self.rank] < len(self):
            stops = np.clip(epoch_ends, 0, self.lengths)
            if stops[self.rank]:
                yield int(starts[self.rank]), stops - starts
            starts = stops
            epoch_ends = epoch_ends + self.partition.lengths

    def find_final_count(self, batch_size: int, drop_last: bool) -> int | None:
        """Return the `final_count` of `compute_state` for a loader that batches this rank's samples."""
        if drop_last:
            return len(self) - len(self) % batch_size
        # Under "keep", another rank may have more samples, and still end in the same step.
        return len(self) if self.lengths.max() <= len(self) + -len(self) % batch_size else None

    def compute_state(self, consumed: int | None, final_count: int | None = None) -> EpochState:
        """Return the state after `consumed` more samples, or all. At `final_count`, all ranks have finished."""
        max_length = int(self.lengths.max())
        if consumed is None:
            return self.epoch_state.advance(self.partition.world_size, max_length, finished=True)
        if consumed and consumed == final_count:
            consumed = max_length
        return self.epoch_state.advance(self.partition.world_size, int(consumed), 0 < max_length == consumed)
