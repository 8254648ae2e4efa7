"""The Semantic Boundaries Dataset."""

from functools import partial

import numpy as np
import torch

from ...formats.matlab import load_variables
from ...formats.text.lines import read_nonblank_lines
from ...storage.paths import PathLike
from ..base.column_readers import make_field
from ..base.corpus import Corpus, resolve_choice, resolve_splits
from ..base.file_readers import FileReader, ImageFileReader, validate_aligned_decode

_TARGET_SHAPES = {"Boundaries": (20, None, None), "Segmentation": (None, None)}


def _parse_ground_truth(task: str, data: bytes) -> torch.Tensor:
    [ground_truth] = load_variables(data, "GTcls")
    target = ground_truth[0, 0][task]
    if task == "Boundaries":  # one sparse matrix for each class
        target = [matrix.toarray() for matrix in target.ravel()]
    return torch.from_numpy(np.ascontiguousarray(target, np.uint8))


class SBDataset(Corpus):
    """Semantic boundaries. Columns: `image`; `task`, which for `Boundaries` is `uint8 (20, H, W)` and for
    `Segmentation` the class ids `(H, W)`. `usage` is `train`, `val`, `train_noval` or `all`. Extra: `matlab`.

    Example:
        >>> SBDataset("data/SBD", "Segmentation").schema["task"]
        uint8<*,*>
    """

    layout = "SBD/ with train.txt, val.txt, img/<id>.jpg and cls/<id>.mat, from benchmark.tgz"
    directory_names = ("SBD", "benchmark_RELEASE/dataset")

    def __init__(
        self,
        dataset_dir: PathLike,
        task: str | None = "Boundaries",
        usage: str | None = "train",
        decode: bool | None = True,
    ) -> None:
        task = resolve_choice("task", task, tuple(_TARGET_SHAPES))
        splits = resolve_splits(usage, ("train", "val", "train_noval"), ("train", "val"))
        root = self._find_root(dataset_dir)
        listing_paths = [self._require_path(f"{split}.txt") for split in splits]
        image_ids = [line for path in listing_paths for _, line in read_nonblank_lines(path)]
        image_paths = [f"img/{image_id}.jpg" for image_id in image_ids]
        target_paths = [f"cls/{image_id}.mat" for image_id in image_ids]
        target_field = make_field(torch.uint8, *_TARGET_SHAPES[task])
        readers = {
            "image": ImageFileReader(root, image_paths, validate_aligned_decode(decode)),
            "task": FileReader(root, target_paths, partial(_parse_ground_truth, task), target_field),
        }
        self._define_columns(readers, listing_paths, task=task, usage=usage, decode=decode)
