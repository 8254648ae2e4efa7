"""Caltech 101."""

import numpy as np
import torch

from ...core.arrays import as_tensor
from ...formats.matlab import load_variables
from ...storage.paths import PathLike
from ..base.column_readers import ColumnReader, NumberReader, make_field
from ..base.corpus import resolve_choice
from ..base.file_readers import DecodeArgument, FileReader, ImageFileReader, validate_aligned_decode
from .image_listing import ImageCorpus, make_empty_class_error, remove_extension

_IMAGE_DIRECTORY = "101_ObjectCategories"
# The classes whose annotation directory is not named after the class.
_ANNOTATION_DIRECTORIES = {
    "Faces": "Faces_2",
    "Faces_easy": "Faces_3",
    "Motorbikes": "Motorbikes_16",
    "airplanes": "Airplanes_Side_2",
}


def _get_annotation_path(class_name: str, image_name: str) -> str:
    directory = _ANNOTATION_DIRECTORIES.get(class_name, class_name)
    number_suffix = remove_extension(image_name).removeprefix("image")
    return f"Annotations/{directory}/annotation{number_suffix}.mat"


def _parse_contour(data: bytes) -> torch.Tensor:
    [contour] = load_variables(data, "obj_contour")
    return as_tensor(np.ascontiguousarray(contour, np.float64))


class Caltech101Dataset(ImageCorpus):
    """Objects. Columns: `image`, then by `target_type` its `category`, its `annotation` (a contour, `float64 (2, K)`;
    extra: `matlab`) or `all`.

    Example:
        >>> list(Caltech101Dataset("data/caltech101", "all")[0])
        ['image', 'category', 'annotation']
    """

    layout = "caltech101/ with 101_ObjectCategories/<class>/image_0001.jpg and Annotations/<class>/annotation_0001.mat"
    directory_names = ("caltech101",)
    label_column = "category"

    def __init__(
        self, dataset_dir: PathLike, target_type: str | None = "category", decode: DecodeArgument = True
    ) -> None:
        target_type = resolve_choice("target_type", target_type, ("category", "annotation", "all"))
        self._find_root(dataset_dir)
        # caltech-101.zip extracts to caltech-101/, which contains the archives of the images and the annotations.
        root = self._root = self._require_path(_IMAGE_DIRECTORY, f"caltech-101/{_IMAGE_DIRECTORY}").parent
        self.classes = [name for name in self._list_class_directories(_IMAGE_DIRECTORY) if name != "BACKGROUND_Google"]
        rows = []
        for class_name in self.classes:
            image_names = self._list_images(f"{_IMAGE_DIRECTORY}/{class_name}")
            if not image_names:
                raise make_empty_class_error(root / _IMAGE_DIRECTORY / class_name)
            rows += [(class_name, image_name) for image_name in image_names]
        image_paths = [f"{_IMAGE_DIRECTORY}/{class_name}/{image_name}" for class_name, image_name in rows]
        image_decode = decode if target_type == "category" else validate_aligned_decode(decode)
        readers: dict[str, ColumnReader] = {"image": ImageFileReader(root, image_paths, image_decode)}
        if target_type != "annotation":
            readers["category"] = NumberReader([self.class_to_idx[class_name] for class_name, _ in rows])
        if target_type != "category":
            annotation_paths = [_get_annotation_path(class_name, image_name) for class_name, image_name in rows]
            self._require_paths(annotation_paths)
            contour_field = make_field(torch.float64, 2, None)
            readers["annotation"] = FileReader(root, annotation_paths, _parse_contour, contour_field)
        self._define_columns(readers, target_type=target_type, decode=decode)
