import numpy as np
import pytest
import torch
from torch.utils.data import BatchSampler, ConcatDataset, DataLoader, TensorDataset

import torch_minddata as tmd

from ..helpers import Numbers, collect_numbers


def test_indexing():
    data = Numbers(10)
    assert data[-1]["n"] == data[np.int32(9)]["n"] == data[torch.tensor(9)]["n"] == 9
    assert data[2:7:2]["n"].tolist() == data[torch.tensor([2, 4, -4])]["n"].tolist() == [2, 4, 6]
    for index in (10, -11, [0, 10]):
        with pytest.raises(IndexError, match="Numbers has 10"):
            data[index]
    for index in (1.0, "n", [True, False], [0.5]):
        with pytest.raises(TypeError):
            data[index]


def test_a_batch_is_one_read():
    data = Numbers(10)
    assert collect_numbers(DataLoader(data, 4)) == list(range(10))
    assert [len(rows) for rows, _ in data.reads] == [4, 4, 2]
    assert collect_numbers(DataLoader(data, None, sampler=BatchSampler(range(10), 4, False))) == list(range(10))


def test_a_custom_source_has_a_schema_and_a_repr():
    data = Numbers(1200)
    assert repr(data.take(1100)) == "<Numbers().take(1100): 1,100 rows>"
    assert data.reads == []
    assert str(data.schema) == "{'n': int64, 'label': int64, 'vector': float32<*>}"
    assert (data.name, data.files, data.class_to_idx["two"]) == ("Numbers", [], 2)


@pytest.mark.parametrize(
    ("result", "error", "message"),
    [
        ([1, 2], TypeError, "dict of columns"),
        ({"a": [1]}, ValueError, "1 rows in column 'a'"),
        ({"a": 5}, TypeError, "'a'"),
    ],
)
def test_an_invalid_result_of_read_is_rejected(result, error, message):
    data = Numbers(2)
    data.read = lambda rows, wanted: result
    with pytest.raises(error, match=message):
        data[:]


def test_take_skip_and_filter():
    data = Numbers(10)
    assert collect_numbers(data.skip(2).take(3)) == [2, 3, 4]
    assert (len(data.take(99)), len(data.skip(99)), len(data)) == (10, 0, 10)
    assert collect_numbers(data.filter(lambda row: len(row["vector"]) == 2)) == [1, 5, 9]
    data.reads.clear()
    selected = data.filter(lambda n, label: n > 2 and label == 0, ["n", "label"])
    assert data.rows_read == list(range(10))
    assert not any(read_vector for _, read_vector in data.reads)
    assert collect_numbers(selected) == [3, 6, 9]
    assert len(data.filter(lambda row: False)) == 0


@pytest.mark.parametrize(
    ("sizes", "expected"),
    [
        ([7, 3], [7, 3]),
        ([0.75, 0.25], [8, 2]),
        ([1 / 3] * 3, [4, 3, 3]),
        ([0.35, 0.35, 0.3], [3, 4, 3]),
        ([0.25] * 4, [4, 2, 2, 2]),
    ],
)
def test_split(sizes, expected):
    parts = [collect_numbers(part) for part in Numbers(10).split(sizes)]
    assert [len(part) for part in parts] == expected
    assert sorted(n for part in parts for n in part) == list(range(10))
    torch.manual_seed(123)
    assert [collect_numbers(part) for part in Numbers(10).split(sizes)] == parts
    assert len({tuple(collect_numbers(Numbers(10).split(sizes, seed)[0])) for seed in range(10)}) > 6


@pytest.mark.parametrize("sizes", [[5, 4], [0.5, 0.4], [0.99, 0.01], [11, -1], [], 0.8])
def test_split_rejects_invalid_sizes(sizes):
    with pytest.raises((ValueError, TypeError), match="sizes"):
        Numbers(10).split(sizes)


def test_concat_reads_each_part_once_and_keeps_the_order():
    first = Numbers(3)
    second = Numbers(4, first=100)
    data = first + second.project(["vector", "label", "n"]) + first
    batch = data[[5, 0, 8, 3, 1]]
    assert batch["n"].tolist() == [102, 0, 1, 100, 1]
    assert [len(vector) for vector in batch["vector"]] == [3, 1, 2, 1, 2]
    assert [rows for rows, _ in second.reads] == [[2, 0]]
    assert data.targets.tolist() == [row["label"] for row in data]
    assert isinstance(first + TensorDataset(torch.zeros(2)), ConcatDataset)


