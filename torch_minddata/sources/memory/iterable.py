"""Readers over a user's iterable."""

import itertools
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np

from ...columns.record_batch import RecordBatch
from ...core.arrays import IndexArray
from ...core.errors import DataError
from ...core.process import get_rank_and_world_size
from ...core.schema import Schema
from ...execution.indexed.partial_schema import PartialSchema
from ...execution.indexed.probing import probe_schema
from ...execution.indexed.reader import AccessPattern, BatchReader, ColumnNames, ReadContext, RowLocator
from ...execution.random_state import preserve_random_state
from .items import convert_items, create_item_schema, get_source_name

_UNBOUNDED_LENGTH = 1 << 61
_END = object()


@dataclass
class _Cursor:
    iterator: Iterator[Any]
    next_index: int = 0
    is_exhausted: bool = False

    def read_item(self, index: int) -> Any:
        """Return the item at `index`, which is at least `next_index`, or `_END`."""
        skip_count = index - self.next_index
        item = next(itertools.islice(self.iterator, skip_count, None) if skip_count else self.iterator, _END)
        self.next_index = index + 1
        self.is_exhausted = item is _END
        return item


class IterableReader(BatchReader):
    """Reads an iterable by row index. It continues from a context's last row, and restarts to read an earlier one."""

    name = "Generator"
    access_pattern = AccessPattern.SEQUENTIAL

    def __init__(
        self, source: Any, column_names: tuple[str, ...] | None, create_indexed: Callable[..., BatchReader]
    ) -> None:
        """`create_indexed` returns a reader over a list of items, given that list and `column_names`."""
        self._source = source
        self._item_column_names = column_names
        self._create_indexed = create_indexed
        self._source_name = get_source_name(source)
        self._epoch: int | None = None
        self.files = []

    def _create_iterator(self) -> Iterator[Any]:
        if isinstance(self._source, Iterable):
            return iter(self._source)
        iterable = self._source()
        if self._epoch is not None and hasattr(iterable, "set_epoch"):
            iterable.set_epoch(self._epoch)
        return iter(iterable)

    def set_epoch(self, epoch: int) -> None:
        self._epoch = epoch
        if hasattr(self._source, "set_epoch") and not isinstance(self._source, type):
            self._source.set_epoch(epoch)

    def _iter_items(self, indices: Iterable[int], context: ReadContext) -> Iterator[Any]:
        """Yield the items at `indices`, up to the end of the iterable."""
        cursor = context.states.pop(self, None)  # so that the next read restarts if this one fails
        for index in indices:
            if cursor is None or index < cursor.next_index:
                cursor = _Cursor(self._create_iterator())
            item = _END if cursor.is_exhausted else cursor.read_item(index)
            if item is _END:
                self._handle_end(index)
                break
            if index == self._last_index:
                self._require_end(cursor.iterator)
            yield item
        if cursor is not None:
            context.states[self] = cursor

    @cached_property
    def _last_index(self) -> int:
        return len(self) - 1

    @abstractmethod
    def _handle_end(self, index: int) -> None:
        """Raise if the iterable must have an item at `index`."""

    def _require_end(self, iterator: Iterator[Any]) -> None:
        """Raise if `iterator`, which has given `len(self)` items, has more."""

    def read_batch(self, indices: IndexArray, column_names: ColumnNames, context: ReadContext) -> RecordBatch:
        with RowLocator(self, indices):
            batch = convert_items(self._iter_items(indices.tolist(), context), self._item_column_names)
        return batch if batch.row_count == len(indices) else batch.with_source_indices(np.arange(batch.row_count))

    def probe_schema(self) -> Schema:
        return probe_schema(self, fixed_shape=False)

    def get_partial_schema(self) -> PartialSchema:
        return create_item_schema(self._item_column_names)

    def describe(self) -> str:
        return f"GeneratorDataset({self._source_name})"

    def to_indexed(self) -> BatchReader:
        self.require_all_rows("indexed")
        items = list(self._iter_items(range(len(self)), ReadContext()))
        return self._create_indexed(items, self._item_column_names)


class CountedIterableReader(IterableReader):
    """An iterable that gives all rows in every process. Without a `length`, they are counted first."""

    def __init__(
        self,
        source: Any,
        column_names: tuple[str, ...] | None,
        create_indexed: Callable[..., BatchReader],
        length: int | None,
        sharding: Literal["split"] | None,
    ) -> None:
        super().__init__(source, column_names, create_indexed)
        self._declared_length = length
        self.sharding = sharding

    @cached_property
    def _row_count(self) -> int:
        if self._declared_length:
            return self._declared_length
        with preserve_random_state():
            iterator = self._create_iterator()
            if self._declared_length is None:
                return sum(1 for _ in iterator)
            self._require_end(iterator)  # no read would check a length of 0
        return 0

    def __len__(self) -> int:
        return self._row_count

    def _handle_end(self, index: int) -> None:
        raise DataError(
            f"{self._source_name} ended before row {index} of {len(self)}; its length must be exact, and it must yield "
            'all rows in every process unless sharding="source"'
        )

    def _require_end(self, iterator: Iterator[Any]) -> None:
        if next(iterator, _END) is _END:
            return
        if self._declared_length is None:
            raise DataError(f"{self._source_name} now yields more than the {len(self)} rows that were counted")
        raise DataError(
            f"{self._source_name} yields more than the {self._declared_length} rows that its length states; correct "
            "the length, or limit the iterable with itertools.islice"
        )


class SelfShardingIterableReader(IterableReader):
    """An iterable of which each process reads its own copy to the end. The row count is never known."""

    sharding = "source"

    def __init__(
        self,
        source: Any,
        column_names: tuple[str, ...] | None,
        create_indexed: Callable[..., BatchReader],
        world_size: int | None,
    ) -> None:
        super().__init__(source, column_names, create_indexed)
        self._given_world_size = world_size

    def __len__(self) -> int:
        return _UNBOUNDED_LENGTH

    def _handle_end(self, index: int) -> None:
        pass

    def has_known_row_count(self) -> bool:
        return False

    def is_stateless(self) -> bool:
        return False

    def is_exhausted(self, context: ReadContext) -> bool:
        cursor = context.states.get(self)
        return cursor is not None and cursor.is_exhausted

    def require_all_rows(self, operation: str) -> None:
        _, world_size = get_rank_and_world_size()
        world_size = max(world_size, self._given_world_size or 1)
        if world_size > 1:
            raise RuntimeError(
                f'{operation} needs all rows, but with sharding="source", {self._source_name} gives each of '
                f"{world_size} ranks only its shard; run it in a single process, or pass an iterable of all rows with "
                'sharding="split"'
            )
