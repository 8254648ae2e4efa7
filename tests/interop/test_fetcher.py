"""A loader that draws from a stream itself gets the batches that it would have made of the stream's rows."""

import pytest
import torch
from torch.utils.data import DataLoader, IterableDataset
from torchdata.stateful_dataloader import StatefulDataLoader

import torch_minddata as tmd
from torch_minddata.interop import collate

from ..helpers import Numbers, are_equal, collect_batches

pytestmark = pytest.mark.filterwarnings("ignore:.*set_vital")


class GeneratorWrapper(IterableDataset):
    def __init__(self, stream):
        self.stream = stream

    def __iter__(self):
        yield from self.stream


STREAM_FACTORIES = {
    "dicts": lambda: Numbers(23).stream(),
    "tuples": lambda: Numbers(23).stream().tuples("n", "vector"),
    "strings": lambda: Numbers(23).stream().map(str, "n"),
    "filtered": lambda: Numbers(50).stream().filter(lambda n: n % 3, "n"),
}


@pytest.mark.parametrize("options", [{}, {"drop_last": True}, {"collate_fn": list}], ids=str)
@pytest.mark.parametrize("stream_name", STREAM_FACTORIES)
def test_batches_equal_those_made_of_rows(stream_name, options):
    stream = STREAM_FACTORIES[stream_name]()
    expected = list(DataLoader(GeneratorWrapper(stream), 5, **options))
    assert are_equal(list(DataLoader(stream, 5, **options)), expected)


@pytest.mark.parametrize("stream_name", STREAM_FACTORIES)
def test_prebatched_items_equal_those_of_default_convert(stream_name):
    stream = STREAM_FACTORIES[stream_name]().batch(5)
    assert are_equal(list(DataLoader(stream, None)), list(DataLoader(GeneratorWrapper(stream), None)))


@pytest.mark.parametrize("loader_type", [DataLoader, StatefulDataLoader])
def test_no_row_object_is_built_under_the_default_collate(loader_type, monkeypatch):
    monkeypatch.setattr(collate, "_transpose_to_dicts", None)
    assert collect_batches(loader_type(Numbers(5).stream(), 3)) == [[0, 1, 2], [3, 4]]


def test_an_iterator_that_a_dataset_has_advanced_continues_row_by_row():
    class SkippingDataset(IterableDataset):
        def __iter__(self):
            rows = iter(Numbers(6).stream())
            next(rows)
            return rows

    assert collect_batches(DataLoader(SkippingDataset(), 3)) == [[1, 2, 3], [4, 5]]


def test_strings_with_any_characters_arrive_from_a_worker():
    texts = ["", "a\0b", "\U0001f600", "plain", "", "\n"]
    stream = tmd.NumpySlicesDataset({"n": torch.arange(6)}).map(texts.__getitem__).stream()
    assert [batch["n"] for batch in DataLoader(stream, 2, num_workers=1)] == [texts[:2], texts[2:4], texts[4:]]