def test_concat_of_different_sizes_is_always_a_list(data_dir):
    data = tmd.STL10Dataset(data_dir)
    concatenated = data + data.map(tmd.vision.RandomCrop(8))
    assert str(concatenated.schema["image"]) == "uint8<3,*,*>"
    assert [type(concatenated[rows]["image"]) for rows in ([0, 1], [0, 50], [50])] == [list] * 3


def test_concat_rejects_incompatible_datasets(data_dir):
    data = tmd.SST2Dataset(data_dir)
    with pytest.raises(ValueError, match="same columns"):
        data + tmd.SST2Dataset(data_dir, "test")
    with pytest.raises(ValueError, match="same columns"):
        (Numbers(2) + Numbers(2).project("n"))[3]
    with pytest.raises(ValueError, match="one type in column 'x'"):
        data.project("label").rename({"label": "x"}) + data.project("sentence").rename({"sentence": "x"})
    with pytest.raises(TypeError, match="indexed"):
        data + data.stream()
    other = Numbers(2)
    other.classes = ["a", "b", "c"]
    with pytest.raises(AttributeError, match="different classes"):
        (Numbers(2) + other).class_indices()


def test_zip():
    left = Numbers(3)
    right = Numbers(3, first=10).project("n").rename({"n": "m"})
    assert right.zip(left).tuples("n", "m")[1] == (1, 11)
    assert right.zip(left).targets.tolist() == [0, 1, 2]
    left.reads.clear()
    left.zip(right).project("m")[:]
    assert len(left.rows_read) <= 1
    with pytest.raises(ValueError, match="3 and 2 rows"):
        left.zip(right.take(2))
    with pytest.raises(ValueError, match="use rename"):
        left.zip(left)[0]


def test_labels_follow_the_rows_or_raise():
    filtered = Numbers(30).rename({"label": "y"}).map(lambda n: n + 1, "n").filter(lambda n: n % 2, "n")
    _, data = filtered.split([0.6, 0.4])
    assert data.targets.tolist() == [row["y"] for row in data]
    assert data.classes == ["zero", "one", "two"]
    overwritten = data.map(lambda n: {"y": n}, "n")
    overwritten[0]  # only a read shows the keys of the mapping
    for stale in (data.map(lambda y: 0, "y"), overwritten, data.map_batch(dict).take(2)):
        for member in ("targets", "classes", "class_to_idx"):
            with pytest.raises(AttributeError, match="stale"):
                getattr(stale, member)


def test_lengths_follow_the_rows_or_raise(data_dir):
    data = tmd.TedliumDataset(data_dir, "release3").skip(3).map(str.upper, "transcript").pad("waveform")
    assert data.lengths.tolist() == data[:]["waveform_length"].tolist()
    with pytest.raises(AttributeError, match="stale"):
        data.map(lambda waveform: waveform[:, ::2]).lengths  # noqa: B018


def test_iteration_reads_ahead_through_builtin_operations_but_not_through_a_user_function(data_dir, monkeypatch):
    source = tmd.SST2Dataset(data_dir)
    original_read = source.read
    read_sizes = []
    seen = []

    def record_read(rows, wanted):
        read_sizes.append(len(rows))
        return original_read(rows, wanted)

    def record_sentence(sentence):
        seen.append(sentence)
        return sentence

    monkeypatch.setattr(source, "read", record_read)
    data = (source + source).skip(3).rename({"label": "y"}).map(tmd.text.WhitespaceTokenizer()).tuples()
    assert list(data) == [data[row] for row in range(len(data))]
    assert max(read_sizes) > 8
    for count, _ in enumerate(source.map(record_sentence).take(20), 1):
        assert len(seen) == count


def test_iteration_pads_each_row_as_indexing_does(data_dir):
    transforms = [tmd.text.UnicodeCharTokenizer(), tmd.text.Lookup(tmd.text.Vocab.from_list(["a"]), "a")]
    ids = tmd.SST2Dataset(data_dir).map(transforms).pad("sentence")
    assert all(len(row["sentence"]) == row["sentence_length"] for row in ids)
