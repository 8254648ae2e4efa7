"""The entry point of a rank: `rank_main DIRECTORY SCENARIO [ARGUMENT ...]`. It writes DIRECTORY/<rank>.json."""

import itertools
import json
import multiprocessing
import os
import signal
import sys
from pathlib import Path

import torch
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh
from torch.utils.data import DataLoader
lazy import lightning
lazy from accelerate import Accelerator, DataLoaderConfiguration

import torch_minddata as tmd

from ..helpers import ROOT, Numbers, collect_numbers, find_python_blocks

EXAMPLES = dict(find_python_blocks(ROOT / "docs" / "distributed.md"))
ROW_COUNT = 24
GATHERED_ROW_COUNT = 101
GATHERING_KINDS = ("sampler", "stream", "queue")


class InputDataset(tmd.MapDataset):
    def __init__(self, size):
        self.size = size

    def __len__(self):
        return self.size

    def read(self, rows, wanted):
        return {"input": torch.from_numpy(rows).float()[:, None], "label": rows % 2}


class StopTraining(Exception):
    pass


class StepRecorder(torch.nn.Module):
    """Records the rows of each step, and stops training at step `stop_at`."""

    def __init__(self, stop_at):
        super().__init__()
        self.linear = torch.nn.Linear(1, 2)
        self.steps = []
        self.stop_at = stop_at

    def forward(self, input, labels):
        if len(self.steps) == self.stop_at:
            dist.barrier()
            raise StopTraining
        self.steps.append(input[:, 0].int().tolist())
        return {"loss": torch.nn.functional.cross_entropy(self.linear(input), labels)}


def run_example(heading, **namespace):
    namespace = {"torch": torch, "dist": dist, "tmd": tmd, "DataLoader": DataLoader, **namespace}
    exec(EXAMPLES[heading], namespace)
    return namespace


def make_lightning_module(recorder):
    class Module(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.recorder = recorder

        def training_step(self, batch):
            return self.recorder(batch["input"], batch["label"])["loss"]

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.01)

    return Module()


def train_example(heading, output_directory, stop_at, data=None):
    output_directory.mkdir(exist_ok=True)
    recorder = StepRecorder(stop_at)

    def train_step(batch):
        dist.all_reduce(recorder(batch["input"], batch["label"])["loss"].detach())

    dist.barrier()
    try:
        run_example(
            heading,
            data=data or InputDataset(ROW_COUNT),
            model=recorder,
            lightning_module=make_lightning_module(recorder) if heading == "Lightning" else None,
            train_step=train_step,
            epochs=4,
            folder=output_directory,
            checkpoint=output_directory / "checkpoint.pt",
        )
    except StopTraining:
        dist.barrier()
    return recorder.steps


def run_trainer(output_directory, heading):
    """Train four epochs of three steps: uninterrupted, resumed within an epoch, and resumed at an epoch's end."""
    runs = {"uninterrupted": train_example(heading, output_directory / "uninterrupted", None)}
    for stop_at in (7, 6):
        runs[stop_at] = [train_example(heading, output_directory / str(stop_at), limit) for limit in (stop_at, None)]
    return runs


def get_error_message(action):
    """Call `action` and return the message of its error, or None if it succeeds."""
    try:
        action()
    except (RuntimeError, TypeError, ValueError) as error:
        return str(error)


