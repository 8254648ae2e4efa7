"""Writing MindRecord files row by row, with the API of `mindspore.mindrecord`."""

import itertools
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from .core.arguments import validate_column_names, validate_integer
from .core.errors import DataError, RowError
from .formats.mindrecord.encoding import EncodedRecords, encode_rows
from .formats.mindrecord.header import HEADER_SIZE_LIMITS, PAGE_SIZE_LIMITS, Header, SizeLimits
from .formats.mindrecord.index import select_indexable_fields
from .formats.mindrecord.schema import RecordSchema
from .formats.mindrecord.writer import SetWriter
from .storage.paths import PathLike, to_absolute_path

__all__ = ["FileWriter"]

_ROWS_PER_CHUNK = 512


class FileWriter:
    """Writes rows that `MindDataset` and MindSpore read back in the same order. Nothing is visible before `commit`.

    As a context manager, it commits at the end of the block, or discards its rows if the block raises.

    Args:
        file_name: The path of the data file. With several shards, each one's number is appended to it.
        shard_num: The number of files that the rows are split among, from 1 to 1000.
        overwrite: Whether to replace an existing set of this name.

    Example:
        >>> import numpy as np
        >>> from torch_minddata import MindDataset
        >>> with FileWriter("tokens.mindrecord", overwrite=True) as writer:
        ...     writer.add_schema({"ids": {"type": "int32", "shape": [-1]}, "label": {"type": "int32"}})
        ...     writer.write_raw_data([{"ids": np.array([5, 300]), "label": 1}])
        >>> MindDataset("tokens.mindrecord")[0]
        {'ids': tensor([  5, 300], dtype=torch.int32), 'label': 1}
    """

    def __init__(self, file_name: PathLike, shard_num: int = 1, overwrite: bool = False) -> None:
        self._initialize(SetWriter(to_absolute_path("file_name", file_name), shard_num, overwrite), None)

    @classmethod
    def open_for_append(cls, file_name: PathLike) -> FileWriter:
        """Return a writer that appends rows to the set that `file_name` belongs to, with the schema of that set."""
        set_writer, header = SetWriter.open_for_append(to_absolute_path("file_name", file_name))
        writer = object.__new__(cls)
        writer._initialize(set_writer, header)
        return writer

    def _initialize(self, set_writer: SetWriter, header: Header | None) -> None:
        self._set_writer = set_writer
        self._header = header
        self._is_append = header is not None
        self._close_reason: str | None = None
        self._last_write_error: BaseException | None = None
        self._reported_extra_keys: set[Any] = set()

    def add_schema(self, content: Mapping[str, Mapping[str, Any]], desc: str | None = None) -> None:
        """Set each field's `type` (int32, int64, float32, float64, string or bytes) and, for an array, its `shape`."""
        if self._header is not None:
            raise RuntimeError(f"{self._set_writer.base_path} already has a schema")
        if not isinstance(desc, str | None):
            raise TypeError(f"desc must be a string, not {desc!r:.80}")
        schema = RecordSchema.parse(content, desc or "")
        self._header = Header(schema, select_indexable_fields(schema.scalar_fields))

    def add_index(self, index_fields: Sequence[str]) -> None:
        """Set the scalar fields that MindSpore can sample by. The default is all of them. `MindDataset` needs none."""
        header = self._require_header("add_index")
        field_names = validate_column_names("index_fields", index_fields)
        if self._is_append:
            raise RuntimeError("the index fields cannot change in an append")
        scalar_fields = header.schema.scalar_fields
        for name in field_names:
            if name not in scalar_fields:
                raise ValueError(f"index_fields must be among the scalar fields, {scalar_fields}, not {name!r}")
        if len({name.lower() for name in field_names}) < len(field_names):
            raise ValueError(f"index_fields must differ in more than case: {list(field_names)}")
        self._header = replace(header, index_fields=field_names)

    def set_header_size(self, header_size: int) -> None:
        """Reserve `header_size` bytes for the header, or more if it needs them. The default depends on the data."""
        header_size = _validate_size("header_size", header_size, HEADER_SIZE_LIMITS)
        self._set_writer.requested_sizes = self._set_writer.requested_sizes._replace(header=header_size)

    def set_page_size(self, page_size: int) -> None:
        """Use pages of `page_size` bytes, or larger ones if a row needs them. The default depends on the data."""
        page_size = _validate_size("page_size", page_size, PAGE_SIZE_LIMITS)
        self._set_writer.requested_sizes = self._set_writer.requested_sizes._replace(page=page_size)

    def write_raw_data(self, raw_data: Iterable[Mapping[str, Any]], parallel_writer: bool = False) -> None:
        """Add rows, each a dict. If one is invalid, none of them is added. `parallel_writer` has no effect."""
        header = self._require_header("write_raw_data")
        try:
            if isinstance(raw_data, (Mapping, str, bytes)):
                raise TypeError(f"raw_data must be a list of rows, not a {type(raw_data).__name__}")
            chunks = list(self._encode_chunks(header, iter(raw_data)))
        except BaseException as error:
            self._last_write_error = error
            raise
        self._last_write_error = None
        with self._discard_on_error():
            for blob_records, raw_records in chunks:
                self._set_writer.write_records(blob_records, raw_records)

    def commit(self) -> None:
        """Publish the files."""
        if self._close_reason == "committed":
            return
        header = self._require_header("commit")
        if self._last_write_error is not None:
            raise RuntimeError(
                "the last write_raw_data failed, so its rows would be missing; fix them and write them again, or call "
                "write_raw_data([]) to continue without them"
            ) from self._last_write_error
        with self._discard_on_error():
            self._set_writer.commit(header)
        self._close("committed")

    def __enter__(self) -> FileWriter:
        return self

    def __exit__(self, exception_type: type[BaseException] | None, *exception_info: object) -> None:
        with self._discard_on_error():
            if exception_type is None:
                self.commit()
            else:
                self._close("discarded after an error")

    def _require_header(self, method_name: str) -> Header:
        """Return the header. Raise `RuntimeError` if the writer is closed or has no schema yet."""
        if self._close_reason:
            base_path = self._set_writer.base_path
            raise RuntimeError(f"cannot call {method_name}: the rows written to {base_path} were {self._close_reason}")
        if self._header is None:
            raise RuntimeError(f"add_schema must come before {method_name}")
        return self._header

    def _encode_chunks(self, header: Header, rows: Iterator[Any]) -> Iterator[tuple[EncodedRecords, EncodedRecords]]:
        column_names = [column.name for column in header.schema.columns]
        chunk_start = 0
        while chunk := list(itertools.islice(rows, _ROWS_PER_CHUNK)):
            try:
                yield encode_rows(header, self._to_columns(chunk, column_names), len(chunk))
            except RowError as error:
                raise DataError(f"{self._locate_row(chunk_start + error.position)}: {error}") from None
            chunk_start += len(chunk)

    def _locate_row(self, position: int) -> str:
        """Return the location of `raw_data[position]` for an error message."""
        written_count = self._set_writer.row_count
        location = f"{self._set_writer.base_path}, row {written_count + position}"
        return f"{location} (raw_data[{position}])" if written_count else location

    def _to_columns(self, rows: list[Any], column_names: list[str]) -> dict[str, list[Any]]:
        expected_keys = set(column_names)
        for position, row in enumerate(rows):
            if not isinstance(row, (dict, Mapping)):
                raise RowError(f"a row must be a dict, not {row!r:.60}", position)
            if row.keys() != expected_keys:
                if missing_keys := expected_keys - row.keys():
                    raise RowError(f"it lacks the field {min(missing_keys)!r}", position)
                if extra_keys := row.keys() - expected_keys - self._reported_extra_keys:
                    self._reported_extra_keys |= extra_keys
                    message = f"{sorted(map(str, extra_keys))} are not in the schema, and are not written"
                    warnings.warn(message, stacklevel=4)
        return {name: [row[name] for row in rows] for name in column_names}

    @contextmanager
    def _discard_on_error(self) -> Iterator[None]:
        try:
            yield
        except BaseException:
            self._close("discarded after an error")
            raise

    def _close(self, reason: str) -> None:
        self._close_reason = self._close_reason or reason
        self._set_writer.close()


def _validate_size(name: str, value: int, limits: SizeLimits) -> int:
    size = validate_integer(name, value, limits.min, limits.max)
    if size % 4:
        raise ValueError(f"{name} must be a multiple of 4, not {size}")
    return size
