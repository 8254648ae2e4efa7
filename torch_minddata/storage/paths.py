"""Validating, testing and listing paths, and writing a file atomically."""

import glob
import os
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

type PathLike = str | os.PathLike[str]


class DirectoryListing(NamedTuple):
    """The names in one directory, in arbitrary order. A symbolic link to a directory counts as a subdirectory."""

    file_names: list[str]
    subdirectory_names: list[str]


def to_absolute_path(name: str, path: PathLike) -> Path:
    """Validate `path`, the value of the parameter `name`, and make it absolute.

    A later change of the working directory then cannot point a dataset at other files.
    """
    if not isinstance(path, (str, os.PathLike)):
        raise TypeError(f"{name} must be a path, not {path!r}")
    return Path(path).expanduser().absolute()


def resolve_path(path: PathLike) -> Path:
    """Return the absolute form of `path`, with symbolic links resolved. `path` need not exist."""
    return Path(os.path.realpath(path))


def get_local_path(path: PathLike) -> str:
    """Return a path to the same file on the local file system, for a library that cannot read a file object."""
    return os.fspath(path)


def path_exists(path: PathLike) -> bool:
    """Like `is_file` and `is_directory`, this follows symbolic links, and returns False for an inaccessible path."""
    return os.path.exists(path)


def is_file(path: PathLike) -> bool:
    return os.path.isfile(path)


def is_directory(path: PathLike) -> bool:
    return os.path.isdir(path)


def list_directory(directory: PathLike) -> list[str]:
    """Return the names of all entries of `directory`, including hidden ones, in arbitrary order."""
    return os.listdir(directory)


def scan_directory(directory: PathLike) -> DirectoryListing:
    """Return the names of `list_directory`, separated by type. This needs no system call for each entry."""
    file_names = []
    subdirectory_names = []
    with os.scandir(directory) as entries:
        for entry in entries:
            if entry.is_dir():
                subdirectory_names.append(entry.name)
            else:
                file_names.append(entry.name)
    return DirectoryListing(file_names, subdirectory_names)


def has_glob_match(pattern: str) -> bool:
    """Return whether the non-recursive glob `pattern` matches any file or directory."""
    return bool(glob.glob(pattern))


def require_path(path: Path, layout: str) -> Path:
    """Return `path` if it exists. Otherwise raise `FileNotFoundError`, which states the expected `layout`."""
    if not path_exists(path):
        raise make_missing_path_error(path, layout)
    return path


def make_missing_path_error(path: PathLike, layout: str) -> FileNotFoundError:
    return FileNotFoundError(f"{path} does not exist. Expected layout: {layout}")


def expand_files(dataset_files: PathLike | Iterable[PathLike]) -> list[str]:
    """Return the sorted absolute paths of the files that the paths or glob patterns in `dataset_files` match."""
    if isinstance(dataset_files, str) or not isinstance(dataset_files, Iterable):
        dataset_files = [dataset_files]
    file_paths = []
    for pattern in dataset_files:
        path = to_absolute_path("dataset_files", pattern)
        matches = [str(path)] if is_file(path) else _find_matching_files(path)
        if not matches:
            problem = "is a directory" if is_directory(path) else "matches no file"
            raise FileNotFoundError(
                f"{path} {problem}. Expected layout: dataset_files is a file, a pattern such as 'data/*.txt', "
                "or a list of them"
            )
        file_paths += matches
    if not file_paths:
        raise ValueError("dataset_files is empty")
    return sorted(file_paths)


def _find_matching_files(pattern: Path) -> list[str]:
    # The longest existing prefix is not treated as a pattern, because a directory name may contain brackets.
    base_directory = next(parent for parent in pattern.parents if is_directory(parent))
    relative_pattern = str(pattern.relative_to(base_directory))
    relative_paths = glob.glob(relative_pattern, root_dir=base_directory, recursive=True)
    paths = (base_directory / relative_path for relative_path in relative_paths)
    return [str(path) for path in paths if is_file(path)]


def write_text_atomically(path: Path, text: str) -> None:
    """Write `text` as UTF-8. An existing file at `path` is replaced only after the new one is complete."""
    temporary_path = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        temporary_path.write_bytes(text.encode("utf-8", "backslashreplace"))
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)
