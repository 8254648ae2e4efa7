"""The corpora as their archives extract, and as torchvision leaves them."""

import bz2
import gzip
import lzma
import os
import pickle
import shutil
import struct

import numpy as np
import pytest
from torchvision import datasets

import torch_minddata as tmd

from ...helpers import are_equal
from ..layouts import OPENERS, encode_idx, make_image, make_pixels, write_file

COMPRESSORS = {".gz": gzip.compress, ".xz": lzma.compress, ".bz2": bz2.compress}


def compress_files(paths, output_directory, suffix=".gz"):
    for path in paths:
        write_file(output_directory / f"{path.name}{suffix}", COMPRESSORS[suffix](path.read_bytes()))


@pytest.mark.parametrize(
    ("name", "directory", "compressed_directory", "suffix"),
    [
        ("Mnist", "MNIST/raw", "MNIST/raw", ".gz"),
        ("FashionMnist", "FashionMNIST/raw", ".", ".gz"),
        ("KMnist", "KMNIST/raw", "KMNIST/raw", ".gz"),
        ("EMnist", "EMNIST/raw", "gzip", ".gz"),
        ("QMnist", "QMNIST/raw", "QMNIST/raw", ".xz"),
        ("USPS", "USPS", ".", ".bz2"),
    ],
)
def test_compressed_files_have_the_same_rows(name, directory, compressed_directory, suffix, data_dir, tmp_path):
    compress_files((data_dir / directory).iterdir(), tmp_path / compressed_directory, suffix)
    dataset = OPENERS[name](tmp_path)
    expected = list(OPENERS[name](data_dir))
    assert are_equal(list(dataset), expected)
    assert are_equal(list(pickle.loads(pickle.dumps(dataset))), expected)
    assert sorted(dataset.files) == sorted(
        str(path) for path in tmp_path.rglob(f"*{suffix}") if "t10k" not in path.name
    )


def test_mnist_prefers_decompressed_files_and_joins_both_kinds(data_dir, tmp_path):
    compress_files((data_dir / "MNIST/raw").iterdir(), tmp_path)
    for path in (data_dir / "MNIST/raw").glob("train*"):
        shutil.copy(path, tmp_path / path.name.replace("-idx", ".idx"))
    assert not any(path.endswith(".gz") for path in tmd.MnistDataset(tmp_path).files)
    assert are_equal(list(tmd.MnistDataset(tmp_path, "all")), list(tmd.MnistDataset(data_dir, "all")))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (gzip.compress(encode_idx(make_pixels(6, 28, 28)))[:-9], "truncated or corrupt"),
        (b"<html>404</html>", "truncated or corrupt"),
        (gzip.compress(encode_idx(make_pixels(6, 28, 28)) + b"\0"), "more than 6 records"),
        (gzip.compress(struct.pack(">4I", 2051, 4_000_000_000, 28, 28)), "0 records, but its header says 4000000000"),
    ],
    ids=["truncated", "not_gzip", "trailing_data", "corrupt_count"],
)
def test_corrupt_gzipped_mnist_is_a_data_error(content, message, data_dir, tmp_path):
    compress_files((data_dir / "MNIST/raw").iterdir(), tmp_path)
    write_file(tmp_path / "train-images-idx3-ubyte.gz", content)
    with pytest.raises(tmd.DataError, match=rf"train-images-idx3-ubyte\.gz: .*{message}"):
        tmd.MnistDataset(tmp_path)


@pytest.mark.parametrize("content", [b"<html>404</html>", bz2.compress(b"1 1:0")[:-9]], ids=["not_bz2", "truncated"])
def test_corrupt_compressed_usps_is_a_data_error(content, tmp_path):
    write_file(tmp_path / "usps.bz2", content)
    with pytest.raises(tmd.DataError, match=r"usps\.bz2: .*truncated or corrupt"):
        tmd.USPSDataset(tmp_path)


