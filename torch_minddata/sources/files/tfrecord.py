"""A stream of the records of TFRecord files."""

import copy
import math
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Unpack

import numpy as np
import torch

from ...columns.ragged import RaggedColumn
from ...core.arguments import require_columns, validate_choice, validate_column_names
from ...core.arrays import IndexArray
from ...core.errors import DataError, RowError, raise_for_invalid_rows
from ...execution.indexed.reader import (
    AccessPattern,
    BatchReader,
    ReadContext,
    RowLocator,
    SourceReader,
)
from ...execution.stream.order import OrderKeywords
from ...formats.examples import NUMERIC_DTYPES, ExampleBatch
from ...formats.spans import ByteSpans
from ...formats.tfrecord import DecompressionCache, TFRecordFile, verify_payloads
from ...pipeline.facades import ReaderDataset, StreamDataset
from ...samplers.blocks import INTERLEAVED_FILES, Blocks
from ...storage.paths import PathLike, expand_files
from ..base.column_readers import make_field
from ..base.declared_schema import DeclaredColumn, Schema, as_schema

_DEFAULT_DTYPES = {"bytes_list": "uint8", **NUMERIC_DTYPES}
# The columns are inferred from the first records, up to these limits.
_MAX_SAMPLE_RECORDS = 100
_MAX_SAMPLE_BYTES = 1 << 24


def _get_list_type(dtype: str) -> str:
    if dtype == "string":
        return "bytes_list"
    return "float_list" if "float" in dtype else "int64_list"


@dataclass
class _FeatureSummary:
    """What the sampled records hold for one feature."""

    first_value_count: int
    max_value_count: int = 0
    list_type: str | None = None


def _update_summaries(summaries: dict[str, _FeatureSummary], payload: ByteSpans) -> None:
    for name, list_type, value_count in ExampleBatch(payload).inspect_features(0):
        summary = summaries.setdefault(name, _FeatureSummary(value_count))
        summary.max_value_count = max(summary.max_value_count, value_count)
        summary.list_type = summary.list_type or list_type


