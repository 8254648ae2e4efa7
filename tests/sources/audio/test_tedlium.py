import os

import numpy as np
import pytest
import soundfile
import torch
import torchaudio

import torch_minddata as tmd
from torch_minddata.cli.corpora import save_talk

from ...helpers import load_all

SAMPLES = np.random.default_rng(0).integers(-(2**15), 2**15, 32000, np.int16)


def test_segments_equal_those_that_soundfile_reads(data_dir):
    directory = data_dir / "TEDLIUM_release-3/data"
    data = tmd.TedliumDataset(data_dir, "release3")
    lines = [line for path in sorted(directory.glob("stm/*")) for line in path.read_text().splitlines()]
    padded = data.pad("waveform", -1.0)[:]
    for index, (line, row) in enumerate(zip(lines, data, strict=True)):
        talk, _, speaker, start, end, label, transcript = line.split(" ", 6)
        span = {"start": int(float(start) * 16000), "stop": int(float(end) * 16000)}
        samples, rate = soundfile.read(directory / f"sph/{talk}.sph", dtype="float32", **span)
        assert np.array_equal(row.pop("waveform"), samples[None])
        assert list(row.values()) == [rate, transcript, talk, speaker, label]
        assert padded["waveform_length"][index] == len(samples)
        assert np.array_equal(padded["waveform"][index, 0, : len(samples)], samples)
        assert (padded["waveform"][index, 0, len(samples) :] == -1).all()


@pytest.mark.parametrize(("endian", "channels", "rate"), [("LITTLE", 1, 8000), ("BIG", 2, 16000)])
def test_files_written_by_soundfile_are_read(tmp_path, endian, channels, rate):
    save_talk(tmp_path / "train", "T", SAMPLES, [(0.25, 0.75, "words")])
    frames = SAMPLES.reshape(-1, channels)
    soundfile.write(tmp_path / "train/sph/T.sph", frames, rate, "PCM_16", endian, "NIST")
    row = tmd.TedliumDataset(tmp_path, "release1")[0]
    assert row["sample_rate"] == rate
    assert np.array_equal(row["waveform"], frames[rate // 4 : 3 * rate // 4].T / 2**15)


@pytest.mark.parametrize(
    ("release", "directories", "split_count_in_all"),
    [
        ("release1", ["train", "test", "dev"], 3),
        ("release2", ["train", "test", "dev"], 3),
        ("release3", ["data", "legacy/test", "legacy/dev"], 1),
    ],
)
def test_each_release_and_usage_selects_its_directories(tmp_path, release, directories, split_count_in_all):
    usages = ["train", "test", "dev"]
    for directory, usage in zip(directories, usages, strict=True):
        save_talk(tmp_path / directory, "T", SAMPLES, [(0, 1, usage)])
    assert [tmd.TedliumDataset(tmp_path, release, usage)[0]["transcript"] for usage in usages] == usages
    assert tmd.TedliumDataset(tmp_path, release, "all")[:]["transcript"] == usages[:split_count_in_all]


def test_stm_syntax_variants_are_parsed_and_gaps_are_skipped(tmp_path):
    save_talk(tmp_path / "train", "T", SAMPLES, [])
    (tmp_path / "train/stm/._T.stm").write_bytes(b"\0\5\xff")
    (tmp_path / "train/stm/T.stm").write_bytes(
        b"\xef\xbb\xbf;; note\r\nT 1  Ann\t0 1.001 <NA>  two  spaces \r\n\r\n"
        b"T 1 gap 1 1.5 <o,,unknown> ignore_time_segment_in_scoring\nT 1 Ann 1.5 9 <NA>"
    )
    data = tmd.TedliumDataset(tmp_path, "release2")
    assert data[:]["transcript"] == ["two  spaces", ""]
    assert data.lengths.tolist() == [16015, 8000]
    assert len(tmd.TedliumDataset(tmp_path, "release2", keep_gaps=True)) == 3


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("stm/T.stm", b" 2.00 <o,f0,female> two", b"", r"T\.stm, line 2: 4 fields"),
        ("stm/T.stm", b"2.00", b"2,00", r"T\.stm, line 2: '1\.00' to '2,00'"),
        ("stm/T.stm", b"1.00 2.00", b"5.00 6.00", r"T\.stm, line 2: the segment begins at 5\.0 s"),
        ("stm/T.stm", b"two", b"tw\xf6", r"T\.stm, line 2: byte 0xf6 is not UTF-8"),
        ("stm/T.stm", b"\n", b"\r", r"T\.stm, line 1: lines end in a lone CR"),
        ("sph/T.sph", b"NIST_1A", b"RIFF", r"T\.sph: not a SPHERE file"),
        ("sph/T.sph", b"-s3 pcm", b"-s4 ulaw", r"T\.sph: contains 16-bit ulaw"),
        ("sph/T.sph", b"channel_count -i 1", b"channel_count -i 99999999", r"T\.sph: .* channel_count is 99999999"),
        ("sph/T.sph", b"sample_rate", b"simple_rate", r"T\.sph: .* sample_rate is missing"),
    ],
)
def test_an_invalid_file_is_named_in_the_error(tmp_path, name, old, new, message):
    save_talk(tmp_path / "train", "T", SAMPLES, [(0, 1, "one"), (1, 2, "two")])
    path = tmp_path / "train" / name
    path.write_bytes(path.read_bytes().replace(old, new))
    with pytest.raises(tmd.DataError, match=message):
        tmd.TedliumDataset(tmp_path, "release1")


