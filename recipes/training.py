"""Shared by the recipes: the command line, distributed setup, the training loop, exact evaluation and checkpoints."""

import argparse
import os
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
import torch.distributed.nn  # imported after init_process_group, it keeps the group alive, which can abort the exit
from torch import nn
from tqdm import tqdm

import torch_minddata as tmd

Batch = dict[str, Any]


class Task:
    """The model, loss and metric of a recipe."""

    metric = "accuracy"

    def __init__(self, recipe: tmd.Recipe) -> None:
        self.model: nn.Module

    def transform_batch(self, batch: Batch) -> Batch:
        """Runs on the loading thread, after `batch` is copied to the device."""
        return batch

    def compute_loss(self, model: nn.Module, batch: Batch) -> torch.Tensor:
        raise NotImplementedError

    def compute_metric_terms(self, batch: Batch) -> tuple[Any, Any]:
        """Return what `batch` adds to the numerator and to the denominator of the metric."""
        raise NotImplementedError


def get_rank() -> int:
    return dist.get_rank() if dist.is_initialized() else 0


def log_on_rank_zero(message: str) -> None:
    if get_rank() == 0:
        tqdm.write(message)
        sys.stdout.flush()


@torch.no_grad()
def evaluate_model(task: Task, queue: tmd.DeviceQueue) -> float:
    """Every row counts once, on any number of ranks."""
    task.model.eval()
    if dist.is_initialized():
        for buffer in task.model.buffers():
            dist.broadcast(buffer, 0)  # batch norm statistics differ between ranks
    totals = torch.zeros(2, dtype=torch.float64, device=queue.device)
    for batch in queue:
        for index, count in enumerate(task.compute_metric_terms(batch)):
            totals[index] += count
    if dist.is_initialized():
        dist.all_reduce(totals)
    numerator, denominator = totals
    return (numerator / denominator).item()


def save_checkpoint(path: Path, components: dict[str, Any], step: int) -> None:
    if get_rank() != 0:
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = f"{path}.part"
    with open(temporary_path, "wb") as file:
        states = {name: component.state_dict() for name, component in components.items()}
        torch.save({"step": step, **states}, file)
        file.flush()
        os.fsync(file.fileno())
    os.replace(temporary_path, path)


def train_model(task: Task, recipe: tmd.Recipe, checkpoint_path: Path, stop_at: int | None) -> None:
    queues = {name: tmd.DeviceQueue(loader, transform=task.transform_batch) for name, loader in recipe.loaders.items()}
    queue = queues.pop("train")
    config = recipe.config
    rank = get_rank()
    model = task.model.to(queue.device)
    optimizer = recipe.build("optimizer", params=model.parameters())
    components = {"model": model, "optimizer": optimizer, "queue": queue}
    step = 0
    if checkpoint_path.exists():
        checkpoint = torch.load(checkpoint_path, map_location="cpu")
        for name, component in components.items():
            component.load_state_dict(checkpoint[name])
        step = checkpoint["step"]
        log_on_rank_zero(f"Resuming from {checkpoint_path}, after step {step}")
    if dist.is_initialized():
        model = nn.parallel.DistributedDataParallel(model)

    for epoch in range(queue.epoch, config["epochs"]):
        queue.set_epoch(epoch)
        model.train()
        # With disable=None, tqdm shows the bar only on a terminal.
        progress = tqdm(queue, f"epoch {epoch}", disable=None if rank == 0 else True, leave=False)
        for batch in progress:
            step += 1
            torch.manual_seed(hash((config["seed"], rank, step)))  # so that dropout is the same after a resume
            optimizer.zero_grad()
            loss = task.compute_loss(model, batch)
            loss.backward()
            optimizer.step()
            if step % 10 == 0 and not progress.disable:
                progress.set_postfix(loss=loss.item(), refresh=False)
            if step % config["checkpoint_every"] == 0 or step == stop_at:
                save_checkpoint(checkpoint_path, components, step)
            if step == stop_at:
                log_on_rank_zero(f"Stopped after step {step}")
                return
        save_checkpoint(checkpoint_path, components, step)
        scores = (f"{name} {task.metric} {evaluate_model(task, eval_queue):.1%}" for name, eval_queue in queues.items())
        log_on_rank_zero(f"epoch {epoch}: {', '.join(scores)}; {queue.stats}")


def main(make_task: Callable[[tmd.Recipe], Task], default_config: str) -> None:
    parser = argparse.ArgumentParser(description=sys.modules["__main__"].__doc__)
    parser.add_argument("overrides", nargs="*", help="such as data=data/stl10_binary epochs=30")
    parser.add_argument("--config", type=Path, default=Path(__file__).parent / "configs" / default_config)
    parser.add_argument("--checkpoint", type=Path, help="resumed from if it exists; by default under checkpoints/")
    parser.add_argument("--stop-at", type=int, metavar="STEP", help="save and stop after this step")
    options = parser.parse_intermixed_args()
    if "RANK" in os.environ:
        if torch.cuda.is_available():
            torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
        dist.init_process_group("nccl" if torch.cuda.is_available() else "gloo")
    try:
        with tempfile.TemporaryDirectory() as temporary_directory:
            recipe = tmd.load_recipe(options.config, options.overrides, splits=())
            run_name = options.config.stem
            if recipe.config["data"] is None:
                log_on_rank_zero("No data=PATH was given, so this runs on a small generated corpus.")
                data_path = recipe.build("generated", folder=Path(temporary_directory))
                options.overrides.append(f"data='{data_path}'")
                run_name += "-generated"
            torch.manual_seed(recipe.config["seed"])
            recipe = tmd.load_recipe(options.config, options.overrides)
            checkpoint_path = options.checkpoint or Path("checkpoints", f"{run_name}.pt")
            train_model(make_task(recipe), recipe, checkpoint_path, options.stop_at)
    except (tmd.RecipeError, tmd.DataError, FileNotFoundError) as error:
        sys.exit(f"Error: {error}")
    if dist.is_initialized():
        dist.destroy_process_group()
