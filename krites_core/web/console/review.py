"""Review: one question at a time beside its candidate answers, and the verdicts given so far."""

import time
from itertools import islice
from typing import Annotated

from fastapi import APIRouter, Query, Request
from starlette.responses import Response

from krites_core import Curated, Krites, Page, Review, Version
from krites_core.audiences import Viewer, labels, may_see
from krites_core.web import words
from krites_core.web.console.forms import Offset, Posted, done
from krites_core.web.console.outcomes import vetted
from krites_core.web.entries import current
from krites_core.web.rendering import link, own_path, page
from krites_core.web.site import Cache

router = APIRouter(prefix="/review")

_FOUND = 5
_VERDICTS = 20
_ID_CHARS, _MOST_SKIPPED = 6, 100

Skipped = Annotated[str, Query(max_length=(_ID_CHARS + 1) * _MOST_SKIPPED)]


@router.get("")
def review(
    request: Request, krites: Cache, skip: Skipped = "", case: str = "", q: str = ""
) -> Response:
    """The first waiting case that was not skipped, or the one named.

    `skip` holds the ends of the skipped cases' ids, since each verdict changes the order.
    """
    skipped = skip.split("-") if skip else []
    unseen = (each for each in krites.waiting() if each.id[-_ID_CHARS:] not in skipped)
    shown = krites.case(case) if case else next(unseen, None)
    if shown and not case:
        skipped.append(shown.id[-_ID_CHARS:])
    found = krites.search(q, limit=_FOUND) if q.strip() else None
    return page(
        request,
        "review.html",
        case=shown,
        choices=_choices(shown, found) if shown else [],
        found=found,
        q=q,
        skip=skip,
        skip_this="-".join(skipped[-_MOST_SKIPPED:]),
        waiting=krites.sizes().queued,
    )


def _choices(case: Review, found: Page[Version] | None) -> list[tuple[Curated, bool]]:
    """What a search found, or else the candidates with the one that was served first.

    Each comes with whether this customer could be given it.
    """
    nearest = sorted((entry for entry, _ in case.candidates), key=lambda at: at.id != case.served)
    entries = [version.entry for version in found.items] if found else nearest
    viewer = Viewer(labels(case.audience), time.time())
    return [(entry, may_see(entry, viewer)) for entry in entries]


@router.post("/decide")
def decide(
    request: Request,
    krites: Cache,
    form: Posted,
    case: str,
    match: str | None = None,
    back: str = "",
) -> Response:
    """With no `match`, no vetted answer fits."""
    asked = krites.case(case)
    narrow = "only_asker" in form and bool(asked.tenant)
    case_id = krites.decide(case, match, all_tenants=not narrow)
    notice, warn = _outcome(krites, asked, match, narrow=narrow)
    undo = link("/review/undo", case=case_id, back=back)
    return done(request, own_path(back, "/review"), notice, undo=undo, warn=warn)


@router.post("/reject")
def reject(request: Request, krites: Cache, hit: str, back: str) -> Response:
    """Reject a served answer, from the list of an entry's questions."""
    case_id = krites.decide(hit, None, all_tenants=True)
    notice, warn = _outcome(krites, krites.case(case_id), None, narrow=False)
    undo = link("/review/undo", case=case_id, back=back)
    see = ("Choose the right answer", link("/review", case=case_id))
    return done(request, own_path(back, "/answers"), notice, undo=undo, see=see, warn=warn)


def _outcome(krites: Krites, case: Review, match: str | None, *, narrow: bool) -> tuple[str, bool]:
    """What a verdict's question now gets, and whether that is not what the reviewer chose."""
    found = vetted(krites, case.question, case.tenant, case.audience, case.instructions)
    whom = f"only {words.quoted(case.tenant)}" if narrow else words.people(case.audience)
    question = words.quoted(case.question)
    served = current(krites, found.hit and found.hit.curated_id)
    if served:
        answer = words.quoted(served.entry.question)
        notice = f"Saved. For {whom}, {question} now gets the answer to {answer}."
        return notice, served.entry.id != match
    if match is None:
        return f"Saved. For {whom}, {question} gets no vetted answer.", False
    return f"Saved, but {question} does not get that answer yet. {words.reason(found)}", True


@router.post("/undo")
def undo(request: Request, krites: Cache, case: str, back: str = "") -> Response:
    asked = krites.case(case)
    krites.undo(case)
    found = vetted(krites, asked.question, asked.tenant, asked.audience, asked.instructions)
    served = current(krites, found.hit and found.hit.curated_id)
    gets = f"the answer to {words.quoted(served.entry.question)}" if served else "no vetted answer"
    notice = f"Undone. {words.quoted(asked.question)} now gets {gets}."
    return done(request, own_path(back, "/review"), notice)


@router.get("/verdicts")
def verdicts(request: Request, krites: Cache, offset: Offset = 0) -> Response:
    cases = list(islice(krites.verdicts(offset=offset), _VERDICTS))
    total = krites.sizes().verdicts
    return page(request, "verdicts.html", cases=cases, total=total, offset=offset, size=_VERDICTS)
