"""CelebA."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from ...core.errors import DataError
from ...formats.text.listings import parse_lines, read_line_fields, transpose_rows, wrap_parse_errors
from ...storage.paths import PathLike, is_directory
from ..base.column_readers import NumberReader
from ..base.corpus import Corpus, resolve_choice
from ..base.file_readers import DecodeArgument, ImageFileReader
from .image_listing import validate_extensions

_ATTRIBUTE_COUNT = 40
_PARTITION_IDS = {"train": 0, "valid": 1, "test": 2}


def _parse_attribute_line(line: str) -> tuple[str, str]:
    """Return the file name, and the attributes as a string of the characters 0 and 1."""
    file_name, values = line.split(None, 1)
    bits = values.replace("-1", "0").replace(" ", "").replace("\t", "")
    if len(bits) != _ATTRIBUTE_COUNT or bits.strip("01"):
        raise ValueError("the number of values or one of the values is invalid")
    return file_name, bits


def _select_partition(rows: list[tuple[str, str]], partition_path: Path, partition_id: int) -> list[tuple[str, str]]:
    file_names, partition_ids = read_line_fields(partition_path, (str, int), "a file name and 0, 1 or 2")
    partition_by_name = dict(zip(file_names, partition_ids, strict=True))
    if missing_names := [name for name, _ in rows if name not in partition_by_name]:
        raise DataError(f"{partition_path}: there is no entry for {missing_names[0]}")
    return [(name, bits) for name, bits in rows if partition_by_name[name] == partition_id]


class CelebADataset(Corpus):
    """Faces. Columns: `image`; `attr`, 40 values of 0 or 1, named in `attr_names`. `usage` is `train`, `valid`, `test`
    or `all`.

    Example:
        >>> CelebADataset("data/celeba", decode=False).schema
        {'image': uint8<*>, 'attr': int64<40>}
    """

    layout = "celeba/ with list_attr_celeba.txt, list_eval_partition.txt, and the images there or in img_align_celeba/"
    directory_names = ("celeba",)

    def __init__(
        self,
        dataset_dir: PathLike,
        usage: str | None = "train",
        decode: DecodeArgument = True,
        extensions: Sequence[str] | None = None,
        decrypt: Callable[[str], bytes] | None = None,
    ) -> None:
        split = resolve_choice("usage", usage, (*_PARTITION_IDS, "all"))
        root = self._find_root(dataset_dir)
        attributes_path = self._require_path("list_attr_celeba.txt")
        listing_paths = [attributes_path]
        extensions = validate_extensions(extensions)
        with wrap_parse_errors(attributes_path, "a count, and then the names of the attributes"):
            header_rows = parse_lines(attributes_path, str.split, "names", skip=1, limit=1)
            self.attr_names = next(iter(header_rows))
        rows = parse_lines(attributes_path, _parse_attribute_line, "a file name and 40 values of 1 or -1", skip=2)
        if split != "all":
            partition_path = self._require_path("list_eval_partition.txt")
            listing_paths.append(partition_path)
            rows = _select_partition(rows, partition_path, _PARTITION_IDS[split])
        if extensions is not None:
            rows = [(name, bits) for name, bits in rows if name.endswith(extensions)]
        file_names, bit_strings = transpose_rows(rows, 2)
        characters = np.frombuffer("".join(bit_strings).encode(), np.uint8).reshape(-1, _ATTRIBUTE_COUNT)
        attributes = (characters == ord("1")).astype(np.int64)
        image_directory = root / "img_align_celeba" if is_directory(root / "img_align_celeba") else root
        readers = {
            "image": ImageFileReader(image_directory, file_names, decode, decrypt),
            "attr": NumberReader(attributes),
        }
        self._define_columns(readers, listing_paths, usage=usage)
