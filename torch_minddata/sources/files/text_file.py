"""Lines of text files."""

from collections.abc import Iterable
from typing import Unpack

from ...core.schema import TEXT_FIELD
from ...execution.indexed.text_table import BlockTextReader
from ...execution.stream.order import OrderKeywords
from ...formats.text.lines import LineFormat
from ...formats.text.text_file import TextFile
from ...pipeline.facades import ReaderDataset, StreamDataset
from ...storage.paths import PathLike, expand_files


class TextFileDataset(StreamDataset):
    """A row for each line that is not empty, in the column `text`. Files of any size stream in constant memory.

    Args:
        dataset_files: A path or glob pattern, or a list of them, plain or `.gz`. They are read sorted by path.
        encoding: The Python codec name of the files' encoding. It is never guessed.
        order: The order keywords of `StreamDataset`.

    Example:
        >>> lines = TextFileDataset("data/text/*.txt", shuffle=True).batch(32)
        >>> len(next(iter(lines))["text"])
        32
    """

    layout = "files, or patterns such as 'data/*.txt'"

    def __init__(
        self, dataset_files: PathLike | Iterable[PathLike], *, encoding: str = "utf-8", **order: Unpack[OrderKeywords]
    ) -> None:
        files = [TextFile.from_encoded_path(path, encoding) for path in expand_files(dataset_files)]
        reader = BlockTextReader(files, LineFormat(), {"text": TEXT_FIELD}, type(self).__name__)
        super().__init__(ReaderDataset(reader), **order)
