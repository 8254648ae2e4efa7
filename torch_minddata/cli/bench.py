"""`torch-minddata bench`."""

import itertools
import time
from collections.abc import Iterable, Iterator
from typing import Any

from torch.utils.data import DataLoader

from ..core.process import get_num_parallel_workers, set_num_parallel_workers
from ..execution.indexed.concat import ConcatReader
from ..execution.indexed.derived import ColumnOperation, UnaryReader
from ..execution.indexed.reader import AccessPattern, BatchReader
from ..execution.indexed.zip import ZipReader
from ..pipeline.facades import StreamDataset, to_dataset
from ..samplers.shard import ShardSampler


def _create_loader(reader: BatchReader, batch_size: int, worker_count: int) -> DataLoader[Any]:
    dataset = to_dataset(reader)
    worker_options: dict[str, Any] = {"num_workers": worker_count, "persistent_workers": worker_count > 0}
    if reader.has_source_with(AccessPattern.BLOCKWISE) or not reader.has_known_row_count():
        stream = StreamDataset(dataset, shuffle=not reader.has_source_with(AccessPattern.SEQUENTIAL), world_size=1)
        return DataLoader(stream.batch(batch_size), batch_size=None, **worker_options)
    return DataLoader(dataset, batch_size, sampler=ShardSampler(dataset, world_size=1), **worker_options)


def _measure_rows_per_second(reader: BatchReader, batch_size: int, seconds: float, worker_count: int = 0) -> float:
    batches = _repeat_epochs(_create_loader(reader, batch_size, worker_count))
    # The warm-up includes the batches that the workers prefetch during the wait for the first one.
    for _ in itertools.islice(batches, 1 + 2 * worker_count):
        pass
    row_count = 0
    start_time = time.perf_counter()
    for batch in batches:
        columns = batch.values() if isinstance(batch, dict) else batch
        row_count += len(next(iter(columns)))
        if time.perf_counter() - start_time > seconds:
            return row_count / (time.perf_counter() - start_time)
    raise ValueError("the dataset has no rows")


def _repeat_epochs(loader: Iterable[Any]) -> Iterator[Any]:
    """Yield the batches of `loader`, epoch after epoch, until an epoch is empty."""
    has_batches = True
    while has_batches:
        has_batches = False
        for batch in loader:
            has_batches = True
            yield batch


def _list_steps(reader: BatchReader) -> list[BatchReader]:
    """Return the readers from the nearest source, concat or zip up to `reader`."""
    steps = [reader]
    while isinstance(steps[0], UnaryReader):
        steps.insert(0, steps[0].parent)
    return steps


def _get_step_name(step: BatchReader) -> str:
    match step:
        case UnaryReader():
            return step.call_repr
        case ConcatReader():
            return "concat"
        case ZipReader():
            return "zip"
    class_name, _, _ = step.describe().partition("(")  # a source's description is `ClassName(arguments)`
    return class_name


def measure_stages(reader: BatchReader, batch_size: int, seconds: float) -> Iterator[dict[str, Any]]:
    """Yield the time per row that each stage adds, which is the difference between two prefixes of the pipeline."""
    # Warm the page cache, or only the first stage would wait for the disk.
    _measure_rows_per_second(reader, batch_size, 2 * seconds)
    steps = _list_steps(reader)
    previous_microseconds = 0.0
    step_names = []
    for step, next_step in itertools.zip_longest(steps, steps[1:]):
        step_names.append(_get_step_name(step))
        if next_step is not None and not isinstance(next_step, ColumnOperation):
            continue  # a step that selects rows is in the same stage as its parent
        try:
            microseconds = 1e6 / _measure_rows_per_second(step, batch_size, seconds)
        except ValueError:  # the rows cannot be collated until a later step
            if next_step is None:
                raise
            continue
        yield {"stage": ", ".join(step_names), "microseconds_a_row": round(microseconds - previous_microseconds, 3)}
        previous_microseconds = microseconds
        step_names = []


def measure_settings(reader: BatchReader, batch_size: int, seconds: float) -> Iterator[dict[str, Any]]:
    """Yield the throughput for several combinations of loader workers and threads."""
    core_count = get_num_parallel_workers()
    powers_of_two = {1 << exponent for exponent in range(core_count.bit_length())}
    counts = sorted(powers_of_two | {core_count})
    settings_without_workers = [(0, thread_count) for thread_count in counts]
    settings_with_workers = [(worker_count, core_count // worker_count) for worker_count in counts]
    for worker_count, thread_count in settings_without_workers + settings_with_workers:
        set_num_parallel_workers(thread_count)
        try:
            rows_per_second = _measure_rows_per_second(reader, batch_size, seconds, worker_count)
        finally:
            set_num_parallel_workers(None)
        yield {"workers": worker_count, "threads": thread_count, "rows_a_second": round(rows_per_second, 1)}


def format_report(report: dict[str, Any]) -> Iterator[str]:
    yield f"Time per row, in batches of {report['batch_size']} with no workers. It is negative if a step saves work."
    for stage in report["stages"]:
        yield f"  {stage['microseconds_a_row']:>10,.1f} us  {stage['stage']:.100}"
    yield "\nWorkers  Threads      Rows/s"
    for setting in report["settings"]:
        yield f"{setting['workers']:>7}  {setting['threads']:>7}  {setting['rows_a_second']:>10,.0f}"
    best = report["best"]
    yield f"\nFastest: num_workers={best['workers']} and tmd.set_num_parallel_workers({best['threads']})"
