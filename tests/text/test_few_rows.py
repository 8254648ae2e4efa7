"""The result of a row depends neither on the size of its batch nor on how its tokens are represented."""

import pytest

from torch_minddata import text

from ..helpers import are_equal
from .samples import VOCAB, InMemoryDataset, generate_texts

WHITESPACE_TOKENIZER = text.WhitespaceTokenizer()
TOKENIZER_FACTORIES = [
    text.WhitespaceTokenizer,
    text.UnicodeCharTokenizer,
    lambda **options: text.RegexTokenizer(r"\s+|\b", **options),
    lambda **options: text.RegexTokenizer(r"(\s)|\p{P}", r"\p{P}", **options),
    text.JiebaTokenizer,
    text.BasicTokenizer,
    lambda **options: text.BasicTokenizer(True, **options),
    lambda **options: text.BasicTokenizer(normalization_form="nfkc", **options),
    lambda **options: text.BertTokenizer(VOCAB, lower_case=True, **options),
    lambda **options: text.BertTokenizer(VOCAB, max_bytes_per_token=15, unknown_token="", **options),
]


def generate_corpus():
    return [*generate_texts(0, 200), *generate_texts(1, 200), *(f"a{chr(code_point)}B" for code_point in range(0x3100))]


@pytest.mark.parametrize("create_tokenizer", TOKENIZER_FACTORIES)
def test_direct_call_matches_batch_with_offsets(create_tokenizer):
    expected = InMemoryDataset(text=generate_corpus()).map(create_tokenizer(with_offsets=True))[:]["text"]
    assert list(map(create_tokenizer(), generate_corpus())) == expected


@pytest.mark.parametrize(
    "transform",
    [
        text.Truncate(2),
        text.AddToken("x"),
        text.AddToken("x", begin=False),
        text.SlidingWindow(2),
        text.SlidingWindow(3, -1),
        text.Ngram([1, 2], ("<", 1)),
        text.WordpieceTokenizer(VOCAB),
        text.Lookup(VOCAB, "[UNK]"),
        text.CaseFold(),
    ],
    ids=repr,
)
def test_small_batches_match_large_batch(transform):
    data = InMemoryDataset(text=[line.replace("\x1c", " ") for line in generate_texts(2, 200)]).map(
        [WHITESPACE_TOKENIZER, transform]
    )
    expected = data[:]["text"]
    assert are_equal([data[index]["text"] for index in range(200)], expected)
    assert are_equal(data[:5]["text"], expected[:5])
