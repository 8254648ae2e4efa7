"""The base class of all samplers: rank resolution, partitioning, epochs and resuming."""

import itertools
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
from torch.utils.data import DistributedSampler, Sampler

from ..core.arguments import validate_choice, validate_integer
from ..core.arrays import IndexArray
from ..interop.loader_monitor import find_loader_monitor
from .checkpointing import Checkpointer
from .epoch_state import EpochState
from .epoch_tracker import EpochTracker, IterationRecord
from .iterator import LocalRecord, ResumableIteration
from .partition import BatchSchedule, RankPartition, reject_duplicates
from .permutation import PositionMap
from .rank_resolver import RankResolver
from .rank_shard import RankShard

REMAINDERS = ("wrap", "drop", "keep")
_FIRST_CHUNK_SIZE = 1 << 10
_MAX_CHUNK_SIZE = 1 << 15


def iter_index_chunks(length: int, multiple_of: int = 1) -> Iterator[IndexArray]:
    """Yield `range(length)` in arrays of growing size, so that the first index has a low latency."""
    start = 0
    chunk_size = _FIRST_CHUNK_SIZE
    while start < length:
        padding = -chunk_size % multiple_of
        stop = start + chunk_size + padding
        yield np.arange(start, min(length, stop))
        start = stop
        chunk_size = min(2 * chunk_size, _MAX_CHUNK_SIZE)


class DealtSampler(DistributedSampler[Any]):
    """Partitions `size` positions across ranks. A subclass maps each position to a row index.

    It inherits from `DistributedSampler` only so that trainers do not shard it again.
    """

    _group_size = 1

    def __init__(
        self,
        size: int,
        *,
        shuffle: bool,
        seed: int,
        rank_resolver: RankResolver,
        remainder: str | None,
        layout: str = "strided",
        offset: int = 0,
        max_per_rank: int | None = None,
    ) -> None:
        self.shuffle = bool(validate_choice("shuffle", shuffle, (True, False)))
        self.seed = validate_integer("seed", seed)
        self._size = size
        self._rank_resolver = rank_resolver
        self._offset = offset
        self._max_per_rank = max_per_rank
        self._layout = validate_choice("layout", layout, ("strided", "block"))
        self._remainder = "wrap" if remainder is None else validate_choice("remainder", remainder, REMAINDERS)
        self._rejects_duplicates = remainder is None and not shuffle
        self._tracker = EpochTracker()
        if (world_size := rank_resolver.find_world_size()) is not None:
            self._validate_remainder(world_size)

    def _create_position_map(self, shard: RankShard, shared_key: int, iteration_key: int) -> PositionMap:
        """Return the function from positions to row indices.

        `shared_key` is the same on all ranks. `iteration_key` also changes with each iteration, so it may only
        determine what cannot make two ranks overlap.
        """
        raise NotImplementedError

    def _get_settings(self) -> dict[str, Any]:
        """Return the subclass's settings that determine the order, as plain values."""
        raise NotImplementedError

    @property
    def rank(self) -> int:  # type: ignore[override]
        return self._rank_resolver.resolve()[0]

    @property
    def num_replicas(self) -> int:  # type: ignore[override]
        return self._rank_resolver.resolve()[1]

    @property
    def epoch(self) -> int:  # type: ignore[override]
        """The epoch of the current iteration; after `load_state_dict`, the one to continue from."""
        return self._checkpointer.get_epoch()

    @property
    def num_samples(self) -> int:  # type: ignore[override]
        return len(self)

    @property
    def total_size(self) -> int:  # type: ignore[override]
        _, world_size = self._resolve_for_length()
        return int(self._create_partition(world_size).lengths.sum())

    @property
    def drop_last(self) -> bool:  # type: ignore[override]
        return self._remainder == "drop"

    @property
    def num_real(self) -> int:
        """How many of this rank's indices come before the duplicates that `remainder="wrap"` adds."""
        rank, world_size = self._resolve_for_length()
        return self._create_partition(world_size).count_real_samples(rank)

    def __len__(self) -> int:
        rank, world_size = self._resolve_for_length()
        return int(self._create_partition(world_size).lengths[rank])

    def __iter__(self) -> Iterator[Any]:
        return _SamplerIteration(self._checkpointer).create_iterator()

    def set_epoch(self, epoch: int) -> None:
        """Use the order of `epoch` for every later iteration."""
        self._tracker.set_epoch(validate_integer("epoch", epoch, 0))

    def batch(self, size: int, drop_remainder: bool = False) -> BatchedSampler:
        """Return a batch sampler with the same number of steps on every rank, also under `remainder="keep"`."""
        return BatchedSampler(self, size, drop_remainder)

    def state_dict(self, consumed: int | None = None) -> dict[str, Any]:
        """Return the position, as plain values that are the same on every rank.

        Args:
            consumed: How many samples of the current iteration this rank has trained on, counted from the loaded
                position if there is one. It is not needed before an iteration or after a complete one.

        Raises:
            RuntimeError: If `consumed` is needed, or cannot identify the consumed rows.
            ValueError: If `consumed` exceeds the samples that the iteration has drawn.
        """
        return self._checkpointer.get_state(consumed)

    def gather_state_dict(self, group: Any = None, *, consumed: int | None = None) -> dict[str, Any]:
        """Like `state_dict`, with the position of every rank. It is a collective: all ranks must call it."""
        checkpointer = self._checkpointer
        return checkpointer.gather_state(lambda: checkpointer.find_position(consumed), group)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Make the next iteration continue from `state`, which may come from any rank and any world size."""
        self._checkpointer.load_state(state)

    def verify(self, group: Any = None) -> None:
        """Raise on every rank if ranks disagree on the data, the seed or the epoch. All must call it."""
        self._checkpointer.verify(group)

    @property
    def _checkpointer(self) -> _SamplerCheckpointer:
        return _SamplerCheckpointer(self)

    def _get_fingerprint(self) -> str | None:
        """Return a hash of the dataset's files, if the sampler has a dataset that provides one."""
        return None

    def _validate_remainder(self, world_size: int) -> None:
        if self._rejects_duplicates:
            reject_duplicates(self._create_partition(world_size))

    def _resolve_for_length(self) -> tuple[int, int]:
        rank, world_size = self._rank_resolver.resolve_for_length()
        self._validate_remainder(world_size)
        return rank, world_size

    def _validate_iteration(self) -> None:
        _, world_size = self._rank_resolver.resolve_for_iteration()
        self._validate_remainder(world_size)

    def _create_partition(self, world_size: int) -> RankPartition:
        return RankPartition(
            self._size, world_size, self._layout, self._remainder, self._offset, self._max_per_rank, self._group_size
        )

    def _create_shard(self, epoch_state: EpochState) -> RankShard:
        rank, world_size = self._rank_resolver.resolve()
        return RankShard(self._create_partition(world_size), rank, epoch_state)

    def _compute_state(self, shard: RankShard, consumed: int | None, final_count: int | None) -> EpochState:
        return shard.compute_state(consumed, final_count)

    def _create_sample_counter(self, shard: RankShard) -> Callable[[int], int]:
        """Return the function from a number of yielded items to the number of samples in them."""
        return int

    def _iter_item_lists(self, shard: RankShard) -> Iterator[list[Any]]:
        partition = shard.initial_partition
        shared_key, reshuffle_key = shard.epoch_state.derive_keys(self.seed, partition.world_size)
        iteration_key = shared_key if reshuffle_key is None else reshuffle_key
        position_map = self._create_position_map(shard, shared_key, iteration_key)
        if not self.shuffle:
            reshuffle_key = None
        exchange_key = reshuffle_key if shard.epoch_state.resamples_all_rows else None
        for indices in iter_index_chunks(len(shard)):
            for _, positions in shard.iter_positions(indices):
                positions = partition.exchange_dropped(positions, exchange_key)
                yield position_map(partition.reshuffle(positions, reshuffle_key)).tolist()


