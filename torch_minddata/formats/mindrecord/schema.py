"""The fields of a file, and the dataset columns that they store."""

import json
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from ...core.arguments import validate_choice, validate_integer

FORMAT_VERSION = 1
_VERSION_KEY = "torch_minddata"
_FIELD_NAME_PATTERN = re.compile(r"[0-9A-Za-z_]+")
_NATIVE_DTYPES = ("int32", "int64", "float32", "float64")
_OTHER_DTYPES = ("bool", "uint8", "int8", "int16", "uint16", "uint32", "uint64", "float16", "bfloat16")
DTYPES = (*_NATIVE_DTYPES, *_OTHER_DTYPES, "complex64", "complex128")
_MAX_RANK = 32
ELEMENT_COUNT_LIMIT = 1 << 40  # far more than a page holds

Shape = tuple[int, ...]


@dataclass(frozen=True)
class StoredField:
    type: str
    shape: Shape | None = None

    @property
    def is_blob(self) -> bool:
        return self.shape is not None or self.type == "bytes"

    @property
    def holds_integers(self) -> bool:
        return self.type.startswith("int")

    @classmethod
    def parse(cls, name: Any, entry: Any) -> StoredField:
        if not isinstance(name, str) or not _FIELD_NAME_PATTERN.fullmatch(name):
            raise ValueError(f"the field name {name!r} may contain only ASCII letters, digits and _")
        if not isinstance(entry, Mapping) or not {"type"} <= entry.keys() <= {"type", "shape"}:
            raise ValueError(f"field {name!r} must be a dict with a 'type' and an optional 'shape', not {entry!r:.80}")
        if "shape" not in entry:
            field_types = (*_NATIVE_DTYPES, "string", "bytes")
            return cls(validate_choice(f"the type of field {name!r}", entry["type"], field_types))
        shape = _validate_shape(name, entry["shape"])
        if not _is_inferable(shape):
            raise ValueError(f"the shape of field {name!r} may contain positive sizes and one -1, not {list(shape)}")
        return cls(validate_choice(f"the type of the array {name!r}", entry["type"], _NATIVE_DTYPES), shape)

    def to_json(self) -> dict[str, Any]:
        return {"type": self.type} if self.shape is None else {"shape": list(self.shape), "type": self.type}


def _validate_shape(name: str, dims: Any) -> Shape:
    if not isinstance(dims, (list, tuple)) or len(dims) > _MAX_RANK:
        raise ValueError(f"the shape of {name!r} must be a list of up to {_MAX_RANK} sizes, not {dims!r:.80}")
    shape = tuple(validate_integer(f"a size in the shape of {name!r}", dim, -1) for dim in dims)
    if math.prod(max(dim, 1) for dim in shape) >= ELEMENT_COUNT_LIMIT:
        raise ValueError(f"the shape of {name!r}, {list(shape)}, is larger than a page")
    return shape


def _is_inferable(shape: Shape) -> bool:
    """Return whether a row's shape can be inferred from its element count and the declared `shape`."""
    return shape.count(-1) <= 1 and 0 not in shape


@dataclass(frozen=True)
class StoredColumn:
    """A column, and the names of the fields that store it. The attribute names are keys of the stored notes.

    `dtype` is one of `DTYPES`, or "string". `shape_field` holds each row's shape, if that cannot be inferred.
    """

    name: str
    dtype: str
    shape: Shape
    field: str
    shape_field: str | None = None

    @classmethod
    def from_field(cls, name: str, field: StoredField) -> StoredColumn:
        """Return the column of a field in a file without notes."""
        if field.type == "bytes":
            return cls(name, "uint8", (-1,), name)
        dtype = "int64" if field.holds_integers and not field.shape else field.type
        return cls(name, dtype, field.shape or (), name)

    @classmethod
    def from_notes(cls, entry: Mapping[str, Any]) -> StoredColumn:
        dtype = validate_choice("a dtype", entry["dtype"], (*DTYPES, "string"))
        shape = _validate_shape(entry["name"], entry["shape"])
        return cls(str(entry["name"]), dtype, shape, entry["field"], entry["shape_field"])

    @property
    def numpy_dtype(self) -> np.dtype[Any]:
        """NumPy has no bfloat16, so such values are reinterpreted as int16."""
        return np.dtype("int16" if self.dtype == "bfloat16" else self.dtype)

    @property
    def torch_dtype(self) -> torch.dtype:
        return getattr(torch, self.dtype)

    def to_fields(self) -> dict[str, StoredField]:
        """Return the fields in which `save` stores this column."""
        if self.dtype == "string":
            field = StoredField("string")
        elif self.dtype in _NATIVE_DTYPES:
            stored_shape = self.shape if _is_inferable(self.shape) else (-1,)
            field = StoredField(self.dtype, stored_shape or None)
        elif self.shape or self.dtype in ("uint64", "bfloat16") or self.dtype.startswith("complex"):
            field = StoredField("bytes")
        else:
            field = StoredField("float32" if self.dtype == "float16" else "int64")
        fields = {self.field: field}
        if self.shape_field:
            fields[self.shape_field] = StoredField("int64", (len(self.shape),))
        return fields


