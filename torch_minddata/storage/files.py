"""Reading files. They are opened lazily in each process, and must not change while a dataset uses them."""

import gzip
import hashlib
import os
from dataclasses import dataclass, field
from io import BufferedReader, FileIO
from typing import Self
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray
lazy import pyarrow

from ..core.errors import DataError
from .paths import PathLike

_MAX_MEMORY_MAPS = 1 << 14  # a quarter of Linux's limit for a process


@dataclass(frozen=True)
class FileInfo:
    """The path and the status of a file at the time when the dataset was opened.

    `changed_ns` and `inode` distinguish a replacement that has the same size and modification time, so a cache that is
    keyed by a `FileInfo` or by its `version` does not serve the previous content.
    """

    path: str
    size: int
    modified_ns: int
    changed_ns: int = field(kw_only=True)
    inode: int = field(kw_only=True)

    @classmethod
    def from_path(cls, path: PathLike) -> Self:
        status = os.stat(path)
        return cls(
            os.fspath(path), status.st_size, status.st_mtime_ns, changed_ns=status.st_ctime_ns, inode=status.st_ino
        )

    @property
    def version(self) -> int:
        """A signed 64-bit hash of the file's status, to store in a cache entry that is derived from its content."""
        status = (self.size, self.modified_ns, self.changed_ns, self.inode)
        return int.from_bytes(hashlib.blake2b(repr(status).encode(), digest_size=8).digest(), signed=True)

    def check_unchanged(self) -> None:
        """Raise `DataError` if the size or the modification time has changed.

        A stale index would return wrong rows, and reading the memory map of a truncated file would crash the process.
        The other fields are not compared: `chmod`, a new hard link or a remount changes them, but not the content.
        """
        status = os.stat(self.path)
        if (status.st_size, status.st_mtime_ns) != (self.size, self.modified_ns):
            raise DataError(f"{self.path}: the file has changed since the dataset was opened; open it again")

    def get_memory_map(self) -> memoryview:
        """Return the contents of the file. Call this for each batch, and keep no view of the result."""
        self.check_unchanged()
        view = _memory_maps.get(self)
        if view is None:
            if len(_memory_maps) >= _MAX_MEMORY_MAPS:
                _memory_maps.clear()
            # Unlike those of `mmap`, the memory maps of PyArrow hold no file descriptor.
            with pyarrow.memory_map(self.path) as file:
                view = memoryview(file.read_buffer()).cast("B")
            _memory_maps[self] = view
        return view

    def unmap(self) -> None:
        """Release the memory map. A deleted file occupies disk space for as long as it is mapped."""
        _memory_maps.pop(self, None)


_memory_maps: WeakKeyDictionary[FileInfo, memoryview] = WeakKeyDictionary()


def get_file_size(path: PathLike) -> int:
    return os.path.getsize(path)


def open_file(path: PathLike) -> BufferedReader:
    """Open `path` for buffered binary reading. The caller closes the result."""
    return open(path, "rb")


def open_unbuffered_file(path: PathLike) -> FileIO:
    """Like `open_file`, but each read fetches only the requested bytes. Use it for reads at scattered offsets."""
    return open(path, "rb", buffering=0)


def open_gzip_file(path: PathLike) -> gzip.GzipFile:
    """Like `open_file`, but the result decompresses the file.

    `gzip.open(open_file(path))` is no substitute, because closing it would leave the underlying file open.
    """
    return gzip.open(path)


def read_file(path: PathLike) -> bytes:
    with open_unbuffered_file(path) as file:
        return file.readall()


def read_file_as_array(path: PathLike) -> NDArray[np.uint8]:
    """Like `read_file`, but the result is writable, so that a tensor can share it."""
    return np.frombuffer(bytearray(read_file(path)), np.uint8)


def read_file_prefix(path: PathLike, prefix: memoryview) -> int:
    """Read as much of the start of the file as fits into `prefix`, and return the size of the file."""
    with open_file(path) as file:
        file.readinto(prefix)
        return os.fstat(file.fileno()).st_size
