"""Copying users' functions together with their state, so that calling a copy leaves the original unchanged."""

import functools
import io
import os
import pickle
import site
import sys
import sysconfig
from types import FunctionType
from typing import Any

import cloudpickle
from torch.utils.data import Dataset

from ..storage.memory_maps import is_memory_mapped

_PACKAGE_NAME = __name__.partition(".")[0]
_TRACKING_ID_POSITION = 4  # among the arguments with which cloudpickle creates a class


def copy_functions(functions: list[Any]) -> list[Any]:
    """Return a copy of each function. State that several of them share is shared by their copies.

    The copy includes closures, instance attributes, and the globals that the user's functions and callable classes
    refer to. Modules, installed libraries' functions, other classes, datasets and read-only memory maps are shared.
    """
    buffer = io.BytesIO()
    pickler = _CopyPickler(buffer)
    pickler.dump(functions)
    buffer.seek(0)
    return _CopyUnpickler(buffer, pickler.shared_objects).load()


class _CopyPickler(cloudpickle.Pickler):
    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.shared_objects: dict[int, Any] = {}

    def persistent_id(self, value: Any) -> int | None:
        if not _is_shared(value):
            return None
        self.shared_objects[id(value)] = value
        return id(value)

    def reducer_override(self, value: Any) -> Any:
        # cloudpickle stores only the name of an importable function, so its "copy" would use the original's globals.
        if isinstance(value, FunctionType) and _is_user_module(value.__module__):
            return self._dynamic_function_reduce(value)
        if isinstance(value, type):
            return _reduce_to_new_class(value)
        return super().reducer_override(value)


class _CopyUnpickler(pickle.Unpickler):
    def __init__(self, file: io.BytesIO, shared_objects: dict[int, Any]) -> None:
        super().__init__(file)
        self._shared_objects = shared_objects

    def persistent_load(self, object_id: int) -> Any:
        return self._shared_objects[object_id]


def _reduce_to_new_class(cls: type) -> tuple[Any, ...]:
    """With its tracking id, cloudpickle would find `cls` itself when loading, and overwrite its attributes."""
    create_class, arguments, *state = cloudpickle.cloudpickle._dynamic_class_reduce(cls)
    arguments = list(arguments)
    arguments[_TRACKING_ID_POSITION] = None
    return create_class, tuple(arguments), *state


def _is_shared(value: Any) -> bool:
    if isinstance(value, type):
        # Rows may hold instances of the other classes, which `isinstance` in a copied function must still recognize.
        has_callable_instances = any(isinstance(vars(base).get("__call__"), FunctionType) for base in value.__mro__)
        return not (has_callable_instances and _is_user_module(value.__module__))
    is_sentinel = type(value) is object
    if is_sentinel or isinstance(value, Dataset):
        return True
    return is_memory_mapped(value) and not value.flags.writeable


def _is_user_module(module_name: str | None) -> bool:
    """Return whether the module is neither this package, nor in the standard library, nor installed."""
    module = sys.modules.get(module_name or "")
    if module is None or module_name == "__main__":
        return True
    if module.__name__.partition(".")[0] == _PACKAGE_NAME:
        return False
    path = getattr(module, "__file__", None)
    return path is not None and not path.startswith(_list_library_directories())


@functools.cache
def _list_library_directories() -> tuple[str, ...]:
    directories = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
    directories += [entry for entry in sys.path if entry.endswith(("site-packages", "dist-packages"))]
    return tuple(directory + os.sep for directory in directories)
