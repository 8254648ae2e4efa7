import os
import shutil

import pytest

import torch_minddata as tmd
from torch_minddata.cli.check import find_row_errors
from torch_minddata.pipeline.facades import get_reader

from ...helpers import encode_image
from ..layouts import OPENERS, make_image, write_file

SOURCES = OPENERS | {"SUN397": tmd.SUN397Dataset}
CLASS_DIRECTORIES = {
    "ImageFolder": "pets/train/cat",
    "Caltech101": "caltech101/101_ObjectCategories/Faces",
    "Caltech256": "caltech256/256_ObjectCategories/001.ak47",
    "Omniglot": "omniglot-py/images_background/Greek/character01",
    "RenderedSST2": "rendered-sst2/valid/negative",
    "LSUN": "LSUN/bridge_train",
    "SUN397": "SUN397/a/abbey",
}
IMAGE_DIRECTORIES = CLASS_DIRECTORIES | {
    "Cityscapes": "cityscapes/leftImg8bit/train/ulm",
    "KITTI": "Kitti/raw/training/image_2",
    "DIV2K": "DIV2K/DIV2K_train_HR",
}


def copy_corpus(relative_path, data_dir, tmp_path):
    corpus_name = relative_path.partition("/")[0]
    shutil.copytree(data_dir / corpus_name, tmp_path / corpus_name)
    return tmp_path / relative_path


@pytest.mark.parametrize("name", IMAGE_DIRECTORIES)
def test_image_is_a_row_with_any_extension(name, data_dir, tmp_path):
    directory = copy_corpus(IMAGE_DIRECTORIES[name], data_dir, tmp_path)
    for path, suffix in zip(sorted(directory.iterdir()), (".jfif", ".HEIC", ""), strict=False):
        path.rename(path.with_suffix(suffix))
    write_file(directory / "Thumbs.db", b"no image")
    assert len(list(SOURCES[name](tmp_path))) == len(SOURCES[name](data_dir))


@pytest.mark.parametrize("image_format", ["JPEG", "PNG", "GIF", "WEBP", "TIFF", "BMP", "AVIF"])
def test_image_with_unknown_extension_is_found_by_its_signature(image_format, tmp_path):
    path = write_file(tmp_path / "cat/photo.jpg_large", encode_image(make_image(0), image_format))
    write_file(tmp_path / "cat/README", ["BMW and other cars"])
    dataset = tmd.ImageFolderDataset(tmp_path)
    assert dataset.files == [str(path)]
    assert dataset[0]["image"].shape == (3, 10, 12)


def test_check_reports_an_image_in_an_unsupported_format(tmp_path):
    write_file(tmp_path / "cat/1.png", make_image(0))
    write_file(tmp_path / "cat/2.heic", b"\0\0\0\x18ftypheic\0\0\0\0mif1heic")
    [message] = find_row_errors(get_reader(tmd.ImageFolderDataset(tmp_path)), 2, print)
    assert "2.heic" in message


def test_camera_raw_file_is_an_error_unless_extensions_exclude_it(tmp_path):
    write_file(tmp_path / "cat/1.png", make_image(0))
    write_file(tmp_path / "cat/1.NEF", encode_image(make_image(0), "TIFF"))
    with pytest.raises(tmd.DataError, match=r"1\.NEF: a camera raw file.*extensions"):
        tmd.ImageFolderDataset(tmp_path)
    assert len(tmd.ImageFolderDataset(tmp_path, [".png"])) == 1


@pytest.mark.parametrize("name", CLASS_DIRECTORIES)
def test_empty_class_directory_is_an_error(name, data_dir, tmp_path):
    directory = copy_corpus(CLASS_DIRECTORIES[name], data_dir, tmp_path)
    shutil.rmtree(directory)
    write_file(directory / "nested/notes.txt", ["no image"])
    with pytest.raises(tmd.DataError, match=f"{CLASS_DIRECTORIES[name]}: the class directory contains no image"):
        SOURCES[name](tmp_path)


