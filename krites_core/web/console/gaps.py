"""Gaps: questions with no vetted answer, in groups, to add as phrasings or as a new answer.

A form names its questions by their ids in the store, so any server can take it.
"""

import time
from dataclasses import dataclass, replace
from typing import Any

from fastapi import APIRouter, Request
from starlette.datastructures import FormData
from starlette.responses import Response

from krites_core import Check, ConfigError, Curated, Krites
from krites_core.curation.changes import with_phrasings
from krites_core.facade.unanswered import Gap
from krites_core.reporting.figures import counted
from krites_core.web import words
from krites_core.web.console.checks import keep, unless_confirmed
from krites_core.web.console.entry_form import EntryForm, FormError
from krites_core.web.console.forms import Posted, done, signed, typed
from krites_core.web.console.outcomes import who_gets_it_for
from krites_core.web.entries import add_new, history, with_free_id
from krites_core.web.limits import Offset
from krites_core.web.rendering import link, own_path, page
from krites_core.web.site import Cache

router = APIRouter(prefix="/gaps")

_GROUPS = 6
_QUESTIONS, _QUESTIONS_OF_ONE = 8, 40
_FOUND = 5
_CLOSE = 0.5
# After an import, many questions may have to be found answered. The page shows progress meanwhile.
_PATIENCE_SECONDS = 3


@dataclass(frozen=True, slots=True)
class Shown:
    """A group on the page: its first questions with their reasons, and how many more it has."""

    rows: list[tuple[Gap, str]]
    asks: int
    others: int
    answers: list[Curated]
    close: bool
    draft: str


@router.get("")
def gaps(
    request: Request, krites: Cache, q: str = "", dismissed: bool = False, offset: Offset = 0
) -> Response:
    groups, shown, answered = krites.gaps(q, dismissed=dismissed), list[Shown](), 0
    deadline = time.monotonic() + _PATIENCE_SECONDS
    for group in groups[offset:]:
        if len(shown) == _GROUPS:
            break
        if answered and time.monotonic() > deadline:
            return page(request, "progress.html", job=None, title="Looking for gaps")
        if found := _shown(krites, group, _QUESTIONS):
            shown.append(found)
        else:
            answered += 1
    shown.sort(key=lambda each: -each.asks)
    values = {"q": q, "dismissed": dismissed, "total": len(groups) - answered, "alone": False}
    return page(request, "gaps.html", groups=shown, offset=offset, size=_GROUPS, **values)


@router.get("/group")
def one_group(
    request: Request,
    krites: Cache,
    id: str,
    q: str = "",
    dismissed: bool = False,
    offset: Offset = 0,
) -> Response:
    """All the questions of the group that holds `id`. `q` finds answers to add them to."""
    groups = krites.gaps(dismissed=dismissed)
    group = next((each for each in groups if any(gap.id == id for gap in each)), [])
    shown = _shown(krites, group[offset:], _QUESTIONS_OF_ONE)
    if shown and q.strip():
        found = [version.entry for version in krites.search(q, limit=_FOUND).items]
        shown = replace(shown, answers=found)
    values = {"q": q, "dismissed": dismissed, "total": len(group), "alone": True, "offset": offset}
    return page(
        request, "gaps.html", groups=[shown] * bool(shown), size=_QUESTIONS_OF_ONE, **values
    )


@router.post("/add")
def add(request: Request, krites: Cache, form: Posted, to: str = "", back: str = "") -> Response:
    """Add the ticked questions to the entry `to`, or else as a new one."""
    ticked, answer = _ticked(krites, form), "" if to else typed(form, "answer")
    try:
        if not ticked:
            return _none_left(request, krites, form, back, answer)
        questions = list(dict.fromkeys(gap.question for gap in ticked))
        if to:
            entry = with_phrasings(history(krites, to)[0].entry, questions)
        else:
            answer = EntryForm(questions[0], answer).entry(None).answer
            audience = ticked[0].audience if "only_theirs" in form else None
            entry = Curated(questions[0], answer, phrasings=questions[1:], audience=audience)
            entry = with_free_id(krites, entry)
        if confirming := unless_confirmed(request, krites, form, [entry]):
            return confirming
        if to:
            entry = krites.add_phrasings(to, questions, **signed(request)).entry
        else:
            add_new(krites, entry, **signed(request))
    except (FormError, ConfigError) as error:
        problems = error.problems if isinstance(error, FormError) else {"gap": str(error)}
        return _again(request, krites, form, back, problems)
    asked = [(gap.question, gap.latest.tenant, gap.audience) for gap in ticked]
    truth, left = who_gets_it_for(krites, entry, asked)
    see = ("Open the answer", link("/answers/edit", id=entry.id))
    if left and left.verdict and left.rule == "passed over":
        see = ("Change the verdict", link("/review", case=left.verdict.case_id))
    if withheld := next(filter(None, (gap.latest.withheld for gap in ticked)), None):
        truth = truth if left else words.withheld(withheld)
    kept, fails = _keep_as_checks(krites, form, ticked, entry.id)
    notice = f"Added as {'phrasings' if to else 'a new answer'}. {truth} {kept}"
    warn = bool(left or withheld or fails)
    return done(request, own_path(back, "/gaps"), notice, see=see, warn=warn)


