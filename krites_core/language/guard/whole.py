"""Checks that an entry accounts for every clause of a message, and not just for the loudest.

A clause is accounted for by the key words that it shares with the entry's wordings and approved
questions, so verdicts teach what context belongs to an entry. One that tells of something needs
half of its key words there, a question or a request needs most, and each of two questions all.
"""

from collections.abc import Sequence
from itertools import pairwise

from krites_core.language.guard.checks import POINTED_ASKS
from krites_core.language.guard.difference import unmatched
from krites_core.language.guard.reading import Kind, Reading

_POINTED = POINTED_ASKS | {"duration", "frequency"}
_ATTEMPTS, _WISHES = frozenset({"try", "help", "work"}), frozenset({"want", "need", "would"})
_PLEAS = frozenset({"help", "know"})


def accounts_for(wordings: Sequence[Reading], clauses: Sequence[Reading]) -> bool:
    parts = [clause for clause in clauses if not _adds_nothing(clause)]
    if len(parts) < 2:
        return True
    # "I already tried to ..." is allowed only as an opening, for an entry that is about just that.
    opens_so = any(wording.adds_on for wording in wordings)
    if any(part.adds_on for part in parts[opens_so:]):
        return False
    if any(_asks_to_act(part) or _was_tried(part) for part in parts):
        return False
    known = [word for wording in wordings for word in wording.words]
    kinds = {ask for wording in wordings for ask in wording.asks}
    asks_twice = sum(bool(part.asks) for part in parts) > 1
    for part in parts:
        keys = [word for word in part.words if word.kind >= Kind.KEY]
        new = len(unmatched(keys, known))
        if part.asks and (asks_twice or not keys):
            covered = not new and part.asks & _POINTED <= kinds
        else:
            covered = 2 * new <= len(keys) if _tells(part) else 2 * new < len(keys)
        if not covered:
            return False
    return True


def _tells(clause: Reading) -> bool:
    """As "my card was stolen" does, but not "cancel my card" or "I need a new one"."""
    first = next((word.at for word in clause.words if word.kind > Kind.PERSON), 0)
    has_subject = bool({*clause.tokens[:first]} - {"and", "but", "or", "then"})
    return has_subject and not clause.asks and _WISHES.isdisjoint(clause.tokens)


def _was_tried(clause: Reading) -> bool:
    """As "I tried that" and "it did not work" say."""
    words = {word.key for word in clause.words if word.kind > Kind.PERSON}
    return not clause.asks and words <= _ATTEMPTS


def _adds_nothing(clause: Reading) -> bool:
    """As "what should I do?" and "please help" do."""
    words = {word.key for word in clause.words if word.kind > Kind.PERSON}
    if clause.negated or clause.asks & _POINTED or words - _PLEAS or _asks_to_act(clause):
        return False
    return bool(clause.asks or words or not clause.tokens)


def _asks_to_act(clause: Reading) -> bool:
    """As "do it for me" and "can you do that?" do."""
    pairs = set(pairwise(("you", *clause.tokens)))
    return ("you", "do") in pairs and not pairs.isdisjoint({("do", "it"), ("do", "this")})
