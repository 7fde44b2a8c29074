"""Checks that an entry accounts for every clause of a message, and not just for the loudest.

Most of each clause's key words must be ones that the entry's wordings or approved questions use,
so verdicts teach what context belongs to an entry. Of two questions, all of them must be.
"""

from collections.abc import Sequence
from itertools import pairwise

from krites_core.language.guard.checks import POINTED_ASKS
from krites_core.language.guard.difference import unmatched
from krites_core.language.guard.reading import Kind, Reading

_POINTED = POINTED_ASKS | {"duration", "frequency"}
_PLEAS = frozenset({"help", "know"})


def accounts_for(wordings: Sequence[Reading], clauses: Sequence[Reading]) -> bool:
    parts = [clause for clause in clauses if not _adds_nothing(clause)]
    if len(parts) < 2:
        return True
    # "I already tried to ..." is allowed only as an opening, for an entry that is about just that.
    opens_so = any(wording.adds_on for wording in wordings)
    if any(part.adds_on for part in parts[opens_so:]) or any(map(_asks_to_act, parts)):
        return False
    known = [word for wording in wordings for word in wording.words]
    kinds = {ask for wording in wordings for ask in wording.asks}
    asks_twice = sum(bool(part.asks) for part in parts) > 1
    for part in parts:
        keys = [word for word in part.words if word.kind >= Kind.KEY]
        if keys and not (asks_twice and part.asks):
            covered = 2 * len(unmatched(keys, known)) < len(keys)
        elif part.asks:
            covered = not unmatched(keys, known) and part.asks & _POINTED <= kinds
        else:
            covered = not (part.negated or unmatched(part.words, known))
        if not covered:
            return False
    return True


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
