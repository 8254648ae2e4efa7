"""Re-encoding images at a smaller size."""

import io

import numpy as np
import torch
lazy from PIL import Image

from ..columns.base import Column
from ..columns.lists import ListColumn
from ..core.arguments import validate_choice, validate_integer
from ..core.schema import ENCODED_FIELD, Field
from ..formats.image.decoding import EncodedImage
from ..formats.image.orientation import UPRIGHT
from .decode import EncodedImageTransform, decode_resized, validate_exif_argument

# Pillow's format name and `save` options for each value of `format`.
_FORMATS = {"jpeg": ("JPEG", {"quality": 90, "subsampling": "4:2:0"}), "png": ("PNG", {}), "raw": ("PPM", {})}


class Repack(EncodedImageTransform):
    """Downscale and re-encode images once, before `save`, so that every epoch decodes less. It changes the pixels.

    Args:
        max_side: The length of the result's longer side. A smaller image keeps its size.
        format: `"jpeg"` (quality 90), `"png"`, or `"raw"`: an uncompressed PPM, so a crop reads only its own region.
            With `"jpeg"`, a JPEG that fits `max_side` and is stored upright is copied unchanged.
        apply_exif_orientation: As for `Decode`. The result has no EXIF orientation, so every decoder reads it alike.

    Example:
        >>> from torch_minddata import SUN397Dataset
        >>> from torch_minddata.vision import Decode
        >>> small = SUN397Dataset("data/SUN397", decode=False).map(Repack(32, "raw"), "image")
        >>> max(Decode()(small[0]["image"]).shape)
        32
    """

    def __init__(self, max_side: int, format: str = "jpeg", *, apply_exif_orientation: bool | None = None) -> None:
        self.max_side = validate_integer("max_side", max_side, 1)
        self.format = validate_choice("format", format, _FORMATS)
        self.apply_exif_orientation = validate_exif_argument(apply_exif_orientation)

    def infer_field(self, field: Field) -> Field:
        return ENCODED_FIELD

    def _transform_column(self, column: Column) -> Column:
        return ListColumn(self._map_images(column, lambda image, row: torch.from_numpy(self._encode_downscaled(image))))

    def _encode_downscaled(self, image: EncodedImage) -> np.ndarray:
        scale = min(1, self.max_side / max(image.height, image.width))
        height, width = (max(1, round(side * scale)) for side in (image.height, image.width))
        resized = decode_resized(image, height, width)  # even if the image is only copied, to detect corruption
        if scale == 1 and self.format == "jpeg" and image.is_plain_jpeg and image.exif_orientation == UPRIGHT:
            return image.data.copy()
        planes = np.empty((3, height, width), np.uint8)
        resized.write_region(planes)
        result = Image.merge("RGB", [Image.fromarray(plane) for plane in planes])
        pillow_format, save_options = _FORMATS[self.format]
        buffer = io.BytesIO()
        result.save(buffer, pillow_format, **save_options)
        return np.frombuffer(buffer.getvalue(), np.uint8).copy()
