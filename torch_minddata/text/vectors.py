"""Word vectors, from the text files of GloVe, fastText and word2vec."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
lazy import pyarrow as pa
lazy import pyarrow.compute as pc

from ..core.arguments import validate_integer
from ..core.arrays import IndexArray
from ..core.errors import DataError
from ..formats.text.lines import LineFormat
from ..formats.text.text_file import TextFile
from ..storage.paths import PathLike, require_path, to_absolute_path
from .vocab import Vocab, validate_vocab

_HEADER = re.compile(r"([0-9]+) ([1-9][0-9]*) *")
# word2vec's header and first word, followed by a byte that no line of numbers has; or fastText's magic number.
_BINARY_PREFIX = re.compile(rb"[0-9]+ [0-9]+\n[^ \n]+ [ -~]*[^ -~\t\r\n]|\xba\x16\x4f\x2f")
_PEEK_BYTES = 1 << 12
_TRAILING_NUMBER = re.compile(r" -?[0-9.]*[0-9](e[-+]?[0-9]+)?$| $", re.IGNORECASE)


class Vectors:
    """A `vocab`, and `weights` with a row for each id, as `nn.Embedding.from_pretrained` expects.

    Example:
        >>> from pathlib import Path
        >>> _ = Path("tiny.vec").write_text("the 0.5 1\\nend 2 3\\n")
        >>> vectors = Vectors.from_file("tiny.vec")
        >>> vectors.weights[vectors.vocab["end"]]
        tensor([2., 3.])
    """

    def __init__(self, vocab: Vocab, weights: torch.Tensor) -> None:
        self.vocab = validate_vocab(vocab)
        self.weights = torch.as_tensor(weights).detach().to("cpu", torch.float32)
        if self.weights.ndim != 2 or len(self.weights) <= max(vocab._ids.values(), default=-1):
            raise ValueError(f"weights must have a row for each id, not the shape {tuple(self.weights.shape)}")

    @classmethod
    def from_file(cls, file_path: PathLike, max_vectors: int | None = None, *, encoding: str = "utf-8") -> Vectors:
        """Read lines of a word and its numbers, after an optional header line with the vector count and size.

        The file may be a `.gz` file. If a word occurs more than once, its first vector is used.
        """
        path = require_path(to_absolute_path("file_path", file_path), "lines of a word and its numbers")
        file = TextFile.from_encoded_path(path, encoding)
        if max_vectors is not None:
            max_vectors = validate_integer("max_vectors", max_vectors, 1)
        try:
            words, weights = _read_vectors(file, max_vectors)
        except DataError:
            _raise_for_binary_format(file)
            raise
        word_to_id: dict[str, int] = {}
        for index, word in enumerate(words):
            word_to_id.setdefault(word, index)
        return cls(Vocab(word_to_id), torch.from_numpy(weights))

    def __repr__(self) -> str:
        return f"<Vectors of size {self.weights.shape[1]} for {len(self.vocab):,} words>"


def _raise_for_binary_format(file: TextFile) -> None:
    with file.open() as handle:
        prefix = handle.read(_PEEK_BYTES)
    if _BINARY_PREFIX.match(prefix):
        raise DataError(
            f"{file.path}: the file has the binary format of word2vec or fastText, but Vectors reads only text; use "
            "fastText's .vec file, or convert it with gensim's save_word2vec_format(path, binary=False)"
        ) from None


def _read_vectors(file: TextFile, max_vectors: int | None) -> tuple[list[str], NDArray[np.float32]]:
    words: list[str] = []
    weight_chunks = []
    declared_count = None
    vector_size = 0
    for lines, offsets in _iter_line_chunks(file):
        if not vector_size:
            if header := _HEADER.fullmatch(lines[0]):
                declared_count, vector_size = map(int, header.groups())
                lines = lines[1:]
                offsets = offsets[1:]
            else:
                vector_size = _infer_vector_size(file, lines[0], offsets.item(0))
        if max_vectors is not None:
            lines = lines[: max_vectors - len(words)]
        chunk_words, chunk_weights = _parse_lines(file, lines, offsets, vector_size)
        words += chunk_words
        weight_chunks.append(chunk_weights)
        if len(words) == max_vectors:
            return words, np.concatenate(weight_chunks)
    if not words or declared_count not in (None, len(words)):
        message = f"{file.path}: it has {len(words)} vectors"
        if declared_count is not None:
            message += f", but its header declares {declared_count}"
        raise DataError(message)
    return words, np.concatenate(weight_chunks)


def _iter_line_chunks(file: TextFile) -> Iterator[tuple[list[str], IndexArray]]:
    """Yield chunks of nonblank lines, with the byte offset of each line."""
    for chunk_offset, records in file.scan(LineFormat()):
        lines = records.take(np.arange(len(records.starts)), ())["text"]
        nonblank_indices = [index for index, line in enumerate(lines) if not line.isspace()]
        if nonblank_indices:
            yield [lines[index] for index in nonblank_indices], chunk_offset + records.starts[nonblank_indices]


def _infer_vector_size(file: TextFile, line: str, offset: int) -> int:
    vector_size = line.rstrip(" ").count(" ")
    if not vector_size:
        raise DataError(f"{file.locate(offset)}: expected a word and numbers separated by spaces, not {line!r:.60}")
    return vector_size


def _parse_lines(
    file: TextFile, lines: list[str], offsets: IndexArray, vector_size: int
) -> tuple[list[str], NDArray[np.float32]]:
    trimmed_lines = pc.ascii_rtrim(pa.array(lines, pa.large_string()), " ")
    # Split from the right, since some of GloVe's words contain spaces.
    fields = pc.split_pattern(trimmed_lines, " ", max_splits=vector_size, reverse=True)
    words = pc.list_element(fields, 0).to_pylist()
    number_fields = pc.list_slice(fields, 1)
    for index, number_count in enumerate(pc.list_value_length(number_fields).to_pylist()):
        if number_count != vector_size or (" " in words[index] and _TRAILING_NUMBER.search(words[index])):
            location = file.locate(offsets.item(index))
            actual_count = trimmed_lines[index].as_py().count(" ")
            raise DataError(f"{location}: expected a word and {vector_size} numbers, found {actual_count}")
    try:
        return words, _parse_floats(number_fields, vector_size)
    except pa.ArrowInvalid:
        for index in range(len(lines)):
            try:
                _parse_floats(number_fields[index : index + 1], vector_size)
            except pa.ArrowInvalid as error:
                raise DataError(f"{file.locate(offsets.item(index))}: {error}") from None
        raise


def _parse_floats(number_fields: Any, vector_size: int) -> NDArray[np.float32]:
    return number_fields.flatten().cast(pa.float32()).to_numpy().reshape(-1, vector_size)
