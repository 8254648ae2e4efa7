"""SST-2: sentences from film reviews, positive or negative, in the format of GLUE."""

from collections.abc import Container
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...core.arrays import IndexArray, as_read_only
from ...core.errors import DataError
from ...core.schema import INTEGER_FIELD, TEXT_FIELD
from ...execution.indexed.reader import RowLocator
from ...formats.text.delimited import DelimitedFormat
from ...formats.text.dialect import Dialect
from ...formats.text.lines import Records
from ...formats.text.text_file import TextFile
from ...storage.download import Archive
from ...storage.paths import PathLike, require_path
from ..base.corpus import DirectorySource, resolve_choice
from ..base.source import Source

_LAYOUT = "SST-2/ with train.tsv, dev.tsv and test.tsv, from GLUE's SST-2.zip"
_ARCHIVE = Archive(
    "https://dl.fbaipublicfiles.com/glue/data/SST-2.zip", "9f81648d4199384278b86e315dac217c", "train.tsv", "SST-2"
)
_DIALECT = Dialect("\t", quoting="none", cr_ends_record=False)
_LABELED_FORMAT = DelimitedFormat(_DIALECT, ("sentence", "label"), ("", int), ("sentence", "label"))
_UNLABELED_FORMAT = DelimitedFormat(_DIALECT, ("index", "sentence"), ("", ""), ("index", "sentence"))


class SST2Dataset(DirectorySource, Source):
    """Columns: `sentence`; and `label`, 0 for negative and 1 for positive, which the test split does not have.

    Args:
        dataset_dir: The directory `SST-2`, or its parent.
        usage: `"train"` (the default), `"dev"` or `"test"`.

    Example:
        >>> data = SST2Dataset("data/SST-2", usage="dev")
        >>> list(data[0]), data.classes
        (['sentence', 'label'], ['negative', 'positive'])
    """

    layout = _LAYOUT
    directory_names = ("SST-2",)

    def __init__(self, dataset_dir: PathLike, usage: str | None = "train", *, download: bool = False) -> None:
        usage = resolve_choice("usage", usage, ("train", "dev", "test"))
        root = self._find_root(dataset_dir, [_ARCHIVE], download)
        self._file = TextFile.from_path(require_path(root / f"{usage}.tsv", _LAYOUT))
        self._has_labels = usage != "test"
        self._repr_arguments = f"{str(root)!r}, usage={usage!r}"
        self.files = [self._file.path]
        self._fields = {"sentence": TEXT_FIELD}
        if self._has_labels:
            self._fields["label"] = INTEGER_FIELD
        base_offset, records = self._load_records()
        self._row_offsets = base_offset + records.starts
        self._row_count = len(records.starts)
        if not self._row_count:
            raise DataError(f"{self._file.path}: there are no rows")
        self._sentences = _decode_sentences(records)
        if self._has_labels:
            self.classes = ["negative", "positive"]
            self.targets = as_read_only(self._parse_labels(records))

    def _load_records(self) -> tuple[int, Records]:
        return self._file.load_records(_LABELED_FORMAT if self._has_labels else _UNLABELED_FORMAT)

    @cached_property
    def _sentences(self) -> NDArray[np.object_]:
        """The corpus is a few megabytes, so its strings are created once. An unpickled copy reads them again."""
        _, records = self._load_records()
        return _decode_sentences(records)

    def _parse_labels(self, records: Records) -> IndexArray:
        indices = np.arange(self._row_count)
        with RowLocator(self, indices):
            labels = records.take(indices, ["label"])["label"]
        invalid_indices = ((labels < 0) | (labels > 1)).nonzero()[0]
        if len(invalid_indices):
            index = invalid_indices[0]
            raise DataError(f"{self.locate(index)}: the label is {labels[index]}, expected 0 or 1")
        return labels

    def __len__(self) -> int:
        return self._row_count

    def _read_columns(self, indices: IndexArray, column_names: Container[str]) -> dict[str, Any]:
        self._file.check_unchanged()
        columns: dict[str, Any] = {}
        if "sentence" in column_names:
            columns["sentence"] = self._sentences.take(indices).tolist()
        if self._has_labels:
            columns["label"] = self.targets[indices]
        return columns

    def locate(self, row: int) -> str:
        return self._file.locate(int(self._row_offsets[row]))

    def _supports_read_ahead(self) -> bool:
        return True

    def _count_rows_per_file(self) -> IndexArray:
        return np.array([self._row_count])

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "_sentences"}


def _decode_sentences(records: Records) -> NDArray[np.object_]:
    sentences = records.take(np.arange(len(records.starts)), ["sentence"])["sentence"]
    return np.array(sentences, np.object_)
