import gzip
import struct

import pytest

import torch_minddata as tmd
from torch_minddata.text import ToVectors, Vectors, Vocab

GLOVE = "the 0.5 -1e-2\n. . . 1 2\n\xa0é 3 4\nthe 5 6\n7 7 8\n"
FILE_CONTENTS = {
    "glove.txt": GLOVE.encode() + b"  \n",
    "fasttext.vec": b"5 2\n" + GLOVE.replace("\n", " \n").encode(),
    "windows.txt": b"\xef\xbb\xbf" + GLOVE.replace("\n", "\r\n").encode()[:-2],
    "glove.txt.gz": gzip.compress(GLOVE.encode()),
}


@pytest.mark.parametrize("name", FILE_CONTENTS)
def test_all_file_formats_give_same_vectors(name, tmp_path):
    path = tmp_path / name
    path.write_bytes(FILE_CONTENTS[name])
    actual = ToVectors(path)(["the", ". . .", "\xa0é", "7", "other"]).ravel().tolist()
    assert actual == pytest.approx([0.5, -0.01, 1, 2, 3, 4, 7, 8, 0, 0])
    assert list(Vectors.from_file(path, max_vectors=2).vocab) == ["the", ". . ."]


@pytest.mark.parametrize(
    "content, message",
    [
        ("a 1 2\nb 1\n", "line 2: expected a word and 2 numbers, found 1"),
        ("2 2\na 1 2\n\nb 1 2 3\n", "line 4: expected a word and 2 numbers, found 3"),
        ("a 1 2\nb 1,5 2\n", "line 2: .*1,5"),
        ("3 2\na 1 2\n", "1 vectors, but its header declares 3"),
        ("a\t1\t2\n", "line 1: expected a word and numbers separated by spaces"),
        ("", "0 vectors"),
    ],
)
def test_malformed_file_error_reports_line(content, message, tmp_path):
    path = tmp_path / "bad.vec"
    path.write_text(content)
    with pytest.raises(tmd.DataError, match=f"bad.vec.*{message}"):
        Vectors.from_file(path)


def test_from_file_uses_encoding(tmp_path):
    path = tmp_path / "words.txt"
    path.write_bytes("café 1 2\nnaïve 3 4\n".encode("cp1252"))
    vectors = Vectors.from_file(path, encoding="cp1252")
    assert vectors.weights[vectors.vocab["naïve"]].tolist() == [3, 4]
    assert Vocab.from_file(path, " ", encoding="cp1252")["naïve"] == 1


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"1 2\nthe " + struct.pack("<2f", 0.1, -0.2) + b"\n", "has the binary format"),
        (b"1 2\nthe " + struct.pack("<2f", 2.0, 0.0) + b"\n", "has the binary format"),
        (struct.pack("<2i", 793712314, 12), "has the binary format"),
        (b"1 2\ncaf\xe9 1 2\n", "is not UTF-8"),
    ],
    ids=["word2vec", "word2vec that is valid UTF-8", "fastText", "Latin-1 text"],
)
def test_error_names_the_format_only_of_a_binary_file(content, message, tmp_path):
    (tmp_path / "vectors").write_bytes(content)
    with pytest.raises(tmd.DataError, match=message):
        Vectors.from_file(tmp_path / "vectors")
