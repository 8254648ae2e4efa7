"""Encoded images that carry the size which their corpus annotates.

The size is an attribute of the row's value and not of a `Column`, so it stays with the row through every operation,
including a user's function and a concat with images that have no annotations.
"""

from typing import Any

import numpy as np
import torch

from .base import Column
from .lists import ObjectColumn

type ImageSize = tuple[int, int]  # height and width

UNKNOWN_SIZE: ImageSize = (0, 0)  # the image belongs to a corpus that does not state its size
_ATTRIBUTE_NAME = "_tmd_annotated_size"


class _AnnotatedBytes(bytes):
    """Unlike `bytes`, it accepts attributes."""


class _AnnotatedArray(np.ndarray):
    """Unlike `ndarray`, it accepts attributes."""


def get_annotated_size(value: Any) -> ImageSize | None:
    """Return None if `value` is not an image of a named corpus."""
    return getattr(value, _ATTRIBUTE_NAME, None)


def attach_annotated_size(value: Any, size: ImageSize) -> Any:
    """Return the encoded image `value` with `size`. A tensor is modified in place."""
    if isinstance(value, np.ndarray):
        value = value.view(_AnnotatedArray)
    elif isinstance(value, bytes):
        value = _AnnotatedBytes(value)
    setattr(value, _ATTRIBUTE_NAME, size)
    return value


def copy_annotated_size(original: Any, copy: Any) -> Any:
    size = get_annotated_size(original)
    return copy if size is None else attach_annotated_size(copy, size)


def is_byte_sequence(value: Any) -> bool:
    if isinstance(value, torch.Tensor):
        return value.dtype is torch.uint8 and value.ndim == 1
    if isinstance(value, np.ndarray):
        return value.dtype == np.uint8 and value.ndim == 1
    return isinstance(value, bytes)


def inherit_annotated_sizes(results: ObjectColumn, input_column: Column) -> ObjectColumn:
    """Return `results`, in which each encoded image has the annotated size of its row in `input_column`."""
    originals = input_column.get_lazy_values()
    if not isinstance(originals, list):
        return results
    return ObjectColumn(map(_inherit_annotated_size, originals, results, strict=True))


def _inherit_annotated_size(original: Any, result: Any) -> Any:
    size = get_annotated_size(original)
    if size is None or get_annotated_size(result) is not None or not is_byte_sequence(result):
        return result
    # A function that re-encodes an image may resize it, so another byte count invalidates the size.
    return attach_annotated_size(result, size if len(result) == len(original) else UNKNOWN_SIZE)
