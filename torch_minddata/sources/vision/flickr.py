"""Flickr8k and Flickr30k."""

from ...formats.text.listings import parse_lines
from ...storage.paths import PathLike, path_exists, require_path, to_absolute_path
from ..base.column_readers import TextListReader
from ..base.corpus import Corpus
from ..base.file_readers import DecodeArgument, ImageFileReader

# Flickr8k.token.txt has five captions for this name, but the published archive has no such file.
_UNPUBLISHED_IMAGE_NAME = "2258277193_586949ec62.jpg.1"


class FlickrDataset(Corpus):
    """Flickr8k or Flickr30k. Columns: `image`; `annotation`, the list of its captions.

    Example:
        >>> len(FlickrDataset("data/flickr/images", "data/flickr/captions.token")[0]["annotation"])
        2
    """

    layout = "a directory of images, and an annotation_file of lines <image>#<number><tab><caption>"
    directory_names = ("Flicker8k_Dataset", "flickr30k-images")  # spelled as in the archives

    def __init__(self, dataset_dir: PathLike, annotation_file: PathLike, decode: DecodeArgument = True) -> None:
        root = self._find_root(dataset_dir)
        annotation_path = require_path(to_absolute_path("annotation_file", annotation_file), self.layout)
        entries = parse_lines(annotation_path, _parse_caption_line, "<image>#<number><tab><caption>")
        captions_by_image: dict[str, list[str]] = {}
        for image_name, caption in sorted(entries, key=lambda entry: entry[0]):
            captions_by_image.setdefault(image_name, []).append(caption)
        if not path_exists(root / _UNPUBLISHED_IMAGE_NAME):
            captions_by_image.pop(_UNPUBLISHED_IMAGE_NAME, None)
        self._require_paths(captions_by_image)
        readers = {
            "image": ImageFileReader(root, list(captions_by_image), decode),
            "annotation": TextListReader(list(captions_by_image.values())),
        }
        self._define_columns(readers, [annotation_path], decode=decode)


def _parse_caption_line(line: str) -> tuple[str, str]:
    caption_id, caption = line.split("\t", 1)
    image_name = caption_id[: caption_id.rindex("#")].strip()
    return image_name, caption
