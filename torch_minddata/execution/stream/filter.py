"""Operations after which the row count is known only by reading: `filter`, `flat_map`, and a slice of those."""

from abc import abstractmethod
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from contextlib import closing
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from ...columns.conversion import inherit_input_properties
from ...columns.record_batch import RecordBatch
from ...core.arguments import validate_callable, validate_choice, validate_column_names
from ...core.arrays import IndexArray
from ...core.schema import Schema
from ...interop.collate import to_rows
from ..indexed.derived import UnaryReader
from ..indexed.partial_schema import UNKNOWN_COLUMNS, PartialSchema
from ..indexed.probing import open_probe, probe_schema
from ..indexed.reader import ALL_COLUMNS, BatchReader, ColumnNames, MetadataName, ReadContext, RowLocator
from ..indexed.scan import scan
from ..indexed.select import SelectReader, compute_selection_fingerprint
from ..indexed.user_functions import call_on_rows, get_function_name


class _VariableCountReader(UnaryReader):
    """Gives any number of rows for each index, and sets the batch's `source_indices`."""

    def __init__(self, parent: BatchReader, function: Callable[..., Any], operation: str, stateless: bool) -> None:
        super().__init__(parent)
        self._is_stateless = validate_choice("stateless", stateless, (True, False))
        self._function = validate_callable(f"the argument of {operation}", function)
        self.call_repr = f"{operation}({get_function_name(function)})"

    def has_known_row_count(self) -> bool:
        return False

    def is_stateless(self) -> bool:
        return self._is_stateless and super().is_stateless()

    def get_user_functions(self) -> list[Any]:
        return [self._function]

    def replace_user_functions(self, get_replacement: Callable[[Any], Any]) -> Self:
        reader = super().replace_user_functions(get_replacement)
        reader._function = get_replacement(self._function)
        return reader

    def _get_input_columns(self, column_names: ColumnNames) -> ColumnNames:
        return ALL_COLUMNS

    @abstractmethod
    def _transform_rows(self, batch: RecordBatch, locator: RowLocator) -> tuple[RecordBatch, IndexArray]:
        """Return the output rows, and for each the position in `batch` that it came from."""

    def read_batch(self, indices: IndexArray, column_names: ColumnNames, context: ReadContext) -> RecordBatch:
        batch = self.parent.read_batch(indices, self._get_input_columns(column_names), context)
        source_rows = batch.get_source_rows(indices)
        if not len(source_rows):
            return RecordBatch().with_source_indices(source_rows)
        with RowLocator(self, source_rows) as locator:
            result, positions = self._transform_rows(batch, locator)
        if batch.source_indices is not None:
            positions = batch.source_indices[positions]
        return result.with_source_indices(positions)

    def compute_metadata(self, name: MetadataName) -> Any:
        raise AttributeError(f"a stream has no {name} after {self.call_repr}; read it before that operation")


class FilterReader(_VariableCountReader):
    def __init__(
        self,
        parent: BatchReader,
        predicate: Callable[..., Any],
        input_columns: str | Iterable[str] | None,
        stateless: bool = False,
    ) -> None:
        super().__init__(parent, predicate, "filter", stateless)
        self._inputs = None if input_columns is None else validate_column_names("input_columns", input_columns)
        self._require_known_columns(self._inputs or ())

    def _get_input_columns(self, column_names: ColumnNames) -> ColumnNames:
        if self._inputs and isinstance(column_names, frozenset):
            return column_names.union(self._inputs)
        return ALL_COLUMNS

    def _transform_rows(self, batch: RecordBatch, locator: RowLocator) -> tuple[RecordBatch, IndexArray]:
        arguments: Iterable[Any]
        if self._inputs is None:
            arguments = zip(to_rows(batch, self.row_format))
        else:
            self._require_batch_columns(batch, self._inputs)
            arguments = zip(*(batch[name].to_rows(name) for name in self._inputs), strict=True)
        results = call_on_rows(self._function, arguments, locator)
        kept_positions = np.fromiter(map(bool, results), np.bool_, len(results)).nonzero()[0]
        return batch.take_rows(kept_positions), kept_positions

    def compute_metadata(self, name: MetadataName) -> Any:
        return self.parent.classes if name == "classes" else super().compute_metadata(name)

    def evaluate(self) -> BatchReader:
        """Call the predicate on every row now, and return a reader of the rows that pass."""
        kept_indices = [indices for _, indices in scan(self, frozenset())]
        return SelectReader(self.parent, np.concatenate([np.empty(0, np.int64), *kept_indices]), self.call_repr)

    def to_indexed(self) -> BatchReader:
        return FilterReader(self.parent.to_indexed(), self._function, self._inputs).evaluate()


