"""Corpora that have one directory of images for each class."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ...core.arguments import validate_choice
from ...core.errors import DataError
from ...storage.download import Archive
from ...storage.paths import PathLike
from ..base.column_readers import NumberReader
from ..base.corpus import resolve_choice, resolve_splits
from ..base.file_readers import DecodeArgument, ImageFileReader
from .class_labels import assign_class_labels
from .image_listing import ImageCorpus, make_empty_class_error, validate_extensions

_SPLIT_NAMES = {"train", "training", "val", "valid", "validation", "test", "testing"}


class _ClassDirectoryCorpus(ImageCorpus):
    def _index_images(
        self,
        label_by_directory: Mapping[str, int],
        decode: DecodeArgument,
        decrypt: Callable[[str], bytes] | None = None,
        **repr_arguments: Any,
    ) -> None:
        """Define the columns from the images in each directory. The rows are in the order of `label_by_directory`."""
        image_paths = []
        labels = []
        for directory, label in label_by_directory.items():
            relative_paths = self._list_images(directory)
            if not relative_paths:
                self._check_class_without_rows(directory)
            image_paths += [f"{directory}/{path}" for path in relative_paths]
            labels += [label] * len(relative_paths)
        readers = {"image": ImageFileReader(self._root, image_paths, decode, decrypt), "label": NumberReader(labels)}
        self._define_columns(readers, **repr_arguments, decode=decode)

    def _check_class_without_rows(self, directory: str) -> None:
        raise make_empty_class_error(self._root / directory)


class ImageFolderDataset(_ClassDirectoryCorpus):
    """Columns: `image`; `label`, the index of its directory in sorted order, or its value in `class_indexing`, which
    also selects the directories. Every image is a row, unless `extensions`, which are case-sensitive, select some.
    Without `class_indexing`, a directory without images and an image outside the directories are errors. `decrypt`
    takes a file's path and returns its bytes.

    Example:
        >>> ImageFolderDataset("data/pets/train").classes
        ['cat', 'dog']
    """

    layout = "a directory with one subdirectory for each class, such as cat/1.jpg; these are searched recursively"
    _is_named_corpus = False

    def __init__(
        self,
        dataset_dir: PathLike,
        extensions: Sequence[str] | None = None,
        class_indexing: Mapping[str, int] | None = None,
        decode: DecodeArgument = True,
        decrypt: Callable[[str], bytes] | None = None,
    ) -> None:
        root = self._find_root(dataset_dir)
        self._extensions = validate_extensions(extensions)
        self._has_explicit_labels = class_indexing is not None
        class_names = self._list_subdirectories()
        label_by_name, self.classes = assign_class_labels(class_names, class_indexing)
        if class_indexing is None:
            if class_names and _SPLIT_NAMES.issuperset(map(str.lower, class_names)):
                raise DataError(
                    f"{root} holds the splits {class_names}, not classes; "
                    f"pass one of them as dataset_dir, such as {root / class_names[0]}"
                )
            if root.name.lower() in _SPLIT_NAMES:
                self._check_labels_match_training_split(class_names)
            self._reject_unlabelled_images(hint="move it into one, or select the directories with class_indexing")
        self.class_to_idx = label_by_name
        label_by_directory = {name: label_by_name[name] for name in class_names if name in label_by_name}
        self._index_images(label_by_directory, decode, decrypt)

    def _check_class_without_rows(self, directory: str) -> None:
        if not self._has_explicit_labels and not self._contains_image(directory):
            hint = "it would take a label, so remove it, or state the labels with class_indexing"
            raise make_empty_class_error(self._root / directory, hint)

    def _check_labels_match_training_split(self, class_names: list[str]) -> None:
        """Raise `DataError` if a label means another class in the sibling training directory.

        A split that lacks one class would shift the labels of all later classes.
        """
        sibling_names = self._list_subdirectories("..")
        train_directory = next((name for name in sibling_names if name.lower() in ("train", "training")), None)
        if train_directory is None:
            return
        train_classes = self._list_subdirectories(f"../{train_directory}")
        for label, name in enumerate(class_names):
            if name in train_classes and train_classes.index(name) != label:
                raise DataError(
                    f"{self._root}: its classes differ from those of the sibling directory {train_directory}/, "
                    f"so {name!r} would be {label} here and {train_classes.index(name)} there; "
                    "pass class_indexing=train_dataset.class_to_idx"
                )
        for label, (name, train_name) in enumerate(zip(class_names, train_classes, strict=False)):
            if name != train_name:
                raise DataError(
                    f"{self._root}: {name!r} is not a class of the sibling directory {train_directory}/, where its "
                    f"label {label} means {train_name!r}; sort the images into the class directories of "
                    f"{train_directory}/ or, if the splits have different classes, state the labels with class_indexing"
                )


class Caltech256Dataset(_ClassDirectoryCorpus):
    """Columns: `image`; `label`, from 0.

    Example:
        >>> Caltech256Dataset("data/caltech256").classes[0]
        '001.ak47'
    """

    layout = "256_ObjectCategories/ with 001.ak47/001_0001.jpg and so on"
    directory_names = ("caltech256/256_ObjectCategories", "256_ObjectCategories")

    def __init__(self, dataset_dir: PathLike, decode: DecodeArgument = True, *, download: bool = False) -> None:
        url = "https://data.caltech.edu/records/nyy15-4j048/files/256_ObjectCategories.tar"
        archive = Archive(url, "67b4f42ca05d46448c6bb8ecd2220f6d", "257.clutter", self.directory_names[1])
        self._find_root(dataset_dir, [archive], download)
        label_by_name, self.classes = assign_class_labels(self._list_class_directories(), None)
        self._index_images(label_by_name, decode)


class OmniglotDataset(_ClassDirectoryCorpus):
    """Handwritten characters of the `background` alphabets, or else of the evaluation alphabets. Columns: `image`;
    `label`.

    Example:
        >>> OmniglotDataset("data/omniglot-py").classes[0]
        'Greek/character01'
    """

    layout = "omniglot-py/ with images_{background,evaluation}/<alphabet>/<character>/*.png"
    directory_names = ("omniglot-py",)

    def __init__(
        self,
        dataset_dir: PathLike,
        background: bool | None = True,
        decode: DecodeArgument = True,
        *,
        download: bool = False,
    ) -> None:
        if resolve_choice("background", background, (True, False)):
            image_directory = "images_background"
            checksum = "68d2efa1b9178cc56df9314c21c6e718"
        else:
            image_directory = "images_evaluation"
            checksum = "6b91aef0f799c5bb55b94e3f2daec811"
        url = f"https://raw.githubusercontent.com/brendenlake/omniglot/master/python/{image_directory}.zip"
        self._find_root(dataset_dir, [Archive(url, checksum, image_directory)], download)
        class_names = [
            f"{alphabet}/{character}"
            for alphabet in self._list_class_directories(image_directory)
            for character in self._list_class_directories(f"{image_directory}/{alphabet}")
        ]
        label_by_name, self.classes = assign_class_labels(class_names, None)
        label_by_directory = {f"{image_directory}/{name}": label for name, label in label_by_name.items()}
        self._index_images(label_by_directory, decode, background=background)


class RenderedSST2Dataset(_ClassDirectoryCorpus):
    """Images of SST-2's sentences. Columns: `image`; `label`, 1 for positive. `usage` is `train`, `val`, `test` or
    `all`.

    Example:
        >>> RenderedSST2Dataset("data/rendered-sst2", "val").classes
        ['negative', 'positive']
    """

    layout = "rendered-sst2/ with {train,valid,test}/{negative,positive}/*.png"
    directory_names = ("rendered-sst2",)

    def __init__(
        self,
        dataset_dir: PathLike,
        usage: str | None = "train",
        decode: DecodeArgument = True,
        *,
        download: bool = False,
    ) -> None:
        splits = resolve_splits(usage, ("train", "val", "test"), ("test", "train", "val"))
        url = "https://openaipublic.azureedge.net/clip/data/rendered-sst2.tgz"
        archive = Archive(url, "2384d08e9dcfa4bd55b324e610496ee5", "train", self.directory_names[0])
        self._find_root(dataset_dir, [archive], download)
        self.classes = ["negative", "positive"]
        label_by_directory = {}
        for split in splits:
            split_directory = "valid" if split == "val" else split
            for name in self._list_class_directories(split_directory):
                if name not in self.classes and self._contains_image(f"{split_directory}/{name}"):
                    raise DataError(f"{self._root / split_directory / name}: expected only the classes {self.classes}")
            for label, name in enumerate(self.classes):
                label_by_directory[f"{split_directory}/{name}"] = label
        self._index_images(label_by_directory, decode, usage=usage)


_LSUN_CLASSES = (
    "bedroom",
    "bridge",
    "church_outdoor",
    "classroom",
    "conference_room",
    "dining_room",
    "kitchen",
    "living_room",
    "restaurant",
    "tower",
)
_LSUN_DIRECTORY_SUFFIXES = {"train": "train", "valid": "val"}


class LSUNDataset(_ClassDirectoryCorpus):
    """Scenes. Columns: `image`; `label`, the index among the selected `classes` that are on disk, or 0 in `test`.
    `usage` is `train`, `valid`, `test` or `all`, which excludes `test`.

    Example:
        >>> LSUNDataset("data/LSUN", classes="tower").classes
        ['tower']
    """

    layout = (
        "LSUN/ with images in <class>_train/, <class>_val/ and test/, exported from the LMDB files by LSUN's data.py"
    )
    directory_names = ("LSUN",)

    def __init__(
        self,
        dataset_dir: PathLike,
        usage: str | None = "train",
        classes: str | Sequence[str] | None = None,
        decode: DecodeArgument = True,
    ) -> None:
        splits = resolve_splits(usage, ("train", "valid", "test"), ("train", "valid"))
        if isinstance(classes, str):
            classes = [classes]
        selected_classes = [validate_choice("classes", name, _LSUN_CLASSES) for name in classes or ()]
        self._find_root(dataset_dir)
        class_directories = self._find_class_directories(selected_classes or _LSUN_CLASSES)
        if splits == ["test"]:
            self.classes = ["test"]
            label_by_directory = {"test": 0}
        else:
            for name in selected_classes:
                self._require_path(*(f"{name}_{_LSUN_DIRECTORY_SUFFIXES[split]}" for split in splits))
            label_by_name, self.classes = assign_class_labels((name for name, _ in class_directories.values()), None)
            label_by_directory = {
                directory: label_by_name[name]
                for directory, (name, split) in class_directories.items()
                if split in splits
            }
            for directory, (name, _) in class_directories.items():
                if label_by_name[name] not in label_by_directory.values():  # it takes a label in this split too
                    self._require_class_images(directory)
        self._index_images(label_by_directory, decode, usage=usage)

    def _find_class_directories(self, class_names: Sequence[str]) -> dict[str, tuple[str, str]]:
        """Return the class name and the split of each existing directory of `class_names`."""
        candidates = {
            f"{name}_{suffix}": (name, split)
            for name in class_names
            for split, suffix in _LSUN_DIRECTORY_SUFFIXES.items()
        }
        return {
            directory: candidates[directory] for directory in self._list_subdirectories() if directory in candidates
        }
