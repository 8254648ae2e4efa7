import io

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision.transforms import InterpolationMode
from torchvision.transforms.v2 import functional

import torch_minddata as tmd
from torch_minddata.execution.random_state import TransformRandomState
from torch_minddata.vision import Decode, DecodeResize, RandomCropDecodeResize
from torch_minddata.vision.geometry import RANDOM_NUMBERS_PER_CROP, sample_crop_box
from torch_minddata.vision.resized_crop import RandomResizedCrop
from torch_minddata.vision.resizing import compute_nearest_indices

from ..helpers import DEVICES
from .test_augment import make_images

INTERPOLATIONS = ["bilinear", "bicubic", "nearest"]


def encode_image(image, image_format):
    buffer = io.BytesIO()
    image.save(buffer, image_format)
    return buffer.getvalue()


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("antialias", [True, False])
@pytest.mark.parametrize("dtype", [torch.uint8, torch.float32])
@pytest.mark.parametrize("interpolation", INTERPOLATIONS)
def test_random_resized_crop_equals_torchvision(interpolation, dtype, antialias, device):
    images = make_images(12, 70, 90).to(device, dtype)
    mode = InterpolationMode(interpolation)
    torch.manual_seed(0)
    crop = RandomResizedCrop((40, 33), interpolation=mode, antialias=antialias)
    torch.manual_seed(0)
    random_numbers = TransformRandomState().sample_uniform(len(images), RANDOM_NUMBERS_PER_CROP)
    for image, result, row in zip(images, crop(images), random_numbers, strict=True):
        box = sample_crop_box(70, 90, crop.scale, crop.ratio, row)
        torch.testing.assert_close(result, functional.resized_crop(image, *box, [40, 33], mode, antialias))


def test_nearest_indices_equal_torchvision():
    for input_size, output_size in np.random.default_rng(0).integers(1, 250, (300, 2)).tolist():
        positions = torch.arange(input_size, dtype=torch.uint8).view(1, 1, -1)
        expected = functional.resize(positions, [1, output_size], InterpolationMode.NEAREST)
        assert compute_nearest_indices(input_size, output_size).tolist() == expected.flatten().tolist()


@pytest.mark.parametrize("interpolation", INTERPOLATIONS)
def test_decoders_equal_resizing_the_decoded_image(interpolation):
    data = encode_image(functional.to_pil_image(make_images(1, 90, 120)[0]), "PNG")
    image = Decode()(data)
    results = []
    for transform_class, value in ((RandomCropDecodeResize, data), (RandomResizedCrop, image)):
        torch.manual_seed(0)
        results.append(transform_class(48, interpolation=interpolation)(value))
    assert torch.equal(*results)
    for size in (40, 130):
        expected = functional.center_crop(functional.resize(image, [size], InterpolationMode(interpolation)), [24])
        result = DecodeResize(size, 24, interpolation=interpolation)(data)
        torch.testing.assert_close(result, expected, atol=1, rtol=0)


def test_nearest_interpolation_keeps_palette_indices_and_does_not_reduce_a_jpeg():
    image = functional.to_pil_image(make_images(1, 128, 128)[0])
    for data in (encode_image(image.quantize(5), "PNG"), encode_image(image, "JPEG")):
        result = DecodeResize(16, interpolation="nearest", mode="unchanged")(data)
        assert torch.equal(result, Decode(mode="unchanged")(data)[:, ::8, ::8])


def test_bicubic_overshoot_of_16_bit_values_is_clamped():
    data = encode_image(Image.fromarray(np.array([[0, 0, 65535, 65535]] * 4, np.uint16)), "PNG")
    row = DecodeResize(16, interpolation="bicubic", mode="unchanged")(data)[0, 0].tolist()
    assert row == sorted(row)


def test_invalid_arguments_and_images_raise():
    for transform_class in (RandomResizedCrop, RandomCropDecodeResize, DecodeResize):
        with pytest.raises(ValueError, match=r"interpolation.*lanczos"):
            transform_class(8, interpolation="lanczos")
    with pytest.raises(tmd.DataError, match="is empty"):
        RandomResizedCrop(8)(torch.zeros(3, 0, 4))
