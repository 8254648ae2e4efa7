"""How a saved set records that an image keeps its stored orientation although it has an EXIF orientation.

Such an image is stored with a marker after its last byte, which image decoders ignore, and the notes list the columns
that have markers. So the rule holds for each row, in any subset of the files, and other sets are stored as without it.
"""

import json
from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from ...columns.annotated_images import UNKNOWN_SIZE, attach_annotated_size, get_annotated_size
from ...columns.base import Column
from ...columns.lists import ListColumn
from ...core.errors import DataError, RowError
from ..image.decoding import read_size_and_orientation
from ..image.orientation import select_orientation
from .schema import RecordSchema

_NOTES_KEY = "orientation_marker_columns"
# AVIF and HEIF allow only boxes after the image, so the marker is a "free" box of 32 bytes.
_MARKER = b"\0\0\0\x20freetmd:keep-stored-rotation"


def append_orientation_markers(values: Any) -> list[Any] | None:
    """Return the rows of a column of bytes as they are stored, or None if no row needs a marker.

    The annotated size is not stored, so an image that contradicts it raises `RowError` now.
    """
    if not isinstance(values, list):
        return None
    marked_positions = [position for position, value in enumerate(values) if _needs_marker(value, position)]
    if not marked_positions:
        return None
    marked_values = list(values)
    for position in marked_positions:
        value = values[position]
        marked = bytearray(_get_buffer(value)) + _MARKER
        marked_values[position] = (
            bytes(marked) if isinstance(value, bytes) else torch.frombuffer(marked, dtype=torch.uint8)
        )
    return marked_values


def _get_buffer(value: Any) -> memoryview:
    return memoryview(value) if isinstance(value, bytes) else np.ascontiguousarray(value).data


def _needs_marker(value: Any, position: int) -> bool:
    annotated_size = get_annotated_size(value)
    if annotated_size is None:
        return False
    try:
        stored_size, exif_orientation = read_size_and_orientation(_get_buffer(value))
    except DataError:  # `save` stores any bytes; a decoder reports that they are no image
        return False
    try:
        return select_orientation(stored_size, exif_orientation, annotated_size) != exif_orientation
    except DataError as error:
        raise RowError(str(error), position) from None


def remove_orientation_markers(values: Any) -> Column:
    """Return the images of a column that has markers as they were before `save`."""
    images = values.get_values() if isinstance(values, Column) else values
    return ListColumn([_remove_marker(image) for image in images])


def _remove_marker(image: torch.Tensor) -> torch.Tensor:
    data = image.numpy()
    if data[-len(_MARKER) :].tobytes() != _MARKER:
        return image
    return attach_annotated_size(torch.from_numpy(data[: -len(_MARKER)]), UNKNOWN_SIZE)


def add_marked_column_notes(schema: RecordSchema, column_names: Collection[str]) -> RecordSchema:
    if not column_names:
        return schema
    notes = json.loads(schema.desc) | {_NOTES_KEY: sorted(column_names)}
    return replace(schema, desc=json.dumps(notes))


def get_marked_columns(schemas: Iterable[RecordSchema]) -> set[str]:
    """Return the names of the columns that have markers in any of the files with these `schemas`."""
    descriptions = {schema.desc for schema in schemas if schema.has_notes}
    return {name for description in descriptions for name in json.loads(description).get(_NOTES_KEY, ())}
