import html.parser
import json
import shutil

import pytest
from click.testing import CliRunner

import torch_minddata as tmd
from torch_minddata.cli.bench import measure_stages
from torch_minddata.cli.catalogue import SOURCES, format_markdown_table
from torch_minddata.cli.main import main
from torch_minddata.pipeline.facades import get_reader

from ..helpers import ROOT, are_equal
from ..sources.layouts import write_file

RECIPE_DIRECTORY = ROOT / "recipes" / "configs"


def run_command(*arguments, exit_code=0):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == exit_code, result.output
    return json.loads(result.stdout) if "--json" in arguments else result.output


@pytest.mark.parametrize("command", main.commands)
def test_help_shows_examples(command):
    assert f"torch-minddata {command} " in run_command(command, "--help")


def test_list_shows_every_source_and_matches_the_manual():
    assert [entry["name"] for entry in run_command("list", "--json")] == [f"{name}Dataset" for name in SOURCES]
    assert 'STL10Dataset(dataset_dir, usage="train", *, folds=None, download=False)' in run_command("list", "stl10")
    assert format_markdown_table() in (ROOT / "docs" / "catalogue.md").read_text("utf-8"), "run: make catalogue"
    assert tmd.__version__ in run_command("--version")


def test_inspect_accepts_a_source_a_file_or_a_recipe(data_dir):
    report = run_command("inspect", "stl10DATASET", data_dir, "usage=test", "--json")
    assert report["rows"] == 10
    assert report["schema"]["image"] == "uint8<3,96,96>"
    assert report["bytes"] == 10 * 27649
    labels = tmd.STL10Dataset(data_dir, "test").targets.tolist()
    row_counts = {entry["label"]: entry["rows"] for entry in report["classes"]}
    assert row_counts == {label: labels.count(label) for label in labels}
    audio_report = run_command("inspect", data_dir / "talks.mindrecord", "--json")
    assert audio_report["lengths"]["waveform"]["max"] == tmd.TedliumDataset(data_dir, "release3").lengths.max()
    assert "'ids'" in run_command("inspect", RECIPE_DIRECTORY / "sst2.yaml", f"data={data_dir}", "--split", "dev")
    assert '"label": 0}' in run_command(
        "inspect", "csv", data_dir / "reviews.csv", 'column_defaults=["", 0]', "--rows", 9
    )


