"""The row values of each corpus in `layouts`, and the error messages for corrupted files."""

import codecs
import json
import shutil

import numpy as np
import pytest
import torch
import torchvision
from torch.utils.data import DataLoader

import torch_minddata as tmd

from ..helpers import are_equal
from .layouts import OPENERS, encode_audio, make_image, make_pixels, write_file

# Row 5 of each corpus. An image is summarized by its red value, a waveform by its length, and a mask by its only id.
EXPECTED_ROWS = {
    "Caltech256": [5, 1],
    "CelebA": [5, np.eye(40)[5].tolist()],
    "Food101": [5, "pie"],
    "LFW": [5, 2],
    "LFW pairs": [5, 0, 0],
    "LSUN": [5, 1],
    "Omniglot": [5, 1],
    "SBU": [5, "photo 5"],
    "ImageFolder": [5, 1],
    "Manifest": [5, 1],
    "Caltech101": [5, 1, [[2.5] * 7] * 2],
    "Flowers102": [5, 5, 101],
    "Places365": [5, 1],
    "RenderedSST2": [5, 1],
    "Flickr": [5, ['"Caption 5.0', '"Caption 5.1']],
    "PhotoTour": [5, 21, 1],
    "Coco": [5, [[5, 0, 2.5, 3], [5, 1, 2.5, 3]], [[0], [1]], [[0], [0]], "5"],
    "Coco stuff": [5, [[5, 1, 2, 3, -1], [5, 2, 2, 2, 5]], [[0], [0]]],
    "Coco keypoints": [5, [[5, 1, 2]] * 2, [[1]] * 2],
    "Coco captions": [5, ["c5", "c5"]],
    "VOC": [5, 5],
    "VOC boxes": [5, [[5, 0, 4, 4.5]] * 2, [[1]] * 2, [[0]] * 2, [[1]] * 2],
    "Cityscapes": [5, 26005],
    "Cityscapes polygons": [5, '{"a":[],"n":5}'],
    "KITTI": [5, *([values] * 2 for values in ([0], [0.5], [-1], [5], [1, 2, 3, 4], [5, 6, 7], [8, 9, 10], [11]))],
    "WIDERFace": [5, [[5, 1, 2, 3]] * 2, [0, 0], [0, 0], [0, 0], [2, 2], [0, 0], [1, 1]],
    "DIV2K": [5, 5],
    "LJSpeech": [105, 22050, '"Line 5', "line 5"],
    "LibriTTS": [105, 16000, '"Line 5', "line 5", 84, 12, "84_12_0_5"],
    "SpeechCommands": [105, 16000, "yes", "ab", 5],
    "GTZAN": [105, 16000, "blues"],
    "CMUArctic": [105, 16000, 'Say "5".', "a0006"],
    "YesNo": [105, 16000, [0, 0, 0, 0, 0, 1, 0, 1]],
    **{name: [2, 'train, "5"', 'train, "5"'] for name in ("AGNews", "AmazonReview", "DBpedia", "SogouNews")},
    "YahooAnswers": [2, *['train, "5"'] * 3],
    "YelpReview": [2, 'train, "5"'],
    "PennTreebank": ["line é4"],
    "WikiText": ["line é4"],
    "EnWik9": ["line é3"],
    "CoNLL2000": [["w5"] * 2, ["NN"] * 2, ["B-NP"] * 2],
    "UDPOS": [["w 5"], ["X"], ["Y"]],
    "IMDB": ["review 5\n<br />", 0],
    "Multi30k": ["en 5", "de 5"],
    "IWSLT2016": ["de 5 &", "en 5 &"],
    "IWSLT2017": ["de 5", "en 5"],
    "SQuAD": ["c", "q5", ["a", "a"], [5, 5]],
    "CLUE": [1, "甲5", "乙"],
}
TEXT_SUFFIXES = (".txt", ".csv", ".tsv", ".json", ".xml", ".manifest", ".token", ".tokens", ".data", ".en")


