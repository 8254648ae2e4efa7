"""Reading one file for each row of a batch, on the thread pool."""

import os
import sys
from collections.abc import Callable
from functools import cache

import numpy as np
from numpy.typing import NDArray

from ..core.arrays import IndexArray
from ..core.process import get_num_parallel_workers
from ..core.threads import map_in_threads
from ..storage.files import read_file_as_array, read_file_prefix
from ..storage.read_ahead import is_page_cache_cold, read_ahead
lazy from ..kernels.cpu.file_reads import read_prefixes, read_whole_files

_HAS_FILE_KERNELS = sys.platform == "linux" and sys.maxsize > 1 << 32
_TASKS_PER_THREAD = 2  # files differ in size, so one task would leave some threads idle
_MIN_FILES_PER_TASK = 4
_MIN_PREFIXES_PER_TASK = 64
_TYPICAL_BATCH_BYTES = 1 << 23


@cache
def _raise_malloc_trim_threshold() -> None:
    """Allocate and free one large block, without touching it.

    glibc returns free memory to the system above twice the largest block that was freed so far (see mallopt(3)). If
    all blocks were the size of a file, each batch would fault its pages in again, which takes as long as reading them.
    """
    np.empty(_TYPICAL_BATCH_BYTES, np.uint8)


class FileBatch:
    """The files at `paths`.

    Kernels read them without the GIL. Python reads each file at which a kernel stops, so that an error is the usual
    `OSError` with the file's name, and it reads every file on systems for which there are no kernels.
    """

    def __init__(self, paths: list[str]) -> None:
        self.paths = paths
        self.encoded_paths = np.frombuffer(os.fsencode("\0".join(["", *paths, ""])), np.uint8)
        separator_offsets = (self.encoded_paths == 0).nonzero()[0]
        self.path_starts = separator_offsets[:-1] + 1
        # A NUL within a path would truncate it. Python raises an error for it.
        self._uses_kernels = _HAS_FILE_KERNELS and len(self.path_starts) == len(paths)

    def read_ahead(self) -> None:
        """Request all files from the disk at once, unless they are likely to be in the page cache."""
        if len(self.paths) > 1 and is_page_cache_cold():
            for path in self.paths:
                read_ahead(path)

    def read_contents(self) -> list[NDArray[np.uint8]]:
        """Return the bytes of each file, in an array of its own."""
        contents = [np.empty(0, np.uint8)] * len(self.paths)

        def read_with_kernel(rows: slice) -> int:
            files = read_whole_files(self.encoded_paths, self.path_starts[rows])
            contents[rows.start : rows.start + len(files)] = files
            return len(files)

        def read_with_python(position: int) -> None:
            contents[position] = read_file_as_array(self.paths[position])

        _raise_malloc_trim_threshold()
        self.read_ahead()
        self.read_rows(slice(0, len(self.paths)), read_with_kernel, read_with_python, _MIN_FILES_PER_TASK)
        return contents

    def read_prefixes(self, prefix_bytes: int) -> tuple[NDArray[np.uint8], IndexArray]:
        """Return the first `prefix_bytes` bytes of each file, undefined past its end, and each file's size."""
        prefixes = np.empty((len(self.paths), prefix_bytes), np.uint8)
        file_sizes = np.empty(len(self.paths), np.int64)

        def read_with_kernel(rows: slice) -> int:
            return read_prefixes(self.encoded_paths, self.path_starts[rows], prefixes[rows], file_sizes[rows])

        def read_with_python(position: int) -> None:
            file_sizes[position] = read_file_prefix(self.paths[position], prefixes[position].data)

        self.read_rows(slice(0, len(self.paths)), read_with_kernel, read_with_python, _MIN_PREFIXES_PER_TASK)
        return prefixes, file_sizes

    def read_rows(
        self,
        rows: slice,
        read_with_kernel: Callable[[slice], int],
        read_with_python: Callable[[int], None],
        min_task_rows: int,
    ) -> None:
        """Read the files of `rows`. `read_with_kernel` returns how many of its rows it read before it stopped."""
        row_count = rows.stop - rows.start
        task_count = row_count // min_task_rows
        task_count = min(task_count, _TASKS_PER_THREAD * get_num_parallel_workers()) if task_count > 1 else 1

        def run_task(task_index: int) -> None:
            position = rows.start + row_count * task_index // task_count
            stop = rows.start + row_count * (task_index + 1) // task_count
            while position < stop:
                if self._uses_kernels:
                    position += read_with_kernel(slice(position, stop))
                if position < stop:
                    read_with_python(position)
                    position += 1

        map_in_threads(run_task, task_count)
