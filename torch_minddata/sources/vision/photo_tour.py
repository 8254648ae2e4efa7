"""PhotoTour: patches of photographs, and pairs of patches labelled by whether they show the same 3D point."""

from functools import partial
from pathlib import Path

import numpy as np

from ...core.arguments import validate_choice
from ...core.arrays import IndexArray
from ...core.errors import DataError
from ...core.threads import map_in_threads
from ...formats.image.decoding import decode_grayscale
from ...formats.text.lines import read_nonblank_lines
from ...formats.text.listings import read_line_fields
from ...storage.files import read_file
from ...storage.paths import PathLike
from ..base.column_readers import ColumnReader, NumberReader, SubsetReader
from ..base.corpus import Corpus, resolve_choice
from ..base.image_readers import InMemoryImageReader

_SCENE_NAMES = ["notredame", "yosemite", "liberty", "notredame_harris", "yosemite_harris", "liberty_harris"]
_LISTING_NAMES = {"train": "info.txt", "test": "m50_100000_100000_0.txt"}

# A sheet is a bitmap that holds a square grid of patches.
_PATCH_SIZE = 64
_GRID_SIZE = 16
_SHEET_SIZE = _GRID_SIZE * _PATCH_SIZE
_PATCHES_PER_SHEET = _GRID_SIZE * _GRID_SIZE


def _load_patches(sheet_paths: list[Path]) -> np.ndarray:
    patches = np.empty((len(sheet_paths), _GRID_SIZE, _GRID_SIZE, _PATCH_SIZE, _PATCH_SIZE), np.uint8)

    def load_sheet(sheet_index: int) -> None:
        path = sheet_paths[sheet_index]
        try:
            pixels = decode_grayscale(read_file(path))
        except DataError as error:
            raise DataError(f"{path}: {error}") from None
        if pixels.shape != (_SHEET_SIZE, _SHEET_SIZE):
            height, width = pixels.shape[:2]
            raise DataError(f"{path}: the sheet is {width} x {height}, expected {_SHEET_SIZE} x {_SHEET_SIZE}")
        patches[sheet_index] = pixels.reshape(_GRID_SIZE, _PATCH_SIZE, _GRID_SIZE, _PATCH_SIZE).swapaxes(1, 2)

    map_in_threads(load_sheet, len(sheet_paths))
    return patches.reshape(-1, 1, _PATCH_SIZE, _PATCH_SIZE)


def _read_pairs(path: Path) -> tuple[dict[str, IndexArray], list[bool]]:
    """Return the patch indices of both image columns, and whether the two patches of each pair show the same point."""
    fields = read_line_fields(path, (int,) * 7, "seven numbers")
    first_patches, first_points, _, second_patches, second_points, _, _ = map(np.array, fields)
    return {"image1": first_patches, "image2": second_patches}, list(first_points == second_points)


class PhotoTourDataset(Corpus):
    """Patches, `uint8 (1, 64, 64)`, held in memory. `train` has the column `image`, and `test` has `image1`, `image2`
    and `matches`. `name` is `notredame`, `yosemite` or `liberty`, optionally with the suffix `_harris`.

    Example:
        >>> list(PhotoTourDataset("data/PhotoTour", "liberty", "test")[0])
        ['image1', 'image2', 'matches']
    """

    layout = "PhotoTour/<name>/ with patches*.bmp, info.txt and m50_100000_100000_0.txt"
    directory_names = ("PhotoTour",)
    label_column = "matches"

    def __init__(self, dataset_dir: PathLike, name: str, usage: str | None = "train") -> None:
        name = validate_choice("name", name, _SCENE_NAMES)
        usage = resolve_choice("usage", usage, ("train", "test"))
        root = self._find_root(dataset_dir)
        listing_path = self._require_path(f"{name}/{_LISTING_NAMES[usage]}")
        label_readers: dict[str, ColumnReader] = {}
        if usage == "train":
            patch_count = len(list(read_nonblank_lines(listing_path)))
            patch_indices = {"image": np.arange(patch_count)}
        else:
            patch_indices, matches = _read_pairs(listing_path)
            label_readers["matches"] = NumberReader(matches)
            self.classes = ["different", "same"]

        sheet_paths = [root / name / file_name for file_name in self._list_files(name, ".bmp")]
        sheet_count = len(sheet_paths)
        sheet_indices = [indices // _PATCHES_PER_SHEET for indices in patch_indices.values()]
        if any(((indices < 0) | (indices >= sheet_count)).any() for indices in sheet_indices):
            raise DataError(
                f"{listing_path}: a patch index is out of range for the {sheet_count} .bmp sheets in its directory"
            )
        patch_reader = InMemoryImageReader(partial(_load_patches, sheet_paths))
        image_readers = {column: SubsetReader(patch_reader, indices) for column, indices in patch_indices.items()}

        # A row depends on the sheets of its patches and on the listing.
        parsed_paths = [*sheet_paths, listing_path]
        listing_indices = np.full_like(sheet_indices[0], sheet_count)
        file_indices_by_row = np.column_stack([*sheet_indices, listing_indices])
        readers = {**image_readers, **label_readers}
        self._define_columns(readers, parsed_paths, file_indices_by_row, name=name, usage=usage)
