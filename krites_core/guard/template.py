"""Setting aside the text that two questions share at either end."""

import re
from collections.abc import Sequence
from typing import TypeVar

T = TypeVar("T")

# Spaces that open a line stay with it, since code depends on its indentation.
_SENTENCE_END = re.compile(r"(?<=\w[.?!:]) +|\n")
# Asks to work on the text itself, where "she have" is not "she has".
_EDITING = re.compile(
    r"\b(?:grammar|grammatical|proofread|spelling|punctuat|capitali[sz]|verbatim|rewrite|rephrase"
    r"|paraphrase|translate|transcribe|repeat|correct th|count the)"
)


def without_template(one: str, other: str) -> tuple[str, str]:
    """Both texts without the sentences that open or close them both."""
    left, right = trim(_SENTENCE_END.split(one), _SENTENCE_END.split(other))
    return "\n".join(left), "\n".join(right)


def edits_text(text: str) -> bool:
    """Whether `text` is an instruction to edit or reproduce a passage that comes with it."""
    return bool(_SENTENCE_END.search(text) and _EDITING.search(text.lower()))


def trim(one: Sequence[T], other: Sequence[T], margin: int = 0) -> tuple[list[T], list[T]]:
    """Drop shared items from both ends, but for `margin` of them, and never all of a side."""
    limit = min(len(one), len(other)) - 1
    start = end = 0
    while start < limit and one[start] == other[start]:
        start += 1
    while start + end < limit and one[-1 - end] == other[-1 - end]:
        end += 1
    start, end = max(start - margin, 0), max(end - margin, 0)
    return list(one[start : len(one) - end]), list(other[start : len(other) - end])
