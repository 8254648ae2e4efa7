"""A hash that identifies a set of files wherever they are stored."""

import hashlib
import os
import stat
from collections.abc import Iterable

from .paths import PathLike

_MAX_MEASURED_FILES = 4096  # each size costs a system call, which is slow on a network file system
_NO_SIZE = -1


def compute_files_fingerprint(files: Iterable[PathLike]) -> str:
    """Hash the files' names relative to their common directory, and their sizes. Stored states depend on the result."""
    paths = [os.fspath(file) for file in files]
    # The smallest and the largest path have the same common prefix as all paths.
    prefix_length = _measure_common_directory(min(paths, default=""), max(paths, default=""))
    names = "\0".join([path[prefix_length:] for path in paths])
    sizes = [_get_size(path) for path in _select_evenly(paths, _MAX_MEASURED_FILES)]
    text = f"{names.replace(os.sep, '/')}\0{sizes}"
    return hashlib.blake2b(text.encode("utf-8", "surrogatepass"), digest_size=8).hexdigest()


def _measure_common_directory(first: str, last: str) -> int:
    """Return the length of the common directory of two paths, including its final separator."""
    length = 0
    for first_part, last_part in zip(first.split(os.sep)[:-1], last.split(os.sep)[:-1], strict=False):
        if first_part != last_part:
            break
        length += len(first_part) + 1
    return length


def _select_evenly(paths: list[str], max_count: int) -> list[str]:
    if len(paths) <= max_count:
        return paths
    return [paths[step * (len(paths) - 1) // (max_count - 1)] for step in range(max_count)]


def _get_size(path: str) -> int:
    try:
        status = os.stat(path)
    except OSError:
        return _NO_SIZE
    return status.st_size if stat.S_ISREG(status.st_mode) else _NO_SIZE  # a directory's size differs in a copy
