"""The per-user disk cache, which all processes of a machine share. A cache failure is never an error."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
lazy import platformdirs
lazy from filelock import FileLock


def get_cache_directory() -> Path:
    """Return the cache directory, which may not exist yet. The environment is read on each call.

    On Linux it is `$XDG_CACHE_HOME/torch_minddata`, by default `~/.cache/torch_minddata`.
    """
    return platformdirs.user_cache_path("torch_minddata", appauthor=False)


class CacheEntry:
    """One array in the cache. Use it only inside the `lock_cache_entry` block that returned it."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def load_array(self) -> NDArray[Any] | None:
        """Return the stored array, or None if the entry is missing, unreadable or truncated."""
        try:
            return np.load(self._path)
        except OSError, ValueError, EOFError:
            return None

    def save_array(self, array: NDArray[Any]) -> None:
        """Replace the stored array, if the cache is writable."""
        with suppress(OSError):
            np.save(self._path, array)  # it need not be atomic, because a truncated entry fails to load


@contextmanager
def lock_cache_entry(key: str) -> Iterator[CacheEntry]:
    """Lock the entry `key`, such as `"blocks/<digest>"`, so that one process computes it while the others wait.

    If the cache is not writable, no lock is held, and each process computes the array itself.
    """
    path = get_cache_directory() / f"{key}.npy"
    with ExitStack() as stack:
        with suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            stack.enter_context(FileLock(path.with_suffix(".lock")))
        yield CacheEntry(path)
