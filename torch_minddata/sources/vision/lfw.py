"""Labeled Faces in the Wild."""

from typing import Any

from ...formats.text.lines import read_nonblank_lines
from ...formats.text.listings import parse_lines, transpose_rows
from ...storage.paths import PathLike
from ..base.column_readers import ColumnReader, NumberReader
from ..base.corpus import Corpus, resolve_choice, resolve_splits
from ..base.file_readers import DecodeArgument, ImageFileReader

_IMAGE_DIRECTORIES = {"funneled": "lfw_funneled", "original": "lfw", "deepfunneled": "lfw-deepfunneled"}
_LISTING_SUFFIXES = {"train": "DevTrain", "test": "DevTest", "10fold": ""}


def _format_image_path(person: str, image_number: str | int) -> str:
    return f"{person}/{person}_{int(image_number):04}.jpg"


def _parse_pair_line(line: str) -> tuple[str, str, int]:
    """Return the paths of two images, and the label 1 if they show the same person, or else 0."""
    fields = line.split()
    if len(fields) == 3:
        person, first_number, second_number = fields
        return _format_image_path(person, first_number), _format_image_path(person, second_number), 1
    first_person, first_number, second_person, second_number = fields
    return _format_image_path(first_person, first_number), _format_image_path(second_person, second_number), 0


class LFWDataset(Corpus):
    """Faces. The `task` `people` has the columns `image` and `label`; `pairs` has `image1`, `image2` and `label`, 1 for
    the same person. `usage` is `train`, `test`, `10fold` or `all`; `image_set` is `funneled`, `original` or
    `deepfunneled`.

    Example:
        >>> list(LFWDataset("data/lfw-py", "pairs")[0])
        ['image1', 'image2', 'label']
    """

    layout = "lfw-py/ with lfw_funneled/<name>/<name>_0001.jpg, lfw-names.txt and {people,pairs}{,DevTrain,DevTest}.txt"
    directory_names = ("lfw-py",)

    def __init__(
        self,
        dataset_dir: PathLike,
        task: str | None = "people",
        usage: str | None = "train",
        image_set: str | None = "funneled",
        decode: DecodeArgument = True,
    ) -> None:
        task = resolve_choice("task", task, ("people", "pairs"))
        splits = resolve_splits(usage, list(_LISTING_SUFFIXES), ("train", "test"))
        self._find_root(dataset_dir)
        image_set = resolve_choice("image_set", image_set, _IMAGE_DIRECTORIES)
        image_directory = self._require_path(_IMAGE_DIRECTORIES[image_set])
        listing_paths = [self._require_path(f"{task}{_LISTING_SUFFIXES[split]}.txt") for split in splits]
        rows: list[tuple[Any, ...]] = []
        if task == "pairs":
            image_column_names = ["image1", "image2"]
            self.classes = ["different", "same"]
            for path in listing_paths:
                rows += parse_lines(path, _parse_pair_line, "one name or two, with numbers", skip=1)
        else:
            image_column_names = ["image"]
            class_names_path = self._require_path("lfw-names.txt")
            self.classes = [line.split()[0] for _, line in read_nonblank_lines(class_names_path)]
            for path in listing_paths:
                for person_rows in parse_lines(path, self._parse_person_line, "a name and a count"):
                    rows += person_rows
            listing_paths.append(class_names_path)
        *paths_per_column, labels = transpose_rows(rows, len(image_column_names) + 1)
        readers: dict[str, ColumnReader] = {
            name: ImageFileReader(image_directory, image_paths, decode)
            for name, image_paths in zip(image_column_names, paths_per_column, strict=True)
        }
        readers["label"] = NumberReader(labels)
        self._define_columns(readers, listing_paths, task=task, usage=usage, decode=decode)

    def _parse_person_line(self, line: str) -> list[tuple[str, int]]:
        """Return the path and the label of each image of one person."""
        if line.strip().isdecimal():  # a header, which gives the size of the block that follows
            return []
        person, image_count = line.split()
        image_numbers = range(1, int(image_count) + 1)
        return [(_format_image_path(person, number), self.class_to_idx[person]) for number in image_numbers]
