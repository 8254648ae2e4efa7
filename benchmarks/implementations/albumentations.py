"""Albumentations at its fastest settings: OpenCV decodes, on one thread in each worker, and normalization is last."""

import os

import cv2
from torchvision.datasets import ImageFolder

from . import ERASING_PROBABILITY, MEAN, STD, create_loader


def _read_image(path):
    return cv2.imread(path, cv2.IMREAD_COLOR_RGB)


def load_rand_augment(directory, num_workers):
    """Albumentations has no RandAugment, so this selects two of its equivalents of the 14 operations at magnitude 9."""
    os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"  # or importing it makes a network request
    import albumentations as A

    cv2.setNumThreads(0)
    warps = [
        {"shear": {"x": (-5, 5), "y": (0, 0)}},
        {"shear": {"x": (0, 0), "y": (-5, 5)}},
        {"translate_px": {"x": (-30, 30), "y": (0, 0)}},
        {"translate_px": {"x": (0, 0), "y": (-30, 30)}},
        {"rotate": (-9, 9)},
    ]
    operations = [
        A.NoOp(p=1),
        *(A.Affine(**warp, interpolation=cv2.INTER_NEAREST, p=1) for warp in warps),
        A.RandomBrightnessContrast(brightness_limit=0.27, contrast_limit=0, p=1),
        A.ColorJitter(brightness=0, contrast=0, saturation=0.27, hue=0, p=1),
        A.RandomBrightnessContrast(brightness_limit=0, contrast_limit=0.27, p=1),
        A.Sharpen(p=1),
        A.Posterize(7, p=1),
        A.Solarize((0.7, 0.7), p=1),
        A.AutoContrast(method="pil", p=1),
        A.Equalize(p=1),
    ]
    transforms = [
        A.RandomResizedCrop((224, 224)),
        A.HorizontalFlip(),
        A.SomeOf(operations, n=2, replace=True),
        A.Erasing(fill=tuple(255 * mean for mean in MEAN), p=ERASING_PROBABILITY),
        A.Normalize(MEAN, STD),
        A.ToTensorV2(),
    ]
    transform = A.Compose(transforms)
    dataset = ImageFolder(directory / "photos", lambda image: transform(image=image)["image"], loader=_read_image)
    return create_loader(dataset, num_workers, batch_size=64, shuffle=True)
