"""Resolving the `_target_` of an entry, and checking the entry's arguments against the target's signature."""

import importlib
import importlib.util
import inspect
import pkgutil
import re
from annotationlib import Format
from collections.abc import Collection, Mapping
from inspect import Parameter
from types import ModuleType
from typing import Any

from ..execution.stream.order import OrderKeywords
from ..pipeline.dataset import Operations
from ..pipeline.moved_arguments import MOVED_FROM_MAP_STYLE, MOVED_FROM_STREAMS
from .document import Document, KeyPath, describe_unknown_name

SPECIAL_KEYS = ("_target_", "_args_", "_partial_")
_PACKAGE_NAME = __name__.partition(".")[0]
_TRANSFORM_MODULES = ("vision", "text")
_PATH_PARAMETER_NAMES = re.compile(r"root|(.*_)?(path|file|filename|dir)")


def resolve_target(document: Document, key_path: KeyPath, name: Any) -> Any:
    """Return the object that the dotted `name` refers to. A name that tmd exports needs no package prefix."""
    if callable(name):
        return name
    package = importlib.import_module(_PACKAGE_NAME)
    root_name, *attribute_names = str(name).split(".")
    if not root_name or not all(attribute_names):
        raise document.make_error(key_path, f"expected a name, or names joined by single periods, not {name!r}")
    target = package
    if root_name in package.__all__:
        attribute_names.insert(0, root_name)
    elif root_name != "tmd":
        try:
            target = importlib.import_module(root_name)
        except (ImportError, ValueError, TypeError) as error:
            if getattr(error, "name", root_name) != root_name:  # the module exists, but one of its imports failed
                raise
            if attribute_names:
                message = describe_unknown_name("module", root_name, _list_root_modules())
            else:
                message = describe_unknown_name("", name, _list_exported_names(package))
            raise document.make_error(key_path, message) from None
    for attribute_name in attribute_names:
        target = _resolve_attribute(document, key_path, target, attribute_name)
    return target


def _resolve_attribute(document: Document, key_path: KeyPath, parent: Any, name: str) -> Any:
    """Return the attribute `name` of `parent`. A submodule is imported first if necessary."""
    if not hasattr(parent, name) and hasattr(parent, "__path__"):
        module_name = f"{parent.__name__}.{name}"
        if importlib.util.find_spec(module_name):
            importlib.import_module(module_name)
    if not hasattr(parent, name):
        choices = getattr(parent, "__all__", None) or [member for member in dir(parent) if not member.startswith("_")]
        raise document.make_error(key_path, describe_unknown_name("", name, choices))
    return getattr(parent, name)


def _list_root_modules() -> list[str]:
    """Return the module names with which a dotted `_target_` can begin."""
    return [module.name for module in pkgutil.iter_modules()] + sorted(_TRANSFORM_MODULES)


def _list_exported_names(package: ModuleType) -> list[str]:
    names = list(package.__all__)
    for module_name in _TRANSFORM_MODULES:
        names += [f"{module_name}.{name}" for name in getattr(package, module_name).__all__]
    return names


def get_parameters(target: Any) -> dict[str, Parameter] | None:
    """Return the parameters of `target`, with `**order` expanded, or None if its signature is unavailable."""
    # A dataset's `__new__` accepts any arguments, which hides the signature of its `__init__`.
    is_dataset_class = _is_dataset_class(target)
    function = target.__init__ if is_dataset_class else target
    try:
        signature = inspect.signature(function, annotation_format=Format.FORWARDREF)
    except TypeError, ValueError:
        return None
    items = list(signature.parameters.items())
    parameters = dict(items[1:] if is_dataset_class else items)  # without `self`
    if "order" in parameters and "OrderKeywords" in str(parameters["order"].annotation):
        del parameters["order"]
        for name in OrderKeywords.__annotations__:
            parameters[name] = Parameter(name, Parameter.KEYWORD_ONLY, default=None)
    return parameters


def _is_dataset_class(target: Any) -> bool:
    return isinstance(target, type) and issubclass(target, Operations)


def check_arguments(
    document: Document,
    key_path: KeyPath,
    target: Any,
    entry: Mapping[str, Any],
    supplied_names: Collection[str] | None = (),
) -> None:
    """Raise `RecipeError` if `entry` has an argument that `target` does not accept, or lacks a required one.

    `supplied_names` are the arguments that the caller adds later. None means that it may add any.
    """
    parameters = get_parameters(target)
    if parameters is None:
        return
    named_parameters = {
        name: parameter
        for name, parameter in parameters.items()
        if parameter.kind not in (Parameter.VAR_KEYWORD, Parameter.VAR_POSITIONAL)
    }
    if not any(parameter.kind is Parameter.VAR_KEYWORD for parameter in parameters.values()):
        for name in entry:
            if name not in named_parameters and name not in SPECIAL_KEYS:
                raise document.make_error((*key_path, name), _describe_unknown_argument(target, name, named_parameters))
    if supplied_names is None or entry.get("_partial_"):
        return
    remaining_names = [name for name in named_parameters if name not in supplied_names]
    positional_count = len(entry.get("_args_", ()))
    for name in remaining_names[positional_count:]:
        if named_parameters[name].default is Parameter.empty and name not in entry:
            raise document.make_error(key_path, f"{getattr(target, '__name__', target)} needs the argument {name!r}")


def _describe_unknown_argument(target: Any, name: str, parameter_names: Collection[str]) -> str:
    if _is_dataset_class(target) and (name in MOVED_FROM_MAP_STYLE or name in MOVED_FROM_STREAMS):
        return f"this source has no {name!r}; order and sharding belong under the split's `sampler`"
    choices = [*parameter_names, *SPECIAL_KEYS] if name[:1] == "_" else parameter_names
    return describe_unknown_name("argument", name, choices)


def is_path_parameter(parameter: Parameter | None) -> bool:
    if parameter is None:
        return False
    return "Path" in str(parameter.annotation) or bool(_PATH_PARAMETER_NAMES.fullmatch(parameter.name))
