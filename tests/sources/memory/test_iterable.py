import numpy as np
import pytest

import torch_minddata as tmd
from torch_minddata.execution.indexed.reader import ALL_COLUMNS, ReadContext

from ...helpers import collect_numbers


class EpochNumbers:
    """Yields 20 numbers from `100 * epoch`, and counts its iterations."""

    epoch = 0
    iteration_count = 0

    def set_epoch(self, epoch):
        self.epoch = epoch

    def __iter__(self):
        self.iteration_count += 1
        return iter(range(100 * self.epoch, 100 * self.epoch + 20))


def create_reader(source, **options):
    return tmd.GeneratorDataset(source, "n", **options)._tmd_get_all_rows("test")


def read_numbers(reader, start, stop, context):
    return reader.read_batch(np.arange(start, stop), ALL_COLUMNS, context)["n"].to_rows("n")


@pytest.mark.parametrize("sharding", [None, "split", "source"])
def test_the_reader_has_the_sharding(sharding):
    assert create_reader(EpochNumbers(), sharding=sharding).sharding == sharding


def test_invalid_arguments_are_rejected():
    with pytest.raises(ValueError, match="sharding"):
        tmd.GeneratorDataset(EpochNumbers(), sharding="auto")
    with pytest.raises(TypeError, match="sharding is for an iterable"):
        tmd.GeneratorDataset([1], sharding="split")
    with pytest.raises(TypeError, match="length=20"):
        tmd.GeneratorDataset(EpochNumbers(), length=20, sharding="source")
    stream = tmd.GeneratorDataset(EpochNumbers(), sharding="source")
    with pytest.raises(TypeError, match=r"itertools\.chain"):
        stream + stream


def test_each_context_has_its_own_cursor():
    source = EpochNumbers()
    reader = create_reader(source, length=20)
    contexts = [ReadContext(), ReadContext()]
    for start in (0, 2, 7):
        for context in contexts:
            assert read_numbers(reader, start, start + 2, context) == [start, start + 1]
    assert source.iteration_count == 2


@pytest.mark.parametrize("is_function", [False, True])
def test_set_epoch_is_forwarded(is_function):
    reader = create_reader(EpochNumbers if is_function else EpochNumbers())
    reader.set_epoch(3)
    assert read_numbers(reader, 0, 2, ReadContext()) == [300, 301]


@pytest.mark.parametrize(
    ("length", "message"), [(0, "more than the 0"), (19, "more than the 19"), (21, "ended before")]
)
def test_a_wrong_length_raises(length, message):
    class SizedNumbers(EpochNumbers):
        def __len__(self):
            return length

    with pytest.raises(tmd.DataError, match=message):
        list(tmd.GeneratorDataset(EpochNumbers(), length=length))
    with pytest.raises(tmd.DataError, match=message):
        list(tmd.GeneratorDataset(SizedNumbers()))


def test_a_self_sharding_iterable_is_read_to_its_end_without_counting():
    source = EpochNumbers()
    reader = create_reader(source, sharding="source")
    assert (len(reader), reader.has_known_row_count(), reader.is_stateless()) == (1 << 61, False, False)
    context = ReadContext()
    assert read_numbers(reader, 0, 18, context) == list(range(18))
    assert not reader.is_exhausted(context)
    assert reader.read_batch(np.arange(18, 30), ALL_COLUMNS, context).source_indices.tolist() == [0, 1]
    assert reader.is_exhausted(context)
    assert reader.read_batch(np.arange(30, 40), ALL_COLUMNS, context).source_indices.tolist() == []
    assert source.iteration_count == 1


def test_indexed_and_save_of_a_self_sharding_iterable_need_a_single_rank(tmp_path, monkeypatch):
    stream = tmd.GeneratorDataset(EpochNumbers(), "n", sharding="source").map(abs).skip(2)
    stream.save(tmp_path / "set")
    assert collect_numbers(tmd.MindDataset(tmp_path / "set")) == collect_numbers(stream.indexed()) == list(range(2, 20))
    assert str(stream.schema) == "{'n': int64}"
    with pytest.raises(RuntimeError, match="indexed needs all rows"):
        tmd.GeneratorDataset(EpochNumbers(), sharding="source", rank=0, world_size=2).indexed()
    monkeypatch.setenv("RANK", "0")
    monkeypatch.setenv("WORLD_SIZE", "2")
    with pytest.raises(RuntimeError, match="save needs all rows"):
        stream.save(tmp_path / "other")
    with pytest.raises(RuntimeError, match="indexed needs all rows"):
        stream.indexed()
