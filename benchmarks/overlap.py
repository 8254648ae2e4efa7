"""How well `DeviceQueue` overlaps loading with the training step: `python -m benchmarks.overlap`."""

import argparse
import multiprocessing
import statistics
import time
from functools import partial
from pathlib import Path
from typing import NamedTuple

import torch
from torch import nn

import torch_minddata as tmd

from . import corpora
from .implementations import create_loader, tmd_loaders

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
# Each workload's corpus and implementation.
WORKLOADS = {
    "STL-10, augmented": ("stl10", partial(tmd_loaders.load_fixed_size, corpus="stl10", augment=True)),
    "SUN397, train": ("sun397", partial(tmd_loaders.load_jpegs, corpus="SUN397", train=True)),
    "MindRecord, token rows": ("records", partial(tmd_loaders.read_records, kind="tokens")),
}
CALIBRATION_STEPS = 20


class EpochTiming(NamedTuple):
    total_seconds: float
    step_seconds: float  # summed over all steps
    step_count: int


def time_epoch(batches, run_step, copy_to_device=False):
    step_seconds = 0
    step_count = 0
    start = time.perf_counter()
    for batch in batches:
        if copy_to_device:
            for value in batch.values():
                if isinstance(value, torch.Tensor):
                    value.to(DEVICE, non_blocking=True)
        step_start = time.perf_counter()
        run_step()
        step_seconds += time.perf_counter() - step_start
        step_count += 1
    if DEVICE.type == "cuda":
        torch.cuda.synchronize()
    return EpochTiming(time.perf_counter() - start, step_seconds, step_count)


def time_loading(batches):
    return time_epoch(batches, run_step=lambda: None)


def time_steps(run_step, step_count):
    empty_batches = [{}] * step_count
    return time_epoch(empty_batches, run_step)


def create_small_operations_step():
    """A training step of a deep, narrow network. It needs the GIL every few microseconds."""
    layers = []
    for _ in range(12):
        layers += [nn.Linear(32, 32), nn.LayerNorm(32), nn.GELU()]
    model = nn.Sequential(*layers).to(DEVICE)
    optimizer = torch.optim.Adam(model.parameters())
    inputs = torch.randn(32, 32, device=DEVICE)

    def run_step():
        optimizer.zero_grad()
        model(inputs).square().mean().backward()
        optimizer.step()

    return run_step


def repeat_to_duration(target_seconds, run_step):
    """Return a step that repeats `run_step` for about `target_seconds`, and at least once."""
    time_steps(run_step, CALIBRATION_STEPS)  # warm-up
    seconds_per_step = time_steps(run_step, CALIBRATION_STEPS).total_seconds / CALIBRATION_STEPS
    repeat_count = max(1, round(target_seconds / seconds_per_step))

    def run_repeated_step():
        for _ in range(repeat_count):
            run_step()

    return run_repeated_step


def create_loaders(load):
    plain_loader = load(num_workers=0)
    worker_loader = load(num_workers=2)
    loaders = {
        "no workers": plain_loader,
        "DeviceQueue": tmd.DeviceQueue(load(num_workers=0), DEVICE),
        "2 workers": worker_loader,
    }
    if DEVICE.type == "cuda":
        batch_sampler = plain_loader.batch_sampler
        settings = {"batch_size": None} if batch_sampler is None else {"batch_sampler": batch_sampler}
        loaders["2 workers, pinned"] = create_loader(plain_loader.dataset, 2, pin_memory=True, **settings)
    return loaders


def compare_loaders(workload_name, loaders, round_count):
    plain_loader = loaders["no workers"]
    for loader in loaders.values():  # warm-up
        step_count = time_loading(loader).step_count
    fastest_load_seconds = min(time_loading(plain_loader).total_seconds for _ in range(2))
    seconds_per_batch = fastest_load_seconds / step_count
    steps = {
        "a sleep": lambda: time.sleep(seconds_per_batch),
        "small operations": repeat_to_duration(seconds_per_batch, create_small_operations_step()),
    }
    for step_name, run_step in steps.items():
        epoch_ratios = {label: [] for label in loaders}
        step_ratios = {label: [] for label in loaders}
        for _ in range(round_count):
            load_only_seconds = time_loading(plain_loader).total_seconds
            step_only_seconds = time_steps(run_step, step_count).total_seconds
            for label, loader in loaders.items():
                timing = time_epoch(loader, run_step, copy_to_device=label != "DeviceQueue")
                epoch_ratios[label].append(timing.total_seconds / max(load_only_seconds, step_only_seconds))
                step_ratios[label].append(timing.step_seconds / step_only_seconds)
        print(
            f"\n{workload_name}, {seconds_per_batch * 1e3:.1f} ms per batch; "
            f"a step of {step_name}, {step_only_seconds / step_count * 1e3:.1f} ms"
        )
        for label in loaders:
            epoch_ratio = statistics.median(epoch_ratios[label])
            step_ratio = statistics.median(step_ratios[label])
            print(f"  {label:<18} epoch {epoch_ratio:.2f}x the longer of the two, step {step_ratio:.2f}x", flush=True)


def main():
    multiprocessing.set_start_method("fork")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--directory", type=Path, default=Path("build/benchmark"), help="where the corpora are stored")
    arguments = parser.parse_args()
    directory = arguments.directory.absolute()
    print(torch.cuda.get_device_name() if DEVICE.type == "cuda" else "No GPU")
    torch.set_num_threads(1)
    for name, (corpus, load) in WORKLOADS.items():
        corpora.ensure_corpus(directory, corpus)
        compare_loaders(name, create_loaders(partial(load, directory)), arguments.rounds)


if __name__ == "__main__":
    main()
