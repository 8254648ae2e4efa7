import math

import pytest
import torch

import torch_minddata as tmd
from torch_minddata import text

from ..helpers import are_equal
from .samples import VOCAB, InMemoryDataset, generate_texts, map_as_batch


@pytest.mark.parametrize("seed", range(4))
def test_lookup_equals_a_dict(seed):
    similar_words = [stem * size + end for stem in "a\0" for size in range(20) for end in ("", "\0", "\x0f", "b")]
    prefixes = [line[:size] for line in generate_texts(seed, 900) for size in (2, 5, 9, 30)]
    words = list(dict.fromkeys([*similar_words, *prefixes]))
    ids = {word: 3 * index for index, word in enumerate(words[seed % 2 :: 2])} | {"<unk>": 1}
    lookup = text.Lookup(text.Vocab.from_dict(ids), "<unk>")
    expected = [ids.get(word, 1) for word in words]
    assert lookup(words).tolist() == [lookup(word).item() for word in words] == expected


def test_lookup_preserves_shape():
    lookup = text.Lookup(VOCAB, data_type=torch.int64)
    assert are_equal(lookup([["read"], ["[CLS]"]]), torch.tensor([[2], [1]]))
    assert are_equal(lookup([]), torch.zeros(0, dtype=torch.int64))
    labels = InMemoryDataset(label=["read", "[CLS]"]).map(lookup)
    assert are_equal(labels[:], {"label": torch.tensor([2, 1])})
    assert labels[0] == {"label": 2}
    windows = InMemoryDataset(x=["a b c", "a"]).map([text.WhitespaceTokenizer(), text.SlidingWindow(2), lookup])
    assert [tuple(row.shape) for row in windows[:]["x"]] == [(2, 2), (0, 2)]


def test_missing_tokens_and_narrow_types_are_errors():
    with pytest.raises(tmd.DataError, match="row 2: 'zebra' is not in the vocabulary"):
        map_as_batch(text.Lookup(VOCAB), [["a"], [], ["zebra", "b"]])
    with pytest.raises(tmd.DataError, match="'a' has an id that does not fit int8"):
        text.Lookup(text.Vocab.from_dict({"a": 300}), data_type=torch.int8)("a")
    with pytest.raises(ValueError, match="'<unk>', is not in the vocabulary"):
        text.Lookup(VOCAB, "<unk>")


def test_numbers_are_exact():
    assert text.ToNumber(torch.uint64)(["18446744073709551615", " +007 "]).tolist() == [(1 << 64) - 1, 7]
    assert text.ToNumber(torch.float64)([".1", "-1E3", "2.", "-inf"]).tolist() == [0.1, -1000, 2, -math.inf]


@pytest.mark.parametrize(
    "dtype, invalid_text",
    [
        *(
            (torch.int8, invalid_text)
            for invalid_text in ["12abc", "3.7", "1e3", "", "1_0", "0x1", "\u0663", "128", "9" * 5000]
        ),
        *((torch.float16, invalid_text) for invalid_text in ["1,5", "1e5", "e", "1 2"]),
    ],
    ids=lambda value: str(value)[:12],
)
def test_invalid_number_error_reports_value_and_row(dtype, invalid_text):
    with pytest.raises(tmd.DataError, match=f"row 1: '{invalid_text[:9]}.* is "):
        map_as_batch(text.ToNumber(dtype), ["1", invalid_text])


def test_vectors_are_padded_along_the_tokens():
    vectors = text.Vectors(text.Vocab.from_list(["a", "b"]), torch.tensor([[1, 2], [3, 4]]))
    transforms = [text.WhitespaceTokenizer(), text.ToVectors(vectors, [9, 9], lower_case_backup=True)]
    batch = InMemoryDataset(x=["B c", ""]).map(transforms).pad("x")[:]
    assert batch["x"].tolist() == [[[3, 4], [9, 9]], [[0, 0], [0, 0]]]
    assert batch["x_length"].tolist() == [2, 0]
    assert are_equal(text.ToVectors(vectors)("B"), torch.zeros(2))
