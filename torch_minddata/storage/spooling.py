"""Holding data of unknown size, such as a decompressed file, in bounded memory."""

import io
import mmap
import tempfile
from collections.abc import Iterator


def spool_chunks(chunks: Iterator[bytes], max_memory_bytes: int) -> bytes | memoryview:
    """Concatenate `chunks`. Above `max_memory_bytes`, the result is the memory map of an anonymous temporary file."""
    buffer = io.BytesIO()
    for chunk in chunks:
        buffer.write(chunk)
        if buffer.tell() > max_memory_bytes:
            break
    else:
        return buffer.getvalue()
    with tempfile.TemporaryFile() as file:
        file.write(buffer.getvalue())
        buffer.close()
        file.writelines(chunks)
        file.flush()
        return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ, trackfd=False))
