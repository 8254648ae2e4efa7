"""Throughput of full epochs onto the GPU, on 2 to 16 cores: `python -m benchmarks.scaling [CORE_COUNT ...]`."""

import argparse
import os
from pathlib import Path

import torch

from . import corpora
from .runner import TMD_MODULE, measure_warm
from .sources import print_report
from .workloads import list_implementations

# Each workload reads its last corpus, which is generated from the earlier ones.
CORPORA = {"STL-10": ["stl10"], "ImageFolder": ["photos", "many_photos"]}


def _list_gpu_implementations(corpus, core_count):
    implementations = [
        *list_implementations([TMD_MODULE], "load_onto_gpu", worker_counts=(0, core_count), corpus=corpus),
        *list_implementations(["pytorch"], "load_onto_gpu", worker_counts=(core_count,), corpus=corpus),
    ]
    return [implementation._replace(core_count=core_count) for implementation in implementations]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("core_counts", nargs="*", type=int, default=[2, 4, 8, 16])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--directory", type=Path, default=Path("build/benchmark"), help="where the corpora are stored")
    arguments = parser.parse_args()
    directory = arguments.directory.absolute()
    print(torch.cuda.get_device_name())
    for name, corpus_names in CORPORA.items():
        for corpus in corpus_names:
            corpora.ensure_corpus(directory, corpus)
        for core_count in arguments.core_counts:
            if core_count > os.process_cpu_count():
                continue
            implementations = _list_gpu_implementations(corpus_names[-1], core_count)
            runners = measure_warm(implementations, directory, arguments.rounds)
            print_report(f"{name} onto the GPU, {core_count} cores", runners)


if __name__ == "__main__":
    main()
