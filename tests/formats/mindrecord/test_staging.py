"""However a writer is interrupted, its path opens with either the old rows or all the new ones."""

import itertools
import os
import resource
import signal
from functools import partial

import pytest

import torch_minddata as tmd
from torch_minddata.mindrecord import FileWriter

from .records import TOKEN_SCHEMA, make_token_rows, read_directory, read_numbers, write_set

OLD_NUMBERS = list(range(6))
NEW_NUMBERS = list(range(100, 108))


def append_rows(path, rows):
    with FileWriter.open_for_append(path) as writer:
        writer.write_raw_data(rows)


# Each operation, with the numbers that the set holds after it.
OPERATIONS = {
    "overwrite": (lambda path, rows: write_set(path, TOKEN_SCHEMA, rows, shard_count=3, overwrite=True), NEW_NUMBERS),
    "fewer shards": (lambda path, rows: write_set(path, TOKEN_SCHEMA, rows, overwrite=True), NEW_NUMBERS),
    "append": (append_rows, OLD_NUMBERS + NEW_NUMBERS),
}


def run_in_child_process(function):
    """Return the child's exit code, or the negated number of the signal that terminated it."""
    child_pid = os.fork()
    if child_pid == 0:
        exit_code = 1
        try:
            exit_code = function() or 0
        finally:
            os._exit(exit_code)
    _, wait_status = os.waitpid(child_pid, 0)
    return os.waitstatus_to_exitcode(wait_status)


def run_and_kill_at_step(step, function):
    """Run `function` in a child that is killed before its `step`-th change to a directory. Return whether it was."""
    step_counter = itertools.count()

    def call_or_kill(os_function, *args, **kwargs):
        if next(step_counter) == step:
            os.kill(os.getpid(), signal.SIGKILL)
        return os_function(*args, **kwargs)

    def run_with_patched_os():
        for name in ("rename", "replace", "unlink", "remove", "mkdir", "rmdir"):
            setattr(os, name, partial(call_or_kill, getattr(os, name)))
        function()

    exit_code = run_in_child_process(run_with_patched_os)
    assert exit_code in (0, -signal.SIGKILL)
    return exit_code != 0


@pytest.mark.parametrize("operation_name", OPERATIONS)
def test_writer_killed_at_any_step_loses_no_rows(operation_name, tmp_path):
    operation, expected_numbers = OPERATIONS[operation_name]
    numbers_by_step = []
    for step in itertools.count():
        path = write_set(tmp_path / str(step) / "set", TOKEN_SCHEMA, make_token_rows(OLD_NUMBERS), shard_count=3)
        was_killed = run_and_kill_at_step(step, partial(operation, path, make_token_rows(NEW_NUMBERS)))
        numbers_by_step.append(read_numbers(path))
        append_rows(path, make_token_rows([999]))
        assert read_numbers(path) == [*numbers_by_step[-1], 999]
        assert not [name for name in os.listdir(path.parent) if name.startswith(".")]
        if not was_killed:
            break
    assert [numbers for numbers, _ in itertools.groupby(numbers_by_step)] == [OLD_NUMBERS, expected_numbers]


def test_killed_first_writer_publishes_nothing(tmp_path):
    def yield_rows_then_kill():
        yield from make_token_rows(range(5000))
        os.kill(os.getpid(), signal.SIGKILL)

    def write_until_killed():
        writer = FileWriter(tmp_path / "set", 2)
        writer.add_schema(TOKEN_SCHEMA)
        writer.write_raw_data(make_token_rows(range(5000)))
        writer.write_raw_data(yield_rows_then_kill())

    assert run_in_child_process(write_until_killed) == -signal.SIGKILL
    with pytest.raises(FileNotFoundError):
        tmd.MindDataset(tmp_path / "set")
    assert read_numbers(write_set(tmp_path / "set", TOKEN_SCHEMA, make_token_rows(NEW_NUMBERS))) == NEW_NUMBERS
    assert sorted(read_directory(tmp_path)) == ["set", "set.db"]


@pytest.mark.parametrize("operation_name", OPERATIONS)
def test_full_disk_leaves_existing_files_unchanged(operation_name, tmp_path):
    operation, _ = OPERATIONS[operation_name]
    path = write_set(tmp_path / "set", TOKEN_SCHEMA, make_token_rows(OLD_NUMBERS), shard_count=3)
    original_files = read_directory(tmp_path)
    os_error_exit_code = 7

    def write_with_file_size_limit():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (14 << 20, 14 << 20))
        try:
            operation(path, make_token_rows(range(3000), length=2000))
        except OSError:
            return os_error_exit_code

    assert run_in_child_process(write_with_file_size_limit) == os_error_exit_code
    assert read_directory(tmp_path) == original_files
