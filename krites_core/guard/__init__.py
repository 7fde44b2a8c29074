"""A lexical check on pairs of questions that an embedder finds similar."""

import re

__all__ = ["doubt"]

_TOKEN = re.compile(r"\w+|[^\w\s.,?!']")
_FILLER = frozenset({"a", "an", "the", "please", "my", "do", "does", "can", "i"})


def doubt(asked: str, stored: str) -> str | None:
    """Return the kind of difference that could change the answer, or None if there is none."""
    left, right = (
        [token for token in _TOKEN.findall(text.casefold()) if token not in _FILLER]
        for text in (asked, stored)
    )
    return None if left == right else "wording"
