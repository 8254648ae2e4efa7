"""WIDER FACE."""

from pathlib import Path

import numpy as np

from ...core.errors import DataError
from ...formats.text.lines import read_nonblank_lines
from ...formats.text.listings import wrap_parse_errors
from ...storage.paths import PathLike
from ..base.column_readers import ColumnReader, RaggedArrayReader
from ..base.corpus import resolve_splits
from ..base.file_readers import ImageFileReader, validate_aligned_decode
from .image_listing import ImageCorpus

_STORED_SPLIT_NAMES = {"train": "train", "valid": "val", "test": "test"}
_VALUES_PER_FACE = 10  # four for the box, then the attributes
_ATTRIBUTE_INDICES = {"blur": 4, "expression": 5, "illumination": 6, "occlusion": 8, "pose": 9, "invalid": 7}


def _read_annotations(path: Path) -> dict[str, np.ndarray]:
    """Return the faces of each image path, as an array of shape `(face_count, 10)`."""
    lines = [line for _, line in read_nonblank_lines(path)]
    faces_by_image = {}
    line_index = 0
    while line_index < len(lines):
        image_name = lines[line_index]
        with wrap_parse_errors(f"{path}, at {image_name!r:.80}", "a path, a count, and ten numbers for each face"):
            face_count = int(lines[line_index + 1])
            line_index += 2
            values = " ".join(lines[line_index : line_index + face_count]).split()
            faces = np.array(values, np.int64).reshape(face_count, _VALUES_PER_FACE)
        faces_by_image[image_name] = faces
        line_index += len(faces)
        # An image without faces may be followed by a placeholder line of zeros.
        if face_count == 0 and line_index < len(lines) and "/" not in lines[line_index]:
            line_index += 1
    return faces_by_image


def _read_faces(path: Path, image_names: list[str]) -> list[np.ndarray]:
    faces_by_image = _read_annotations(path)
    if missing_names := [name for name in image_names if name not in faces_by_image]:
        raise DataError(f"{path}: there is no entry for {missing_names[0]}")
    return [faces_by_image[name] for name in image_names]


class WIDERFaceDataset(ImageCorpus):
    """Columns: `image`; `bbox`, `(N, 4)` as x, y, w, h; and `blur`, `expression`, `illumination`, `occlusion`, `pose`
    and `invalid`, each `(N,)`. `usage` is `train`, `valid`, `all`, or `test`, which has only `image`.

    Example:
        >>> WIDERFaceDataset("data/widerface").schema["bbox"]
        int64<*,4>
    """

    layout = "widerface/ with WIDER_{train,val,test}/images/<event>/*.jpg and wider_face_split/wider_face_*_bbx_gt.txt"
    directory_names = ("widerface",)

    def __init__(self, dataset_dir: PathLike, usage: str | None = "train", decode: bool | None = True) -> None:
        splits = resolve_splits(usage, list(_STORED_SPLIT_NAMES), ("train", "valid"))
        root = self._find_root(dataset_dir)
        image_paths = []
        annotation_paths = []
        faces_per_image = []
        for split in splits:
            split_name = _STORED_SPLIT_NAMES[split]
            image_directory = f"WIDER_{split_name}/images"
            image_names = self._list_images(image_directory)
            image_paths += [f"{image_directory}/{name}" for name in image_names]
            if split != "test":
                annotation_path = self._require_path(f"wider_face_split/wider_face_{split_name}_bbx_gt.txt")
                annotation_paths.append(annotation_path)
                faces_per_image += _read_faces(annotation_path, image_names)
        image_reader = ImageFileReader(root, image_paths, validate_aligned_decode(decode))
        readers: dict[str, ColumnReader] = {"image": image_reader}
        if annotation_paths:
            readers["bbox"] = RaggedArrayReader([faces[:, :4] for faces in faces_per_image], np.int64, None, 4)
            for name, index in _ATTRIBUTE_INDICES.items():
                readers[name] = RaggedArrayReader([faces[:, index] for faces in faces_per_image], np.int64, None)
        self._define_columns(readers, annotation_paths, usage=usage, decode=decode)
