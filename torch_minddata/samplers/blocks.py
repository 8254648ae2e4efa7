"""The order of a stream: blocks of consecutive rows are permuted, and rows are shuffled within a window of blocks."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..core.arrays import IndexArray, concat_ranges, find_equal_runs
from ..core.keys import derive_key
from .permutation import make_permutation

# Stored states depend on these two.
_SHUFFLE_WINDOW_BLOCKS = 512  # the window size with `shuffle=True`
INTERLEAVED_FILES = 8  # compressed files that are read concurrently
_READ_AHEAD_BLOCKS = 16  # the window size if rows are not shuffled


@dataclass(frozen=True)
class Blocks:
    """The runs of consecutive rows that make up a dataset.

    Each block has a row count, a file index, and a flag for whether it must be read after its file's earlier blocks.
    """

    sizes: IndexArray
    files: IndexArray
    sequential: NDArray[np.bool_]

    @classmethod
    def from_row_counts(cls, rows_per_file: IndexArray, block_rows: int = 512) -> Blocks:
        """Return the blocks of files that allow random access."""
        block_counts = -(-rows_per_file // block_rows)
        is_nonempty = block_counts > 0
        last_blocks = block_counts.cumsum()[is_nonempty] - 1
        sizes = np.full(block_counts.sum(), block_rows)
        sizes[last_blocks] = (rows_per_file[is_nonempty] - 1) % block_rows + 1
        files = np.arange(len(block_counts)).repeat(block_counts)
        return cls(sizes, files, np.zeros(len(sizes), np.bool_))

    @classmethod
    def concat(cls, parts: Sequence[Blocks]) -> Blocks:
        file_offsets = np.cumsum([0, *(part.files.max(initial=0) + 1 for part in parts)])
        return cls(
            np.concatenate([part.sizes for part in parts]),
            np.concatenate([part.files + offset for part, offset in zip(parts, file_offsets, strict=False)]),
            np.concatenate([part.sequential for part in parts]),
        )

    @property
    def edges(self) -> IndexArray:
        return np.concatenate([[0], self.sizes.cumsum()])

    def resize(self, edges: IndexArray) -> Blocks:
        """Return the blocks of a subset of the rows, given the offset of each block edge in that subset."""
        sizes = np.diff(edges)
        is_nonempty = sizes > 0
        return Blocks(sizes[is_nonempty], self.files[is_nonempty], self.sequential[is_nonempty])


class BlockOrder:
    """Maps the positions of an epoch to row indices, one window of blocks at a time.

    `shuffle` is True, False or "files". With `reshuffle_key`, the positions between consecutive `shard_boundaries` are
    permuted among themselves, so that a rank reads the same rows as without it.
    """

    def __init__(
        self, blocks: Blocks, shuffle: bool | str, key: int, reshuffle_key: int | None, shard_boundaries: IndexArray
    ) -> None:
        self._blocks = blocks
        self._shuffle = shuffle
        self._key = key
        self._reshuffle_key = reshuffle_key
        self._shard_boundaries = shard_boundaries
        self._block_starts = blocks.edges[:-1]
        self._window_size = _SHUFFLE_WINDOW_BLOCKS if shuffle is True else _READ_AHEAD_BLOCKS
        self._block_order = self._shuffle_blocks(np.arange(len(blocks.sizes)), key)
        if reshuffle_key is not None:
            self._reshuffle_blocks_within_shards(reshuffle_key)
        self._window_edges = self._compute_window_edges()
        self._window_index = -1
        self._window_rows = self._block_starts

    def _shuffle_blocks(self, block_ids: IndexArray, key: int) -> IndexArray:
        """Shuffle the ascending `block_ids`. The blocks of a file that is read sequentially keep their order."""
        if not self._shuffle or not len(block_ids):
            return block_ids
        files = self._blocks.files[block_ids]
        # A run is the unit of the permutation: all blocks of a file, or a single block that allows random access.
        is_run_start = np.concatenate([[True], files[1:] != files[:-1]])
        if self._shuffle is True:
            is_run_start |= ~self._blocks.sequential[block_ids]
        run_ids = is_run_start.cumsum() - 1
        run_count = int(run_ids[-1]) + 1
        run_positions = make_permutation(run_count, derive_key(key, "blocks"))[run_ids]
        if self._shuffle == "files":
            return block_ids[run_positions.argsort(kind="stable")]
        offsets_in_run = np.arange(len(block_ids)) - is_run_start.nonzero()[0][run_ids]
        fractions_of_run = (offsets_in_run + 0.5) / np.bincount(run_ids)[run_ids]
        interleave_groups = run_positions // INTERLEAVED_FILES
        return block_ids[np.lexsort((run_positions, fractions_of_run, interleave_groups))]

    def _reshuffle_blocks_within_shards(self, key: int) -> None:
        """For each shard, shuffle the blocks of the windows that lie entirely inside it."""
        window_edges = self._compute_window_edges()
        for start, stop in itertools.pairwise(self._shard_boundaries):
            start_window = window_edges.searchsorted(start)
            stop_window = window_edges.searchsorted(stop, "right") - 1
            interior = slice(start_window * self._window_size, stop_window * self._window_size)
            self._block_order[interior] = self._shuffle_blocks(np.sort(self._block_order[interior]), key)

    def _compute_window_edges(self) -> IndexArray:
        block_edges = np.concatenate([[0], self._blocks.sizes[self._block_order].cumsum()])
        return np.append(block_edges[: -1 : self._window_size], block_edges[-1])

    def _get_window_blocks(self, window_index: int) -> IndexArray:
        start = window_index * self._window_size
        return self._block_order[start : start + self._window_size]

    def _compute_window_rows(self, window_index: int) -> IndexArray:
        block_ids = self._get_window_blocks(window_index)
        indices = concat_ranges(self._block_starts[block_ids], self._blocks.sizes[block_ids])
        if self._shuffle is not True:
            return indices
        indices = indices[make_permutation(len(indices), derive_key(self._key, window_index))]
        if self._reshuffle_key is not None:
            boundaries = np.clip(self._shard_boundaries - self._window_edges[window_index], 0, len(indices))
            for start, stop in itertools.pairwise(np.unique(boundaries).tolist()):
                permutation = make_permutation(stop - start, derive_key(self._reshuffle_key, window_index))
                indices[start:stop] = indices[start:stop][permutation]
        return indices

    def _find_windows(self, positions: IndexArray) -> IndexArray:
        """Return the window of each position. Positions span few windows, so only the edges of those are searched."""
        if not len(positions):
            return positions
        first_edge, stop_edge = self._window_edges.searchsorted([positions.min(), positions.max()], "right")
        return self._window_edges[first_edge:stop_edge].searchsorted(positions, "right") + (first_edge - 1)

    def __call__(self, positions: IndexArray) -> tuple[IndexArray, list[tuple[int, IndexArray]]]:
        """Return the row indices, and each offset at which a new window starts, with the first row of its blocks."""
        window_indices = self._find_windows(positions)
        indices = np.empty_like(positions)
        window_starts = []
        for run in find_equal_runs(window_indices):
            window_index = int(window_indices[run.start])
            if window_index != self._window_index:
                self._window_rows = self._compute_window_rows(window_index)
                self._window_index = window_index
                window_starts.append((run.start, self._block_starts[self._get_window_blocks(window_index)]))
            indices[run] = self._window_rows[positions[run] - self._window_edges[window_index]]
        return indices, window_starts
