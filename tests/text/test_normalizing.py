import pytest

import torch_minddata as tmd
from torch_minddata import text

from .samples import InMemoryDataset, generate_texts, map_as_batch


def test_case_fold_and_normalization_convert_unicode_and_preserve_nesting():
    assert text.CaseFold()(["\uff21①", ["É\xad\xa0ẞ", []], "E\u0301"]) == ["a1", ["é ss", []], "é"]
    assert [text.NormalizeUTF8(member)("ﬁé") for member in text.NormalizeForm] == [
        "ﬁé",
        "ﬁé",
        "fié",
        "ﬁe\u0301",
        "fie\u0301",
    ]


@pytest.mark.parametrize("transform", [text.CaseFold(), text.NormalizeUTF8("nfd"), text.RegexReplace(r"^\w|a", "<$0>")])
def test_batch_matches_direct_calls_with_and_without_tokenizer(transform):
    lines = generate_texts(1)
    tokenizer = text.WhitespaceTokenizer()
    assert map_as_batch(transform, lines) == list(map(transform, lines))
    assert InMemoryDataset(x=lines).map([tokenizer, transform])[:]["x"] == [
        transform(tokenizer(line)) for line in lines
    ]


@pytest.mark.parametrize(
    "replace, expected",
    [("$2$12", "ba2"), ("${x}$0", "bab"), (r"\g<x>\1\n", "ba\n"), (r"\$1\\1", r"$1\1"), (r"\u00e9\.", "é.")],
)
def test_replacement_accepts_icu_and_python_syntax(replace, expected):
    assert text.RegexReplace("(a)(?<x>b)", replace, replace_all=False)("abab") == expected + "ab"


@pytest.mark.parametrize("replace, message", [("$", "bare"), ("$2", "group 2"), ("${y}", "group y"), ("\\", "bare")])
def test_invalid_replacement_raises_in_constructor(replace, message):
    with pytest.raises(ValueError, match=message):
        text.RegexReplace("(a)", replace)


def test_non_string_error_reports_value_and_row():
    with pytest.raises(tmd.DataError, match="row 1: CaseFold needs text, not 7"):
        map_as_batch(text.CaseFold(), [["a"], ["b", 7]])
