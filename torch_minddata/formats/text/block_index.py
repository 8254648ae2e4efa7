"""The sparse index of a text file: the byte range and the record count of each block of records."""

import hashlib

import numpy as np

from ...core.arrays import IndexArray
from ...storage.cache import lock_cache_entry
from ...storage.paths import resolve_path
from .lines import RecordFormat
from .text_file import TextFile

# The order of a shuffled stream depends on its blocks, and stored states depend on that order.
BLOCK_BYTES = 1 << 16
BLOCK_ROWS = 512
BLOCK_FIELDS = 4096
_INDEX_VERSION = 1


def build_index(file: TextFile, record_format: RecordFormat) -> IndexArray:
    """Return an array of shape (3, blocks): the start offset, the stop offset and the record count of each block."""
    max_rows = max(1, min(BLOCK_ROWS, BLOCK_FIELDS // record_format.field_count))
    chunk_indexes = [np.empty((3, 0), np.int64)]
    for base_offset, records in file.scan(record_format):
        row_edges = _split_into_blocks(records.starts, max_rows)
        byte_edges = np.append(records.starts[row_edges[:-1]], records.end) + base_offset
        chunk_indexes.append(np.stack([byte_edges[:-1], byte_edges[1:], np.diff(row_edges)]))
    return np.concatenate(chunk_indexes, axis=1)


def _split_into_blocks(record_starts: IndexArray, max_rows: int) -> list[int]:
    """Return the index of the first record of each block, followed by the record count."""
    row_edges = [0]
    while row_edges[-1] < len(record_starts):
        first_row = row_edges[-1]
        first_row_past_byte_limit = int(record_starts.searchsorted(record_starts[first_row] + BLOCK_BYTES))
        row_edges.append(min(first_row + max_rows, first_row_past_byte_limit))
    return row_edges


def load_or_build_index(file: TextFile, record_format: RecordFormat) -> IndexArray:
    """Run `build_index` once per machine, or once per process if the cache is not writable."""
    # The key omits the file's version, so that the index of a changed file replaces the old one.
    key_parts = (_INDEX_VERSION, str(resolve_path(file.path)), file.encoding, record_format)
    digest = hashlib.sha256(ascii(key_parts).encode()).hexdigest()[:32]
    version_column = np.full((3, 1), file.version, np.int64)
    with lock_cache_entry(f"blocks/{digest}") as entry:
        stored = entry.load_array()
        if stored is not None and np.array_equal(stored[:, :1], version_column):
            return stored[:, 1:]
        index = build_index(file, record_format)
        entry.save_array(np.concatenate([version_column, index], axis=1))
        return index
