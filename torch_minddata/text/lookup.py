"""Transforms from strings to numbers."""

import os
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from ..columns.base import Column
from ..columns.dense import DenseColumn
from ..columns.ragged import RaggedColumn
from ..core.arguments import validate_choice, validate_string
from ..core.arrays import IndexArray
from ..core.errors import RowError
from ..core.schema import Field
from ..pipeline.transform import ColumnTransform
from ..storage.paths import PathLike
from .flattening import flatten_tokens
from .string_arrays import TokenColumn
from .vectors import Vectors
from .vocab import Vocab, validate_vocab

_DTYPE_NAMES = (
    *("int8", "int16", "int32", "int64"),
    *("uint8", "uint16", "uint32", "uint64"),
    *("float16", "float32", "float64"),
)
_NUMPY_DTYPES = {getattr(torch, name): np.dtype(name) for name in _DTYPE_NAMES}
_INTEGER = re.compile(r"\s*[-+]?[0-9]{1,400}\s*", re.ASCII)
_FLOAT = re.compile(r"\s*[-+]?(([0-9]+(\.[0-9]*)?|\.[0-9]+)(e[-+]?[0-9]+)?|inf(inity)?|nan)\s*", re.ASCII | re.I)


class _NumberTransform(ColumnTransform):
    """Converts a string, or nested lists of strings, to a tensor of the same shape."""

    preserves_positions = True

    def __init__(self, data_type: torch.dtype) -> None:
        self.data_type = validate_choice("data_type", data_type, _NUMPY_DTYPES)

    def infer_field(self, field: Field) -> Field:
        return Field(self.data_type, field.shape)

    def _transform_column(self, column: Column) -> Column:
        tokens = flatten_tokens(self.name, column)
        numbers = self._convert_tokens(tokens)
        if tokens.shapes.shape[1] == 0:
            return DenseColumn(torch.from_numpy(numbers))
        if numbers.ndim == 1:
            return RaggedColumn(numbers, tokens.shapes)
        vector_sizes = np.full(len(tokens), numbers.shape[1])
        return RaggedColumn(numbers.ravel(), np.column_stack([tokens.shapes, vector_sizes]))

    def _convert_tokens(self, tokens: TokenColumn) -> NDArray[Any]:
        raise NotImplementedError


def _raise_for_invalid_tokens(is_invalid: Any, tokens: TokenColumn, reason: str) -> None:
    if np.count_nonzero(is_invalid):
        token_index = int(np.argmax(is_invalid))
        (token,) = tokens.elements.take(np.array([token_index])).tolist()
        position = int(tokens.sizes.cumsum().searchsorted(token_index, "right"))
        raise RowError(f"{token!r:.60} {reason}", position)


class Lookup(_NumberTransform):
    """Map each token to its id. A token not in `vocab` gets the id of `unknown_token`, or raises if that is None.

    Example:
        >>> Lookup(Vocab.from_list(["<unk>", "the", "end"]), "<unk>")(["the", "very", "end"])
        tensor([1, 0, 2], dtype=torch.int32)
    """

    def __init__(self, vocab: Vocab, unknown_token: str | None = None, data_type: torch.dtype = torch.int32) -> None:
        self.vocab = validate_vocab(vocab)
        self.unknown_token = unknown_token
        if unknown_token is not None and validate_string("unknown_token", unknown_token) not in vocab:
            raise ValueError(
                f"unknown_token, {unknown_token!r}, is not in the vocabulary; add it to its special_tokens"
            )
        super().__init__(data_type)
        self._all_ids_fit = not data_type.is_floating_point and (
            max(vocab._ids.values(), default=0) <= torch.iinfo(data_type).max
        )

    def _convert_tokens(self, tokens: TokenColumn) -> NDArray[Any]:
        table = self.vocab._table
        dtype = _NUMPY_DTYPES[self.data_type]
        if self.unknown_token is None:
            ids = table.find_ids(tokens.elements)
            _raise_for_invalid_tokens(ids < 0, tokens, "is not in the vocabulary; pass unknown_token to Lookup")
        elif self._all_ids_fit:
            return table.find_ids(tokens.elements, self.vocab[self.unknown_token], dtype)
        else:
            ids = table.find_ids(tokens.elements, self.vocab[self.unknown_token])
        if self._all_ids_fit:
            return ids.astype(dtype, copy=False)
        with np.errstate(over="ignore"):
            numbers = ids.astype(dtype)
        reason = f"has an id that does not fit {numbers.dtype}; choose a wider data_type"
        _raise_for_invalid_tokens(numbers != ids, tokens, reason)
        return numbers


