"""MNIST, and the corpora in its format."""

import string
from functools import partial
from pathlib import Path
from typing import ClassVar, NamedTuple

import numpy as np

from ...core.arguments import validate_choice
from ...core.errors import DataError
from ...formats.image.idx import load_idx_file, open_idx_file
from ...storage.compression import is_compressed
from ...storage.download import Archive
from ...storage.paths import PathLike, is_file, make_missing_path_error
from ..base.column_readers import ColumnReader, NumberReader, SubsetReader
from ..base.corpus import Corpus, resolve_choice, resolve_splits
from ..base.image_readers import FixedRecordImageReader, InMemoryImageReader

_FILE_NAMES = ("train-images-idx3-ubyte", "train-labels-idx1-ubyte", "t10k-images-idx3-ubyte", "t10k-labels-idx1-ubyte")
_LAYOUT = "train-images-idx3-ubyte, train-labels-idx1-ubyte and the same two of t10k, plain or as .gz"
_IMAGE_SIZE = (28, 28)


class _LabelFormat(NamedTuple):
    file_suffix: str
    dtype: np.dtype
    shape: tuple[int, ...]


def _load_images(paths: list[Path]) -> list[np.ndarray]:
    return [load_idx_file(path, np.dtype("u1"), _IMAGE_SIZE) for path in paths]


def _join_images(images_per_file: list[np.ndarray]) -> np.ndarray:
    images = np.concatenate(images_per_file) if len(images_per_file) > 1 else images_per_file[0]
    return images.reshape(-1, 1, *_IMAGE_SIZE)


def _reload_images(paths: list[Path]) -> np.ndarray:
    return _join_images(_load_images(paths))


def _open_images(paths: list[Path]) -> tuple[ColumnReader, list[int]]:
    """Return the image reader and each file's image count. Compressed files cannot be mapped, so they are loaded."""
    if any(map(is_compressed, paths)):
        images_per_file = _load_images(paths)
        reader = InMemoryImageReader(partial(_reload_images, paths), _join_images(images_per_file))
        return reader, list(map(len, images_per_file))
    files = [open_idx_file(path, value_bytes=1, record_shape=_IMAGE_SIZE) for path in paths]
    return FixedRecordImageReader(files, 1, *_IMAGE_SIZE), [file.count for file in files]


class _IdxCorpus(Corpus):
    _label_format = _LabelFormat("labels-idx1-ubyte", np.dtype("u1"), ())
    _file_directories: tuple[str, ...] = ("",)

    def _find_file(self, name: str) -> Path:
        """Return the path of the file `name`, or else of its compressed version."""
        header_name = name.replace("-idx", ".idx")  # MNIST's gzip headers have this name, which some tools restore
        candidates = [
            self._root / directory / file_name
            for file_name in (name, header_name, f"{name}.gz", f"{name}.xz")
            for directory in self._file_directories
        ]
        path = next(filter(is_file, candidates), None)
        if path is None:
            raise make_missing_path_error(candidates[0], self.layout)
        return path

    def _open_files(self, prefixes: list[str]) -> tuple[ColumnReader, np.ndarray, list[Path]]:
        """Return the image reader, the labels, and the paths of the loaded files, for these file name prefixes."""
        label_suffix, label_dtype, label_shape = self._label_format
        image_paths = [self._find_file(f"{prefix}-images-idx3-ubyte") for prefix in prefixes]
        label_paths = [self._find_file(f"{prefix}-{label_suffix}") for prefix in prefixes]
        image_reader, image_counts = _open_images(image_paths)
        labels_per_file = [load_idx_file(path, label_dtype, label_shape) for path in label_paths]
        for path, labels, image_count in zip(label_paths, labels_per_file, image_counts, strict=True):
            if len(labels) != image_count:
                raise DataError(f"{path}: {len(labels)} labels for {image_count} images")
        loaded_paths = image_paths + label_paths if isinstance(image_reader, InMemoryImageReader) else label_paths
        return image_reader, np.concatenate(labels_per_file, dtype=np.int64), loaded_paths


class MnistDataset(_IdxCorpus):
    """Digits. Columns: `image`, `uint8 (1, 28, 28)`; `label`. `usage` is `train`, `test` or `all`. Compressed
    files are held in memory.

    Example:
        >>> MnistDataset("data/MNIST", usage="test").schema
        {'image': uint8<1,28,28>, 'label': int64}
    """

    layout = f"MNIST/raw/ with {_LAYOUT}"
    directory_names = ("MNIST/raw",)
    _class_names: ClassVar[list[str]] = list(string.digits)
    _base_url = "https://ossci-datasets.s3.amazonaws.com/mnist"
    _checksums = (
        "f68b3c2dcbeaaa9fbdd348bbdeb94873",
        "d53e105ee54ea40749a09fcbcd1e9432",
        "9fb629c4189551a2d022fa330f9573f3",
        "ec29112dd5afa0611ce80d1b7f02629c",
    )

    def __init__(self, dataset_dir: PathLike, usage: str | None = "train", *, download: bool = False) -> None:
        splits = resolve_splits(usage, ("train", "test"), ("test", "train"))
        archives = [
            Archive(f"{self._base_url}/{name}.gz", checksum, name)
            for name, checksum in zip(_FILE_NAMES, self._checksums, strict=True)
        ]
        self._find_root(dataset_dir, archives, download)
        prefixes = ["t10k" if split == "test" else split for split in splits]
        image_reader, labels, loaded_paths = self._open_files(prefixes)
        self._define_columns({"image": image_reader, "label": NumberReader(labels)}, loaded_paths, usage=usage)
        self.classes = list(self._class_names)


