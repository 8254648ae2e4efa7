"""Readers of columns that are read from disk for each batch."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ...columns.annotated_images import UNKNOWN_SIZE, ImageSize, attach_annotated_size
from ...columns.lists import ListColumn
from ...core.arrays import IndexArray, as_tensor
from ...core.errors import DataError, RowError
from ...core.schema import ENCODED_FIELD, TEXT_FIELD, Field
from ...core.threads import map_in_threads
from ...formats.file_batch import FileBatch
from ...formats.image.decoding import decode_mask
from ...formats.strings import StringArray
from ...formats.text.lines import BOM, LF, find_bytes
from ...formats.text.text_file import TextFile
from ...interop.pickling import wrap_local_functions
from ...vision.decode import Decode, Decoder, resolve_decoder
from .column_readers import ColumnReader, make_field

type DecodeArgument = bool | Decoder | None
type AnnotatedSizeReader = Callable[[IndexArray], list[ImageSize]]  # from row indices


class FileReader(ColumnReader):
    """A file for each row, at `paths` relative to `root`. `parse` converts the file's bytes to the row's value."""

    def __init__(
        self,
        root: Path | None,
        paths: Sequence[str],
        parse: Callable[[bytes], Any] | None = None,
        field: Field = ENCODED_FIELD,
    ) -> None:
        self._prefix = "" if root is None else f"{root}/"
        self._paths = StringArray.from_strings(paths)
        self._parse = parse
        self.field = field

    def __len__(self) -> int:
        return len(self._paths)

    def locate(self, index: int) -> str:
        return self._prefix + self._paths[index]

    def list_files(self) -> list[str]:
        return list(map(self.locate, range(len(self))))

    def take(self, indices: IndexArray) -> Any:
        paths = self.get_paths(indices)
        try:
            return self._read_values(indices, paths)
        except RowError as error:  # the dataset would name the file of its first column
            raise DataError(f"{paths[error.position]}: {error}") from None

    def get_paths(self, indices: IndexArray) -> list[str]:
        prefix = self._prefix
        return [prefix + path for path in self._paths.take(indices)]

    def _read_values(self, indices: IndexArray, paths: list[str]) -> Any:
        parse = self._parse
        contents = FileBatch(paths).read_contents()
        if parse is None:
            return list(map(torch.from_numpy, contents))

        def parse_file(position: int) -> Any:
            try:
                return parse(contents[position].tobytes())
            except (ValueError, LookupError) as error:
                raise RowError(str(error), position) from None

        if self.field.dtype is str:  # parsing text holds the GIL, so threads would only contend for it
            return list(map(parse_file, range(len(paths))))
        return map_in_threads(parse_file, len(paths))


class ImageFileReader(FileReader):
    """An image file for each row. `decode` and `decrypt` are the source's arguments.

    `read_annotated_sizes` is for a corpus whose annotations state the sizes of its images.
    """

    is_named_corpus = True  # set by `Corpus`

    def __init__(
        self,
        root: Path | None,
        paths: Sequence[str],
        decode: Any,
        decrypt: Any = None,
        read_annotated_sizes: AnnotatedSizeReader | None = None,
    ) -> None:
        if decrypt is not None and not callable(decrypt):
            raise TypeError(f"decrypt must be a function from a path to bytes, not {decrypt!r:.60}")
        self._decoder = resolve_decoder(decode)
        self._decrypt = decrypt
        self._read_annotated_sizes = read_annotated_sizes
        field = self._decoder.infer_field(ENCODED_FIELD) if self._decoder else ENCODED_FIELD
        super().__init__(root, paths, field=field)

    def _read_values(self, indices: IndexArray, paths: list[str]) -> Any:
        encoded: list[Any]
        if self._decrypt is not None:
            encoded = [as_tensor(np.frombuffer(self._decrypt(path), np.uint8)) for path in paths]
        elif self._decoder:
            encoded = FileBatch(paths).read_contents()
        else:
            encoded = list(map(torch.from_numpy, FileBatch(paths).read_contents()))
        if self.is_named_corpus:
            sizes = self._read_annotated_sizes(indices) if self._read_annotated_sizes else [UNKNOWN_SIZE] * len(paths)
            encoded = list(map(attach_annotated_size, encoded, sizes, strict=True))
        return self._decoder.decode_column(ListColumn(encoded)) if self._decoder else encoded

    def __getstate__(self) -> dict[str, Any]:
        return wrap_local_functions(vars(self))


class StoredSizeReader:
    """An `AnnotatedSizeReader` of sizes that are held in memory."""

    def __init__(self, sizes: Sequence[ImageSize]) -> None:
        self._sizes = np.array(sizes, np.int64).reshape(-1, 2)

    def __call__(self, indices: IndexArray) -> list[ImageSize]:
        return [(height, width) for height, width in self._sizes[indices].tolist()]


def parse_annotated_size(height: Any, width: Any) -> ImageSize:
    """Convert numbers or strings. Annotation tools write 0, -1 or nothing for a size that they do not know."""
    size = round(float(height or 0)), round(float(width or 0))
    return size if min(size) > 0 else UNKNOWN_SIZE


def validate_aligned_decode(decode: Any) -> Any:
    """Validate the `decode` of a corpus whose annotations must match the image. Return a `bool` or a `Decode`."""
    if isinstance(decode, Decode):
        return decode
    if decode is not None and not isinstance(decode, bool):
        raise TypeError(
            f"decode must be True or False, or a Decode, since {decode!r} would move the image from its annotations"
        )
    return decode is not False


def create_mask_reader(
    root: Path, paths: Sequence[str], decode: bool | Decode, dtype: torch.dtype = torch.uint8
) -> FileReader:
    if not decode:
        return FileReader(root, paths)
    return FileReader(root, paths, partial(_decode_mask_as, dtype), make_field(dtype, None, None))


def _decode_mask_as(dtype: torch.dtype, data: bytes) -> torch.Tensor:
    ids = as_tensor(decode_mask(data))
    if ids.itemsize > dtype.itemsize:
        raise ValueError(f"the mask has {8 * ids.itemsize} bits per pixel, expected {8 * dtype.itemsize}")
    return ids.to(dtype)


class LineReader(ColumnReader):
    """The lines of a large file, including empty ones. Its index takes 8 bytes per line."""

    field = TEXT_FIELD

    def __init__(self, file: TextFile) -> None:
        self._file = file
        data = np.frombuffer(file.get_memory_map() if file.size else b"", np.uint8)
        first_start = len(BOM) if data[: len(BOM)].tobytes() == BOM else 0
        line_ends = find_bytes(data, LF) + 1
        self._offsets = np.concatenate([[first_start], line_ends[line_ends < len(data)], [len(data)]])

    def __len__(self) -> int:
        return len(self._offsets) - 1 if self._offsets[-1] > self._offsets[0] else 0

    def take(self, indices: IndexArray) -> Any:
        data = self._file.get_memory_map()
        spans = zip(self._offsets[indices].tolist(), self._offsets[indices + 1].tolist(), strict=True)
        lines: list[str] = []
        try:
            lines += (str(data[start:stop], "utf-8") for start, stop in spans)
        except UnicodeDecodeError as error:
            raise RowError(f"byte 0x{error.object[error.start]:02x} is not UTF-8", len(lines)) from None
        return [line[:-2] if line.endswith("\r\n") else line.removesuffix("\n") for line in lines]

    def locate(self, index: int) -> str:
        return f"{self._file.path}, line {index + 1}"

    def list_files(self) -> list[str]:
        return [self._file.path]
