"""Decoding through `Image.open`, which reads every format that is registered with Pillow."""

import io
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
lazy from PIL import Image, ImageFile, UnidentifiedImageError, features

from ...core.errors import DataError
from .orientation import ORIENTATION_TAG, UPRIGHT, normalize_orientation, parse_exif_orientation, revert_orientation
from .png import Png, has_all_rows, parse_png

type Mode = Literal["RGB", "L", "unchanged"]

_UNCHANGED_HINT = 'decode it with tmd.vision.Decode(mode="unchanged") and scale the values'
_MAX_12_BIT_VALUE = 4095
_HEIF_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"mif1", b"msf1")
_AVIF_BRANDS = (b"avif", b"avis")
_BITS_PER_SAMPLE_TAG = 258
_PLANAR_CONFIGURATION_TAG = 284
_16_BIT_RAW_MODE = re.compile(r"(RGB|RGBA|RGBX|CMYK);16([BLN])")
_OPPOSITE_BYTE_ORDERS = {"B": "L", "L": "B", "N": "B" if sys.byteorder == "little" else "L"}


class DecodedImage(NamedTuple):
    """The `pixels` are `(height, width, channels)` in the stored orientation. Channels may be followed by padding."""

    pixels: NDArray[Any]
    channel_count: int
    exif_orientation: int
    has_palette_indices: bool = False


@contextmanager
def open_with_pillow(data: bytes | memoryview) -> Iterator[Any]:
    try:
        yield Image.open(io.BytesIO(data))
    except UnidentifiedImageError:
        raise DataError(_describe_unidentified_data(bytes(data[:16]))) from None
    except MemoryError, DataError:
        raise
    except Exception as error:  # Pillow's many decoders raise errors of many types
        raise DataError(f"the image cannot be decoded ({error})") from None


def _describe_unidentified_data(prefix: bytes) -> str:
    brand = prefix[8:12] if prefix[4:8] == b"ftyp" else None
    if brand in _HEIF_BRANDS and "HEIF" not in Image.OPEN:
        return "Pillow needs a plug-in for HEIF images: install pillow-heif and call pillow_heif.register_heif_opener()"
    if brand in _AVIF_BRANDS and not features.check_module("avif"):
        return "this build of Pillow needs a plug-in for AVIF images: install pillow-avif-plugin and import pillow_avif"
    if brand in _HEIF_BRANDS + _AVIF_BRANDS:
        return f"the {'AVIF' if brand in _AVIF_BRANDS else 'HEIF'} image is truncated or corrupt"
    return f"not an image in any known format: it begins with {prefix!r}"


def get_exif_orientation(image: Any) -> int:
    """Return the orientation of an opened image that is not loaded yet. For a PNG, use `parse_png`."""
    if image.format == "TIFF":
        return normalize_orientation(image.getexif().get(ORIENTATION_TAG))
    return parse_exif_orientation(image.info.get("exif") or b"")


def decode_with_pillow(data: bytes | memoryview, mode: Mode) -> DecodedImage:
    png = parse_png(memoryview(data))
    with open_with_pillow(data) as image:
        orientation = png.exif_orientation if png else get_exif_orientation(image)
        has_16_bit_color = _has_16_bit_color(image, png)
        image.load()
        if png:
            _require_all_png_rows(image, png)
        pixels = _read_16_bit_color(image, data, png) if has_16_bit_color else None
        if mode != "unchanged":
            pixels = np.asarray(_convert_to_8_bits(image, pixels, mode))
        elif not has_16_bit_color:
            pixels = _get_stored_values(image)
        elif pixels is None:
            raise DataError("Pillow reads only 8 of this image's 16 bits per channel; open it with decode=False")
    if image.format == "TIFF" and orientation != UPRIGHT:  # Pillow applies the orientation to this format only
        pixels = revert_orientation(pixels, orientation)
    pixels = np.atleast_3d(pixels)
    return DecodedImage(pixels, pixels.shape[2], orientation, mode == "unchanged" and image.mode in ("P", "PA"))


