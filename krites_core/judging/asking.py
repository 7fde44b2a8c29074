"""Calls a judge, and keeps whatever the judge does out of the cache.

A judge's prompt quotes a question, so it is a near miss itself. If it were looked up, it would be
judged in turn, or get the reply that was stored for another case.
"""

import json
from contextvars import ContextVar

from krites_core.context import Caller
from krites_core.judging.judges.failures import UnusableReplyError
from krites_core.types import Case, Judge, Verdict

_inside = ContextVar("krites_inside_judge", default=False)
_under_way: dict[int, tuple[set[str], Case]] = {}
"""Each case with its question's spellings, which every request looks for."""


def ask(judge: Judge, case: Case) -> Verdict:
    """The judge's verdict, checked to be a candidate or none. Raises what the judge raises."""
    allowed = [None, *(entry.id for entry in case.candidates)]
    token = _inside.set(True)
    _under_way[id(token)] = set(_spellings(case.question)), case
    try:
        with Caller(cache=False).entered():
            verdict = judge.judge(case)
    finally:
        del _under_way[id(token)]
        _inside.reset(token)
    if not isinstance(verdict, Verdict):
        raise UnusableReplyError(f"the judge returned {type(verdict).__name__}, not a Verdict")
    if verdict.match not in allowed:
        raise UnusableReplyError(
            "the judge named an id that is not a candidate", usage=verdict.usage
        )
    return verdict


def from_judge(question: str) -> bool:
    """Whether a request comes from a judge, and so must be neither looked up nor stored.

    A thread that a judge starts does not inherit its context. Such a request is known by its text,
    which quotes both the question and a candidate of a case that is being judged.
    """
    if _inside.get():
        return True
    for spellings, case in list(_under_way.values()) if isinstance(question, str) else ():
        for spelling in spellings:
            if spelling in question and _quotes_a_candidate(question.split(spelling, 1), case):
                return True
    return False


def _quotes_a_candidate(parts: list[str], case: Case) -> bool:
    quoted = (each for entry in case.candidates for each in (entry.question, entry.answer))
    return any(at in part for each in quoted for at in _spellings(each) for part in parts)


def _spellings(text: str) -> tuple[str, ...]:
    """As it is, and as it looks inside JSON."""
    return text, json.dumps(text)[1:-1], json.dumps(text, ensure_ascii=False)[1:-1]