def summarize_value(column_name, value):
    if not torch.is_tensor(value):
        return value
    if column_name == "waveform":
        assert (value == (value.shape[1] - 100) / 16).all()
        return value.shape[1]
    return value.ravel()[0].item() if value.numel() > 100 else value.tolist()


@pytest.mark.parametrize("name", EXPECTED_ROWS)
def test_row_has_the_expected_values(name, data_dir):
    row = OPENERS[name](data_dir)[5]
    assert [summarize_value(column_name, value) for column_name, value in row.items()] == EXPECTED_ROWS[name]


def test_fixed_size_images_have_the_expected_pixels_and_labels(data_dir):
    shapes = {"Mnist": (1, 28, 28), "QMnist": (1, 28, 28), "Cifar100": (3, 32, 32), "SVHN": (3, 32, 32)}
    for name, shape in shapes.items():
        expected_images = torch.from_numpy(make_pixels(6, *shape)[[5, 0]])
        assert are_equal(OPENERS[name](data_dir)[[5, 0]]["image"], expected_images)
    cifar_batch = tmd.Cifar10Dataset(data_dir, "all")[[35, 0, 7]]
    assert cifar_batch["label"].tolist() == [7, 0, 2]
    assert cifar_batch["image"][:, 0, 0, 0].tolist() == [5, 0, 1]
    assert tmd.MnistDataset(data_dir, "all").targets.tolist() == [*range(1, 7), *range(6)]
    assert tmd.SVHNDataset(data_dir).targets.tolist() == [5, 6, 7, 8, 9, 0]
    for source in (tmd.USPSDataset, tmd.SemeionDataset):
        batch = source(data_dir)[:]
        assert are_equal(batch["image"].flatten(1), torch.eye(6, 256).byte() * 255)
        assert batch["label"].tolist() == list(range(6))
    boundary_pixel_counts = tmd.SBDataset(data_dir)[5]["task"].sum((1, 2))
    assert boundary_pixel_counts.tolist() == [10 if label == 5 else 0 for label in range(20)]


@pytest.mark.parametrize(
    "name, torchvision_name", [("Mnist", "MNIST"), ("Food101", "Food101"), ("Omniglot", "Omniglot")]
)
def test_rows_equal_those_of_torchvision(name, torchvision_name, data_dir, tmp_path, monkeypatch):
    monkeypatch.setattr(torchvision.datasets.Omniglot, "_check_integrity", lambda self: True)
    root = data_dir
    if name == "Food101":  # torchvision reads the split from a JSON file
        root = tmp_path
        shutil.copytree(data_dir / "food-101", root / "food-101")
        images_by_class = {
            "apple_pie": ["apple_pie/0", "apple_pie/1", "apple_pie/2"],
            "pie": ["pie/3", "pie/4", "pie/5"],
        }
        write_file(root / "food-101/meta/train.json", images_by_class)
    dataset = OPENERS[name](root)
    reference = getattr(torchvision.datasets, torchvision_name)(root)
    first_channels = sorted(row["image"][0].tolist() for row in dataset)
    expected_first_channels = sorted(np.atleast_3d(image)[..., 0].tolist() for image, _ in reference)
    if name != "Omniglot":  # torchvision converts its images to grayscale
        assert first_channels == expected_first_channels
    assert sorted(dataset.targets) == sorted(label for _, label in reference)


def test_labels_are_consistent_across_splits(data_dir, tmp_path):
    assert tmd.ManifestDataset(data_dir / "pets/pets.manifest", "eval").targets.tolist() == [1]
    assert tmd.VOCDataset(data_dir, "Detection", "val")[0]["label"].tolist() == [[1], [1]]
    assert tmd.SpeechCommandsDataset(data_dir, "valid").targets.tolist() == [1]
    train = tmd.ImageFolderDataset(shutil.copytree(data_dir / "pets/train", tmp_path / "train"))
    write_file(tmp_path / "val/dog/0.png", make_image(0))
    with pytest.raises(tmd.DataError, match="'dog' would be 0 here and 1 there"):
        tmd.ImageFolderDataset(tmp_path / "val")
    assert tmd.ImageFolderDataset(tmp_path / "val", class_indexing=train.class_to_idx).targets.tolist() == [1]
    with pytest.raises(tmd.DataError, match="holds the splits"):
        tmd.ImageFolderDataset(tmp_path)


