"""TED-LIUM: transcribed segments of TED talks."""

from collections.abc import Container
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ...core.arguments import validate_choice
from ...core.arrays import IndexArray, as_read_only
from ...core.errors import DataError
from ...core.schema import INTEGER_FIELD, TEXT_FIELD, Field
from ...core.shape import TensorShape
from ...formats.audio.sphere import SphereFile, read_segments
from ...formats.audio.stm import Segment, read_stm
from ...formats.strings import StringArray
from ...storage.change_detector import FileChangeDetector
from ...storage.download import Archive
from ...storage.paths import PathLike, list_directory, require_path
from ..base.corpus import DirectorySource, resolve_choice
from ..base.source import Source

_RELEASE_1_AND_2_SPLITS = {"train": ["train"], "test": ["test"], "dev": ["dev"], "all": ["train", "test", "dev"]}
# For each release: its usual directory name, and the subdirectories of each `usage`.
_RELEASES = {
    "release1": ("TEDLIUM_release1", _RELEASE_1_AND_2_SPLITS),
    "release2": ("TEDLIUM_release2", _RELEASE_1_AND_2_SPLITS),
    "release3": (
        "TEDLIUM_release-3",
        {"train": ["data"], "test": ["legacy/test"], "dev": ["legacy/dev"], "all": ["data"]},
    ),
}
_ARCHIVES = {
    "release1": ("7/TEDLIUM_release1.tar.gz", "30301975fd8c5cac4040c261c0852f57cfa8adbbad2ce78e77e4986957445f27"),
    "release2": ("19/TEDLIUM_release2.tar.gz", "93281b5fcaaae5c88671c9d000b443cb3c7ea3499ad12010b3934ca41a7b9c58"),
    "release3": ("51/TEDLIUM_release-3.tgz", "ad1e454d14d1ad550bc2564c462d87c7a7ec83d4dc2b9210f22ab4973b9eccdb"),
}
# The attribute of `Segment` for each text column.
_TEXT_COLUMNS = {"transcript": "transcript", "talk_id": "talk", "speaker_id": "speaker", "identifier": "label"}


