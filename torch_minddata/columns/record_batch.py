"""The result of a read: a column for each name."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ..core.arrays import IndexArray
from .base import Column
from .collation import collate_as_list, collate_values
from .conversion import concat_columns, validate_column
from .lists import ListColumn, create_list_column, create_object_column


class RecordBatch(dict[str, Column]):
    """Equally long columns, by name.

    If a read dropped or multiplied rows, `source_indices` has each row's position among the requested indices.
    """

    source_indices: IndexArray | None = None

    @classmethod
    def create_empty(cls, names: Iterable[str]) -> RecordBatch:
        return cls({name: ListColumn([]) for name in names})

    @classmethod
    def from_mapping(cls, mapping: Any, row_count: int, origin: str) -> RecordBatch:
        """Validate and convert what a source's `read` or a `map_batch` function returned. `origin` names it."""
        if not isinstance(mapping, (dict, Mapping)):  # `dict` first: checking for a `Mapping` is slow
            raise TypeError(f"{origin} must return a dict of columns, not {type(mapping).__name__}")
        batch = cls()
        for name, values in mapping.items():
            batch[name] = validate_column(name, values, row_count, origin)
        return batch

    @classmethod
    def from_rows(cls, rows: list[Any], origin: str) -> RecordBatch:
        """Transpose the rows that a user's code returned. A row that came from a dataset keeps its `layout`."""
        for row in rows:
            if not isinstance(row, (dict, Mapping)):
                raise TypeError(f"{origin} must give each row as a dict of columns, not {row!r:.80}")
            if row.keys() != rows[0].keys():
                raise ValueError(f"{origin} gave one row with the columns {list(rows[0])} and another with {list(row)}")
        if not rows:
            return cls()
        return cls({name: _gather_column(name, rows) for name in rows[0]})

    @classmethod
    def concat(cls, batches: Sequence[RecordBatch]) -> RecordBatch:
        first, *others = batches = [batch for batch in batches if batch.row_count] or batches[:1]
        if not others:
            return cls(first)
        for other in others:
            if other.keys() != first.keys():
                raise ValueError(f"rows with the columns {list(first)} and {list(other)} cannot share a batch")
        return cls({name: concat_columns(name, [batch[name] for batch in batches]) for name in first})

    @property
    def row_count(self) -> int:
        for column in self.values():
            return len(column)
        return 0

    @property
    def nbytes(self) -> int:
        return sum(column.nbytes for column in self.values())

    def take_rows(self, positions: IndexArray | slice) -> RecordBatch:
        return RecordBatch({name: column.take_rows(positions) for name, column in self.items()})

    def get_source_rows(self, requested_indices: IndexArray) -> IndexArray:
        """Return, for each row, the one of `requested_indices` that it came from."""
        return requested_indices if self.source_indices is None else requested_indices[self.source_indices]

    def with_source_indices(self, source_indices: IndexArray | None) -> RecordBatch:
        """Set `source_indices` and return this batch."""
        self.source_indices = source_indices
        return self


def _gather_column(name: str, rows: list[Any]) -> Column:
    values = [row[name] for row in rows]
    if isinstance(values[0], str) or all(_get_layout(row).get(name) is collate_as_list for row in rows):
        return create_list_column(values)
    collate_fn = _get_layout(rows[0]).get(name, collate_values)
    return create_object_column(values, collate_values if collate_fn is collate_as_list else collate_fn)


def _get_layout(row: Any) -> Mapping[str, Any]:
    return getattr(row, "layout", {})
