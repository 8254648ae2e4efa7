"""The base classes of readers that read from other readers."""

from abc import abstractmethod
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np

from ...columns.base import Column
from ...columns.inference import infer_field
from ...columns.record_batch import RecordBatch
from ...core.arguments import require_columns
from ...core.arrays import IndexArray
from ...core.keys import derive_key
from ...core.schema import Schema
from ...samplers.blocks import Blocks
from .partial_schema import PartialSchema
from .probing import SCHEMA_ALTERNATIVE, open_probe, read_sample
from .reader import ALL_COLUMNS, BatchReader, ColumnNames, MetadataName, ReadContext, RowFiles, RowLocator


class DerivedReader(BatchReader):
    # Cached properties that depend on which rows the parents have.
    _row_dependent_caches: tuple[str, ...] = ("files", "targets", "lengths", "_fingerprint")

    def __init__(self, parents: Sequence[BatchReader]) -> None:
        self.parents = parents
        self.row_format = parents[0].row_format

    @cached_property
    def name(self) -> str:  # type: ignore[override]
        return "+".join(dict.fromkeys(parent.name for parent in self.parents))

    @cached_property
    def files(self) -> list[str]:  # type: ignore[override]
        return self._list_files()

    def _list_files(self) -> list[str]:
        if self.has_row_files():
            return self.list_row_files(np.arange(len(self))).to_list()
        return [file for parent in self.parents for file in parent.files]

    def has_row_files(self) -> bool:
        # Without a known row count, only calling a user's function would tell which rows there are.
        return self.has_known_row_count() and any(parent.has_row_files() for parent in self.parents)

    def supports_read_ahead(self) -> bool:
        return all(parent.supports_read_ahead() for parent in self.parents)

    def _copy_with(self, parents: Sequence[BatchReader]) -> Self:
        reader = object.__new__(type(self))
        vars(reader).update(vars(self), parents=parents)
        return reader

    def with_parents(self, parents: Sequence[BatchReader]) -> Self:
        """Return the same operation on other readers with the same columns."""
        reader = self._copy_with(parents)
        for name in self._row_dependent_caches:
            vars(reader).pop(name, None)
        return reader

    def replace_user_functions(self, get_replacement: Callable[[Any], Any]) -> Self:
        return self._copy_with([parent.replace_user_functions(get_replacement) for parent in self.parents])

    def to_indexed(self) -> BatchReader:
        return self.with_parents([parent.to_indexed() for parent in self.parents])

    def to_sequential(self) -> BatchReader:
        parents = [parent.to_sequential() for parent in self.parents]
        return self if parents == list(self.parents) else self.with_parents(parents)


def combine_fingerprints(*parts: int | str) -> str:
    return f"{derive_key(*parts):016x}"


class MultiParentReader(DerivedReader):
    @abstractmethod
    def _merge_schemas(self, schemas: list[Schema]) -> Schema: ...

    def _get_known_parent_schemas(self) -> list[Schema]:
        return [schema for parent in self.parents if (schema := parent.get_known_schema())]

    def get_known_schema(self) -> Schema | None:
        if "schema" in vars(self):
            return self.schema
        schemas = self._get_known_parent_schemas()
        return self._merge_schemas(schemas) if len(schemas) == len(self.parents) else None

    def probe_schema(self) -> Schema:
        return self._merge_schemas([parent.schema for parent in self.parents])


