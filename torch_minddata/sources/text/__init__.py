"""Named text corpora."""

from .clue import CLUEDataset
from .imdb import IMDBDataset
from .squad import SQuADDataset
from .sst2 import SST2Dataset
from .tagged import CoNLL2000Dataset, UDPOSDataset
from .text_tables import (
    AGNewsDataset,
    AmazonReviewDataset,
    DBpediaDataset,
    EnWik9Dataset,
    PennTreebankDataset,
    SogouNewsDataset,
    WikiTextDataset,
    YahooAnswersDataset,
    YelpReviewDataset,
)
from .translation import IWSLT2016Dataset, IWSLT2017Dataset, Multi30kDataset

__all__ = [
    "AGNewsDataset",
    "AmazonReviewDataset",
    "CLUEDataset",
    "CoNLL2000Dataset",
    "DBpediaDataset",
    "EnWik9Dataset",
    "IMDBDataset",
    "IWSLT2016Dataset",
    "IWSLT2017Dataset",
    "Multi30kDataset",
    "PennTreebankDataset",
    "SQuADDataset",
    "SST2Dataset",
    "SogouNewsDataset",
    "UDPOSDataset",
    "WikiTextDataset",
    "YahooAnswersDataset",
    "YelpReviewDataset",
]
