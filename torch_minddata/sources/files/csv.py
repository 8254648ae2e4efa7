"""Records of CSV files."""

import numbers
from collections.abc import Iterable, Mapping, Sequence, Set
from typing import Any, Unpack

import torch

from ...core import arguments
from ...core.errors import DataError
from ...core.schema import INTEGER_FIELD, TEXT_FIELD, Field
from ...core.shape import TensorShape
from ...execution.indexed.text_table import BlockTextReader
from ...execution.stream.order import OrderKeywords
from ...formats.text.csv_header import read_header
from ...formats.text.delimited import DelimitedFormat
from ...formats.text.dialect import Dialect, Quoting
from ...formats.text.text_file import TextFile
from ...pipeline.facades import ReaderDataset, StreamDataset
from ...storage.paths import PathLike, expand_files

_FIELDS_BY_TYPE = {str: TEXT_FIELD, int: INTEGER_FIELD, float: Field(torch.float64, TensorShape.scalar())}


class CSVDataset(StreamDataset):
    """A row for each record. Types are never guessed: a column is text unless its default is a number.

    Args:
        dataset_files: A path or glob pattern, or a list of them, plain or `.gz`. They are read sorted by path.
        field_delim: One character.
        column_defaults: A list by position, or a mapping by column name, of `str`, `int` or `float`: the column's
            type, and the value of an empty field. An integer may have a zero fraction, as in `1.0`.
        column_names: For files without a header. Otherwise the first record of each file names the columns.
        quoting: `"minimal"` if quotes may enclose a field, or `"none"` if they are ordinary characters. The default is
            `"minimal"`, but a quoted field in a tab-separated record that is also valid under `"none"` is an error.
        skip_initial_space: Whether to ignore the spaces at the start of each field. By default they are kept, but a
            header with a space after every delimiter is an error.
        encoding: The Python codec name of the files' encoding. It is never guessed.
        order: The order keywords of `StreamDataset`.

    Example:
        >>> CSVDataset("data/reviews.csv", column_defaults=["", 0]).schema
        {'review': str, 'label': int64}
    """

    layout = "files, or patterns such as 'data/*.csv'"

    def __init__(
        self,
        dataset_files: PathLike | Iterable[PathLike],
        field_delim: str | None = ",",
        column_defaults: Sequence[str | int | float] | Mapping[str, str | int | float] | None = None,
        column_names: Sequence[str] | None = None,
        *,
        quoting: Quoting | None = None,
        skip_initial_space: bool | None = None,
        encoding: str = "utf-8",
        **order: Unpack[OrderKeywords],
    ) -> None:
        dialect = _create_dialect(field_delim, quoting, skip_initial_space)
        files = [TextFile.from_encoded_path(path, encoding) for path in expand_files(dataset_files)]
        if column_names is None:
            header, names = _read_first_header(files, dialect, reject_initial_spaces=skip_initial_space is None)
        else:
            header = None
            names = arguments.validate_column_names("column_names", column_names)
        defaults = _resolve_defaults(column_defaults, names)
        schema = {name: _FIELDS_BY_TYPE[type(default)] for name, default in zip(names, defaults, strict=True)}
        record_format = DelimitedFormat(dialect, names, defaults, header)
        reader = BlockTextReader(files, record_format, schema, type(self).__name__)
        super().__init__(ReaderDataset(reader), **order)


def _create_dialect(field_delim: str | None, quoting: Quoting | None, skip_initial_space: bool | None) -> Dialect:
    delimiter = "," if field_delim is None else field_delim
    if not isinstance(delimiter, str) or len(delimiter) != 1 or delimiter in '"\r\n':
        raise ValueError(f"field_delim must be one character other than a quote or line break, not {field_delim!r}")
    arguments.validate_choice("quoting", quoting, ("minimal", "none", None))
    arguments.validate_choice("skip_initial_space", skip_initial_space, (True, False, None))
    if skip_initial_space and delimiter == " ":
        raise ValueError("skip_initial_space=True needs a field_delim other than ' '")
    return Dialect(delimiter, quoting, bool(skip_initial_space))


def _read_first_header(
    files: Sequence[TextFile], dialect: Dialect, reject_initial_spaces: bool
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Return the result of `read_header` for the first file that has a record."""
    for file in files:
        if header_and_names := read_header(file, dialect, reject_initial_spaces):
            return header_and_names
    raise DataError(f"{files[0].path}: there are no rows, and no header")


def _resolve_defaults(column_defaults: Any, column_names: tuple[str, ...]) -> tuple[Any, ...]:
    """Return a built-in `str`, `int` or `float` for each column. Columns that `column_defaults` omits get `""`."""
    defaults = [] if column_defaults is None else column_defaults
    if isinstance(defaults, Mapping):
        if unknown_names := [name for name in defaults if name not in column_names]:
            raise ValueError(
                f"column_defaults has the key {unknown_names[0]!r}, but the columns are {list(column_names)}"
            )
        defaults = [defaults.get(name, "") for name in column_names]
    is_list = isinstance(defaults, Iterable) and not isinstance(defaults, (str, bytes, Set))
    if not is_list or not all(isinstance(default, (str, numbers.Real)) for default in defaults):
        raise TypeError(
            'column_defaults must be a list of values such as ["", 0, 0.0], or a mapping such as {"label": 0}, '
            f"not {column_defaults!r}"
        )
    if len(defaults) > len(column_names):
        raise ValueError(
            f"column_defaults has {len(defaults)} values for the {len(column_names)} columns {list(column_names)}"
        )
    padding = [""] * (len(column_names) - len(defaults))
    return (*map(_to_builtin_type, defaults), *padding)


def _to_builtin_type(default: Any) -> str | int | float:
    if isinstance(default, str):
        return str(default)
    return int(default) if isinstance(default, numbers.Integral) else float(default)
