"""SQuAD: questions about paragraphs, and the answers within them."""

from pathlib import Path
from typing import Any

import numpy as np

from ...formats.text.listings import read_json, require_string, transpose_rows, wrap_parse_errors
from ...formats.text.numbers import parse_integer
from ...storage.paths import PathLike, path_exists
from ..base.column_readers import RaggedArrayReader, SubsetReader, TextListReader, TextReader
from ..base.corpus import Corpus, resolve_splits


class SQuADDataset(Corpus):
    """A row for each question, of version 1.1 and then 2.0, whichever are present. Columns: `context`, `question`, and
    for each answer `text` and `answer_start`, which without answers are `[""]` and `[-1]`. `usage` is `train`, `dev` or
    `all`.

    Example:
        >>> SQuADDataset("data/SQuAD").schema
        {'context': str, 'question': str, 'text': str<*>, 'answer_start': int64<*>}
    """

    layout = "SQuAD/ with {train,dev}-v1.1.json or {train,dev}-v2.0.json"
    directory_names = ("SQuAD",)

    def __init__(self, dataset_dir: PathLike, usage: str | None = "train") -> None:
        splits = resolve_splits(usage, ("train", "dev"))
        self._find_root(dataset_dir)
        paths = [path for split in splits for path in self._find_split_files(split)]
        contexts: list[str] = []
        rows = []
        for path in paths:
            with wrap_parse_errors(path, "data[].paragraphs[].qas[]"):
                for article in read_json(path)["data"]:
                    for paragraph in article["paragraphs"]:
                        context_index = len(contexts)
                        rows += [(context_index, *_parse_question(entry)) for entry in paragraph["qas"]]
                        contexts.append(require_string(paragraph["context"]))
        context_indices, questions, answer_texts, answer_starts = transpose_rows(rows, 4)
        readers = {
            "context": SubsetReader(TextReader(contexts), np.array(context_indices, np.int64)),
            "question": TextReader(questions),
            "text": TextListReader(answer_texts),
            "answer_start": RaggedArrayReader(answer_starts, np.int64, None),
        }
        self._define_columns(readers, paths, usage=usage)

    def _find_split_files(self, split: str) -> list[Path]:
        """Return the file of each version that is present. Raise `FileNotFoundError` if there is none."""
        file_names = [f"{split}-v1.1.json", f"{split}-v2.0.json"]
        paths = [self._root / name for name in file_names if path_exists(self._root / name)]
        return paths or [self._require_path(*file_names)]


def _parse_question(entry: Any) -> tuple[str, list[str], list[int]]:
    """Return the question, the texts of its answers, and their offsets in the context."""
    answers = [(require_string(answer["text"]), parse_integer(answer["answer_start"])) for answer in entry["answers"]]
    answer_texts, answer_starts = transpose_rows(answers or [("", -1)], 2)
    return require_string(entry["question"]), answer_texts, answer_starts
