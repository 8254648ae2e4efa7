"""Downloading, verifying and extracting the archives of a corpus."""

import hashlib
import http.client
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

lazy from filelock import FileLock
lazy from torchvision.datasets.utils import download_url, extract_archive

from ..core.errors import DataError

_EXTRACTABLE_SUFFIXES = (".gz", ".tgz", ".bz2", ".zip", ".tar")
_MD5_HEX_LENGTH = 32


class Archive(NamedTuple):
    """One downloadable file of a corpus.

    Attributes:
        url: The URL of the file.
        checksum: The MD5 or SHA-256 digest of the file, in hexadecimal.
        marker_path: A path, relative to the corpus directory, that exists once the archive is installed.
        top_directory: The directory in the archive whose entries are moved into the corpus directory.
    """

    url: str
    checksum: str
    marker_path: str
    top_directory: str = ""


def download_archives(root: Path, archives: Sequence[Archive], layout: str) -> None:
    """Install in `root` those `archives` that it lacks. `layout` describes the expected files in error messages.

    Any number of ranks may call this concurrently: one downloads, and the others wait and then find the files.
    """
    if all(_is_installed(archive, root) for archive in archives):
        return
    root.parent.mkdir(parents=True, exist_ok=True)
    staging_directory = root.with_name(f".{root.name}.downloading")
    hint = f"put it in {root} yourself. Expected layout: {layout}"
    with FileLock(f"{staging_directory}.lock"):
        for archive in archives:
            if _is_installed(archive, root):
                continue
            shutil.rmtree(staging_directory, ignore_errors=True)  # a killed process may have left it behind
            try:
                extracted_directory = _download_and_extract(archive, staging_directory, hint)
                _install_entries(extracted_directory, root, archive)
            finally:
                shutil.rmtree(staging_directory, ignore_errors=True)


def _is_installed(archive: Archive, root: Path) -> bool:
    return (root / archive.marker_path).exists()


def _download_and_extract(archive: Archive, staging_directory: Path, hint: str) -> Path:
    """Return the extracted directory `archive.top`. `hint` ends each error message."""
    file_name = archive.url.rpartition("/")[2]
    archive_path = staging_directory / file_name
    output_directory = staging_directory / "contents"
    output_directory.mkdir(parents=True)
    is_md5 = len(archive.checksum) == _MD5_HEX_LENGTH
    try:
        download_url(archive.url, staging_directory, archive_path.name, archive.checksum if is_md5 else None)
    except (OSError, http.client.HTTPException) as error:
        raise OSError(f"{archive.url} cannot be downloaded ({error}); get a copy elsewhere and {hint}") from None
    except RuntimeError:  # torchvision raises it for an MD5 mismatch
        checksum_matches = False
    else:
        checksum_matches = is_md5 or _compute_sha256(archive_path) == archive.checksum
    if not checksum_matches:
        raise DataError(
            f"{archive.url} does not have the checksum {archive.checksum}; try again, or get a copy and {hint}"
        )
    if archive_path.suffix in _EXTRACTABLE_SUFFIXES:
        extract_archive(archive_path, output_directory)
    else:
        archive_path.rename(output_directory / archive_path.name)
    return output_directory / archive.top_directory


def _compute_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _install_entries(extracted_directory: Path, root: Path, archive: Archive) -> None:
    """Move the entries of `extracted_directory` into `root`. An existing entry is the user's, and is not replaced."""
    if not root.exists():
        extracted_directory.rename(root)
        return
    # The entry that marks the archive as installed is moved last.
    marker_name = Path(archive.marker_path).parts[0]
    for entry in sorted(extracted_directory.iterdir(), key=lambda entry: entry.name == marker_name):
        destination = root / entry.name
        if not destination.exists():
            # `root` may be on another file system, where the move is a copy and only the rename is atomic.
            partial_path = shutil.move(entry, root / f".{entry.name}.partial")
            Path(partial_path).rename(destination)