class FlatMapReader(_VariableCountReader):
    def __init__(
        self, parent: BatchReader, function: Callable[..., Iterable[Mapping[str, Any]]], stateless: bool
    ) -> None:
        super().__init__(parent, function, "flat_map", stateless)

    def _transform_rows(self, batch: RecordBatch, locator: RowLocator) -> tuple[RecordBatch, IndexArray]:
        groups = call_on_rows(lambda row: list(self._function(row)), zip(to_rows(batch, self.row_format)), locator)
        outputs = RecordBatch.from_rows([row for group in groups for row in group], self.call_repr)
        result = RecordBatch({name: inherit_input_properties(outputs[name], batch.values()) for name in outputs})
        return result, np.arange(len(groups)).repeat([len(group) for group in groups])

    def _derive_schema(self, parent_schema: Schema) -> None:
        return None

    def get_partial_schema(self) -> PartialSchema:
        return UNKNOWN_COLUMNS

    def probe_schema(self) -> Schema:
        return probe_schema(self, fixed_shape=False)

    def to_indexed(self) -> BatchReader:
        raise TypeError("after flat_map, rows have no indices, so the stream cannot be indexed")


class _RowPosition(NamedTuple):
    parent_index: int
    offset: int  # how many rows that index gives before this one


class _SliceBounds(NamedTuple):
    """Where a slice lies among its parent's indices, according to a scan."""

    start: _RowPosition
    stop: _RowPosition
    row_counts: NDArray[np.integer]  # of each scanned index, from that of `start` on


def _find_slice_bounds(index_chunks: Iterator[IndexArray], selection: slice, parent_length: int) -> _SliceBounds:
    """`index_chunks` has the parent index of each output row. It is read only up to the last bound."""
    start = None if selection.start else _RowPosition(0, 0)
    stop = None
    last_bound = (selection.start or 0) if selection.stop is None else selection.stop
    count_chunks = [np.empty(0, np.uint8)]
    next_counted_index = 0
    previous_row_count = 0
    for indices in filter(len, index_chunks if last_bound else ()):
        if start is None and (start := _find_row(indices, selection.start - previous_row_count)):
            next_counted_index = start.parent_index
        if selection.stop is not None:
            stop = _find_row(indices, selection.stop - previous_row_count)
        if start is not None:
            counts = np.bincount(indices[indices >= next_counted_index] - next_counted_index)
            count_chunks.append(counts.astype(np.min_scalar_type(counts.max())))  # usually a byte for each index
            next_counted_index += len(counts)
        previous_row_count += len(indices)
        if previous_row_count > last_bound:
            break
    end = _RowPosition(0 if selection.stop == 0 else parent_length, 0)
    return _SliceBounds(start or end, stop or end, np.concatenate(count_chunks))


def _find_row(indices: IndexArray, position: int) -> _RowPosition | None:
    if position >= len(indices):
        return None
    parent_index = int(indices[position])
    return _RowPosition(parent_index, position - int(indices.searchsorted(parent_index)))


