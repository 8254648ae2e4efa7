"""Conversion of a column to flat values and the shape of each row. `caller_name` is used in error messages."""

import itertools
from typing import Any, NoReturn

import numpy as np
import torch

from ..columns.base import Column
from ..columns.ragged import FlatColumn, RaggedColumn
from ..core.errors import RowError, raise_for_invalid_rows
from .string_arrays import LazyTokenColumn, ListStringArray, TokenColumn, get_lengths


def raise_unexpected_row(caller_name: str, expected: str, rows: Any, position: int) -> NoReturn:
    value = rows[position]
    raise RowError(f"{caller_name} needs {expected}, not {value!r:.60}", position)


def get_texts(caller_name: str, column: Column) -> list[str]:
    """Return the rows, each of which must be one string."""
    values = column.get_values()
    texts = values if isinstance(values, list) else list(values)
    if set(map(type, texts)) != {str}:
        for position, text in enumerate(texts):
            if not isinstance(text, str):
                raise_unexpected_row(caller_name, "one string", texts, position)
    return texts


def get_tensors(column: Column) -> torch.Tensor | list[Any] | None:
    """Return the column's tensor, or its rows if all are tensors. A flat column, or one of tokens, gives None."""
    if isinstance(column, (FlatColumn, LazyTokenColumn)):
        return None
    values = column.get_values()
    return values if isinstance(values, torch.Tensor) or all(map(torch.is_tensor, values)) else None


def flatten_tokens(caller_name: str, column: Column, allowed_ranks: tuple[int, ...] | None = None) -> TokenColumn:
    tokens = flatten_column(caller_name, column, allowed_ranks, "text")
    assert isinstance(tokens, TokenColumn)
    return tokens


def flatten_column(
    caller_name: str, column: Column, allowed_ranks: tuple[int, ...] | None, expected: str = "text or numbers"
) -> TokenColumn | RaggedColumn:
    """In `allowed_ranks`, 0 is a single value and 1 is a list. If `expected` is "text", numbers are rejected."""
    if isinstance(column, LazyTokenColumn):
        column = column.to_token_column()
    if isinstance(column, (TokenColumn, RaggedColumn)):
        flat_column = column
    else:
        flat_column = _flatten_rows(caller_name, list(column.get_values()), expected)
    if isinstance(flat_column, RaggedColumn) and expected == "text":
        first_nonempty_position = int((flat_column.sizes > 0).argmax())
        raise_unexpected_row(caller_name, expected, column.get_values(), first_nonempty_position)
    if allowed_ranks is not None and flat_column.shapes.shape[1] not in allowed_ranks:
        ranks = " or ".join(map(str, allowed_ranks))
        expected = f"{expected} of rank {ranks}, where a list has rank 1"
        raise_unexpected_row(caller_name, expected, column.get_values(), 0)
    return flat_column


def _flatten_rows(caller_name: str, rows: list[Any], expected: str) -> TokenColumn | RaggedColumn:
    row_types = set(map(type, rows))
    if row_types == {str}:
        return TokenColumn(ListStringArray(rows), np.empty((len(rows), 0), np.int64))
    if row_types == {list}:
        items = list(itertools.chain.from_iterable(rows))
        item_types = set(map(type, items))
        if item_types <= {str}:
            return TokenColumn(ListStringArray(items), get_lengths(rows)[:, None])
        if item_types == {int}:
            numbers = np.array(items)
            if numbers.dtype == np.int64:
                return RaggedColumn(numbers, get_lengths(rows)[:, None])
    return _flatten_as_arrays(caller_name, rows, expected)


def _flatten_as_arrays(caller_name: str, rows: list[Any], expected: str) -> TokenColumn | RaggedColumn:
    """Flatten rows of any rank. Each must match the first nonempty row in rank, and in being text or numbers."""
    arrays = [_convert_row_to_array(caller_name, rows, position, expected) for position in range(len(rows))]
    nonempty_arrays = [array for array in arrays if array.size] or arrays
    reference = nonempty_arrays[0]
    is_text = reference.dtype == object
    mismatches = [array.ndim != reference.ndim or (array.dtype == object) != is_text for array in arrays]
    # An empty list is valid among lists of any type and rank.
    must_match = [array.shape != (0,) or reference.ndim == 0 for array in arrays]
    raise_for_invalid_rows(
        np.array(mismatches) & must_match,
        lambda position: f"{caller_name} got {rows[position]!r:.60} after rows of another type or rank",
    )
    empty_shape = (0, *reference.shape[1:])
    row_shapes = [empty_shape if mismatch else array.shape for array, mismatch in zip(arrays, mismatches, strict=True)]
    values = np.concatenate(nonempty_arrays, axis=None)
    shapes = np.array(row_shapes, np.int64)
    return TokenColumn(ListStringArray(values.tolist()), shapes) if is_text else RaggedColumn(values, shapes)


def _convert_row_to_array(caller_name: str, rows: list[Any], position: int, expected: str) -> np.ndarray[Any, Any]:
    """Return `rows[position]` as a numeric array, or as an object array of strings."""
    row = rows[position]
    if isinstance(row, torch.Tensor) and row.dtype is not torch.bfloat16:
        return row.numpy(force=True)
    if isinstance(row, np.ndarray) and row.dtype.kind in "biufc":
        return row
    if not isinstance(row, torch.Tensor):
        objects = np.array(row, object)
        if all(isinstance(item, str) for item in objects.flat):
            return objects
        if all(isinstance(item, (int, float, np.number, np.bool_)) for item in objects.flat):
            array = np.array(row)
            if array.dtype != object:
                return array.astype(np.float32) if array.dtype.kind == "f" else array
    raise_unexpected_row(caller_name, f"{expected}, as a single value or in lists of equal length", rows, position)