class UnaryReader(DerivedReader):
    """An operation on one parent, by default with the same rows and columns."""

    call_repr: str  # the call that created it, such as "take(5)"

    def __init__(self, parent: BatchReader) -> None:
        super().__init__([parent])

    @property
    def parent(self) -> BatchReader:
        return self.parents[0]

    def __len__(self) -> int:
        return len(self.parents[0])

    def describe(self) -> str:
        return f"{self.parent.describe()}.{self.call_repr}"

    def locate(self, index: int) -> str:
        return self.parent.locate(index)

    def _list_files(self) -> list[str]:
        return list(self.parent.files)

    def list_row_files(self, indices: IndexArray) -> RowFiles:
        return self.parent.list_row_files(indices)

    @property
    def label_column(self) -> str | None:
        return self._get_output_name(self.parent.label_column)

    @property
    def length_column(self) -> str | None:
        return self._get_output_name(self.parent.length_column)

    def _get_output_name(self, parent_column: str | None) -> str | None:
        """Return the name that a column of the parent has here, or None if it is dropped."""
        return parent_column

    def _derive_schema(self, parent_schema: Schema) -> Schema | None:
        """Return this reader's schema, or None if only a read can tell."""
        return parent_schema

    def get_known_schema(self) -> Schema | None:
        if "schema" in vars(self):
            return self.schema
        parent_schema = self.parent.get_known_schema()
        return parent_schema and self._derive_schema(parent_schema)

    def probe_schema(self) -> Schema:
        return self.parent.schema

    def get_partial_schema(self) -> PartialSchema:
        return self.parent.get_partial_schema()

    def compute_fingerprint(self) -> str:
        return self.parent.get_fingerprint()

    def compute_metadata(self, name: MetadataName) -> Any:
        return getattr(self.parent, name)

    def get_blocks(self, by_file: bool) -> Blocks:
        return self.parent.get_blocks(by_file)

    def is_exhausted(self, context: ReadContext) -> bool:
        return self.parent.is_exhausted(context)

    def load_blocks(self, indices: IndexArray, context: ReadContext) -> None:
        self.parent.load_blocks(indices, context)

    def _require_known_columns(self, names: Iterable[str]) -> None:
        """Reject an unknown column name now, if that needs no read."""
        if schema := self.parent.get_known_schema():
            require_columns(names, schema)

    def _require_batch_columns(self, batch: RecordBatch, names: Collection[str]) -> None:
        """Reject a name that `batch` lacks. The batch may hold only some columns, so the message adds the others."""
        if all(map(batch.__contains__, names)):
            return
        expected_names = self.parent.get_partial_schema().fields
        available_names = [name for name in {**expected_names, **batch} if name in batch or name not in names]
        require_columns(names, available_names)


class ColumnOperation(UnaryReader):
    """An operation that computes columns from the parent's columns, and keeps the rows."""

    @abstractmethod
    def _get_input_columns(self, column_names: frozenset[str]) -> ColumnNames | None:
        """Return the parent's columns that are needed for `column_names`, or None if the operation can be skipped."""

    @abstractmethod
    def _transform_batch(self, batch: RecordBatch, locator: RowLocator) -> RecordBatch:
        """Return the operation's result for a batch that is not empty."""

    def _modifies_column(self, name: str) -> bool:
        return False

    def read_batch(self, indices: IndexArray, column_names: ColumnNames, context: ReadContext) -> RecordBatch:
        input_columns = self._get_input_columns(column_names) if isinstance(column_names, frozenset) else ALL_COLUMNS
        if input_columns is None:
            return self.parents[0].read_batch(indices, column_names, context)
        batch = self.parents[0].read_batch(indices, input_columns, context)
        if batch.source_indices is None:
            return self.apply(batch, indices)
        return self.apply(batch, indices[batch.source_indices]).with_source_indices(batch.source_indices)

    def apply(self, batch: RecordBatch, indices: IndexArray) -> RecordBatch:
        """Apply the operation to `batch`, whose rows came from the parent's rows at `indices`."""
        if not len(indices):
            return RecordBatch.create_empty(self.get_known_schema() or ())
        with RowLocator(self, indices) as locator:
            return self._transform_batch(batch, locator)

    def probe_schema(self) -> Schema:
        parent_schema = self.parent.schema
        return self._derive_schema(parent_schema) or self._infer_schema(parent_schema)

    def _infer_schema(self, parent_schema: Schema) -> Schema:
        """Infer the fields of the columns that the operation writes from one row."""
        with open_probe(self, "schema", SCHEMA_ALTERNATIVE) as probe:
            inputs, indices = read_sample(probe.parent)
            outputs = probe.apply(RecordBatch(inputs), indices)
        schema = {}
        for name, column in outputs.items():
            is_inherited = name in parent_schema and _is_unchanged(column, inputs.get(name))
            schema[name] = parent_schema[name] if is_inherited else infer_field(name, column, fixed_shape=False)
        return schema

    def _get_described_column(self, name: MetadataName) -> str | None:
        return self.parent.length_column if name == "lengths" else self.parent.label_column

    def compute_metadata(self, name: MetadataName) -> Any:
        value = super().compute_metadata(name)
        column = self._get_described_column(name)
        if column is not None and self._modifies_column(column):
            raise AttributeError(
                f"{name} would be stale: {self.call_repr} may change {column!r}; read it before that operation"
            )
        return value


def _is_unchanged(output: Column, original: Column | None) -> bool:
    """Return whether `output` is `original`, or wraps the same tensor or list, as after `map_batch`."""
    if original is None or output is original:
        return output is original
    return original.materialize() is original and output.get_lazy_values() is original.get_lazy_values()
