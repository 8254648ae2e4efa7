import numpy as np
import pytest
import torch
from PIL import Image

from torch_minddata import DataError
from torch_minddata.formats.image.decoding import EncodedImage

from ...helpers import decode_with_pillow, encode_image, generate_image

IMAGE = generate_image(301, 203)
JPEGS = {
    "420": encode_image(IMAGE, subsampling=2),
    "444": encode_image(IMAGE, subsampling=0),
    "progressive": encode_image(IMAGE, progressive=True),
    "restarts": encode_image(IMAGE, restart_marker_rows=1),
    "grayscale": encode_image(IMAGE.convert("L")),
    "rgb": encode_image(IMAGE, keep_rgb=True, subsampling=0),
    "trailing bytes": encode_image(IMAGE) + b"\0\0",
}


def open_image(data):
    return EncodedImage(np.frombuffer(data, np.uint8))


@pytest.mark.parametrize("variant", JPEGS)
@pytest.mark.parametrize("reduction", [1, 2, 4, 8])
def test_full_and_partial_jpeg_decoding_equal_pillow(variant, reduction, tmp_path):
    (tmp_path / "image").write_bytes(JPEGS[variant])
    with Image.open(tmp_path / "image") as reference:
        reference.draft(None, (203 // reduction, 301 // reduction))
        expected = np.array(reference.convert("RGB"))
    assert np.array_equal(open_image(JPEGS[variant]).decode(reduction)[..., :3], expected)
    for row_count in (1, 16 // reduction, 100 // reduction):
        pixels = open_image(JPEGS[variant]).decode(reduction, row_count)
        assert np.array_equal(pixels[:row_count, :, :3], expected[:row_count])
        assert len(pixels) < len(expected) or variant == "trailing bytes"


@pytest.mark.parametrize(
    ("mode", "image_format"),
    [("CMYK", "JPEG"), ("RGBA", "PNG"), ("LA", "PNG"), ("P", "PNG"), ("1", "PNG"), ("P", "GIF"), ("RGB", "BMP")],
)
def test_other_formats_equal_pillow(mode, image_format):
    data = encode_image(IMAGE.convert(mode), image_format)
    assert torch.equal(torch.tensor(open_image(data).decode()).permute(2, 0, 1)[:3], decode_with_pillow(data))


@pytest.mark.parametrize("mode", ["RGB", "RGBA"])
@pytest.mark.parametrize("size", [(1, 1), (7, 1), (301, 203)])
def test_a_plain_png_is_decoded_without_image_open(mode, size, monkeypatch):
    # Noise is incompressible, so the largest image has many IDAT chunks.
    noise = np.random.default_rng(0).integers(256, size=(*size, len(mode)), dtype=np.uint8)
    data = encode_image(Image.fromarray(noise), "PNG")
    monkeypatch.delattr(Image, "open")
    assert np.array_equal(open_image(data).decode()[..., :3], noise[..., :3])


def test_a_png_over_the_pixel_limit_or_with_a_corrupt_header_is_rejected(monkeypatch):
    data = encode_image(IMAGE, "PNG")
    with pytest.raises(DataError, match="any known format"):
        open_image(data[:23] + b"\1" + data[24:])
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 1000)
    with pytest.raises(DataError, match="exceeds limit"):
        open_image(data)


def test_sixteen_bits_are_scaled_and_not_clipped():
    data = encode_image(Image.fromarray(np.array([[0, 0x4000, 0xFFFF]], np.uint16)), "PNG")
    assert open_image(data).decode()[0, :, 0].tolist() == [0, 0x40, 0xFF]


@pytest.mark.parametrize("value", [np.int32(300), np.float32(0.5)])
def test_values_without_a_known_scale_are_not_clipped(value):
    in_range = encode_image(Image.fromarray(np.full((1, 1), 7, value.dtype)), "TIFF")
    assert open_image(in_range).decode().tolist() == [[[7] * 3]]
    with pytest.raises(DataError, match="do not fit 0 to 255"):
        open_image(encode_image(Image.fromarray(np.full((1, 1), value)), "TIFF"))


@pytest.mark.parametrize(
    "data", [JPEGS["420"], JPEGS["progressive"], encode_image(IMAGE, "PNG")], ids=["baseline", "progressive", "png"]
)
@pytest.mark.parametrize("fraction", [0, 0.01, 0.5, 0.95])
def test_a_truncated_file_fails_even_if_the_requested_rows_are_present(data, fraction):
    with pytest.raises(DataError):
        open_image(data[: int(len(data) * fraction)]).decode(row_count=1)


def test_a_header_that_declares_too_many_pixels_is_rejected():
    data = bytearray(JPEGS["420"])
    frame_offset = data.index(b"\xff\xc0")
    data[frame_offset + 5 : frame_offset + 9] = b"\xff\x00\xff\x00"
    with pytest.raises(DataError, match="exceeds limit"):
        open_image(bytes(data))
