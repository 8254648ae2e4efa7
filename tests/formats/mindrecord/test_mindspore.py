"""Compatibility with MindSpore itself, in the environment that `make peers` builds."""

import pickle
import subprocess
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
import torch

import torch_minddata as tmd
from torch_minddata.mindrecord import FileWriter

from ...helpers import ROOT, are_equal
from .records import make_random_row, make_random_schema, run_check, to_expected_row, write_set

MINDSPORE_PYTHON = ROOT / "build" / "peers" / "bin" / "python"
pytestmark = pytest.mark.skipif(not MINDSPORE_PYTHON.exists(), reason="needs MindSpore: make peers")


class SetSpec(NamedTuple):
    path: str
    schema: dict
    row_batches: list
    shard_count: int

    @property
    def first_shard_path(self):
        return f"{self.path}0" if self.shard_count > 1 else self.path


@pytest.fixture
def run_in_mindspore(tmp_path):
    def run_jobs(jobs):
        pickle_path = tmp_path / "jobs.pickle"
        pickle_path.write_bytes(pickle.dumps(jobs))
        command = [MINDSPORE_PYTHON, Path(__file__).with_name("mindspore_side.py"), pickle_path]
        process = subprocess.run(command, capture_output=True, text=True, timeout=240, cwd=tmp_path)
        assert process.returncode == 0, process.stderr[-3000:]
        return pickle.loads(pickle_path.read_bytes())

    return run_jobs


def convert_mindspore_rows(rows):
    """Return MindSpore's rows of NumPy arrays in the types that `tmd.MindDataset` returns."""

    def convert_value(value):
        if value.dtype.kind == "S":
            return value.tobytes()
        return value if value.ndim else value.item()

    return [to_expected_row({name: convert_value(value) for name, value in row.items()}) for row in rows]


def make_random_specs(directory):
    """No array is empty, because MindSpore misreads those."""
    specs = []
    for seed in range(30):
        rng = np.random.default_rng(seed)
        schema = make_random_schema(rng)
        size_limit = int(rng.choice([9, 300]))
        row_batches = [
            [make_random_row(rng, schema, 1, size_limit) for _ in range(rng.integers(5, 90))] for _ in range(3)
        ]
        specs.append(SetSpec(str(directory / f"set{seed}_"), schema, row_batches, int(rng.choice([1, 3]))))
    return specs


def test_mindspore_reads_files_from_file_writer(run_in_mindspore, tmp_path):
    specs = make_random_specs(tmp_path)
    for index, (path, schema, row_batches, shard_count) in enumerate(specs):
        write_set(path, schema, row_batches[0] + row_batches[1], shard_count, page_size=1 << 15 if index % 2 else None)
        with FileWriter.open_for_append(path) as writer:
            writer.write_raw_data(row_batches[2])
    results = run_in_mindspore([(job, spec.first_shard_path) for job in ("read_rows", "count_rows") for spec in specs])
    for spec, rows, row_count in zip(specs, results[: len(specs)], results[len(specs) :], strict=True):
        assert are_equal(
            convert_mindspore_rows(rows), [to_expected_row(row) for batch in spec.row_batches for row in batch]
        )
        assert row_count == len(rows)


def test_mind_dataset_reads_files_that_mindspore_writes_and_appends_to(run_in_mindspore, tmp_path):
    specs = make_random_specs(tmp_path)
    write_jobs = []
    for index, spec in enumerate(specs):
        if index % 2:
            write_set(spec.path, spec.schema, spec.row_batches[0] + spec.row_batches[1], spec.shard_count)
        else:
            write_jobs.append(("write_set", spec.path, spec.schema, spec.row_batches[:2], spec.shard_count))
        write_jobs.append(("append_rows", spec.first_shard_path, spec.row_batches[2]))
    read_jobs = [("read_rows", spec.first_shard_path) for spec in specs]
    results = run_in_mindspore(write_jobs + read_jobs)
    for spec, rows in zip(specs, results[len(write_jobs) :], strict=True):
        assert len(rows) == sum(map(len, spec.row_batches))
        assert are_equal(list(tmd.MindDataset(spec.path)), convert_mindspore_rows(rows))
        problems, note = run_check(spec.path)
        assert problems == []
        assert "no checksums" in note


def test_mindspore_reads_files_from_save(run_in_mindspore, data_dir, tmp_path):
    images = tmd.STL10Dataset(data_dir)
    images_path = str(tmp_path / "images")
    images.save(images_path)
    talks = tmd.TedliumDataset(data_dir, "release3")
    talks.take(2).save(tmp_path / "talks", num_files=3)
    extra_row = {"image": images[3]["image"].numpy().tobytes(), "label": 9}
    jobs = [
        ("read_rows", images_path),
        ("read_rows", images_path, ["label"]),
        ("read_rows", str(tmp_path / "talks0")),
        ("append_rows", images_path, [extra_row]),
    ]
    image_rows, label_rows, talk_rows = map(convert_mindspore_rows, run_in_mindspore(jobs)[:3])
    assert are_equal(image_rows, [{"image": row["image"].ravel(), "label": row["label"]} for row in images])
    assert [row["label"] for row in label_rows] == images.targets.tolist()
    assert are_equal(talk_rows, [dict(sorted(row.items())) for row in talks.take(2)])
    appended = tmd.MindDataset(images_path)
    assert torch.equal(appended[-1]["image"], images[3]["image"])
    assert appended.classes == images.classes
