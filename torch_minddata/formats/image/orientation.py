"""The EXIF orientation: reading it, applying it, and deciding whether annotations describe its result."""

import struct
from typing import Any, NamedTuple

from numpy.typing import NDArray

from ...columns.annotated_images import UNKNOWN_SIZE, ImageSize
from ...core.errors import DataError

EXIF_PREFIX = b"Exif\0\0"
ORIENTATION_TAG = 0x0112
UPRIGHT = 1

_BYTE_ORDERS = {b"II": "<", b"MM": ">"}
_ENTRY_BYTES = 12
_LONG_TYPE = 4


class _Steps(NamedTuple):
    """What turns stored pixels into displayed ones, in this order."""

    transposes: bool
    row_step: int
    column_step: int


_STEPS = {
    1: _Steps(False, 1, 1),
    2: _Steps(False, 1, -1),
    3: _Steps(False, -1, -1),
    4: _Steps(False, -1, 1),
    5: _Steps(True, 1, 1),
    6: _Steps(True, 1, -1),
    7: _Steps(True, -1, -1),
    8: _Steps(True, -1, 1),
}


def parse_exif_orientation(exif: bytes | memoryview) -> int:
    """Return the orientation in an EXIF block. As in image viewers, a missing or malformed one is `UPRIGHT`.

    Pillow's parser takes longer than decoding a small image, and warns about malformed tags that are not needed.
    """
    tiff = exif[len(EXIF_PREFIX) :] if exif[: len(EXIF_PREFIX)] == EXIF_PREFIX else exif
    byte_order = _BYTE_ORDERS.get(bytes(tiff[:2]))
    if byte_order is None:
        return UPRIGHT
    try:
        (directory_offset,) = struct.unpack_from(f"{byte_order}I", tiff, 4)
        (entry_count,) = struct.unpack_from(f"{byte_order}H", tiff, directory_offset)
        for entry_index in range(entry_count):
            offset = directory_offset + 2 + entry_index * _ENTRY_BYTES
            tag, value_type = struct.unpack_from(f"{byte_order}HH", tiff, offset)
            if tag == ORIENTATION_TAG:
                value_format = byte_order + ("I" if value_type == _LONG_TYPE else "H")
                return normalize_orientation(struct.unpack_from(value_format, tiff, offset + 8)[0])
    except struct.error:
        pass
    return UPRIGHT


def normalize_orientation(value: Any) -> int:
    return value if value in _STEPS else UPRIGHT


def orient_size(size: ImageSize, orientation: int) -> ImageSize:
    return (size[1], size[0]) if _STEPS[orientation].transposes else size


def apply_orientation(pixels: NDArray[Any], orientation: int) -> NDArray[Any]:
    """Return a view of the stored `pixels` as they are displayed."""
    if orientation == UPRIGHT:
        return pixels
    transposes, row_step, column_step = _STEPS[orientation]
    return (pixels.swapaxes(0, 1) if transposes else pixels)[::row_step, ::column_step]


def revert_orientation(pixels: NDArray[Any], orientation: int) -> NDArray[Any]:
    """Return a view of the displayed `pixels` as they are stored."""
    transposes, row_step, column_step = _STEPS[orientation]
    flipped = pixels[::row_step, ::column_step]
    return flipped.swapaxes(0, 1) if transposes else flipped


def select_orientation(stored_size: ImageSize, exif_orientation: int, annotated_size: ImageSize | None) -> int:
    """Return the orientation to apply by default. `annotated_size` is None for an image that is not of a corpus."""
    if annotated_size is None:
        return exif_orientation
    if annotated_size in (UNKNOWN_SIZE, stored_size):
        return UPRIGHT
    if annotated_size == orient_size(stored_size, exif_orientation):
        return exif_orientation
    raise DataError(
        f"the image has width={stored_size[1]} and height={stored_size[0]}, but its annotations describe "
        f"width={annotated_size[1]} and height={annotated_size[0]}; use the annotated image, or correct the annotations"
    )
