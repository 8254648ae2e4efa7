"""Speech corpora, with one WAV file for each utterance."""

import re
from pathlib import Path

import numpy as np

from ...core.errors import DataError
from ...formats.text.lines import read_nonblank_lines
from ...formats.text.listings import parse_lines, read_line_fields, transpose_rows, wrap_parse_errors
from ...storage.download import Archive
from ...storage.paths import PathLike
from ..base.column_readers import NumberReader, TextReader
from ..base.corpus import resolve_choice
from .recordings import AudioCorpus


class LJSpeechDataset(AudioCorpus):
    """Columns: `waveform`, `sample_rate`, `transcription`, `normalized_transcription`.

    Example:
        >>> LJSpeechDataset("data/LJSpeech-1.1")[0]["sample_rate"]
        22050
    """

    layout = "LJSpeech-1.1/ with metadata.csv and wavs/<id>.wav"
    directory_names = ("LJSpeech-1.1",)

    def __init__(self, dataset_dir: PathLike, *, download: bool = False) -> None:
        url = "https://data.keithito.com/data/speech/LJSpeech-1.1.tar.bz2"
        checksum = "be1a30453f28eb8dd26af4101ae40cbf2c50413b1bb21936cbcdc6fae3de8aa5"
        archive = Archive(url, checksum, "metadata.csv", self.directory_names[0])
        self._find_root(dataset_dir, [archive], download)
        listing_path = self._require_path("metadata.csv")
        ids, texts, normalized_texts = read_line_fields(listing_path, (str,) * 3, "<id>|<text>|<normalized text>", "|")
        readers = {"transcription": TextReader(texts), "normalized_transcription": TextReader(normalized_texts)}
        self._define_audio_columns([f"wavs/{utterance_id}.wav" for utterance_id in ids], readers, [listing_path])


_LIBRITTS_SUBSETS = (
    "dev-clean",
    "dev-other",
    "test-clean",
    "test-other",
    "train-clean-100",
    "train-clean-360",
    "train-other-500",
)


def _parse_utterance(line: str) -> tuple[str, str, str, int, int]:
    utterance_id, original_text, normalized_text = line.split("\t")
    speaker_id, chapter_id, _, _ = utterance_id.split("_")
    return utterance_id, original_text, normalized_text, int(speaker_id), int(chapter_id)


class LibriTTSDataset(AudioCorpus):
    """Columns: `waveform`, `sample_rate`, `original_text`, `normalized_text`, `speaker_id`, `chapter_id`,
    `utterance_id`. `usage` is a subset such as `dev-clean`, or `train` or `all` for the matching subsets that exist.

    Example:
        >>> LibriTTSDataset("data/LibriTTS", "dev-clean")[0]["speaker_id"]
        84
    """

    layout = "LibriTTS/ with <subset>/<speaker>/<chapter>/ holding *.trans.tsv and <utterance>.wav"
    directory_names = ("LibriTTS",)

    def __init__(self, dataset_dir: PathLike, usage: str | None = "train") -> None:
        usage = resolve_choice("usage", usage, ("train", *_LIBRITTS_SUBSETS, "all"))
        root = self._find_root(dataset_dir)
        listings = self._find_listings(usage)
        listing_paths = [root / listing for listing in listings]
        expected = "an id, its text and its normalized text, separated by tabs"
        rows = []
        for listing_index, listing_path in enumerate(listing_paths):
            rows += [(listing_index, *fields) for fields in parse_lines(listing_path, _parse_utterance, expected)]
        listing_indices, ids, original_texts, normalized_texts, speaker_ids, chapter_ids = transpose_rows(rows, 6)
        readers = {
            "original_text": TextReader(original_texts),
            "normalized_text": TextReader(normalized_texts),
            "speaker_id": NumberReader(speaker_ids),
            "chapter_id": NumberReader(chapter_ids),
            "utterance_id": TextReader(ids),
        }
        directories = [listing.rpartition("/")[0] for listing in listings]
        paths = [
            f"{directories[listing_index]}/{utterance_id}.wav"
            for listing_index, utterance_id in zip(listing_indices, ids, strict=True)
        ]
        self._define_audio_columns(paths, readers, listing_paths, list_indices=listing_indices, usage=usage)

    def _find_listings(self, usage: str) -> list[str]:
        """Return the paths of the `*.trans.tsv` files of `usage`, relative to the corpus directory."""
        if usage in _LIBRITTS_SUBSETS:
            subsets = [usage]
        else:
            existing_subsets = [name for name in self._list_subdirectories() if name in _LIBRITTS_SUBSETS]
            subsets = [subset for subset in existing_subsets if usage == "all" or subset.startswith(usage)]
        speakers = [f"{subset}/{speaker}" for subset in subsets for speaker in self._list_subdirectories(subset)]
        chapters = [f"{speaker}/{chapter}" for speaker in speakers for chapter in self._list_subdirectories(speaker)]
        return [f"{chapter}/{name}" for chapter in chapters for name in self._list_files(chapter, ".trans.tsv")]


_COMMAND_LISTINGS = {  # the files that list the rows of a usage; for "train", the rows that are excluded
    "train": ["validation_list.txt", "testing_list.txt"],
    "valid": ["validation_list.txt"],
    "test": ["testing_list.txt"],
    "all": [],
}
# Some names in the separate test set archive end in ".wav.wav".
_COMMAND_PATH_PATTERN = re.compile(r"([^/]+)/(.+)_nohash_([0-9]+)(?:\.wav){1,2}")
_SILENCE_LABEL = "_silence_"  # a class of that archive, whose clips have no speaker


