"""Pairing the content words of two questions."""

from collections.abc import Callable, Sequence
from functools import partial

from krites_core.guard import grammar
from krites_core.guard.morphology import is_derived, is_past, stem
from krites_core.guard.reading import Reading, Word
from krites_core.guard.vocabulary import (
    ABOUT_WORDS,
    EMPTY,
    LIGHT_NOUNS,
    LIGHT_VERBS,
    SEEKING,
    are_synonyms,
    is_implied,
)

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


def pair_words(asked: Reading, stored: Reading, alike: Sequence[Reading] = ()) -> list[Pair] | str:
    """Each word with its counterpart, in the order asked, or the kind of word that has none."""
    one, other = asked.words, stored.words
    partners: dict[Word, Word] = {}
    left, right = _pair(one, other, _is_same, partners)
    shared = {word.key for word in partners if not word.spelling}
    shared.update(stem(ask) for ask in asked.asks if ask in stored.asks)
    left, right = _without_amount(left, one), _without_amount(right, other)
    if left and right and shared.isdisjoint(ABOUT_WORDS):
        left, right = _pair(left, right, partial(_is_alike, shared), partners)
    pairs = [(word, partners[word]) for word in one if word in partners]
    if not (left or right):
        return pairs
    shared = {word.key for pair in pairs for word in pair}
    left, right = _without_one(left, partners), _without_one(right, partners)
    left, right = ([w for w in side if not _is_empty(w)] for side in (left, right))
    if alike:
        # Vouched for: a plain word that some approved wording has, or that some does without.
        used = [{word.key for word in reading.words} for reading in alike]
        left = [w for w in left if _kind(w) or not any(w.key in keys for keys in used)]
        right = [w for w in right if _kind(w) or all(w.key in keys for keys in used)]
    added, question, side = (left, one, 0) if left else (right, other, 1)
    optional = all(_is_optional(word, question, shared) for word in added)
    if (left and right) or not optional or _asks_about_a_result(added, pairs, side):
        return _kind_of_difference(left, right)
    return pairs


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
    return are_synonyms(one.key, other.key, shared) or is_derived(one.key, other.key)


def _without_amount(unpaired: list[Word], question: list[Word]) -> list[Word]:
    """Drop the "how much" of "how much does it cost", which must not pair with "price"."""
    return [
        word
        for word in unpaired
        if word.key != "amount" or not is_implied(word.key, {w.key for w in question})
    ]


def _without_one(unpaired: list[Word], partners: dict[Word, Word]) -> list[Word]:
    """Drop the first word of "one month" or "each month" where the other says "a month"."""
    return [
        word
        for word in unpaired
        if word.key not in ("1", "every")
        or not any(
            word.phrase == noun.phrase
            and (rival.determiner, rival.role) == ("indefinite", noun.role)
            and (word.key == "1" or _kind(noun) == "unit")
            for pair in partners.items()
            for noun, rival in (pair, pair[::-1])
        )
    ]


def _is_empty(word: Word) -> bool:
    mine = (word.key, word.determiner) == ("account", "speaker")
    return (mine and word.role in ("place", "goal")) or (word.key in EMPTY and not word.spelling)


def _is_optional(word: Word, question: list[Word], shared: set[str]) -> bool:
    """Whether one question can do without the word, given that it has none in its place."""
    if word.spelling:
        return False
    if word.key == "mean" or is_implied(word.key, shared):
        return True
    if word.key in shared and word.determiner in ("definite", "speaker") and not _kind(word):
        return True  # said again, where the other question has "it"
    phrase = [w for w in question if w.phrase == word.phrase]
    if word.key not in LIGHT_VERBS:
        return word.key in LIGHT_NOUNS and phrase == [word]
    is_purpose = word.role == "goal" and word is question[-1]  # "a permit to work"
    return _is_verb(word, phrase) and not is_purpose


def _is_verb(word: Word, phrase: list[Word]) -> bool:
    """Whether it is no noun or modifier, as in "at work", "a used car" or "buy show tickets"."""
    if word is phrase[0]:
        governed = word.role not in ("", "goal", "condition") and not word.text.endswith("ing")
        return not (word.determiner or governed)
    if word is phrase[-1]:
        return not word.text.endswith("ings")
    after = phrase[phrase.index(word) + 1].text
    return word.text.endswith(("s", "ing")) or after.endswith("ing") or is_past(after)


def _asks_about_a_result(unpaired: list[Word], pairs: list[Pair], side: int) -> bool:
    """Tell "find deleted files" from "delete files", which "get files deleted" is."""
    return any(word.key in SEEKING for word in unpaired) and any(
        is_past(pair[side].text) and not is_past(pair[1 - side].text) for pair in pairs
    )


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
