import itertools
import pickle
import sys

import pytest
import regex
import torch
from torch.utils.data import DataLoader

import torch_minddata as tmd
from torch_minddata import text
from torch_minddata.text.scripts import get_script_id

from ..helpers import are_equal
from .samples import VOCAB, InMemoryDataset, generate_texts, get_spans, map_as_batch

SUBSTRING_TOKENIZERS = {
    "whitespace": text.WhitespaceTokenizer(True),
    "characters": text.UnicodeCharTokenizer(True),
    "scripts": text.UnicodeScriptTokenizer(False, True),
    "scripts and spaces": text.UnicodeScriptTokenizer(True, True),
    "regex": text.RegexTokenizer(r"\s+|\p{P}|(?=\p{Han})|^a", r"\p{P}", True),
    "jieba": text.JiebaTokenizer(with_offsets=True),
}
REWRITING_TOKENIZERS = {
    "basic": text.BasicTokenizer(True, with_offsets=True),
    "wordpiece": text.WordpieceTokenizer(VOCAB, with_offsets=True),
    "bert": text.BertTokenizer(VOCAB, keep_whitespace=True, normalization_form="nfkc", with_offsets=True),
}


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("name", SUBSTRING_TOKENIZERS)
def test_offsets_select_token_bytes(name, seed):
    for line in generate_texts(seed):
        actual = get_spans(SUBSTRING_TOKENIZERS[name](line))
        assert all(line.encode()[start:limit].decode() == token != "" for token, start, limit in actual)
        assert all(first[2] <= second[1] for first, second in itertools.pairwise(actual))
        tokens = [token for token, _, _ in actual]
        if name == "whitespace":
            assert tokens == regex.findall(r"\P{White_Space}+", line)
        elif name in ("characters", "scripts and spaces", "jieba"):
            assert "".join(tokens) == line


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("name", SUBSTRING_TOKENIZERS | REWRITING_TOKENIZERS)
def test_batch_matches_direct_calls(name, seed):
    tokenizer = (SUBSTRING_TOKENIZERS | REWRITING_TOKENIZERS)[name]
    lines = generate_texts(seed, 100)
    assert are_equal(map_as_batch(pickle.loads(pickle.dumps(tokenizer)), lines), list(map(tokenizer, lines)))


def test_script_and_regex_tokenizers_split_at_expected_boundaries():
    assert text.UnicodeScriptTokenizer()("e\u0301tあア漢 1, x") == ["e", "\u0301", "t", "あ", "ア", "漢", "1,", "x"]
    assert text.RegexTokenizer(r"(\x{2c})|\Q.*\E")("a,b.*c.d") == ["a", "b", "c.d"]
    assert text.RegexTokenizer(r"[\p{L}--[a-c]]", "y")("axbyc") == ["a", "b", "y", "c"]
    with pytest.raises(ValueError, match="delim_pattern is not a valid regular expression"):
        text.RegexTokenizer("(")


def test_every_script_that_regex_supports_has_an_id():
    """A failure means that `regex` has a newer version of Unicode, whose scripts `_SCRIPT_CODES` must list."""
    all_characters = "".join(map(chr, range(sys.maxunicode + 1)))
    characters = regex.findall(r"\P{Script=Unknown}", all_characters)
    assert [character for character in characters if get_script_id(character) == 0] == []


def test_offsets_are_separate_columns_that_lookup_preserves():
    data = InMemoryDataset(words=["a  b", "", "é"], label=[0, 1, 0])
    data = data.map([text.WhitespaceTokenizer(with_offsets=True), text.Lookup(VOCAB)], "words").pad("words_limit")
    assert list(data.schema) == ["words", "words_start", "words_limit", "label", "words_limit_length"]
    (batch,) = DataLoader(data, 3)
    assert list(map(VOCAB.ids_to_tokens, batch["words"])) == [["a", "b"], [], ["é"]]
    assert batch["words_limit"].tolist() == [[1, 4], [0, 0], [2, 0]]
    assert data.project("words_start")[0]["words_start"].tolist() == [0, 3]


