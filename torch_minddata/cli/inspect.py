"""`torch-minddata inspect`."""

import json
from collections.abc import Iterator
from contextlib import AbstractContextManager
from typing import Any

import numpy as np
import torch

from ..execution.indexed.probing import open_probe
from ..execution.indexed.reader import ALL_COLUMNS, BatchReader
from ..execution.indexed.scan import scan
from ..pipeline.facades import get_reader, to_dataset
from ..storage.files import get_file_size
from .sampling import get_class_name, read_first_rows

_MAX_MEASURED_ROWS = 2000
_MAX_SHOWN_CLASSES = 20
_MAX_SHOWN_ELEMENTS = 16
_MAX_ROW_CHARACTERS = 300
_BAR_WIDTH = 30
_PERCENTILES = {"min": 0, "median": 50, "p95": 95, "max": 100}


def build_report(reader: BatchReader, shown_row_count: int) -> dict[str, Any]:
    report: dict[str, Any] = {
        "name": reader.name,
        "rows": _count_rows(reader),
        "schema": {name: repr(field) for name, field in reader.schema.items()},
        "files": len(reader.files),
        "bytes": sum(map(get_file_size, set(reader.files))),
    }
    if hasattr(reader, "targets"):
        report["classes"] = _count_rows_per_class(reader)
    with _open_copy(reader) as probe:
        report["lengths"] = _measure_lengths(probe)
    report["first_rows"] = [
        {name: _to_json_value(value) for name, value in row.items()}
        for _, row in read_first_rows(reader, shown_row_count)
    ]
    return report


def _open_copy(reader: BatchReader) -> AbstractContextManager[BatchReader]:
    """The report reads the rows several times, and a function with state must start afresh each time."""
    return open_probe(reader, "inspect", "inspect the data without them")


def _count_rows(reader: BatchReader) -> int:
    if reader.has_known_row_count():
        return len(reader)
    with _open_copy(reader) as probe:
        return sum(len(indices) for _, indices in scan(probe.to_sequential(), ALL_COLUMNS))


def _count_rows_per_class(reader: BatchReader) -> list[dict[str, Any]]:
    labels, row_counts = np.unique(reader.targets, return_counts=True)
    return [
        {"label": label, "name": get_class_name(reader, reader.label_column or "", label), "rows": row_count}
        for label, row_count in zip(labels.tolist(), row_counts.tolist(), strict=True)
    ]


def _measure_lengths(reader: BatchReader) -> dict[str, dict[str, Any]]:
    """Return length statistics by column: of all rows for audio, and of the first rows for text."""
    statistics = {}
    if hasattr(reader, "lengths"):
        statistics[reader.length_column or ""] = _compute_statistics(reader.lengths, "frames")
    text_columns = [name for name, field in reader.schema.items() if field.dtype is str]
    if not text_columns:
        return statistics
    text_reader = get_reader(to_dataset(reader).project(text_columns))
    rows = [row for _, row in read_first_rows(text_reader, _MAX_MEASURED_ROWS)]
    if rows:
        for name in text_columns:
            unit = "characters" if isinstance(rows[0][name], str) else "items"
            statistics[name] = _compute_statistics([len(row[name]) for row in rows], unit)
    return statistics


def _compute_statistics(lengths: Any, unit: str) -> dict[str, Any]:
    values = np.percentile(lengths, list(_PERCENTILES.values()), method="nearest").tolist()
    return {"unit": unit, "rows": len(lengths)} | dict(zip(_PERCENTILES, values, strict=True))


def _to_json_value(value: Any) -> Any:
    if isinstance(value, (torch.Tensor, np.ndarray)):
        if np.prod(value.shape) > _MAX_SHOWN_ELEMENTS:
            return {"dtype": str(value.dtype).removeprefix("torch."), "shape": list(value.shape)}
        value = value.tolist()
    if isinstance(value, (list, tuple)):
        return list(map(_to_json_value, value))
    is_finite_float = isinstance(value, float) and np.isfinite(value)
    return value if is_finite_float or isinstance(value, (str, int)) else repr(value)


def format_report(report: dict[str, Any]) -> Iterator[str]:
    yield f"{report['name']}: {report['rows']:,} rows in {report['files']:,} file(s) of {report['bytes'] / 1e6:,.1f} MB"
    yield "\nColumns"
    for name, field in report["schema"].items():
        yield f"  {name!r:<24} {field}"
    if report.get("classes"):
        yield from _format_classes(report["classes"])
    if report["lengths"]:
        yield from _format_lengths(report["lengths"], report["rows"])
    if report["first_rows"]:
        yield from _format_first_rows(report["first_rows"])


def _format_classes(classes: list[dict[str, Any]]) -> Iterator[str]:
    row_counts = [entry["rows"] for entry in classes]
    yield f"\nClasses: {len(classes):,}, of {min(row_counts):,} to {max(row_counts):,} rows"
    for entry in classes[:_MAX_SHOWN_CLASSES]:
        name = "(no label)" if entry["label"] < 0 else repr(entry["name"] or "").strip("'")
        bar = "#" * round(_BAR_WIDTH * entry["rows"] / max(row_counts))
        yield f"  {entry['label']:>4} {name:<24.24} {entry['rows']:>10,} {bar}"
    if len(classes) > _MAX_SHOWN_CLASSES:
        yield f"  and {len(classes) - _MAX_SHOWN_CLASSES:,} more; --json has all"


def _format_lengths(statistics_by_column: dict[str, dict[str, Any]], total_rows: int) -> Iterator[str]:
    yield "\nLengths"
    for column_name, statistics in statistics_by_column.items():
        percentiles = ", ".join(f"{name} {statistics[name]:,}" for name in _PERCENTILES)
        line = f"  {column_name!r:<24} {percentiles} {statistics['unit']}"
        if statistics["rows"] < total_rows:
            line += f", in the first {statistics['rows']:,} rows"
        yield line


def _format_first_rows(rows: list[dict[str, Any]]) -> Iterator[str]:
    yield "\nFirst rows"
    for row in rows:
        text = json.dumps(row, ensure_ascii=False)
        if len(text) > _MAX_ROW_CHARACTERS:
            text = text[:_MAX_ROW_CHARACTERS] + "..."
        yield f"  {text}"
