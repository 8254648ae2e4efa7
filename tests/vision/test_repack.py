import io

import pytest
import torch
from PIL import Image

import torch_minddata as tmd
from torch_minddata.vision import Decode, DecodeResize, RandomCropDecodeResize, Repack

from ..helpers import are_equal, decode_with_pillow, encode_image, generate_image


@pytest.mark.parametrize(
    "image_format, pillow_format, tolerance", [("raw", "PPM", 2), ("png", "PNG", 2), ("jpeg", "JPEG", 6)]
)
@pytest.mark.parametrize(
    "size, expected_size", [((300, 400), (75, 100)), ((401, 130), (100, 32)), ((1, 900), (1, 100))]
)
def test_the_longer_side_is_downscaled_to_max_side(image_format, pillow_format, tolerance, size, expected_size):
    original = encode_image(generate_image(*size), quality=95)
    result = Repack(100, image_format)(original).numpy().tobytes()
    assert Image.open(io.BytesIO(result)).format == pillow_format
    expected = Image.open(io.BytesIO(original)).resize(expected_size[::-1], Image.Resampling.BILINEAR)
    assert (Decode()(result).float() - decode_with_pillow(encode_image(expected, "PNG"))).abs().mean() < tolerance


@pytest.mark.parametrize("mode", ["RGB", "L", "CMYK"])
@pytest.mark.parametrize("image_format", ["raw", "png"])
def test_a_small_image_keeps_its_pixels(mode, image_format):
    original = encode_image(generate_image(30, 40).convert(mode))
    assert are_equal(Decode()(Repack(100, image_format)(original)), decode_with_pillow(original))


def test_a_small_jpeg_is_not_reencoded_and_a_truncated_image_is_rejected():
    original = encode_image(generate_image(60, 80))
    assert Repack(100)(original).numpy().tobytes() == original
    for truncated in (original[:-300], Repack(100, "raw")(original)[:-1]):
        with pytest.raises(tmd.DataError):
            Repack(100)(truncated)


@pytest.mark.parametrize("make_decoder", [Decode, lambda: DecodeResize(24, 20), lambda: RandomCropDecodeResize(16)])
def test_raw_and_png_packs_decode_to_the_same_pixels(make_decoder, data_dir, tmp_path):
    batches = []
    for image_format in ("raw", "png"):
        repacked = tmd.SUN397Dataset(data_dir, decode=False).map(Repack(64, image_format), "image")
        repacked.save(tmp_path / image_format)
        torch.manual_seed(0)
        batches.append(tmd.MindDataset(tmp_path / image_format).map(make_decoder(), "image")[:])
    assert are_equal(*batches)
