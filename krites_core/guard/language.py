"""Whether the rules of English apply, and the comparison that is left when they do not."""

import re

from krites_core.guard.grammar import FUNCTION_WORDS, SURELY_ENGLISH
from krites_core.guard.morphology import stem
from krites_core.guard.tokens import Token
from krites_core.guard.vocabulary import is_everyday

_OPENING = re.compile(r"(?:is|are|can|did|my|do (?:i|we|my)) ").match


def is_english(tokens: list[Token]) -> bool:
    texts = {text for text, _ in tokens}
    if not texts.isdisjoint(SURELY_ENGLISH):
        return True
    if _OPENING(" ".join(text for text, _ in tokens[:3])):
        return True
    letters = [text for text in texts if text.isalpha() and len(text) > 2]
    known = sum(word in FUNCTION_WORDS or is_everyday(stem(word)) for word in letters)
    return 3 * known > len(letters)


def are_identical(one: list[Token], other: list[Token]) -> bool:
    """Whether only the case of words and the closing punctuation differ."""
    left, right = (tokens[:-1] if tokens[-1:] == [(".", "")] else tokens for tokens in (one, other))
    return len(left) == len(right) and all(map(_is_same, left, right))


def _is_same(one: Token, other: Token) -> bool:
    text = one[0]
    # Case matters in code, and in short words: "US", "Mb", "WHO".
    caseless = text.isalpha() and len(text) > 2 and text not in FUNCTION_WORDS
    return one == other or (text == other[0] and caseless and not text.endswith("bps"))
