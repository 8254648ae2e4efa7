"""Readers over datasets that users write. They use only public members, so no name of a subclass can collide."""

from collections.abc import Mapping
from typing import Any

from ...columns.record_batch import RecordBatch
from ...core.arrays import IndexArray
from ...core.schema import Schema
from ...samplers.blocks import Blocks
from .partial_schema import UNKNOWN_COLUMNS, PartialSchema
from .probing import probe_schema
from .reader import BatchReader, ColumnNames, MetadataName, ReadContext, SourceReader


class DatasetAdapter(SourceReader):
    """Reads a `MapDataset` through its `read`.

    The dataset does not store its adapter: that reference cycle would keep its files mapped until a garbage collection.
    """

    def __init__(self, dataset: Any) -> None:
        self.dataset = dataset

    def __len__(self) -> int:
        return len(self.dataset)

    def read_columns(self, indices: IndexArray, column_names: ColumnNames, context: ReadContext) -> Mapping[str, Any]:
        return self.dataset.read(indices, column_names)

    def describe(self) -> str:
        return f"{type(self.dataset).__name__}()"

    def locate(self, index: int) -> str:
        return self.dataset.locate(index)

    @property
    def name(self) -> str:  # type: ignore[override]
        return self.dataset.name

    @property
    def files(self) -> list[str]:  # type: ignore[override]
        return self.dataset.files

    @property
    def label_column(self) -> str | None:
        return self.dataset.label_column

    @property
    def length_column(self) -> str | None:
        return self.dataset.length_column

    @property
    def schema(self) -> Schema:
        return self.dataset.schema

    def get_known_schema(self) -> Schema | None:
        return vars(self.dataset).get("schema")

    def probe_schema(self) -> Schema:
        return probe_schema(self, fixed_shape=True)

    def get_partial_schema(self) -> PartialSchema:
        if not len(self):
            return super().get_partial_schema()
        return PartialSchema(dict(self.get_known_schema() or self.schema), has_exact_names=True)

    def compute_fingerprint(self) -> str:
        # Each use of a dataset creates a new adapter, so the dataset holds the cache.
        attributes = vars(self.dataset)
        if "_tmd_fingerprint" not in attributes:
            attributes["_tmd_fingerprint"] = super().compute_fingerprint()
        return attributes["_tmd_fingerprint"]

    def compute_metadata(self, name: MetadataName) -> Any:
        return getattr(self.dataset, name)


class GetItemAdapter(DatasetAdapter):
    """Reads row by row, for a dataset that overrides `__getitem__`. `base_reader` bypasses that override."""

    def __init__(self, dataset: Any, base_reader: BatchReader) -> None:
        super().__init__(dataset)
        self._base_reader = base_reader

    def read_batch(self, indices: IndexArray, column_names: ColumnNames, context: ReadContext) -> RecordBatch:
        rows = [self.dataset[index] for index in indices.tolist()]
        return RecordBatch.from_rows(rows, f"{type(self.dataset).__name__}.__getitem__")

    def describe(self) -> str:
        return self._base_reader.describe()

    def probe_schema(self) -> Schema:
        return probe_schema(self, fixed_shape=False)

    def get_partial_schema(self) -> PartialSchema:
        return UNKNOWN_COLUMNS  # `__getitem__` is a user's function of one row

    def get_blocks(self, by_file: bool) -> Blocks:
        return self._base_reader.get_blocks(by_file)