@pytest.mark.parametrize(("name", "relative_path"), [("Food101", "food-101/images/a"), ("LSUN", "LSUN/bedroom_val")])
def test_empty_class_directory_outside_the_split_is_an_error(name, relative_path, data_dir, tmp_path):
    copy_corpus(relative_path, data_dir, tmp_path).mkdir()
    with pytest.raises(tmd.DataError, match=f"{relative_path}: the class directory contains no image"):
        SOURCES[name](tmp_path)


@pytest.mark.parametrize("name", ["ImageFolder", "Caltech101", "Caltech256", "Omniglot", "RenderedSST2"])
def test_image_beside_the_class_directories_is_an_error(name, data_dir, tmp_path):
    directory = copy_corpus(CLASS_DIRECTORIES[name], data_dir, tmp_path)
    write_file(directory.parent / "unsorted.png", make_image(0))
    with pytest.raises(tmd.DataError, match=r"unsorted\.png: the image is not in a class directory"):
        SOURCES[name](tmp_path)


def test_class_indexing_allows_empty_directories_and_unlabelled_images(tmp_path):
    (tmp_path / "cat").mkdir()
    write_file(tmp_path / "dog/1.png", make_image(0))
    write_file(tmp_path / "preview.png", make_image(0))
    assert tmd.ImageFolderDataset(tmp_path, class_indexing={"cat": 0, "dog": 1}).targets.tolist() == [1]


@pytest.mark.parametrize("class_names", [["images"], ["n01", "n03"]])
def test_label_that_means_another_class_in_the_training_split_is_an_error(class_names, tmp_path):
    for directory in ("train/n01/images", "train/n02/images", *(f"val/{name}" for name in class_names)):
        write_file(tmp_path / directory / "1.JPEG", make_image(0))
    with pytest.raises(tmd.DataError, match=f"'{class_names[-1]}' is not a class of the sibling directory train/"):
        tmd.ImageFolderDataset(tmp_path / "val")
    assert tmd.ImageFolderDataset(tmp_path / "val", class_indexing={class_names[-1]: 7}).targets.tolist() == [7]


def test_wider_face_image_without_annotation_is_an_error(data_dir, tmp_path):
    write_file(copy_corpus("widerface/WIDER_train/images/0--Parade/9.avif", data_dir, tmp_path), make_image(0))
    with pytest.raises(tmd.DataError, match=r"no entry for 0--Parade/9\.avif"):
        tmd.WIDERFaceDataset(tmp_path)


def test_kitti_image_without_objects_is_a_row(data_dir, tmp_path):
    os.truncate(copy_corpus("Kitti/raw/training/label_2/000002.txt", data_dir, tmp_path), 0)
    assert [tuple(row["bbox"].shape) for row in tmd.KITTIDataset(tmp_path)][1:4] == [(2, 4), (0, 4), (2, 4)]


def test_manifest_ignores_spaces_around_the_usage_and_rejects_a_null_name(data_dir, tmp_path):
    path = copy_corpus("pets/pets.manifest", data_dir, tmp_path)
    path.write_text(path.read_text().replace('"TRAIN"', '"TRAIN "', 1))
    assert len(tmd.ManifestDataset(path)) == 6
    path.write_text(path.read_text().replace('"cat"', "null", 1))
    with pytest.raises(tmd.DataError, match=r"line 1: .*its annotation has no name"):
        tmd.ManifestDataset(path)


def test_celeba_keeps_a_listed_image_with_any_extension(data_dir, tmp_path):
    path = copy_corpus("celeba/list_attr_celeba.txt", data_dir, tmp_path)
    path.write_text(path.read_text().replace("3.jpg", "3.img"))
    assert len(tmd.CelebADataset(tmp_path, "all")) == 6
    assert len(tmd.CelebADataset(tmp_path, "all", extensions=[".jpg"])) == 5