class _SamplerRecord(LocalRecord):
    shard: RankShard
    final_count: int | None = None  # the sample count at which batching drops the rest, if it does


class _SamplerCheckpointer(Checkpointer):
    """The states and items of a sampler or, with `batch_sampler`, of its batches."""

    def __init__(self, sampler: DealtSampler, batch_sampler: BatchedSampler | None = None) -> None:
        super().__init__(sampler._tracker, sampler._rank_resolver)
        self.sampler = sampler
        self.batch_sampler = batch_sampler

    def get_identity(self, order_version: int) -> dict[str, Any]:
        sampler = self.sampler
        identity = {
            "kind": next(cls.__name__ for cls in type(sampler).__mro__ if DealtSampler in cls.__bases__),
            **sampler._get_settings(),
            "shuffle": sampler.shuffle,
            "seed": sampler.seed,
            "layout": sampler._layout,
            "remainder": None if sampler._rejects_duplicates and order_version > 1 else sampler._remainder,
        }
        if order_version > 1:
            identity["fingerprint"] = sampler._get_fingerprint()
        return identity

    def compute_position(self, record: IterationRecord, consumed: int | None) -> EpochState:
        assert isinstance(record, _SamplerRecord)
        return self.sampler._compute_state(record.shard, consumed, record.final_count)

    def has_remaining_samples(self, epoch_state: EpochState) -> bool:
        return len(self.sampler._create_shard(epoch_state)) > 0


