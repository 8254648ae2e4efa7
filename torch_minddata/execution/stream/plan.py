"""The definition of a stream: a reader, an order, a number of epochs and a batch size."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...core.arguments import validate_integer
from ...core.keys import hash_array
from ...samplers.epoch_state import EpochState
from ...samplers.partition import BatchSchedule, reject_duplicates
from ...samplers.rank_shard import SINGLE_EPOCH, RankShard, RepeatSpec
from ..indexed.concat import ConcatReader
from ..indexed.derived import ColumnOperation
from ..indexed.pad import PadReader
from ..indexed.reader import AccessPattern, BatchReader
from ..indexed.select import SelectReader
from .filter import StreamSlice
from .order import StreamOrder

_PAD_AFTER_BATCH_MESSAGE = "on a stream, pad comes after batch: stream.batch(size).pad(column)"


@dataclass(frozen=True)
class Batching:
    size: int
    drop_remainder: bool
    operation_count: int = 0  # how many of the dataset's last operations come after `batch`
    per_epoch: bool = False  # `batch` came before `repeat`, so no batch spans two epochs


@dataclass(frozen=True)
class StreamPlan:
    reader: BatchReader
    order: StreamOrder
    repeat_spec: RepeatSpec = SINGLE_EPOCH
    batching: Batching | None = None

    @classmethod
    def create(cls, reader: BatchReader, order: StreamOrder) -> StreamPlan:
        if order.shuffle and reader.has_source_with(AccessPattern.SEQUENTIAL):
            raise ValueError(
                "an iterable can only be read in its order; shuffle its .indexed(), or what its .save wrote"
            )
        if order.shuffle == "files" and not reader.has_source_with(AccessPattern.BLOCKWISE):
            reader.get_blocks(by_file=True)  # raises if the rows are not stored file by file
        return cls(reader, order)

    @functools.cached_property
    def has_known_row_count(self) -> bool:
        """Whether each position gives one row, which arithmetic on positions requires."""
        return self.reader.has_known_row_count()

    @functools.cached_property
    def is_self_sharding(self) -> bool:
        return any(reader.sharding == "source" for reader in self.reader.iter_graph())

    @functools.cached_property
    def is_chunked(self) -> bool:
        """Whether a stream of unknown length can work in chunks. The two limits count across chunks."""
        return self.reader.is_stateless() and not self.repeat_spec.skip and self.order.num_samples is None

    @property
    def is_endless(self) -> bool:
        """Whether it repeats without end, even if a `take` follows."""
        return self.repeat_spec.count is None

    @property
    def item_row_count(self) -> int:
        """The rows in a full item of the iteration."""
        return self.batching.size if self.batching else 1

    @property
    def rejects_duplicates(self) -> bool:
        return self.order.remainder is None and not self.order.shuffle and self.repeat_spec == SINGLE_EPOCH

    @property
    def is_batched_per_epoch(self) -> bool:
        return self.batching is not None and self.batching.per_epoch

    def split_at_batch(self) -> tuple[BatchReader, list[ColumnOperation]]:
        """Return the reader before `batch`, and the operations after it."""
        reader: Any = self.reader
        operations = []
        operation_count = self.batching.operation_count if self.batching else 0
        for _ in range(operation_count):
            operations.append(reader)
            reader = reader.parent
        return reader, operations[::-1]

    def with_reader(self, reader: BatchReader) -> StreamPlan:
        """Return the plan with `reader` as the part before `batch`."""
        _, operations = self.split_at_batch()
        for operation in operations:
            reader = operation.with_parents([reader])
        return replace(self, reader=reader)

    def append_operation(self, reader: BatchReader) -> StreamPlan:
        """Return the plan of `reader`, which is a column operation on this plan's reader."""
        if self.batching is not None:
            batching = replace(self.batching, operation_count=self.batching.operation_count + 1)
            return replace(self, reader=reader, batching=batching)
        if isinstance(reader, PadReader):
            raise TypeError(_PAD_AFTER_BATCH_MESSAGE)
        return replace(self, reader=reader)

    def require_single_epoch(self, operation: str) -> None:
        if self.repeat_spec != SINGLE_EPOCH:
            raise TypeError(f"{operation} must come before repeat")

    def get_unbatched(self, operation: str) -> BatchReader:
        """Return the reader, for an `operation` that changes which rows there are."""
        if self.batching:
            raise TypeError(f"{operation} must come before batch")
        if self.repeat_spec.skip or self.repeat_spec.take is not None:
            raise TypeError(f"{operation} must come before the take or skip that follows repeat")
        return self.reader

    def slice_rows(self, start: int, stop: int | None, call_repr: str) -> StreamPlan:
        """Keep the rows or, after `batch`, the batches from `start` to `stop`."""
        repeat_spec = self.repeat_spec
        if self.batching:
            start *= self.batching.size
            if stop is not None:
                stop *= self.batching.size
        if repeat_spec == SINGLE_EPOCH:
            reader_type = SelectReader if self.has_known_row_count else StreamSlice
            reader, _ = self.split_at_batch()
            return self.with_reader(reader_type(reader, slice(start, stop), call_repr))
        if self.is_batched_per_epoch:
            raise TypeError(f"{call_repr} needs batches of one size: write repeat(...).batch(...), in that order")
        if not self.has_known_row_count and repeat_spec.count is not None:
            raise TypeError(f"after filter or flat_map, {call_repr} must come before repeat, unless that is endless")
        take = stop
        if repeat_spec.take is not None:
            remaining_rows = max(0, repeat_spec.take - start)
            take = remaining_rows if stop is None else min(stop, remaining_rows)
        return replace(self, repeat_spec=RepeatSpec(repeat_spec.count, repeat_spec.skip + start, take))

    def concat(self, other: StreamPlan) -> StreamPlan:
        if other.order != self.order or self.order.num_samples:
            raise ValueError("concat needs the same order keywords on both streams, and take in place of num_samples")
        parts = []
        for plan in (self, other):
            if plan.repeat_spec.count is None:
                raise TypeError("concat must come before an endless repeat")
            parts += [plan.get_unbatched("concat")] * plan.repeat_spec.count
        return replace(self, reader=ConcatReader(parts), repeat_spec=SINGLE_EPOCH)

    def repeat(self, count: int | None) -> StreamPlan:
        if self.repeat_spec.skip or self.repeat_spec.take is not None:
            raise TypeError("repeat cannot follow repeat(...).take or repeat(...).skip")
        epoch_count = None
        if count is not None and self.repeat_spec.count is not None:
            epoch_count = self.repeat_spec.count * validate_integer("count", count, 1)
        batching = None if self.batching is None else replace(self.batching, per_epoch=True)
        return replace(self, repeat_spec=RepeatSpec(epoch_count), batching=batching)

    def batch(self, size: int, drop_remainder: bool) -> StreamPlan:
        if self.batching:
            raise TypeError(
                f"batch(size={size}) was called on a stream that already has batch size {self.batching.size}"
            )
        return replace(self, batching=Batching(validate_integer("size", size, 1), drop_remainder))

    def describe_order(self) -> str:
        details = [f"shuffle={self.order.shuffle!r}"]
        if self.repeat_spec.count != 1:
            details.append(f"repeated {self.repeat_spec.count or 'endless'} times")
        if self.batching:
            details.append(f"batches of {self.batching.size}")
        return ", ".join(details)

    def count_real_rows(self) -> int:
        if not self.has_known_row_count:
            raise TypeError("a stream has no num_real after filter or flat_map")
        rank, world_size = self.order.rank_resolver.resolve_for_length()
        return self.order.create_partition(len(self.reader), world_size).count_real_samples(rank)

    def validate_iteration(self, world_size: int, worker_count: int) -> None:
        """Raise, on all ranks or on none, if the plan cannot be iterated by so many ranks and workers."""
        if self.batching is None and self.reader.has_operation(PadReader):
            raise TypeError(_PAD_AFTER_BATCH_MESSAGE)
        if world_size * worker_count > 1 and any(reader.sharding is None for reader in self.reader.iter_graph()):
            raise RuntimeError(
                f"{world_size} rank(s) with {worker_count} worker(s) each read their own copy of the iterable in "
                f'{self.reader.describe()}; pass sharding="split" to GeneratorDataset if every copy yields the same '
                'rows in the same order, or sharding="source" if it shards itself'
            )
        if not self.has_known_row_count and world_size > 1 and not self.is_endless and self.order.remainder != "keep":
            cause = 'with sharding="source"' if self.is_self_sharding else "after filter or flat_map"
            raise RuntimeError(
                f"{cause}, ranks would end at different steps and hang; add an endless repeat() to train, or pass "
                'remainder="keep" for a loop without collectives'
            )

    def create_shard(self, epoch_state: EpochState, rank: int, world_size: int) -> RankShard:
        """The stream's row count must be known."""
        partition = self.order.create_partition(len(self.reader), world_size)
        if self.is_endless and not partition.lengths.all():
            raise ValueError(f"{len(self.reader)} rows leave one of {world_size} rank(s) nothing to repeat")
        shard = RankShard(partition, rank, epoch_state, self.repeat_spec)
        if self.rejects_duplicates:
            reject_duplicates(shard.start_partition)
        return shard

    def get_row_limit(self, rank: int, world_size: int) -> int | None:
        """Return the row count of `rank` in a `take` that follows `repeat`."""
        return None if self.repeat_spec.take is None else self.count_rank_rows(self.repeat_spec.take, rank, world_size)

    def count_rank_rows(self, row_count: int, rank: int, world_size: int) -> int:
        """Return the part of `rank` in the `row_count` of a `take` or `skip` that follows `repeat`."""
        partition = self.order.create_partition(row_count, world_size)
        return int(replace(partition, max_per_rank=None).lengths[rank])

    def iter_batch_schedules(self, shard: RankShard) -> Iterator[tuple[int, BatchSchedule]]:
        """Yield the start index and the schedule of each segment of `shard` that is batched separately."""
        assert self.batching is not None
        segments = shard.iter_epochs() if self.is_batched_per_epoch else [(0, shard.lengths)]
        for start, lengths in segments:
            schedule = BatchSchedule.from_lengths(lengths, shard.rank, self.batching.size, self.batching.drop_remainder)
            yield start, schedule

    def get_length(self) -> int:
        rank, world_size = self.order.rank_resolver.resolve_for_length()
        if self.repeat_spec.count is None and self.repeat_spec.take is None:
            raise TypeError("an endless stream has no len")
        if self.has_known_row_count:
            shard = self.create_shard(EpochState(), rank, world_size)
            if self.batching is None:
                return len(shard)
            return sum(len(schedule) for _, schedule in self.iter_batch_schedules(shard))
        row_count = self.get_row_limit(rank, world_size)
        if row_count is None:
            raise TypeError('a stream has no len after filter or flat_map, or with sharding="source"')
        if self.batching is None:
            return row_count
        return row_count // self.batching.size if self.batching.drop_remainder else -(-row_count // self.batching.size)

    def count_source_rows(self) -> int:
        return sum(len(reader) for reader in self.reader.iter_graph() if not reader.parents)

    def describe_rows(self) -> dict[str, Any]:
        """Return the row count, and a hash of the blocks if the order depends on them."""
        by_file = self.order.shuffle == "files"
        blocks_digest = None
        if self.order.shuffle and (by_file or self.reader.has_source_with(AccessPattern.BLOCKWISE)):
            blocks = self.reader.get_blocks(by_file)
            blocks_digest = hash_array(np.stack([blocks.sizes, blocks.files, blocks.sequential]))
        return {"rows": len(self.reader), "blocks": blocks_digest}

    def _has_no_remainder(self, order_version: int) -> bool:
        return self.rejects_duplicates and self.has_known_row_count and order_version > 1

    def get_identity(self, kind: str, order_version: int, sizes: dict[str, Any]) -> dict[str, Any]:
        """Return everything that determines the order, given the `sizes` that this kind of stream depends on."""
        identity = {
            "kind": kind,
            **sizes,
            "shuffle": self.order.shuffle,
            "seed": self.order.seed,
            "num_samples": self.order.num_samples,
            "remainder": None if self._has_no_remainder(order_version) else self.order.remainder or "wrap",
            "repeat": [self.repeat_spec.count, self.repeat_spec.skip, self.repeat_spec.take],
        }
        if order_version > 1:
            identity["fingerprint"] = self.reader.get_fingerprint()
        return identity
