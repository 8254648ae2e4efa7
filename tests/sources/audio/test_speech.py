import io
import struct

import numpy as np
import pytest
import soundfile

import torch_minddata as tmd

from ..layouts import encode_audio, write_file

YES_NO_NAME = "0_0_1_0_1_1_0_1.wav"


def encode_wav(samples, subtype):
    buffer = io.BytesIO()
    soundfile.write(buffer, samples, 8000, subtype, format="WAV")
    return bytearray(buffer.getvalue())


@pytest.mark.parametrize("riff_size", [0, 8, 36, None])
@pytest.mark.parametrize("subtype", ["PCM_16", "PCM_24", "PCM_U8", "FLOAT"])
@pytest.mark.parametrize("amplitude", [0, 1])
def test_unfinalized_wav_has_all_frames(tmp_path, riff_size, subtype, amplitude):
    encoded = encode_wav(np.random.default_rng(0).uniform(-amplitude, amplitude, (800, 2)), subtype)
    expected, _ = soundfile.read(io.BytesIO(encoded), dtype="float32")
    struct.pack_into("<I", encoded, encoded.index(b"data") + 4, 0)
    if riff_size is not None:
        struct.pack_into("<I", encoded, 4, riff_size)
    write_file(tmp_path / YES_NO_NAME, bytes(encoded))
    data = tmd.YesNoDataset(tmp_path)
    assert np.array_equal(data[0]["waveform"], expected.T)
    assert data.lengths.tolist() == [800]


@pytest.mark.parametrize("trailer", [b"", b"LIST\4\0\0\0INFO"])
def test_empty_wav_has_no_frames(tmp_path, trailer):
    encoded = encode_wav(np.zeros(0), "PCM_16") + trailer
    struct.pack_into("<I", encoded, 4, len(encoded) - 8)
    write_file(tmp_path / YES_NO_NAME, bytes(encoded))
    data = tmd.YesNoDataset(tmp_path)
    assert data[0]["waveform"].shape == (1, 0)
    assert data.lengths.tolist() == [0]


def test_speech_commands_reads_the_test_set_archive(tmp_path):
    for name in ("_silence_/noise_1.wav", "_unknown_/bed_ab_nohash_1.wav.wav", "yes/cd_nohash_2.wav"):
        write_file(tmp_path / name, encode_audio(0))
    data = tmd.SpeechCommandsDataset(tmp_path, "all")
    actual = [(row["label"], row["speaker_id"], row["utterance_number"]) for row in data]
    assert actual == [("_silence_", "", 0), ("_unknown_", "bed_ab", 1), ("yes", "cd", 2)]
