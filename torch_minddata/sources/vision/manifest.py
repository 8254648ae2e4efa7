"""Images that are listed, with their class names, in a JSON Lines manifest."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from ...core.arrays import IndexArray
from ...formats.text.listings import parse_lines
from ...storage.paths import PathLike, make_missing_path_error, path_exists, require_path, to_absolute_path
from ..base.column_readers import ColumnReader, NumberReader, RaggedArrayReader
from ..base.corpus import Corpus, resolve_choice
from ..base.file_readers import DecodeArgument, ImageFileReader
from .class_labels import assign_class_labels


class _Entry(NamedTuple):
    source: str
    usage: str
    class_names: list[str]


def _parse_entry(line: str) -> _Entry:
    entry = json.loads(line)
    names = [annotation["name"] for annotation in entry["annotation"]]
    if not names or None in names:
        raise ValueError("its annotation has no name")
    return _Entry(os.fspath(entry["source"]), entry["usage"].strip().lower(), list(map(str, names)))


class _MultiLabelReader(RaggedArrayReader):
    """A scalar for a row that has one label, and a vector for a row that has several."""

    def take(self, indices: IndexArray) -> list[torch.Tensor]:
        return [labels.squeeze(0) for labels in super().take(indices).get_values()]


class ManifestDataset(Corpus):
    """Columns: `image`; `label`, the index of its class name among all sorted names in the file, or its value in
    `class_indexing`, which also selects the classes. A row with several names has an array of labels. `usage` is
    `train`, `eval` or `inference`.

    Example:
        >>> ManifestDataset("data/pets/pets.manifest", "eval").classes
        ['cat', 'dog']
    """

    layout = 'a file of lines {"source": "<image>", "usage": "train", "annotation": [{"name": "<class>"}]}'
    _is_named_corpus = False

    def __init__(
        self,
        dataset_file: PathLike,
        usage: str | None = "train",
        class_indexing: Mapping[str, int] | None = None,
        decode: DecodeArgument = True,
    ) -> None:
        usage = resolve_choice("usage", usage, ("train", "eval", "inference"))
        manifest_path = require_path(to_absolute_path("dataset_file", dataset_file), self.layout)
        self._root = manifest_path
        entries = parse_lines(manifest_path, _parse_entry, "a JSON object with source, usage and annotation")
        class_names = (name for entry in entries for name in entry.class_names)
        label_by_name, self.classes = assign_class_labels(class_names, class_indexing)
        self.class_to_idx = label_by_name
        image_paths = []
        labels_per_image = []
        for entry in entries:
            if entry.usage != usage:
                continue
            if labels := [label_by_name[name] for name in entry.class_names if name in label_by_name]:
                image_paths.append(self._find_image(manifest_path.parent, entry.source))
                labels_per_image.append(labels)
        label_reader: ColumnReader
        if any(len(entry.class_names) > 1 for entry in entries):
            label_reader = _MultiLabelReader(labels_per_image, np.int64, None)
        else:
            label_reader = NumberReader([labels[0] for labels in labels_per_image])
        readers = {"image": ImageFileReader(None, image_paths, decode), "label": label_reader}
        self._define_columns(readers, [manifest_path], usage=usage, decode=decode)

    def _find_image(self, manifest_directory: Path, source: str) -> str:
        """Return the absolute path of `source`, which is relative to the manifest or else to the working directory."""
        path = os.path.join(manifest_directory, source)
        if path_exists(path):
            return path
        if path_exists(source):
            return os.path.abspath(source)
        raise make_missing_path_error(manifest_directory / source, self.layout)