def _parse_command_path(root: Path, path: str) -> tuple[str, ...]:
    """Return the word, the speaker and the utterance number of the clip at `path`, which is relative to `root`."""
    if match := _COMMAND_PATH_PATTERN.fullmatch(path):
        return match.groups()
    if path.startswith(f"{_SILENCE_LABEL}/"):
        return _SILENCE_LABEL, "", "0"
    raise DataError(f"{root / path}: expected a name of the form <speaker>_nohash_<n>.wav")


class SpeechCommandsDataset(AudioCorpus):
    """Columns: `waveform`, `sample_rate`, `label` (the word, whose index is in `targets`), `speaker_id`,
    `utterance_number`. `usage` is `train`, `valid`, `test` or `all`.

    Example:
        >>> SpeechCommandsDataset("data/SpeechCommands").classes
        ['no', 'yes']
    """

    layout = (
        "SpeechCommands/speech_commands_v0.02/ with <word>/<speaker>_nohash_<n>.wav and {validation,testing}_list.txt"
    )
    directory_names = ("SpeechCommands/speech_commands_v0.02", "speech_commands_v0.02")

    def __init__(self, dataset_dir: PathLike, usage: str | None = "train", *, download: bool = False) -> None:
        usage = resolve_choice("usage", usage, tuple(_COMMAND_LISTINGS))
        url = "http://download.tensorflow.org/data/speech_commands_v0.02.tar.gz"
        checksum = "af14739ee7dc311471de98f5f9d2c9191b18aedfe957f4a6ff791c709868ff58"
        archive = Archive(url, checksum, "testing_list.txt")
        root = self._find_root(dataset_dir, [archive], download)
        words = [word for word in self._list_subdirectories() if word != "_background_noise_"]
        listing_paths = [self._require_path(name) for name in _COMMAND_LISTINGS[usage]]
        listed_paths = {line.removeprefix("./") for path in listing_paths for _, line in read_nonblank_lines(path)}
        if usage in ("train", "all"):
            all_paths = {f"{word}/{name}" for word in words for name in self._list_files(word, ".wav")}
            paths = sorted(all_paths - listed_paths)
        else:
            self._require_paths(listed_paths)
            paths = sorted(listed_paths)
        rows = [_parse_command_path(root, path) for path in paths]
        labels, speaker_ids, utterance_numbers = transpose_rows(rows, 3)
        readers = {
            "label": TextReader(labels),
            "speaker_id": TextReader(speaker_ids),
            "utterance_number": NumberReader(list(map(int, utterance_numbers))),
        }
        self._define_audio_columns(paths, readers, listing_paths, usage=usage)
        self._encode_class_names(words, labels)


_ARCTIC_VOICES = (
    *("aew", "ahw", "aup", "awb", "axb", "bdl", "clb", "eey", "fem"),
    *("gka", "jmk", "ksp", "ljm", "lnh", "rms", "rxr", "slp", "slt"),
)
_PROMPT_PATTERN = re.compile(r'\s*\(\s*(\S+)\s+"(.*)"\s*\)\s*')


def _parse_prompt(line: str) -> tuple[str, ...]:
    match = _PROMPT_PATTERN.fullmatch(line)
    if match is None:
        raise ValueError("the line has a different format")
    return match.groups()


class CMUArcticDataset(AudioCorpus):
    """The recordings of the voice `name`, such as `aew` or `slt`. Columns: `waveform`, `sample_rate`,
    `transcript`, `utterance_id`.

    Example:
        >>> CMUArcticDataset("data/ARCTIC")[0]["utterance_id"]
        'a0001'
    """

    layout = "ARCTIC/ with cmu_us_<name>_arctic/ holding etc/txt.done.data and wav/"
    directory_names = ("ARCTIC",)

    def __init__(self, dataset_dir: PathLike, name: str | None = "aew") -> None:
        voice = resolve_choice("name", name, _ARCTIC_VOICES)
        voice_directory = f"cmu_us_{voice}_arctic"
        root = self._find_root(dataset_dir)
        prefix = "" if root.name == voice_directory else f"{voice_directory}/"
        listing_path = self._require_path(f"{prefix}etc/txt.done.data")
        prompt_ids, texts = transpose_rows(parse_lines(listing_path, _parse_prompt, '( <id> "<text>" )'), 2)
        utterance_ids = [prompt_id.rpartition("_")[2] for prompt_id in prompt_ids]
        readers = {"transcript": TextReader(texts), "utterance_id": TextReader(utterance_ids)}
        paths = [f"{prefix}wav/{prompt_id}.wav" for prompt_id in prompt_ids]
        self._define_audio_columns(paths, readers, [listing_path], name=name)


class YesNoDataset(AudioCorpus):
    """Columns: `waveform`, `sample_rate`, `label` (eight values, 1 for yes).

    Example:
        >>> YesNoDataset("data/waves_yesno").schema["label"]
        int64<8>
    """

    layout = "waves_yesno/ with files such as 0_0_1_0_1_1_0_1.wav"
    directory_names = ("waves_yesno",)

    def __init__(self, dataset_dir: PathLike, *, download: bool = False) -> None:
        url = "http://www.openslr.org/resources/1/waves_yesno.tar.gz"
        checksum = "c3f49e0cca421f96b75b41640749167b52118f232498667ca7a5f9416aef8e73"
        archive = Archive(url, checksum, "0_0_0_0_1_1_1_1.wav", self.directory_names[0])
        root = self._find_root(dataset_dir, [archive], download)
        file_names = self._list_files(suffix=".wav")
        labels = np.empty((len(file_names), 8), np.int64)
        for index, name in enumerate(file_names):
            with wrap_parse_errors(root / name, "a name of eight digits separated by _"):
                digits = name.removesuffix(".wav").split("_")
                labels[index] = np.array(digits, np.int64).reshape(8)
        self._define_audio_columns(file_names, {"label": NumberReader(labels)})
