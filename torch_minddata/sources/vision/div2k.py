"""DIV2K."""

from ...core.errors import DataError
from ...storage.paths import PathLike, make_missing_path_error
from ..base.corpus import resolve_choice, resolve_splits
from ..base.file_readers import ImageFileReader, validate_aligned_decode
from .image_listing import ImageCorpus, remove_extension

_SCALES = {"bicubic": (2, 3, 4, 8), "unknown": (2, 3, 4), "mild": (4,), "difficult": (4,), "wild": (4,)}


def _get_low_resolution_naming(downgrade: str, scale: int) -> tuple[str, str]:
    """Return the suffixes in the path `DIV2K_<split>_LR_<directory suffix>/<id><stem suffix>.png`."""
    if len(_SCALES[downgrade]) == 1:
        return downgrade, f"x{scale}{downgrade[0]}"
    if scale == 8:
        return "x8", "x8"
    return f"{downgrade}/X{scale}", f"x{scale}"


class DIV2KDataset(ImageCorpus):
    """Pairs for super-resolution. Columns: `hr_image`, `lr_image`. `usage` is `train`, `valid` or `all`. The
    `downgrade` `bicubic` has the scales 2, 3, 4 and 8, `unknown` 2 to 4, and `mild`, `difficult` and `wild` 4. There
    is a row for each low-resolution image, of which `wild` has four for each training image.

    Example:
        >>> list(DIV2KDataset("data/DIV2K")[0])
        ['hr_image', 'lr_image']
    """

    layout = "DIV2K/ with DIV2K_<usage>_HR/*.png and DIV2K_<usage>_LR_<downgrade>/, as extracted from the archives"
    directory_names = ("DIV2K",)

    def __init__(
        self,
        dataset_dir: PathLike,
        usage: str | None = "train",
        downgrade: str | None = "bicubic",
        scale: int | None = 2,
        decode: bool | None = True,
    ) -> None:
        splits = resolve_splits(usage, ("train", "valid"))
        downgrade = resolve_choice("downgrade", downgrade, _SCALES)
        scale = resolve_choice(f"the scale of {downgrade!r}", scale, _SCALES[downgrade])
        directory_suffix, stem_suffix = _get_low_resolution_naming(downgrade, scale)
        root = self._find_root(dataset_dir)
        high_resolution_paths = []
        low_resolution_paths = []
        for split in splits:
            pairs = self._pair_images(f"DIV2K_{split}_HR", f"DIV2K_{split}_LR_{directory_suffix}", stem_suffix)
            high_resolution_paths += [path for path, _ in pairs]
            low_resolution_paths += [path for _, path in pairs]
        decode = validate_aligned_decode(decode)
        readers = {
            "hr_image": ImageFileReader(root, high_resolution_paths, decode),
            "lr_image": ImageFileReader(root, low_resolution_paths, decode),
        }
        self._define_columns(readers, usage=usage, downgrade=downgrade, scale=scale)

    def _pair_images(self, hr_directory: str, lr_directory: str, stem_suffix: str) -> list[tuple[str, str]]:
        """Return the paths of each high-resolution image and each of its low-resolution versions."""
        hr_names = self._list_images(hr_directory)
        lr_names_by_id: dict[str, list[str]] = {remove_extension(name): [] for name in hr_names}
        for lr_name in self._list_images(lr_directory):
            image_id = lr_name.rpartition(stem_suffix)[0]  # the number of a version may follow, as in 0001x4w2.png
            if image_id not in lr_names_by_id:
                raise DataError(
                    f"{self._root / lr_directory / lr_name}: expected the name <id>{stem_suffix}.png, "
                    f"where <id>.png is an image in {hr_directory}/"
                )
            lr_names_by_id[image_id].append(lr_name)
        pairs = []
        for hr_name in hr_names:
            image_id = remove_extension(hr_name)
            if not lr_names_by_id[image_id]:
                raise make_missing_path_error(self._root / lr_directory / f"{image_id}{stem_suffix}.png", self.layout)
            pairs += [(f"{hr_directory}/{hr_name}", f"{lr_directory}/{name}") for name in lr_names_by_id[image_id]]
        return pairs
