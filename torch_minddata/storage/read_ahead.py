"""Requesting all byte ranges of a batch from the disk at once. Reads and page faults would wait for each in turn."""

import os
from collections.abc import Iterable
from contextlib import suppress
lazy import resource  # Unix only

_ALIGNMENT_BYTES = 1 << 16  # the rows adjacent to a small row cost almost nothing, and the epoch will read them too
_MAX_REQUEST_BYTES = 1 << 18  # Linux truncates a longer request
_WARM_AFTER_IDLE_CALLS = 8


class _DiskActivity:
    """What `is_page_cache_cold` has observed in this process."""

    input_block_count = -1
    idle_call_count = 0  # consecutive calls that found `input_block_count` unchanged


def is_page_cache_cold() -> bool:
    """Return whether this process has recently read from a disk. For cached files, `read_ahead` is pure overhead."""
    if not hasattr(os, "posix_fadvise"):
        return False
    input_block_count = resource.getrusage(resource.RUSAGE_SELF).ru_inblock
    if input_block_count == _DiskActivity.input_block_count:
        _DiskActivity.idle_call_count += 1
    else:
        _DiskActivity.input_block_count = input_block_count
        _DiskActivity.idle_call_count = 0
    return _DiskActivity.idle_call_count < _WARM_AFTER_IDLE_CALLS


def read_ahead(path: str, spans: Iterable[tuple[int, int]] | None = None) -> None:
    """Start loading `spans`, which are `(offset, size)` pairs, or else the whole file, into the page cache.

    An `OSError` is ignored, because the read that follows reports it.
    """
    with suppress(OSError), open(path, "rb", buffering=0) as file:
        if spans is None:
            spans = [(0, os.fstat(file.fileno()).st_size)]
        for offset, size in sorted(spans):
            aligned_start = offset // _ALIGNMENT_BYTES * _ALIGNMENT_BYTES
            aligned_stop = (offset + size + _ALIGNMENT_BYTES - 1) // _ALIGNMENT_BYTES * _ALIGNMENT_BYTES
            for request_offset in range(aligned_start, aligned_stop, _MAX_REQUEST_BYTES):
                request_size = min(_MAX_REQUEST_BYTES, aligned_stop - request_offset)
                os.posix_fadvise(file.fileno(), request_offset, request_size, os.POSIX_FADV_WILLNEED)
