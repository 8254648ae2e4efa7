import gzip
import math
import random

import pytest
import torch
from torch.utils.data import DataLoader

import torch_minddata as tmd
from torch_minddata.cli.corpora import save_csv

from ...helpers import load_all

EXPECTED_ROWS = [{"id": 1, "text": "a, b"}, {"id": 2, "text": "007"}]


def create_csv_dataset(tmp_path, content, **options):
    (tmp_path / "a.csv").write_bytes(content)
    return tmd.CSVDataset(tmp_path / "a.csv", **options)


@pytest.mark.parametrize(
    "content",
    [
        b'id,text\n1,"a, b"\n2,007\n',
        b'\xef\xbb\xbf"id","text"\r\n"1","a, b"\r\n"2","007"',
        b'id,text\r1,"a, b"\r2,007\r',
        b'\n,\nid,text\n,\n +1 ,"a, b"\n\n"",""\n2,007\n,\n',
        b'id,text,,\n1,"a, b",,\n,,,\n2,007,,\n',
        b' \n,\n\t\nid,text\n  \n1,"a, b"\r\n \t \r\n2,007\n ',
        b'id,text\n1.0,"a, b"\n2.00 ,007\n',
    ],
)
def test_quoting_bom_line_endings_and_blank_records_give_the_same_rows(tmp_path, content):
    stream = create_csv_dataset(tmp_path, content, column_defaults=[0])
    assert list(stream) == list(stream.indexed()) == EXPECTED_ROWS


def test_defaults_set_the_types_and_fill_empty_fields(tmp_path):
    content = b'9007199254740993;1e-3;NA\n;"";x\n-5;nan;\n'
    stream = create_csv_dataset(
        tmp_path, content, field_delim=";", column_names=["n", "x", "s"], column_defaults=[-1, 0.1, "?"]
    )
    batch = next(iter(stream.batch(3)))
    assert batch["n"].tolist() == [9007199254740993, -1, -5]
    assert batch["x"].dtype == torch.float64
    assert batch["x"][:2].tolist() == [1e-3, 0.1] and math.isnan(batch["x"][2])
    assert batch["s"] == ["NA", "x", "?"]


@pytest.mark.parametrize("compressed", [False, True])
def test_quoted_line_breaks_across_blocks_ranks_and_shuffles(tmp_path, compressed):
    rng = random.Random(0)
    texts = [
        "".join(rng.choices(['"', ",", "\n", "\r\n", "é", "word "], k=rng.randrange(1, 90))) for _ in range(20_000)
    ]
    path = tmp_path / "a.csv"
    save_csv(path, [("id", "text"), *enumerate(texts)])
    if compressed:
        (tmp_path / "a.csv.gz").write_bytes(gzip.compress(path.read_bytes(), 1))
        path = tmp_path / "a.csv.gz"
    options = {"column_defaults": [0], "shuffle": True, "world_size": 3, "remainder": "keep"}
    rows = [(row["id"], row["text"]) for rank in range(3) for row in tmd.CSVDataset(path, rank=rank, **options)]
    assert sorted(rows) == list(enumerate(texts))
    indices = rng.choices(range(len(texts)), k=500)
    assert tmd.CSVDataset(path).indexed()[indices]["text"] == [texts[index] for index in indices]


