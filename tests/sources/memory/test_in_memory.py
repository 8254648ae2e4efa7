import numpy as np
import pytest
import torch
import torchvision
from torch.utils.data import DataLoader, IterableDataset, TensorDataset

import torch_minddata as tmd

from ...helpers import are_equal, collect_numbers


def test_dicts_tuples_and_lists_are_sliced_into_rows():
    assert are_equal(tmd.NumpySlicesDataset(([1, 2], np.array(["a", "b"])))[1], {"column_0": 2, "column_1": "b"})
    assert are_equal(tmd.NumpySlicesDataset([[1, 2.5], [3, 4]], "x")[:], {"x": torch.tensor([[1, 2.5], [3, 4]])})
    data = tmd.NumpySlicesDataset({"x": [np.zeros(1), np.zeros(2)], "label": np.array([4, 2], np.uint8)})
    data[0]["x"].add_(1)
    assert data[0]["x"].tolist() == [0]
    assert data.targets.tolist() == [4, 2]
    for data, names in (({"a": [1], "b": []}, None), ([], None), ([1], ["a", "b"])):
        with pytest.raises(ValueError, match="columns"):
            tmd.NumpySlicesDataset(data, names)


def test_generated_rows_depend_only_on_their_index():
    assert are_equal(tmd.FakeImageDataset(9, (4, 5, 3), base_seed=2)[1], tmd.FakeImageDataset(4, (4, 5, 3))[3])
    assert set(tmd.FakeImageDataset(200, num_classes=3).targets) == {0, 1, 2}
    rows = tmd.RandomDataset(50, tmd.Schema().add_column("x", "float16", [-1]))[:]["x"]
    assert len({tuple(row.tolist()) for row in rows}) == 50
    assert all(1 <= len(row) <= 32 for row in rows)


def test_a_wrapped_torchvision_dataset_supports_operations_and_save(data_dir, tmp_path):
    reference = torchvision.datasets.MNIST(data_dir)
    tmd.GeneratorDataset(reference, ["image", "label"]).skip(1).save(tmp_path / "set")
    saved = tmd.MindDataset(tmp_path / "set")
    assert are_equal(saved[:], tmd.MnistDataset(data_dir)[1:])
    assert saved.classes == reference.classes


def test_items_become_columns():
    assert are_equal(tmd.GeneratorDataset(TensorDataset(torch.eye(2)))[:], {"column_0": torch.eye(2)})
    assert tmd.GeneratorDataset([{"a": 1, "b": 2}], "b")[0] == {"b": 2}
    with pytest.raises(tmd.DataError, match=r"row 1: the source returned 1 value"):
        tmd.GeneratorDataset([(1, 2), (1,)], ["a", "b"])[:]


class CountingDataset(IterableDataset):
    count = 50

    def __iter__(self):
        return ({"n": n} for n in range(self.count))


@pytest.mark.parametrize("num_workers", [0, 2])
def test_an_iterable_is_sharded(num_workers):
    ranks = [
        tmd.GeneratorDataset(CountingDataset(), sharding="split", rank=rank, world_size=3, remainder="keep").batch(4)
        for rank in range(3)
    ]
    for _ in range(2):
        values = [n for rank in ranks for n in collect_numbers(DataLoader(rank, None, num_workers=num_workers))]
        assert values == list(range(50))


@pytest.mark.parametrize("new_count, message", [(49, "ended before row 49"), (51, "more than the 50 rows")])
def test_an_iterable_that_changes_its_length_is_rejected(new_count, message):
    source = CountingDataset()
    stream = tmd.GeneratorDataset(source)
    assert len(stream) == 50
    source.count = new_count
    with pytest.raises(tmd.DataError, match=message):
        list(stream)


def test_an_iterator_source_and_shuffling_an_iterable_are_rejected():
    with pytest.raises(TypeError, match="pass a function"):
        tmd.GeneratorDataset(iter([1]))
    with pytest.raises(ValueError, match="only be read in its order"):
        tmd.GeneratorDataset(CountingDataset(), shuffle=True)
