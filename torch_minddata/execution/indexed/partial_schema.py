"""What is known about a reader's columns without calling a user's function."""

from typing import NamedTuple

from ...core.schema import Field

type PartialFields = dict[str, Field | None]


class PartialSchema(NamedTuple):
    """The expected columns in their order, each with its field or None.

    Unless `has_exact_names`, a user's code may give other columns. The expectation is that each row function returns
    what it last returned or, before its first call, no mapping. So the fields are reliable only after a read.
    """

    fields: PartialFields
    has_exact_names: bool


UNKNOWN_COLUMNS = PartialSchema({}, has_exact_names=False)
