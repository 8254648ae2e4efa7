"""Inferring a column's `Field` from its values."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
lazy from PIL import Image

from ..core.detensor import unwrap_tensor
from ..core.schema import Field
from ..core.shape import TensorShape
from .base import Column

# The field of None, which tells nothing about the other rows.
_UNKNOWN_FIELD = Field(object, TensorShape.scalar())


def infer_field(name: str, column: Column, *, fixed_shape: bool) -> Field:
    """Infer the field from a batch of one row. Only with `fixed_shape` do a tensor's dimensions hold for all rows."""
    if isinstance(column.get_lazy_values()[0], Mapping):  # its batch would be a mapping too
        return Field(dict, TensorShape.scalar())
    values = unwrap_tensor(column.to_batch(name))
    if not isinstance(values, torch.Tensor):
        return _infer_value_field(values[0])
    shape = TensorShape(values.shape[1:]) if fixed_shape else TensorShape.unknown(values.ndim - 1)
    return Field(values.dtype, shape)


def _infer_value_field(value: Any) -> Field:
    if value is None:
        return _UNKNOWN_FIELD
    if hasattr(value, "getbands"):  # each file format has its own subclass
        return Field(Image.Image, TensorShape.scalar())
    if isinstance(value, (list, tuple)):
        item_field = _infer_value_field(value[0]) if value else _UNKNOWN_FIELD
        return Field(item_field.dtype, item_field.shape.prepend_dim(None))
    if isinstance(value, (torch.Tensor, np.ndarray, int, float)):
        tensor = value if isinstance(value, torch.Tensor) else torch.tensor(value)
        return Field(tensor.dtype, TensorShape.unknown(tensor.ndim))
    return Field(type(value), TensorShape.scalar())
