import copy
import pickle

import pytest
import torch
from torch.utils.data import DataLoader

import torch_minddata as tmd

from ..helpers import Numbers, collect_numbers, encode_image, generate_image


def make_forkserver_loader(data):
    return DataLoader(data, None, num_workers=2, multiprocessing_context="forkserver")


def test_lambdas_reach_workers_with_their_closures():
    factor = 10
    data = Numbers(6).project("n").map([lambda n: n + 1, lambda n: n * factor])
    data = data.map_batch(lambda batch: {"n": -batch["n"]}).stream().filter(lambda n: n != -20, "n")
    assert sorted(collect_numbers(make_forkserver_loader(data))) == [-60, -50, -40, -30, -10]


def test_a_lambda_may_refer_to_the_dataset_that_holds_it():
    data = Numbers(3).project("n").map(lambda n: n + len(data))
    assert collect_numbers(make_forkserver_loader(data)) == [3, 4, 5]


def test_a_source_may_be_given_a_lambda(tmp_path):
    (tmp_path / "cat").mkdir()
    (tmp_path / "cat" / "a.jpg").write_bytes(b"locked")
    decrypted = encode_image(generate_image(8, 9))
    (row,) = make_forkserver_loader(tmd.ImageFolderDataset(tmp_path, decrypt=lambda path: decrypted))
    assert row["image"].shape == (3, 8, 9)
    stream = tmd.GeneratorDataset(lambda: iter([4, 5, 6]), "n", sharding="split")
    assert sorted(collect_numbers(make_forkserver_loader(stream))) == [4, 5, 6]


def test_a_builtin_transform_in_a_lambda_is_reseeded_in_each_worker_and_epoch():
    crop = tmd.vision.RandomCrop(1)
    image = torch.arange(1e6).view(1, 1000, 1000)
    loader = make_forkserver_loader(Numbers(4).project("n").map(lambda n: int(crop(image))))
    assert len({*collect_numbers(loader), *collect_numbers(loader)}) == 8


def test_ordinary_pickling_and_copying_are_unaffected():
    data = Numbers(3).project("n").map(lambda n: n + 1)
    assert collect_numbers(copy.copy(data)) == [1, 2, 3]
    with pytest.raises(pickle.PicklingError):
        pickle.dumps(data)


def test_a_lambda_may_refer_to_its_stream():
    stream = Numbers(3).project("n").stream().map(lambda n: n + len(stream))
    assert sorted(collect_numbers(make_forkserver_loader(stream))) == [3, 4, 5]
