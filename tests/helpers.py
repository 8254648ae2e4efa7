import gzip
import io
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils.data import DataLoader

import torch_minddata as tmd
from torch_minddata.cli.corpora import save_lines

ROOT = Path(__file__).parent.parent
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)]


class Numbers(tmd.MapDataset):
    """Row `n` holds `first + n`, its label `n % 3`, and a vector of length `1 + n % 4`. It logs what is read."""

    def __init__(self, size, first=0):
        self.size = size
        self.first = first
        self.reads = []
        self.classes = ["zero", "one", "two"]
        self.targets = np.arange(size) % 3

    def __len__(self):
        return self.size

    def read(self, rows, wanted):
        columns = {"n": rows + self.first, "label": rows % 3}
        if "vector" in wanted:
            columns["vector"] = [torch.full((1 + row % 4,), float(row)) for row in rows.tolist()]
        self.reads.append((rows.tolist(), "vector" in wanted))
        return columns

    @property
    def rows_read(self):
        return [row for rows, _ in self.reads for row in rows]


def write_numbered_files(directory, sizes, suffix=".txt"):
    """Write files with `sizes` lines, which hold the consecutive numbers from 0."""
    paths = []
    start = 0
    for number, size in enumerate(sizes):
        paths.append(directory / f"part{number:03}{suffix}")
        save_lines(paths[-1], map(str, range(start, start + size)))
        if suffix.endswith(".gz"):
            paths[-1].write_bytes(gzip.compress(paths[-1].read_bytes(), 1))
        start += size
    return paths


def get_numbers(item):
    """Return the numbers in a row or a batch of `Numbers` or `write_numbered_files`."""
    values = item["text" if "text" in item else "n"]
    return [int(value) for value in (values if isinstance(values, (list, torch.Tensor)) else [values])]


def collect_numbers(items):
    return [number for item in items for number in get_numbers(item)]


def collect_batches(items):
    return [get_numbers(item) for item in items]


def are_equal(first, second):
    if isinstance(first, torch.Tensor):
        return isinstance(second, torch.Tensor) and first.dtype == second.dtype and torch.equal(first, second)
    if isinstance(first, dict):
        return list(first) == list(second) and all(are_equal(first[name], second[name]) for name in first)
    if isinstance(first, (list, tuple)):
        return (
            isinstance(second, (list, tuple))
            and len(first) == len(second)
            and all(are_equal(*pair) for pair in zip(first, second, strict=True))
        )
    return type(first) is type(second) and first == second


def generate_image(height, width, seed=0):
    """Return an image with detail at every scale, as photographs have."""
    rng = np.random.default_rng(seed)
    total = np.zeros((height, width, 3))
    for cells, strength in ((3, 0.5), (12, 0.25), (50, 0.15), (200, 0.1)):
        noise = Image.fromarray(rng.integers(0, 256, (cells, cells, 3), np.uint8))
        total += strength * np.asarray(noise.resize((width, height), Image.Resampling.BICUBIC))
    return Image.fromarray(total.astype(np.uint8))


def encode_image(image, image_format="JPEG", **options):
    buffer = io.BytesIO()
    image.save(buffer, image_format, **options)
    return buffer.getvalue()


def decode_with_pillow(data):
    return torch.from_numpy(np.array(Image.open(io.BytesIO(data)).convert("RGB"))).permute(2, 0, 1)


def find_python_blocks(path):
    """Return the Python examples of a page, each with the heading above it."""
    heading = ""
    blocks = []
    for match in re.finditer(r"^```(\w*)\n(.*?)^```|^#+ ([^\n]*)", path.read_text("utf-8"), re.M | re.S):
        heading = match[3] or heading
        if match[1] == "python":
            blocks.append((heading, match[2]))
    return blocks


def start_python(*arguments, **options):
    environment = {**os.environ, "PYTHONPATH": str(ROOT), "CUDA_VISIBLE_DEVICES": "", "HF_HUB_OFFLINE": "1"}
    command = [sys.executable, *map(str, arguments)]
    return subprocess.Popen(
        command, env=environment, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, **options
    )


def wait_for_output(process, succeeds=True):
    try:
        output, _ = process.communicate(timeout=240)
    finally:
        process.terminate()
    assert (process.returncode == 0) == succeeds, output[-6000:]
    return output


def run_torchrun(rank_count, *arguments, succeeds=True):
    launch = ["-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1", f"--nproc-per-node={rank_count}"]
    return wait_for_output(start_python(*launch, *arguments), succeeds)


def save_and_load(state):
    buffer = io.BytesIO()
    torch.save(state, buffer)
    return torch.load(io.BytesIO(buffer.getvalue()))


def load_all(data, batch_size, workers):
    """Load all batches, and stop the workers: in the garbage collector, a failed loader waits 5 s for each."""
    iterator = iter(DataLoader(data, batch_size, num_workers=workers))
    try:
        return list(iterator)
    finally:
        if workers:
            iterator._shutdown_workers()
