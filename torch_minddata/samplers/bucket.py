"""Batches of rows of similar length."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NoReturn

import numpy as np
import torch
from numpy.typing import NDArray

from ..core.arguments import validate_integer
from ..core.arrays import IndexArray
from ..core.keys import derive_key, hash_array
from .base import DealtSampler
from .epoch_state import EpochState
from .partition import RankPartition, reject_duplicates
from .permutation import hash64, make_permutation
from .rank_resolver import RankResolver
from .rank_shard import RankShard

_BUCKET_WIDTH = 0.03  # rows whose log lengths are this close are shuffled among themselves in each epoch


class BucketBatchSampler(DealtSampler):
    """A batch sampler whose batches hold rows of similar length, so that little of each is padding.

    Batches are rebuilt and shuffled in each epoch. Their number stays the same, and is the same on every rank.

    Args:
        lengths: One for each row, such as a dataset's `lengths`.
        batch_size: The maximum number of rows in a batch.
        max_padded: The maximum of a batch's row count times its longest length. Pass this, `batch_size` or both.
        shuffle: If false, batches come longest first.
        remainder: If the batches do not divide among the ranks: `"wrap"` (the default if shuffled) repeats some,
            `"drop"` omits some, and `"keep"` splits some in two, so that each row appears exactly once.
        seed, rank, world_size, group: As on `ShardSampler`.

    Example:
        >>> list(BucketBatchSampler([5, 40, 6, 50, 7], max_padded=100, shuffle=False))
        [[3, 1], [4, 2, 0]]
    """

    def __init__(
        self,
        lengths: Sequence[int] | NDArray[Any] | torch.Tensor,
        batch_size: int | None = None,
        *,
        max_padded: int | None = None,
        shuffle: bool = True,
        seed: int = 0,
        rank: int | None = None,
        world_size: int | None = None,
        group: Any = None,
        remainder: str | None = None,
    ) -> None:
        array = np.asarray(lengths)
        if array.ndim != 1 or not len(array) or array.dtype.kind not in "iu" or array.min() < 0:
            raise ValueError("lengths must be a flat sequence of integers, one for each row and none negative")
        if batch_size is None and max_padded is None:
            raise ValueError("give batch_size, max_padded or both")
        self._max_batch_size = None if batch_size is None else validate_integer("batch_size", batch_size, 1)
        self._max_padded = None if max_padded is None else validate_integer("max_padded", max_padded, 1)
        if self._max_padded and array.max() > self._max_padded:
            raise ValueError(f"row {array.argmax()} has length {array.max()}, beyond max_padded={max_padded}")
        array = np.maximum(array.astype(np.int64), 1)
        self._digest = hash_array(array)
        self._bucket_lengths = _round_up_to_bucket(array)
        self._spans = self._compute_spans(np.sort(self._bucket_lengths)[::-1])
        self._cached_steps: tuple[tuple[EpochState, int], IndexArray] | None = None
        rank_resolver = RankResolver(rank, world_size, group)
        super().__init__(len(self._spans), shuffle=shuffle, seed=seed, rank_resolver=rank_resolver, remainder=remainder)

    @property
    def sampler(self) -> BucketBatchSampler:
        """Lightning and Accelerate call `set_epoch` on a batch sampler's `sampler`."""
        return self

    def batch(self, size: int, drop_remainder: bool = False) -> NoReturn:
        raise TypeError("a BucketBatchSampler already yields batches; pass it as the loader's batch_sampler")

    def _compute_spans(self, descending_lengths: IndexArray) -> IndexArray:
        """Return the span (start, stop) of each batch in the rows sorted by descending length."""
        row_count = len(descending_lengths)
        max_batch_size = self._max_batch_size or row_count
        edges = [0]
        while (start := edges[-1]) < row_count:
            fitting_rows = self._max_padded // descending_lengths.item(start) if self._max_padded else row_count
            edges.append(min(row_count, start + min(fitting_rows, max_batch_size)))
        return np.stack([edges[:-1], edges[1:]], axis=1)

    def _create_partition(self, world_size: int) -> RankPartition:
        size = self._size
        if self._remainder == "keep":
            size += -size % world_size
        return RankPartition(size, world_size, remainder=self._remainder)

    def _get_remaining_steps(self, epoch_state: EpochState, world_size: int) -> IndexArray:
        cache_key = (epoch_state, world_size)
        if self._cached_steps is None or self._cached_steps[0] != cache_key:
            self._cached_steps = cache_key, self._compute_remaining_steps(epoch_state, world_size)
        return self._cached_steps[1]

    def _compute_remaining_steps(self, epoch_state: EpochState, world_size: int) -> IndexArray:
        """Return the remaining spans, with shape (steps, ranks, 2). Here `epoch_state.history` counts steps."""
        initial_world_size = _get_initial_world_size(epoch_state, world_size)
        shared_key, reshuffle_key = epoch_state.derive_keys(self.seed, initial_world_size)
        spans = self._spans[make_permutation(self._size, shared_key)] if self.shuffle else self._spans
        if epoch_state.finished:
            spans = spans[:0]
        elif self.shuffle and epoch_state.resamples_all_rows:
            partition = RankPartition(self._size, initial_world_size, remainder=self._remainder)
            spans = spans[partition.exchange_dropped(np.arange(self._size), reshuffle_key)]
        steps = self._partition_spans(spans, initial_world_size)
        if self.shuffle and reshuffle_key is not None:
            steps[:-1] = steps[make_permutation(len(steps[:-1]), reshuffle_key)]  # the last step holds the duplicates
        uneven_rest: IndexArray | None = None  # after ranks have consumed different numbers of steps
        for rank_count, consumed_steps in (*epoch_state.history, (world_size, 0)):
            if rank_count != steps.shape[1] or uneven_rest is not None:
                rest = steps.reshape(-1, 2) if uneven_rest is None else uneven_rest
                steps = self._partition_spans(_remove_duplicate_spans(rest), rank_count)
            if isinstance(consumed_steps, int):
                steps = steps[consumed_steps:]
                uneven_rest = None
            else:
                uneven_rest = steps[np.arange(len(steps))[:, None] >= np.array(consumed_steps)]
        return steps

    def _partition_spans(self, spans: IndexArray, world_size: int) -> IndexArray:
        if self._remainder == "keep":
            for _ in range(-len(spans) % world_size):
                spans = _split_largest_span(spans)
        partition = RankPartition(len(spans), world_size, remainder=self._remainder)
        if self._rejects_duplicates:
            reject_duplicates(partition)
        indices = np.arange(partition.lengths[0])
        return np.stack([spans[partition.to_positions(rank, indices)] for rank in range(world_size)], axis=1)

    def _create_shard(self, epoch_state: EpochState) -> RankShard:
        rank, world_size = self._rank_resolver.resolve()
        size = len(self._get_remaining_steps(epoch_state, world_size)) * world_size
        shard = RankShard(RankPartition(size, world_size), rank, replace(epoch_state, history=()))
        shard.epoch_state = epoch_state
        return shard

    def _get_shard_spans(self, shard: RankShard) -> IndexArray:
        return self._get_remaining_steps(shard.epoch_state, shard.partition.world_size)[:, shard.rank]

    def _get_batch_offsets(self, shard: RankShard) -> IndexArray:
        """Return the sample count of this rank after each number of steps, from 0."""
        return np.concatenate([[0], np.diff(self._get_shard_spans(shard)).cumsum()])

    def _create_sample_counter(self, shard: RankShard) -> Callable[[int], int]:
        return self._get_batch_offsets(shard).item

    def _compute_state(self, shard: RankShard, consumed: int | None, final_count: int | None) -> EpochState:
        if consumed is None:
            return shard.compute_state(None)
        offsets = self._get_batch_offsets(shard)
        consumed_steps = int(offsets.searchsorted(consumed))
        if offsets[consumed_steps] != consumed:
            raise ValueError(f"consumed is {consumed}, which is not the number of samples in this rank's first batches")
        return shard.compute_state(consumed_steps)

    def _iter_item_lists(self, shard: RankShard) -> Iterator[list[Any]]:
        initial_world_size = _get_initial_world_size(shard.epoch_state, shard.partition.world_size)
        shared_key, _ = shard.epoch_state.derive_keys(self.seed, initial_world_size)
        indices = np.arange(len(self._bucket_lengths))
        tie_breakers = hash64(indices, derive_key(shared_key, "rows")) if self.shuffle else indices
        sorted_indices = np.lexsort((tie_breakers, -self._bucket_lengths))
        return ([sorted_indices[start:stop].tolist()] for start, stop in self._get_shard_spans(shard))

    def _get_settings(self) -> dict[str, Any]:
        return {
            "rows": len(self._bucket_lengths),
            "lengths": self._digest,
            "batch_size": self._max_batch_size,
            "max_padded": self._max_padded,
        }


def _round_up_to_bucket(lengths: IndexArray) -> IndexArray:
    """Replace each length with its bucket's maximum, so that the spans are valid however a bucket is shuffled."""
    _, bucket_ids = np.unique((np.log(lengths) / _BUCKET_WIDTH).astype(np.int64), return_inverse=True)
    max_lengths = np.zeros(bucket_ids.max() + 1, np.int64)
    np.maximum.at(max_lengths, bucket_ids, lengths)
    return max_lengths[bucket_ids]


def _get_initial_world_size(epoch_state: EpochState, world_size: int) -> int:
    return epoch_state.history[0][0] if epoch_state.history else world_size


def _split_largest_span(spans: IndexArray) -> IndexArray:
    largest = int(np.diff(spans).argmax())
    start, stop = spans[largest]
    if stop - start < 2:
        raise ValueError('there are too few rows to give every rank equally many batches; use remainder="wrap"')
    middle = (start + stop) // 2
    return np.concatenate([spans[:largest], [[start, middle], [middle, stop]], spans[largest + 1 :]])


def _remove_duplicate_spans(spans: IndexArray) -> IndexArray:
    _, first_occurrences = np.unique(spans[:, 0], return_index=True)
    return spans[np.sort(first_occurrences)]
