"""Reading a corrupt file returns rows or raises DataError, in bounded memory. Set FUZZ_CASES=20000 for a long run."""

import faulthandler
import gzip
import os
import re
import shutil
import tracemalloc
import warnings

import numpy as np
import pytest
import torch

import torch_minddata as tmd
from torch_minddata.cli.corpora import save_talk

from .helpers import encode_image, generate_image
from .sources.layouts import encode_audio, write_file

CASE_COUNT = int(os.environ.get("FUZZ_CASES", 80))
MAX_MEMORY_BYTES = 1 << 31  # the largest image that Pillow allows needs nearly this much
BYTE_PATTERNS = [
    b"\0",
    b"\xff",
    b"\xff" * 8,
    b"\xff\xff\xff\x7f",
    b"\0" * 8,
    b"\n",
    b"\r",
    b'"',
    b",",
    b" ",
    b"\xff\xc0",
]
NUMBER_LITERALS = [b"-1", b"0", b"1e308", b"nan", b"9" * 12, b"9" * 30, b"1.5", b"null", b"[]", b'"x"', "²".encode()]


def corrupt_bytes(data, rng):
    data = bytearray(data)
    for _ in range(rng.integers(1, 4)):
        # Mutate near nonzero bytes, since pages are mostly padding, and often near the first ones, in the header.
        nonzero_offsets = np.frombuffer(bytes(data) + b"\1", np.uint8).nonzero()[0]
        candidate_offsets = nonzero_offsets[: rng.choice([30, 300, len(data) + 1])]
        offset = max(0, int(rng.choice(candidate_offsets) + rng.integers(-1, 4)))
        pattern = BYTE_PATTERNS[rng.integers(len(BYTE_PATTERNS))]
        mutation = rng.integers(8)
        number_matches = list(re.finditer(rb"\d+", bytes(data[:4000])))
        if mutation == 0:
            del data[offset : rng.choice([offset + 1, offset + 9, len(data)])]
        elif mutation == 1:
            data[offset:offset] = pattern
        elif mutation < 4:
            data[offset : offset + len(pattern)] = pattern
        elif mutation == 4 and number_matches:
            replacement = NUMBER_LITERALS[rng.integers(len(NUMBER_LITERALS))]
            start, stop = number_matches[rng.integers(len(number_matches))].span()
            data[start:stop] = replacement
        else:
            data[offset : offset + 1] = rng.bytes(1)
    return bytes(data)


# A `set_up_*` function writes a valid file, and returns its path and a function that reads it.


def make_tedlium_setup(suffix):
    def set_up_file(directory, data_dir):
        save_talk(directory / "data", "T", np.arange(16000, dtype=np.int16), [(0, 0.4, "one"), (0.4, 1, "two words")])
        path = directory / f"data/{suffix}/T.{suffix}"
        return path, lambda: tmd.TedliumDataset(directory, "release3").pad("waveform")[:]

    return set_up_file


def make_mindrecord_setup(suffix, size):
    def set_up_file(directory, data_dir):
        rows = [{"ids": torch.arange(n * size), "x": torch.ones(2, n + 1), "text": "é" * n, "n": n} for n in range(5)]
        tmd.GeneratorDataset(rows).save(directory / "a")
        return directory / f"a{suffix}", lambda: tmd.MindDataset(directory / "a")[:]

    return set_up_file


def make_idx_setup(name):
    def set_up_file(directory, data_dir):
        shutil.copytree(data_dir / "MNIST/raw", directory / "raw")
        return directory / "raw" / name, lambda: tmd.MnistDataset(directory / "raw")[:]

    return set_up_file


def make_tfrecord_setup(compression):
    def set_up_file(directory, data_dir):
        content = min((data_dir / "examples").iterdir()).read_bytes()
        path = write_file(directory / "a", gzip.compress(content) if compression else content)
        return path, lambda: list(tmd.TFRecordDataset(path, compression_type=compression))

    return set_up_file


def make_image_setup(image_format, **options):
    def set_up_file(directory, data_dir):
        path = write_file(directory / "a", encode_image(generate_image(70, 50), image_format, **options))
        decoders = tmd.vision.RandomCropDecodeResize(8), tmd.vision.DecodeResize(9, 8)
        return path, lambda: [decoder(path.read_bytes()) for decoder in decoders]

    return set_up_file


def set_up_wav(directory, data_dir):
    return write_file(directory / "0_0_0_0_0_0_0_1.wav", encode_audio(3)), lambda: tmd.YesNoDataset(directory)[:]


def set_up_csv(directory, data_dir):
    path = write_file(directory / "a.csv", ["n,text", '1,"a ""b""', 'c"', "22,é", '333,""'])
    return path, lambda: list(tmd.CSVDataset(path, column_defaults=[0]))


SETUP_BY_FORMAT = {
    "SPHERE": make_tedlium_setup("sph"),
    "STM": make_tedlium_setup("stm"),
    "MindRecord": make_mindrecord_setup("", 3),
    "MindRecord index": make_mindrecord_setup(".db", 3000),
    "IDX images": make_idx_setup("train-images-idx3-ubyte"),
    "IDX labels": make_idx_setup("train-labels-idx1-ubyte"),
    "TFRecord": make_tfrecord_setup(None),
    "TFRecord GZIP": make_tfrecord_setup("GZIP"),
    "PNG": make_image_setup("PNG"),
    "JPEG": make_image_setup("JPEG"),
    "progressive JPEG": make_image_setup("JPEG", progressive=True),
    "PPM": make_image_setup("PPM"),
    "WAV": set_up_wav,
    "CSV": set_up_csv,
}


@pytest.mark.parametrize("format_name", SETUP_BY_FORMAT)
def test_a_corrupt_file_yields_rows_or_raises_data_error(format_name, data_dir, tmp_path):
    path, read = SETUP_BY_FORMAT[format_name](tmp_path, data_dir)
    original_bytes = path.read_bytes()
    error_count = 0
    assert read()
    warnings.filterwarnings("ignore", "Image size")
    tracemalloc.start()
    try:
        for seed in range(CASE_COUNT):
            path.unlink()  # a memory map of the previous case may still be open
            path.write_bytes(corrupt_bytes(original_bytes, np.random.default_rng(seed)))
            faulthandler.dump_traceback_later(120, exit=True)
            try:
                read()
            except tmd.DataError:
                error_count += 1
            assert tracemalloc.get_traced_memory()[1] < MAX_MEMORY_BYTES, seed
    finally:
        faulthandler.cancel_dump_traceback_later()
        tracemalloc.stop()
    assert error_count or format_name == "MindRecord index"  # an invalid index is ignored
