"""The base classes of the named corpora."""

from collections.abc import Collection, Container, Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from ...core.arguments import validate_choice
from ...core.arrays import IndexArray, as_read_only
from ...core.errors import DataError
from ...execution.indexed.reader import RowFiles
from ...storage.change_detector import FileChangeDetector
from ...storage.download import Archive, download_archives
from ...storage.paths import (
    PathLike,
    is_directory,
    list_directory,
    path_exists,
    require_path,
    scan_directory,
    to_absolute_path,
)
from .column_readers import ColumnReader, NumberReader
from .file_readers import FileReader, ImageFileReader
from .source import Source


def resolve_choice[T](name: str, value: T | None, choices: Collection[T]) -> T:
    """Validate `value`. None selects the first choice, which is the default."""
    return next(iter(choices)) if value is None else validate_choice(name, value, choices)


def resolve_splits(usage: str | None, splits: Sequence[str], all_splits: Sequence[str] | None = None) -> list[str]:
    """Return the splits that `usage` names. The first is the default, and "all" means `all_splits` or else `splits`."""
    usage = resolve_choice("usage", usage, (*splits, "all"))
    return list(all_splits or splits) if usage == "all" else [usage]


class DirectorySource(Source):
    """A source that finds its corpus directory within `dataset_dir`.

    `directory_names` are the usual relative paths of that directory. A download goes to the first.
    """

    layout: ClassVar[str]
    directory_names: tuple[str, ...] = ()
    _root: Path

    def _find_root(self, dataset_dir: PathLike, archives: Sequence[Archive] = (), download: bool = False) -> Path:
        """Set and return the corpus directory, with `download` after fetching any of `archives` that it lacks."""
        given = to_absolute_path("dataset_dir", dataset_dir)
        candidates = self._list_root_candidates(given)
        existing = [candidate for candidate in candidates if is_directory(candidate)]
        child_names = sorted({directory.name for directory in existing if directory.parent == given})
        if len(child_names) > 1:
            raise ValueError(f"{given} holds {' and '.join(child_names)}; give one of them")
        root = existing[0] if existing else given
        if validate_choice("download", download, (True, False)) and archives:
            has_archive_files = any(path_exists(given / archive.marker_path) for archive in archives)
            if root == given and given not in candidates and not has_archive_files:
                root = candidates[0]
            download_archives(root, archives, self.layout)
        self._root = require_path(root, self.layout)
        return root

    def _list_root_candidates(self, given: Path) -> list[Path]:
        candidates = [given / name for name in self.directory_names]
        for name in self.directory_names:  # `given` may be one of the directories along that path
            parts = name.split("/")
            candidates += [
                given.joinpath(*parts[depth + 1 :]) for depth, part in enumerate(parts) if part == given.name
            ]
        return candidates

    def _require_path(self, *names: str) -> Path:
        """Return the first of these paths within the corpus that exists."""
        paths = [self._root / name for name in names]
        return require_path(next(filter(path_exists, paths), paths[0]), self.layout)

    def _require_paths(self, paths: Iterable[str]) -> None:
        """Require many files in few directories, by listing those: that is much faster than testing each file."""
        listings: dict[str, set[str]] = {}
        for path in paths:
            directory, _, name = path.rpartition("/")
            if directory not in listings:
                listings[directory] = set(list_directory(self._require_path(directory)))
            if name not in listings[directory]:
                self._require_path(path)

    def _list_directory(self, directory: str) -> tuple[list[str], list[str]]:
        """Return the sorted names of the files and of the subdirectories in `directory`, without hidden ones."""
        listing = scan_directory(self._require_path(directory))
        return _sort_visible_names(listing.file_names), _sort_visible_names(listing.subdirectory_names)

    def _list_files(self, directory: str = "", suffix: str = "") -> list[str]:
        return [name for name in self._list_directory(directory)[0] if name.endswith(suffix)]

    def _list_subdirectories(self, directory: str = "") -> list[str]:
        return self._list_directory(directory)[1]

    def _set_repr_arguments(self, **arguments: Any) -> None:
        keywords = (f"{name}={value!r}" for name, value in arguments.items() if value is not None)
        self._repr_arguments = ", ".join([repr(str(self._root)), *keywords])


def _sort_visible_names(names: list[str]) -> list[str]:
    return sorted([name for name in names if name[0] != "." and name != "__MACOSX"])


class Corpus(DirectorySource):
    """A corpus that is defined by one `ColumnReader` for each column."""

    _readers: Mapping[str, ColumnReader]
    # A named corpus's images keep their stored orientation. False is for a source of a user's own files.
    _is_named_corpus: ClassVar[bool] = True

    def _define_columns(
        self,
        readers: Mapping[str, ColumnReader],
        list_paths: Iterable[PathLike] = (),
        list_indices: Any = None,
        **repr_arguments: Any,
    ) -> None:
        """Set the columns. `list_paths` are the files that were parsed to find the rows.

        If there are many of those, `list_indices` tells which of them gave each row, as in `FileChangeDetector`.
        """
        self._readers = readers
        list_indices = None if list_indices is None else np.asarray(list_indices, np.int64)
        self._change_detector = FileChangeDetector(list_paths, list_indices)
        self._set_repr_arguments(**repr_arguments)
        for reader in readers.values():
            if isinstance(reader, ImageFileReader):
                reader.is_named_corpus = self._is_named_corpus
        fields = {name: reader.field for name, reader in readers.items()}
        self._fields = None if any(field.dtype is object for field in fields.values()) else fields
        if not len(self):
            raise DataError(f"{self._root}: there are no rows. Expected layout: {self.layout}")
        label_reader = readers.get(self.label_column or "")
        if isinstance(label_reader, NumberReader) and label_reader.values.ndim == 1:
            self.targets = as_read_only(label_reader.values)

    def _encode_class_names(self, classes: Sequence[str], labels: Iterable[str]) -> None:
        """Set `classes` and `targets` for a corpus whose labels are class names."""
        self.classes = list(classes)
        self.targets = as_read_only(np.array([self.class_to_idx[label] for label in labels], np.int64))

    def __len__(self) -> int:
        return len(next(iter(self._readers.values())))

    def _read_columns(self, indices: IndexArray, column_names: Container[str]) -> dict[str, Any]:
        self._change_detector.check_unchanged(indices)
        return {name: reader.take(indices) for name, reader in self._readers.items() if name in column_names}

    def locate(self, row: int) -> str:
        for reader in self._readers.values():
            if location := reader.locate(row):
                return location
        list_paths = self._change_detector.paths
        return f"{list_paths[0] if len(list_paths) == 1 else self._root}, row {row}"

    @cached_property
    def files(self) -> list[str]:
        data_files = [file for reader in self._readers.values() for file in reader.list_files()]
        return list(dict.fromkeys(data_files + self._change_detector.paths))

    def _list_row_files(self, indices: IndexArray) -> RowFiles | None:
        file_readers = [reader for reader in self._readers.values() if isinstance(reader, FileReader)]
        if not file_readers:
            return None
        own_files, *other_columns = (list(map(reader.locate, indices.tolist())) for reader in file_readers)
        other_files = [file for column in other_columns for file in column]
        return RowFiles(own_files, other_files + self._change_detector.list_row_paths(indices))

    def _supports_read_ahead(self) -> bool:
        return not any(isinstance(reader, FileReader) for reader in self._readers.values())

    def _count_rows_per_file(self) -> IndexArray | None:
        has_file_per_row = isinstance(next(iter(self._readers.values())), FileReader)
        return np.ones(len(self), np.int64) if has_file_per_row else None
