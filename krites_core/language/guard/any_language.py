"""Reads a question whose grammar is unknown: numbers, names, symbols and common negations."""

import re
from itertools import pairwise

from krites_core.language.guard.reading import Kind, Reading, Word
from krites_core.language.guard.tokens import STOPS, is_number, is_word, quotes

_NEGATIONS = frozenset(
    """nicht kein keine keinen ohne nie pas sans jamais no sin nunca non senza não sem niet geen
    zonder inte ikke utan uden bez değil tidak không nahi не нет без δεν لا לא नहीं 不 没 沒 别 別
    未 无 無 ない ません 안 못 ไม่""".split()  # noqa: SIM905
)
_OTHER_SCRIPT = re.compile(r"[^\W\d_\x00-\u02ff\u1e00-\u1eff]")
# A Han sign is a word. Arabic, Hebrew, Hangul and the Indic scripts write one in few letters.
_DENSE = re.compile(r"[\u3400-\u9fff]|[\u0590-\u17ff\uac00-\ud7af]{2}")
_KATAKANA = re.compile(r"[\u30a1-\u30fa]")


def read(text: str, typed: list[str]) -> Reading:
    kept = [(token, last) for last, token in pairwise([".", *typed]) if token not in STOPS]
    tokens = [token.lower() for token, _ in kept]
    not_latin = _OTHER_SCRIPT.search(text) is not None
    words = [
        Word(tokens[at], _kind(token, opens=last in ".?!:", not_latin=not_latin), at)
        for at, (token, last) in enumerate(kept)
        if tokens[at] not in _NEGATIONS
    ]
    negated = ["" for key in tokens if key in _NEGATIONS]
    return Reading(
        tuple(tokens), tuple(words), tuple(negated), quotes=quotes(text), understood=False
    )


def _kind(token: str, *, opens: bool, not_latin: bool) -> Kind:
    if is_number(token):
        return Kind.NUMBER
    if not is_word(token):
        return Kind.SYMBOL
    # Amid another script, a Latin word is a product or a place.
    borrowed = (not_latin and token.isascii()) or _KATAKANA.match(token)
    if borrowed or (token[0].isupper() and not opens):
        return Kind.NAME
    # Short words are mostly grammar.
    return Kind.KEY if len(token) > 4 or _DENSE.match(token) else Kind.LIGHT