class ToNumber(_NumberTransform):
    """Parse each string as a decimal number. Any other content, or a number out of range, raises an error.

    Example:
        >>> ToNumber(torch.int64)([" 7", "-012"])
        tensor([  7, -12])
    """

    def _convert_tokens(self, tokens: TokenColumn) -> NDArray[Any]:
        dtype = _NUMPY_DTYPES[self.data_type]
        return _parse_floats(tokens, dtype) if dtype.kind == "f" else _parse_integers(tokens, dtype)


def _parse_integers(tokens: TokenColumn, dtype: np.dtype[Any]) -> NDArray[Any]:
    texts = tokens.elements.tolist()
    _raise_for_invalid_tokens([not _INTEGER.fullmatch(text) for text in texts], tokens, "is not an integer")
    integers = list(map(int, texts))
    limits = np.iinfo(dtype)
    minimum, maximum = limits.min, limits.max
    is_out_of_range = [not minimum <= integer <= maximum for integer in integers]
    _raise_for_invalid_tokens(is_out_of_range, tokens, f"is out of range for {dtype}")
    return np.array(integers, dtype)


def _parse_floats(tokens: TokenColumn, dtype: np.dtype[Any]) -> NDArray[Any]:
    texts = tokens.elements.tolist()
    _raise_for_invalid_tokens([not _FLOAT.fullmatch(text) for text in texts], tokens, "is not a number")
    with np.errstate(over="ignore"):
        numbers = np.array(list(map(float, texts)), dtype)
    is_out_of_range = np.isinf(numbers)
    infinite_indices = is_out_of_range.nonzero()[0]
    is_out_of_range[infinite_indices] = ["inf" not in texts[index].lower() for index in infinite_indices]
    _raise_for_invalid_tokens(is_out_of_range, tokens, f"is out of range for {dtype}")
    return numbers


class ToVectors(_NumberTransform):
    """Map each token to its word vector, along a new last axis.

    Args:
        vectors: A `Vectors`, or the path of a GloVe or fastText text file.
        unk_init: The vector of an unknown token; by default zeros.
        lower_case_backup: Look up an unknown token again in lower case.

    Example:
        >>> vectors = Vectors(Vocab.from_list(["the"]), torch.tensor([[1.0, 2.0]]))
        >>> ToVectors(vectors, lower_case_backup=True)(["The", "end"])
        tensor([[1., 2.],
                [0., 0.]])
    """

    def __init__(
        self, vectors: Vectors | PathLike, unk_init: Sequence[float] | None = None, lower_case_backup: bool = False
    ) -> None:
        if not isinstance(vectors, (Vectors, str, os.PathLike)):
            raise TypeError(f"vectors must be a tmd.text.Vectors or the path of a file, not {vectors!r:.60}")
        self.vectors = vectors if isinstance(vectors, Vectors) else Vectors.from_file(vectors)
        self.lower_case_backup = lower_case_backup
        vector_size = self.vectors.weights.shape[1]
        if unk_init is None:
            self._unknown_vector = np.zeros(vector_size, np.float32)
        else:
            self._unknown_vector = np.asarray(unk_init, np.float32)
        if self._unknown_vector.shape != (vector_size,):
            raise ValueError(f"unk_init must be {vector_size} numbers, the size of the vectors, not {unk_init!r:.60}")
        super().__init__(torch.float32)

    def infer_field(self, field: Field) -> Field:
        return Field(self.data_type, field.shape.append_dim(len(self._unknown_vector)))

    def _convert_tokens(self, tokens: TokenColumn) -> NDArray[Any]:
        vocab = self.vectors.vocab
        ids: IndexArray = vocab._table.find_ids(tokens.elements)
        if self.lower_case_backup:
            unknown_indices = (ids < 0).nonzero()[0]
            unknown_tokens = tokens.elements.take(unknown_indices).tolist()
            ids[unknown_indices] = vocab.tokens_to_ids([token.lower() for token in unknown_tokens])
        vectors = self.vectors.weights.numpy().take(ids, axis=0)
        vectors[ids < 0] = self._unknown_vector
        return vectors
