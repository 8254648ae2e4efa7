"""What `map` needs from a transform that processes whole columns."""

from collections.abc import Sequence

from ...columns.base import Column
from ...core.schema import Field


class BatchTransform:
    input_counts: tuple[int, ...] = (1,)  # the numbers of columns that it accepts
    added_suffixes: tuple[str, ...] = ()  # name its output columns after the first, such as a tokenizer's offsets
    preserves_positions = False  # each item keeps its position, so offset columns pass through and stay valid
    is_user_function = True  # it may hold state, so a probe calls a copy

    def map_columns(self, column_name: str, columns: Sequence[Column]) -> list[Column]:
        """Return the output columns. `column_name` is that of the first input. A bad value raises `RowError`."""
        raise NotImplementedError

    def infer_fields(self, fields: Sequence[Field]) -> list[Field] | None:
        """Return the fields of the outputs, given those of the inputs, or None if only a read can tell."""
        return None

    def supports_read_ahead(self) -> bool:
        """Return whether transforming a row before it is requested has no effect that the user could observe."""
        return False
