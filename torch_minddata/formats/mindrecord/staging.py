"""The staging directory in which a set is written, and from which it is published atomically.

The commit point is the creation of the file `ready`. Without it, the directory's contents are discarded. With it,
readers open the files that are still in the directory, and the next writer finishes moving them out.
"""

import json
import os
import shutil
import weakref
from collections.abc import Iterable
from pathlib import Path
from typing import Any

lazy from filelock import FileLock, Timeout

from ...storage.files import read_file
from ...storage.paths import list_directory, path_exists

_SHARD_ID_DIGIT_COUNTS = range(4)


def _get_staging_directory(base_path: Path) -> Path:
    return base_path.with_name(f".{base_path.name}.writing")


def _read_stale_names(staging_directory: Path) -> list[str]:
    """Return the names of the data files that the published set deletes without a replacement."""
    return json.loads(read_file(staging_directory / "ready"))["stale"]


def resolve_published_path(path: Path) -> Path:
    """Return the current location of the data file `path`, which may still be in a staging directory."""
    for digit_count in _SHARD_ID_DIGIT_COUNTS:
        base_name = path.name[: len(path.name) - digit_count]
        if not base_name.strip("."):
            continue
        staging_directory = _get_staging_directory(path.with_name(base_name))
        if path_exists(staging_directory / "ready"):
            staged_path = staging_directory / "files" / path.name
            if path.name in _read_stale_names(staging_directory) or path_exists(staged_path):
                return staged_path
    return path


class StagingArea:
    """The locked staging directory of the set at `base_path`. `close()` unlocks it and discards unpublished files."""

    def __init__(self, base_path: Path) -> None:
        self._directory = _get_staging_directory(base_path)
        self.scratch_directory = self._directory / "scratch"
        self.output_directory = self._directory / "files"
        self._directory.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self._directory / "lock", thread_local=False)
        try:
            lock.acquire(timeout=0)
        except Timeout:
            message = f"another writer is writing {base_path}; with several ranks, write on only one"
            raise FileExistsError(message) from None
        self.close = weakref.finalize(self, _release_directory, self._directory, lock, os.getpid())
        _move_published_files(self._directory)
        for directory in (self.scratch_directory, self.output_directory):
            shutil.rmtree(directory, ignore_errors=True)
            directory.mkdir()

    def publish(self, replaced_paths: Iterable[Path]) -> None:
        """Replace the data files at `replaced_paths` with the contents of `output_directory`."""
        replaced_names = {path.name for path in replaced_paths}
        output_names = list_directory(self.output_directory)
        output_paths = [self.output_directory / name for name in output_names]
        manifest_path = self.scratch_directory / "ready"
        manifest_path.write_text(json.dumps({"stale": sorted(replaced_names.difference(output_names))}))
        if replaced_names:  # without a sync, a power failure could lose both the old and the new files
            for path in [*output_paths, manifest_path]:
                with open(path, "rb+") as file:
                    os.fsync(file.fileno())
        for path in output_paths:
            target_path = self._directory.parent / path.name
            if path_exists(target_path):
                shutil.copymode(target_path, path)
        manifest_path.replace(self._directory / "ready")
        _move_published_files(self._directory)


def _move_published_files(staging_directory: Path) -> None:
    if not path_exists(staging_directory / "ready"):
        return
    target_directory = staging_directory.parent
    for stale_name in _read_stale_names(staging_directory):
        for name in (f"{stale_name}.db", stale_name):
            (target_directory / Path(name).name).unlink(missing_ok=True)
    output_directory = staging_directory / "files"
    for name in sorted(list_directory(output_directory), reverse=True):  # each index before its data file
        (output_directory / name).replace(target_directory / name)
    (staging_directory / "ready").unlink()


def _release_directory(staging_directory: Path, lock: Any, writer_pid: int) -> None:
    if os.getpid() == writer_pid:
        if not path_exists(staging_directory / "ready"):
            shutil.rmtree(staging_directory, ignore_errors=True)
        lock.release()
