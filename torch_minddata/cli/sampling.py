"""Reading a few rows for `inspect` and `preview`."""

from typing import Any

import numpy as np

from ..execution.indexed.reader import ALL_COLUMNS, BatchReader, ReadContext
from ..execution.indexed.scan import scan
from ..interop.collate import to_rows

type IndexedRow = tuple[int, dict[str, Any]]  # a row index and that row


def read_first_rows(reader: BatchReader, row_count: int) -> list[IndexedRow]:
    reader = reader.to_sequential()
    if not row_count or not len(reader):
        return []
    indexed_rows: list[IndexedRow] = []
    for batch, indices in scan(reader, ALL_COLUMNS, row_count):
        remaining_count = row_count - len(indexed_rows)
        rows = to_rows(batch.take_rows(slice(remaining_count)))
        indexed_rows += zip(indices.tolist(), rows, strict=False)
        if len(indexed_rows) == row_count:
            break
    return indexed_rows


def sample_rows(reader: BatchReader, row_count: int) -> list[IndexedRow]:
    """Return random rows in their stored order, or the first rows if the total row count is unknown."""
    if not reader.has_known_row_count():
        return read_first_rows(reader, row_count)
    total_rows = len(reader)
    indices = np.random.default_rng(0).choice(total_rows, min(row_count, total_rows), replace=False)
    indexed_rows = []
    context = ReadContext()
    for index in sorted(indices.tolist()):
        # One row per batch, so that no row is padded to the size of another.
        batch = reader.read_batch(np.array([index]), ALL_COLUMNS, context)
        indexed_rows.append((index, to_rows(batch)[0]))
    return indexed_rows


def get_class_name(reader: BatchReader, column_name: str, value: Any) -> str | None:
    """Return the class name for `value` if `column_name` is the label column and `value` is a valid label."""
    if column_name != reader.label_column or type(value) is not int:
        return None
    classes = getattr(reader, "classes", None)
    return classes[value] if classes and 0 <= value < len(classes) else None
