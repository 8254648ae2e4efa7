import os

import numpy as np
import pytest
import torch

import torch_minddata as tmd
from torch_minddata.mindrecord import FileWriter

from .formats.mindrecord.records import (
    TOKEN_SCHEMA,
    make_random_row,
    make_random_schema,
    make_token_rows,
    read_directory,
    read_header_json,
    read_numbers,
    to_expected_row,
    write_set,
)
from .helpers import are_equal


@pytest.mark.parametrize("seed", range(60))
def test_rows_of_random_schemas_round_trip_in_order(seed, tmp_path):
    rng = np.random.default_rng(seed)
    schema = make_random_schema(rng)
    size_limit = int(rng.choice([2, 9, 9, 3000]))
    row_batches = [
        [make_random_row(rng, schema, size_limit=size_limit) for _ in range(rng.integers(60))] for _ in range(3)
    ]
    with FileWriter(tmp_path / "set", int(rng.choice([1, 1, 3, 11]))) as writer:
        writer.add_schema(schema)
        if seed % 2:
            writer.set_page_size(1 << 15)
        writer.write_raw_data(row_batches[0])
        writer.write_raw_data(iter(row_batches[1]))
    with FileWriter.open_for_append(tmp_path / "set") as writer:
        writer.write_raw_data(row_batches[2])
    data = tmd.MindDataset(tmp_path / "set")
    expected_rows = [to_expected_row(row) for batch in row_batches for row in batch]
    assert are_equal(list(data), expected_rows)
    indices = rng.integers(len(expected_rows), size=50).tolist()
    assert are_equal(list(data.__getitems__(indices)), [expected_rows[index] for index in indices])
    for name in schema:
        single_column = tmd.MindDataset(tmp_path / "set", [name])
        assert are_equal(list(single_column.stream()), [{name: row[name]} for row in expected_rows])


def test_script_written_for_mindspore_runs(tmp_path):
    writer = FileWriter(file_name=str(tmp_path / "cv.mindrecord"), shard_num=2, overwrite=True)
    writer.set_header_size(1 << 14)
    writer.set_page_size(1 << 15)
    writer.add_schema({"name": {"type": "string"}, "label": {"type": "int32"}, "data": {"type": "bytes"}}, "pictures")
    writer.add_index(["name", "label"])
    writer.write_raw_data([{"name": f"{n}.jpg", "label": np.int64(n), "data": b"x" * n} for n in range(5)], False)
    writer.commit()
    assert sorted(read_directory(tmp_path)) == [
        "cv.mindrecord0",
        "cv.mindrecord0.db",
        "cv.mindrecord1",
        "cv.mindrecord1.db",
    ]
    header = read_header_json(tmp_path / "cv.mindrecord1")
    assert (header["header_size"], header["page_size"], header["schema"][0]["desc"]) == (1 << 14, 1 << 15, "pictures")
    assert [field["index_field"] for field in header["index_fields"]] == ["name", "label"]
    assert tmd.MindDataset(tmp_path / "cv.mindrecord0")[:]["name"] == [f"{n}.jpg" for n in range(5)]


def test_array_values_may_be_lists_tensors_or_flat_arrays(tmp_path):
    schema = {"box": {"type": "float32", "shape": [-1, 2]}}
    boxes = [[[1, 2], [3, 4]], torch.tensor([[1.0, 2], [3, 4]]), np.arange(1, 5), np.array([[1, 3], [2, 4]]).T]
    data = tmd.MindDataset(write_set(tmp_path / "set", schema, [{"box": box} for box in boxes]))
    assert are_equal(data[:]["box"], [torch.tensor([[1.0, 2], [3, 4]])] * 4)


VALID_ROW = {"n": 1, "w": 0.5, "s": "a", "b": b"a", "v": np.zeros((2, 3), np.int32)}
MIXED_SCHEMA = {
    "n": {"type": "int32"},
    "w": {"type": "float32"},
    "s": {"type": "string"},
    "b": {"type": "bytes"},
    "v": {"type": "int32", "shape": [2, 3]},
}


@pytest.mark.parametrize(
    "row, message",
    [
        ({**VALID_ROW, "n": 1 << 31}, "'n' holds 2147483648, which does not fit int32"),
        ({**VALID_ROW, "n": 1 << 70}, "'n'"),
        ({**VALID_ROW, "n": 1.5}, "'n' must hold int32, not 1.5"),
        ({**VALID_ROW, "n": "1"}, "'n' must hold int32, not '1'"),
        ({**VALID_ROW, "n": None}, "'n' must hold int32, not None"),
        ({**VALID_ROW, "w": 1e300}, "'w' holds 1e[+]300"),
        ({**VALID_ROW, "s": b"a"}, "'s' must be a string"),
        ({**VALID_ROW, "s": "\udc80"}, "'s' cannot be stored as UTF-8"),
        ({**VALID_ROW, "b": "a"}, "'b' must hold uint8"),
        ({**VALID_ROW, "v": np.zeros((3, 2), np.int32)}, r"'v' must have the shape \[2, 3\], not \[3, 2\]"),
        ({**VALID_ROW, "v": np.full((2, 3), 1 << 40)}, "'v' holds 1099511627776"),
        ({**VALID_ROW, "v": [[1, 2, 3], [4]]}, "'v' must be an array"),
        ({"n": 1}, "it lacks the field 'b'"),
        ([1], "a row must be a dict"),
    ],
)
def test_invalid_row_is_reported_and_nothing_is_published(row, message, tmp_path):
    with pytest.raises(tmd.DataError, match=f"set, row 600: {message}"):
        write_set(tmp_path / "set", MIXED_SCHEMA, [VALID_ROW] * 600 + [row, VALID_ROW])
    assert read_directory(tmp_path) == {}