def encode_python2_batch(images, labels):
    """Return the opcodes that Python 2 and NumPy 1 wrote for the published files."""
    dtype = b"cnumpy\ndtype\nU\x02u1K\x00K\x01\x87R(K\x03U\x01|NNNJ\xff\xff\xff\xffJ\xff\xff\xff\xffK\x00tb"
    empty_array = b"cnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\nK\x00\x85U\x01b\x87R"
    shape = struct.pack("<cHcH", b"M", len(images), b"M", 3072) + b"\x86"
    pixels = struct.pack("<cI", b"T", images.size) + images.tobytes()
    array = empty_array + b"(K\x01" + shape + dtype + b"\x89" + pixels + b"tb"
    label_list = b"](" + b"".join(b"K" + bytes([label]) for label in labels) + b"e"
    return b"\x80\x02}(U\x04data" + array + b"U\x06labels" + label_list + b"u."


def write_cifar10_pickles(data_dir, root):
    for path in (data_dir / "cifar-10-batches-bin").iterdir():
        records = np.fromfile(path, np.uint8).reshape(-1, 3073)
        write_file(root / "cifar-10-batches-py" / path.stem, encode_python2_batch(records[:, 1:], records[:, 0]))


@pytest.mark.parametrize("subdirectory", ["", "cifar-10-batches-py"])
def test_cifar10_pickles_have_the_rows_of_the_binary_version(subdirectory, data_dir, tmp_path):
    write_cifar10_pickles(data_dir, tmp_path)
    dataset = tmd.Cifar10Dataset(tmp_path / subdirectory, "all")
    expected = list(tmd.Cifar10Dataset(data_dir, "all"))
    assert are_equal(list(dataset), expected)
    assert are_equal(list(pickle.loads(pickle.dumps(dataset))), expected)


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::numpy.exceptions.VisibleDeprecationWarning")
def test_cifar10_pickles_have_the_rows_of_torchvision(data_dir, tmp_path, monkeypatch):
    write_cifar10_pickles(data_dir, tmp_path)
    monkeypatch.setattr(datasets.CIFAR10, "_check_integrity", lambda self: True)
    monkeypatch.setattr(datasets.CIFAR10, "_load_meta", lambda self: None)
    reference = datasets.CIFAR10(tmp_path)
    batch = tmd.Cifar10Dataset(tmp_path)[:]
    assert np.array_equal(batch["image"].permute(0, 2, 3, 1), reference.data)
    assert batch["label"].tolist() == reference.targets


def test_cifar10_prefers_the_binary_version(data_dir, tmp_path):
    write_cifar10_pickles(data_dir, tmp_path)
    binary_directory = shutil.copytree(data_dir / "cifar-10-batches-bin", tmp_path / "cifar-10-batches-bin")
    assert tmd.Cifar10Dataset(tmp_path, "test").files == [str(binary_directory / "test_batch.bin")]


@pytest.mark.parametrize("protocol", [2, 4, 5])
def test_cifar100_pickles_may_be_saved_by_python3(protocol, data_dir, tmp_path):
    entries = {b"data": make_pixels(6, 3072), b"coarse_labels": np.arange(6), b"fine_labels": list(range(90, 96))}
    class_names = [f"class{label}" for label in range(100)]
    write_file(tmp_path / "cifar-100-python/train", pickle.dumps(entries, protocol))
    write_file(tmp_path / "cifar-100-python/meta", pickle.dumps({"fine_label_names": class_names}, protocol))
    dataset = tmd.Cifar100Dataset(tmp_path)
    assert are_equal(list(dataset), list(tmd.Cifar100Dataset(data_dir)))
    assert dataset.classes == class_names


def test_pickle_that_names_another_global_is_rejected_without_calling_it(tmp_path):
    class DirectoryCreator:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "created"),)

    write_file(tmp_path / "test_batch", pickle.dumps({"data": DirectoryCreator()}))
    with pytest.raises(tmd.DataError, match=r"test_batch: .*the global '\w+\.mkdir', which is not allowed"):
        tmd.Cifar10Dataset(tmp_path, "test")
    assert not (tmp_path / "created").exists()


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ({"data": np.array([None]), "labels": [0]}, "the dtype 'O8' is not numeric"),
        ({"data": make_pixels(1, 3072)}, "no key 'labels'"),
        ({"data": make_pixels(1, 32, 32, 3), "labels": [0]}, r"data is uint8 \(1, 32, 32, 3\)"),
        ({"data": make_pixels(2, 3072), "labels": [0]}, "1 labels for 2 images"),
        ({"data": make_pixels(1, 3072), "labels": [0.5]}, "integers"),
        ({"data": make_pixels(2, 3072), "labels": [0, -1]}, "image 1: the label"),
        ([], "not a valid pickle of a dict"),
    ],
)
def test_invalid_cifar_pickle_is_a_data_error(entries, message, tmp_path):
    write_file(tmp_path / "test_batch", pickle.dumps(entries))
    with pytest.raises(tmd.DataError, match=f"test_batch.*{message}"):
        tmd.Cifar10Dataset(tmp_path, "test")


