import math
import tracemalloc

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

import torch_minddata as tmd
from torch_minddata.formats.mindrecord.schema import DTYPES

from ..formats.mindrecord.records import read_directory
from ..helpers import Numbers, are_equal, collect_numbers, write_numbered_files
from ..sources.test_contract import CORE_SOURCES, SOURCES, to_map_style_and_stream


def save_and_open(data, directory, **options):
    data.save(directory / "set", **options)
    return tmd.MindDataset(directory / "set")


@pytest.mark.parametrize(
    "name", [*CORE_SOURCES, "Cifar100", "Food101", "VOC boxes", "Cityscapes", "LibriTTS", "generator"]
)
def test_every_source_round_trips(name, data_dir, tmp_path):
    source = SOURCES[name](data_dir)
    saved = save_and_open(source, tmp_path, num_files=2)
    assert name == "generator" or list(saved.schema.items()) == list(source.schema.items())
    assert are_equal(list(DataLoader(saved, 7)), list(DataLoader(to_map_style_and_stream(source)[0], 7)))
    for attribute in ("classes", "targets", "lengths"):
        if hasattr(source, attribute):
            assert list(getattr(saved, attribute)) == list(getattr(source, attribute))


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_dtype_and_shape_round_trips(dtype, tmp_path):
    def make_tensors(n):
        shapes = [(), (2, 3), (n % 3,), (2, n + 1, 3), (n % 2, 2, n % 4), (n * 700,)]
        tensors = [(torch.arange(math.prod(shape)) % 101 * n).view(shape) for shape in shapes]
        return tuple(tensor.to(getattr(torch, dtype)) for tensor in tensors)

    names = ["one", "a fixed one", "größe", "middle", "two", "long"]
    data = Numbers(9).map(make_tensors, "n", names).project(names)
    saved = save_and_open(data, tmp_path)
    assert list(saved.schema) == names
    assert saved.schema["a fixed one"] == (getattr(torch, dtype), tmd.TensorShape([2, 3]))
    assert are_equal(saved[:]["one"].tolist(), [data[n]["one"].item() for n in range(9)])
    assert are_equal(list(saved.project(names[1:])), list(data.project(names[1:])))


def test_python_values_keep_their_types(tmp_path):
    names = ["flag", "number", "bytes", "text", "ids"]
    data = Numbers(4).map(lambda n: (n > 1, n / 4, b"a" * n, f"0{n}\0", list(range(n))), "n", names).project(names)
    batch = save_and_open(data, tmp_path)[:]
    scalar_names = ["flag", "text"]
    assert are_equal({name: batch[name] for name in scalar_names}, data.project(scalar_names)[:])
    assert are_equal(batch["number"], torch.arange(4, dtype=torch.float64) / 4)
    assert [bytes(row.numpy()) for row in batch["bytes"]] == [b"", b"a", b"aa", b"aaa"]
    assert are_equal(batch["ids"], [torch.arange(n) for n in range(4)])


def test_python_floats_keep_their_precision(tmp_path):
    names = ["offset", "offsets", "single"]
    data = Numbers(2).map(lambda n: (35999.123456, [0.1] * n, np.float32(0.5)), "n", names).project(names)
    saved = save_and_open(data, tmp_path)
    assert saved[1]["offset"] == 35999.123456
    assert saved[1]["offsets"].tolist() == [0.1]
    assert saved.schema["single"].dtype is torch.float32


def test_columns_that_a_function_does_not_write_keep_their_shapes_and_classes(data_dir, tmp_path):
    source = tmd.TedliumDataset(data_dir, "release3")
    assert save_and_open(source.map(str.upper, "transcript"), tmp_path).schema == source.schema
    assert save_and_open(Numbers(3).map(abs, "n"), tmp_path, overwrite=True).classes == ["zero", "one", "two"]


