import multiprocessing
import threading

import pytest
import torch
from torch.utils.data import DataLoader

import torch_minddata as tmd
from torch_minddata.core import process
from torch_minddata.core.threads import map_in_threads


def test_tasks_run_concurrently_and_keep_their_order():
    barrier = threading.Barrier(3, timeout=60)

    def wait_at_barrier(index):
        barrier.wait()
        return index

    assert map_in_threads(wait_at_barrier, 6) == list(range(6))


def test_with_one_thread_tasks_run_on_the_calling_thread():
    tmd.set_num_parallel_workers(1)
    assert set(map_in_threads(lambda i: threading.current_thread(), 5)) == {threading.current_thread()}


def test_the_first_error_is_raised_and_the_pool_remains_usable():
    def fail_from_index_4(i):
        if i >= 4:
            raise KeyError(i)

    with pytest.raises(KeyError, match="4"):
        map_in_threads(fail_from_index_4, 100)
    assert map_in_threads(lambda i: map_in_threads(lambda j: i * j, 2), 3) == [[0, 0], [0, 1], [0, 2]]


def test_the_torch_thread_count_is_one_in_the_pool_and_unchanged_elsewhere():
    initial_count = torch.get_num_threads()
    counts_in_new_thread = []
    tmd.set_num_parallel_workers(5)
    assert set(map_in_threads(lambda i: torch.get_num_threads(), 20)) == {1}
    thread = threading.Thread(target=lambda: counts_in_new_thread.append(torch.get_num_threads()))
    thread.start()
    thread.join()
    assert [torch.get_num_threads()] == counts_in_new_thread == [initial_count]


def test_the_pool_works_in_a_forked_child():
    map_in_threads(str, 8)
    context = multiprocessing.get_context("fork")
    results = context.Queue()
    child = context.Process(target=lambda: results.put(map_in_threads(str, 4)))
    child.start()
    assert results.get(timeout=60) == ["0", "1", "2", "3"]
    child.join()


class ThreadCountDataset(tmd.MapDataset):
    def __len__(self):
        return 2

    def read(self, rows, wanted):
        return {"threads": [tmd.get_num_parallel_workers()] * len(rows)}


def test_the_cpus_of_a_rank_are_divided_among_its_workers(monkeypatch):
    tmd.set_num_parallel_workers(None)
    monkeypatch.setattr(process, "_count_rank_cpus", lambda world_size: 8)
    assert tmd.get_num_parallel_workers() == 8
    loader = DataLoader(ThreadCountDataset(), num_workers=2, multiprocessing_context="fork")
    assert [batch["threads"].item() for batch in loader] == [4, 4]


def test_the_setting_reaches_spawned_workers():
    tmd.set_num_parallel_workers(7)
    loader = DataLoader(ThreadCountDataset(), batch_size=2, num_workers=1, multiprocessing_context="spawn")
    assert next(iter(loader))["threads"].tolist() == [7, 7]
    with pytest.raises(ValueError, match="at least 1"):
        tmd.set_num_parallel_workers(0)
