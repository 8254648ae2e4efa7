"""How time and memory grow with a corpus: `python -m benchmarks.large`. It needs 5 GB of disk while it runs."""

import argparse
import os
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

from torch_minddata.mindrecord import FileWriter

from .runner import TMD_MODULE, Runner
from .workloads import list_implementations

FILES_PER_CLASS = 1000
ROWS_PER_SHARD = 100


def write_images(directory, count):
    for label in range(count // FILES_PER_CLASS):
        class_directory = directory / f"class{label:04}"
        class_directory.mkdir()
        Image.new("RGB", (32, 32), label).save(class_directory / "0.jpg")
        for number in range(1, FILES_PER_CLASS):
            os.link(class_directory / "0.jpg", class_directory / f"{number}.jpg")


def write_lines(directory, count):
    million_lines = "".join(f"this is line {number:07} of a million of them\n" for number in range(10**6))
    with (directory / "0.txt").open("w") as file:
        file.writelines([million_lines] * (count // 10**6))


def write_text_shards(directory, count):
    for number in range(count):
        (directory / f"{number}.txt").write_text("a line of text\n" * ROWS_PER_SHARD)


def write_record_shards(directory, count):
    for number in range(count // 1000):
        with FileWriter(directory / f"set{number}.mindrecord", 1000) as writer:
            writer.add_schema({"ids": {"type": "int32", "shape": [16]}, "label": {"type": "int32"}})
            writer.write_raw_data([{"ids": np.arange(16), "label": 1}] * (1000 * ROWS_PER_SHARD))


# Each case's corpus writer, its function in `tmd_loaders`, and the larger of its two sizes.
CASES = {
    "image files": (write_images, "load_image_directory", 10**6),
    "lines": (write_lines, "load_text_files", 10**8),
    "text files": (write_text_shards, "load_text_files", 10**4),
    "MindRecord shards": (write_record_shards, "load_record_shards", 10**4),
}


def measure_case(write_corpus, function, count):
    [implementation] = list_implementations([TMD_MODULE], function, worker_counts=(0,))
    with tempfile.TemporaryDirectory() as directory:
        data_directory = Path(directory, "data")
        data_directory.mkdir()
        write_corpus(data_directory, count)
        runner = Runner(implementation, Path(directory), sampling_seconds=0.02)
        runner.close()
    return runner


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("keywords", nargs="*", help="run only the cases whose name contains one of these")
    keywords = parser.parse_args().keywords
    for name, (write_corpus, function, max_count) in CASES.items():
        if keywords and not any(keyword in name for keyword in keywords):
            continue
        for count in (max_count // 10, max_count):
            runner = measure_case(write_corpus, function, count)
            print(
                f"{count:>11,} {name:<18} first batch {runner.first_batch_seconds:6.2f} s, "
                f"first epoch {runner.first_epoch_seconds:6.1f} s, {runner.peak_bytes / 1e6:4.0f} MB",
                flush=True,
            )


if __name__ == "__main__":
    main()
