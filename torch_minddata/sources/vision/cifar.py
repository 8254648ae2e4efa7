"""CIFAR-10 and CIFAR-100, in their binary and Python versions."""

import math
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ...core.arrays import IndexArray
from ...core.errors import DataError
from ...formats.array_pickle import decode_name, load_entries
from ...formats.fixed_records import FixedRecordFile
from ...formats.text.lines import read_nonblank_lines
from ...formats.text.listings import wrap_parse_errors
from ...storage.download import Archive
from ...storage.paths import PathLike, is_file, path_exists, to_absolute_path
from ..base.column_readers import ColumnReader, NumberReader
from ..base.corpus import Corpus, resolve_splits
from ..base.image_readers import FixedRecordImageReader, InMemoryImageReader

_BASE_URL = "https://www.cs.toronto.edu/~kriz"
_CIFAR10_CLASSES = ["airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck"]
_IMAGE_SHAPE = (3, 32, 32)
_IMAGE_BYTES = math.prod(_IMAGE_SHAPE)


def _load_pickle(path: Path, label_columns: list[str]) -> tuple[NDArray[np.uint8], IndexArray]:
    """Return the images, and the labels as `(image_count, len(label_columns))`."""
    images, *label_lists = load_entries(path, "data", *(f"{name}s" for name in label_columns))
    with wrap_parse_errors(path, f"data of uint8 (N, {_IMAGE_BYTES}), and N integers in each list of labels"):
        if images.dtype != np.uint8 or images.shape[1:] != (_IMAGE_BYTES,):
            raise ValueError(f"data is {images.dtype} {images.shape}")
        labels = np.stack(label_lists, axis=1, dtype=np.int64)
        if labels.shape != (len(images), len(label_columns)):
            raise ValueError(f"it has {len(labels)} labels for {len(images)} images")
    return images.reshape(-1, *_IMAGE_SHAPE), labels


def _load_pickled_images(paths: list[Path]) -> NDArray[np.uint8]:
    return np.concatenate([load_entries(path, "data")[0] for path in paths]).reshape(-1, *_IMAGE_SHAPE)


def _open_pickles(paths: list[Path], label_columns: list[str]) -> tuple[ColumnReader, list[IndexArray]]:
    images_per_file, labels_per_file = zip(*(_load_pickle(path, label_columns) for path in paths), strict=True)
    image_reader = InMemoryImageReader(partial(_load_pickled_images, paths), np.concatenate(images_per_file))
    return image_reader, list(labels_per_file)


def _open_binary_files(paths: list[Path], label_count: int) -> tuple[ColumnReader, list[IndexArray]]:
    """Return the image reader and each file's labels. A record starts with one byte for each label."""
    record_files = [FixedRecordFile(path, label_count + _IMAGE_BYTES) for path in paths]
    labels_per_file = [file.map_records()[:, :label_count].astype(np.int64) for file in record_files]
    return FixedRecordImageReader(record_files, *_IMAGE_SHAPE), labels_per_file


def _validate_labels(path: Path, labels: IndexArray, class_counts: list[int]) -> None:
    invalid_indices = ((labels < 0) | (labels >= class_counts)).nonzero()[0]
    if len(invalid_indices):
        index = invalid_indices[0]
        raise DataError(f"{path}, image {index}: the label {labels[index]} is out of range")


def _find_directory_with_file(parent: Path, directory_name: str, file_name: str) -> Path | None:
    return next((directory for directory in (parent / directory_name, parent) if is_file(directory / file_name)), None)


