"""Image transforms that are much faster when fused or batched. For all others, pass torchvision's to `map`."""

from .augment import RandomCrop, RandomHorizontalFlip
from .auto_augment import RandAugment, TrivialAugmentWide
from .decode import Decode, DecodeResize, RandomCropDecodeResize
from .erasing import RandomErasing
from .normalize import Normalize
from .photometric import ColorJitter, GaussianBlur, RandomGrayscale, RandomSolarize
from .random_apply import RandomApply
from .repack import Repack
from .resized_crop import RandomResizedCrop

__all__ = [
    "ColorJitter",
    "Decode",
    "DecodeResize",
    "GaussianBlur",
    "Normalize",
    "RandAugment",
    "RandomApply",
    "RandomCrop",
    "RandomCropDecodeResize",
    "RandomErasing",
    "RandomGrayscale",
    "RandomHorizontalFlip",
    "RandomResizedCrop",
    "RandomSolarize",
    "Repack",
    "TrivialAugmentWide",
]
