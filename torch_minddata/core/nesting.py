"""Traversal of the nested containers of a batch."""

import copy
import dataclasses
from collections.abc import Callable, Mapping, MutableMapping
from typing import Any

from torch.nn.utils.rnn import PackedSequence

_PRIMITIVE_TYPES = {str, bytes, int, float, bool, type(None)}


def map_leaves(function: Callable[[Any], Any], value: Any) -> Any:
    """Apply `function` to each leaf of `value`, in new containers of the same types. Primitives are not leaves."""
    if type(value) in _PRIMITIVE_TYPES:
        return value
    if isinstance(value, Mapping):
        items = {key: map_leaves(function, item) for key, item in value.items()}
        if type(value) is dict or not isinstance(value, MutableMapping):
            return items
        mapping = copy.copy(value)
        mapping.update(items)
        return mapping
    # A PackedSequence is a leaf, because its `batch_sizes` must stay on the host.
    if isinstance(value, (list, tuple)) and not isinstance(value, PackedSequence):
        if _PRIMITIVE_TYPES.issuperset(map(type, value)):
            return value
        elements = [map_leaves(function, item) for item in value]
        return type(value)(*elements) if hasattr(value, "_fields") else type(value)(elements)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        record = copy.copy(value)
        for field in dataclasses.fields(value):
            if hasattr(value, field.name):
                object.__setattr__(record, field.name, map_leaves(function, getattr(value, field.name)))
        return record
    return function(value)
