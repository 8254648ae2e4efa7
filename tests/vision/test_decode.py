import io
import math
import random

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision.transforms import v2

from torch_minddata import DataError
from torch_minddata.vision import Decode, DecodeResize, RandomCropDecodeResize, Repack, decode
from torch_minddata.vision.geometry import RANDOM_NUMBERS_PER_CROP, downscale_box, sample_crop_box

from ..helpers import decode_with_pillow, encode_image, generate_image


def compute_psnr(image, reference):
    assert image.shape == reference.shape
    mean_squared_error = (image.float() - reference.float()).square().mean().item()
    return 10 * math.log10(255**2 / max(mean_squared_error, 1e-6))


def resize_with_torchvision(data, size, crop):
    transforms = [v2.Resize(size)]
    if crop:
        transforms.append(v2.CenterCrop(crop))
    transforms.append(v2.PILToTensor())
    return v2.Compose(transforms)(Image.open(io.BytesIO(data)).convert("RGB"))


def test_decode_equals_pillow_and_does_not_modify_its_input():
    data = encode_image(generate_image(200, 90))
    tensor = torch.frombuffer(bytearray(data), dtype=torch.uint8)
    assert torch.equal(Decode()(tensor), decode_with_pillow(data))
    assert Decode()(data).is_contiguous()
    RandomCropDecodeResize(8, scale=(0.01, 0.02)).apply([tensor] * 20)
    assert tensor.numpy().tobytes() == data


def test_decode_resize_has_torchvisions_geometry():
    rng = random.Random(0)
    for seed in range(150):
        data = encode_image(generate_image(rng.randint(1, 90), rng.randint(1, 90), seed), "PNG")
        size = rng.choice([rng.randint(1, 60), (rng.randint(1, 60), rng.randint(1, 60))])
        crop = rng.choice([None, rng.randint(1, 70), (rng.randint(1, 40), rng.randint(1, 40))])
        image = DecodeResize(size, crop)(data)
        expected = resize_with_torchvision(data, size, crop)
        assert image.shape == expected.shape
        assert (image.int() - expected.int()).abs().max() <= 2, (seed, size, crop)


@pytest.mark.parametrize("shape", [(131, 190), (256, 384), (257, 389), (771, 515), (1027, 1543), (1543, 1031)])
def test_a_reduced_decode_is_close_to_a_full_decode(shape):
    data = encode_image(generate_image(*shape), quality=90)
    assert compute_psnr(DecodeResize(128, 112)(data), resize_with_torchvision(data, 128, 112)) > 38
    assert compute_psnr(DecodeResize(128)(data), resize_with_torchvision(data, 128, None)) > 38


def test_a_random_crop_matches_the_sampled_box(monkeypatch):
    data = encode_image(generate_image(1100, 1500), quality=90)
    boxes = []

    def record_box(box, reduction):
        boxes.append((downscale_box(box, reduction), reduction))
        return boxes[-1][0]

    monkeypatch.setattr(decode, "downscale_box", record_box)
    torch.manual_seed(0)
    transform = RandomCropDecodeResize((128, 96), scale=(0.005, 1))
    full_image = decode_with_pillow(data)
    for _ in range(60):
        image = transform(data)
        box, reduction = boxes[-1]
        expected = v2.functional.resized_crop(full_image, *(value * reduction for value in box), [128, 96])
        assert compute_psnr(image, expected) > 38
    assert {reduction for _, reduction in boxes} >= {2, 4, 8}


@pytest.mark.parametrize("shape", [(300, 400), (40, 900)])
def test_boxes_are_distributed_like_torchvisions(shape):
    torch.manual_seed(0)
    random_numbers = np.random.default_rng(0).random((2000, RANDOM_NUMBERS_PER_CROP))
    actual = np.array([sample_crop_box(*shape, (0.08, 1), (3 / 4, 4 / 3), row) for row in random_numbers])
    image = torch.empty(3, *shape)
    expected = np.array([v2.RandomResizedCrop.get_params(image, (0.08, 1), (3 / 4, 4 / 3)) for _ in range(2000)])
    assert np.allclose(actual.mean(0), expected.mean(0), atol=6)
    assert np.allclose(actual.std(0), expected.std(0), atol=6)


@pytest.mark.parametrize("shape", [(1, 1), (1, 70), (70, 1)])
def test_images_one_pixel_wide_or_high_are_decoded(shape):
    data = encode_image(Image.new("RGB", shape, (200, 200, 200)))
    for transform in (RandomCropDecodeResize(8), DecodeResize(8, 8)):
        assert transform(data).unique().tolist() == [200]


def test_invalid_arguments_and_inputs_raise():
    with pytest.raises(DataError, match="decode=False"):
        Decode()(torch.zeros(3, 4, 4, dtype=torch.uint8))
    with pytest.raises(ValueError, match="scale"):
        RandomCropDecodeResize(8, scale=(1, 0.5))
    with pytest.raises(ValueError, match="size"):
        DecodeResize(0)


IMAGE = generate_image(90, 70)
UNUSUAL_IMAGES = {
    "grayscale": encode_image(IMAGE.convert("L")),
    "CMYK": encode_image(IMAGE.convert("CMYK")),
    "16 bits": encode_image(Image.fromarray(np.array(IMAGE.convert("L"), np.uint16) * 257), "PNG"),
    "16 bits, PGM": encode_image(Image.fromarray(np.array(IMAGE.convert("L"), np.uint16) * 257), "PPM"),
    "16 bits, TIFF": encode_image(Image.fromarray(np.array(IMAGE.convert("L"), np.uint16) * 257), "TIFF"),
    "progressive": encode_image(IMAGE, progressive=True),
    "one pixel wide": encode_image(generate_image(90, 1)),
    "WebP": encode_image(IMAGE, "WEBP"),
    "BMP": encode_image(IMAGE, "BMP"),
    "GIF": encode_image(IMAGE, "GIF"),
}


@pytest.mark.parametrize("variant", UNUSUAL_IMAGES)
def test_every_decoder_accepts_an_unusual_image_and_rejects_a_truncated_one(variant):
    data = UNUSUAL_IMAGES[variant]
    full_image = decode_with_pillow(encode_image(IMAGE.convert("L"), "PNG") if "16 bits" in variant else data)
    size = full_image.shape[1:]
    ratio = size[1] / size[0]
    decoders = [Decode(), DecodeResize(size), RandomCropDecodeResize(size, (1, 1), (ratio, ratio))]
    for decoder in [*decoders, lambda data: Decode()(Repack(90, "raw")(data))]:
        assert torch.equal(decoder(data), full_image)
        with pytest.raises(DataError):
            decoder(data[: len(data) * 9 // 10])
