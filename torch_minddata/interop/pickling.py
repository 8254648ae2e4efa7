"""Pickling datasets for loader workers that are spawned instead of forked."""

import pickle
from contextvars import ContextVar
from multiprocessing.context import get_spawning_popen
from multiprocessing.reduction import ForkingPickler
from multiprocessing.sharedctypes import reduce_ctype  # type: ignore[attr-defined]
from types import FunctionType
from typing import Any

lazy import cloudpickle

from ..core.process import get_inheritable_settings, inherit_settings

_is_pickling_by_value = ContextVar("is_pickling_by_value", default=False)


def is_spawning() -> bool:
    """Return whether the pickling in progress is for a new child process, and is not a by-value copy nested in it."""
    return get_spawning_popen() is not None and not _is_pickling_by_value.get()


def register_shared_structure[T: type](structure_type: T) -> T:
    """Let a `RawValue` of this ctypes structure be shared even if it is created while a worker's arguments are pickled.

    `multiprocessing` registers the type with its first value, which is too late for a pickler that already exists.
    """
    ForkingPickler.register(structure_type, reduce_ctype)
    return structure_type


class WorkerSettings:
    """Pickled as part of a dataset, it gives a spawned worker the thread count and rank that a forked one inherits."""

    def __reduce__(self) -> tuple[Any, ...]:
        return (_restore_settings, get_inheritable_settings()) if is_spawning() else (WorkerSettings, ())


def _restore_settings(thread_count: int | None, parent_rank: tuple[int, int]) -> WorkerSettings:
    inherit_settings(thread_count, parent_rank)
    return WorkerSettings()


class _FunctionByValue:
    def __init__(self, function: FunctionType) -> None:
        self._function = function

    def __reduce__(self) -> tuple[Any, ...]:
        with _is_pickling_by_value.set(True):  # the function may refer to the dataset that holds it
            return pickle.loads, (cloudpickle.dumps(self._function),)


def wrap_local_functions(state: dict[str, Any]) -> dict[str, Any]:
    """Make the lambdas and nested functions in `state`, also in lists, picklable: `pickle` stores only a name."""
    if not is_spawning():
        return state
    return {name: _wrap_value(value) for name, value in state.items()}


def get_dataset_state(dataset: object) -> dict[str, Any]:
    """Return the `__getstate__` of a dataset or a reader."""
    return {**wrap_local_functions(vars(dataset)), "_tmd_worker_settings": WorkerSettings()}


def _is_local_function(value: Any) -> bool:
    return isinstance(value, FunctionType) and "<" in value.__qualname__


def _wrap_value(value: Any) -> Any:
    if type(value) is list and any(map(_is_local_function, value)):
        return list(map(_wrap_value, value))
    return _FunctionByValue(value) if _is_local_function(value) else value
