"""CLUE: benchmarks of Chinese language understanding."""

import json
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

from ...formats.text.listings import parse_lines, require_string, transpose_rows
from ...formats.text.numbers import parse_integer
from ...storage.paths import PathLike, expand_files
from ..base.column_readers import NumberReader, TextListReader, TextReader
from ..base.corpus import Corpus, resolve_choice


def _parse_string_list(value: Any) -> list[str]:
    items = value if isinstance(value, list) else [value]
    return list(map(require_string, items))


class _ColumnType(NamedTuple):
    parse_value: Callable[[Any], Any]
    reader_class: Any


class _TaskColumns(NamedTuple):
    common: dict[str, _ColumnType]
    labeled: dict[str, _ColumnType]  # only for the usages "train" and "eval"
    test: dict[str, _ColumnType]


_STRING = _ColumnType(require_string, TextReader)
_INTEGER = _ColumnType(parse_integer, NumberReader)
_STRING_LIST = _ColumnType(_parse_string_list, TextListReader)

_SENTENCE_PAIR_COLUMNS = {"sentence1": _STRING, "sentence2": _STRING}
# These keys are nested in the JSON object "target".
_SPAN_COLUMNS = {"span1_index": _INTEGER, "span1_text": _STRING, "span2_index": _INTEGER, "span2_text": _STRING}
_TASKS = {
    "AFQMC": _TaskColumns(_SENTENCE_PAIR_COLUMNS, {"label": _INTEGER}, {"id": _INTEGER}),
    "CMNLI": _TaskColumns(_SENTENCE_PAIR_COLUMNS, {"label": _STRING}, {"id": _INTEGER}),
    "TNEWS": _TaskColumns(
        {"keywords": _STRING, "sentence": _STRING}, {"label": _INTEGER, "label_desc": _STRING}, {"id": _INTEGER}
    ),
    "IFLYTEK": _TaskColumns({"sentence": _STRING}, {"label": _INTEGER, "label_des": _STRING}, {"id": _INTEGER}),
    "CSL": _TaskColumns({"abst": _STRING, "id": _INTEGER, "keyword": _STRING_LIST}, {"label": _INTEGER}, {}),
    "WSC": _TaskColumns({"idx": _INTEGER, "text": _STRING, **_SPAN_COLUMNS}, {"label": _STRING}, {}),
}


def _get_column_types(task: str, usage: str) -> dict[str, _ColumnType]:
    """Return the type of each column, sorted by column name."""
    task_columns = _TASKS[task]
    usage_columns = task_columns.test if usage == "test" else task_columns.labeled
    return dict(sorted((task_columns.common | usage_columns).items()))


def _get_value(entry: Any, name: str) -> Any:
    if name in _SPAN_COLUMNS:
        return entry["target"][name]
    if name == "idx" and "idx" not in entry and "id" in entry:  # as in the published test files of WSC
        return entry["id"]
    return entry[name]


class CLUEDataset(Corpus):
    """Chinese benchmarks. The columns are the keys of the `task`: `AFQMC`, `CMNLI`, `TNEWS`, `IFLYTEK`, `CSL` or `WSC`.
    `usage` (`train`, `eval` or `test`) selects only the columns, never the files.

    Example:
        >>> CLUEDataset("data/afqmc/train.json").schema
        {'label': int64, 'sentence1': str, 'sentence2': str}
    """

    layout = "files of one JSON object a line"

    def __init__(
        self, dataset_files: PathLike | Iterable[PathLike], task: str | None = "AFQMC", usage: str | None = "train"
    ) -> None:
        task = resolve_choice("task", task, _TASKS)
        usage = resolve_choice("usage", usage, ("train", "eval", "test"))
        column_types = _get_column_types(task, usage)
        paths = list(map(Path, expand_files(dataset_files)))

        def parse_line(line: str) -> list[Any]:
            entry = json.loads(line)
            return [column_type.parse_value(_get_value(entry, name)) for name, column_type in column_types.items()]

        expected = f"a JSON object of {task} for {usage}"
        rows = [row for path in paths for row in parse_lines(path, parse_line, expected)]
        values_by_name = dict(zip(column_types, transpose_rows(rows, len(column_types)), strict=True))
        readers = {name: column_type.reader_class(values_by_name[name]) for name, column_type in column_types.items()}
        self._root = paths[0]
        self._define_columns(readers, paths, task=task, usage=usage)
