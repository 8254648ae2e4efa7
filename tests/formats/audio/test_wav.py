"""WAV reading against libsndfile. `test_binary_kernels.py` fuzzes again with bounds checks."""

import io
import os
import random
import struct

import numpy as np
import pytest
import soundfile
import torch

import torch_minddata as tmd
from torch_minddata.formats import file_batch
from torch_minddata.formats.audio.pcm import read_pcm_lazily
from torch_minddata.formats.audio.wav import read_waveforms

CASE_COUNT = int(os.environ.get("FUZZ_CASES", 300))


@pytest.fixture(params=["kernels", "portable"])
def implementation(request, monkeypatch):
    if request.param == "portable":
        monkeypatch.setattr(file_batch, "_HAS_FILE_KERNELS", False)


def encode_wav(frame_count, channel_count, subtype="PCM_16", junk_bytes=0):
    buffer = io.BytesIO()
    samples = np.random.default_rng(frame_count).uniform(-1, 1, (frame_count, channel_count))
    soundfile.write(buffer, samples, 8000 + frame_count, subtype, format="WAV")
    junk = b"JUNK" + struct.pack("<I", junk_bytes) + bytes(junk_bytes + junk_bytes % 2) if junk_bytes else b""
    body = b"WAVE" + junk + buffer.getvalue()[12:]
    return b"RIFF" + struct.pack("<I", len(body)) + body


def write_recordings(directory, contents):
    paths = [directory / f"{'_'.join(f'{index:08b}')}.wav" for index in range(len(contents))]
    for path, data in zip(paths, contents, strict=True):
        path.write_bytes(data)
    return list(map(str, paths))


def read_with_libsndfile(path):
    return torch.from_numpy(soundfile.read(path, dtype="float32", always_2d=True)[0].T)


@pytest.mark.parametrize("channel_count", [1, 3])
@pytest.mark.parametrize("last_format", [{}, {"subtype": "PCM_24"}, {"junk_bytes": 5000}], ids=str)
@pytest.mark.parametrize("length", [None, 80_000])
def test_padded_batch_matches_libsndfile(tmp_path, implementation, channel_count, last_format, length):
    frame_counts = [1, 70_000, 32_768, 500, 9]
    contents = [encode_wav(frame_count, channel_count, junk_bytes=3) for frame_count in frame_counts[:-1]]
    paths = write_recordings(tmp_path, [*contents, encode_wav(frame_counts[-1], channel_count, **last_format)])
    data = tmd.YesNoDataset(tmp_path)
    batch = data.pad("waveform", value=-2, length=length, axis=1)[[0, 1, 2, 3, 4]]
    expected = torch.full((5, channel_count, length or 70_000), -2.0)
    for index, path in enumerate(paths):
        expected[index, :, : frame_counts[index]] = read_with_libsndfile(path)
        assert torch.equal(data[index]["waveform"], read_with_libsndfile(path))
    assert torch.equal(batch["waveform"], expected)
    assert batch["waveform_length"].tolist() == frame_counts
    assert batch["sample_rate"].tolist() == [8000 + frame_count for frame_count in frame_counts]


def test_rows_with_different_channel_counts_need_both_axes(tmp_path):
    paths = write_recordings(tmp_path, [encode_wav(9, 1), encode_wav(5, 2)])
    data = tmd.YesNoDataset(tmp_path)
    with pytest.raises(ValueError, match="also differ along axis 0"):
        data.pad("waveform", axis=1)[[0, 1]]
    batch = data.pad("waveform", axis=[0, 1])[[0, 1]]
    assert torch.equal(batch["waveform"][1, :, :5], read_with_libsndfile(paths[1]))


def test_big_endian_frames_are_converted(tmp_path, implementation):
    samples = np.arange(-32768, 32768, dtype=">i2").reshape(-1, 2)
    files = file_batch.FileBatch(write_recordings(tmp_path, [b"abc" + samples.tobytes()]))
    (waveform,) = read_pcm_lazily(files, np.array([3]), np.array([len(samples)]), np.array([2]), True).get_values()
    assert np.array_equal(waveform, samples.T / 32768)


def test_a_file_that_shrinks_after_its_header_was_read_is_named(tmp_path, implementation):
    paths = write_recordings(tmp_path, [encode_wav(100, 1)] * 2)
    waveforms, _ = read_waveforms(paths)
    os.truncate(paths[1], 100)
    with pytest.raises(tmd.DataError, match=r"0_1\.wav: the file changed while it was being read"):
        waveforms.get_values()


def test_a_corrupt_header_raises_or_gives_the_samples_of_libsndfile(tmp_path):
    rng = random.Random(0)
    intact = encode_wav(20, 2, junk_bytes=3)
    samples_start = intact.index(b"data") + 8
    for _ in range(CASE_COUNT):
        data = bytearray(intact)
        data[rng.randrange(samples_start)] = rng.choice([1, 2, 16, 0xFF, rng.randrange(1, 256)])
        (path,) = write_recordings(tmp_path, [data[: rng.randrange(len(data))] if rng.random() < 0.2 else data])
        try:
            (actual,) = read_waveforms([path])[0].get_values()
            expected = read_with_libsndfile(path)
        except tmd.DataError, soundfile.LibsndfileError:  # libsndfile also checks fields that we do not need
            continue
        assert torch.equal(actual, expected)
