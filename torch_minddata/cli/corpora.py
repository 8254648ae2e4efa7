"""Small corpora in the real layouts, each with a pattern that a model can learn."""

import csv
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from .. import SUN397Dataset
from ..vision import Repack

_SCENE_CLASSES = ("/a/abbey", "/b/badlands", "/c/church/indoor", "/c/church/outdoor")
_NEGATIVE_WORDS = ("dull", "tired", "clumsy", "bland", "grim")
_POSITIVE_WORDS = ("fresh", "moving", "witty", "warm", "bold")
_NEUTRAL_WORDS = ("a", "the", "film", "story", "cast", "and", "is", "with", "very", "ending")
_SAMPLE_RATE = 16000
_CHARACTERS_PER_SECOND = 10


def save_stl10(root: Path, split: str, images: NDArray[np.uint8], labels: NDArray[Any] | None) -> None:
    """Write one split of STL-10. `images` has the shape (N, 3, 96, 96), and `labels` are zero-based."""
    root.mkdir(parents=True, exist_ok=True)
    (root / f"{split}_X.bin").write_bytes(images.swapaxes(2, 3).tobytes())
    if labels is not None:
        (labels + 1).astype(np.uint8).tofile(root / f"{split}_y.bin")


def save_talk(
    directory: Path, talk_id: str, samples: NDArray[np.int16], segments: Iterable[tuple[float, float, str]]
) -> None:
    """Write one talk of TED-LIUM, big-endian as in the corpus. A segment is (start, end, transcript), in seconds."""
    header = (
        f"NIST_1A\n   1024\nsample_count -i {len(samples)}\nsample_n_bytes -i 2\nchannel_count -i 1\n"
        f"sample_byte_format -s2 10\nsample_rate -i {_SAMPLE_RATE}\nsample_coding -s3 pcm\nend_head\n"
    )
    audio_path = directory / "sph" / f"{talk_id}.sph"
    audio_path.parent.mkdir(parents=True, exist_ok=True)
    audio_path.write_bytes(header.encode().ljust(1024) + samples.astype(">i2").tobytes())
    lines = (f"{talk_id} 1 {talk_id} {start:.2f} {end:.2f} <o,f0,female> {text}" for start, end, text in segments)
    save_lines(directory / "stm" / f"{talk_id}.stm", lines)