def test_div2k_wild_has_a_row_for_each_low_resolution_image(tmp_path):
    for index, name in enumerate(["train_HR/0001", "train_HR/0002", "valid_HR/0801"]):
        write_file(tmp_path / f"DIV2K_{name}.png", make_image(index))
    for index, name in enumerate(["0001x4w1", "0001x4w2", "0002x4w1", "0002x4w2"]):
        write_file(tmp_path / f"DIV2K_train_LR_wild/{name}.png", make_image(10 + index))
    write_file(tmp_path / "DIV2K_valid_LR_wild/0801x4w.png", make_image(14))
    dataset = tmd.DIV2KDataset(tmp_path, "all", "wild", 4)
    pixels = [(row["hr_image"][0, 0, 0].item(), row["lr_image"][0, 0, 0].item()) for row in dataset]
    assert pixels == [(0, 10), (0, 11), (1, 12), (1, 13), (2, 14)]
    (tmp_path / "DIV2K_train_HR/0002.png").rename(tmp_path / "DIV2K_valid_HR/0802.png")
    with pytest.raises(tmd.DataError, match=r"0002x4w1\.png: .*DIV2K_train_HR"):
        tmd.DIV2KDataset(tmp_path, "train", "wild", 4)
    with pytest.raises(FileNotFoundError, match=r"0802x4w\.png"):
        tmd.DIV2KDataset(tmp_path, "valid", "wild", 4)


@pytest.mark.parametrize(
    ("variant", "directory_name"),
    [("standard", "data_256"), ("standard", "data_256_standard"), ("challenge", "data_large")],
)
def test_places365_training_directory_need_not_be_renamed(variant, directory_name, tmp_path):
    write_file(tmp_path / "categories_places365.txt", ["/a/airfield 0", "/b/bar 1"])
    write_file(tmp_path / f"places365_train_{variant}.txt", ["/b/bar/1.jpg 1"])
    write_file(tmp_path / directory_name / "b/bar/1.jpg", make_image(7))
    [row] = tmd.Places365Dataset(tmp_path, f"train-{variant}", small="256" in directory_name)
    assert (row["image"][0, 0, 0], row["label"]) == (7, 1)


def test_flickr8k_skips_only_the_image_that_was_never_published(tmp_path):
    write_file(tmp_path / "Flicker8k_Dataset/1.jpg", make_image(0))
    lines = ["1.jpg#0\tA child .", "2258277193_586949ec62.jpg.1#0\tPeople wait ."]
    dataset = tmd.FlickrDataset(tmp_path, write_file(tmp_path / "Flickr8k.token.txt", lines))
    assert [row["annotation"] for row in dataset] == [["A child ."]]
    with pytest.raises(FileNotFoundError, match=r"2\.jpg"):
        tmd.FlickrDataset(tmp_path, write_file(tmp_path / "Flickr8k.token.txt", [*lines, "2.jpg#0\tA dog ."]))


def test_caltech101_is_found_in_the_directory_of_its_archive(data_dir, tmp_path):
    shutil.copytree(data_dir / "caltech101", tmp_path / "caltech-101")
    assert are_equal(list(OPENERS["Caltech101"](tmp_path)), list(OPENERS["Caltech101"](data_dir)))


def test_sun397_offers_no_download(tmp_path):
    with pytest.raises(TypeError, match=r"no address to download from.*no longer hosts"):
        tmd.SUN397Dataset(tmp_path, download=True)
