"""SVHN, USPS and Semeion: digit corpora whose formats have no random access, so they are loaded into memory."""

import string
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from ...core.errors import DataError
from ...formats.matlab import load_variables
from ...formats.text.listings import wrap_parse_errors
from ...storage.compression import open_decompressed_file
from ...storage.download import Archive
from ...storage.paths import PathLike
from ..base.column_readers import NumberReader
from ..base.corpus import Corpus, resolve_splits
from ..base.image_readers import InMemoryImageReader

type _FileParser = Callable[[Path], tuple[np.ndarray, np.ndarray]]  # returns the images and the labels


def _load_images(parse_file: _FileParser, paths: list[Path]) -> np.ndarray:
    return np.concatenate([parse_file(path)[0] for path in paths])


class _DigitCorpus(Corpus):
    def _load_files(self, parse_file: _FileParser, paths: list[Path], usage: str | None = None) -> None:
        images_per_file, labels_per_file = zip(*map(parse_file, paths), strict=True)
        for path, labels in zip(paths, labels_per_file, strict=True):
            invalid_indices = ((labels < 0) | (labels > 9)).nonzero()[0]
            if len(invalid_indices):
                raise DataError(f"{path}, image {invalid_indices[0]}: the label is not a digit from 0 to 9")
        images = np.concatenate(images_per_file) if len(paths) > 1 else images_per_file[0]
        readers = {
            "image": InMemoryImageReader(partial(_load_images, parse_file, paths), images),
            "label": NumberReader(np.concatenate(labels_per_file, dtype=np.int64)),
        }
        self._define_columns(readers, paths, usage=usage)
        self.classes = list(string.digits)


def _parse_svhn_file(path: Path) -> tuple[np.ndarray, np.ndarray]:
    images, labels = load_variables(path, "X", "y")
    if images.dtype != np.uint8 or images.shape[:3] != (32, 32, 3) or images.size != 32 * 32 * 3 * labels.size:
        raise DataError(f"{path}: X is {images.dtype} {images.shape}, expected uint8 (32, 32, 3, {labels.size})")
    labels = labels.ravel().astype(np.int64)
    labels[labels == 10] = 0  # the digit 0 is stored as 10
    images = images.reshape(32, 32, 3, -1).transpose(3, 2, 0, 1)
    return np.ascontiguousarray(images), labels


_SVHN_BASE_URL = "http://ufldl.stanford.edu/housenumbers"
_SVHN_CHECKSUMS = {
    "train": "e26dedcc434d2e4c54c9b2d4a06d8373",
    "test": "eb5a983be6a315427106f1b164d9cef3",
    "extra": "a93ce644f1a588dc4d68dda5feec44a7",
}


class SVHNDataset(_DigitCorpus):
    """House numbers, held in memory. Columns: `image`, `uint8 (3, 32, 32)`; `label`. `usage` is `train`, `test`,
    `extra` or `all`. Extra: `matlab`.

    Example:
        >>> SVHNDataset("data/SVHN").schema
        {'image': uint8<3,32,32>, 'label': int64}
    """

    layout = "SVHN/ with train_32x32.mat, test_32x32.mat and extra_32x32.mat"
    directory_names = ("SVHN",)

    def __init__(self, dataset_dir: PathLike, usage: str | None = "train", *, download: bool = False) -> None:
        splits = resolve_splits(usage, list(_SVHN_CHECKSUMS))
        checksum_by_name = {f"{split}_32x32.mat": _SVHN_CHECKSUMS[split] for split in splits}
        archives = [Archive(f"{_SVHN_BASE_URL}/{name}", md5, name) for name, md5 in checksum_by_name.items()]
        self._find_root(dataset_dir, archives, download)
        self._load_files(_parse_svhn_file, [self._require_path(name) for name in checksum_by_name], usage)


