"""Operations that only choose, name or arrange columns: `project`, `rename` and `tuples`."""

from collections.abc import Iterable, Mapping
from typing import Any

from ...columns.record_batch import RecordBatch
from ...core.arguments import require_columns, validate_column_names
from ...core.arrays import IndexArray
from ...core.schema import Schema
from ...interop.collate import RowFormat
from .derived import ColumnOperation
from .partial_schema import PartialSchema
from .reader import ALL_COLUMNS, BatchReader, ColumnNames, ReadContext, RowLocator


class ProjectReader(ColumnOperation):
    def __init__(self, parent: BatchReader, columns: str | Iterable[str]) -> None:
        super().__init__(parent)
        self._names = validate_column_names("columns", columns)
        self.call_repr = f"project({list(self._names)})"
        self._require_known_columns(self._names)

    def _get_output_name(self, parent_column: str | None) -> str | None:
        return parent_column if parent_column in self._names else None

    def _derive_schema(self, parent_schema: Schema) -> Schema:
        require_columns(self._names, parent_schema)
        return {name: parent_schema[name] for name in self._names}

    def get_partial_schema(self) -> PartialSchema:
        parent_fields = self.parent.get_partial_schema().fields
        return PartialSchema({name: parent_fields.get(name) for name in self._names}, has_exact_names=True)

    def _get_input_columns(self, column_names: ColumnNames) -> frozenset[str]:
        # At least one column, because a batch's columns give its row count.
        return frozenset([name for name in self._names if name in column_names] or self._names[:1])

    def read_batch(self, indices: IndexArray, column_names: ColumnNames, context: ReadContext) -> RecordBatch:
        input_columns = self._get_input_columns(column_names)
        batch = self.parent.read_batch(indices, input_columns, context)
        names = [name for name in self._names if name in input_columns]
        if len(batch.get_source_rows(indices)):
            projected = self._project(batch, names)
        else:
            projected = RecordBatch.create_empty(names)
        return projected.with_source_indices(batch.source_indices)

    def _transform_batch(self, batch: RecordBatch, locator: RowLocator) -> RecordBatch:
        return self._project(batch, list(self._names))

    def _project(self, batch: RecordBatch, names: list[str]) -> RecordBatch:
        self._require_batch_columns(batch, names)
        return RecordBatch({name: batch[name] for name in names})


class RenameReader(ColumnOperation):
    def __init__(self, parent: BatchReader, mapping: Mapping[str, str]) -> None:
        super().__init__(parent)
        if not isinstance(mapping, Mapping):
            raise TypeError(f'mapping must be a dict such as {{"old": "new"}}, not {mapping!r}')
        self._mapping = dict(zip(mapping, validate_column_names("mapping", mapping.values()), strict=True))
        self.call_repr = f"rename({self._mapping})"
        self.get_known_schema()  # rejects unknown and duplicate names

    def _get_output_name(self, parent_column: str | None) -> str | None:
        return parent_column and self._mapping.get(parent_column, parent_column)

    def _get_input_columns(self, column_names: frozenset[str]) -> ColumnNames:
        # The new names are requested too, so that a collision with a column of the parent is detected.
        return column_names.union(old for old, new in self._mapping.items() if new in column_names)

    def _derive_schema(self, parent_schema: Schema) -> Schema:
        require_columns(self._mapping, parent_schema)
        return self._rename_keys(parent_schema)

    def get_partial_schema(self) -> PartialSchema:
        parent_fields, has_exact_names = self.parent.get_partial_schema()
        fields = {self._mapping.get(name, name): field for name, field in parent_fields.items()}
        return PartialSchema(fields, has_exact_names)

    def read_batch(self, indices: IndexArray, column_names: ColumnNames, context: ReadContext) -> RecordBatch:
        if not isinstance(column_names, frozenset):
            return super().read_batch(indices, ALL_COLUMNS, context)
        input_columns = self._get_input_columns(column_names)
        batch = self.parent.read_batch(indices, input_columns, context)
        if len(batch.get_source_rows(indices)) and not self._mapping.keys() <= batch.keys():
            self._require_batch_columns(batch, [name for name in self._mapping if name in input_columns])
            require_columns(self._mapping, self.parent.known_column_names or self._mapping)
        return RecordBatch(self._rename_keys(batch)).with_source_indices(batch.source_indices)

    def _transform_batch(self, batch: RecordBatch, locator: RowLocator) -> RecordBatch:
        self._require_batch_columns(batch, self._mapping)
        return RecordBatch(self._rename_keys(batch))

    def _rename_keys(self, by_name: Mapping[str, Any]) -> dict[str, Any]:
        renamed = {self._mapping.get(name, name): value for name, value in by_name.items()}
        if len(renamed) < len(by_name):
            names = [self._mapping.get(name, name) for name in by_name]
            raise ValueError(f"{self.call_repr} would give two columns one name: {names}")
        return renamed


class TuplesReader(ColumnOperation):
    call_repr = "tuples()"

    def __init__(self, parent: BatchReader) -> None:
        super().__init__(parent)
        self.row_format = RowFormat.TUPLE

    def _get_input_columns(self, column_names: frozenset[str]) -> None:
        return None

    def _transform_batch(self, batch: RecordBatch, locator: RowLocator) -> RecordBatch:
        return batch
