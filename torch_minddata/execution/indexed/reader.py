"""The interface of a reader: row indices in, a `RecordBatch` out."""

import enum
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np
import torch

from ...columns.record_batch import RecordBatch
from ...core.arrays import IndexArray, as_read_only
from ...core.errors import DataError, RowError
from ...core.schema import Schema
from ...interop.collate import RowFormat
from ...interop.pickling import get_dataset_state
from ...samplers.blocks import Blocks
from ...storage.fingerprint import compute_files_fingerprint
from .partial_schema import UNKNOWN_COLUMNS, PartialSchema


class _AllColumns:
    def __contains__(self, name: object) -> bool:
        return True


ALL_COLUMNS = _AllColumns()
type ColumnNames = frozenset[str] | _AllColumns
type MetadataName = Literal["classes", "targets", "lengths"]


class AccessPattern(enum.Enum):
    """The order in which a source's rows can be read efficiently."""

    RANDOM = enum.auto()
    BLOCKWISE = enum.auto()  # in runs of consecutive rows, which `load_blocks` loads
    SEQUENTIAL = enum.auto()  # only from first to last


class ReadContext:
    """The state that consecutive reads of one iteration share. Readers hold none, so iterations are independent."""

    loaded_blocks: tuple[Any, ...] = ()  # what the source's `load_blocks` stored, newest first

    @cached_property
    def _parent_contexts(self) -> dict[int, ReadContext]:
        return {}

    @cached_property
    def states(self) -> dict[BatchReader, Any]:
        """What a reader remembers between reads, such as its position in an iterable."""
        return {}

    def get_parent_context(self, parent_index: int) -> ReadContext:
        """Return the context for one parent of a reader that has several."""
        return self._parent_contexts.setdefault(parent_index, ReadContext())

    def clear_parent_contexts(self) -> None:
        self._parent_contexts.clear()


class RowFiles(NamedTuple):
    """The files that some rows are read from."""

    own_files: Sequence[str | None]  # for each row, the file that holds only that row, or None
    other_files: list[str]

    def to_list(self) -> list[str]:
        return [*filter(None, self.own_files), *dict.fromkeys(self.other_files)]


class _Locatable(Protocol):
    def locate(self, index: int, /) -> str: ...


class RowLocator:
    """A context manager that turns a `RowError` about a batch of `indices` into a `DataError` that names the row."""

    __slots__ = ("_dataset", "_indices")

    def __init__(self, dataset: _Locatable, indices: IndexArray) -> None:
        self._dataset = dataset
        self._indices = indices

    def locate(self, position: int) -> str:
        return self._dataset.locate(int(self._indices[position]))

    def __enter__(self) -> RowLocator:
        return self

    def __exit__(self, error_type: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, RowError):
            raise DataError(f"{self.locate(error.position)}: {error}") from error.__cause__


