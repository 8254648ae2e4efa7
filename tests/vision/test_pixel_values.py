import io
import struct
import zlib

import numpy as np
import pytest
import torch
from PIL import Image, ImageFile, features

import torch_minddata as tmd
from torch_minddata.formats.image import decoding
from torch_minddata.vision import Decode, DecodeResize, RandomCropDecodeResize

from ..helpers import decode_with_pillow, encode_image, generate_image

IMAGE = generate_image(64, 48)
PNG_COLOR_TYPES = {1: 0, 2: 4, 3: 2, 4: 6}  # by channel count


def encode_png(values, stored_row_count=None):
    """Encode `values` of shape `(H, W, C)`. Pillow writes neither 16-bit color nor too few rows."""
    height, width, channel_count = values.shape
    header = struct.pack(">IIBB3x", width, height, 8 * values.itemsize, PNG_COLOR_TYPES[channel_count])
    rows = b"".join(b"\0" + row.astype(row.dtype.newbyteorder(">")).tobytes() for row in values[:stored_row_count])
    chunks = [b"IHDR" + header, b"IDAT" + zlib.compress(rows), b"IEND"]
    framed = [struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks]
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


def to_channels_last(image):
    return image.numpy().transpose(1, 2, 0)


@pytest.mark.parametrize(
    ("image_format", "mode"),
    [
        ("JPEG", "RGB"),
        ("JPEG", "L"),
        ("JPEG", "CMYK"),
        ("PPM", "RGB"),
        *(("PNG", mode) for mode in ("RGB", "RGBA", "LA", "P")),
    ],
)
def test_modes_equal_pillow(image_format, mode):
    data = encode_image(IMAGE.convert(mode), image_format)
    reference = Image.open(io.BytesIO(data))
    assert np.array_equal(to_channels_last(Decode(mode="L")(data)), np.atleast_3d(reference.convert("L")))
    assert np.array_equal(to_channels_last(Decode(mode="unchanged")(data)), np.atleast_3d(reference))
    for decoder in (DecodeResize, RandomCropDecodeResize):
        assert decoder((8, 6), mode="L")(data).shape == (1, 8, 6)
        if mode == "P":
            with pytest.raises(tmd.DataError, match="palette indices"):
                decoder((8, 6), mode="unchanged")(data)
        else:
            assert decoder((8, 6), mode="unchanged")(data).shape == (len(mode), 8, 6)


@pytest.mark.parametrize("channel_count", PNG_COLOR_TYPES)
def test_12_bit_values_need_the_unchanged_mode(channel_count):
    values = np.random.default_rng(0).integers(4096, size=(5, 7, channel_count), dtype=np.uint16)
    data = encode_png(values)
    assert np.array_equal(to_channels_last(Decode(mode="unchanged")(data)), values)
    for mode in ("RGB", "L"):
        with pytest.raises(tmd.DataError, match='mode="unchanged"'):
            Decode(mode=mode)(data)
    assert np.array_equal(Decode()(encode_png(values << 4))[0], values[..., 0] >> 4)
    assert not Decode()(encode_png(values * 0)).any()


def test_the_schema_of_the_unchanged_mode_is_that_of_the_files(tmp_path):
    (tmp_path / "scan").mkdir()
    (tmp_path / "scan/a.png").write_bytes(encode_png(np.full((8, 8, 1), 3000, np.uint16)))
    decoder = DecodeResize((4, 4), mode="unchanged")
    encoded = tmd.ImageFolderDataset(tmp_path, decode=False)
    for dataset in (tmd.ImageFolderDataset(tmp_path, decode=decoder), encoded.map(decoder, "image")):
        assert dataset.schema["image"].dtype is torch.uint16
        assert dataset[:]["image"].tolist() == [[[[3000] * 4] * 4]]
    assert repr(encoded.map(Decode(mode="L"), "image").schema["image"]) == "uint8<1,*,*>"
    (tmp_path / "scan/b.png").write_bytes(encode_image(IMAGE, "PNG"))
    with pytest.raises(tmd.DataError, match=r"b\.png.*3 channel"):
        tmd.ImageFolderDataset(tmp_path, decode=decoder)[:]


@pytest.mark.parametrize("channel_count", PNG_COLOR_TYPES)
def test_a_png_with_missing_rows_is_an_error_unless_truncated_images_are_allowed(channel_count, monkeypatch):
    values = np.full((9, 5, channel_count), 200, np.uint8)
    assert not Decode()(encode_png(values * 0)).any()
    with pytest.raises(tmd.DataError, match="fewer rows"):
        Decode()(encode_png(values, 8))
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    assert Decode()(encode_png(values, 8))[0, :, 0].tolist() == [200] * 8 + [0]


@pytest.mark.parametrize("image_format", ["JPEG", "PNG", "BMP", "GIF", "PPM", "TIFF"])
def test_load_truncated_images_applies_to_each_format(image_format, monkeypatch):
    truncated = encode_image(IMAGE, image_format)[:-200]
    with pytest.raises(tmd.DataError):
        Decode()(truncated)
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    assert torch.equal(Decode()(truncated), decode_with_pillow(truncated))
    assert DecodeResize(8, 8)(truncated).shape == (3, 8, 8)


def test_a_jpeg_is_decoded_by_image_open_without_libjpeg_turbo(monkeypatch):
    data = encode_image(IMAGE)
    monkeypatch.setattr(features, "check_feature", lambda name: False)
    monkeypatch.setattr(decoding, "_has_libjpeg_turbo", decoding._has_libjpeg_turbo.__wrapped__)
    monkeypatch.delattr(Image, "frombuffer")
    assert torch.equal(Decode()(data), decode_with_pillow(data))


def test_a_heif_file_names_its_plug_in_and_is_read_once_that_is_registered(monkeypatch):
    data = b"\0\0\0\x18ftypheic\0\0\0\0mif1heic"
    with pytest.raises(tmd.DataError, match="pillow-heif"):
        Decode()(data)
    with pytest.raises(tmd.DataError, match="AVIF image is truncated or corrupt"):
        Decode()(data.replace(b"heic", b"avif"))
    plug_in = (lambda file, name: IMAGE.copy(), lambda prefix: prefix[8:12] == b"heic")
    monkeypatch.setitem(Image.OPEN, "HEIF", plug_in)
    monkeypatch.setattr(Image, "ID", [*Image.ID, "HEIF"])
    assert np.array_equal(to_channels_last(Decode()(data)), IMAGE)
