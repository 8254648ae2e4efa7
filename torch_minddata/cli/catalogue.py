"""The descriptions of the sources, for `torch-minddata list` and the manual."""

import importlib
import re
import textwrap
from inspect import Parameter
from typing import Any

from ..config.calls import get_parameters
from ..execution.stream.order import OrderKeywords

_PACKAGE = importlib.import_module(__name__.partition(".")[0])
SOURCES: dict[str, Any] = {
    name.removesuffix("Dataset"): getattr(_PACKAGE, name)
    for name in sorted(_PACKAGE.__all__, key=str.lower)
    if name.endswith("Dataset") and name not in ("MapDataset", "StreamDataset")
}


def find_source_name(query: str) -> str | None:
    """Return the key of `SOURCES` that matches `query`, ignoring case and the suffix `Dataset`."""
    names_by_lowercase = {name.lower(): name for name in SOURCES}
    return names_by_lowercase.get(query.lower().removesuffix("dataset"))


def describe_source(name: str) -> dict[str, str]:
    source_class = SOURCES[name]
    first_paragraph = source_class.__doc__.partition("\n\n")[0]
    return {
        "name": source_class.__name__,
        "arguments": _format_parameters(source_class),
        "about": re.sub(r"\s+", " ", first_paragraph),
        "layout": source_class.layout,
    }


def _format_parameters(source_class: type) -> str:
    """Return the parameter list without annotations, and with the order keywords abbreviated to `**order`."""
    parameters = get_parameters(source_class) or {}
    order_names = OrderKeywords.__annotations__.keys()
    has_order_keywords = parameters.keys() >= order_names
    if has_order_keywords:
        parameters = {name: parameter for name, parameter in parameters.items() if name not in order_names}
    parts = [_format_parameter(parameter) for parameter in parameters.values()]
    positional_count = sum(parameter.kind is not Parameter.KEYWORD_ONLY for parameter in parameters.values())
    if positional_count < len(parameters):
        parts.insert(positional_count, "*")
    if has_order_keywords:
        parts.append("**order")
    return ", ".join(parts)


def _format_parameter(parameter: Parameter) -> str:
    if parameter.default is Parameter.empty:
        return parameter.name
    return f"{parameter.name}={parameter.default!r}".replace("'", '"')


def format_description(description: dict[str, str]) -> str:
    """Return a result of `describe_source` as text for a terminal."""
    wrapper = textwrap.TextWrapper(width=100, initial_indent="    ", subsequent_indent="    ")
    about = wrapper.fill(description["about"])
    layout = wrapper.fill(f"Layout: {description['layout']}")
    return f"{description['name']}({description['arguments']})\n{about}\n{layout}\n"


def format_markdown_table() -> str:
    lines = ["| Source | Rows | Layout |", "|---|---|---|"]
    for description in map(describe_source, SOURCES):
        signature = f"{description['name']}({description['arguments']})"
        escaped_layout = re.sub(r"[<*_|]", r"\\\g<0>", description["layout"])
        lines.append(f"| `{signature}` | {description['about']} | {escaped_layout} |")
    return "\n".join(lines)