class BatchReader(ABC):
    """A node in a dataset's graph: a source, or an operation on its `parents`.

    A reader declares only its own traits. A question about a whole pipeline is answered by walking the graph.
    """

    name: str
    files: list[str]
    parents: Sequence[BatchReader] = ()
    row_format = RowFormat.DICT
    access_pattern = AccessPattern.RANDOM
    # "split": all copies give the same rows, which a stream partitions. "source": each copy gives its own shard.
    # None: an iterable of which the user has not said which it is.
    sharding: Literal["split", "source"] | None = "split"

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def read_batch(self, indices: IndexArray, column_names: ColumnNames, context: ReadContext) -> RecordBatch:
        """Read the rows at `indices`, which are valid and in any order. It may return more than `column_names`."""

    @abstractmethod
    def describe(self) -> str:
        """Return the calls that built this reader, as a `repr` shows them."""

    def locate(self, index: int) -> str:
        """Return where the row at `index` is stored, for an error message."""
        return f"{self.name}, row {index}"

    @property
    def label_column(self) -> str | None:
        return "label"

    @property
    def length_column(self) -> str | None:
        return "waveform"

    @cached_property
    def schema(self) -> Schema:
        return self.compute_schema()

    def compute_schema(self) -> Schema:
        return dict(self.get_known_schema() or self.probe_schema())

    def get_known_schema(self) -> Schema | None:
        """Return the schema if that needs no read."""
        return vars(self).get("schema")

    def probe_schema(self) -> Schema:
        """Find the schema by reading, for a reader whose `get_known_schema` can be None."""
        raise NotImplementedError

    def get_partial_schema(self) -> PartialSchema:
        """Return what is known about the columns. It may read a row of a source, but calls no user's function."""
        schema = self.get_known_schema()
        return PartialSchema(dict(schema), has_exact_names=True) if schema else UNKNOWN_COLUMNS

    def may_hold_mappings(self, column_name: str) -> bool:
        """Return False only if it is known without a read that the column holds no mapping."""
        field = (self.get_known_schema() or {}).get(column_name)
        return field is None or not isinstance(field.dtype, torch.dtype)

    @cached_property
    def known_column_names(self) -> tuple[str, ...] | None:
        """The names of the columns in their order, or None if they depend on a user's code."""
        fields, has_exact_names = self.get_partial_schema()
        return tuple(fields) if has_exact_names else None

    @cached_property
    def classes(self) -> list[str]:
        return self.compute_metadata("classes")

    @cached_property
    def targets(self) -> IndexArray:
        return as_read_only(self.compute_metadata("targets"))

    @cached_property
    def lengths(self) -> IndexArray:
        return as_read_only(self.compute_metadata("lengths"))

    def compute_metadata(self, name: MetadataName) -> Any:
        raise AttributeError(f"{self.name} has no {name}")

    def iter_graph(self) -> Iterator[BatchReader]:
        """Yield this reader and all that it reads from."""
        yield self
        for parent in self.parents:
            yield from parent.iter_graph()

    def has_source_with(self, access_pattern: AccessPattern) -> bool:
        return any(reader.access_pattern is access_pattern for reader in self.iter_graph())

    def has_operation(self, reader_type: type[BatchReader]) -> bool:
        return any(isinstance(reader, reader_type) for reader in self.iter_graph())

    def get_user_functions(self) -> list[Any]:
        """Return the user's callables that this reader calls, without those of its parents."""
        return []

    def replace_user_functions(self, get_replacement: Callable[[Any], Any]) -> BatchReader:
        """Return the same graph with `get_replacement(function)` for each user's function. Sources are shared."""
        return self

    def require_all_rows(self, operation: str) -> None:
        """Raise if this process can read only its own shard, because `operation` needs every row."""
        for parent in self.parents:
            parent.require_all_rows(operation)

    def has_known_row_count(self) -> bool:
        """Return whether each index gives exactly one row. Only in a stream can it be false."""
        return all(parent.has_known_row_count() for parent in self.parents)

    def is_stateless(self) -> bool:
        """Return whether the rows that an index gives are independent of the reads before it."""
        return all(parent.is_stateless() for parent in self.parents)

    def is_exhausted(self, context: ReadContext) -> bool:
        """Return whether no later index gives a row, after ascending reads with `context`."""
        return False

    def supports_read_ahead(self) -> bool:
        """Return whether reading a row before it is requested has no effect that the user could observe."""
        return False

    def count_rows_per_file(self) -> IndexArray | None:
        """Return each file's row count, if the rows are stored file after file."""
        return None

    def has_row_files(self) -> bool:
        """Return whether rows have files of their own, so that `files` depends on which rows are selected."""
        return False

    def list_row_files(self, indices: IndexArray) -> RowFiles:
        """Return the files of the rows at `indices`."""
        return RowFiles([None] * len(indices), self.files)

    def get_blocks(self, by_file: bool) -> Blocks:
        """Return the runs of rows that a stream shuffles. With `by_file`, each must belong to a known file."""
        row_counts = self.count_rows_per_file()
        if row_counts is None and by_file:
            raise ValueError(f'the rows of {self.describe()} are not stored file by file, as shuffle="files" needs')
        return Blocks.from_row_counts(np.array([len(self)]) if row_counts is None else row_counts)

    def load_blocks(self, indices: IndexArray, context: ReadContext) -> None:  # noqa: B027
        """Load the blocks that hold the rows at `indices` into `context`, if a source is `BLOCKWISE`."""

    def to_indexed(self) -> BatchReader:
        """Return a reader of the same rows that is efficient for random access."""
        return self

    def to_sequential(self) -> BatchReader:
        """Return a reader of the same rows for one consumer that reads every index once, in ascending order."""
        return self

    def set_epoch(self, epoch: int) -> None:
        """Pass `epoch` on to the users' iterables in the graph."""
        for parent in self.parents:
            parent.set_epoch(epoch)

    def get_fingerprint(self) -> str:
        """Return a hash that differs for other files, or another selection of their rows, but not for moved files."""
        return self._fingerprint

    @cached_property
    def _fingerprint(self) -> str:
        return self.compute_fingerprint()

    def compute_fingerprint(self) -> str:
        return compute_files_fingerprint(self.files)

    def __getstate__(self) -> dict[str, Any]:
        return get_dataset_state(self)


class SourceReader(BatchReader):
    """A reader without parents."""

    @abstractmethod
    def read_columns(self, indices: IndexArray, column_names: ColumnNames, context: ReadContext) -> Mapping[str, Any]:
        """Return an array, a tensor, a list or a `Column` for each name. A bad row raises `RowError`."""

    def read_batch(self, indices: IndexArray, column_names: ColumnNames, context: ReadContext) -> RecordBatch:
        with RowLocator(self, indices):
            return RecordBatch.from_mapping(self.read_columns(indices, column_names, context), len(indices), "read")

    def has_row_files(self) -> bool:
        if not self.files or self.access_pattern is not AccessPattern.RANDOM or not len(self):
            return False
        # Rows may repeat a file, as in a manifest, so a source that counts its rows per file may have fewer files.
        has_enough_files = len(self.files) >= len(self) or self.count_rows_per_file() is not None
        # The location of a row that shares its file also has a line or a record number.
        return has_enough_files and self.locate(0) in self.files

    def list_row_files(self, indices: IndexArray) -> RowFiles:
        if not self.has_row_files():
            return super().list_row_files(indices)
        locations = list(map(self.locate, range(len(self))))
        row_paths = set(locations)
        other_files = [file for file in self.files if file not in row_paths]
        return RowFiles([locations[index] for index in indices.tolist()], other_files)
