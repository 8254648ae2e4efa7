"""SUN397: photographs of 397 scene categories."""

from pathlib import Path

from ...core.arguments import validate_integer
from ...core.errors import DataError
from ...formats.text.lines import read_nonblank_lines
from ...storage.paths import (
    PathLike,
    list_directory,
    make_missing_path_error,
    path_exists,
    require_path,
    resolve_path,
    to_absolute_path,
)
from ..base.column_readers import NumberReader
from ..base.corpus import Corpus, resolve_choice
from ..base.file_readers import DecodeArgument, ImageFileReader
from .image_listing import is_image_file, make_empty_class_error

_LAYOUT = (
    "SUN397/ with ClassName.txt and a directory for each line, such as a/abbey/sun_*.jpg, from a copy of "
    "SUN397.tar.gz (MD5 8ca2778205c41d23104230ba66911c7a), which its publisher no longer hosts"
)
_PARTITIONS_LAYOUT = (
    "Training_01.txt to Testing_10.txt, from Partitions.zip, in partitions_dir, or else in or beside SUN397/, "
    "directly or in a subdirectory Partitions/"
)
_PARTITION_PREFIXES = {"train": "Training", "test": "Testing"}


class SUN397Dataset(Corpus):
    """Columns: `image`; `label`, the zero-based index of its class in `ClassName.txt`. Rows are sorted by path.

    Args:
        dataset_dir: The directory `SUN397`, or its parent.
        decode: `True` for `uint8 (3, H, W)`, `False` for the file's bytes, or a decoder from `tmd.vision`.
        usage: `"all"` (the default), or `"train"` or `"test"` of an official partition.
        partition: The number of that partition, 1 to 10.
        partitions_dir: The directory of the partition files, if they are not in the corpus directory or its parent.

    Example:
        >>> from torch_minddata.vision import DecodeResize
        >>> data = SUN397Dataset("data/SUN397", usage="test", decode=DecodeResize(256, center_crop=224))
        >>> data[0]["image"].shape, data.classes[0]
        (torch.Size([3, 224, 224]), 'abbey')
    """

    layout = _LAYOUT
    directory_names = ("SUN397",)

    def __init__(
        self,
        dataset_dir: PathLike,
        decode: DecodeArgument = True,
        *,
        usage: str | None = "all",
        partition: int = 1,
        partitions_dir: PathLike | None = None,
    ) -> None:
        usage = resolve_choice("usage", usage, ("all", *_PARTITION_PREFIXES))
        partition = validate_integer("partition", partition, 1, 10)
        root = self._find_root(dataset_dir)
        class_names_path = require_path(root / "ClassName.txt", _LAYOUT)
        listing_paths = [class_names_path]
        label_by_directory = _read_class_directories(class_names_path)
        names_by_directory = {
            directory: _list_image_names(root / directory) for directory in sorted(label_by_directory)
        }
        if usage != "all":
            partition_name = f"{_PARTITION_PREFIXES[usage]}_{partition:02}.txt"
            partition_path = _find_partition_file(root, partition_name, partitions_dir)
            listing_paths.append(partition_path)
            names_by_directory = _select_partition(partition_path, root, names_by_directory)
        image_paths = [f"{directory}/{name}" for directory, names in names_by_directory.items() for name in names]
        labels = [label_by_directory[directory] for directory, names in names_by_directory.items() for _ in names]
        readers = {"image": ImageFileReader(root, image_paths, decode), "label": NumberReader(labels)}
        self._define_columns(readers, listing_paths, usage=usage, decode=decode)
        self.classes = [directory.partition("/")[2] or directory for directory in label_by_directory]


def _read_class_directories(path: Path) -> dict[str, int]:
    """Return the label of each class directory."""
    label_by_directory: dict[str, int] = {}
    for line_number, line in read_nonblank_lines(path):
        directory = line.strip("/")
        if directory in label_by_directory:
            raise DataError(f"{path}, line {line_number}: the class {line} is listed twice")
        label_by_directory[directory] = len(label_by_directory)
    return label_by_directory


def _list_image_names(directory: Path) -> list[str]:
    names = list_directory(require_path(directory, _LAYOUT))
    image_names = sorted(name for name in names if name.startswith("sun_") and is_image_file(directory, name))
    if not image_names:
        raise make_empty_class_error(directory, "ClassName.txt lists it, so restore its files sun_*.jpg")
    return image_names


def _find_partition_file(root: Path, file_name: str, partitions_dir: PathLike | None) -> Path:
    if partitions_dir is None:
        base_directories = [root, resolve_path(root).parent, root.parent]
    else:
        base_directories = [to_absolute_path("partitions_dir", partitions_dir)]
    candidates = [directory / file_name for base in base_directories for directory in (base, base / "Partitions")]
    for path in candidates:
        if path_exists(path):
            return path
    raise make_missing_path_error(candidates[0], _PARTITIONS_LAYOUT)


def _select_partition(path: Path, root: Path, names_by_directory: dict[str, list[str]]) -> dict[str, list[str]]:
    """Return the sorted image names of each class directory that the partition file `path` lists."""
    existing_names = {directory: set(names) for directory, names in names_by_directory.items()}
    selected_names: dict[str, list[str]] = {directory: [] for directory in names_by_directory}
    for line_number, line in read_nonblank_lines(path):
        directory, _, name = line.lstrip("/").rpartition("/")
        if directory not in selected_names:
            raise DataError(f"{path}, line {line_number}: {line!r} is not in a class of ClassName.txt")
        if name not in existing_names[directory]:
            layout = f"{_LAYOUT}; {path}, line {line_number}, lists this image"
            raise make_missing_path_error(root / directory / name, layout)
        selected_names[directory].append(name)
    return {directory: sorted(names) for directory, names in selected_names.items()}
