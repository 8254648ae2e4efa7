import gzip
import tracemalloc
import zlib

import numpy as np
import pytest
import torch

import torch_minddata as tmd
from torch_minddata.formats import tfrecord

from ...helpers import are_equal, collect_numbers
from ..layouts import encode_example, encode_tfrecord, write_file


def test_without_a_schema_each_feature_is_a_vector(data_dir):
    rows = list(tmd.TFRecordDataset(data_dir / "examples/*"))
    name = torch.tensor(list("é2".encode()), dtype=torch.uint8)
    assert are_equal(rows[2], {"ids": torch.tensor([-1, 300] * 2), "name": name, "w": torch.ones(1)})
    assert are_equal(rows[0]["ids"], torch.zeros(0, dtype=torch.int64))


def test_a_schema_sets_dtypes_shapes_and_the_row_count(data_dir, tmp_path):
    columns = [{"name": "w", "type": "float32", "rank": 0}, {"name": "name", "type": "string", "rank": 0}]
    file = write_file(tmp_path / "schema.json", {"numRows": 3, "columns": columns})
    schema = tmd.Schema(file).add_column("ids", torch.int16, [-1, 2])
    (batch,) = tmd.TFRecordDataset(data_dir / "examples/*", schema).batch(9)
    ids = [torch.tensor([-1, 300] * n, dtype=torch.int16).view(n, 2) for n in range(3)]
    assert are_equal(batch, {"w": torch.tensor([0, 0.5, 1]), "name": ["é0", "é1", "é2"], "ids": ids})


@pytest.mark.parametrize(
    "column, message",
    [
        (("ids", "int8"), "record 1: 'ids' holds 300, which does not fit int8"),
        (("ids", "int64", [2]), r"record 0: 'ids' has 0 values, which do not fill its shape, \[2\]"),
        (("w", "int64"), "its feature 'w' has the type float_list, expected int64_list"),
        (("other", "int64"), "lacks 'other'"),
    ],
)
def test_a_record_that_does_not_match_the_schema_is_named_in_the_error(column, message, data_dir):
    with pytest.raises(tmd.DataError, match=message):
        list(tmd.TFRecordDataset(data_dir / "examples/*", tmd.Schema().add_column(*column)))


@pytest.mark.parametrize("compression, compress", [("", bytes), ("GZIP", gzip.compress), ("ZLIB", zlib.compress)])
def test_shuffled_ranks_cover_every_row(compression, compress, tmp_path):
    for file_index in range(20):
        contents = encode_tfrecord(encode_example(n=[n]) for n in range(50 * file_index, 50 * file_index + 50))
        write_file(tmp_path / f"{file_index:02}.data", compress(contents))
    schema = tmd.Schema().add_column("n", "int64", [])
    ranks = [
        tmd.TFRecordDataset(tmp_path / "*", schema, compression_type=compression, shuffle=True, rank=rank, world_size=2)
        for rank in (0, 1)
    ]
    actual = collect_numbers(ranks[0]) + collect_numbers(ranks[1].batch(64))
    assert sorted(actual) == collect_numbers(ranks[0].indexed().stream()) == list(range(1000))
    assert actual != list(range(1000))
    if compression:
        with pytest.raises(tmd.DataError, match=f"compression_type='{compression}'"):
            tmd.TFRecordDataset(tmp_path / "*")


def test_a_corrupted_byte_or_a_truncation_raises_data_error(tmp_path):
    intact = encode_tfrecord(encode_example(n=[n, 1 << 40], b=[b"xy"]) for n in range(4))
    rng = np.random.default_rng(0)
    expected = list(tmd.TFRecordDataset(write_file(tmp_path / "intact", intact)))
    rejected_count = 0
    for offset in range(len(intact)):
        corrupted = bytearray(intact)
        corrupted[offset] ^= int(rng.integers(1, 256))
        path = write_file(tmp_path / f"corrupted{offset}", bytes(corrupted))
        try:
            assert are_equal(list(tmd.TFRecordDataset(path)), expected)
        except tmd.DataError as error:
            rejected_count += f"corrupted{offset}" in str(error)
    # The length checksums of the last three records are not read, because the payload checksums verify the lengths.
    assert rejected_count == len(intact) - 3 * 4
    with pytest.raises(tmd.DataError, match="truncated or corrupt in record 3"):
        tmd.TFRecordDataset(write_file(tmp_path / "truncated", intact[:-1]))


def test_negative_values_and_empty_lists_are_preserved(tmp_path):
    rows = [[-8_765_431, -8_766_440], [], [1]]
    file = write_file(
        tmp_path / "data", encode_tfrecord(encode_example(n=row, x=list(map(float, row or [0]))) for row in rows)
    )
    (batch,) = tmd.TFRecordDataset(file).batch(3)
    assert [row.tolist() for row in batch["n"]] == rows
    assert batch["x"][0].tolist() == rows[0]


def write_examples(directory, examples):
    return write_file(directory / "data", encode_tfrecord(encode_example(**features) for features in examples))


def test_byte_strings_keep_their_boundaries(tmp_path):
    path = write_examples(tmp_path, [{"names": [b"cat"]}, {"names": [b"cat", b"horse", b""]}, {}])
    data = tmd.TFRecordDataset(path)
    expected = [[b"cat"], [b"cat", b"horse", b""], []]
    assert repr(data.schema) == "{'names': bytes<*>}"
    assert [row["names"] for row in data] == expected
    assert next(iter(data.batch(3)))["names"] == expected


