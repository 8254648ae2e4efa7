"""An array that is read only when, and where, it is needed."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray


class LazyArray(NamedTuple):
    """One row's array before it is read, so that `pad` can have it written directly into the batch."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    write: Callable[[NDArray[Any]], None]
    view: NDArray[Any] | None = None  # a read-only view of the array, if it is in a memory-mapped file

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def load(self) -> NDArray[Any]:
        """Read the array into new memory."""
        array = np.empty(self.shape, self.dtype)
        self.write(array)
        return array

    def get_array(self) -> NDArray[Any]:
        """Return the array, without a copy if possible. The result may be read-only."""
        return self.load() if self.view is None else self.view
