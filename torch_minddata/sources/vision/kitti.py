"""KITTI's object detection benchmark."""

import numpy as np

from ...formats.text.listings import parse_lines
from ...storage.paths import PathLike
from ..base.column_readers import ColumnReader, RaggedArrayReader
from ..base.corpus import resolve_choice
from ..base.file_readers import ImageFileReader, validate_aligned_decode
from .class_labels import assign_class_labels
from .image_listing import ImageCorpus, remove_extension

type _Object = tuple[str, list[float]]  # the class name and the values

_VALUES_PER_OBJECT = 14
# The start and stop index of each column in an object's values.
_COLUMN_RANGES = {
    "truncated": (0, 1),
    "occluded": (1, 2),
    "alpha": (2, 3),
    "bbox": (3, 7),
    "dimensions": (7, 10),
    "location": (10, 13),
    "rotation_y": (13, 14),
}


def _parse_object_line(line: str) -> _Object:
    class_name, *values = line.split()
    if len(values) != _VALUES_PER_OBJECT:
        raise ValueError(f"it has {len(values)} numbers")
    return class_name, list(map(float, values))


def _create_object_readers(rows: list[list[_Object]], label_by_name: dict[str, int]) -> dict[str, ColumnReader]:
    labels = [[label_by_name[class_name] for class_name, _ in row] for row in rows]
    readers: dict[str, ColumnReader] = {"label": RaggedArrayReader(labels, np.int64, None, 1)}
    for column_name, (start, stop) in _COLUMN_RANGES.items():
        column_values = [[values[start:stop] for _, values in row] for row in rows]
        dtype = np.int64 if column_name == "occluded" else np.float32
        readers[column_name] = RaggedArrayReader(column_values, dtype, None, stop - start)
    return readers


class KITTIDataset(ImageCorpus):
    """Traffic. The usage `train` has the columns `image`, `label`, `truncated`, `occluded`, `alpha`, `bbox` (`(N, 4)`
    as left, top, right, bottom), `dimensions`, `location` and `rotation_y`. `test` has only `image`.

    Example:
        >>> KITTIDataset("data/Kitti").schema["location"]
        float32<*,3>
    """

    layout = (
        "Kitti/raw/ with {training,testing}/image_2/*.png and training/label_2/*.txt, or the same within "
        "data_object_image_2/ and data_object_label_2/"
    )
    directory_names = ("Kitti/raw",)
    label_column = None

    def __init__(self, dataset_dir: PathLike, usage: str | None = "train", decode: bool | None = True) -> None:
        usage = resolve_choice("usage", usage, ("train", "test"))
        root = self._find_root(dataset_dir)
        split = "training" if usage == "train" else "testing"
        image_directory = self._require_path(f"{split}/image_2", f"data_object_image_2/{split}/image_2")
        image_names = self._list_images(str(image_directory.relative_to(root)))
        label_paths = []
        file_indices = None
        object_readers = {}
        if usage == "train":
            label_directory = self._require_path("training/label_2", "data_object_label_2/training/label_2")
            stems = map(remove_extension, image_names)
            label_paths = [self._require_path(f"{label_directory}/{stem}.txt") for stem in stems]
            rows = [parse_lines(path, _parse_object_line, "a type and 14 numbers") for path in label_paths]
            file_indices = np.arange(len(rows))
            label_by_name, self.classes = assign_class_labels((name for row in rows for name, _ in row), None)
            object_readers = _create_object_readers(rows, label_by_name)
        image_reader = ImageFileReader(image_directory, image_names, validate_aligned_decode(decode))
        readers = {"image": image_reader, **object_readers}
        self._define_columns(readers, label_paths, file_indices, usage=usage, decode=decode)