class FashionMnistDataset(MnistDataset):
    """Clothes, with the columns and usages of `MnistDataset`.

    Example:
        >>> FashionMnistDataset("data").classes[1]
        'Trouser'
    """

    layout = f"FashionMNIST/raw/ with {_LAYOUT}"
    directory_names = ("FashionMNIST/raw",)
    _class_names: ClassVar[list[str]] = [
        "T-shirt/top",
        "Trouser",
        "Pullover",
        "Dress",
        "Coat",
        "Sandal",
        "Shirt",
        "Sneaker",
        "Bag",
        "Ankle boot",
    ]
    _base_url = "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com"
    _checksums = (
        "8d4fb7e6c68d591d4c3dfef9ec88bf0d",
        "25c81989df183df01b3e8a0aad5dffbe",
        "bef4ecab320f06d8554ea6380940ec79",
        "bb300cfdad3c16e7a12a480ee83cd310",
    )


class KMnistDataset(MnistDataset):
    """Cursive hiragana, with the columns and usages of `MnistDataset`.

    Example:
        >>> KMnistDataset("data").classes[1]
        'ki'
    """

    layout = f"KMNIST/raw/ with {_LAYOUT}"
    directory_names = ("KMNIST/raw",)
    _class_names: ClassVar[list[str]] = ["o", "ki", "su", "tsu", "na", "ha", "ma", "ya", "re", "wo"]
    _base_url = "http://codh.rois.ac.jp/kmnist/dataset/kmnist"
    _checksums = (
        "bdb82020997e1d708af4cf47b453dcf7",
        "e144d726b3acfaa3e44228e80efcd344",
        "5c965bf0a639b31b8f53240b1b52f4d7",
        "7320c461ea6c1c855c0b718fb2a4b134",
    )


# The other lowercase letters resemble their uppercase forms, and are merged with them.
_EMNIST_MERGED_CLASSES = string.digits + string.ascii_uppercase + "abdefghnqrt"
_EMNIST_CLASSES = {
    "byclass": string.digits + string.ascii_uppercase + string.ascii_lowercase,
    "bymerge": _EMNIST_MERGED_CLASSES,
    "balanced": _EMNIST_MERGED_CLASSES,
    "letters": ["N/A", *string.ascii_lowercase],
    "digits": string.digits,
    "mnist": string.digits,
}


class EMnistDataset(_IdxCorpus):
    """Digits and letters, transposed as they are stored. Columns and usages as in `MnistDataset`. `name` is `byclass`,
    `bymerge`, `balanced`, `letters` (labelled from 1), `digits` or `mnist`.

    Example:
        >>> EMnistDataset("data/EMNIST", "letters").classes[1]
        'a'
    """

    layout = (
        "EMNIST/raw/ with emnist-<name>-{train,test}-{images-idx3,labels-idx1}-ubyte, plain or as .gz, or gzip/ "
        "with the same, from NIST's gzip.zip"
    )
    directory_names = ("EMNIST/raw",)
    _file_directories = ("", "gzip")

    def __init__(self, dataset_dir: PathLike, name: str, usage: str | None = "train") -> None:
        self.classes = list(_EMNIST_CLASSES[validate_choice("name", name, _EMNIST_CLASSES)])
        splits = resolve_splits(usage, ("train", "test"), ("test", "train"))
        self._find_root(dataset_dir)
        image_reader, labels, loaded_paths = self._open_files([f"emnist-{name}-{split}" for split in splits])
        readers = {"image": image_reader, "label": NumberReader(labels)}
        self._define_columns(readers, loaded_paths, name=name, usage=usage)


# The file name prefixes and the row range of each usage.
_QMNIST_USAGES = {
    "train": (["qmnist-train"], slice(None)),
    "test": (["qmnist-test"], slice(None)),
    "test10k": (["qmnist-test"], slice(10_000)),
    "test50k": (["qmnist-test"], slice(10_000, 60_000)),
    "nist": (["xnist"], slice(None)),
    "all": (["qmnist-train", "qmnist-test", "xnist"], slice(None)),
}


class QMnistDataset(_IdxCorpus):
    """A reconstruction of MNIST. Columns: `image`; `label`, the digit, or with `compat=False` all eight label fields.
    `usage` is `train`, `test`, `test10k`, `test50k`, `nist` or `all`.

    Example:
        >>> QMnistDataset("data/QMNIST", compat=False).schema
        {'image': uint8<1,28,28>, 'label': int64<8>}
    """

    layout = "QMNIST/raw/ with {qmnist-train,qmnist-test,xnist}-{images-idx3-ubyte,labels-idx2-int}, plain, .gz or .xz"
    directory_names = ("QMNIST/raw",)
    _label_format = _LabelFormat("labels-idx2-int", np.dtype(">i4"), (8,))

    def __init__(self, dataset_dir: PathLike, usage: str | None = "train", compat: bool | None = True) -> None:
        prefixes, row_range = _QMNIST_USAGES[resolve_choice("usage", usage, _QMNIST_USAGES)]
        self._find_root(dataset_dir)
        image_reader, labels, loaded_paths = self._open_files(prefixes)
        indices = np.arange(len(labels))[row_range]
        labels = labels[indices, 0] if resolve_choice("compat", compat, (True, False)) else labels[indices]
        readers = {"image": SubsetReader(image_reader, indices), "label": NumberReader(labels)}
        self._define_columns(readers, loaded_paths, usage=usage)
        self.classes = list(string.digits)
