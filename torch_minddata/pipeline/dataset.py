"""What map-style datasets and streams have in common: the operations that do not change the order of rows."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Self

from ..execution.indexed.map import MapBatchReader, MapReader
from ..execution.indexed.pad import PadReader
from ..execution.indexed.preloading import preload_kernels_for
from ..execution.indexed.projection import ProjectReader, RenameReader, TuplesReader
from ..execution.indexed.reader import BatchReader
from ..execution.save import save_reader
from ..storage.paths import PathLike

type ColumnNamesLike = str | Iterable[str]


# Users subclass the facades, so every private member has the prefix `_tmd_`, with which no name of theirs collides.
class Operations:
    """Each operation returns a new dataset and leaves this one unchanged."""

    def _tmd_append_operation(self, create_reader: Callable[[BatchReader], BatchReader]) -> Self:
        raise NotImplementedError

    def _tmd_get_all_rows(self, operation: str) -> BatchReader:
        """Return a reader of every row in stored order, whatever the rank and the order keywords."""
        raise NotImplementedError

    def map(
        self,
        operations: Callable[..., Any] | Sequence[Callable[..., Any]],
        input_columns: ColumnNamesLike | None = None,
        output_columns: ColumnNamesLike | None = None,
    ) -> Self:
        """Replace the input columns, by default the first column, with the results of `operations`.

        A `Transform` processes the whole batch; any other callable is called once per row. A returned tuple has a value
        for each output column, and a returned mapping becomes columns.
        """
        return self._tmd_append_operation(lambda parent: MapReader(parent, operations, input_columns, output_columns))

    def map_batch(self, function: Callable[[dict[str, Any]], Mapping[str, Any]]) -> Self:
        """Replace each batch, a dict of columns, with the result of `function`, which must have as many rows."""
        return self._tmd_append_operation(lambda parent: MapBatchReader(parent, function))

    def pad(
        self, column: str, value: float = 0, length: int | None = None, *, axis: int | Sequence[int] | None = None
    ) -> Self:
        """Pad `column` to the batch's longest row, or to `length`, and add `<column>_length`.

        `axis` is counted within a row, and defaults to the axis on which rows differ. A row longer than `length` is an
        error.
        """
        return self._tmd_append_operation(lambda parent: PadReader(parent, column, value, length, axis))

    def project(self, columns: ColumnNamesLike) -> Self:
        """Keep these columns, in this order. The others are not read."""
        return self._tmd_append_operation(lambda parent: ProjectReader(parent, columns))

    def rename(self, mapping: Mapping[str, str]) -> Self:
        """Rename columns: `{"old": "new"}`."""
        return self._tmd_append_operation(lambda parent: RenameReader(parent, mapping))

    def tuples(self, *columns: str) -> Self:
        """Return rows and batches as tuples of these columns, by default of all columns."""
        dataset = self.project(columns) if columns else self
        return dataset._tmd_append_operation(TuplesReader)

    def save(self, path: PathLike, num_files: int = 1, overwrite: bool = False) -> None:
        """Write all rows as MindRecord. `MindDataset(path)` reads them back with the same columns and classes."""
        save_reader(self._tmd_get_all_rows("save"), path, num_files, overwrite)


preload_kernels_for(Operations)
