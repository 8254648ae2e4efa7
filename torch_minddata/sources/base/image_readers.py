"""Readers of 8-bit images of one shape. They copy no pixel, so that later crops and flips join the gather."""

import itertools
import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from ...core.arrays import IndexArray
from ...formats.fixed_records import FixedRecordFile
from ...formats.image.windows import GatheredImageColumn, ImageWindows
from ...storage.read_ahead import is_page_cache_cold
from .column_readers import ColumnReader, make_field


class InMemoryImageReader(ColumnReader):
    """Images of a format that must be read whole. A pickle holds only the function that loads them."""

    def __init__(self, load: Callable[[], NDArray[np.uint8]], values: NDArray[np.uint8] | None = None) -> None:
        self._load = load
        if values is not None:
            self._values = values
        self._count, *shape = self._values.shape
        self.field = make_field(torch.uint8, *shape)

    @cached_property
    def _values(self) -> NDArray[np.uint8]:
        return self._load()

    def __len__(self) -> int:
        return self._count

    def take(self, indices: IndexArray) -> Any:
        values = self._values
        indices = indices.copy()  # they are used after this call
        shape = len(indices), *values.shape[1:]
        return GatheredImageColumn(
            shape, lambda: values.take(indices, axis=0), lambda: ImageWindows.from_sources([values], indices)
        )

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_values"}


class FixedRecordImageReader(ColumnReader):
    """Images of one shape, each stored at the end of a fixed-size record."""

    def __init__(self, record_files: Sequence[FixedRecordFile], *shape: int) -> None:
        self._record_files = record_files
        self._boundaries = np.cumsum([0, *(record_file.count for record_file in record_files)])
        self._image_shape = shape
        self._image_bytes = math.prod(shape)
        self.field = make_field(torch.uint8, *shape)

    def __len__(self) -> int:
        return int(self._boundaries[-1])

    def take(self, indices: IndexArray) -> Any:
        if len(indices) > 1 and is_page_cache_cold():
            self._read_ahead(indices)
        file_indices: Any = 0
        record_indices = indices.copy()  # they are used after this call
        used_files = [0]
        if len(self._record_files) > 1 and len(indices):
            file_indices = self._boundaries.searchsorted(indices, "right") - 1
            record_indices = indices - self._boundaries[file_indices]
            used_files = np.bincount(file_indices).nonzero()[0].tolist()
        # The files are mapped now, so that a changed file is an error of this read.
        items_per_file = [self._record_files[index].map_record_suffixes(self._image_bytes) for index in used_files]

        def gather_images() -> NDArray[np.uint8]:
            if len(used_files) == 1:
                return self._view_as_images(items_per_file[0][record_indices])
            items = np.empty(len(indices), items_per_file[0].dtype)
            for file_index, file_items in zip(used_files, items_per_file, strict=True):
                positions = (file_indices == file_index).nonzero()[0]
                items[positions] = file_items[record_indices[positions]]
            return self._view_as_images(items)

        def create_windows() -> ImageWindows:
            sources = list(map(self._view_as_images, items_per_file))
            return ImageWindows.from_sources(sources, record_indices, np.array(used_files).searchsorted(file_indices))

        return GatheredImageColumn((len(indices), *self._image_shape), gather_images, create_windows)

    def _view_as_images(self, items: NDArray[np.void]) -> NDArray[np.uint8]:
        return items[:, None].view(np.uint8).reshape(-1, *self._image_shape)

    def _read_ahead(self, indices: IndexArray) -> None:
        for record_file, (start, stop) in zip(self._record_files, itertools.pairwise(self._boundaries), strict=True):
            record_file.read_ahead(indices[(indices >= start) & (indices < stop)] - start)

    def locate(self, index: int) -> str:
        file_index = int(self._boundaries.searchsorted(index, "right")) - 1
        return f"{self._record_files[file_index].file.path}, image {index - self._boundaries[file_index]}"

    def list_files(self) -> list[str]:
        return [record_file.file.path for record_file in self._record_files]
