import os

import pytest

from torch_minddata.storage.paths import (
    get_local_path,
    has_glob_match,
    is_directory,
    is_file,
    list_directory,
    path_exists,
    resolve_path,
    scan_directory,
)


@pytest.fixture
def directory(tmp_path):
    (tmp_path / "file.txt").touch()
    (tmp_path / ".hidden").touch()
    (tmp_path / "subdirectory").mkdir()
    (tmp_path / "directory_link").symlink_to("subdirectory")
    (tmp_path / "broken_link").symlink_to("missing")
    return tmp_path


@pytest.mark.parametrize(
    ("name", "expected_type"),
    [
        ("file.txt", "file"),
        ("subdirectory", "directory"),
        ("directory_link", "directory"),
        ("broken_link", None),
        ("missing", None),
        ("file.txt/child", None),
        ("null\0byte", None),
    ],
)
def test_path_predicates_follow_links_and_do_not_raise(name, expected_type, directory):
    for path in (directory / name, str(directory / name)):
        assert path_exists(path) == (expected_type is not None)
        assert is_file(path) == (expected_type == "file")
        assert is_directory(path) == (expected_type == "directory")


def test_list_directory_returns_every_name(directory):
    assert sorted(list_directory(directory)) == [".hidden", "broken_link", "directory_link", "file.txt", "subdirectory"]


def test_scan_directory_separates_files_from_subdirectories(directory):
    listing = scan_directory(directory)
    assert sorted(listing.file_names) == [".hidden", "broken_link", "file.txt"]
    assert sorted(listing.subdirectory_names) == ["directory_link", "subdirectory"]


@pytest.mark.parametrize("list_entries", [list_directory, scan_directory])
def test_listing_a_missing_directory_raises(list_entries, tmp_path):
    with pytest.raises(FileNotFoundError, match="missing"):
        list_entries(tmp_path / "missing")


def test_glob_matches_files_and_directories(directory, monkeypatch):
    monkeypatch.chdir(directory)
    assert has_glob_match("*.txt")
    assert has_glob_match("sub*")
    assert not has_glob_match("*.csv")


def test_resolve_path_follows_links_to_a_missing_file(directory):
    assert resolve_path(directory / "directory_link/missing") == directory.resolve() / "subdirectory/missing"


def test_local_path_is_a_string_that_names_the_same_file(directory):
    local_path = get_local_path(directory / "file.txt")
    assert isinstance(local_path, str)
    assert os.path.samefile(local_path, directory / "file.txt")
