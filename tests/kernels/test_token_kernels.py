"""Fuzzing of the tokenizing, lookup and padding kernels against plain Python, with bounds checks on."""

import itertools
import random

import numba
import numpy as np
import pytest
import torch

from torch_minddata import text
from torch_minddata.columns.lists import ListColumn
from torch_minddata.columns.padding import Padder
from torch_minddata.columns.ragged import RaggedColumn
from torch_minddata.execution.indexed.padded_column import PaddedRaggedColumn
from torch_minddata.kernels.cpu import characters, joining, padding, vocabulary
from torch_minddata.kernels.cpu.compiler import _Kernel
from torch_minddata.text.characters import DROPPED, ISOLATED, WORD, TextBatch
from torch_minddata.text.string_arrays import StringArray, encode_utf8
from torch_minddata.text.word_table import WordTable

# It has the first and last code point of each UTF-8 length, and a surrogate.
ALPHABET = "ab#\0\n\x7f\x80\u07ff\u0800\ud800\uffff\U00010000\U0010ffff"


@pytest.fixture(scope="module", autouse=True)
def enable_bounds_checks():
    """Compile each kernel and subroutine again. Under `BOUNDSCHECK`, `kernel` neither reads nor writes the cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(numba.config, "BOUNDSCHECK", 1)
        for module in (characters, joining, padding, vocabulary):
            for name, value in list(vars(module).items()):
                if isinstance(value, _Kernel):
                    patch.setattr(module, name, _Kernel(value.__wrapped__, value._argument_types, {}))
                elif numba.extending.is_jitted(value):
                    patch.setattr(module, name, numba.njit(value.py_func))
        yield


def generate_strings(rng, count, max_length, alphabet=ALPHABET):
    return ["".join(rng.choices(alphabet, k=rng.randint(0, max_length))) for _ in range(count)]


def test_bounds_checks_are_on():
    with pytest.raises(IndexError):
        joining.join_spans(np.zeros(2, np.uint8)[:1], np.array([0]), np.array([2]), np.empty(3, np.uint8))


def test_tokens_are_runs_of_equal_class():
    rng = random.Random(0)
    for _ in range(300):
        class_of = {character: rng.choice([DROPPED, ISOLATED, WORD, WORD + 1]) for character in ALPHABET}
        texts = generate_strings(rng, rng.randrange(4), 8)
        expected = [[] for _ in texts]
        for tokens, line in zip(expected, texts, strict=True):
            for character_class, run in itertools.groupby(line, class_of.get):
                run_text = "".join(run)
                if character_class != DROPPED:
                    tokens += list(run_text) if character_class == ISOLATED else [run_text]
        batch = TextBatch.from_texts(texts)
        tokens, counts = batch.split_by_class(np.array(list(map(class_of.get, batch.text)), np.uint32))
        assert tokens.data == encode_utf8(batch.text)
        assert tokens.tolist() == list(itertools.chain(*expected))
        assert counts.tolist() == list(map(len, expected))


def test_normalization_replaces_clusters_at_any_position():
    replacements = {"A": "a", "ß": "ss", "\xad": "", "e\u0301": "e", "\U0010ffff": "\U0010ffff"}
    tokenizer = text.BasicTokenizer(lower_case=True)
    rows = [row for length in range(4) for row in itertools.product(replacements, repeat=length)]
    expected = ["".join(map(replacements.get, row)).split() for row in rows]
    assert [tokenizer("".join(row)) for row in rows] == tokenizer.apply(list(map("".join, rows))) == expected


@pytest.mark.parametrize("alphabet", ["a\0", ALPHABET], ids=["binary", "unicode"])
def test_hash_table_equals_a_dict(alphabet):
    rng = random.Random(1)
    for word_count in [*range(8), 3000]:
        # The long words differ only after the 16 bytes that are compared at once.
        words = [rng.choice(["", "x" * 15, "x" * 24]) + word for word in generate_strings(rng, 6000, 11, alphabet)]
        word_to_id = {word: rng.getrandbits(63) for word in words[:word_count]}
        actual = WordTable(word_to_id).find_ids(StringArray.from_strings(words))
        assert actual.tolist() == [word_to_id.get(word, -1) for word in words]


def split_word(word, vocab, suffix_indicator):
    """Return the subwords by greedy longest match, or None."""
    subwords = []
    while word:
        prefix = suffix_indicator if subwords else ""
        length = max((size for size in range(1, len(word) + 1) if prefix + word[:size] in vocab), default=0)
        if not length:
            return None
        subwords.append(prefix + word[:length])
        word = word[length:]
    return subwords


def test_subwords_and_their_ids_equal_greedy_longest_match():
    rng = random.Random(2)
    for _ in range(300):
        alphabet = rng.sample(ALPHABET, 3)
        suffix_indicator = rng.choice(["##", "", "\u0800"])
        unknown_token = rng.choice(["[UNK]", "?", ""])
        max_bytes = rng.choice([0, 6, 100, 1 << 70])
        stems = [*alphabet, *generate_strings(rng, 8, 3, alphabet), *generate_strings(rng, 4, 12, alphabet)]
        candidates = [prefix + stem for stem in stems for prefix in ("", suffix_indicator)]
        vocab = text.Vocab.from_list(dict.fromkeys(["[UNK]", *rng.sample(candidates, 20)]))
        words = ["".join(rng.choices(stems, k=rng.randrange(4))) for _ in range(rng.randrange(12))]
        expected = ["b"]
        for word in words:
            subwords = split_word(word, vocab, suffix_indicator) if len(encode_utf8(word)) <= max_bytes else None
            expected += [unknown_token or word] if subwords is None else subwords

        tokenizer = text.WordpieceTokenizer(vocab, suffix_indicator, max_bytes, unknown_token)
        columns = tokenizer.map_columns("words", [ListColumn([words])])
        columns = text.AddToken("b").map_columns("words", columns)
        (ids,) = text.Lookup(vocab, "[UNK]").map_columns("words", columns)
        assert columns[0].get_values() == [expected]
        assert ids.elements.tolist() == [vocab.vocab().get(subword, 0) for subword in expected]


@pytest.mark.parametrize("dtype", ["bool", "int8", "float16", "int32", "complex128"])
def test_padding_equals_pad_sequence(dtype):
    rng = np.random.default_rng(3)
    for _ in range(40):
        shapes = rng.integers(rng.choice([1, 3, 70]), size=(rng.integers(1, 6), 1))
        column = RaggedColumn(rng.integers(100, size=2 * shapes.sum()).astype(dtype)[::2], shapes)
        actual = PaddedRaggedColumn(column, Padder(1, None, (0,))).to_batch("x")
        assert torch.equal(actual, torch.nn.utils.rnn.pad_sequence(column.get_values(), True, 1))


@pytest.mark.parametrize("sizes", [[-1, 1], [4, 0], [3, 3]])
def test_padding_rejects_sizes_that_exceed_its_arrays(sizes):
    with pytest.raises(ValueError, match="sizes has a row that exceeds data or output"):
        padding.copy_ragged_rows(np.zeros(5, np.uint8), np.array(sizes), 1, np.zeros((2, 3), np.uint8))
