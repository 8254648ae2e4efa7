"""MindData's sources, samplers and transforms as native PyTorch objects."""

from . import mindrecord, text, vision
from .config.document import RecipeError
from .config.recipe import Recipe, load_recipe
from .core.detensor import DETensor
from .core.errors import DataError
from .core.process import get_num_parallel_workers, set_num_parallel_workers
from .core.schema import Field
from .core.shape import TensorShape
from .device.queue import DeviceQueue, QueueStats
from .pipeline.facades import MapDataset, StreamDataset
from .pipeline.transform import Transform
from .samplers.bucket import BucketBatchSampler
from .samplers.pk import PKSampler
from .samplers.shard import ShardSampler
from .samplers.weighted import WeightedRandomSampler
from .sources.audio.gtzan import GTZANDataset
from .sources.audio.speech import (
    CMUArcticDataset,
    LibriTTSDataset,
    LJSpeechDataset,
    SpeechCommandsDataset,
    YesNoDataset,
)
from .sources.audio.tedlium import TedliumDataset
from .sources.base.declared_schema import Schema
from .sources.files.csv import CSVDataset
from .sources.files.mind import MindDataset
from .sources.files.text_file import TextFileDataset
from .sources.files.tfrecord import TFRecordDataset
from .sources.memory.generator import GeneratorDataset
from .sources.memory.in_memory import FakeImageDataset, NumpySlicesDataset, PaddedDataset, RandomDataset
from .sources.text.sst2 import SST2Dataset
from .sources.text.tagged import CoNLL2000Dataset, UDPOSDataset
from .sources.text.text_tables import (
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
from .sources.text.translation import IWSLT2016Dataset, IWSLT2017Dataset, Multi30kDataset
from .sources.text.understanding import CLUEDataset, IMDBDataset, SQuADDataset
from .sources.vision.cifar import Cifar10Dataset, Cifar100Dataset
from .sources.vision.coco import CocoDataset
from .sources.vision.digits import SemeionDataset, SVHNDataset, USPSDataset
from .sources.vision.div2k import DIV2KDataset
from .sources.vision.faces import LFWDataset, WIDERFaceDataset
from .sources.vision.image_folder import (
    Caltech256Dataset,
    Food101Dataset,
    ImageFolderDataset,
    LSUNDataset,
    OmniglotDataset,
    RenderedSST2Dataset,
)
from .sources.vision.image_lists import CelebADataset, FlickrDataset, ManifestDataset, Places365Dataset, SBUDataset
from .sources.vision.matlab_corpora import Caltech101Dataset, Flowers102Dataset, SBDataset
from .sources.vision.mnist import EMnistDataset, FashionMnistDataset, KMnistDataset, MnistDataset, QMnistDataset
from .sources.vision.photo_tour import PhotoTourDataset
from .sources.vision.stl10 import STL10Dataset
from .sources.vision.streets import CityscapesDataset, KITTIDataset
from .sources.vision.sun397 import SUN397Dataset
from .sources.vision.voc import VOCDataset

__version__ = "0.1.0"

__all__ = [
    "AGNewsDataset",
    "AmazonReviewDataset",
    "BucketBatchSampler",
    "CLUEDataset",
    "CMUArcticDataset",
    "CSVDataset",
    "Caltech101Dataset",
    "Caltech256Dataset",
    "CelebADataset",
    "Cifar10Dataset",
    "Cifar100Dataset",
    "CityscapesDataset",
    "CoNLL2000Dataset",
    "CocoDataset",
    "DBpediaDataset",
    "DETensor",
    "DIV2KDataset",
    "DataError",
    "DeviceQueue",
    "EMnistDataset",
    "EnWik9Dataset",
    "FakeImageDataset",
    "FashionMnistDataset",
    "Field",
    "FlickrDataset",
    "Flowers102Dataset",
    "Food101Dataset",
    "GTZANDataset",
    "GeneratorDataset",
    "IMDBDataset",
    "IWSLT2016Dataset",
    "IWSLT2017Dataset",
    "ImageFolderDataset",
    "KITTIDataset",
    "KMnistDataset",
    "LFWDataset",
    "LJSpeechDataset",
    "LSUNDataset",
    "LibriTTSDataset",
    "ManifestDataset",
    "MapDataset",
    "MindDataset",
    "MnistDataset",
    "Multi30kDataset",
    "NumpySlicesDataset",
    "OmniglotDataset",
    "PKSampler",
    "PaddedDataset",
    "PennTreebankDataset",
    "PhotoTourDataset",
    "Places365Dataset",
    "QMnistDataset",
    "QueueStats",
    "RandomDataset",
    "Recipe",
    "RecipeError",
    "RenderedSST2Dataset",
    "SBDataset",
    "SBUDataset",
    "SQuADDataset",
    "SST2Dataset",
    "STL10Dataset",
    "SUN397Dataset",
    "SVHNDataset",
    "Schema",
    "SemeionDataset",
    "ShardSampler",
    "SogouNewsDataset",
    "SpeechCommandsDataset",
    "StreamDataset",
    "TFRecordDataset",
    "TedliumDataset",
    "TensorShape",
    "TextFileDataset",
    "Transform",
    "UDPOSDataset",
    "USPSDataset",
    "VOCDataset",
    "WIDERFaceDataset",
    "WeightedRandomSampler",
    "WikiTextDataset",
    "YahooAnswersDataset",
    "YelpReviewDataset",
    "YesNoDataset",
    "get_num_parallel_workers",
    "load_recipe",
    "mindrecord",
    "set_num_parallel_workers",
    "text",
    "vision",
]
