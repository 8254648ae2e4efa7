"""Named image corpora."""

from .caltech101 import Caltech101Dataset
from .celeba import CelebADataset
from .cifar import Cifar10Dataset, Cifar100Dataset
from .cityscapes import CityscapesDataset
from .coco import CocoDataset
from .digits import SemeionDataset, SVHNDataset, USPSDataset
from .div2k import DIV2KDataset
from .flickr import FlickrDataset
from .flowers102 import Flowers102Dataset
from .food101 import Food101Dataset
from .image_folder import (
    Caltech256Dataset,
    ImageFolderDataset,
    LSUNDataset,
    OmniglotDataset,
    RenderedSST2Dataset,
)
from .kitti import KITTIDataset
from .lfw import LFWDataset
from .manifest import ManifestDataset
from .mnist import EMnistDataset, FashionMnistDataset, KMnistDataset, MnistDataset, QMnistDataset
from .photo_tour import PhotoTourDataset
from .places365 import Places365Dataset
from .sbd import SBDataset
from .sbu import SBUDataset
from .stl10 import STL10Dataset
from .sun397 import SUN397Dataset
from .voc import VOCDataset
from .wider_face import WIDERFaceDataset

__all__ = [
    "Caltech101Dataset",
    "Caltech256Dataset",
    "CelebADataset",
    "Cifar10Dataset",
    "Cifar100Dataset",
    "CityscapesDataset",
    "CocoDataset",
    "DIV2KDataset",
    "EMnistDataset",
    "FashionMnistDataset",
    "FlickrDataset",
    "Flowers102Dataset",
    "Food101Dataset",
    "ImageFolderDataset",
    "KITTIDataset",
    "KMnistDataset",
    "LFWDataset",
    "LSUNDataset",
    "ManifestDataset",
    "MnistDataset",
    "OmniglotDataset",
    "PhotoTourDataset",
    "Places365Dataset",
    "QMnistDataset",
    "RenderedSST2Dataset",
    "SBDataset",
    "SBUDataset",
    "STL10Dataset",
    "SUN397Dataset",
    "SVHNDataset",
    "SemeionDataset",
    "USPSDataset",
    "VOCDataset",
    "WIDERFaceDataset",
]
