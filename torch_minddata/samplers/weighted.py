"""Sampling rows in proportion to weights."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from ..core.arguments import validate_integer
from ..core.arrays import IndexArray
from ..core.keys import hash_array
from .base import DealtSampler
from .permutation import PositionMap, hash_to_uniform
from .rank_resolver import RankResolver
from .rank_shard import RankShard


class WeightedRandomSampler(DealtSampler):
    """Takes one weighted sample of the rows, and partitions it across ranks.

    Args:
        weights: One for each row. A row of weight 0 is never sampled.
        num_samples: The sample size over all ranks together. By default the number of rows, or without
            replacement the number of rows with a nonzero weight.
        replacement: Whether a row can be sampled more than once.
        seed, rank, world_size, group, remainder: As on `ShardSampler`.

    Example:
        >>> sorted(WeightedRandomSampler([0.0, 1.0, 0.0, 3.0], replacement=False))
        [1, 3]
    """

    def __init__(
        self,
        weights: Sequence[float] | NDArray[Any] | torch.Tensor,
        num_samples: int | None = None,
        replacement: bool = True,
        *,
        seed: int = 0,
        rank: int | None = None,
        world_size: int | None = None,
        group: Any = None,
        remainder: str | None = None,
    ) -> None:
        array = np.asarray(weights).astype(np.float64)
        if array.ndim != 1 or not np.isfinite(array).all() or (array < 0).any() or not array.any():
            raise ValueError("weights must be a flat sequence of finite numbers, none negative and not all 0")
        self._replacement = bool(replacement)
        self._row_count = len(array)
        self._digest = hash_array(array)
        array /= array.max()
        self._weights = array.cumsum() if replacement else array
        max_samples = None if replacement else int(np.count_nonzero(array))
        if num_samples is None:
            num_samples = max_samples or len(array)
        size = validate_integer("num_samples", num_samples, 1, max_samples)
        rank_resolver = RankResolver(rank, world_size, group)
        super().__init__(size, shuffle=True, seed=seed, rank_resolver=rank_resolver, remainder=remainder)

    def _create_position_map(self, shard: RankShard, shared_key: int, iteration_key: int) -> PositionMap:
        weights = self._weights
        if self._replacement:
            total_weight = weights[-1]
            return lambda positions: weights.searchsorted(
                hash_to_uniform(positions, iteration_key) * total_weight, "right"
            )
        indices = weights.nonzero()[0]
        indices = indices[self._sample_waiting_times(indices, shared_key).argsort(kind="stable")]
        if iteration_key != shared_key and shard.epoch_state.resamples_all_rows:
            # Each rank keeps its stride of the first iteration's order, and samples anew from all rows in it.
            ranks = np.arange(len(indices)) % shard.initial_partition.world_size
            order_by_rank = np.lexsort((self._sample_waiting_times(indices, iteration_key), ranks))
            indices[ranks.argsort(kind="stable")] = indices[order_by_rank]
        return indices.__getitem__

    def _sample_waiting_times(self, indices: IndexArray, key: int) -> NDArray[np.float64]:
        """Sorting these exponential variates is equivalent to successive sampling without replacement."""
        return -np.log1p(-hash_to_uniform(indices, key)) / self._weights[indices]

    def _get_settings(self) -> dict[str, Any]:
        return {
            "rows": self._row_count,
            "weights": self._digest,
            "num_samples": self._size,
            "replacement": self._replacement,
        }
