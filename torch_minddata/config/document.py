"""Parsing a recipe into plain values, with the line number of each key for error messages."""

import difflib
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

lazy import yaml
lazy from omegaconf import DictConfig, OmegaConf
lazy from omegaconf.errors import OmegaConfBaseException

from ..formats.text.lines import read_all_lines
from ..storage.paths import PathLike, has_glob_match, path_exists, require_path, to_absolute_path

type KeyPath = tuple[str | int, ...]  # the mapping keys and list indices from the root of a recipe to a value

_MAX_DEPTH = 32  # ends the recursion into a YAML alias that contains itself


class RecipeError(ValueError):
    """An error in a recipe. The message gives its location.

    Example:
        >>> from torch_minddata import load_recipe
        >>> try:
        ...     load_recipe({"splits": {"train": {"source": {"_target_": "SST2Datset"}}}})
        ... except RecipeError as error:
        ...     print(error)
        splits.train.source._target_: there is no 'SST2Datset'; did you mean 'SST2Dataset'?
    """


def describe_unknown_name(category: str, name: Any, choices: Iterable[Any]) -> str:
    """Return the error message for an unknown `name`, with the closest of `choices`. `category` may be empty."""
    choices_by_lowercase = {str(choice).lower(): str(choice) for choice in choices}
    matches = difflib.get_close_matches(str(name).lower(), choices_by_lowercase, n=1, cutoff=0.5)
    if matches:
        hint = f"did you mean {choices_by_lowercase[matches[0]]!r}?"
    else:
        hint = f"the choices are {', '.join(choices_by_lowercase.values()):.400}"
    subject = f"{category} {name!r}" if category else repr(name)
    return f"there is no {subject}; {hint}"


@dataclass(frozen=True)
class Document:
    """A recipe's content, after overrides and interpolation, and the origin of each value."""

    content: dict[str, Any]
    path: Path | None  # None for a recipe that was given as a mapping
    line_numbers: Mapping[KeyPath, int]
    overrides: Mapping[KeyPath, str]  # the unparsed value of each overridden key

    @classmethod
    def read(cls, source: PathLike | Mapping[str, Any], overrides: Sequence[str]) -> Document:
        if isinstance(overrides, str):
            raise TypeError(f"overrides must be a list, such as [{overrides!r}]")
        path = None
        line_numbers: dict[KeyPath, int] = {}
        applied_overrides: dict[KeyPath, str] = {}
        try:
            if isinstance(source, Mapping):
                config = _make_writable_config(source)
            else:
                path = require_path(to_absolute_path("path", source), "a YAML file")
                file_config, line_numbers = _parse_yaml_file(path)
                config = _make_writable_config(file_config)
            applied_overrides = dict(_apply_override(config, override) for override in overrides)
            content: Any = OmegaConf.to_container(config, resolve=True, throw_on_missing=True)
        except yaml.YAMLError as error:
            raise RecipeError(_describe_yaml_error(error, path)) from None
        except OmegaConfBaseException as error:
            empty_document = cls({}, path, line_numbers, applied_overrides)
            key_path = _parse_key_path(error.full_key or "")
            raise empty_document.make_error(key_path, str(error).splitlines()[0]) from None
        return cls(content, path, line_numbers, applied_overrides)

    def make_error(self, key_path: KeyPath, message: str) -> RecipeError:
        """Return a `RecipeError` that prefixes `message` with the file, the line number and the dotted key."""
        dotted_key = ".".join(map(str, key_path))
        if any(key_path[: len(overridden_path)] == overridden_path for overridden_path in self.overrides):
            origin = "an override"
        elif line_number := self._find_line_number(key_path):
            origin = f"{self.path}, line {line_number}"
        else:
            origin = str(self.path or "")
        return RecipeError(": ".join(part for part in (origin, dotted_key, message) if part))

    def _find_line_number(self, key_path: KeyPath) -> int | None:
        """Return the line number of the longest prefix of `key_path` that is in the file."""
        for length in range(len(key_path), 0, -1):
            if key_path[:length] in self.line_numbers:
                return self.line_numbers[key_path[:length]]
        return None

    def resolve_paths(self, value: Any) -> Any:
        """Interpret `value`, a path or a list of paths, relative to the directory of the recipe file."""
        if isinstance(value, list):
            return list(map(self.resolve_paths, value))
        if not isinstance(value, str) or self.path is None:
            return value
        # A path from an override stays relative to the working directory if it exists there.
        prefixes = (prefix for prefix in self.overrides.values() if prefix and value.startswith(prefix))
        if any(path_exists(prefix) or has_glob_match(prefix) for prefix in prefixes):
            return value
        return str(self.path.parent / os.path.expanduser(value))


