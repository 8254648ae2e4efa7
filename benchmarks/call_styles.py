"""Each call style of a dataset, compared with its PyTorch peer: `python -m benchmarks.call_styles [KEYWORD ...]`."""

import argparse
import itertools
import math
import multiprocessing
import statistics
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import datasets
import torch
from torch.utils.data import ConcatDataset, default_collate, random_split
from torchvision.transforms import v2

import torch_minddata as tmd

from .cases import corpus_sizes, every_source, map_images, operations
from .implementations import Reiterable, create_loader

# Each group's cases, and the duration of one run in seconds.
GROUPS = {
    "usual": (corpus_sizes.iter_default_size_cases, 0.2),
    "tenfold": (corpus_sizes.iter_tenfold_cases, 0.2),
    "small": (every_source.iter_source_cases, 0.03),
    "operations": (operations.iter_operation_cases, 0.05),
    "images": (operations.iter_image_transform_cases, 0.05),
    "text": (operations.iter_text_kernel_cases, 0.05),
    "samplers": (operations.iter_sampler_cases, 0.05),
}
MIN_EPOCH_ROWS = 1024


class CallStyle(NamedTuple):
    name: str
    batch_size: int
    create_batches: Callable


def iter_call_styles(spec, has_images):
    dataset = spec.dataset
    collate = spec.collate or default_collate
    is_tmd = isinstance(dataset, tmd.MapDataset)
    augment = v2.Compose([v2.RandomCrop(8), v2.RandomHorizontalFlip()])
    shuffled_indices = torch.randperm(len(dataset)).tolist()

    def create_shuffled_loader(source, batch_size=32, num_workers=0, collate_fn=collate):
        if spec.create_sampler_arguments:
            settings = spec.create_sampler_arguments(source, batch_size)
        elif len(source) < MIN_EPOCH_ROWS // 2:
            indices = torch.randint(len(source), (8 * MIN_EPOCH_ROWS,)).tolist()
            settings = {"batch_size": batch_size, "sampler": indices}
        elif is_tmd:
            settings = {"batch_size": batch_size, "sampler": tmd.ShardSampler(source)}
        else:
            settings = {"batch_size": batch_size, "shuffle": True}
        return create_loader(source, num_workers, collate_fn=collate_fn, **settings)

    def create_indexing_iterable(indices):
        return Reiterable(lambda: map(dataset.__getitem__, indices))

    def create_row_iterable():
        return dataset if hasattr(dataset, "__iter__") else create_indexing_iterable(range(len(dataset)))

    def create_stream_loader():
        if spec.batched_stream:
            return create_loader(spec.batched_stream, 0, batch_size=None)
        repeat_count = math.ceil(MIN_EPOCH_ROWS / len(dataset))
        if is_tmd:
            stream = dataset.stream().repeat(repeat_count)
        elif isinstance(dataset, datasets.Dataset) and dataset.format["type"] != "custom":
            stream = dataset.to_iterable_dataset().repeat(repeat_count)
        else:
            stream = ConcatDataset([dataset] * repeat_count) if repeat_count > 1 else dataset
        return create_loader(stream, 0, batch_size=32, collate_fn=collate)

    def create_custom_collate_loader():
        return create_shuffled_loader(dataset, collate_fn=lambda rows: collate(list(rows)))

    def create_tuple_loader():
        return create_shuffled_loader(dataset.tuples() if is_tmd else dataset)

    def create_concat_loader():
        return create_shuffled_loader(dataset + dataset if is_tmd else ConcatDataset([dataset, dataset]))

    def create_split_loader():
        subsets = dataset.split([0.8, 0.2]) if is_tmd else random_split(dataset, [0.8, 0.2])
        return create_shuffled_loader(subsets[0])

    def create_device_queue():
        return tmd.DeviceQueue(create_shuffled_loader(dataset), "cpu")

    def create_augmented_loader():
        return create_shuffled_loader(dataset.map(augment) if is_tmd else map_images(dataset, augment))

    if not spec.create_sampler_arguments:
        yield CallStyle("data[i]", 1, partial(create_indexing_iterable, shuffled_indices))
        yield CallStyle("a for loop", 1, create_row_iterable)
        yield CallStyle("a stream", 32, create_stream_loader)
    for batch_size, num_workers in itertools.product((1, 32, 1024), (0, 2)):
        create_batches = partial(create_shuffled_loader, dataset, batch_size, num_workers)
        yield CallStyle(f"batch {batch_size}, {num_workers} workers", batch_size, create_batches)
    yield CallStyle("a collate_fn", 32, create_custom_collate_loader)
    yield CallStyle("tuples", 32, create_tuple_loader)
    yield CallStyle("concat", 32, create_concat_loader)
    yield CallStyle("split", 32, create_split_loader)
    yield CallStyle("DeviceQueue", 32, create_device_queue)
    if has_images:
        yield CallStyle("v2 transforms", 32, create_augmented_loader)


