import os

import pytest

from torch_minddata.formats import file_batch
from torch_minddata.formats.file_batch import FileBatch


@pytest.fixture(autouse=True, params=["kernels", "portable"])
def select_implementation(request, monkeypatch):
    if request.param == "portable":
        monkeypatch.setattr(file_batch, "_HAS_FILE_KERNELS", False)


def write_files(directory, contents):
    paths = [directory / f"é{index}" for index in range(len(contents))]
    for path, data in zip(paths, contents, strict=True):
        path.write_bytes(data)
    return list(map(str, paths))


@pytest.mark.parametrize("file_count", [0, 1, 130])
def test_batch_reads_keep_the_order_of_paths(file_count, tmp_path):
    expected = [bytes([index]) * (5, 0, 1 << 17, 16)[index % 4] for index in range(file_count)]
    files = FileBatch(write_files(tmp_path, expected))
    contents = files.read_contents()
    assert [array.tobytes() for array in contents] == expected
    assert all(array.flags.writeable for array in contents)
    prefixes, sizes = files.read_prefixes(16)
    assert sizes.tolist() == list(map(len, expected))
    actual_prefixes = [prefix[:size].tobytes() for prefix, size in zip(prefixes, sizes, strict=True)]
    assert actual_prefixes == [data[:16] for data in expected]


@pytest.mark.parametrize("read", [FileBatch.read_contents, lambda files: files.read_prefixes(4)])
@pytest.mark.parametrize(
    "name, error_class, message",
    [
        ("missing", FileNotFoundError, "missing"),
        ("subdirectory", OSError, "subdirectory"),
        ("é0\0", ValueError, "null"),
    ],
)
def test_an_unreadable_file_raises_the_usual_error(read, name, error_class, message, tmp_path):
    paths = write_files(tmp_path, [b"data"] * 9)
    (tmp_path / "subdirectory").mkdir()
    paths[5] = f"{tmp_path}/{name}"
    with pytest.raises(error_class, match=message):
        read(FileBatch(paths))


@pytest.mark.skipif(not os.path.isdir("/proc/self/fd"), reason="the platform does not list open descriptors")
def test_no_file_stays_open(tmp_path):
    files = FileBatch(write_files(tmp_path, [b"data", b""] * 50))
    files.read_contents()
    descriptor_count = len(os.listdir("/proc/self/fd"))
    files.read_contents()
    files.read_prefixes(4)
    assert len(os.listdir("/proc/self/fd")) <= descriptor_count
