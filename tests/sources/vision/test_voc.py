import pytest
from PIL import Image

import torch_minddata as tmd

from ...helpers import encode_image

BOX = "<bndbox><xmin>1</xmin><ymin>1</ymin><xmax>3</xmax><ymax>4</ymax></bndbox>"


def write_file(path, contents):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(contents)


def write_voc(root, image_ids=("a",), extension="jpg", file_name=None, name="cat", encoding="utf-8", width=8):
    for image_id in image_ids:
        annotation = (
            f'<?xml version="1.0" encoding="{encoding}"?><annotation>'
            f"<filename>{file_name or f'{image_id}.{extension}'}</filename>"
            f"<size><width>{width}</width><height>6</height></size><object><name>{name}</name>{BOX}</object></annotation>"
        )
        write_file(root / f"Annotations/{image_id}.xml", annotation.encode(encoding))
        write_file(root / f"JPEGImages/{image_id}.{extension}", encode_image(Image.new("RGB", (8, 6)), "PNG"))
        write_file(root / f"SegmentationClass/{image_id}.png", encode_image(Image.new("L", (width, 6)), "PNG"))
    for directory in ("Main", "Segmentation"):
        write_file(root / f"ImageSets/{directory}/train.txt", "\n".join(image_ids).encode())


def list_image_ids(root, usage="train"):
    return tmd.VOCDataset(root, "Detection", usage, extra_metadata=True)[:]["_meta-filename"]


def test_a_per_class_list_gives_the_images_that_contain_the_class(tmp_path):
    write_voc(tmp_path, ["a 1", "b 0", "c 1"])
    write_file(tmp_path / "ImageSets/Main/cat_train.txt", b"a 1  1\nb 0 -1\nc 1  0\n")
    assert list_image_ids(tmp_path, "cat_train") == ["a 1", "c 1"]
    assert list_image_ids(tmp_path) == ["a 1", "b 0", "c 1"]


@pytest.mark.parametrize("encoding", ["gb2312", "GBK", "Shift_JIS", "utf8", "utf-16"])
def test_the_declared_xml_encoding_is_used(encoding, tmp_path):
    write_voc(tmp_path, name="猫", encoding=encoding)
    assert tmd.VOCDataset(tmp_path, "Detection").classes == ["猫"]


@pytest.mark.parametrize("directory", ["VOCdevkit/VOC2007", "VOCdevkit/VOC2010", "TrainVal/VOCdevkit/VOC2011"])
def test_each_year_is_found_from_each_of_its_ancestors(directory, tmp_path):
    root = tmp_path / directory
    write_voc(root)
    for dataset_dir in (tmp_path, root.parent, root):
        assert list_image_ids(dataset_dir) == ["a"]


def test_several_years_are_an_error_unless_one_is_2012(tmp_path):
    write_voc(tmp_path / "VOCdevkit/VOC2007")
    write_voc(tmp_path / "VOCdevkit/VOC2010")
    with pytest.raises(ValueError, match=r"VOC2010 and .*VOC2007"):
        list_image_ids(tmp_path)
    write_voc(tmp_path / "VOCdevkit/VOC2012", ["b"])
    assert list_image_ids(tmp_path) == list_image_ids(tmp_path / "VOCdevkit") == ["b"]


@pytest.mark.parametrize("task", ["Detection", "Segmentation"])
@pytest.mark.parametrize(("extension", "file_name"), [("png", None), ("JPG", "a.jpg"), ("jpg", "stale.png")])
def test_the_image_may_have_another_extension(task, extension, file_name, tmp_path):
    write_voc(tmp_path, extension=extension, file_name=file_name)
    write_file(tmp_path / "JPEGImages/stale.png", b"")
    assert tmd.VOCDataset(tmp_path, task)[0]["image"].shape == (3, 6, 8)


@pytest.mark.parametrize("task", ["Detection", "Segmentation"])
def test_an_image_of_another_size_than_its_annotations_is_an_error(task, tmp_path):
    write_voc(tmp_path, width=16)
    with pytest.raises(tmd.DataError, match=r"a\.jpg: the image has width=8 .* width=16"):
        tmd.VOCDataset(tmp_path, task)[0]
