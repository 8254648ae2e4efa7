"""STM transcripts: `<talk> <channel> <speaker> <start> <end> [<label>] <transcript>`, one segment per line."""

import math
import re
from pathlib import Path
from typing import NamedTuple

from ...core.errors import DataError
from ..text.lines import read_nonblank_lines

_LABEL_PATTERN = re.compile(r"<[^<>]*>(?!\S)")
# TED-LIUM 1 ends a line with a key such as `(Talk_2010-0.00-1.00-F0_M-S1)`. Other words in parentheses are speech.
_UTTERANCE_KEY_PATTERN = re.compile(r"\(\S+-[0-9.]+-[0-9.]+(-\S*)?\)")
_GAP_TRANSCRIPT = "ignore_time_segment_in_scoring"


class Segment(NamedTuple):
    line_number: int
    talk: str
    speaker: str
    start: float
    end: float
    label: str
    transcript: str

    @property
    def is_gap(self) -> bool:
        """Whether the segment is excluded from scoring. NIST spells the marker in capitals, and TED-LIUM does not."""
        return self.transcript.lower() == _GAP_TRANSCRIPT


def read_stm(path: Path) -> list[Segment]:
    segments = []
    for line_number, line in read_nonblank_lines(path):
        if line.startswith(";;"):
            continue
        fields = line.split(None, 5)
        if len(fields) < 5:
            raise DataError(
                f"{path}, line {line_number}: {len(fields)} fields, expected talk, channel, speaker, start and end, "
                "then an optional <label> and the transcript"
            )
        talk, _, speaker, start_text, end_text = fields[:5]
        label, transcript = _split_label(fields[5] if len(fields) == 6 else "")
        try:
            start, end = float(start_text), float(end_text)
        except ValueError:
            start = end = math.nan
        if not 0 <= start <= end < math.inf:
            raise DataError(
                f"{path}, line {line_number}: {start_text!r} to {end_text!r} is not an interval in seconds, such as "
                "1.5 to 4.25"
            )
        segments.append(Segment(line_number, talk, speaker, start, end, label, _remove_utterance_key(transcript)))
    return segments


def _split_label(text: str) -> tuple[str, str]:
    """Return the label at the start of `text`, or "" if there is none, and the remaining text."""
    match = _LABEL_PATTERN.match(text)
    label = match[0] if match else ""
    return label, text.removeprefix(label).lstrip()


def _remove_utterance_key(transcript: str) -> str:
    if not transcript.endswith(")"):
        return transcript
    last_word = transcript.rsplit(None, 1)[-1]
    return transcript.removesuffix(last_word).rstrip() if _UTTERANCE_KEY_PATTERN.fullmatch(last_word) else transcript
