"""Transforms from encoded images to pixels."""

from collections.abc import Callable, Sequence
from enum import Enum
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from ..columns.annotated_images import get_annotated_size
from ..columns.base import Column
from ..columns.dense import OwnedDenseColumn
from ..columns.lazy_array import LazyArray
from ..columns.lists import ListColumn
from ..core.arguments import validate_choice
from ..core.arrays import allocate_tensor
from ..core.errors import DataError, RowError
from ..core.schema import Field
from ..core.shape import TensorShape
from ..core.threads import map_in_threads
from ..execution.random_state import TransformRandomState
from ..formats.image.decoding import EncodedImage
from ..formats.image.pillow import Mode
from ..pipeline.transform import ColumnTransform
from .geometry import (
    RANDOM_NUMBERS_PER_CROP,
    Size,
    compute_center_crop,
    downscale_box,
    sample_crop_box,
    scale_to_shorter_side,
    validate_bounds,
    validate_size,
)
from .resizing import Interpolation, ResizedImage, validate_interpolation

Pixels = NDArray[Any]
type PlaneAllocator = Callable[[int, int, np.dtype[Any]], Pixels]  # from a height, a width and a dtype


class EncodedImageTransform(ColumnTransform):
    """A transform of encoded images, given as `bytes` or 1-D `uint8`. A memory-mapped image is not copied first."""

    mode: Mode = "RGB"
    apply_exif_orientation: bool | None = None

    def _map_images(self, column: Column, function: Callable[[EncodedImage, int], Any]) -> list[Any]:
        values = list(column.get_lazy_values())

        def process_row(row: int) -> Any:
            try:
                value = values[row]
                data = _as_byte_array(value)
                image = EncodedImage(data, self.mode, self.apply_exif_orientation, get_annotated_size(value))
                return function(image, row)
            except DataError as error:
                raise RowError(str(error), row) from None

        return map_in_threads(process_row, len(values))


def validate_exif_argument(value: bool | None) -> bool | None:
    return validate_choice("apply_exif_orientation", value, (None, True, False))


class Decoder(EncodedImageTransform):
    """The base class of the transforms from encoded images to tensors of shape `(C, H, W)`."""

    _fixed_size: tuple[int, int] | None = None

    def __init__(self, *, mode: Mode = "RGB", apply_exif_orientation: bool | None = None) -> None:
        self.mode = validate_choice("mode", mode, ("RGB", "L", "unchanged"))
        self.apply_exif_orientation = validate_exif_argument(apply_exif_orientation)

    def infer_field(self, field: Field) -> Field:
        size = self._fixed_size or (None, None)
        if self.mode == "unchanged":
            return Field(object, TensorShape([None, *size]))
        return Field(torch.uint8, TensorShape([len(self.mode), *size]))

    def infer_fields(self, fields: Sequence[Field]) -> list[Field] | None:  # type: ignore[override]
        return None if self.mode == "unchanged" else super().infer_fields(fields)

    def decode_column(self, column: Column) -> Column:
        """Decode `column` as part of a source's read. An image that cannot be decoded raises `RowError`."""
        return self._transform_column(column)

    def _decode_images(self, column: Column, decode: Callable[[EncodedImage, int, PlaneAllocator], Pixels]) -> Column:
        """Call `decode` for each row. It fills and returns the allocator's planes, which may be part of the batch."""
        batch = None
        if self._fixed_size and self.mode != "unchanged":
            batch = allocate_tensor((len(column), len(self.mode), *self._fixed_size), torch.uint8)
        targets = None if batch is None else batch.numpy()

        def decode_row(image: EncodedImage, row: int) -> Any:
            if targets is not None:
                return decode(image, row, lambda height, width, dtype: targets[row])
            planes = decode(
                image, row, lambda height, width, dtype: np.empty((image.channel_count, height, width), dtype)
            )
            return torch.from_numpy(planes)

        images = self._map_images(column, decode_row)
        if batch is not None:
            return OwnedDenseColumn(batch)
        return OwnedDenseColumn(_stack_images(images)) if self._fixed_size and images else ListColumn(images)


def _stack_images(images: list[torch.Tensor]) -> torch.Tensor:
    first = images[0]
    for row, image in enumerate(images):
        if (image.shape, image.dtype) != (first.shape, first.dtype):
            raise RowError(
                f'with mode="unchanged" the image has {len(image)} channel(s) of {image.dtype}, but the first of its '
                f'batch has {len(first)} of {first.dtype}; use mode="RGB" or mode="L"',
                row,
            )
    return torch.stack(images)


def _copy_as_planes(pixels: Pixels, planes: Pixels) -> None:
    if pixels.shape[2] == len(planes):
        planes[:] = pixels.transpose(2, 0, 1)
        return
    # Narrowing the 32-bit word at each byte offset to its low byte takes a third of the time of a copy with stride 4.
    # The last pixel is copied separately, because its words would extend past the buffer.
    flat_planes = planes.reshape(3, -1)
    pixel_count = flat_planes.shape[1]
    words = np.ndarray((3, pixel_count - 1), "<u4", _make_contiguous(pixels).data, 0, (1, 4))
    flat_planes[:, :-1] = words
    flat_planes[:, -1] = pixels[-1, -1, :3]


