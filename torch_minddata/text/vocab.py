"""A vocabulary, which maps words to ids."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from types import MappingProxyType
from typing import Any

from ..columns.inference import infer_field
from ..core.arguments import validate_integer, validate_string
from ..core.errors import DataError
from ..core.schema import Schema
from ..execution.indexed.projection import ProjectReader
from ..execution.indexed.reader import ALL_COLUMNS, RowLocator
from ..execution.indexed.scan import scan
from ..formats.text.lines import read_all_lines
from ..pipeline.dataset import ColumnNamesLike, Operations
from ..storage.files import read_file
from ..storage.paths import PathLike, require_path, to_absolute_path, write_text_atomically
from .flattening import flatten_tokens
from .word_table import WordTable

FORMAT_VERSION = 1
_FORMAT_KEY = "torch_minddata_vocab"
_MAX_ID = (1 << 63) - 1


class Vocab:
    """A mapping from words to ids, which supports `len`, `in` and `vocab[word]`.

    Create one with `from_list`, `from_dict`, `from_file`, `from_dataset` or `load`.

    Example:
        >>> vocab = Vocab.from_list(["the", "end"], special_tokens=["<pad>", "<unk>"])
        >>> len(vocab), vocab["the"], vocab.tokens_to_ids(["end", "of"]), vocab.ids_to_tokens(1)
        (4, 2, [3, -1], '<unk>')
    """

    # The ids of the lines of a file whose word occurs again later. No word maps to them, but each decodes to its word.
    _shadowed_words: Mapping[int, str] = MappingProxyType({})

    def __init__(self, word_dict: Mapping[str, int]) -> None:
        if not isinstance(word_dict, Mapping):
            raise TypeError(f"word_dict must map words to ids, not {word_dict!r:.60}; use Vocab.from_list for a list")
        self._ids = dict(word_dict)
        has_valid_words = set(map(type, self._ids)) == {str}
        has_valid_ids = all(type(word_id) is int and 0 <= word_id <= _MAX_ID for word_id in self._ids.values())
        if not (has_valid_words and has_valid_ids):
            self._ids = {
                str(validate_string("a word", word)): validate_integer(f"the id of {word!r}", word_id, 0, _MAX_ID)
                for word, word_id in word_dict.items()
            }

    @classmethod
    def from_dict(cls, word_dict: Mapping[str, int]) -> Vocab:
        """Use the ids in `word_dict`, which need not be consecutive."""
        return cls(word_dict)

    @classmethod
    def from_list(
        cls, word_list: Iterable[str], special_tokens: Iterable[str] | None = None, special_first: bool = True
    ) -> Vocab:
        """Assign ids from 0 in the order of `word_list`, with `special_tokens` before or after the words."""
        words = _validate_word_list("word_list", word_list)
        _check_unique_words(words)
        return cls._from_words(words, special_tokens, special_first, lambda index: f"word_list[{index}]")

    @classmethod
    def from_file(
        cls,
        file_path: PathLike,
        delimiter: str = "",
        vocab_size: int | None = None,
        special_tokens: Iterable[str] | None = None,
        special_first: bool = True,
        *,
        encoding: str = "utf-8",
    ) -> Vocab:
        """Read one word per line, untrimmed, and at most `vocab_size` words.

        A word ends at the first occurrence of any character in `delimiter`. Each line takes an id and counts in `len`.
        A repeated word maps to the id of its last line, as in BERT's and Hugging Face's tokenizers.
        """
        path = require_path(to_absolute_path("file_path", file_path), "a text file with one word on each line")
        words = read_all_lines(path, encoding)
        while words and not words[-1]:
            words.pop()
        if not words:
            raise DataError(f"{path}: the file has no words")
        if words[0].startswith(f'{{"{_FORMAT_KEY}"'):
            raise DataError(f"{path} was written by Vocab.save; read it with Vocab.load")
        if vocab_size is not None:
            words = words[: validate_integer("vocab_size", vocab_size, 1)]
        if validate_string("delimiter", delimiter):
            trailing_fields = re.compile(f"[{re.escape(delimiter)}].*", re.DOTALL)
            words = [trailing_fields.sub("", line) for line in words]
        if len(words) > 1 and all(word.endswith(" ") for word in words):
            raise DataError(f'{path}: every word ends in a space, so no token would match; pass delimiter=" "')
        return cls._from_words(words, special_tokens, special_first, lambda index: f"{path}, line {index + 1}")

    @classmethod
    def from_dataset(
        cls,
        dataset: Operations,
        columns: ColumnNamesLike | None = None,
        freq_range: tuple[int | None, int | None] | None = None,
        top_k: int | None = None,
        special_tokens: Iterable[str] | None = None,
        special_first: bool = True,
    ) -> Vocab:
        """Collect the strings in `columns` over all rows, the most frequent first. Tokenize the dataset beforehand.

        `columns` defaults to all text columns. `freq_range` has inclusive bounds on the count of a word, and `top_k`
        limits the number of words.
        """
        min_count, max_count = _validate_frequency_range(freq_range)
        if top_k is not None:
            top_k = validate_integer("top_k", top_k, 1)
        special_tokens = _validate_word_list("special_tokens", special_tokens or ())
        word_counts = _count_words(dataset, columns)
        words = [
            word
            for word, count in word_counts.items()
            if count >= min_count and (max_count is None or count <= max_count)
        ]
        if not words:
            raise ValueError(f"none of the dataset's {len(word_counts)} words has a count in freq_range={freq_range}")
        if duplicates := set(special_tokens).intersection(words):
            raise ValueError(
                f"the special token {min(duplicates)!r} is also a word of the dataset; remove it from special_tokens"
            )
        words.sort(key=lambda word: (-word_counts[word], word))
        return cls.from_list(words[:top_k], special_tokens, special_first)

    @classmethod
    def _from_words(
        cls, words: list[str], special_tokens: Any, special_first: bool, locate_word: Callable[[int], str]
    ) -> Vocab:
        """Assign consecutive ids. `locate_word` describes an index into `words` for an error message."""
        special_tokens = _validate_word_list("special_tokens", special_tokens or ())
        _check_special_tokens(special_tokens, words, locate_word)
        all_words = special_tokens + words if special_first else words + special_tokens
        vocab = cls(dict(zip(all_words, range(len(all_words)), strict=True)))
        if len(vocab) < len(all_words):
            vocab._shadowed_words = {word_id: word for word_id, word in enumerate(all_words) if vocab[word] != word_id}
        return vocab

    def save(self, path: PathLike) -> None:
        """Write the vocabulary as JSON, for `Vocab.load`. An existing file is replaced atomically."""
        path = to_absolute_path("path", path)
        content = {_FORMAT_KEY: FORMAT_VERSION, "ids": self._ids}
        if self._shadowed_words:
            content["shadowed"] = list(self._shadowed_words.items())
        write_text_atomically(path, json.dumps(content, ensure_ascii=False))

    @classmethod
    def load(cls, path: PathLike) -> Vocab:
        path = require_path(to_absolute_path("path", path), "a file that Vocab.save wrote")
        try:
            content = json.loads(read_file(path))
            if content[_FORMAT_KEY] == FORMAT_VERSION:
                vocab = cls(content["ids"])
                vocab._shadowed_words = {
                    validate_integer("a shadowed id", word_id, 0, _MAX_ID): validate_string("a word", word)
                    for word_id, word in content.get("shadowed", ())
                }
                return vocab
        except (ValueError, TypeError, KeyError) as error:
            hint = "use Vocab.from_file for a list of words"
            raise DataError(f"{path} is not a complete file written by Vocab.save ({error!r:.100}); {hint}") from None
        raise DataError(f"{path} has format {content[_FORMAT_KEY]!r}; this release reads {FORMAT_VERSION}")

    def vocab(self) -> dict[str, int]:
        """Return a copy of the dict from words to ids."""
        return dict(self._ids)

    def tokens_to_ids(self, tokens: Any) -> Any:
        """Return the id of a word, or a list of ids for a list. An unknown word gives -1."""
        tokens = tokens.tolist() if hasattr(tokens, "tolist") else tokens
        if isinstance(tokens, (list, tuple)):
            return list(map(self.tokens_to_ids, tokens))
        return self._ids.get(validate_string("a token", tokens), -1)

    def ids_to_tokens(self, ids: Any) -> Any:
        """Return the word of an id, or a list of words for a list or a tensor. An unknown id gives `""`."""
        ids = ids.tolist() if hasattr(ids, "tolist") else ids
        if isinstance(ids, (list, tuple)):
            return list(map(self.ids_to_tokens, ids))
        return self._id_to_word.get(validate_integer("an id", ids, 0), "")

    @cached_property
    def _id_to_word(self) -> dict[int, str]:
        id_to_word = {word_id: word for word, word_id in reversed(self._ids.items())}
        id_to_word.update(self._shadowed_words)
        return id_to_word

    @cached_property
    def _table(self) -> WordTable:
        return WordTable(self._ids)

    def __len__(self) -> int:
        return len(self._ids) + len(self._shadowed_words)

    def __iter__(self) -> Iterator[str]:
        if self._shadowed_words:
            return (word for _, word in sorted(self._id_to_word.items()))
        return iter(self._ids)

    def __contains__(self, word: object) -> bool:
        return word in self._ids

    def __getitem__(self, word: str) -> int:
        return self._ids[word]

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Vocab):
            return NotImplemented
        return self._ids == other._ids and self._shadowed_words == other._shadowed_words

    def __getstate__(self) -> dict[str, Any]:
        return {"_ids": self._ids, "_shadowed_words": dict(self._shadowed_words)}

    def __repr__(self) -> str:
        return f"<Vocab of {len(self):,} words>"


def validate_vocab(vocab: Any) -> Vocab:
    if not isinstance(vocab, Vocab):
        raise TypeError(f"vocab must be a tmd.text.Vocab, such as Vocab.from_list(words), not {vocab!r:.60}")
    return vocab


def _validate_word_list(parameter_name: str, words: Any) -> list[str]:
    if isinstance(words, (str, set, frozenset)) or not isinstance(words, Iterable):  # a set's order differs by rank
        raise TypeError(f"{parameter_name} must be a list of words, not {words!r:.60}")
    return [validate_string(f"a word in {parameter_name}", word) for word in words]


def _validate_frequency_range(freq_range: Any) -> tuple[int, int | None]:
    if freq_range is not None and (not isinstance(freq_range, Sequence) or len(freq_range) != 2):
        raise TypeError(f"freq_range must be a pair (low, high), either of which may be None, not {freq_range!r}")
    low, high = freq_range or (None, None)
    min_count = 0 if low is None else validate_integer("the lower bound of freq_range", low, 0)
    max_count = None if high is None else validate_integer("the upper bound of freq_range", high, min_count)
    return min_count, max_count


def _check_unique_words(words: list[str]) -> None:
    first_indices: dict[str, int] = {}
    for index, word in enumerate(words):
        first_index = first_indices.setdefault(word, index)
        if first_index != index:
            raise DataError(f"word_list[{index}]: {word!r} is a duplicate of word_list[{first_index}]")


def _check_special_tokens(special_tokens: list[str], words: list[str], locate_word: Callable[[int], str]) -> None:
    unique_tokens = set(special_tokens)
    if len(unique_tokens) < len(special_tokens):
        raise ValueError(f"special_tokens has a duplicate: {special_tokens}")
    if duplicates := unique_tokens.intersection(words):
        index = min(map(words.index, duplicates))
        raise DataError(f"{locate_word(index)}: {words[index]!r} is a duplicate of a special token")


def _count_words(dataset: Operations, column_names: ColumnNamesLike | None) -> Counter[str]:
    if not isinstance(dataset, Operations):
        raise TypeError(f"dataset must be a torch_minddata dataset or stream, not {type(dataset).__name__}")
    reader = dataset._tmd_get_all_rows("Vocab.from_dataset")
    reader.require_all_rows("Vocab.from_dataset")
    if column_names is None and (schema := reader.get_known_schema()):
        column_names = _find_text_columns(schema)
    if column_names is not None:
        reader = ProjectReader(reader, column_names)
    reader = reader.to_sequential()
    text_columns = None if column_names is None else reader.known_column_names
    word_counts: Counter[str] = Counter()
    for batch, indices in scan(reader, ALL_COLUMNS):
        if len(indices) == 0:
            continue
        if text_columns is None:
            first_row = batch.take_rows(slice(1))
            fields = {name: infer_field(name, column, fixed_shape=False) for name, column in first_row.items()}
            text_columns = _find_text_columns(fields)
        with RowLocator(reader, indices):
            for name in text_columns:
                word_counts.update(flatten_tokens("Vocab.from_dataset", batch[name]).elements.tolist())
    return word_counts


def _find_text_columns(schema: Schema) -> tuple[str, ...]:
    # An empty list has the dtype `object`, and may be a row without tokens.
    names = tuple(name for name, (dtype, shape) in schema.items() if dtype is str or (dtype is object and shape.rank))
    if not names:
        raise ValueError(f"the dataset has no text column: {schema}")
    return names
