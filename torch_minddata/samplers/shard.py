"""MindData's ShardSample as a rank-aware sampler."""

from collections.abc import Sequence, Sized
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from ..core.arguments import validate_integer
from ..core.arrays import IndexArray
from ..core.keys import derive_key, hash_array
from .base import DealtSampler, get_data_fingerprint
from .permutation import Permutation, PositionMap, keep_positions
from .rank_resolver import RankResolver
from .rank_shard import RankShard


class ShardSampler(DealtSampler):
    """Yields this rank's shard of the rows. The shuffle is computed per index, so it needs no list of all rows.

    Args:
        data: Anything with a length.
        shuffle: One permutation for all ranks, new in each epoch.
        seed: Must be the same on all ranks.
        rank, world_size, group: By default those of `torch.distributed`, else of torchrun's environment.
            `group` is a process group or a 1-D device mesh. `world_size=1` means all rows on any rank.
        indices: Sample from these rows only.
        fraction: `(num, den)`: keep that part of the rows, the same rows in every epoch.
        num_samples: The maximum number of samples on each rank.
        layout: `"strided"` assigns rows round-robin; `"block"` gives each rank a consecutive run.
        remainder: If the rows do not divide among the ranks: `"wrap"` repeats some, `"drop"` omits some, and
            `"keep"` yields each row exactly once. The default is `"wrap"` with `shuffle`, and an error without it.
        offset: The rank that is assigned a row first. It implies `remainder="keep"`.

    Example:
        >>> list(ShardSampler(range(10), shuffle=False, rank=2, world_size=4, remainder="wrap"))
        [2, 6, 0]
    """

    def __init__(
        self,
        data: Sized,
        *,
        shuffle: bool = True,
        seed: int = 0,
        rank: int | None = None,
        world_size: int | None = None,
        group: Any = None,
        indices: Sequence[int] | NDArray[Any] | torch.Tensor | None = None,
        fraction: tuple[int, int] | None = None,
        num_samples: int | None = None,
        layout: str = "strided",
        remainder: str | None = None,
        offset: int | None = None,
    ) -> None:
        if isinstance(data, torch.utils.data.IterableDataset):
            raise TypeError("a stream shards itself and takes no sampler; use its order keywords, or its .indexed()")
        self.dataset: Any = data
        self._row_count = len(data)
        self._indices = None if indices is None else _validate_indices(indices, self._row_count)
        self._candidate_count = self._row_count if self._indices is None else len(self._indices)
        self._digest = None if self._indices is None else hash_array(self._indices)
        self._fraction = None if fraction is None else _validate_fraction(fraction)
        if offset is not None and remainder not in (None, "keep"):
            raise ValueError(f'offset implies remainder="keep", not {remainder!r}')
        size = self._candidate_count
        if self._fraction is not None:
            numerator, denominator = self._fraction
            size = size * numerator // denominator
        super().__init__(
            size,
            shuffle=shuffle,
            seed=seed,
            rank_resolver=RankResolver(rank, world_size, group),
            remainder=remainder if offset is None else "keep",
            layout=layout,
            offset=0 if offset is None else validate_integer("offset", offset, 0, world_size),
            max_per_rank=None if num_samples is None else validate_integer("num_samples", num_samples, 1),
        )

    def _create_position_map(self, shard: RankShard, shared_key: int, iteration_key: int) -> PositionMap:
        position_maps: list[PositionMap] = [Permutation(self._size, shared_key) if self.shuffle else keep_positions]
        if self.shuffle and self._size < self._candidate_count:
            position_maps.append(Permutation(self._candidate_count, derive_key(self.seed, "fraction")))
        if self._indices is not None:
            position_maps.append(self._indices.__getitem__)

        def to_indices(positions: IndexArray) -> IndexArray:
            for position_map in position_maps:
                positions = position_map(positions)
            return positions

        return to_indices

    def _get_fingerprint(self) -> str | None:
        return self._fingerprint

    @cached_property
    def _fingerprint(self) -> str | None:
        return get_data_fingerprint(self.dataset)

    def _validate_iteration(self) -> None:
        if len(self.dataset) != self._row_count:
            raise RuntimeError(
                f"the data had {self._row_count} rows and now has {len(self.dataset)}; make a new sampler"
            )
        validate_integer("offset", self._offset, 0, self.num_replicas)
        super()._validate_iteration()

    def _get_settings(self) -> dict[str, Any]:
        return {
            "rows": self._row_count,
            "indices": self._digest,
            "fraction": None if self._fraction is None else list(self._fraction),
            "num_samples": self._max_per_rank,
            "offset": self._offset,
        }


def _validate_indices(indices: Any, row_count: int) -> IndexArray:
    array = np.asarray(indices)
    if array.ndim != 1 or (array.size and array.dtype.kind not in "iu"):
        raise TypeError(f"indices must be a flat sequence of row indices, not {indices!r:.80}")
    out_of_range = array[(array < -row_count) | (array >= row_count)]
    if len(out_of_range):
        raise IndexError(f"indices contains {out_of_range[0]}, but the data has {row_count} rows")
    return array.astype(np.int64) % max(row_count, 1)


def _validate_fraction(fraction: Any) -> tuple[int, int]:
    if not isinstance(fraction, Sequence) or len(fraction) != 2:
        raise TypeError(f"fraction must be a pair (num, den) such as (1, 10), not {fraction!r}")
    denominator = validate_integer("fraction's den", fraction[1], 1)
    numerator = validate_integer("fraction's num", fraction[0], 1, denominator)
    return numerator, denominator