class StreamSlice(SelectReader):
    """`take` or `skip` after `filter` or `flat_map`, for reads in any order.

    Each process finds the bounds once, by reading up to them with copies of the user's functions.
    """

    _row_dependent_caches = (*SelectReader._row_dependent_caches, "_bounds")

    def __init__(self, parent: BatchReader, selection: slice, call_repr: str) -> None:
        super().__init__(parent, selection, call_repr)
        self._slice = selection

    def _scan_parent_indices(self) -> Generator[IndexArray]:
        purpose = f"finding the rows of {self.call_repr}"
        with open_probe(self.parent, purpose, f"move {self.call_repr} before filter and flat_map") as probe:
            for _, indices in scan(probe, frozenset()):
                yield indices

    @cached_property
    def _bounds(self) -> _SliceBounds:
        parent_length = len(self.parent)  # before the copy, so that a slice among the parents is not scanned twice
        with closing(self._scan_parent_indices()) as index_chunks:
            return _find_slice_bounds(index_chunks, self._slice, parent_length)

    @cached_property
    def _parent_indices(self) -> range:
        start, stop, _ = self._bounds
        return range(start.parent_index, stop.parent_index + 1 if stop.offset else stop.parent_index)

    def read_batch(self, indices: IndexArray, column_names: ColumnNames, context: ReadContext) -> RecordBatch:
        batch = super().read_batch(indices, column_names, context)
        source_indices = batch.get_source_rows(np.arange(len(indices)))
        self._require_scanned_row_counts(indices, np.bincount(source_indices, minlength=len(indices)))
        start, stop, _ = self._bounds
        parent_indices = self._to_parent_indices(indices)[source_indices]
        offsets = np.arange(len(source_indices)) - source_indices.searchsorted(source_indices)
        is_after_start = (parent_indices != start.parent_index) | (offsets >= start.offset)
        is_before_stop = (parent_indices != stop.parent_index) | (offsets < stop.offset)
        positions = (is_after_start & is_before_stop).nonzero()[0]
        return batch.take_rows(positions).with_source_indices(source_indices[positions])

    def _require_scanned_row_counts(self, indices: IndexArray, row_counts: IndexArray) -> None:
        """Raise if an index gave another row count than in the scan, because the bounds are then wrong."""
        scanned_counts = self._bounds.row_counts
        is_scanned = indices < len(scanned_counts)
        # The scan of `take` covers all its indices, so those without a count gave no row. That of `skip` ends early.
        expected_counts = row_counts.copy() if self._slice.stop is None else np.zeros_like(row_counts)
        expected_counts[is_scanned] = scanned_counts[indices[is_scanned]]
        mismatches = (row_counts != expected_counts).nonzero()[0]
        if len(mismatches):
            position = mismatches[0]
            raise RuntimeError(
                f"{self.locate(int(indices[position]))} gave {row_counts[position]} row(s), but "
                f"{expected_counts[position]} when {self.call_repr} searched for its bounds: a function before it has "
                f"state or is random. Move {self.call_repr} before filter and flat_map, save the stream first, or read "
                "it unshuffled in one process"
            )

    def to_indexed(self) -> BatchReader:
        return SelectReader(self.parent.to_indexed(), self._slice, self.call_repr)

    def to_sequential(self) -> BatchReader:
        return SequentialSlice(self.parent.to_sequential(), self._slice, self.call_repr)


class SequentialSlice(UnaryReader):
    """A `StreamSlice` for one consumer that reads every index once, in ascending order. It counts output rows."""

    def __init__(self, parent: BatchReader, selection: slice, call_repr: str) -> None:
        super().__init__(parent)
        self._slice = selection
        self.call_repr = call_repr

    def _has_reached_stop(self, context: ReadContext) -> bool:
        return self._slice.stop is not None and context.states.get(self, 0) >= self._slice.stop

    def read_batch(self, indices: IndexArray, column_names: ColumnNames, context: ReadContext) -> RecordBatch:
        previous_row_count = context.states.setdefault(self, 0)
        if self._has_reached_stop(context):
            return RecordBatch().with_source_indices(np.empty(0, np.int64))
        batch = self.parent.read_batch(indices, column_names, context)
        source_indices = batch.get_source_rows(np.arange(len(indices)))
        context.states[self] = previous_row_count + len(source_indices)
        start = max(0, (self._slice.start or 0) - previous_row_count)
        stop = len(source_indices) if self._slice.stop is None else self._slice.stop - previous_row_count
        if start or stop < len(source_indices):
            batch = batch.take_rows(slice(start, stop))
        return batch.with_source_indices(source_indices[start:stop])

    def is_exhausted(self, context: ReadContext) -> bool:
        # Not before the first read, or an empty last part would end a `concat` before its other parts.
        return self in context.states and (self._has_reached_stop(context) or super().is_exhausted(context))

    def is_stateless(self) -> bool:
        return False  # the rows of an index depend on the count of those before it

    def load_blocks(self, indices: IndexArray, context: ReadContext) -> None:
        if not self._has_reached_stop(context):
            super().load_blocks(indices, context)

    def compute_fingerprint(self) -> str:
        return compute_selection_fingerprint(self.parent, self._slice)

    def to_indexed(self) -> BatchReader:
        return SelectReader(self.parent.to_indexed(), self._slice, self.call_repr)