def test_classes_are_not_saved_if_a_returned_mapping_replaces_the_labels(tmp_path):
    saved = save_and_open(Numbers(3).map(lambda n: {"label": n + 10}, "n"), tmp_path)
    assert saved.targets.tolist() == [10, 11, 12]
    assert not hasattr(saved, "classes")


def test_no_rows_after_a_function_need_the_schema(tmp_path):
    stream = Numbers(3).stream().map(str, "n").filter(lambda row: False)
    with pytest.raises(ValueError, match=r"read its \.schema before save"):
        stream.save(tmp_path / "set")
    assert list(stream.schema) == list(save_and_open(stream, tmp_path).schema) == ["n", "label", "vector"]


def test_uint8_images_take_one_byte_per_element(data_dir, tmp_path):
    data = tmd.STL10Dataset(data_dir)
    data.save(tmp_path / "set")
    assert (tmp_path / "set").stat().st_size < len(data) * 3 * 96 * 96 + 20_000


def test_rows_are_saved_without_batch_padding(tmp_path):
    saved = save_and_open(Numbers(8).pad("vector"), tmp_path)
    assert [len(row["vector"]) for row in saved] == saved[:]["vector_length"].tolist() == [1, 2, 3, 4] * 2


def test_stream_saves_all_rows_on_any_rank(tmp_path):
    stream = tmd.TextFileDataset(write_numbered_files(tmp_path, [700, 900]), shuffle=True, rank=1, world_size=4)
    saved = save_and_open(stream.filter(lambda row: int(row["text"]) % 3).skip(2).batch(5), tmp_path, num_files=3)
    assert collect_numbers(saved.stream()) == [n for n in range(1600) if n % 3][2:]
    with pytest.raises(TypeError, match="save must come before repeat"):
        stream.repeat().save(tmp_path / "endless")


def test_save_accepts_no_rows_and_fewer_rows_than_files(data_dir, tmp_path):
    data = tmd.SST2Dataset(data_dir)
    assert are_equal(list(save_and_open(data.take(2), tmp_path, num_files=4)), list(data.take(2)))
    empty = save_and_open(data.take(0), tmp_path, overwrite=True)
    assert (len(empty), empty.schema) == (0, data.schema)


@pytest.mark.parametrize("value", [["a", "b"], {"a": 1}, object(), [[1], [2, 3]]], ids=type)
def test_unsupported_column_type_raises_before_writing(value, tmp_path):
    with pytest.raises(TypeError, match=r"column 'n' holds .* cannot store"):
        Numbers(4).map(lambda n: (value,), "n").save(tmp_path / "set")
    assert read_directory(tmp_path) == {}


@pytest.mark.parametrize("invalid_value", [0.5, "text", torch.ones(2)])
def test_row_of_another_type_is_reported_and_existing_file_is_kept(invalid_value, tmp_path):
    Numbers(3).save(tmp_path / "set")
    original_files = read_directory(tmp_path)
    with pytest.raises(tmd.DataError, match="row 900: 'n' must"):
        Numbers(1000).map(lambda n: invalid_value if n == 900 else n, "n").save(tmp_path / "set", overwrite=True)
    assert read_directory(tmp_path) == original_files


def test_save_can_overwrite_its_source_file(tmp_path):
    source = save_and_open(Numbers(50), tmp_path)
    assert collect_numbers(save_and_open(source.skip(47), tmp_path, overwrite=True)) == [47, 48, 49]


def test_memory_does_not_grow_with_the_row_count(tmp_path):
    data = Numbers(3000).map(lambda n: np.full(50_000, n % 256, np.uint8), "n")
    tracemalloc.start()
    try:
        saved = save_and_open(data, tmp_path, num_files=2)
        _, peak_bytes = tracemalloc.get_traced_memory()
        assert peak_bytes < 50e6  # the rows total 150 MB
    finally:
        tracemalloc.stop()
    assert saved[2999]["n"].unique().tolist() == [2999 % 256]
