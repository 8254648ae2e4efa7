import os
from types import SimpleNamespace

import pytest

from torch_minddata.storage import read_ahead

from ..helpers import are_equal
from ..sources.test_contract import ON_DISK_SOURCES, to_map_style_and_stream

pytestmark = pytest.mark.skipif(not hasattr(os, "posix_fadvise"), reason="the platform has no posix_fadvise")


@pytest.fixture
def disk(monkeypatch):
    """A fake disk that records read-ahead requests. While `is_active`, each `getrusage` reports more input blocks."""
    disk = SimpleNamespace(is_active=True, ru_inblock=0, requests=[])

    def get_resource_usage(who):
        if disk.is_active:
            disk.ru_inblock += 1
        return disk

    def record_request(file_descriptor, offset, size, advice):
        disk.requests.append((offset, size))

    monkeypatch.setattr(read_ahead._DiskActivity, "input_block_count", -1)
    monkeypatch.setattr("resource.getrusage", get_resource_usage)
    monkeypatch.setattr(os, "posix_fadvise", record_request)
    return disk


@pytest.mark.parametrize("source_name", ["stl10", "Cifar10", "sun397", "tedlium", "YesNo", "mindrecord set", "text"])
def test_batch_is_read_ahead_only_while_page_cache_is_cold(source_name, data_dir, disk):
    dataset = to_map_style_and_stream(ON_DISK_SOURCES[source_name](data_dir))[0]
    expected = dataset[[5, 0, 3]]
    assert len(disk.requests) >= 3
    disk.is_active = False
    for _ in range(9):
        disk.requests.clear()
        assert are_equal(dataset[[5, 0, 3]], expected)
    assert disk.requests == []


def test_aligned_requests_cover_each_span(disk):
    read_ahead.read_ahead(__file__, [(1 << 20, 300_000), (70_000, 5)])
    read_ahead.read_ahead("no such file")
    assert disk.requests == [(1 << 16, 1 << 16), (1 << 20, 1 << 18), (5 << 18, 1 << 16)]
