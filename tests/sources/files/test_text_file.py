import gzip
import os
import tracemalloc

import pytest

import torch_minddata as tmd
from torch_minddata.samplers import blocks

from ...helpers import collect_numbers, load_all, write_numbered_files


@pytest.mark.parametrize("name", ["a.txt", "a.txt.gz"])
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("one\r\ntwo\n\r\n\nthree", ["one", "two", "three"]),
        ("\ufeffone\n\ufefftwo\n", ["one", "\ufefftwo"]),
        ("a\rb\u2028c\x85d\x0c\n \n\t\nend\r", ["a\rb\u2028c\x85d\x0c", " ", "\t", "end\r"]),
        ("é" * 1_500_000 + "\nx", ["é" * 1_500_000, "x"]),
    ],
    ids=["endings", "bom", "other breaks", "long"],
)
def test_only_lf_and_crlf_end_a_line(tmp_path, name, text, expected):
    (tmp_path / name).write_bytes(gzip.compress(text.encode()) if name.endswith("gz") else text.encode())
    stream = tmd.TextFileDataset(tmp_path / name)
    assert [row["text"] for row in stream] == stream.indexed()[:]["text"] == expected


def test_a_last_line_without_an_ending_can_be_read_twice_in_a_large_batch(tmp_path):
    (tmp_path / "a.txt").write_text("\n".join(map(str, range(100))))
    indices = [99, 99, *range(100)]
    assert collect_numbers([tmd.TextFileDataset(tmp_path / "a.txt").indexed()[indices]]) == indices


def test_patterns_are_expanded_and_files_are_sorted_by_path(tmp_path):
    directory = tmp_path / "runs [1]" / "deep"
    directory.mkdir(parents=True)
    for name in ("b10.txt", "b2.txt", "Z.txt", "c[1].txt"):
        (directory / name).write_text(name)
    (directory / "empty.txt").touch()
    stream = tmd.TextFileDataset([directory / "c[1].txt", str(directory.parent / "**" / "*.txt")])
    assert [row["text"] for row in stream] == ["Z.txt", "b10.txt", "b2.txt", "c[1].txt", "c[1].txt"]
    assert stream.indexed()[[4, 0]]["text"] == ["c[1].txt", "Z.txt"]
    with pytest.raises(FileNotFoundError, match="is a directory"):
        tmd.TextFileDataset(directory)


@pytest.mark.parametrize("worker_count", [0, 1])
@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", b"fine\n" * 300_000 + b"caf\xe9\n", "line 300001: byte 0xe9 is not UTF-8"),
        ("a.txt", "wide".encode("utf-16"), "line 1: byte 0xff is not UTF-8"),
        ("a.txt", b"old\rMac\r" * 20_000, "lone CR"),
        ("a.txt", b"\n\r\n", "there are no rows"),
        ("a.txt", gzip.compress(b"x"), "ends in .gz"),
        ("a.gz", gzip.compress(b"fine\n" * 100)[:-9], "not a complete gzip file"),
        ("a.gz", b"plain", "not a complete gzip file"),
    ],
    ids=range(7),
)
def test_malformed_file_raises_with_its_path_and_cause(tmp_path, name, content, message, worker_count):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(tmd.DataError, match=f"{name}.*{message}"):
        load_all(tmd.TextFileDataset(tmp_path / name), 4, worker_count)


def test_changed_file_raises_instead_of_returning_stale_rows(tmp_path):
    stream = tmd.TextFileDataset(write_numbered_files(tmp_path, [100]))
    indexed = stream.indexed()
    assert collect_numbers(stream) == collect_numbers(indexed)
    write_numbered_files(tmp_path, [7])
    for dataset in (stream, indexed):
        with pytest.raises(tmd.DataError, match="has changed"):
            list(dataset)