class _SamplerIteration(ResumableIteration):
    """The constructor has no side effect, since loaders create several iterators and discard all but one."""

    def __init__(self, checkpointer: _SamplerCheckpointer) -> None:
        super().__init__()
        self._checkpointer = checkpointer
        self._record: _SamplerRecord | None = None

    def iter_lists(self) -> Iterator[list[Any]]:
        sampler = self._checkpointer.sampler
        batch_sampler = self._checkpointer.batch_sampler
        sampler._validate_iteration()
        monitor = find_loader_monitor()
        if monitor is not None:
            sampler._tracker.end_exhausted_iterations(monitor.delivery)
        record = _SamplerRecord(self._checkpointer.get_next_state(), monitor, self.get_iterator(), self.counter)
        record.shard = shard = sampler._create_shard(record.start)
        if sampler._rejects_duplicates:
            reject_duplicates(shard.start_partition)
        if batch_sampler is None:
            item_lists = sampler._iter_item_lists(shard)
            record.count_samples = sampler._create_sample_counter(shard)
            record.sample_count = record.count_samples(len(shard))
            if monitor is not None and monitor.is_batching(sampler):
                record.final_count = shard.find_final_count(monitor.settings.batch_size, monitor.settings.drop_last)
        else:
            schedule = batch_sampler._create_schedule(shard)
            item_lists = _iter_batches(sampler._iter_item_lists(shard), schedule)
            record.count_samples = lambda step_count: schedule.get_offsets(np.array([step_count])).item()
            record.sample_count = record.final_count = schedule.batched_row_count
        if monitor is not None and monitor.delivery.request_count and 0 in (record.sample_count, record.final_count):
            monitor.delivery.has_ended = True  # the request that ends it began before the monitor was attached
        self._record = record
        self._checkpointer.tracker.begin(record)
        yield from item_lists

    def state_dict(self) -> dict[str, Any]:
        return self._checkpointer.get_drawn_state(self._record)

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._checkpointer.load_state(state)


def _iter_batches(index_lists: Iterator[list[int]], schedule: BatchSchedule) -> Iterator[list[Any]]:
    indices = itertools.chain.from_iterable(index_lists)
    for steps in iter_index_chunks(len(schedule)):
        batch_sizes = schedule.get_offsets(steps + 1) - schedule.get_offsets(steps)
        for batch_size in batch_sizes.tolist():
            yield [list(itertools.islice(indices, batch_size))]


class BatchedSampler(Sampler[list[int]]):
    """What `sampler.batch(size)` returns, for a loader's `batch_sampler`. It shares the sampler's epoch and state.

    Example:
        >>> from torch_minddata import ShardSampler
        >>> list(ShardSampler(range(9), shuffle=False, rank=1, world_size=2, remainder="keep").batch(4))
        [[1, 3, 5], [7]]
    """

    def __init__(self, sampler: DealtSampler, size: int, drop_remainder: bool) -> None:
        # With an attribute `drop_last` too, Lightning would treat this as a `BatchSampler` and replace its sampler.
        self.sampler = sampler
        self.batch_size = validate_integer("size", size, 1)
        self.drop_remainder = drop_remainder

    def __len__(self) -> int:
        rank, world_size = self.sampler._resolve_for_length()
        lengths = self.sampler._create_partition(world_size).lengths
        return len(BatchSchedule.from_lengths(lengths, rank, self.batch_size, self.drop_remainder))

    def __iter__(self) -> Iterator[list[int]]:
        return _SamplerIteration(self._checkpointer).create_iterator()

    @property
    def epoch(self) -> int:
        return self.sampler.epoch

    def set_epoch(self, epoch: int) -> None:
        self.sampler.set_epoch(epoch)

    def verify(self, group: Any = None) -> None:
        self.sampler.verify(group)

    def state_dict(self, consumed: int | None = None) -> dict[str, Any]:
        """As on the sampler: `consumed` counts samples, not batches."""
        return self._checkpointer.get_state(consumed)

    def gather_state_dict(self, group: Any = None, *, consumed: int | None = None) -> dict[str, Any]:
        return self.sampler.gather_state_dict(group, consumed=consumed)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._checkpointer.load_state(state)

    @property
    def _checkpointer(self) -> _SamplerCheckpointer:
        return _SamplerCheckpointer(self.sampler, self)

    def _create_schedule(self, shard: RankShard) -> BatchSchedule:
        return BatchSchedule.from_lengths(shard.lengths, shard.rank, self.batch_size, self.drop_remainder)


def get_checkpointer(sampler: DealtSampler | BatchedSampler) -> Checkpointer:
    return sampler._checkpointer


def get_data_fingerprint(data: object) -> str | None:
    """Return the fingerprint of a `MapDataset`, which is in a higher layer, and None for other data."""
    get_fingerprint = getattr(type(data), "_tmd_get_fingerprint", None)
    return None if get_fingerprint is None else get_fingerprint(data)