class _ByteStringsColumn:
    """A feature that has any number of byte strings. A row is a list of `bytes`."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.field = make_field(bytes, -1)

    def read(self, examples: ExampleBatch) -> list[list[bytes]]:
        return examples.parse_bytes_lists(self.name)


def _make_column(
    name: str, declared: DeclaredColumn | None, summary: _FeatureSummary
) -> _FeatureColumn | _ByteStringsColumn:
    column = _FeatureColumn(name, declared, summary)
    if not column.is_raw_bytes or (declared and declared.shape is not None):
        return column
    is_list = summary.max_value_count > 1 or (declared and declared.rank == 2)
    return _ByteStringsColumn(name) if is_list else column


class _FeatureColumn:
    """One feature, read with a dtype and a shape. What is not `declared` is inferred from `summary`."""

    def __init__(self, name: str, declared: DeclaredColumn | None, summary: _FeatureSummary) -> None:
        self.name = name
        self.dtype = declared.type if declared else _DEFAULT_DTYPES[summary.list_type or "int64_list"]
        self.is_raw_bytes = summary.list_type in ("bytes_list", None) and self.dtype in ("uint8", "int8")
        self.list_type = "bytes_list" if self.is_raw_bytes else _get_list_type(self.dtype)
        if declared and declared.shape is not None:
            self.shape = declared.shape
        else:
            is_scalar = declared and not declared.rank and not self.is_raw_bytes and summary.first_value_count == 1
            self.shape = () if is_scalar else (-1,)
        self.field = make_field(str if self.dtype == "string" else np.dtype(self.dtype), *self.shape)

    def read(self, examples: ExampleBatch) -> Any:
        try:
            return self._read_values(examples)
        except RowError:
            if -1 not in self.shape:
                examples.require_feature(self.name, "to read it as empty, declare a shape with -1")
            raise

    def _read_values(self, examples: ExampleBatch) -> Any:
        if self.dtype == "string":
            return self._read_strings(examples)
        if self.list_type == "bytes_list":
            values, value_counts = self._read_raw_bytes(examples)
        else:
            values, value_counts = self._read_numbers(examples)
        self._validate_value_counts(value_counts)
        if -1 not in self.shape:
            return torch.from_numpy(values.reshape(len(value_counts), *self.shape))
        variable_sizes = value_counts // abs(math.prod(self.shape))
        shapes = np.where(np.array(self.shape) < 0, variable_sizes[:, None], self.shape)
        return RaggedColumn(values, shapes)

    def _validate_value_counts(self, value_counts: IndexArray) -> None:
        fixed_size = abs(math.prod(self.shape))
        raise_for_invalid_rows(
            value_counts % fixed_size != 0 if -1 in self.shape else value_counts != fixed_size,
            lambda position: (
                f"{self.name!r} has {value_counts[position]} values, which do not fill its shape, {list(self.shape)}"
            ),
        )

    def _read_numbers(self, examples: ExampleBatch) -> tuple[np.ndarray, IndexArray]:
        stored, value_counts = examples.parse_number_lists(self.name, self.list_type)
        values = stored.astype(self.dtype, copy=False)
        if self.list_type == "int64_list" and values is not stored:
            overflow_indices = (values != stored).nonzero()[0]
            if len(overflow_indices):
                index = overflow_indices[0]
                position = int(value_counts.cumsum().searchsorted(index, "right"))
                raise RowError(f"{self.name!r} holds {stored[index]}, which does not fit {self.dtype}", position)
        return values, value_counts

    def _read_raw_bytes(self, examples: ExampleBatch) -> tuple[np.ndarray, IndexArray]:
        strings, string_counts = examples.locate_byte_strings(self.name)
        string_stops = string_counts.cumsum()
        string_starts = string_stops - string_counts
        for position in np.flatnonzero(string_counts > 1).tolist():
            self._validate_string_sizes(strings.sizes[string_starts[position] : string_stops[position]], position)
        offsets = np.concatenate([[0], strings.sizes.cumsum()])
        return strings.to_array().view(self.dtype), offsets[string_stops] - offsets[string_starts]

    def _validate_string_sizes(self, string_sizes: IndexArray, position: int) -> None:
        """Check that the shape keeps the boundaries of a row's strings: each must be one item of the first axis."""
        sizes = set(string_sizes.tolist())
        is_one_per_item = len(self.shape) > 1 and len(sizes) == 1 and self.shape[0] == len(string_sizes)
        if sizes <= {math.prod(self.shape[1:])} or is_one_per_item:
            return
        raise RowError(
            f"{self.name!r} has {len(string_sizes)} byte strings, whose boundaries the shape {list(self.shape)} would "
            'lose; in the schema, declare it as {"type": "string", "shape": [-1]} for a list of str, or as '
            '{"type": "uint8", "rank": 2} for a list of bytes',
            position,
        )

    def _read_strings(self, examples: ExampleBatch) -> list[Any]:
        bytes_lists = examples.parse_bytes_lists(self.name)
        self._validate_value_counts(np.fromiter(map(len, bytes_lists), np.int64, len(bytes_lists)))
        return [self._decode_strings(bytes_list, position) for position, bytes_list in enumerate(bytes_lists)]

    def _decode_strings(self, byte_strings: Sequence[bytes], position: int) -> Any:
        try:
            texts = [byte_string.decode() for byte_string in byte_strings]
        except UnicodeDecodeError:
            raise RowError(f"{self.name!r} is not UTF-8; declare it as uint8", position) from None
        if len(self.shape) > 1:
            return np.array(texts, object).reshape(self.shape).tolist()
        return texts if self.shape else texts[0]