@pytest.mark.parametrize("worker_count", [0, 1])
@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'n,s\n1,"two\nlines"\n3\n', "line 4: 1 field, expected 2"),
        (b"n,s\n1,a,b\n", "line 2: 3 fields, expected 2"),
        (b'n,s\n1,a\n2,"open\n3,c\n', "line 3: the file ends inside a quoted field"),
        (b'n,s\n1,"a"b\n', "line 2: text follows a closing quote"),
        (b"n,s\n1,a\n3.7,b\n", r"line 3: column 'n' holds '3\.7'"),
        (b"n,s\n1_0,a\n", "line 2: column 'n' holds '1_0'"),
        (b"n,s\n99999999999999999999,a\n", "line 2: .* 64 bits"),
        (b"n,s\n1,\xe9\n", "line 2: byte 0xe9 is not UTF-8"),
        (b"n;s\n1;a\n", "line 1: .*field_delim=';'"),
        (b'"n"\t"s"\n1\ta\n', r"line 1: .*field_delim='\\t'"),
        (b"sep=,\nn,s\n1,a\n", "line 1: .*for Excel"),
        (b"Report,\nn,s\n1,a\n", "line 1: 'Report' looks like a title"),
        (b"Report\n\nn,s\n1,a\n", "line 1: 'Report' looks like a title"),
        (b"# one\n# two\nn,s\n", "line 3: .*title or comments"),
        ("n,s\n1,a\n\xa0\n".encode(), "line 3: .*only spaces"),
        (b'n,s\n \n" "\n', "line 3: 1 field, expected 2"),
        (b"n,s\n1.000,a\n", "line 2: .*separates thousands"),
        (b"n,s\n1.0.0,a\n", "line 2: column 'n' holds"),
        (b"\nn, s\n1, a\n", "line 2: .*skip_initial_space=True.*skip_initial_space=False"),
        (b"n,n\n1,2\n", "line 1: .*two columns 'n'"),
        (b"n,s,\n1,a,\n2,b,c\n", "line 3: there is a value in a column that has no name"),
        (b"n,s\n", "there are no rows"),
        (b"", "there are no rows"),
    ],
)
def test_malformed_file_raises_with_its_path_and_cause(tmp_path, content, message, worker_count):
    with pytest.raises(tmd.DataError, match=rf"a\.csv.*{message}"):
        load_all(create_csv_dataset(tmp_path, content, column_defaults=[0]), 2, worker_count)


def test_invalid_number_is_located_in_a_shuffled_stream_and_in_indexed(tmp_path):
    stream = create_csv_dataset(
        tmp_path, b"n\n" + b"1\n" * 3000 + b"x\n" + b"1\n" * 3000, column_defaults=[0], shuffle=True
    )
    for dataset in (stream, stream.indexed()):
        with pytest.raises(tmd.DataError, match="line 3002:"):
            list(DataLoader(dataset, 500))


def test_each_file_must_have_the_same_header(tmp_path):
    for name, content in {"a": "", "b": "x,y\n1,2\n", "c": "x,y\r\n3,4", "d": "y,x\n5,6\n"}.items():
        (tmp_path / f"{name}.csv").write_bytes(content.encode())
    assert [row["x"] for row in tmd.CSVDataset(tmp_path / "[abc].csv")] == ["1", "3"]
    with pytest.raises(tmd.DataError, match=r"d\.csv, line 1: the header is \['y', 'x'\]"):
        list(tmd.CSVDataset(tmp_path / "*.csv"))


@pytest.mark.parametrize(
    "options",
    [
        {"field_delim": "::"},
        {"column_names": ["a", "a"]},
        {"column_defaults": [0, 0, 0]},
        {"column_defaults": [int]},
        {"column_defaults": 0},
        {"column_defaults": {0, ""}},
        {"column_defaults": {"c": 0}},
        {"column_defaults": {"a": None}},
        {"quoting": 3},
        {"skip_initial_space": "yes"},
        {"skip_initial_space": True, "field_delim": " "},
    ],
)
def test_invalid_argument_is_named_in_the_error(tmp_path, options):
    with pytest.raises((ValueError, TypeError), match=next(iter(options))):
        create_csv_dataset(tmp_path, b"a,b\n1,2\n", **options)


def test_floats_keep_their_precision_through_user_functions(tmp_path):
    stream = create_csv_dataset(tmp_path, b"time\n1700000000.25\n", column_defaults=[0.0])
    transformed = stream.map(lambda time: time + 1).flat_map(lambda row: [{"t": row["time"]}]).map(lambda t: {"u": t})
    assert next(iter(transformed.batch(1)))["u"].tolist() == [1700000001.25]


def test_excel_utf16_export_is_read_only_with_its_encoding(tmp_path):
    path = tmp_path / "a.txt"
    path.write_bytes('né\ttext\r\n1\t"a\n中"\r\n'.encode("utf-16"))
    assert list(tmd.CSVDataset(path, "\t", [0], encoding="utf-16")) == [{"né": 1, "text": "a\n中"}]
    with pytest.raises(tmd.DataError, match=r"not UTF-8; .* name its encoding"):
        list(tmd.CSVDataset(path, "\t"))


