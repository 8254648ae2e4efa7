import copy
import pickle

import numpy as np
import pytest
import torch
from torch.utils.data import ConcatDataset, DataLoader, Subset, default_collate, default_convert
from torch.utils.data._utils.pin_memory import pin_memory

import torch_minddata as tmd

from ..helpers import Numbers, are_equal


class MixedTypeDataset(tmd.MapDataset):
    def __len__(self):
        return 64

    def read(self, rows, wanted):
        self.images = torch.from_numpy(rows).float().view(-1, 1, 1).repeat(1, 16, 16)
        return {
            "image": self.images,
            "n": rows.astype(np.int16),
            "single": (rows / 2).astype(np.float32),
            "double": rows / 3,
            "text": [f"row {row}" for row in rows],
            "ragged": [torch.ones(1 + row // 8) for row in rows],
        }


def load_first_batch(data, collate_fn=None):
    return next(iter(DataLoader(data, batch_size=4, collate_fn=collate_fn)))


def test_columns_arrive_uncopied_with_their_types():
    data = MixedTypeDataset()
    batch = load_first_batch(data)
    assert type(batch) is dict
    assert batch["image"] is data.images
    assert [batch[name].dtype for name in ("n", "single", "double")] == [torch.int64, torch.float32, torch.float64]
    assert batch["text"] == ["row 0", "row 1", "row 2", "row 3"]
    assert type(batch["ragged"]) is list  # although these four are equally long
    assert load_first_batch(Subset(data, range(4)))["image"] is data.images


@pytest.mark.parametrize("operation", [lambda data: data, lambda data: data.tuples(), lambda data: data.pad("ragged")])
def test_every_collation_path_returns_the_same_batch(operation):
    data = operation(MixedTypeDataset())
    rows = [0, 30, 63]
    expected = data[rows]
    assert are_equal(default_collate(data.__getitems__(rows)), expected)
    assert are_equal(default_collate(list(data.__getitems__(rows))), expected)
    assert are_equal(default_collate([data[row] for row in rows]), expected)
    assert are_equal(default_collate(pickle.loads(pickle.dumps([data[row] for row in rows]))), expected)
    assert are_equal(next(iter(DataLoader(ConcatDataset([data]), batch_sampler=[rows]))), expected)


def test_a_stream_collates_like_the_dataset():
    assert are_equal(load_first_batch(MixedTypeDataset().stream()), load_first_batch(MixedTypeDataset()))


def edit_first_row(rows):
    rows[0]["n"] = 99


def edit_each_row(rows):
    for row in rows:
        row["n"] += 10


def replace_one_row(rows):
    rows[2] = {**rows[2], "n": 7}


def delete_one_row(rows):
    del rows[1]


@pytest.mark.parametrize(
    ("edit", "expected"),
    [
        (edit_first_row, [99, 1, 2, 3]),
        (edit_each_row, [10, 11, 12, 13]),
        (replace_one_row, [0, 1, 7, 3]),
        (delete_one_row, [0, 2, 3]),
        (lambda rows: rows.sort(key=lambda row: -row["n"]), [3, 2, 1, 0]),
        (lambda rows: rows.reverse(), [3, 2, 1, 0]),
        (lambda rows: rows.append(rows.pop(0)), [1, 2, 3, 0]),
        (lambda rows: rows[-1].update(n=5), [0, 1, 2, 5]),
    ],
)
def test_edits_in_a_collate_fn_are_kept(edit, expected):
    def collate(rows):
        edit(rows)
        return default_collate(rows)

    batch = load_first_batch(MixedTypeDataset(), collate)
    assert batch["n"].tolist() == expected
    assert len(batch["text"]) == len(batch["image"]) == len(expected)
    assert type(batch["ragged"]) is list


def test_a_collate_fn_can_add_and_resize_columns():
    def collate(rows):
        for row in rows:
            row["vector"] = row["vector"][:1]
            row["weight"] = 0.5
        return default_collate(rows)

    batch = load_first_batch(Numbers(8), collate)
    assert batch["vector"].tolist() == [[0], [1], [2], [3]]
    assert batch["weight"].tolist() == [0.5] * 4


def test_text_that_a_collate_fn_turns_into_numbers_is_stacked():
    def collate(rows):
        for row in rows:
            row["text"] = len(row["text"])
        return default_collate(rows)

    assert are_equal(load_first_batch(MixedTypeDataset(), collate)["text"], torch.tensor([5] * 4))


def test_a_batch_acts_as_a_list():
    rows = Numbers(8).project("n").__getitems__([1, 2])
    expected = [{"n": 1}, {"n": 2}]
    assert isinstance(rows, list)
    assert len(rows) == 2
    assert rows == expected
    for derived in (rows[:], rows + [], [] + rows, rows * 1, rows.copy(), copy.copy(rows), copy.deepcopy(rows)):  # noqa: RUF005
        assert type(derived) is list
        assert derived == expected


def test_an_identity_collate_fn_works_with_pinning_and_workers(monkeypatch):
    expected = [MixedTypeDataset()[row] for row in range(4)]
    loader = DataLoader(
        MixedTypeDataset(), batch_size=4, collate_fn=lambda rows: rows, num_workers=1, multiprocessing_context="fork"
    )
    assert are_equal(next(iter(loader)), expected)
    pinned = []

    def record_pinning(tensor, *_):
        pinned.append(tensor)
        return tensor

    monkeypatch.setattr(torch.Tensor, "pin_memory", record_pinning)
    assert are_equal(pin_memory(MixedTypeDataset().__getitems__([0, 1, 2, 3])), expected)
    assert len(pinned) == 8


def test_a_pickled_row_does_not_include_its_batch():
    image_column_bytes = 64 * 16 * 16 * 4
    for data in (MixedTypeDataset(), MixedTypeDataset().tuples()):
        row = data.__getitems__(range(64))[5]
        assert len(pickle.dumps(row)) < image_column_bytes / 10


class ShiftedNumbers(Numbers):
    def __getitem__(self, index):
        row = super().__getitem__(index)
        row["n"] += 100
        return row


def test_an_overridden_getitem_is_honoured_everywhere():
    data = ShiftedNumbers(8)
    assert load_first_batch(data)["n"].tolist() == [100, 101, 102, 103]
    assert load_first_batch(data.skip(1).map(lambda n: n + 1, "n"))["n"].tolist() == [102, 103, 104, 105]
    assert next(iter(data.stream().batch(2).pad("vector")))["n"].tolist() == [100, 101]
    assert type(load_first_batch(data.take(4))["vector"]) is list


def test_text_of_a_collated_batch_survives_conversion_and_copying():
    batch = next(iter(MixedTypeDataset().stream().batch(2)))
    expected = ["row 0", "row 1"]
    converted = default_convert(batch)["text"]
    assert type(converted) is list
    assert converted == expected
    assert (
        list(copy.copy(batch["text"])) == list(batch["text"]) == pickle.loads(pickle.dumps(batch["text"])) == expected
    )
