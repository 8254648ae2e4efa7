"""The interface of a stream's nodes, and the nodes that transform the batches of another one.

A node holds no progress. Its iterators do, and each batch carries the position at which to continue after it.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ...columns.record_batch import RecordBatch
from ...core.arrays import IndexArray
from ...samplers.epoch_state import EpochState
from ..indexed.derived import ColumnOperation
from ..random_state import call_for_indices

# Nested sequences of numbers, which only the node that created them interprets. None is the start of an iteration.
type Position = Any

MAX_EMPTY_EPOCHS = 100


@dataclass(frozen=True)
class ShardSpec:
    """The part of an iteration that one worker of one rank reads.

    A loader polls its workers round-robin, and takes `group_size` consecutive items from each: rows or, after `batch`,
    batches.
    """

    epoch_state: EpochState
    rank: int = 0
    world_size: int = 1
    worker_index: int = 0
    worker_count: int = 1
    group_size: int = 1


class StreamBatch(NamedTuple):
    """One or more rows.

    Attributes:
        indices: For each row, the index of the source row that it came from.
        repeat_index: The index of the rows' epoch within the iteration.
        get_position: Returns the position after the first `n` rows, for `n` from 1. It outlives the batch, so it must
            not refer to `rows`.
    """

    rows: RecordBatch
    indices: IndexArray
    repeat_index: int
    get_position: Callable[[int], Position]

    @property
    def row_count(self) -> int:
        return len(self.indices)

    def slice_rows(self, start: int, stop: int) -> StreamBatch:
        if start == 0 and stop >= len(self.indices):
            return self
        selection = slice(start, stop)
        get_position = partial(_get_shifted_position, self.get_position, start)
        return StreamBatch(self.rows.take_rows(selection), self.indices[selection], self.repeat_index, get_position)

    @classmethod
    def concat(cls, parts: Sequence[StreamBatch]) -> StreamBatch:
        if len(parts) == 1:
            return parts[0]
        rows = RecordBatch.concat([part.rows for part in parts])
        indices = np.concatenate([part.indices for part in parts])
        get_position = partial(_get_position_in_parts, [(part.row_count, part.get_position) for part in parts])
        return cls(rows, indices, parts[-1].repeat_index, get_position)


def _get_shifted_position(get_position: Callable[[int], Position], shift: int, row_count: int) -> Position:
    return get_position(shift + row_count)


def _get_position_in_parts(parts: list[tuple[int, Callable[[int], Position]]], row_count: int) -> Position:
    for part_row_count, get_position in parts:
        if row_count <= part_row_count:
            return get_position(row_count)
        row_count -= part_row_count
    raise IndexError(f"the batch ends {row_count} rows before this position")


class StreamNode(ABC):
    """A sequence of batches. A node may read from any number of others, and may split or merge their rows."""

    @abstractmethod
    def create_iterator(self, shard: ShardSpec, position: Position) -> Iterator[StreamBatch]:
        """Yield the batches of `shard` that come after `position`."""


def skip_rows(batches: Iterator[StreamBatch], row_count: int) -> Iterator[StreamBatch]:
    for batch in batches:
        if row_count < batch.row_count:
            yield batch.slice_rows(row_count, batch.row_count)
            break
        row_count -= batch.row_count
    yield from batches


@dataclass(frozen=True)
class LimitNode(StreamNode):
    """The first `row_count` rows after the position."""

    source: StreamNode
    row_count: int

    def create_iterator(self, shard: ShardSpec, position: Position) -> Iterator[StreamBatch]:
        remaining_count = self.row_count
        batches = self.source.create_iterator(shard, position)
        while remaining_count > 0 and (batch := next(batches, None)) is not None:
            yield batch.slice_rows(0, remaining_count)
            remaining_count -= batch.row_count


@dataclass(frozen=True)
class BatchNode(StreamNode):
    """Batches of `size` rows. With `per_epoch`, none of them spans two epochs."""

    source: StreamNode
    size: int
    drop_remainder: bool = False
    per_epoch: bool = False
    is_endless: bool = False

    def create_iterator(self, shard: ShardSpec, position: Position) -> Iterator[StreamBatch]:
        dropped_in_sequence = 0
        for parts in group_rows(self.source.create_iterator(shard, position), self.size, self.per_epoch):
            if not self.drop_remainder or sum(part.row_count for part in parts) == self.size:
                dropped_in_sequence = 0
                yield StreamBatch.concat(parts)
                continue
            dropped_in_sequence += 1
            if self.is_endless and dropped_in_sequence > MAX_EMPTY_EPOCHS:
                raise create_no_whole_batch_error(self.size)


def group_rows(batches: Iterator[StreamBatch], size: int, per_epoch: bool = False) -> Iterator[list[StreamBatch]]:
    """Yield the parts of each batch of `size` rows. The last one is short or, with `per_epoch`, that of each epoch."""
    parts: list[StreamBatch] = []
    missing_count = size
    for batch in batches:
        if parts and per_epoch and batch.repeat_index != parts[0].repeat_index:
            yield parts
            parts = []
            missing_count = size
        row_count = batch.row_count
        start = 0
        while start < row_count:
            stop = min(row_count, start + missing_count)
            parts.append(batch.slice_rows(start, stop))
            missing_count -= stop - start
            start = stop
            if not missing_count:
                yield parts
                parts = []
                missing_count = size
    if parts:
        yield parts


def create_no_whole_batch_error(batch_size: int) -> ValueError:
    return ValueError(f"an epoch has no whole batch of {batch_size} rows, so this repeat would yield nothing")


def apply_operations(batches: Iterator[StreamBatch], operations: Sequence[ColumnOperation]) -> Iterator[StreamBatch]:
    for batch in batches:
        rows = batch.rows
        for operation in operations:
            rows = call_for_indices(batch.indices, operation.apply, rows, batch.indices)
        yield StreamBatch(rows, batch.indices, batch.repeat_index, batch.get_position)
