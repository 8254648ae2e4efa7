"""The share of each workload's CPU time for which the GIL is held: `python -m benchmarks.gil [KEYWORD ...]`.

Its inverse bounds the speedup from threads. Python's sampling profiler needs the permission to read another process.
"""

import argparse
import importlib
import multiprocessing
import subprocess
import sys
import tempfile
from pathlib import Path

from . import corpora
from .runner import TMD_MODULE
from .workloads import WORKLOADS

SAMPLING_SECONDS = 2


def _load_forever(implementation, directory, is_warm):
    module = importlib.import_module(f"benchmarks.implementations.{implementation.module}")
    loader = getattr(module, implementation.function)(directory, 0, **implementation.settings)
    while True:
        for _ in loader:
            is_warm.set()


def _count_samples(pid, mode):
    """Return the number of samples in which a thread is running ("cpu") or holds the GIL ("gil")."""
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "stacks.txt")
        options = ["--all-threads", "--mode", mode, "--duration", str(SAMPLING_SECONDS), "--collapsed"]
        command = [sys.executable, "-m", "profiling.sampling", "attach", *options, "--output", path, str(pid)]
        subprocess.run(command, check=True, capture_output=True)
        return sum(int(line.rsplit(maxsplit=1)[1]) for line in path.read_text().splitlines())


def measure_gil_share(implementation, directory):
    context = multiprocessing.get_context("spawn")
    is_warm = context.Event()
    process = context.Process(target=_load_forever, args=(implementation, directory, is_warm), daemon=True)
    process.start()
    try:
        if not is_warm.wait(120):
            raise RuntimeError(f"{implementation.function} yielded no batch within 120 seconds")
        running_count = _count_samples(process.pid, "cpu")
        return _count_samples(process.pid, "gil") / running_count
    finally:
        process.kill()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("keywords", nargs="*", help="run only the workloads whose name contains one of these")
    parser.add_argument("--directory", type=Path, default=Path("build/benchmark"), help="where the corpora are stored")
    arguments = parser.parse_args()
    directory = arguments.directory.absolute()
    for name, (corpus_names, implementations) in WORKLOADS.items():
        if arguments.keywords and not any(keyword.lower() in name.lower() for keyword in arguments.keywords):
            continue
        for corpus in corpus_names:
            corpora.ensure_corpus(directory, corpus)
        for implementation in implementations:
            if implementation.module == TMD_MODULE and not implementation.num_workers:
                share = measure_gil_share(implementation, directory)
                print(f"{name:<38}{implementation.label:<18}{share:6.1%}", flush=True)


if __name__ == "__main__":
    main()
