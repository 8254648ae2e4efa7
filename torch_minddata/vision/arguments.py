"""Validation of the arguments that the augmentations share with torchvision's."""

import math
from collections.abc import Sequence
from numbers import Real
from typing import Any


def validate_number(name: str, value: Any) -> float:
    if not isinstance(value, Real):
        raise TypeError(f"{name} must be a number, not {value!r}")
    if not math.isfinite(value):
        raise ValueError(f"{name} must be finite, not {value!r}")
    return float(value)


def validate_probability(name: str, value: Any) -> float:
    probability = validate_number(name, value)
    if not 0 <= probability <= 1:
        raise ValueError(f"{name} must be from 0 to 1, not {value!r}")
    return probability


def validate_numbers(name: str, value: Any) -> tuple[float, ...]:
    """Return one number or a sequence of them as a tuple."""
    items = list(value) if isinstance(value, Sequence) else [value]
    if not items or not all(isinstance(item, Real) for item in items):
        raise TypeError(f"{name} must be a number or a sequence of numbers, not {value!r}")
    return tuple(validate_number(name, item) for item in items)


def validate_range(name: str, value: Any, minimum: float, maximum: float = math.inf) -> tuple[float, float]:
    """Return `value` as `(min, max)`, between `minimum` and `maximum`, inclusive."""
    bounds = validate_numbers(name, value)
    if len(bounds) != 2 or not minimum <= bounds[0] <= bounds[1] <= maximum:
        raise ValueError(f"{name} must be (min, max) with {minimum} <= min <= max <= {maximum}, not {value!r}")
    return bounds[0], bounds[1]