def _make_contiguous(pixels: Pixels) -> Pixels:
    """Return `pixels` in C order."""
    if pixels.strides[1] != 4 and pixels.shape[2] == 4 and pixels.strides[2] == 1:
        # These are flipped or transposed. Copying whole pixels is several times as fast as copying their bytes.
        return np.ascontiguousarray(pixels.view(np.uint32)).view(np.uint8)
    return np.ascontiguousarray(pixels)


def _as_byte_array(value: Any) -> NDArray[np.uint8]:
    if isinstance(value, (bytes, bytearray, memoryview)):
        return np.frombuffer(value, np.uint8)
    if isinstance(value, LazyArray):
        value = value.get_array()
    array = value.numpy() if isinstance(value, torch.Tensor) else value
    if not isinstance(array, np.ndarray) or array.ndim != 1 or array.dtype != np.uint8:
        description = f"{array.dtype} of shape {array.shape}" if isinstance(array, np.ndarray) else type(value).__name__
        raise DataError(f"a decoder needs the bytes of a file, not {description}; open the source with decode=False")
    return np.ascontiguousarray(array)


def _require_interpolable(image: EncodedImage, interpolation: Interpolation) -> None:
    if image.has_palette_indices and interpolation != "nearest":
        raise DataError('mode="unchanged" gives this image\'s palette indices, which cannot be resized; use mode="RGB"')


def _find_reduction(image: EncodedImage, max_factor: float, interpolation: Interpolation) -> int:
    return 1 if interpolation == "nearest" else image.find_reduction(max_factor)  # a reduction averages pixels


def decode_resized(
    image: EncodedImage,
    height: int,
    width: int,
    interpolation: Interpolation = "bilinear",
    stop: tuple[int, int] | None = None,
) -> ResizedImage:
    """Decode `image`, resized to `height` and `width`.

    Only the rows before `stop[0]` and the columns before `stop[1]` are valid. `stop` defaults to the size.
    """
    if (height, width) == (image.height, image.width):
        return ResizedImage(image.decode(), (height, width), interpolation)
    _require_interpolable(image, interpolation)
    reduction = _find_reduction(image, min(image.height / height, image.width / width), interpolation)
    row_step = image.height / reduction / height  # decoded pixels per output pixel
    column_step = image.width / reduction / width
    min_step = min(row_step, column_step)
    if min_step < 1 or (min_step == 1 and reduction == 1) or interpolation == "nearest":
        return ResizedImage(image.decode(), (height, width), interpolation)
    # A reduced image ends in a partial pixel, and the pixels past `stop` are cropped. With explicit steps, the samples
    # have the same positions as in the whole image, so neither shifts the result.
    row_stop, column_stop = stop or (height, width)
    margin = 3 if interpolation == "bicubic" else 2  # in output pixels, one more than the filter's radius
    row_count = int((row_stop + margin) * row_step) + 1
    column_count = int((column_stop + margin) * column_step) + 1
    pixels = image.decode(reduction, row_count)[:row_count, :column_count]
    row_scale = (1 + 1e-9) / row_step  # slightly larger, so that rounding down loses no pixel
    column_scale = (1 + 1e-9) / column_step
    size = int(pixels.shape[0] * row_scale), int(pixels.shape[1] * column_scale)
    return ResizedImage(pixels, size, interpolation, (1 / row_scale, 1 / column_scale))


class Decode(Decoder):
    """Decode at full size. A truncated file is an error unless Pillow's `ImageFile.LOAD_TRUNCATED_IMAGES` is set.

    Args:
        mode: `"RGB"` or `"L"` gives `uint8` as Pillow's `convert` does. `"unchanged"` gives the stored channels and
            dtype, such as `uint16`, and the indices of a palette image.
        apply_exif_orientation: Whether to rotate and flip the image as its EXIF orientation says. None does so except
            for a named corpus's images, which keep the stored orientation unless the annotated size is the rotated one.

    Example:
        >>> with open("data/SUN397/a/abbey/sun_00000000.jpg", "rb") as file:
        ...     Decode()(file.read()).dtype
        torch.uint8
    """

    def _transform_column(self, column: Column) -> Column:
        return self._decode_images(column, self._decode)

    def _decode(self, image: EncodedImage, row: int, allocate_planes: PlaneAllocator) -> Pixels:
        pixels = image.decode()
        planes = allocate_planes(image.height, image.width, pixels.dtype)
        _copy_as_planes(pixels, planes)
        return planes


