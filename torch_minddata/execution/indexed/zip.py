"""`zip`: the columns of two readers side by side."""

from collections.abc import Sequence
from typing import Any

from ...columns.record_batch import RecordBatch
from ...core.arrays import IndexArray
from ...core.schema import Schema
from .derived import MultiParentReader, combine_fingerprints
from .partial_schema import PartialSchema
from .reader import BatchReader, ColumnNames, MetadataName, ReadContext, RowFiles


class ZipReader(MultiParentReader):
    def __init__(self, left: BatchReader, right: BatchReader) -> None:
        super().__init__([left, right])
        if len(left) != len(right):
            raise ValueError(f"zip needs equally long datasets, not {len(left)} and {len(right)} rows; use take")
        self.get_known_schema()  # rejects a column name that both have

    def __len__(self) -> int:
        return len(self.parents[0])

    def read_batch(self, indices: IndexArray, column_names: ColumnNames, context: ReadContext) -> RecordBatch:
        parents = self._select_parents(column_names) if isinstance(column_names, frozenset) else self.parents
        # Both parents are map-style, so neither stores blocks in the context.
        return RecordBatch(_merge_by_name([parent.read_batch(indices, column_names, context) for parent in parents]))

    def _select_parents(self, column_names: frozenset[str]) -> Sequence[BatchReader]:
        """Return the parents that may have one of `column_names`. No name is in both."""
        unassigned_names = column_names.difference(*(parent.known_column_names or () for parent in self.parents))
        parents = [
            parent
            for parent in self.parents
            if not column_names.isdisjoint(parent.known_column_names or unassigned_names)
        ]
        return parents or self.parents[:1]

    def get_partial_schema(self) -> PartialSchema:
        left, right = (parent.get_partial_schema() for parent in self.parents)
        if not left.fields:
            return left  # the first column is unknown
        return PartialSchema(left.fields | right.fields, left.has_exact_names and right.has_exact_names)

    def compute_fingerprint(self) -> str:
        return combine_fingerprints("zip", *(parent.get_fingerprint() for parent in self.parents))

    def describe(self) -> str:
        left, right = self.parents
        return f"{left.describe()}.zip({right.describe()})"

    def locate(self, index: int) -> str:
        return " with ".join(parent.locate(index) for parent in self.parents)

    def list_row_files(self, indices: IndexArray) -> RowFiles:
        first, second = (parent.list_row_files(indices) for parent in self.parents)
        if not any(first.own_files):
            first, second = second, first
        return RowFiles(first.own_files, first.other_files + second.to_list())

    @property
    def label_column(self) -> str | None:
        return self._find_parent_with("targets").label_column

    @property
    def length_column(self) -> str | None:
        return self._find_parent_with("lengths").length_column

    def _merge_schemas(self, schemas: list[Schema]) -> Schema:
        return _merge_by_name(schemas)

    def compute_metadata(self, name: MetadataName) -> Any:
        return getattr(self._find_parent_with("lengths" if name == "lengths" else "targets"), name)

    def _find_parent_with(self, name: MetadataName) -> BatchReader:
        return next((parent for parent in self.parents if hasattr(parent, name)), self.parents[0])


def _merge_by_name(mappings: list[Any]) -> dict[str, Any]:
    if len(mappings) > 1 and (shared_names := mappings[0].keys() & mappings[1].keys()):
        raise ValueError(f"zip needs different column names, but both have {sorted(shared_names)}; use rename")
    return {name: value for mapping in mappings for name, value in mapping.items()}
