import json

import pytest

import torch_minddata as tmd

from ...sources.layouts import OPENERS, make_image, write_file

OPERATIONS = {
    "take": lambda data: data.take(2),
    "take none": lambda data: data.take(0),
    "skip": lambda data: data.skip(4),
    "split": lambda data: data.split([0.5, 0.5])[1],
    "filter": lambda data: data.filter(lambda image: image[0, 0, 0] % 2, "image"),
    "concat": lambda data: data.skip(4) + data + data.take(1),
    "split of concat": lambda data: (data + data.skip(3)).split([5, 4])[0],
    "map between selections": lambda data: data.skip(1).map(lambda image: image, "image").take(3),
    "zip": lambda data: tmd.NumpySlicesDataset({"number": list(range(6))}).zip(data).skip(2),
    "stream": lambda data: data.stream().skip(1).take(2),
    "indexed stream": lambda data: data.stream().filter(lambda image: image[0, 0, 0] % 2, "image").take(2).indexed(),
}


@pytest.mark.parametrize("operation", OPERATIONS)
@pytest.mark.parametrize("name", ["ImageFolder", "Food101"])
def test_files_are_those_of_the_rows_followed_by_the_listings(name, operation, data_dir):
    source = OPENERS[name](data_dir)
    dataset = OPERATIONS[operation](source)
    row_files = [source.files[row["image"][0, 0, 0]] for row in dataset]
    assert dataset.files == row_files + source.files[len(source) :]


def test_files_follow_rows_that_repeat_an_image(tmp_path):
    paths = [str(write_file(tmp_path / name, make_image(0))) for name in ("a.png", "a.png", "a.png", "b.png")]
    entries = [{"source": path, "usage": "train", "annotation": [{"name": "cat"}]} for path in paths]
    manifest_path = write_file(tmp_path / "list", map(json.dumps, entries))
    assert tmd.ManifestDataset(manifest_path).skip(2).files == [*paths[2:], str(manifest_path)]


@pytest.mark.parametrize("name", ["Cityscapes", "DIV2K", "KITTI"])
def test_masks_and_annotation_files_follow_their_rows(name, data_dir):
    source = OPENERS[name](data_dir)
    assert source.skip(4).files == source.files[4:6] + source.files[10:]


def test_files_follow_the_rows_of_an_audio_corpus(data_dir):
    source = tmd.YesNoDataset(data_dir)
    assert source.skip(4).files == source.files[4:]


@pytest.mark.parametrize("name", ["Mnist", "Cifar10", "SVHN", "PhotoTour", "AGNews", "TFRecord"])
def test_selection_keeps_files_that_hold_several_rows(name, data_dir):
    source = OPENERS[name](data_dir)
    assert source.skip(1).take(2).files == source.files


def test_files_of_a_filtered_stream_call_no_function(data_dir):
    source = OPENERS["ImageFolder"](data_dir)
    assert source.stream().filter(lambda row: pytest.fail("the predicate was called")).take(2).files == source.files
