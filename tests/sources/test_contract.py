"""The contract that every source must satisfy. A new source needs only an entry in `SOURCES`."""

import os
import pickle
from functools import partial

import pytest
import torch
from torch.utils.data import DataLoader, Dataset, IterableDataset, default_collate

import torch_minddata as tmd
from torch_minddata.cli import catalogue

from ..helpers import are_equal
from .layouts import OPENERS

CORE_SOURCES = {
    "stl10": partial(tmd.STL10Dataset, usage="all"),
    "sun397": tmd.SUN397Dataset,
    "sun397 encoded": partial(tmd.SUN397Dataset, decode=False, usage="train"),
    "sun397 resized": partial(tmd.SUN397Dataset, decode=tmd.vision.DecodeResize(20, 16)),
    "tedlium": partial(tmd.TedliumDataset, release="release3"),
    "sst2": tmd.SST2Dataset,
    "sst2 test": partial(tmd.SST2Dataset, usage="test"),
    "text": lambda root, **options: tmd.TextFileDataset(root / "text" / "*.txt", **options),
    "csv": lambda root, **options: tmd.CSVDataset(root / "reviews.csv", column_defaults=["", 0.0], **options),
    "mindrecord": lambda root, **options: tmd.MindDataset(root / "stl10.mindrecord", **options),
    "mindrecord set": lambda root, **options: tmd.MindDataset(root / "talks.mindrecord", **options),
}
IN_MEMORY = {
    "slices": lambda: tmd.NumpySlicesDataset(
        {"x": torch.eye(9), "ids": [[1] * n for n in range(9)], "label": range(9)}
    ),
    "padded": lambda: tmd.PaddedDataset([{"text": str(n), "x": torch.ones(2) * n} for n in range(9)]),
    "generator": lambda: tmd.GeneratorDataset([(torch.ones(2) * n, str(n)) for n in range(9)]),
    "iterable": lambda: tmd.GeneratorDataset(partial(zip, range(9), "abcdefghi"), ["n", "letter"], sharding="split"),
    "random": lambda: tmd.RandomDataset(
        9, tmd.Schema().add_column("x", "float32", [2, -1]).add_column("n", "int64", [])
    ),
    "fake": lambda: tmd.FakeImageDataset(9, (5, 3, 1)),
}
ON_DISK_SOURCES = CORE_SOURCES | OPENERS
SOURCES = ON_DISK_SOURCES | {name: lambda root, create=create: create() for name, create in IN_MEMORY.items()}
for_each_on_disk_source = pytest.mark.parametrize("open_source", ON_DISK_SOURCES, indirect=True)


@pytest.fixture(params=SOURCES)
def open_source(request):
    return SOURCES[request.param]


@pytest.fixture
def source(open_source, data_dir):
    return open_source(data_dir)


def to_map_style_and_stream(source):
    """Return `source` as a map-style dataset and as a stream."""
    if isinstance(source, IterableDataset):
        return source.indexed(), source
    return source, source.stream()


def test_contract_covers_every_source(data_dir):
    assert {open_source(data_dir).name for open_source in SOURCES.values()} == set(catalogue.SOURCES)


def test_single_rows_equal_batched_and_streamed_rows(source):
    dataset, stream = to_map_style_and_stream(source)
    assert isinstance(dataset, Dataset)
    assert isinstance(stream, IterableDataset)
    rows = [dataset[index] for index in range(len(dataset))]
    assert are_equal(list(stream), rows)
    assert len(stream) == len(rows)
    indices = [len(dataset) - 1, 0, 3, 3, -2, *range(len(dataset))]
    assert are_equal(list(dataset.__getitems__(indices)), [rows[index] for index in indices])
    expected = [default_collate(rows[start : start + 7]) for start in range(0, len(rows), 7)]
    for loader in (DataLoader(dataset, 7), DataLoader(stream, 7), DataLoader(stream.batch(7), None)):
        assert are_equal(list(loader), expected)
    with pytest.raises(IndexError):
        dataset[len(dataset)]


@for_each_on_disk_source
def test_pickle_after_reading_excludes_the_data(source):
    for dataset in to_map_style_and_stream(source):
        rows = list(dataset)
        pickled = pickle.dumps(dataset)
        assert are_equal(list(pickle.loads(pickled)), rows)
        assert len(pickled) < 10_000


