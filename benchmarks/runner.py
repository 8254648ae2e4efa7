"""Runs each implementation in its own process, and interleaves their timed runs."""

import importlib
import multiprocessing
import os
import subprocess
import sys
import time
import warnings
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NamedTuple

import psutil

ROOT = Path(__file__).parent.parent
PEERS_PYTHON = ROOT / "build" / "peers" / "bin" / "python"
TMD_MODULE = "tmd_loaders"
MIN_RUN_SECONDS = 0.5
WARMUP_THRESHOLD_SECONDS = 1.5


class Implementation(NamedTuple):
    label: str
    module: str  # in `benchmarks.implementations`
    function: str
    num_workers: int
    settings: dict
    core_count: int | None = None  # limits the CPU affinity of its process

    @property
    def interpreter(self):
        return PEERS_PYTHON if self.module in ("mindspore", "dali", "hf_tokenizers") else Path(sys.executable)


def _count_rows(batch):
    first_column = next(iter(batch.values())) if isinstance(batch, dict) else batch[0]
    return len(first_column)


def _wait_until_idle():
    """Return the seconds for which the process stayed busy.

    MindSpore prefetches far into the next epoch, and that work would otherwise not be timed.
    """
    start = last_busy = time.perf_counter()
    while True:
        cpu_seconds = time.process_time()
        time.sleep(0.02)
        if time.process_time() - cpu_seconds < 0.006:
            return last_busy - start
        last_busy = time.perf_counter() - 0.01


def _serve_requests(pipe):
    """The child process of a `Runner`."""
    warnings.filterwarnings("ignore", "This DataLoader will create")
    multiprocessing.set_start_method("fork")
    module_name, function_name, arguments, settings = pipe.recv()
    module = importlib.import_module(f"benchmarks.implementations.{module_name}")
    load = getattr(module, function_name)
    pipe.send("imported")
    pipe.recv()

    start = time.perf_counter()
    loader = load(*arguments, **settings)
    batches = iter(loader)
    row_count = _count_rows(next(batches))
    first_batch_seconds = time.perf_counter() - start
    while (batch := next(batches, None)) is not None:
        row_count += _count_rows(batch)
    seconds = time.perf_counter() - start - first_batch_seconds
    _wait_until_idle()
    pipe.send((row_count, first_batch_seconds, first_batch_seconds + seconds))

    while pipe.recv():
        # The files may have been evicted from the page cache while the other implementations ran.
        if seconds < WARMUP_THRESHOLD_SECONDS:
            sum(map(_count_rows, loader))
            _wait_until_idle()
        row_count = 0
        start = time.perf_counter()
        while (seconds := time.perf_counter() - start) < MIN_RUN_SECONDS:
            row_count += sum(map(_count_rows, loader))
        busy_seconds = _wait_until_idle()
        pipe.send(row_count / (seconds + busy_seconds))


def _evict_page_cache(directory):
    os.sync()
    for path in filter(Path.is_file, directory.rglob("*")):
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


class Runner:
    """Controls the process of one implementation.

    The constructor opens the dataset and reads one epoch, which sets `row_count`, `first_batch_seconds`,
    `first_epoch_seconds` and `peak_bytes`.
    """

    def __init__(self, implementation, directory, cold=False, sampling_seconds=0.2):
        self.implementation = implementation
        self.rates = []
        self._pipe, child_pipe = multiprocessing.Pipe()
        environment = os.environ | {"HF_HUB_OFFLINE": "1", "XDG_CACHE_HOME": str(directory / "cache"), "GLOG_v": "3"}
        command = [implementation.interpreter, "-m", "benchmarks.runner", str(child_pipe.fileno())]
        self._process = psutil.Popen(command, cwd=ROOT, env=environment, pass_fds=[child_pipe.fileno()])
        child_pipe.close()
        if implementation.core_count:
            available_cores = self._process.cpu_affinity()
            self._process.cpu_affinity(available_cores[: implementation.core_count])
        arguments = (directory, implementation.num_workers)
        self._send_request((implementation.module, implementation.function, arguments, implementation.settings))
        if cold:
            _evict_page_cache(directory)
        baseline_bytes = peak_bytes = self._read_private_bytes()
        self._pipe.send("open")
        while not self._pipe.poll(sampling_seconds):
            peak_bytes = max(peak_bytes, self._read_private_bytes())
        self.peak_bytes = max(peak_bytes, self._read_private_bytes()) - baseline_bytes
        self.row_count, self.first_batch_seconds, self.first_epoch_seconds = self._pipe.recv()

    def measure_rate(self):
        """Time one run, and append its rows per second to `rates`."""
        self.rates.append(self._send_request(True))

    def close(self):
        self._pipe.send(False)
        try:
            self._process.wait(10)
        except (psutil.TimeoutExpired, subprocess.TimeoutExpired):
            self._process.kill()

    def _send_request(self, message):
        self._pipe.send(message)
        return self._pipe.recv()

    def _read_private_bytes(self):
        """The anonymous and shared memory of the process and its workers. Only Linux reports it."""
        total_bytes = 0
        for process in [self._process, *self._process.children(recursive=True)]:
            try:
                lines = Path(f"/proc/{process.pid}/smaps_rollup").read_text().splitlines()
            except OSError:
                continue
            for line in lines:
                if line.startswith(("Pss_Anon", "Pss_Shmem")):
                    kibibytes = int(line.split()[1])
                    total_bytes += 1024 * kibibytes
        return total_bytes


def measure_warm(implementations, directory, round_count):
    runners = [Runner(implementation, directory) for implementation in implementations]
    if len({runner.row_count for runner in runners}) > 1:
        row_counts = [(runner.implementation.label, runner.row_count) for runner in runners]
        raise RuntimeError(f"the implementations read different numbers of rows: {row_counts}")
    for _ in range(round_count):
        for runner in runners:
            runner.measure_rate()
    for runner in runners:
        runner.close()
    return runners


def measure_cold(implementations, directory, round_count):
    """Time opening and the first epoch, with no file in the page cache.

    Memory-mapped pages cannot be evicted, so each run starts a new process.
    """
    rates_by_implementation = [[] for _ in implementations]
    runners = []
    for _ in range(round_count):
        runners = []
        for implementation, rates in zip(implementations, rates_by_implementation, strict=True):
            runner = Runner(implementation, directory, cold=True)
            runner.close()
            rates.append(runner.row_count / runner.first_epoch_seconds)
            runner.rates = rates
            runners.append(runner)
    return runners


if __name__ == "__main__":
    _serve_requests(Connection(int(sys.argv[1])))
