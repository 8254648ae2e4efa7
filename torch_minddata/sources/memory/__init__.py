"""Sources that read no files."""

from .generator import GeneratorDataset
from .in_memory import FakeImageDataset, NumpySlicesDataset, PaddedDataset, RandomDataset

__all__ = ["FakeImageDataset", "GeneratorDataset", "NumpySlicesDataset", "PaddedDataset", "RandomDataset"]
