"""The operations of a stream, in one process."""

import copy
import itertools
import pickle

import pytest
import torch

import torch_minddata as tmd

from ..helpers import Numbers, collect_batches, collect_numbers, get_numbers, write_numbered_files


@pytest.fixture(params=["rows", "files"])
def make_stream(request, tmp_path):
    """Return a factory of streams of the numbers below `size`, in the column `n`."""

    def make_numbers_stream(size, **order_options):
        if request.param == "rows":
            return Numbers(size).project("n").stream(**order_options)
        directory = tmp_path / str(size)
        directory.mkdir(exist_ok=True)
        files = sorted(directory.iterdir()) or write_numbered_files(directory, [size // 3, size - size // 3])
        return tmd.CSVDataset(files, column_names=["n"], column_defaults=[0], **order_options)

    return make_numbers_stream


def load_shards(stream_factory, world_size, **order_options):
    return [
        collect_numbers(stream_factory(rank=rank, world_size=world_size, **order_options)) for rank in range(world_size)
    ]


def is_even(n):
    return n % 2 == 0


def repeat_row(row):
    return [row] * (row["n"] % 3)


def test_ranks_get_contiguous_shards(make_stream):
    def make_shard(**order_options):
        return make_stream(7, **order_options)

    assert load_shards(make_shard, 3, remainder="wrap") == [[0, 1, 2], [3, 4, 5], [6, 0, 1]]
    assert load_shards(make_shard, 3, remainder="drop") == [[0, 1], [2, 3], [4, 5]]
    assert load_shards(make_shard, 3, remainder="keep") == [[0, 1, 2], [3, 4], [5, 6]]
    assert load_shards(make_shard, 3, remainder="wrap", num_samples=2) == [[0, 1], [3, 4], [6, 0]]
    assert [make_shard(rank=rank, world_size=3).num_real for rank in range(3)] == [3, 3, 1]


def test_unshuffled_duplicates_are_rejected(make_stream):
    with pytest.raises(ValueError, match=r'remainder="keep".*remainder="wrap"'):
        list(make_stream(7, rank=0, world_size=2))


def test_take_and_skip_count_before_sharding_and_shuffling(make_stream):
    assert load_shards(lambda **order_options: make_stream(20, **order_options).skip(4).take(6), 2) == [
        [4, 5, 6],
        [7, 8, 9],
    ]
    full_stream = make_stream(2000, shuffle=True)
    held_out = full_stream.take(700)
    training = full_stream.skip(700)
    for _ in range(2):
        assert sorted(collect_numbers(held_out)) == list(range(700)) != collect_numbers(held_out)
        assert sorted(collect_numbers(training)) == list(range(700, 2000))
    assert collect_batches(make_stream(20).batch(3).skip(1).take(2)) == [[3, 4, 5], [6, 7, 8]]
    assert list(make_stream(5, shuffle=True).skip(9)) == list(make_stream(5).take(0)) == []


def test_filter_and_flat_map(make_stream):
    assert collect_numbers(make_stream(10).filter(is_even, "n").map(lambda n: n + 1)) == [1, 3, 5, 7, 9]
    assert collect_batches(make_stream(6).flat_map(repeat_row).batch(4)) == [[1, 2, 2, 4], [5, 5]]
    assert collect_batches(make_stream(6).flat_map(repeat_row).batch(4, drop_remainder=True)) == [[1, 2, 2, 4]]
    sparse_stream = make_stream(3000).filter(lambda row: row["n"] > 2990).map(lambda n: [n] * (n % 3)).batch(4).pad("n")
    assert [batch["n_length"].tolist() for batch in sparse_stream] == [[0, 1, 2, 0], [1, 2, 0, 1], [2]]
    assert str(sparse_stream.schema["n_length"]) == "int64"
    assert list(make_stream(5).filter(lambda row: False).map(abs).project("n").batch(2)) == []
    with pytest.raises(TypeError, match="no len after filter"):
        len(make_stream(5).filter(bool))


@pytest.mark.parametrize("count", range(9))
def test_take_and_skip_count_output_rows(make_stream, count):
    expected = [1, 2, 2, 4, 5, 5, 7]
    assert collect_numbers(make_stream(8).flat_map(repeat_row).take(count)) == expected[:count]
    assert collect_numbers(make_stream(8).flat_map(repeat_row).skip(count).take(3)) == expected[count : count + 3]
    shards = load_shards(
        lambda **order_options: make_stream(8, **order_options).flat_map(repeat_row).skip(count),
        2,
        remainder="keep",
        shuffle=True,
    )
    assert sorted(shards[0] + shards[1]) == expected[count:]


def test_on_several_ranks_a_filter_needs_keep_or_an_endless_repeat(make_stream):
    def make_filtered_stream(**order_options):
        return make_stream(10, **order_options).filter(lambda n: n < 7, "n")

    with pytest.raises(RuntimeError, match=r'endless repeat\(\).*remainder="keep"'):
        load_shards(make_filtered_stream, 2)
    assert load_shards(make_filtered_stream, 2, remainder="keep") == [[0, 1, 2, 3, 4], [5, 6]]
    assert load_shards(lambda **order_options: make_filtered_stream(**order_options).repeat().take(12), 2) == [
        [0, 1, 2, 3, 4, 0],
        [5, 6] * 3,
    ]
    assert len(make_filtered_stream(rank=1, world_size=2).repeat().take(12).batch(4)) == 2
    with pytest.raises(tmd.DataError, match="no rows to repeat"):
        next(iter(make_stream(4).filter(lambda row: False).repeat()))


def test_repeat(make_stream):
    assert collect_batches(make_stream(3).repeat(2).batch(2)) == [[0, 1], [2, 0], [1, 2]]
    for data in (make_stream(3), make_stream(3).filter(bool)):
        assert collect_batches(data.batch(2).repeat(2)) == [[0, 1], [2], [0, 1], [2]]
        assert collect_numbers(data.repeat().skip(2).take(5)) == [2, 0, 1, 2, 0]
    assert len(make_stream(3).batch(2).repeat(2)) == 4
    endless = collect_numbers(itertools.islice(make_stream(50, shuffle=True).repeat(), 150))
    epochs = {tuple(endless[start : start + 50]) for start in (0, 50, 100)}
    assert [sorted(epoch) for epoch in epochs] == [list(range(50))] * 3
    with pytest.raises(TypeError, match="endless"):
        len(make_stream(3).repeat())
    with pytest.raises(ValueError, match="no whole batch"):
        next(iter(make_stream(3).batch(4, drop_remainder=True).repeat()))


def test_concat(make_stream):
    assert collect_numbers(make_stream(2).repeat(2) + make_stream(5).filter(is_even, "n")) == [0, 1, 0, 1, 0, 2, 4]
    mixed = collect_numbers(make_stream(900, shuffle=True) + Numbers(900, first=900).project("n").stream(shuffle=True))
    assert sorted(mixed) == list(range(1800))
    assert 25 < sum(n < 900 for n in mixed[:100]) < 75
    with pytest.raises(ValueError, match="same order keywords"):
        make_stream(2) + make_stream(2, shuffle=True)


def test_indexed_has_all_rows_on_any_rank(make_stream):
    data = make_stream(20, shuffle=True, rank=1, world_size=2).skip(2).filter(is_even, "n").take(4).map(lambda n: -n)
    assert collect_numbers(data.indexed()) == [-2, -4, -6, -8]
    assert data.indexed()[[3, 0]]["n"].tolist() == [-8, -2]


def test_shuffling_files_keeps_each_file_in_order(tmp_path, data_dir):
    files = write_numbered_files(tmp_path, [700, 3, 20, 1, 9])
    runs = [collect_numbers(tmd.TextFileDataset(file)) for file in files]
    for data in (
        tmd.TextFileDataset(files, shuffle="files"),
        tmd.TextFileDataset(files).indexed().stream(shuffle="files"),
    ):
        orders = [collect_numbers(data) for _ in range(4)]
        for order in orders:
            shuffled_runs = sorted(runs, key=lambda run: order.index(run[0]))
            assert order == [n for run in shuffled_runs for n in run]
        assert len(set(map(tuple, orders))) > 1
    with pytest.raises(ValueError, match="file by file"):
        Numbers(5).stream(shuffle="files")
    with pytest.raises(ValueError, match="file by file"):
        tmd.STL10Dataset(data_dir).split([0.5, 0.5])[0].stream(shuffle="files")


def test_copies_and_derived_streams_have_independent_epochs(make_stream):
    data = make_stream(50, shuffle=True)
    data.set_epoch(2)
    expected = collect_numbers(data)
    for other in (copy.deepcopy(data), pickle.loads(pickle.dumps(data)), data.batch(7)):
        assert collect_numbers(other) == expected
        other.set_epoch(3)
        assert collect_numbers(other) != expected == collect_numbers(data)


def test_two_iterators_can_run_concurrently(tmp_path):
    data = tmd.TextFileDataset(write_numbered_files(tmp_path, [30_000], ".txt.gz"))
    pairs = zip(data.take(15_000), data.skip(15_000), strict=True)
    assert [get_numbers(b)[0] - get_numbers(a)[0] for a, b in pairs] == [15_000] * 15_000


def test_large_rows_are_read_a_few_at_a_time():
    source = Numbers(64)
    assert len(list(source.map(lambda n: torch.empty(1 << 20)).stream())) == 64
    assert max(len(rows) for rows, _ in source.reads) == 8


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda data: data.batch(2).batch(2), "already has batch size"),
        (lambda data: data.batch(2).filter(bool), "before batch"),
        (lambda data: data.repeat() + data, "before an endless repeat"),
        (lambda data: data.flat_map(repeat_row).indexed(), "flat_map"),
        (lambda data: data[0], "indexed"),
        (lambda data: tmd.ShardSampler(data), "shards itself"),
        (lambda data: Numbers(2).stream(shufle=True), "unknown argument 'shufle'"),
        (lambda data: list(data.flat_map(lambda row: [1])), "each row as a dict"),
    ],
)
def test_misuse_is_explained(misuse, message):
    with pytest.raises(TypeError, match=message):
        misuse(Numbers(5).stream())
