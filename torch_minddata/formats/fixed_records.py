"""Files of fixed-size records."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ..core.arrays import IndexArray
from ..core.errors import DataError
from ..storage.files import FileInfo
from ..storage.read_ahead import read_ahead


class FixedRecordFile:
    def __init__(self, path: Path, record_bytes: int, header_bytes: int = 0) -> None:
        self.file = FileInfo.from_path(path)
        self._record_bytes = record_bytes
        self._header_bytes = header_bytes
        data_bytes = max(0, self.file.size - header_bytes)
        self.count, trailing_bytes = divmod(data_bytes, record_bytes)
        if trailing_bytes:
            raise DataError(
                f"{path}: the file is truncated in record {self.count}: "
                f"its {data_bytes} data bytes are not a multiple of the record size {record_bytes}"
            )
        if not self.count:
            raise DataError(f"{path}: the file is empty")

    def map_records(self) -> NDArray[np.uint8]:
        """Return a read-only memory map of shape `(count, record_bytes)`. Use it for one batch only."""
        return np.ndarray((self.count, self._record_bytes), np.uint8, self.file.get_memory_map(), self._header_bytes)

    def read_ahead(self, record_indices: IndexArray) -> None:
        offsets = self._header_bytes + record_indices * self._record_bytes
        read_ahead(self.file.path, ((offset, self._record_bytes) for offset in offsets.tolist()))

    def map_record_suffixes(self, suffix_bytes: int) -> NDArray[np.void]:
        """Return the last `suffix_bytes` bytes of each record as one item, which NumPy gathers with a single copy."""
        offset = self._header_bytes + self._record_bytes - suffix_bytes
        strides = (self._record_bytes,)
        return np.ndarray(self.count, f"V{suffix_bytes}", self.file.get_memory_map(), offset, strides)
