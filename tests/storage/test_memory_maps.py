import pickle

import numpy as np
import pytest

import torch_minddata as tmd

VALUES = np.arange(256 * 256, dtype=np.int32).reshape(256, 256)


@pytest.fixture
def path(tmp_path):
    np.save(tmp_path / "values.npy", VALUES)
    return tmp_path / "values.npy"


@pytest.mark.parametrize("dataset_type", [tmd.NumpySlicesDataset, tmd.GeneratorDataset])
@pytest.mark.parametrize(
    "create_view",
    [lambda array: array, np.asarray, lambda array: array[100:, 3:9], lambda array: array[::-2], np.transpose],
)
def test_a_pickle_refers_to_the_file(path, dataset_type, create_view):
    data = dataset_type(create_view(np.load(path, "r+")), "x")
    for _ in range(2):
        data.map(lambda row: row.__imul__(0))[5]
        serialized = pickle.dumps(data)
        assert len(serialized) < 2000
        data = pickle.loads(serialized)
        assert data[[5, 0]]["x"].tolist() == create_view(VALUES)[[5, 0]].tolist()


def test_data_that_is_not_in_the_file_is_copied(path):
    edited = np.load(path, "c")
    edited[0] = -1
    assert pickle.loads(pickle.dumps(tmd.NumpySlicesDataset(edited, "x")))[0]["x"].tolist() == [-1] * 256
    data = tmd.NumpySlicesDataset(np.load(path, "r"), "x")
    path.unlink()
    assert pickle.loads(pickle.dumps(data))[1]["x"].tolist() == VALUES[1].tolist()
