"""Setting aside the text that two questions share at either end."""

import re
from collections.abc import Sequence
from typing import TypeVar

from krites_core.guard.grammar import COURTESIES
from krites_core.guard.tokens import Token

T = TypeVar("T")

# Spaces that open a line stay with it, since code depends on its indentation.
_SENTENCE_END = re.compile(r"(?<=\w[.?!:]) +|\n")
# Asks to work on the text itself, where "she have" is not "she has".
_EDITING = re.compile(
    r"```|\b(?:grammar|grammatical|proofread|spelling|punctuat|capitali[sz]|verbatim|rewrite|rephrase"
    r"|paraphrase|translate|transcribe|repeat (?:after|th)|correct th|count the)"
)


def without_template(one: str, other: str) -> tuple[str, str]:
    """Both texts without the sentences that open or close them both."""
    left, right = trim(_SENTENCE_END.split(one), _SENTENCE_END.split(other))
    return "\n".join(["", *left]), "\n".join(["", *right])


def edits_text(text: str) -> bool:
    """Whether `text` holds a block of code, or a passage to edit or reproduce."""
    return bool(_SENTENCE_END.search(text) and _EDITING.search(text.lower()))


def swaps_courtesy(one: list[Token], other: list[Token]) -> bool:
    """Whether "hello" became "thanks". Inside a template, that may be the whole message."""
    left, right = (
        {COURTESIES[text] for text, _ in side if text in COURTESIES and len(side) <= 4}
        for side in trim(one, other)
    )
    return bool(left and right) and left != right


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