def test_failed_write_adds_no_rows_and_blocks_commit(tmp_path):
    writer = FileWriter(tmp_path / "set")
    writer.add_schema(TOKEN_SCHEMA)
    writer.write_raw_data(make_token_rows([0, 1]))
    with pytest.raises(tmd.DataError, match=r"row 3 \(raw_data\[1\]\)"):
        writer.write_raw_data([*make_token_rows([2]), {"n": 3}])
    with pytest.raises(RuntimeError, match="its rows would be missing"):
        writer.commit()
    writer.write_raw_data(make_token_rows([2, 3]))
    writer.commit()
    assert read_numbers(tmp_path / "set") == [0, 1, 2, 3]
    with pytest.raises(RuntimeError, match="committed"):
        writer.write_raw_data([])


def test_keys_outside_the_schema_warn_once(tmp_path):
    with pytest.warns(UserWarning, match=r"\['extra'\] are not in the schema") as caught_warnings:
        write_set(tmp_path / "set", TOKEN_SCHEMA, [{**row, "extra": 1} for row in make_token_rows(range(3))])
    assert len(caught_warnings) == 1


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda writer: writer.add_schema({"a b": {"type": "int32"}}), "ASCII letters"),
        (lambda writer: writer.add_schema({"a": {"type": "uint8"}}), "int32.*not 'uint8'"),
        (lambda writer: writer.add_schema({"a": {"type": "string", "shape": [2]}}), "the type of the array 'a'"),
        (lambda writer: writer.add_schema({"a": {"type": "int32", "shape": [-1, -1]}}), "one -1"),
        (lambda writer: writer.set_page_size(100), "page_size"),
        (lambda writer: writer.set_header_size(20_001), "multiple of 4"),
        (lambda writer: writer.write_raw_data([]), "add_schema must come before"),
        (lambda writer: (writer.add_schema(TOKEN_SCHEMA), writer.add_index(["ids"])), "among the scalar fields"),
    ],
)
def test_invalid_call_reports_its_cause(call, message, tmp_path):
    with pytest.raises((ValueError, RuntimeError), match=message), FileWriter(tmp_path / "set") as writer:
        call(writer)
    assert read_directory(tmp_path) == {}


def test_replacing_a_set_requires_overwrite_and_leaves_no_stale_shard(tmp_path):
    write_set(tmp_path / "set", TOKEN_SCHEMA, make_token_rows(range(20)), shard_count=11)
    (tmp_path / "set2024").write_text("an unrelated file")
    for shard_count in (1, 2, 11):
        with pytest.raises(FileExistsError, match="overwrite=True"):
            FileWriter(tmp_path / "set", shard_count)
    write_set(tmp_path / "set", TOKEN_SCHEMA, make_token_rows([7]), shard_count=2, overwrite=True)
    assert sorted(read_directory(tmp_path)) == ["set0", "set0.db", "set1", "set1.db", "set2024"]
    assert read_numbers(tmp_path / "set") == [7]


def test_second_writer_of_the_same_path_raises(tmp_path):
    with FileWriter(tmp_path / "set") as writer:
        writer.add_schema(TOKEN_SCHEMA)
        writer.write_raw_data(make_token_rows([1]))
        with pytest.raises(FileExistsError, match="another writer"):
            FileWriter(tmp_path / "set")
    assert read_numbers(tmp_path / "set") == [1]


def test_append_does_not_rewrite_earlier_shards(tmp_path):
    write_set(tmp_path / "set", TOKEN_SCHEMA, make_token_rows(range(9)), shard_count=3)
    original_stat = os.stat(tmp_path / "set0")
    with FileWriter.open_for_append(tmp_path / "set1") as writer:
        writer.write_raw_data(make_token_rows(range(9, 3000)))
    assert read_numbers(tmp_path / "set") == list(range(3000))
    assert os.stat(tmp_path / "set0").st_ino == original_stat.st_ino


def test_header_and_page_sizes_adapt_to_the_data(tmp_path):
    write_set(tmp_path / "small", TOKEN_SCHEMA, make_token_rows(range(10)))
    assert (tmp_path / "small").stat().st_size < 60_000
    sizes = [10, 40 << 20, 10]
    write_set(tmp_path / "large", {"b": {"type": "bytes"}}, [{"b": b"x" * size} for size in sizes], page_size=1 << 15)
    assert [len(row["b"]) for row in tmd.MindDataset(tmp_path / "large")] == sizes
