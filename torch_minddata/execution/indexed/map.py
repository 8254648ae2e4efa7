"""`map` and `map_batch`."""

import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any, Self

from ...columns.base import Column
from ...columns.conversion import inherit_input_properties
from ...columns.lists import ObjectColumn, StringColumn
from ...columns.record_batch import RecordBatch
from ...core.arguments import require_columns, validate_callable, validate_column_names
from ...core.errors import RowError
from ...core.schema import Field, Schema
from ...interop.library_transforms import is_library_transform
from ...interop.pickling import wrap_local_functions
from .batch_transform import BatchTransform
from .derived import ColumnOperation
from .partial_schema import UNKNOWN_COLUMNS, PartialFields, PartialSchema
from .reader import ALL_COLUMNS, BatchReader, ColumnNames, MetadataName, RowLocator
from .user_functions import call_on_rows, get_function_name


class _ComposedFunctions:
    """Consecutive row functions as one, so that a row passes through them all while it is in the cache."""

    def __init__(self, functions: Sequence[Callable[..., Any]]) -> None:
        self._first, *self._others = functions

    def __repr__(self) -> str:
        return ", ".join(map(get_function_name, [self._first, *self._others]))

    def __call__(self, *values: Any) -> Any:
        result = self._first(*values)
        for function in self._others:
            result = function(*result) if isinstance(result, tuple) else function(result)
        return result

    def __getstate__(self) -> dict[str, Any]:
        return wrap_local_functions(vars(self))


class _ColumnUsage:
    """Which columns a `map` turned out to write, and which it was assumed not to. All copies of its reader share it."""

    def __init__(self) -> None:
        self.mapping_keys: tuple[str, ...] = ()  # of the last mapping that the function returned
        self.written_columns: set[str] = set()
        self.metadata_by_column: dict[str, MetadataName] = {}  # what was passed on from the parent


