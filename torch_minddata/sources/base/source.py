"""The base class of the built-in map-style sources."""

from collections.abc import Container, Mapping
from typing import Any

from ...columns.base import Column
from ...core.arrays import IndexArray
from ...core.schema import Schema
from ...execution.indexed.adapter import DatasetAdapter
from ...execution.indexed.partial_schema import PartialSchema
from ...execution.indexed.reader import BatchReader, ColumnNames, ReadContext, RowFiles
from ...pipeline.facades import MapDataset


class Source(MapDataset):
    """A source that tells its reader more than a user's subclass of `MapDataset` can, and may return lazy columns."""

    _fields: Schema | None = None  # the schema, if it is known without a read
    _repr_arguments = ""

    def _read_columns(self, indices: IndexArray, column_names: Container[str]) -> Mapping[str, Any]:
        """Like `read`, but a value may also be a `Column`."""
        raise NotImplementedError

    def _supports_read_ahead(self) -> bool:
        """Return whether a `for` loop should read several rows at a time."""
        return False

    def _get_partial_schema(self) -> PartialSchema | None:
        """Return what is known about the columns, if reading a row to learn them would run a user's code."""
        return None

    def _count_rows_per_file(self) -> IndexArray | None:
        """Return each file's row count, if the rows are stored file after file."""
        return None

    def _list_row_files(self, indices: IndexArray) -> RowFiles | None:
        """Return the files of these rows, if a row may have more files than the one that `locate` names."""
        return None

    def read(self, rows: IndexArray, wanted: Container[str]) -> dict[str, Any]:
        columns = self._read_columns(rows, wanted)
        return {name: value.get_values() if isinstance(value, Column) else value for name, value in columns.items()}

    def _tmd_get_reader(self) -> BatchReader:
        return _SourceAdapter(self)


class _SourceAdapter(DatasetAdapter):
    dataset: Source

    def read_columns(self, indices: IndexArray, column_names: ColumnNames, context: ReadContext) -> Mapping[str, Any]:
        source = self.dataset
        if type(source).read is Source.read and "read" not in source.__dict__:
            return source._read_columns(indices, column_names)
        return source.read(indices, column_names)  # a user's override

    def describe(self) -> str:
        return f"{type(self.dataset).__name__}({self.dataset._repr_arguments})"

    def get_known_schema(self) -> Schema | None:
        return super().get_known_schema() or self.dataset._fields

    def get_partial_schema(self) -> PartialSchema:
        return self.dataset._get_partial_schema() or super().get_partial_schema()

    def supports_read_ahead(self) -> bool:
        return self.dataset._supports_read_ahead()

    def list_row_files(self, indices: IndexArray) -> RowFiles:
        return self.dataset._list_row_files(indices) or super().list_row_files(indices)

    def count_rows_per_file(self) -> IndexArray | None:
        return self.dataset._count_rows_per_file()
