"""Gaps: questions with no vetted answer, in groups, to add as phrasings or as a new answer."""

import time
from functools import partial
from pathlib import Path
from typing import Any

from fastapi import APIRouter, Request
from starlette.responses import RedirectResponse, Response

from krites_core import ConfigError, Curated, Krites, KritesError
from krites_core.web.console.entry_form import EntryForm, FormError
from krites_core.web.console.forms import SOURCE, Offset, Posted, done, typed
from krites_core.web.entries import add_new, current, rival
from krites_core.web.jobs import Job, Progress
from krites_core.web.rendering import link, page
from krites_core.web.site import Site, TheSite

router = APIRouter(prefix="/gaps")

_MOST_GROUPS = 200
_MOST_QUESTIONS = 8
_GROUPS = 10
_CLOSE = 0.5
# A list that was slow to make is shown again for this many times as long as it took.
_REUSE = 60


@router.get("")
def gaps(request: Request, site: TheSite, job: str = "", offset: Offset = 0) -> Response:
    """One list of gaps. With none named, a new one, unless the latest is recent for its cost."""
    if found := site.jobs.get("gaps", job):
        return _page(request, site, found, offset)
    latest = site.jobs.latest("gaps")
    if latest and latest.state == "done":
        took, age = latest.seen_at - latest.started_at, time.time() - latest.seen_at
        if took > 1 and age < _REUSE * took:
            return RedirectResponse(link("/gaps", job=latest.id), 303)
    return look_again(site)


@router.post("")
def look_again(site: TheSite) -> Response:
    latest = site.jobs.latest("gaps")
    running = latest.id if latest and latest.state == "running" else None
    job = running or site.jobs.start("gaps", partial(_find, site.krites), copies_questions=True)
    return RedirectResponse(link("/gaps", job=job), 303)


@router.post("/add")
def add(
    request: Request, site: TheSite, form: Posted, job: str, group: Offset, offset: Offset = 0
) -> Response:
    found = site.jobs.get("gaps", job)
    groups = site.jobs.result(found) if found and found.state == "done" else []
    ticked, answer = form.getlist("question"), typed(form, "answer")
    if found is None or group >= len(groups):
        problem = "That list is no longer kept, so nothing was added. Open Gaps for a new one."
        kept = "" if "as_phrasings" in form else answer
        return page(request, "refusal.html", 404, title="Out of date", problem=problem, typed=kept)
    questions = [text for at, text in enumerate(groups[group]["questions"]) if str(at) in ticked]
    try:
        if not questions:
            raise FormError({"question": "tick at least one question"})
        if "as_phrasings" in form:
            entry = groups[group]["nearest"]
            site.krites.add_phrasings(entry, questions, source=SOURCE)
        else:
            entry = _add_answer(site.krites, questions, answer)
    except (FormError, KritesError) as error:
        problems = error.problems if isinstance(error, FormError) else {"question": str(error)}
        attempt = {"group": group, "problems": problems, "ticked": ticked, "answer": answer}
        return _page(request, site, found, offset, attempt)
    (site.jobs.folder(job) / f"added-{group}").touch()
    notice = "Added as phrasings." if "as_phrasings" in form else "Added as a new answer."
    see = ("Open the answer", link("/answers/edit", id=entry))
    return done(request, link("/gaps", job=job, offset=offset), notice, see=see)


def _find(krites: Krites, _: Path, progress: Progress) -> list[dict[str, Any]]:
    return [
        {
            "count": proposal.count,
            "questions": proposal.members[:_MOST_QUESTIONS],
            "others": max(len(proposal.members) - _MOST_QUESTIONS, 0),
            "draft": proposal.draft,
            "nearest": proposal.nearest.id if proposal.nearest else None,
            "close": (proposal.similarity or 0) >= _CLOSE,
        }
        for proposal in krites.mine(share=1, limit=_MOST_GROUPS, progress=progress).proposals
    ]


def _add_answer(krites: Krites, questions: list[str], answer: str) -> str:
    checked = EntryForm(questions[0], answer).entry(None)
    entry = Curated(questions[0], checked.answer, phrasings=questions[1:])
    if rival(krites, entry):
        raise ConfigError("the first ticked question already has an answer; find it in Answers")
    return add_new(krites, entry, SOURCE).id


def _page(
    request: Request, site: Site, job: Job, offset: int, attempt: dict[str, Any] | None = None
) -> Response:
    if job.state != "done":
        return page(request, "progress.html", job=job, title="Looking for gaps", back=None)
    added = {path.name for path in site.jobs.folder(job.id).glob("added-*")}
    left = [pair for pair in enumerate(site.jobs.result(job)) if f"added-{pair[0]}" not in added]
    groups = []
    for number, group in left[offset : offset + _GROUPS]:
        nearest = current(site.krites, group["nearest"])
        entry = nearest.entry if nearest and not nearest.retired else None
        groups.append(group | {"number": number, "nearest": entry})
    values = {"job": job, "groups": groups, "total": len(left), "attempt": attempt}
    return page(
        request, "gaps.html", 422 if attempt else 200, offset=offset, size=_GROUPS, **values
    )
