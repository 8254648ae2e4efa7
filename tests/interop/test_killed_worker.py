"""A killed worker must not leave a partial message in the loader's pipe, on which the loader would wait forever."""

import multiprocessing
import multiprocessing.connection
import multiprocessing.util
import select
import signal
import sys
import tempfile
from multiprocessing.reduction import ForkingPickler

import pytest
import torch
from torch.utils.data import DataLoader, default_collate

import torch_minddata as tmd
from torch_minddata.interop import shared_buffers
from torch_minddata.interop.worker_transport import _DictBatch

from ..helpers import Numbers, are_equal, start_python, wait_for_output

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="relies on Linux's PIPE_BUF")

ENVELOPE_BYTES = 1500
VALUE_FACTORIES = {
    "bytes tensor": lambda size: torch.ones(size, dtype=torch.uint8),
    "integer tensor": lambda size: torch.arange(size),
    "string": lambda size: "x" * size,
    "bytes": lambda size: b"x" * size,
    "tokens": lambda size: [str(number) for number in range(size)],
}


@pytest.fixture
def message_sizes(monkeypatch):
    """A list to which the size of every message that this process receives is appended."""
    sizes = []
    receive_bytes = multiprocessing.connection.Connection.recv_bytes

    def record_size(connection, *arguments):
        message = receive_bytes(connection, *arguments)
        sizes.append(len(message))
        return message

    monkeypatch.setattr(multiprocessing.connection.Connection, "recv_bytes", record_size)
    return sizes


def make_growing_dataset(kind):
    """Each batch of 4 rows is larger than the last, from a few bytes to more than the capacity of a pipe."""
    return Numbers(4 * 28).project("n").map(lambda n: VALUE_FACTORIES[kind](int(1.45 ** (int(n) // 4))))


def collate_built_rows(rows):
    return default_collate(list(rows))


def assert_messages_are_atomic(message_sizes, source, batch_size, **options):
    expected = list(DataLoader(source, batch_size, **options))
    loader = DataLoader(source, batch_size, num_workers=1, multiprocessing_context="fork", **options)
    assert are_equal(list(loader), expected)
    assert len(message_sizes) >= len(expected)
    assert max(message_sizes) + ENVELOPE_BYTES <= select.PIPE_BUF


@pytest.mark.parametrize("kind", VALUE_FACTORIES)
def test_batches_of_any_size_are_written_atomically(kind, message_sizes):
    data = make_growing_dataset(kind)
    assert_messages_are_atomic(message_sizes, data, 4)
    assert_messages_are_atomic(message_sizes, data.tuples(), 4)
    assert_messages_are_atomic(message_sizes, data.stream().batch(4), None)


@pytest.mark.parametrize("kind", VALUE_FACTORIES)
def test_collated_rows_of_any_size_are_written_atomically(kind, message_sizes):
    data = make_growing_dataset(kind)
    assert_messages_are_atomic(message_sizes, data.stream(), 4)
    assert_messages_are_atomic(message_sizes, data, 4, collate_fn=collate_built_rows)


def test_collated_rows_of_a_text_file_are_written_atomically(data_dir, message_sizes):
    assert_messages_are_atomic(message_sizes, tmd.TextFileDataset(data_dir / "text/*.txt"), 100)


def test_nested_batches_use_separate_buffers(message_sizes):
    def collate_twice(rows):
        batch = default_collate(rows)
        batch["nested"] = default_collate(rows)
        return batch

    assert_messages_are_atomic(message_sizes, make_growing_dataset("bytes tensor"), 4, collate_fn=collate_twice)


def test_a_buffer_is_reused_however_many_batches_are_prefetched():
    def count_allocations(worker_id):
        create_buffer = shared_buffers.SharedBuffer

        def create_and_count(size):
            allocation_count.value += 1
            return create_buffer(size)

        shared_buffers.SharedBuffer = create_and_count

    allocation_count = multiprocessing.Value("i", 0)
    data = Numbers(400).project("n").map(lambda n: "x" * 5000)
    options = {"prefetch_factor": 20, "worker_init_fn": count_allocations, "multiprocessing_context": "fork"}
    assert len(list(DataLoader(data, 2, num_workers=1, **options))) == 200
    assert 0 < allocation_count.value <= 21


def test_batches_go_through_the_pipe_without_a_writable_temporary_directory(tmp_path):
    def remove_temporary_directory(worker_id):
        multiprocessing.current_process()._config.pop("tempdir", None)
        tempfile.tempdir = str(tmp_path / "missing")
        multiprocessing.util._get_base_temp_dir = lambda _: tempfile.tempdir
        with pytest.raises(FileNotFoundError):
            ForkingPickler.dumps(torch.ones(1))

    data = make_growing_dataset("string")
    options = {"worker_init_fn": remove_temporary_directory, "multiprocessing_context": "fork", "timeout": 60}
    assert are_equal(list(DataLoader(data, 4, num_workers=1, **options)), list(DataLoader(data, 4)))


def test_a_buffer_whose_worker_has_exited_raises_a_runtime_error():
    def send_batch():
        torch.set_num_threads(1)  # as in a loader's worker: OpenMP's threads do not survive a fork
        sender.send(_DictBatch(text=["x" * 10_000]))

    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    worker = context.Process(target=send_batch)
    worker.start()
    worker.join()
    with pytest.raises(RuntimeError, match=f"worker \\({worker.pid} "):
        receiver.recv()


def iterate_after_killing_worker(start_method):
    signal.alarm(120)  # terminates this process if the loader hangs
    data = tmd.NumpySlicesDataset({"text": [f"{number:>100000}" for number in range(20)]})
    iterator = iter(DataLoader(data, 2, num_workers=1, multiprocessing_context=start_method))
    next(iterator)
    # A batch exceeds the capacity of the pipe, so a worker that wrote it there would now be within that write.
    assert iterator._worker_result_queue._reader.poll(60)
    with pytest.raises(RuntimeError, match="worker"):
        (worker,) = multiprocessing.active_children()
        worker.kill()
        worker.join()
        list(iterator)


@pytest.mark.parametrize("start_method", ["fork", "forkserver", "spawn"])
def test_a_worker_that_is_killed_while_sending_raises(start_method):
    script = f"from {__name__} import iterate_after_killing_worker; iterate_after_killing_worker({start_method!r})"
    wait_for_output(start_python("-c", script))
