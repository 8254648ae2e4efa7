import io
import json

import numpy as np
import pytest
import torch
from PIL import ExifTags, Image, ImageOps

import torch_minddata as tmd
from torch_minddata.vision import Decode, DecodeResize, RandomCropDecodeResize, Repack

from ..helpers import are_equal, encode_image, generate_image

IMAGE = generate_image(24, 40)
STORED_SHAPE = (3, 24, 40)
ROTATED_SHAPE = (3, 40, 24)


def encode_oriented(orientation, image_format="JPEG", image=IMAGE, byte_order="<", **options):
    exif = Image.Exif()
    exif.endian = byte_order
    exif[ExifTags.Base.Make] = "camera"
    exif[ExifTags.Base.Orientation] = orientation
    return encode_image(image, image_format, exif=exif, **options)


def decode_upright(data):
    return torch.tensor(np.array(ImageOps.exif_transpose(Image.open(io.BytesIO(data))).convert("RGB"))).permute(2, 0, 1)


def list_shapes(dataset):
    return [tuple(image.shape) for image in dataset[:]["image"]]


def create_coco(directory, sizes, decode=False, image_format="JPEG"):
    """Each row is one file with EXIF orientation 6, annotated with one of `sizes`."""
    (directory / "a.jpg").write_bytes(encode_oriented(6, image_format))
    images = [{"id": index, "file_name": "a.jpg", "height": h, "width": w} for index, (h, w) in enumerate(sizes)]
    (directory / "a.json").write_text(json.dumps({"images": images, "annotations": [], "categories": []}))
    return tmd.CocoDataset(directory, directory / "a.json", decode=decode).project(["image"])


@pytest.mark.parametrize(
    ("image_format", "mode"),
    [
        ("JPEG", "RGB"),
        ("JPEG", "CMYK"),
        ("PNG", "RGB"),
        ("PNG", "L"),
        ("WEBP", "RGB"),
        ("TIFF", "RGB"),
        ("AVIF", "RGB"),
    ],
)
def test_each_orientation_equals_pillow(image_format, mode):
    stored = Decode()(encode_oriented(1, image_format, IMAGE.convert(mode)))
    for orientation in range(1, 9):
        data = encode_oriented(orientation, image_format, IMAGE.convert(mode), "<>"[orientation % 2])
        expected = decode_upright(data)
        assert expected.shape == (ROTATED_SHAPE if orientation > 4 else STORED_SHAPE)
        assert torch.equal(Decode()(data), expected)
        assert torch.equal(Decode()(Repack(99, "png")(data)), expected)
        assert torch.equal(Decode(apply_exif_orientation=False)(data), stored)


@pytest.mark.parametrize("size", [(160, 240), (161, 243), (1, 50), (50, 1)])
@pytest.mark.parametrize(
    "make_decoder", [lambda: DecodeResize(20, 16), lambda: RandomCropDecodeResize(16, (1, 1), (1e-9, 1e9))]
)
def test_resizing_decoders_apply_the_orientation_first(size, make_decoder):
    image = generate_image(*size)
    for orientation in range(2, 9):
        data = encode_oriented(orientation, image=image, subsampling=0)
        upright = encode_image(ImageOps.exif_transpose(Image.open(io.BytesIO(data))), "PNG")
        torch.manual_seed(0)
        actual = make_decoder()(data)
        torch.manual_seed(0)
        assert (actual.float() - make_decoder()(upright)).abs().mean() < 4


@pytest.mark.parametrize("exif", [b"Exif\0\0", b"Exif\0\0II*\0\xff\xff\0\0", b"Exif\0\0MM\0*\0\0\0\x08\xff\xff"])
def test_malformed_exif_is_ignored(exif):
    assert Decode()(encode_image(IMAGE, exif=exif)).shape == STORED_SHAPE
    assert Decode()(encode_oriented(9)).shape == STORED_SHAPE


@pytest.mark.parametrize(("apply", "expected_size"), [(None, (24, 40)), (False, (40, 24))])
def test_repack_leaves_no_orientation_in_a_small_jpeg(apply, expected_size):
    image = Image.open(io.BytesIO(Repack(99, apply_exif_orientation=apply)(encode_oriented(6)).numpy().tobytes()))
    assert image.size == expected_size
    assert not image.getexif()


