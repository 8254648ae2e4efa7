"""Pickled dicts of built-in values and numeric arrays, the format of CIFAR's Python version.

No function that a pickle names is imported or called. NumPy's constructors are replaced too, because they accept an
object dtype together with raw bytes, which would become pointers.
"""

import pickle
import re
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..core.errors import DataError
from ..storage.files import open_file

_NUMERIC_TYPE_CODE = re.compile(r"[uif][1248]")
_PYTHON2_ENCODING = "latin1"  # maps each byte of a Python 2 `str` to one character


class _PickledDtype:
    def __init__(self, type_code: str, *flags: Any) -> None:
        if not _NUMERIC_TYPE_CODE.fullmatch(type_code):
            raise pickle.UnpicklingError(f"the dtype {type_code!r:.40} is not numeric")
        self.dtype = np.dtype(type_code)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        byte_order = state[1]
        self.dtype = self.dtype.newbyteorder(byte_order)


class _PickledArray:
    """Up to protocol 4, NumPy pickles an empty array, followed by its state."""

    values: NDArray[Any]

    def __init__(self, *empty_array_arguments: Any) -> None:
        pass

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        _, shape, dtype, is_column_major, data = state
        if isinstance(data, str):
            data = data.encode(_PYTHON2_ENCODING)
        self.values = _create_array(data, dtype, shape, "F" if is_column_major else "C")


def _create_array(data: bytes, dtype: _PickledDtype, shape: tuple[int, ...], order: Any) -> NDArray[Any]:
    return np.frombuffer(data, dtype.dtype).reshape(shape, order=order)


def _encode_bytes(text: str, encoding: str) -> bytes:
    """Up to protocol 2, Python 3 pickles `bytes` as a call of `codecs.encode(text, "latin1")`."""
    return text.encode(_PYTHON2_ENCODING)


_GLOBAL_REPLACEMENTS = {
    "numpy.dtype": _PickledDtype,
    "numpy.ndarray": _PickledArray,
    "numpy.core.multiarray._reconstruct": _PickledArray,
    "numpy._core.multiarray._reconstruct": _PickledArray,
    "numpy.core.numeric._frombuffer": _create_array,
    "numpy._core.numeric._frombuffer": _create_array,
    "_codecs.encode": _encode_bytes,
}


class _RestrictedUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        qualified_name = f"{module}.{name}"
        if qualified_name not in _GLOBAL_REPLACEMENTS:
            raise pickle.UnpicklingError(f"it names the global {qualified_name!r:.80}, which is not allowed")
        return _GLOBAL_REPLACEMENTS[qualified_name]


def load_entries(path: Path, *keys: str) -> list[Any]:
    """Return the values of `keys` in a pickled dict, whose own keys may be `str` or `bytes`."""
    with open_file(path) as file:
        try:
            stored_entries = _RestrictedUnpickler(file, encoding=_PYTHON2_ENCODING).load()
            entries = {
                decode_name(key): value.values if isinstance(value, _PickledArray) else value
                for key, value in stored_entries.items()
            }
        except Exception as error:  # a corrupt pickle raises errors of many types, and a corrupt size MemoryError
            raise DataError(f"{path}: not a valid pickle of a dict of arrays ({error})") from None
    if missing_keys := [key for key in keys if key not in entries]:
        raise DataError(f"{path}: the pickled dict has no key {missing_keys[0]!r}")
    return [entries[key] for key in keys]


def decode_name(name: str | bytes) -> str:
    """Return `name` as `str`. It is `bytes` if a Python 2 pickle was loaded with `encoding="bytes"` and saved again."""
    return name if isinstance(name, str) else name.decode(_PYTHON2_ENCODING)
