"""Helpers that generate random schemas and rows, and that write and inspect MindRecord files."""

import json

import numpy as np
import torch
from click.testing import CliRunner

import torch_minddata as tmd
from torch_minddata.cli.main import main
from torch_minddata.mindrecord import FileWriter

NUMERIC_TYPES = ["int32", "int64", "float32", "float64"]
TOKEN_SCHEMA = {"ids": {"type": "int32", "shape": [-1]}, "n": {"type": "int64"}}


def make_random_schema(rng):
    schema = {}
    for name in rng.choice(["B", "_c", "a10", "a9", "b", "id", "label", "x"], rng.integers(1, 7), replace=False):
        field = {"type": str(rng.choice([*NUMERIC_TYPES, "string", "bytes"]))}
        if field["type"] in NUMERIC_TYPES and rng.random() < 0.6:
            shape = rng.integers(1, 6, rng.integers(1, 4)).tolist()
            if rng.random() < 0.5:
                shape[rng.integers(len(shape))] = -1
            field["shape"] = shape
        schema[str(name)] = field
    return schema


def make_random_row(rng, schema, min_size=0, size_limit=9):
    """Return a row of `schema`. Its variable sizes are in `range(min_size, size_limit)`."""
    return {
        name: make_random_value(rng, field, int(rng.integers(min_size, size_limit))) for name, field in schema.items()
    }


def make_random_value(rng, field, variable_size):
    field_type = field["type"]
    if field_type == "string":
        return "".join(rng.choice(list("ab é中😀\n\"'\\"), variable_size))
    if field_type == "bytes":
        return rng.bytes(variable_size)
    shape = [variable_size if dim < 0 else dim for dim in field.get("shape", [])]
    if field_type.startswith("int"):
        limits = np.iinfo(field_type)
        full_width_values = rng.integers(limits.min, limits.max, shape, endpoint=True)
        values = full_width_values >> rng.integers(0, limits.bits, shape)
    else:
        values = rng.normal(0, 1000, shape)
    values = np.asarray(values).astype(field_type)
    return values if "shape" in field else values.item()


def to_expected_row(row):
    """Return what `MindDataset` must return after `row` was written."""

    def convert_value(value):
        value = np.frombuffer(value, np.uint8) if isinstance(value, bytes) else value
        return torch.tensor(value) if isinstance(value, np.ndarray) else value

    return {name: convert_value(row[name]) for name in sorted(row)}


def write_set(path, schema, rows, shard_count=1, page_size=None, overwrite=False):
    with FileWriter(path, shard_count, overwrite) as writer:
        writer.add_schema(schema)
        if page_size:
            writer.set_page_size(page_size)
        writer.write_raw_data(rows)
    return path


def make_token_rows(numbers, length=5):
    return [{"ids": np.arange(length + n % 3, dtype=np.int32) * n, "n": n} for n in numbers]


def read_numbers(path):
    """Return the column `n` of a set of `make_token_rows`, and check each row's `ids`."""
    rows = list(tmd.MindDataset(path).stream())
    assert all(torch.equal(row["ids"], torch.arange(len(row["ids"])) * row["n"]) for row in rows)
    return [row["n"] for row in rows]


def read_header_json(path):
    data = path.read_bytes()
    length = int.from_bytes(data[:8], "little")
    return json.loads(data[8 : 8 + length])


def edit_header(path, **changes):
    encoded = json.dumps(read_header_json(path) | changes).encode()
    with open(path, "rb+") as file:
        file.write(len(encoded).to_bytes(8, "little") + encoded)


def run_check(*arguments):
    """Return the problems that `torch-minddata check` reports, and its standard error."""
    result = CliRunner().invoke(main, ["check", *map(str, arguments), "--json"], catch_exceptions=False)
    problems = json.loads(result.stdout)["problems"]
    assert result.exit_code == bool(problems)
    return problems, result.stderr


def read_directory(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}
