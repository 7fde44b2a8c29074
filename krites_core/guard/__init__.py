"""A lexical check on two questions that an embedder finds similar.

A word that says something about the subject must have a counterpart in the other question, in
the same role. Only the words that frame a question may come and go. Nothing is scored or averaged,
so no amount of shared text can outweigh one deciding word.
"""

import unicodedata
from collections.abc import Sequence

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


def doubt(asked: str, stored: str, approved: Sequence[str] = ()) -> str | None:
    """The kind of difference that could change the answer, or None if there is none.

    `approved` are other wordings that verdicts gave the same answer as `stored`. A plain word or a
    way of asking in which they vary among themselves is no doubt.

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
    wordings = (tokenize(_clean(text)) for text in approved)
    alike = [read(in_digits(spell_out(each))) for each in wordings if len(each) <= _MAX_TOKENS]
    pairs = pair_words(left, right, alike)
    if isinstance(pairs, str):
        return pairs
    if not pairs or swaps_courtesy(one, other):
        return None if are_identical(one, other) else "wording"
    frame = frame_difference(left, right)
    if frame and any(frame_difference(left, reading) is None for reading in alike):
        frame = None
    return frame or role_difference(pairs, left, right)


def _clean(text: str) -> str:
    if not text.isascii() or "\r" in text:
        text = unicodedata.normalize("NFC", text).translate(_ASCII_MARKS)
    return text.strip()
