import os
import shutil

import numpy as np
import pytest
import torch
from torchvision import datasets

import torch_minddata as tmd
from torch_minddata.cli.corpora import save_stl10

from ...helpers import load_all


@pytest.fixture
def root(data_dir, tmp_path):
    return shutil.copytree(data_dir / "stl10_binary", tmp_path / "stl10_binary")


@pytest.mark.parametrize(
    ("usage", "folds"),
    [
        ("train", None),
        ("test", None),
        ("unlabeled", None),
        ("train+unlabeled", None),
        ("train", 3),
        ("train+unlabeled", 9),
    ],
)
def test_images_and_labels_match_torchvision(data_dir, usage, folds, monkeypatch):
    monkeypatch.setattr(datasets.STL10, "_check_integrity", lambda self: True)
    reference = datasets.STL10(data_dir, usage, folds)
    batch = tmd.STL10Dataset(data_dir, usage, folds=folds)[:]
    assert np.array_equal(batch["image"], reference.data)
    assert batch["label"].tolist() == reference.labels.tolist()


def test_usage_all_concatenates_train_test_and_unlabeled(data_dir):
    images_per_split = [tmd.STL10Dataset(data_dir, usage)[:]["image"] for usage in ("train", "test", "unlabeled")]
    assert torch.equal(tmd.STL10Dataset(data_dir, "all")[:]["image"], torch.cat(images_per_split))


def test_fold_indices_above_255_select_the_correct_rows(tmp_path):
    save_stl10(tmp_path, "train", np.zeros((300, 3, 96, 96), np.uint8), np.arange(300) % 10)
    (tmp_path / "fold_indices.txt").write_bytes(b"\xef\xbb\xbf299 257 1 \r\n")
    assert tmd.STL10Dataset(tmp_path, folds=0).targets.tolist() == [9, 7, 1]


@pytest.mark.parametrize(
    ("file_name", "content", "message"),
    [
        ("train_X.bin", bytes(27648 * 2 + 5), r"train_X\.bin: the file is truncated in record 2"),
        ("train_X.bin", b"", r"train_X\.bin: the file is empty"),
        ("train_y.bin", b"\1\2", r"train_y\.bin: 2 labels for 40 images"),
        ("train_y.bin", b"\1" * 39 + b"\0", r"train_y\.bin, byte 39: the label is 0"),
        ("fold_indices.txt", b"1 2 40", r"fold_indices\.txt, line 1: '40'"),
        ("class_names.txt", b"cat\ndog\n", r"class_names\.txt: 2 names"),
    ],
    ids=["truncated-images", "empty-images", "label-count", "label-range", "fold-index-range", "class-count"],
)
def test_invalid_file_raises_data_error(root, file_name, content, message):
    (root / file_name).write_bytes(content)
    with pytest.raises(tmd.DataError, match=message):
        tmd.STL10Dataset(root, folds=0)


@pytest.mark.parametrize("num_workers", [0, 1])
def test_file_truncated_after_opening_raises_instead_of_crashing(root, num_workers):
    dataset = tmd.STL10Dataset(root)
    dataset[0]
    os.truncate(root / "train_X.bin", 100)
    with pytest.raises(tmd.DataError, match=r"train_X\.bin: the file has changed"):
        load_all(dataset, 8, num_workers)


def test_invalid_arguments_are_rejected(data_dir):
    with pytest.raises(ValueError, match="usage must be one of 'train', 'test'"):
        tmd.STL10Dataset(data_dir, "valid")
    with pytest.raises(ValueError, match="folds"):
        tmd.STL10Dataset(data_dir, "test", folds=1)
    with pytest.raises(TypeError, match="ShardSampler"):
        tmd.STL10Dataset(data_dir, shuffle=True)