@dataclass(frozen=True)
class RecordSchema:
    fields: Mapping[str, StoredField]  # sorted by name
    columns: tuple[StoredColumn, ...]
    desc: str = ""
    classes: tuple[str, ...] | None = None
    label_column: str | None = "label"
    length_column: str | None = "waveform"

    @classmethod
    def parse(cls, content: Any, desc: str) -> RecordSchema:
        if not isinstance(content, Mapping) or not content:
            raise ValueError(f"a schema must be a dict of at least one field, not {content!r:.80}")
        fields = dict(sorted((name, StoredField.parse(name, entry)) for name, entry in content.items()))
        schema = cls(fields, tuple(StoredColumn.from_field(name, field) for name, field in fields.items()), desc)
        return cls._parse_notes(fields, desc) if schema.has_notes else schema

    @classmethod
    def _parse_notes(cls, fields: dict[str, StoredField], desc: str) -> RecordSchema:
        notes = json.loads(desc)
        version = notes[_VERSION_KEY]
        if version != FORMAT_VERSION:
            raise ValueError(f"it was saved in format {version!r}; this release reads {FORMAT_VERSION}")
        columns = tuple(map(StoredColumn.from_notes, notes["columns"]))
        classes = None if notes["classes"] is None else tuple(notes["classes"])
        schema = cls(fields, columns, desc, classes, notes["label_column"], notes["length_column"])
        are_shapes_known = all(_is_inferable(column.shape) or column.shape_field for column in columns)
        if _collect_fields(columns) != fields or not are_shapes_known:
            raise ValueError("its columns do not match its fields")
        return schema

    @classmethod
    def from_columns(
        cls,
        columns: Sequence[StoredColumn],
        classes: tuple[str, ...] | None,
        label_column: str | None,
        length_column: str | None,
    ) -> RecordSchema:
        """Return the schema that stores `columns`, with all the arguments as notes in its `desc`."""
        notes = {
            _VERSION_KEY: FORMAT_VERSION,
            "columns": [vars(column) for column in columns],
            "classes": classes,
            "label_column": label_column,
            "length_column": length_column,
        }
        return cls(_collect_fields(columns), tuple(columns), json.dumps(notes), classes, label_column, length_column)

    @property
    def has_notes(self) -> bool:
        """Whether `desc` holds the notes that `save` writes about the columns."""
        return self.desc.startswith(f'{{"{_VERSION_KEY}":')

    @property
    def blob_fields(self) -> list[str]:
        return [name for name, field in self.fields.items() if field.is_blob]

    @property
    def scalar_fields(self) -> list[str]:
        return [name for name, field in self.fields.items() if not field.is_blob]

    def describe_mismatch(self, other: RecordSchema) -> str | None:
        """Return why the rows of this schema and of `other` cannot be in one dataset, or None if they can."""
        if self.fields != other.fields or self.columns != other.columns:
            return f"its columns are {self._describe_columns()}, not {other._describe_columns()}"
        return None if self.classes == other.classes else "its classes differ"

    def _describe_columns(self) -> str:
        descriptions = []
        for column in self.columns:
            dtype = self.fields[column.field].type if column.dtype == "int64" else column.dtype
            shape = list(column.shape) if column.shape else ""
            descriptions.append(f"{column.name}: {dtype}{shape}")
        return ", ".join(descriptions)

    def to_json(self) -> dict[str, Any]:
        fields = {name: field.to_json() for name, field in self.fields.items()}
        return {"blob_fields": self.blob_fields, "desc": self.desc, "schema": fields}


def _collect_fields(columns: Sequence[StoredColumn]) -> dict[str, StoredField]:
    return dict(sorted(entry for column in columns for entry in column.to_fields().items()))


def create_stored_columns(column_types: Mapping[str, tuple[str, Shape]]) -> list[StoredColumn]:
    """Return a column for each `name: (dtype, shape)`. Its field has the closest name that the format allows."""
    used_names = set(column_types)

    def allocate_field_name(name: str) -> str:
        name = "_".join(_FIELD_NAME_PATTERN.findall(name)) or "column"
        while name in used_names:
            name += "_"
        used_names.add(name)
        return name

    columns = []
    for name, (dtype, shape) in column_types.items():
        field_name = name if _FIELD_NAME_PATTERN.fullmatch(name) else allocate_field_name(name)
        shape_field = None if _is_inferable(shape) else allocate_field_name(f"{field_name}_shape")
        columns.append(StoredColumn(name, dtype, shape, field_name, shape_field))
    return columns
