"""Corpora of sentences in which each word has two tags."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import ClassVar

from ...core.errors import DataError
from ...formats.text.lines import read_all_lines
from ...storage.paths import PathLike
from ..base.column_readers import TextListReader
from ..base.corpus import Corpus, resolve_splits


class _TaggedCorpus(Corpus):
    _file_names_by_split: ClassVar[Mapping[str, str]]  # in the order of the usage "all"
    _separator: ClassVar[re.Pattern[str]]
    _tag_column_names: ClassVar[tuple[str, ...]]

    def __init__(self, dataset_dir: PathLike, usage: str | None = "train") -> None:
        all_splits = list(self._file_names_by_split)
        other_splits = [split for split in all_splits if split != "train"]
        splits = resolve_splits(usage, ["train", *other_splits], all_splits)
        self._find_root(dataset_dir)
        paths = [self._require_path(self._file_names_by_split[split]) for split in splits]
        sentences = [sentence for path in paths for sentence in self._iter_sentences(path)]
        readers = {
            name: TextListReader([[fields[field_index] for fields in sentence] for sentence in sentences])
            for field_index, name in enumerate(("word", *self._tag_column_names))
        }
        self._define_columns(readers, paths, usage=usage)

    def _iter_sentences(self, path: Path) -> Iterator[list[list[str]]]:
        """Yield each sentence as a list of the fields of its words. A blank line ends a sentence."""
        sentence: list[list[str]] = []
        for line_number, line in enumerate([*read_all_lines(path), ""], 1):
            if line.strip(" \t"):
                fields = self._separator.split(line.strip(" "))
                if len(fields) < 3:
                    raise DataError(f"{path}, line {line_number}: expected a word and two tags, not {line!r:.80}")
                sentence.append(fields)
            elif sentence:
                yield sentence
                sentence = []


class CoNLL2000Dataset(_TaggedCorpus):
    """A row for each sentence, with the lists `word`, `pos_tag` and `chunk_tag`. `usage` is `train`, `test` or `all`.

    Example:
        >>> CoNLL2000Dataset("data/CoNLL2000").schema["pos_tag"]
        str<*>
    """

    layout = "CoNLL2000/ with train.txt and test.txt, unpacked"
    directory_names = ("CoNLL2000",)
    _file_names_by_split: ClassVar[Mapping[str, str]] = {"test": "test.txt", "train": "train.txt"}
    _separator = re.compile(" +")
    _tag_column_names = ("pos_tag", "chunk_tag")


class UDPOSDataset(_TaggedCorpus):
    """A row for each sentence, with the lists `word`, `universal` and `stanford`. `usage` is `train`, `valid`, `test`
    or `all`.

    Example:
        >>> list(UDPOSDataset("data/en-ud-v2", "valid")[0])
        ['word', 'universal', 'stanford']
    """

    layout = "en-ud-v2/ with en-ud-tag.v2.{train,dev,test}.txt"
    directory_names = ("en-ud-v2",)
    _file_names_by_split: ClassVar[Mapping[str, str]] = {
        "valid": "en-ud-tag.v2.dev.txt",
        "test": "en-ud-tag.v2.test.txt",
        "train": "en-ud-tag.v2.train.txt",
    }
    _separator = re.compile("\t")
    _tag_column_names = ("universal", "stanford")
