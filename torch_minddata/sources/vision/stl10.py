"""STL-10: 96x96 photographs in ten classes, and unlabelled ones."""

from collections.abc import Container
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ...columns.base import Column
from ...core.arguments import validate_integer
from ...core.arrays import IndexArray, as_read_only
from ...core.errors import DataError
from ...core.schema import INTEGER_FIELD, Field
from ...core.shape import TensorShape
from ...formats.fixed_records import FixedRecordFile
from ...formats.image.windows import FusedImageColumn, ImageWindows
from ...formats.text.lines import read_nonblank_lines
from ...storage.change_detector import FileChangeDetector
from ...storage.download import Archive
from ...storage.files import read_file
from ...storage.paths import PathLike, path_exists
from ...storage.read_ahead import is_page_cache_cold
from ..base.corpus import DirectorySource, resolve_choice
from ..base.source import Source

_ARCHIVE = Archive(
    "http://ai.stanford.edu/~acoates/stl10/stl10_binary.tar.gz",
    "91f7769df0f17e558f3565bffb0c7dfb",
    "train_X.bin",
    "stl10_binary",
)
_LAYOUT = (
    "stl10_binary/ with train_X.bin, train_y.bin, test_X.bin, test_y.bin, unlabeled_X.bin and fold_indices.txt, "
    "from stl10_binary.tar.gz"
)
_SPLITS_BY_USAGE = {
    "train": ["train"],
    "test": ["test"],
    "unlabeled": ["unlabeled"],
    "train+unlabeled": ["train", "unlabeled"],
    "all": ["train", "test", "unlabeled"],
}
_CLASSES = ["airplane", "bird", "car", "cat", "deer", "dog", "horse", "monkey", "ship", "truck"]
_IMAGE_SIZE = 96
_IMAGE_BYTES = 3 * _IMAGE_SIZE * _IMAGE_SIZE


