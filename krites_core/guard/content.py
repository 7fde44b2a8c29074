"""Pairing the content words of two questions."""

from collections.abc import Callable
from functools import partial

from krites_core.guard import grammar
from krites_core.guard.morphology import is_past, is_slip, stem
from krites_core.guard.reading import Reading, Word
from krites_core.guard.vocabulary import ABOUT_WORDS, EMPTY, LIGHT_VERBS, are_synonyms, is_implied

Pair = tuple[Word, Word]

_KINDS = {
    stem(word): kind
    for kind, members in (
        ("unit", grammar.UNITS),
        ("time", grammar.TIME_WORDS),
        ("quantifier", grammar.QUANTIFIERS),
        ("negation", grammar.NEGATIONS),
    )
    for word in members
}
_PRIORITY = ("negation", "number", "unit", "time", "symbol", "identifier", "name", "quantifier")
_NEGATIVE_PREFIXES = ("un", "dis", "de", "non", "in", "im", "il", "ir", "a", "anti", "mis")


def pair_words(asked: Reading, stored: Reading) -> list[Pair] | str:
    """Each word with its counterpart, in the order asked, or the kind of word that has none."""
    one, other = asked.words, stored.words
    partners: dict[Word, Word] = {}
    left, right = _pair(one, other, _is_same, partners)
    shared = {word.key for word in partners if not word.spelling}
    shared.update(stem(ask) for ask in asked.asks if ask in stored.asks)
    left, right = _without_amount(left, one), _without_amount(right, other)
    if left and right and shared.isdisjoint(ABOUT_WORDS):
        left, right = _pair(left, right, partial(_is_alike, shared), partners)
    if left or right:
        shared = {word.key for pair in partners.items() for word in pair}
        if "should" in asked.modals + stored.modals:
            shared.add("should")
        left, right = _without_one(left, partners), _without_one(right, partners)
        left, right = ([w for w in side if not _is_empty(w)] for side in (left, right))
        if (left and right) or not all(_is_optional(word, shared) for word in left + right):
            return _kind_of_difference(left, right)
    return [(word, partners[word]) for word in one if word in partners]


def _pair(
    one: list[Word],
    other: list[Word],
    matches: Callable[[Word, Word], bool],
    partners: dict[Word, Word],
) -> tuple[list[Word], list[Word]]:
    left, right = [], list(other)
    for word in one:
        for candidate in right:
            if matches(word, candidate):
                partners[word] = candidate
                right.remove(candidate)
                break
        else:
            left.append(word)
    return left, right


def _is_same(one: Word, other: Word) -> bool:
    if one.key != other.key:
        return False
    if not (one.spelling and other.spelling) or _KINDS.get(one.key) == "time":
        return True
    # Case tells units (MB, Mb) and code (-d, -D) apart, but not names (PayPal, Paypal).
    if len(one.text) <= 2 or one.text.endswith("bps"):
        return one.spelling == other.spelling
    if not one.text.isalnum():
        return one.spelling[1:] == other.spelling[1:]
    return one.text == other.text or one.spelling[:2].isupper()


def _is_alike(shared: set[str], one: Word, other: Word) -> bool:
    if one.spelling or other.spelling:
        return False
    return are_synonyms(one.key, other.key, shared) or is_slip(one.text, other.text)


def _without_amount(unpaired: list[Word], question: list[Word]) -> list[Word]:
    """Drop the "how much" of "how much does it cost", which must not pair with "price"."""
    return [
        word
        for word in unpaired
        if word.key != "amount" or not is_implied(word.key, {w.key for w in question})
    ]


def _without_one(unpaired: list[Word], partners: dict[Word, Word]) -> list[Word]:
    """Drop the number of "one month" where the other question says "a month"."""
    return [
        word
        for word in unpaired
        if word.key != "1"
        or not any(
            word.phrase == noun.phrase and rival.determiner == "indefinite"
            for pair in partners.items()
            for noun, rival in (pair, pair[::-1])
        )
    ]


def _is_empty(word: Word) -> bool:
    on_my_account = (word.key, word.role, word.determiner) == ("account", "place", "speaker")
    return on_my_account or (word.key in EMPTY and not word.spelling)


def _is_optional(word: Word, shared: set[str]) -> bool:
    """Whether one question can do without the word, given that it has none in its place."""
    if word.spelling or (is_past(word.text) and word.key != "get"):
        return False  # "Go", "a used car"
    return word.key in LIGHT_VERBS or word.key == "mean" or is_implied(word.key, shared)


def _kind_of_difference(left: list[Word], right: list[Word]) -> str:
    kinds = set(map(_kind, left + right))
    for word in left:
        for rival in right:
            short, long = sorted((word.key, rival.key), key=len)
            if long.removesuffix(short) in _NEGATIVE_PREFIXES:
                kinds.add("negation")
    otherwise = "different word" if left and right else "added word"
    return next((kind for kind in _PRIORITY if kind in kinds), otherwise)


def _kind(word: Word) -> str:
    if word.key in _KINDS:
        return _KINDS[word.key]
    if word.text.isalpha():
        return "name" if word.spelling else ""
    if not word.spelling:
        return "number"
    return "identifier" if word.text[-1].isalnum() else "symbol"
