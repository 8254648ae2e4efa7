"""Naming and opening sets of shards. The base path of a set is the path of its files without the shard ID."""

import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from ...core.errors import DataError
from ...storage.paths import is_directory, is_file, make_missing_path_error, path_exists
from .header import MAX_SHARD_COUNT
from .shard import Shard
from .staging import resolve_published_path

_LAYOUT = "dataset_files is a MindRecord file, which stands for its whole set, or a list of exactly the files to read"


def _count_shard_id_digits(shard_count: int) -> int:
    return len(str(shard_count - 1))


def get_shard_names(base_name: str, shard_count: int) -> list[str]:
    if shard_count == 1:
        return [base_name]
    digit_count = _count_shard_id_digits(shard_count)
    return [f"{base_name}{shard_id:0{digit_count}}" for shard_id in range(shard_count)]


def list_first_shard_paths(base_path: Path) -> list[Path]:
    """Return the possible paths of the first file of a set that has several shards."""
    digit_counts = range(1, _count_shard_id_digits(MAX_SHARD_COUNT) + 1)
    return [base_path.with_name(base_path.name + "0" * digit_count) for digit_count in digit_counts]


def _infer_base_path(path: Path, shard: Shard) -> Path | None:
    """Return the base path of the set, which may have been renamed, or None if `path` does not end in the shard ID."""
    shard_count = len(shard.header.shard_addresses)
    if shard_count == 1:
        return path
    shard_id = shard.header.shard_id
    base_name = path.name[: -_count_shard_id_digits(shard_count)]
    if base_name and shard_id < shard_count and get_shard_names(base_name, shard_count)[shard_id] == path.name:
        return path.with_name(base_name)
    return None


def _open_shard(path: Path, layout: str = _LAYOUT) -> Shard:
    published_path = resolve_published_path(path)
    if is_directory(published_path):
        raise FileNotFoundError(f"{path} is a directory. Expected layout: {layout}")
    if not path_exists(published_path):
        raise make_missing_path_error(path, layout)
    return Shard.open(os.fspath(published_path))


def open_set(path: Path) -> tuple[Path, list[Shard]]:
    """Return the base path and the shards of a set. `path` is any of its files, or its base path."""
    if not is_file(resolve_published_path(path)):
        path = next(
            (candidate for candidate in list_first_shard_paths(path) if is_file(resolve_published_path(candidate))),
            path,
        )
    requested_shard = _open_shard(path)
    addresses = requested_shard.header.shard_addresses
    shard_count = len(addresses)
    if shard_count == 1:
        return path, [requested_shard]
    for name in addresses:
        if "/" in name or "\\" in name or name in ("", ".", ".."):
            raise DataError(f"{path}: its header names the shard {name!r}, which is not a file in the same directory")
    base_path = _infer_base_path(path, requested_shard)
    if base_path is None:
        raise DataError(
            f"{path}: it is shard {requested_shard.header.shard_id} of {shard_count}, but its name does not end in "
            "that number, so the other shards cannot be found; pass the files as a list"
        )
    layout = f"the {shard_count} shards of {path.name} are in one directory; to read only some of them, pass a list"
    shards = []
    for shard_id, name in enumerate(get_shard_names(base_path.name, shard_count)):
        shard = _open_shard(path.with_name(name), layout)
        if shard.header.shard_addresses != addresses or shard.header.shard_id != shard_id:
            raise DataError(f"{shard.file.path}: it is not in the same set as {path.name}; pass the files as a list")
        # The shards share one list of up to a thousand addresses.
        shards.append(shard._replace(header=replace(shard.header, shard_addresses=addresses)))
    _check_schemas_match(shards)
    return base_path, shards


def open_files(paths: Iterable[Path]) -> list[Shard]:
    shards = [shard._replace(header=replace(shard.header, shard_addresses=())) for shard in map(_open_shard, paths)]
    if not shards:
        raise ValueError("dataset_files is empty")
    _check_schemas_match(shards)
    return shards


def _check_schemas_match(shards: list[Shard]) -> None:
    for shard in shards[1:]:
        if mismatch := shard.header.schema.describe_mismatch(shards[0].header.schema):
            raise DataError(f"{shard.file.path}: its schema is not that of {shards[0].file.path}: {mismatch}")


def find_existing_files(base_path: Path, shard_count: int) -> list[Path]:
    """Return the data files that a new set of `shard_count` shards would replace, or would leave as stale shards."""
    names = [base_path.name, *get_shard_names(base_path.name, shard_count)]
    for first_path in filter(is_file, list_first_shard_paths(base_path)):
        try:
            shard = Shard.open(os.fspath(first_path))
        except DataError:
            continue
        if _infer_base_path(first_path, shard) == base_path:
            names += get_shard_names(base_path.name, len(shard.header.shard_addresses))
    paths = map(base_path.with_name, dict.fromkeys(names))
    return [path for path in paths if is_file(path)]
