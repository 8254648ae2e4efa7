"""Parsing a command's DATA argument: a source and its path, a MindRecord file, or a recipe."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from inspect import Parameter
from pathlib import Path
from typing import Any

import click
lazy import yaml

from ..config.calls import get_parameters
from ..config.document import RecipeError, describe_unknown_name
from ..config.recipe import load_recipe
from ..execution.indexed.reader import BatchReader
from ..formats.mindrecord.sets import list_first_shard_paths
from ..pipeline.dataset import Operations
from ..pipeline.facades import StreamDataset, get_reader, get_stream_controller
from ..storage.paths import is_directory, path_exists
from .catalogue import SOURCES, find_source_name

# The values that are parsed as YAML. Any other value is a string.
_YAML_LITERAL = re.compile(r"[-+]?(0|[1-9][0-9]*)(\.[0-9]+)?|[Tt]rue|[Ff]alse|null|\[.*\]|\{.*\}")


@dataclass(frozen=True)
class OpenedData:
    reader: BatchReader  # reads all rows in their stored order, before a stream's `repeat` and `batch`
    batch_size: int | None = None  # only a recipe has one


def open_data(arguments: Sequence[str], split: str | None, **defaults: Any) -> OpenedData:
    """Open the data that `arguments` specify. A source gets each of `defaults` that it accepts, unless overridden."""
    first_argument, *other_arguments = arguments
    if first_argument.lower().endswith((".yaml", ".yml")):
        return _open_recipe(first_argument, other_arguments, split)
    if split is not None:
        raise click.UsageError("--split is for a recipe; a source takes usage=NAME")
    if source_name := find_source_name(first_argument):
        return _open_source(SOURCES[source_name], other_arguments, defaults)
    _require_mindrecord_path(first_argument)
    return _open_source(SOURCES["Mind"], arguments, defaults)


def _require_mindrecord_path(path: str) -> None:
    candidates = [Path(path), *list_first_shard_paths(Path(path).absolute())]
    if not any(map(path_exists, candidates)):
        raise click.UsageError(describe_unknown_name("file or source", path, SOURCES))
    if is_directory(path):
        raise click.UsageError(f"{path} is a directory; put the name of its source before it, as `list` shows it")


def _get_row_reader(dataset: Any) -> BatchReader:
    if isinstance(dataset, StreamDataset):
        return get_stream_controller(dataset).plan.reader
    return get_reader(dataset)


def _open_source(source_class: Any, arguments: Sequence[str], defaults: dict[str, Any]) -> OpenedData:
    source_name = source_class.__name__
    parameters = get_parameters(source_class) or {}
    paths, keywords = _parse_source_arguments(source_name, parameters, arguments)
    keywords = {name: value for name, value in defaults.items() if name in parameters} | keywords
    path_parameter = next(iter(parameters))
    if paths:
        if len(paths) > 1 and path_parameter != "dataset_files":
            raise click.UsageError(f"{paths[1]!r} does not have the format name=value")
        keywords[path_parameter] = paths if len(paths) > 1 else paths[0]
    for name, parameter in parameters.items():
        if parameter.default is Parameter.empty and name not in keywords:
            missing_argument = "its PATH" if name == path_parameter else f"{name}=..."
            raise click.UsageError(f"{source_name} needs {missing_argument}")
    return OpenedData(_get_row_reader(source_class(**keywords)))


def _parse_source_arguments(
    source_name: str, parameters: dict[str, Parameter], arguments: Sequence[str]
) -> tuple[list[str], dict[str, Any]]:
    """Return the paths and the parsed `name=value` pairs among `arguments`."""
    paths = []
    keywords = {}
    for argument in arguments:
        name, separator, text = argument.partition("=")
        is_assignment = bool(separator) and name.isidentifier()
        if is_assignment and name in parameters:
            keywords[name] = _parse_value(text, parameters[name].default)
        elif is_assignment and not path_exists(argument):
            raise click.UsageError(f"{source_name}: {describe_unknown_name('argument', name, parameters)}")
        else:
            paths.append(argument)
    return paths, keywords


def _parse_value(text: str, default: Any) -> Any:
    if isinstance(default, str) or not _YAML_LITERAL.fullmatch(text):
        return "\t" if text == "\\t" else text
    try:
        return yaml.safe_load(text)
    except yaml.YAMLError:
        raise click.UsageError(f"{text!r} is not a list such as [0, 'a'] or a mapping such as {{a: 1}}") from None


def _open_recipe(path: str, overrides: list[str], split: str | None) -> OpenedData:
    if not split:
        split_entries = load_recipe(path, overrides, splits=()).config["splits"]
        split = next(iter(split_entries), "train")
    recipe = load_recipe(path, overrides, splits=[split])
    dataset = recipe.datasets[split]
    if not isinstance(dataset, Operations):
        raise RecipeError(f"{path}: the commands need a tmd dataset; wrap {type(dataset).__name__} in GeneratorDataset")
    loader: Any = recipe.loaders[split]
    batching = get_stream_controller(loader.dataset).plan.batching if isinstance(dataset, StreamDataset) else None
    batch_size = batching.size if batching else getattr(loader.batch_sampler, "batch_size", None)
    return OpenedData(_get_row_reader(dataset), batch_size)
