"""Calls a judge, and keeps whatever the judge does out of the cache.

A judge's prompt quotes a question, so it is a near miss itself. If it were looked up, it would be
judged in turn, or get the reply that was stored for another case.
"""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from typing import Any, TypeGuard

from krites_core.context import Caller
from krites_core.judging.judges.failures import UnusableReplyError
from krites_core.judging.judges.language import LanguageJudge
from krites_core.types import Case, Curated, Judge, Usage, Verdict

_inside = ContextVar("krites_inside_judge", default=False)
_under_way: dict[object, tuple[set[str], Case]] = {}
"""Each case with its question's spellings, which every request looks for."""


def is_built_in(judge: object) -> TypeGuard[LanguageJudge]:
    """False for an app's own class, also one that changes how a built-in judge decides."""
    return getattr(getattr(judge, "judge", None), "__func__", None) is LanguageJudge.judge


@contextmanager
def _around_the_cache() -> Iterator[None]:
    token = _inside.set(True)
    try:
        with Caller(cache=False).entered():
            yield
    finally:
        _inside.reset(token)


def ask(judge: Judge, case: Case, early: Callable[[Verdict], None] | None = None) -> Verdict:
    """The judge's verdict, checked to be a candidate or none. Raises what the judge raises.

    A built-in judge also gives `early` the verdict, as soon as its reply has got that far.
    """
    allowed = [None, *(entry.id for entry in case.candidates)]
    context, mark = copy_context(), object()
    outside = (lambda verdict: context.run(early, verdict)) if early else None
    _under_way[mark] = set(_spellings(case.question)), case
    try:
        with _around_the_cache():
            verdict = judge.judge(case, early=outside) if is_built_in(judge) else judge.judge(case)
    finally:
        del _under_way[mark]
    if not isinstance(verdict, Verdict):
        raise UnusableReplyError(f"the judge returned {type(verdict).__name__}, not a Verdict")
    if verdict.match not in allowed:
        raise UnusableReplyError(
            "the judge named an id that is not a candidate", usage=verdict.usage
        )
    return verdict


def ask_for_drafts(
    judge: Any, entry: Curated, count: int, other_questions: Sequence[str]
) -> tuple[Sequence[str], Usage | None]:
    """What a judge with `draft` writes for an entry, unchecked, and the cost if it is known."""
    with _around_the_cache():
        if getattr(judge.draft, "__func__", None) is LanguageJudge.draft:
            return LanguageJudge.draft_beside(judge, entry, count, other_questions)
        written = judge.draft(entry, count)
    if not isinstance(written, list | tuple):
        raise UnusableReplyError(f"the judge's draft returned {type(written).__name__}, not a list")
    return written, None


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
