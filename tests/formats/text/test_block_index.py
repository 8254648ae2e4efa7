import os
from unittest.mock import Mock

import numpy as np

import torch_minddata as tmd
from torch_minddata.formats.text import block_index
from torch_minddata.formats.text.lines import LineFormat
from torch_minddata.formats.text.text_file import TextFile

from ...helpers import write_numbered_files


def test_index_is_cached_and_rebuilt_after_the_file_changes(tmp_path, monkeypatch):
    (path,) = write_numbered_files(tmp_path, [2000])
    build_index = Mock(wraps=block_index.build_index)
    monkeypatch.setattr(block_index, "build_index", build_index)
    index = block_index.load_or_build_index(TextFile.from_path(path), LineFormat())
    assert index[2].tolist() == [512, 512, 512, 464]
    assert np.array_equal(block_index.load_or_build_index(TextFile.from_path(path), LineFormat()), index)
    assert build_index.call_count == 1
    write_numbered_files(tmp_path, [10])
    assert block_index.load_or_build_index(TextFile.from_path(path), LineFormat())[2].tolist() == [10]
    assert os.listdir(tmp_path) == [path.name]


def test_truncated_or_unwritable_cache_gives_the_same_index(tmp_path, monkeypatch):
    file = TextFile.from_path(write_numbered_files(tmp_path, [600])[0])
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    expected = block_index.load_or_build_index(file, LineFormat())
    (entry,) = (tmp_path / "cache").rglob("*.npy")
    for size in (entry.stat().st_size - 8, 20, 0):
        os.truncate(entry, size)
        assert np.array_equal(block_index.load_or_build_index(file, LineFormat()), expected)
    monkeypatch.setenv("XDG_CACHE_HOME", file.path)
    assert np.array_equal(block_index.load_or_build_index(file, LineFormat()), expected)


def test_only_large_files_get_a_cache_entry(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    assert len(tmd.TextFileDataset(write_numbered_files(tmp_path, [5, 700_000, 5]))) == 700_010
    assert len(list((tmp_path / "cache").rglob("*.npy"))) == 1
