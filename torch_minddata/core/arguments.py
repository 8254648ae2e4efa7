"""Argument validation, with messages that name the argument and its valid values."""

import enum
import operator
from collections.abc import Collection, Iterable
from typing import Any


def validate_choice[T](name: str, value: T, choices: Collection[T]) -> T:
    if value not in list(choices):
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")
    return value


def validate_integer(name: str, value: Any, minimum: int | None = None, maximum: int | None = None) -> int:
    """Return `value` as a built-in int between `minimum` and `maximum`, inclusive."""
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"{name} must be an integer, not {value!r}")
    number = operator.index(value)
    if (minimum is not None and number < minimum) or (maximum is not None and number > maximum):
        bounds = f"at least {minimum}" if maximum is None else f"from {minimum} to {maximum}"
        raise ValueError(f"{name} must be {bounds}, not {number}")
    return number


def validate_column_names(name: str, value: str | Iterable[str]) -> tuple[str, ...]:
    """Return one column name or several as a tuple. Duplicates are an error."""
    names = tuple(value) if isinstance(value, Iterable) and not isinstance(value, str) else (value,)
    if not names or not all(isinstance(item, str) for item in names):
        raise TypeError(f"{name} must be a column name or a list of them, not {value!r}")
    if len(set(names)) < len(names):
        raise ValueError(f"{name} names a column twice: {list(names)}")
    return names


def require_columns(names: Iterable[str], available_names: Collection[str]) -> None:
    for name in names:
        if name not in available_names:
            raise ValueError(f"there is no column {name!r}; the columns are {list(available_names)}")


def validate_enum[E: enum.Enum](name: str, value: Any, enum_type: type[E]) -> E:
    """Return the member of `enum_type` for `value`, which is a member or its lowercase name."""
    if isinstance(value, enum_type):
        return value
    choices = [member.value for member in enum_type]
    return enum_type(validate_choice(name, value, choices))


def validate_string(name: str, value: Any) -> str:
    if not isinstance(value, str):
        raise TypeError(f"{name} must be a string, not {value!r:.60}")
    return value


def validate_callable(name: str, function: Any) -> Any:
    if not callable(function):
        raise TypeError(f"{name} must be callable, not {function!r:.80}")
    return function
