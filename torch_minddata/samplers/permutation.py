"""A permutation that is computed per position, with no array of all rows. Stored states depend on its output."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..core.arrays import IndexArray

type PositionMap = Callable[[IndexArray], IndexArray]

# A Feistel network on a few bits shuffles poorly, so up to this size the positions are sorted by their hashes.
_MAX_TABLE_SIZE = 1 << 12
_ROUND_COUNT = 6
_CHUNK_SIZE = 1 << 15  # positions that stay in the CPU cache through all rounds


def hash64(values: NDArray[Any], key: int) -> NDArray[np.uint64]:
    """Return the outputs at indices `values` of the SplitMix64 generator seeded with `key`."""
    mixed = (values.astype(np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(key)
    mixed = (mixed ^ (mixed >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ (mixed >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return mixed ^ (mixed >> np.uint64(31))


def hash_to_uniform(values: NDArray[Any], key: int) -> NDArray[np.float64]:
    """Return a pseudorandom number in [0, 1) for each value."""
    return (hash64(values, key) >> np.uint64(11)) * 2.0**-53


def keep_positions(positions: IndexArray) -> IndexArray:
    return positions


def make_permutation(size: int, key: int) -> IndexArray:
    """Return `Permutation(size, key)` as an array."""
    return Permutation(size, key)(np.arange(size))


class Permutation:
    """A bijection of `range(size)`, determined by `key`."""

    def __init__(self, size: int, key: int) -> None:
        self._size = size
        self._table = hash64(np.arange(size), key).argsort() if size <= _MAX_TABLE_SIZE else None
        self._round_keys = (hash64(np.arange(_ROUND_COUNT), key) >> np.uint64(32)).astype(np.uint32)
        # The network permutes pairs (high, low) whose range exceeds `size` by less than one value of `high`.
        self._low_bits = ((size - 1).bit_length() + 1) // 2
        self._high_count = -(-size >> self._low_bits)

    def __call__(self, positions: IndexArray) -> IndexArray:
        if self._table is not None:
            return self._table[positions]
        result = np.empty_like(positions)
        for start in range(0, len(positions), _CHUNK_SIZE):
            chunk = self._encrypt(positions[start : start + _CHUNK_SIZE])
            # Cycle walking: a value that is out of range is encrypted again until it is in range.
            out_of_range = (chunk >= self._size).nonzero()[0]
            while len(out_of_range):
                retried = self._encrypt(chunk[out_of_range])
                chunk[out_of_range] = retried
                out_of_range = out_of_range[retried >= self._size]
            result[start : start + _CHUNK_SIZE] = chunk
        return result

    def _encrypt(self, values: IndexArray) -> IndexArray:
        high = (values >> self._low_bits).astype(np.uint32)
        low = (values & ((1 << self._low_bits) - 1)).astype(np.uint32)
        high_count = np.uint32(self._high_count)
        hashes_per_high = np.uint32(-(-(1 << 32) // self._high_count))
        for high_key, low_key in self._round_keys.reshape(-1, 2):
            high += _hash32(low, high_key) // hashes_per_high
            np.minimum(high, high - high_count, out=high)  # modulo `high_count`, since a negative difference wraps
            low ^= _hash32(high, low_key) >> np.uint32(32 - self._low_bits)
        return (high.astype(np.int64) << self._low_bits) | low


def _hash32(values: NDArray[np.uint32], key: np.uint32) -> NDArray[np.uint32]:
    """Return a hash whose upper bits are well distributed."""
    mixed = values ^ key
    mixed *= np.uint32(0x9E3779B1)
    mixed ^= mixed >> np.uint32(15)
    mixed *= np.uint32(0x85EBCA77)
    return mixed