class STL10Dataset(DirectorySource, Source):
    """Columns: `image`, `uint8 (3, 96, 96)`; `label`, 0 to 9, or -1 for an unlabelled image.

    Args:
        dataset_dir: The directory `stl10_binary`, or its parent.
        usage: `"train"` (the default), `"test"`, `"unlabeled"`, `"train+unlabeled"` or `"all"`.
        folds: 0 to 9: only the training rows of that official fold.

    Example:
        >>> data = STL10Dataset("data/stl10_binary", usage="test")
        >>> data[0]["image"].shape, data.classes[0]
        (torch.Size([3, 96, 96]), 'airplane')
    """

    layout = _LAYOUT
    directory_names = ("stl10_binary",)

    def __init__(
        self, dataset_dir: PathLike, usage: str | None = "train", *, folds: int | None = None, download: bool = False
    ) -> None:
        usage = resolve_choice("usage", usage, _SPLITS_BY_USAGE)
        if folds is not None and usage not in ("train", "train+unlabeled"):
            raise ValueError(f'folds is for usage "train" or "train+unlabeled", not {usage!r}')
        root = self._find_root(dataset_dir, [_ARCHIVE], download)
        self._repr_arguments = f"{str(root)!r}, usage={usage!r}"
        if folds is not None:
            self._repr_arguments += f", folds={folds}"
        self._fields = {"image": Field(torch.uint8, TensorShape([3, _IMAGE_SIZE, _IMAGE_SIZE])), "label": INTEGER_FIELD}
        self._open_splits(_SPLITS_BY_USAGE[usage], folds)
        self.classes = _read_class_names(root / "class_names.txt")

    def _open_splits(self, splits: list[str], folds: int | None) -> None:
        """Open the image file of each split, and store the file index, record index and label of each row."""
        self.files = []
        self._image_files: list[FixedRecordFile] = []
        record_indices_per_file = []
        labels_per_file = []
        parsed_paths = []
        for split in splits:
            image_file = FixedRecordFile(self._require_path(f"{split}_X.bin"), _IMAGE_BYTES)
            self._image_files.append(image_file)
            self.files.append(image_file.file.path)
            if folds is None or split != "train":
                record_indices = np.arange(image_file.count)
            else:
                folds_path = self._require_path("fold_indices.txt")
                parsed_paths.append(folds_path)
                fold = validate_integer("folds", folds, 0, 9)
                record_indices = _read_fold_indices(folds_path, fold, image_file.count)
            record_indices_per_file.append(record_indices)
            if split == "unlabeled":
                labels_per_file.append(np.full(image_file.count, -1))
            else:
                labels_path = self._require_path(f"{split}_y.bin")
                parsed_paths.append(labels_path)
                self.files.append(str(labels_path))
                labels_per_file.append(_read_labels(labels_path, image_file.count)[record_indices])
        self._change_detector = FileChangeDetector(parsed_paths)
        self._record_index_by_row = np.concatenate(record_indices_per_file)
        row_counts = [len(record_indices) for record_indices in record_indices_per_file]
        self._file_index_by_row = np.arange(len(splits), dtype=np.int8).repeat(row_counts)
        self.targets = as_read_only(np.concatenate(labels_per_file))

    def __len__(self) -> int:
        return len(self._record_index_by_row)

    def _read_columns(self, indices: IndexArray, column_names: Container[str]) -> dict[str, Any]:
        self._change_detector.check_unchanged(indices)
        labels = self.targets[indices]
        if "image" not in column_names:
            return {"label": labels}
        return {"image": self._read_images(indices), "label": labels}

    def _read_images(self, indices: IndexArray) -> Column:
        memory_maps = [image_file.map_records() for image_file in self._image_files]
        file_indices = self._file_index_by_row[indices]
        record_indices = self._record_index_by_row[indices]
        if len(indices) > 1 and is_page_cache_cold():
            for file_index, image_file in enumerate(self._image_files):
                image_file.read_ahead(record_indices[file_indices == file_index])
        # Each color plane is stored in column-major order.
        sources = [records.reshape(-1, 3, _IMAGE_SIZE, _IMAGE_SIZE).swapaxes(2, 3) for records in memory_maps]
        return FusedImageColumn(ImageWindows.from_sources(sources, record_indices, file_indices))

    def locate(self, row: int) -> str:
        image_file = self._image_files[self._file_index_by_row[row]]
        return f"{image_file.file.path}, image {self._record_index_by_row[row]}"

    def _count_rows_per_file(self) -> IndexArray:
        return np.bincount(self._file_index_by_row)


def _read_labels(path: Path, image_count: int) -> IndexArray:
    stored_labels = np.frombuffer(read_file(path), np.uint8)
    if len(stored_labels) != image_count:
        raise DataError(f"{path}: {len(stored_labels)} labels for {image_count} images")
    invalid_offsets = ((stored_labels < 1) | (stored_labels > len(_CLASSES))).nonzero()[0]
    if len(invalid_offsets):
        offset = invalid_offsets[0]
        raise DataError(f"{path}, byte {offset}: the label is {stored_labels[offset]}, expected 1 to {len(_CLASSES)}")
    return stored_labels.astype(np.int64) - 1


def _read_class_names(path: Path) -> list[str]:
    if not path_exists(path):
        return list(_CLASSES)
    names = [name for _, name in read_nonblank_lines(path)]
    if len(names) != len(_CLASSES):
        raise DataError(f"{path}: {len(names)} names, expected {len(_CLASSES)}, one per line")
    return names


def _read_fold_indices(path: Path, fold: int, image_count: int) -> IndexArray:
    lines = list(read_nonblank_lines(path))
    if fold >= len(lines):
        raise DataError(f"{path}: there is no fold {fold} in its {len(lines)} lines")
    line_number, line = lines[fold]
    tokens = line.split()
    for token in tokens:
        if not token.isdecimal() or int(token) >= image_count:
            raise DataError(
                f"{path}, line {line_number}: {token!r} is not the index of one of the {image_count} training images"
            )
    return np.array([int(token) for token in tokens])
