import pytest
import torch

import torch_minddata as tmd
from torch_minddata.vision import Normalize, RandomCrop, RandomHorizontalFlip
from torch_minddata.vision.resized_crop import RandomResizedCrop

from ..helpers import DEVICES
from .test_augment import make_images


def make_steps():
    return [RandomCrop(20, 3), RandomHorizontalFlip(), RandomResizedCrop((17, 22), interpolation="nearest")]


@pytest.mark.parametrize("dtype", [torch.uint8, torch.int16, torch.uint16, torch.int64, torch.bool])
@pytest.mark.parametrize("has_channel_axis", [False, True])
def test_a_mask_moves_with_its_image(dtype, has_channel_axis):
    images = make_images(30, 21, 24)
    channel = slice(1) if has_channel_axis else 0
    data = tmd.NumpySlicesDataset({"image": images, "mask": images[:, channel].to(dtype)})
    data = data.map(make_steps(), ["image", "mask"])
    batch = data[:]
    assert batch["mask"].dtype is data.schema["mask"].dtype is dtype
    assert list(batch["mask"].shape[1:]) == data.schema["mask"].shape.as_list()
    assert torch.equal(batch["mask"], batch["image"][:, channel].to(dtype))


def test_masks_of_varying_size_stay_a_list_until_they_are_cropped(data_dir):
    data = tmd.SUN397Dataset(data_dir).map_batch(
        lambda batch: {"image": batch["image"], "mask": [image[0].long() for image in batch["image"]]}
    )
    flipped = data.map(RandomHorizontalFlip(), ["image", "mask"])[:8]
    assert all(torch.equal(image[0].long(), mask) for image, mask in zip(*flipped.values(), strict=True))
    cropped = data.map([*make_steps(), Normalize(0, 1)], ["image", "mask"])[:8]
    assert torch.equal((cropped["image"][:, 0] * 255).round().long(), cropped["mask"])


@pytest.mark.parametrize("device", DEVICES)
def test_a_direct_call_takes_an_image_and_its_mask_or_batches_of_them(device):
    images = make_images(8, 21, 24).to(device)
    for transform in make_steps():
        for image in (images, images[0]):
            new_image, new_mask = transform(image, image[..., 0, :, :].long())
            assert torch.equal(new_image[..., 0, :, :].long(), new_mask)


def test_a_mask_gets_nearest_interpolation():
    masks = 100 * torch.randint(2, (8, 21, 24))
    _, resized = RandomResizedCrop(32, interpolation="bicubic")(make_images(8, 21, 24), masks)
    assert resized.unique().tolist() == [0, 100]


@pytest.mark.parametrize(
    ("masks", "message"),
    [
        (torch.zeros(2, 8, 9, dtype=torch.uint8), r"row 0.*the mask has the size \(8, 9\), but its image \(8, 8\)"),
        (torch.zeros(2, 3, 8, 8, dtype=torch.uint8), r"to be a mask.*\(3, 8, 8\)"),
        (torch.zeros(2, 8, 8), r"to be a mask.*float32"),
        (["cat", "dog"], "to be a mask.*str"),
    ],
)
def test_a_second_column_that_is_not_the_images_mask_raises(masks, message):
    data = tmd.NumpySlicesDataset({"image": make_images(2, 8, 8), "mask": masks})
    with pytest.raises(tmd.DataError, match=message):
        data.map(RandomHorizontalFlip(), ["image", "mask"])[:]
