import copy
import weakref

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader, Dataset, IterableDataset

import torch_minddata as tmd


class Squares(tmd.MapDataset):
    def __init__(self):
        # Attribute names that a user might choose.
        self._columns = {"square": np.arange(6) ** 2}
        self._read = self._fields = self._reader = self._sample = self._plan = "unrelated"

    def __len__(self):
        return 6

    def read(self, rows, wanted):
        return {name: values[rows] for name, values in self._columns.items()}


def test_private_attributes_of_a_subclass_do_not_collide():
    data = Squares()
    assert data[3] == {"square": 9}
    assert data.schema["square"].dtype is torch.int64
    assert next(iter(DataLoader(data.skip(2), batch_size=2)))["square"].tolist() == [4, 9]
    assert [row["square"] for row in data.stream()] == [0, 1, 4, 9, 16, 25]


@pytest.mark.parametrize("facade", [Squares().take(2), Squares().stream()], ids=["map-style", "stream"])
def test_every_private_name_of_a_facade_has_the_package_prefix(facade):
    names = set(dir(facade)) - set(dir(Dataset)) - set(dir(IterableDataset))
    private_names = {name for name in names if name.startswith("_") and not name.endswith("__")}
    assert private_names
    assert all(name.startswith("_tmd_") for name in private_names)


def test_a_copy_reads_the_attributes_of_the_copy():
    data = Squares()
    assert data[2] == {"square": 4}
    other = copy.copy(data)
    other._columns = {"square": np.zeros(6, np.int64)}
    assert (data[2], other[2]) == ({"square": 4}, {"square": 0})


def test_a_dataset_is_freed_without_a_garbage_collection():
    data = Squares()
    assert len(data[:]["square"]) == 6
    reference = weakref.ref(data)
    del data
    assert reference() is None


def test_metadata_assigned_to_a_derived_dataset_reaches_later_operations():
    data = Squares().take(4)
    data.classes = ["a", "b"]
    data.targets = np.array([0, 1, 1, 0])
    assert data.skip(1).classes == data.stream().classes == ["a", "b"]
    assert data.skip(1).targets.tolist() == [1, 1, 0]


@pytest.mark.parametrize(
    ("source_type", "arguments", "column"),
    [(tmd.STL10Dataset, (), "image"), (tmd.TedliumDataset, ("release3",), "waveform")],
)
def test_an_override_of_a_builtin_read_gets_tensors(source_type, arguments, column, data_dir):
    class Doubled(source_type):
        def read(self, rows, wanted):
            columns = super().read(rows, wanted)
            columns[column] = [2 * value.float() for value in columns[column]]
            return columns

    expected = source_type(data_dir, *arguments)[:12][column]
    actual = Doubled(data_dir, *arguments)[:12][column]
    assert len(actual) == 12
    assert all(torch.equal(row, 2 * original.float()) for row, original in zip(actual, expected, strict=True))
