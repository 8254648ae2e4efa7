"""MindRecord files."""

from collections.abc import Container, Iterable
from functools import cached_property
from typing import Any

import numpy as np
import torch

from ...core.arguments import require_columns, validate_column_names
from ...core.arrays import IndexArray, as_read_only
from ...core.schema import Field
from ...core.shape import TensorShape
from ...execution.indexed.scan import scan
from ...formats.mindrecord.orientation import get_marked_columns, remove_orientation_markers
from ...formats.mindrecord.sets import open_files, open_set
from ...formats.mindrecord.table import RecordTable
from ...pipeline.facades import get_reader
from ...storage.paths import PathLike, to_absolute_path
from ..base.source import Source

_INTEGER_DTYPES = ("int64", "int32", "int16", "int8", "uint8", "uint16", "uint32", "bool")


class MindDataset(Source):
    """MindRecord files of version 2.0 or 3.0, written by MindSpore, `FileWriter` or `save`.

    Args:
        dataset_files: One file, or the name that its set was saved under, for the whole set; or a list of exactly the
            files to read, in that order.
        columns_list: The columns to read, in this order. By default all.

    Example:
        >>> from torch_minddata import STL10Dataset
        >>> STL10Dataset("data/stl10_binary").save("stl10.mindrecord", num_files=2, overwrite=True)
        >>> data = MindDataset("stl10.mindrecord")
        >>> data.schema, data.classes[0]
        ({'image': uint8<3,96,96>, 'label': int64}, 'airplane')
    """

    layout = "a MindRecord file, which stands for its whole set, or a list of files"

    def __init__(self, dataset_files: PathLike | Iterable[PathLike], columns_list: Iterable[str] | None = None) -> None:
        if isinstance(dataset_files, Iterable) and not isinstance(dataset_files, str):
            shards = open_files(to_absolute_path("dataset_files", path) for path in dataset_files)
        else:
            _, shards = open_set(to_absolute_path("dataset_files", dataset_files))
        schema = shards[0].header.schema
        all_columns = {column.name: column for column in schema.columns}
        column_names = (
            list(all_columns) if columns_list is None else validate_column_names("columns_list", columns_list)
        )
        require_columns(column_names, all_columns)
        self._stored_columns = {name: all_columns[name] for name in column_names}
        self._table = RecordTable(shards, list(self._stored_columns.values()))
        self._marked_columns = get_marked_columns(shard.header.schema for shard in shards)
        self._fields = {
            name: Field(str if column.dtype == "string" else column.torch_dtype, TensorShape(column.shape))
            for name, column in self._stored_columns.items()
        }
        self.files = [file.path for file in self._table.files]
        self._repr_arguments = repr(self.files[0])
        if len(shards) > 1:
            self._repr_arguments += f" and {len(shards) - 1} more"
        self.label_column = schema.label_column
        self.length_column = schema.length_column
        if schema.classes is not None:
            self.classes = list(schema.classes)

    def __len__(self) -> int:
        return self._row_count

    @cached_property
    def _row_count(self) -> int:
        return int(self._table.file_edges[-1])

    def _read_columns(self, indices: IndexArray, column_names: Container[str]) -> dict[str, Any]:
        columns = [column for name, column in self._stored_columns.items() if name in column_names]
        values = self._table.read_columns(indices, columns)
        for name in self._marked_columns:
            if name in values:
                values[name] = remove_orientation_markers(values[name])
        return values

    def locate(self, row: int) -> str:
        return self._table.locate(row)

    def _count_rows_per_file(self) -> IndexArray:
        return np.diff(self._table.file_edges)

    @cached_property
    def targets(self) -> IndexArray:
        column = self._stored_columns.get(self.label_column or "")
        if column is not None and column.dtype == "string" and "classes" in vars(self):
            batches = self._scan_column(column.name)
            return _concat_integers([self.class_to_idx[label] for label in labels] for labels in batches)
        if column is None or column.dtype not in _INTEGER_DTYPES or column.shape not in ((), (1,)):
            raise AttributeError(
                f"targets needs an integer column {self.label_column or 'label'!r}; set label_column to another, "
                "or pass class_column to PKSampler"
            )
        return _concat_integers(torch.as_tensor(labels).ravel() for labels in self._scan_column(column.name))

    @cached_property
    def lengths(self) -> IndexArray:
        column = self._stored_columns.get(self.length_column or "")
        if column is None or not column.shape:
            return super().lengths
        return _concat_integers([row.shape[-1] for row in rows] for rows in self._scan_column(column.name))

    def _scan_column(self, name: str) -> Iterable[Any]:
        return (batch[name].get_lazy_values() for batch, _ in scan(get_reader(self), frozenset([name])))


def _concat_integers(chunks: Iterable[Any]) -> IndexArray:
    return as_read_only(np.concatenate([np.empty(0, np.int64), *map(np.asarray, chunks)], dtype=np.int64))
