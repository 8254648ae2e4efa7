"""Reading text of any encoding as UTF-8."""

import codecs
import io
from typing import Any

from ...core.errors import DataError

_CHUNK_BYTES = 1 << 16


def normalize_encoding(encoding: str) -> str:
    """Return the canonical codec name. A BOM is removed from any text, so `utf-8-sig` becomes `utf-8`."""
    try:
        "a".encode(encoding)
    except LookupError, TypeError:
        raise ValueError(f"encoding must name a text encoding, such as 'utf-8' or 'cp1252', not {encoding!r}") from None
    return codecs.lookup(encoding).name.removesuffix("-sig")


def transcode_to_utf8(source: io.BufferedIOBase, encoding: str, path: object) -> io.BufferedIOBase:
    """Return a stream of `source` as UTF-8. Unless `encoding` is UTF-8, it can only seek forward."""
    return source if encoding == "utf-8" else io.BufferedReader(_TranscodingStream(source, encoding, path))


class _TranscodingStream(io.RawIOBase):
    def __init__(self, source: io.BufferedIOBase, encoding: str, path: object) -> None:
        self._source = source
        self._encoding = encoding
        self._path = path
        self._decoder = codecs.getincrementaldecoder(encoding)()
        self._utf8_buffer = io.BytesIO()
        self._position = 0
        self._line_number = 1
        self._at_eof = False

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        size = self._utf8_buffer.readinto(buffer)
        while not size and not self._at_eof:
            self._utf8_buffer = io.BytesIO(self._decode_next_chunk().encode())
            size = self._utf8_buffer.readinto(buffer)
        self._position += size
        return size

    def _decode_next_chunk(self) -> str:
        chunk = self._source.read(_CHUNK_BYTES)
        self._at_eof = not chunk
        try:
            text = self._decoder.decode(chunk, self._at_eof)
        except UnicodeError as error:
            valid_prefix = error.object[: error.start] if isinstance(error, UnicodeDecodeError) else b""
            line_number = self._line_number + valid_prefix.decode(self._encoding, "replace").count("\n")
            raise DataError(f"{self._path}, line {line_number}: the text is not {self._encoding} ({error})") from None
        self._line_number += text.count("\n")
        return text

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        target = self._position + offset if whence == io.SEEK_CUR else offset
        assert target >= self._position
        while self._position < target and self.read(min(_CHUNK_BYTES, target - self._position)):
            pass
        return self._position

    def close(self) -> None:
        self._source.close()
        super().close()
