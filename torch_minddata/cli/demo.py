"""`torch-minddata demo`."""

import tempfile
import time
from pathlib import Path

import click
import torch
from torch.utils.data import DataLoader

from ..pipeline.facades import MapDataset, StreamDataset
from ..samplers.shard import ShardSampler
from .tasks import TASKS
from .training import WORLD_SIZE, select_backend, train_distributed

_MAX_LOADING_SECONDS = 3
_MAX_TRAINING_ROWS = 4096


def run_on_generated_corpora() -> None:
    with tempfile.TemporaryDirectory(prefix="torch_minddata_demo_") as directory:
        click.echo("Writing small generated corpora in the real layouts, and loading each through DataLoader:")
        datasets = {}
        for source_name, task in TASKS.items():
            path = task.write_corpus(Path(directory), task.row_count)
            datasets[source_name] = task.open_dataset(str(path))
        for source_name, dataset in datasets.items():
            _time_loading(source_name, dataset)
        _train_model("STL10", datasets["STL10"])


def run_on_corpus(source_name: str, path: str) -> None:
    dataset = TASKS[source_name].open_dataset(path)
    click.echo(f"Loading {dataset!r} through DataLoader:")
    _time_loading(source_name, dataset)
    _train_model(source_name, dataset)


def _time_loading(source_name: str, dataset: MapDataset | StreamDataset) -> None:
    batch_size = TASKS[source_name].batch_size
    if isinstance(dataset, StreamDataset):
        loader = DataLoader(dataset.batch(batch_size), batch_size=None)
    else:
        loader = DataLoader(dataset, batch_size=batch_size, sampler=ShardSampler(dataset))
    next(iter(loader))  # indexes the files and imports the decoders
    row_count = 0
    start_time = time.perf_counter()
    for batch in loader:
        row_count += len(next(iter(batch.values())))
        if time.perf_counter() - start_time > _MAX_LOADING_SECONDS:
            break
    rows_per_second = row_count / (time.perf_counter() - start_time)
    click.echo(f"  {source_name:<9}{len(dataset):>12,} rows {rows_per_second:>14,.0f} rows/s")


def _train_model(source_name: str, dataset: MapDataset | StreamDataset) -> None:
    task = TASKS[source_name]
    total_rows = len(dataset)
    if isinstance(dataset, StreamDataset):
        dataset = dataset.take(_MAX_TRAINING_ROWS).indexed()
    elif total_rows > _MAX_TRAINING_ROWS:
        dataset, _ = dataset.split([_MAX_TRAINING_ROWS, total_rows - _MAX_TRAINING_ROWS])
    data_description = f"{len(dataset):,} rows of {source_name}" if len(dataset) < total_rows else source_name
    click.echo(
        f"Training on {data_description} to predict {task.target_description}, "
        f"with DDP on {WORLD_SIZE} processes ({select_backend()}):"
    )
    torch.manual_seed(0)
    training_dataset, model = task.prepare_training(dataset)
    train_distributed(training_dataset, model)
