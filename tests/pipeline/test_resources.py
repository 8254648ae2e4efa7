import os
import sys
from pathlib import Path
lazy import resource

import pytest
from torch.utils.data import DataLoader

import torch_minddata as tmd

from ..helpers import collect_numbers, write_numbered_files

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


def get_private_kilobytes(rows):
    lines = Path("/proc/self/smaps_rollup").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("Private_Dirty"))


def test_the_private_memory_of_a_worker_does_not_grow(tmp_path):
    data = tmd.TextFileDataset(write_numbered_files(tmp_path, [1_000_000])).indexed()
    loader = DataLoader(data, 10_000, sampler=tmd.ShardSampler(data), num_workers=1, collate_fn=get_private_kilobytes)
    memory_sizes = list(loader)
    assert len(memory_sizes) == 100
    assert max(memory_sizes[-10:]) - max(memory_sizes[:10]) < 8000


@pytest.mark.parametrize("suffix", [".txt", ".txt.gz"])
def test_a_thousand_files_need_few_descriptors(tmp_path, suffix):
    files = write_numbered_files(tmp_path, [3] * 1000, suffix)
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, limits[1]))
    try:
        stream = tmd.TextFileDataset(files, shuffle=True)
        indexed = stream.indexed()
        descriptor_counts = []
        for _ in range(3):
            assert (
                sorted(collect_numbers(stream))
                == sorted(collect_numbers(DataLoader(indexed, 1500, shuffle=True)))
                == list(range(3000))
            )
            descriptor_counts.append(len(os.listdir("/proc/self/fd")))
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert descriptor_counts[2] <= descriptor_counts[0]
