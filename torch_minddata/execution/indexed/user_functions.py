"""Calling a user's function on rows."""

from collections.abc import Callable, Iterable
from typing import Any

from ...core.errors import DataError, RowError
from .reader import RowLocator


def get_function_name(function: Any) -> str:
    return getattr(function, "__name__", None) or " ".join(repr(function).split())[:80]


def call_on_rows(function: Callable[..., Any], arguments: Iterable[Iterable[Any]], locator: RowLocator) -> list[Any]:
    """Call `function` with each row's arguments. An exception keeps its type and gains a note that names the row."""
    results: list[Any] = []
    try:
        for row_arguments in arguments:
            results.append(function(*row_arguments))
    except DataError as error:
        raise RowError(str(error), len(results)) from error
    except Exception as error:
        error.add_note(f"while processing {locator.locate(len(results))}")
        raise
    return results
