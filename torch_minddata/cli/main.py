"""The commands and their arguments."""

import functools
import json
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import click
from tqdm import tqdm

from .. import MindDataset, __version__
from ..config.document import describe_unknown_name
from ..core.errors import DataError
from ..pipeline.facades import to_dataset
from ..storage.files import get_file_size
from ..storage.paths import path_exists, write_text_atomically
from . import bench, catalogue, check, convert, demo, inspect, preview
from .data_argument import open_data
from .tasks import TASKS

_DATA_HELP = """\b
DATA is one of:
  SOURCE PATH [name=value ...]    a source that `list` shows, case-insensitive
  FILE                            a MindRecord file
  RECIPE.yaml [key=value ...]     a recipe, with overrides"""


class _CommandGroup(click.Group):
    """Prints an exception as a message, unless `--traceback` is given."""

    def invoke(self, context: click.Context) -> Any:
        try:
            return super().invoke(context)
        except click.ClickException, click.Abort, click.exceptions.Exit, BrokenPipeError:
            raise
        except Exception as error:
            if context.params["traceback"]:
                raise
            raise click.ClickException(_format_error(error)) from None


def _format_error(error: Exception) -> str:
    message = str(error)
    if not isinstance(error, (OSError, ValueError, TypeError, ImportError)):
        message = f"{type(error).__name__}: {message}"
    return "\n".join([message, *getattr(error, "__notes__", ())])


