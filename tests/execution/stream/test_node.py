import json
from dataclasses import dataclass
from functools import partial

import numpy as np
import pytest

from torch_minddata.columns.record_batch import RecordBatch
from torch_minddata.execution.stream.node import BatchNode, LimitNode, ShardSpec, StreamBatch, StreamNode, skip_rows
from torch_minddata.samplers.epoch_state import EpochState

SHARD = ShardSpec(EpochState())


@dataclass(frozen=True)
class RangeNode(StreamNode):
    """A position is a count of rows. An epoch has `epoch_length` rows, which `read_size` must divide."""

    numbers: range
    read_size: int
    epoch_length: int = 1000

    def create_iterator(self, shard, position):
        start = position or 0
        while start < len(self.numbers):
            indices = np.array(self.numbers[start : start - start % self.read_size + self.read_size])
            rows = RecordBatch.from_mapping({"n": indices}, len(indices), "RangeNode")
            yield StreamBatch(rows, indices, start // self.epoch_length, start.__add__)
            start += len(indices)


@dataclass(frozen=True)
class InterleaveNode(StreamNode):
    """Alternates the rows of two nodes. A position is the input that comes next, and the position of each."""

    inputs: tuple[StreamNode, StreamNode]

    def create_iterator(self, shard, position):
        input_index, *positions = position or [0, None, None]
        iterators = {
            index: BatchNode(node, 1).create_iterator(shard, positions[index]) for index, node in enumerate(self.inputs)
        }
        while iterators:
            batch = next(iterators[input_index], None) if input_index in iterators else None
            if batch is None:
                iterators.pop(input_index, None)
            else:
                positions[input_index] = batch.get_position(1)
                yield batch._replace(get_position=partial(_get_fixed_position, [1 - input_index, *positions]))
            input_index = 1 - input_index


def _get_fixed_position(position, row_count):
    return position


def list_batches(batches):
    return [[int(number) for number in batch.rows["n"].to_rows("n")] for batch in batches]


def list_rows(batches):
    return [number for batch in list_batches(batches) for number in batch]


@pytest.mark.parametrize("batch_size", [1, 4, 50])
def test_batches_of_a_node_with_two_inputs_resume_from_every_position(batch_size):
    node = BatchNode(InterleaveNode((RangeNode(range(4), 3), RangeNode(range(100, 109), 2))), batch_size)
    expected = [0, 100, 1, 101, 2, 102, 3, 103, 104, 105, 106, 107, 108]
    batches = list(node.create_iterator(SHARD, None))
    assert list_rows(batches) == expected
    positions = [batch.get_position(count) for batch in batches for count in range(1, batch.row_count + 1)]
    for consumed, position in enumerate(positions, 1):
        resumed = list_batches(node.create_iterator(SHARD, json.loads(json.dumps(position))))
        assert resumed == [expected[start : start + batch_size] for start in range(consumed, 13, batch_size)]


@pytest.mark.parametrize(
    ("drop_remainder", "per_epoch", "expected"),
    [
        (False, False, [[0, 1, 2, 3], [4, 5, 6, 7], [8, 9, 10]]),
        (True, False, [[0, 1, 2, 3], [4, 5, 6, 7]]),
        (False, True, [[0, 1, 2, 3], [4, 5], [6, 7, 8, 9], [10]]),
        (True, True, [[0, 1, 2, 3], [6, 7, 8, 9]]),
    ],
)
def test_batch_node_splits_and_merges_its_input(drop_remainder, per_epoch, expected):
    node = BatchNode(RangeNode(range(11), 3, epoch_length=6), 4, drop_remainder, per_epoch)
    assert list_batches(node.create_iterator(SHARD, None)) == expected


def test_endless_batch_node_raises_if_no_epoch_has_a_whole_batch():
    node = BatchNode(RangeNode(range(10_000), 3, epoch_length=3), 4, True, per_epoch=True, is_endless=True)
    with pytest.raises(ValueError, match="no whole batch of 4 rows"):
        next(node.create_iterator(SHARD, None))


@pytest.mark.parametrize("row_count", [0, 3, 4, 20])
def test_limit_node_counts_from_the_position(row_count):
    node = LimitNode(RangeNode(range(10), 3), row_count)
    assert list_rows(node.create_iterator(SHARD, 2)) == list(range(2, 10))[:row_count]


@pytest.mark.parametrize("row_count", range(12))
def test_skip_rows_keeps_the_positions(row_count):
    batches = list(skip_rows(RangeNode(range(10), 3).create_iterator(SHARD, None), row_count))
    assert list_rows(batches) == list(range(row_count, 10))
    assert all(batch.get_position(1) == batch.indices[0] + 1 for batch in batches)
