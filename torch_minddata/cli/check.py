"""`torch-minddata check`."""

from collections.abc import Callable, Iterable, Iterator

import click
import numpy as np

from ..core.arrays import IndexArray
from ..core.errors import DataError
from ..execution.indexed.adapter import DatasetAdapter
from ..execution.indexed.reader import ALL_COLUMNS, BatchReader, ReadContext
from ..execution.indexed.scan import scan
from ..formats.mindrecord.checksums import can_verify_checksums, find_checksum_errors
from ..formats.mindrecord.shard import Shard
from ..formats.text.text_file import MalformedFileError
from ..interop.collate import to_rows
from ..sources.files.mind import MindDataset

_BATCH_SIZE = 64


def count_stored_rows(reader: BatchReader) -> int:
    """Return the number of row indices to check."""
    source = next((node for node in reader.iter_graph() if node.sharding == "source"), None)
    if source is None:
        return len(reader)
    source_row_count = sum(len(indices) for _, indices in scan(source, ALL_COLUMNS))  # its `len` is only a bound
    return min(source_row_count, len(reader))


def find_row_errors(reader: BatchReader, row_count: int, update_progress: Callable[[int], object]) -> Iterator[str]:
    """Yield a message for each row that cannot be read, and for each range of rows whose stored checksum is wrong.

    `update_progress` receives the row count of each batch.
    """
    yield from _verify_checksums(reader)
    context = ReadContext()
    for start in range(0, row_count, _BATCH_SIZE):
        indices = np.arange(start, min(start + _BATCH_SIZE, row_count))
        reader.load_blocks(indices, context)
        yield from _find_batch_errors(reader, indices, context)
        update_progress(len(indices))


def _verify_checksums(reader: BatchReader) -> Iterator[str]:
    """Yield the checksum errors of the MindRecord files that `reader` reads from."""
    datasets = [node.dataset for node in reader.iter_graph() if isinstance(node, DatasetAdapter)]
    paths = [path for dataset in datasets if isinstance(dataset, MindDataset) for path in dataset.files]
    unverified_paths = []
    for shard in map(Shard.open, dict.fromkeys(paths)):
        yield from find_checksum_errors(shard)
        if shard.header.row_count and not can_verify_checksums(shard):
            unverified_paths.append(shard.file.path)
    if unverified_paths:
        click.echo(
            f"Note: {len(unverified_paths):,} file(s), such as {unverified_paths[0]}, have no checksums that this "
            "version can verify, so corrupt values in them may be missed",
            err=True,
        )


def _find_batch_errors(reader: BatchReader, indices: IndexArray, context: ReadContext) -> Iterator[str]:
    """Read the rows at `indices`. If that fails, find the invalid rows by bisection."""
    try:
        to_rows(reader.read_batch(indices, ALL_COLUMNS, context))
    except Exception as error:  # a user's function may raise anything
        if len(indices) > 1:
            for half in np.array_split(indices, 2):
                yield from _find_batch_errors(reader, half, context)
        elif isinstance(error, DataError):
            yield str(error)
        else:
            yield f"{reader.locate(indices.item(0))}: {type(error).__name__}: {error}"


def expand_open_error(error: DataError) -> Iterable[str]:
    """Return the messages for data that cannot be opened. For a text file, they cover every malformed record."""
    return error.iter_problems() if isinstance(error, MalformedFileError) else [str(error)]
