"""Pickling a NumPy memory map as a reference to its file."""

import mmap
import os
from typing import Any

import numpy as np
from numpy.typing import NDArray


def _find_root_map(value: Any) -> Any:
    """Return the `numpy.memmap` that mapped the memory of `value`, or None."""
    while isinstance(value, np.ndarray):
        if isinstance(value, np.memmap) and isinstance(value.base, mmap.mmap):
            return value
        value = value.base
    return None


def is_memory_mapped(value: Any) -> bool:
    """Return whether `value` is a `numpy.memmap` or a view of one."""
    return _find_root_map(value) is not None


class MappedArray:
    """A memory-mapped array whose pickle holds the path of its file, where NumPy's would hold all its data."""

    def __init__(self, array: NDArray[Any]) -> None:
        self.array = np.asarray(array)

    def __len__(self) -> int:
        return len(self.array)

    def __getitem__(self, index: Any) -> Any:
        return self.array[index]

    def __reduce__(self) -> tuple[Any, ...]:
        array = self.array
        root = _find_root_map(array)
        if root is None or not array.size or not _can_map_again(root):
            return MappedArray, (array,)
        offset = root.offset + array.ctypes.data - root.ctypes.data
        return _map_array, (os.fspath(root.filename), array.shape, array.dtype, offset, array.strides)


def _can_map_again(root: Any) -> bool:
    """Return whether the path of `root` still has its data. Edits of a copy-on-write map are not in the file."""
    if root.filename is None or root.mode == "c":
        return False
    return os.path.isfile(root.filename) and os.path.getsize(root.filename) == root.base.size()


def _map_array(path: str, shape: tuple[int, ...], dtype: Any, offset: int, strides: tuple[int, ...]) -> MappedArray:
    file_bytes = np.memmap(path, np.uint8, "r")
    return MappedArray(np.ndarray(shape, dtype, file_bytes, offset, strides))
