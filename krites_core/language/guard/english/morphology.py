"""English inflection, derivation and spelling variants.

General-purpose stemmers merge "account" with "accountant" and "import" with "important". Only
endings that leave the subject alone count here.
"""

import re
from functools import lru_cache


def groups(text: str) -> list[list[str]]:
    """Reads a table whose groups are separated by commas, and their words by spaces."""
    return [group.split() for group in text.split(",")]


_IRREGULAR = {
    form: base
    for base, *forms in groups(
        """
        become became, begin began begun, bite bitten, break broke broken, bring brought,
        build built, buy bought, catch caught, choose chose chosen, come came, deal dealt,
        do done, draw drew drawn, drink drank, drive drove driven, eat ate eaten,
        fall fell fallen, feed fed, feel felt, fight fought, find found, fly flew flown,
        forget forgot forgotten, freeze froze frozen, get got gotten, give gave given,
        go went gone, grow grew grown, hear heard, hide hid hidden, hold held, keep kept,
        know knew known, learn learnt, lend lent, lose lost, make made, mean meant, meet met,
        pay paid, ride rode ridden, rise risen, run ran, say said, see saw seen, sell sold,
        send sent, show shown, sing sang sung, sleep slept, speak spoke spoken, spell spelt,
        spend spent, steal stole stolen, swim swam, take took taken, teach taught, tell told,
        think thought, throw threw thrown, understand understood, wear wore worn, win won,
        withdraw withdrew withdrawn, write wrote written, die died dying, tie tied tying,
        agree agreed, go goes going, do doing, child children, person people, man men,
        woman women, foot feet, tooth teeth, mouse mice, knife knives, shelf shelves, bus buses,
        verify verification, apply application, notify notification, expire expiry expiration,
        pay payment, subscribe subscription, register registration, cancel cancellation,
        fail failure, complain complaint, fly flight, differ different difference,
        define definition, pronounce pronunciation, summarize summary, compare comparison,
        convert conversion, pregnant pregnancy, insure insurance, choose choice,
        deliver delivery deliveries, recover recovery, risk risky, leak leaky, safe safety,
        weigh weight
        """
    )
    for form in forms
}
# These look inflected or derived, but do not mean what their stem does.
_WHOLE = frozenset(
    """news windows goods glasses customs arms savings earnings premises politics economics
    physics ethics lens series species ios https aids shorts evening morning accounting
    marketing engineering housing clothing wedding boring interesting parking suite morale
    united earring earrings statement department apartment personal portal portabl production
    mission station settings""".split()  # noqa: SIM905
)
_VOWEL = re.compile("[aeiouy]")
_SHORT = re.compile("[^aeiou]*[aeiouy][^aeiouwxy]").fullmatch
_BRITISH = re.compile(r"(?<=...)(?:our|(?<=[iy])s(?=e$|ation$)|(?<=[tb])re$|(?<=og)ue$)")
_AMERICAN = {"our": "or", "s": "z", "re": "er", "ue": ""}
_DERIVED = re.compile(
    r"(?:(?<=....)e?(?:ment|ability|[ai]bl|ly|al)|(?<=.....)at(?:ion)?|(?<=...[ts])ion)$"
)
_LONGEST_WORD = 30


def stem(word: str) -> str:
    """A key that the inflections and spellings of a lower-case word share."""
    return _stem(word) if len(word) <= _LONGEST_WORD else word


@lru_cache(maxsize=8192)
def _stem(word: str) -> str:
    word = _IRREGULAR.get(word, word)
    if len(word) < 4 or word in _WHOLE or not (word.isalpha() and word.isascii()):
        return word
    if word.endswith(("ies", "ied")) and len(word) > 4:
        word = word[:-3] + "y"
    elif word[-1] == "s" and word[-2] not in "sui":
        word = _IRREGULAR.get(word[:-1], word[:-1])
    if word.endswith(("ed", "ing")) and not word.endswith("eed"):
        word = _without_verb_ending(word)
    if len(word) > 4 and ("our" in word or word.endswith(("e", "ation"))):
        word = _BRITISH.sub(lambda match: _AMERICAN[match[0]], word)
    if word[-1] == "e" and len(word) > 3 and not _SHORT(word[:-1]):
        word = word[:-1]
    if word not in _WHOLE:
        word = _DERIVED.sub("", word)
    return word[:-1] if len(word) > 5 and word.endswith("ll") else word


def _without_verb_ending(word: str) -> str:
    base = word[: -2 if word[-1] == "d" else -3]
    if len(base) < 2 or not _VOWEL.search(base):
        return word
    if len(base) > 3 and base[-1] == base[-2] and base[-1] not in "lsfz":
        return base[:-1]
    return base + "e" if _SHORT(base) or base.endswith(("is", "ys", "tr")) else base
