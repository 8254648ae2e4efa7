"""PASCAL VOC."""

import posixpath
import re
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ...columns.annotated_images import UNKNOWN_SIZE, ImageSize
from ...core.arrays import IndexArray
from ...core.errors import DataError
from ...formats.image.png import HEADER_BYTES, parse_png
from ...formats.text.lines import read_nonblank_lines
from ...formats.text.listings import wrap_parse_errors
from ...formats.text.xml_file import read_xml
from ...storage.files import open_unbuffered_file
from ...storage.paths import PathLike, is_directory, path_exists
from ..base.column_readers import ColumnReader, RaggedArrayReader, TextReader
from ..base.corpus import Corpus, resolve_choice
from ..base.file_readers import (
    AnnotatedSizeReader,
    DecodeArgument,
    FileReader,
    ImageFileReader,
    StoredSizeReader,
    create_mask_reader,
    parse_annotated_size,
    validate_aligned_decode,
)
from .class_labels import assign_class_labels

# A line of a per-class image list. The flag is 1 if the class is present, 0 if all its objects are difficult, else -1.
_FLAGGED_LINE = re.compile(r"(?P<image_id>.*\S)\s+(?P<flag>-1|0|1)")
_IMAGE_EXTENSIONS = (".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp")


class _Object(NamedTuple):
    name: str
    box: tuple[float, ...]
    difficult: int
    truncated: int


class _Annotation(NamedTuple):
    file_name: str
    size: ImageSize
    objects: list[_Object]


def _parse_flag(element: Any, tag: str) -> int:
    """Return the integer in the child `tag` of `element`, or 0 if that is missing or blank."""
    text = (element.findtext(tag) or "").strip()
    return int(text) if text else 0


def _parse_object(element: Any) -> _Object:
    """Parse an `<object>` element. A missing child raises `AttributeError` or `TypeError`."""
    box = element.find("bndbox")
    left, top, right, bottom = (float(box.findtext(tag)) for tag in ("xmin", "ymin", "xmax", "ymax"))
    return _Object(
        name=element.findtext("name").strip(),
        box=(left, top, right - left, bottom - top),
        difficult=_parse_flag(element, "difficult"),
        truncated=_parse_flag(element, "truncated"),
    )


def _read_annotation(path: Path) -> _Annotation:
    root = read_xml(path)
    with wrap_parse_errors(path, "numbers in <size>"):
        size = parse_annotated_size(*(root.findtext(f"size/{tag}", "").strip() for tag in ("height", "width")))
    with wrap_parse_errors(path, "objects with a name and a bndbox"):
        objects = [_parse_object(element) for element in root.iterfind("object")]
    return _Annotation(root.findtext("filename", "").strip(), size, objects)


def _read_mask_sizes(mask_reader: FileReader, indices: IndexArray) -> list[ImageSize]:
    sizes = []
    for index in indices.tolist():
        with open_unbuffered_file(mask_reader.locate(index)) as file:
            png = parse_png(memoryview(file.read(HEADER_BYTES)))
        sizes.append((png.height, png.width) if png else UNKNOWN_SIZE)
    return sizes


def _create_object_readers(rows: list[list[_Object]], label_by_name: dict[str, int]) -> dict[str, ColumnReader]:
    return {
        "bbox": RaggedArrayReader([[obj.box for obj in row] for row in rows], np.float32, None, 4),
        "label": RaggedArrayReader([[label_by_name[obj.name] for obj in row] for row in rows], np.int64, None, 1),
        "difficult": RaggedArrayReader([[obj.difficult for obj in row] for row in rows], np.int64, None, 1),
        "truncate": RaggedArrayReader([[obj.truncated for obj in row] for row in rows], np.int64, None, 1),
    }


