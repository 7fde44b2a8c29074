"""A lexical check on two questions that an embedder finds similar.

Every difference has to be explained by a rule of English, or it is a doubt. Nothing is scored
or averaged, so no amount of shared text can outweigh one deciding word.
"""

import unicodedata
from itertools import pairwise

from krites_core.guard.content import pair_words
from krites_core.guard.frame import frame_difference
from krites_core.guard.grammar import FUNCTION_WORDS, MAYBE_ENGLISH, SURELY_ENGLISH
from krites_core.guard.idioms import spell_out
from krites_core.guard.reading import read
from krites_core.guard.roles import role_difference
from krites_core.guard.template import edits_text, trim, without_template
from krites_core.guard.tokens import Token, in_digits, tokenize

__all__ = ["doubt"]

# Comparing roles is quadratic, and a shallow parse means little over a longer stretch.
_MAX_TOKENS = 80
_CONTEXT_TOKENS = 12
_ASCII_MARKS = str.maketrans("‘’“”？！，。", "''\"\"?!,.", "¿¡\r")


def doubt(asked: str, stored: str) -> str | None:
    """The kind of difference that could change the answer, or None if there is none.

    The reason never quotes either text. Takes time in proportion to their length.
    """
    asked, stored = _clean(asked), _clean(stored)
    if asked == stored:
        return None
    if edits_text(asked) and edits_text(stored):
        return "wording"
    one, other = map(tokenize, without_template(asked, stored))
    if max(len(one), len(other)) > _MAX_TOKENS:
        one, other = trim(one, other, _CONTEXT_TOKENS)
    if max(len(one), len(other)) > _MAX_TOKENS:
        return _unless_identical(one, other, "length")
    spelt, other_spelt = spell_out(one), spell_out(other)
    if not (_is_english(spelt) or _is_english(other_spelt)):
        return _unless_identical(one, other, "language")
    left = read(in_digits(_join_compounds(spelt, other_spelt)))
    right = read(in_digits(_join_compounds(other_spelt, spelt)))
    pairs = pair_words(left.words, right.words)
    if isinstance(pairs, str):
        return pairs
    if not pairs:
        return _unless_identical(spelt, other_spelt, "wording")
    return frame_difference(left, right) or role_difference(pairs, left, right)


def _clean(text: str) -> str:
    if not text.isascii() or "\r" in text:
        text = unicodedata.normalize("NFC", text).translate(_ASCII_MARKS)
    return text.strip()


def _is_english(tokens: list[Token]) -> bool:
    texts = {text for text, _ in tokens}
    return not texts.isdisjoint(SURELY_ENGLISH) or len(texts & MAYBE_ENGLISH) > 1


def _unless_identical(one: list[Token], other: list[Token], reason: str) -> str | None:
    """Where no rule applies, only the case of words and closing punctuation may differ."""
    left, right = (
        [
            text if len(text) > 2 and text.isalpha() else spelling or text
            for text, spelling in (tokens[:-1] if tokens[-1:] == [(".", "")] else tokens)
        ]
        for tokens in (one, other)
    )
    return None if left == right else reason


def _join_compounds(tokens: list[Token], other: list[Token]) -> list[Token]:
    """Write "water proof" as one word if the other question does; never "a typical"."""
    known = {text for text, _ in other}
    joined = list(tokens)
    for at, ((first, _), (second, _)) in reversed(list(enumerate(pairwise(tokens)))):
        if first + second in known and first not in FUNCTION_WORDS and first.isalpha():
            joined[at : at + 2] = [(first + second, "")]
    return joined
