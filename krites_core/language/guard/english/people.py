"""What an English text says of who is meant, which no rewording changes."""

import re

from krites_core.language.courtesies import without_courtesies

_NAMED = re.compile(
    r"\b(?:thanks|thank you|regards|cheers|sincerely|signed|name is|called|named|mrs?|ms|dr)\b"
    r"\W+(\w+(?: \w+){0,2})"
)
_GENDERS = (re.compile(r"\b(?:he|him|his)\b"), re.compile(r"\b(?:she|hers?)\b"))


def people_differ(one: str, other: str) -> bool:
    """Whether "he" became "she", or a word changed where a name is due, even in lower case."""
    one, other = (without_courtesies(text).lower() for text in (one, other))
    if any(bool(gender.search(one)) != bool(gender.search(other)) for gender in _GENDERS):
        return True
    return any(
        not set(" ".join(_NAMED.findall(text)).split()) <= set(re.findall(r"\w+", rest))
        for text, rest in ((one, other), (other, one))
    )
