"""NIST SPHERE audio: an ASCII header, then PCM frames."""

from typing import NamedTuple

import numpy as np

from ...columns.lazy_matrices import LazyMatrixColumn
from ...core.arrays import IndexArray
from ...core.errors import DataError
from ...storage.files import FileInfo, open_file
from ...storage.read_ahead import is_page_cache_cold, read_ahead
from ..file_batch import FileBatch
from .pcm import read_pcm_lazily

_MIN_HEADER_BYTES = 1024
_MAX_HEADER_BYTES = 1 << 20
_MAX_CHANNELS = 1024
_SAMPLE_BYTES = 2
_LITTLE_ENDIAN = "01"
_BIG_ENDIAN = "10"


class SphereFile(NamedTuple):
    file: FileInfo
    header_size: int
    frame_count: int
    sample_rate: int
    channel_count: int
    is_big_endian: bool

    @classmethod
    def open(cls, path: str) -> SphereFile:
        header_size, header = _read_header(path)
        fields = _parse_header_fields(path, header)

        def parse_integer(name: str, low: int, high: int = 10**15) -> int:
            value = fields.get(name, "").removesuffix(".0")
            if not value.isdecimal() or len(value) > 15 or not low <= int(value) <= high:
                raise DataError(f"{path}: the SPHERE header's {name} is {fields.get(name, 'missing')}")
            return int(value)

        coding = fields.get("sample_coding", "pcm")
        sample_bytes = parse_integer("sample_n_bytes", 1)
        if coding != "pcm" or sample_bytes != _SAMPLE_BYTES:
            raise DataError(
                f"{path}: contains {8 * sample_bytes}-bit {coding}; only 16-bit pcm is supported, so convert it with "
                "sph2pipe"
            )
        byte_format = fields.get("sample_byte_format")
        if byte_format not in (_LITTLE_ENDIAN, _BIG_ENDIAN):
            raise DataError(f"{path}: the SPHERE header's sample_byte_format is {byte_format}, expected 01 or 10")
        frame_count = parse_integer("sample_count", 0)
        sample_rate = parse_integer("sample_rate", 1)
        channel_count = parse_integer("channel_count", 1, _MAX_CHANNELS)
        is_big_endian = byte_format == _BIG_ENDIAN
        return cls(FileInfo.from_path(path), header_size, frame_count, sample_rate, channel_count, is_big_endian)

    def locate_frames(self, start: int, length: int) -> tuple[int, int]:
        """Return the offset and the size in bytes of `length` frames from frame `start` on."""
        frame_bytes = _SAMPLE_BYTES * self.channel_count
        offset = self.header_size + start * frame_bytes
        if offset + length * frame_bytes > self.file.size:
            raise DataError(
                f"{self.file.path}: the file is truncated: it ends before frame {start + length} of the "
                f"{self.frame_count} that its header declares"
            )
        return offset, length * frame_bytes


def read_segments(files: list[SphereFile], starts: IndexArray, lengths: IndexArray) -> LazyMatrixColumn:
    """Return `lengths[i]` frames of `files[i]` from frame `starts[i]` on, each of shape `(channels, time)`."""
    spans = list(map(SphereFile.locate_frames, files, starts.tolist(), lengths.tolist(), strict=True))
    paths = [sphere.file.path for sphere in files]
    for sphere in dict(zip(paths, files, strict=True)).values():
        sphere.file.check_unchanged()
    if is_page_cache_cold():
        for path, span in zip(paths, spans, strict=True):
            read_ahead(path, [span])
    offsets = np.array([offset for offset, _ in spans], np.int64)
    channel_counts = np.array([sphere.channel_count for sphere in files], np.int64)
    is_big_endian = np.array([sphere.is_big_endian for sphere in files], np.bool_)
    return read_pcm_lazily(FileBatch(paths), offsets, lengths, channel_counts, is_big_endian)


def _read_header(path: str) -> tuple[int, bytes]:
    """Return the declared size of the header, and its contents."""
    with open_file(path) as handle:
        header = handle.read(_MIN_HEADER_BYTES)
        magic, _, remainder = header.partition(b"\n")
        size_line = remainder.partition(b"\n")[0]
        if magic.strip() != b"NIST_1A":
            raise DataError(f"{path}: not a SPHERE file: it does not begin with NIST_1A")
        if not size_line.strip().isdigit() or not _MIN_HEADER_BYTES <= int(size_line) <= _MAX_HEADER_BYTES:
            raise DataError(f"{path}: the SPHERE header declares its size as {size_line!r:.40}")
        header_size = int(size_line)
        return header_size, header + handle.read(header_size - _MIN_HEADER_BYTES)


def _parse_header_fields(path: str, header: bytes) -> dict[str, str]:
    """Return the value of each `<name> <type> <value>` line, by name."""
    text, terminator, _ = header.decode("latin-1").partition("\nend_head")
    if not terminator:
        raise DataError(f"{path}: the SPHERE header has no end_head")
    entries = [line.split(None, 2) for line in text.split("\n")[2:]]
    return {entry[0]: entry[2].strip() for entry in entries if len(entry) == 3}
