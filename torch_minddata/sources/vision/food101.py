"""Food-101."""

from ...core.arguments import validate_choice
from ...formats.text.listings import parse_lines, transpose_rows
from ...storage.download import Archive
from ...storage.paths import PathLike
from ..base.column_readers import TextReader
from ..base.corpus import resolve_splits
from ..base.file_readers import DecodeArgument, ImageFileReader
from .image_listing import ImageCorpus

_ARCHIVE = Archive(
    "http://data.vision.ee.ethz.ch/cvl/food-101.tar.gz", "85eeb15f3717b99a5da872d97d918f87", "meta", "food-101"
)


class Food101Dataset(ImageCorpus):
    """Dishes. Columns: `image`; `label`, the class name, whose index is in `targets` and `class_to_idx`. `usage` is
    `train`, `test` or `all`.

    Example:
        >>> Food101Dataset("data/food-101")[0]["label"]
        'apple_pie'
    """

    layout = "food-101/ with meta/{train,test}.txt and images/<class>/<id>.jpg"
    directory_names = ("food-101",)

    def __init__(
        self,
        dataset_dir: PathLike,
        usage: str | None = "train",
        decode: DecodeArgument = True,
        *,
        download: bool = False,
    ) -> None:
        splits = resolve_splits(usage, ("train", "test"))
        root = self._find_root(dataset_dir, [_ARCHIVE], download)
        listing_paths = [self._require_path(f"meta/{split}.txt") for split in splits]
        class_names = self._list_subdirectories("images")

        def parse_line(line: str) -> tuple[str, str]:
            entry = line.strip()
            class_name = validate_choice("the class", entry.rpartition("/")[0], class_names)
            return class_name, f"images/{entry}.jpg"

        rows = [row for path in listing_paths for row in parse_lines(path, parse_line, "<class>/<id>")]
        labels, image_paths = transpose_rows(rows, 2)
        # A listed image that is missing raises when it is read, but an unlisted directory would only shift the labels.
        for class_name in sorted(set(class_names).difference(labels)):
            self._require_class_images(f"images/{class_name}")
        readers = {"image": ImageFileReader(root, image_paths, decode), "label": TextReader(labels)}
        self._define_columns(readers, listing_paths, usage=usage, decode=decode)
        self._encode_class_names(class_names, labels)