class TedliumDataset(DirectorySource, Source):
    """A row for each segment. Columns: `waveform`, `float32 (1, time)`; `sample_rate`; and the text columns
    `transcript`, `talk_id`, `speaker_id` and `identifier` (the STM label, or "" if the line has none).

    Args:
        dataset_dir: The release's directory, such as `TEDLIUM_release-3`, or its parent.
        release: `"release1"`, `"release2"` or `"release3"`.
        usage: `"train"` (the default), `"test"`, `"dev"` or `"all"`, which in release 3 is `data` alone.
        extensions: The extension of the SPHERE files: `".sph"`.
        keep_gaps: Whether to include the segments marked `ignore_time_segment_in_scoring`.

    Example:
        >>> data = TedliumDataset("data/TEDLIUM_release-3", "release3").pad("waveform")
        >>> batch = data[[0, 1, 2, 3]]
        >>> batch["waveform"].shape == (4, 1, batch["waveform_length"].max())
        True
    """

    layout = (
        "TEDLIUM_release-3/data/, or TEDLIUM_release{1,2}/{train,dev,test}/, with stm/<talk>.stm and sph/<talk>.sph"
    )

    def __init__(
        self,
        dataset_dir: PathLike,
        release: str,
        usage: str | None = "train",
        extensions: str | None = ".sph",
        *,
        keep_gaps: bool = False,
        download: bool = False,
    ) -> None:
        directory_name, directories_by_usage = _RELEASES[validate_choice("release", release, _RELEASES)]
        usage = resolve_choice("usage", usage, directories_by_usage)
        resolve_choice("extensions", extensions, [".sph"])
        self.directory_names = (directory_name,)
        url_path, checksum = _ARCHIVES[release]
        url = f"http://www.openslr.org/resources/{url_path}"
        archive = Archive(url, checksum, directories_by_usage["train"][0], directory_name)
        root = self._find_root(dataset_dir, [archive], download)
        self._repr_arguments = f"{str(root)!r}, {release!r}, usage={usage!r}"

        directories = directories_by_usage[usage]
        layout = f"{directory_name}/{{{','.join(directories)}}}/ with stm/<talk>.stm and sph/<talk>.sph"
        stm_paths = []
        for directory in directories:
            stm_paths += _list_stm_files(require_path(root / directory / "stm", layout))
        self._index_segments(stm_paths, keep_gaps, layout)
        self.files = [*map(str, stm_paths), *(talk.file.path for talk in self._talks)]

        channel_counts = {talk.channel_count for talk in self._talks}
        channel_count = channel_counts.pop() if len(channel_counts) == 1 else None
        self._fields = {
            "waveform": Field(torch.float32, TensorShape([channel_count, None])),
            "sample_rate": INTEGER_FIELD,
            **dict.fromkeys(_TEXT_COLUMNS, TEXT_FIELD),
        }

    def _index_segments(self, stm_paths: list[Path], keep_gaps: bool, layout: str) -> None:
        """Read the transcripts and the SPHERE headers, and store each segment's talk, frame range and texts."""
        self._talks: list[SphereFile] = []
        rows = []
        texts: dict[str, list[str]] = {name: [] for name in _TEXT_COLUMNS}
        for talk_index, stm_path in enumerate(stm_paths):
            segments = [segment for segment in read_stm(stm_path) if keep_gaps or not segment.is_gap]
            sphere_path = require_path(stm_path.parent.parent / "sph" / f"{stm_path.stem}.sph", layout)
            talk = SphereFile.open(str(sphere_path))
            self._talks.append(talk)
            for segment in segments:
                start, stop = _compute_frame_range(segment, talk, stm_path)
                rows.append((talk_index, segment.line_number, talk.sample_rate, start, stop - start))
            for name, attribute in _TEXT_COLUMNS.items():
                texts[name] += [getattr(segment, attribute) for segment in segments]
        if not rows:
            raise DataError(f"{self._root}: there are no segments. Expected layout: {layout}")
        columns = np.array(rows, np.int64).T.copy()
        self._talk_indices, self._line_numbers, self._sample_rates, self._start_frames, lengths = columns
        self.lengths = as_read_only(lengths)
        self._change_detector = FileChangeDetector(stm_paths, self._talk_indices)
        self._texts = {name: StringArray.from_strings(values) for name, values in texts.items()}

    def __len__(self) -> int:
        return len(self._start_frames)

    def _read_columns(self, indices: IndexArray, column_names: Container[str]) -> dict[str, Any]:
        self._change_detector.check_unchanged(indices)
        texts = {name: values.take(indices) for name, values in self._texts.items() if name in column_names}
        columns = {"sample_rate": self._sample_rates[indices], **texts}
        if "waveform" not in column_names:
            return columns
        talks = [self._talks[talk_index] for talk_index in self._talk_indices[indices].tolist()]
        return {"waveform": read_segments(talks, self._start_frames[indices], self.lengths[indices]), **columns}

    def locate(self, row: int) -> str:
        return f"{self._change_detector.paths[self._talk_indices[row]]}, line {self._line_numbers[row]}"

    def _count_rows_per_file(self) -> IndexArray:
        return np.bincount(self._talk_indices)


def _compute_frame_range(segment: Segment, talk: SphereFile, stm_path: Path) -> tuple[int, int]:
    """Return the start and stop frames of `segment`. The stop is clamped to the end of `talk`."""
    start = int(segment.start * talk.sample_rate)
    stop = int(min(segment.end * talk.sample_rate, talk.frame_count))
    if start > talk.frame_count:
        raise DataError(
            f"{stm_path}, line {segment.line_number}: the segment begins at {segment.start} s, but {talk.file.path} "
            f"is {talk.frame_count / talk.sample_rate} s long"
        )
    return start, stop


def _list_stm_files(directory: Path) -> list[Path]:
    names = sorted(list_directory(directory))
    return [directory / name for name in names if name.endswith(".stm") and not name.startswith(".")]