def test_iteration_yields_every_row_before_an_invalid_one(tmp_path):
    path = tmp_path / "a.csv"
    path.write_text("\n".join(["n", *map(str, range(20)), "x", "21"]))
    values = []
    with pytest.raises(tmd.DataError, match="line 22"):
        values += (row["n"] for row in tmd.CSVDataset(path, column_defaults=[0]).indexed())
    assert values == list(range(20))


def assert_rows_equal(stream, expected):
    """Compare the stream's rows, and those of both the small-batch and the vectorized read of `indexed`."""
    indexed = stream.indexed()
    assert list(stream) == [indexed[index] for index in range(len(indexed))] == expected
    last_name = list(expected[0])[-1]
    assert list(indexed[list(range(len(expected))) * 50][last_name]) == [row[last_name] for row in expected] * 50


@pytest.mark.parametrize(
    ("sentences", "line_number"),
    [
        (["a", '"We leave.', "It rained.", 'So be it."'], 3),
        (["a", "b", '"Quoted."'], 4),
        (['"Heat" is long'], 2),
        (["a", '"Never closed', "b"], 3),
        (["a"] * 300_000 + ['"Late."'], 300_002),
    ],
    ids=["merged rows", "removed quotes", "text after a quote", "unclosed quote", "later chunk"],
)
def test_tsv_with_literal_quotes_needs_quoting_none(tmp_path, sentences, line_number):
    content = "".join(f"id\t{sentence}\n" for sentence in ["sentence", *sentences]).encode()
    with pytest.raises(tmd.DataError, match=f"line {line_number}: ") as error:
        len(create_csv_dataset(tmp_path, content, field_delim="\t"))
    assert '"minimal"' in str(error.value)
    assert 'quoting="none"' in str(error.value)
    stream = create_csv_dataset(tmp_path, content, field_delim="\t", quoting="none")
    assert [text for batch in stream.batch(4096) for text in batch["sentence"]] == sentences


@pytest.mark.parametrize("line_ending", [b"\n", b"\r\n", b"\r"])
def test_quoting_selects_how_an_ambiguous_tsv_is_read(tmp_path, line_ending):
    content = b'"a"\tb\n"x"\t"say ""hi"""\n'.replace(b"\n", line_ending)
    stream = create_csv_dataset(tmp_path, content, field_delim="\t", quoting="minimal")
    assert_rows_equal(stream, [{"a": "x", "b": 'say "hi"'}])
    stream = create_csv_dataset(tmp_path, content, field_delim="\t", quoting="none")
    assert_rows_equal(stream, [{'"a"': '"x"', "b": '"say ""hi"""'}])
    with pytest.raises(tmd.DataError, match=r"line 1: .*ambiguous"):
        list(create_csv_dataset(tmp_path, content, field_delim="\t"))


def test_tsv_with_only_one_valid_reading_needs_no_quoting_argument(tmp_path):
    stream = create_csv_dataset(tmp_path, b'a\tb\n5" nail\t"p\tq"\n"two\nlines"\tsay "hi"\n', field_delim="\t")
    assert_rows_equal(stream, [{"a": '5" nail', "b": "p\tq"}, {"a": "two\nlines", "b": 'say "hi"'}])


def test_skip_initial_space_selects_whether_spaces_are_kept(tmp_path):
    content = b'id, text\n 1,  "a, b"\n , \n2, 007\n'
    assert_rows_equal(
        create_csv_dataset(tmp_path, content, column_defaults=[0], skip_initial_space=True), EXPECTED_ROWS
    )
    assert_rows_equal(create_csv_dataset(tmp_path, b"a, b\n1, 2\n", skip_initial_space=False), [{"a": "1", " b": " 2"}])
    assert_rows_equal(create_csv_dataset(tmp_path, b'a," b"\n1, 2\n'), [{"a": "1", " b": " 2"}])


def test_line_of_spaces_is_a_row_in_a_file_of_one_column(tmp_path):
    assert_rows_equal(create_csv_dataset(tmp_path, b" \nword\n \nx\n"), [{"word": " "}, {"word": "x"}])


def test_column_defaults_may_be_a_mapping_by_name(tmp_path):
    content = b"id,score,label\n,,9007199254740993.0\nb,2,\n"
    stream = create_csv_dataset(tmp_path, content, column_defaults={"label": -1, "score": 0.5})
    assert list(stream) == [{"id": "", "score": 0.5, "label": 9007199254740993}, {"id": "b", "score": 2, "label": -1}]
