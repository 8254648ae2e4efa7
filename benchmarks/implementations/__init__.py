"""One module for each library.

An implementation is a function `(directory, num_workers, **settings)` that returns an iterable of one epoch's batches.
The peers' environment has no torch, so this module imports it only inside functions.
"""

import numpy as np

MEAN = (0.447, 0.440, 0.407)
STD = (0.260, 0.257, 0.271)
ERASING_PROBABILITY = 0.25
IMAGE_SIZES = {"stl10": 96, "cifar10": 32, "mnist": 28}


def create_loader(dataset, num_workers, **settings):
    from torch.utils.data import DataLoader

    return DataLoader(dataset, num_workers=num_workers, persistent_workers=num_workers > 0, **settings)


class Reiterable:
    """An iterable that calls `start_epoch` at the start of each iteration."""

    def __init__(self, start_epoch):
        self.start_epoch = start_epoch

    def __iter__(self):
        return iter(self.start_epoch())


def iter_and_synchronize(batches):
    import torch

    yield from batches
    torch.cuda.synchronize()


def get_channel_statistics(corpus):
    """The mean and the standard deviation of each channel."""
    return (MEAN[:1], STD[:1]) if corpus == "mnist" else (MEAN, STD)


def generate_columns():
    return {"x": np.random.default_rng(0).random((50_000, 64), np.float32), "label": np.arange(50_000) % 10}
