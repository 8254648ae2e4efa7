"""Converting the items of a third-party dataset or iterable to columns."""

import itertools
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from ...columns.base import Column
from ...columns.borrowed import BorrowedColumn, are_immutable, copy_value
from ...columns.lists import ImageColumn, ObjectColumn
from ...columns.record_batch import RecordBatch
from ...core.arrays import as_tensor
from ...core.errors import RowError
from ...execution.indexed.partial_schema import UNKNOWN_COLUMNS, PartialSchema


def get_source_name(source: Any) -> str:
    return getattr(source, "__name__", type(source).__name__)


def create_item_schema(column_names: tuple[str, ...] | None) -> PartialSchema:
    return UNKNOWN_COLUMNS if column_names is None else PartialSchema(dict.fromkeys(column_names), has_exact_names=True)


def convert_items(items: Iterable[Any], column_names: tuple[str, ...] | None) -> RecordBatch:
    rows = [_convert_item(item, column_names, position) for position, item in enumerate(items)]
    batch = RecordBatch.from_rows(rows, "the source")
    return RecordBatch({name: _convert_column(column) for name, column in batch.items()})


def _convert_item(item: Any, column_names: tuple[str, ...] | None, position: int) -> dict[str, Any]:
    if isinstance(item, Mapping) and (column_names is None or item.keys() >= set(column_names)):
        return {name: _convert_pillow_image(item[name]) for name in column_names or item}
    values = item if isinstance(item, tuple) else (item,)
    if column_names is not None and len(column_names) != len(values):
        raise RowError(f"the source returned {len(values)} value(s) for the columns {list(column_names)}", position)
    keys = column_names or (f"column_{index}" for index in itertools.count())
    return dict(zip(keys, map(_convert_pillow_image, values), strict=False))


class _Pixels:
    """Marks a tensor that was a Pillow image. It is converted at once, because the source may close or reuse it."""

    def __init__(self, image: Any) -> None:
        pixels = np.atleast_3d(np.array(image))
        self.tensor = as_tensor(np.ascontiguousarray(pixels.transpose(2, 0, 1)))


def _convert_pillow_image(value: Any) -> Any:
    return _Pixels(value) if hasattr(value, "getbands") else value


def _convert_column(column: Column) -> Column:
    values = column.get_values()
    if are_immutable(values):
        return column
    if _Pixels in map(type, values):
        return ImageColumn(value.tensor if type(value) is _Pixels else copy_value(value) for value in values)
    return BorrowedColumn(ObjectColumn(values))