def test_image_folder_handles_nested_hidden_linked_and_unrelated_files(tmp_path):
    root = tmp_path / "my [photos] é"
    names = ["Zebra/10.PNG", "Zebra/2.jpeg", "Zebra/old/1.jpg", "ant/._1.jpg", ".ipynb_checkpoints/1.jpg"]
    for index, name in enumerate(names):
        write_file(root / name, make_image(index))
    write_file(root / "ant/notes.txt", ["no image"])
    write_file(root / "ant/3.png", make_image(5))
    (root / "bee").symlink_to(root / "Zebra/old")
    dataset = tmd.ImageFolderDataset(root)
    assert dataset.classes == ["Zebra", "ant", "bee"]
    assert [(row["image"][0, 0, 0].item(), row["label"]) for row in dataset] == [(0, 0), (1, 0), (2, 0), (5, 1), (2, 2)]
    decrypted = tmd.ImageFolderDataset(root, [".jpeg"], decode=False, decrypt=lambda path: path[-6:].encode())
    assert [bytes(row["image"].numpy()) for row in decrypted] == [b"2.jpeg"]


def test_manifest_row_may_have_several_labels(tmp_path):
    write_file(tmp_path / "1.png", make_image(1))
    rows = [
        {"source": "1.png", "usage": "train", "annotation": [{"name": name} for name in class_names]}
        for class_names in (["b"], ["c", "a", "b"])
    ]
    dataset = tmd.ManifestDataset(write_file(tmp_path / "list", map(json.dumps, rows)))
    assert [labels.tolist() for labels in next(iter(DataLoader(dataset, 2)))["label"]] == [1, [2, 0, 1]]


@pytest.mark.parametrize(
    "subtype, file_format",
    [("PCM_16", "WAV"), ("PCM_16", "WAVEX"), ("PCM_24", "WAV"), ("FLOAT", "WAV"), ("PCM_16", "FLAC")],
)
def test_each_audio_encoding_is_read_and_truncation_is_detected(subtype, file_format, tmp_path):
    content = encode_audio(3, 8000, 2, subtype, file_format)
    path = write_file(tmp_path / "0_0_0_0_0_0_0_1.wav", content)
    assert are_equal(tmd.YesNoDataset(tmp_path)[0]["waveform"], torch.full((2, 103), 3 / 16))
    path.write_bytes(content[:-20])
    with pytest.raises(tmd.DataError, match=r"0_1\.wav: "):
        tmd.YesNoDataset(tmp_path)[0]