@click.group(cls=_CommandGroup, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(__version__, prog_name="torch-minddata")
@click.option("--traceback", is_flag=True, help="Show the traceback of an error.")
def main(traceback: bool) -> None:
    """Inspect, check, convert and benchmark your data.

    \b
    torch-minddata inspect stl10 data/stl10_binary usage=test
    torch-minddata preview recipes/configs/stl10.yaml --output stl10.html

    The exit code is 1 for invalid data or another failure, and 2 for a usage error.
    """


_json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, for scripts.")
_split_option = click.option("--split", help="The split of a recipe; by default its first.")
_overwrite_option = click.option("--overwrite", is_flag=True, help="Replace an existing output.")
_output_option = functools.partial(
    click.option, "--output", "-o", "output_path", type=click.Path(dir_okay=False, path_type=Path)
)
_data_argument = click.argument("arguments", metavar="DATA...", nargs=-1, required=True)


def _register_data_command(name: str) -> Callable[[Callable[..., Any]], Any]:
    """Return a decorator that registers a command with the parameters `arguments`, `split` and `as_json`."""

    def decorate_function(function: Callable[..., Any]) -> Any:
        for add_parameter in (_json_option, _split_option, _data_argument):
            function = add_parameter(function)
        return main.command(name, epilog=_DATA_HELP)(function)

    return decorate_function


def _print_report(report: Any, lines: Iterable[str], as_json: bool) -> None:
    text = json.dumps(report, indent=2) if as_json else "\n".join(lines)
    encoding = sys.stdout.encoding or "utf-8"
    click.echo(text.encode(encoding, "backslashreplace").decode(encoding))


def _collect_with_progress(measurements: Iterable[dict[str, Any]], description: str) -> list[dict[str, Any]]:
    return list(tqdm(measurements, description, unit=" runs", disable=None, leave=False))


@main.command("list")
@click.argument("source", required=False)
@_json_option
@click.option("--markdown", is_flag=True, help="Print the manual's table.")
def list_sources(source: str | None, as_json: bool, markdown: bool) -> None:
    """Show the sources, with their arguments and the layout that each expects.

    \b
    torch-minddata list
    torch-minddata list tedlium
    """
    if source is None:
        source_names = list(catalogue.SOURCES)
    elif source_name := catalogue.find_source_name(source):
        source_names = [source_name]
    else:
        raise click.UsageError(describe_unknown_name("source", source, catalogue.SOURCES))
    descriptions = [catalogue.describe_source(name) for name in source_names]
    lines = [catalogue.format_markdown_table()] if markdown else map(catalogue.format_description, descriptions)
    _print_report(descriptions, lines, as_json)


@_register_data_command("inspect")
@click.option("--rows", "row_count", default=3, show_default=True, type=click.IntRange(0), help="Rows to show.")
def inspect_data(arguments: tuple[str, ...], split: str | None, as_json: bool, row_count: int) -> None:
    """Show the row count, columns, files, classes and lengths, and the first rows.

    \b
    torch-minddata inspect stl10 data/stl10_binary usage=test
    torch-minddata inspect csv reviews.csv 'column_defaults=["", 0]' --json
    """
    report = inspect.build_report(open_data(arguments, split).reader, row_count)
    _print_report(report, inspect.format_report(report), as_json)


@_register_data_command("preview")
@_output_option(default="preview.html", show_default=True, help="The HTML file to write.")
@click.option("--rows", "row_count", default=24, show_default=True, type=click.IntRange(1), help="Rows to show.")
@_overwrite_option
def preview_data(
    arguments: tuple[str, ...], split: str | None, as_json: bool, output_path: Path, row_count: int, overwrite: bool
) -> None:
    """Write an HTML page of rows after their transforms: images, audio and text.

    \b
    torch-minddata preview tedlium data/TEDLIUM_release-3 release=release3
    torch-minddata preview recipe.yaml --split test --output test.html
    """
    if path_exists(output_path) and not overwrite and not preview.is_preview_file(output_path):
        raise FileExistsError(f"{output_path} exists and is not a preview; pass --overwrite to replace it")
    page = preview.render_page(open_data(arguments, split).reader, row_count)
    write_text_atomically(output_path, page)
    _print_report({"output": str(output_path)}, [f"Wrote {output_path}"], as_json)


@_register_data_command("check")
def check_data(arguments: tuple[str, ...], split: str | None, as_json: bool) -> None:
    """Read every row, and list every invalid one. The exit code is 1 if there is any.

    \b
    torch-minddata check sun397 data/SUN397
    torch-minddata check csv 'data/*.csv' --json
    """
    problems: list[str] = []
    row_count = None
    try:
        reader = open_data(arguments, split).reader
        row_count = check.count_stored_rows(reader)
        with tqdm(total=row_count, unit=" rows", disable=None, leave=False) as progress_bar:
            problems += check.find_row_errors(reader, row_count, progress_bar.update)
    except DataError as error:
        problems += check.expand_open_error(error)
    summary = "The data cannot be opened" if row_count is None else f"Read {row_count:,} rows"
    lines = [*problems, f"{summary}: {len(problems):,} problem(s)"]
    _print_report({"rows": row_count, "problems": problems}, lines, as_json)
    if problems:
        raise click.exceptions.Exit(1)


@_register_data_command("convert")
@_output_option(required=True, help="The MindRecord file to write.")
@click.option(
    "--files", "file_count", default=1, show_default=True, type=click.IntRange(1, 1000), help="Number of shards."
)
@click.option("--repack", "max_side", metavar="SIDE", type=click.IntRange(1), help="Shrink images to this longer side.")
@click.option(
    "--format", "image_format", type=click.Choice(["jpeg", "png", "raw"]), help="For --repack; by default jpeg."
)
@_overwrite_option
def convert_data(
    arguments: tuple[str, ...],
    split: str | None,
    as_json: bool,
    output_path: Path,
    file_count: int,
    max_side: int | None,
    image_format: str | None,
    overwrite: bool,
) -> None:
    """Write all rows as MindRecord. A source's images stay encoded, unless you pass decode=true.

    \b
    torch-minddata convert sst2 data/SST-2 --output sst2.mindrecord
    torch-minddata convert sun397 data/SUN397 usage=train --repack 512 --format raw -o sun397-train.mindrecord
    """
    if image_format and not max_side:
        raise click.UsageError("--format needs --repack SIDE")
    dataset = to_dataset(open_data(arguments, split, decode=False).reader)
    if max_side:
        dataset = convert.repack_images(dataset, max_side, image_format or "jpeg")
    try:
        dataset.save(output_path, file_count, overwrite)
    except FileExistsError as error:
        raise FileExistsError(str(error).replace("overwrite=True", "--overwrite")) from None
    saved_dataset = MindDataset(output_path)
    row_count = len(saved_dataset)
    byte_count = sum(map(get_file_size, saved_dataset.files))
    summary = f"Wrote {row_count:,} rows to {output_path}: {file_count} file(s) of {byte_count:,} bytes"
    _print_report({"rows": row_count, "files": saved_dataset.files, "bytes": byte_count}, [summary], as_json)


@_register_data_command("bench")
@click.option("--batch-size", type=click.IntRange(1), help="By default the recipe's, or 64.")
@click.option("--seconds", default=1.0, show_default=True, type=click.FloatRange(0), help="For each measurement.")
def bench_data(
    arguments: tuple[str, ...], split: str | None, as_json: bool, batch_size: int | None, seconds: float
) -> None:
    """Time each stage under DataLoader, shuffled, and find the fastest numbers of workers and threads.

    \b
    torch-minddata bench recipes/configs/sun397.yaml data=data/SUN397
    torch-minddata bench textfile 'data/*.txt' --batch-size 256
    """
    data = open_data(arguments, split)
    batch_size = batch_size or data.batch_size or 64
    stages = _collect_with_progress(bench.measure_stages(data.reader, batch_size, seconds), "stages")
    settings = _collect_with_progress(bench.measure_settings(data.reader, batch_size, seconds), "settings")
    best_setting = max(settings, key=lambda setting: setting["rows_a_second"])
    report = {"batch_size": batch_size, "stages": stages, "settings": settings, "best": best_setting}
    _print_report(report, bench.format_report(report), as_json)


@main.command("demo", epilog=f"SOURCE is one of {', '.join(TASKS)}, case-insensitive.")
@click.argument("source", required=False)
@click.argument("path", required=False)
def run_demo(source: str | None, path: str | None) -> None:
    """Load corpora through DataLoader, then train a small model with DDP on two processes.

    \b
    torch-minddata demo                            on small generated corpora
    torch-minddata demo stl10 data/stl10_binary    on your corpus
    torch-minddata demo textfile 'data/*.txt'
    """
    if source is None:
        demo.run_on_generated_corpora()
        return
    source_name = catalogue.find_source_name(source)
    if source_name is None or source_name not in TASKS:
        raise click.BadParameter(f"{source!r} is not one of {', '.join(TASKS)}", param_hint="SOURCE")
    if path is None:
        raise click.UsageError(f"give the PATH of your {source_name} corpus, or no arguments for generated ones")
    demo.run_on_corpus(source_name, path)