class MapReader(ColumnOperation):
    """Applies `steps` in order. Each is a `BatchTransform`, or a function that is called once per row."""

    def __init__(
        self,
        parent: BatchReader,
        operations: Any,
        input_columns: str | Iterable[str] | None,
        output_columns: str | Iterable[str] | None,
    ) -> None:
        super().__init__(parent)
        functions = list(operations) if isinstance(operations, (list, tuple)) else [operations]
        if not functions:
            raise ValueError("operations is empty")
        self.steps = _compose_row_functions([validate_callable("operations", function) for function in functions])
        self._inputs = None if input_columns is None else validate_column_names("input_columns", input_columns)
        self._outputs = None if output_columns is None else validate_column_names("output_columns", output_columns)
        self._has_row_function = not all(isinstance(step, BatchTransform) for step in self.steps)
        self._may_return_mappings = self._can_produce_mappings(functions)
        # The keys of a mapping from the last row function become columns.
        ends_with_row_function = not isinstance(self.steps[-1], BatchTransform)
        self._may_write_any_column = self._outputs is None and ends_with_row_function and self._may_return_mappings
        self._usage = _ColumnUsage()
        self._suffixes = _find_output_suffixes(self.steps)
        arguments = [*map(get_function_name, functions), *map(repr, self._inputs or ())]
        self.call_repr = f"map({', '.join(arguments)})"
        self._require_known_columns(self._inputs or ())
        self._validate_input_count()

    def _can_produce_mappings(self, functions: list[Any]) -> bool:
        if not all(is_library_transform(function) for function in functions if _is_user_function(function)):
            return True
        inputs = self._get_input_names(self.parent.get_known_schema() or ())
        return not inputs or any(map(self.parent.may_hold_mappings, inputs))

    def may_hold_mappings(self, column_name: str) -> bool:
        if self._may_return_mappings:
            return super().may_hold_mappings(column_name)
        inputs = self._get_input_names(self.parent.get_known_schema() or ())
        return column_name not in self._get_output_names(inputs) and self.parent.may_hold_mappings(column_name)

    def _validate_input_count(self) -> None:
        step = self.steps[0]
        input_count = len(self._inputs) if self._inputs else 1
        if not isinstance(step, BatchTransform) or input_count in step.input_counts:
            return
        if step.input_counts == (1,):
            raise ValueError(f"{step} takes one column; map it over each of {list(self._inputs or ())}")
        raise ValueError(f"{step} takes {' or '.join(map(str, step.input_counts))} input_columns")

    def supports_read_ahead(self) -> bool:
        if self._has_row_function or not all(step.supports_read_ahead() for step in self.steps):
            return False
        return super().supports_read_ahead()

    def get_user_functions(self) -> list[Any]:
        return list(filter(_is_user_function, self.steps))

    def replace_user_functions(self, get_replacement: Callable[[Any], Any]) -> Self:
        reader = super().replace_user_functions(get_replacement)
        reader.steps = [get_replacement(step) if _is_user_function(step) else step for step in self.steps]
        return reader

    def _get_input_names(self, parent_names: Iterable[str]) -> tuple[str, ...]:
        """Return `input_columns`, or else the first of `parent_names` if there is one."""
        return self._inputs or tuple(itertools.islice(parent_names, 1))

    def _get_output_names(self, inputs: tuple[str, ...]) -> tuple[str, ...]:
        if self._outputs:
            return self._outputs
        if len(inputs) != 1:
            return inputs
        return tuple(inputs[0] + suffix for suffix in ("", *self._suffixes))

    def _modifies_column(self, name: str) -> bool:
        inputs = self._inputs or self._get_input_names(self.parent.get_partial_schema().fields)
        return name in inputs or name in self._get_output_names(inputs) or name in self._usage.written_columns

    def compute_metadata(self, name: MetadataName) -> Any:
        value = super().compute_metadata(name)
        column = self._get_described_column(name)
        if column is not None:
            self._usage.metadata_by_column[column] = name
        return value

    def _record_written_columns(self, names: Iterable[str]) -> None:
        """Record columns that only a read shows to be written. Raise if metadata about one was passed on before."""
        self._usage.written_columns.update(names)
        for column, metadata_name in self._usage.metadata_by_column.items():
            if column in self._usage.written_columns:
                raise ValueError(
                    f"the {metadata_name} that were read from this dataset are stale: {self.call_repr} changes "
                    f"{column!r}; give that map input_columns and output_columns, or read {metadata_name} before it"
                )

    def _get_input_columns(self, column_names: frozenset[str]) -> ColumnNames | None:
        inputs = self._inputs or self._get_input_names(self.parent.known_column_names or ())
        if not inputs:
            return ALL_COLUMNS  # only they show which column is the first
        if self._may_write_any_column or not column_names.isdisjoint((*inputs, *self._get_output_names(inputs))):
            return column_names.union(inputs)
        return None

    def _infer_output_fields(self, parent_fields: Mapping[str, Field | None], inputs: tuple[str, ...]) -> Schema | None:
        fields: Any = [parent_fields.get(name) for name in inputs]
        if self._has_row_function or None in fields:
            return None
        for step in self.steps:
            fields = step.infer_fields(fields)
            if fields is None:
                return None
        return self._assign_output_names(fields, inputs)

    def _derive_schema(self, parent_schema: Schema) -> Schema | None:
        if self._has_row_function:
            return None
        inputs = self._get_input_names(parent_schema)
        require_columns(inputs, parent_schema)
        outputs = self._infer_output_fields(parent_schema, inputs)
        return outputs and _replace_columns(parent_schema, inputs, outputs)

    def get_partial_schema(self) -> PartialSchema:
        parent_fields, has_exact_names = self.parent.get_partial_schema()
        inputs = self._get_input_names(parent_fields)
        if not inputs:
            return UNKNOWN_COLUMNS
        outputs: PartialFields = dict.fromkeys(self._usage.mapping_keys or self._get_output_names(inputs))
        with suppress(TypeError, ValueError):  # the parent's fields are only expected; a read reports a real mismatch
            outputs |= self._infer_output_fields(parent_fields, inputs) or {}
        fields = _replace_columns(parent_fields, inputs, outputs) | outputs
        return PartialSchema(fields, has_exact_names and not self._may_write_any_column)

    def _transform_batch(self, batch: RecordBatch, locator: RowLocator) -> RecordBatch:
        inputs = self._inputs
        if not inputs:
            inputs = (next(iter(batch)),)
            self._record_written_columns(inputs)
        self._require_batch_columns(batch, inputs)
        input_name = inputs[0]
        columns = [batch[name] for name in inputs]
        for step in self.steps:
            if isinstance(step, BatchTransform):
                self._validate_column_count(step, len(columns))
                columns = step.map_columns(input_name, columns)
                continue
            arguments = zip(*(column.to_rows(input_name) for column in columns), strict=True)
            results = call_on_rows(step, arguments, locator)
            if step is self.steps[-1] and isinstance(results[0], Mapping):
                outputs = self._convert_mappings(results, columns)
                self._usage.mapping_keys = tuple(outputs)
                self._record_written_columns(outputs)
                return RecordBatch(_replace_columns(batch, inputs, outputs))
            columns = self._convert_results(results, columns)
        columns = [column.detach() for column in columns]  # the caller, or a later function, may edit an input in place
        if len(columns) == len(inputs) == 1 and not self._outputs and not self._suffixes:
            result = RecordBatch(batch)
            result[input_name] = columns[0]
            return result
        return RecordBatch(_replace_columns(batch, inputs, self._assign_output_names(columns, inputs)))

    def _validate_column_count(self, step: BatchTransform, column_count: int) -> None:
        if column_count in step.input_counts or (step.preserves_positions and self._suffixes):
            return
        expected = "one column" if step.input_counts == (1,) else f"{step.input_counts[-1]} columns"
        raise ValueError(f"{step} takes {expected}, but the function before it gives {column_count}")

    def _convert_mappings(self, results: list[Any], inputs: list[Column]) -> dict[str, Column]:
        batch = RecordBatch.from_rows(results, self.call_repr)
        outputs = {name: inherit_input_properties(column, inputs) for name, column in batch.items()}
        return self._assign_output_names(list(outputs.values()), ()) if self._outputs else outputs

    def _convert_results(self, results: list[Any], inputs: list[Column]) -> list[Column]:
        result_types = set(map(type, results))
        if result_types == {str}:
            return [StringColumn(results)]
        if type(None) in result_types:
            position = next(position for position, result in enumerate(results) if result is None)
            raise RowError(f"{self.call_repr} returned None; to drop rows, use filter", position)
        if not isinstance(results[0], tuple):
            return [inherit_input_properties(ObjectColumn(results), inputs)]
        if len(result_types) > 1 or len(set(map(len, results))) > 1:
            raise ValueError(
                f"{self.call_repr} gives tuples of several sizes; a tuple is a value for each column, so return a list"
            )
        return [inherit_input_properties(ObjectColumn(values), inputs) for values in zip(*results, strict=True)]

    def _assign_output_names[T](self, outputs: list[T], inputs: tuple[str, ...]) -> dict[str, T]:
        names = self._get_output_names(inputs)
        if len(outputs) != len(names):
            raise ValueError(
                f"{self.call_repr} gives {len(outputs)} value(s) for the columns {list(names)}; set output_columns"
            )
        return dict(zip(names, outputs, strict=True))


