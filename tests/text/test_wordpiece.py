import pytest

from torch_minddata import text

from ..helpers import are_equal
from .samples import VOCAB, InMemoryDataset, generate_texts, get_spans, map_as_batch


def test_wordpiece_returns_subwords_and_unknown_tokens_with_offsets():
    words = ["readingé", "readx", "", "a" * 16, "abc"]
    assert get_spans(text.WordpieceTokenizer(VOCAB, max_bytes_per_token=15, with_offsets=True)(words)) == [
        *[("read", 0, 4), ("##ing", 4, 7), ("##é", 7, 9), ("[UNK]", 0, 5), ("[UNK]", 0, 16)],
        *[("a", 0, 1), ("##b", 1, 2), ("##c", 2, 3)],
    ]
    assert text.WordpieceTokenizer(VOCAB, "", unknown_token="")(["abc", "xyz"]) == ["a", "b", "c", "xyz"]


@pytest.mark.parametrize("seed", range(4))
def test_bert_matches_basic_then_wordpiece_and_offsets_select_subword_bytes(seed):
    lines = generate_texts(seed, 200)
    transforms = [
        text.BasicTokenizer(with_offsets=True),
        text.WordpieceTokenizer(VOCAB, unknown_token="", with_offsets=True),
    ]
    actual = map_as_batch(text.BertTokenizer(VOCAB, unknown_token="", with_offsets=True), lines)
    assert are_equal(actual, list(InMemoryDataset(line=lines).map(transforms).tuples()))
    for line, result in zip(lines, actual, strict=True):
        assert all(
            line.encode()[start:limit].decode() == subword.removeprefix("##")
            for subword, start, limit in get_spans(result)
        )


def test_subword_offsets_of_case_folded_word_refer_to_source():
    tokenizer = text.BertTokenizer(VOCAB, lower_case=True, with_offsets=True)
    assert get_spans(tokenizer("中 Àß")) == [("中", 0, 3), ("a", 4, 6), ("##s", 6, 8), ("##s", 6, 8)]
