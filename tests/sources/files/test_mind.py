import os
import resource
import shutil
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

import torch_minddata as tmd
from torch_minddata.formats.mindrecord import table
from torch_minddata.formats.mindrecord.encoding import encode_rows
from torch_minddata.formats.mindrecord.header import Header
from torch_minddata.formats.mindrecord.schema import RecordSchema
from torch_minddata.formats.mindrecord.writer import SetWriter
from torch_minddata.mindrecord import FileWriter

from ...formats.mindrecord.records import (
    TOKEN_SCHEMA,
    edit_header,
    make_random_row,
    make_random_schema,
    make_token_rows,
    read_header_json,
    read_numbers,
    to_expected_row,
    write_set,
)
from ...helpers import are_equal, decode_with_pillow, encode_image, generate_image

IMAGE_SCHEMA = {"image": {"type": "bytes"}, "label": {"type": "int32"}}


@pytest.fixture
def three_shard_set(tmp_path):
    return write_set(tmp_path / "set", TOKEN_SCHEMA, make_token_rows(range(9)), shard_count=3)


def write_version_2_file(path, numbers):
    rows = make_token_rows(numbers)
    header = Header(RecordSchema.parse(TOKEN_SCHEMA, ""), version="2.0")
    writer = SetWriter(path, shard_count=1, overwrite=False)
    columns = {name: [row[name] for row in rows] for name in TOKEN_SCHEMA}
    writer.write_records(*encode_rows(header, columns, len(rows)))
    writer.commit(header)
    writer.close()
    assert rows[-1]["ids"].tobytes() in path.read_bytes()
    return path


def test_path_opens_its_whole_set_and_list_opens_only_its_files(three_shard_set, tmp_path):
    assert read_numbers(three_shard_set) == read_numbers(tmp_path / "set2") == list(range(9))
    assert read_numbers([tmp_path / "set2", tmp_path / "set0", tmp_path / "set2"]) == [6, 7, 8, 0, 1, 2, 6, 7, 8]
    (tmp_path / "set1").unlink()
    with pytest.raises(FileNotFoundError, match="set1"):
        tmd.MindDataset(three_shard_set)


def test_renamed_files_without_an_index_open_in_a_read_only_directory(three_shard_set, tmp_path):
    directory = tmp_path / "moved"
    directory.mkdir()
    for shard_id in range(3):
        shutil.copy(tmp_path / f"set{shard_id}", directory / f"train{shard_id}")
    shutil.copy(write_set(tmp_path / "single", TOKEN_SCHEMA, make_token_rows([4])), directory / "other")
    directory.chmod(0o555)
    assert read_numbers(directory / "train1") == list(range(9))
    assert read_numbers(directory / "other") == [4]
    assert len(os.listdir(directory)) == 4


def test_batch_may_mix_versions_and_append_keeps_the_version(three_shard_set, tmp_path):
    version_2_path = write_version_2_file(tmp_path / "old", [70_000, 300])
    with FileWriter.open_for_append(version_2_path) as writer:
        writer.write_raw_data(make_token_rows([500]))
    assert read_header_json(version_2_path)["version"] == "2.0"
    assert read_numbers([tmp_path / "set1", version_2_path, tmp_path / "set0"]) == [3, 4, 5, 70_000, 300, 500, 0, 1, 2]


def test_thousand_shards_open_with_256_file_descriptors(tmp_path):
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, limits[1]))
    try:
        path = write_set(tmp_path / "set", TOKEN_SCHEMA, make_token_rows(range(2000)), shard_count=1000)
        data = tmd.MindDataset(path)
        batches = list(DataLoader(data, 1500, shuffle=True))
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert len(data.files) == 1000
    assert sorted(torch.cat([batch["n"] for batch in batches]).tolist()) == list(range(2000))


def test_reading_labels_decodes_no_blob(tmp_path, monkeypatch):
    rows = [{"image": b"x", "label": n % 3} for n in range(12)]
    data = tmd.MindDataset(write_set(tmp_path / "set", IMAGE_SCHEMA, rows, shard_count=2))
    monkeypatch.delattr(table, "split_blob_records")
    assert data.targets.tolist() == [0, 1, 2] * 4
    assert sorted(data.targets[list(tmd.PKSampler(data, 2))]) == [0, 0, 1, 1, 2, 2]
    assert data.project("label")[4] == {"label": 1}


@pytest.mark.parametrize("image_size", [8, 200])
def test_image_decoder_accepts_bytes_column(image_size, tmp_path):
    files = [encode_image(generate_image(image_size, image_size + n, n)) for n in range(4)]
    rows = [{"image": file, "label": 0} for file in files]
    data = tmd.MindDataset(write_set(tmp_path / "set", IMAGE_SCHEMA, rows, shard_count=2))
    assert are_equal(data.map(tmd.vision.Decode(), "image")[:]["image"], list(map(decode_with_pillow, files)))