@pytest.mark.parametrize(
    "name, relative_path, corrupt_content, message",
    [
        ("Mnist", "MNIST/raw/train-images-idx3-ubyte", lambda data: data[:-784], "5 records, but its header says 6"),
        ("Mnist", "MNIST/raw/train-labels-idx1-ubyte", lambda data: b"\x1f\x8b" + data, "gunzip"),
        ("Cifar100", "cifar-100-binary/train.bin", lambda data: b"\x50" + data[1:], "image 0: the label"),
        ("SVHN", "SVHN/train_32x32.mat", lambda data: data[:300], "not a valid MATLAB 5 file"),
        ("USPS", "USPS/usps", lambda data: data[:-9], "expected lines"),
        ("CelebA", "celeba/list_attr_celeba.txt", lambda data: data[:-4], "line 8: expected"),
        ("CelebA", "celeba/list_attr_celeba.txt", lambda data: b"", "it ends early"),
        ("Coco", "coco/instances.json", lambda data: data.replace(b"2.5", b"null"), "a bbox is .*None"),
        ("Coco", "coco/instances.json", lambda data: data.replace(b'"bbox"', b'"box"'), "it lacks 'bbox'"),
        ("Coco", "coco/instances.json", lambda data: data.replace(b'"image_id": 5', b'"image_id": 9'), "image_id 9"),
        ("VOC boxes", "VOCdevkit/VOC2012/Annotations/1.xml", lambda data: data[:-9], "expected XML"),
        ("DIV2K", "DIV2K/DIV2K_train_LR_bicubic/X2/1x2.png", lambda data: data[:40], "image"),
        ("WIDERFace", "widerface/wider_face_split/wider_face_train_bbx_gt.txt", lambda data: data[:-9], "5.jpg"),
        ("LJSpeech", "LJSpeech-1.1/metadata.csv", lambda data: data + b"LJ9|text\n", "line 7: expected"),
        ("AGNews", "ag_news_csv/train.csv", lambda data: data + b'"x","a","b"\n', "line 7: .*'x'"),
        ("CoNLL2000", "CoNLL2000/train.txt", lambda data: b"word\n" + data, "line 1: expected"),
        ("Multi30k", "Multi30k/training/train.de", lambda data: data[10:], "has 5"),
        ("EnWik9", "EnWik9/enwik9", lambda data: data + b"\xe9", "line 9: byte 0xe9"),
        ("CLUE", "afqmc/train.json", lambda data: data.replace(b"sentence2", b"s"), "line 1: .*'sentence2'"),
    ],
)
def test_error_names_the_corrupted_file(name, relative_path, corrupt_content, message, data_dir, tmp_path):
    corpus_name = relative_path.partition("/")[0]
    shutil.copytree(data_dir / corpus_name, tmp_path / corpus_name)
    path = tmp_path / relative_path
    path.write_bytes(corrupt_content(path.read_bytes()))
    with pytest.raises(tmd.DataError, match=f"{relative_path}.*{message}"):
        list(OPENERS[name](tmp_path))


@pytest.mark.parametrize("name", [name for name in EXPECTED_ROWS if name not in ("IMDB", "Cityscapes polygons")])
def test_text_files_may_have_a_bom_and_crlf_line_endings(name, data_dir, tmp_path_factory):
    root = tmp_path_factory.getbasetemp() / "windows"
    if not root.exists():
        shutil.copytree(data_dir, root, ignore=shutil.ignore_patterns("stl10*", "TED*", "talks*", "SUN397"))
        for path in root.rglob("*.*"):
            if path.suffix in TEXT_SUFFIXES:
                content = path.read_bytes().replace(b"\n", b"\r\n").removesuffix(b"\r\n")
                path.write_bytes(codecs.BOM_UTF8 + content)
    assert are_equal(list(OPENERS[name](root)), list(OPENERS[name](data_dir)))


def test_coco_bbox_may_contain_numeric_strings(data_dir, tmp_path):
    path = shutil.copytree(data_dir / "coco", tmp_path / "coco") / "instances.json"
    path.write_text(path.read_text().replace("2.5", '"2.5"'))
    assert are_equal(list(OPENERS["Coco"](tmp_path)), list(OPENERS["Coco"](data_dir)))


def test_trailing_whitespace_line_in_one_of_two_paired_files_is_ignored(data_dir, tmp_path):
    shutil.copytree(data_dir / "SBU", tmp_path / "SBU")
    with (tmp_path / "SBU/dataset/SBU_captioned_photo_dataset_urls.txt").open("a") as urls:
        urls.write("  \n")
    assert are_equal(list(tmd.SBUDataset(tmp_path)), list(tmd.SBUDataset(data_dir)))


def test_cifar10_with_missing_batch_files_is_rejected(tmp_path):
    (tmp_path / "data_batch_1.bin").write_bytes(bytes(3073))
    with pytest.raises(FileNotFoundError, match=r"data_batch_2\.bin does not exist"):
        tmd.Cifar10Dataset(tmp_path)