@pytest.mark.parametrize("suffix", [".txt", ".txt.gz"])
@pytest.mark.parametrize("shuffle", [False, True])
def test_memory_does_not_grow_with_the_file(tmp_path, suffix, shuffle, monkeypatch):
    monkeypatch.setattr(blocks, "_SHUFFLE_WINDOW_BLOCKS", 32)
    peaks = []
    for row_count in (1000, 400_000, 1_600_000):  # the first run only imports
        stream = tmd.TextFileDataset(write_numbered_files(tmp_path, [row_count], suffix), shuffle=shuffle).batch(4096)
        tracemalloc.start()
        assert sum(len(batch["text"]) for batch in stream) == row_count
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < peaks[1] * 1.3


@pytest.mark.parametrize("suffix", ["", ".gz"])
@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-be", "gb18030", "cp1252", "UTF-8-SIG"])
def test_another_encoding_gives_the_rows_and_the_order_of_utf8(tmp_path, encoding, suffix):
    non_latin_text = "" if encoding == "cp1252" else " 中文😀\u0a0a"
    lines = [f"café {index}{non_latin_text}" for index in range(20_000)]
    text = "\r\n".join(lines)
    path = tmp_path / f"a.txt{suffix}"
    content = text.encode(encoding)
    path.write_bytes(gzip.compress(content) if suffix else content)
    utf8_path = tmp_path / "utf8.txt.gz"
    utf8_path.write_bytes(gzip.compress(text.encode()))
    dataset = tmd.TextFileDataset(path, encoding=encoding)
    assert [row["text"] for row in dataset] == dataset.indexed()[:]["text"] == lines
    if suffix or encoding != "UTF-8-SIG":
        order = {"shuffle": True, "rank": 1, "world_size": 2}
        expected = list(tmd.TextFileDataset(utf8_path, **order))
        assert list(tmd.TextFileDataset(path, encoding=encoding, **order)) == expected


def test_wrong_or_unknown_encoding_is_named_in_the_error(tmp_path):
    path = tmp_path / "a.txt"
    path.write_bytes(b"fine\n" * 30_000 + b"\x81\n")
    with pytest.raises(tmd.DataError, match=r"a\.txt, line 30001: the text is not cp1252"):
        list(tmd.TextFileDataset(path, encoding="windows-1252"))
    for encoding in ("utf-9", "hex", None):
        with pytest.raises(ValueError, match="encoding must name"):
            tmd.TextFileDataset(path, encoding=encoding)


@pytest.mark.parametrize("suffix", [".txt", ".txt.gz"])
@pytest.mark.parametrize("is_renamed", [False, True])
def test_replaced_file_with_equal_size_and_mtime_is_read_afresh(tmp_path, suffix, is_renamed):
    path = tmp_path / f"a{suffix}"
    lines = [f"{index} " + "x" * (20 + index // 1000) for index in range(30_000)]
    open_datasets = []  # these keep their memory maps
    for expected in (lines, lines[::-1]):
        content = "\n".join(expected).encode()
        new_path = tmp_path / "new" if is_renamed else path
        new_path.write_bytes(gzip.compress(content, 0) if suffix.endswith("gz") else content)
        os.utime(new_path, (1e9, 1e9))
        new_path.replace(path)
        # Rank 0 leaves an idle handle in the middle of a compressed file, which rank 1 may reuse.
        rank = len(open_datasets)
        stream = tmd.TextFileDataset(path, rank=rank, world_size=2)
        texts = [text for batch in stream.batch(1000) for text in batch["text"]]
        assert texts == expected[rank * 15_000 :][:15_000]
        open_datasets.append(stream.indexed())
        assert open_datasets[-1][0]["text"] == expected[0]


def test_long_lines_of_a_compressed_file_are_read_in_a_large_batch(tmp_path):
    lines = [str(index) * 40_000 for index in range(3)]
    (tmp_path / "a.gz").write_bytes(gzip.compress("\n".join(lines).encode()))
    assert tmd.TextFileDataset(tmp_path / "a.gz").indexed()[[0, 1] * 32]["text"] == lines[:2] * 32
