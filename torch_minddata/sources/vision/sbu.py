"""SBU Captioned Photos."""

from ...formats.text.listings import read_line_pairs
from ...storage.paths import PathLike, is_directory
from ..base.column_readers import TextReader
from ..base.corpus import Corpus
from ..base.file_readers import DecodeArgument, ImageFileReader

_URL_PREFIX_LENGTH = len("http://static.flickr.com") - 1  # MindSpore's file names keep the last letter of the host


def _find_image_name(url: str, existing_names: set[str]) -> str | None:
    """Return the name under which the image at `url` was saved, or None if it is not on disk."""
    mindspore_name = url[_URL_PREFIX_LENGTH:].replace("/", "_")
    torchvision_name = url.rpartition("/")[2]
    return next((name for name in (mindspore_name, torchvision_name) if name in existing_names), None)


class SBUDataset(Corpus):
    """Photographs from Flickr. Columns: `image`; `caption`. Lines whose image is not on disk are skipped.

    Example:
        >>> list(SBUDataset("data/SBU")[0])
        ['image', 'caption']
    """

    layout = "SBU/ with SBU_captioned_photo_dataset_{urls,captions}.txt, and the images in sbu_images/ or beside them"
    directory_names = ("SBU/dataset", "SBU", "dataset")

    def __init__(self, dataset_dir: PathLike, decode: DecodeArgument = True) -> None:
        root = self._find_root(dataset_dir)
        urls_path = self._require_path("SBU_captioned_photo_dataset_urls.txt")
        captions_path = self._require_path("SBU_captioned_photo_dataset_captions.txt")
        urls, caption_lines = read_line_pairs(urls_path, captions_path)
        image_directory = "sbu_images" if is_directory(root / "sbu_images") else ""
        existing_names = set(self._list_files(image_directory))
        image_names = []
        captions = []
        for url, caption in zip(urls, caption_lines, strict=True):
            if image_name := _find_image_name(url.strip(), existing_names):
                image_names.append(image_name)
                captions.append(caption.rstrip(" "))
        readers = {
            "image": ImageFileReader(root / image_directory, image_names, decode),
            "caption": TextReader(captions),
        }
        self._define_columns(readers, [urls_path, captions_path], decode=decode)
