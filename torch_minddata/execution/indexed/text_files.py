"""A reader of text files that scans each file only when one of its rows is needed."""

import numpy as np

from ...core.arrays import IndexArray
from .concat import ConcatReader
from .reader import ReadContext
from .text_table import BlockTextReader

_INDICES_PER_FILE = 1 << 40


class PerFileTextReader(ConcatReader):
    """Row `r` of file `f` has the index `f * 2**40 + r`, so no index depends on the row count of another file."""

    def __init__(self, source: BlockTextReader) -> None:
        self._source = source
        self._file_readers = source.split_by_file()
        super().__init__(list(self._file_readers))
        self._boundaries = np.arange(len(self.parents) + 1) * _INDICES_PER_FILE
        self.is_sequential = np.array([file.is_sequential for file in source.text_files])

    def estimate_file_bytes(self) -> IndexArray:
        return np.array([file.estimated_text_bytes for file in self._source.text_files])

    def get_block_edges(self, file_index: int) -> IndexArray:
        """Return the index of the first row of each of a file's blocks, followed by the index after its last row."""
        return self._file_readers[file_index].get_row_edges() + self._boundaries[file_index]

    def load_blocks(self, indices: IndexArray, context: ReadContext) -> None:
        context.clear_parent_contexts()  # or each file would keep its last window
        super().load_blocks(indices, context)

    def describe(self) -> str:
        return self._source.describe()
