"""Reading a file whose suffix may name a compression format."""

import bz2
import gzip
import lzma
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from io import BufferedIOBase
from pathlib import Path

from ..core.errors import DataError
from .files import open_file

_DECOMPRESSORS: dict[str, Callable[[BufferedIOBase], BufferedIOBase]] = {
    ".gz": lambda file: gzip.GzipFile(fileobj=file),
    ".bz2": bz2.BZ2File,
    ".xz": lzma.LZMAFile,  # type: ignore[dict-item]
}


def is_compressed(path: Path) -> bool:
    return path.suffix in _DECOMPRESSORS


@contextmanager
def open_decompressed_file(path: Path) -> Iterator[BufferedIOBase]:
    """Open `path` for binary reading, and decompress it if `is_compressed`. Reading corrupt data raises `DataError`."""
    with open_file(path) as file:
        if not is_compressed(path):
            yield file
            return
        try:
            with _DECOMPRESSORS[path.suffix](file) as decompressed_file:
                yield decompressed_file
        except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
            raise DataError(f"{path}: the {path.suffix} file is truncated or corrupt ({error})") from None
