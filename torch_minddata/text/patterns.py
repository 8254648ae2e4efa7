"""Translation of ICU's regular expressions and replacement strings to the syntax of the `regex` package."""

import re
from typing import Any

lazy import regex

from ..core.arguments import validate_string

_PATTERN_ESCAPE = re.compile(r"\\x\{(?P<code_point>[0-9A-Fa-f]{1,6})\}|\\Q(?P<literal>.*?)(?:\\E|\Z)|\\.", re.DOTALL)
_REPLACEMENT_ESCAPE = re.compile(
    r"""
    \$\{(?P<icu_group>\w+)\}
    | \$(?P<digits>[0-9]*)
    | \\g<(?P<python_group>\w+)>
    | \\(?![0-7]{3})(?P<python_group_number>[1-9][0-9]?)
    | \\(?P<character>.?)
    """,
    re.DOTALL | re.VERBOSE,
)
_PYTHON_ESCAPE_CHARACTERS = "abfnrtvuUxN\\01234567"


def _translate_pattern_escape(escape: re.Match[str]) -> str:
    if escape["code_point"]:
        return f"\\U{escape['code_point']:0>8}"
    if escape["literal"] is not None:
        return regex.escape(escape["literal"])
    return escape[0]


def compile_pattern(parameter_name: str, pattern: str) -> Any:
    translated = _PATTERN_ESCAPE.sub(_translate_pattern_escape, validate_string(parameter_name, pattern))
    try:
        # Version 1 has ICU's set operations and its full case folding.
        return regex.compile(translated, regex.VERSION1)
    except regex.error as error:
        raise ValueError(f"{parameter_name} is not a valid regular expression: {error} in {pattern!r}") from None


def translate_replacement(pattern: Any, replace: str) -> str:
    """Return `replace` as a template for `pattern.sub`."""

    def format_group_reference(group: str) -> str:
        is_group_number = group.isdecimal() and int(group) <= pattern.groups
        if group not in pattern.groupindex and not is_group_number:
            raise ValueError(f"replace={replace!r} refers to group {group}, which the pattern does not define")
        return f"\\g<{group}>"

    def translate_escape(escape: re.Match[str]) -> str:
        digits = escape["digits"]
        character = escape["character"]
        if digits == "" or character == "":
            raise ValueError(f"replace={replace!r} has a bare {escape[0]}; escape it with a backslash")
        if digits:  # the longest prefix that is a group number refers to that group, and the rest is literal
            valid_lengths = (length for length in range(1, len(digits) + 1) if int(digits[:length]) <= pattern.groups)
            prefix_length = max(valid_lengths, default=1)
            return format_group_reference(digits[:prefix_length]) + digits[prefix_length:]
        if character:
            return escape[0] if character in _PYTHON_ESCAPE_CHARACTERS else character
        return format_group_reference(escape["icu_group"] or escape["python_group"] or escape["python_group_number"])

    return _REPLACEMENT_ESCAPE.sub(translate_escape, validate_string("replace", replace))