class _TFRecordReader(SourceReader):
    name = "TFRecord"

    def __init__(self, files: list[TFRecordFile], schema: Schema | None, columns_list: Iterable[str] | None) -> None:
        self._files = files
        self.files = [file.path for file in files]
        self.access_pattern = AccessPattern.BLOCKWISE if files[0].compression else AccessPattern.RANDOM
        self._cache = DecompressionCache(max_files=2 * INTERLEAVED_FILES)
        offsets_by_file = [file.find_record_offsets(self._cache.get_contents(file)) for file in files]
        self._offsets = np.concatenate(offsets_by_file)
        self._file_boundaries = np.cumsum([0, *(len(offsets) - 1 for offsets in offsets_by_file)])
        if not len(self):
            raise DataError(f"{files[0].path}: there are no rows")
        self._feature_columns = self._make_feature_columns(schema, columns_list)
        self.schema = {column.name: column.field for column in self._feature_columns}

    def _make_feature_columns(
        self, schema: Schema | None, columns_list: Iterable[str] | None
    ) -> list[_FeatureColumn | _ByteStringsColumn]:
        summaries = self._summarize_features()
        available_names = list(schema.columns) if schema else sorted(summaries)
        if schema and not available_names:
            raise ValueError("schema has no columns; add some with add_column, or omit it")
        if not available_names:
            raise DataError(f"{self.locate(0)}: the first records have no features; pass a schema if later ones do")
        names = available_names if columns_list is None else validate_column_names("columns_list", columns_list)
        require_columns(names, available_names)
        columns = []
        for name in names:
            declared = schema.columns[name] if schema else None
            if declared and name not in summaries and -1 not in (declared.shape or ()) and declared.rank != 2:
                raise DataError(
                    f"{self.locate(0)}: it lacks {name!r}; the first records have the features {sorted(summaries)}; "
                    "to read an absent feature as empty, declare a shape with -1"
                )
            columns.append(_make_column(name, declared, summaries.get(name) or _FeatureSummary(0)))
        return columns

    def _summarize_features(self) -> dict[str, _FeatureSummary]:
        """Return a summary of each feature of the first records. An invalid record raises later, when it is read."""
        summaries: dict[str, _FeatureSummary] = {}
        errors = []
        sampled_bytes = 0
        for index in range(min(len(self), _MAX_SAMPLE_RECORDS)):
            indices = np.array([index])
            records = self._locate_records(indices)
            try:
                with RowLocator(self, indices):
                    _update_summaries(summaries, verify_payloads(records))
            except DataError as error:
                errors.append(error)
            sampled_bytes += records.sizes.item()
            if sampled_bytes > _MAX_SAMPLE_BYTES:
                break
        if errors and not summaries:
            raise errors[0]
        return summaries

    def __len__(self) -> int:
        return int(self._file_boundaries[-1])

    def _locate_records(self, indices: IndexArray) -> ByteSpans:
        file_indices = self._file_boundaries.searchsorted(indices, "right") - 1
        buffers = {index: self._cache.get_contents(self._files[index]) for index in set(file_indices.tolist())}
        offset_indices = indices + file_indices  # each file has one more offset than records
        starts = self._offsets[offset_indices]
        sizes = self._offsets[offset_indices + 1] - starts
        return ByteSpans(buffers, file_indices if len(buffers) > 1 else None, starts, sizes)

    def read_columns(self, indices: IndexArray, column_names: Container[str], context: ReadContext) -> dict[str, Any]:
        columns = [column for column in self._feature_columns if column.name in column_names]
        if not len(indices):
            return {column.name: [] for column in columns}
        examples = ExampleBatch(verify_payloads(self._locate_records(indices)))
        return {column.name: column.read(examples) for column in columns}

    def locate(self, index: int) -> str:
        file_index = int(self._file_boundaries.searchsorted(index, "right")) - 1
        return f"{self._files[file_index].path}, record {index - self._file_boundaries[file_index]}"

    def describe(self) -> str:
        other_files = f" and {len(self.files) - 1} more" if len(self.files) > 1 else ""
        return f"TFRecordDataset({self.files[0]!r}{other_files})"

    def get_blocks(self, by_file: bool) -> Blocks:
        blocks = Blocks.from_row_counts(np.diff(self._file_boundaries))
        return replace(blocks, sequential=np.full(len(blocks.sizes), self.access_pattern is AccessPattern.BLOCKWISE))

    def to_indexed(self) -> BatchReader:
        reader = copy.copy(self)
        reader._cache = DecompressionCache(max_files=None)
        reader.access_pattern = AccessPattern.RANDOM
        return reader


class TFRecordDataset(StreamDataset):
    """A row for each `Example`. Without a `schema` the columns are the features of the first 100 records, each a vector
    of `int64`, `float32` or bytes, or a list of `bytes` if a record has several byte strings. An absent feature is
    empty, unless its shape is fixed. `compression_type` is `GZIP` or `ZLIB`. Ranks are sharded by rows, as
    `remainder` says, whatever MindSpore's `shard_equal_rows` is. Extra: `tfrecord`.

    Example:
        >>> TFRecordDataset("data/examples/*.tfrecord", columns_list=["ids"]).schema
        {'ids': int64<*>}
    """

    layout = "files, or patterns such as 'data/*.tfrecord'"

    def __init__(
        self,
        dataset_files: PathLike | Iterable[PathLike],
        schema: Schema | PathLike | None = None,
        columns_list: Iterable[str] | None = None,
        shard_equal_rows: bool = True,
        compression_type: str | None = None,
        **order: Unpack[OrderKeywords],
    ) -> None:
        compression = validate_choice("compression_type", compression_type or "", ("", "GZIP", "ZLIB"))
        files = [replace(TFRecordFile.from_path(path), compression=compression) for path in expand_files(dataset_files)]
        validate_choice("shard_equal_rows", shard_equal_rows, (True, False))
        declared_schema = as_schema(schema)
        if declared_schema and order.get("num_samples") is None:
            order["num_samples"] = declared_schema.num_rows
        super().__init__(ReaderDataset(_TFRecordReader(files, declared_schema, columns_list)), **order)
