"""Image decoding. A JPEG is decoded only at the needed resolution, and up to the last needed row."""

import re
import struct
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
lazy from PIL import Image, ImageFile, features

from ...columns.annotated_images import ImageSize
from ...core.errors import DataError
from .orientation import (
    EXIF_PREFIX,
    UPRIGHT,
    apply_orientation,
    orient_size,
    parse_exif_orientation,
    select_orientation,
)
from .pillow import DecodedImage, Mode, decode_with_pillow, get_exif_orientation, open_with_pillow
from .png import decode_plain_png, parse_png

_APP1_MARKER = 0xE1
_HUFFMAN_FRAME_MARKERS = (0xC0, 0xC1, 0xC2)  # baseline, extended and progressive
_OTHER_FRAME_MARKERS = (0xC3, 0xC5, 0xC6, 0xC7, 0xC9, 0xCA, 0xCB, 0xCD, 0xCE, 0xCF)
_START_OF_IMAGE = b"\xff\xd8"
_END_OF_IMAGE = b"\xff\xd9"
_MCU_ROWS = 16  # the height of a minimum coded unit with 4:2:0 subsampling
_PPM_HEADER = re.compile(rb"P6\s([1-9]\d{0,8})\s([1-9]\d{0,8})\s255\s")


class _JpegFrame(NamedTuple):
    height_offset: int
    height: int
    width: int
    channel_count: int
    exif_orientation: int


def _parse_jpeg_frame(data: memoryview) -> _JpegFrame | None:
    """Return the frame header of a Huffman-coded 8-bit grayscale or color JPEG, or None for any other data."""
    if data[:2] != _START_OF_IMAGE:
        return None
    exif_orientation = None
    offset = 2
    while offset + 10 <= len(data) and data[offset] == 0xFF:
        marker, length, bit_depth, height, width, channels = struct.unpack_from(">BHBHHB", data, offset + 1)
        if marker in _HUFFMAN_FRAME_MARKERS:
            is_supported = bit_depth == 8 and channels in (1, 3) and height and width
            orientation = exif_orientation or UPRIGHT
            return _JpegFrame(offset + 5, height, width, channels, orientation) if is_supported else None
        if marker in _OTHER_FRAME_MARKERS or marker < 0xC0 or 0xD0 <= marker <= 0xDA or marker == 0xFF:
            return None
        if marker == _APP1_MARKER and exif_orientation is None and data[offset + 4 : offset + 10] == EXIF_PREFIX:
            exif_orientation = parse_exif_orientation(data[offset + 4 : offset + 2 + length])
        offset += 2 + length
    return None


@cache
def _has_libjpeg_turbo() -> bool:
    """Only libjpeg-turbo writes RGBX. With another libjpeg, Pillow would read its RGB output as RGBX."""
    return bool(features.check_feature("libjpeg_turbo"))


def _can_decode_lazily(frame: _JpegFrame, data: NDArray[np.uint8], max_pixels: int | None) -> bool:
    if max_pixels is not None and frame.height * frame.width > max_pixels:
        return False
    if ImageFile.LOAD_TRUNCATED_IMAGES and not _has_end_marker(data):
        return False
    return _has_libjpeg_turbo()


def _has_end_marker(data: NDArray[np.uint8]) -> bool:
    return data[-2:].tobytes() == _END_OF_IMAGE