@pytest.mark.parametrize("value", [7, ["a"], b"a", None], ids=repr)
def test_non_string_error_reports_value_and_row(value):
    with pytest.raises(tmd.DataError, match=regex.escape(f"row 1: WhitespaceTokenizer needs one string, not {value}")):
        InMemoryDataset(line=["a", value]).map(text.WhitespaceTokenizer())[:]


@pytest.mark.parametrize("num_workers", [0, 2])
def test_text_file_pipeline_yields_padded_ids_without_materializing_rows(num_workers, data_dir, monkeypatch):
    lines = tmd.TextFileDataset(data_dir / "text" / "*.txt")
    vocab = text.Vocab.from_dataset(lines.map(text.WhitespaceTokenizer()), top_k=20, special_tokens=["<pad>", "<unk>"])
    expected = [torch.tensor([vocab.vocab().get(word, 1) for word in row["text"].split()[:6]]).int() for row in lines]
    transforms = [text.WhitespaceTokenizer(), text.Lookup(vocab, "<unk>"), text.Truncate(6)]
    with monkeypatch.context() as patch:
        patch.setattr(tmd.columns.base.LazyColumn, "materialize", None)
        loaders = [
            DataLoader(lines.map(transforms).batch(32).pad("text"), None, num_workers=num_workers),
            DataLoader(lines.indexed().map(transforms).pad("text"), 32, num_workers=num_workers),
        ]
        actual = [[batch["text"] for batch in loader] for loader in loaders]
    pad = torch.nn.utils.rnn.pad_sequence
    expected_batches = [pad(expected[start : start + 32], True) for start in range(0, len(expected), 32)]
    assert are_equal(actual, [expected_batches, expected_batches])


@pytest.mark.parametrize("unknown_token", ["[UNK]", "?", ""])
def test_subword_ids_are_equal_in_tokenizer_vocab_and_its_copy(unknown_token):
    words = ["[UNK]", "<none>", "read", "##ing", "##s"]
    tokenizer_vocab = text.Vocab.from_list(words)
    vocab_copy = text.Vocab.from_list(words)
    tokenizer = text.BertTokenizer(tokenizer_vocab, unknown_token=unknown_token)
    lines = tmd.GeneratorDataset(["reading books", "", "reads read"] * 30, "text")
    for vocab in (tokenizer_vocab, vocab_copy):
        ids = lines.map([tokenizer, text.Truncate(3), text.Lookup(vocab, "<none>")])[:]["text"]
        assert [row.tolist() for row in ids] == [[2, 3, 0 if unknown_token == "[UNK]" else 1], [], [2, 4, 2]] * 30
    reversed_lookup = text.Lookup(text.Vocab.from_list(words[::-1]), "<none>")
    assert lines.map([tokenizer, reversed_lookup])[2]["text"].tolist() == [2, 0, 2]


@pytest.mark.parametrize("row_count", [1, 100])
@pytest.mark.parametrize(
    "tokenizer", [text.WhitespaceTokenizer(), text.BertTokenizer(VOCAB), text.BertTokenizer(VOCAB, unknown_token="")]
)
@pytest.mark.parametrize("vocab", [VOCAB, text.Vocab.from_dict(VOCAB.vocab())], ids=["same", "copy"])
def test_tokens_do_not_become_python_strings_before_lookup(vocab, tokenizer, row_count, monkeypatch):
    monkeypatch.setattr(text.string_arrays.StringArray, "tolist", None)
    monkeypatch.setattr(tmd.columns.base.LazyColumn, "materialize", None)
    transforms = [tokenizer, text.Truncate(3), text.AddToken("[CLS]"), text.Lookup(vocab, "[UNK]")]
    batch = InMemoryDataset(line=["read xyz 中 a"] * row_count).map(transforms).pad("line")[:]
    assert batch["line"].tolist() == [[1, 2, 0, VOCAB["中"]]] * row_count
