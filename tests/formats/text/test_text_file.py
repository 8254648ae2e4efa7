import gzip
import tracemalloc

import pytest

import torch_minddata as tmd
from torch_minddata.formats.text import text_file
from torch_minddata.formats.text.text_file import TextFile


@pytest.fixture
def small_limits(monkeypatch):
    """Divide the limits and the chunk size by 64."""
    for name in ("MAX_RECORD_BYTES", "MAX_RECORD_SPECIAL_BYTES", "_CHUNK_BYTES", "_SMALL_CHUNK_BYTES"):
        monkeypatch.setattr(text_file, name, getattr(text_file, name) // 64)


@pytest.mark.parametrize(
    ("source", "prefix", "unit", "message"),
    [
        (tmd.TextFileDataset, b"", b"x", "line 1: .*limit of 4 MiB$"),
        (tmd.TextFileDataset, b"a\n", b"x", "line 2: .*limit of 4 MiB$"),
        (tmd.CSVDataset, b"", b",", "line 1: .*limit of 65,536 delimiters"),
        (tmd.CSVDataset, b"a,b\n1,2\n", b",", "line 3: .*limit of 65,536 delimiters"),
        (tmd.CSVDataset, b"a,b\n1,2\n3,x", b'"', "line 3: .*limit of 65,536 delimiters"),
        (tmd.CSVDataset, b'a,b\n1,2\n3,"', b"x", "line 3: .*limit of 4 MiB; check for an unclosed quote"),
        (tmd.CSVDataset, b'a,b\n1,2\n3,"', b"x,\n", "line 3: .*limit of 65,536 .*unclosed quote"),
        (tmd.CSVDataset, b'a,b\n1,2\n3,"' + b"x" * (1 << 21), b"\n", "line 3: .*limit of 65,536"),
    ],
    ids=range(8),
)
def test_endless_record_raises_within_bounded_memory(tmp_path, small_limits, source, prefix, unit, message):
    path = tmp_path / "a.gz"
    path.write_bytes(gzip.compress(b"a\nb\n"))
    list(source(path))  # imports the lazy modules
    path.write_bytes(gzip.compress(prefix) + gzip.compress(unit * (1 << 20)) * 64)
    tracemalloc.start()
    try:
        with pytest.raises(tmd.DataError, match=message):
            list(source(path))
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak_bytes < 5 * text_file.MAX_RECORD_BYTES


def test_short_records_after_a_long_one_do_not_count_towards_its_limit(tmp_path, small_limits):
    path = tmp_path / "a.csv"
    path.write_text("a,b\n1,2\n3," + "x" * (1 << 21) + "\n" + "4,5\n" * 200_000)
    assert len(tmd.CSVDataset(path)) == 200_002


@pytest.mark.parametrize("stop", [500, 1000], ids=["error after the range", "error within the range"])
def test_read_ranges_closes_its_handle_after_an_error(tmp_path, monkeypatch, stop):
    path = tmp_path / "a.gz"
    path.write_bytes(gzip.compress(b"fine\n" * 100) + b"damaged")
    file = TextFile.from_path(path)
    handle = file.open_unchecked()
    monkeypatch.setattr(TextFile, "open_unchecked", lambda self: handle)
    with pytest.raises(tmd.DataError, match="not a complete gzip file"):
        file.read_ranges([(0, stop)], memoryview(bytearray(stop + 2)))
    assert handle.closed
