"""Checking and building a recipe's entries: calls, and pipelines, which are a source with operations."""

import functools
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from inspect import Parameter
from typing import Any

from ..core.errors import DataError
from ..pipeline.dataset import Operations
from ..pipeline.facades import MapDataset, StreamDataset
from .calls import SPECIAL_KEYS, check_arguments, get_parameters, is_path_parameter, resolve_target
from .document import Document, KeyPath, RecipeError, describe_unknown_name

PIPELINE_KEYS = ("source", "operations")
_ROW_PRESERVING_OPERATIONS = ("map", "map_batch", "pad", "project", "rename", "tuples")
_OTHER_OPERATIONS = (
    "filter",
    "take",
    "skip",
    "concat",
    "zip",
    "split",
    "stream",
    "indexed",
    "flat_map",
    "repeat",
    "batch",
)
_OPERATION_METHODS = {
    name: getattr(MapDataset, name, None) or getattr(StreamDataset, name)
    for name in _ROW_PRESERVING_OPERATIONS + _OTHER_OPERATIONS
}


def is_call(entry: Any) -> bool:
    return isinstance(entry, dict) and "_target_" in entry


def _is_pipeline(entry: Any) -> bool:
    return isinstance(entry, dict) and is_call(entry.get("source")) and "_target_" not in entry


def _is_buildable(entry: Any) -> bool:
    return is_call(entry) or _is_pipeline(entry)


def _is_misspelled_special_key(key: str) -> bool:
    return key.strip("_") in ("target", "args", "partial") or key.startswith("_t")


def _accepts_order_keywords(function: Any) -> bool:
    parameters = get_parameters(function) or {}
    return "remainder" in parameters and "group" in parameters


