"""The demo's training run: DDP on two processes."""

import os
import tempfile
from collections.abc import Container
from pathlib import Path
from typing import Any

import click
import torch
import torch.distributed as dist

# DDP imports this module. If that happens after init_process_group, the module's default arguments keep the process
# group's threads alive, and a thread that outlives the interpreter aborts the process.
import torch.distributed.nn
import torch.multiprocessing
from torch import nn
from torch.utils.data import DataLoader

from ..core.arrays import IndexArray
from ..core.errors import DataError
from ..device.queue import DeviceQueue
from ..pipeline.facades import MapDataset
from ..samplers.shard import ShardSampler

WORLD_SIZE = 2
_EPOCH_COUNT = 4
_BATCH_SIZE = 32


class _RowIndexDataset(MapDataset):
    def __init__(self, row_count: int) -> None:
        self._row_count = row_count

    def __len__(self) -> int:
        return self._row_count

    def read(self, rows: IndexArray, wanted: Container[str]) -> dict[str, Any]:
        return {"index": rows}


def select_backend() -> str:
    return "nccl" if torch.cuda.device_count() >= WORLD_SIZE else "gloo"


def train_distributed(dataset: MapDataset, model: nn.Module) -> None:
    """Train `model` on `dataset`, which has the columns `input` and `target`."""
    row_count = len(dataset)
    if row_count < WORLD_SIZE:
        raise ValueError(f"training on {WORLD_SIZE} ranks needs at least {WORLD_SIZE} rows, not {row_count}")
    dataset = dataset.project(["input", "target"]).zip(_RowIndexDataset(row_count)).tuples()
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        # The ranks load the model from a file. If it were an argument of `spawn`, they would share its memory.
        torch.save(model, directory / "model.pt")
        try:
            torch.multiprocessing.spawn(_run_rank, (dataset, directory), WORLD_SIZE)
        except torch.multiprocessing.ProcessRaisedException:
            if error_path := next(directory.glob("*.error"), None):
                raise DataError(error_path.read_text("utf-8")) from None
            raise


def _run_rank(rank: int, dataset: MapDataset, directory: Path) -> None:
    cpu_count = os.process_cpu_count() or 1
    torch.set_num_threads(max(1, cpu_count // WORLD_SIZE))
    backend = select_backend()
    device = torch.device("cuda", rank) if backend == "nccl" else torch.device("cpu")
    if device.type == "cuda":
        torch.cuda.set_device(device)
    dist.init_process_group(backend, (directory / "rendezvous").as_uri(), rank=rank, world_size=WORLD_SIZE)
    model = torch.load(directory / "model.pt", weights_only=False).to(device)
    try:
        _train_epochs(dataset, model, device)
    except DataError as error:
        (directory / f"{rank}.error").write_text(str(error), "utf-8")
        raise
    dist.destroy_process_group()


def _train_epochs(dataset: MapDataset, model: nn.Module, device: torch.device) -> None:
    row_count = len(dataset)
    model = nn.parallel.DistributedDataParallel(model)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    sampler = ShardSampler(dataset, remainder="keep")
    queue = DeviceQueue(DataLoader(dataset, batch_sampler=sampler.batch(_BATCH_SIZE)), device)
    for epoch in range(_EPOCH_COUNT):
        queue.set_epoch(epoch)
        read_counts = torch.zeros(row_count, device=device)
        loss_sum = torch.zeros((), device=device)
        for inputs, targets, indices in queue:
            loss = nn.functional.cross_entropy(model(inputs).flatten(0, -2), targets.flatten())
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            read_counts += torch.bincount(indices, minlength=row_count)
            loss_sum += loss.detach() * len(indices)
        dist.all_reduce(read_counts)
        dist.all_reduce(loss_sum)
        if mismatch_count := int((read_counts != 1).sum()):
            raise RuntimeError(f"in epoch {epoch}, {mismatch_count} rows were not read exactly once")
        if dist.get_rank() == 0:
            mean_loss = loss_sum / row_count
            click.echo(f"  epoch {epoch}: loss {mean_loss:.3f}; the ranks together saw each of {row_count:,} rows once")
