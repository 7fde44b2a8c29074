"""Checks that an entry accounts for every clause of a message, and not just for the loudest.

The first clause that names a subject may be worded freely. Each other one may use only words that
the entry's wordings use. A second question always needs a verdict.
"""

from collections.abc import Sequence
from itertools import pairwise

from krites_core.language.guard.checks import POINTED_ASKS
from krites_core.language.guard.difference import unmatched
from krites_core.language.guard.reading import Kind, Reading, Word

_POINTED = POINTED_ASKS | {"duration", "frequency"}
_PLEAS = frozenset({"help", "know"})


def accounts_for(wordings: Sequence[Reading], clauses: Sequence[Reading]) -> bool:
    parts = [clause for clause in clauses if not _adds_nothing(clause)]
    if len(parts) < 2:
        return True
    if sum(bool(part.asks) for part in parts) > 1 or any(part.adds_on for part in parts[1:]):
        return False
    # "I already tried to ..." counts as an opening too, unless the entry is about just that.
    if parts[0].adds_on and not any(wording.adds_on for wording in wordings):
        return False
    known = [word for wording in wordings for word in wording.words]
    subject = next((part for part in parts if _key_words(part)), None)
    return all(
        2 * len(unmatched(_key_words(part), known)) <= len(_key_words(part))
        if part is subject
        else _is_covered(part, wordings, known)
        for part in parts
    )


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


def _is_covered(clause: Reading, wordings: Sequence[Reading], known: Sequence[Word]) -> bool:
    if clause.adds_on or not (clause.asks or _key_words(clause)) or unmatched(clause.words, known):
        return False
    if _asks_to_act(clause) or (clause.negated and not any(each.negated for each in wordings)):
        return False
    return clause.asks & _POINTED <= {ask for wording in wordings for ask in wording.asks}


def _key_words(clause: Reading) -> list[Word]:
    return [word for word in clause.words if word.kind >= Kind.KEY]
