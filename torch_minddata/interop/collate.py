"""Converting a `RecordBatch` to rows or to a batch, and passing it through PyTorch's default collate."""

import enum
import sys
from collections import UserList
from collections.abc import Iterator, Mapping, MutableMapping, Sequence
from functools import cached_property, partial
from typing import Any

import torch
from torch.utils.data import default_convert, get_worker_info
from torch.utils.data._utils import collate as torch_collate
from torch.utils.data._utils import pin_memory as torch_pin_memory

from ..columns.collation import CollateFn, collate_as_list, collate_images, collate_values
from ..columns.lists import is_string_list
from ..columns.record_batch import RecordBatch
from ..core.detensor import DETensor, stack_handles
from .worker_transport import wrap_for_transport

# The collate function of each column, by the column's name or, in a tuple, by its position.
Layout = Mapping[Any, CollateFn]
_NO_LAYOUT: Layout = {}


class RowFormat(enum.Enum):
    """The container in which the user gets a row or a batch."""

    DICT = enum.auto()
    TUPLE = enum.auto()


class Row(dict[str, Any]):
    """A row with the `layout` of its batch, so that collating such rows gives what the batch would have been."""

    layout: Layout = _NO_LAYOUT

    def __setitem__(self, name: str, value: Any) -> None:
        if self.layout.get(name) is collate_as_list and _get_signature(value) != _get_signature(self.get(name)):
            # The user changed the value's shape or type, so it is stacked as PyTorch would stack it.
            self.layout = {**self.layout, name: collate_values}
        super().__setitem__(name, value)

    update = MutableMapping.update  # unlike `dict.update`, it calls `__setitem__`

    def __copy__(self) -> Row:
        return _create_row(Row, self, self.layout)

    copy = __copy__

    def __reduce__(self) -> tuple[Any, ...]:
        return _create_row, (Row, {name: _clone_if_view(value) for name, value in self.items()}, self.layout)


class TupleRow(tuple[Any, ...]):
    """A `Row` in `RowFormat.TUPLE`."""

    layout: Layout = _NO_LAYOUT

    def __reduce__(self) -> tuple[Any, ...]:
        return _create_row, (TupleRow, [_clone_if_view(value) for value in self], self.layout)


def _get_signature(value: Any) -> Any:
    return type(value), getattr(value, "shape", None)


def _create_row(row_type: type, values: Any, layout: Layout) -> Any:
    row = row_type(values)
    row.layout = layout
    return row


def _clone_if_view(value: Any) -> Any:
    """Pickling a view would serialize its whole batch."""
    is_view = isinstance(value, torch.Tensor) and value.untyped_storage().nbytes() > value.nbytes
    return value.clone() if is_view else value


def _get_layout(batch: RecordBatch, row_format: RowFormat) -> Layout:
    if row_format is RowFormat.TUPLE:
        return {position: column.collate_fn for position, column in enumerate(batch.values())}
    return {name: column.collate_fn for name, column in batch.items()}


def to_rows(batch: RecordBatch, row_format: RowFormat = RowFormat.DICT) -> list[Any]:
    """Return the rows of `batch` as the user gets them."""
    values = []
    needs_layout = False
    for name, column in batch.items():
        values.append(column.to_rows(name))
        needs_layout = needs_layout or not column.has_python_scalars
    if not values or not values[0]:
        return []
    if row_format is RowFormat.TUPLE:
        layout = _get_layout(batch, row_format)
        return [_create_row(TupleRow, row, layout) for row in zip(*values, strict=True)]
    rows = _transpose_to_dicts(list(batch), values)
    if needs_layout:
        layout = _get_layout(batch, row_format)
        return [_create_row(Row, row, layout) for row in rows]
    if get_worker_info():
        # A batch that the default collate makes of plain dicts would bypass `wrap_for_transport`.
        return list(map(Row, rows))
    return rows


def _transpose_to_dicts(names: list[str], values: list[list[Any]]) -> list[dict[str, Any]]:
    if len(values[0]) == 1:
        return [{name: values[position][0] for position, name in enumerate(names)}]
    first_name = names[0]
    rows = [{first_name: value} for value in values[0]]  # three times as fast as dict(zip(...)) on each row
    for name, column_values in zip(names[1:], values[1:], strict=True):
        for row, value in zip(rows, column_values, strict=True):
            row[name] = value
    return rows


def to_batch(batch: RecordBatch, row_format: RowFormat) -> Any:
    """Return `batch` as the training loop gets it."""
    columns = {name: column.to_batch(name) for name, column in batch.items()}
    return wrap_for_transport(tuple(columns.values()) if row_format is RowFormat.TUPLE else columns)


