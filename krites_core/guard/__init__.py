"""A lexical check on two questions that an embedder finds similar.

A word that says something about the subject must have a counterpart in the other question, in
the same role. Only the words that frame a question may come and go. Nothing is scored or averaged,
so no amount of shared text can outweigh one deciding word.
"""

import unicodedata

from krites_core.guard.content import pair_words
from krites_core.guard.frame import frame_difference
from krites_core.guard.idioms import join_compounds, spell_out
from krites_core.guard.language import are_identical, is_english
from krites_core.guard.reading import read
from krites_core.guard.roles import is_scramble, role_difference
from krites_core.guard.template import edits_text, swaps_courtesy, trim, without_template
from krites_core.guard.tokens import in_digits, tokenize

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
    if are_identical(one, other):
        return None
    if max(len(one), len(other)) > _MAX_TOKENS:
        return "length"
    one, other = spell_out(one), spell_out(other)
    if not (is_english(one) or is_english(other)):
        return "language"
    if is_scramble(one, other):
        return "direction"
    left = read(in_digits(join_compounds(one, other)))
    right = read(in_digits(join_compounds(other, one)))
    pairs = pair_words(left, right)
    if isinstance(pairs, str):
        return pairs
    if not pairs or swaps_courtesy(one, other):
        return None if are_identical(one, other) else "wording"
    return frame_difference(left, right) or role_difference(pairs, left, right)


def _clean(text: str) -> str:
    if not text.isascii() or "\r" in text:
        text = unicodedata.normalize("NFC", text).translate(_ASCII_MARKS)
    return text.strip()
