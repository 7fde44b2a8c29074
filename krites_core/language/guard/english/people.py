"""What an English text says of who is meant, which no rewording changes."""

import re
from itertools import pairwise

from krites_core.language.courtesies import without_courtesies
from krites_core.language.guard.english.morphology import stem
from krites_core.language.guard.english.vocabulary import GRAMMAR, LIGHT, POLES, SENSES, VAGUE

_NAMED = re.compile(
    r"\b(?:thanks|thank you|regards|cheers|sincerely|signed|name is|called|named|mrs?|ms|dr|dear"
    r"|(?:write|letter|e-?mail|message|note|reply) (?:to|for|from))\b"
    r"\W+(\w+(?: \w+){0,2})"
)
_GENDERS = (re.compile(r"\b(?:he|him|his)\b"), re.compile(r"\b(?:she|hers?)\b"))
_BEFORE_NO_NAME = frozenset({"a", "an", "any", "be", "been", "my", "our", "this", "your"})
_KNOWN = LIGHT.union(VAGUE, SENSES, POLES)


def people_differ(one: str, other: str) -> bool:
    """Whether "he" became "she", or a word changed where a name is due, even in lower case."""
    one, other = (without_courtesies(text).lower() for text in (one, other))
    if any(bool(gender.search(one)) != bool(gender.search(other)) for gender in _GENDERS):
        return True
    return _loses_a_name(one, other) or _loses_a_name(other, one)


def _loses_a_name(text: str, other: str) -> bool:
    """Any unknown word may be a name, whose ending counts: "william" is not "williams"."""
    words = set(re.findall(r"\w+", other))
    if not words.issuperset(" ".join(_NAMED.findall(text)).split()):
        return True
    unknown_stems = set(map(stem, words.difference(GRAMMAR))) - _KNOWN
    return any(
        word not in words and stem(word) in unknown_stems and before not in _BEFORE_NO_NAME
        for before, word in pairwise(["", *re.findall(r"\w+", text)])
    )
