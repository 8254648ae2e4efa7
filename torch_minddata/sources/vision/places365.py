"""Places365."""

from ...formats.text.listings import read_line_fields
from ...storage.paths import PathLike
from ..base.column_readers import NumberReader
from ..base.corpus import Corpus, resolve_choice
from ..base.file_readers import DecodeArgument, ImageFileReader
from .class_labels import assign_class_labels

# The listing file and the possible image directories of each split. The placeholder is the resolution. Both training
# archives extract to data_<resolution>/, which torchvision renames.
_SPLIT_PATHS = {
    "train-standard": ("places365_train_standard.txt", ("data_{}_standard", "data_{}")),
    "train-challenge": ("places365_train_challenge.txt", ("data_{}_challenge", "data_{}")),
    "val": ("places365_val.txt", ("val_{}",)),
}


class Places365Dataset(Corpus):
    """Scenes, `small` or large. Columns: `image`; `label`. `usage` is `train-standard`, `train-challenge` or `val`.

    Example:
        >>> Places365Dataset("data/places365", "val").classes[0]
        '/a/airfield'
    """

    layout = (
        "places365/ with categories_places365.txt, places365_{train_standard,train_challenge,val}.txt, and "
        "data_{256,large}/, data_{256,large}_{standard,challenge}/ or val_{256,large}/"
    )
    directory_names = ("places365",)

    def __init__(
        self,
        dataset_dir: PathLike,
        usage: str | None = "train-standard",
        small: bool | None = True,
        decode: DecodeArgument = True,
    ) -> None:
        listing_name, directory_templates = _SPLIT_PATHS[resolve_choice("usage", usage, _SPLIT_PATHS)]
        self._find_root(dataset_dir)
        categories_path = self._require_path("categories_places365.txt")
        listing_path = self._require_path(listing_name)
        class_names, class_labels = read_line_fields(categories_path, (str, int), "a path and a label")
        image_paths, labels = read_line_fields(listing_path, (str, int), "a path and a label")
        self.class_to_idx, self.classes = assign_class_labels((), dict(zip(class_names, class_labels, strict=True)))
        resolution = "256" if resolve_choice("small", small, (True, False)) else "large"
        image_directory = self._require_path(*(template.format(resolution) for template in directory_templates))
        readers = {
            "image": ImageFileReader(image_directory, [path.lstrip("/") for path in image_paths], decode),
            "label": NumberReader(labels),
        }
        self._define_columns(readers, [categories_path, listing_path], usage=usage, small=small, decode=decode)
