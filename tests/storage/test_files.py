import gzip
import os

import pytest

from torch_minddata.storage.files import (
    get_file_size,
    open_file,
    open_gzip_file,
    open_unbuffered_file,
    read_file,
)

CONTENTS = b"first\r\nsecond\xff"


@pytest.fixture
def path(tmp_path):
    (tmp_path / "file").write_bytes(CONTENTS)
    return tmp_path / "file"


def test_read_file_returns_every_byte(path):
    assert read_file(path) == CONTENTS
    assert get_file_size(path) == len(CONTENTS)


@pytest.mark.parametrize("open_function", [open_file, open_unbuffered_file])
def test_opened_file_is_binary_seekable_and_read_only(open_function, path):
    with open_function(path) as file:
        file.seek(7)
        assert file.read() == CONTENTS[7:]
        assert not file.writable()


def test_unbuffered_file_reads_only_the_requested_bytes(path):
    with open_unbuffered_file(path) as file:
        file.read(2)
        assert os.lseek(file.fileno(), 0, os.SEEK_CUR) == 2


def test_gzip_file_decompresses_and_closes_the_underlying_file(path):
    path.write_bytes(gzip.compress(CONTENTS))
    with open_gzip_file(path) as file:
        underlying_file = file.fileobj
        assert file.read() == CONTENTS
    assert underlying_file.closed


@pytest.mark.parametrize("function", [get_file_size, open_file, open_gzip_file, open_unbuffered_file, read_file])
def test_error_for_missing_file_names_its_path(function, tmp_path):
    with pytest.raises(FileNotFoundError, match=r"missing\.bin"):
        function(tmp_path / "missing.bin")
