"""Finding other libraries' objects among the callers, by exact class. None of them reports that it is calling."""

import enum
import itertools
import sys
from collections.abc import Iterator
from typing import Any

# The methods through which a request for a state passes: torchdata's, a wrapper's and this package's.
_STATE_METHODS = ("state_dict", "load_state_dict", "get_state", "load_state", "_get_main_state", "reset")


class AccelerateMode(enum.Enum):
    """What a loader that Accelerate has prepared does with the batches."""

    PASS_THROUGH = enum.auto()  # one process; it only reads one batch ahead
    SHARD = enum.auto()  # every process keeps a part
    DISPATCH = enum.auto()  # process 0 reads, concatenates and slices


def iter_calling_methods() -> Iterator[tuple[Any, str]]:
    """Yield the object and the name of each method on the call stack, innermost first."""
    frame: Any = sys._getframe(1)
    while frame is not None:
        code = frame.f_code
        if code.co_argcount and code.co_varnames[0] == "self":
            yield frame.f_locals.get("self"), code.co_name
        frame = frame.f_back


def _get_loaded_classes(module_name: str, *class_names: str) -> tuple[type, ...]:
    """Return these classes if their module is loaded. If it is not, none of its objects can be calling."""
    module = sys.modules.get(module_name)
    return () if module is None else tuple(getattr(module, name) for name in class_names)


def find_accelerate_mode() -> AccelerateMode | None:
    classes = _get_loaded_classes(
        "accelerate.data_loader", "DataLoaderDispatcher", "BatchSamplerShard", "IterableDatasetShard", "DataLoaderShard"
    )
    if not classes:
        return None
    dispatcher_class, sampler_shard_class, dataset_shard_class, loader_class = classes
    for caller, _ in iter_calling_methods():
        if issubclass(type(caller), dispatcher_class):
            return AccelerateMode.DISPATCH
        if issubclass(type(caller), (sampler_shard_class, dataset_shard_class)):
            return AccelerateMode.SHARD
        if issubclass(type(caller), loader_class):
            return AccelerateMode.SHARD if type(caller.dataset) is dataset_shard_class else AccelerateMode.PASS_THROUGH
    return None


def _is_state_requested_by(classes: tuple[type, ...]) -> bool:
    """Return whether one of `classes` is saving or restoring, with only other state methods between it and here."""
    calls = itertools.takewhile(lambda call: call[1] in _STATE_METHODS, iter_calling_methods())
    return bool(classes) and any(issubclass(type(caller), classes) for caller, _ in calls)


def _get_torchdata_node_classes() -> tuple[type, ...]:
    return _get_loaded_classes("torchdata.nodes.adapters", "SamplerWrapper", "IterableWrapper")


def is_called_by_torchdata_node() -> bool:
    return _is_state_requested_by(_get_torchdata_node_classes())


def is_called_by_torchdata() -> bool:
    """Return whether torchdata asks for the state. It does so as it draws items, so the drawn count is the position."""
    sampler_classes = _get_loaded_classes("torchdata.stateful_dataloader.sampler", "_BatchSamplerIterator")
    return _is_state_requested_by(_get_torchdata_node_classes() + sampler_classes + get_stateful_iterator_classes())


def get_stateful_iterator_classes() -> tuple[type, ...]:
    return _get_loaded_classes("torchdata.stateful_dataloader.stateful_dataloader", "_StatefulBaseDataLoaderIter")
