"""`concat`: the rows of several readers, one after another."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from ...columns.lists import create_list_column
from ...columns.record_batch import RecordBatch
from ...core.arrays import IndexArray
from ...core.schema import Field, Schema
from ...core.shape import TensorShape
from ...samplers.blocks import Blocks
from .derived import MultiParentReader, combine_fingerprints
from .pad import PadReader
from .partial_schema import PartialSchema
from .reader import ALL_COLUMNS, BatchReader, ColumnNames, MetadataName, ReadContext, RowFiles


class ConcatReader(MultiParentReader):
    _row_dependent_caches = (*MultiParentReader._row_dependent_caches, "_boundaries")

    def __init__(self, parts: list[BatchReader]) -> None:
        parents: list[BatchReader] = []
        for part in parts:
            parents += part.parents if type(part) is ConcatReader else [part]
        super().__init__(parents)
        if len({part.row_format for part in parts}) > 1:
            raise ValueError("concat cannot mix tuples with dicts; call tuples after concat")
        if any(reader.sharding == "source" for reader in self.iter_graph()):
            raise TypeError(
                'concat cannot tell where an iterable with sharding="source" ends; join the iterables with '
                "itertools.chain in one GeneratorDataset"
            )
        schemas = self._get_known_parent_schemas()
        merged_schema = self._merge_schemas(schemas) if schemas else {}
        self._column_order = list(merged_schema)
        self._first_read_order: list[str] = []  # used if the columns depend on a user's function
        # A fixed shape that differs between parents is batched as a list, even if a batch comes from one parent.
        self._variable_shape_columns = [
            name
            for name, field in merged_schema.items()
            if not field.shape.known
            and any(schema[name].shape.known for schema in schemas)
            and not self.has_operation(PadReader)
        ]

    @cached_property
    def _boundaries(self) -> IndexArray:
        return np.cumsum([0, *map(len, self.parents)])

    def __len__(self) -> int:
        return int(self._boundaries[-1])

    def _group_by_parent(self, indices: IndexArray) -> Iterator[tuple[int, IndexArray, IndexArray]]:
        """Yield each parent that holds some of `indices`: its index, their positions, and their indices within it."""
        owners = self._boundaries.searchsorted(indices, "right") - 1
        for parent_index in np.bincount(owners).nonzero()[0].tolist():
            positions = (owners == parent_index).nonzero()[0]
            yield parent_index, positions, indices[positions] - self._boundaries[parent_index]

    def read_batch(self, indices: IndexArray, column_names: ColumnNames, context: ReadContext) -> RecordBatch:
        if not len(indices):
            return self.parents[0].read_batch(indices, column_names, context.get_parent_context(0))
        parts = []
        part_positions = []
        is_one_to_one = True
        for parent_index, positions, local_indices in self._group_by_parent(indices):
            parent_context = context.get_parent_context(parent_index)
            part = self.parents[parent_index].read_batch(local_indices, column_names, parent_context)
            is_one_to_one = is_one_to_one and part.source_indices is None
            part_positions.append(part.get_source_rows(positions))
            parts.append(self._align_columns(part, column_names) if len(part_positions[-1]) else RecordBatch())
        source_indices = np.concatenate(part_positions)
        batch = RecordBatch.concat(parts)
        if len(parts) > 1 and (source_indices[1:] < source_indices[:-1]).any():
            order = source_indices.argsort(kind="stable")
            batch = batch.take_rows(order)
            source_indices = source_indices[order]
        return batch if is_one_to_one else batch.with_source_indices(source_indices)

    def _find_column_order(self, batch: RecordBatch, column_names: ColumnNames) -> Sequence[str]:
        """Return the columns that every part must have. If only a read can tell them, the first read decides."""
        if known_order := self._column_order or self.parents[0].known_column_names or self._first_read_order:
            return known_order
        if column_names is not ALL_COLUMNS:
            return list(batch)
        expected_fields = self.parents[0].get_partial_schema().fields
        self._first_read_order = list(expected_fields if expected_fields.keys() == batch.keys() else batch)
        return self._first_read_order

    def _align_columns(self, batch: RecordBatch, column_names: ColumnNames) -> RecordBatch:
        column_order = list(self._find_column_order(batch, column_names))
        names = [name for name in column_order if name in column_names]
        has_missing = any(name not in batch for name in names)
        if has_missing or any(name in column_names and name not in column_order for name in batch):
            raise ValueError(f"concat needs the same columns in each part, not {column_order} and {list(batch)}")
        aligned = RecordBatch({name: batch[name] for name in names})
        for name in self._variable_shape_columns:
            if name in aligned:
                aligned[name] = create_list_column(list(aligned[name].to_rows(name)))
        return aligned

    def is_exhausted(self, context: ReadContext) -> bool:
        last_index = len(self.parents) - 1
        return self.parents[last_index].is_exhausted(context.get_parent_context(last_index))

    def get_partial_schema(self) -> PartialSchema:
        schemas = [parent.get_partial_schema() for parent in self.parents]
        names = self._column_order or schemas[0].fields
        fields = {name: _merge_partial_fields(name, [schema.fields.get(name) for schema in schemas]) for name in names}
        return PartialSchema(fields, bool(self._column_order) or schemas[0].has_exact_names)

    def compute_fingerprint(self) -> str:
        return combine_fingerprints("concat", *(parent.get_fingerprint() for parent in self.parents))

    def describe(self) -> str:
        return "(" + " + ".join(parent.describe() for parent in self.parents) + ")"

    def locate(self, index: int) -> str:
        parent_index, _, local_indices = next(self._group_by_parent(np.array([index])))
        return self.parents[parent_index].locate(int(local_indices[0]))

    def list_row_files(self, indices: IndexArray) -> RowFiles:
        own_files = np.empty(len(indices), object)
        other_files = []
        for parent_index, positions, local_indices in self._group_by_parent(indices):
            parent_files = self.parents[parent_index].list_row_files(local_indices)
            own_files[positions] = parent_files.own_files
            other_files += parent_files.other_files
        return RowFiles(own_files.tolist(), other_files)

    @property
    def label_column(self) -> str | None:
        return self.parents[0].label_column

    @property
    def length_column(self) -> str | None:
        return self.parents[0].length_column

    def _merge_schemas(self, schemas: list[Schema]) -> Schema:
        first = schemas[0]
        for schema in schemas:
            if schema.keys() != first.keys():
                raise ValueError(f"concat needs the same columns in each part, not {list(first)} and {list(schema)}")
        return {name: _merge_fields(name, [schema[name] for schema in schemas]) for name in first}

    def compute_metadata(self, name: MetadataName) -> Any:
        values = [getattr(parent, name) for parent in self.parents]
        if name != "lengths":
            class_lists = [list(parent.classes) for parent in self.parents if hasattr(parent, "classes")]
            if any(classes != class_lists[0] for classes in class_lists):
                raise AttributeError(f"{name} would be wrong: the parts of this concat have different classes")
        return values[0] if name == "classes" else np.concatenate(values)

    def get_blocks(self, by_file: bool) -> Blocks:
        return Blocks.concat([parent.get_blocks(by_file) for parent in self.parents])

    def load_blocks(self, indices: IndexArray, context: ReadContext) -> None:
        for parent_index, _, local_indices in self._group_by_parent(indices):
            self.parents[parent_index].load_blocks(local_indices, context.get_parent_context(parent_index))


def _merge_partial_fields(name: str, fields: list[Any]) -> Field | None:
    if None in fields or len({(field.dtype, field.shape.rank) for field in fields}) > 1:
        return None
    return _merge_fields(name, fields)


def _merge_fields(name: str, fields: list[Field]) -> Field:
    # A part whose sample row holds None or an empty list has no dtype to compare.
    fields = [field for field in fields if field.dtype is not object] or fields[:1]
    first = fields[0]
    for field in fields:
        if (field.dtype, field.shape.rank) != (first.dtype, first.shape.rank):
            raise ValueError(f"concat needs one type in column {name!r}, not {first} and {field}")
    sizes_by_axis = zip(*(field.shape for field in fields), strict=True)
    return Field(first.dtype, TensorShape(sizes[0] if len(set(sizes)) == 1 else None for sizes in sizes_by_axis))