def shard_twice(output_directory):
    def load_prepared(dataset, dispatch=None, **settings):
        accelerator = Accelerator(cpu=True, dataloader_config=DataLoaderConfiguration(dispatch_batches=dispatch))
        return collect_numbers(accelerator.prepare(DataLoader(dataset, **settings)))

    data = Numbers(ROW_COUNT).project("n")
    spawn_options = {"num_workers": 1, "multiprocessing_context": "spawn"}
    fork_options = {"num_workers": 1, "multiprocessing_context": "fork"}
    dispatch_error = None
    # By default rank 0 reads a stream for all ranks, and the others would wait for it.
    if dist.get_rank() == 0:
        dispatch_error = get_error_message(lambda: load_prepared(data.stream(), batch_size=4, **fork_options))
    unsharded = data.stream(shuffle=True, world_size=1)
    return {
        "prepared": [load_prepared(unsharded, dispatch, batch_size=4) for dispatch in (None, False)],
        "unprepared": collect_numbers(DataLoader(data, 4, sampler=tmd.ShardSampler(data))),
        "errors": [
            get_error_message(lambda: load_prepared(data, batch_size=4, sampler=tmd.ShardSampler(data))),
            get_error_message(lambda: load_prepared(data, batch_sampler=tmd.ShardSampler(data).batch(4))),
            get_error_message(lambda: load_prepared(data.stream(), False, batch_size=4)),
            get_error_message(lambda: load_prepared(data.stream(), False, batch_size=4, **spawn_options)),
            dispatch_error,
        ],
    }


def fit_lightning_loaders(output_directory):
    def fit_loader(loader, **settings):
        recorder = StepRecorder(None)
        quiet_options = {"logger": False, "enable_checkpointing": False}
        trainer = lightning.Trainer(strategy="ddp", devices=2, max_epochs=2, **quiet_options, **settings)
        trainer.fit(make_lightning_module(recorder), loader)
        return recorder.steps

    data = InputDataset(ROW_COUNT)
    bucket_options = {"batch_sampler": tmd.BucketBatchSampler([5] * ROW_COUNT, 4)}
    return {
        "runs": [
            fit_loader(DataLoader(data, 4, sampler=tmd.ShardSampler(data))),
            fit_loader(DataLoader(data.stream(shuffle=True).batch(4), None, num_workers=2)),
            fit_loader(DataLoader(data, **bucket_options), use_distributed_sampler=False),
        ],
        "errors": [
            get_error_message(lambda: fit_loader(DataLoader(data, **bucket_options))),
            get_error_message(lambda: fit_loader(DataLoader(data, batch_sampler=tmd.ShardSampler(data).batch(4)))),
        ],
    }


def train_on_stream(output_directory):
    return train_example(
        "Hugging Face Trainer", output_directory, None, InputDataset(ROW_COUNT).stream(shuffle=True, world_size=1)
    )


def evaluate_accuracy(output_directory):
    def predict_logits(inputs):
        return torch.cat([inputs % 3, torch.ones_like(inputs) / 2], 1)

    stream_totals = torch.zeros(2)
    for batch in DataLoader(InputDataset(25).stream(remainder="keep").batch(4), None, num_workers=2):
        correct_count = (predict_logits(batch["input"]).argmax(1) == batch["label"]).sum()
        batch_totals = torch.tensor([correct_count, len(batch["label"])]).float()
        dist.all_reduce(batch_totals)
        stream_totals += batch_totals
    stream_accuracy = float(stream_totals[0] / stream_totals[1])
    examples = [
        run_example(name, data=InputDataset(25), model=predict_logits)
        for name in ("Exact evaluation", "On rank 0 alone")
    ]
    return [stream_accuracy, *(float(namespace.get("accuracy", -1)) for namespace in examples)]


def verify_samplers(output_directory):
    rank = dist.get_rank()
    epoch_mismatched = tmd.ShardSampler(range(9))
    peeked = tmd.ShardSampler(range(9))
    epoch_mismatched.set_epoch(rank)
    if rank:
        next(iter(peeked))
    samplers = {
        "peeked": peeked,
        "seed": tmd.ShardSampler(range(9), seed=rank),
        "length": tmd.ShardSampler(range(9 + rank)),
        "epoch": epoch_mismatched.batch(2),
        "rank": tmd.ShardSampler(range(9), rank=0, world_size=2),
        "stream": Numbers(9).stream(seed=rank),
    }
    for name in ("RANK", "WORLD_SIZE"):
        del os.environ[name]
    shards = {
        method: collect_numbers(
            DataLoader(STREAM_BUILT_BEFORE_INIT, None, num_workers=2, multiprocessing_context=method)
        )
        for method in ("fork", "spawn", "forkserver")
    }
    errors = {name: get_error_message(sampler.verify) for name, sampler in samplers.items()}
    return {"errors": errors, "shards": shards, "gathered": gather_states(rank)}


