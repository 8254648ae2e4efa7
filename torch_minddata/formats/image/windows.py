"""Crops, flips and normalization of 8-bit images, recorded first so that one kernel applies them all."""

import math
from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from ...columns.base import Column
from ...columns.dense import ChunkedColumn, DenseColumn
from ...core.arrays import IndexArray, allocate_tensor
from ...core.threads import split_among_threads
lazy from ...kernels.cpu.image_geometry import gather_windows

_SOURCE, _IMAGE, _TOP, _LEFT, _IS_FLIPPED = range(5)  # the columns of `ImageWindows.table`
_NO_COEFFICIENTS = np.empty((0, 2), np.float32)
_NO_TABLES = np.empty((0, 256), np.uint16)


class PixelConversion(NamedTuple):
    """`pixel * scale + shift` for each channel, computed in `float32` and then rounded to `dtype`."""

    dtype: torch.dtype
    channels_last: bool
    coefficients: NDArray[np.float32]  # each `(scale, shift)`, for `float32`
    tables: NDArray[np.uint16]  # the bits of each channel's 256 results, for a 16-bit dtype

    @classmethod
    def create(
        cls, scales: torch.Tensor, shifts: torch.Tensor, dtype: torch.dtype, channels_last: bool
    ) -> PixelConversion:
        if dtype is torch.float32:
            return cls(dtype, channels_last, torch.stack([scales, shifts], 1).numpy(), _NO_TABLES)
        results = torch.arange(256, dtype=torch.float32, device="cpu") * scales[:, None] + shifts[:, None]
        return cls(dtype, channels_last, _NO_COEFFICIENTS, results.to(dtype).view(torch.uint16).numpy())

    def broadcast(self, channel_count: int) -> PixelConversion:
        if len(self.coefficients) + len(self.tables) == channel_count:
            return self
        coefficients = self.coefficients.repeat(channel_count, axis=0)
        return self._replace(coefficients=coefficients, tables=self.tables.repeat(channel_count, axis=0))


_NO_CONVERSION = PixelConversion(torch.uint8, False, _NO_COEFFICIENTS, _NO_TABLES)


class ImageWindows(NamedTuple):
    """For each row, a window of an image in one of `sources`. Its pixels outside the image are 0 before `conversion`.

    The sources have the shape `(N, C, H, W)`, with any strides, and differ only in `N`.
    """

    sources: Sequence[NDArray[np.uint8]]
    table: IndexArray
    size: tuple[int, int]
    is_cropped: bool = False
    conversion: PixelConversion | None = None

    @classmethod
    def from_sources(
        cls,
        sources: Sequence[NDArray[np.uint8]],
        image_indices: IndexArray,
        source_indices: NDArray[np.integer] | int = 0,
    ) -> ImageWindows:
        table = np.zeros((len(image_indices), 5), np.int64)
        table[:, _SOURCE] = source_indices
        table[:, _IMAGE] = image_indices
        return cls(sources, table, sources[0].shape[2:])

    @classmethod
    def from_tensor(cls, images: torch.Tensor) -> ImageWindows:
        return cls.from_sources([images.numpy()], np.arange(images.shape[0]))

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self.table), self.sources[0].shape[1], *self.size

    @property
    def dtype(self) -> torch.dtype:
        return (self.conversion or _NO_CONVERSION).dtype

    @property
    def memory_format(self) -> torch.memory_format:
        return torch.channels_last if self.conversion and self.conversion.channels_last else torch.contiguous_format

    def crop(self, tops: IndexArray, lefts: IndexArray, size: tuple[int, int]) -> ImageWindows:
        table = self.table.copy()
        table[:, _TOP] += tops
        table[:, _LEFT] += np.where(table[:, _IS_FLIPPED], self.size[1] - size[1] - lefts, lefts)
        return ImageWindows(self.sources, table, size, True, self.conversion)

    def flip(self, should_flip: NDArray[np.bool_]) -> ImageWindows:
        table = self.table.copy()
        table[:, _IS_FLIPPED] ^= should_flip
        return ImageWindows(self.sources, table, self.size, self.is_cropped, self.conversion)

    def convert(self, conversion: PixelConversion) -> ImageWindows:
        channel_count = self.sources[0].shape[1]
        return ImageWindows(self.sources, self.table, self.size, self.is_cropped, conversion.broadcast(channel_count))

    def compute_rows(self, rows: slice, out: torch.Tensor | None) -> torch.Tensor:
        """Return the pixels of `rows`, in `out` if that has the right memory format."""
        if out is None or not out.is_contiguous(memory_format=self.memory_format):
            out = allocate_tensor((len(self.table[rows]), *self.shape[1:]), self.dtype, self.memory_format)
        self._write_rows(rows, self._view_as_bytes(out))
        return out

    def compute_batch(self) -> torch.Tensor:
        batch = allocate_tensor(self.shape, self.dtype, self.memory_format)
        output = self._view_as_bytes(batch)
        split_among_threads(lambda rows: self._write_rows(rows, output[rows]), *output.shape)
        return batch

    def _view_as_bytes(self, images: torch.Tensor) -> NDArray[np.uint8]:
        array = (images.view(torch.uint16) if images.dtype is torch.bfloat16 else images).numpy()
        if self.memory_format is torch.channels_last:
            array = array.transpose(0, 2, 3, 1)
        _, channel_count, height, width = images.shape
        return array.reshape(len(array), channel_count * height * width, copy=False).view(np.uint8)

    def _write_rows(self, rows: slice, output: NDArray[np.uint8]) -> None:
        if not output.size:
            return
        _, channels_last, coefficients, tables = self.conversion or _NO_CONVERSION
        table = self.table[rows]
        for source_index, images in enumerate(self.sources):
            gather_windows(images, source_index, table, self.size, coefficients, tables, channels_last, output)


class ImageWindowColumn(ChunkedColumn):
    """Images that are not computed yet, so a further step can be added to their `ImageWindows`."""

    @abstractmethod
    def get_windows(self) -> ImageWindows: ...

    def with_windows(self, windows: ImageWindows) -> Column:
        return FusedImageColumn(windows, self._source)


class FusedImageColumn(ImageWindowColumn):
    """The result of the kernel. `source` is the tensor that `windows` read, if a user can still edit it."""

    def __init__(self, windows: ImageWindows, source: torch.Tensor | None = None) -> None:
        shape = windows.shape
        row_bytes = math.prod(shape[1:]) * windows.dtype.itemsize
        super().__init__(shape, windows.dtype, windows.compute_rows, row_bytes, source, windows.memory_format)
        self._windows = windows

    def get_windows(self) -> ImageWindows:
        return self._windows

    def _materialize(self) -> Column:
        return DenseColumn(self._windows.compute_batch(), self.memory_format)


class GatheredImageColumn(ImageWindowColumn):
    """Stored row-major images. Unless a transform follows, NumPy gathers them, which is faster and loads no kernel."""

    def __init__(
        self, shape: Sequence[int], gather: Callable[[], NDArray[np.uint8]], create_windows: Callable[[], ImageWindows]
    ) -> None:
        def compute_chunk(rows: slice, out: torch.Tensor | None) -> torch.Tensor:
            return create_windows().compute_rows(rows, out)

        super().__init__(shape, torch.uint8, compute_chunk, math.prod(shape[1:]), None)
        self._gather = gather
        self._create_windows = create_windows

    def get_windows(self) -> ImageWindows:
        return self._create_windows()

    def _materialize(self) -> Column:
        return DenseColumn(torch.from_numpy(self._gather()))
