"""Files that a release wrote. Every later release must read them, so never regenerate them."""

import shutil
from pathlib import Path

import torch

import torch_minddata as tmd
from torch_minddata.mindrecord import FileWriter

from ...helpers import are_equal
from .records import read_numbers, run_check

STORED_DIRECTORY = Path(__file__).with_name("stored")


def make_format_1_row(n):
    return {
        "text": f"größe {n}",
        "label": n % 3,
        "image": (torch.arange(24).view(3, 2, 4) * n).to(torch.uint8),
        "token ids": torch.tensor([1, -300, 70_000, 1 << 40][:n], dtype=torch.int64),
        "mask": torch.ones(n + 1, n + 2, dtype=torch.bool),
        "waveform": torch.full((1, n + 1), n / 4),
        "half": torch.full((2,), n, dtype=torch.bfloat16),
        "flag": n > 1,
    }


def test_format_1_file_can_be_read_and_appended_to(tmp_path):
    data = tmd.MindDataset(STORED_DIRECTORY / "format1.mindrecord")
    assert are_equal(list(data), list(map(make_format_1_row, range(5))))
    assert data.classes == ["zero", "one", "two"]
    assert data.lengths.tolist() == [1, 2, 3, 4, 5]
    with FileWriter.open_for_append(shutil.copy(STORED_DIRECTORY / "format1.mindrecord", tmp_path)) as writer:
        writer.write_raw_data([make_format_1_row(5)])
    assert are_equal(list(tmd.MindDataset(tmp_path / "format1.mindrecord")), list(map(make_format_1_row, range(6))))


def test_file_without_checksums_passes_check_with_a_note():
    problems, note = run_check(STORED_DIRECTORY / "format1.mindrecord")
    assert problems == []
    assert "format1.mindrecord, have no checksums" in note


def test_version_1_checksums_are_verified(tmp_path):
    path = STORED_DIRECTORY / "checksums1.mindrecord"
    assert read_numbers(path) == [0, 1, 70_000]
    assert run_check(path) == ([], "")
    corrupt_path = tmp_path / path.name
    corrupt_path.write_bytes(path.read_bytes().replace(b"\xa1n\x01", b"\xa1n\x02"))
    assert run_check(corrupt_path)[0] == [
        f"{corrupt_path}, rows 0 to 2: the checksum is wrong, so the file is corrupt there"
    ]
