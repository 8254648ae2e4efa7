"""Named corpora that are CSV files or lines of text. They are indexed when opened, and read from disk on demand."""

from collections.abc import Container, Sequence
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from ...core.arrays import IndexArray, as_read_only
from ...core.schema import INTEGER_FIELD, TEXT_FIELD
from ...execution.indexed.reader import ReadContext
from ...execution.indexed.scan import scan
from ...execution.indexed.text_table import IndexedTextReader
from ...formats.text.delimited import DelimitedFormat
from ...formats.text.dialect import Dialect
from ...formats.text.lines import LineFormat, RecordFormat
from ...formats.text.text_file import TextFile
from ...pipeline.facades import get_reader
from ...storage.paths import PathLike
from ..base.corpus import Corpus, DirectorySource, resolve_splits
from ..base.file_readers import LineReader
from ..base.source import Source


class _TextTableSource(DirectorySource, Source):
    _file_name_template: ClassVar[str] = "{}.csv"  # formatted with the split
    _splits: ClassVar[Sequence[str]] = ("test", "train")  # in the order of the usage "all"
    _columns_in_file: ClassVar[tuple[str, ...]] = ("text",)  # if there are several, the first is the label

    def __init_subclass__(cls) -> None:
        directories = " or ".join(f"{name}/" for name in cls.directory_names)
        file_names = ", ".join(map(cls._file_name_template.format, cls._splits))
        cls.layout = f"{directories} with {file_names}"
        cls.label_column = cls._columns_in_file[0] if len(cls._columns_in_file) > 1 else None

    def __init__(self, dataset_dir: PathLike, usage: str | None = "train") -> None:
        other_splits = [split for split in self._splits if split != "train"]
        splits = resolve_splits(usage, ["train", *other_splits], self._splits)
        self._find_root(dataset_dir)
        files = [TextFile.from_path(self._require_path(self._file_name_template.format(split))) for split in splits]
        schema = {name: INTEGER_FIELD if name == self.label_column else TEXT_FIELD for name in self._columns_in_file}
        self._text_reader = IndexedTextReader(files, self._create_record_format(), schema, type(self).__name__)
        self._fields = schema
        self.files = self._text_reader.files
        self._set_repr_arguments(usage=usage)

    def _create_record_format(self) -> RecordFormat:
        if not self.label_column:
            return LineFormat()
        text_defaults = [""] * (len(self._columns_in_file) - 1)
        return DelimitedFormat(Dialect(), self._columns_in_file, defaults=(int, *text_defaults), header=None)

    def __len__(self) -> int:
        return len(self._text_reader)

    def _read_columns(self, indices: IndexArray, column_names: Container[str]) -> dict[str, Any]:
        return self._text_reader.read_columns(indices, column_names, ReadContext())

    def locate(self, row: int) -> str:
        return self._text_reader.locate(row)

    def _supports_read_ahead(self) -> bool:
        return True

    def _count_rows_per_file(self) -> IndexArray:
        return self._text_reader.count_rows_per_file()

    @cached_property
    def targets(self) -> IndexArray:
        name = self.label_column
        if name is None:
            return super().targets
        batches = scan(get_reader(self), frozenset([name]))
        labels_by_batch = [np.asarray(batch[name].get_values()) for batch, _ in batches]
        return as_read_only(np.concatenate(labels_by_batch))


class AGNewsDataset(_TextTableSource):
    """News. Columns: `index` (the class, 1 to 4), `title`, `description`. `usage` is `train`, `test` or `all`.

    Example:
        >>> AGNewsDataset("data/ag_news_csv").schema
        {'index': int64, 'title': str, 'description': str}
    """

    directory_names = ("ag_news_csv",)
    _columns_in_file = ("index", "title", "description")


class AmazonReviewDataset(_TextTableSource):
    """Reviews. Columns: `label` (from 1), `title`, `content`. `usage` is `train`, `test` or `all`.

    Example:
        >>> list(AmazonReviewDataset("data/amazon_review_polarity_csv")[0])
        ['label', 'title', 'content']
    """

    directory_names = ("amazon_review_polarity_csv", "amazon_review_full_csv")
    _columns_in_file = ("label", "title", "content")


class DBpediaDataset(_TextTableSource):
    """Abstracts. Columns: `class` (from 1), `title`, `content`. `usage` is `train`, `test` or `all`.

    Example:
        >>> list(DBpediaDataset("data/dbpedia_csv")[0])
        ['class', 'title', 'content']
    """

    directory_names = ("dbpedia_csv",)
    _columns_in_file = ("class", "title", "content")


class YahooAnswersDataset(_TextTableSource):
    """Questions. Columns: `class` (from 1), `title`, `content`, `answer`. `usage` is `train`, `test` or `all`.

    Example:
        >>> list(YahooAnswersDataset("data/yahoo_answers_csv")[0])
        ['class', 'title', 'content', 'answer']
    """

    directory_names = ("yahoo_answers_csv",)
    _columns_in_file = ("class", "title", "content", "answer")


class SogouNewsDataset(_TextTableSource):
    """News in pinyin. Columns: `index` (the class, from 1), `title`, `content`. `usage` is `train`, `test` or `all`.

    Example:
        >>> list(SogouNewsDataset("data/sogou_news_csv")[0])
        ['index', 'title', 'content']
    """

    directory_names = ("sogou_news_csv",)
    _columns_in_file = ("index", "title", "content")
    _splits = ("train", "test")


class YelpReviewDataset(_TextTableSource):
    """Reviews. Columns: `label` (from 1), `text`. `usage` is `train`, `test` or `all`.

    Example:
        >>> list(YelpReviewDataset("data/yelp_review_polarity_csv")[0])
        ['label', 'text']
    """

    directory_names = ("yelp_review_polarity_csv", "yelp_review_full_csv")
    _columns_in_file = ("label", "text")
    _splits = ("train", "test")


class PennTreebankDataset(_TextTableSource):
    """A row for each line that is not empty, in the column `text`. `usage` is `train`, `valid`, `test` or `all`.

    Example:
        >>> PennTreebankDataset("data/PennTreebank", "valid").schema
        {'text': str}
    """

    directory_names = ("PennTreebank", "simple-examples/data")
    _file_name_template = "ptb.{}.txt"
    _splits = ("test", "train", "valid")


class WikiTextDataset(_TextTableSource):
    """A row for each line that is not empty, in the column `text`; a line of one space is a row. `usage` is `train`,
    `valid`, `test` or `all`.

    Example:
        >>> WikiTextDataset("data/wikitext-2").schema
        {'text': str}
    """

    directory_names = ("wikitext-2", "wikitext-103")
    _file_name_template = "wiki.{}.tokens"
    _splits = ("test", "train", "valid")


class EnWik9Dataset(Corpus):
    """A row for each line, empty ones too, in the column `text`.

    Example:
        >>> EnWik9Dataset("data/EnWik9").schema
        {'text': str}
    """

    layout = "EnWik9/ with the file enwik9, unpacked"
    directory_names = ("EnWik9",)

    def __init__(self, dataset_dir: PathLike) -> None:
        self._find_root(dataset_dir)
        self._define_columns({"text": LineReader(TextFile.from_path(self._require_path("enwik9")))})
