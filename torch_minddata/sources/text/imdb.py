"""IMDB: film reviews, labeled positive or negative."""

from ...core.schema import TEXT_FIELD
from ...formats.text.lines import BOM, decode_utf8
from ...storage.paths import PathLike
from ..base.column_readers import NumberReader
from ..base.corpus import Corpus, resolve_splits
from ..base.file_readers import FileReader


def _decode_review(data: bytes) -> str:
    text = decode_utf8(data.removeprefix(BOM))
    return text[:-2] if text.endswith("\r\n") else text.removesuffix("\n")


class IMDBDataset(Corpus):
    """Film reviews. Columns: `text`; `label`, 1 for positive. `usage` is `train`, `test` or `all`.

    Example:
        >>> IMDBDataset("data/aclImdb").classes
        ['neg', 'pos']
    """

    layout = "aclImdb/ with {train,test}/{pos,neg}/*.txt"
    directory_names = ("aclImdb",)

    def __init__(self, dataset_dir: PathLike, usage: str | None = "train") -> None:
        splits = resolve_splits(usage, ("train", "test"))
        root = self._find_root(dataset_dir)
        self.classes = ["neg", "pos"]
        paths = []
        labels = []
        for split in splits:
            for label in (1, 0):
                directory = f"{split}/{self.classes[label]}"
                for file_name in self._list_files(directory, ".txt"):
                    paths.append(f"{directory}/{file_name}")
                    labels.append(label)
        readers = {"text": FileReader(root, paths, _decode_review, TEXT_FIELD), "label": NumberReader(labels)}
        self._define_columns(readers, usage=usage)
