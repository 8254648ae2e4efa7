"""timm's dataset and transforms, set to do the same work as torchvision's."""

from PIL import Image
from timm.data import ImageDataset, create_transform, rand_augment_transform
from torchvision.transforms import Compose

from . import ERASING_PROBABILITY, MEAN, STD, create_loader


def load_rand_augment(directory, num_workers):
    crop_and_flip, _, normalize_and_erase = create_transform(
        224, is_training=True, interpolation="bilinear", mean=MEAN, std=STD, re_prob=ERASING_PROBABILITY, separate=True
    )
    # timm's magnitudes end at 10 instead of 30, and by default it skips half of the operations that it selects.
    augment = rand_augment_transform("rand-m3-n2-p1", {"interpolation": Image.Resampling.NEAREST})
    dataset = ImageDataset(str(directory / "photos"), transform=Compose([crop_and_flip, augment, normalize_and_erase]))
    return create_loader(dataset, num_workers, batch_size=64, shuffle=True)
