"""The base class of the corpora that have one audio file for each row."""

from collections.abc import Container, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

import torch

from ...core.arrays import IndexArray, as_read_only
from ...core.schema import INTEGER_FIELD
from ...formats.audio.wav import read_frame_count, read_waveforms
from ...storage.paths import PathLike
from ..base.column_readers import ColumnReader, make_field
from ..base.corpus import Corpus
from ..base.file_readers import FileReader


class AudioCorpus(Corpus):
    def _define_audio_columns(
        self,
        paths: Sequence[str],
        other_readers: Mapping[str, ColumnReader],
        listing_paths: Iterable[PathLike] = (),
        **arguments: Any,
    ) -> None:
        """Like `_define_columns`, with `waveform` and `sample_rate` from the audio files at `paths` first."""
        waveform_field = make_field(torch.float32, None, None)
        self._audio_reader = FileReader(self._root, paths, field=waveform_field)
        self._define_columns({"waveform": self._audio_reader, **other_readers}, listing_paths, **arguments)
        self._fields = {"waveform": waveform_field, "sample_rate": INTEGER_FIELD, **(self._fields or {})}

    def _read_columns(self, indices: IndexArray, column_names: Container[str]) -> dict[str, Any]:
        other_names = [name for name in self._readers if name in column_names and name != "waveform"]
        columns = super()._read_columns(indices, other_names)
        if "waveform" not in column_names and "sample_rate" not in column_names:
            return columns
        waveforms, sample_rates = read_waveforms(self._audio_reader.get_paths(indices))
        return {"waveform": waveforms, "sample_rate": sample_rates, **columns}

    @cached_property
    def lengths(self) -> IndexArray:
        return as_read_only(list(map(read_frame_count, self._audio_reader.list_files())))
