"""BERT's basic tokenizer, which splits text into words."""

import re
import string
import unicodedata
from collections.abc import Callable

from ..columns.base import Column
from ..core.arguments import validate_enum
from ..core.arrays import IndexArray
from .characters import DROPPED, ISOLATED, SPACE, WHITESPACE, WORD, CharacterTable, TextBatch
from .clusters import normalize_batch
from .flattening import get_texts
from .normalizing import NormalizeForm
from .string_arrays import StringArray
from .tokenizers import TokenizedBatch, Tokenizer

# Given the starts and stops of tokens in the normalized buffer and the token count of each row, it returns the tokens'
# starts and limits in their source rows. All offsets are in bytes.
type OffsetMapper = Callable[[IndexArray, IndexArray, IndexArray], list[IndexArray]]

_SPECIAL_TOKEN = re.compile(r"\[(?:CLS|SEP|UNK|PAD|MASK)\]")
_PRESERVED_TOKEN = re.compile(rf"{_SPECIAL_TOKEN.pattern}|\[unused\d+\]")
_IDEOGRAPH = re.compile(
    "[\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U0002a6df\U0002a700-\U0002ceaf\U0002f800-\U0002fa1f]"
)


def _classify_character(character: str) -> int:
    if character in WHITESPACE:
        return SPACE
    is_punctuation = character in string.punctuation or unicodedata.category(character)[0] == "P"
    return ISOLATED if is_punctuation or _IDEOGRAPH.match(character) else WORD


_CLASSES_WITH_WHITESPACE = CharacterTable(_classify_character)
_CLASSES_WITHOUT_WHITESPACE = CharacterTable(
    lambda character: DROPPED if character in WHITESPACE else _classify_character(character)
)


class BasicTokenizer(Tokenizer):
    """Normalize, then split at whitespace and around punctuation and ideographs. Offsets refer to the original text.

    Args:
        lower_case: Fold the case and strip accents. `normalization_form` then has no effect.
        keep_whitespace: Make a token of each run of whitespace.
        preserve_unused_token: Do not split `[CLS]`, `[SEP]`, `[UNK]`, `[PAD]`, `[MASK]`, or tokens like `[unused0]`.

    Example:
        >>> BasicTokenizer(lower_case=True)("[CLS] Café, 北京")
        ['[CLS]', 'cafe', ',', '北', '京']
    """

    def __init__(
        self,
        lower_case: bool = False,
        keep_whitespace: bool = False,
        normalization_form: NormalizeForm | str = NormalizeForm.NONE,
        preserve_unused_token: bool = True,
        with_offsets: bool = False,
    ) -> None:
        self.lower_case = lower_case
        self.keep_whitespace = keep_whitespace
        self.normalization_form = validate_enum("normalization_form", normalization_form, NormalizeForm)
        self.preserve_unused_token = preserve_unused_token
        super().__init__(with_offsets)

    def _tokenize_batch(self, column: Column) -> TokenizedBatch:
        words, word_counts, to_source_offsets = self._split_into_words(get_texts(self.name, column))
        return TokenizedBatch(words, word_counts, lambda: to_source_offsets(words.starts, words.stops, word_counts))

    def _split_into_words(self, texts: list[str]) -> tuple[StringArray, IndexArray, OffsetMapper]:
        """Return the normalized words, the word count of each row, and a function that maps offsets to `texts`."""
        source = TextBatch.from_texts(texts)
        preserved_spans = []
        if self.lower_case and self.preserve_unused_token and "[" in source.text:
            preserved_spans = [match.span() for match in _SPECIAL_TOKEN.finditer(source.text)]
        normalization = None if self.lower_case else self.normalization_form
        normalized = normalize_batch(source, normalization, preserved_spans)
        batch = normalized.batch
        words, word_counts = self._extract_tokens(batch)

        def to_source_offsets(starts: IndexArray, stops: IndexArray, token_counts: IndexArray) -> list[IndexArray]:
            spans = normalized.to_source_spans(batch.to_character_indices(starts), batch.to_character_indices(stops))
            return [source.to_row_offsets(source.to_byte_offsets(indices), token_counts) for indices in spans]

        return words, word_counts, to_source_offsets

    def _extract_tokens(self, batch: TextBatch) -> tuple[StringArray, IndexArray]:
        class_table = _CLASSES_WITH_WHITESPACE if self.keep_whitespace else _CLASSES_WITHOUT_WHITESPACE
        classes = class_table(batch.code_points)
        if self.preserve_unused_token and ord("[") in batch.code_points:  # most batches then need no `text`
            for index, match in enumerate(_PRESERVED_TOKEN.finditer(batch.text)):
                # Two classes alternate, so that adjacent preserved tokens are not merged.
                classes[match.start() : match.end()] = WORD + 1 + index % 2
        return batch.split_by_class(classes)