def measure_rate(batches, batch_size, run_seconds):
    """Return rows per second. The batches that workers have prefetched are consumed before the timing starts."""
    endless_batches = (batch for _ in itertools.count() for batch in batches)
    prefetched_count = 2 * getattr(batches, "num_workers", 0)
    for _ in range(1 + prefetched_count):
        next(endless_batches)
    min_batch_count = min(4, 2048 // batch_size)
    batch_count = 0
    start = time.perf_counter()
    while (seconds := time.perf_counter() - start) < run_seconds or batch_count < min_batch_count:
        next(endless_batches)
        batch_count += 1
    endless_batches.close()
    return batch_count * batch_size / seconds


def compare_call_styles(tmd_spec, peer_spec, run_seconds, round_count, name_filter):
    """Yield the name of each call style that contains `name_filter`, with the median rates of tmd and the peer."""
    first_column = next(iter(tmd_spec.dataset.schema))
    has_images = first_column == "image" and not isinstance(peer_spec.dataset, datasets.Dataset)
    tmd_styles = iter_call_styles(tmd_spec, has_images)
    peer_styles = iter_call_styles(peer_spec, has_images)
    for tmd_style, peer_style in zip(tmd_styles, peer_styles, strict=True):
        if name_filter not in tmd_style.name:
            continue
        tmd_batches = tmd_style.create_batches()
        peer_batches = peer_style.create_batches()
        tmd_rates = []
        peer_rates = []
        for _ in range(round_count):
            tmd_rates.append(measure_rate(tmd_batches, tmd_style.batch_size, run_seconds))
            peer_rates.append(measure_rate(peer_batches, peer_style.batch_size, run_seconds))
        yield tmd_style.name, statistics.median(tmd_rates), statistics.median(peer_rates)


def main():
    multiprocessing.set_start_method("fork")
    warnings.filterwarnings("ignore", "This DataLoader will create")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("keywords", nargs="*", help="run only the cases whose name contains one of these")
    parser.add_argument("--groups", nargs="+", choices=GROUPS, default=GROUPS)
    parser.add_argument("--call-style", default="", help="run only the call styles whose name contains this")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--directory", type=Path, default=Path("build/benchmark"), help="where the corpora are stored")
    arguments = parser.parse_args()
    for group in arguments.groups:
        iter_cases, run_seconds = GROUPS[group]
        for name, tmd_spec, peer_spec in iter_cases(arguments.directory.absolute()):
            if arguments.keywords and not any(keyword.lower() in name.lower() for keyword in arguments.keywords):
                continue
            results = compare_call_styles(tmd_spec, peer_spec, run_seconds, arguments.rounds, arguments.call_style)
            for call_style, tmd_rate, peer_rate in results:
                rates = f"{tmd_rate:>11,.0f} against {peer_rate:>9,.0f} rows/s"
                print(f"{group:<11}{name:<24}{call_style:<22}{rates} {tmd_rate / peer_rate:7.2f}x", flush=True)


if __name__ == "__main__":
    main()