def save_lines(path: Path, lines: Iterable[str]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", encoding="utf-8", newline="") as file:
        file.writelines(line + "\n" for line in lines)


def save_csv(path: Path, records: Iterable[Sequence[Any]]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(records)


def _generate_image(rng: np.random.Generator, label: int, height: int, width: int) -> NDArray[np.uint8]:
    """Return a (3, H, W) image of stripes, whose color depends on `label`."""
    class_color = np.random.default_rng(label).uniform(40, 215, (3, 1, 1))
    angle, phase = rng.uniform(0, np.pi, 2)
    color = class_color + rng.uniform(-10, 10, (3, 1, 1))
    distances = np.arange(height)[:, None] * np.sin(angle) + np.arange(width) * np.cos(angle)
    stripes = np.sin(distances / 5 + phase)
    return (color + 28 * stripes).astype(np.uint8)


def _generate_reviews(rng: np.random.Generator, count: int) -> list[tuple[str, int]]:
    """Return (sentence, label) pairs. A sentence has 3 to 12 neutral words, then two that indicate its label."""
    labels = rng.integers(2, size=count).tolist()
    sentiment_indices = rng.integers(len(_POSITIVE_WORDS), size=(count, 2)).tolist()
    neutral_indices = rng.integers(len(_NEUTRAL_WORDS), size=(count, 12)).tolist()
    neutral_counts = rng.integers(3, 13, count).tolist()
    reviews = []
    for row_index, label in enumerate(labels):
        sentiment_words = _POSITIVE_WORDS if label else _NEGATIVE_WORDS
        words = [_NEUTRAL_WORDS[index] for index in neutral_indices[row_index][: neutral_counts[row_index]]]
        words += [sentiment_words[index] for index in sentiment_indices[row_index]]
        reviews.append((" ".join(words) + " .", label))
    return reviews


def _synthesize_tones(text: str) -> NDArray[np.float64]:
    """Return a waveform with a short tone for each letter of `text`, and silence for each space."""
    frequencies = np.array([0 if letter == " " else 1600 + 200 * (ord(letter) - ord("a")) for letter in text])
    times = np.arange(_SAMPLE_RATE // _CHARACTERS_PER_SECOND) / _SAMPLE_RATE
    tones = np.sin(2 * np.pi * frequencies[:, None] * times)
    return (tones * np.hanning(len(times))).ravel()


def _generate_talk(
    rng: np.random.Generator, speaker_index: int, segment_count: int
) -> tuple[NDArray[np.int16], Iterable[tuple[float, float, str]]]:
    """Return the samples and the segments of one talk."""
    vocabulary = _NEGATIVE_WORDS + _POSITIVE_WORDS
    transcripts = [" ".join(rng.choice(vocabulary, rng.integers(1, 4))) for _ in range(segment_count)]
    boundaries = np.cumsum([0, *map(len, transcripts)]) / _CHARACTERS_PER_SECOND
    letter_tones = _synthesize_tones("".join(transcripts) + " ")
    speaker_tone = np.sin(2 * np.pi * 300 * (speaker_index + 1) * np.arange(len(letter_tones)) / _SAMPLE_RATE)
    noise = rng.normal(0, 500, len(letter_tones))
    samples = 8000 * (letter_tones + speaker_tone) + noise
    return samples.astype(np.int16), zip(boundaries[:-1], boundaries[1:], transcripts, strict=True)


def write_stl10(folder: Path, rows: int) -> Path:
    root = folder / "stl10_binary"
    rng = np.random.default_rng(0)
    for split, row_count in (("train", rows), ("test", rows // 4), ("unlabeled", rows // 4)):
        labels = rng.integers(10, size=row_count)
        images = np.stack([_generate_image(rng, label, 96, 96) for label in labels.tolist()])
        save_stl10(root, split, images, None if split == "unlabeled" else labels)
    folds = (rng.permutation(rows)[: rows // 5] for _ in range(10))
    save_lines(root / "fold_indices.txt", (" ".join(map(str, fold)) for fold in folds))
    return root


def write_sun397(folder: Path, rows: int) -> Path:
    root = folder / "SUN397"
    rng = np.random.default_rng(0)
    save_lines(root / "ClassName.txt", _SCENE_CLASSES)
    image_names = []
    for index in range(rows):
        label = index % len(_SCENE_CLASSES)
        height, width = rng.integers(120, 400, 2).tolist()
        image = _generate_image(rng, label, height, width)
        image_name = f"{_SCENE_CLASSES[label]}/sun_{index:08}.jpg"
        path = root / image_name.removeprefix("/")
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image.transpose(1, 2, 0)).save(path, quality=90)
        image_names.append(image_name)
    save_lines(root / "Partitions" / "Training_01.txt", image_names[: rows // 2])
    save_lines(root / "Partitions" / "Testing_01.txt", image_names[rows // 2 :])
    return root


def write_sun397_packs(folder: Path, rows: int) -> Path:
    root = write_sun397(folder, rows)
    for usage in ("train", "test"):
        dataset = SUN397Dataset(root, decode=False, usage=usage)
        dataset.map(Repack(512, "raw"), "image").save(folder / f"{usage}.mindrecord")
    return folder


def write_tedlium(folder: Path, rows: int) -> Path:
    """Write talks by four speakers. Tones spell the words, over a constant tone that identifies the speaker."""
    root = folder / "TEDLIUM_release-3"
    rng = np.random.default_rng(0)
    for subset, segment_count in (("data", rows // 4), ("legacy/dev", 2), ("legacy/test", 2)):
        for speaker_index in range(4):
            samples, segments = _generate_talk(rng, speaker_index, segment_count)
            save_talk(root / subset, f"Speaker{speaker_index}_2010", samples, segments)
    return root


def write_sst2(folder: Path, rows: int) -> Path:
    root = folder / "SST-2"
    rng = np.random.default_rng(0)
    for split, row_count in (("train", rows), ("dev", rows // 4)):
        lines = (f"{sentence} \t{label}" for sentence, label in _generate_reviews(rng, row_count))
        save_lines(root / f"{split}.tsv", ["sentence\tlabel", *lines])
    lines = (f"{index}\t{sentence}" for index, (sentence, _) in enumerate(_generate_reviews(rng, rows // 4)))
    save_lines(root / "test.tsv", ["index\tsentence", *lines])
    return root


def write_text(folder: Path, rows: int) -> Path:
    root = folder / "text"
    lines = [sentence for sentence, _ in _generate_reviews(np.random.default_rng(0), rows)]
    save_lines(root / "part0.txt", lines[: rows // 3])
    save_lines(root / "part1.txt", lines[rows // 3 :])
    return root / "*.txt"


def write_csv(folder: Path, rows: int) -> Path:
    path = folder / "reviews.csv"
    reviews = _generate_reviews(np.random.default_rng(0), rows)
    records = [(sentence.replace(" and", ", and"), label) for sentence, label in reviews]
    save_csv(path, [("review", "label"), *records])
    return path
