"""COCO."""

import math
import posixpath
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from ...core.arguments import validate_choice, validate_integer
from ...core.errors import DataError
from ...formats.text.listings import read_json, wrap_parse_errors
from ...storage.paths import PathLike, require_path, to_absolute_path
from ..base.column_readers import ColumnReader, RaggedArrayReader, TextListReader, TextReader
from ..base.corpus import Corpus, resolve_choice
from ..base.file_readers import (
    DecodeArgument,
    ImageFileReader,
    StoredSizeReader,
    parse_annotated_size,
    validate_aligned_decode,
)

type _Annotation = dict[str, Any]
type _AnnotationRows = list[list[_Annotation]]  # the annotations of each image

_MAX_CATEGORY_ID = 1 << 24  # `classes` has an entry for each smaller id

# In compressed run-length encoding (RLE), a character minus "0" holds five bits of a number, least significant first.
_RLE_FIRST_CHARACTER = ord("0")
_RLE_VALUE_BITS = 5
_RLE_VALUE_MASK = 0b011111
_RLE_SIGN_BIT = 0b010000  # in the last character of a number
_RLE_CONTINUATION_BIT = 0b100000


def _create_integer_reader(rows: _AnnotationRows, key: str, default: int | None = None) -> ColumnReader:
    if default is None:
        values = [[annotation[key] for annotation in row] for row in rows]
    else:
        values = [[annotation.get(key, default) for annotation in row] for row in rows]
    return RaggedArrayReader(values, np.int64, None, 1)


def _validate_box(box: list[Any]) -> list[Any]:
    if None in box or not math.isfinite(sum(map(float, box))):
        raise ValueError(f"a bbox is {box}")
    return box


def _create_detection_readers(rows: _AnnotationRows) -> dict[str, ColumnReader]:
    boxes = [[_validate_box(annotation["bbox"]) for annotation in row] for row in rows]
    return {
        "bbox": RaggedArrayReader(boxes, np.float32, None, 4),
        "category_id": _create_integer_reader(rows, "category_id"),
        "iscrowd": _create_integer_reader(rows, "iscrowd", default=0),
    }


def _create_panoptic_readers(rows: _AnnotationRows) -> dict[str, ColumnReader]:
    return {**_create_detection_readers(rows), "area": _create_integer_reader(rows, "area")}


def _decode_run_lengths(counts: str | list[int]) -> list[int]:
    """Return the run lengths of an RLE mask. A list is already uncompressed."""
    if not isinstance(counts, str):
        return counts
    run_lengths: list[int] = []
    value = shift = 0
    for character in counts:
        code = ord(character) - _RLE_FIRST_CHARACTER
        value |= (code & _RLE_VALUE_MASK) << shift
        shift += _RLE_VALUE_BITS
        if code & _RLE_CONTINUATION_BIT:
            continue
        if code & _RLE_SIGN_BIT:
            value -= 1 << shift
        if len(run_lengths) > 2:  # from the fourth on, a number is stored as its difference from the one two before it
            value += run_lengths[-2]
        run_lengths.append(value)
        value = shift = 0
    return run_lengths


def _stack_segmentations(annotations: list[_Annotation]) -> np.ndarray:
    """Return one array row for each polygon and for the run lengths of each RLE mask, padded with -1."""
    sequences = []
    for annotation in annotations:
        segmentation = annotation["segmentation"]
        if isinstance(segmentation, dict):
            sequences.append(_decode_run_lengths(segmentation["counts"]))
        else:
            sequences.extend(segmentation)
    max_length = max(map(len, sequences), default=0)
    padded = np.full((len(sequences), max_length), -1, np.float32)
    for padded_row, sequence in zip(padded, sequences, strict=True):
        padded_row[: len(sequence)] = sequence
    return padded


def _create_stuff_readers(rows: _AnnotationRows) -> dict[str, ColumnReader]:
    return {
        "segmentation": RaggedArrayReader([_stack_segmentations(row) for row in rows], np.float32, None, None),
        "iscrowd": _create_integer_reader(rows, "iscrowd", default=0),
    }


def _create_keypoint_readers(rows: _AnnotationRows) -> dict[str, ColumnReader]:
    keypoints = [[annotation["keypoints"] for annotation in row] for row in rows]
    values_per_annotation = next((len(row[0]) for row in keypoints if row), 0)
    return {
        "keypoints": RaggedArrayReader(keypoints, np.float32, None, values_per_annotation),
        "num_keypoints": _create_integer_reader(rows, "num_keypoints"),
    }


def _create_caption_readers(rows: _AnnotationRows) -> dict[str, ColumnReader]:
    return {"captions": TextListReader([[annotation["caption"] for annotation in row] for row in rows])}


_READER_FACTORIES = {
    "Detection": _create_detection_readers,
    "Stuff": _create_stuff_readers,
    "Panoptic": _create_panoptic_readers,
    "Keypoint": _create_keypoint_readers,
    "Captioning": _create_caption_readers,
}


