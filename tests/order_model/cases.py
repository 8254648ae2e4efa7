"""The samplers and streams under test, each with the plain list of its rows."""

from dataclasses import dataclass

import numpy as np
from hypothesis import strategies as st

import torch_minddata as tmd

from ..helpers import get_numbers

FILE_SIZES = (17, 0, 30, 1, 23)
_ROWS_PER_CLASS = 2
_SAMPLER_KINDS = ("strided", "block", "batch_sampler", "weighted", "pk", "bucket")
_REPLAY_OPERATIONS = ("replay_filter", "replay_flat_map")
_CHUNKED_OPERATIONS = ("stateless_filter", "stateless_flat_map")


def is_kept(row):
    return get_numbers(row)[0] % 7 not in (1, 2, 3)


def expand_row(row):
    (number,) = get_numbers(row)
    return [{"n": 10 * number + index} for index in range(number % 4)]


@dataclass(frozen=True)
class Case:
    """`batching` tells whether the loader batches, or the stream does before or after its `repeat`."""

    kind: str
    row_count: int
    shuffle: bool | str
    remainder: str
    batch_size: int
    drop_last: bool
    operation: str | None = None
    repeat_count: int | None = 1
    take: int | None = None
    batching: str = "loader"

    @property
    def needs_replay(self):
        return self.operation in _REPLAY_OPERATIONS

    @property
    def is_chunked(self):
        return self.operation in _CHUNKED_OPERATIONS

    @property
    def partition_unit(self):
        """The maximum number of rows that `remainder` repeats or omits together."""
        return {"pk": _ROWS_PER_CLASS, "bucket": self.batch_size}.get(self.kind, 3 if self.operation else 1)

    def list_epoch_rows(self):
        rows = [{"n": number} for number in range(self.row_count)]
        if self.kind == "weighted":
            rows = rows[1:]
        if self.operation is not None and self.operation.endswith("filter"):
            rows = filter(is_kept, rows)
        elif self.operation is not None:
            rows = [output for row in rows for output in expand_row(row)]
        return [row["n"] for row in rows]

    def create_pipeline(self, paths, rank, world_size):
        """Return the sampler or stream, and the arguments of its loader."""
        order = {"rank": rank, "world_size": world_size, "remainder": self.remainder, "shuffle": self.shuffle}
        dataset = tmd.NumpySlicesDataset({"n": np.arange(self.row_count)})
        batch_arguments = {"batch_size": self.batch_size, "drop_last": self.drop_last}
        if self.kind not in _SAMPLER_KINDS:
            stream = self._apply_operations(self._create_source(dataset, paths, order))
            return stream, {
                "dataset": stream,
                **(batch_arguments if self.batching == "loader" else {"batch_size": None}),
            }
        sampler = self._create_sampler(order)
        if self.kind in ("batch_sampler", "bucket"):
            return sampler, {"dataset": dataset, "batch_sampler": sampler}
        return sampler, {"dataset": dataset, "sampler": sampler, **batch_arguments}

    def _create_sampler(self, order):
        numbers = np.arange(self.row_count)
        match self.kind:
            case "batch_sampler":
                return tmd.ShardSampler(numbers, **order).batch(self.batch_size, self.drop_last)
            case "weighted":
                del order["shuffle"]
                return tmd.WeightedRandomSampler(numbers, replacement=False, **order)
            case "pk":
                return tmd.PKSampler(numbers // _ROWS_PER_CLASS, _ROWS_PER_CLASS, **order)
            case "bucket":
                return tmd.BucketBatchSampler(numbers % 9 + 1, self.batch_size, **order)
        return tmd.ShardSampler(numbers, layout=self.kind, **order)

    def _create_source(self, dataset, paths, order):
        if self.kind == "text":
            return tmd.TextFileDataset(paths, **order)
        if self.kind == "generator":
            return tmd.GeneratorDataset(lambda: iter(range(self.row_count)), "n", sharding="split", **order)
        return dataset.stream(**order)

    def _apply_operations(self, stream):
        if self.operation is not None and self.operation.endswith("filter"):
            stream = stream.filter(is_kept, stateless=self.is_chunked)
        elif self.operation is not None:
            stream = stream.flat_map(expand_row, stateless=self.is_chunked)
        if self.batching == "before_repeat":
            stream = stream.batch(self.batch_size, self.drop_last)
        if self.repeat_count != 1:
            stream = stream.repeat(self.repeat_count)
        if self.take is not None:
            stream = stream.take(self.take)
        return stream.batch(self.batch_size, self.drop_last) if self.batching == "after_repeat" else stream


@st.composite
def generate_cases(draw, family):
    """`family` is "sampler", "counted", "replay" or "chunked"."""
    kind = draw(st.sampled_from(_SAMPLER_KINDS if family == "sampler" else ("array", "text", "generator")))
    row_count = sum(FILE_SIZES) if kind == "text" else draw(st.sampled_from([24, 29, 38, 139]))
    batch_size = draw(st.sampled_from([4, 2, 7]))
    if kind == "pk":  # a class that is partly consumed restarts at another world size
        row_count -= row_count % _ROWS_PER_CLASS
        batch_size -= batch_size % _ROWS_PER_CLASS
    shuffle = draw(st.sampled_from({"generator": [False], "text": [True, False, "files"]}.get(kind, [True, False])))
    remainder = draw(st.sampled_from(["keep", "wrap", "drop"]))
    drop_last = kind != "bucket" and draw(st.sampled_from([False, False, False, True]))
    if family == "sampler":
        return Case(kind, row_count, shuffle, remainder, batch_size, drop_last)
    operations = {"counted": [None], "replay": _REPLAY_OPERATIONS, "chunked": _CHUNKED_OPERATIONS}[family]
    operation = draw(st.sampled_from(operations))
    repeat_count = draw(st.sampled_from([1, None, 2]))
    take = draw(st.integers(40, 160)) if repeat_count is None else None
    batching = draw(st.sampled_from(["loader", "after_repeat"] + (["before_repeat"] if repeat_count == 2 else [])))
    if operation is not None and repeat_count is not None:
        remainder = "keep"  # several ranks need it
    return Case(kind, row_count, shuffle, remainder, batch_size, drop_last, operation, repeat_count, take, batching)