class EncodedImage:
    """An image of known size, whose format is detected from `data`. Only a plain JPEG is decoded lazily.

    `height`, `width` and the pixels are those after `orientation`, which `apply_exif_orientation=None` leaves to
    `select_orientation`.
    """

    def __init__(
        self,
        data: NDArray[np.uint8],
        mode: Mode = "RGB",
        apply_exif_orientation: bool | None = None,
        annotated_size: ImageSize | None = None,
    ) -> None:
        self.data = data
        max_pixels = Image.MAX_IMAGE_PIXELS
        frame = _parse_jpeg_frame(data.data)
        if frame is not None and _can_decode_lazily(frame, data, max_pixels):
            self._frame: _JpegFrame | None = frame
            self.channel_count = frame.channel_count if mode == "unchanged" else len(mode)
            self.exif_orientation = frame.exif_orientation
            self.has_palette_indices = False
            stored_size = frame.height, frame.width
        else:
            self._frame = None
            decoded = _decode_eagerly(data, mode, max_pixels)
            self._pixels, self.channel_count, self.exif_orientation, self.has_palette_indices = decoded
            stored_size = self._pixels.shape[:2]
        self.orientation = select_orientation(stored_size, self.exif_orientation, annotated_size)
        if apply_exif_orientation is not None:
            self.orientation = self.exif_orientation if apply_exif_orientation else UPRIGHT
        self.height, self.width = orient_size(stored_size, self.orientation)

    @property
    def is_plain_jpeg(self) -> bool:
        return self._frame is not None

    def find_reduction(self, max_factor: float) -> int:
        """Return the largest factor up to `max_factor` by which the decoder can downscale this image at no cost."""
        if self._frame is None:
            return 1
        for factor in (8, 4, 2):
            # A flip would move the partial pixels at the end of a reduced image to its start, and so shift the image.
            is_aligned = self.orientation == UPRIGHT or self.height % factor == self.width % factor == 0
            if factor <= max_factor and is_aligned:
                return factor
        return 1

    def decode(self, reduction: int = 1, row_count: int | None = None) -> NDArray[Any]:
        """Return pixels of shape `(height, width, channels)`. A channel after the first `channel_count` is padding.

        Rows after the first `row_count` may be missing. The result may be a read-only view of `data`.
        """
        if self._frame is None:
            return apply_orientation(self._pixels, self.orientation)
        if self.orientation == UPRIGHT:
            return self._decode_jpeg(self._frame, reduction, row_count)
        return apply_orientation(self._decode_jpeg(self._frame, reduction, None), self.orientation)

    def _decode_jpeg(self, frame: _JpegFrame, reduction: int, row_count: int | None) -> NDArray[np.uint8]:
        data = self.data
        height = frame.height
        # Decoding stops early only if the end marker is present, so that a truncated file fails for every crop.
        if row_count is not None and _has_end_marker(data):
            # With one extra row of MCUs, the upsampled chroma of the last pixel row equals that of a full decode.
            mcu_row_count = -(-row_count * reduction // _MCU_ROWS) + 1
            needed_height = mcu_row_count * _MCU_ROWS
            if needed_height < height:
                height = needed_height
                data = data.copy()
                struct.pack_into(">H", data.data, frame.height_offset, height)
        reduced_height = -(-height // reduction)
        reduced_width = -(-frame.width // reduction)
        # RGBX is Pillow's internal layout, so `target` shares the array's memory and the decoder writes directly to it.
        layout = "L" if self.channel_count == frame.channel_count == 1 else "RGBX"
        allocate = np.zeros if ImageFile.LOAD_TRUNCATED_IMAGES else np.empty
        pixels = allocate((reduced_height, reduced_width, len(layout)), np.uint8)
        target = Image.frombuffer(layout, (reduced_width, reduced_height), pixels, "raw", layout, 0, 1)
        try:
            target.frombytes(data, "jpeg", layout, "", reduction, 0)
        except (ValueError, OSError) as error:
            if not ImageFile.LOAD_TRUNCATED_IMAGES:
                raise DataError(f"the JPEG is truncated or corrupt ({error})") from None
        if self.channel_count < frame.channel_count:
            return np.atleast_3d(np.asarray(target.convert("L")))
        return pixels


def _decode_eagerly(data: NDArray[np.uint8], mode: Mode, max_pixels: int | None) -> DecodedImage:
    if mode != "L":
        if (pixels := _get_ppm_pixels(data)) is not None:
            return DecodedImage(pixels, 3, UPRIGHT)
        png = parse_png(data.data)
        if png and (pixels := decode_plain_png(png, max_pixels)) is not None:
            return DecodedImage(pixels, 3 if mode == "RGB" else png.channel_count, png.exif_orientation)
    return decode_with_pillow(data.data, mode)


def _get_ppm_pixels(data: NDArray[np.uint8]) -> NDArray[np.uint8] | None:
    """Return a view of the pixels of a complete 8-bit PPM file without comments, or None for any other data."""
    header = _PPM_HEADER.match(data.data)
    if header is None:
        return None
    width, height = int(header[1]), int(header[2])
    pixels = data[header.end() :]
    return pixels.reshape(height, width, 3) if len(pixels) == height * width * 3 else None


def read_size_and_orientation(data: memoryview) -> tuple[ImageSize, int]:
    """Return the stored size and the EXIF orientation, without decoding the image."""
    if header := _parse_jpeg_frame(data) or parse_png(data):
        return (header.height, header.width), header.exif_orientation
    with open_with_pillow(data) as image:
        orientation = get_exif_orientation(image)
    size = image.height, image.width
    return orient_size(size, orientation) if image.format == "TIFF" else size, orientation


def decode_grayscale(data: bytes) -> NDArray[np.uint8]:
    return decode_with_pillow(data, "L").pixels[..., 0]


def decode_mask(data: bytes) -> NDArray[Any]:
    """Return the stored values of a grayscale or palette image, with shape `(H, W)`."""
    mask = decode_with_pillow(data, "unchanged")
    if mask.channel_count != 1:
        raise DataError(f"a mask of ids must be a grayscale or palette image, not one of {mask.channel_count} channels")
    return mask.pixels[..., 0].copy()
