import os
import shutil

import pytest
import torch
from torchvision import datasets
from torchvision.transforms import v2

import torch_minddata as tmd

from ...helpers import encode_image, generate_image, load_all


@pytest.fixture
def root(data_dir, tmp_path):
    return shutil.copytree(data_dir / "SUN397", tmp_path / "SUN397")


def test_rows_match_torchvision_for_any_image_format_named_jpg(root):
    (root / "ClassName.txt").write_text("/c/church/outdoor\n/a/abbey\n/c/church/indoor\n/b/badlands\n")
    for mode, image_format in (("RGB", "BMP"), ("P", "GIF"), ("L", "PNG"), ("RGBA", "PNG"), ("CMYK", "JPEG")):
        image = generate_image(30, 41).convert(mode)
        (root / "a/abbey" / f"sun_{mode}.jpg").write_bytes(encode_image(image, image_format))
    for ignored_name in ("Thumbs.db", "._sun_L.jpg", "cover.jpg", "sun_notes.txt"):
        (root / "a/abbey" / ignored_name).write_bytes(b"no image")
    dataset = tmd.SUN397Dataset(root)
    reference = datasets.SUN397(root.parent, v2.PILToTensor())
    expected = {str(path): reference[index] for index, path in enumerate(reference._image_files)}
    assert dataset.files == [*sorted(expected), str(root / "ClassName.txt")]
    assert dataset.classes == reference.classes
    for path, row in zip(sorted(expected), dataset, strict=True):
        expected_image, expected_label = expected[path]
        assert torch.equal(row["image"], expected_image)
        assert row["label"] == expected_label


def test_class_list_may_have_bom_crlf_and_blank_lines(root):
    expected = tmd.SUN397Dataset(root)
    lines = (root / "ClassName.txt").read_text().split()
    (root / "ClassName.txt").write_bytes(b"\xef\xbb\xbf" + "\r\n\r\n".join(lines).encode())
    dataset = tmd.SUN397Dataset(root)
    assert dataset.classes == expected.classes
    assert dataset.files == expected.files


@pytest.mark.parametrize("directory_name", ["SUN397", "SUN397/Partitions", ".", "Partitions", "elsewhere"])
def test_partition_file_is_found(root, directory_name):
    shutil.rmtree(root / "Partitions")
    directory = root.parent / directory_name
    directory.mkdir(exist_ok=True)
    (directory / "Testing_03.txt").write_text("/b/badlands/sun_00000005.jpg\n/a/abbey/sun_00000000.jpg\n")
    partitions_dir = directory if directory_name == "elsewhere" else None
    dataset = tmd.SUN397Dataset(root, usage="test", partition=3, partitions_dir=partitions_dir)
    assert dataset.files[:-2] == [f"{root}/a/abbey/sun_00000000.jpg", f"{root}/b/badlands/sun_00000005.jpg"]
    assert dataset.targets.tolist() == [0, 1]


def test_error_names_the_missing_path(root):
    with pytest.raises(FileNotFoundError, match=r"Training_02\.txt.*Partitions\.zip"):
        tmd.SUN397Dataset(root, usage="train", partition=2)
    (root / "a/abbey/sun_00000004.jpg").unlink()
    with pytest.raises(FileNotFoundError, match=r"sun_00000004\.jpg.*Training_01\.txt, line 5"):
        tmd.SUN397Dataset(root, usage="train")
    shutil.rmtree(root / "b")
    with pytest.raises(FileNotFoundError, match="badlands"):
        tmd.SUN397Dataset(root)


@pytest.mark.parametrize("num_workers", [0, 1])
def test_error_names_the_corrupt_image_on_every_decode_path(root, num_workers):
    path = root / "b/badlands/sun_00000005.jpg"
    path.write_bytes(path.read_bytes()[:900])
    encoded_dataset = tmd.SUN397Dataset(root, decode=False)
    assert encoded_dataset[5]["image"].numpy().tobytes() == path.read_bytes()
    subsets = [subset.map(tmd.vision.RandomCropDecodeResize(8)) for subset in encoded_dataset.split([0.5, 0.5])]
    for dataset in (
        tmd.SUN397Dataset(root),
        subsets[0] + subsets[1],
        encoded_dataset.stream(shuffle=True).map(tmd.vision.Decode()),
    ):
        with pytest.raises(tmd.DataError, match=r"sun_00000005\.jpg: the JPEG is truncated"):
            load_all(dataset, 4, num_workers)


def test_labels_are_read_without_the_images(root):
    dataset = tmd.SUN397Dataset(root).map(v2.Resize(8), "image")
    for path in dataset.files[1 : len(dataset)]:
        os.truncate(path, 0)
    assert len(dataset.filter(lambda label: label > 1, "label")) == 8
    assert dataset.project("label")[:]["label"].tolist() == dataset.targets.tolist()