class VOCDataset(Corpus):
    """The `task` `Segmentation` has the columns `image` and `target`, the class ids `(H, W)` with 255 for void.
    `Detection` has `image`, `bbox` (`(N, 4)` as x, y, w, h), `label`, `difficult` and `truncate`, with the classes
    numbered over all of `Annotations/` or by `class_indexing`. `usage` names an image set, such as `train` or `val`;
    a per-class one such as `cat_train` gives the images that contain the class.

    Example:
        >>> VOCDataset("data/VOCdevkit/VOC2012", "Detection").classes
        ['cat', 'dog']
    """

    layout = "VOCdevkit/VOC2012/ with JPEGImages/, Annotations/, SegmentationClass/ and ImageSets/{Main,Segmentation}/"
    directory_names = (
        "VOCdevkit/VOC2012",
        "TrainVal/VOCdevkit/VOC2011",
        *(f"VOCdevkit/VOC{year}" for year in range(2011, 2006, -1)),
    )
    label_column = None

    def __init__(
        self,
        dataset_dir: PathLike,
        task: str | None = "Segmentation",
        usage: str | None = "train",
        class_indexing: Mapping[str, int] | None = None,
        decode: DecodeArgument = True,
        extra_metadata: bool | None = False,
        decrypt: Callable[[str], bytes] | None = None,
    ) -> None:
        task = resolve_choice("task", task, ("Segmentation", "Detection"))
        root = self._find_root(dataset_dir)
        if class_indexing is not None and task != "Detection":
            raise ValueError('class_indexing is for task="Detection"')
        image_set_directory = "Main" if task == "Detection" else "Segmentation"
        listing_path = self._require_path(f"ImageSets/{image_set_directory}/{usage or 'train'}.txt")
        image_ids = self._read_image_ids(listing_path)
        decode_argument = validate_aligned_decode(decode)
        read_sizes: AnnotatedSizeReader
        parsed_paths = [listing_path]
        file_indices_by_row = None
        if task == "Detection":
            annotation_paths = self._find_annotation_files(image_ids, include_unlisted=class_indexing is None)
            annotations = {image_id: _read_annotation(path) for image_id, path in annotation_paths.items()}
            image_ids, target_readers = self._load_detections(image_ids, annotations, class_indexing)
            annotated_names = [annotations[image_id].file_name for image_id in image_ids]
            read_sizes = StoredSizeReader([annotations[image_id].size for image_id in image_ids])
            # A row depends on the listing, which has the index 0 in `parsed_paths`, and on its annotation file.
            parsed_paths += annotation_paths.values()
            file_index_by_id = {image_id: index for index, image_id in enumerate(annotation_paths, 1)}
            file_indices_by_row = [(0, file_index_by_id[image_id]) for image_id in image_ids]
        else:
            mask_paths = [f"SegmentationClass/{image_id}.png" for image_id in image_ids]
            mask_reader = create_mask_reader(root, mask_paths, decode_argument)
            target_readers = {"target": mask_reader}
            annotated_names = [""] * len(image_ids)
            read_sizes = partial(_read_mask_sizes, mask_reader)
        image_paths = [f"JPEGImages/{name}" for name in self._find_image_names(image_ids, annotated_names)]
        image_reader = ImageFileReader(root, image_paths, decode_argument, decrypt, read_sizes)
        readers = {"image": image_reader, **target_readers}
        if extra_metadata:
            readers["_meta-filename"] = TextReader(image_ids)
        self._define_columns(readers, parsed_paths, file_indices_by_row, task=task, usage=usage, decode=decode)

    def _list_root_candidates(self, given: Path) -> list[Path]:
        """Return the directory of one year. Of several, that is 2012's, which is torchvision's default too."""
        directories = list(dict.fromkeys(filter(is_directory, super()._list_root_candidates(given))))
        if len(directories) > 1 and directories[0].name != "VOC2012":
            raise ValueError(f"dataset_dir holds {' and '.join(map(str, directories))}; give one of them")
        return directories[:1]

    def _read_image_ids(self, listing_path: Path) -> list[str]:
        lines = [line.strip() for _, line in read_nonblank_lines(listing_path)]
        matches = [match for line in lines if (match := _FLAGGED_LINE.fullmatch(line))]
        # An id may itself end like a flag, as in "photo 1".
        if not matches or len(matches) < len(lines) or path_exists(self._root / f"Annotations/{lines[0]}.xml"):
            return lines
        return [match["image_id"] for match in matches if match["flag"] != "-1"]

    def _find_image_names(self, image_ids: list[str], annotated_names: list[str]) -> list[str]:
        """Return the file in JPEGImages/ of each id. `annotated_names` are the texts of `<filename>`.

        A file that is named after the id has priority, because `<filename>` is stale in a set whose files were renamed.
        """
        file_names = set(self._list_files("JPEGImages"))
        names_by_id: dict[str, list[str]] = {}
        for name in sorted(file_names):
            stem, extension = posixpath.splitext(name)
            if extension.lower() in _IMAGE_EXTENSIONS:
                names_by_id.setdefault(stem, []).append(name)

        def find_image_name(image_id: str, annotated_name: str) -> str:
            candidates = names_by_id.get(image_id, [])
            default_name = f"{image_id}.jpg"
            if not candidates:
                return annotated_name if annotated_name in file_names and "/" not in image_id else default_name
            for name in (annotated_name, default_name):
                if name in candidates:
                    return name
            if len(candidates) > 1:
                raise DataError(f"{self._root}/JPEGImages: the id {image_id!r} has the images {candidates}; keep one")
            return candidates[0]

        return list(map(find_image_name, image_ids, annotated_names, strict=True))

    def _find_annotation_files(self, image_ids: list[str], include_unlisted: bool) -> dict[str, Path]:
        """Return the annotation path of each of `image_ids`, and with `include_unlisted` of every other image."""
        if include_unlisted:
            image_ids = image_ids + [name.removesuffix(".xml") for name in self._list_files("Annotations", ".xml")]
        return {image_id: self._require_path(f"Annotations/{image_id}.xml") for image_id in dict.fromkeys(image_ids)}

    def _load_detections(
        self, image_ids: list[str], annotations: dict[str, _Annotation], class_indexing: Mapping[str, int] | None
    ) -> tuple[list[str], dict[str, ColumnReader]]:
        """Set the classes, and return the image ids of the rows and the readers of their objects.

        `class_indexing` drops the objects of other classes, and the images that then have no object.
        """
        objects_by_id = {image_id: annotation.objects for image_id, annotation in annotations.items()}
        class_names = (obj.name for objects in objects_by_id.values() for obj in objects)
        label_by_name, self.classes = assign_class_labels(class_names, class_indexing)
        self.class_to_idx = label_by_name
        selected_objects = {
            image_id: [obj for obj in objects_by_id[image_id] if obj.name in label_by_name] for image_id in image_ids
        }
        if class_indexing is not None:
            image_ids = [image_id for image_id in image_ids if selected_objects[image_id]]
        rows = [selected_objects[image_id] for image_id in image_ids]
        return image_ids, _create_object_readers(rows, label_by_name)