def _group_annotations(document: dict[str, Any], task: str, path: Path) -> _AnnotationRows:
    """Return the annotations of each image."""
    annotations_by_id: dict[Any, list[_Annotation]] = {}
    for image in document["images"]:
        if image["id"] in annotations_by_id:
            file_names = [other["file_name"] for other in document["images"] if other["id"] == image["id"]]
            raise DataError(
                f"{path}: the images {file_names[0]!r} and {file_names[1]!r} have the same id {image['id']!r}, so "
                "their annotations cannot be told apart; give each image its own id"
            )
        annotations_by_id[image["id"]] = []
    for annotation in document.get("annotations", ()):  # the image_info files of the test splits have none
        image_id = annotation["image_id"]
        if image_id not in annotations_by_id:
            raise DataError(f"{path}: an annotation has the image_id {image_id!r}, which no image has")
        annotations_by_id[image_id] += annotation["segments_info"] if task == "Panoptic" else [annotation]
    return list(annotations_by_id.values())


def _index_categories(categories: list[dict[str, Any]], path: Path) -> tuple[dict[str, int], list[str]]:
    """Return the id of each name, and the name of each id. A name that several categories share has the last id."""
    name_by_id: dict[int, str] = {}
    for category in categories:
        name = name_by_id.setdefault(category["id"], category["name"])
        if name != category["name"]:
            raise DataError(
                f"{path}: the categories {name!r} and {category['name']!r} have the same id {category['id']!r}"
            )
    classes: list[str] = []
    for category_id, name in name_by_id.items():
        validate_integer(f"the id of the category {name!r}", category_id, 0, _MAX_CATEGORY_ID)
        classes += [""] * (category_id + 1 - len(classes))
        classes[category_id] = name
    return {name: category_id for category_id, name in name_by_id.items()}, classes


def _check_category_ids(categories: list[dict[str, Any]], rows: _AnnotationRows, path: Path) -> None:
    known_ids = {category["id"] for category in categories}
    used_ids = {annotation["category_id"] for row in rows for annotation in row}
    if unknown_ids := used_ids - known_ids:
        raise DataError(f"{path}: an annotation has the category_id {min(unknown_ids)!r}, which no category has")


class CocoDataset(Corpus):
    """Columns: `image`, and for the `task` `Detection` `bbox` (`(N, 4)` as x, y, w, h), `category_id` and `iscrowd`;
    `Panoptic` adds `area`; `Stuff` has `segmentation` and `iscrowd`; `Keypoint` has `keypoints` and `num_keypoints`;
    `Captioning` has `captions`. `extra_metadata` adds `_meta-filename`, the file name without its extension.
    `keep_empty=False` drops the images without annotations.

    Example:
        >>> CocoDataset("data/coco/images", "data/coco/instances.json").schema["bbox"]
        float32<*,4>
    """

    layout = "a directory of images, such as train2017/, and an annotation_file, such as instances_train2017.json"
    label_column = None

    def __init__(
        self,
        dataset_dir: PathLike,
        annotation_file: PathLike,
        task: str | None = "Detection",
        decode: DecodeArgument = True,
        extra_metadata: bool | None = False,
        decrypt: Callable[[str], bytes] | None = None,
        keep_empty: bool = True,
    ) -> None:
        validate_choice("keep_empty", keep_empty, (True, False))
        task = resolve_choice("task", task, _READER_FACTORIES)
        root = self._find_root(dataset_dir)
        annotation_path = require_path(to_absolute_path("annotation_file", annotation_file), self.layout)
        document = read_json(annotation_path)
        with wrap_parse_errors(annotation_path, f"COCO's annotations for the task {task}"):
            images = document["images"]
            rows = _group_annotations(document, task, annotation_path)
            if not keep_empty:
                images = [image for image, row in zip(images, rows, strict=True) if row]
                rows = [row for row in rows if row]
            file_names = [image["file_name"].replace("\\", "/") for image in images]
            sizes = StoredSizeReader(
                [parse_annotated_size(image.get("height"), image.get("width")) for image in images]
            )
            if task in ("Detection", "Panoptic"):
                self.class_to_idx, self.classes = _index_categories(document["categories"], annotation_path)
                _check_category_ids(document["categories"], rows, annotation_path)
            annotation_readers = _READER_FACTORIES[task](rows)
        self._require_paths(file_names[:1])
        image_decode = decode if task == "Captioning" else validate_aligned_decode(decode)
        readers = {"image": ImageFileReader(root, file_names, image_decode, decrypt, sizes), **annotation_readers}
        if extra_metadata:
            readers["_meta-filename"] = TextReader([posixpath.splitext(name)[0] for name in file_names])
        self._define_columns(
            readers, [annotation_path], task=task, decode=decode, keep_empty=None if keep_empty else False
        )
