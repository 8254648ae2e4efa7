import re

import numpy as np
import pytest

import torch_minddata as tmd
from torch_minddata.mindrecord import FileWriter

from .records import TOKEN_SCHEMA, edit_header, make_token_rows, read_directory, read_header_json, run_check, write_set

ROW_BYTES = 300_000
IMAGES = np.random.default_rng(0).integers(1, 256, (8, ROW_BYTES), np.uint8)


def save_images(directory, num_files=1):
    tmd.NumpySlicesDataset({"image": IMAGES}).save(directory / "images", num_files=num_files)
    return directory / "images"


def zero_image_bytes(path, row_index, start=140_000, size=4096):
    offset = path.read_bytes().index(IMAGES[row_index, start : start + 64].tobytes())
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(bytes(size))


def test_check_names_the_file_and_the_rows_of_each_zeroed_block(tmp_path):
    path = save_images(tmp_path, num_files=2)
    assert run_check(path) == ([], "")
    for file_name, row_index in [("images0", 0), ("images1", 5), ("images1", 7)]:
        zero_image_bytes(tmp_path / file_name, row_index)
    locations = [problem.partition(": ")[0] for problem in run_check(path)[0]]
    assert locations == [f"{path}0, row 0", f"{path}1, row 1", f"{path}1, row 3"]


def test_zeroed_length_prefix_is_reported_with_its_rows(tmp_path):
    path = save_images(tmp_path)
    zero_image_bytes(path, 3, start=ROW_BYTES - 100)
    (problem,) = run_check(path)[0]
    assert re.match(rf"{re.escape(str(path))}.* corrupt.*rows 0 to 7", problem)


def test_check_verifies_the_sources_of_a_recipe(tmp_path):
    zero_image_bytes(save_images(tmp_path), 0)
    recipe_path = tmp_path / "recipe.yaml"
    source = f"{{_target_: MindDataset, dataset_files: {tmp_path / 'images'}}}"
    recipe_path.write_text(f"splits:\n  train:\n    source: {source}\n    loader: {{batch_size: 2}}\n")
    (problem,) = run_check(recipe_path)[0]
    assert "images, row 0: the checksum is wrong" in problem


@pytest.mark.parametrize("are_sizes_requested", [False, True])
def test_checksums_cover_every_row_group_of_several_writes(tmp_path, are_sizes_requested):
    path = tmp_path / "tokens"
    with FileWriter(path) as writer:
        writer.add_schema(TOKEN_SCHEMA)
        writer.set_page_size(200_000)
        if are_sizes_requested:
            writer.set_header_size(1 << 15)
        for start in range(1000, 1600, 100):
            writer.write_raw_data(make_token_rows(range(start, start + 100), length=300))
    assert run_check(path) == ([], "")
    path.write_bytes(path.read_bytes().replace(b"\xa1n\xcd\x06\x3f", b"\xa1n\xcd\x06\x40"))  # n=1599 becomes 1600
    (problem,) = run_check(path)[0]
    assert re.search(r"rows [1-9]\d+ to 599: the checksum is wrong", problem)


def test_corrupt_header_is_reported(tmp_path):
    path = write_set(tmp_path / "tokens", TOKEN_SCHEMA, make_token_rows(range(3)))
    path.write_bytes(path.read_bytes().replace(b'"ids"', b'"idz"'))
    (problem,) = run_check(path)[0]
    assert "the checksum of the header is wrong" in problem


def test_later_checksum_version_is_read_but_not_verified(tmp_path):
    path = write_set(tmp_path / "tokens", TOKEN_SCHEMA, make_token_rows(range(3)))
    entry = read_header_json(path)["torch_minddata_checksums"]
    edit_header(path, torch_minddata_checksums=entry | {"version": 2})
    problems, note = run_check(path)
    assert problems == []
    assert "no checksums that this version can verify" in note


@pytest.mark.parametrize("num_files", [1, 2])
def test_append_keeps_checksums_valid(tmp_path, num_files):
    path = save_images(tmp_path, num_files)
    with FileWriter.open_for_append(path) as writer:
        writer.write_raw_data([{"image": IMAGES[0, ::-1]}])
    assert run_check(path) == ([], "")
    zero_image_bytes(tmp_path / ("images" if num_files == 1 else "images1"), 7)
    assert len(run_check(path)[0]) == 1


def test_append_to_a_corrupt_file_raises_and_changes_nothing(tmp_path):
    path = save_images(tmp_path)
    zero_image_bytes(path, 0)
    expected = read_directory(tmp_path)
    with pytest.raises(tmd.DataError, match="row 0: the checksum is wrong"), FileWriter.open_for_append(path) as writer:
        writer.write_raw_data([{"image": IMAGES[0]}])
    assert read_directory(tmp_path) == expected
