"""The exceptions for invalid data."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray


class DataError(ValueError):
    """Data that cannot be read. The message names the file, the location in it and the cause.

    Example:
        >>> try:
        ...     raise DataError("reviews.csv, line 7: 2 fields, expected 3")
        ... except ValueError as error:
        ...     print(error)
        reviews.csv, line 7: 2 fields, expected 3
    """


class RowError(DataError):
    """An invalid value at `position` in a batch. The dataset converts the position to a location in a file."""

    def __init__(self, cause: str, position: int = 0) -> None:
        super().__init__(cause)
        self.position = position


class ParseError(DataError):
    """Invalid bytes at `offset` in a buffer. The buffer's reader converts the offset to a file and a line."""

    def __init__(self, cause: str, offset: int = 0) -> None:
        super().__init__(cause)
        self.offset = offset


def raise_for_invalid_rows(is_invalid: NDArray[np.bool_], cause: str | Callable[[int], str]) -> None:
    """Raise `RowError` for the first position where `is_invalid` is true."""
    if np.count_nonzero(is_invalid):
        position = int(is_invalid.argmax())
        raise RowError(cause if isinstance(cause, str) else cause(position), position)
