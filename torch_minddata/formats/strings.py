"""Many strings in one buffer. Unlike Python objects, they stay shared between forked workers."""

import marshal
from collections.abc import Buffer, Sequence
from typing import Self

import numpy as np

from ..core.arrays import IndexArray
lazy from ..kernels.cpu.text_gathering import marshal_strings

_ERROR_HANDLER = "surrogatepass"  # that of `marshal`; a file name that is not UTF-8 contains surrogates


class StringArray:
    """String `i` is the UTF-8 text `data[starts[i] : stops[i]]`."""

    def __init__(self, data: Buffer, starts: IndexArray, stops: IndexArray) -> None:
        self.data = np.frombuffer(data, np.uint8)
        self.starts = starts
        self.stops = stops

    @classmethod
    def from_strings(cls, texts: Sequence[str]) -> Self:
        joined = "".join(texts)
        encoded = texts if joined.isascii() else (text.encode("utf-8", _ERROR_HANDLER) for text in texts)
        edges = np.zeros(len(texts) + 1, np.int64)
        np.fromiter(map(len, encoded), np.int64, len(texts)).cumsum(out=edges[1:])
        return cls(joined.encode("utf-8", _ERROR_HANDLER), edges[:-1], edges[1:])

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, index: int) -> str:
        return str(self.data.data[self.starts.item(index) : self.stops.item(index)], "utf-8", _ERROR_HANDLER)

    def take(self, indices: IndexArray) -> list[str]:
        # `marshal` creates strings faster than Arrow does, and two to three times as fast as `decode` and `split`.
        return marshal.loads(marshal_strings(self.data, self.starts, self.stops, indices).data)
