"""Listing the image files of a directory tree. An image that cannot become a row is an error."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from ...core.errors import DataError
from ...storage.files import open_unbuffered_file
from ...storage.paths import is_file
from ..base.corpus import Corpus

# Formats that Pillow cannot decode are included: their rows raise, unless a plugin or `decode=False` is used.
_IMAGE_EXTENSIONS = (
    *(".jpg", ".jpeg", ".png", ".webp", ".bmp", ".tif", ".tiff", ".gif", ".ppm", ".pgm", ".pbm", ".pnm", ".pam"),
    *(".jfif", ".jpe", ".jif", ".jfi", ".pjpeg", ".pjp", ".mpo", ".apng", ".dib"),
    *(".avif", ".avifs", ".heic", ".heics", ".heif", ".hif", ".jxl", ".jxr"),
    *(".jp2", ".j2k", ".j2c", ".jpc", ".jpf", ".jpx"),
    *(".tga", ".pcx", ".psd", ".qoi", ".dds", ".sgi", ".ras", ".ico", ".xbm", ".xpm", ".svg"),
    *(".exr", ".hdr", ".pfm", ".fits", ".dcm", ".dicom"),
)
# Most of these are TIFF containers, of which Pillow would decode the thumbnail without an error.
_CAMERA_RAW_EXTENSIONS = (
    ".dng",
    ".cr2",
    ".cr3",
    ".crw",
    ".nef",
    ".nrw",
    ".arw",
    ".orf",
    ".rw2",
    ".raf",
    ".pef",
    ".srw",
)
# A corpus may have one of these for each image, so opening them would slow the listing down.
_SIDECAR_EXTENSIONS = (".txt", ".json", ".xml", ".csv", ".xmp", ".caption", ".cls", ".npy", ".npz", ".mat", ".pt")
_IMAGE_SIGNATURE = re.compile(
    rb"\xff\xd8\xff|\x89PNG|GIF8[79]a|RIFF....WEBP|II\*\x00|MM\x00\*|BM....\x00{4}|....ftyp(avi[fs]|hei[cx]|mif1)",
    re.DOTALL,
)
_SIGNATURE_BYTES = 12


def is_image_file(directory: Path, name: str) -> bool:
    """Return whether a file is an image, judged by its extension or, if that is unknown, by its first bytes."""
    lowercase_name = name.lower()
    if lowercase_name.endswith(_IMAGE_EXTENSIONS):
        return True
    if lowercase_name.endswith(_SIDECAR_EXTENSIONS):
        return False
    path = directory / name
    if lowercase_name.endswith(_CAMERA_RAW_EXTENSIONS):
        raise DataError(
            f"{path}: a camera raw file cannot be decoded; convert or remove it, or select the files with "
            "ImageFolderDataset's extensions, such as ['.jpg', '.JPG']"
        )
    if not is_file(path):
        return False
    with open_unbuffered_file(path) as file:
        return _IMAGE_SIGNATURE.match(file.read(_SIGNATURE_BYTES)) is not None


def validate_extensions(extensions: Sequence[str] | None) -> tuple[str, ...] | None:
    if extensions is None:
        return None
    if isinstance(extensions, str) or not all(isinstance(extension, str) for extension in extensions):
        raise TypeError(f"extensions must be a list such as ['.jpg', '.png'], not {extensions!r}")
    return tuple(extensions)


def remove_extension(path: str) -> str:
    return os.path.splitext(path)[0]


def make_empty_class_error(directory: Path, hint: str = "restore its images, or remove it") -> DataError:
    return DataError(f"{directory}: the class directory contains no image; {hint}")


class ImageCorpus(Corpus):
    """A corpus that finds its images by listing directories, whose paths are relative to the corpus directory."""

    _extensions: tuple[str, ...] | None = None  # None selects every image

    def _select_images(self, directory: str, file_names: list[str]) -> list[str]:
        if self._extensions is not None:
            return [name for name in file_names if name.endswith(self._extensions)]
        directory_path = self._root / directory
        return [name for name in file_names if is_image_file(directory_path, name)]

    def _list_images(self, directory: str) -> list[str]:
        """Return the paths, relative to `directory`, of its images, followed by those of each subdirectory."""
        file_names, subdirectory_names = self._list_directory(directory)
        image_paths = self._select_images(directory, file_names)
        for name in subdirectory_names:
            image_paths += [f"{name}/{path}" for path in self._list_images(f"{directory}/{name}")]
        return image_paths

    def _contains_image(self, directory: str) -> bool:
        """Return whether there is an image below `directory`, even one that `_extensions` does not select."""
        file_names, subdirectory_names = self._list_directory(directory)
        if any(is_image_file(self._root / directory, name) for name in file_names):
            return True
        return any(self._contains_image(f"{directory}/{name}") for name in subdirectory_names)

    def _require_class_images(self, directory: str) -> None:
        if not self._contains_image(directory):
            raise make_empty_class_error(self._root / directory)

    def _reject_unlabelled_images(self, directory: str = "", hint: str = "move or remove it") -> None:
        if image_names := self._select_images(directory, self._list_files(directory)):
            raise DataError(
                f"{self._root / directory / image_names[0]}: the image is not in a class directory, so it has no "
                f"label; {hint}. Expected layout: {self.layout}"
            )

    def _list_class_directories(self, directory: str = "") -> list[str]:
        """Return the names of the subdirectories of `directory`, which must have no image beside them."""
        self._reject_unlabelled_images(directory)
        return self._list_subdirectories(directory)
