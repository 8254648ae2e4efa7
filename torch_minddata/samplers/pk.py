"""K rows from each class, for metric learning."""

from typing import Any

import numpy as np
import torch

from ..core.arguments import validate_integer
from ..core.arrays import IndexArray
from ..core.keys import derive_key, hash_array
from .base import DealtSampler
from .permutation import PositionMap, hash64, make_permutation
from .rank_resolver import RankResolver
from .rank_shard import RankShard

_LABELS_PER_READ = 1 << 12


class PKSampler(DealtSampler):
    """Yields `num_val` rows of one class, then of the next, for every class: a batch of `P * num_val` has `P` classes.

    Whole classes are partitioned across ranks. The rows of a class are resampled in each iteration, and repeat only in
    a class with fewer than `num_val` rows. Rows with a negative label are omitted.

    Args:
        data: A dataset with `targets`, or the labels themselves.
        num_val: The number of rows per class.
        shuffle: Whether classes come in a random order, or ascending.
        class_column: Read the labels from this column of a `torch_minddata` dataset. No other column is read.
        seed, rank, world_size, group, remainder: As on `ShardSampler`; `remainder` applies to classes.

    Example:
        >>> labels = [0, 0, 0, 1, 1, 2]
        >>> [labels[row] for row in PKSampler(labels, 2, shuffle=False)]
        [0, 0, 1, 1, 2, 2]
    """

    def __init__(
        self,
        data: Any,
        num_val: int,
        *,
        shuffle: bool = True,
        class_column: str | None = None,
        seed: int = 0,
        rank: int | None = None,
        world_size: int | None = None,
        group: Any = None,
        remainder: str | None = None,
    ) -> None:
        self._group_size = validate_integer("num_val", num_val, 1)
        labels = np.asarray(_read_labels(data, class_column))
        if labels.ndim != 1 or labels.dtype.kind not in "biuU":
            raise TypeError(f"labels must be one integer or string for each row, not {labels.dtype} {labels.shape}")
        self._row_count = len(labels)
        self._labeled_indices = np.arange(len(labels)) if labels.dtype.kind == "U" else (labels >= 0).nonzero()[0]
        _, self._class_ids, self._class_sizes = np.unique(
            labels[self._labeled_indices], return_inverse=True, return_counts=True
        )
        if not len(self._labeled_indices):
            raise ValueError("no row has a label")
        self._digest = hash_array(np.stack([self._labeled_indices, self._class_ids]))
        class_count = len(self._class_sizes)
        rank_resolver = RankResolver(rank, world_size, group)
        super().__init__(class_count, shuffle=shuffle, seed=seed, rank_resolver=rank_resolver, remainder=remainder)

    def _create_position_map(self, shard: RankShard, shared_key: int, iteration_key: int) -> PositionMap:
        class_order = make_permutation(self._size, shared_key) if self.shuffle else np.arange(self._size)
        tie_breakers = hash64(self._labeled_indices, derive_key(iteration_key, "members"))
        indices_by_class = self._labeled_indices[np.lexsort((tie_breakers, self._class_ids))]
        class_starts = self._class_sizes.cumsum() - self._class_sizes

        def to_indices(positions: IndexArray) -> IndexArray:
            class_ids = class_order[positions // self._group_size]
            offsets_in_class = positions % self._group_size % self._class_sizes[class_ids]
            return indices_by_class[class_starts[class_ids] + offsets_in_class]

        return to_indices

    def _get_settings(self) -> dict[str, Any]:
        return {"rows": self._row_count, "labels": self._digest, "num_val": self._group_size}


def _read_labels(data: Any, class_column: str | None) -> Any:
    if class_column is None:
        return data.targets if isinstance(data, torch.utils.data.Dataset) else data  # type: ignore[attr-defined]
    if not hasattr(data, "tuples"):
        raise TypeError(
            f"class_column needs a torch_minddata dataset, not {type(data).__name__}; pass the labels themselves"
        )
    labels = data.tuples(class_column)
    chunks = [labels[start : start + _LABELS_PER_READ][0] for start in range(0, len(data), _LABELS_PER_READ)]
    return np.concatenate(chunks)
