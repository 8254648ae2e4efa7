"""A stream's order keywords, and the mapping from positions to row indices that they define."""

from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, TypedDict

import numpy as np

from ...core.arguments import validate_choice, validate_integer
from ...core.arrays import IndexArray
from ...samplers.base import REMAINDERS
from ...samplers.blocks import BlockOrder
from ...samplers.epoch_state import EpochState
from ...samplers.partition import RankPartition
from ...samplers.permutation import Permutation
from ...samplers.rank_resolver import RankResolver
from ...samplers.rank_shard import RankShard
from ..indexed.reader import AccessPattern, BatchReader
from ..indexed.scan import IndexMapper, MappedRows


class OrderKeywords(TypedDict, total=False):
    shuffle: bool | Literal["files"]
    seed: int
    rank: int | None
    world_size: int | None
    group: Any
    num_samples: int | None
    remainder: str | None


@dataclass(frozen=True)
class StreamOrder:
    shuffle: bool | str
    seed: int
    rank_resolver: RankResolver
    num_samples: int | None
    remainder: str | None

    @classmethod
    def from_keywords(cls, keywords: OrderKeywords) -> StreamOrder:
        if unknown := keywords.keys() - OrderKeywords.__annotations__.keys():
            raise TypeError(
                f"unknown argument {min(unknown)!r}; the order keywords are {', '.join(OrderKeywords.__annotations__)}"
            )
        shuffle = validate_choice("shuffle", keywords.get("shuffle", False), (False, True, "files"))
        num_samples = keywords.get("num_samples")
        remainder = keywords.get("remainder")
        return cls(
            shuffle if shuffle == "files" else bool(shuffle),
            validate_integer("seed", keywords.get("seed", 0)),
            RankResolver(keywords.get("rank"), keywords.get("world_size"), keywords.get("group")),
            None if num_samples is None else validate_integer("num_samples", num_samples, 1),
            None if remainder is None else validate_choice("remainder", remainder, REMAINDERS),
        )

    def create_partition(self, size: int, world_size: int = 1) -> RankPartition:
        """Return a partition with the block layout, so that each rank reads only a part of the files."""
        return RankPartition(size, world_size, "block", self.remainder or "wrap", max_per_rank=self.num_samples)


def create_keyed_mapper(
    reader: BatchReader, order: StreamOrder, partition: RankPartition, key: int, reshuffle_key: int | None = None
) -> IndexMapper:
    """Return the mapper from the positions of an epoch to row indices. The keys are `EpochState.derive_keys`'s."""
    by_file = order.shuffle == "files"
    if by_file or reader.has_source_with(AccessPattern.BLOCKWISE):
        return BlockOrder(reader.get_blocks(by_file), order.shuffle, key, reshuffle_key, partition.boundaries)
    if not order.shuffle:
        return lambda positions: (positions, [])
    permutation = Permutation(partition.size, key)
    return lambda positions: (permutation(partition.reshuffle(positions, reshuffle_key)), [])


def create_epoch_mapper(
    reader: BatchReader, order: StreamOrder, partition: RankPartition, epoch_state: EpochState, repeat_index: int
) -> IndexMapper:
    """`partition` is the one with which the iteration began."""
    shared_key, reshuffle_key = epoch_state.derive_keys(order.seed, partition.world_size, repeat_index)
    mapper = create_keyed_mapper(reader, order, partition, shared_key, reshuffle_key)
    if reshuffle_key is None or not order.shuffle or not epoch_state.resamples_all_rows:
        return mapper
    return lambda positions: mapper(partition.exchange_dropped(positions, reshuffle_key))


class ShardIndexMapper:
    """The `IndexMapper` from indices into a rank's shard to the dataset's row indices."""

    def __init__(self, reader: BatchReader, order: StreamOrder, shard: RankShard) -> None:
        self._shard = shard
        self._create_epoch_mapper = partial(
            create_epoch_mapper, reader, order, shard.initial_partition, shard.epoch_state
        )
        self._repeat_index = -1

    def __call__(self, shard_indices: IndexArray) -> MappedRows:
        chunks = []
        window_starts = []
        chunk_start = 0
        for repeat_index, positions in self._shard.iter_positions(shard_indices):
            if repeat_index != self._repeat_index:
                self._epoch_mapper = self._create_epoch_mapper(repeat_index)
                self._repeat_index = repeat_index
            indices, windows = self._epoch_mapper(positions)
            window_starts += [(chunk_start + offset, block_starts) for offset, block_starts in windows]
            chunks.append(indices)
            chunk_start += len(indices)
        return np.concatenate(chunks), window_starts
