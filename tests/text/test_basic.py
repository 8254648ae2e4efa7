import string
import unicodedata

import pytest
import regex

from torch_minddata import text

from .samples import generate_texts, get_spans

SPECIAL_TOKEN = r"\[(?:CLS|SEP|UNK|PAD|MASK)\]"
IDEOGRAPHS = "\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U0002a6df\U0002a700-\U0002ceaf\U0002f800-\U0002fa1f"


def is_combining(character):
    first = unicodedata.normalize("NFKD", character)[0]
    return unicodedata.category(first)[0] == "M" or 0x1160 <= ord(first) <= 0x11FF


def normalize_cluster(cluster, lower_case, normalization_form):
    if not lower_case:
        return text.NormalizeUTF8(normalization_form)(cluster)
    decomposed = unicodedata.normalize("NFD", text.CaseFold()(cluster))
    return "".join(character for character in decomposed if unicodedata.category(character) != "Mn")


def iter_normalized_characters(line, lower_case, normalization_form):
    """Yield each normalized character, with the start and stop of its source bytes."""
    start = 0
    while start < len(line):
        if lower_case and (special_token := regex.match(SPECIAL_TOKEN, line, pos=start)):
            stop = special_token.end()
            normalized = line[start:stop]
        else:
            stop = next((index for index in range(start + 1, len(line)) if not is_combining(line[index])), len(line))
            normalized = normalize_cluster(line[start:stop], lower_case, normalization_form)
        for index, character in enumerate(normalized, start):
            span = (index, index + 1) if normalized == line[start:stop] else (start, stop)
            byte_span = [len(line[:boundary].encode()) for boundary in span]
            is_control = unicodedata.category(character) in ("Cc", "Cf")
            yield " " if is_control else character, *byte_span
        start = stop


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    "lower_case, normalization_form", [(True, "none"), *((False, member.value) for member in text.NormalizeForm)]
)
def test_tokens_and_spans_match_reference_implementation(lower_case, normalization_form, seed):
    keep_whitespace = seed % 2 == 1
    tokenizer = text.BasicTokenizer(lower_case, keep_whitespace, normalization_form, with_offsets=True)
    for line in generate_texts(seed, 150):
        characters = list(iter_normalized_characters(line, lower_case, normalization_form))
        normalized = "".join(character for character, _, _ in characters)
        punctuation = "".join(character for character in normalized if unicodedata.category(character)[0] == "P")
        isolated = regex.escape(punctuation + string.punctuation) + IDEOGRAPHS
        pattern = rf"{SPECIAL_TOKEN}|\[unused\d+\]|(\p{{White_Space}}+)|[{isolated}]|[^{isolated}\p{{White_Space}}]+"
        expected = [
            (match[0], characters[match.start()][1], characters[match.end() - 1][2])
            for match in regex.finditer(pattern, normalized)
            if keep_whitespace or not match[1]
        ]
        assert get_spans(tokenizer(line)) == expected


def test_offsets_refer_to_original_text():
    actual = text.BasicTokenizer(True, with_offsets=True)("[CLS] ﬁE\u0301…[SEP][unused0]")
    assert get_spans(actual) == [
        ("[CLS]", 0, 5),
        ("fie", 6, 12),
        *[(".", 12, 15)] * 3,
        ("[SEP]", 15, 20),
        ("[unused0]", 20, 29),
    ]
    assert text.BasicTokenizer(True, preserve_unused_token=False)("[CLS]") == ["[", "cls", "]"]