class ParsedPage(html.parser.HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags = set()
        self.url_prefixes = []
        self.text = ""
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.url_prefixes += [value.partition(";")[0] for name, value in attributes if name == "src"]

    def handle_data(self, data):
        self.text += data


def test_preview_embeds_images_and_audio_and_escapes_text(data_dir, tmp_path):
    page_path = tmp_path / "page.html"
    for arguments, expected_prefixes in [
        ([RECIPE_DIRECTORY / "stl10.yaml", f"data={data_dir}"], ["data:image/png"] * 3),
        (["voc", data_dir, "decode=false"], ["data:image/png"] * 6),
        (["tedlium", data_dir, "release=release3"], ["data:audio/wav"] * 3),
    ]:
        run_command("preview", *arguments, "--rows", 3, "-o", page_path)
        assert ParsedPage(page_path).url_prefixes == expected_prefixes
    text = "</dd><script>alert(1)</script> &lt; é"
    run_command("preview", "csv", write_file(tmp_path / "<i>.csv", ["<b>name", text]), "-o", page_path)
    assert ParsedPage(page_path).tags.isdisjoint(["script", "b", "i"])
    assert text in ParsedPage(page_path).text
    assert "--overwrite" in run_command("preview", "sst2", data_dir, "-o", tmp_path / "<i>.csv", exit_code=1)


def test_check_lists_every_truncated_image(data_dir, tmp_path):
    root = shutil.copytree(data_dir / "SUN397", tmp_path / "SUN397")
    assert "16 rows: 0 problem" in run_command("check", "sun397", root)
    truncated_paths = sorted(root.rglob("*.jpg"))[3:12:4]
    for path in truncated_paths:
        path.write_bytes(path.read_bytes()[:900])
    problems = run_command("check", "sun397", root, "--json", exit_code=1)["problems"]
    assert [problem.partition(": ")[0] for problem in problems] == list(map(str, truncated_paths))


@pytest.mark.parametrize(
    "malformed_lines", [[b"x,a", b"1.5,a", b"y,a"], [b"1", b"1,\xe9", b'1,"a"b'], [b"1,a,b", b"x,a", b'1,"open']]
)
def test_check_lists_every_malformed_line_of_every_file(malformed_lines, tmp_path):
    lines = [b"n,text", *[b"1,some words"] * 20_000]
    line_numbers = (3, 9000, 20_001)
    for line_number, line in zip(line_numbers, malformed_lines, strict=True):
        lines[line_number - 1] = line
    paths = [write_file(tmp_path / name, b"\n".join(lines)) for name in ("a.csv", "b.csv")]
    problems = run_command("check", "csv", *paths, "column_defaults=[0]", "--json", exit_code=1)["problems"]
    expected_locations = [f"{path}, line {line_number}" for path in paths for line_number in line_numbers]
    assert [problem.partition(": ")[0] for problem in problems] == expected_locations


def test_convert_keeps_or_repacks_images(data_dir, tmp_path):
    output = tmp_path / "set"
    assert run_command("convert", "sun397", data_dir, "-o", output, "--files", 2, "--json")["rows"] == 16
    assert are_equal(list(tmd.MindDataset(output)), list(tmd.SUN397Dataset(data_dir, decode=False)))
    assert "--overwrite" in run_command("convert", "sst2", data_dir, "-o", output, exit_code=1)
    run_command("convert", output, "--repack", 40, "--format", "raw", "-o", output, "--overwrite")
    assert {max(tmd.vision.Decode()(row["image"]).shape) for row in tmd.MindDataset(output)} == {40}
    assert "'bbox'" in run_command(
        "convert", "voc", data_dir, "task=Detection", "--repack", 8, "-o", tmp_path / "voc", exit_code=1
    )


@pytest.mark.parametrize("recipe_name, data_path, stage_count", [("stl10", "", 2), ("text", "text/*.txt", 3)])
def test_bench_times_each_stage_and_setting(recipe_name, data_path, stage_count, data_dir):
    tmd.set_num_parallel_workers(1)
    arguments = [
        RECIPE_DIRECTORY / f"{recipe_name}.yaml",
        f"data={data_dir / data_path}",
        "+held_out=9",
        "--seconds",
        0.01,
    ]
    report = run_command("bench", *arguments, "--json")
    assert len(report["stages"]) == stage_count
    assert report["best"] in report["settings"]
    assert [(setting["workers"], setting["threads"]) for setting in report["settings"]] == [(0, 1), (1, 1)]


def test_bench_names_the_first_stage_after_its_source_or_operation(data_dir):
    sentences = tmd.SST2Dataset(data_dir)
    indices = tmd.NumpySlicesDataset({"index": range(len(sentences))})
    for dataset, expected_name in [
        (sentences, "SST2Dataset"),
        (sentences.concat(sentences).take(5), "concat, take(5)"),
        (sentences.zip(indices), "zip"),
    ]:
        stages = measure_stages(get_reader(dataset), batch_size=4, seconds=0)
        assert [stage["stage"] for stage in stages] == [expected_name]


@pytest.mark.parametrize(
    "arguments, exit_code, message",
    [
        (["stl1", "x"], 2, "did you mean 'STL10'"),
        (["stl10", "x", "usge=test"], 2, "did you mean 'usage'"),
        (["tedlium", "x"], 2, "needs release="),
        (["."], 2, "is a directory"),
        (["stl10", "nowhere"], 1, "Expected layout"),
        (["stl10", ".", "usage=tset"], 1, "usage must be one of"),
        ([ROOT / "README.md"], 1, "not a MindRecord file"),
        ([RECIPE_DIRECTORY / "stl10.yaml", "--split", "tset"], 1, "did you mean 'test'"),
    ],
)
def test_errors_have_an_exit_code_and_no_traceback(arguments, exit_code, message):
    assert message in run_command("inspect", *arguments, exit_code=exit_code)
