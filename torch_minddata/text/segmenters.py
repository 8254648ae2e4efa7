"""Tokenizers that depend on optional libraries."""

import enum
import itertools
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch

from ..columns.base import Column
from ..columns.lists import ListColumn
from ..columns.ragged import RaggedColumn
from ..core.arguments import validate_enum, validate_integer, validate_string
from ..core.errors import DataError
from ..core.extras import import_extra
from ..core.process import get_num_parallel_workers
from ..core.schema import Field
from ..core.shape import TensorShape
from ..formats.text.lines import read_nonblank_lines
from ..pipeline.transform import ColumnTransform
from ..storage.paths import PathLike, get_local_path, require_path, to_absolute_path
from .flattening import get_texts
from .string_arrays import get_lengths
from .tokenizers import RowByRowTokenizer

_MIN_THREADED_ROWS = 64  # SentencePiece starts new threads for each batch

type DictionaryEntry = tuple[str, int | None]  # a word and its frequency


class JiebaMode(enum.Enum):
    """Segment by dictionary (`MP`), by hidden Markov model (`HMM`), or by dictionary and then by model (`MIX`).

    Example:
        >>> JiebaMode("mp") is JiebaMode.MP
        True
    """

    MIX = "mix"
    MP = "mp"
    HMM = "hmm"


class JiebaTokenizer(RowByRowTokenizer):
    """Split Chinese text into words, with jieba-rs. It needs the extra `jieba`.

    Args:
        hmm_path: Must be None: only jieba's built-in model is supported.
        mp_path: A dictionary of lines `word frequency tag`, which replaces the built-in dictionary.

    Example:
        >>> JiebaTokenizer()("今天天气很好")
        ['今天天气', '很', '好']
    """

    def __init__(
        self,
        hmm_path: None = None,
        mp_path: PathLike | None = None,
        mode: JiebaMode | str = JiebaMode.MIX,
        with_offsets: bool = False,
    ) -> None:
        import_extra("rjieba", "jieba")
        if hmm_path is not None:
            raise ValueError("hmm_path must be None: only jieba's built-in model is supported")
        self.mode = validate_enum("mode", mode, JiebaMode)
        self._replaces_dictionary = mp_path is not None
        self._entries = [] if mp_path is None else _read_dictionary("mp_path", mp_path)
        super().__init__(with_offsets)

    def add_word(self, word: str, freq: int | None = None) -> JiebaTokenizer:
        """Add `word`, by default with a frequency that prevents its splitting. Running workers are not updated."""
        return self.add_dict({word: freq})

    def add_dict(self, user_dict: Mapping[str, int | None] | PathLike) -> JiebaTokenizer:
        """Add the words of a mapping from words to frequencies, or of a file of lines `word [frequency]`."""
        if isinstance(user_dict, Mapping):
            entries = [
                (validate_string("a word", word), None if frequency is None else validate_integer("freq", frequency, 0))
                for word, frequency in user_dict.items()
            ]
        else:
            entries = _read_dictionary("user_dict", user_dict)
        if "_jieba" in vars(self):
            self._add_entries(self._jieba, entries)
        self._entries = self._entries + entries
        return self

    @cached_property
    def _jieba(self) -> Any:
        jieba_class = import_extra("rjieba", "jieba").Jieba
        jieba = jieba_class.empty() if self._replaces_dictionary or self.mode is JiebaMode.HMM else jieba_class()
        self._add_entries(jieba, self._entries)
        return jieba

    def _add_entries(self, jieba: Any, entries: list[DictionaryEntry]) -> None:
        if self.mode is JiebaMode.HMM:
            return
        for word, frequency in entries:
            jieba.add_word(word, frequency, None)

    def _split_text(self, text: str) -> list[str]:
        return self._jieba.cut(text, self.mode is not JiebaMode.MP)

    def _find_boundaries(self, text: str) -> list[int]:
        offsets = itertools.accumulate(map(len, self._split_text(text)), initial=0)
        return list(itertools.chain.from_iterable(itertools.pairwise(offsets)))

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_jieba"}


def _read_dictionary(parameter_name: str, file_path: PathLike) -> list[DictionaryEntry]:
    path = require_path(to_absolute_path(parameter_name, file_path), "lines of `word [frequency] [tag]`")
    entries = []
    for line_number, line in read_nonblank_lines(path):
        word, *fields = line.split()
        frequency = None
        if fields and fields[0].isdecimal():
            frequency = int(fields.pop(0))
        if len(fields) > 1 or not all(tag.isascii() and tag.isalpha() for tag in fields):
            raise DataError(f"{path}, line {line_number}: expected `word [frequency] [tag]`, not {line!r:.60}")
        entries.append((word, frequency))
    return entries


class SPieceTokenizerOutType(enum.Enum):
    """Whether `SentencePieceTokenizer` returns subword tokens or their ids.

    Example:
        >>> SPieceTokenizerOutType("int") is SPieceTokenizerOutType.INT
        True
    """

    STRING = "string"
    INT = "int"


class SentencePieceTokenizer(ColumnTransform):
    """Split text with a SentencePiece model. It needs the extra `sentencepiece`.

    Args:
        mode: The path of the model file.
        out_type: `"string"` for the subword tokens, or `"int"` for their ids.

    Example:
        >>> import sentencepiece
        >>> sentencepiece.SentencePieceTrainer.train(
        ...     sentence_iterator=iter(["to be or not to be"]), model_prefix="tiny", model_type="word", vocab_size=7
        ... )
        >>> SentencePieceTokenizer("tiny.model")("not to be")
        ['▁not', '▁to', '▁be']
    """

    def __init__(self, mode: PathLike, out_type: SPieceTokenizerOutType | str = SPieceTokenizerOutType.STRING) -> None:
        sentencepiece = import_extra("sentencepiece", "sentencepiece")
        path = require_path(to_absolute_path("mode", mode), "a SentencePiece model, such as spiece.model")
        self.mode = str(path)
        self.out_type = validate_enum("out_type", out_type, SPieceTokenizerOutType)
        try:
            self._processor = sentencepiece.SentencePieceProcessor(model_file=get_local_path(path))
        except (RuntimeError, OSError) as error:
            raise DataError(f"{path}: not a SentencePiece model ({error})") from None

    def infer_fields(self, fields: Sequence[Field]) -> list[Field]:
        return [Field(torch.int32 if self.out_type is SPieceTokenizerOutType.INT else str, TensorShape([None]))]

    def _transform_column(self, column: Column) -> Column:
        output_type = int if self.out_type is SPieceTokenizerOutType.INT else str
        texts = get_texts(self.name, column)
        thread_count = get_num_parallel_workers()
        if len(texts) < _MIN_THREADED_ROWS or thread_count == 1:
            rows = [self._processor.encode(text, out_type=output_type) for text in texts]
        else:
            rows = self._processor.encode(list(texts), out_type=output_type, num_threads=thread_count)
        if output_type is str:
            return ListColumn(rows)
        ids = np.array(list(itertools.chain.from_iterable(rows)), np.int32)
        return RaggedColumn(ids, get_lengths(rows)[:, None])