def _parse_yaml_file(path: Path) -> tuple[Any, dict[KeyPath, int]]:
    """Return the file's OmegaConf config and the line number of each key."""
    text = "\n".join(read_all_lines(path))
    root_node = yaml.compose(text, yaml.SafeLoader)
    if not isinstance(root_node, yaml.MappingNode):
        raise RecipeError(f"{path}: a recipe is a mapping with the key `splits`")
    line_numbers = dict(_iter_line_numbers(root_node, ()))
    return OmegaConf.create(text), line_numbers


def _iter_line_numbers(node: Any, key_path: KeyPath) -> Iterator[tuple[KeyPath, int]]:
    if len(key_path) >= _MAX_DEPTH:
        return
    children: list[tuple[str | int, Any, Any]] = []
    if node.id == "mapping":
        children = [(str(key_node.value), key_node.start_mark, value_node) for key_node, value_node in node.value]
    elif node.id == "sequence":
        children = [(index, item_node.start_mark, item_node) for index, item_node in enumerate(node.value)]
    for key, start_mark, child_node in children:
        child_path = (*key_path, key)
        yield child_path, start_mark.line + 1
        yield from _iter_line_numbers(child_node, child_path)


def _describe_yaml_error(error: Exception, path: Path | None) -> str:
    problem_mark = getattr(error, "problem_mark", None)
    origin = str(path) if problem_mark is None else f"{path}, line {problem_mark.line + 1}"
    return f"{origin}: {_describe_yaml_problem(error)}"


def _describe_yaml_problem(error: Exception) -> str:
    return f"not valid YAML: {getattr(error, 'problem', error)}"


def _make_writable_config(source: Any) -> Any:
    """Return a copy of the mapping `source` as an OmegaConf config that accepts new values and new keys."""
    if not isinstance(source, DictConfig):
        source = OmegaConf.create(dict(source), flags={"allow_objects": True})
    config = OmegaConf.merge(source)  # a copy whose interpolations can still refer to an enclosing Hydra config
    OmegaConf.set_struct(config, False)
    OmegaConf.set_readonly(config, False)
    return config


def _apply_override(config: Any, override: str) -> tuple[KeyPath, str]:
    """Merge `override`, which is `key=value` or `+key=value`, into `config`. Return its key path and its value."""
    key, separator, value = override.partition("=")
    if not separator:
        raise RecipeError(f"the override {override!r} does not have the format key=value")
    if not key.startswith("+"):
        _require_existing_key(config, key, override)
    try:
        config.merge_with_dotlist([override.lstrip("+")])
    except yaml.YAMLError as error:
        raise RecipeError(f"the override {override!r}: {_describe_yaml_problem(error)}") from None
    except OmegaConfBaseException as error:
        raise RecipeError(f"the override {override!r}: {str(error).splitlines()[0]}") from None
    return _parse_key_path(key.lstrip("+")), value


def _require_existing_key(config: Any, dotted_key: str, override: str) -> None:
    """Reject a misspelled key that no later check would detect. Keys within a split or a call are checked later."""
    key_path = _parse_key_path(dotted_key)
    if key_path[0] == "splits":
        key_path = key_path[:2]
    node = OmegaConf.to_container(config)
    for key in key_path:
        if not isinstance(node, dict):
            return
        if key not in node and "_target_" not in node:
            message = describe_unknown_name("key", key, node)
            raise RecipeError(f"the override {override!r}: {message} To add it, write +{dotted_key}")
        node = node.get(key)


def _parse_key_path(dotted_key: str) -> KeyPath:
    """Convert `a.0.b` or `a[0].b` to `("a", 0, "b")`."""
    parts = dotted_key.replace("[", ".").replace("]", "").split(".")
    return tuple(int(part) if part.isdecimal() else part for part in parts)
