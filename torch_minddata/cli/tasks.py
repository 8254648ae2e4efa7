"""For each source of the demo: how to generate and open a corpus, and a small model to train on it."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import nn

from .. import CSVDataset, SST2Dataset, STL10Dataset, SUN397Dataset, TedliumDataset, TextFileDataset, vision
from ..pipeline.facades import MapDataset, StreamDataset
from ..storage.paths import is_directory
from . import corpora

_WORD_BUCKET_COUNT = 4096
_SPEAKER_BUCKET_COUNT = 256
_FREQUENCY_BIN_COUNT = 256
_TEDLIUM_RELEASES_BY_DIRECTORY = {"data": "release3", "TEDLIUM_release-3": "release3", "TEDLIUM_release2": "release2"}


@dataclass(frozen=True)
class Task:
    """`prepare_training` returns a dataset with the columns `input` and `target`, and a model to predict `target`."""

    write_corpus: Callable[[Path, int], Path]
    row_count: int  # of the generated corpus
    batch_size: int
    open_dataset: Callable[[str], MapDataset | StreamDataset]
    prepare_training: Callable[[MapDataset], tuple[MapDataset, nn.Module]]
    target_description: str


def _prepare_image_classification(dataset: MapDataset) -> tuple[MapDataset, nn.Module]:
    transforms = [vision.RandomHorizontalFlip(), vision.Normalize(0.5, 0.25)]
    model = nn.Sequential(
        nn.Conv2d(3, 16, 4, stride=4),
        nn.ReLU(),
        nn.Conv2d(16, 32, 3, stride=2),
        nn.ReLU(),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(32, len(dataset.classes)),
    )
    return dataset.map(transforms, "image").rename({"image": "input", "label": "target"}), model


def _hash_to_bucket(text: str, bucket_count: int) -> int:
    return zlib.crc32(text.encode()) % bucket_count


def _to_word_ids(text: str) -> torch.Tensor:
    word_ids = [1 + _hash_to_bucket(word, _WORD_BUCKET_COUNT - 1) for word in text.split()]  # 0 is the padding
    return torch.tensor(word_ids or [0])


def _prepare_sentence_classification(dataset: MapDataset) -> tuple[MapDataset, nn.Module]:
    model = nn.Sequential(nn.EmbeddingBag(_WORD_BUCKET_COUNT, 16, padding_idx=0), nn.Linear(16, 2))
    return dataset.map(_to_word_ids, "sentence", "input").pad("input").rename({"label": "target"}), model


def _to_spectrum_and_speaker(waveform: torch.Tensor, speaker_id: str) -> tuple[torch.Tensor, int]:
    window_size = 2 * _FREQUENCY_BIN_COUNT
    padded_samples = nn.functional.pad(waveform[0], (0, window_size))
    windows = padded_samples.unfold(0, window_size, window_size // 2)
    spectrum = torch.fft.rfft(windows).abs().mean(0)[:_FREQUENCY_BIN_COUNT]
    return spectrum.log1p(), _hash_to_bucket(speaker_id, _SPEAKER_BUCKET_COUNT)


def _prepare_speaker_identification(dataset: MapDataset) -> tuple[MapDataset, nn.Module]:
    dataset = dataset.map(_to_spectrum_and_speaker, ["waveform", "speaker_id"], ["input", "target"])
    return dataset, nn.Linear(_FREQUENCY_BIN_COUNT, _SPEAKER_BUCKET_COUNT)


def _to_bytes_and_next_bytes(text: str) -> tuple[torch.Tensor, torch.Tensor]:
    byte_values = torch.tensor(list(f"\n{text[:64]}\n".encode()))
    return byte_values[:-1], byte_values[1:]


def _prepare_byte_prediction(dataset: MapDataset) -> tuple[MapDataset, nn.Module]:
    dataset = dataset.map(_to_bytes_and_next_bytes, output_columns=["input", "target"])
    model = nn.Sequential(nn.Embedding(256, 32), nn.Linear(32, 256))
    return dataset.pad("input").pad("target", value=-100), model


def _open_sun397(path: str) -> MapDataset:
    return SUN397Dataset(path, decode=vision.RandomCropDecodeResize(64))


def _open_tedlium(path: str) -> MapDataset:
    for directory_name, release in _TEDLIUM_RELEASES_BY_DIRECTORY.items():
        if is_directory(Path(path, directory_name).expanduser()):
            return TedliumDataset(path, release)
    return TedliumDataset(path, "release1")  # release 2 has the same layout


def _open_text(path: str) -> StreamDataset:
    return TextFileDataset(path, shuffle=True)


def _open_csv(path: str) -> StreamDataset:
    return CSVDataset(path, shuffle=True)


TASKS = {
    "STL10": Task(corpora.write_stl10, 1024, 32, STL10Dataset, _prepare_image_classification, "each image's class"),
    "SUN397": Task(corpora.write_sun397, 256, 32, _open_sun397, _prepare_image_classification, "each image's class"),
    "Tedlium": Task(
        corpora.write_tedlium, 256, 16, _open_tedlium, _prepare_speaker_identification, "each segment's speaker"
    ),
    "SST2": Task(
        corpora.write_sst2, 20_000, 256, SST2Dataset, _prepare_sentence_classification, "each sentence's sentiment"
    ),
    "TextFile": Task(corpora.write_text, 50_000, 256, _open_text, _prepare_byte_prediction, "the next byte"),
    "CSV": Task(corpora.write_csv, 50_000, 256, _open_csv, _prepare_byte_prediction, "the first column's next byte"),
}
