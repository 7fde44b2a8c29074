"""What a language's rules make of a question, in terms that the checks can compare."""

from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple


class Kind(IntEnum):
    """How much a word decides, from least to most."""

    PERSON = 0  # "I" or "you", which count only for who does what to whom
    LIGHT = 1  # comes and goes in any rewording: "get", "take"
    VAGUE = 2  # abstract enough to stand for another word: "problem", "source"
    KEY = 3  # says what the question is about
    NAME = 4
    SYMBOL = 5
    NUMBER = 6


class Word(NamedTuple):
    key: str  # shared by the word's inflections
    kind: Kind
    at: int  # its place in `Reading.tokens`
    spelling: str = ""  # of a name, whose ending counts: "Williams" is not "William"
    role: str = ""  # "from", "to" or another preposition that governs it
    senses: frozenset[int] = frozenset()  # shared with its synonyms
    poles: frozenset[tuple[int, int]] = frozenset()  # (scale, side): opposites share only a scale


@dataclass(frozen=True, slots=True)
class Reading:
    """One question. Grammar goes by English names, such as "from" or "can", in any language."""

    tokens: tuple[str, ...]  # the keys of all words but fillers and courtesies
    words: tuple[Word, ...]  # those that carry meaning
    negated: tuple[str, ...] = ()  # the key that follows each negation
    asks: frozenset[str] = frozenset()  # "why", "when", "whether"...; empty for a statement
    mood: str = ""  # "can", "must", "past"...; empty if it does not matter
    sets_task: bool = False  # asks for work on a text, such as a translation
    quotes: bool = False  # sets part of itself apart, by a colon or quotation marks
    adds_on: bool = False  # builds on what came before: "and how long?", "I already did that"
    understood: bool = True  # False if the language's grammar is unknown
