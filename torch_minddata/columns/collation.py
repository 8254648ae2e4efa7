"""The functions that combine the per-row values of one column into that column of a batch."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from types import NoneType
from typing import Any

import numpy as np
import torch
from torch.utils.data import default_collate

from ..core.arrays import NUMERIC_KINDS, as_tensor
from ..core.detensor import DETensor

type BatchValues = torch.Tensor | list[Any]
# Takes the column's name, for error messages, and its values.
type CollateFn = Callable[[str, list[Any]], BatchValues]


def collate_as_list(name: str, values: list[Any]) -> BatchValues:
    return list(values)


def collate_float64(name: str, values: list[Any]) -> BatchValues:
    """Like `collate_values`, but Python floats keep their precision."""
    if isinstance(values[0], float) and not contains_none(values):
        return torch.tensor(values, dtype=torch.float64)
    return collate_values(name, values)


def collate_images(name: str, values: list[Any]) -> BatchValues:
    """Like `collate_values`, but images of different sizes stay a list."""
    return collate_values(name, values) if have_equal_shapes(values) else list(values)


def collate_values(name: str, values: list[Any]) -> BatchValues:
    """Stack arrays and numbers. Other values, such as strings or lists of tokens, stay a list, as do any with None."""
    first = values[0]
    if isinstance(first, (np.ndarray, np.generic)) and first.dtype.kind not in NUMERIC_KINDS:
        return [None if value is None else value.tolist() for value in values]
    if isinstance(first, (int, float, np.generic)):
        return _collate_numbers(name, values)
    is_array = isinstance(first, (torch.Tensor, np.ndarray))
    is_tensor_sequence = isinstance(first, (list, tuple)) and first and torch.is_tensor(first[0])  # e.g. five crops
    is_collatable = is_array or is_tensor_sequence or isinstance(first, (Mapping, DETensor))
    if not is_collatable or contains_none(values):
        return list(values)
    if is_array:
        _require_equal_shapes(name, values)
        return default_collate([as_tensor(value) for value in values] if isinstance(first, np.ndarray) else values)
    return _collate_mappings(values) if isinstance(first, Mapping) else default_collate(list(values))


def have_equal_shapes(values: list[Any]) -> bool:
    return len({getattr(value, "shape", None) for value in values}) == 1


def contains_none(values: list[Any]) -> bool:
    return NoneType in map(type, values)  # `None in values` would compare each array element by element


def _collate_mappings(values: list[Any]) -> BatchValues:
    """Collate the mappings key by key, as PyTorch does. If their structures differ, they stay a list."""
    if _have_equal_keys(values):
        with suppress(TypeError, RuntimeError):  # they hold None, or values of different sizes
            return default_collate(list(values))
    return list(values)


def _have_equal_keys(values: list[Any]) -> bool:
    """Compare nested mappings too: PyTorch would silently drop each key that the first mapping lacks."""
    first = values[0]
    if not all(isinstance(value, (dict, Mapping)) and value.keys() == first.keys() for value in values):
        return False
    nested_keys = [key for key, item in first.items() if isinstance(item, Mapping)]
    return all(_have_equal_keys([value[key] for value in values]) for key in nested_keys)


def to_batch_tensor(array: np.ndarray) -> torch.Tensor:
    """Convert a numeric array with one row per index of its first axis. Integer scalars become `int64`."""
    if array.itemsize < 8 and array.ndim == 1 and array.dtype.kind in "iu":
        array = array.astype(np.int64)
    return as_tensor(array)


def _require_equal_shapes(name: str, values: list[Any]) -> None:
    expected_shape = values[0].shape
    for value in values:
        shape = getattr(value, "shape", None)
        if shape != expected_shape:
            raise ValueError(
                f"column {name!r} has rows of shape {tuple(expected_shape)} and {shape and tuple(shape)}, which "
                f"cannot be stacked; add .pad({name!r}) or resize them to one shape"
            )


def _collate_numbers(name: str, values: list[Any]) -> BatchValues:
    numbers = np.array(values)
    if numbers.dtype.kind not in NUMERIC_KINDS:
        if contains_none(values):
            return list(values)
        raise TypeError(f"column {name!r} mixes numbers with values that no tensor can hold: {values!r:.200}")
    return to_batch_tensor(numbers.astype(np.float32) if numbers.dtype.kind == "f" else numbers)
