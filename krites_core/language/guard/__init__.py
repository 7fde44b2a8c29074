"""The guard: vetoes a match between two questions that look alike but ask different things.

A text is first read into a `Reading`, by the rules of English or, failing that, by the few that
hold in any language. The checks compare readings and know no language. A reason is a fixed phrase
that never quotes either text.
"""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import pairwise

from krites_core.language.detection import guess
from krites_core.language.guard import any_language, english
from krites_core.language.guard.checks import (
    Reason,
    against_entry,
    another_act,
    between,
    edits_common_ground,
    replaces_usual_words,
)
from krites_core.language.guard.difference import unmatched
from krites_core.language.guard.english.people import people_differ
from krites_core.language.guard.reading import Kind, Reading
from krites_core.language.guard.tokens import (
    LONGEST,
    capitalised,
    clauses,
    differing_parts,
    is_same_text,
    tokenize,
    units_differ,
)
from krites_core.language.guard.whole import accounts_for

__all__ = [
    "contradiction",
    "doubt",
    "doubt_learned",
    "read_ahead",
    "says_more_or_less",
    "touches",
    "unanswered",
]

_MOST_WORDINGS = 200


def doubt(asked: str, stored: str, approved: Sequence[str] = ()) -> str | None:
    """Why the answer to `stored` may not answer `asked`, or None.

    This is the check for a match that rests on similarity alone. `approved` are other wordings
    known to have the same answer: a plain word that one of them uses is no doubt.
    """
    if asked == stored:
        return None
    verbatim = english.works_on_text(asked) and english.works_on_text(stored)
    asked, stored = differing_parts(english.with_stops(asked), english.with_stops(stored))
    if verbatim:
        return None if asked == stored else Reason.PASSAGE.value
    if max(len(asked), len(stored)) > LONGEST:
        return Reason.LENGTH.value
    if units_differ(asked, stored):
        return Reason.SYMBOL.value
    one, other = _read(asked), _read(stored)
    if not (one.understood and other.understood):
        return None if is_same_text(asked, stored) else Reason.LANGUAGE.value
    if not any(word.kind > Kind.PERSON for word in one.words + other.words):
        return None if is_same_text(asked, stored) else Reason.SWAPPED.value
    reason = between(one, other, [_read(text) for text in approved if len(text) <= LONGEST])
    return reason and reason.value


def says_more_or_less(asked: str, stored: str) -> str | None:
    """`doubt`, made strict: each content word has to have a counterpart in the other text."""
    if reason := doubt(asked, stored):
        return reason
    if people_differ(asked, stored):
        return Reason.NAME.value
    asked, stored = differing_parts(asked, stored)
    if max(len(asked), len(stored)) > LONGEST:
        return Reason.LENGTH.value
    tokens = {text: tokenize(text.lower()) for text in (asked, stored)}
    # "From Paris" and "to Rome" mean the same in either order.
    pairs = {*pairwise(tokens[asked])} & {*pairwise(tokens[stored])}
    placed = {name for before, name in pairs if before in ("from", "to")}
    for one, other in ((asked, stored), (stored, asked)):
        # A name may also be a word of grammar, or have a synonym: Will, Best, Price.
        names, in_order = dict.fromkeys(capitalised(one)), iter(tokens[other])
        if not all(name in placed or name in in_order for name in names):
            return Reason.NAME.value
        if unmatched(_read(one).words, _read(other).words):
            return Reason.ADDED.value
    return None


def unanswered(asked: str, wordings: Sequence[str]) -> str | None:
    """Why an entry with these wordings may answer only a part of the message, or None."""
    # A longer text than LONGEST has passed `doubt`, so it is one of the wordings or nearly so.
    if len(asked) > LONGEST or len(parts := clauses(asked)) < 2:
        return None
    if {part.casefold() for part in parts} <= set(clauses(wordings[0].casefold())):
        return None
    known = [_read(text) for text in wordings[:_MOST_WORDINGS] if len(text) <= LONGEST]
    return None if accounts_for(known, [*map(_read, parts)]) else Reason.MORE.value


def touches(asked: str, texts: Iterable[str]) -> bool:
    """Whether the question has a key word, or its synonym, in common with any of the texts."""
    words = [word for word in _read(asked[:LONGEST]).words if word.kind >= Kind.KEY]
    others = [word for text in texts for word in _read(_spaced(text[:LONGEST])).words]
    return len(unmatched(words, others)) < len(words)


def _spaced(text: str) -> str:
    """With names such as "cancel_order" and "cancelOrder" taken apart."""
    return re.sub(r"_|(?<=[a-z])(?=[A-Z])", " ", text).lower()


def contradiction(asked: str, wordings: Sequence[str]) -> str | None:
    """How `asked` contradicts the known wordings of one entry, nearest first, or None.

    The wordings may be far from `asked`, so only what they agree on counts against it.
    """
    return _against(asked, wordings, small_edits=False)


def doubt_learned(asked: str, wordings: Sequence[str]) -> str | None:
    """The check for a learned match, which has other evidence for it: a `contradiction`.

    But a small edit of one wording owes its score to that wording, so it is checked as a similar
    match is, unless the others show that the edited words may change.
    """
    return _against(asked, wordings, small_edits=True)


def _against(asked: str, wordings: Sequence[str], *, small_edits: bool) -> str | None:
    if not wordings or asked in wordings:
        return None
    if max(len(asked), len(wordings[0])) > LONGEST:
        return doubt(asked, wordings[0])
    if units_differ(asked, wordings[0]):
        return Reason.SYMBOL.value
    question, known = _read(asked), [_read(text) for text in wordings if len(text) <= LONGEST]
    if reason := against_entry(question, known):
        return reason.value
    if small_edits and (reason := another_act(question, known)):
        return reason.value
    if small_edits and not question.understood and replaces_usual_words(question, known):
        return Reason.SWAPPED.value
    if small_edits and edits_common_ground(question, known):
        return doubt(asked, wordings[0], wordings[1:])
    return None


def read_ahead(wordings: Iterable[str]) -> None:
    """Read these now, so that the checks find them read."""
    for text in wordings:
        if len(text) <= _SHORT:
            _read_short(text)


def _read(text: str) -> Reading:
    return (_read_short if len(text) <= _SHORT else _read_long)(text)


def _read_anew(text: str) -> Reading:
    tokens = tokenize(text)
    is_foreign = english.is_foreign(tokens) or guess(text).language not in ("", "en")
    read = any_language.read if is_foreign else english.read
    return read(text, tokens)


# A learned hit reads up to eight wordings, so those of a whole FAQ have to fit.
_SHORT = 200
_read_short, _read_long = lru_cache(8192)(_read_anew), lru_cache(256)(_read_anew)