def test_modifying_a_row_does_not_change_the_file(tmp_path):
    rows = [{"image": b"\1" * size, "label": 0} for size in (5, 9000)]
    data = tmd.MindDataset(write_set(tmp_path / "set", IMAGE_SCHEMA, rows))
    for index in range(2):
        data[index]["image"].zero_()
        assert data[index]["image"].all()


def test_stale_or_corrupt_index_is_ignored(tmp_path, monkeypatch):
    for name, sizes in (("set", [9000, 7000, 8000]), ("other", [7000, 9000, 8000])):
        write_set(tmp_path / name, IMAGE_SCHEMA, [{"image": b"x" * size, "label": 0} for size in sizes])
    for index_bytes in ((tmp_path / "other.db").read_bytes(), b"not a database"):
        (tmp_path / "set.db").write_bytes(index_bytes)
        assert [len(row["image"]) for row in tmd.MindDataset(tmp_path / "set")] == [9000, 7000, 8000]
    monkeypatch.setattr("sqlite3.connect", Mock(side_effect=MemoryError))  # SQLite raises it at some corrupt sizes
    assert len(tmd.MindDataset(tmp_path / "set")[2]["image"]) == 8000


@pytest.mark.parametrize(
    "corrupt, message",
    [
        (lambda data: data[:-1], "the file is truncated"),
        (lambda data: data[:100], "truncated in its header"),
        (lambda data: b"", "it is empty"),
        (lambda data: b"id,text\n1,a\n", "not a MindRecord file"),
        (lambda data: b"\xff" * 8 + data[8:], "not a MindRecord file"),
        (lambda data: b"SQLite format 3\0", "this is the index"),
        (lambda data: bytes(range(200)) + b"AES-GCMENCRYPT", "encrypted"),
        (lambda data: data.replace(b'"3.0"', b'"4.0"'), "version"),
        (lambda data: data.replace(b'"int32"', b'"array"'), "'array'"),
        (lambda data: data[:16384] + b"\xff" * 8 + data[16392:], "page 0 is corrupt"),
    ],
)
def test_invalid_file_error_names_the_file_and_the_cause(corrupt, message, tmp_path):
    path = write_set(tmp_path / "set", TOKEN_SCHEMA, make_token_rows(range(9)))
    path.write_bytes(corrupt(path.read_bytes()))
    with pytest.raises(tmd.DataError, match=f"set: .*{message}"):
        tmd.MindDataset(path)


@pytest.mark.parametrize("name", ["../set1", "/set1", "..\\set1", ".."])
def test_shard_address_outside_the_directory_raises(name, three_shard_set, tmp_path):
    edit_header(tmp_path / "set0", shard_addresses=["set0", name])
    with pytest.raises(tmd.DataError, match="not a file in the same directory"):
        tmd.MindDataset(tmp_path / "set0")


def test_files_with_different_schemas_raise(three_shard_set, tmp_path):
    with pytest.raises(tmd.DataError, match=r"other: its schema is not that of .*set0"):
        tmd.MindDataset([tmp_path / "set0", write_set(tmp_path / "other", IMAGE_SCHEMA, [])])


def test_reading_a_file_replaced_after_opening_raises(three_shard_set):
    data = tmd.MindDataset(three_shard_set)
    write_set(three_shard_set, TOKEN_SCHEMA, make_token_rows(range(50, 100)), shard_count=3, overwrite=True)
    with pytest.raises(tmd.DataError, match="has changed"):
        data[0]


@pytest.mark.parametrize("seed", range(12))
def test_random_corruption_yields_rows_or_raises_data_error(seed, tmp_path):
    rng = np.random.default_rng(seed)
    schema = make_random_schema(rng)
    rows = [make_random_row(rng, schema, min_size=1) for _ in range(6)]
    tmd.MindDataset(write_set(tmp_path / "plain", schema, rows)).save(tmp_path / "saved")
    path = tmp_path / ("saved" if seed % 2 else "plain")
    assert are_equal(list(tmd.MindDataset(path)), list(map(to_expected_row, rows)))
    original = np.fromfile(path, np.uint8)
    nonzero_offsets = original.nonzero()[0]
    record_offsets = nonzero_offsets[nonzero_offsets >= 16384]  # after the header
    error_count = 0
    for attempt in range(120):
        corrupted = original.copy()
        offsets = rng.choice(record_offsets if attempt % 2 else nonzero_offsets, rng.integers(1, 3))
        corrupted[offsets + rng.integers(-3, 1)] = rng.choice([0, 255, 127, rng.integers(256), rng.integers(48, 58)])
        corrupted.tofile(tmp_path / "corrupted")
        try:
            data = tmd.MindDataset(tmp_path / "corrupted")
            assert len(list(data.stream())) == 6
        except tmd.DataError as error:
            assert "corrupted" in str(error)
            error_count += 1
    assert error_count