class RandomCropDecodeResize(Decoder):
    """torchvision's `RandomResizedCrop`, decoding a JPEG only at the resolution and up to the row that the crop needs.

    Args:
        size: The output size: one number, or `(height, width)`.
        scale: The bounds of the crop's area, as a fraction of the image's area.
        ratio: The bounds of the crop's aspect ratio, width / height.
        interpolation: `"bilinear"` or `"bicubic"`, both antialiased, or `"nearest"`, which accepts palette indices.
        mode: `"RGB"`, `"L"` or `"unchanged"`, as for `Decode`.
        apply_exif_orientation: As for `Decode`.

    Example:
        >>> from torch_minddata import SUN397Dataset
        >>> SUN397Dataset("data/SUN397", decode=RandomCropDecodeResize(224)).schema["image"]
        uint8<3,224,224>
    """

    def __init__(
        self,
        size: Size,
        scale: Sequence[float] = (0.08, 1.0),
        ratio: Sequence[float] = (3 / 4, 4 / 3),
        *,
        interpolation: Interpolation | Enum = "bilinear",
        mode: Mode = "RGB",
        apply_exif_orientation: bool | None = None,
    ) -> None:
        super().__init__(mode=mode, apply_exif_orientation=apply_exif_orientation)
        self.size = self._fixed_size = validate_size("size", size)
        self.scale = validate_bounds("scale", scale, allow_zero_low=True)
        self.ratio = validate_bounds("ratio", ratio, allow_zero_low=False)
        self.interpolation = validate_interpolation(interpolation)
        self._randomness = TransformRandomState()

    def _transform_column(self, column: Column) -> Column:
        random_numbers = self._randomness.sample_uniform(len(column), RANDOM_NUMBERS_PER_CROP).tolist()

        def decode_crop(image: EncodedImage, row: int, allocate_planes: PlaneAllocator) -> Pixels:
            _require_interpolable(image, self.interpolation)
            box = sample_crop_box(image.height, image.width, self.scale, self.ratio, random_numbers[row])
            max_factor = min(box.height / self.size[0], box.width / self.size[1])
            reduction = _find_reduction(image, max_factor, self.interpolation)
            top, left, height, width = downscale_box(box, reduction)
            pixels = image.decode(reduction, row_count=top + height)
            crop = pixels[top : top + height, left : left + width]
            planes = allocate_planes(*self.size, pixels.dtype)
            ResizedImage(crop, self.size, self.interpolation).write_region(planes)
            return planes

        return self._decode_images(column, decode_crop)


class DecodeResize(Decoder):
    """torchvision's `Resize(size)` then `CenterCrop(center_crop)`, decoding a JPEG only at the needed resolution.

    Args:
        size: The length of the shorter side, or `(height, width)`.
        center_crop: One number, `(height, width)`, or None for no crop.
        interpolation: `"bilinear"` or `"bicubic"`, both antialiased, or `"nearest"`, which accepts palette indices.
        mode: `"RGB"`, `"L"` or `"unchanged"`, as for `Decode`.
        apply_exif_orientation: As for `Decode`.

    Example:
        >>> from torch_minddata import SUN397Dataset
        >>> SUN397Dataset("data/SUN397", decode=False).map(DecodeResize(256, 224), "image")[0]["image"].shape
        torch.Size([3, 224, 224])
    """

    def __init__(
        self,
        size: Size,
        center_crop: Size | None = None,
        *,
        interpolation: Interpolation | Enum = "bilinear",
        mode: Mode = "RGB",
        apply_exif_orientation: bool | None = None,
    ) -> None:
        super().__init__(mode=mode, apply_exif_orientation=apply_exif_orientation)
        height, width = validate_size("size", size)
        is_pair = isinstance(size, Sequence) and len(size) == 2
        self.size = (height, width) if is_pair else height
        self.center_crop = None if center_crop is None else validate_size("center_crop", center_crop)
        self.interpolation = validate_interpolation(interpolation)
        self._fixed_size = self.center_crop or (self.size if isinstance(self.size, tuple) else None)

    def _transform_column(self, column: Column) -> Column:
        return self._decode_images(column, self._decode)

    def _decode(self, image: EncodedImage, row: int, allocate_planes: PlaneAllocator) -> Pixels:
        size = self.size
        height, width = size if isinstance(size, tuple) else scale_to_shorter_side(size, image.height, image.width)
        crop_height, crop_width = self.center_crop or (height, width)
        source_rows, target_rows = compute_center_crop(height, crop_height)
        source_columns, target_columns = compute_center_crop(width, crop_width)
        resized = decode_resized(image, height, width, self.interpolation, (source_rows.stop, source_columns.stop))
        planes = allocate_planes(crop_height, crop_width, resized.pixels.dtype)
        if crop_height > height or crop_width > width:
            planes.fill(0)
        resized.write_region(planes[:, target_rows, target_columns], source_rows.start, source_columns.start)
        return planes


def resolve_decoder(decode: Any) -> Decoder | None:
    """Return the decoder that a source's `decode` argument selects, or None for `decode=False`."""
    if isinstance(decode, Decoder):
        return decode
    if decode is not None and not isinstance(decode, bool):
        raise TypeError(
            f"decode must be True, False or a decoder from tmd.vision, not {decode!r:.80}; use map for that"
        )
    return None if decode is False else Decode()
