import multiprocessing

import pytest
import torch

import torch_minddata as tmd
from torch_minddata.cli import corpora

from .sources import layouts

multiprocessing.set_forkserver_preload(["torch_minddata", "tests.helpers"])  # or each worker would import torch


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and not torch.cuda.is_available():
        pytest.skip("no GPU")


@pytest.fixture(autouse=True)
def reset_process_state(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
    for name in ("RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE"):
        monkeypatch.delenv(name, raising=False)
    tmd.set_num_parallel_workers(3)  # the pool is used on any machine
    yield
    tmd.set_num_parallel_workers(None)


@pytest.fixture(scope="session")
def data_dir(tmp_path_factory):
    """A directory `data` with a small corpus in each layout. Tests must not change it."""
    directory = tmp_path_factory.mktemp("corpora") / "data"
    corpora.write_stl10(directory, 40)
    corpora.write_sun397(directory, 16)
    corpora.write_tedlium(directory, 20)
    corpora.write_sst2(directory, 100)
    corpora.write_text(directory, 100)
    corpora.write_csv(directory, 100)
    tmd.TedliumDataset(directory, "release3").save(directory / "talks.mindrecord", num_files=3)
    tmd.STL10Dataset(directory).save(directory / "stl10.mindrecord")
    layouts.write_all(directory)
    return directory
