import pickle
from pathlib import Path

import pytest
import torch

import torch_minddata as tmd
from torch_minddata.text import BertTokenizer, Lookup, Vocab, WhitespaceTokenizer

from .samples import InMemoryDataset


def test_from_list_and_from_dict_assign_and_validate_ids():
    assert Vocab.from_list(["a", "b"], ["<s>"], special_first=False).vocab() == {"a": 0, "b": 1, "<s>": 2}
    vocab = Vocab.from_dict({"a": 7})
    assert (vocab.tokens_to_ids(["a"]), vocab.tokens_to_ids("b")) == ([7], -1)
    assert vocab.ids_to_tokens(torch.tensor([[7, 0]])) == [["a", ""]]
    for invalid_call in (
        lambda: Vocab.from_dict({"a": -1}),
        lambda: Vocab.from_list(["a"], ["a"]),
        lambda: Vocab.from_list(["a", "b", "a"]),
        lambda: vocab.ids_to_tokens(-1),
    ):
        with pytest.raises(ValueError, match=r"at least 0|from 0|duplicate"):
            invalid_call()
    with pytest.raises(TypeError, match="list of words"):
        Vocab.from_list({"a", "b"})


@pytest.mark.parametrize("start, newline, end", [("", "\n", "\n"), ("", "\n", "\n\n\n"), ("\ufeff", "\r\n", "")])
def test_from_file_reads_one_word_per_line(start, newline, end, tmp_path):
    path = tmp_path / "vocab.txt"
    path.write_bytes((start + newline.join(["a,1", " é\u2028", "", "b]2"]) + end).encode())
    assert list(Vocab.from_file(path)) == ["a,1", " é\u2028", "", "b]2"]
    assert list(Vocab.from_file(path, "],", special_tokens=["<s>"])) == ["<s>", "a", " é\u2028", "", "b"]
    assert list(Vocab.from_file(path, vocab_size=1)) == ["a,1"]


@pytest.mark.parametrize(
    "content, message",
    [("a \nb \n", "ends in a space"), ("\n", "no words")],
)
def test_malformed_file_error_reports_cause(content, message, tmp_path):
    path = tmp_path / "vocab.txt"
    path.write_text(content)
    with pytest.raises(tmd.DataError, match=message):
        Vocab.from_file(path)


def test_from_dataset_counts_all_rows_on_any_rank():
    rows = InMemoryDataset(line=["b a c", "", "c b d c"], label=[0, 1, 0], tag=["B", "B", "x"]).map(
        WhitespaceTokenizer(), "line"
    )
    stream = rows.stream(shuffle=True, rank=1, world_size=3).batch(2)
    assert list(Vocab.from_dataset(stream)) == ["c", "B", "b", "a", "d", "x"]
    assert list(Vocab.from_dataset(rows, "line", (None, 2), 2, ["<s>"])) == ["<s>", "b", "a"]
    with pytest.raises(ValueError, match="none of the dataset's 6 words has a count in freq_range"):
        Vocab.from_dataset(rows, freq_range=(4, None))
    with pytest.raises(ValueError, match="'d' is also a word"):
        Vocab.from_dataset(rows, special_tokens=["d"])
    with pytest.raises(tmd.DataError, match=r"row 0: Vocab.from_dataset needs text"):
        Vocab.from_dataset(rows, "label")


def test_load_reads_saved_file_and_stored_format_1(tmp_path):
    vocab = Vocab.from_dict({"größe": 5, "a\nb": 0, "": 9, "\udc80": 1, "007": 2})
    path = tmp_path / "vocab.json"
    vocab.save(path)
    assert Vocab.load(path) == Vocab.load(Path(__file__).with_name("stored") / "vocab1.json") == vocab
    with pytest.raises(tmd.DataError, match=r"Vocab.load"):
        Vocab.from_file(path)
    path.write_bytes(path.read_bytes()[:-3])
    with pytest.raises(tmd.DataError, match="not a complete file"):
        Vocab.load(path)


def test_repeated_lines_keep_their_ids_also_after_saving_and_pickling(tmp_path):
    lines = ["[UNK]", "$", "a", "$", "##b", "$"]
    path = tmp_path / "vocab.txt"
    path.write_text("\n".join(lines))
    original = Vocab.from_file(path)
    original.save(tmp_path / "vocab.json")
    for vocab in (original, Vocab.load(tmp_path / "vocab.json"), pickle.loads(pickle.dumps(original))):
        assert vocab == original != Vocab.from_dict(vocab.vocab())
        assert vocab.vocab() == {"[UNK]": 0, "a": 2, "##b": 4, "$": 5}
        assert list(vocab) == vocab.ids_to_tokens(list(range(len(vocab)))) == lines
        assert Lookup(vocab)(BertTokenizer(vocab)("ab $ c")).tolist() == [2, 4, 5, 0]
    assert Vocab.from_file(path, special_tokens=["<s>"]).tokens_to_ids(["<s>", "a", "$"]) == [0, 3, 6]
    with pytest.raises(tmd.DataError, match="line 3: 'a' is a duplicate of a special token"):
        Vocab.from_file(path, special_tokens=["a"])