class CombinedBatches(Dataset):
    """Batches of several datasets in one dataset, which avoids starting workers for each."""

    def __init__(self, datasets):
        self.requests = [(dataset, [start, start + 1]) for dataset in datasets for start in (0, 2, 4)]

    def __len__(self):
        return len(self.requests)

    def __getitem__(self, index):
        dataset, indices = self.requests[index]
        return default_collate(dataset.__getitems__(indices))


class CombinedStreams(IterableDataset):
    def __init__(self, streams):
        self.streams = [stream.take(4).batch(2) for stream in streams]

    def __iter__(self):
        return (batch for stream in self.streams for batch in stream)


@pytest.mark.parametrize("start_method", ["fork", "spawn"])
def test_workers_yield_the_same_batches_as_the_main_process(data_dir, start_method):
    datasets, streams = zip(
        *(to_map_style_and_stream(open_source(data_dir)) for open_source in SOURCES.values()), strict=True
    )
    for combined in (CombinedBatches(datasets), CombinedStreams(streams)):
        expected = list(DataLoader(combined, None))
        loader = DataLoader(combined, None, num_workers=2, multiprocessing_context=start_method)
        assert are_equal(list(loader), expected)


def test_schema_matches_the_rows(source):
    batch = next(iter(DataLoader(source, 4)))
    for row in source:
        assert list(row) == list(source.schema)
        for name, (dtype, shape) in source.schema.items():
            if isinstance(row[name], torch.Tensor):
                assert row[name].dtype == dtype
                assert all(dim in (-1, size) for dim, size in zip(shape, row[name].shape, strict=True))
            elif shape.rank:
                assert dtype is str
                assert all(type(item) is str for item in row[name])
            elif dtype is str:
                assert type(row[name]) is str
            else:
                assert type(row[name]) is (float if dtype.is_floating_point else int)
            is_variable_shape_list = type(batch[name]) is list and not shape.known
            if not is_variable_shape_list and dtype is not str:
                assert batch[name].dtype == dtype


def test_metadata_matches_the_rows(source):
    rows = list(source)
    assert all(map(os.path.isfile, source.files))
    assert source.name in repr(source)
    if hasattr(source, "targets"):
        labels = [row[source.label_column] for row in rows]
        if hasattr(source, "classes"):
            assert [source.class_to_idx[name] for name in source.classes] == list(range(len(source.classes)))
            labels = [source.class_to_idx.get(label, label) for label in labels]
            assert max(labels) < len(source.classes)
        assert source.targets.tolist() == labels
        expected = {}
        for index, label in enumerate(labels):
            if label != -1:
                expected.setdefault(label, []).append(index)
        assert source.class_indices() == expected
        with pytest.raises(ValueError, match="read-only"):
            source.targets[0] = 1
    assert hasattr(source, "lengths") == ("waveform" in source.schema)
    if hasattr(source, "lengths"):
        assert source.lengths.tolist() == [row["waveform"].shape[-1] for row in rows]


def test_each_column_can_be_read_alone(source):
    rows = list(source)
    for name in source.schema:
        assert are_equal(list(source.project(name)), [{name: row[name]} for row in rows])


@for_each_on_disk_source
def test_missing_path_error_states_the_layout(open_source, tmp_path):
    with pytest.raises(FileNotFoundError, match=r"nowhere.*Expected layout: \S"):
        open_source(tmp_path / "nowhere")


@for_each_on_disk_source
def test_moved_argument_error_states_its_replacement(open_source, data_dir):
    for argument in ("num_shards", "shard_id", "sampler", "padded_sample", "num_parallel_workers"):
        with pytest.raises(TypeError, match=f"'{argument}' has moved: use "):
            open_source(data_dir, **{argument: 1})


def test_reading_writes_nothing_to_the_data_directory(data_dir):
    original_paths = sorted(data_dir.rglob("*"))
    for open_source in ON_DISK_SOURCES.values():
        for dataset in to_map_style_and_stream(open_source(data_dir)):
            list(dataset)
    assert sorted(data_dir.rglob("*")) == original_paths