def _require_all_png_rows(image: Any, png: Png) -> None:
    """Raise if the compressed data ended early, after which Pillow leaves zeros and reports no error."""
    if ImageFile.LOAD_TRUNCATED_IMAGES:
        return
    last_row = image.crop((0, png.height - 1, png.width, png.height)).tobytes()
    may_lack_rows = png.is_interlaced or last_row == bytes(len(last_row))
    if may_lack_rows and not has_all_rows(png):
        raise DataError(f"the PNG is truncated: it has fewer rows than its header's height={png.height}")


def _has_16_bit_color(image: Any, png: Png | None) -> bool:
    """Return whether `image` has several 16-bit channels, of which Pillow keeps only the high bytes."""
    if png:
        return png.bit_depth == 16 and png.channel_count > 1
    return image.format == "TIFF" and len(image.getbands()) > 1 and 16 in image.tag_v2.get(_BITS_PER_SAMPLE_TAG, ())


def _read_16_bit_color(image: Any, data: bytes | memoryview, png: Png | None) -> NDArray[np.uint16] | None:
    """Return the values of `image`, or None if Pillow cannot read their low bytes.

    A second decoding with the opposite byte order gives the low bytes.
    """
    second_image: Any = Image.open(io.BytesIO(data))
    if png and png.channel_count == 2:  # its four bytes per pixel can be read as they are
        second_image.tile = [tile._replace(args="RGBA") for tile in second_image.tile]
        return np.asarray(second_image).view(">u2").astype(np.uint16)
    if not png and second_image.tag_v2.get(_PLANAR_CONFIGURATION_TAG, 1) != 1:
        return None
    tiles = []
    for tile in second_image.tile:
        raw_mode, *other_arguments = [tile.args] if isinstance(tile.args, str) else tile.args
        match = _16_BIT_RAW_MODE.fullmatch(raw_mode)
        if match is None:
            return None
        tiles.append(tile._replace(args=(f"{match[1]};16{_OPPOSITE_BYTE_ORDERS[match[2]]}", *other_arguments)))
    second_image.tile = tiles
    return np.asarray(image, np.uint16) << 8 | np.asarray(second_image)


def _is_16_bit_grayscale(image: Any) -> bool:
    return image.mode.startswith("I;16") or (image.mode, image.format) == ("I", "PPM")


def _get_stored_values(image: Any) -> NDArray[Any]:
    if _is_16_bit_grayscale(image):
        return np.asarray(image).astype(np.uint16, copy=False)  # in native byte order
    return np.asarray(image).astype(np.uint8) if image.mode == "1" else np.asarray(image)


def _convert_to_8_bits(image: Any, color_values: NDArray[np.uint16] | None, mode: str) -> Any:
    """Return `image` in Pillow's `mode`. `color_values` are its values if it has several 16-bit channels."""
    if color_values is not None:
        color_channel_count = 1 if color_values.shape[2] == 2 else 3  # without alpha
        _require_16_bit_range(color_values[..., :color_channel_count])
    if _is_16_bit_grayscale(image):  # convert() would clip these
        values = np.asarray(image)
        _require_16_bit_range(values)
        image = Image.fromarray((values >> 8).astype(np.uint8))
    elif image.mode in ("I", "F") and not np.array_equal(image.convert("L"), image):
        raise DataError(f"the image's 32-bit values do not fit 0 to 255; {_UNCHANGED_HINT}")
    elif "transparency" in image.info:  # Pillow warns when some of these are converted directly
        image = image.convert("RGBA")
    return image if image.mode == mode else image.convert(mode)


def _require_16_bit_range(values: NDArray[Any]) -> None:
    max_value = values.max()
    if 0 < max_value <= _MAX_12_BIT_VALUE:
        raise DataError(
            f"the largest value of this 16-bit image is {max_value}, as in data of 12 bits or fewer, so it would be "
            f"almost black in 8 bits; {_UNCHANGED_HINT}"
        )
