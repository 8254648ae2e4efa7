"""Transforms that truncate, extend or regroup sequences of strings or numbers."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch

from ..columns.base import Column
from ..columns.dense import DenseColumn
from ..columns.lists import ListColumn
from ..columns.ragged import RaggedColumn
from ..core.arguments import validate_integer, validate_string
from ..core.arrays import IndexArray, concat_ranges
from ..core.errors import RowError
from ..core.schema import Field
from ..core.shape import TensorShape
from ..pipeline.transform import ColumnTransform
from .flattening import flatten_column, flatten_tokens, get_tensors
from .string_arrays import LazyTokenColumn, ListStringArray, TokenColumn


def _get_sequence_lengths(shapes: IndexArray) -> IndexArray:
    """Return the length of each sequence along the last axis, over all rows."""
    if shapes.shape[1] == 1:
        return shapes[:, 0]
    sequences_per_row = shapes[:, :-1].prod(axis=1)
    return shapes[:, -1].repeat(sequences_per_row)


def _replace_last_dims(shapes: IndexArray, last_dims: IndexArray) -> IndexArray:
    return np.column_stack([shapes[:, :-1], last_dims])


def _truncate_last_axis(flat_column: Any, last_dims: IndexArray) -> TokenColumn | RaggedColumn:
    """Keep the first `last_dims[i]` items along the last axis of row `i`."""
    if np.array_equal(last_dims, flat_column.shapes[:, -1]):
        return flat_column
    shapes = _replace_last_dims(flat_column.shapes, last_dims)
    sequence_lengths = _get_sequence_lengths(flat_column.shapes)
    sequence_starts = sequence_lengths.cumsum() - sequence_lengths
    kept_indices = concat_ranges(sequence_starts, _get_sequence_lengths(shapes))
    return type(flat_column)(flat_column.elements.take(kept_indices), shapes)


def _resize_last_dim(field: Field, compute_size: Callable[[int], int]) -> Field:
    dims = field.shape.as_list()
    if dims and dims[-1] >= 0:
        dims[-1] = compute_size(dims[-1])
    return Field(field.dtype, TensorShape(dims))


class SlidingWindow(ColumnTransform):
    """Return all windows of `width` consecutive items along `axis`. For a tensor, the result is a view.

    `axis` is replaced by two axes: the index of the window, and the index within the window.

    Example:
        >>> SlidingWindow(2)(["a", "b", "c"])
        [['a', 'b'], ['b', 'c']]
        >>> SlidingWindow(2, axis=1)(torch.zeros(4, 3, 5)).shape
        torch.Size([4, 2, 2, 5])
    """

    def __init__(self, width: int, axis: int = 0) -> None:
        self.width = validate_integer("width", width, 1)
        self.axis = validate_integer("axis", axis)

    def infer_field(self, field: Field) -> Field:
        dims = field.shape.as_list()
        if -len(dims) <= self.axis < len(dims):
            axis = self.axis % len(dims)
            window_count = -1 if dims[axis] < 0 else max(dims[axis] - self.width + 1, 0)
            dims[axis : axis + 1] = window_count, self.width
        return Field(field.dtype, TensorShape(dims))

    def _transform_column(self, column: Column) -> Column:
        tensors = get_tensors(column)
        if isinstance(tensors, torch.Tensor):
            row_axis = self._resolve_axis(tensors.ndim - 1, 0)
            return DenseColumn(self._unfold_tensor(tensors, row_axis + 1))
        if tensors is None:
            flat_column = flatten_column(self.name, column, None)
            if isinstance(flat_column, TokenColumn):
                return self._unfold_tokens(flat_column, self._resolve_axis(flat_column.rank, 0))
            tensors = flat_column.get_values()
        return ListColumn(
            [self._unfold_tensor(row, self._resolve_axis(row.ndim, position)) for position, row in enumerate(tensors)]
        )

    def _resolve_axis(self, rank: int, position: int) -> int:
        if not -rank <= self.axis < rank:
            description = f"a row of rank {rank}" if rank else "a single value; tokenize it first"
            raise RowError(f"SlidingWindow finds no axis {self.axis} in {description}", position)
        return self.axis % rank

    def _unfold_tensor(self, tensor: torch.Tensor, axis: int) -> torch.Tensor:
        if tensor.shape[axis] < self.width:
            return tensor.new_empty((*tensor.shape[:axis], 0, self.width, *tensor.shape[axis + 1 :]))
        return tensor.unfold(axis, self.width, 1).movedim(-1, axis + 1)

    def _unfold_tokens(self, tokens: TokenColumn, axis: int) -> TokenColumn:
        # A block is the elements that share their indices before `axis`. A window is a contiguous range of a block.
        shapes = tokens.shapes
        blocks_per_row = shapes[:, :axis].prod(axis=1)
        row_strides = shapes[:, axis + 1 :].prod(axis=1)
        window_dims = np.maximum(shapes[:, axis] - self.width + 1, 0)

        block_sizes = (shapes[:, axis] * row_strides).repeat(blocks_per_row)
        block_starts = block_sizes.cumsum() - block_sizes
        windows_per_block = window_dims.repeat(blocks_per_row)

        window_strides = row_strides.repeat(blocks_per_row).repeat(windows_per_block)
        indices_in_block = concat_ranges(np.zeros_like(windows_per_block), windows_per_block)
        window_starts = block_starts.repeat(windows_per_block) + window_strides * indices_in_block
        element_indices = concat_ranges(window_starts, window_strides * self.width)

        output_shapes = np.insert(shapes, axis, window_dims, axis=1)
        output_shapes[:, axis + 1] = self.width
        return TokenColumn(tokens.elements.take(element_indices), output_shapes)


class Truncate(ColumnTransform):
    """Keep the first `max_seq_len` items of the last axis.

    Example:
        >>> Truncate(2)(["a", "b", "c"])
        ['a', 'b']
    """

    def __init__(self, max_seq_len: int) -> None:
        self.max_seq_len = validate_integer("max_seq_len", max_seq_len, 1)

    def infer_field(self, field: Field) -> Field:
        return _resize_last_dim(field, lambda size: min(size, self.max_seq_len))

    def _transform_column(self, column: Column) -> Column:
        tensors = get_tensors(column)
        if isinstance(tensors, torch.Tensor) and tensors.ndim in (2, 3):
            return DenseColumn(tensors[..., : self.max_seq_len].contiguous())
        if isinstance(tensors, list) and all(row.ndim in (1, 2) for row in tensors):
            return ListColumn([row[..., : self.max_seq_len] for row in tensors])
        flat_column = flatten_column(self.name, column, (1, 2))
        return _truncate_last_axis(flat_column, np.minimum(flat_column.shapes[:, -1], self.max_seq_len))


class TruncateSequencePair(ColumnTransform):
    """Shorten the longer of two sequences, or on a tie the second, until their total length is at most `max_length`.

    Example:
        >>> TruncateSequencePair(3)(["a", "b", "c"], ["x", "y"])
        (['a', 'b'], ['x'])
    """

    input_counts = (2,)

    def __init__(self, max_length: int) -> None:
        self.max_length = validate_integer("max_length", max_length, 0)

    def infer_fields(self, fields: Sequence[Field]) -> list[Field]:
        return [Field(field.dtype, TensorShape([None])) for field in fields]

    def _transform_columns(self, columns: Sequence[Column]) -> list[Column]:
        first, second = (flatten_column(self.name, column, (1,)) for column in columns)
        half_length = (self.max_length + 1) // 2
        first_lengths = np.minimum(first.sizes, np.maximum(half_length, self.max_length - second.sizes))
        second_lengths = np.minimum(second.sizes, self.max_length - first_lengths)
        return [_truncate_last_axis(first, first_lengths), _truncate_last_axis(second, second_lengths)]


class AddToken(ColumnTransform):
    """Prepend or append `token` to a list of tokens, or to each list in a list of lists.

    Example:
        >>> AddToken("[CLS]")(["a", "b"])
        ['[CLS]', 'a', 'b']
    """

    def __init__(self, token: str, begin: bool = True) -> None:
        self.token = validate_string("token", token)
        self.begin = begin

    def infer_field(self, field: Field) -> Field:
        return _resize_last_dim(field, lambda size: size + 1)

    def _transform_column(self, column: Column) -> Column:
        tokens = flatten_tokens(self.name, column, (1, 2))
        token_count = len(tokens.elements)
        sequence_lengths = _get_sequence_lengths(tokens.shapes)
        sequence_stops = sequence_lengths.cumsum()
        insertion_indices = sequence_stops - sequence_lengths if self.begin else sequence_stops
        extended_elements = tokens.elements + ListStringArray([self.token])  # `self.token` has the index `token_count`
        element_indices = np.insert(np.arange(token_count), insertion_indices, token_count)
        shapes = _replace_last_dims(tokens.shapes, tokens.shapes[:, -1] + 1)
        return TokenColumn(extended_elements.take(element_indices), shapes)


class Ngram(ColumnTransform):
    """Join every `n` consecutive tokens. If `n` is a list, concatenate the results for each of its values.

    Args:
        left_pad, right_pad: A padding token and its count for that side; at most `n - 1` are used.

    Example:
        >>> Ngram([1, 2], right_pad=("</s>", 1))(["a", "b"])
        ['a', 'b', 'a b', 'b </s>']
    """

    def __init__(
        self,
        n: int | Sequence[int],
        left_pad: tuple[str, int] = ("", 0),
        right_pad: tuple[str, int] = ("", 0),
        separator: str = " ",
    ) -> None:
        sizes = n if isinstance(n, (list, tuple)) else [n]
        self.n = [validate_integer("n", size, 1) for size in sizes]
        if not self.n:
            raise ValueError("n is empty")
        self.left_pad = _validate_pad("left_pad", left_pad)
        self.right_pad = _validate_pad("right_pad", right_pad)
        self.separator = validate_string("separator", separator)

    def infer_field(self, field: Field) -> Field:
        return Field(str, TensorShape([None]))

    def _transform_column(self, column: Column) -> Column:
        if not isinstance(column, LazyTokenColumn):
            column = flatten_tokens(self.name, column, (1,))
        token_rows: Any = column.get_values()
        ngram_rows: list[list[str]] = [[] for _ in range(len(column))]
        for n in self.n:
            left, right = ([token] * min(count, n - 1) for token, count in (self.left_pad, self.right_pad))
            for ngrams, tokens in zip(ngram_rows, token_rows, strict=True):
                padded = left + tokens + right
                shifted = (padded[start:] for start in range(n))
                ngrams += map(self.separator.join, zip(*shifted, strict=False))
        return ListColumn(ngram_rows)


def _validate_pad(parameter_name: str, pad: Any) -> tuple[str, int]:
    if not isinstance(pad, (tuple, list)) or len(pad) != 2:
        raise TypeError(f"{parameter_name} must be a pair of a token and a count, not {pad!r}")
    token = validate_string(f"the token of {parameter_name}", pad[0])
    count = validate_integer(f"the count of {parameter_name}", pad[1], 0)
    return token, count
