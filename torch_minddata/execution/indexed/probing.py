"""Reading a few rows to learn a reader's columns, without an effect on the user's functions."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import cast

import numpy as np

from ...columns.inference import infer_field
from ...core.schema import Schema
from ..random_state import preserve_random_state
from .reader import ALL_COLUMNS, AccessPattern, BatchReader, ReadContext
from .scan import IndexedBatch, scan
from .user_functions import get_function_name
lazy from ...interop.function_copies import copy_functions

SCHEMA_ALTERNATIVE = "look at a row instead of the schema"


def list_user_functions(reader: BatchReader) -> list[object]:
    return [function for node in reader.iter_graph() for function in node.get_user_functions()]


@contextmanager
def open_probe[T: BatchReader](reader: T, purpose: str, alternative: str) -> Iterator[T]:
    """Yield `reader` with copies of the user's functions, and restore the random generators afterwards.

    If a function cannot be copied, the error states the `purpose` of the probe and the user's `alternative`.
    """
    functions = list_user_functions(reader)
    with preserve_random_state():
        try:
            copies = copy_functions(functions) if functions else []
        except Exception as error:  # a user's `__reduce__` or `__setstate__` may raise anything
            names = ", ".join(map(get_function_name, functions))
            raise TypeError(
                f"{purpose} needs a copy of the pipeline's functions ({names}), but cloudpickle failed: {error}; "
                f"make them picklable, or {alternative}"
            ) from error
        copies_by_id = dict(zip(map(id, functions), copies, strict=True))
        yield cast("T", reader.replace_user_functions(lambda function: copies_by_id[id(function)]))


def read_sample(reader: BatchReader, max_rows: int = 1) -> IndexedBatch:
    """Read up to `max_rows` rows: evenly spaced ones where that is cheap, else the first ones."""
    if not reader.has_known_row_count() or reader.has_source_with(AccessPattern.BLOCKWISE):
        for batch, indices in scan(reader.to_sequential(), ALL_COLUMNS, max_rows):
            if len(indices):
                return batch.take_rows(slice(max_rows)), indices[:max_rows]
    elif row_count := len(reader):
        indices = np.unique(np.linspace(0, row_count - 1, min(max_rows, row_count), dtype=np.int64))
        return reader.read_batch(indices, ALL_COLUMNS, ReadContext()).take_rows(slice(max_rows)), indices
    raise ValueError(f"{reader.describe()} has no row from which to infer its columns")


def probe_schema(reader: BatchReader, *, fixed_shape: bool) -> Schema:
    """Infer the schema from one row. With `fixed_shape`, the shapes of its tensors hold for all rows."""
    with open_probe(reader, "schema", SCHEMA_ALTERNATIVE) as probe:
        batch, _ = read_sample(probe)
    return {name: infer_field(name, column, fixed_shape=fixed_shape) for name, column in batch.items()}
