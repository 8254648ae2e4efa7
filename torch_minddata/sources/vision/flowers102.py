"""Oxford Flowers 102."""

from pathlib import Path

import numpy as np

from ...core.arrays import IndexArray
from ...core.errors import DataError
from ...formats.matlab import load_variables
from ...storage.download import Archive
from ...storage.paths import PathLike
from ..base.column_readers import ColumnReader, NumberReader
from ..base.corpus import Corpus, resolve_choice, resolve_splits
from ..base.file_readers import DecodeArgument, ImageFileReader, validate_aligned_decode

_BASE_URL = "https://www.robots.ox.ac.uk/~vgg/data/flowers/102"
_ARCHIVES = (
    Archive(f"{_BASE_URL}/102flowers.tgz", "52808999861908f626f3c1f4e79d11fa", "jpg"),
    Archive(f"{_BASE_URL}/imagelabels.mat", "e0620be6f572b9609742df49c70aed4d", "imagelabels.mat"),
    Archive(f"{_BASE_URL}/setid.mat", "a5357ecc9cb78c4bef273ce3793fc85c", "setid.mat"),
)
_SPLIT_VARIABLES = {"train": "trnid", "test": "tstid", "valid": "valid"}  # in setid.mat


def _read_ids_and_labels(splits_path: Path, labels_path: Path, splits: list[str]) -> tuple[IndexArray, IndexArray]:
    """Return the one-based id and the zero-based label of each image in `splits`."""
    ids_per_split = load_variables(splits_path, *(_SPLIT_VARIABLES[split] for split in splits))
    image_ids = np.concatenate(ids_per_split, axis=None).astype(np.int64)
    [stored_labels] = load_variables(labels_path, "labels")
    labels = stored_labels.ravel().astype(np.int64) - 1
    if ((image_ids < 1) | (image_ids > len(labels))).any():
        raise DataError(
            f"{splits_path}: an image id is out of range for the {len(labels)} labels in {labels_path.name}"
        )
    return image_ids, labels[image_ids - 1]


class Flowers102Dataset(Corpus):
    """Flowers. Columns: `image`; for the `task` `Segmentation`, an image `segmentation`; `label`, from 0. `usage` is
    `train`, `valid`, `test` or `all`. Extra: `matlab`.

    Example:
        >>> list(Flowers102Dataset("data/flowers-102", "Segmentation")[0])
        ['image', 'segmentation', 'label']
    """

    layout = "flowers-102/ with setid.mat, imagelabels.mat, jpg/image_00001.jpg and, from 102segmentations.tgz, segmim/"
    directory_names = ("flowers-102",)

    def __init__(
        self,
        dataset_dir: PathLike,
        task: str | None = "Classification",
        usage: str | None = "train",
        decode: DecodeArgument = True,
        *,
        download: bool = False,
    ) -> None:
        task = resolve_choice("task", task, ("Classification", "Segmentation"))
        splits = resolve_splits(usage, list(_SPLIT_VARIABLES))
        root = self._find_root(dataset_dir, _ARCHIVES, download)
        splits_path = self._require_path("setid.mat")
        labels_path = self._require_path("imagelabels.mat")
        image_ids, labels = _read_ids_and_labels(splits_path, labels_path, splits)
        path_prefixes = {"image": "jpg/image"}
        if task == "Segmentation":
            path_prefixes["segmentation"] = "segmim/segmim"
            decode = validate_aligned_decode(decode)
        readers: dict[str, ColumnReader] = {
            name: ImageFileReader(root, [f"{prefix}_{image_id:05}.jpg" for image_id in image_ids], decode)
            for name, prefix in path_prefixes.items()
        }
        readers["label"] = NumberReader(labels)
        self._define_columns(readers, [splits_path, labels_path], task=task, usage=usage, decode=decode)
        self.classes = [str(class_id) for class_id in range(1, 103)]
