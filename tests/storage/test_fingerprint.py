import os

from torch_minddata.storage.fingerprint import compute_files_fingerprint


def write_files(directory, sizes_by_name):
    paths = [directory / name for name in sizes_by_name]
    for path, size in zip(paths, sizes_by_name.values(), strict=True):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(bytes(size))
    return paths


def test_only_relative_names_and_sizes_count(tmp_path):
    def compute(directory_name, sizes_by_name):
        return compute_files_fingerprint(write_files(tmp_path / directory_name, sizes_by_name))

    expected = compute("original", {"a/x1": 1, "b/x2": 2})
    assert compute("nested/copy", {"a/x1": 1, "b/x2": 2}) == expected
    assert compute("renamed", {"a/x1": 1, "c/x2": 2}) != expected
    assert compute("resized", {"a/x1": 1, "b/x2": 3}) != expected
    assert compute("prefix", {"x1": 1, "x2": 2}) != compute("prefix", {"y1": 1, "y2": 2})
    assert compute("single", {"x": 1}) == compute("moved", {"x": 1}) != compute("single", {"y": 1})


def test_many_files_are_all_named_but_not_all_measured(tmp_path, monkeypatch):
    paths = [str(tmp_path / f"{index}.jpg") for index in range(10_000)]  # they are missing, which is no error
    measured = []
    original_stat = os.stat
    with monkeypatch.context() as patch:
        patch.setattr(os, "stat", lambda path: measured.append(path) or original_stat(path))
        fingerprint = compute_files_fingerprint(paths)
    assert len(set(measured)) == 4096
    assert (measured[0], measured[-1]) == (paths[0], paths[-1])
    assert paths[1] not in measured
    paths[1] += "x"
    assert compute_files_fingerprint(paths) != fingerprint
