"""The cases that `call_styles` times. Each group yields tuples of a name, tmd's `LoaderSpec` and the peer's."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch


class LoaderSpec(NamedTuple):
    dataset: Any
    collate: Callable | None = None
    create_sampler_arguments: Callable | None = None  # (dataset, batch_size) -> keyword arguments of `DataLoader`
    batched_stream: Any = None  # in batches of 32, for a padded dataset


def create_padded_spec(dataset, column):
    return LoaderSpec(dataset.pad(column), batched_stream=dataset.stream().batch(32).pad(column))


class MappedDataset(torch.utils.data.Dataset):
    def __init__(self, dataset, function):
        self.dataset = dataset
        self.function = function

    def __len__(self):
        return len(self.dataset)

    def __getitem__(self, index):
        return self.function(self.dataset[index])


def map_images(dataset, transform):
    return MappedDataset(dataset, lambda row: (transform(row[0]), *row[1:]))


def collate_as_lists(rows):
    """For rows that `default_collate` cannot stack."""
    if isinstance(rows[0], dict):
        return {name: [row[name] for row in rows] for name in rows[0]}
    return [*zip(*rows)]  # noqa: B905
