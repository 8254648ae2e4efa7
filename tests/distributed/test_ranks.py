"""Real processes under torchrun, running the examples of docs/distributed.md."""

import json
import socket

import pytest

from ..helpers import ROOT, find_python_blocks, run_torchrun, start_python, wait_for_output
from .rank_main import EXAMPLES, GATHERED_ROW_COUNT, GATHERING_KINDS, ROW_COUNT, collect_rows, create_gathering_source

MAIN_ARGUMENTS = ("-m", "tests.distributed.rank_main")
TRAINERS = ["torchrun", "StatefulDataLoader", "Lightning", "Accelerate", "Hugging Face Trainer"]
ALL_ROWS = list(range(ROW_COUNT))
STEPS_PER_EPOCH = 3


def load_results(output_directory):
    return [json.loads(path.read_text()) for path in sorted(output_directory.glob("*.json"))]


def run_scenario(world_size, output_directory, *scenario):
    run_torchrun(world_size, *MAIN_ARGUMENTS, output_directory, *scenario)
    return load_results(output_directory)


def assert_whole_epochs(steps_by_rank, epoch_count):
    orders = []
    for epoch in range(epoch_count):
        epoch_steps = slice(epoch * STEPS_PER_EPOCH, (epoch + 1) * STEPS_PER_EPOCH)
        orders.append([row for steps in steps_by_rank for step in steps[epoch_steps] for row in step])
    assert [len(steps) for steps in steps_by_rank] == [STEPS_PER_EPOCH * epoch_count] * 2
    assert [sorted(order) for order in orders] == [ALL_ROWS] * epoch_count
    assert len(set(map(tuple, orders))) == epoch_count


def test_every_example_of_the_page_is_run_here():
    assert len(find_python_blocks(ROOT / "docs" / "distributed.md")) == len(EXAMPLES)
    run_in_test_docs = {"Changing the world size"}
    assert set(EXAMPLES) - run_in_test_docs == {*TRAINERS, "Exact evaluation", "On rank 0 alone", "Model parallelism"}


@pytest.mark.parametrize("trainer", TRAINERS)
def test_a_trainer_covers_every_row_and_resumes_in_order(trainer, tmp_path):
    results = run_scenario(2, tmp_path, "run_trainer", trainer)
    assert_whole_epochs([runs["uninterrupted"] for runs in results], 4)
    for runs in results:
        for stop_at in (7, 6):
            assert runs[str(stop_at)] == [runs["uninterrupted"][:stop_at], runs["uninterrupted"][stop_at:]]


def test_hugging_faces_trainer_shards_an_unsharded_stream(tmp_path):
    assert_whole_epochs(run_scenario(2, tmp_path, "train_on_stream"), 4)


def test_accelerate_cannot_shard_twice(tmp_path):
    first, second = run_scenario(2, tmp_path, "shard_twice")
    assert len(first["errors"]) == 5
    for message in first["errors"] + second["errors"][:4]:
        assert "pass world_size=1" in message
    for shards in [
        *zip(first["prepared"], second["prepared"], strict=True),
        (first["unprepared"], second["unprepared"]),
    ]:
        assert sorted(shards[0] + shards[1]) == ALL_ROWS


def test_lightning_shards_no_loader_twice(tmp_path):
    first, second = run_scenario(2, tmp_path, "fit_lightning_loaders")
    for steps_by_rank in zip(first["runs"], second["runs"], strict=True):
        assert_whole_epochs(steps_by_rank, 2)
    assert ["use_distributed_sampler=False" in message for message in first["errors"]] == [True, True]


@pytest.mark.parametrize("world_size", [1, 2, 3])
def test_a_metric_does_not_depend_on_the_world_size(world_size, tmp_path):
    expected = sum((row % 3 == 0) == row % 2 for row in range(25)) / 25
    assert run_scenario(world_size, tmp_path, "evaluate_accuracy") == [
        pytest.approx([expected, expected, -1 if rank else expected]) for rank in range(world_size)
    ]


@pytest.fixture(scope="module")
def collective_results(tmp_path_factory):
    return run_scenario(2, tmp_path_factory.mktemp("collectives"), "verify_samplers")


@pytest.mark.parametrize("world_size", [1, 2, 3])
@pytest.mark.parametrize("kind", GATHERING_KINDS)
def test_a_gathered_state_resumes_at_any_world_size(kind, world_size, collective_results):
    first, second = (result["gathered"][kind] for result in collective_results)
    # A queue's seed and batch count belong to its rank; only the position is gathered.
    positions = [result["state"] for result in (first, second)]
    assert positions[0] == positions[1]
    assert (len(first["rows"]), len(second["rows"])) == (8, 12)
    rows = first["rows"] + second["rows"]
    for rank in range(world_size):
        source = create_gathering_source(kind, rank=rank, world_size=world_size)
        source.load_state_dict(first["state"])
        rows += collect_rows(source)
    assert sorted(rows) == list(range(GATHERED_ROW_COUNT))


def test_gathering_raises_on_every_rank(collective_results):
    for result in collective_results:
        assert "stateless=True" in result["gathered"]["errors"]["replayed"]
        assert "consumed is 1" in result["gathered"]["errors"]["invalid on rank 1"]


def test_verify_and_workers_that_see_no_rank_in_their_environment(collective_results):
    first, second = collective_results
    errors = first["errors"]
    assert errors == second["errors"]
    assert errors["peeked"] is None
    assert "seed is 0 on rank 0 but 1 on rank 1" in errors["seed"]
    assert "seed is 0 on rank 0 but 1 on rank 1" in errors["stream"]
    assert "rows is 9 on rank 0 but 10 on rank 1" in errors["length"]
    assert "epoch is 0 on rank 0 but 1 on rank 1" in errors["epoch"]
    assert "no process reads shard 1" in errors["rank"]
    for method in ("fork", "spawn", "forkserver"):
        assert sorted(first["shards"][method] + second["shards"][method]) == ALL_ROWS


def test_sharding_over_two_nodes_and_a_device_mesh(tmp_path):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    launch_arguments = ["-m", "torch.distributed.run", "--nnodes=2", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    agents = [
        start_python(
            *launch_arguments,
            f"--master-port={port}",
            f"--node-rank={node}",
            *MAIN_ARGUMENTS,
            tmp_path,
            "shard_by_device_mesh",
        )
        for node in (0, 1)
    ]
    for agent in agents:
        wait_for_output(agent)
    results = load_results(tmp_path)
    assert sorted(row for result in results for row in result["world"]) == ALL_ROWS
    for order, peers in {"dp first": ((0, 1), (2, 3)), "tp first": ((0, 2), (1, 3))}.items():
        assert all(results[a][order] == results[b][order] for a, b in peers)
        assert sorted(results[0][order] + results[3][order]) == ALL_ROWS
    assert "one dimension of a device mesh" in results[0]["whole mesh"]


def test_a_killed_run_resumes_at_another_world_size(tmp_path):
    run_torchrun(2, *MAIN_ARGUMENTS, tmp_path, "train_until_killed", 2, succeeds=False)
    assert len(list(tmp_path.glob("*.log"))) == 2
    run_torchrun(3, *MAIN_ARGUMENTS, tmp_path, "train_until_killed", -1)
    rows = [row for log in tmp_path.glob("*.log") for step in json.loads(log.read_text()) for row in step]
    assert sorted(rows) == list(range(52))