class EntryBuilder:
    """Checks and builds the entries of one document. Each `key_path` locates its entry for error messages."""

    def __init__(self, document: Document) -> None:
        self._document = document
        self._top_level_entries = [entry for entry in document.content.values() if _is_buildable(entry)]
        self._top_level_results: dict[int, Any] = {}  # by index in `_top_level_entries`

    def check_entry(self, key_path: KeyPath, entry: Any, supplied_names: Collection[str] | None = ()) -> None:
        """Check `entry` recursively. `supplied_names` is as in `check_arguments`."""
        if _is_pipeline(entry):
            self.check_keys(key_path, entry, PIPELINE_KEYS)
            self.check_pipeline(key_path, entry)
            return
        if is_call(entry):
            check_arguments(self._document, key_path, self.get_target(key_path, entry), entry, supplied_names)
        elif isinstance(entry, dict):
            for key in entry:
                if _is_misspelled_special_key(str(key)):
                    raise self._document.make_error((*key_path, key), describe_unknown_name("key", key, ["_target_"]))
        self.check_children(key_path, entry)

    def check_children(self, key_path: KeyPath, entry: Any) -> None:
        if isinstance(entry, dict):
            for key, child in entry.items():
                self.check_entry((*key_path, key), child)
        elif isinstance(entry, list):
            for index, child in enumerate(entry):
                self.check_entry((*key_path, index), child)

    def check_keys(self, key_path: KeyPath, entry: Any, valid_keys: Collection[str]) -> None:
        if not isinstance(entry, dict):
            message = f"expected a mapping with the keys {', '.join(valid_keys)}, not {entry!r:.60}"
            raise self._document.make_error(key_path, message)
        for key in entry:
            if key not in valid_keys:
                raise self._document.make_error((*key_path, key), describe_unknown_name("key", key, valid_keys))

    def check_pipeline(self, key_path: KeyPath, entry: Mapping[str, Any]) -> None:
        source_path = (*key_path, "source")
        source = entry.get("source")
        self.check_entry(source_path, source)
        if not _is_buildable(source):
            raise self._document.make_error(source_path, "expected a call, such as {_target_: STL10Dataset, ...}")
        operations = entry.get("operations") or []
        if not isinstance(operations, list):
            raise self._document.make_error((*key_path, "operations"), "expected a list of calls")
        for index, operation in enumerate(operations):
            self._check_operation((*key_path, "operations", index), operation)

    def _check_operation(self, key_path: KeyPath, operation: Any) -> None:
        if not is_call(operation):
            self.check_entry(key_path, operation)  # a misspelled `_target_` has a more specific message
            raise self._document.make_error(key_path, "expected a call, such as {_target_: map, operations: ...}")
        function = self._resolve_operation(key_path, operation["_target_"])
        if isinstance(function, type):
            message = "a transform goes inside a map: {_target_: map, operations: [...]}"
            raise self._document.make_error(key_path, message)
        parameter_names = list(get_parameters(function) or ())
        supplied_names = parameter_names[:1]  # the first parameter receives the dataset
        check_arguments(self._document, key_path, function, operation, supplied_names)
        self.check_children(key_path, operation)

    def get_target(self, key_path: KeyPath, entry: Mapping[str, Any]) -> Any:
        return resolve_target(self._document, (*key_path, "_target_"), entry["_target_"])

    def _resolve_operation(self, key_path: KeyPath, name: Any) -> Any:
        """Return the dataset method `name` or, for a dotted `name`, a function whose first argument is the dataset."""
        target_path = (*key_path, "_target_")
        if not isinstance(name, str) or "." in name:
            return resolve_target(self._document, target_path, name)
        if name not in _OPERATION_METHODS:
            raise self._document.make_error(target_path, describe_unknown_name("operation", name, _OPERATION_METHODS))
        return _OPERATION_METHODS[name]

    def build_entry(self, key_path: KeyPath, entry: Any) -> Any:
        """Build `entry` recursively. A top-level entry is built only once, however often it is referenced."""
        if isinstance(entry, list):
            return [self.build_entry((*key_path, index), child) for index, child in enumerate(entry)]
        if not isinstance(entry, dict):
            return entry
        if not _is_buildable(entry):
            return {key: self.build_entry((*key_path, key), child) for key, child in entry.items()}
        if entry not in self._top_level_entries:
            return self._build_call_or_pipeline(key_path, entry)
        index = self._top_level_entries.index(entry)
        if index not in self._top_level_results:
            self._top_level_results[index] = self._build_call_or_pipeline(key_path, entry)
        return self._top_level_results[index]

    def _build_call_or_pipeline(self, key_path: KeyPath, entry: Mapping[str, Any]) -> Any:
        if is_call(entry):
            return self.call_target(key_path, entry)
        return self.build_pipeline(key_path, entry, order_keywords={})[-1]

    def call_target(self, key_path: KeyPath, entry: Mapping[str, Any], target: Any = None, /, **defaults: Any) -> Any:
        """Call `target`, by default the `_target_` of `entry`, with the entry's arguments, which replace `defaults`."""
        if target is None:
            target = self.get_target(key_path, entry)
        if not callable(target):  # such as torch.int64
            return target
        parameters = get_parameters(target) or {}
        parameters_by_position = dict(enumerate(parameters.values()))
        args = [
            self._build_argument((*key_path, "_args_", position), value, parameters_by_position.get(position))
            for position, value in enumerate(entry.get("_args_", ()))
        ]
        kwargs = {
            name: self._build_argument((*key_path, name), value, parameters.get(name))
            for name, value in entry.items()
            if name not in SPECIAL_KEYS
        }
        defaults = {name: value for name, value in defaults.items() if name not in kwargs}
        with self.locate_errors(key_path):
            if entry.get("_partial_"):
                return functools.partial(target, *args, **defaults, **kwargs)
            return target(*args, **defaults, **kwargs)

    def _build_argument(self, key_path: KeyPath, entry: Any, parameter: Parameter | None) -> Any:
        value = self.build_entry(key_path, entry)
        return self._document.resolve_paths(value) if is_path_parameter(parameter) else value

    @contextmanager
    def locate_errors(self, key_path: KeyPath) -> Iterator[None]:
        """Convert a `ValueError` or `TypeError` that has no location into a `RecipeError` at `key_path`."""
        try:
            yield
        except DataError, RecipeError:
            raise
        except (ValueError, TypeError) as error:
            raise self._document.make_error(key_path, str(error)) from error

    def build_pipeline(
        self, key_path: KeyPath, entry: Mapping[str, Any], order_keywords: Mapping[str, Any]
    ) -> list[Any]:
        """Return the final dataset, preceded by the intermediate datasets that have the same rows.

        `order_keywords` are default arguments of each source or operation that creates a stream.
        """
        datasets = [self._build_source((*key_path, "source"), entry["source"], order_keywords)]
        for index, operation in enumerate(entry.get("operations") or ()):
            dataset = self._apply_operation((*key_path, "operations", index), operation, datasets[-1], order_keywords)
            if operation["_target_"] not in _ROW_PRESERVING_OPERATIONS:
                datasets.clear()
            datasets.append(dataset)
        return datasets

    def _build_source(self, key_path: KeyPath, source: Mapping[str, Any], order_keywords: Mapping[str, Any]) -> Any:
        if order_keywords and is_call(source) and _accepts_order_keywords(self.get_target(key_path, source)):
            return self.call_target(key_path, source, **order_keywords)
        return self.build_entry(key_path, source)

    def _apply_operation(
        self, key_path: KeyPath, operation: Mapping[str, Any], dataset: Any, order_keywords: Mapping[str, Any]
    ) -> Any:
        name = operation["_target_"]
        if name not in _OPERATION_METHODS:
            function = functools.partial(self._resolve_operation(key_path, name), dataset)
        elif isinstance(dataset, Operations) and hasattr(dataset, name):
            function = getattr(dataset, name)
        else:
            raise self._document.make_error(key_path, f"a {type(dataset).__name__} has no operation {name!r}")
        defaults = order_keywords if _accepts_order_keywords(function) else {}
        return self.call_target(key_path, operation, function, **defaults)