class _CifarCorpus(Corpus):
    _archive: Archive
    _pickle_directory_name: str  # the version that torchvision downloads
    _is_pickled = False

    def _find_version(self, dataset_dir: PathLike, stem: str, download: bool) -> None:
        """Find the corpus directory that has the file `stem`. The binary version, which is mapped, is preferred."""
        directory = to_absolute_path("dataset_dir", dataset_dir)
        binary_directory = _find_directory_with_file(directory, self.directory_names[0], f"{stem}.bin")
        pickle_directory = _find_directory_with_file(directory, self._pickle_directory_name, stem)
        if binary_directory is None and pickle_directory is not None:
            self._is_pickled = True
            self._root = pickle_directory
        else:
            self._find_root(directory, [self._archive], download)

    def _open_files(self, stems: list[str], class_counts: dict[str, int], usage: str | None) -> None:
        """Define the columns. `class_counts` maps each label column, in stored order, to its number of classes."""
        if self._is_pickled:
            paths = [self._require_path(stem) for stem in stems]
            image_reader, labels_per_file = _open_pickles(paths, list(class_counts))
        else:
            paths = [self._require_path(f"{stem}.bin") for stem in stems]
            image_reader, labels_per_file = _open_binary_files(paths, len(class_counts))
        for path, labels in zip(paths, labels_per_file, strict=True):
            _validate_labels(path, labels, list(class_counts.values()))
        readers = {"image": image_reader}
        for column_name, values in zip(class_counts, np.concatenate(labels_per_file).T.copy(), strict=True):
            readers[column_name] = NumberReader(values)
        self._define_columns(readers, paths if self._is_pickled else (), usage=usage)


class Cifar10Dataset(_CifarCorpus):
    """Columns: `image`, `uint8 (3, 32, 32)`; `label`. `usage` is `train`, `test` or `all`. The Python version is held
    in memory.

    Example:
        >>> Cifar10Dataset("data/cifar-10-batches-bin").schema
        {'image': uint8<3,32,32>, 'label': int64}
    """

    layout = (
        "cifar-10-batches-bin/ with data_batch_1.bin to data_batch_5.bin and test_batch.bin, or cifar-10-batches-py/ "
        "with the same names without .bin"
    )
    directory_names = ("cifar-10-batches-bin",)
    _pickle_directory_name = "cifar-10-batches-py"
    _archive = Archive(
        f"{_BASE_URL}/cifar-10-binary.tar.gz", "c32a1d4ab5d03f1284b67883e8d87530", "test_batch.bin", directory_names[0]
    )

    def __init__(self, dataset_dir: PathLike, usage: str | None = "train", *, download: bool = False) -> None:
        splits = resolve_splits(usage, ("train", "test"))
        stems_by_split = {"train": [f"data_batch_{number}" for number in range(1, 6)], "test": ["test_batch"]}
        stems = [stem for split in splits for stem in stems_by_split[split]]
        self._find_version(dataset_dir, stems[0], download)
        self._open_files(stems, {"label": 10}, usage)
        self.classes = list(_CIFAR10_CLASSES)


class Cifar100Dataset(_CifarCorpus):
    """Columns: `image`, `uint8 (3, 32, 32)`; `coarse_label`; `fine_label`, to which `classes` and `targets` refer.
    `usage` is `train`, `test` or `all`. The Python version is held in memory.

    Example:
        >>> list(Cifar100Dataset("data/cifar-100-binary")[0])
        ['image', 'coarse_label', 'fine_label']
    """

    layout = (
        "cifar-100-binary/ with train.bin, test.bin and fine_label_names.txt, or cifar-100-python/ with train, test "
        "and meta"
    )
    directory_names = ("cifar-100-binary",)
    label_column = "fine_label"
    _pickle_directory_name = "cifar-100-python"
    _archive = Archive(
        f"{_BASE_URL}/cifar-100-binary.tar.gz", "03b5dce01913d631647c71ecec9e9cb8", "test.bin", directory_names[0]
    )

    def __init__(self, dataset_dir: PathLike, usage: str | None = "train", *, download: bool = False) -> None:
        splits = resolve_splits(usage, ("train", "test"), ("test", "train"))
        self._find_version(dataset_dir, splits[0], download)
        self._open_files(splits, {"coarse_label": 20, "fine_label": 100}, usage)
        self.classes = self._read_class_names()

    def _read_class_names(self) -> list[str]:
        path = self._root / ("meta" if self._is_pickled else "fine_label_names.txt")
        if not path_exists(path):
            return [str(label) for label in range(100)]
        if not self._is_pickled:
            return [name for _, name in read_nonblank_lines(path)]
        [names] = load_entries(path, "fine_label_names")
        with wrap_parse_errors(path, "a list of names in fine_label_names"):
            return list(map(decode_name, names))
