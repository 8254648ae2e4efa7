"""Sources for generic file formats."""

from .csv import CSVDataset
from .mind import MindDataset
from .text_file import TextFileDataset
from .tfrecord import TFRecordDataset

__all__ = ["CSVDataset", "MindDataset", "TFRecordDataset", "TextFileDataset"]