@router.post("/dismiss")
def dismiss(
    request: Request, krites: Cache, form: Posted, back: str = "", undo: bool = False
) -> Response:
    if not (ticked := _ticked(krites, form)):
        return _none_left(request, krites, form, back)
    for gap in ticked:
        krites.dismiss(gap.id, dismissed=not undo)
    which, back = counted(len(ticked), "question"), own_path(back, "/gaps")
    if undo:
        return done(request, back, f"Brought back {which}.")
    kept, fails = _keep_as_checks(krites, form, ticked, None)
    notice = f"Dismissed {which}, which the model goes on answering. {kept}"
    return done(request, back, notice, see=("See the dismissed", "/gaps?dismissed=1"), warn=fails)


def _ticked(krites: Krites, form: FormData, name: str = "gap") -> list[Gap]:
    return krites.gaps_by_id(str(at)[:64] for at in form.getlist(name)[:_QUESTIONS_OF_ONE])


def _keep_as_checks(
    krites: Krites, form: FormData, gaps: list[Gap], expected: str | None
) -> tuple[str, bool]:
    checks = [
        Check(at.question, expected, audience=at.audience, tenant=at.latest.tenant) for at in gaps
    ]
    return keep(krites, checks) if "as_checks" in form else ("", False)


def _shown(krites: Krites, group: list[Gap], most: int) -> Shown | None:
    rows, looked_at = list[tuple[Gap, str]](), 0
    for listed_gap in group:
        if len(rows) == most:
            break
        looked_at += 1
        gap = next(iter(krites.gaps_by_id([listed_gap.id])), None)
        if gap and gap.dismissed == listed_gap.dismissed and (found := krites.why_unanswered(gap)):
            rows.append(
                (gap, words.withheld(gap.latest.withheld) if found.hit else words.reason(found))
            )
    if not rows:
        return None
    listed = [gap for gap, _ in rows]
    entry, similarity = krites.nearest_to(listed[0]) or (None, 0.0)
    asks = sum(gap.asks for gap in (*listed, *group[looked_at:]))
    answers, draft = [entry] if entry else [], krites.generated_for(listed)
    return Shown(rows, asks, len(group) - looked_at, answers, similarity >= _CLOSE, draft)


def _none_left(
    request: Request, krites: Krites, form: FormData, back: str, answer: str = ""
) -> Response:
    if not form.getlist("gap"):
        return _again(request, krites, form, back, {"gap": "tick at least one question"})
    notice = "Those questions have already left the list, so nothing more was done."
    if answer.strip() and all(each.answer != answer.strip() for each in krites.curated()):
        return page(request, "refusal.html", 409, title="Not added", problem=notice, typed=answer)
    return done(request, own_path(back, "/gaps"), notice)


def _again(
    request: Request, krites: Krites, form: FormData, back: str, problems: dict[str, str]
) -> Response:
    """The group that was sent, with what was typed and what is wrong with it."""
    shown = _shown(krites, _ticked(krites, form, "shown"), _QUESTIONS_OF_ONE)
    if shown is None:
        problem, answer = next(iter(problems.values())), typed(form, "answer")
        return page(request, "refusal.html", 422, title="Not added", problem=problem, typed=answer)
    values: dict[str, Any] = {"q": "", "dismissed": False, "total": 1, "offset": 0, "size": 1}
    attempt = {"form": form, "problems": problems, "back": own_path(back, "/gaps")}
    return page(request, "gaps.html", 422, groups=[shown], alone=False, attempt=attempt, **values)
