"""Calls a judge, and keeps whatever the judge does out of the cache.

A judge's prompt quotes a question, so it is a near miss itself. If it were looked up, it would be
judged in turn, or get the reply that was stored for another case.
"""

import json
from contextvars import ContextVar

from krites_core.context import Caller
from krites_core.judges.failures import UnusableReplyError
from krites_core.types import Case, Judge, Verdict

_inside = ContextVar("krites_inside_judge", default=False)
_under_way: dict[int, Case] = {}


def ask(judge: Judge, case: Case) -> Verdict:
    """The judge's verdict, checked to be a candidate or none. Raises what the judge raises."""
    allowed = [None, *(entry.id for entry in case.candidates)]
    token = _inside.set(True)
    _under_way[id(token)] = case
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
    return _inside.get() or any(_quotes(question, case) for case in list(_under_way.values()))


def _quotes(text: str, case: Case) -> bool:
    if not isinstance(text, str) or len(text) <= len(case.question):
        return False
    for question in _spellings(case.question):
        before, found, after = text.partition(question)
        if found:
            quoted = (each for entry in case.candidates for each in (entry.question, entry.answer))
            return any(at in before or at in after for each in quoted for at in _spellings(each))
    return False


def _spellings(text: str) -> tuple[str, ...]:
    """As it is, and as it looks inside JSON."""
    return text, json.dumps(text)[1:-1], json.dumps(text, ensure_ascii=False)[1:-1]
