"""Reads a question whose grammar is unknown: numbers, symbols, word order and common negations."""

from krites_core.language.guard.reading import Kind, Reading, Word
from krites_core.language.guard.tokens import STOPS, is_number, is_word, quotes

_NEGATIONS = frozenset(
    """nicht kein keine keinen ohne nie pas sans jamais no sin nunca non senza não sem niet geen
    zonder inte ikke utan uden bez değil tidak nahi не нет без δεν لا לא नहीं""".split()  # noqa: SIM905
)


def read(text: str, typed: list[str]) -> Reading:
    tokens = [token.lower() for token in typed if token not in STOPS]
    words = [Word(key, _kind(key), at) for at, key in enumerate(tokens) if key not in _NEGATIONS]
    negated = ["" for key in tokens if key in _NEGATIONS]
    return Reading(
        tuple(tokens), tuple(words), tuple(negated), quotes=quotes(text), understood=False
    )


def _kind(token: str) -> Kind:
    if is_word(token):
        # Short words are mostly grammar.
        return Kind.KEY if len(token) > 4 else Kind.LIGHT
    return Kind.NUMBER if is_number(token) else Kind.SYMBOL
