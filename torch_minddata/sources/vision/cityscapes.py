"""Cityscapes."""

import json

import torch

from ...core.schema import TEXT_FIELD
from ...storage.paths import PathLike
from ..base.corpus import resolve_choice, resolve_splits
from ..base.file_readers import FileReader, ImageFileReader, create_mask_reader, validate_aligned_decode
from .image_listing import ImageCorpus, remove_extension

# The annotation directory and the splits of each `quality_mode`.
_QUALITY_MODES = {"fine": ("gtFine", ("train", "test", "val")), "coarse": ("gtCoarse", ("train", "train_extra", "val"))}
_TARGET_SUFFIXES = {
    "instance": "instanceIds.png",
    "semantic": "labelIds.png",
    "color": "color.png",
    "polygon": "polygons.json",
}


def _minify_json(data: bytes) -> str:
    return json.dumps(json.loads(data), ensure_ascii=False, sort_keys=True, separators=(",", ":"))


class CityscapesDataset(ImageCorpus):
    """Streets. Columns: `image`; `task`, which for `instance` and `semantic` is ids `(H, W)`, for `color` an image
    and for `polygon` JSON text. The `quality_mode` `fine` has the usages `train`, `test`, `val` and `all`; `coarse`
    has `train_extra` instead of `test`.

    Example:
        >>> CityscapesDataset("data/cityscapes", task="semantic").schema["task"]
        uint8<*,*>
    """

    layout = "cityscapes/ with leftImg8bit/<usage>/<city>/*.png and {gtFine,gtCoarse}/<usage>/<city>/"
    directory_names = ("cityscapes",)

    def __init__(
        self,
        dataset_dir: PathLike,
        usage: str | None = "train",
        quality_mode: str | None = "fine",
        task: str | None = "instance",
        decode: bool | None = True,
    ) -> None:
        quality_mode = resolve_choice("quality_mode", quality_mode, _QUALITY_MODES)
        target_directory, available_splits = _QUALITY_MODES[quality_mode]
        splits = resolve_splits(usage, available_splits)
        task = resolve_choice("task", task, _TARGET_SUFFIXES)
        decode = validate_aligned_decode(decode)
        root = self._find_root(dataset_dir)
        image_paths = [f"{split}/{path}" for split in splits for path in self._list_images(f"leftImg8bit/{split}")]
        frame_names = [remove_extension(path).removesuffix("_leftImg8bit") for path in image_paths]
        target_suffix = f"{target_directory}_{_TARGET_SUFFIXES[task]}"
        target_paths = [f"{target_directory}/{frame_name}_{target_suffix}" for frame_name in frame_names]
        self._require_paths(target_paths)
        if task == "polygon":
            target_reader = FileReader(root, target_paths, _minify_json, TEXT_FIELD)
        elif task == "color":
            target_reader = ImageFileReader(root, target_paths, decode)
        else:
            mask_dtype = torch.int32 if task == "instance" else torch.uint8
            target_reader = create_mask_reader(root, target_paths, decode, mask_dtype)
        readers = {"image": ImageFileReader(root / "leftImg8bit", image_paths, decode), "task": target_reader}
        self._define_columns(readers, usage=usage, task=task)