def _read_number_table(path: Path, column_count: int, expected_format: str) -> np.ndarray:
    with open_decompressed_file(path) as file:
        data = file.read()
    with wrap_parse_errors(path, expected_format):
        lines = data.decode("utf-8-sig").replace(":", " ").splitlines()
        table = np.loadtxt(lines, np.float32, comments=None, ndmin=2)
        if table.shape[1] != column_count:
            raise ValueError(f"its lines have {table.shape[1]} numbers")
    return table


def _parse_usps_file(path: Path) -> tuple[np.ndarray, np.ndarray]:
    table = _read_number_table(path, 1 + 2 * 256, "lines `<label> 1:<value> ... 256:<value>`")
    pixel_indices = table[:, 1::2]
    pixel_values = table[:, 2::2]
    if (pixel_indices != np.arange(1, 257)).any() or not (np.abs(pixel_values) <= 1).all():
        raise DataError(f"{path}: expected the pixels 1 to 256 in order, each from -1 to 1")
    images = ((pixel_values + 1) / 2 * 255).astype(np.uint8).reshape(-1, 1, 16, 16)
    labels = table[:, 0].astype(np.int64) - 1
    return images, labels


_USPS_BASE_URL = "https://www.csie.ntu.edu.tw/~cjlin/libsvmtools/datasets/multiclass"
_USPS_FILES = {
    "train": ("usps", "ec16c51db3855ca6c91edd34d0e9b197"),
    "test": ("usps.t", "8ea070ee2aca1ac39742fdd1ef5ed118"),
}


class USPSDataset(_DigitCorpus):
    """Digits from envelopes. Columns: `image`, `uint8 (1, 16, 16)`; `label`. `usage` is `train`, `test` or `all`.

    Example:
        >>> USPSDataset("data/USPS").schema
        {'image': uint8<1,16,16>, 'label': int64}
    """

    layout = "USPS/ with usps and usps.t, in LIBSVM's format, plain or as .bz2"
    directory_names = ("USPS",)

    def __init__(self, dataset_dir: PathLike, usage: str | None = "train", *, download: bool = False) -> None:
        splits = resolve_splits(usage, list(_USPS_FILES))
        checksum_by_name = dict(_USPS_FILES[split] for split in splits)
        archives = [Archive(f"{_USPS_BASE_URL}/{name}.bz2", md5, name) for name, md5 in checksum_by_name.items()]
        self._find_root(dataset_dir, archives, download)
        paths = [self._require_path(name, f"{name}.bz2") for name in checksum_by_name]
        self._load_files(_parse_usps_file, paths, usage)


def _parse_semeion_file(path: Path) -> tuple[np.ndarray, np.ndarray]:
    table = _read_number_table(path, 256 + 10, "lines of 256 pixels and a one-hot label of 10 values")
    pixels = table[:, :256]
    one_hot_labels = table[:, 256:]
    is_binary = np.isin(table, (0, 1)).all(axis=1)
    has_one_label = one_hot_labels.sum(axis=1) == 1
    invalid_indices = (~(is_binary & has_one_label)).nonzero()[0]
    if len(invalid_indices):
        raise DataError(f"{path}, image {invalid_indices[0]}: expected only 0 and 1, and a one-hot label")
    images = (pixels * 255).astype(np.uint8).reshape(-1, 1, 16, 16)
    return images, one_hot_labels.argmax(axis=1)


_SEMEION_ARCHIVE = Archive(
    "http://archive.ics.uci.edu/ml/machine-learning-databases/semeion/semeion.data",
    "cb545d371d2ce14ec121470795a77432",
    "semeion.data",
)


class SemeionDataset(_DigitCorpus):
    """Digits in black and white. Columns: `image`, `uint8 (1, 16, 16)` of 0 and 255; `label`.

    Example:
        >>> SemeionDataset("data/Semeion")[0]["image"].unique()
        tensor([  0, 255], dtype=torch.uint8)
    """

    layout = "Semeion/ with semeion.data"
    directory_names = ("Semeion",)

    def __init__(self, dataset_dir: PathLike, *, download: bool = False) -> None:
        self._find_root(dataset_dir, [_SEMEION_ARCHIVE], download)
        self._load_files(_parse_semeion_file, [self._require_path("semeion.data")])
