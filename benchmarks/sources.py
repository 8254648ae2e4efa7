"""Rows per second of each workload, compared with its peers: `python -m benchmarks.sources [KEYWORD ...]`."""

import argparse
import statistics
from pathlib import Path

from . import corpora
from .chart import draw_chart
from .runner import TMD_MODULE, measure_cold, measure_warm
from .workloads import WORKLOADS


def _get_median_rate(runner):
    return statistics.median(runner.rates)


def _find_fastest_peer(runners):
    peer_runners = [runner for runner in runners if runner.implementation.module != TMD_MODULE]
    return max(peer_runners or runners, key=_get_median_rate)


def print_report(workload_name, runners):
    peer_rate = _get_median_rate(_find_fastest_peer(runners))
    print(f"\n{workload_name}")
    for runner in runners:
        rate = _get_median_rate(runner)
        rate_range = f"({min(runner.rates):,.0f} to {max(runner.rates):,.0f})"
        print(
            f"  {runner.implementation.label:<20} {runner.implementation.num_workers} workers "
            f"{rate:>11,.0f} rows/s {rate_range:<26}{rate / peer_rate:5.1f}x  "
            f"first batch {runner.first_batch_seconds:5.2f} s {runner.peak_bytes / 1e6:6,.0f} MB",
            flush=True,
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("keywords", nargs="*", help="run only the workloads whose name contains one of these")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--alone", action="store_true", help="skip the peers")
    parser.add_argument("--cold", action="store_true", help="time the first epoch, with no file in the page cache")
    parser.add_argument("--directory", type=Path, default=Path("build/benchmark"), help="where the corpora are stored")
    parser.add_argument("--chart", type=Path, help="write a chart to this SVG file")
    arguments = parser.parse_args()
    directory = arguments.directory.absolute()
    measure = measure_cold if arguments.cold else measure_warm
    bars = []
    for name, (corpus_names, implementations) in WORKLOADS.items():
        if arguments.keywords and not any(keyword.lower() in name.lower() for keyword in arguments.keywords):
            continue
        for corpus in corpus_names:
            corpora.ensure_corpus(directory, corpus)
        if arguments.alone:
            implementations = [entry for entry in implementations if entry.module == TMD_MODULE]
        runners = measure(implementations, directory, arguments.rounds)
        print_report(name, runners)
        peer = _find_fastest_peer(runners)
        ratio = _get_median_rate(runners[0]) / _get_median_rate(peer)
        bars.append((name, ratio, peer.implementation.label))
    if arguments.chart:
        draw_chart(bars, arguments.chart)


if __name__ == "__main__":
    main()
