"""A byte range for each row of a batch, in one buffer or in several."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..core.arrays import IndexArray, find_equal_runs, view_at_every_byte
from ..core.threads import run_chunks_in_threads
lazy from ..kernels.cpu.spans import copy_spans

Buffer = memoryview | bytes  # many slices of a memoryview cause frequent garbage collections


class ByteSpans(NamedTuple):
    """Row `i` is `sizes[i]` bytes at the offset `starts[i]` of `buffers[buffer_indices[i]]`.

    If `buffer_indices` is None, `buffers` has a single entry.
    """

    buffers: Mapping[int, Buffer]
    buffer_indices: IndexArray | None
    starts: IndexArray
    sizes: IndexArray

    @classmethod
    def from_buffer(cls, buffer: Any, starts: IndexArray, sizes: IndexArray) -> ByteSpans:
        return cls({0: buffer if isinstance(buffer, bytes) else memoryview(buffer)}, None, starts, sizes)

    @property
    def buffer(self) -> Buffer:
        return next(iter(self.buffers.values()))

    def get_subspans(self, offsets: IndexArray | int, sizes: IndexArray) -> ByteSpans:
        """Return spans of `sizes` bytes, at `offsets` relative to the start of each span."""
        return ByteSpans(self.buffers, self.buffer_indices, self.starts + offsets, sizes)

    def take_rows(self, positions: IndexArray | slice) -> ByteSpans:
        buffer_indices = None if self.buffer_indices is None else self.buffer_indices[positions]
        return ByteSpans(self.buffers, buffer_indices, self.starts[positions], self.sizes[positions])

    def get_views(self) -> list[Buffer]:
        starts = self.starts.tolist()
        stops = (self.starts + self.sizes).tolist()
        if self.buffer_indices is None:
            buffer = self.buffer
            return [buffer[start:stop] for start, stop in zip(starts, stops, strict=True)]
        locations = zip(self.buffer_indices.tolist(), starts, stops, strict=True)
        return [self.buffers[buffer_index][start:stop] for buffer_index, start, stop in locations]

    def iter_bytes(self) -> Iterator[bytes]:
        """Yield a copy of each span. Only the current one occupies memory."""
        return map(bytes, self.get_views())

    def iter_buffers(self) -> Iterator[tuple[NDArray[np.uint8], IndexArray]]:
        """Yield each buffer as an array, with the positions of the spans that are in it."""
        if self.buffer_indices is None:
            yield np.frombuffer(self.buffer, np.uint8), np.arange(len(self.sizes))
            return
        order = self.buffer_indices.argsort(kind="stable")
        buffer_indices = self.buffer_indices[order]
        for run in find_equal_runs(buffer_indices):
            yield np.frombuffer(self.buffers[buffer_indices.item(run.start)], np.uint8), order[run]

    def read_integers(self, dtype: str) -> IndexArray:
        """Return the integer of type `dtype` at the start of each span."""
        if self.buffer_indices is None:
            return view_at_every_byte(self.buffer, dtype)[self.starts].astype(np.int64)
        integer_spans = self.get_subspans(0, np.full_like(self.sizes, np.dtype(dtype).itemsize))
        return integer_spans.to_array().view(dtype).astype(np.int64)

    def to_array(self) -> NDArray[np.uint8]:
        """Return a copy of the spans, concatenated."""
        return self._concat_spans()[0]

    def copy_to_buffer(self) -> ByteSpans:
        """Return the same spans in one compact buffer."""
        output, output_starts = self._concat_spans()
        return ByteSpans.from_buffer(output, output_starts, self.sizes)

    def _concat_spans(self) -> tuple[NDArray[np.uint8], IndexArray]:
        """Return a copy of the spans, concatenated, and the offset of each in it."""
        output_stops = self.sizes.cumsum()
        output_starts = output_stops - self.sizes
        if not len(output_stops):
            return np.empty(0, np.uint8), output_starts
        output = np.empty(output_stops[-1], np.uint8)
        run_chunks_in_threads(
            lambda rows: self.take_rows(rows)._copy_into(output, output_starts[rows]),
            len(output_stops),
            len(output) // len(output_stops),
        )
        return output, output_starts

    def _copy_into(self, output: NDArray[np.uint8], output_starts: IndexArray) -> None:
        for data, rows in self.iter_buffers():
            if not copy_spans(data, rows, self.starts, self.sizes, output, output_starts):
                raise IndexError(f"a span is outside its buffer of {len(data)} bytes")
