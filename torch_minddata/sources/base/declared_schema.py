"""MindData's declaration of columns."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from ...core.arguments import validate_choice, validate_integer, validate_string
from ...formats.text.listings import read_json, wrap_parse_errors
from ...storage.paths import PathLike, require_path, to_absolute_path

_TYPES = (
    *("bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
    *("float16", "float32", "float64", "string"),
)


class DeclaredColumn(NamedTuple):
    """Without a `shape`, a row is a vector, unless `rank` is 0 and the data has one value per row."""

    type: str
    shape: tuple[int, ...] | None = None
    rank: int = 1


class Schema:
    """The columns of a `TFRecordDataset` or a `RandomDataset`, from MindData's JSON file or added one by one.

    Example:
        >>> import torch
        >>> schema = Schema().add_column("label", torch.int32, []).add_column("box", "float32", [-1, 4])
        >>> list(schema.columns)
        ['label', 'box']
    """

    def __init__(self, schema_file: PathLike | Mapping[str, Any] | None = None) -> None:
        self.columns: dict[str, DeclaredColumn] = {}
        self.num_rows: int | None = None
        if schema_file is None:
            return
        path = None
        if not isinstance(schema_file, Mapping):
            path = require_path(to_absolute_path("schema", schema_file), "a JSON file")
        with wrap_parse_errors(path or "schema", '{"columns": {<name>: {"type": ..., "shape": [...]}}}'):
            content: Any = read_json(path) if path else schema_file
            for name, entry in _iter_column_entries(content["columns"]):
                self.add_column(name, entry["type"], entry.get("shape"))
                self.columns[name] = self.columns[name]._replace(rank=entry.get("rank", 1))
            self.num_rows = validate_integer("numRows", content.get("numRows") or 0, 0) or None

    def add_column(self, name: str, de_type: Any, shape: Sequence[int] | None = None) -> Schema:
        """`de_type` is a `torch.dtype`, its name, or `"string"`. One size in `shape` may be -1."""
        type_name = "string" if de_type is str else str(de_type).removeprefix("torch.").lower()
        validate_choice("de_type", type_name, _TYPES)
        dims = None if shape is None else tuple(validate_integer("a size in shape", size, -1) for size in shape)
        if dims and (dims.count(-1) > 1 or 0 in dims):
            raise ValueError(f"the shape of {name!r} may hold positive sizes and one -1, not {list(dims)}")
        self.columns[validate_string("name", name)] = DeclaredColumn(type_name, dims)
        return self


def _iter_column_entries(columns: Any) -> Iterable[tuple[str, Any]]:
    if isinstance(columns, Mapping):
        return sorted(columns.items())
    return ((entry["name"], entry) for entry in columns)


def as_schema(schema: Any) -> Schema | None:
    return schema if schema is None or isinstance(schema, Schema) else Schema(schema)
