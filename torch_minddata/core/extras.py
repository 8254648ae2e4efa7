"""Importing optional dependencies."""

import importlib
from typing import Any

_PACKAGES_BY_EXTRA = {
    "jieba": "rjieba",
    "matlab": "scipy",
    "tfrecord": "google-crc32c",
    "sentencepiece": "sentencepiece",
}


def import_extra(module_name: str, extra: str) -> Any:
    try:
        return importlib.import_module(module_name)
    except ModuleNotFoundError as error:
        packages = _PACKAGES_BY_EXTRA[extra]
        message = f"{module_name} is required, from the extra {extra!r}; install it with: pip install {packages}"
        raise ModuleNotFoundError(message, name=module_name) from error
