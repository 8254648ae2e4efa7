"""Change detection for the files that a source parses once, when it is opened, and then serves from memory."""

from collections.abc import Iterable

from ..core.arrays import IndexArray
from .files import FileInfo
from .paths import PathLike


class FileChangeDetector:
    """Raises `DataError` on a read if one of `paths` has changed.

    Without `file_indices_by_row`, each read checks every file. Otherwise that holds, for each row, the indices in
    `paths` of the files that the row was parsed from. A read then checks the files of its rows, and one more in
    round-robin order, because a file that produced no row may produce one after a change.
    """

    def __init__(self, paths: Iterable[PathLike], file_indices_by_row: IndexArray | None = None) -> None:
        self._files = [FileInfo.from_path(path) for path in paths]
        self._file_indices_by_row = file_indices_by_row
        self._round_robin_index = 0
        self.paths = [file.path for file in self._files]

    def list_row_paths(self, rows: IndexArray) -> list[str]:
        """Return the paths that `rows` were parsed from."""
        if self._file_indices_by_row is None:
            return self.paths
        return [self.paths[index] for index in self._file_indices_by_row[rows].ravel().tolist()]

    def check_unchanged(self, rows: IndexArray) -> None:
        files_to_check = self._files
        if self._file_indices_by_row is not None:
            self._round_robin_index = (self._round_robin_index + 1) % len(self._files)
            file_indices = {self._round_robin_index, *self._file_indices_by_row[rows].ravel().tolist()}
            files_to_check = [self._files[index] for index in file_indices]
        for file in files_to_check:
            file.check_unchanged()