def to_prebatched(batch: RecordBatch, row_format: RowFormat) -> Any:
    """Like `to_batch`, for a loader with `batch_size=None`, which passes the result through `default_convert`."""
    columns = {}
    for name, column in batch.items():
        values = column.to_batch(name)
        columns[name] = _ConvertedStrings(values) if is_string_list(values) else values
    return wrap_for_transport(tuple(columns.values()) if row_format is RowFormat.TUPLE else columns, converted=True)


def convert_prebatched(batch: Any) -> Any:
    """Return what `default_convert` gives for a result of `to_prebatched`, without copying its container."""
    if not isinstance(batch, dict):
        return default_convert(batch)
    for name, values in batch.items():
        if type(values) is _ConvertedStrings:
            batch[name] = values[:]
        elif type(values) is not torch.Tensor:
            batch[name] = default_convert(values)
    return batch


class _ConvertedStrings(list[Any]):
    """Strings that `default_convert` skips. Converting them changes nothing, and takes ten times as long as the read.

    `default_convert` copies a list and then converts each item into the copy, so this list yields no items directly
    after that copy. If PyTorch stops making the copy, it iterates normally again.
    """

    _copied_by_convert = False

    def __copy__(self) -> list[Any]:
        caller = sys._getframe(1).f_back  # the caller of copy.copy
        self._copied_by_convert = caller is not None and caller.f_code is default_convert.__code__
        return self[:]

    def __iter__(self) -> Iterator[Any]:
        if self._copied_by_convert:
            self._copied_by_convert = False
            return iter(())
        return super().__iter__()

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (self[:],)


class LazyBatch(UserList[Any]):
    """What `__getitems__` returns: a list of rows that stays a `RecordBatch` until the rows are accessed.

    The default collate reads only `batch[0]`, to choose a function by its type, and that function takes the columns as
    they are. Any further access builds the rows. From then on the columns are ignored, so no edit to a row is lost.
    """

    def __init__(self, batch: RecordBatch, row_format: RowFormat) -> None:
        self._batch = batch
        self._row_format = row_format
        self._first_row: Any = None

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        # Collate functions test isinstance(batch, list). UserList also builds its slices and sums from this.
        return list

    @cached_property
    def data(self) -> list[Any]:  # type: ignore[override]
        rows = to_rows(self._batch, self._row_format)
        if self._first_row is not None:
            rows[0] = self._first_row
        return rows

    @property
    def has_rows(self) -> bool:
        return "data" in self.__dict__

    def __len__(self) -> int:
        return len(self.data) if self.has_rows else self._batch.row_count

    def __iter__(self) -> Iterator[Any]:
        return iter(self.data)

    def __getitem__(self, index: Any) -> Any:
        is_first_access = self._first_row is None and not self.has_rows
        if not is_first_access or type(index) is not int or index != 0 or not self._batch.row_count:
            return self.data[index]
        values = {name: column.get_first_row(name) for name, column in self._batch.items()}
        layout = _get_layout(self._batch, self._row_format)
        if self._row_format is RowFormat.TUPLE:
            self._first_row = _create_row(TupleRow, values.values(), layout)
        else:
            self._first_row = _create_row(Row, values, layout)
        return self._first_row

    def __copy__(self) -> Any:
        return list(self.data)

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        return list, (self.data,)

    def pin_memory(self) -> list[Any]:
        return [torch_pin_memory.pin_memory(row) for row in self.data]


def _collate_rows(rows: Sequence[Any], *, collate_fn_map: Any = None) -> Any:
    if type(rows) is LazyBatch and not rows.has_rows:
        return to_batch(rows._batch, rows._row_format)
    layouts = {id(layout): layout for row in rows if (layout := getattr(row, "layout", None))}.values()

    def collate_column(key: Any) -> Any:
        values = [row[key] for row in rows]
        collate_fns = {layout[key] for layout in layouts if key in layout}
        if not collate_fns:  # a column that the user added
            return torch_collate.collate(values, collate_fn_map=collate_fn_map)
        if len(collate_fns) == 1:
            return collate_fns.pop()(key, values)
        return collate_images(key, values) if collate_images in collate_fns else collate_values(key, values)

    first_row = rows[0]
    if isinstance(first_row, tuple):
        return wrap_for_transport(tuple(map(collate_column, range(len(first_row)))))
    return wrap_for_transport({name: collate_column(name) for name in first_row})


def _collate_handles(handles: Sequence[DETensor], *, collate_fn_map: Any = None) -> DETensor:
    return stack_handles(handles, partial(torch_collate.collate, collate_fn_map=collate_fn_map))


torch_collate.default_collate_fn_map.update({Row: _collate_rows, TupleRow: _collate_rows, DETensor: _collate_handles})