@pytest.mark.parametrize(
    "operation",
    [
        lambda dataset: dataset,
        lambda dataset: dataset.map(Repack(99), "image"),
        lambda dataset: dataset.map(lambda data: data.clone(), "image"),
        lambda dataset: dataset.map(lambda data: data.numpy(), "image"),
        lambda dataset: dataset.map(lambda data: data.numpy().tobytes(), "image"),
        lambda dataset: dataset.map_batch(lambda batch: batch),
        lambda dataset: dataset.take(1) + dataset.skip(1),
    ],
    ids=["none", "repack", "clone", "array", "bytes", "map_batch", "concat"],
)
def test_the_annotated_orientation_follows_the_column(operation, tmp_path):
    sizes = [(24, 40), (40, 24), (0, 0)]
    expected = [STORED_SHAPE, ROTATED_SHAPE, STORED_SHAPE]
    assert list_shapes(create_coco(tmp_path, sizes, decode=True)) == expected
    dataset = operation(create_coco(tmp_path, sizes))
    assert list_shapes(dataset.map(Decode(), "image")) == expected
    for name in ("first", "second"):
        dataset.save(tmp_path / name)
        dataset = tmd.MindDataset(tmp_path / name)
        assert list_shapes(dataset.map(Decode(), "image")) == expected


@pytest.mark.parametrize("image_format", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF"])
def test_a_saved_set_returns_the_original_bytes_and_accepts_an_explicit_choice(image_format, tmp_path):
    dataset = create_coco(tmp_path, [(40, 24), (24, 40)], image_format=image_format)
    dataset.save(tmp_path / "saved", num_files=2)
    saved = tmd.MindDataset(tmp_path / "saved")
    assert are_equal(saved[:], dataset[:])
    assert list_shapes(saved.map(Decode(), "image")) == [ROTATED_SHAPE, STORED_SHAPE]
    assert list_shapes(tmd.MindDataset(saved.files[1:]).map(Decode(), "image")) == [STORED_SHAPE]
    assert list_shapes(saved.map(Decode(apply_exif_orientation=True), "image")) == [ROTATED_SHAPE] * 2
    assert list_shapes(saved.map(Decode(apply_exif_orientation=False), "image")) == [STORED_SHAPE] * 2


def test_an_image_that_contradicts_its_annotated_size_is_an_error(tmp_path):
    message = r"a\.jpg: the image has width=40 and height=24, but .* width=80 and height=48"
    with pytest.raises(tmd.DataError, match=message):
        create_coco(tmp_path, [(48, 80)], decode=True)[0]
    encoded = create_coco(tmp_path, [(48, 80)])
    with pytest.raises(tmd.DataError, match=message):
        encoded.map(Decode(), "image")[0]
    with pytest.raises(tmd.DataError, match=message):
        encoded.save(tmp_path / "saved")


def test_only_a_named_corpus_keeps_the_stored_orientation(tmp_path):
    (tmp_path / "cat").mkdir()
    (tmp_path / "cat/a.jpg").write_bytes(encode_oriented(6))
    assert list_shapes(tmd.ImageFolderDataset(tmp_path)) == [ROTATED_SHAPE]
    mixed = tmd.ImageFolderDataset(tmp_path, decode=False).project(["image"]) + create_coco(tmp_path, [(0, 0)])
    mixed.save(tmp_path / "saved")
    for dataset in (mixed, tmd.MindDataset(tmp_path / "saved")):
        assert list_shapes(dataset.map(Decode(), "image")) == [ROTATED_SHAPE, STORED_SHAPE]


def test_the_annotated_orientation_survives_the_transport_from_a_worker(tmp_path):
    loader = torch.utils.data.DataLoader(create_coco(tmp_path, [(24, 40), (40, 24)]), batch_size=2, num_workers=1)
    (batch,) = loader
    assert [image.shape for image in Decode().apply(batch["image"])] == [STORED_SHAPE, ROTATED_SHAPE]
