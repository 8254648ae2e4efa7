"""The SQLite index of each data file. MindSpore requires it; `MindDataset` uses it only to locate long records."""

import math
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...core.arrays import IndexArray
from ...storage.paths import get_local_path
from ..spans import ByteSpans
from .decoding import unpack_raw_records
from .header import PREFIX_BYTES, Header, RowGroup
from .shard import Shard

_LOCATION_COLUMNS = (
    "ROW_ID",
    "PAGE_ID_RAW",
    "PAGE_OFFSET_RAW",
    "PAGE_OFFSET_RAW_END",
    "ROW_GROUP_ID",
    "PAGE_ID_BLOB",
    "PAGE_OFFSET_BLOB",
    "PAGE_OFFSET_BLOB_END",
)
_SQL_TYPES = {"int32": "INTEGER", "int64": "INTEGER", "float32": "REAL", "float64": "REAL", "string": "TEXT"}
_ROWS_PER_CHUNK = 1 << 13
_SPOT_CHECK_COUNT = 16


def select_indexable_fields(field_names: list[str]) -> tuple[str, ...]:
    """Return the `field_names` that MindSpore can query: SQLite ignores case, and MindSpore does not quote names."""
    return tuple({name.lower(): name for name in field_names if not name[0].isdigit()}.values())


def write_index(shard: Shard, file_name: str) -> None:
    """Write the index of a complete data file that will be published as `file_name`."""
    header = shard.header
    index_placeholders = ", 0, ?" * len(header.index_fields)
    try:
        with closing(sqlite3.connect(get_local_path(f"{shard.file.path}.db"))) as database, database:
            _create_tables(database, header)
            database.execute("INSERT INTO SHARD_NAME VALUES (?)", [file_name])
            start_row_id = 0
            for group_id, group in enumerate(header.row_groups):
                location = f"?, {group.raw.page_id}, ?, ?, {group_id}, {group.blob.page_id}, ?, ?"
                statement = f"INSERT INTO INDEXES VALUES ({location}{index_placeholders})"
                for parameters in _iter_parameter_chunks(shard, group, start_row_id):
                    database.executemany(statement, parameters)
                start_row_id += group.row_count
    except sqlite3.OperationalError as error:
        raise OSError(f"the index of {file_name} cannot be written: {error}") from error


def _create_tables(database: sqlite3.Connection, header: Header) -> None:
    columns = [f"{column} INT NOT NULL" for column in _LOCATION_COLUMNS]
    key_columns = ["ROW_ID"]
    for field_index, field_name in enumerate(header.index_fields):
        sql_type = _SQL_TYPES[header.schema.fields[field_name].type]
        columns += [f"INC_{field_index} INT", f'"{field_name}_0" {sql_type}']
        key_columns.append(f"INC_{field_index}")
    database.executescript(
        "PRAGMA journal_mode=OFF; PRAGMA synchronous=OFF; PRAGMA page_size=1024;"
        "CREATE TABLE SHARD_NAME(NAME TEXT NOT NULL);"
        f"CREATE TABLE INDEXES({', '.join(columns)}, PRIMARY KEY({', '.join(key_columns)})) WITHOUT ROWID;"
    )


def _iter_parameter_chunks(shard: Shard, group: RowGroup, start_row_id: int) -> Iterator[Iterator[tuple[Any, ...]]]:
    """Yield the rows of `group` in chunks. Each is its ID, its raw and blob offsets, and its index fields' values."""
    header = shard.header
    row_ids = range(start_row_id, start_row_id + group.row_count)
    blob_records = shard.locate_records(group, "blob")
    raw_records = shard.locate_records(group, "raw")
    blob_page_start = group.blob.get_file_offset(header.sizes)
    raw_page_start = group.raw.get_file_offset(header.sizes) - group.raw.offset
    for start in range(0, group.row_count, _ROWS_PER_CHUNK):
        chunk = slice(start, start + _ROWS_PER_CHUNK)
        rows = unpack_raw_records(raw_records.take_rows(chunk)) if header.index_fields else []
        yield zip(
            row_ids[chunk],
            *_to_page_offsets(raw_records.take_rows(chunk), raw_page_start),
            *_to_page_offsets(blob_records.take_rows(chunk), blob_page_start),
            *([row[field_name] for row in rows] for field_name in header.index_fields),
            strict=True,
        )


def _to_page_offsets(records: ByteSpans, page_start: int) -> tuple[list[int], list[int]]:
    """Return the start and the end of each record, including its length prefix, relative to `page_start`."""
    starts = records.starts - page_start
    return (starts - PREFIX_BYTES).tolist(), (starts + records.sizes).tolist()


def locate_blobs_from_index(shard: Shard) -> ByteSpans | None:
    """Return all blob records according to the index, or None if it is missing or does not match the data file."""
    header = shard.header
    ends = _read_blob_end_offsets(shard)
    if ends is None:
        return None
    row_counts = np.array([group.row_count for group in header.row_groups])
    group_stops = row_counts.cumsum()
    starts = np.roll(ends, 1) + PREFIX_BYTES
    starts[group_stops - row_counts] = PREFIX_BYTES  # the first row of each page
    used_bytes = [group.blob.size for group in header.row_groups]
    if (ends < starts).any() or (ends[group_stops - 1] != used_bytes).any():
        return None
    page_starts = np.array([group.blob.get_file_offset(header.sizes) for group in header.row_groups])
    file_offsets = page_starts.repeat(row_counts) + starts
    records = ByteSpans.from_buffer(shard.file.get_memory_map(), file_offsets, ends - starts)
    spot_check_step = math.ceil(len(ends) / _SPOT_CHECK_COUNT)
    checked_records = records.take_rows(slice(None, None, spot_check_step))
    return None if has_length_mismatch(checked_records).any() else records


def _read_blob_end_offsets(shard: Shard) -> IndexArray | None:
    """Return the end of each row's blob record within its page, or None if the index cannot be read."""
    try:
        index_path = Path(get_local_path(f"{shard.file.path}.db"))
        with closing(sqlite3.connect(f"{index_path.as_uri()}?mode=ro&immutable=1", uri=True)) as database:
            cursor = database.execute("SELECT PAGE_OFFSET_BLOB_END FROM INDEXES ORDER BY ROW_ID")
            return np.fromiter((end for (end,) in cursor), np.int64, shard.header.row_count)
    except sqlite3.Error, ValueError, TypeError, OverflowError, MemoryError:  # SQLite raises the last at a corrupt size
        return None


def has_length_mismatch(records: ByteSpans) -> NDArray[np.bool_]:
    """Return, for each record, whether its length prefix differs from the size that the index gave."""
    return records.get_subspans(-PREFIX_BYTES, records.sizes).read_integers("<i8") != records.sizes
