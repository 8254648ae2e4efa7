"""The syntax options of a CSV or TSV file."""

from dataclasses import dataclass
from typing import Literal

from .lines import RecordSyntax

type Quoting = Literal["minimal", "none"]


@dataclass(frozen=True)
class Dialect:
    """The rules that split a file into records and fields.

    Attributes:
        quoting: None means that the user has not chosen. The file is then parsed as with `"minimal"`, but error
            messages name both choices, and an ambiguous tab-separated record is an error.
        skip_initial_space: Whether the spaces at the start of a field, before any opening quote, are ignored.
        cr_ends_record: Whether a lone CR ends a record, as LF and CRLF always do.
    """

    delimiter: str = ","
    quoting: Quoting | None = "minimal"
    skip_initial_space: bool = False
    cr_ends_record: bool = True

    @property
    def has_quoting(self) -> bool:
        return self.quoting != "none"

    @property
    def rejects_ambiguous_quotes(self) -> bool:
        """Tab-separated files are commonly written both with quoting and without."""
        return self.quoting is None and self.delimiter == "\t"

    @property
    def quoting_hint(self) -> str:
        """The suffix of an error message about a quote."""
        if self.quoting is not None:
            return ""
        return '; quoting defaults to "minimal", so pass quoting="none" if quotes are ordinary characters'

    @property
    def syntax(self) -> RecordSyntax:
        separator_bytes = self.delimiter.encode()[-1:] + b"\r\n"
        if not self.has_quoting:
            return RecordSyntax(separator_bytes)
        return RecordSyntax(separator_bytes + b'"', f"; check for an unclosed quote{self.quoting_hint}")