@pytest.mark.parametrize("num_workers", [0, 1])
def test_only_the_segment_is_read_and_a_truncated_one_fails(tmp_path, num_workers):
    save_talk(tmp_path / "train", "T", SAMPLES, [(0, 1, "one"), (1, 2, "two")])
    os.truncate(tmp_path / "train/sph/T.sph", 1024 + 2 * 16000)
    data = tmd.TedliumDataset(tmp_path, "release1")
    assert np.array_equal(data[0]["waveform"][0], SAMPLES[:16000] / 2**15)
    with pytest.raises(tmd.DataError, match=r"T\.sph: the file is truncated"):
        load_all(data.pad("waveform"), 2, num_workers)


def test_torchaudio_transforms_work_in_map(data_dir):
    data = tmd.TedliumDataset(data_dir, "release3")
    mel = torchaudio.transforms.MelSpectrogram(n_mels=20)
    batch = data.map(mel, "waveform", "mel").pad("mel")[[0, 1]]
    for row in (0, 1):
        assert torch.equal(batch["mel"][row, ..., : batch["mel_length"][row]], mel(data[row]["waveform"]))


@pytest.mark.parametrize(
    ("text", "identifier", "transcript"),
    [
        ("hello world", "", "hello world"),
        ("", "", ""),
        ("<NA> <unk> hello", "<NA>", "<unk> hello"),
        ("<o, f0, male>\thello", "<o, f0, male>", "hello"),
        ("<F0_M> the(2) end(2) (T-0.00-1.00-F0_M-S1)", "<F0_M>", "the(2) end(2)"),
        ("<F0_M> (T-0.00-1.00-F0_M-S1)", "<F0_M>", ""),
        ("i am a (farmer)", "", "i am a (farmer)"),
    ],
)
def test_label_is_optional_and_utterance_key_is_removed(tmp_path, text, identifier, transcript):
    save_talk(tmp_path / "train", "T", SAMPLES, [])
    (tmp_path / "train/stm/T.stm").write_text(f"T 1 Ann 0 1 {text}\nT 1 gap 1 2 IGNORE_TIME_SEGMENT_IN_SCORING\n")
    (row,) = tmd.TedliumDataset(tmp_path, "release1")
    assert (row["identifier"], row["transcript"]) == (identifier, transcript)
