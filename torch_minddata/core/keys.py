"""Stable hashes of seed components and of arrays."""

import hashlib
from typing import Any

import numpy as np
from numpy.typing import NDArray


def derive_key(*parts: int | str) -> int:
    """Return a 64-bit key that, unlike a sum, changes if any part changes. Stored sampler states depend on it."""
    text = "/".join(map(str, parts))
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest(), "little")


def hash_array(array: NDArray[Any]) -> str:
    """Return a digest that identifies `array` in a state dict."""
    return hashlib.blake2b(np.ascontiguousarray(array).data, digest_size=8).hexdigest()
