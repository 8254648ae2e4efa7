"""Which source rows make up each chunk of an epoch. Stored states depend on the constants and orders here."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property

import numpy as np

from ...core.arrays import IndexArray, concat_ranges
from ...core.keys import derive_key
from ...samplers.blocks import INTERLEAVED_FILES
from ...samplers.permutation import hash_to_uniform, make_permutation
from ..indexed.derived import UnaryReader
from ..indexed.reader import BatchReader
from ..indexed.scan import MappedRows
from ..indexed.select import SelectReader
from ..indexed.text_files import PerFileTextReader
from ..indexed.text_table import BlockTextReader
from .chunk_queue import get_part_bounds
from .order import StreamOrder, create_keyed_mapper

# From a chunk's index to its rows. It may keep the window of blocks of the previous call.
type ChunkMapper = Callable[[int], MappedRows]

_MIN_CHUNK_COUNT = 64
_MAX_CHUNK_COUNT = 1 << 16  # it takes precedence over `_MAX_CHUNK_ROWS`
_MAX_CHUNK_ROWS = 4096

_MIN_PIECE_BYTES = 1 << 17
_MAX_PIECE_COUNT = 1 << 20
_SHUFFLE_WINDOW_BYTES = 1 << 24
_ORDERED_WINDOW_BYTES = 1 << 20


class ChunkLayout(ABC):
    """`reader` is the pipeline that the indices of a chunk refer to."""

    reader: BatchReader
    chunk_count: int

    @abstractmethod
    def describe(self) -> dict[str, int]:
        """Return the sizes that define the chunks."""

    @abstractmethod
    def create_mapper(self, key: int) -> ChunkMapper: ...


class _RowChunks(ChunkLayout):
    """A chunk is a run of positions in the order that the source has as a stream of known length."""

    def __init__(self, reader: BatchReader, order: StreamOrder) -> None:
        self.reader = reader
        self._order = order
        self._row_count = row_count = len(reader)
        preferred_size = min(row_count // _MIN_CHUNK_COUNT, _MAX_CHUNK_ROWS)
        self._chunk_size = max(1, preferred_size, -(-row_count // _MAX_CHUNK_COUNT))
        self.chunk_count = -(-row_count // self._chunk_size)

    def describe(self) -> dict[str, int]:
        return {"rows": self._row_count, "chunk_rows": self._chunk_size}

    def create_mapper(self, key: int) -> ChunkMapper:
        index_mapper = create_keyed_mapper(self.reader, self._order, self._order.create_partition(self._row_count), key)

        def map_chunk(chunk_index: int) -> MappedRows:
            start = chunk_index * self._chunk_size
            return index_mapper(np.arange(start, min(start + self._chunk_size, self._row_count)))

        return map_chunk


class _FileChunks(ChunkLayout):
    """Chunks that the sizes of text files define, so that a file is scanned only when a chunk has rows of it.

    Each file is divided into pieces of whole blocks. A window is a run of pieces in the epoch's order, whose rows are
    mixed if `shuffle` is True, and a chunk is an equal share of a window's rows.
    """

    def __init__(self, reader: BatchReader, source: PerFileTextReader, shuffle: bool | str) -> None:
        self.reader = reader
        self._source = source
        self._shuffle = shuffle
        file_bytes = source.estimate_file_bytes()
        self._piece_bytes = max(_MIN_PIECE_BYTES, int(file_bytes.sum()) // _MAX_PIECE_COUNT)
        self._piece_counts = np.maximum(1, -(-file_bytes // self._piece_bytes))
        piece_count = int(self._piece_counts.sum())
        if shuffle is True:
            # The first window needs only some of the files, however small they are.
            window_file_count = max(INTERLEAVED_FILES, len(file_bytes) // INTERLEAVED_FILES)
            max_pieces = max(INTERLEAVED_FILES, _SHUFFLE_WINDOW_BYTES // self._piece_bytes)
            preferred_pieces = -(-piece_count * window_file_count // len(file_bytes))
        else:
            max_pieces = _ORDERED_WINDOW_BYTES // self._piece_bytes
            preferred_pieces = piece_count // _MIN_CHUNK_COUNT
        self._window_count = -(-piece_count // max(1, min(preferred_pieces, max_pieces)))
        self._chunks_per_window = -(-_MIN_CHUNK_COUNT // self._window_count)
        self.chunk_count = self._window_count * self._chunks_per_window

    def describe(self) -> dict[str, int]:
        return {"piece_bytes": self._piece_bytes, "windows": self._window_count, "chunks": self.chunk_count}

    @cached_property
    def _pieces(self) -> tuple[IndexArray, IndexArray]:
        """The file of each piece, and the piece's index in that file."""
        counts = self._piece_counts
        return np.arange(len(counts)).repeat(counts), concat_ranges(np.zeros_like(counts), counts)

    def _order_pieces(self, key: int) -> IndexArray:
        files, indices_in_file = self._pieces
        piece_ids = np.arange(len(files))
        if not self._shuffle:
            return piece_ids
        file_positions = make_permutation(len(self._piece_counts), derive_key(key, "files"))[files]
        if self._shuffle == "files":
            return file_positions.argsort(kind="stable")
        # The files of a group are interleaved. One that can only be read forwards keeps its pieces in order.
        forward_fractions = (indices_in_file + 0.5) / self._piece_counts[files]
        fractions = np.where(self._source.is_sequential[files], forward_fractions, hash_to_uniform(piece_ids, key))
        return np.lexsort((fractions, file_positions // INTERLEAVED_FILES))

    def _list_window_blocks(self, piece_ids: IndexArray) -> tuple[IndexArray, IndexArray]:
        """Return the first row and the row count of each block of these pieces."""
        files, indices_in_file = self._pieces
        starts = []
        sizes = []
        for file_index, piece_index in zip(files[piece_ids].tolist(), indices_in_file[piece_ids].tolist(), strict=True):
            edges = self._source.get_block_edges(file_index)
            first, last = get_part_bounds(len(edges) - 1, piece_index, int(self._piece_counts[file_index]))
            starts.append(edges[first:last])
            sizes.append(np.diff(edges[first : last + 1]))
        return np.concatenate(starts), np.concatenate(sizes)

    def create_mapper(self, key: int) -> ChunkMapper:
        piece_order = self._order_pieces(key)
        loaded_window = -1
        window_rows = piece_order

        def map_chunk(chunk_index: int) -> MappedRows:
            nonlocal loaded_window, window_rows
            window_index, part_index = divmod(chunk_index, self._chunks_per_window)
            window_starts = []
            if window_index != loaded_window:
                pieces = slice(*get_part_bounds(len(piece_order), window_index, self._window_count))
                block_starts, block_sizes = self._list_window_blocks(piece_order[pieces])
                window_rows = concat_ranges(block_starts, block_sizes)
                if self._shuffle is True:
                    window_rows = window_rows[make_permutation(len(window_rows), derive_key(key, window_index))]
                window_starts.append((0, block_starts))
            rows = window_rows[slice(*get_part_bounds(len(window_rows), part_index, self._chunks_per_window))]
            loaded_window = window_index if len(rows) else -1  # only a read loads the window
            return rows, window_starts

        return map_chunk


def create_chunk_layout(reader: BatchReader, order: StreamOrder) -> ChunkLayout:
    operations = []
    source = reader
    while isinstance(source, UnaryReader) and not isinstance(source, SelectReader):
        operations.append(source)
        source = source.parent
    if not isinstance(source, BlockTextReader):
        return _RowChunks(reader, order)
    reader = per_file_source = PerFileTextReader(source)
    for operation in reversed(operations):
        reader = operation.with_parents([reader])
    return _FileChunks(reader, per_file_source, order.shuffle)
