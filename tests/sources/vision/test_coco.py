import json

import pytest

import torch_minddata as tmd

from ...helpers import encode_image, generate_image

IMAGES = [{"id": 1, "file_name": "cam.01.jpg"}, {"id": 2, "file_name": "day\\cam.02.jpg", "height": "6", "width": 8.0}]
ANNOTATION = {
    "image_id": 2,
    "category_id": 1,
    "bbox": [1, 2, 3, 4],
    "area": 12,
    "segmentation": [[0, 0, 1, 1, 2, 0]],
    "keypoints": [1, 1, 2],
    "num_keypoints": 1,
    "caption": "a cat",
}


def open_coco(directory, images=IMAGES, categories=((1, "cat"),), **arguments):
    (directory / "day").mkdir(exist_ok=True)
    for name in ("cam.01.jpg", "day/cam.02.jpg"):
        (directory / name).write_bytes(encode_image(generate_image(6, 8)))
    document = {
        "images": images,
        "annotations": [{**ANNOTATION, "segments_info": [ANNOTATION]}],
        "categories": [{"id": category_id, "name": name} for category_id, name in categories],
    }
    (directory / "instances.json").write_text(json.dumps(document))
    return tmd.CocoDataset(directory, directory / "instances.json", **arguments)


@pytest.mark.parametrize(
    ("task", "column"),
    [
        ("Detection", "bbox"),
        ("Panoptic", "area"),
        ("Stuff", "segmentation"),
        ("Keypoint", "keypoints"),
        ("Captioning", "captions"),
    ],
)
def test_an_image_without_annotations_is_a_row_unless_keep_empty_is_false(task, column, tmp_path):
    dataset = open_coco(tmp_path, task=task)
    assert [len(row[column]) for row in dataset] == list(map(len, dataset[:][column])) == [0, 1]
    assert [len(row[column]) for row in open_coco(tmp_path, task=task, keep_empty=False)] == [1]


def test_file_names_keep_their_dots_and_may_have_backslashes(tmp_path):
    dataset = open_coco(tmp_path, extra_metadata=True, decode=tmd.vision.Decode(mode="L"))
    assert dataset[:]["_meta-filename"] == ["cam.01", "day/cam.02"]
    assert dataset[1]["image"].shape == (1, 6, 8)


def test_a_repeated_category_name_is_the_class_of_each_id(tmp_path):
    dataset = open_coco(tmp_path, categories=[(0, "cat"), (1, "cat"), (3, "dog")])
    assert dataset.classes == ["cat", "cat", "", "dog"]
    assert dataset.class_to_idx == {"cat": 1, "dog": 3}


def test_duplicate_ids_are_errors(tmp_path):
    with pytest.raises(tmd.DataError, match=r"cam\.02\.jpg' and 'other\.jpg' have the same id 2"):
        open_coco(tmp_path, [*IMAGES, {"id": 2, "file_name": "other.jpg"}])
    with pytest.raises(tmd.DataError, match="'cat' and 'dog' have the same id 1"):
        open_coco(tmp_path, categories=[(1, "cat"), (1, "dog")])