def _is_user_function(step: Any) -> bool:
    return not isinstance(step, BatchTransform) or step.is_user_function


def _compose_row_functions(functions: list[Any]) -> list[Any]:
    steps: list[Any] = []
    for is_transform, group in itertools.groupby(functions, lambda function: isinstance(function, BatchTransform)):
        run = list(group)
        steps += run if is_transform or len(run) == 1 else [_ComposedFunctions(run)]
    return steps


def _find_output_suffixes(steps: list[Any]) -> tuple[str, ...]:
    suffixes: tuple[str, ...] = ()
    for step in steps:
        if not isinstance(step, BatchTransform):
            suffixes = ()
        elif not step.preserves_positions:
            suffixes = step.added_suffixes
    return suffixes


def _replace_columns[T](columns: Mapping[str, T], inputs: tuple[str, ...], outputs: dict[str, T]) -> dict[str, T]:
    """Replace `inputs` with `outputs`. An existing name keeps its position; new ones take that of the first input."""
    result = {}
    for name, column in columns.items():
        if name in outputs or name not in inputs:
            result[name] = outputs.get(name, column)
        if name == inputs[0]:
            result.update((new_name, output) for new_name, output in outputs.items() if new_name not in columns)
    return result


class MapBatchReader(ColumnOperation):
    def __init__(self, parent: BatchReader, function: Callable[[dict[str, Any]], Mapping[str, Any]]) -> None:
        super().__init__(parent)
        self._function = validate_callable("function", function)
        self.call_repr = f"map_batch({get_function_name(function)})"

    def supports_read_ahead(self) -> bool:
        return False

    def get_user_functions(self) -> list[Any]:
        return [self._function]

    def replace_user_functions(self, get_replacement: Callable[[Any], Any]) -> Self:
        reader = super().replace_user_functions(get_replacement)
        reader._function = get_replacement(self._function)
        return reader

    def get_partial_schema(self) -> PartialSchema:
        return UNKNOWN_COLUMNS

    def _modifies_column(self, name: str) -> bool:
        return True  # the function may edit any column in place

    def _get_input_columns(self, column_names: frozenset[str]) -> ColumnNames:
        return ALL_COLUMNS

    def _derive_schema(self, parent_schema: Schema) -> None:
        return None

    def _transform_batch(self, batch: RecordBatch, locator: RowLocator) -> RecordBatch:
        row_count = batch.row_count
        result = self._function({name: column.to_batch(name) for name, column in batch.items()})
        return RecordBatch.from_mapping(result, row_count, self.call_repr)