def create_gathering_source(kind, **order):
    """Return a sampler, stream or queue whose batches hold the numbers below `GATHERED_ROW_COUNT`."""
    order = {"shuffle": True, "remainder": "keep", **order}
    if kind == "sampler":
        return tmd.ShardSampler(range(GATHERED_ROW_COUNT), **order).batch(4)
    stream = Numbers(2 * GATHERED_ROW_COUNT).project("n").stream(**order)
    stream = stream.filter(lambda n: n < GATHERED_ROW_COUNT, "n", stateless=kind != "replayed").batch(4)
    return tmd.DeviceQueue(DataLoader(stream, None, num_workers=2), "cpu") if kind == "queue" else stream


def collect_rows(batches):
    return [row for batch in batches for row in (batch if isinstance(batch, list) else batch["n"].tolist())]


def gather_states(rank):
    results = {}
    for kind in GATHERING_KINDS:
        source = create_gathering_source(kind)
        source.set_epoch(1)
        rows = collect_rows(itertools.islice(source, 2 + rank))
        state = source.gather_state_dict(**({} if kind == "queue" else {"consumed": len(rows)}))
        results[kind] = {"rows": rows, "state": state}
    sampler = create_gathering_source("sampler")
    results["errors"] = {
        "replayed": get_error_message(create_gathering_source("replayed").gather_state_dict),
        "invalid on rank 1": get_error_message(lambda: sampler.gather_state_dict(consumed=rank)),
    }
    return results


def shard_by_device_mesh(output_directory):
    namespace = run_example("Model parallelism", data=range(ROW_COUNT))
    namespace["sampler"].verify()
    transposed_mesh = init_device_mesh("cpu", (2, 2), mesh_dim_names=("tp", "dp"))
    return {
        "dp first": list(namespace["sampler"]),
        "tp first": collect_numbers(Numbers(ROW_COUNT).stream(shuffle=True, group=transposed_mesh["dp"].get_group())),
        "world": list(tmd.ShardSampler(range(ROW_COUNT))),
        "whole mesh": get_error_message(lambda: tmd.ShardSampler(range(ROW_COUNT), group=transposed_mesh)),
    }


def train_until_killed(output_directory, kill_at):
    """Run the manual's torchrun loop. Rows are logged at each step, since the process may be killed."""
    multiprocessing.set_start_method("spawn", force=True)  # a fork server's workers would outlive a killed rank
    steps = []

    def train_step(batch):
        dist.barrier()
        if len(steps) == int(kill_at):
            os.kill(os.getpid(), signal.SIGKILL)
        steps.append(batch["input"][:, 0].int().tolist())
        (output_directory / f"rows-{os.getpid()}.log").write_text(json.dumps(steps))

    run_example(
        "torchrun",
        data=InputDataset(52),
        train_step=train_step,
        epochs=1,
        checkpoint=output_directory / "checkpoint.pt",
    )


if __name__ == "__main__":
    STREAM_BUILT_BEFORE_INIT = Numbers(ROW_COUNT).project("n").stream(shuffle=True).batch(4)
    # A worker that is forked just after a collective, while gloo's threads are still busy, can hang inside fork().
    # So scenarios that need fork use it before their first collective.
    multiprocessing.set_start_method("forkserver")
    multiprocessing.set_forkserver_preload(["torch_minddata", "tests.helpers"])
    dist.init_process_group("gloo")
    output_directory, scenario, *arguments = sys.argv[1:]
    result = globals()[scenario](Path(output_directory), *arguments)
    Path(output_directory, f"{dist.get_rank()}.json").write_text(json.dumps(result))
    dist.barrier()
    for worker in multiprocessing.active_children():
        worker.terminate()
    os._exit(0)  # trainers keep the process group alive, and its threads can abort a normal exit
