"""Every source on the tests' corpora. Their rows are tiny, so these show the fixed cost of a call."""

import bz2
import pickle
import tempfile
from functools import partial
from pathlib import Path

import datasets
import soundfile
import torch
import torchvision.datasets as tv_datasets
from PIL import Image
from torchvision.transforms.v2.functional import pil_to_tensor

import torch_minddata as tmd
from tests.sources import layouts
from torch_minddata.cli import corpora

from . import LoaderSpec, MappedDataset, collate_as_lists

TMD_OPENERS = {name: opener for name, opener in layouts.OPENERS.items() if " " not in name} | {
    "Caltech101": tmd.Caltech101Dataset,
    "Flowers102": tmd.Flowers102Dataset,
    "SUN397": tmd.SUN397Dataset,
    "Padded": lambda _: tmd.PaddedDataset([{"text": str(index), "label": index} for index in range(9)]),
    "Generator": lambda _: tmd.GeneratorDataset([(index, str(index)) for index in range(9)]),
    "Random": lambda _: tmd.RandomDataset(9, tmd.Schema().add_column("x", "float32", [8])),
    "FakeImage": lambda _: tmd.FakeImageDataset(9, (32, 32, 3)),
}


def _open_cifar(peer_class, tmd_class, directory):
    """Convert the binary corpus to the pickles that `peer_class` reads, and open those."""
    dataset = tmd_class(directory)
    pickle_directory = directory / peer_class.base_folder
    pickle_directory.mkdir()
    images = dataset[:]["image"].flatten(1).numpy()
    content = pickle.dumps({"data": images, "labels": dataset.targets.tolist()})
    for name, _ in peer_class.train_list:
        (pickle_directory / name).write_bytes(content)
    return peer_class(directory)


def _open_usps(directory):
    (directory / "usps.bz2").write_bytes(bz2.compress((directory / "USPS/usps").read_bytes()))
    return tv_datasets.USPS(directory)


TORCHVISION_OPENERS = {
    "Mnist": tv_datasets.MNIST,
    "FashionMnist": tv_datasets.FashionMNIST,
    "KMnist": tv_datasets.KMNIST,
    "QMnist": tv_datasets.QMNIST,
    "EMnist": partial(tv_datasets.EMNIST, split="letters"),
    "Cifar10": partial(_open_cifar, tv_datasets.CIFAR10, tmd.Cifar10Dataset),
    "Cifar100": partial(_open_cifar, tv_datasets.CIFAR100, tmd.Cifar100Dataset),
    "USPS": _open_usps,
    "SVHN": lambda root: tv_datasets.SVHN(root / "SVHN"),
    "Semeion": lambda root: tv_datasets.SEMEION(root / "Semeion"),
    "PhotoTour": lambda root: tv_datasets.PhotoTour(root / "PhotoTour", "liberty", train=False),
    "LFW": partial(tv_datasets.LFWPeople, split="train"),
    "Omniglot": tv_datasets.Omniglot,
    "SBU": lambda root: tv_datasets.SBU(root / "SBU", download=False),
    "VOC": tv_datasets.VOCSegmentation,
    "Cityscapes": lambda root: tv_datasets.Cityscapes(root / "cityscapes"),
    "KITTI": tv_datasets.Kitti,
    "SB": lambda root: tv_datasets.SBDataset(root / "SBD"),
    "WIDERFace": tv_datasets.WIDERFace,
    "Flowers102": tv_datasets.Flowers102,
    "RenderedSST2": partial(tv_datasets.RenderedSST2, split="val"),
    "Flickr": lambda root: tv_datasets.Flickr30k(root / "flickr/images", root / "flickr/captions.token"),
    "ImageFolder": lambda root: tv_datasets.ImageFolder(root / "pets/train"),
    "SUN397": tv_datasets.SUN397,
    "FakeImage": lambda _: tv_datasets.FakeData(9, (3, 32, 32)),
}


def _convert_images_to_tensors(row):
    return tuple(pil_to_tensor(value) if isinstance(value, Image.Image) else value for value in row)


def _decode_file(path):
    if path.endswith(".wav"):
        return torch.from_numpy(soundfile.read(path, dtype="float32")[0])
    return pil_to_tensor(Image.open(path).convert("RGB"))


def _open_peer_dataset(name, dataset, directory):
    """torchvision's class if it can open the corpus; else a loop that decodes the same files; else `datasets`."""
    if name in TORCHVISION_OPENERS:
        return MappedDataset(TORCHVISION_OPENERS[name](directory), _convert_images_to_tensors)
    rows = list(dataset)
    media_paths = [path for path in dataset.files if path.lower().endswith((".jpg", ".png", ".webp", ".wav"))]
    if not media_paths:
        return datasets.Dataset.from_list(rows)
    paths_by_row = [media_paths[index :: len(rows)] for index in range(len(rows))]
    other_values_by_row = [list(row.values())[len(paths) :] for row, paths in zip(rows, paths_by_row, strict=True)]

    def read_row(index):
        return (*map(_decode_file, paths_by_row[index]), *other_values_by_row[index])

    return MappedDataset(range(len(rows)), read_row)


def _disable_integrity_checks():
    """torchvision's classes expect the files and checksums of the real corpora."""
    for dataset_class in vars(tv_datasets).values():
        if hasattr(dataset_class, "_check_integrity") or hasattr(dataset_class, "_check_exists"):
            dataset_class._check_integrity = dataset_class._check_exists = dataset_class._load_meta = lambda self: True


def iter_source_cases(_corpora_directory):
    _disable_integrity_checks()
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory)
        layouts.write_all(directory)
        corpora.write_sun397(directory, 16)
        for name, open_dataset in TMD_OPENERS.items():
            dataset = open_dataset(directory)
            if isinstance(dataset, tmd.StreamDataset):
                dataset = dataset.indexed()
            is_stackable = all(field.shape.known for field in dataset.schema.values())
            peer_collate = None if is_stackable else collate_as_lists
            yield name, LoaderSpec(dataset), LoaderSpec(_open_peer_dataset(name, dataset, directory), peer_collate)