def test_byte_strings_after_the_sampled_records_raise_and_can_be_declared(tmp_path):
    path = write_examples(tmp_path, [{"names": [b"cat"]}] * 100 + [{"names": [b"cat", b"dog"]}])
    with pytest.raises(tmd.DataError, match=r"""record 100: 'names' has 2 byte strings.*"rank": 2"""):
        list(tmd.TFRecordDataset(path))
    for declaration, expected in [
        ({"type": "uint8", "rank": 2}, [b"cat", b"dog"]),
        ({"type": "string", "shape": [-1]}, ["cat", "dog"]),
        ({"type": "uint8", "shape": [-1, 3]}, torch.tensor([list(b"cat"), list(b"dog")], dtype=torch.uint8)),
    ]:
        data = tmd.TFRecordDataset(path, tmd.Schema({"columns": {"names": declaration}}))
        assert are_equal(data.indexed()[100]["names"], expected)


def test_byte_strings_are_not_padded_to_a_declared_shape(tmp_path):
    path = write_examples(tmp_path, [{"names": [b"cat", b"horse"]}])
    with pytest.raises(tmd.DataError, match="record 0: 'names' has 2 byte strings"):
        list(tmd.TFRecordDataset(path, tmd.Schema().add_column("names", "uint8", [2, 4])))


def test_an_absent_feature_is_empty_unless_its_shape_is_fixed(tmp_path):
    path = write_examples(tmp_path, [{"n": [1]}, {"x": [0.5], "b": [b"a"]}, {"n": [2, 3]}])
    (batch,) = tmd.TFRecordDataset(path).batch(3)
    actual = {name: [row.tolist() for row in rows] for name, rows in batch.items()}
    assert actual == {"b": [[], [97], []], "n": [[1], [], [2, 3]], "x": [[], [0.5], []]}
    schema = tmd.Schema().add_column("b", "string", [-1]).add_column("box", "float32", [-1, 4])
    rows = list(tmd.TFRecordDataset(path, schema))
    assert [(row["b"], row["box"].shape) for row in rows] == [([], (0, 4)), (["a"], (0, 4)), ([], (0, 4))]
    with pytest.raises(tmd.DataError, match=r"record 1: it lacks the feature 'n'.* declare a shape with -1"):
        list(tmd.TFRecordDataset(path, tmd.Schema().add_column("n", "int64", [])))


def test_records_without_features_raise(tmp_path):
    with pytest.raises(tmd.DataError, match="record 0: the first records have no features"):
        tmd.TFRecordDataset(write_examples(tmp_path, [{}]))


@pytest.mark.parametrize(
    ("keywords", "expected"),
    [
        ({"remainder": "wrap"}, [3, 3]),
        ({"shard_equal_rows": False, "shuffle": True}, [3, 3]),
        ({"shard_equal_rows": False, "remainder": "drop"}, [2, 2]),
    ],
)
def test_only_remainder_determines_the_lengths_of_ranks(tmp_path, keywords, expected):
    path = write_examples(tmp_path, [{"n": [n]} for n in range(5)])
    assert [len(list(tmd.TFRecordDataset(path, rank=rank, world_size=2, **keywords))) for rank in (0, 1)] == expected


@pytest.mark.parametrize("compression, compress", [("GZIP", gzip.compress), ("ZLIB", zlib.compress)])
def test_a_large_compressed_file_is_read_in_bounded_memory(tmp_path, monkeypatch, compression, compress):
    monkeypatch.setattr(tfrecord, "_MAX_CACHE_MEMORY_BYTES", 1 << 20)
    contents = encode_tfrecord(encode_example(n=[n], padding=[bytes(1 << 17)]) for n in range(256))
    path = write_file(tmp_path / "large", compress(contents, 1))
    list(tmd.TFRecordDataset(write_examples(tmp_path, [{"n": [0]}])))  # imports and compilation are not traced
    with pytest.raises(tmd.DataError, match=f"not a complete {compression} file"):
        tmd.TFRecordDataset(write_file(tmp_path / "truncated", path.read_bytes()[:-9]), compression_type=compression)
    tracemalloc.start()
    try:
        data = tmd.TFRecordDataset(path, columns_list=["n"], compression_type=compression).indexed()
        assert [data[index]["n"].item() for index in (255, 0, 100)] == [255, 0, 100]
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak_bytes < len(contents) // 2


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (bytes(1 << 21), "not a TFRecord file"),
        (encode_tfrecord([b""]) * 10_000, "decompress to more than 1000 records"),
        (encode_tfrecord([bytes(1 << 21)]), "decompress to a record of 2097168 bytes"),
    ],
    ids=["zeros", "record_count", "record_size"],
)
def test_a_decompression_bomb_raises_data_error(tmp_path, monkeypatch, contents, message):
    monkeypatch.setattr(tfrecord, "_MIN_RECORD_COUNT_LIMIT", 1000)
    monkeypatch.setattr(tfrecord, "_MAX_RECORDS_PER_COMPRESSED_BYTE", 1)
    monkeypatch.setattr(tfrecord, "_MIN_RECORD_SIZE_LIMIT", 1 << 20)
    with pytest.raises(tmd.DataError, match=message):
        tmd.TFRecordDataset(write_file(tmp_path / "bomb", gzip.compress(contents)), compression_type="GZIP")


def test_data_after_a_zlib_stream_raises(tmp_path):
    stream = zlib.compress(encode_tfrecord([encode_example(n=[1])]))
    with pytest.raises(tmd.DataError, match="data follows the end-of-stream marker"):
        tmd.TFRecordDataset(write_file(tmp_path / "data", stream * 2), compression_type="ZLIB")
