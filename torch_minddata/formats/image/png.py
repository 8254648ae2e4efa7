"""The chunks of a PNG, and a fast path that passes the data of a plain color PNG directly to Pillow's decoder.

`Image.open` takes longer than decoding a small PNG, and its result has to be copied twice.
"""

import struct
import zlib
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
lazy from PIL import Image

from .orientation import UPRIGHT, parse_exif_orientation

_PREFIX = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"  # the signature, then the size and type of the header chunk
_HEADER = struct.Struct(">IIBB3sI")
_CHUNK_HEADER = struct.Struct(">I4s")
_CHECKSUM_BYTES = 4
HEADER_BYTES = len(_PREFIX) + _HEADER.size
_RAW_MODES = {2: "RGB", 6: "RGBX"}  # by color type
_CHANNEL_COUNTS = {0: 1, 2: 3, 3: 1, 4: 2, 6: 4}  # by color type
# The first column, first row, column step and row step of each pass.
_ADAM7_PASSES = ((0, 0, 8, 8), (4, 0, 8, 8), (0, 4, 4, 8), (2, 0, 4, 4), (0, 2, 2, 4), (1, 0, 2, 2), (0, 1, 1, 2))
_SINGLE_PASS = ((0, 0, 1, 1),)
_SENTINEL_PIXEL = b"\x5b\xc1\x27\x03"


class Png(NamedTuple):
    height: int
    width: int
    bit_depth: int
    color_type: int
    is_interlaced: bool
    is_plain: bool  # it has its end chunk, uses only the default methods, and is not animated
    exif_orientation: int
    image_chunks: list[memoryview]

    @property
    def channel_count(self) -> int:
        return _CHANNEL_COUNTS[self.color_type]


def parse_png(data: memoryview) -> Png | None:
    """Return None unless `data` starts with a valid PNG header. The chunks after the header may be truncated."""
    if data[: len(_PREFIX)] != _PREFIX or len(data) < HEADER_BYTES:
        return None
    width, height, bit_depth, color_type, methods, checksum = _HEADER.unpack_from(data, len(_PREFIX))
    if checksum != zlib.crc32(data[12 : HEADER_BYTES - _CHECKSUM_BYTES]):  # it covers the chunk's type and data
        return None
    image_chunks: list[memoryview] = []
    exif_orientation = UPRIGHT
    is_animated = has_end = False
    offset = HEADER_BYTES
    while not has_end and offset + _CHUNK_HEADER.size <= len(data):
        size, chunk_type = _CHUNK_HEADER.unpack_from(data, offset)
        offset += _CHUNK_HEADER.size
        if chunk_type == b"IDAT":
            image_chunks.append(data[offset : offset + size])
        elif chunk_type == b"IEND":
            has_end = True
        elif chunk_type == b"acTL":
            is_animated = True
        elif chunk_type == b"eXIf":
            exif_orientation = parse_exif_orientation(data[offset : offset + size])
        offset += size + _CHECKSUM_BYTES
    is_plain = has_end and not is_animated and not any(methods)  # compression, filter and interlace methods
    return Png(height, width, bit_depth, color_type, bool(methods[2]), is_plain, exif_orientation, image_chunks)


def decode_plain_png(png: Png, max_pixels: int | None) -> NDArray[np.uint8] | None:
    """Return pixels of shape `(height, width, 4)`, or None unless `png` is a complete, plain 8-bit color image."""
    if not png.is_plain or png.bit_depth != 8 or png.color_type not in _RAW_MODES:
        return None
    if not 0 < png.width * png.height <= (max_pixels or 1 << 31):
        return None
    pixels = np.empty((png.height, png.width, 4), np.uint8)
    # Pillow's decoder reports success if the compressed data ends early. The last pixel is then not overwritten.
    last_pixel = pixels.data.cast("B")[-4:]
    last_pixel[:] = _SENTINEL_PIXEL
    target = Image.frombuffer("RGBX", (png.width, png.height), pixels, "raw", "RGBX", 0, 1)
    try:
        target.frombytes(b"".join(png.image_chunks), "zip", _RAW_MODES[png.color_type])
    except ValueError, OSError:
        return None
    return None if last_pixel == _SENTINEL_PIXEL else pixels


def has_all_rows(png: Png) -> bool:
    """Return whether the compressed data has as many bytes as the header declares. This decompresses it."""
    expected_bytes = 0
    for first_column, first_row, column_step, row_step in _ADAM7_PASSES if png.is_interlaced else _SINGLE_PASS:
        if column_count := len(range(first_column, png.width, column_step)):
            row_bytes = 1 + -(-column_count * png.channel_count * png.bit_depth // 8)  # with the filter type
            expected_bytes += row_bytes * len(range(first_row, png.height, row_step))
    return len(zlib.decompressobj().decompress(b"".join(png.image_chunks), expected_bytes)) == expected_bytes
